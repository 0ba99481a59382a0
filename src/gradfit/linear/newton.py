"""The default method: L-BFGS in coordinates where the cost is nearly round."""

from collections.abc import Iterator
from math import exp

import numpy as np

from gradfit.linear.evidence import Judge, movement, recedes
from gradfit.linear.ladder import Ladder
from gradfit.linear.preconditioners import Diagonal, Preconditioner
from gradfit.namespace import Floats
from gradfit.optimize.lbfgs import lbfgs
from gradfit.optimize.problem import Point, dot
from gradfit.optimize.proximal import least_subgradient, orthant_lbfgs
from gradfit.optimize.run import Iterate

MAX_DRIFT = 0.7
"""A preconditioner is evidence only while no row's curvature has changed by more than about 2."""


def mean_movement(anchor: Point, here: Point, mass: float) -> float:
    """How far the predictor has moved, weighted by curvature, at the price of no pass."""
    return (abs(dot(here.gradient - anchor.gradient, here.theta - anchor.theta)) / mass) ** 0.5


class PreconditionedDescent:
    """L-BFGS under a preconditioner that is rebuilt when it is stale or proves too rough."""

    M: Preconditioner
    evidence: str

    def __init__(self, ladder: Ladder, judge: Judge, l1: Floats | None = None) -> None:
        self.ladder, self.J, self.judge, self.l1 = ladder, ladder.J, judge, l1
        self.runaway: Floats | None = None
        """A direction along which the cost falls for ever, once one is found."""

    def iterates(self, here: Point, M: Preconditioner | None = None) -> Iterator[Iterate]:
        """`M`, if given, is a preconditioner that was built near `here`."""
        self._first_cost = here.cost
        self._restart(here, M)
        while True:
            if (self._age > self.ladder.rung.patience and self.ladder.climb()) or self._stale(here):
                self._restart(here)
            distance = self._distance(here)
            if self.runaway is not None:
                yield Iterate(here, unbounded=True)
            yield self.judge(here, distance, self.M.caution)
            while (there := next(self._points, None)) is None:
                if self._runs_away(here, last_chance=True):
                    yield Iterate(here, unbounded=True)
                fresh = self.J.quadratic or self._anchor is here
                if distance <= self.judge.goal or (fresh and not self.ladder.climb()):
                    return
                self._restart(here)
            here, self._age = there, self._age + 1

    def _restart(self, here: Point, M: Preconditioner | None = None) -> None:
        self.M, self._anchor, self._age = M or self.ladder.at(here.theta), here, 0
        if self.l1 is None:
            self._points = lbfgs(self.J, here, self.M.solve)
        else:
            self._points = orthant_lbfgs(self.J, here, self.l1, self.M.solve)

    def _gradient(self, here: Point) -> Floats:
        return here.gradient if self.l1 is None else least_subgradient(here, self.l1)

    def _stale(self, here: Point) -> bool:
        if self.J.quadratic or self._age == 0:
            return False
        moved = mean_movement(self._anchor, here, self.M.mass) / self.J.loss.reach
        if isinstance(self.M, Diagonal):
            return (moved > 0.5 and self._age >= 3) or self._age >= 200
        return moved > 0.3 or self._age >= 8 + 4 * (self.ladder.rung.step > 1)

    def _distance(self, here: Point) -> float:
        """From the fresh gradient. Under changing curvature a small one is checked on the rows."""
        g = self._gradient(here)
        distance, self.evidence = self.M.distance(g / self.judge.unit)
        distance = self.judge.floored(here.theta, distance, self.M.caution)
        if self.J.quadratic:
            return distance
        if self._age == 0 and self._runs_away(here):
            return np.inf
        if distance > self.judge.goal:
            return distance
        drift, step = movement(
            self.J.thinned(self.ladder.rung.step),
            here.theta - self._anchor.theta,
            self.M.solve(g) / self.judge.unit,
            self.ladder.design.mass,
        )
        drift /= self.J.loss.reach
        if drift > MAX_DRIFT and not (isinstance(self.M, Diagonal) and self.J.l2 is not None):
            self._restart(here)
            return self._distance(here)
        step *= self.ladder.rung.step**0.5 * exp(min(drift, MAX_DRIFT))
        return self.judge.floored(here.theta, max(distance, step), self.M.caution)

    def _runs_away(self, here: Point, last_chance: bool = False) -> bool:
        """With next to nothing left to gain, whether the Newton step or θ leads to infinity."""
        if not self.J.loss.linked or self.J.l2 is not None or self.l1 is not None:
            return False
        step = -self.M.solve(here.gradient)
        gain = -dot(here.gradient, step) / (self._first_cost or 1)
        if gain > 1e-9:
            return False
        exhausted = last_chance or gain * self.J.source.shape[0] < 1e-11
        for direction in (step, here.theta):
            negligible = 1e-6 if exhausted and direction is step else 0.0
            if recedes(self.J, here.theta, direction, negligible):
                self.runaway = direction
                return True
        return False
