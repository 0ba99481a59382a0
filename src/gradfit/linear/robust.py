"""Huber's threshold, from the residuals that it leads to."""

import numpy as np

from gradfit.data.sources import Rows
from gradfit.linear.auto import optimum
from gradfit.linear.design import Design, Penalty
from gradfit.linear.losses import Huber, Squared
from gradfit.linear.objective import predictor
from gradfit.namespace import Array, Floats, beside, namespace
from gradfit.optimize.stopping import TOLERANCE, Stop

EFFICIENCY = 1.345
"""In standard deviations, the threshold that keeps 95% efficiency under normal errors."""
NORMAL_MEDIAN = 0.6744897501960817
"""The median of |r| for a standard normal r."""
TICKS_PER_OCTAVE = 256
ROUNDS = 30


def median_residual(design: Design, theta: Floats) -> float:
    """The weighted median of |r|, rounded up to a fixed grid of 256 ticks in each octave.

    Two passes that only count find it, so it is the same for any order or place of the rows.
    """
    w, b = design.J.unpack(design.centred(theta))

    def first_edge_past_half(edges: Floats) -> float:
        def kernel(rows: Rows) -> Array:
            xp = namespace(rows.y)
            sizes = abs(predictor(rows.X.loaded(), rows.offset, w, b) - rows.y)[:, 0]
            if rows.weights is None:
                below = xp.searchsorted(xp.sort(sizes, stable=False), beside(sizes, edges))
                return xp.astype(below, xp.float64)
            order = xp.argsort(sizes, stable=False)
            totals = xp.cumulative_sum(xp.take(rows.weights[:, 0], order), include_initial=True)
            return xp.take(totals, xp.searchsorted(xp.take(sizes, order), beside(sizes, edges)))

        past = design.J.counted().reduce(kernel) >= design.baseline.total / 2 * (1 - 1e-12)
        return float(edges[past.argmax() if past.any() else -1])

    spread = float(design.with_loss(Squared()).unit[0])
    octave = first_edge_past_half(spread * 2.0 ** np.arange(-36, 40))
    return first_edge_past_half(octave * 2 ** np.linspace(-1, 0, TICKS_PER_OCTAVE + 1)[1:])


def threshold_at(design: Design, theta: Floats) -> float:
    return EFFICIENCY * median_residual(design, theta) / NORMAL_MEDIAN


def with_threshold(design: Design, penalty: Penalty) -> tuple[Design, Floats]:
    """From least squares, refit and re-estimate in turn until the threshold settles."""
    stop = Stop(tol=TOLERANCE)
    theta = optimum(design.with_loss(Squared()), penalty, stop).theta
    threshold = np.inf
    for _ in range(ROUNDS):
        last, threshold = threshold, threshold_at(design, theta)
        if abs(np.log2(threshold / last or 1e-300)) < 1.5 / TICKS_PER_OCTAVE:
            break
        design = design.with_loss(Huber(threshold))
        theta = optimum(design, penalty, stop, start=theta).theta
    return design, theta
