"""Estimates the cycles that a route takes, on a core with two loads and two FMAs a cycle."""

from .blocking cimport blocks_between_flushes, count_blocks, tile_extent
from .contraction cimport (
    A, B, BATCH, C, K, K2, M, N, WIDE, Side, ceiling, distance, operand_count, side_of, spans,
)
from .conversion cimport element_bytes
from .copying cimport Box, copy_cycles
from .kernel_set cimport DOT, GEMM, GEMV, LANES, MOST_COLUMNS, TILE, Kernel
from .layout cimport describe_copy
from .tuning cimport (
    BLAS_CALL_CYCLES, BLOCK_CYCLES, CALL_CYCLES, GEMM_PERCENT_OF_PEAK, STACK_BYTES, TILE_CYCLES,
    TILE_PERCENT_OF_PEAK,
)

cdef enum:
    FMA_LATENCY = 4


cdef double tile_cycles(
    Kernel kernel, int rows, int columns, int parts, double steps
) noexcept nogil:
    cdef int sums = rows * columns * parts
    cdef int loads = rows * parts + columns
    cdef double step = max(0.5 * max(sums, loads), 0.2 * (sums + loads + 4))
    # Short sums overlap with the next tile's; long ones wait for their own additions.
    cdef double latency = 1 if kernel == DOT and sums <= 2 else FMA_LATENCY
    cdef double finish = TILE_CYCLES + sums
    if kernel == DOT:
        finish += 0.75 * sums + 3 * columns
    return finish + max(step * steps, latency * (steps - 6))


cdef double item_cycles(
    const Route* route, const Contraction* contraction, const Py_ssize_t* extents
) noexcept nogil:
    """One matrix of the batch (for LANES, one vector of them), in whole tiles and edge tiles."""
    cdef int lanes = route.kernels.vector_bytes // element_bytes(contraction.format)
    cdef Py_ssize_t m = extents[M]
    cdef Py_ssize_t n = ceiling(extents[N], lanes if route.kernel == TILE else 1)
    cdef double steps = ceiling(extents[K], lanes if route.kernel == DOT else 1)
    cdef Py_ssize_t[2] rows = [route.rows, m % route.rows]
    cdef Py_ssize_t[2] columns = [route.columns, n % route.columns]
    cdef double[2] row_tiles = [m // route.rows, 1]
    cdef double[2] column_tiles = [n // route.columns, 1]
    cdef double cycles = 0
    cdef int i, j
    if extents[K2] > 1:
        steps = (steps + 0.5) * extents[K2]
    for i in range(2):
        for j in range(2):
            if rows[i] and columns[j]:
                cycles += row_tiles[i] * column_tiles[j] * tile_cycles(
                    route.kernel, rows[i], columns[j], contraction.format.parts, steps
                )
    return cycles


cdef void choose_tile(Route* route, const Contraction* contraction) noexcept nogil:
    cdef Py_ssize_t[5] extents = [
        1, min(route.totals[M], 960), min(route.totals[N], 384),
        min(route.totals[K], 256), min(route.totals[K2], 16),
    ]
    cdef const int* most_rows = route.kernels.most_rows[route.kernel][
        contraction.format.parts - 1
    ]
    cdef Py_ssize_t m = extents[M]
    cdef int columns, best_rows = 0, best_columns = 0
    cdef double cycles, best = 0
    for columns in range(1, MOST_COLUMNS + 1):
        if most_rows[columns] == 0:
            break
        route.rows, route.columns = ceiling(m, ceiling(m, most_rows[columns])), columns
        cycles = item_cycles(route, contraction, extents)
        if columns == 1 or cycles < best:
            best, best_rows, best_columns = cycles, route.rows, columns
        if tile_extent(route, contraction, N) >= extents[N]:
            break
    route.rows, route.columns = best_rows, best_columns


cdef inline Py_ssize_t tiles_along(
    const Route* route, const Contraction* contraction, int dimension
) noexcept nogil:
    return ceiling(route.extents[dimension], tile_extent(route, contraction, dimension))


cdef void choose_repeats(Route* route, const Contraction* contraction) noexcept nogil:
    cdef Py_ssize_t down = tiles_along(route, contraction, M)
    cdef Py_ssize_t across = tiles_along(route, contraction, N)
    cdef Py_ssize_t b_bytes = (
        route.extents[N] * route.extents[K] * route.extents[K2]
        * element_bytes(contraction.format)
    )
    if route.kernel == LANES or route.extents[BATCH] >= max(down, across):
        route.repeats = BATCH
    elif down == 1 or across >= 4 and (b_bytes <= STACK_BYTES or route.extents[K] < 64):
        route.repeats = N  # c is then written along its rows
    else:
        route.repeats = M  # a column of b's tiles stays in L1


cdef double vector_block_cycles(
    const Route* route, const Contraction* contraction, const Layout* layouts
) noexcept nogil:
    cdef double items = tiles_along(route, contraction, BATCH)
    cdef double down = tiles_along(route, contraction, M)
    cdef double across = tiles_along(route, contraction, N)
    cdef double calls = items * down * across / tiles_along(route, contraction, route.repeats)
    cdef double cycles = item_cycles(route, contraction, route.extents)
    cdef const Py_ssize_t* a_strides = &layouts[A].strides[0]
    cdef double a_elements = route.extents[M] * route.extents[K] * route.extents[K2]
    cdef size_t gap = min(distance(a_strides[M]), distance(a_strides[K]))
    if route.kernel == TILE and gap >= 64 and a_elements > 1:
        cycles += a_elements * across  # each element of a is on a cache line of its own
    return items * cycles * 100 / TILE_PERCENT_OF_PEAK + calls * CALL_CYCLES


cdef double blas_block_cycles(const Route* route, const Contraction* contraction) noexcept nogil:
    cdef double m = route.extents[M], n = route.extents[N], k = route.extents[K]
    cdef double element = element_bytes(contraction.format)
    cdef double per_product = 0.5 * contraction.format.parts * element / route.kernels.vector_bytes
    if route.kernel == GEMV:
        return BLAS_CALL_CYCLES + (m + 2) * (k + 8) * per_product * 1.1
    return (
        BLAS_CALL_CYCLES
        + (m + 1) * (n + 2) * k * per_product * 100 / GEMM_PERCENT_OF_PEAK
        + (m * k + k * n) * 0.8 * contraction.format.parts  # it packs both operands
        + m * n * element / 12
    )


cdef double times_packed(
    const Route* route, const Contraction* contraction, Side side, double results, double sums
) noexcept nogil:
    """A buffer is filled again only when its block changes; b's changes least often."""
    cdef double own_blocks = 1
    cdef int index
    for index in range(contraction.rank):
        if spans(side, contraction.axes[index].role):
            own_blocks *= ceiling(contraction.axes[index].size, route.blocks[index])
    if side == C or own_blocks == 1 or sums == 1 and (side == B or not route.packs[B]):
        return own_blocks
    return results * sums


cdef double estimate_cycles(
    const Route* route, const Contraction* contraction, const Layout* layouts
) noexcept nogil:
    cdef double results = count_blocks(route, contraction, False)
    cdef double sums = count_blocks(route, contraction, True)
    cdef double whole_blocks = 1, cycles
    cdef int index, operand
    cdef Box box
    for index in range(contraction.rank):
        whole_blocks *= <double>contraction.axes[index].size / route.blocks[index]
    if route.kernel >= GEMM:
        cycles = blas_block_cycles(route, contraction)
    else:
        cycles = vector_block_cycles(route, contraction, layouts)
    cycles = cycles * whole_blocks * contraction.pairs + BLOCK_CYCLES * results * sums

    for operand in range(operand_count(contraction)):
        if layouts[operand].buffer_bytes:
            describe_copy(
                &box, layouts + operand, contraction, operand, route.blocks, contraction.format,
                operand > 0,
            )
            cycles += copy_cycles(&box, route.kernels) * times_packed(
                route, contraction, side_of(operand), results, sums
            )
    if route.output == WIDE:
        cycles += results * layouts[C].buffer_bytes / 8 * (
            2 + sums / blocks_between_flushes(route, contraction)
        )
    return cycles
