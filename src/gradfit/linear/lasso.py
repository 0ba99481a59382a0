"""L1 penalties: proximal Newton steps on a working set, checked on all columns."""

from collections.abc import Iterator
from math import exp

import numpy as np

from gradfit.data.blocks import Indices
from gradfit.linear.design import Design
from gradfit.linear.evidence import Judge, movement
from gradfit.linear.factors import TooRough, inverse_root
from gradfit.linear.ladder import SINGLE_LIMIT, Ladder, fix_gauge
from gradfit.linear.newton import MAX_DRIFT, PreconditionedDescent, mean_movement
from gradfit.linear.objective import Objective
from gradfit.linear.planner import STEPS, Rung
from gradfit.linear.preconditioners import FACTOR
from gradfit.namespace import Floats
from gradfit.optimize.problem import Point
from gradfit.optimize.proximal import L1Quadratic, accept
from gradfit.optimize.run import Iterate

ROWS_PER_UNKNOWN = 300
"""A sample this large gives a model that gains about a digit in each pass."""


class ProximalNewton:
    """Minimise a quadratic model plus the penalty over the columns that matter, and repeat."""

    def __init__(self, design: Design, J: Objective, judge: Judge) -> None:
        self.design, self.J, self.judge = design, J, judge
        self.evidence = FACTOR
        self.working: Indices = np.empty(0, dtype=np.intp)
        self._model: L1Quadratic | None = None
        # The model may come from a sample and from float32, until either proves too rough.
        self._sampled = self._single = not design.shape.small

    def iterates(self, here: Point, l1: Floats) -> Iterator[Iterate]:
        """The model outlives a run, so that the next strength along a path can reuse it."""
        self._age, margin = 0, 0.0
        while True:
            if not self._cover(here, l1, margin):
                yield from self._without_a_matrix(here, l1)
                return
            if self._model is None or self._stale(here):
                self._build(here)
            step, distance = self._newton_step(here, l1)
            if distance <= self.judge.goal:
                distance = self._confirmed(here, step, distance)
                if self._model is None:
                    continue
                # No column outside the set may be near enough to enter within that distance.
                margin = 2 * self._mass * distance * float(self.judge.unit.max())
                if self._outsiders(self._excess(here, l1), margin):
                    continue
            yield self.judge(here, distance, self._step**0.5)
            margin = 0.0
            for halvings in range(40):
                there = self.J.at(here.theta + step / 2**halvings)
                if accept(here, there, l1):
                    here, self._age = there, self._age + 1
                    break
                if distance <= self.judge.goal:
                    return
                if halvings == 3 and self._sharpen():
                    break
            else:
                return

    def _excess(self, here: Point, l1: Floats) -> Floats:
        """By how much each standardised column's gradient exceeds the penalty that holds it at 0."""
        excess = (abs(here.gradient) - l1).max(axis=1) / self.design.scale
        excess[here.theta.any(axis=1)] = np.inf
        return np.asarray(excess[self.J.intercept :])

    def _outsiders(self, excess: Floats, margin: float) -> int:
        return int(np.count_nonzero(np.delete(excess, self.working) > -margin))

    def _cover(self, here: Point, l1: Floats, margin: float) -> bool:
        """Let the working set hold the columns that want to enter; False if they are too many."""
        excess = self._excess(here, l1)
        if self._model is not None and not self._outsiders(excess, margin):
            return True
        p, K, shape = len(excess), here.theta.shape[1], self.design.shape
        support, wanting = np.count_nonzero(excess == np.inf), np.count_nonzero(excess > -margin)
        size = max(
            support + 32, min(3 * wanting // 2, max(3 * support, 96)), wanting * (margin > 0)
        )
        size = p if 3 * size > 2 * p else size
        limit = (3000 if shape.dense else 1500) // K
        if support + 16 > limit < p or (margin > 0 and wanting > limit):
            return False
        self.working = np.sort(np.argsort(-excess, kind="stable")[: min(size, limit)])
        self._model = None
        return True

    def _stale(self, here: Point) -> bool:
        if self._age >= 10 and self._sharpen():
            return True
        if self.J.quadratic:
            return False
        moved = mean_movement(self._anchor, here, self._mass) / self.J.loss.reach
        return moved > 0.1 or (self._age % 4 == 3 and self._anchor is not here)

    def _sharpen(self) -> bool:
        """Give up the sample, or else float32. False if the model was already exact."""
        rough = self._step > 1 or self._single
        self._sampled, self._single = False, self._single and self._step > 1
        if rough:
            self._model, self._age = None, 0
        return rough

    def _build(self, here: Point) -> None:
        shape, K = self.design.shape, here.theta.shape[1]
        self._rows = self.J.positions(self.working)
        most = shape.rows / (ROWS_PER_UNKNOWN * max(len(self._rows), 1) * shape.classes)
        allowed = self._sampled and shape.in_memory and shape.dense
        self._step = max((step for step in STEPS if allowed and step <= most), default=1)
        J = self.J.thinned(self._step).restricted(self.working)
        H, self._mass = J.hessian(here.theta[self._rows], self._single)
        blind = (H.diagonal()[:: shape.classes] == 0) & (
            abs(here.gradient[self._rows]).max(axis=1) > 0
        )
        if (blind.any() or not np.isfinite(H).all()) and self._sharpen():
            return self._build(here)
        if shape.classes == 1 and K > 1:
            H = np.kron(H, np.eye(K)).astype(np.float64)
        if J.l2 is not None:
            H = H + np.diag(np.repeat(J.l2, K))
        H = fix_gauge(H, shape.classes, rows=int(J.intercept))
        self._model, self._anchor = L1Quadratic(H, 1e-5 if self._single else 1e-13), here
        return None

    def _newton_step(self, here: Point, l1: Floats) -> tuple[Floats, float]:
        assert self._model is not None
        rows = self._rows
        theta = here.theta[rows]
        target, solved = self._model.minimum(
            theta.ravel(), here.gradient[rows].ravel(), l1[rows].ravel()
        )
        step = np.zeros_like(here.theta)
        step[rows] = target.reshape(theta.shape) - theta
        length = self._model.norm((step[rows] / self.judge.unit).ravel())
        distance = self.judge.floored(
            here.theta, length * (self._step / self._mass) ** 0.5, self._step**0.5
        )
        # The zeros are part of the answer, so a point whose zeros are about to change is not it.
        settled = (
            np.array_equal(target == 0, theta.ravel() == 0) or distance < 1e-3 * self.judge.goal
        )
        return step, distance if solved and settled else max(distance, 2 * self.judge.goal)

    def _confirmed(self, here: Point, step: Floats, distance: float) -> float:
        """The distance on closer inspection. A model that is no evidence is thrown away."""
        assert self._model is not None
        if self._step > 1 or self._single:
            face = np.flatnonzero((here.theta + step)[self._rows])
            try:
                inverse_root(self._model.H[face][:, face], SINGLE_LIMIT)
            except TooRough:
                self._sharpen()
        if self.J.quadratic or self._model is None or self._anchor is here:
            return distance
        moved = here.theta - self._anchor.theta
        drift, _ = movement(self.J.thinned(self._step), moved, step, self.design.mass)
        if (drift := drift / self.J.loss.reach) > MAX_DRIFT:
            self._model = None
        return distance * exp(min(drift, MAX_DRIFT))

    def _without_a_matrix(self, here: Point, l1: Floats) -> Iterator[Iterate]:
        ladder = Ladder(self.design, self.J, [Rung("diagonal", patience=np.inf)])
        descent = PreconditionedDescent(ladder, self.judge, l1)
        for iterate in descent.iterates(here):
            self.evidence = descent.evidence
            yield iterate
