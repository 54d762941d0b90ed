"""phiblas on PyTorch's CPU tensors, under autograd and the transforms of `torch.func`.

Examples
--------
>>> import torch, phiblas.torch
>>> shared = torch.eye(3, requires_grad=True)
>>> phiblas.torch.matmul(torch.ones(1000, 3, 3), shared).sum().backward()
>>> shared.grad[0]
tensor([3000., 3000., 3000.])
"""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad
lazy import ml_dtypes

from ._adapter import Traced
from ._computation import Computation, backward, batched, read_by_backward, tangents
from ._dtypes import is_bfloat16, promote
from ._native.conjugate import Conjugate
from ._program import DType

__all__ = ["einsum", "fused_elemwise_activation", "fused_matmul", "matmul", "multi_dot"]

_DTYPES = {getattr(torch, dtype.name): dtype for dtype in map(np.dtype, "efdFD?bhilBHIL")}


def _numpy_dtype(dtype: torch.dtype, name: str) -> DType:
    if dtype is torch.bfloat16:
        return np.dtype(ml_dtypes.bfloat16)
    if dtype not in _DTYPES:
        raise TypeError(f"{name} has dtype {dtype}; expected bfloat16, or one that NumPy has")
    return _DTYPES[dtype]


def _is_traced() -> bool:
    tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")  # it is slow to import
    return torch._C._is_tracing() or bool(tracer and tracer.get_proxy_mode())


def _outside_graphs[Function: Callable[..., Any]](function: Function) -> Function:
    """torch.compile would trace the NumPy calls within. Importing it here would take seconds."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        chosen = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return chosen(*arguments, **options)

    call.__module__, call.__qualname__ = __name__, function.__name__  # where pickle looks for it
    return cast(Function, call)


def _as_array(tensor: torch.Tensor) -> NDArray[Any]:
    if tensor.dtype is torch.bfloat16:  # which neither library can hand to the other
        return tensor.resolve_neg().view(torch.int16).numpy().view(_numpy_dtype(tensor.dtype, ""))
    if tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor():
        tensor = tensor.clone()
    return tensor.numpy()


def _as_tensor(result: Any) -> torch.Tensor:
    array = np.asarray(result)
    if array.itemsize == 2 and is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).detach()
    return torch.from_numpy(array)


def _present(values: tuple[Any, ...]) -> tuple[bool, ...]:
    return tuple([value is not None for value in values])


def _run(computation: Computation, alpha: complex, *tensors: Any) -> tuple[Any, ...]:
    arrays = tuple([None if tensor is None else _as_array(tensor) for tensor in tensors])
    results = computation.run(arrays, alpha)
    return tuple([None if result is None else _as_tensor(result) for result in results])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
    ctx.computation, ctx.alpha, *tensors = inputs
    ctx.set_materialize_grads(False)
    reads = read_by_backward(ctx.computation, ctx.needs_input_grad[2:])
    ctx.save_for_backward(
        *[tensor if is_read else None for tensor, is_read in zip(tensors, reads, strict=True)],
        *[output[index] for index in ctx.computation.kept],
    )
    ctx.save_for_forward(*tensors)


class Phiblas(torch.autograd.Function):
    """Each rule is this function again, with no other operation on a tensor. Otherwise nested
    forward mode would give zeros."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Any, ...]:
        output = _run(*inputs)
        _remember(ctx, inputs, output)
        return output

    @staticmethod
    @_outside_graphs
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        needs, saved = ctx.needs_input_grad[2:], ctx.saved_tensors
        gradient = backward(ctx.computation, needs, _present(cotangents), True)
        count = len(needs)
        return None, None, *_apply(gradient, ctx.alpha, *saved[:count], *cotangents, *saved[count:])

    @staticmethod
    def jvp(ctx: Any, *moves: Any) -> tuple[Any, ...]:
        moves, unused = moves[2:], [None] * len(ctx.computation.program.results)
        linear = tangents(ctx.computation, _present(moves))
        operands = ctx.saved_tensors[: len(moves)]
        return _apply(linear, ctx.alpha, *operands, *unused, *moves)[len(moves) :]


class TransformedPhiblas(Phiblas):
    """The form that torch.func needs, which costs more for each call."""

    forward = staticmethod(_run)  # type: ignore[assignment]
    setup_context = staticmethod(_remember)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *inputs: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        computation, alpha, *tensors = inputs
        computation, are_batched = batched(computation, _present(in_dims[2:]), info.batch_size)
        moved = [
            tensor if axis is None else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, in_dims[2:], strict=True)
        ]
        return _apply(computation, alpha, *moved), tuple([0 if b else None for b in are_batched])


def _apply(computation: Computation, alpha: complex, *tensors: Any) -> tuple[Any, ...]:
    if _is_traced():  # the result would be recorded as a constant
        raise NotImplementedError(
            "phiblas.torch cannot be traced, as torch.func.linearize, make_fx and torch.jit do"
        )
    if torch._C._are_functorch_transforms_active():
        return TransformedPhiblas.apply(computation, alpha, *tensors)
    if forward_ad._current_level >= 0 or Tensor.is_recorded(tensors):
        return Phiblas.apply(computation, alpha, *tensors)
    return _run(computation, alpha, *tensors)


class Tensor(Traced):
    __slots__ = ()
    array_type = torch.Tensor
    apply = staticmethod(_apply)

    @classmethod
    def wrap(cls, array: torch.Tensor, name: str, is_followed: bool) -> Any:
        if not array.is_cpu or array.layout is not torch.strided or array.is_nested:
            raise TypeError(
                f"{name} is on {array.device} with layout {array.layout}; "
                "expected a dense tensor on the CPU"
            )
        dtype = _numpy_dtype(array.dtype, name)
        if array.is_conj():
            return Conjugate(cls.wrap(array.conj(), name, is_followed), True)
        return cls(array, tuple(array.shape), dtype) if is_followed else _as_array(array)

    @classmethod
    def constant(cls, array: NDArray[Any]) -> Traced:
        # A tensor cannot have every layout, nor a dtype under every alias.
        array = array.astype(promote(array.dtype).name)
        return cls(_as_tensor(array), array.shape, array.dtype)

    @staticmethod
    def is_followed(values: Sequence[Any]) -> bool:
        return (
            Tensor.is_recorded(values)
            or forward_ad._current_level >= 0
            or torch._C._are_functorch_transforms_active()
            or _is_traced()
        )

    @staticmethod
    def is_recorded(values: Sequence[Any]) -> bool:
        if torch.is_grad_enabled():
            for value in values:
                if getattr(value.array if type(value) is Conjugate else value, "requires_grad", 0):
                    return True
        return False

    @staticmethod
    def returned(result: Any) -> Any:
        return _as_tensor(result) if isinstance(result, (np.ndarray, np.generic)) else result

    @staticmethod
    def as_dtype(dtype: Any) -> Any:
        return _numpy_dtype(dtype, "out_dtype") if isinstance(dtype, torch.dtype) else dtype


matmul = _outside_graphs(Tensor.matmul)
multi_dot = _outside_graphs(Tensor.multi_dot)
einsum = _outside_graphs(Tensor.einsum)
fused_elemwise_activation = _outside_graphs(Tensor.fused_elemwise_activation)
fused_matmul = _outside_graphs(Tensor.fused_matmul)
