"""Rows that stay in their chunks behave as the same rows in one array do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
from gradfit.data.blocks import DenseBlock
from gradfit.data.chunked import held
from gradfit.data.sources import MemorySource, Rows

EDGES = (0, 9001, 9001, 9004, 30_000)


@pytest.fixture
def source():
    """Each row's X and y are its position."""
    values = np.arange(EDGES[-1], dtype=float)[:, None]
    source = held([Rows(DenseBlock(part), part) for part in np.split(values, EDGES[1:-1])])
    assert not isinstance(source, MemorySource)
    return source


@pytest.mark.parametrize("step", [1, 7, 251])
def test_rows_know_their_places_in_any_sample(source, step):
    blocks = list((source if step == 1 else source.thinned(step)).blocks())
    for seen in (lambda r: r.positions, lambda r: r.y[:, 0], lambda r: r.X.dense()[:, 0]):
        assert_array_equal(np.concatenate([*map(seen, blocks)]), np.arange(0, EDGES[-1], step))


def test_a_shuffle_mixes_the_chunks(source):
    batches = [rows.y[:, 0] for rows in source.shuffled(np.random.default_rng(0), 1000)]
    assert_array_equal(np.sort(np.concatenate(batches)), np.arange(EDGES[-1]))
    assert abs(batches[0].mean() / EDGES[-1] - 0.5) < 0.05


@pytest.mark.parametrize(
    "options", [{}, {"loss": "logistic"}, {"loss": "huber"}, {"l1": "cv"}, {"holdout": 0.2}]
)
@pytest.mark.parametrize("with_category", [False, True])
def test_a_folder_of_tall_parts_fits_as_one_frame(tmp_path, options, with_category):
    random, n = np.random.default_rng(0), 240_000
    frame = pd.DataFrame(random.normal(size=(n, 5)).round(3)).add_prefix("x")
    if with_category:
        frame["shop"] = random.choice(list("abc"), n)
    frame["y"] = (frame["x0"] + random.logistic(size=n) > 0).astype(float)
    for k in range(3):
        frame[k * n // 3 : (k + 1) * n // 3].to_parquet(tmp_path / f"part-{k}.parquet")
    model, expected = gradfit.fit(tmp_path, **options), gradfit.fit(frame, **options)
    assert model.status == "converged"
    assert_allclose(model.theta, expected.theta, atol=5e-6)
