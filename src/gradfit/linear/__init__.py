"""Linear models: where the data meets the minimisers."""
