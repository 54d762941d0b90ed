"""The back end for Dask arrays."""
