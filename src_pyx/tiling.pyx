"""Covers one block of a product with register tiles."""

from libc.string cimport memcmp, memset

from .blocking cimport shares_b, tile_extent
from .contraction cimport A, B, BATCH, K, K2, M, N, pairs_bfloats
from .conversion cimport element_bytes
from .isa cimport TINY_PAIRS, tiles_for
from .kernel_set cimport DOT, GATHER, LANES, MOST_COLUMNS, TAILS, TILE
from .tuning cimport TERMS_IN_REGISTER, TERMS_TO_UNROLL


cdef void plan_tiling(
    Tiling* tiling, const Contraction* contraction, const Route* route, const Layout* layouts,
    int pair,
) noexcept nogil:
    cdef const Py_ssize_t* a = &layouts[2 * pair + 1].strides[0]
    cdef const Py_ssize_t* b = &layouts[2 * pair + 2].strides[0]
    cdef const Py_ssize_t* c = &layouts[0].strides[0]
    cdef TileCall* call = &tiling.call
    memset(tiling, 0, sizeof(Tiling))
    cdef int[3] order = [M, N, BATCH]
    cdef int place, dimension
    if route.repeats == N:
        order = [N, M, BATCH]
    elif route.repeats == BATCH:
        order = [BATCH, N, M]
    elif shares_b(route, contraction):
        order = [M, BATCH, N]

    tiling.operands = [0, 2 * pair + 1, 2 * pair + 2]
    tiling.vector_loop = -1
    for place in range(3):
        dimension = order[place]
        tiling.loops[place] = TileLoop(
            dimension, tile_extent(route, contraction, dimension),
            a[dimension], b[dimension], c[dimension],
        )
        if dimension == M:
            tiling.row_loop = place
        if dimension == N:
            tiling.column_loop = place
        if dimension == (BATCH if route.kernel == LANES else N) and route.kernel != DOT:
            tiling.vector_loop = place
    tiling.element_bytes = element_bytes(contraction.format)
    tiling.vector_bytes = route.kernels.vector_bytes
    tiling.column_shift = 0
    if route.kernel <= GATHER:
        while tiling.element_bytes << tiling.column_shift < tiling.vector_bytes:
            tiling.column_shift += 1
    tiling.kernels = route.kernels.tiles[route.kernel][contraction.format.parts - 1][0][0]
    if pairs_bfloats(contraction):
        tiling.tiny_kernels = tiles_for(TINY_PAIRS, 0).tiles[TILE][0][0][0]

    call.a_row, call.b_column, call.c_row, call.c_column = (
        a[M], b[N], c[M], c[N]
    )
    call.a_k, call.b_k, call.a_k2, call.b_k2 = a[K], b[K], a[K2], b[K2]
    call.a_next = tiling.loops[0].a * tiling.loops[0].tile
    call.b_next = tiling.loops[0].b * tiling.loops[0].tile
    call.c_next = tiling.loops[0].c * tiling.loops[0].tile
    call.is_deep = route.extents[K] >= TERMS_TO_UNROLL
    call.conjugation = (
        contraction.operands[2 * pair + 1].conjugated
        + 2 * contraction.operands[2 * pair + 2].conjugated
    )


cdef void join_pairs(Tiling* tilings, const Route* route, const Layout* layouts) noexcept nogil:
    """Make two pairs that differ only in their addresses the two runs of one sum."""
    cdef size_t size = sizeof(layouts.strides)
    tilings.joins_pairs = (
        route.extents[K2] == 1
        and 2 * route.extents[K] <= TERMS_IN_REGISTER
        and tilings[0].call.conjugation == tilings[1].call.conjugation
        and memcmp(layouts[A].strides, layouts[2 + A].strides, size) == 0
        and memcmp(layouts[B].strides, layouts[2 + B].strides, size) == 0
    )


cdef inline void run_tiles(
    const Tiling* tiling, const TileKernel* kernels, TileCall* call, const Py_ssize_t* sizes,
    const char* a, const char* b, char* c, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t along = call.k if tiling.vector_loop < 0 else sizes[tiling.vector_loop]
    cdef Py_ssize_t columns = ((sizes[tiling.column_loop] - 1) >> tiling.column_shift) + 1
    call.tail = along * tiling.element_bytes & (tiling.vector_bytes - 1)
    kernels[
        (sizes[tiling.row_loop] * (MOST_COLUMNS + 1) + columns) * TAILS + call.tail // 4
    ](call, a, b, c, count)


cdef inline Py_ssize_t next_size(const TileLoop* loop, Py_ssize_t left) noexcept nogil:
    """The last two tiles share their rows, if one would have too few sums to keep busy."""
    if loop.dimension == M and loop.tile < left and 3 * left <= 4 * loop.tile:
        return left - left // 2
    return min(loop.tile, left)


cdef void multiply_with_tiles(
    const Tiling* tiling, const Py_ssize_t* extents, double alpha, double beta,
    char** blocks, char** following, bint is_tiny,
) noexcept nogil:
    """By operand, `blocks` is where the kernel finds each block, and `following` the next one."""
    cdef const char* a = blocks[tiling.operands[A]]
    cdef const char* b = blocks[tiling.operands[B]]
    cdef char* c = blocks[0]
    cdef const TileKernel* kernels = tiling.tiny_kernels if is_tiny else tiling.kernels
    cdef TileCall call = tiling.call
    call.k, call.k2 = extents[K], extents[K2]
    if tiling.joins_pairs:
        call.k2, call.a_k2, call.b_k2 = 2, blocks[2 + A] - a, blocks[2 + B] - b
    call.alpha, call.beta = alpha, beta
    call.accumulates = beta != 0
    call.scales = alpha != 1 or beta != 0
    cdef int side
    cdef Prefetch ahead
    if tiling.ahead.lines:
        ahead = tiling.ahead
        call.ahead = &ahead
        for side in range(3):
            ahead.starts[side] = following[tiling.operands[side]]

    cdef const TileLoop* inner = &tiling.loops[0]
    cdef const TileLoop* middle = inner + 1
    cdef const TileLoop* outer = inner + 2
    cdef Py_ssize_t count = extents[inner.dimension] // inner.tile
    cdef Py_ssize_t covered = count * inner.tile
    cdef Py_ssize_t sizes[3]
    cdef Py_ssize_t i = 0, j, in_a, in_b, in_c
    while i < extents[outer.dimension]:
        sizes[2] = min(outer.tile, extents[outer.dimension] - i)
        j = 0
        while j < extents[middle.dimension]:
            sizes[1] = next_size(middle, extents[middle.dimension] - j)
            in_a = i * outer.a + j * middle.a
            in_b = i * outer.b + j * middle.b
            in_c = i * outer.c + j * middle.c
            if tiling.leads_a and call.ahead != NULL:
                ahead.starts[A] = following[tiling.operands[A]]
                if j + sizes[1] < extents[middle.dimension]:
                    ahead.starts[A] = a + in_a + sizes[1] * middle.a
                ahead.starts[A] -= ahead.tiles * ahead.nexts[A]
            if count:
                sizes[0] = inner.tile
                run_tiles(tiling, kernels, &call, sizes, a + in_a, b + in_b, c + in_c, count)
            sizes[0] = extents[inner.dimension] - covered
            if sizes[0]:
                run_tiles(
                    tiling, kernels, &call, sizes, a + in_a + covered * inner.a,
                    b + in_b + covered * inner.b, c + in_c + covered * inner.c, 1,
                )
            j += sizes[1]
        i += outer.tile
