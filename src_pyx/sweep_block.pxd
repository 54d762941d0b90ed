# One block of a map_reduce step: where it lies in the arrays, and in a thread's buffers.

from .contraction cimport MOST_ARRAYS, MOST_AXES, Axis
from .conversion cimport Format, element_bytes
from .copying cimport Box, append_axis
from .nest cimport Job
from .sweep cimport Sweep


cdef struct Block:
    Py_ssize_t count  # of elements
    Py_ssize_t rows, row_bytes  # as formulas walk it, in the working format
    char* data[MOST_ARRAYS]
    Py_ssize_t sizes[MOST_AXES]
    Py_ssize_t positions[MOST_AXES]  # by axis


cdef inline void locate(Block* block, const Sweep* sweep, const Job* job) noexcept nogil:
    cdef int index, stream
    cdef Py_ssize_t start
    cdef const Axis* axis
    block.count = 1
    for stream in range(sweep.stream_count):
        block.data[stream] = job.data[sweep.streams[stream].operand.slot]
    for index in range(sweep.rank):
        axis = sweep.axes + index
        start = block.positions[index] * sweep.blocks[index]
        block.sizes[index] = min(sweep.blocks[index], axis.size - start)
        block.count *= block.sizes[index]
        if start:
            for stream in range(sweep.stream_count):
                block.data[stream] += start * axis.strides[stream]


cdef inline bint keeps(const Sweep* sweep, int stream, int index) noexcept nogil:
    return sweep.axes[index].strides[stream] != 0


cdef inline void set_positions(
    Block* block, const Sweep* sweep, Py_ssize_t number, int stream
) noexcept nogil:
    """Go to a block by its number among all, or with a stream among that one's own."""
    cdef int loop, index
    for index in range(sweep.rank):
        block.positions[index] = 0
    for loop in range(sweep.loop_count):
        index = sweep.loops[loop]
        if stream < 0 or keeps(sweep, stream, index):
            block.positions[index] = number % sweep.counts[index]
            number //= sweep.counts[index]


cdef inline void step_forward(Block* block, const Sweep* sweep) noexcept nogil:
    cdef int loop, index
    for loop in range(sweep.loop_count):
        index = sweep.loops[loop]
        block.positions[index] += 1
        if block.positions[index] < sweep.counts[index]:
            return
        block.positions[index] = 0


cdef inline void describe_block(
    Box* box, const Block* block, const Sweep* sweep, int stream, Format dense, bint reads
) noexcept nogil:
    """The copy of an array's block to a dense buffer, or of a dense buffer to the array."""
    cdef Format format = sweep.streams[stream].operand.format
    cdef Py_ssize_t stride = element_bytes(dense), in_array
    cdef int index
    box.rank, box.reads = 0, reads
    box.target_format = dense if reads else format
    box.source_format = format if reads else dense
    for index in range(sweep.rank):
        in_array = sweep.axes[index].strides[stream]
        if reads:
            append_axis(box, block.sizes[index], stride, in_array)
        elif in_array:
            append_axis(box, block.sizes[index], in_array, stride)
        else:
            continue  # it was summed
        stride *= block.sizes[index]


cdef inline char* buffer_of(const Sweep* sweep, char* scratch, int register) noexcept nogil:
    return scratch + sweep.buffers + register * sweep.buffer_bytes


cdef inline char* spare_buffer(const Sweep* sweep, char* scratch) noexcept nogil:
    return buffer_of(sweep, scratch, sweep.register_count)
