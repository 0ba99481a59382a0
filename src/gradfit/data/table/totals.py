"""Finding the rows that only sum others: subtotals, and totals without a label."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from gradfit.data.table.cells import Cells
from gradfit.data.table.spelling import TOTAL
from gradfit.namespace import Floats

MAX_SUSPECTS = 10_000
"""With more rows than this that are labelled as totals, the label is taken for a name."""
SHORT_TABLE = 1_000
"""In a table of up to this many rows, as reports are, any row may be a total, labelled or not."""
MANY_ADDENDS = 5
"""A lone total with no hint in its labels must sum this many, since 1, 2, 3, 6 may be data."""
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
        """Whether it totals so many rows with these sums. Some of its columns may hold means."""
        values, size = self.values, abs(self.values)
        is_fractional = values != np.floor(values)
        # With no hint in the labels, whole numbers must be exact: 1024 nearly sums 1, 2, 4, … 512.
        may_round = is_fractional | self.says_total | self.lacks_labels
        summed = abs(values - sums) <= ROUNDING * size * may_round + 1e-12 * abs(self.above)
        if not (rows and summed.any()):
            return False
        averaged = abs(values - sums / rows) <= 10 * ROUNDING * size
        if not (summed | averaged | np.isnan(values)).all():
            return False
        if self.says_total:
            return bool(values[summed].any())
        # Small whole numbers, or the numbers of a single column, can add up by chance.
        telling = int(np.count_nonzero(summed & (is_fractional | (size >= MANY_ADDENDS))))
        if self.lacks_labels:
            return rows >= 2 and telling + (rows >= MANY_ADDENDS) >= 2
        return rows >= 3 and telling >= 2


@dataclass
class Ledger:
    """The sums of some rows, and those of them that may be totals. Adding joins two in order."""

    rows: int
    sums: Floats
    suspects: list[_Suspect]
    labelled: int
    """How many rows are labelled as totals."""
    is_short: bool
    has_negatives: bool
    """Known only for a short table."""

    @classmethod
    def of(
        cls, cells: Cells, amounts: Sequence[str], labelled: Sequence[str], is_short: bool
    ) -> "Ledger":
        texts = [cells.texts[name] for name in labelled if name in cells.texts]
        says_total, lacks_labels = np.zeros(len(cells), bool), np.full(len(cells), bool(texts))
        for text in texts:
            lacks_labels &= (text.spellings == "").to_numpy()[text.codes]
            if (found := text.spellings.str.contains(_LABEL)).any():
                says_total |= found.to_numpy()[text.codes]
        marked = np.flatnonzero(says_total)
        last = len(cells) - 1
        rows = [*range(last + 1)] if is_short else sorted({*marked[:MAX_SUSPECTS].tolist(), last})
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
                bool(lacks_labels[row]),
            )
            for k, row in enumerate(rows)
        ]
        has_negatives = is_short and bool((values < 0).any())
        return cls(len(cells), running[-1], suspects, len(marked), is_short, has_negatives)

    def __iadd__(self, later: "Ledger") -> "Ledger":
        last = self.suspects[-1]
        goes_on = last.place.prefix == later.suspects[0].place.prefix
        if goes_on and not (self.is_short or last.says_total):
            self.suspects.pop()  # it closed a chunk, but not its file
        with np.errstate(over="ignore", invalid="ignore"):
            self.suspects += [
                each._replace(above=each.above + self.sums, position=each.position + self.rows)
                for each in later.suspects
            ]
            self.sums = self.sums + later.sums
        self.rows += later.rows
        self.labelled += later.labelled
        self.has_negatives |= later.has_negatives
        if self.labelled > MAX_SUSPECTS:
            del self.suspects[:-1]
        return self

    def totals(self) -> list[Place]:
        """The rows that sum the data since the start or an earlier total, or that head it all."""
        found: list[Place] = []
        is_sure, skipped = False, np.zeros_like(self.sums)
        # The sums and the number of the rows of data above each section that is still open.
        sections = [(skipped, 0)]
        with np.errstate(over="ignore", invalid="ignore"):
            for each, following in zip_longest(self.suspects, self.suspects[1:]):
                closes = following is None or following.place.prefix != each.place.prefix
                if self.has_negatives and not (each.says_total or closes):
                    continue  # the running sum wanders, and would meet some row by chance
                sums, rows = each.above - skipped, each.position - len(found)
                for k, (earlier, start) in reversed([*enumerate(sections)]):
                    if each.is_sum(sums - earlier, rows - start):
                        is_marked = each.says_total or each.lacks_labels
                        is_sure |= is_marked or rows - start >= MANY_ADDENDS or bool(found)
                        found.append(each.place)
                        skipped = skipped + np.nan_to_num(each.values)
                        sections[k + 1 :] = [(sums, rows)]
                        break
            top = self.suspects[0]
            rest = self.sums - skipped - np.nan_to_num(top.values)
            found = found if is_sure else []
            if top.says_total and not top.position and top.is_sum(rest, self.rows - len(found) - 1):
                found.insert(0, top.place)
        return found


def without(cells: Cells, places: Sequence[Place]) -> Cells:
    numbers = [place.number for place in places if place.prefix == cells.origin.prefix]
    return cells.where(~np.isin(cells.origin.numbers, numbers)) if numbers else cells
