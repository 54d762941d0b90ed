"""Maps a contraction's axes onto a kernel's dimensions, and lays out the packed blocks."""

from .blocking cimport tile_extent
from .contraction cimport (
    A, B, BATCH, C, K, K2, M, N, OUTSIDE, Axis, Dimension, Side, ceiling, distance, operand_count,
    side_of, spans,
)
from .conversion cimport element_bytes, same_format
from .copying cimport append_axis
from .kernel_set cimport DOT, GEMM, GEMV, LANES, TILE, Kernel
from .tuning cimport CACHE_LINE, ENOUGH_REPEATS, LEAST_PANELS_BYTES


cdef inline Dimension contiguous_dimension(Kernel kernel, Side side) noexcept nogil:
    """Where the kernel needs this side's elements side by side; OUTSIDE if nowhere."""
    if kernel == LANES:
        return BATCH
    if kernel == DOT:
        return M if side == C else K
    if kernel == TILE:
        return OUTSIDE if side == A else N
    return N if kernel != GEMV and side == C else OUTSIDE


cdef bint can_start(
    const Contraction* contraction, const Route* route, const Axis* axis, Dimension dimension
) noexcept nogil:
    cdef int operand
    cdef Side side
    for operand in range(operand_count(contraction)):
        side = side_of(operand)
        if (
            not route.packs[side]
            and contiguous_dimension(route.kernel, side) == dimension
            and axis.strides[operand] != element_bytes(contraction.operands[operand].format)
        ):
            return False
    return True


cdef bint can_follow(
    const Contraction* contraction, const Route* route, const Axis* inner, const Axis* outer
) noexcept nogil:
    cdef int operand
    for operand in range(operand_count(contraction)):
        if (
            not route.packs[side_of(operand)]
            and outer.strides[operand] != inner.strides[operand] * inner.size
        ):
            return False
    return inner.role == outer.role


cdef void start_chain(
    Route* route, const Contraction* contraction, Dimension dimension, int index
) noexcept nogil:
    cdef const Axis* last
    while index < contraction.rank:
        last = contraction.axes + index
        route.dimensions[index] = dimension
        route.chains[dimension][route.chain_lengths[dimension]] = index
        route.chain_lengths[dimension] += 1
        route.totals[dimension] *= last.size
        index = 0
        while index < contraction.rank and not (
            route.dimensions[index] == OUTSIDE
            and can_follow(contraction, route, last, contraction.axes + index)
        ):
            index += 1


cdef void form_chains(Route* route, const Contraction* contraction) noexcept nogil:
    """Give each dimension the chain that starts at the innermost axis able to serve it."""
    cdef int dimension, index, chosen = 0
    cdef Py_ssize_t repeats = 0
    cdef Dimension role
    for index in range(contraction.rank):
        route.dimensions[index] = OUTSIDE
        route.blocks[index] = 1
    for dimension in range(DIMENSIONS):
        route.chain_lengths[dimension] = 0
        route.totals[dimension] = 1
        if (
            dimension == BATCH and route.kernel != LANES
            or dimension == K2 and route.kernel >= GEMM
            or dimension == N and route.kernel == GEMV
        ):
            continue
        role = K if dimension == K2 else dimension
        for index in range(contraction.rank):
            if (
                route.dimensions[index] == OUTSIDE
                and contraction.axes[index].role == role
                and can_start(contraction, route, contraction.axes + index, dimension)
            ):
                start_chain(route, contraction, dimension, index)
                break

    # Any axis of c that is left can repeat the kernel: an operand without it just stays put.
    if route.kernel < LANES:
        for index in range(contraction.rank):
            if (
                route.dimensions[index] == OUTSIDE
                and contraction.axes[index].role != K
                and repeats < min(contraction.axes[index].size, ENOUGH_REPEATS)
            ):
                chosen, repeats = index, contraction.axes[index].size
        if repeats:
            start_chain(route, contraction, BATCH, chosen)


cdef inline Py_ssize_t least_padded(Kernel kernel, Side side, Dimension inner) noexcept nogil:
    """A tile takes only a few rows of a and c at once, and unpadded ones copy as one run."""
    return CACHE_LINE * (32 if kernel == TILE and inner == (N if side == C else K) else 4)


cdef void choose_panel(
    Layout* layout, const Contraction* contraction, const Route* route, int operand
) noexcept nogil:
    """Tiles that walk along N read b from L2, which is fastest if each one's part is one run."""
    cdef Py_ssize_t width = tile_extent(route, contraction, N), inner = 1
    cdef Py_ssize_t elements = route.extents[N] * route.extents[K] * route.extents[K2]
    cdef int link, index
    if (
        route.kernel != TILE or route.extents[M] <= 4 * route.rows
        or elements * element_bytes(contraction.format) < LEAST_PANELS_BYTES
        or not same_format(contraction.operands[operand].format, contraction.format)
    ):
        return
    for link in range(route.chain_lengths[N]):
        index = route.chains[N][link]
        if inner * route.blocks[index] == route.extents[N] > width and width % inner == 0:
            layout.panel, layout.panel_axis = width // inner, index
            return
        inner *= route.blocks[index]


cdef void lay_out(
    Layout* layout, const Contraction* contraction, const Route* route, int operand
) noexcept nogil:
    cdef Side side = side_of(operand)
    cdef int order[DIMENSIONS]
    cdef size_t keys[DIMENSIONS]
    cdef int count = 0, dimension, index, link, place
    cdef Dimension inner = contiguous_dimension(route.kernel, side)
    if route.kernel >= GEMM and contraction.operands[operand].conjugated:
        # BLAS conjugates only what it transposes.
        inner = M if side == A and route.kernel == GEMM else K

    layout.rank = layout.buffer_bytes = layout.panel = 0
    for dimension in range(DIMENSIONS):
        layout.strides[dimension] = 0
        if route.chain_lengths[dimension] == 0:
            continue
        index = route.chains[dimension][0]
        if not route.packs[side]:
            layout.strides[dimension] = contraction.axes[index].strides[operand]
        elif spans(side, contraction.axes[index].role):
            keys[dimension] = distance(contraction.axes[index].strides[operand]) | 1
            if dimension == inner:
                keys[dimension] = 0
            place = count
            while place and keys[order[place - 1]] > keys[dimension]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = dimension
            count += 1
    if not route.packs[side]:
        return

    # The buffer keeps the array's order of dimensions, as far as the kernel allows.
    cdef Py_ssize_t stride = element_bytes(contraction.format), width
    if side == B and route.repeats == N:
        choose_panel(layout, contraction, route, operand)
    for place in range(count):
        dimension = order[place]
        layout.strides[dimension] = stride
        for link in range(route.chain_lengths[dimension]):
            index = route.chains[dimension][link]
            if route.blocks[index] > 1:
                add_copied_axis(layout, contraction, operand, index, stride)
                stride *= route.blocks[index]
        if layout.panel and dimension == N:
            stride = tile_extent(route, contraction, N) * layout.strides[N]
        elif place == 0 and count > 1 and stride >= least_padded(route.kernel, side, dimension):
            # Rows an odd number of lines apart spread over all sets of the cache.
            stride = (ceiling(stride, CACHE_LINE) | 1) * CACHE_LINE
    if layout.panel:
        width = tile_extent(route, contraction, N)
        # This stride is right wherever a tile starts. One more row keeps panels in other sets.
        layout.strides[N] = stride // width + element_bytes(contraction.format)
        layout.panel_bytes = width * layout.strides[N]
        stride = layout.panel_bytes * ceiling(route.extents[N], width)
    layout.buffer_bytes = ceiling(stride, CACHE_LINE) * CACHE_LINE


cdef void add_copied_axis(
    Layout* layout, const Contraction* contraction, int operand, int index, Py_ssize_t stride
) noexcept nogil:
    """Keep the axes in the array's order, so that the copy walks its memory forwards."""
    cdef int place = layout.rank
    while place and (
        distance(contraction.axes[<int>layout.axes[place - 1]].strides[operand])
        > distance(contraction.axes[index].strides[operand])
    ):
        layout.axes[place] = layout.axes[place - 1]
        layout.buffer_strides[place] = layout.buffer_strides[place - 1]
        place -= 1
    layout.axes[place] = index
    layout.buffer_strides[place] = stride
    layout.rank += 1


cdef void describe_copy(
    Box* box, const Layout* layout, const Contraction* contraction, int operand,
    const Py_ssize_t* sizes, Format buffer_format, bint into_buffer,
) noexcept nogil:
    """The copy of a block with these sizes of axes, into its buffer or out of it.

    It leaves out a narrower panel that follows whole ones.
    """
    cdef Format array_format = contraction.operands[operand].format
    cdef Py_ssize_t widening = buffer_format.part_bytes // contraction.format.part_bytes
    cdef Py_ssize_t size, in_array, in_buffer
    cdef int place
    box.rank, box.reads = 0, into_buffer
    box.target_format = buffer_format if into_buffer else array_format
    box.source_format = array_format if into_buffer else buffer_format
    for place in range(layout.rank):
        in_array = contraction.axes[<int>layout.axes[place]].strides[operand]
        in_buffer = layout.buffer_strides[place] * widening
        size = sizes[<int>layout.axes[place]]
        if not into_buffer:
            append_axis(box, size, in_array, in_buffer)
        elif layout.panel and layout.axes[place] == layout.panel_axis and size > layout.panel:
            append_axis(box, layout.panel, in_buffer, in_array)
            append_axis(box, size // layout.panel, layout.panel_bytes, in_array * layout.panel)
        else:
            append_axis(box, size, in_buffer, in_array)
