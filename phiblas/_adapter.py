"""What the autodiff adapters share: their functions, and a row in the dispatch table.

A framework's arrays go through the usual checks, and the program that results is handed to the
framework as one primitive.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from ._activation import Activation
from ._arrays import as_array
from ._computation import Computation
from ._conjugates import TRACED_TYPES, conj
from ._dtypes import check_dtype
from ._native import chains, elementwise, layers, products
from ._native.conjugate import Conjugate
from ._native.dispatch import Backend, Plan, register
from ._program import Array, Call, DType, Program, Result, Shape

_Axes = Sequence[int] | None


class Traced:
    """A framework's array as an operand. Each adapter is a subclass."""

    __slots__ = ("dtype", "ndim", "shape", "value")
    array_type: type

    def __init__(self, value: Any, shape: Shape, dtype: DType) -> None:
        self.value, self.shape, self.ndim, self.dtype = value, shape, len(shape), dtype

    def __init_subclass__(cls) -> None:
        register(cls, _AdapterBackend(cls))
        TRACED_TYPES.append(cls.array_type)

    @classmethod
    def wrap(cls, array: Any, name: str) -> "Traced | Conjugate":
        raise NotImplementedError

    @classmethod
    def constant(cls, array: NDArray[Any]) -> "Traced":
        return cls(array, array.shape, array.dtype)

    @staticmethod
    def apply(computation: Computation, alpha: complex, *arrays: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    @staticmethod
    def is_recorded(*values: Any) -> bool:
        """Whether a backward pass may follow, for which a layer saves its intermediate."""
        return False

    @staticmethod
    def as_dtype(dtype: Any) -> Any:
        return dtype

    @classmethod
    def _own(cls, value: Any, name: str) -> Any:
        if isinstance(value, cls.array_type):
            return cls.wrap(value, name)
        if isinstance(value, Conjugate):
            own = cls._own(value.array, name)
            if isinstance(own, Conjugate):
                return conj(own) if value.conjugated else own
            return Conjugate(own, value.conjugated)
        if isinstance(value, list | tuple) and _holds(value, cls.array_type):
            raise TypeError(f"{name} is a list with differentiable entries; expected them stacked")
        return value

    @classmethod
    def _operands(cls, values: Sequence[Any], names: Sequence[str]) -> list[Any]:
        """At least one is of this class, which chooses the back end."""
        operands = list(map(cls._own, values, names))
        if operands and cls not in map(type, operands):
            are_numbers = [type(operand) in (int, float, complex) for operand in operands]
            first = are_numbers.index(min(are_numbers))  # a number's dtype follows the arrays'
            operands[first] = _adopt(cls, operands[first], names[first])
        return operands

    @classmethod
    def matmul(
        cls,
        x: Any,
        y: Any,
        *,
        transpose_x: bool = False,
        transpose_y: bool = False,
        alpha: Any = 1,
        out_dtype: Any = None,
    ) -> Any:
        """`phiblas.matmul`, differentiable to any order, in `alpha` too."""
        alpha = cls._own(alpha, "alpha")
        is_array = isinstance(alpha, cls | Conjugate) and not alpha.ndim
        return (layers.fused_matmul if is_array else products.matmul)(
            *cls._operands((x, y), "xy"),
            transpose_x=transpose_x,
            transpose_y=transpose_y,
            alpha=alpha,
            out_dtype=cls.as_dtype(out_dtype),
        )

    @classmethod
    def multi_dot(cls, arrays: Iterable[Any], *, out_dtype: Any = None) -> Any:
        """`phiblas.multi_dot`, differentiable to any order."""
        arrays = list(arrays)
        operands = cls._operands(arrays, ["an entry of arrays"] * len(arrays))
        return chains.multi_dot(operands, out_dtype=cls.as_dtype(out_dtype))

    @classmethod
    def einsum(cls, subscripts: str, *operands: Any, out_dtype: Any = None) -> Any:
        """`phiblas.einsum`, differentiable to any order."""
        own = cls._operands(operands, ["an operand"] * len(operands))
        return chains.einsum(subscripts, *own, out_dtype=cls.as_dtype(out_dtype))

    @classmethod
    def fused_elemwise_activation(
        cls, x: Any, y: Any, functors: Sequence[str | Activation], *, axis: int = -1
    ) -> Any:
        """`phiblas.fused_elemwise_activation`, differentiable to the third order."""
        x, y = cls._operands((x, y), "xy")
        return elementwise.fused_elemwise_activation(x, y, functors, axis=axis)

    @classmethod
    def fused_matmul(
        cls,
        x: Any,
        y: Any,
        *,
        transpose_x: bool = False,
        transpose_y: bool = False,
        alpha: Any = 1,
        bias: Any = None,
        residual: Any = None,
        activation: str | Activation | None = None,
        out_scale: Any = 1,
        reshape_x: _Axes = None,
        axes_x: _Axes = None,
        reshape_y: _Axes = None,
        axes_y: _Axes = None,
        axes_out: _Axes = None,
        reshape_out: _Axes = None,
        out_dtype: Any = None,
    ) -> Any:
        """`phiblas.fused_matmul`, differentiable to the third order, in its scales too."""
        saves = activation is not None and cls.is_recorded(x, y, bias, residual)
        results = layers.fused_matmul(
            *cls._operands((x, y), "xy"),
            transpose_x=transpose_x,
            transpose_y=transpose_y,
            alpha=cls._own(alpha, "alpha"),
            bias=cls._own(bias, "bias"),
            residual=cls._own(residual, "residual"),
            activation=activation,
            out_scale=cls._own(out_scale, "out_scale"),
            reshape_x=reshape_x,
            axes_x=axes_x,
            reshape_y=reshape_y,
            axes_y=axes_y,
            axes_out=axes_out,
            reshape_out=reshape_out,
            save_intermediate=saves,
            out_dtype=cls.as_dtype(out_dtype),
        )
        return results[0] if saves else results


def _holds(values: Sequence[Any], kind: type) -> bool:
    return any(
        _holds(value, kind) if isinstance(value, list | tuple) else isinstance(value, kind)
        for value in values
    )


def _adopt(kind: type[Traced], value: Any, name: str) -> Any:
    if isinstance(value, kind):
        return value
    if isinstance(value, Conjugate):
        return Conjugate(_adopt(kind, value.array, name), value.conjugated)
    array = as_array(value, name)
    check_dtype(array.dtype, name)
    return kind.constant(array)


class _AdapterPlan(Plan):
    def __init__(self, kind: type[Traced], computation: Computation) -> None:
        self.apply, self.computation = kind.apply, computation

    def run(
        self, operands: tuple[Any, ...], outs: tuple[Any, ...], alpha: complex, beta: complex
    ) -> tuple[Any, ...]:
        return self.apply(self.computation, alpha, *[o and o.value for o in operands])


class _AdapterBackend(Backend):
    def __init__(self, kind: type[Traced]) -> None:
        self.kind, self.name = kind, kind.__module__.rpartition(".")[2]

    def adopt(self, value: Any, name: str) -> Array:
        return _adopt(self.kind, value, name)

    def signature(
        self, operands: tuple[Any, ...], outs: tuple[Any, ...], alpha: complex, beta: complex
    ) -> Hashable:
        return tuple([o and (o.shape, o.dtype) for o in operands])

    def plan(self, program: Program, call: Call) -> Plan:
        operands = tuple([o and Result(o.shape, o.dtype) for o in call.operands])
        kept = tuple([i for i, name in enumerate(call.result_names) if name == "intermediate"])
        return _AdapterPlan(self.kind, Computation(program, operands, kept))
