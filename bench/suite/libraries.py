"""How each library runs a case. Each function returns one or more calls; the fastest counts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .cases import Case

Call = Callable[[], Any]


def phiblas_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    import phiblas as pb

    function = [pb.matmul, pb.matmul_grad, pb.matmul_double_grad, pb.matmul_triple_grad][case.order]
    flags = {name: True for name in ("transpose_x", "transpose_y") if getattr(case, name)}
    return [partial(function, *arguments, **flags)]


def _flagged_product(case: Case, multiply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    if not (case.transpose_x or case.transpose_y):
        return multiply
    return lambda x, y: multiply(x.mT if case.transpose_x else x, y.mT if case.transpose_y else y)


def _sum_to(array: Any, shape: tuple[int, ...]) -> Any:
    if array.shape == shape:
        return array
    padded = (1,) * (array.ndim - len(shape)) + shape
    return array.sum(tuple(i for i, size in enumerate(padded) if size == 1)).reshape(shape)


def by_hand(case: Case, multiply: Callable[[Any, Any], Any], conjugate: bool) -> Callable[..., Any]:
    """The case in NumPy. JAX's derivatives are these without the conjugates."""
    tx, ty, forward = case.transpose_x, case.transpose_y, _flagged_product(case, multiply)

    def dx(x: Any, g: Any, y: Any) -> Any:
        y = y.conj() if conjugate else y
        y = y if ty else y.mT
        return _sum_to(multiply(y.mT, g.mT) if tx else multiply(g, y), x.shape)

    def dy(y: Any, x: Any, g: Any) -> Any:
        x = x.conj() if conjugate else x
        x = x if tx else x.mT
        return _sum_to(multiply(g.mT, x.mT) if ty else multiply(x, g), y.shape)

    return [
        forward,
        lambda x, y, g: (dx(x, g, y), dy(y, x, g)),
        lambda x, y, g, u, v: (dx(x, g, v), dy(y, u, g), forward(u, y) + forward(x, v)),
        lambda x, y, g, u, v, a, b, c: (
            dx(x, c, v),
            dy(y, u, c),
            forward(a, v) + forward(u, b),
            dx(x, c, y) + dx(x, g, b),
            dy(y, x, c) + dy(y, a, g),
        ),
    ][case.order]


def numpy_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    x, y = arguments[:2]
    products: list[Callable[[Any, Any], Any]] = [np.matmul]
    if x.ndim <= 2 and y.ndim <= 2:
        products.append(np.ndarray.dot)
    elif y.ndim == 2 and not case.order:
        products.append(lambda x, y: x.reshape(-1, len(y)).dot(y).reshape(*x.shape[:-1], -1))
    conjugate = x.dtype.kind == "c"
    return [partial(by_hand(case, product, conjugate), *arguments) for product in products]


def _on_tape(
    case: Case, tensors: Sequence[Any], forward: Callable[..., Any], grad: Callable[..., Any]
) -> list[Call]:
    """Record all but the last backward pass, which alone is timed."""
    if not case.order:
        return [partial(forward, *tensors)]
    results, known = [forward(*tensors[:2])], 2
    while known + len(results) < len(tensors):
        cotangents = tensors[known : known + len(results)]
        results = grad(results, tensors[:known], cotangents, create_graph=True)
        known += len(cotangents)
    return [partial(grad, results, tensors[:known], tensors[known:], retain_graph=True)]


def torch_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    import torch

    tensors = [torch.from_numpy(a).clone().requires_grad_(case.order > 0) for a in arguments]
    return _on_tape(case, tensors, _flagged_product(case, torch.matmul), torch.autograd.grad)


def paddle_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    import paddle

    tensors = [paddle.to_tensor(array, stop_gradient=not case.order) for array in arguments]
    forward = partial(paddle.matmul, transpose_x=case.transpose_x, transpose_y=case.transpose_y)
    return _on_tape(case, tensors, forward, paddle.grad)


def jax_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    import jax

    jax.config.update("jax_enable_x64", True)
    product = _flagged_product(case, jax.numpy.matmul)

    def backward(function: Callable[..., Any], count: int) -> Callable[..., Any]:
        return lambda *values: jax.vjp(function, *values[:count])[1](values[count:])

    def forward(x: Any, y: Any) -> Any:
        # JAX has no views: the permutation belongs to the compiled function.
        return (product(x.swapaxes(1, 2), y.swapaxes(1, 2)) if swaps else product(x, y),)

    swaps = case.heads and not case.order
    function = forward
    for count in (2, 3, 5)[: case.order]:
        function = backward(function, count)
    compiled = jax.jit(function)
    arrays = [jax.numpy.array(array.swapaxes(1, 2) if swaps else array) for array in arguments]
    return [lambda: jax.block_until_ready(compiled(*arrays))]


LIBRARIES = {
    "phiblas": phiblas_calls,
    "numpy": numpy_calls,
    "torch": torch_calls,
    "jax": jax_calls,
    "paddle": paddle_calls,
}
