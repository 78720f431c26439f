"""Zarr 2 and 3, in folders and behind URLs."""
