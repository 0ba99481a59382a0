"""From the counts of a column's labels to its levels."""

from collections import defaultdict

from gradfit.data.table.census import Levels
from gradfit.data.table.schema import Category
from gradfit.data.table.spelling import PLAIN_NUMBER, label_key

NEARLY_UNIQUE = 2 / 3
"""Distinct labels per filled cell, above which text names its rows and does not group them."""


def category(name: str, counted: Levels, exact: bool) -> tuple[Category, dict[str, str]]:
    """The category, and the level that each variant spelling joined. If `exact`, none joins."""
    spellings = defaultdict(list)
    for label in counted.rows:
        spellings[label if exact else label_key(label)].append(label)
    weights: dict[str, float] = {}
    joined: dict[str, str] = {}
    for key in sorted(spellings, key=_rank):
        commonest = min(spellings[key], key=lambda label: (-counted.rows[label], label))
        level = key if not key or PLAIN_NUMBER.fullmatch(key) else commonest
        weights[level] = sum(counted.weights[label] for label in spellings[key])
        if len(spellings[key]) > 1 or not key:
            joined |= {label: level for label in sorted(spellings[key]) if label != level}
    total = sum(weights.values())
    shares = tuple(weight / total if total else 1 / len(weights) for weight in weights.values())
    return Category(name, tuple(weights), shares), joined


def is_nearly_unique(counted: Levels, rows: int) -> bool:
    filled = {label: count for label, count in counted.rows.items() if label}
    if len(filled) < 10:
        return len(set(map(label_key, filled))) == rows > 2
    return len(filled) > NEARLY_UNIQUE * sum(filled.values())


def _rank(label: str) -> tuple[int, float, str, str]:
    """Numbers by size, then words by the alphabet, then the level of empty cells."""
    if PLAIN_NUMBER.fullmatch(label):
        return 0, float(label), label, label
    return 1 if label else 2, 0.0, label.casefold(), label
