"""Plans the sweep kernel, which runs a map_reduce, or a product that reuses little."""

from .launches import KernelLaunch, Launch, is_specialised
from .source import value_bytes
from .tuning import BLOCKS, LOADED_BYTES, SHORT_SUM, THREADS
from .work import VECTOR_BYTES, Axis, Scratch, Work, ceiling, divert, points

_WARP = 32
_JOINED_BYTES = 64  # of a thread's totals, which pass through shared memory


def _split_axes(work: Work, sums: bool) -> tuple[list[Axis], list[Axis], Axis | None]:
    """The kept axes, the summed ones, and the one that most bytes run along, which goes first."""
    traffic = {id(axis): 0 for axis in work.axes}
    for array in range(len(work.arrays)):
        if (fastest := work.fastest(array)) is not None:
            traffic[id(fastest)] += work.bytes_of(array)
    inner = max(work.axes, key=lambda axis: traffic[id(axis)], default=None)
    kept = [axis for axis in work.axes if axis.strides[-1] or not sums]
    summed = [axis for axis in work.axes if sums and not axis.strides[-1]]
    kept.sort(key=lambda axis: (axis is not inner, abs(axis.strides[-1])))
    summed.sort(key=lambda axis: axis is not inner)
    return kept, summed, inner


def _is_packed(work: Work, array: int, inner: Axis | None, width: int) -> bool:
    operand = work.arrays[array]
    size = min(width * operand.dtype.itemsize, VECTOR_BYTES)
    others = [axis.strides[array] for axis in work.axes if axis is not inner]
    return (
        inner is not None
        and width > 1
        and inner.strides[array] == operand.dtype.itemsize
        and not any(offset % size for offset in [operand.alignment, *others])
    )


def _choose_width(work: Work, inner: Axis | None) -> int:
    """The most adjacent points that the largest array can move in one instruction."""
    if inner is None or not is_specialised(work):
        return 1
    moving = [array for array in range(len(work.arrays)) if inner.strides[array]] or [0]
    largest = max(moving, key=work.bytes_of)
    width = min(VECTOR_BYTES // work.arrays[largest].dtype.itemsize, 32 // value_bytes(work))
    while width > 1 and (inner.size % width or not _is_packed(work, largest, inner, width)):
        width //= 2
    return width


def _stepped(axes: list[Axis], inner: Axis | None, width: int) -> list[Axis]:
    """The axes with `width` points of the inner one taken as one."""
    return [
        Axis(axis.size // width, axis.role, tuple([stride * width for stride in axis.strides]))
        if axis is inner
        else axis
        for axis in axes
        if axis is not inner or axis.size > width
    ]


def _share_threads(work: Work, kept: int, summed: int, run: int, splits: bool) -> tuple[int, int]:
    """How many of a block's threads run along the kept axes, and along the summed ones.

    `run` is the length of the inner axis if that is summed, and otherwise 0.
    """
    plenty = kept >= THREADS * BLOCKS // 16
    is_product = work.formula is None
    if summed <= 1 or (plenty and is_product and summed <= (4 if run else SHORT_SUM)):
        return THREADS, 1
    if run and (plenty or run >= _WARP or not is_product):
        sharing = THREADS if summed >= 16 * THREADS or kept < BLOCKS else _WARP
        sharing = min(summed, sharing, max(summed // 4, 4) if is_product else summed)
        return THREADS // sharing, sharing
    across = THREADS if plenty else kept if kept <= 2 * _WARP else _WARP
    if not splits and kept < BLOCKS * 4:
        across = 1 + kept * 4 // BLOCKS  # only more blocks can share the work
    sharing = min(THREADS // across, summed)
    return min(THREADS // sharing, kept), sharing


def _power_of_two(most: int) -> int:
    return 1 << max(most, 1).bit_length() - 1


def _choose_unrolls(work: Work, width: int, terms: int, shares_sum: bool) -> tuple[int, int]:
    """How many kept points, and how many of its `terms`, a thread loads before it waits."""
    largest = max(map(work.bytes_of, range(len(work.arrays))))
    streamed = [array for i, array in enumerate(work.inputs) if 8 * work.bytes_of(i) >= largest]
    loaded = width * max(sum(array.dtype.itemsize for array in streamed), value_bytes(work))
    unroll = min(_power_of_two(LOADED_BYTES // loaded), 8)
    summed = terms if terms <= 8 and work.formula is None else min(terms, 2 * unroll)
    if work.formula is None and not shares_sum:
        return _power_of_two(VECTOR_BYTES // (width * value_bytes(work))), summed
    return _power_of_two(unroll // summed), summed


def plan_sweep(work: Work, scratch: Scratch, *, sums: bool, splits: bool = True) -> list[Launch]:
    """If it `sums`, that is the last output; the others have every axis."""
    kept_axes, summed_axes, inner = _split_axes(work, sums)
    summed_fastest = any(axis is inner for axis in summed_axes)
    width = _choose_width(work, inner)
    kept, summed = (points(_stepped(axes, inner, width)) for axes in (kept_axes, summed_axes))
    run = summed_axes[0].size // width if summed_fastest else 0
    kept_threads, summed_threads = _share_threads(work, kept, summed, run, splits)

    chunks = 1
    if splits:
        wanted = BLOCKS // ceiling(kept, kept_threads)
        chunks = max(1, min(wanted, summed // (16 * summed_threads)))
    chunk = ceiling(summed, chunks * summed_threads) * summed_threads
    chunks = ceiling(summed, chunk)
    joining: list[Launch] = []
    if chunks > 1:
        diverted, join = divert(work, kept_axes, work.total_dtype, chunks, scratch)
        joining = plan_sweep(join, scratch, sums=True, splits=False)
        moved = dict(zip(map(id, work.axes), diverted.axes, strict=True))
        kept_axes, summed_axes = ([moved[id(a)] for a in axes] for axes in (kept_axes, summed_axes))
        work, inner = diverted, moved[id(inner)]

    terms = chunk // summed_threads
    sum_width = 1 if summed_fastest else width
    wide_sums = sums and (summed * width // sum_width > SHORT_SUM or not is_specialised(work))
    kept_unroll, summed_unroll = 1, 4 if sums else 1
    if is_specialised(work):
        kept_unroll, summed_unroll = _choose_unrolls(work, width, terms, summed_threads > 1)
        if sums:
            total_bytes = work.total_dtype.itemsize if wide_sums else value_bytes(work)
            kept_unroll = min(kept_unroll, max(_JOINED_BYTES // (total_bytes * sum_width), 1))
        kept_unroll = min(kept_unroll, _power_of_two(kept // (kept_threads * BLOCKS // 8)))

    lanes = inner.strides if inner else (0,) * len(work.arrays)
    chunk_stride = work.bytes_of(len(work.arrays) - 1) if chunks > 1 else 0
    launch = KernelLaunch(
        "sweep",
        work,
        f"{width} wide, {summed_threads} x {chunks} threads to a sum",
        grid=(ceiling(kept, kept_threads * kept_unroll), chunks),
        block=kept_threads * summed_threads,
        constants={
            "INPUTS": len(work.inputs),
            "WRITTEN": len(work.outputs) - sums,
            "WIDTH": width,
            "WIDTH_IS_SUMMED": summed_fastest and width > 1,
            "KEPT_UNROLL": kept_unroll,
            "SUMMED_UNROLL": summed_unroll,
            "MOST_THREADS": THREADS,
        },
        groups={
            "kept": _stepped(kept_axes, inner, width),
            "summed": _stepped(summed_axes, inner, width),
        },
        numbers=[
            ("kept_threads", kept_threads, True),
            ("summed_threads", summed_threads, True),
            ("summed_fastest", summed_fastest or summed_threads == 1, True),
            ("chunks", chunks, chunks == 1),
            ("chunk", chunk, False),
            ("chunk_stride", chunk_stride, False),
            *((f"lane_strides[{i}]", at, abs(at) <= THREADS) for i, at in enumerate(lanes)),
        ],
        packed=tuple([_is_packed(work, i, inner, width) for i in range(len(work.arrays))]),
        wide_sums=wide_sums,
        chunked_bytes=chunks * chunk_stride,
    )
    return [launch, *joining]
