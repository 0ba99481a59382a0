"""Dask arrays held by worker processes on this machine, one for each core."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from benchmarks import peers, problems
from benchmarks.contender import Contender
from benchmarks.problem import Problem
from benchmarks.race import Race

CHUNKS_PER_WORKER = 4


@contextmanager
def _on_workers(problem: Problem) -> Iterator[Problem]:
    import dask.array as da
    from distributed import Client, wait

    workers = os.cpu_count()
    with Client(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        silence_logs=logging.CRITICAL,
    ) as client:  # fmt: skip
        rows = -(-problem.rows // (CHUNKS_PER_WORKER * workers))

        def spread(whole):
            parts = [whole[start : start + rows] for start in range(0, len(whole), rows)]
            held = zip(client.scatter(parts), parts, strict=True)
            return da.concatenate([da.from_delayed(f, part.shape, part.dtype) for f, part in held])

        X, y = client.persist([spread(problem.X), spread(problem.y)])
        wait([X, y])
        yield replace(problem, X=X, y=y)


def _dask_ml(kind: str) -> list[Contender]:
    """Each of its solvers, which standardise by themselves. It has no way to say "no penalty"."""

    def peer(solver: str) -> Contender:
        def settings(_: Problem, tol: float) -> dict:
            own = {"abstol": tol, "reltol": tol} if solver == "admm" else None
            return {
                "solver": solver,
                "C": 1e30,
                "tol": tol,
                "max_iter": peers.ENDLESS,
                "solver_kwargs": own,
            }

        return peers.estimator("dask_ml.linear_model", kind, solver, settings)

    return [peer(s) for s in ("newton", "lbfgs", "admm", "gradient_descent", "proximal_grad")]


# fmt: off
WORKLOADS = {
    "dask-squares": Race("Least squares on Dask", (2_000_000, 50), problems.least_squares,
                         _dask_ml("LinearRegression"), target=3, stage=_on_workers),
    "dask-logistic": Race("Logistic on Dask", (2_000_000, 50), problems.logistic,
                          _dask_ml("LogisticRegression"), target=3, stage=_on_workers),
}
# fmt: on
