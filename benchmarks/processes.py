"""Contenders that are whole processes: gradfit's command, and the scripts that it replaces."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contender import Contender
from benchmarks.problem import Answer, Problem
from benchmarks.results import CACHE

GRADFIT_COMMAND = Path(sys.executable).with_name("gradfit")
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode")}
"""However the libraries were installed, a repeated run must not time their compilation."""
PRINT_MODEL = """
import json
print(json.dumps([model.coef_.ravel().tolist(), model.intercept_.item()]))
"""


def output_of(*command: Any) -> str:
    words, environment = [str(word) for word in command], os.environ | WITH_BYTECODE
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
    return done.stdout


def fit_command(*options: str, name: str = "gradfit") -> Contender:
    def solve(problem: Problem, _: None) -> Answer:
        penalty = ("--l2", problem.l2) if problem.l2 else ()
        words = ("fit", problem.X, "--loss", problem.loss, *penalty, *options, "--json")
        printed = json.loads(output_of(GRADFIT_COMMAND, *words))
        coef = np.array([*printed["coefficients"].values()])
        return Answer(coef, printed["intercept"], printed.get("passes"))

    return Contender(name, solve)


def script(name: str, source: str, tuned: bool = False) -> Contender:
    """`source` is given `path` and `tol`, and leaves a fitted `model`."""

    def solve(problem: Problem, tol: float | None) -> Answer:
        program = f"path, tol = {str(problem.X)!r}, {tol}\n{source}{PRINT_MODEL}"
        coef, intercept = json.loads(output_of(sys.executable, "-c", program))
        return Answer(np.array(coef), intercept)

    return Contender(name, solve, tuned)
