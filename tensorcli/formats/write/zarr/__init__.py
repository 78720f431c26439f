"""Zarr 3 stores in folders, as xarray writes them."""
