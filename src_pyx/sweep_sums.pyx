"""Sums the blocks of a map_reduce step over the axes that an output lacks."""

from libc.string cimport memset

from .conversion cimport element_bytes, wide_format
from .copying cimport Box, append_axis, copy_box
from .isa cimport kernels_for
from .kernel_set cimport DOT, ONE_COUNT, KernelSet, TileCall
from .sweep cimport SHARED, SUMMED, Stream
from .sweep_block cimport describe_block, keeps, locate, set_positions, spare_buffer
from .totals cimport finish_totals


cdef inline Py_ssize_t own_number(
    const Block* block, const Sweep* sweep, int stream
) noexcept nogil:
    cdef Py_ssize_t number = 0
    cdef int loop, index
    for loop in range(sweep.loop_count - 1, -1, -1):
        index = sweep.loops[loop]
        if keeps(sweep, stream, index):
            number = number * sweep.counts[index] + block.positions[index]
    return number


cdef bint sums_rows(const Block* block, const Sweep* sweep, int stream, int rank) noexcept nogil:
    """Whether all summed axes among the first `rank` lie inside the kept ones."""
    cdef bint inside = True
    cdef int index
    for index in range(rank):
        if block.sizes[index] > 1:
            if keeps(sweep, stream, index):
                inside = False
            elif not inside:
                return False
    return True


cdef void sum_each_row(
    const KernelSet* kernels, int element, char* sums, const char* values, Py_ssize_t rows,
    Py_ssize_t length,
) noexcept nogil:
    """As a product with a vector of ones."""
    cdef TileCall call
    cdef int tall = kernels.most_rows[DOT][0][1]
    cdef Py_ssize_t tiles = rows // tall
    memset(&call, 0, sizeof(TileCall))
    call.k, call.k2, call.a_row = length, 1, length * element
    call.a_next, call.c_next = tall * call.a_row, tall * element
    call.tail = call.a_row % kernels.vector_bytes
    if tiles:
        kernels.tiles[DOT][0][tall][1][call.tail // 4](&call, values, kernels.ones, sums, tiles)
    if rows % tall:
        kernels.tiles[DOT][0][rows % tall][1][call.tail // 4](
            &call, values + tiles * call.a_next, kernels.ones, sums + tiles * call.c_next, 1
        )


cdef Py_ssize_t fold(
    const Block* block, const Sweep* sweep, int stream, char** values, char* spare
) noexcept nogil:
    """Sum a block over the axes that an output lacks; return how many numbers are left."""
    cdef Py_ssize_t element = element_bytes(sweep.format), kept = 1, count = block.count
    cdef Py_ssize_t stride = element, kept_stride = element, summed_stride
    cdef int index, rank = sweep.rank
    cdef char* second_spare = spare + sweep.buffer_bytes
    cdef Box box
    for index in range(rank):
        if keeps(sweep, stream, index):
            kept *= block.sizes[index]

    # The outermost sums run over whole rows as they lie.
    while kept > 1 and (block.sizes[rank - 1] == 1 or not keeps(sweep, stream, rank - 1)):
        rank -= 1
        count //= block.sizes[rank]
    if count < block.count:
        sweep.kernels.fold_rows(
            second_spare, values[0], block.count // count, count * sweep.format.parts
        )
        values[0] = second_spare
    if kept == count:
        return kept * sweep.format.parts

    cdef bint has_short_rows = sweep.format.parts == 1 and count <= ONE_COUNT * kept
    if has_short_rows and sums_rows(block, sweep, stream, rank):
        sum_each_row(sweep.kernels, element, spare, values[0], kept, count // kept)
        values[0] = spare
        return kept

    # Any others are moved outermost.
    summed_stride = kept * element
    box.rank, box.reads = 0, True
    box.target_format = box.source_format = sweep.format
    for index in range(rank):
        if keeps(sweep, stream, index):
            append_axis(&box, block.sizes[index], kept_stride, stride)
            kept_stride *= block.sizes[index]
        else:
            append_axis(&box, block.sizes[index], summed_stride, stride)
            summed_stride *= block.sizes[index]
        stride *= block.sizes[index]
    if box.rank > 1:
        copy_box(&box, spare, values[0])
        values[0] = spare
    sweep.kernels.fold_rows(spare, values[0], count // kept, kept * sweep.format.parts)
    values[0] = spare
    return kept * sweep.format.parts


cdef void write_totals(
    const Block* block, const Sweep* sweep, const Job* job, int stream, double* totals, char* spare
) noexcept nogil:
    cdef const Stream* output = sweep.streams + stream
    cdef Box box
    describe_block(&box, block, sweep, stream, wide_format(sweep.format), False)
    if finish_totals(
        &box, block.data[stream], totals, output.block_totals, output.keeps_real_part, NULL,
        &job.beta if output.accumulates else NULL, <double*>spare,
    ) and output.operand.checked:
        job.overflowed[0] = True


cdef void add_to_totals(
    const Block* block, const Sweep* sweep, const Job* job, int stream, char* values, char* scratch,
    Py_ssize_t term,
) noexcept nogil:
    cdef const Stream* output = sweep.streams + stream
    cdef char* spare = spare_buffer(sweep, scratch)
    cdef double* totals = <double*>(scratch + output.totals)
    cdef Py_ssize_t count = fold(block, sweep, stream, &values, spare)
    if output.access == SHARED:
        totals += own_number(block, sweep, stream) * output.block_totals
    elif term == 0 or not output.spans_sums:
        memset(totals, 0, 8 * output.block_totals)
    sweep.kernels.add_wide(totals, values, count)
    if output.access == SUMMED and (term == sweep.sum_blocks - 1 or not output.spans_sums):
        write_totals(block, sweep, job, stream, totals, spare)


cdef void join_shared_totals(const Sweep* sweep, const Job* job) noexcept nogil:
    """Add up the threads' totals, always in the same order, and write them."""
    cdef char* spare = spare_buffer(sweep, job.scratch)
    cdef const Stream* output
    cdef double* totals
    cdef Py_ssize_t number
    cdef int stream, thread
    cdef Block block
    for stream in range(sweep.inputs, sweep.stream_count):
        output = sweep.streams + stream
        if output.access != SHARED:
            continue
        totals = <double*>(job.scratch + output.totals)
        for thread in range(1, sweep.threads):
            kernels_for(wide_format(sweep.format), 0).add_wide(
                totals, <char*>totals + thread * job.scratch_per_thread,
                output.block_totals * output.kept_blocks,
            )
        for number in range(output.kept_blocks):
            set_positions(&block, sweep, number, stream)
            locate(&block, sweep, job)
            write_totals(&block, sweep, job, stream, totals + number * output.block_totals, spare)
