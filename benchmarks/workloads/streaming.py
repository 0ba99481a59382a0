"""The command on a CSV file of 1 GB, under a memory budget of a quarter of that."""

import json
import sys
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import files
from benchmarks.isolation import isolated
from benchmarks.processes import GRADFIT_COMMAND, fit_command, output_of, script
from benchmarks.race import Race
from benchmarks.results import Figure, Result, Settings
from benchmarks.timing import timed

BUDGET = ("--memory", "256MB")
TIGHT_BUDGET = ("--memory", "64MB")
"""Under which a tenth of the file streams too."""
AMPLE_BUDGET = ("--memory", "16GB")

PARTIAL_FIT = """
import pandas
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler
model, scaler = SGDRegressor(penalty=None, random_state=0), None
for epoch in range(5):
    for chunk in pandas.read_csv(path, chunksize=100_000):
        y = chunk.pop("y")
        scaler = scaler or StandardScaler().fit(chunk)
        model.partial_fit(scaler.transform(chunk), y)
model.coef_ /= scaler.scale_
model.intercept_ -= scaler.mean_ @ model.coef_
"""
# A process inherits its parent's peak, so a small go-between starts the command.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

AGAINST_MEMORY = Race(
    "Streamed CSV against the same in memory",
    (4_300_000, 30),
    files.csv_problem,
    [fit_command(*AMPLE_BUDGET, name="gradfit in memory")],
    target=1 / 1.5,
    ours=fit_command(*BUDGET),
    stage=files.in_csv,
)


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    coef: np.ndarray


def _usage(path: object, budget: tuple[str, str]) -> Usage:
    command = (GRADFIT_COMMAND, "fit", path, *budget, "--json")
    seconds, printed = timed(partial(output_of, sys.executable, "-c", PRINT_PEAK, *command))
    model, _, kibibytes = printed.strip().rpartition("\n")
    coef = np.array([*json.loads(model)["coefficients"].values()])
    return Usage(seconds, int(kibibytes) * 1024 / 1e6, coef)


def _memory(_: str, settings: Settings) -> Result:
    whole, tenth = (
        isolated(lambda scale=scale: files.csv_file(AGAINST_MEMORY.problem(scale)))
        for scale in (settings.scale, settings.scale / 10)
    )
    streamed, held = _usage(whole, BUDGET), _usage(whole, AMPLE_BUDGET)
    large, small = _usage(whole, TIGHT_BUDGET), _usage(tenth, TIGHT_BUDGET)
    return Result(
        f"Streamed CSV of {whole.stat().st_size / 1e6:,.0f} MB",
        figures=[
            Figure(
                f"Peak resident memory under {BUDGET[1]}", streamed.megabytes, " MB", at_most=500
            ),
            Figure("Peak resident memory when held whole", held.megabytes, " MB"),
            Figure(
                "Largest relative difference from the in-memory coefficients",
                float(abs(streamed.coef / held.coef - 1).max()),
            ),
            Figure(
                f"Memory over that for a tenth, under {TIGHT_BUDGET[1]}",
                large.megabytes / small.megabytes,
                "×",
            ),
            Figure(
                f"Time over that for a tenth, under {TIGHT_BUDGET[1]}",
                large.seconds / small.seconds,
                "×",
            ),
        ],
    )


WORKLOADS = {
    "stream-memory": _memory,
    "stream-time": AGAINST_MEMORY,
    "stream-partial-fit": replace(
        AGAINST_MEMORY,
        title="Streamed CSV against five approximate epochs",
        peers=[script("chunked pandas and partial_fit", PARTIAL_FIT)],
        target=3,
        exact=False,
    ),
}
