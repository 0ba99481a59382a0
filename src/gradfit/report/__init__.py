"""Self-contained HTML pages about a fit or a comparison, which work offline."""

from gradfit.report.pages import comparison_page, fit_page, save

__all__ = ["comparison_page", "fit_page", "save"]
