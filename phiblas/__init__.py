"""Fast batched matrix products and their derivatives to third order, for NumPy arrays."""

from . import _startup  # noqa: F401  (it must run before any compiled module loads)
from ._conjugates import adjoint, conj
from ._inspection import explain, show_config
from ._native.products import (
    matmul,
    matmul_double_grad,
    matmul_grad,
    matmul_triple_grad,
    matmul_with_flatten,
    matmul_with_flatten_double_grad,
    matmul_with_flatten_grad,
)
from ._native.threads import get_num_threads, set_num_threads
from ._version import __version__

__all__ = [
    "__version__",
    "adjoint",
    "conj",
    "explain",
    "get_num_threads",
    "matmul",
    "matmul_double_grad",
    "matmul_grad",
    "matmul_triple_grad",
    "matmul_with_flatten",
    "matmul_with_flatten_double_grad",
    "matmul_with_flatten_grad",
    "set_num_threads",
    "show_config",
]
