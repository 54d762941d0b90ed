"""The back end for CuPy arrays. Only `backend` and `device` import CuPy."""
