"""What the autodiff adapters share: their functions, and a row in the dispatch table.

A framework's arrays go through the usual checks, and the program that results is handed to the
framework as one primitive. A call that the framework does not follow runs on plain arrays.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import repeat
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

type _Axes = Sequence[int] | None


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
    def wrap(cls, array: Any, name: str, is_followed: bool) -> Any:
        """As one of this class or as a NumPy array, either of them perhaps in a Conjugate."""
        raise NotImplementedError

    @classmethod
    def constant(cls, array: NDArray[Any]) -> Traced:
        return cls(array, array.shape, array.dtype)

    @staticmethod
    def apply(computation: Computation, alpha: complex, *arrays: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    @staticmethod
    def is_followed(values: Sequence[Any]) -> bool:
        """Whether the framework must see a call on these."""
        return True

    @staticmethod
    def is_recorded(values: Sequence[Any]) -> bool:
        """Whether a backward pass may follow, for which a layer saves its intermediate."""
        return False

    @staticmethod
    def returned(result: Any) -> Any:
        return result

    @staticmethod
    def as_dtype(dtype: Any) -> Any:
        return dtype

    @classmethod
    def _own(cls, value: Any, name: str, is_followed: bool) -> Any:
        if isinstance(value, cls.array_type):
            return cls.wrap(value, name, is_followed)
        if type(value) is Conjugate:
            own = cls._own(value.array, name, is_followed)
            if type(own) is Conjugate:
                return conj(own) if value.conjugated else own
            return Conjugate(own, value.conjugated)
        if isinstance(value, (list, tuple)) and _holds(value, cls.array_type):
            raise TypeError(f"{name} is a list with differentiable entries; expected them stacked")
        return value

    @classmethod
    def _operands(cls, values: Sequence[Any], names: Iterable[str]) -> list[Any]:
        """Any that is then of this class chooses the back end."""
        return list(map(cls._own, values, names, repeat(cls.is_followed(values))))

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
        x, y, alpha = cls._operands((x, y, alpha), ("x", "y", "alpha"))
        is_array = type(alpha) in (cls, Conjugate) and not alpha.ndim
        product = (layers.fused_matmul if is_array else products.matmul)(
            x,
            y,
            transpose_x=transpose_x,
            transpose_y=transpose_y,
            alpha=alpha,
            out_dtype=cls.as_dtype(out_dtype),
        )
        return cls.returned(product)

    @classmethod
    def multi_dot(cls, arrays: Iterable[Any], *, out_dtype: Any = None) -> Any:
        """`phiblas.multi_dot`, differentiable to any order."""
        operands = cls._operands(list(arrays), repeat("an entry of arrays"))
        return cls.returned(chains.multi_dot(operands, out_dtype=cls.as_dtype(out_dtype)))

    @classmethod
    def einsum(cls, subscripts: str, *operands: Any, out_dtype: Any = None) -> Any:
        """`phiblas.einsum`, differentiable to any order."""
        own = cls._operands(operands, repeat("an operand"))
        return cls.returned(chains.einsum(subscripts, *own, out_dtype=cls.as_dtype(out_dtype)))

    @classmethod
    def fused_elemwise_activation(
        cls, x: Any, y: Any, functors: Sequence[str | Activation], *, axis: int = -1
    ) -> Any:
        """`phiblas.fused_elemwise_activation`, differentiable to the third order."""
        x, y = cls._operands((x, y), "xy")
        return cls.returned(elementwise.fused_elemwise_activation(x, y, functors, axis=axis))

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
        saves = activation is not None and cls.is_recorded((x, y, bias, residual))
        x, y, alpha, bias, residual, out_scale = cls._operands(
            (x, y, alpha, bias, residual, out_scale),
            ("x", "y", "alpha", "bias", "residual", "out_scale"),
        )
        results = layers.fused_matmul(
            x,
            y,
            transpose_x=transpose_x,
            transpose_y=transpose_y,
            alpha=alpha,
            bias=bias,
            residual=residual,
            activation=activation,
            out_scale=out_scale,
            reshape_x=reshape_x,
            axes_x=axes_x,
            reshape_y=reshape_y,
            axes_y=axes_y,
            axes_out=axes_out,
            reshape_out=reshape_out,
            save_intermediate=saves,
            out_dtype=cls.as_dtype(out_dtype),
        )
        return cls.returned(results[0] if saves else results)


def _holds(values: Sequence[Any], kind: type) -> bool:
    return any(
        _holds(value, kind) if isinstance(value, list | tuple) else isinstance(value, kind)
        for value in values
    )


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
        if isinstance(value, self.kind):
            return value
        array = as_array(value, name)
        check_dtype(array.dtype, name)
        return self.kind.constant(array)

    def signature(
        self, operands: tuple[Any, ...], outs: tuple[Any, ...], alpha: complex, beta: complex
    ) -> Hashable:
        return tuple([o and (o.shape, o.dtype) for o in operands])

    def plan(self, program: Program, call: Call) -> Plan:
        operands = tuple([o and Result(o.shape, o.dtype) for o in call.operands])
        kept = tuple([i for i, name in enumerate(call.result_names) if name == "intermediate"])
        return _AdapterPlan(self.kind, Computation(program, operands, kept))
