"""gradfit against the machine: the price of a pass, memory, and growth with the rows."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
from scipy import sparse

from benchmarks.contender import fit
from benchmarks.isolation import isolated
from benchmarks.problem import Problem
from benchmarks.results import Figure, Result, Settings
from benchmarks.timing import best_time
from benchmarks.workloads import headline
from gradfit.task import prepare

SUBJECTS = ("squares-tall", "squares-wide", "logistic", "sparse-ridge")


def _storage(problem: Problem) -> list[np.ndarray]:
    X = problem.X
    return [X.data, X.indices] if sparse.issparse(X) else [X.ravel()]


def _read_time(problem: Problem) -> float:
    """Of the faster of two plain reads of X on all cores: by NumPy's threads, or by BLAS's."""
    words = [array[: len(array) // 2 * 2].view(np.float64) for array in _storage(problem)]
    shares = [
        share for array in words for share in np.array_split(array.view(np.int64), os.cpu_count())
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        by_numpy = best_time(lambda: list(pool.map(np.bitwise_or.reduce, shares)))
    return min(by_numpy, best_time(lambda: [array @ array for array in words]))


def _pass_time(problem: Problem) -> float:
    with prepare(problem.X, problem.y, loss=problem.loss) as task:
        J = task.design.J
        return best_time(partial(J.at, np.full((J.size, 1), 1e-4)))


def _extra_memory(problem: Problem) -> int:
    """Resident bytes at a fit's peak, beyond those before it. A forked child's peak starts anew."""
    fit(Problem(problem.X[:100, :5], problem.y[:100], problem.loss, l2=1.0))  # loads the code
    before = psutil.Process().memory_info().rss
    fit(problem)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before


def _fit_time(problem: Problem) -> float:
    return best_time(partial(fit, problem))


def _scaling(subject: str, _: str, settings: Settings) -> Result:
    race = headline.WORKLOADS[subject]
    problem, tenth = race.problem(settings.scale), race.problem(settings.scale / 10)
    read, gradient, extra, whole = (
        isolated(partial(measure, problem))
        for measure in (_read_time, _pass_time, _extra_memory, _fit_time)
    )
    size, (rows, columns) = sum(array.nbytes for array in _storage(problem)), problem.X.shape
    return Result(
        f"{race.title}, {rows:,} × {columns:,}",
        figures=[
            Figure("One gradient pass", gradient * 1e3, " ms"),
            Figure("One gradient pass over one plain read of X", gradient / read, "×", at_most=1.4),
            Figure("Peak extra memory", extra / 1e6, " MB"),
            Figure("Peak extra memory over the size of X", 100 * extra / size, "%"),
            Figure(
                "Time over that for a tenth of the rows",
                whole / isolated(partial(_fit_time, tenth)),
                "×",
            ),
        ],
    )


WORKLOADS = {f"scaling-{subject}": partial(_scaling, subject) for subject in SUBJECTS}
