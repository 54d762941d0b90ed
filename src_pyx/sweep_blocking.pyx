"""Orders the axes of a map_reduce step, and cuts them into blocks that stay in cache."""

from .contraction cimport MOST_ARRAYS, MOST_AXES, Axis, Operand, ceiling, distance, even_piece
from .conversion cimport element_bytes
from .tuning cimport (
    CACHE_LINE, LEAST_ROW_BYTES, LONG_ROW_BYTES, LONGEST_SWEPT_BYTES, PANEL_BYTES, STACK_BYTES,
)


cdef int next_fastest(const Sweep* sweep, int stream, int after) noexcept nogil:
    """The axis with an array's least stride, or its least beyond that of `after`; else 0."""
    cdef size_t least = <size_t>-1, stride
    cdef int index, fastest = 0
    for index in range(sweep.rank):
        stride = distance(sweep.axes[index].strides[stream])
        if stride < least and (after < 0 or stride > distance(sweep.axes[after].strides[stream])):
            least, fastest = stride, index
    return fastest


cdef bint moves_on_every_axis(const Sweep* sweep, int stream) noexcept nogil:
    cdef int index
    for index in range(sweep.rank):
        if sweep.axes[index].strides[stream] == 0:
            return False
    return True


cdef int transposed_stream(const Sweep* sweep) noexcept nogil:
    """An array that runs along another axis than the first, of full size if possible; or -1."""
    cdef int stream, found = -1
    for stream in range(sweep.stream_count - 1, -1, -1):
        if next_fastest(sweep, stream, -1) and sweep.axes[0].strides[stream] and (
            found < 0 or moves_on_every_axis(sweep, stream)
        ):
            found = stream
    return found


cdef bint broadcasts_along_rows(const Sweep* sweep) noexcept nogil:
    cdef int stream
    for stream in range(sweep.inputs):
        if sweep.axes[0].strides[stream] == 0:
            return True
    return False


cdef Py_ssize_t reserve_lines(
    Py_ssize_t* least, const Sweep* sweep, int stream, Py_ssize_t most
) noexcept nogil:
    """Set the least blocks that hold whole lines of a transposed array; return the room wanted.

    If they fit in `most` elements, the axes inside those stay whole.
    """
    cdef Py_ssize_t line = CACHE_LINE // element_bytes(sweep.format), wanted = 2 * line, inner = 1
    cdef int index, other = next_fastest(sweep, stream, -1)
    for index in range(other):
        inner = min(inner * min(sweep.axes[index].size, most), most)
    if most // inner >= line:
        wanted = min(wanted, most // inner & -line)
    while other and wanted > 1:
        least[other] = min(sweep.axes[other].size, wanted)
        wanted, inner = ceiling(wanted, least[other]), inner * least[other]
        other = next_fastest(sweep, stream, other)
    return min(inner, most)


cdef Py_ssize_t choose_blocks(Sweep* sweep) noexcept nogil:
    """Return the elements in a block."""
    cdef Py_ssize_t element = element_bytes(sweep.format)
    cdef int buffers = sweep.inputs + sweep.instruction_count, index
    cdef int transposed = transposed_stream(sweep)
    cdef Py_ssize_t room = min(
        max(STACK_BYTES // buffers, LONG_ROW_BYTES), LONGEST_SWEPT_BYTES
    ) // element
    cdef Py_ssize_t most = min(4 * PANEL_BYTES // buffers, PANEL_BYTES) // element
    cdef Py_ssize_t elements = 1, size, block, unit
    cdef Py_ssize_t least[MOST_AXES]
    for index in range(sweep.rank):
        least[index] = 1
    if transposed >= 0:
        room = max(room, reserve_lines(least, sweep, transposed, most))
    for index in range(sweep.rank):
        room = max(room // least[index], 1)
    for index in range(sweep.rank):
        room *= least[index]
        size = sweep.axes[index].size
        block = even_piece(size, room)
        if size > room:
            unit = 16 // min(elements & -elements, 16)  # for whole vectors
            if least[index] > 1:
                block = room
            elif 2 * ceiling(block, unit) * unit <= 3 * block:
                block = min(ceiling(block, unit) * unit, size)
        room = (room + block // 2) // block if block == size <= room else 1
        if index == 0 and transposed < 0 and broadcasts_along_rows(sweep) and (
            block * element >= LONG_ROW_BYTES
        ):
            room = 1  # one value for a whole block needs no copy
        sweep.blocks[index] = block
        sweep.counts[index] = ceiling(size, block)
        elements *= block
    return elements


cdef bint runs_evenly(
    const Sweep* sweep, int stream, int first, int stop, Py_ssize_t stride
) noexcept nogil:
    """Whether one stride walks these axes of an array, in every block."""
    cdef bint is_ragged = False
    cdef int index
    for index in range(first, stop):
        if sweep.blocks[index] > 1 and (is_ragged or sweep.axes[index].strides[stream] != stride):
            return False
        is_ragged |= sweep.counts[index] * sweep.blocks[index] != sweep.axes[index].size
        stride *= sweep.blocks[index]
    return True


cdef bint is_dense(const Sweep* sweep, int stream, int rank) noexcept nogil:
    cdef const Operand* operand = &sweep.streams[stream].operand
    return operand.aligned and runs_evenly(sweep, stream, 0, rank, element_bytes(operand.format))


cdef bint has_dense_blocks(const Sweep* sweep, int stream) noexcept nogil:
    return is_dense(sweep, stream, sweep.rank)


cdef Py_ssize_t row_stride(const Sweep* sweep, int stream) noexcept nogil:
    cdef int index
    for index in range(sweep.row_rank, sweep.rank):
        if sweep.blocks[index] > 1:
            return sweep.axes[index].strides[stream]
    return 0


cdef bint has_dense_rows(const Sweep* sweep, int stream) noexcept nogil:
    return is_dense(sweep, stream, sweep.row_rank) and (
        runs_evenly(sweep, stream, sweep.row_rank, sweep.rank, row_stride(sweep, stream))
    )


cdef bint changes_with_blocks(const Sweep* sweep, int stream) noexcept nogil:
    cdef int index
    for index in range(sweep.rank):
        if sweep.counts[index] > 1 and sweep.axes[index].strides[stream]:
            return True
    return False


cdef int choose_rows(Sweep* sweep) noexcept nogil:
    """Take the longest that leave the fewest arrays to be copied in each block; return how many."""
    cdef Py_ssize_t size = element_bytes(sweep.format)
    cdef int best = 0, fewest = MOST_ARRAYS, copied, stream
    for sweep.row_rank in range(sweep.rank + 1):
        if size >= LEAST_ROW_BYTES or sweep.row_rank == sweep.rank:
            copied = 0
            for stream in range(sweep.stream_count):
                copied += not has_dense_rows(sweep, stream) and (
                    moves_on_every_axis(sweep, stream)
                    or stream < sweep.inputs and changes_with_blocks(sweep, stream)
                )
            if copied <= fewest:
                best, fewest = sweep.row_rank, copied
        if sweep.row_rank < sweep.rank:
            size *= sweep.blocks[sweep.row_rank]
    sweep.row_rank = best
    return fewest


cdef void order_axes_like(Sweep* sweep, int stream) noexcept nogil:
    cdef Axis* axes = sweep.axes
    cdef int i
    for i in range(sweep.rank):
        while i and distance(axes[i - 1].strides[stream]) > distance(axes[i].strides[stream]):
            axes[i - 1], axes[i] = axes[i], axes[i - 1]
            i -= 1


cdef void order_axes(Sweep* sweep) noexcept nogil:
    """Where arrays disagree, take the order of the one that leaves the fewest to be copied."""
    cdef int best = -1, fewest = 0, copied, leader
    for leader in range(sweep.stream_count if transposed_stream(sweep) >= 0 else 0):
        if moves_on_every_axis(sweep, leader):
            order_axes_like(sweep, leader)
            choose_blocks(sweep)
            copied = choose_rows(sweep)
            if best < 0 or copied <= fewest:
                best, fewest = leader, copied
    if best >= 0:
        order_axes_like(sweep, best)
