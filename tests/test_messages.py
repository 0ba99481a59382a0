"""Messages count in English, and spell each option as the caller would."""

import numpy as np
import pytest

import gradfit
from gradfit import GD, InputError

X = np.random.default_rng(0).normal(size=(20, 2))
y = X @ [1.0, 2.0]


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ([1], "start has 1 value, but it needs 3: the intercept"),
        ([1, np.nan, 3], r"start is \[1, nan, 3\], but .* finite"),
        (["a", "b", "c"], "finite real numbers"),
    ],
)
def test_a_bad_start(start, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(X, y, method=GD(start=start))


def test_one_of_a_thing_is_singular():
    with pytest.raises(InputError, match="X has 1 row but"):
        gradfit.fit(X[:1], y)
    with pytest.raises(InputError, match="X has 1 column, but"):
        gradfit.fit(X, y).predict(X[:, :1])
    assert "1 column," in repr(gradfit.fit(X[:, 0], y))
