"""Draws descent.png, the README's picture: `python docs/images/descent.py`."""

from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

import gradfit
from gradfit import GD, Momentum, plots

random = np.random.default_rng(0)
size = random.normal(1.5, 0.6, 100)
flats = pl.DataFrame({"size": size, "price": 3 + 2 * size + random.normal(0, 0.5, 100)})

start = [-3.0, 2.0]
methods = [
    GD(0.05, start=start),
    GD(0.49, start=start),
    Momentum(0.04, start=start),
    GD(0.6, start=start),
]
path = Path(__file__).with_suffix(".png")
plots.save(plots.comparison(gradfit.compare(flats, "price", methods=methods)), path)
Image.open(path).convert("RGB").quantize(256).save(path, optimize=True)
