"""Chooses the launches that run each step."""

from collections.abc import Mapping

from .._dtypes import FLOAT64, INT64, is_floating, promote, real_counterpart
from .._native.lowering import fold
from .._native.steps import is_moderate
from .._program import (
    Contract,
    DType,
    Layout,
    MapReduce,
    Step,
    extents_of,
    has_no_terms,
    keep_outputs,
    outputs_of,
    views_of,
)
from .gemms import plan_gemms, plan_long_gemms
from .launches import Launch
from .sweeps import plan_sweep
from .tiles import plan_tiles
from .tuning import LEAST_REUSE, SMALL_RESULT, TERMS_IN_GEMM
from .work import VECTOR_BYTES, Axis, Formula, K, M, N, Operand, Scratch, Work

KERNEL_NAMES = ("sweep", "tile", "cuBLAS")
_preferred: str | None = None


def prefer(kernel: str | None = None) -> None:
    """Make new plans take this route wherever it is possible, to test or time it."""
    global _preferred
    _preferred = kernel


def _as_output(array: Operand) -> Operand:
    dtype = INT64 if array.unrounded.kind == "b" else array.unrounded
    # Doubles are exact where a checked result fits, and cannot wrap back into its range.
    if (array.scales or array.accumulates) and (
        is_floating(dtype) or (array.checked and array.dtype.itemsize <= 4)
    ):
        dtype = promote(dtype, FLOAT64)
    keeps_real_part = array.keeps_real_part and array.dtype.kind == "c"
    return array._replace(unrounded=dtype, keeps_real_part=keeps_real_part)


class Router:
    def __init__(
        self,
        dtype: DType,
        layouts: list[Layout],
        alignments: Mapping[int, int],
        alpha: complex,
        beta: complex,
        scratch: Scratch,
    ) -> None:
        self.dtype, self.layouts, self.alignments = dtype, layouts, alignments
        self.scratch = scratch
        self.scales, self.factors = alpha != 1, (alpha, beta)
        self.usual_scalars = is_moderate(abs(alpha)) and (not beta or is_moderate(abs(beta)))

    def plan(self, step: Step) -> list[Launch]:
        if has_no_terms(step):
            # A contraction with no pairs is zero at each point of its output.
            empty = [MapReduce((), (), ((out, 0),)) for out in outputs_of(step) if all(out.shape)]
            works = [self._fold(part)._replace(formula=None) for part in empty]
            return [launch for w in works for launch in plan_sweep(w, self.scratch, sums=True)]
        if isinstance(step, Contract):
            return self._plan_product(self._fold(step))
        return self._plan_map_reduce(step)

    def _fold(self, step: Step) -> Work:
        dtype, described, folded = fold(step, self.dtype, self.layouts, *self.factors)
        arrays = [
            Operand(*fields[:2], dtype, *fields[2:], self.alignments.get(fields[0], VECTOR_BYTES))
            for fields in described
        ]
        if isinstance(step, MapReduce):
            count, registers = len(step.inputs), tuple([register for _, register in step.outputs])
            axes = tuple([Axis(size, 0, strides) for size, _, strides in folded])
            outputs = tuple(map(_as_output, arrays[count:]))
            return Work(dtype, tuple(arrays[:count]), outputs, axes, Formula(step.nodes, registers))
        out = arrays[0]._replace(scales=self.scales, conjugates_alpha=step.conjugates_alpha)
        out = _as_output(out)
        axes = tuple([Axis(size, role, (*rest, c)) for size, role, (c, *rest) in folded])
        work = Work(dtype, tuple(arrays[1:]), (out,), axes, None)
        if work.multiplies_bytes and not (out.scales or out.accumulates):
            # A check needs the host to wait, so it is left out where no sum can overflow.
            may_overflow = out.dtype.name != "int32" or work.size(K) >= 2**31 // 255**2
            work = work._replace(outputs=(out._replace(checked=out.checked and may_overflow),))
        return work

    def _plan_map_reduce(self, step: MapReduce) -> list[Launch]:
        """One pass writes the outputs that have every axis, and one sum. Other sums follow."""
        axes = {label for view in views_of(step) for label in extents_of(view)}
        whole = [output for output in step.outputs if extents_of(output[0]).keys() == axes]
        summed = [output for output in step.outputs if output not in whole]
        # An output may be an input too, so the pass that writes it comes last.
        passes = [[output] for output in summed[1:]] + [whole + summed[:1]]
        return [
            launch
            for outputs in passes
            for launch in plan_sweep(
                self._fold(keep_outputs(step, outputs)), self.scratch, sums=bool(summed)
            )
        ]

    def _plan_product(self, work: Work) -> list[Launch]:
        m, n, k = map(work.size, (M, N, K))
        is_single = real_counterpart(work.dtype).itemsize == 4 and not work.multiplies_bytes
        keeps_digits = (
            is_single
            and work.outputs[0].dtype.itemsize > 2
            and k > TERMS_IN_GEMM
            and (m * n <= SMALL_RESULT or k > 32 * TERMS_IN_GEMM)
        )
        reuses = m * n > LEAST_REUSE * (m + n) and k > LEAST_REUSE
        is_skinny = min(m, n) > 2 and max(m, n) >= 256 and k >= 64
        route = _preferred or ("cuBLAS" if reuses or is_skinny else "sweep")
        if route == "cuBLAS" and (
            launches := plan_long_gemms(work, self.scratch)
            if keeps_digits
            else plan_gemms(work, self.scratch, usual_scalars=self.usual_scalars)
        ):
            return launches
        if route == "sweep" or not (reuses or _preferred):
            return plan_sweep(work, self.scratch, sums=True)
        return plan_tiles(work, self.scratch, keeps_digits=keeps_digits)
