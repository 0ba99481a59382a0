"""What gradfit raises and warns."""

from collections.abc import Sequence
from math import inf
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Bad data or usage. The message gives the place, the cause and the remedy."""


class DivergenceError(ArithmeticError):
    """The step is too long, so the cost grows without bound.

    `history` holds the run so far, and `stable_rate` the largest stable rate where one exists.
    """

    def __init__(self, message: str, history: Any = None, stable_rate: float | None = None) -> None:
        super().__init__(message)
        self.history = history
        self.stable_rate = stable_rate


class ConvergenceWarning(UserWarning):
    """The fit ended `incomplete` or `unbounded`."""


class DataWarning(UserWarning):
    """Rows were dropped, or values stood in for, in a way that the caller should know of."""


def require_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} is {value!r}, but it must be one of {', '.join(choices)}.")


def require_whole(option: str, value: object, least: int = 0) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{option} is {value!r}, but it must be a whole number, {least} or more.")


def require_positive(option: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 < value < inf):
        raise InputError(f"{option} is {value!r}, but it must be a positive number.")
