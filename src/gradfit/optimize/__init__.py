"""Minimisers of smooth and L1-penalised functions. They know nothing of rows or files."""
