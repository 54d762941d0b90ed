"""Lowers a product to cuBLAS's strided batched gemm, where its dtypes and strides allow."""

from itertools import product

from .._dtypes import FLOAT32, INT32, is_floating
from .._program import DType
from .launches import Gemm, GemmLaunch, Launch, Matrix
from .sweeps import plan_sweep
from .tuning import (
    MOST_GEMMS,
    PARTIAL_BYTES,
    PRODUCTS_PER_GEMM,
    SMALL_RESULT,
    TERMS_IN_GEMM,
    TERMS_IN_REGISTER,
)
from .work import BATCH, Axis, K, M, N, Operand, Scratch, Work, ceiling, divert, points

_INT_MAX = 2**31 - 1
_MOST_BYTE_TERMS = _INT_MAX // 128**2


def _sum_dtype(work: Work) -> DType | None:
    """What cuBLAS would sum these operands in, if that is what the work asks for."""
    dtype = work.inputs[0].dtype
    if any(array.dtype != dtype for array in work.inputs):
        return None
    if dtype.name == "int8":
        return INT32 if work.size(K) * len(work.inputs) // 2 <= _MOST_BYTE_TERMS else None
    summed = FLOAT32 if dtype.itemsize == 2 else dtype
    return summed if is_floating(dtype) and summed == work.dtype else None


def _matrix(array: Operand, index: int, down: Axis, across: Axis, batch: Axis) -> Matrix | None:
    element = array.dtype.itemsize
    whole = 4 if element == 1 else element  # integer gemm reads four bytes at a time
    if array.alignment % whole or batch.strides[index] % whole or batch.strides[index] < 0:
        return None
    options = [] if array.conjugated else [("N", down, across)]
    for operation, along, lines in [*options, ("C" if array.conjugated else "T", across, down)]:
        leading = lines.strides[index] if lines.size > 1 else along.size * element
        if (
            (along.size == 1 or along.strides[index] == element)
            and leading % whole == 0
            and along.size <= leading // element <= _INT_MAX
        ):
            return Matrix(
                array.dtype, operation, leading // element, batch.strides[index] // element
            )
    return None


def _lower(work: Work, dtype: DType) -> GemmLaunch | None:
    """The launch with the largest matrices, with c's columns along M."""
    unit = Axis(1, BATCH, (0,) * len(work.arrays))
    choices = product(*[work.along(role) or [unit] for role in (M, N, K)])
    for m, n, k in sorted(choices, key=points, reverse=True):
        rest = [axis for axis in work.axes if not any(axis is used for used in (m, n, k))]
        batch = max([unit, *(axis for axis in rest if axis.role != K)], key=lambda a: a.size)
        loops = [axis for axis in rest if axis is not batch]
        sides = [(m, k), (k, n)] * (len(work.inputs) // 2) + [(m, n)]
        found = [_matrix(a, i, *sides[i], batch) for i, a in enumerate(work.arrays)]
        matrices = [matrix for matrix in found if matrix]
        if len(matrices) < len(found) or matrices[-1].operation != "N":
            continue
        *inputs, c = matrices
        sizes = (m.size, n.size, k.size, batch.size)
        calls = points(loops)
        # Cutting M or N short leaves cuBLAS's tiles mostly empty.
        fills = all(a.size >= min(64, work.size(a.role)) for a in (m, n) if a is not unit)
        repays = calls == 1 or points([m, n, k, batch]) >= PRODUCTS_PER_GEMM
        if dtype == INT32 and (
            any(size % 4 for size in sizes[:3])
            or any(stride % 4 for axis in loops for stride in axis.strides)
        ):
            continue
        if fills and repays and calls <= MOST_GEMMS and max(sizes) <= _INT_MAX:
            pairs = zip(inputs[::2], inputs[1::2], strict=True)
            return GemmLaunch(work, [Gemm(*sizes, a, b, c, dtype) for a, b in pairs], loops)
    return None


def _lower_either_way(work: Work, dtype: DType) -> GemmLaunch | None:
    return _lower(work, dtype) or _lower(work.mirrored(), dtype)


def _kept(work: Work) -> list[Axis]:
    """c's axes, in an order in which a dense array of them suits cuBLAS."""
    return sorted(
        (axis for axis in work.axes if axis.role != K),
        key=lambda axis: (axis.role == BATCH, abs(axis.strides[-1])),
    )


def plan_long_gemms(work: Work, scratch: Scratch) -> list[Launch] | None:
    """Cut K into a batch of short sums, which a sweep then adds up in double precision."""
    dtype, kept = _sum_dtype(work), _kept(work)
    if dtype is None or len(work.along(K)) != 1:
        return None
    [k] = work.along(K)
    depth = TERMS_IN_REGISTER if work.size(M) * work.size(N) <= SMALL_RESULT else TERMS_IN_GEMM
    waves = ceiling(k.size // depth, max(PARTIAL_BYTES // (points(kept) * dtype.itemsize), 1))
    chunks = k.size // depth // waves
    covered = waves * chunks * depth

    def along(size: int, role: int, step: int, in_totals: int = 0) -> list[Axis]:
        return [Axis(size, role, (*[s * step for s in k.strides[:-1]], in_totals))] * (size > 1)

    def lowered(scratch: Scratch) -> tuple[list[GemmLaunch | None], Work]:
        diverted, join = divert(work, kept, dtype, chunks, scratch)
        others = [axis for axis in diverted.axes if axis.role != K]
        cut = along(depth, K, 1) + along(waves, K, chunks * depth)
        cut += along(chunks, BATCH, depth, diverted.bytes_of(-1))
        parts = [diverted._replace(axes=(*others, *cut))]
        if covered < k.size:
            rest = [a._replace(offset=covered * k.strides[i]) for i, a in enumerate(work.inputs)]
            out = diverted.outputs[0]._replace(adds=True)
            axes = (*others, *along(k.size - covered, K, 1))
            parts.append(Work(work.dtype, tuple(rest), (out,), axes, None))
        return [_lower_either_way(part, dtype) for part in parts], join

    if not all(lowered(Scratch(0))[0]):
        return None
    launches, join = lowered(scratch)
    return [*filter(None, launches), *plan_sweep(join, scratch, sums=True, splits=False)]


def plan_gemms(work: Work, scratch: Scratch, *, usual_scalars: bool) -> list[Launch] | None:
    dtype = _sum_dtype(work)
    if dtype is None:
        return None
    [out] = work.outputs
    # A half result is rounded once, so it cannot hold a part of the sum.
    rounds_once = len(work.inputs) == 2 and len(work.along(K)) <= 1
    takes_out = out.dtype == dtype or (
        out.dtype == work.inputs[0].dtype and dtype == FLOAT32 and rounds_once
    )
    plain = not (out.scales or out.accumulates) or (usual_scalars and dtype != INT32)
    if takes_out and plain and not out.keeps_real_part:
        direct = work._replace(outputs=(out._replace(checked=False),))
        if launch := _lower_either_way(direct, dtype):
            return [launch]

    kept = _kept(work)
    if _lower_either_way(divert(work, kept, dtype, 1, Scratch(0))[0], dtype) is None:
        return None
    work, copy = divert(work, kept, dtype, 1, scratch)
    launch = _lower_either_way(work, dtype)
    assert launch is not None
    return [launch, *plan_sweep(copy, scratch, sums=False)]
