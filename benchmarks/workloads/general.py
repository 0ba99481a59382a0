"""Whether the speed holds on other shapes, storage and awkward data, and on real tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

from benchmarks import data, peers, problems
from benchmarks.contender import Contender
from benchmarks.problem import Answer, Problem
from benchmarks.race import Race, held_as

Build = Callable[[int, int], Problem]
TWICE = partial(Race, target=2)


def _on(design: problems.Design) -> Callable[[Build], Build]:
    return lambda build: partial(build, design=design)


def _sorted(build: Build) -> Build:
    def by_target(rows: int, columns: int) -> Problem:
        problem = build(rows, columns)
        order = np.argsort(problem.y, kind="stable")
        return replace(problem, X=problem.X[order], y=problem.y[order])

    return by_target


def _polars(X: np.ndarray) -> Any:
    return import_module("polars").from_numpy(X)  # Late, since its threads do not survive a fork.


def _estimator(problem: Problem, _: None) -> Answer:
    from gradfit.sklearn import GradfitClassifier, GradfitRegressor

    kind = GradfitClassifier if problem.loss == "logistic" else GradfitRegressor
    return peers.answer_of(kind(l2=problem.l2).fit(problem.X, problem.y))


def _variants(name: str, base: Race) -> dict[str, Race]:
    """The base race, changed in one way at a time."""

    def variant(label: str, change: Callable[[Build], Build] | None = None, **fields: Any) -> Race:
        build = change(base.build) if change else base.build
        return replace(base, title=f"{base.title}, {label}", build=build, **fields)

    on_frames = [peers.from_frame(peer) for peer in base.peers]
    widened = [peers.in_float64(peer) for peer in base.peers if "standardised" not in peer.name]
    races = {
        "small": replace(base, shape=(1_000, 10)),
        "medium": replace(base, shape=(20_000, 50)),
        "narrow": replace(base, shape=(2_000_000, 5)),
        "broad": replace(base, shape=(20_000, 500)),
        "float32": variant(
            "float32",
            _on(lambda *shape: data.table(*shape).astype(np.float32)),
            peers=(*widened, *base.peers),
        ),
        "fortran": variant("Fortran order", stage=held_as(np.asfortranarray)),
        "pandas": variant("pandas frame", stage=held_as(pd.DataFrame), peers=on_frames),
        "polars": variant("Polars frame", stage=held_as(_polars), peers=on_frames),
        "estimator": variant(
            "estimator", ours=Contender("gradfit", _estimator, needs="gradfit.sklearn")
        ),
        "sorted": variant("rows sorted by target", _sorted),
        "rare": variant("rare indicators", _on(data.rare_indicators)),
        "heavy-tails": variant("heavy tails", _on(partial(data.table, heavy_tails=True))),
        "collinear": variant("near-collinear", _on(data.near_collinear)),
    }
    return {f"{name}-{kind}": race for kind, race in races.items()}


def _real(title: str, load: Callable[[], Problem], field: Sequence[Contender]) -> Race:
    return TWICE(title, (0, 0), lambda *_: load(), field)


def _classification(load: Callable[..., Any]) -> Problem:
    """These tables are separable, so they get the usual C = 1 on standardised columns."""
    X, y = load(return_X_y=True)
    return problems.with_l2(Problem(X[:, X.std(axis=0) > 0], y, "logistic", standardize=True))


def _doctor_visits() -> Problem:
    table = import_module("statsmodels.datasets.randhie").load()
    return Problem(table.exog.to_numpy(float), table.endog.to_numpy(float), "poisson")


# fmt: off
WORKLOADS = {
    **_variants("squares", TWICE("Least squares", (300_000, 100), problems.least_squares,
                                 peers.LEAST_SQUARES)),
    **_variants("logistic", TWICE("Logistic", (100_000, 50), problems.logistic, peers.LOGISTIC)),
    "ridge-short": TWICE("Dense ridge", (1_000, 10_000), problems.dense_ridge, peers.DENSE_RIDGE),
    "sparse-ridge-wide": TWICE("Sparse ridge", (50_000, 1_000_000), problems.sparse_ridge,
                               peers.SPARSE_RIDGE),
    "sparse-logistic-wide": TWICE("Sparse logistic", (50_000, 1_000_000), problems.sparse_logistic,
                                  peers.SPARSE_LOGISTIC),
    "diabetes": _real("Diabetes, least squares",
                      lambda: Problem(*datasets.load_diabetes(return_X_y=True, scaled=False)),
                      peers.LEAST_SQUARES),
    "breast-cancer": _real("Breast cancer, logistic",
                           partial(_classification, datasets.load_breast_cancer),
                           peers.STANDARDISED_LOGISTIC),
    "digits": _real("Digits, softmax", partial(_classification, datasets.load_digits),
                    peers.STANDARDISED_LOGISTIC),
    "doctor-visits": _real("RAND doctor visits, Poisson", _doctor_visits, peers.POISSON),
}
# fmt: on
