"""Predictions on a Dask collection, which are themselves a Dask array."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from gradfit.data.cluster.arrays import as_array, in_whole_rows
from gradfit.data.cluster.connection import shared
from gradfit.namespace import Array


def lazily(data: Any, predict: Callable[[Any], Array], outputs: Array) -> Any:
    """`predict` on each chunk of rows, not yet computed. `outputs` is its result on no rows."""
    model = shared((predict, outputs))
    if not hasattr(data, "columns"):
        X = in_whole_rows(as_array(data))
        chunks, heights = X.to_delayed().ravel(), X.chunks[0]
    else:
        chunks, heights = data.to_delayed(), [np.nan] * data.npartitions
    return da.concatenate(
        [
            da.from_delayed(
                delayed(_on_chunk)(model, chunk), (height, *outputs.shape[1:]), meta=outputs
            )
            for chunk, height in zip(chunks, heights, strict=True)
        ]
    )


def _on_chunk(model: tuple[Callable[[Any], Array], Array], chunk: Any) -> Array:
    predict, outputs = model
    return predict(chunk) if chunk.shape[0] else outputs
