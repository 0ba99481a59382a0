import numpy as np
import pytest


@pytest.fixture
def line():
    """A synthetic column with an offset, so that descent meets a valley, and its target."""
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, (60, 1))
    return x, 3 + 2 * x[:, 0] + random.normal(size=60)


@pytest.fixture
def cloud():
    """Four correlated synthetic columns, and a target."""
    random = np.random.default_rng(1)
    X = random.normal(size=(200, 4)) + random.normal(size=(200, 1))
    return X, 1 + X @ [1, -2, 0.5, 0] + random.normal(size=200)
