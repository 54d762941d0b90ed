"""Fast batched matrix products, chains and fused elementwise operations, with derivatives."""

from ._startup import load_compiled_modules as _load_compiled_modules

# Before the others load any. A bare import would never run under `-X lazy_imports=all`.
_load_compiled_modules()

# ruff: noqa: E402
from ._activation import Activation
from ._conjugates import adjoint, conj
from ._inspection import explain, show_config
from ._native.chains import (
    einsum,
    einsum_grad,
    matmul_accumulate,
    matmul_reduce,
    multi_dot,
    multi_dot_grad,
    tensordot,
)
from ._native.elementwise import (
    elementwise,
    elementwise_double_grad,
    elementwise_grad,
    fused_elemwise_activation,
    fused_elemwise_activation_double_grad,
    fused_elemwise_activation_grad,
)
from ._native.layers import fused_matmul, fused_matmul_grad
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
    "Activation",
    "__version__",
    "adjoint",
    "conj",
    "einsum",
    "einsum_grad",
    "elementwise",
    "elementwise_double_grad",
    "elementwise_grad",
    "explain",
    "fused_elemwise_activation",
    "fused_elemwise_activation_double_grad",
    "fused_elemwise_activation_grad",
    "fused_matmul",
    "fused_matmul_grad",
    "get_num_threads",
    "matmul",
    "matmul_accumulate",
    "matmul_double_grad",
    "matmul_grad",
    "matmul_reduce",
    "matmul_triple_grad",
    "matmul_with_flatten",
    "matmul_with_flatten_double_grad",
    "matmul_with_flatten_grad",
    "multi_dot",
    "multi_dot_grad",
    "set_num_threads",
    "show_config",
    "tensordot",
]
