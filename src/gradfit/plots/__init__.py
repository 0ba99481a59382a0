"""Figures of a fit. Each is a Matplotlib `Figure`, which a notebook shows and `save` writes."""

from gradfit.plots.canvas import format_of, save
from gradfit.plots.descent import comparison
from gradfit.plots.estimates import coefficients, path, validation
from gradfit.plots.views import KINDS, contours, cost, fitted, residuals, view

__all__ = [
    "KINDS",
    "coefficients",
    "comparison",
    "contours",
    "cost",
    "fitted",
    "format_of",
    "path",
    "residuals",
    "save",
    "validation",
    "view",
]
