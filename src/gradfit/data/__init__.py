"""Rows of data: how they are stored, where they live and how they are read."""
