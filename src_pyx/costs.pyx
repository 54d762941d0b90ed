"""Estimates the cycles that a route takes, on a core with two loads and two FMAs a cycle."""

from .blas_guard cimport BLAS_VECTOR_BYTES
from .blocking cimport blocks_between_flushes, count_blocks, has_large_items, tile_extent
from .contraction cimport (
    A, B, BATCH, C, K, K2, M, N, WIDE, Side, ceiling, distance, even_piece, magnitude,
    operand_count, side_of, spans,
)
from .conversion cimport Format, element_bytes
from .copying cimport Box, copy_cycles
from .kernel_set cimport DOT, GATHER, GEMM, GEMV, LANES, MOST_COLUMNS, TILE
from .layout cimport describe_copy
from .tuning cimport (
    BLAS_CALL_CYCLES, BLOCK_CYCLES, BLOCKS_IN_L2, CACHE_LINE, CACHED_BYTES, CALL_CYCLES,
    FAR_LINE_CYCLES, GEMM_PERCENT_OF_PEAK, GEMV_ROW_CYCLES, L2_BYTES_PER_CYCLE, MOST_STRIDED_TILES,
    NARROW_TAIL_CYCLES, NEAR_LINE_CYCLES, PACKED_BYTES_PER_CYCLE, PANEL_BYTES, SCRATCH_CYCLES,
    STACK_BYTES, STREAMED_ROWS, TERMS_TO_PREFETCH, TILE_CYCLES,
)

cdef enum:
    FMA_LATENCY = 4

cdef double UNALIGNED_LOAD = 1.5  # NumPy aligns to 16 bytes, so many vectors cross a cache line

cdef extern from *:
    int popcount "__builtin_popcount"(unsigned int bits) nogil


cdef double tile_cycles(
    const Route* route, Format format, int rows, int width, double steps, double b_load
) noexcept nogil:
    """A tile `width` elements wide; a vector load from b costs as much as `b_load` loads."""
    cdef int size = width * element_bytes(format), vector = route.kernels.vector_bytes
    cdef int columns = ceiling(size, vector) if route.kernel <= GATHER else width
    cdef int sums = rows * columns * format.parts
    cdef double loads = rows * format.parts + columns * b_load, shuffles = 0
    cdef double stores = rows * columns
    if route.kernel == GATHER:
        loads, shuffles = rows * format.parts + 1.2 * width, width - columns
    elif route.kernel != TILE:
        loads, shuffles = (rows + columns) * b_load, columns * (format.parts - 1)
    if route.widens:
        shuffles += 2 * columns + NARROW_TAIL_CYCLES * (route.kernel == TILE and size % vector != 0)
    if route.kernel == DOT:
        stores = 1.25 * rows * columns + 2 * columns
    elif route.kernel != LANES and size % vector:
        stores += rows * (popcount(size % vector) - 1)
    cdef double step = max(0.5 * max(sums, loads), 0.22 * (sums + loads + shuffles + 2))
    cdef double b_bytes = columns * vector * b_load
    if route.kernel == TILE and steps * b_bytes > STACK_BYTES:
        step = max(step, b_bytes / L2_BYTES_PER_CYCLE)
    step += 0.05 * loads + 0.2 * shuffles
    # Short sums overlap with the next tile's; long ones wait for their own additions.
    cdef double latency = 1 if route.kernel == DOT and sums <= 2 else FMA_LATENCY
    cdef double finish = TILE_CYCLES + stores * (0.5 + 0.5 * format.parts)
    return finish + max(step * steps, latency * (steps - 6))


cdef double item_cycles(
    const Route* route, const Contraction* contraction, const Py_ssize_t* extents, double b_load
) noexcept nogil:
    """One matrix of the batch (for LANES, one vector of them), in whole tiles and edge tiles."""
    cdef Py_ssize_t m = extents[M], n = extents[N], width = tile_extent(route, contraction, N)
    cdef double steps = ceiling(extents[K], tile_extent(route, contraction, K))
    cdef Py_ssize_t[2] rows = [route.rows, m % route.rows]
    cdef Py_ssize_t[2] widths = [width, n % width]
    cdef double[2] row_tiles = [m // route.rows, 1]
    cdef double[2] column_tiles = [n // width, 1]
    cdef double cycles = 0
    cdef int i, j
    if route.widens and route.kernel == DOT and extents[K] % tile_extent(route, contraction, K):
        steps += NARROW_TAIL_CYCLES
    if extents[K2] > 1:
        steps = (steps + (1 if route.kernel == DOT else 0.3)) * extents[K2]
    for i in range(2):
        for j in range(2):
            if rows[i] and widths[j] and column_tiles[j]:
                cycles += row_tiles[i] * column_tiles[j] * tile_cycles(
                    route, contraction.format, rows[i], widths[j], steps, b_load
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
        route.rows, route.columns = even_piece(m, most_rows[columns]), columns
        cycles = item_cycles(route, contraction, extents, UNALIGNED_LOAD)
        if route.widens and route.kernel == TILE and m <= 3:
            cycles *= 1 + 1.0 / columns  # so few rows wait for memory, in whole lines
        if columns * route.kernels.vector_bytes % CACHE_LINE and (
            route.kernel == TILE and tile_extent(route, contraction, N) < extents[N]
        ):
            # Neighbouring tiles share lines of b and c, which a long sum must fetch again.
            cycles *= 1.04 if extents[K] * extents[K2] < TERMS_TO_PREFETCH else 1.12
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
    if route.kernel == LANES or down * across == 1 or (
        max(down, across) <= min(route.extents[BATCH], MOST_STRIDED_TILES)
        and not has_large_items(route)
    ):
        route.repeats = BATCH
    elif route.kernel != TILE and down > 1 and route.extents[K] * route.extents[K2] >= 64:
        route.repeats = M  # a column of b's tiles stays in L1
    elif down == 1 or across >= (4 if route.extents[K] < TERMS_TO_PREFETCH else 2):
        route.repeats = N  # a few rows of a stay in L1, and c is written along its rows
    else:
        route.repeats = M


cdef bint outgrows_l1(Py_ssize_t rows, Py_ssize_t stride) noexcept nogil:
    """Rows that are a multiple of a large power of two apart fall into few sets of the cache."""
    cdef Py_ssize_t alignment = min(max(stride & -stride, 2 * CACHE_LINE), 4096)
    return rows * alignment > STACK_BYTES // 2 and magnitude(stride) > 4 * CACHE_LINE


cdef double strided_read_cycles(
    const Route* route, const Layout* layout, double block_bytes
) noexcept nogil:
    """Tiles that take a little from each of many rows along K get no help from the prefetcher."""
    cdef double stride = magnitude(layout.strides[K])
    if layout.buffer_bytes or stride < 1024 or route.extents[K] <= 2 * STREAMED_ROWS:
        return 0
    cdef bint far = stride * route.totals[K] > CACHED_BYTES // 4
    return block_bytes / CACHE_LINE * (FAR_LINE_CYCLES if far else NEAR_LINE_CYCLES)


cdef double rereading_factor(const Route* route, const Contraction* contraction) noexcept nogil:
    """Blocks that are cut both ways read a and c from L2 or even L3, where gemm's packing pays."""
    cdef double element = element_bytes(contraction.format)
    cdef Py_ssize_t depth = route.extents[K] * route.extents[K2]
    cdef bint cuts_k = depth < route.totals[K] * route.totals[K2]
    cdef bint cuts_n = route.extents[N] < route.totals[N]
    cdef bint is_large = element * route.totals[M] * route.totals[K] > 4 * PANEL_BYTES
    if route.kernel == TILE and route.repeats == N:  # it prefetches both
        if not (cuts_k and (cuts_n or route.extents[M] < route.totals[M])):
            return 1
        return 1.1 if is_large and cuts_n else 1.03
    if not cuts_n or element * route.extents[M] * depth <= PANEL_BYTES // 2:
        return 1
    if route.kernel == DOT:
        return 1.14
    return 1 if not cuts_k else 1.14 if is_large else 1.04


cdef double lanes_factor(
    const Route* route, const Contraction* contraction, double block_bytes
) noexcept nogil:
    """Each vector comes from a line of its own, or from two if the batch is not whole vectors."""
    if block_bytes > 4 * PANEL_BYTES:
        return 3
    if block_bytes < 2 * STACK_BYTES or min(route.totals[M], route.totals[N]) < 24:
        return 1
    if route.totals[BATCH] % tile_extent(route, contraction, BATCH):
        return 2.2
    return 1 + block_bytes / (4 * PANEL_BYTES)


cdef double vector_block_cycles(
    const Route* route, const Contraction* contraction, const Layout* layouts
) noexcept nogil:
    cdef double items = tiles_along(route, contraction, BATCH)
    cdef double down = tiles_along(route, contraction, M)
    cdef double across = tiles_along(route, contraction, N)
    cdef double calls = items * down * across / tiles_along(route, contraction, route.repeats)
    cdef Py_ssize_t depth = route.extents[K] * route.extents[K2]
    cdef double row_bytes = depth * element_bytes(contraction.format)
    cdef double a_bytes = route.extents[M] * row_bytes, b_bytes = route.extents[N] * row_bytes
    cdef size_t a_row = distance(layouts[A].strides[M]), a_k = distance(layouts[A].strides[K])
    cdef double cycles = item_cycles(
        route, contraction, route.extents, 1 if route.packs[B] else UNALIGNED_LOAD
    )
    cycles *= rereading_factor(route, contraction)
    if route.kernel == LANES and (down > 1 or across > 1):
        cycles *= lanes_factor(route, contraction, (a_bytes + b_bytes) * route.extents[BATCH])
    if route.kernel == DOT and down > 1 and across > 1 and a_bytes + b_bytes > STACK_BYTES:
        cycles *= 1.2  # whole vectors of a come from L2 for each column of tiles
    if route.kernel <= GATHER:
        if not route.packs[B] and down > 1 and outgrows_l1(depth, layouts[B].strides[K]):
            cycles *= 1.15
        if a_k >= CACHE_LINE and a_bytes > STACK_BYTES:
            cycles *= 1.02  # a tile uses only a part of each line of a
        if a_k >= CACHE_LINE and not route.packs[A] and across > 1 and outgrows_l1(depth, a_k + 1):
            cycles *= 1.15
        if min(a_row, a_k) >= CACHE_LINE and route.extents[M] * depth > 1:
            cycles += route.extents[M] * depth * across  # or even only one element
        cycles += strided_read_cycles(route, layouts + A, a_bytes)
        cycles += strided_read_cycles(route, layouts + B, b_bytes)
    return items * cycles + calls * CALL_CYCLES


cdef double blas_block_cycles(
    const Route* route, const Contraction* contraction, const Layout* layouts
) noexcept nogil:
    cdef double m = route.extents[M], n = route.extents[N], k = route.extents[K]
    cdef double element = element_bytes(contraction.format)
    cdef int vector_bytes = route.kernels.vector_bytes
    if route.kernel == GEMM or layouts[A].strides[K] == element:  # else it waits for memory
        vector_bytes = min(vector_bytes, BLAS_VECTOR_BYTES)
    cdef double per_product = 0.5 * contraction.format.parts * element / vector_bytes
    if route.kernel == GEMV:
        return BLAS_CALL_CYCLES + (m + 2) * (
            (k + 24) * per_product * 1.1 + GEMV_ROW_CYCLES * (layouts[A].strides[K] == element)
        )
    return (
        BLAS_CALL_CYCLES
        + (m + 1) * (n + 2) * k * per_product * 100 / GEMM_PERCENT_OF_PEAK
        # It packs both operands, and the one that threads share is packed by each.
        + (m + n + min(m, n)) * k * 1.3 * contraction.format.parts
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
    cdef double whole_blocks = 1, buffered = 0, cycles, copying
    cdef int index, operand
    cdef Box box
    for index in range(contraction.rank):
        whole_blocks *= <double>contraction.axes[index].size / route.blocks[index]
    if route.kernel >= GEMM:
        cycles = blas_block_cycles(route, contraction, layouts)
    else:
        cycles = vector_block_cycles(route, contraction, layouts)
    cycles = cycles * whole_blocks * contraction.pairs + BLOCK_CYCLES * results * sums

    for operand in range(operand_count(contraction)):
        buffered += layouts[operand].buffer_bytes
    cdef bint leaves_l2 = buffered > STACK_BYTES or whole_blocks > BLOCKS_IN_L2
    for operand in range(operand_count(contraction)):
        if layouts[operand].buffer_bytes:
            describe_copy(
                &box, layouts + operand, contraction, operand, route.blocks, contraction.format,
                operand > 0,
            )
            copying = copy_cycles(&box)
            if whole_blocks > 1 or buffered > STACK_BYTES:
                # Unlike a kernel, a copy has nothing to do while it waits for memory.
                copying += layouts[operand].buffer_bytes / (
                    PACKED_BYTES_PER_CYCLE if leaves_l2 else L2_BYTES_PER_CYCLE
                )
            cycles += copying * times_packed(route, contraction, side_of(operand), results, sums)
    cycles += SCRATCH_CYCLES * (buffered > 0)
    if route.output == WIDE:
        cycles += results * layouts[C].buffer_bytes / 8 * (
            2 + sums / blocks_between_flushes(route, contraction)
        )
    return cycles
