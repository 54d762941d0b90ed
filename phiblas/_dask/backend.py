"""The dispatch table's row for Dask arrays."""

from math import isnan
from typing import Any

import dask
import dask.array as da

from .._dtypes import check_dtype
from .._native.dispatch import Backend, Plan, adopt, register
from .._program import Array, Call, Program
from .plan import DaskPlan


class DaskBackend(Backend):
    name = "dask"
    priority = 2  # its blocks may be the arrays of another back end

    def adopt(self, value: Any, name: str) -> Array:
        if not isinstance(value, da.Array):
            array = adopt(value, name)
            check_dtype(array.dtype, name)
            # from_array would copy it, expanding any broadcast axis.
            block, meta = dask.delayed(array, traverse=False), da.utils.meta_from_array(array)
            return da.from_delayed(block, array.shape, meta=meta)
        adopt(value._meta, name)  # which refuses masked and sparse blocks now, not on a worker
        if any(map(isnan, value.shape)):
            raise ValueError(
                f"{name} has chunks of unknown size; expected known ones, "
                "as .compute_chunk_sizes() gives"
            )
        return value

    def adopt_out(self, value: Any, name: str) -> Array:
        raise TypeError(
            f"{name} is given beside Dask arrays, which are lazy; use the returned array"
        )

    def plan(self, program: Program, call: Call) -> Plan:
        if program.scans:
            raise TypeError(
                "a Dask array cannot be multiplied along its stack; compute it first, or put that "
                "axis in one chunk and use map_blocks"
            )
        if program.reshapes:
            raise TypeError(
                f"{program.reshapes[0]} is given beside Dask arrays, whose reshapes move data; "
                "use their own .reshape"
            )
        return DaskPlan(program, call)


register(da.Array, DaskBackend())
