"""The command, from start-up to exit, against the script that a user would write instead."""

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LinearRegression

import gradfit
from benchmarks import files, problems
from benchmarks.contender import Contender
from benchmarks.problem import Problem
from benchmarks.processes import GRADFIT_COMMAND, fit_command, output_of, script
from benchmarks.race import Race

ENGINES = ("pyarrow", "c")
REFERENCE_DATA = os.environ.get("GRADFIT_REFERENCE_DATA")

FIT_CSV = """
import pandas
from sklearn.linear_model import Ridge
table = pandas.read_csv(path, engine="{engine}")
y = table.pop("y")
model = Ridge(alpha=0, solver="cholesky").fit(table, y)
"""
FIT_LIBSVM = """
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LinearRegression, Ridge
X, y = load_svmlight_file(path)
model = {fitted}
"""
PREDICT = """
import pandas, pathlib, pickle, sys
model = pickle.loads(pathlib.Path("model.pickle").read_bytes())
table = pandas.read_csv(sys.argv[1], engine="{engine}")
predictions = pandas.DataFrame(dict(prediction=model.predict(table[model.feature_names_in_])))
predictions.to_csv("predictions.csv", index=False)
"""


def _text(rows: int, columns: int) -> Problem:
    problem = problems.sparse_ridge(rows, columns)
    problem.X.data.round(6, out=problem.X.data)
    # A LIBSVM file cannot show columns beyond its last entry.
    return replace(problem, X=problem.X[:, : problem.X.indices.max() + 1])


def _heart_scale(rows: int, columns: int) -> Problem:
    if not REFERENCE_DATA:
        return files.csv_problem(rows, columns)
    return Problem(*load_svmlight_file(Path(REFERENCE_DATA, "heart_scale", "heart_scale")))


@contextmanager
def _with_saved_models(problem: Problem) -> Iterator[Problem]:
    """In a fresh working directory, with the same model saved by gradfit and by pickle."""
    with files.in_csv(problem) as given, TemporaryDirectory() as folder, chdir(folder):
        sample = pd.read_csv(given.X, nrows=10_000)
        gradfit.fit(sample, "y").save("model.json")
        model = LinearRegression(tol=0).fit(sample.drop(columns="y"), sample["y"])
        Path("model.pickle").write_bytes(pickle.dumps(model))
        yield given


def _predictor(name: str, *command: object) -> Contender:
    return Contender(name, lambda problem, _: output_of(*command, problem.X))


def _error_of_predictions(problem: Problem, _: str) -> float:
    return float(np.mean((pd.read_csv("predictions.csv")["prediction"] - problem.y) ** 2))


WORKLOADS = {
    "command-csv": Race(
        "Command on a CSV file",
        (2_000_000, 30),
        files.csv_problem,
        [
            script(f"pandas ({e} engine) and scikit-learn", FIT_CSV.format(engine=e))
            for e in ENGINES
        ],
        target=2.5,
        ours=fit_command(),
        stage=files.in_csv,
    ),
    "command-libsvm": Race(
        "Command on a LIBSVM file, ridge",
        (250_000, 20_000),
        _text,
        [script("scikit-learn", FIT_LIBSVM.format(fitted="Ridge(tol=tol).fit(X, y)"), tuned=True)],
        target=4,
        ours=fit_command(),
        stage=files.in_libsvm,
    ),
    "command-tiny": Race(
        f"Command on {'heart_scale' if REFERENCE_DATA else 'a synthetic LIBSVM file'}",
        (270, 13),
        _heart_scale,
        [
            script(
                "scikit-learn", FIT_LIBSVM.format(fitted="LinearRegression().fit(X.toarray(), y)")
            )
        ],
        target=3,
        ours=fit_command(),
        stage=files.in_libsvm,
    ),
    "command-predict": Race(
        "Command to predict a CSV file",
        (2_000_000, 30),
        files.csv_problem,
        [
            _predictor(
                f"pandas ({e} engine) and scikit-learn",
                sys.executable,
                "-c",
                PREDICT.format(engine=e),
            )
            for e in ENGINES
        ],
        ours=_predictor(
            "gradfit", GRADFIT_COMMAND, "predict", "-o", "predictions.csv", "model.json"
        ),
        stage=_with_saved_models,
        cost=_error_of_predictions,
    ),
}
