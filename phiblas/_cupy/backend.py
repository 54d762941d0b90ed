"""The dispatch table's row for CuPy arrays."""

from collections.abc import Hashable
from typing import Any

import cupy
import numpy as np

from .._arrays import array_at, as_array
from .._dtypes import check_dtype
from .._native.dispatch import Backend, Plan, register
from .._native.overlap import outs_on_operands
from .._native.steps import is_moderate
from .._program import Array, Call, Program
from .._ufunc_plan import UfuncPlan
from .device import CudaDevice
from .plan import GpuPlan, alignment

_HOW_TO_MOVE = "move it with cupy.asarray, or move the others with cupy.asnumpy"


class _Outline(np.ndarray[Any, Any]):
    """A NumPy array over a GPU's memory, which must never be read."""

    def __repr__(self) -> str:
        return f"<outline of a CuPy array of shape {self.shape}>"


def _outlines(arrays: tuple[Array | None, ...]) -> tuple[Any, ...]:
    def outline(array: Array) -> Any:
        address = array.data.ptr or 256  # an empty array has none
        return array_at(address, array.dtype, array.shape, array.strides).view(_Outline)

    return tuple([None if array is None else outline(array) for array in arrays])


def _check_memory(array: Array, name: str) -> None:
    if array.data.device_id != (current := cupy.cuda.runtime.getDevice()) and array.size:
        raise ValueError(
            f"{name} is on GPU {array.data.device_id}; expected it on the current one, {current}"
        )
    strides = [stride for stride, n in zip(array.strides, array.shape, strict=True) if n > 1]
    if not array.dtype.isnative or any(at % array.itemsize for at in [array.data.ptr, *strides]):
        raise ValueError(
            f"{name} is unaligned or byte-swapped, which a GPU cannot read; expected whole "
            "elements in native byte order"
        )


class CupyBackend(Backend):
    name = "cupy"

    def __init__(self) -> None:
        self.device = CudaDevice()

    def adopt(self, value: Any, name: str) -> Array:
        if isinstance(value, cupy.ndarray):
            return value
        if getattr(value, "ndim", 0):
            kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
            raise TypeError(f"{name} is a {kind} beside CuPy arrays; {_HOW_TO_MOVE}")
        array = as_array(value, name)
        check_dtype(array.dtype, name)
        return cupy.asarray(array.astype(array.dtype.newbyteorder("=")))

    def adopt_out(self, value: Any, name: str) -> Array:
        if not isinstance(value, cupy.ndarray):
            raise TypeError(
                f"{name} is of type {type(value).__name__}; expected a CuPy array, like the others"
            )
        return value

    def signature(
        self,
        operands: tuple[Array | None, ...],
        outs: tuple[Array | None, ...],
        alpha: complex,
        beta: complex,
    ) -> Hashable:
        arrays = [
            None
            if a is None
            else (a.dtype, a.shape, a.strides, alignment(a.data.ptr), a.data.device_id)
            for a in operands + outs
        ]
        has_outs = any(out is not None for out in outs)
        overlaps = has_outs and outs_on_operands(_outlines(operands), _outlines(outs))
        factors = (alpha == 1, is_moderate(abs(alpha)), is_moderate(abs(beta)))
        return (*arrays, overlaps, factors, cupy.cuda.runtime.getDevice())

    def plan(self, program: Program, call: Call) -> Plan:
        names = call.operand_names + call.out_names
        for name, array in zip(names, call.operands + call.outs, strict=True):
            if array is not None:
                _check_memory(array, name)
        call = call._replace(operands=_outlines(call.operands), outs=_outlines(call.outs))
        if program.by_ufunc:
            return UfuncPlan(program, call, cupy)
        return GpuPlan(program, call, self.device)


register(cupy.ndarray, CupyBackend())
