"""How each library runs a case. Each function returns one or more calls; the fastest counts."""

from collections.abc import Callable, Sequence
from functools import partial
from math import gcd, prod
from typing import Any

import numpy as np
lazy import autograd
lazy import autograd.numpy as anp
lazy import jax
lazy import paddle
lazy import torch

lazy import phiblas as pb
lazy import phiblas.autograd as on_autograd
lazy import phiblas.torch as on_torch

from . import networks
from .cases import Case
from .functors import FUNCTORS, PARAMETERS
from .networks import Call

ALPHA = 0.375


def _phiblas_options(case: Case) -> dict[str, Any]:
    name = case.fused or case.dense
    unary = pb.Activation(name, *PARAMETERS[name]) if name in PARAMETERS else name
    if case.fused == "none":
        return {"op": case.op, "axis": case.axis}
    if case.fused:
        return {"functors": (unary, case.op)[:: -1 if case.inner else 1], "axis": case.axis}
    options = {"transpose_x": case.tx, "transpose_y": case.ty, "activation": unary}
    return {key: value for key, value in (options | {"alpha": ALPHA * case.alpha}).items() if value}


def phiblas_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    if case.is_network:
        return networks.phiblas_calls(case, arguments)
    options, arguments = _phiblas_options(case), list(arguments)
    if case.dense:
        name, options["bias"] = "fused_matmul", arguments.pop(2)
    elif case.fused:
        name = "elementwise" if case.fused == "none" else "fused_elemwise_activation"
    elif case.flatten:
        name, factor = "matmul_with_flatten", gcd(case.shapes[0][1], 30)
        arguments[::3] = [x.reshape(len(x), factor, -1) for x in arguments[::3]]
    else:
        name = "matmul"
    if case.order == 1 and name.startswith("fused"):
        saved = getattr(pb, name)(*arguments[:2], save_intermediate=True, **options)
        options["result"], options["intermediate"] = saved
    if case.fused:  # as one would write it: a keyword costs a tiny call a tenth of its time
        arguments.append(options.pop("op" if case.fused == "none" else "functors"))
        options = {key: value for key, value in options.items() if key != "axis" or value >= 0}
    name += ("", "_grad", "_double_grad", "_triple_grad")[case.order]
    return [partial(getattr(pb, name), *arguments, **options)]


def _adapted(case: Case, adapter: Any) -> Callable[..., Any]:
    """The case's forward function in phiblas.torch or phiblas.autograd."""
    if case.is_network:
        einsum = partial(adapter.einsum, case.spec)
        return einsum if case.spec else lambda *arrays: adapter.multi_dot(arrays)
    options = _phiblas_options(case)
    if case.dense:
        return lambda x, y, bias: adapter.fused_matmul(x, y, bias=bias, **options)
    return partial(adapter.fused_elemwise_activation if case.fused else adapter.matmul, **options)


def forward_of(case: Case, library: str, multiply: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """The case's forward function, on a peer's arrays."""
    if not (case.fused or case.dense):
        return (lambda x, y: ALPHA * multiply(x, y)) if case.alpha else multiply
    functors = FUNCTORS[library]()
    unary, binary = functors[case.fused or case.dense], functors[case.op]
    if case.dense:
        return lambda x, y, bias: unary(binary(multiply(x, y), bias))
    both = (lambda x, y: binary(x, unary(y))) if case.inner else lambda x, y: unary(binary(x, y))
    return both if case.axis < 0 else lambda x, y: both(x, y.reshape(case.aligned_y))


def flagged_product(case: Case, multiply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    if not (case.tx or case.ty):
        return multiply
    return lambda x, y: multiply(x.mT if case.tx else x, y.mT if case.ty else y)


def sum_to(array: Any, shape: tuple[int, ...]) -> Any:
    if array.shape == shape:
        return array
    padded = (1,) * (array.ndim - len(shape)) + shape
    return array.sum(tuple(i for i, size in enumerate(padded) if size == 1)).reshape(shape)


def by_hand(case: Case, multiply: Callable[[Any, Any], Any], conjugate: bool) -> Callable[..., Any]:
    """The case in NumPy. JAX's derivatives are these without the conjugates."""
    tx, ty, forward = case.tx, case.ty, flagged_product(case, multiply)

    def dx(x: Any, g: Any, y: Any) -> Any:
        y = y.conj() if conjugate else y
        y = y if ty else y.mT
        return sum_to(multiply(y.mT, g.mT) if tx else multiply(g, y), x.shape)

    def dy(y: Any, x: Any, g: Any) -> Any:
        x = x.conj() if conjugate else x
        x = x if tx else x.mT
        return sum_to(multiply(g.mT, x.mT) if ty else multiply(x, g), y.shape)

    return [
        forward_of(case, "numpy", forward),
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


def _through_blas(x: Any, y: Any) -> Any:
    if np.result_type(x, y).kind not in "iu":
        return (x.astype(np.float32) @ y.astype(np.float32)).astype(np.result_type(x, y))
    is_bytes = x.itemsize == y.itemsize == 1
    exact = np.float32 if is_bytes and x.shape[-1] <= 1024 else np.float64
    return (x.astype(exact) @ y.astype(exact)).astype(np.int32 if is_bytes else np.int64)


def _is_long(case: Case) -> bool:
    """Too long to wait for a loop that is a hundred times slower than BLAS."""
    inner = case.shapes[0][-1 - case.tx]
    return prod(case.result_shape(*case.shapes)) * inner > 3e8


def numpy_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    if case.is_network:
        return [] if case.order else [partial(f, *arguments) for f in networks.forwards(case, np)]
    x, y = arguments[:2]
    if case.fused or case.dense:
        forward = forward_of(case, "numpy", flagged_product(case, np.matmul))
        return [] if case.order else [partial(forward, *arguments)]
    products: list[Callable[[Any, Any], Any]] = [np.matmul]
    if x.ndim <= 2 and y.ndim <= 2:
        products.append(type(x).dot)
    elif y.ndim == 2 and not case.order:
        products.append(lambda x, y: x.reshape(-1, len(y)).dot(y).reshape(*x.shape[:-1], -1))
    if case.layouts != "C" and x.ndim > 1:  # BLAS takes only some strides
        products.append(lambda x, y: x.copy() @ y.copy())
    if case.is_narrow and isinstance(x, np.ndarray) and x.itemsize <= 2:
        products = [_through_blas]  # NumPy's own loops are far slower, and wrap
    elif case.is_narrow and isinstance(x, np.ndarray) and _is_long(case):
        return []
    conjugate = "c" in (x.dtype.kind, y.dtype.kind)
    return [partial(by_hand(case, product, conjugate), *arguments) for product in products]


def _training_step(tensors: Sequence[Any], forward: Callable[..., Any]) -> Call:
    optimiser = torch.optim.SGD([tensor.requires_grad_() for tensor in tensors], 1e-9)
    target = torch.randn_like(forward(*tensors))

    def step() -> Any:
        optimiser.zero_grad()
        result = forward(*tensors)
        torch.nn.functional.mse_loss(result, target).backward()
        optimiser.step()
        return result

    return step


def _on_tape(
    case: Case, tensors: Sequence[Any], forward: Callable[..., Any], grad: Callable[..., Any]
) -> list[Call]:
    """Record all but the last backward pass, which alone is timed."""
    if not case.order:
        return [_training_step(tensors, forward) if case.step else partial(forward, *tensors)]
    known = len(case.shapes) + bool(case.dense)
    results = [forward(*tensors[:known])]
    while known + len(results) < len(tensors):
        cotangents = tensors[known : known + len(results)]
        results = grad(results, tensors[:known], cotangents, create_graph=True)
        known += len(cotangents)
    return [partial(grad, results, tensors[:known], tensors[known:], retain_graph=True)]


def as_tensor(array: Any) -> Any:
    if array.dtype.name == "bfloat16":  # NumPy's DLPack lacks it
        return torch.from_dlpack(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_dlpack(array)


def _leaves(case: Case, arguments: Sequence[Any]) -> list[Any]:
    """In PyTorch's own memory, which is aligned, unless that would change the strides."""
    tensors = map(as_tensor, arguments)
    return [
        (t.clone() if case.layouts == "C" else t).requires_grad_(case.order > 0) for t in tensors
    ]


def adapter_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    forward = _adapted(case, on_torch)
    return _on_tape(case, _leaves(case, arguments), forward, _torch_grad())


def _torch_grad() -> Callable[..., Any]:
    """A derivative that is zero everywhere is not on the tape."""
    return partial(torch.autograd.grad, materialize_grads=True)


def autograd_calls(case: Case, arguments: Sequence[Any], adapts: bool = False) -> list[Call]:
    """To the first order only."""
    if adapts:
        forwards = [_adapted(case, on_autograd)]
    elif case.is_network:
        forwards = networks.forwards(case, anp)[:2]
    else:
        flip = partial(anp.swapaxes, axis1=-1, axis2=-2)
        forwards = [
            forward_of(
                case,
                "autograd",
                lambda x, y: (flip(x) if case.tx else x) @ (flip(y) if case.ty else y),
            )
        ]
    if not case.order:
        return [partial(forward, *arguments) for forward in forwards]
    *operands, dout = arguments
    record = partial(autograd.make_vjp, argnum=tuple(range(len(operands))))
    return [partial(record(forward)(*operands)[0], dout) for forward in forwards]


def torch_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    tensors = _leaves(case, arguments)
    is_product = not (case.is_network or case.fused)
    if is_product and tensors[0].is_cpu and case.result_dtype.itemsize <= 2 and _is_long(case):
        return []
    forwards = [forward_of(case, "torch", flagged_product(case, torch.matmul))]
    if case.is_network:
        forwards = networks.forwards(case, torch)
    elif len(set(case.dtypes)) > 1:  # it does not promote
        dtype = torch.promote_types(tensors[0].dtype, tensors[1].dtype)
        forwards = [
            forward_of(case, "torch", flagged_product(case, lambda x, y: x.to(dtype) @ y.to(dtype)))
        ]
    elif tensors[0].dtype == torch.int8:  # its matmul would wrap
        forwards = [flagged_product(case, torch._int_mm)]
    if case.dense and tensors[0].ndim == tensors[1].ndim == 2:
        unary = FUNCTORS["torch"]()[case.dense]
        forwards.append(
            lambda x, y, bias: unary(flagged_product(case, partial(torch.addmm, bias))(x, y))
        )
    return [call for f in forwards for call in _on_tape(case, tensors, f, _torch_grad())]


def paddle_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    tensors = [paddle.to_tensor(array, stop_gradient=not case.order) for array in arguments]
    if case.is_network:
        return _on_tape(case, tensors, networks.forwards(case, paddle)[0], paddle.grad)
    forward = partial(paddle.matmul, transpose_x=case.tx, transpose_y=case.ty)
    return _on_tape(case, tensors, forward_of(case, "paddle", forward), paddle.grad)


def jax_calls(case: Case, bases: Sequence[Any]) -> list[Call]:
    """JAX has no views, so it gets their bases, and the layouts belong to the compiled function."""
    jax.config.update("jax_enable_x64", True)
    widest = max(np.dtype(dtype).itemsize for dtype in case.dtypes)
    summed = {1: np.int32, 2: np.int64}.get(widest) if case.result_dtype.kind in "iu" else None
    multiply = flagged_product(case, partial(jax.numpy.matmul, preferred_element_type=summed))
    forwards = (
        networks.forwards(case, jax.numpy)
        if case.is_network
        else [forward_of(case, "jax", multiply)]
    )
    arrays, count = list(map(jax.numpy.array, bases)), len(case.shapes) + bool(case.dense)

    def compiled(function: Callable[..., Any], *values: Any) -> Call:
        function = jax.jit(function)
        return lambda: jax.block_until_ready(function(*values))

    def backward(function: Callable[..., Any], count: int) -> Callable[..., Any]:
        return lambda *values: jax.vjp(function, *values[:count])[1](values[count:])

    def whole(forward: Callable[..., Any]) -> Callable[..., Any]:
        function = lambda *values: (forward(*values),)  # noqa: E731
        for known in (count, 3, 5)[: case.order]:
            function = backward(function, known)
        return lambda *values: function(*case.views(values))

    calls = [compiled(whole(forward), *arrays) for forward in forwards]
    if case.order == 1 and (case.is_network or case.fused or case.dense):
        # Like a tape, a pullback holds what the forward pass has saved.
        pullbacks = [jax.vjp(forward, *case.views(arrays[:-1]))[1] for forward in forwards]
        calls += [compiled(lambda saved, g: saved(g), saved, arrays[-1]) for saved in pullbacks]
    return calls


LIBRARIES = {
    "phiblas": phiblas_calls,
    "numpy": numpy_calls,
    "torch": torch_calls,
    "jax": jax_calls,
    "paddle": paddle_calls,
    "phiblas.torch": adapter_calls,
    "phiblas.autograd": partial(autograd_calls, adapts=True),
    "autograd": autograd_calls,
}
