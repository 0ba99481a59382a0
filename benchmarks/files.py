"""Problems as files in the cache, each written once."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sklearn.datasets import dump_svmlight_file

from benchmarks import problems
from benchmarks.problem import Problem
from benchmarks.results import CACHE

DECIMALS = 4
"""Numbers are rounded beforehand, so that a file holds exactly the problem that is judged."""


def csv_problem(rows: int, columns: int) -> Problem:
    problem = problems.least_squares(rows, columns)
    for numbers in problem.X, problem.y:
        numbers.round(DECIMALS, out=numbers)
    return problem


def _write_csv(problem: Problem, path: Path) -> None:
    import polars

    names = [f"x{j}" for j in range(problem.X.shape[1])]
    polars.from_numpy(problem.X, names).with_columns(y=problem.y).write_csv(path)


def _write_libsvm(problem: Problem, path: Path) -> None:
    dump_svmlight_file(problem.X, problem.y, str(path), zero_based=False)


def _cached(problem: Problem, suffix: str, write: Callable[[Problem, Path], None]) -> Path:
    rows, columns = problem.X.shape
    path = CACHE / f"{rows}x{columns}-{zlib.crc32(problem.y):08x}{suffix}"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        write(problem, partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path


def csv_file(problem: Problem) -> Path:
    return _cached(problem, ".csv", _write_csv)


@contextmanager
def in_csv(problem: Problem) -> Iterator[Problem]:
    yield replace(problem, X=csv_file(problem))


@contextmanager
def in_libsvm(problem: Problem) -> Iterator[Problem]:
    yield replace(problem, X=_cached(problem, ".libsvm", _write_libsvm))
