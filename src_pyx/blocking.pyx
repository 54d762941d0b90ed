"""Cuts a contraction into blocks that suit the caches, the threads and an accurate sum."""

from .contraction cimport (
    A, B, BATCH, C, DIMENSIONS, K, K2, M, N, WIDE, Axis, Side, ceiling, distance, even_piece,
    operand_count, spans,
)
from .conversion cimport element_bytes, is_whole
from .kernel_set cimport DOT, GATHER, GEMM, GEMV, LANES, MOST_GATHERED, TILE
from .tuning cimport (
    BLOCKS_IN_DOUBLE, BLOCKS_IN_SINGLE, BLOCKS_PER_THREAD, BYTE_PRODUCTS_IN_INT32, CACHE_LINE,
    GEMM_DEPTH, GEMM_SIDE, LANES_BYTES, LARGE_ITEM, PANEL_BYTES, SLICE_BYTES, SPLIT_SUM_ELEMENTS,
    STACK_BYTES, STREAMED_ROWS, TERMS_ACROSS_LINES, TERMS_IN_DOT_GEMV, TERMS_IN_ONE_BLOCK,
    TERMS_IN_REGISTER,
)


cdef Py_ssize_t tile_extent(
    const Route* route, const Contraction* contraction, int dimension
) noexcept nogil:
    """How much of a dimension one register tile takes in one step."""
    cdef int lanes = route.kernels.vector_bytes // element_bytes(contraction.format)
    if route.kernel >= GEMM:
        return 8 if dimension == M or dimension == N else 1
    if dimension == M:
        return route.rows
    if dimension == N and route.kernel == GATHER:
        return min(route.columns * lanes, MOST_GATHERED // contraction.format.parts)
    if dimension == N:
        return route.columns * (lanes if route.kernel == TILE else 1)
    if dimension == BATCH and route.kernel == LANES or dimension == K and route.kernel == DOT:
        return lanes
    return 1


cdef Py_ssize_t cut(
    Route* route, const Contraction* contraction, int dimension, Py_ssize_t most, int unit=0
) noexcept nogil:
    """Cut a dimension into even blocks of about `most`, and return their extent.

    The inner axes of its chain stay whole, so that each block is still one strided run. The
    innermost is cut in multiples of `unit`, by default the register tile.
    """
    cdef Py_ssize_t extent = 1, size, block, tile
    cdef int link, index
    for link in range(route.chain_lengths[dimension]):
        index = route.chains[dimension][link]
        block = size = contraction.axes[index].size
        if size * extent > most:
            block = even_piece(size, max(most // extent, 1))
            if link == 0:
                tile = unit or tile_extent(route, contraction, dimension)
                block = min(size, ceiling(block, tile) * tile)
            most = 0
        route.blocks[index] = block
        extent *= block
    route.extents[dimension] = extent
    return extent


cdef inline const Axis* innermost(
    const Route* route, const Contraction* contraction, int dimension
) noexcept nogil:
    """Of a dimension whose chain is not empty."""
    return contraction.axes + <int>route.chains[dimension][0]


cdef bint a_runs_along_k(const Route* route, const Contraction* contraction) noexcept nogil:
    return route.chain_lengths[K] > 0 and (
        innermost(route, contraction, K).strides[A]
        == element_bytes(contraction.operands[A].format)
    )


cdef bint a_crosses_lines(const Route* route, const Contraction* contraction) noexcept nogil:
    """Whether each term of a tile takes another line of a, and further tiles need it again."""
    if route.chain_lengths[K] == 0 or route.totals[M] <= 2 * route.rows:
        return False
    return distance(innermost(route, contraction, K).strides[A]) >= CACHE_LINE


cdef Py_ssize_t most_terms(const Route* route, const Contraction* contraction) noexcept nogil:
    """The longest sum that one call may make."""
    cdef Py_ssize_t terms = TERMS_IN_REGISTER * tile_extent(route, contraction, K)
    cdef int longer = 1 if contraction.format.part_bytes == 4 else 8
    if is_whole(contraction.format):
        return terms
    if route.kernel == GEMM:
        return GEMM_DEPTH
    if route.kernel == DOT and route.widens:
        return max(terms, TERMS_IN_DOT_GEMV)
    if route.kernel == GEMV:
        return longer * (TERMS_IN_DOT_GEMV if a_runs_along_k(route, contraction) else 2 * terms)
    if route.kernel == DOT and route.totals[M] * route.totals[N] == 1:
        return longer * terms * 4 // contraction.format.parts  # it keeps that many sums
    return terms


cdef bint converts_rows(const Route* route, const Contraction* contraction) noexcept nogil:
    """Whether b runs along N in its array, as it will in its buffer."""
    return route.chain_lengths[N] and (
        innermost(route, contraction, N).strides[B]
        == element_bytes(contraction.operands[B].format)
    )


cdef bint streams_b(const Route* route, const Contraction* contraction) noexcept nogil:
    """Whether b is wide and hardly reused, so that memory must be read along its rows."""
    cdef Py_ssize_t row_bytes = route.totals[N] * element_bytes(contraction.format)
    return (
        route.kernel == TILE
        and (not route.packs[B] or converts_rows(route, contraction))
        and route.totals[M] <= 4 * route.rows
        and row_bytes >= 1024
        and <double>row_bytes * route.totals[K] > PANEL_BYTES
    )


cdef bint streams_a(const Route* route, const Contraction* contraction) noexcept nogil:
    """Whether tiles take a few rows of a at a time from its array, past a packed b."""
    return (
        route.packs[B] and not (route.packs[A] or route.packs[C])
        and a_runs_along_k(route, contraction)
    )


cdef bint shares_b(const Route* route, const Contraction* contraction) noexcept nogil:
    """Whether the batch is only more rows, of a and c."""
    return route.chain_lengths[BATCH] and innermost(route, contraction, BATCH).role == M


cdef bint has_large_items(const Route* route) noexcept nogil:
    """Whether a matrix is worth kernel calls of its own, which read memory in order."""
    return route.totals[M] * route.totals[N] * route.totals[K] * route.totals[K2] >= LARGE_ITEM


cdef bint passes_once(const Route* route, const Contraction* contraction) noexcept nogil:
    """Whether each matrix of a block is visited once, so that the block need not stay in L1."""
    if route.kernel >= LANES or contraction.pairs > 1:
        return False
    if route.packs[A] or route.packs[C] or route.packs[B] and route.totals[BATCH] > 1:
        return False
    if route.totals[BATCH] > 1 and has_large_items(route):
        return True
    return route.totals[N] <= tile_extent(route, contraction, N) and (
        route.totals[M] <= route.rows or route.totals[BATCH] == 1
    )


cdef Py_ssize_t least_items(const Route* route, const Contraction* contraction) noexcept nogil:
    """Where the batch is the innermost axis of an array, a block takes whole lines of it."""
    cdef size_t gap = 4 * CACHE_LINE
    cdef int operand
    if route.chain_lengths[BATCH]:
        for operand in range(operand_count(contraction)):
            gap = min(gap, distance(innermost(route, contraction, BATCH).strides[operand]))
    return 4 * CACHE_LINE // (gap + 1) if gap < CACHE_LINE else 1


cdef Py_ssize_t longest_run(const Route* route, const Contraction* contraction) noexcept nogil:
    """Of K. Where K2 is the innermost axis of an array, a block leaves room for whole lines."""
    cdef Py_ssize_t runs = min(route.totals[K2], 16)
    cdef int operand
    for operand in range(1, operand_count(contraction) if runs > 1 else 0):
        if distance(innermost(route, contraction, K2).strides[operand]) < CACHE_LINE // 2:
            return TERMS_IN_REGISTER // runs * tile_extent(route, contraction, K)
    return route.totals[K]


cdef Py_ssize_t block_terms(
    const Route* route, const Contraction* contraction, Py_ssize_t panel
) noexcept nogil:
    """How long a block's sum should be, if its part of b may have `panel` elements."""
    cdef Py_ssize_t terms = most_terms(route, contraction), whole = route.totals[K]
    if route.kernel != TILE:
        return terms
    if streams_b(route, contraction):
        # One row of c is cheap to update, and fewer rows of b share a set of the cache.
        return STREAMED_ROWS // (2 if route.totals[M] <= 2 else 1)
    if a_crosses_lines(route, contraction) and whole > 2 * TERMS_ACROSS_LINES:
        return TERMS_ACROSS_LINES
    if route.totals[N] > panel // min(whole, terms):
        return terms // (1 + (element_bytes(contraction.format) > 4))  # for wider blocks
    if whole <= TERMS_IN_ONE_BLOCK and whole * route.totals[N] <= panel:
        return max(terms, whole)  # a is then read in order, and b packed once
    return terms


cdef void choose_blocks(Route* route, const Contraction* contraction) noexcept nogil:
    cdef Py_ssize_t element = element_bytes(contraction.format), panel = PANEL_BYTES // element
    cdef Py_ssize_t stack = SLICE_BYTES if passes_once(route, contraction) else STACK_BYTES
    cdef Py_ssize_t m, n, k, least, items, rows = 0, tall = 2 * panel
    if route.kernel == TILE and route.packs[A] and a_runs_along_k(route, contraction):
        panel *= 2  # a is packed again for each block of b
    if route.kernel == TILE and route.kernels.vector_bytes == 64 and route.packs[B]:
        panel *= 2  # such cores have a larger L2
    cdef Py_ssize_t terms = block_terms(route, contraction, panel)
    k = cut(route, contraction, K, min(terms, longest_run(route, contraction)))
    k *= cut(
        route, contraction, K2,
        min(terms // k, TERMS_IN_REGISTER // ceiling(k, tile_extent(route, contraction, K))),
    )
    if route.kernel >= GEMM:
        n = cut(route, contraction, N, GEMM_SIDE)
        m = cut(route, contraction, M, GEMM_SIDE * (4 if n < 64 else 1))
    elif route.kernel == LANES:
        n = cut(route, contraction, N, 12)
        m = cut(route, contraction, M, 12)
    else:
        # A short sum waits for c, which is written fastest in whole rows.
        least = STREAMED_ROWS if k < route.totals[K] else STREAMED_ROWS // 4
        n = cut(route, contraction, N, panel // max(k, least))
        # Rows of a small shared matrix's product stream through L1, like a stack.
        rows = stack // (element * (n + k))
        if n * k * element * 4 > STACK_BYTES:
            if k < route.totals[K] and 2 * n * k > panel and streams_a(route, contraction):
                tall *= 2  # b is packed again for each block of a
            rows = tall // max(k, n)
        m = cut(route, contraction, M, rows)
    if route.kernel == LANES:
        stack = LANES_BYTES
    items = stack // (element * (m * k + k * n + m * n))
    if shares_b(route, contraction):
        items = rows // m
    cut(route, contraction, BATCH, max(items, least_items(route, contraction)))


cdef Py_ssize_t count_blocks(
    const Route* route, const Contraction* contraction, bint summed
) noexcept nogil:
    """The number of blocks along the K axes, or along the others."""
    cdef Py_ssize_t count = 1
    cdef int index
    for index in range(contraction.rank):
        if (contraction.axes[index].role == K) == summed:
            count *= ceiling(contraction.axes[index].size, route.blocks[index])
    return count


cdef Py_ssize_t blocks_between_flushes(
    const Route* route, const Contraction* contraction
) noexcept nogil:
    """How many K blocks may add up in the working precision before the sum would drift."""
    cdef Py_ssize_t additions = contraction.pairs
    if is_whole(contraction.format):
        additions *= route.extents[K] * route.extents[K2] * contraction.format.group
        return BYTE_PRODUCTS_IN_INT32 // additions
    if route.kernel == GEMM:
        additions *= ceiling(route.extents[K], TERMS_IN_REGISTER)
    elif route.kernel == GEMV and not a_runs_along_k(route, contraction):
        additions *= ceiling(route.extents[K], 4)  # it adds a few columns to c at a time
    cdef int most = BLOCKS_IN_SINGLE if contraction.format.part_bytes == 4 else BLOCKS_IN_DOUBLE
    return max(most // additions, 1)


cdef bint sum_is_long(const Route* route, const Contraction* contraction) noexcept nogil:
    return count_blocks(route, contraction, True) > blocks_between_flushes(route, contraction)


cdef Py_ssize_t block_elements(
    const Route* route, const Contraction* contraction, Side side
) noexcept nogil:
    cdef Py_ssize_t elements = 1
    cdef int index
    for index in range(contraction.rank):
        if spans(side, contraction.axes[index].role):
            elements *= route.blocks[index]
    return elements


cdef void fit_scratch(
    Route* route, const Contraction* contraction, Py_ssize_t limit
) noexcept nogil:
    """Halve the longest side of the block until its buffers take at most `limit` bytes."""
    cdef Py_ssize_t[3] copies = [1, contraction.pairs, contraction.pairs]
    cdef Py_ssize_t elements
    cdef int side, dimension, longest
    if route.output == WIDE:
        copies[C] += 2 * 8 // contraction.format.part_bytes
    while True:
        elements = 0
        for side in range(3):
            if route.packs[side]:
                elements += copies[side] * block_elements(route, contraction, side)
        if elements * element_bytes(contraction.format) <= limit:
            return
        longest = BATCH
        for dimension in range(DIMENSIONS):
            if route.extents[dimension] > route.extents[longest]:
                longest = dimension
        cut(route, contraction, longest, ceiling(route.extents[longest], 2))


cdef inline bint shares_evenly(Py_ssize_t blocks, int threads) noexcept nogil:
    return blocks % threads == 0 or blocks >= BLOCKS_PER_THREAD * threads


cdef bint refine(Route* route, const Contraction* contraction, int dimension) noexcept nogil:
    """Make the blocks of a dimension a little shorter; return whether that was possible."""
    cdef Py_ssize_t extent = route.extents[dimension]
    cdef Py_ssize_t most = ceiling(
        route.totals[dimension], ceiling(route.totals[dimension], extent) + 1
    )
    while cut(route, contraction, dimension, most) >= extent and most > 1:
        most -= ceiling(most, 8)
    return route.extents[dimension] < extent


cdef bint batch_interleaves(const Route* route, const Contraction* contraction) noexcept nogil:
    """Whether threads that shared a block's batch would write the same lines of c."""
    return route.chain_lengths[BATCH] and (
        route.extents[BATCH] * distance(innermost(route, contraction, BATCH).strides[C])
        < 8 * CACHE_LINE
    )


cdef bint share_among(Route* route, const Contraction* contraction, int threads) noexcept nogil:
    """Cut the blocks so that each thread gets as many; return whether threads share each sum."""
    cdef Py_ssize_t blocks = count_blocks(route, contraction, False)
    cdef Py_ssize_t sums = count_blocks(route, contraction, True)
    cdef Py_ssize_t m = route.extents[M], n = route.extents[N]
    cdef double depth = <double>sums * route.extents[K] * route.extents[K2]
    cdef int longer
    # Sharing the sum saves reading an operand twice, or reading half of each row of a.
    cdef bint repays = depth >= 4.0 * threads * max(m, n) and blocks < 4 * threads or (
        route.kernel == GEMV and not a_runs_along_k(route, contraction)
        and depth >= TERMS_IN_REGISTER
    )
    repays &= route.totals[BATCH] < BLOCKS_PER_THREAD * threads * least_items(route, contraction)
    # A streamed b has c updated so often that threads must not share its cache lines.
    cdef bint streams = streams_b(route, contraction) and depth >= threads * TERMS_IN_REGISTER // 2
    if (
        (streams and route.totals[BATCH] == 1 or repays and not shares_evenly(blocks, threads))
        and blocks * block_elements(route, contraction, C) <= SPLIT_SUM_ELEMENTS
    ):
        while not shares_evenly(sums, threads) and (
            refine(route, contraction, K2) or refine(route, contraction, K)
        ):
            sums = count_blocks(route, contraction, True)
        if sums >= threads:
            return True
    while not shares_evenly(count_blocks(route, contraction, False), threads):
        longer = M if 2 * route.extents[M] >= route.extents[N] else N
        if not (
            not batch_interleaves(route, contraction) and refine(route, contraction, BATCH)
            or refine(route, contraction, longer)
            or refine(route, contraction, M + N - longer)
            or refine(route, contraction, BATCH)
        ):
            break
    cdef Py_ssize_t across = ceiling(route.totals[N], route.extents[N])
    if (
        route.kernel == TILE and across % threads == 0
        and count_blocks(route, contraction, False) < BLOCKS_PER_THREAD * threads
        and across * route.extents[N] > 1.04 * route.totals[N]
    ):
        # Narrower tiles at each edge cost less than a thread with a short last block.
        cut(
            route, contraction, N, ceiling(route.totals[N], across),
            tile_extent(route, contraction, N) // route.columns,
        )
    return False
