"""Which preconditioners to try, from the shape and storage of a problem alone."""

from math import inf, log
from typing import Literal, NamedTuple

SMALL = 1_100_000
"""With up to this many entries, a fit goes on to the limit of float64."""
DENSE_FACTOR_LIMIT = 8192
SPARSE_FACTOR_LIMIT = 2500
STEPS = (3, 5, 7, 11, 13, 17, 23, 31, 43, 61, 89, 127, 181, 251)
"""Primes, so that a sample does not fall into step with a period in the rows."""


class Shape(NamedTuple):
    rows: int
    columns: int
    entries: int
    in_memory: bool
    quadratic: bool
    classes: int = 1
    """Of a softmax, whose Hessian couples them all."""
    ridge: bool = False
    levels: int = 0
    """The indicator columns of the largest category."""
    on_device: bool = False

    @property
    def small(self) -> bool:
        return self.entries <= SMALL

    @property
    def dense(self) -> bool:
        return self.entries > 0.04 * self.rows * self.columns

    def gram_passes(self, single: bool) -> float:
        """The time of a Hessian from every row, in gradient passes."""
        per_row = self.entries / self.rows
        columns_per_pass = 140 if self.on_device else 55 if single else 25
        one = 1.5 + self.columns / columns_per_pass if self.dense else 3 + 2 * per_row
        return one * max(self.classes * (self.classes - 1) // 2, 1)

    @property
    def factor_passes(self) -> float:
        """The time of inverting the Hessian, likewise."""
        return (
            (self.columns * self.classes) ** 3 / (10 if self.dense else 50) / max(self.entries, 1e5)
        )


class Rung(NamedTuple):
    """One way to build a preconditioner. The solver climbs to the next when it is too rough."""

    kind: Literal["single", "double", "qr", "arrow", "diagonal"]
    step: int = 1
    """It reads every `step`-th row."""
    patience: float = 30
    """Iterations after which it counts as too rough."""


class Plan(NamedTuple):
    rungs: tuple[Rung, ...]
    reason: str


def plan(shape: Shape) -> Plan:
    unknowns = shape.columns * shape.classes
    limit = DENSE_FACTOR_LIMIT if shape.dense else SPARSE_FACTOR_LIMIT
    exact = (Rung("double"), Rung("qr", patience=inf))
    diagonal = Rung("diagonal", patience=inf)
    if shape.levels > 100 and shape.classes == 1 and shape.columns - shape.levels <= 1000:
        rest = exact if unknowns <= DENSE_FACTOR_LIMIT else (diagonal,)
        return Plan((Rung("arrow"), *rest), "the levels of a category share no rows")
    if unknowns > min(limit, max(2 * shape.rows * shape.classes, 1000)):
        last = unknowns <= SPARSE_FACTOR_LIMIT
        rungs = (Rung("diagonal", patience=500), *exact) if last else (diagonal,)
        return Plan(rungs, "there are too many columns to factor")
    step = _best_step(shape)
    sampled = (Rung("single", step), Rung("double", step)) if step > 1 else ()
    rungs = (*sampled, *(() if shape.small else (Rung("single"),)), *exact)
    price = shape.gram_passes(True) / step + shape.factor_passes
    if shape.ridge and price > 150:
        first = Rung("diagonal", patience=price)
        return Plan((first, *rungs), "a factor would cost more than the passes it saves")
    return Plan(rungs, "a sample shows the curvature" if sampled else "the columns are few")


def _best_step(shape: Shape) -> int:
    """The sampling step that costs the fewest passes in all."""
    if shape.small or not shape.in_memory:
        return 1
    hessians = shape.gram_passes(True) * (1 if shape.quadratic else 3)
    on_sample = 4 if shape.quadratic else 12

    def passes(step: int) -> float:
        # A Hessian from m rows is off by about √(p/m), and each pass shrinks the error by that.
        rate = 1.1 * (shape.columns * shape.classes * step / shape.rows) ** 0.5
        if rate > 0.5 or (step < 11 and not shape.dense):
            return inf
        return (hessians + on_sample) / step + log(2e-6 / step**0.5) / log(rate or 1e-3)

    best = min(STEPS, key=passes)
    return best if passes(best) < hessians + (3.5 if shape.quadratic else 9) else 1
