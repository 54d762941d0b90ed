"""Turns a route into a nest: its loops in order, its buffers and its kernel calls."""

from .blas cimport describe_for_blas
from .blocking cimport blocks_between_flushes, count_blocks, fit_scratch, share_among
from .contraction cimport (
    A, B, C, K, K2, M, N, WIDE, Axis, Contraction, Route, Side, ceiling, magnitude, operand_count,
    spans,
)
from .costs cimport choose_repeats
from .kernel_set cimport GEMM
from .layout cimport lay_out
from .nest cimport wide_count
from .prefetching cimport plan_prefetch
from .tiling cimport join_pairs, plan_tiling
from .tuning cimport RESULTS_TO_REPACK


cdef size_t loop_key(const Nest* nest, int index) noexcept nogil:
    """Loops walk memory forwards, but first those that leave a costly packed operand as it is."""
    cdef const Axis* axis = nest.contraction.axes + index
    cdef Side kept = B if nest.route.packs[B] else A
    cdef size_t key = magnitude(axis.strides[0])
    if axis.role == K:
        return magnitude(axis.strides[1]) + magnitude(axis.strides[2]) | <size_t>1 << 63
    cdef const Py_ssize_t* extents = &nest.route.extents[0]
    cdef Py_ssize_t depth = extents[K] * extents[K2]
    cdef bint is_cheap = extents[M if kept == B else N] >= RESULTS_TO_REPACK * depth
    if nest.route.packs[kept] and spans(kept, axis.role) and not is_cheap:
        return key | <size_t>1 << 62
    return key


cdef void order_loops(Nest* nest) noexcept nogil:
    cdef int index, place
    nest.loop_count = nest.result_loops = 0
    for index in range(nest.contraction.rank):
        nest.counts[index] = ceiling(nest.contraction.axes[index].size, nest.route.blocks[index])
        if nest.counts[index] == 1:
            continue
        place = nest.loop_count
        while place and loop_key(nest, nest.loops[place - 1]) > loop_key(nest, index):
            nest.loops[place] = nest.loops[place - 1]
            place -= 1
        nest.loops[place] = index
        nest.loop_count += 1
        nest.result_loops += nest.contraction.axes[index].role != K


cdef Py_ssize_t finish_planning(
    Nest* nest, int threads, double footprint, Py_ssize_t scratch_used, Py_ssize_t scratch_limit
) noexcept nogil:
    """Fit the chosen route to the threads. Return a thread's scratch bytes with this nest's."""
    cdef const Contraction* contraction = &nest.contraction
    cdef Route* route = &nest.route
    cdef int operand, pair
    nest.threads = threads
    nest.splits_sum = threads > 1 and share_among(route, contraction, threads)
    if nest.splits_sum:
        route.output = WIDE
        route.packs[C] = True
        fit_scratch(route, contraction, scratch_limit)
    nest.result_blocks = count_blocks(route, contraction, False)
    nest.sum_blocks = count_blocks(route, contraction, True)
    nest.blocks_between_flushes = blocks_between_flushes(route, contraction)
    order_loops(nest)
    if route.kernel < GEMM:
        choose_repeats(route, contraction)

    if route.packs[A] or route.packs[B]:
        nest.held = scratch_used
        scratch_used += 64
    for operand in range(operand_count(contraction)):
        lay_out(nest.layouts + operand, contraction, route, operand)
        nest.buffers[operand] = scratch_used
        scratch_used += nest.layouts[operand].buffer_bytes
        if route.kernel >= GEMM:
            describe_for_blas(
                nest.matrices + operand, nest.layouts + operand, contraction, route, operand
            )
    if route.output == WIDE:
        nest.totals = scratch_used
        scratch_used += 8 * wide_count(nest) * (nest.result_blocks if nest.splits_sum else 1)
        nest.old_values = scratch_used
        scratch_used += 8 * wide_count(nest) * contraction.accumulates
    if route.kernel < GEMM:
        for pair in range(contraction.pairs):
            plan_tiling(nest.tilings + pair, contraction, route, nest.layouts, pair)
            plan_prefetch(nest.tilings + pair, contraction, route, footprint)
        if contraction.pairs == 2:
            join_pairs(nest.tilings, route, nest.layouts)
    return scratch_used
