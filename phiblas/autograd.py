"""phiblas under HIPS autograd, in reverse and forward mode.

Examples
--------
>>> import autograd, phiblas.autograd
>>> rows = np.ones((1000, 3))
>>> autograd.grad(lambda shared: phiblas.autograd.matmul(rows, shared).sum())(np.ones(3))
array([1000., 1000., 1000.])
"""

from collections.abc import Callable, Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import Box, defjvp_argnums, defvjp_argnums, primitive
from autograd.tracer import getval

from ._adapter import Traced
from ._arrays import as_array
from ._computation import Computation, backward, tangents
from ._dtypes import is_floating
from ._program import Result
from ._results import wrong_shape

__all__ = ["einsum", "fused_elemwise_activation", "fused_matmul", "matmul", "multi_dot"]

_FIRST = 2  # of the primitive's arguments that are operands


def _run(computation: Computation, alpha: complex, *values: Any) -> Any:
    """Only the results that there are, and a single one bare: a tuple costs autograd copies."""
    arrays = tuple([None if value is None else np.asarray(value) for value in values])
    for array, like in zip(arrays, computation.operands, strict=True):
        if array is not None and like and array.shape != like.shape:
            raise wrong_shape("a tangent or cotangent", array.shape, like.shape, "its value")
    results = [result for result in computation.run(arrays, alpha) if result is not None]
    return results[0] if len(results) == 1 else tuple(results)


_traced = primitive(_run)


def _spread(computation: Computation, packed: Any) -> tuple[Any, ...]:
    """With an entry for each result again."""
    present = [index for index, result in enumerate(computation.program.results) if result]
    found = {index: packed[i] if len(present) > 1 else packed for i, index in enumerate(present)}
    return tuple(map(found.get, range(len(computation.program.results))))


def _summed_to(cotangent: Any, like: Result | None) -> Any:
    """Some of autograd's own rules, such as that of `where`, leave a cotangent broadcast."""
    if like is None or (shape := np.shape(getval(cotangent))) == like.shape:
        return cotangent
    padded = (1,) * (len(shape) - len(like.shape)) + like.shape
    if len(padded) != len(shape) or np.broadcast_shapes(shape, padded) != shape:
        return cotangent
    axes = tuple([axis for axis, size in enumerate(padded) if size == 1])
    return anp.reshape(anp.sum(cotangent, axis=axes), like.shape)


def _flags(argnums: Sequence[int], arguments: Sequence[Any]) -> tuple[bool, ...]:
    return tuple([place in argnums for place in range(_FIRST, len(arguments))])


def _vjp(argnums: Sequence[int], _: Any, arguments: Any, __: Any) -> Callable[[Any], list[Any]]:
    computation, alpha, *values = arguments
    given = tuple([result is not None for result in computation.program.results])

    def pull(cotangents: Any) -> list[Any]:
        gradient = backward(computation, _flags(argnums, arguments), given, False)
        fitted = map(
            _summed_to, _spread(computation, cotangents), computation.program.results, strict=True
        )
        gradients = Boxed.apply(gradient, alpha, *values, *fitted)
        return [gradients[place - _FIRST] for place in argnums]

    return pull


def _jvp(argnums: Sequence[int], moves: Any, _: Any, arguments: Any, __: Any) -> Any:
    computation, alpha, *values = arguments
    by_place = dict(zip(argnums, moves, strict=True))
    linear = tangents(computation, _flags(argnums, arguments))
    unused = [None] * len(computation.program.results)
    return _traced(
        linear, alpha, *values, *unused, *map(by_place.get, range(_FIRST, len(arguments)))
    )


defvjp_argnums(_traced, _vjp)
defjvp_argnums(_traced, _jvp)


class Boxed(Traced):
    __slots__ = ()
    array_type = Box

    @classmethod
    def wrap(cls, array: Any, name: str, is_followed: bool) -> Traced:
        plain = as_array(getval(array), name)
        if not is_floating(plain.dtype):
            raise TypeError(
                f"{name} is differentiated, and has dtype {plain.dtype}; expected a floating one"
            )
        return cls(array, plain.shape, plain.dtype)

    @staticmethod
    def apply(computation: Computation, alpha: complex, *arrays: Any) -> tuple[Any, ...]:
        results = computation.program.results
        if any(result and not is_floating(result.dtype) for result in results) and any(
            isinstance(array, Box) for array in arrays
        ):
            raise TypeError("out_dtype is an integer type, which has no derivative")
        return _spread(computation, _traced(computation, alpha, *arrays))


matmul = Boxed.matmul
multi_dot = Boxed.multi_dot
einsum = Boxed.einsum
fused_elemwise_activation = Boxed.fused_elemwise_activation
fused_matmul = Boxed.fused_matmul
