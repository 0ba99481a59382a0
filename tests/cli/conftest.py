import csv
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from gradfit.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda token: pytest.fail(f"{token} in JSON"))

    @property
    def rows(self):
        return list(csv.DictReader(self.out.splitlines(keepends=True)))

    @property
    def refusal(self):
        """The one line that bad input gets."""
        assert (self.code, self.out, self.err.count("\n")) == (2, "", 1), self
        return self.err


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in a folder that holds the synthetic sales.csv."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(1)
    area, age, visits = random.normal(size=80), random.normal(size=80), random.integers(1, 4, 80)
    price = 10 + 3 * area - 2 * age + random.normal(size=80)
    sold = np.where(area + random.logistic(size=80) > 0, "yes", "no")
    rows = (",".join(map(str, row)) for row in zip(area, age, visits, sold, price, strict=True))
    Path("sales.csv").write_text("\n".join(["area,age,visits,sold,price", *rows, ""]))

    def run(line, *more):
        code = main([*line.split(), *map(str, more)])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def sales(run):
    return np.genfromtxt("sales.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
