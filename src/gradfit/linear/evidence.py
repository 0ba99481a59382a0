"""What a distance must withstand before a fit is called converged."""

from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.sources import Rows
from gradfit.linear.design import Design
from gradfit.linear.objective import Objective, affine
from gradfit.namespace import EPS, Array, Floats, namespace
from gradfit.optimize.problem import Point, dot, norm
from gradfit.optimize.run import Iterate
from gradfit.optimize.stopping import TOLERANCE

MAX_DRIFT = 0.7
"""A Hessian is evidence only while no row's curvature has changed by more than about 2."""


class Judge:
    """Holds distances against the goal, with a floor for rounding.

    A `thorough` one asks for more work for as long as the distance keeps falling.
    """

    def __init__(self, design: Design, goal: float, thorough: bool) -> None:
        self.goal, self.thorough, self.unit = goal, thorough, design.unit
        shift = design.columns.shift
        self._sizes = design.magnitude
        if design.J.intercept and shift is not None:
            self._sizes = np.where(
                np.concatenate([[0], shift]) == 0, design.magnitude, design.scale
            )
        self._best, self._stalls = inf, 0

    def rounding(self, theta: Floats) -> float:
        """The error of merely computing the predictor."""
        return 2 * EPS * (1 + norm(self._sizes @ abs(theta) / self.unit))

    def floored(self, theta: Floats, distance: float, caution: float) -> float:
        goal = min(self.goal, TOLERANCE)
        if goal < distance <= caution * self.rounding(theta):
            return goal
        return distance

    def __call__(self, point: Point, distance: float, caution: float = 1.0) -> Iterate:
        if not self.thorough or distance > self.goal:
            return Iterate(point, distance)
        self._stalls = 0 if distance < self._best / 2 else self._stalls + 1
        self._best = min(distance, self._best) if self._stalls == 0 else self._best
        patience = 2 if caution == 1 else 30
        settled = distance <= caution * self.rounding(point.theta) or self._stalls >= patience
        return Iterate(point, distance, provisional=not settled)


def mean_movement(anchor: Point, here: Point, mass: float) -> float:
    """How far the predictor has moved, weighted by curvature, at the price of no pass."""
    return sqrt(abs(dot(here.gradient - anchor.gradient, here.theta - anchor.theta)) / mass)


class Movement(NamedTuple):
    drift: float
    """The furthest that any row's predictor has moved since the Hessian was taken."""
    step: float
    """The root mean square by which the next Newton step would move the predictor."""


def movement(J: Objective, moved: Floats, step: Floats, mass: float) -> Movement:
    """One pass. `mass` is what the objective's weights add up to."""
    K = moved.shape[1]
    w, b = J.unpack(np.hstack([moved, step]))

    def kernel(rows: Rows) -> tuple[Array, Array]:
        xp, change = namespace(rows.y), affine(rows.X.loaded(), w, b)
        squares = change[:, K:] ** 2
        squares = squares if rows.weights is None else squares * rows.weights
        return xp.max(where_weighted(abs(change[:, :K]), rows)), xp.sum(squares)

    def combine(a: Any, b: Any) -> tuple[Array, Array]:
        return max(a[0], b[0]), a[1] + b[1]

    drift, squares = J.counted().reduce(kernel, combine)
    return Movement(float(drift), float(squares * J.factor / mass) ** 0.5)


def where_weighted(values: Array, rows: Rows) -> Array:
    if rows.weights is None:
        return values
    return values * namespace(values).astype(rows.weights > 0, values.dtype)
