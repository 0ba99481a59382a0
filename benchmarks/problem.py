"""What every contender is asked to minimise, and the plain NumPy code that judges them all."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from benchmarks.data import spreads


class Answer(NamedTuple):
    coef: np.ndarray
    """In the data's own units, with a column for each class if there are more than two."""
    intercept: Any
    passes: float | None = None


@dataclass(frozen=True)
class Problem:
    """mean loss(Xw + b, y) + l1·|w|₁ + l2/2·|w|², where `standardize` scales w by X's spreads."""

    X: Any
    y: Any
    loss: str = "squared"
    l1: float = 0.0
    l2: float = 0.0
    standardize: bool = False
    threshold: float | None = None
    """Huber's."""
    epsilon: float | None = None
    """Huber's threshold in units of the scale that scikit-learn estimates."""
    strengths: np.ndarray | None = None
    """The grid from which cross-validation must choose `l1`."""
    folds: list[tuple[np.ndarray, np.ndarray]] | None = None

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    def cost(self, answer: Answer) -> float:
        w = np.asarray(answer.coef, dtype=np.float64)
        losses = self._losses(self.X @ w + answer.intercept)
        if self.standardize:
            w = (w.T * spreads(self.X)).T
        return float(losses.mean() + self.l1 * abs(w).sum() + self.l2 / 2 * (w**2).sum())

    def _losses(self, eta: np.ndarray) -> np.ndarray:
        y = self.y
        match self.loss:
            case "squared":
                return (eta - y) ** 2 / 2
            case "huber":
                return special.huber(self.threshold, eta - y)
            case "poisson":  # half the deviance
                return special.kl_div(y, np.exp(eta))
            case "logistic" if eta.ndim == 1:
                return np.logaddexp(0, eta) - y * eta
            case _:
                return special.logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]
