"""Orders the axes of a map_reduce step, and cuts them into blocks that stay in cache."""

from .contraction cimport Axis, ceiling, distance
from .conversion cimport element_bytes
from .sweep cimport Stream
from .tuning cimport CACHE_LINE, LONG_ROW_BYTES, LONGEST_SWEPT_BYTES, PANEL_BYTES, STACK_BYTES


cdef int transposed_axis(const Sweep* sweep) noexcept nogil:
    """An axis other than the first that some array runs along, or 0."""
    cdef int stream, index, fastest
    for stream in range(sweep.stream_count):
        fastest = 0
        for index in range(sweep.rank):
            if (
                distance(sweep.axes[index].strides[stream])
                < distance(sweep.axes[fastest].strides[stream])
            ):
                fastest = index
        if fastest and sweep.axes[0].strides[stream]:
            return fastest
    return 0


cdef bint broadcasts_along_rows(const Sweep* sweep) noexcept nogil:
    cdef int stream
    for stream in range(sweep.inputs):
        if sweep.axes[0].strides[stream] == 0:
            return True
    return False


cdef Py_ssize_t choose_blocks(Sweep* sweep) noexcept nogil:
    """Return the elements in a block."""
    cdef Py_ssize_t element = element_bytes(sweep.format)
    cdef int buffers = sweep.inputs + sweep.instruction_count, other = transposed_axis(sweep), index
    cdef Py_ssize_t room = min(max(STACK_BYTES // buffers, 1024), LONGEST_SWEPT_BYTES) // element
    cdef Py_ssize_t elements = 1, reserved = 1, inner = 1, size, block, most
    if other:
        # A few whole lines along that axis, and if they fit in L2 the whole of the inner ones.
        most = min(4 * PANEL_BYTES // buffers, PANEL_BYTES) // element
        reserved = min(sweep.axes[other].size, 2 * CACHE_LINE // element)
        for index in range(other):
            inner = min(inner * min(sweep.axes[index].size, most), most)
        if most // inner >= CACHE_LINE // element:
            reserved = min(reserved, most // inner & -(CACHE_LINE // element))
        room = max(room, min(inner * reserved, most))
    room //= reserved
    for index in range(sweep.rank):
        if index == other:
            room *= reserved
        block = size = sweep.axes[index].size
        if size > room:
            block = ceiling(size, ceiling(size, room))
            if index == other and index:
                block = min(max(room // reserved, 1) * reserved, size)
            elif block > 32:
                block = min(ceiling(block, 16) * 16, size)  # whole vectors
        room = max(room // block, 1)
        if index == 0 and not other and broadcasts_along_rows(sweep) and (
            block * element >= LONG_ROW_BYTES
        ):
            room = 1  # one value for a whole block needs no copy
        sweep.blocks[index] = block
        sweep.counts[index] = ceiling(size, block)
        elements *= block
    return elements


cdef bint has_dense_blocks(const Sweep* sweep, int stream) noexcept nogil:
    cdef const Stream* described = sweep.streams + stream
    cdef Py_ssize_t stride = element_bytes(described.operand.format)
    cdef int index
    for index in range(sweep.rank):
        if sweep.blocks[index] > 1 and sweep.axes[index].strides[stream] != stride:
            return False
        stride *= sweep.blocks[index]
    return described.operand.aligned


cdef bint moves_on_every_axis(const Sweep* sweep, int stream) noexcept nogil:
    cdef int index
    for index in range(sweep.rank):
        if sweep.axes[index].strides[stream] == 0:
            return False
    return True


cdef void order_axes_like(Sweep* sweep, int stream) noexcept nogil:
    cdef Axis* axes = sweep.axes
    cdef int i
    for i in range(sweep.rank):
        while i and distance(axes[i - 1].strides[stream]) > distance(axes[i].strides[stream]):
            axes[i - 1], axes[i] = axes[i], axes[i - 1]
            i -= 1


cdef void order_axes(Sweep* sweep) noexcept nogil:
    """Where arrays disagree, take the order of the one that leaves the fewest to be copied."""
    cdef int best = -1, fewest = 0, copied, leader, stream
    for leader in range(sweep.stream_count if transposed_axis(sweep) else 0):
        if moves_on_every_axis(sweep, leader):
            order_axes_like(sweep, leader)
            choose_blocks(sweep)
            copied = 0
            for stream in range(sweep.stream_count):
                copied += moves_on_every_axis(sweep, stream) and not has_dense_blocks(sweep, stream)
            if best < 0 or copied <= fewest:
                best, fewest = leader, copied
    if best >= 0:
        order_axes_like(sweep, best)
