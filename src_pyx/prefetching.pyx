"""Decides which memory the tiles of a block ask for, so that it arrives while they compute."""

from .contraction cimport A, C, K, K2, M, N, Side, ceiling
from .conversion cimport element_bytes
from .kernel_set cimport DOT, TILE
from .tuning cimport (
    CACHE_LINE, CACHED_BYTES, CACHED_MASKED_BYTES, FAR_ROW_BYTES, MOST_PREFETCHED_LINES,
    PANEL_BYTES, TERMS_TO_PREFETCH,
)


# The bytes that one tile asks for, and how far they lie from the next tile's.
cdef struct Share:
    Py_ssize_t size, next


cdef Share share_of(
    Py_ssize_t run, Py_ssize_t runs, Py_ssize_t stride, Py_ssize_t tiles
) noexcept nogil:
    """Of runs of bytes a stride apart: an even part if they are close, or else one run."""
    cdef Py_ssize_t each = (run + (runs - 1) * stride) // tiles
    if stride <= run + max(run, CACHE_LINE):
        return Share(each, each)
    return Share(run, stride) if run >= CACHE_LINE and tiles <= 4 * runs else Share(0, 0)


cdef Share share_of_block(
    const Contraction* contraction, const Route* route, int operand, Py_ssize_t tiles
) noexcept nogil:
    cdef Py_ssize_t element = element_bytes(contraction.operands[operand].format)
    cdef Py_ssize_t used = element, span = element, run = element, stride, least = 0
    cdef int index
    for index in range(contraction.rank):
        stride = contraction.axes[index].strides[operand] * (route.blocks[index] > 1)
        if stride < 0:
            return Share(0, 0)
        if stride:
            used *= route.blocks[index]
            span += stride * (route.blocks[index] - 1)
            if stride == run:
                run *= route.blocks[index]
            elif not 0 < least < stride:
                least = stride
    if span <= 2 * used:
        return share_of(span, 1, 0, tiles)
    return share_of(run, used // run, least, tiles)


cdef bint stays_put(const Contraction* contraction, const Route* route, int operand) noexcept nogil:
    cdef int index
    for index in range(contraction.rank):
        if contraction.axes[index].strides[operand] and (
            route.blocks[index] < contraction.axes[index].size
        ):
            return False
    return True


cdef bint reads_masked(const Contraction* contraction, const Route* route) noexcept nogil:
    """Whether many loads from a are partial vectors, which the hardware does not follow."""
    cdef Py_ssize_t run = route.extents[K] * element_bytes(contraction.format)
    cdef Py_ssize_t tail = run % route.kernels.vector_bytes
    return (
        route.kernel == DOT and not route.packs[A] and run < 4 * CACHE_LINE
        and (tail > 16 or tail == 12)
    )


cdef bint interleaves_rows(const Tiling* tiling, const Route* route, Side side) noexcept nogil:
    """Whether a tile reads rows of one page side by side, in which the hardware sees no run."""
    cdef Py_ssize_t along = tiling.call.a_k if side == A else tiling.call.b_k
    cdef Py_ssize_t apart = tiling.call.a_row if side == A else tiling.call.b_column
    return (
        side != C and route.extents[M if side == A else N] > 1
        and along == tiling.element_bytes < apart < FAR_ROW_BYTES
    )


cdef void plan_prefetch(
    Tiling* tiling, const Contraction* contraction, const Route* route, double footprint
) noexcept nogil:
    """Short sums can afford it only against main memory. Long ones hide the time of L3 too."""
    cdef Py_ssize_t depth = route.extents[K] * route.extents[K2], tiles = 1, longest = 0
    cdef bint is_far = footprint > (
        CACHED_MASKED_BYTES if reads_masked(contraction, route) else CACHED_BYTES
    )
    cdef bint is_deep = route.kernel == TILE and depth >= TERMS_TO_PREFETCH
    if not (is_far or is_deep and footprint > 4 * PANEL_BYTES):
        return
    cdef Share shares[3]
    cdef int side
    for side in range(3):
        tiles *= ceiling(route.extents[tiling.loops[side].dimension], tiling.loops[side].tile)
    for side in range(3):
        shares[side] = share_of_block(contraction, route, tiling.operands[side], tiles)
        if stays_put(contraction, route, tiling.operands[side]):
            shares[side] = Share(0, 0)
    if not is_far:
        shares[C] = Share(0, 0)  # deep tiles ask for their own
    tiling.leads_a = (
        is_deep and route.repeats == N and not route.packs[A] and route.extents[K2] == 1
        and tiling.call.a_k == tiling.element_bytes and tiling.call.a_row > 0
    )
    if tiling.leads_a:
        shares[A] = share_of(
            depth * tiling.element_bytes, route.rows, tiling.call.a_row,
            ceiling(route.extents[N], tiling.loops[0].tile),
        )
    cdef Py_ssize_t most = CACHE_LINE * max(MOST_PREFETCHED_LINES, is_deep * depth // 2)
    for side in range(3):
        if shares[side].size > most + most // 4 and not (
            is_far and interleaves_rows(tiling, route, side)
        ):
            shares[side] = Share(0, 0)
        longest = max(longest, shares[side].size)
    if longest == 0:
        return
    # The hardware fills in a few skipped lines, and follows long runs by itself.
    tiling.ahead.lines = ceiling(longest, CACHE_LINE if is_deep else CACHE_LINE + CACHE_LINE // 4)
    for side in range(3):
        tiling.ahead.steps[side] = shares[side].size // tiling.ahead.lines
        tiling.ahead.nexts[side] = shares[side].next
