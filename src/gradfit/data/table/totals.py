"""Finding the rows that only sum others: subtotals, and a closing total without a label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradfit.data.table.cells import Cells
from gradfit.data.table.spelling import TOTAL
from gradfit.namespace import Floats

MAX_SUSPECTS = 10_000
"""With more rows than this that are labelled as totals, the label is taken for a name."""
MIN_ADDENDS = 5
"""A row with no such label must sum this many, since 1, 2, 3, 6 may well be data."""
ROUNDING = 1e-3
"""How far a total may be from the sum, relative to it, when the cells were saved rounded."""

_LABEL = rf"(?i)^(?:{TOTAL})\b|\b(?:{TOTAL}):?$"


class Place(NamedTuple):
    """A row, as its `Origin` knows it."""

    prefix: str
    number: int


class _Suspect(NamedTuple):
    place: Place
    values: Floats
    above: Floats
    """The sums of all the rows above it."""
    position: int
    says_total: bool
    lacks_labels: bool

    def is_sum(self, sums: Floats, rows: int) -> bool:
        filled = ~np.isnan(self.values)
        values = self.values[filled]
        noise = 1e-12 * abs(self.above[filled])
        if not (abs(values - sums[filled]) <= ROUNDING * abs(values) + noise).all():
            return False
        if self.says_total:
            return bool(values.any())
        # Small whole numbers, or the numbers of a single column, can add up by chance.
        telling = np.count_nonzero((abs(values) >= MIN_ADDENDS) | (values != np.floor(values)))
        return rows >= MIN_ADDENDS and int(telling) + self.lacks_labels >= 2


@dataclass
class Ledger:
    """The sums of some rows, and those of them that may be totals. Adding joins two in order."""

    rows: int
    sums: Floats
    suspects: list[_Suspect]
    labelled: int
    """How many rows are labelled as totals."""

    @classmethod
    def of(cls, cells: Cells, amounts: Sequence[str], labelled: Sequence[str]) -> "Ledger":
        texts = [cells.texts[name] for name in labelled if name in cells.texts]
        says_total = np.zeros(len(cells), bool)
        for text in texts:
            if (found := text.spellings.str.contains(_LABEL)).any():
                says_total |= found.to_numpy()[text.codes]
        marked = np.flatnonzero(says_total)
        rows = np.union1d(marked[:MAX_SUSPECTS], [len(cells) - 1]).tolist()
        values, running = np.empty((2, len(rows), len(amounts)))
        starts = [0, *(row + 1 for row in rows[:-1])]
        with np.errstate(over="ignore", invalid="ignore"):
            for j, column in enumerate(map(cells.column, amounts)):
                values[:, j], stretches = column[rows], np.add.reduceat(column, starts)
                if np.isnan(stretches).any():
                    stretches = np.add.reduceat(np.nan_to_num(column), starts)
                running[:, j] = stretches.cumsum()
            above = running - np.nan_to_num(values)
        suspects = [
            _Suspect(
                Place(cells.origin.prefix, int(cells.origin.numbers[row])),
                values[k],
                above[k],
                row,
                bool(says_total[row]),
                bool(texts) and not any(text.spellings[int(text.codes[row])] for text in texts),
            )
            for k, row in enumerate(rows)
        ]
        return cls(len(cells), running[-1], suspects, len(marked))

    def __iadd__(self, later: "Ledger") -> "Ledger":
        last = self.suspects[-1]
        if not last.says_total and last.place.prefix == later.suspects[0].place.prefix:
            self.suspects.pop()  # it closed a chunk, but not its file
        with np.errstate(over="ignore", invalid="ignore"):
            self.suspects += [
                each._replace(above=each.above + self.sums, position=each.position + self.rows)
                for each in later.suspects
            ]
            self.sums = self.sums + later.sums
        self.rows += later.rows
        self.labelled += later.labelled
        if self.labelled > MAX_SUSPECTS:
            del self.suspects[:-1]
        return self

    def totals(self) -> list[Place]:
        """The rows that sum the data since the start, or since an earlier total."""
        found: list[Place] = []
        skipped = np.zeros_like(self.sums)
        # The sums and the number of the rows of data above each section that is still open.
        sections = [(skipped, 0)]
        with np.errstate(over="ignore", invalid="ignore"):
            for each in self.suspects:
                sums, rows = each.above - skipped, each.position - len(found)
                for k in reversed(range(len(sections))):
                    if each.is_sum(sums - sections[k][0], rows - sections[k][1]):
                        found.append(each.place)
                        skipped = skipped + np.nan_to_num(each.values)
                        sections[k + 1 :] = [(sums, rows)]
                        break
        return found


def without(cells: Cells, places: Sequence[Place]) -> Cells:
    numbers = [place.number for place in places if place.prefix == cells.origin.prefix]
    return cells.where(~np.isin(cells.origin.numbers, numbers)) if numbers else cells
