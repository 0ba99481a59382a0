"""The textbook methods against the loop that a student would write, for equal work."""

import numpy as np

import gradfit
from benchmarks import data, peers, problems
from benchmarks.contender import Contender, gradfit_with
from benchmarks.problem import Answer, Problem
from benchmarks.race import Race

RATE = 0.01
EPOCHS = 5


def _well_scaled(rows: int, columns: int) -> Problem:
    """Standardised, because a fixed rate gets nowhere on mixed units."""
    problem = problems.least_squares(rows, columns)
    return Problem((problem.X - problem.X.mean(axis=0)) / data.spreads(problem.X), problem.y)


def _textbook(shape: tuple[int, int], iterations: int, rate: float, target: float) -> Race:
    def bare_loop(problem: Problem, _: None) -> Answer:
        X, y, step = problem.X, problem.y, rate / problem.rows
        w, b = np.zeros(X.shape[1]), 0.0
        for _ in range(iterations):
            residual = X @ w + b - y
            w, b = w - step * (residual @ X), b - step * residual.sum()
        return Answer(w, b)

    return Race(
        f"{iterations:,} steps of gradient descent",
        shape,
        _well_scaled,
        [Contender("bare NumPy loop", bare_loop)],
        target,
        ours=gradfit_with(method=gradfit.GD(rate), stop=gradfit.Stop(max_iter=iterations)),
    )


WORKLOADS = {
    # At this rate the last step is still short of the optimum, so gradfit cannot stop early.
    "loop-small": _textbook((97, 1), 1_500, RATE / 10, target=1 / 3),
    "loop-large": _textbook((1_000_000, 100), 50, RATE, target=1.5),
    "mini-batch": Race(
        f"{EPOCHS} epochs in batches of 256",
        (500_000, 50),
        _well_scaled,
        [
            peers.estimator(
                peers.SKLEARN,
                "SGDRegressor",
                "SGDRegressor, row by row",
                lambda *_: {"penalty": None, "max_iter": EPOCHS, "tol": None, "random_state": 0},
                tuned=False,
            )
        ],
        ours=gradfit_with(method=gradfit.GD(batch_size=256), stop=gradfit.Stop(max_iter=EPOCHS)),
        exact=False,
    ),
}
