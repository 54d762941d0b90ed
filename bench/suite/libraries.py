"""How each library runs a case. Each function returns one or more calls; the fastest counts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import networks
from .cases import Case
from .functors import FUNCTORS, PARAMETERS
from .networks import Call


def phiblas_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    import phiblas as pb

    if case.is_network:
        return networks.phiblas_calls(case, arguments)
    options: dict[str, Any] = {"transpose_x": True} if case.tx else {}
    options |= {"transpose_y": True} if case.ty else {}
    if not (name := case.fused or case.dense):
        orders = [pb.matmul, pb.matmul_grad, pb.matmul_double_grad, pb.matmul_triple_grad]
        return [partial(orders[case.order], *arguments, **options)]

    unary = pb.Activation(name, *PARAMETERS[name]) if name in PARAMETERS else name
    x, y, *rest = arguments
    if case.fused:
        forward, backward = pb.fused_elemwise_activation, pb.fused_elemwise_activation_grad
        options = {"functors": (unary, case.op), "axis": case.axis}
    else:
        forward, backward = pb.fused_matmul, pb.fused_matmul_grad
        options |= {"bias": rest.pop(0), "activation": unary}
    if not case.order:
        return [partial(forward, x, y, **options)]
    result, intermediate = forward(x, y, save_intermediate=True, **options)
    return [partial(backward, x, y, *rest, result=result, intermediate=intermediate, **options)]


def _forward(case: Case, library: str, multiply: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """The case's forward function, on a peer's arrays."""
    if not (case.fused or case.dense):
        return multiply
    functors = FUNCTORS[library]()
    unary, binary = functors[case.fused or case.dense], functors[case.op]
    if case.dense:
        return lambda x, y, bias: unary(binary(multiply(x, y), bias))
    if case.axis < 0:
        return lambda x, y: unary(binary(x, y))
    return lambda x, y: unary(binary(x, y.reshape(case.aligned_y)))


def _flagged_product(case: Case, multiply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    if not (case.tx or case.ty):
        return multiply
    return lambda x, y: multiply(x.mT if case.tx else x, y.mT if case.ty else y)


def _sum_to(array: Any, shape: tuple[int, ...]) -> Any:
    if array.shape == shape:
        return array
    padded = (1,) * (array.ndim - len(shape)) + shape
    return array.sum(tuple(i for i, size in enumerate(padded) if size == 1)).reshape(shape)


def by_hand(case: Case, multiply: Callable[[Any, Any], Any], conjugate: bool) -> Callable[..., Any]:
    """The case in NumPy. JAX's derivatives are these without the conjugates."""
    tx, ty, forward = case.tx, case.ty, _flagged_product(case, multiply)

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


def expected(case: Case, arguments: Sequence[Any], library: str) -> Any:
    """What a library should return, from NumPy. An activation's slope comes from differences."""
    if case.is_network:
        return networks.expected(case, arguments, library)
    if case.is_narrow:
        arguments = [a.astype(np.result_type(a.dtype, np.float32)) for a in arguments]
    if not (case.fused or case.dense):
        return by_hand(case, np.matmul, conjugate=library != "jax")(*arguments)
    if not case.order:
        return numpy_calls(case, arguments)[0]()
    x, y, *bias, dout = arguments
    functors = FUNCTORS["numpy"]()
    unary, binary = functors[case.fused or case.dense], functors[case.op]
    a, b = (
        (_flagged_product(case, np.matmul)(x, y), *bias) if bias else (x, y.reshape(case.aligned_y))
    )

    def slope(function: Callable[[Any], Any], at: Any) -> Any:
        at = at.astype(np.float64)
        return (function(at + 1e-9) - function(at - 1e-9)) / 2e-9

    inner = dout * slope(unary, binary(a, b))
    da = _sum_to(inner * slope(lambda a: binary(a, b), a), a.shape).astype(x.dtype)
    db = _sum_to(inner * slope(lambda b: binary(a, b), b), b.shape).astype(x.dtype)
    if bias:
        return *by_hand(case, np.matmul, conjugate=False)(x, y, da), db
    return da, db.reshape(y.shape)


def _through_blas(x: Any, y: Any) -> Any:
    if np.result_type(x, y).kind not in "iu":
        return (x.astype(np.float32) @ y.astype(np.float32)).astype(np.result_type(x, y))
    is_bytes = x.itemsize == y.itemsize == 1
    exact = np.float32 if is_bytes and x.shape[-1] <= 1024 else np.float64
    return (x.astype(exact) @ y.astype(exact)).astype(np.int32 if is_bytes else np.int64)


def numpy_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    if case.is_network:
        return [] if case.order else [partial(f, *arguments) for f in networks.forwards(case, np)]
    x, y = arguments[:2]
    if case.fused or case.dense:
        forward = _forward(case, "numpy", _flagged_product(case, np.matmul))
        return [] if case.order else [partial(forward, *arguments)]
    products: list[Callable[[Any, Any], Any]] = [np.matmul]
    if x.ndim <= 2 and y.ndim <= 2:
        products.append(type(x).dot)
    elif y.ndim == 2 and not case.order:
        products.append(lambda x, y: x.reshape(-1, len(y)).dot(y).reshape(*x.shape[:-1], -1))
    if case.is_narrow and isinstance(x, np.ndarray) and x.itemsize <= 2:
        products = [_through_blas]  # NumPy's own loops are far slower, and wrap
    conjugate = "c" in (x.dtype.kind, y.dtype.kind)
    return [partial(by_hand(case, product, conjugate), *arguments) for product in products]


def _on_tape(
    case: Case, tensors: Sequence[Any], forward: Callable[..., Any], grad: Callable[..., Any]
) -> list[Call]:
    """Record all but the last backward pass, which alone is timed."""
    if not case.order:
        return [partial(forward, *tensors)]
    known = len(case.shapes) + bool(case.dense)
    results = [forward(*tensors[:known])]
    while known + len(results) < len(tensors):
        cotangents = tensors[known : known + len(results)]
        results = grad(results, tensors[:known], cotangents, create_graph=True)
        known += len(cotangents)
    return [partial(grad, results, tensors[:known], tensors[known:], retain_graph=True)]


def as_tensor(array: Any) -> Any:
    import torch

    if array.dtype.name == "bfloat16":  # NumPy's DLPack lacks it
        return torch.from_dlpack(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_dlpack(array)


def torch_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    import torch

    tensors = [as_tensor(a).clone().requires_grad_(case.order > 0) for a in arguments]
    forwards = [_forward(case, "torch", _flagged_product(case, torch.matmul))]
    if case.is_network:
        forwards = networks.forwards(case, torch)
    elif len(set(case.dtypes)) > 1:  # it does not promote
        dtype = torch.promote_types(tensors[0].dtype, tensors[1].dtype)
        forwards = [
            _forward(case, "torch", _flagged_product(case, lambda x, y: x.to(dtype) @ y.to(dtype)))
        ]
    elif tensors[0].dtype == torch.int8:  # its matmul would wrap
        forwards = [_flagged_product(case, torch._int_mm)]
    if case.dense and tensors[0].ndim == tensors[1].ndim == 2:
        unary = FUNCTORS["torch"]()[case.dense]
        forwards.append(
            lambda x, y, bias: unary(_flagged_product(case, partial(torch.addmm, bias))(x, y))
        )
    return [call for f in forwards for call in _on_tape(case, tensors, f, torch.autograd.grad)]


def paddle_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    import paddle

    tensors = [paddle.to_tensor(array, stop_gradient=not case.order) for array in arguments]
    if case.is_network:
        return _on_tape(case, tensors, networks.forwards(case, paddle)[0], paddle.grad)
    forward = partial(paddle.matmul, transpose_x=case.tx, transpose_y=case.ty)
    return _on_tape(case, tensors, _forward(case, "paddle", forward), paddle.grad)


def _compiled_network(case: Case, arguments: Sequence[Any], forward: Callable[..., Any]) -> Call:
    import jax

    arrays = list(map(jax.numpy.array, arguments))
    if case.order:
        arrays = [jax.vjp(forward, *arrays[:-1])[1], arrays[-1]]
    compiled = jax.jit((lambda saved, dout: saved(dout)) if case.order else forward)
    return lambda: jax.block_until_ready(compiled(*arrays))


def jax_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    import jax

    jax.config.update("jax_enable_x64", True)
    if case.is_network:
        return [_compiled_network(case, arguments, f) for f in networks.forwards(case, jax.numpy)]
    widest = max(np.dtype(dtype).itemsize for dtype in case.dtypes)
    is_whole = np.result_type(*case.dtypes).kind in "iu"
    summed = {1: np.int32, 2: np.int64}.get(widest) if is_whole else None
    multiply = partial(jax.numpy.matmul, preferred_element_type=summed)
    product = _forward(case, "jax", _flagged_product(case, multiply))
    if case.order and (case.fused or case.dense):
        # Like a tape, the pullback holds what the forward pass has saved.
        *operands, dout = map(jax.numpy.array, arguments)
        pullback, pull = jax.vjp(product, *operands)[1], jax.jit(lambda saved, g: saved(g))
        again = jax.jit(lambda g, *values: jax.vjp(product, *values)[1](g))
        return [
            lambda: jax.block_until_ready(pull(pullback, dout)),
            lambda: jax.block_until_ready(again(dout, *operands)),
        ]

    def backward(function: Callable[..., Any], count: int) -> Callable[..., Any]:
        return lambda *values: jax.vjp(function, *values[:count])[1](values[count:])

    def forward(x: Any, y: Any, *bias: Any) -> Any:
        # JAX has no views: the permutation belongs to the compiled function.
        return (product(x.swapaxes(1, 2), y.swapaxes(1, 2)) if swaps else product(x, y, *bias),)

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
