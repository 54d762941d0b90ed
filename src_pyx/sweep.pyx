"""Runs a map_reduce step: each formula in turn over a block that stays in L1, then the sums."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcpy, memset

from .conversion cimport element_bytes, same_format, wide_format
from .copying cimport Box, BoxAxis, append_axis, copy_box
from .isa cimport kernels_for
from .kernel_set cimport DOT, ONE_COUNT, UNROLLED, FormulaCall, FormulaKernel, Move, TileCall
from .nest cimport Span, part_of, steps_in
from .totals cimport finish_totals

cdef extern from "vector.h":
    void finish_streaming "pb_finish_streaming"() nogil


cdef struct Block:
    Py_ssize_t count  # of elements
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


cdef void set_positions(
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


cdef void describe_block(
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


cdef bint repeats_elements(const Box* box) noexcept nogil:
    cdef int index
    for index in range(box.rank):
        if box.axes[index].source == 0:
            return True
    return False


cdef void convert_first(Box* box, const char** source, char* spare) noexcept nogil:
    """Convert each element that a box repeats once, into `spare`, and have it read from there."""
    cdef Py_ssize_t stride = element_bytes(box.target_format)
    cdef BoxAxis* axis
    cdef Box distinct = box[0]
    distinct.rank = 0
    for axis in box.axes[:box.rank]:
        if axis.source:
            append_axis(&distinct, axis.size, stride, axis.source)
            axis.source, stride = stride, stride * axis.size
    copy_box(&distinct, spare, source[0])
    source[0], box.source_format = spare, box.target_format


cdef void read_input(
    const Block* block, const Sweep* sweep, int stream, char* buffer, char* spare
) noexcept nogil:
    cdef Box box
    cdef const char* source = block.data[stream]
    cdef bint is_constant = sweep.streams[stream].access == CONSTANT
    cdef bint converts = not same_format(sweep.streams[stream].operand.format, sweep.format)
    cdef Move fill = Move(0, 0, 0, 0, UNROLLED * sweep.kernels.vector_bytes, 0, 0, True)
    if converts or not is_constant:
        describe_block(&box, block, sweep, stream, sweep.format, True)
    if converts and (is_constant or repeats_elements(&box)):
        convert_first(&box, &source, spare)
    if is_constant:
        sweep.kernels.fill_rows[sweep.format.parts - 1](&fill, buffer, source, 1)
    else:
        copy_box(&box, buffer, source)


cdef inline char* buffer_of(const Sweep* sweep, char* scratch, int register) noexcept nogil:
    return scratch + sweep.buffers + register * sweep.buffer_bytes


cdef inline char* spare_buffer(const Sweep* sweep, char* scratch) noexcept nogil:
    return buffer_of(sweep, scratch, sweep.register_count)


cdef bint sums_rows(const Block* block, const Sweep* sweep, int stream) noexcept nogil:
    """Whether all summed axes of a block lie inside the kept ones."""
    cdef bint inside = True
    cdef int index
    for index in range(sweep.rank):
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
    cdef Py_ssize_t element = element_bytes(sweep.format), kept = 1
    cdef Py_ssize_t stride = element, kept_stride = element, summed_stride
    cdef int index
    cdef Box box
    for index in range(sweep.rank):
        if keeps(sweep, stream, index):
            kept *= block.sizes[index]
    if kept == block.count:
        return kept * sweep.format.parts

    cdef bint has_short_rows = sweep.format.parts == 1 and block.count <= ONE_COUNT * kept
    if has_short_rows and sums_rows(block, sweep, stream):
        sum_each_row(sweep.kernels, element, spare, values[0], kept, block.count // kept)
        values[0] = spare
        return kept

    # With the summed axes outermost, the sum runs over whole rows.
    summed_stride = kept * element
    box.rank, box.reads = 0, True
    box.target_format = box.source_format = sweep.format
    for index in range(sweep.rank):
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
    sweep.kernels.fold_rows(spare, values[0], block.count // kept, kept * sweep.format.parts)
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


cdef inline void write_output(
    const Block* block, const Sweep* sweep, const Job* job, int stream, char* values, char* scratch,
    Py_ssize_t term,
) noexcept nogil:
    cdef const Stream* output = sweep.streams + stream
    cdef char* spare = spare_buffer(sweep, scratch)
    cdef double* totals = <double*>(scratch + output.totals)
    cdef Box box
    if output.access < SUMMED:
        if values != block.data[stream] and output.access != STREAMED:
            describe_block(&box, block, sweep, stream, sweep.format, False)
            if copy_box(&box, block.data[stream], values) and output.operand.checked:
                job.overflowed[0] = True
        return
    cdef Py_ssize_t count = fold(block, sweep, stream, &values, spare)
    if output.access == SHARED:
        totals += own_number(block, sweep, stream) * output.block_totals
    elif term == 0 or not output.spans_sums:
        memset(totals, 0, 8 * output.block_totals)
    sweep.kernels.add_wide(totals, values, count)
    if output.access == SUMMED and (term == sweep.sum_blocks - 1 or not output.spans_sums):
        write_totals(block, sweep, job, stream, totals, spare)


cdef void stream_formula(
    FormulaKernel kernel, FormulaCall* call, char* array, Py_ssize_t size, Py_ssize_t vector
) noexcept nogil:
    """Only whole, aligned vectors can go past the caches. Both ends are copied."""
    cdef Py_ssize_t start = -<size_t>array & vector - 1, stop = start + (size - start & -vector)
    kernel(call, 0, vector)
    kernel(call, size - vector, size)
    memcpy(array, call.target, start)
    memcpy(array + stop, call.target + stop, size - stop)
    call.streamed = array
    kernel(call, start, stop)


cdef inline void run_instruction(
    const Instruction* instruction, const Sweep* sweep, const Block* block, char** registers,
    const char* halves,
) noexcept nogil:
    cdef Py_ssize_t vector = sweep.kernels.vector_bytes
    cdef Py_ssize_t size = max(block.count * element_bytes(sweep.format), vector)
    cdef FormulaCall call
    cdef int i, ahead
    cdef char has_halves = halves[instruction.target]
    call.streamed, call.second = NULL, registers[instruction.second]
    call.target, call.halves[3] = registers[instruction.target], has_halves
    for i in range(2):
        call.parameters[i] = instruction.parameters[i]
        ahead = instruction.prefetches[i]
        call.ahead[i] = registers[instruction.sources[0]]
        if ahead >= 0:
            call.ahead[i] = block.data[ahead] + sweep.streams[ahead].next_block
    for i in range(instruction.count):
        call.sources[i] = registers[instruction.sources[i]]
        call.masks[i] = 0 if sweep.constant[instruction.sources[i]] else -1
        call.halves[i] = halves[instruction.sources[i]]
        has_halves |= call.halves[i]
    if instruction.count < 3:
        call.halves[instruction.count] = 0
        call.sources[instruction.count], call.masks[instruction.count] = sweep.kernels.no_bias, 0
    if sweep.constant[instruction.target]:
        size = UNROLLED * vector
    cdef FormulaKernel kernel = instruction.on_halves if has_halves else instruction.kernel
    if has_halves:
        vector *= UNROLLED
    cdef char* array = block.data[instruction.streamed] if instruction.streamed >= 0 else NULL
    cdef Py_ssize_t element = element_bytes(sweep.format)
    if array != NULL and size > vector and <size_t>array & element - 1 == 0:
        stream_formula(kernel, &call, array, size, vector)
        return
    kernel(&call, 0, size & -vector)
    if size & (vector - 1):
        kernel(&call, size - vector, size)  # the last vector overlaps the one before
    if array != NULL:
        memcpy(array, call.target, block.count * element)


cdef Py_ssize_t free_sweep_slices(const Sweep* sweep) noexcept nogil:
    """Like a nest's free_slices."""
    cdef int i
    for i in range(sweep.inputs, sweep.stream_count):
        if sweep.streams[i].access == SHARED:
            return 0
    return PY_SSIZE_T_MAX if sweep.sum_blocks == 1 else sweep.outer_blocks // sweep.threads


cdef void run_sweep_slice(const Sweep* sweep, const Job* job, Slice slice) noexcept nogil:
    cdef Span outer = part_of(sweep.outer_blocks, slice.owner, sweep.threads)
    cdef Span steps = steps_in(slice, outer.length, sweep.sum_blocks)
    cdef char* scratch = job.scratch + slice.thread * job.scratch_per_thread
    cdef char* registers[MOST_REGISTERS]
    # Not flags that each block clears: reading after a memset waits for all earlier stores.
    cdef Py_ssize_t changed_at[MOST_REGISTERS]
    cdef char halves[MOST_REGISTERS]
    cdef char* held[MOST_ARRAYS]
    cdef const Stream* stream
    cdef const Instruction* instruction
    cdef Block block
    cdef Py_ssize_t step, shape, held_shape = -1
    cdef int i, j
    cdef bint streams = False
    cdef Py_ssize_t size, least, vector = sweep.kernels.vector_bytes, overlap = vector
    for i in range(sweep.stream_count):
        stream = sweep.streams + i
        streams |= stream.access == STREAMED
        if stream.access == HALVES:
            overlap = vector * UNROLLED
        if slice.index == 0 and stream.access == SHARED:
            memset(scratch + stream.totals, 0, 8 * stream.block_totals * stream.kept_blocks)
    for i in range(sweep.register_count):
        registers[i], halves[i], changed_at[i] = buffer_of(sweep, scratch, i), False, -1
    set_positions(&block, sweep, outer.start * sweep.sum_blocks + steps.start, -1)

    for step in range(steps.start, steps.start + steps.length):
        locate(&block, sweep, job)
        size = block.count * element_bytes(sweep.format)
        shape = 0
        for i in range(sweep.loop_count):
            j = sweep.loops[i]
            shape = 2 * shape + (block.sizes[j] < sweep.blocks[j])
        for i in range(sweep.stream_count):
            j = sweep.streams[i].register
            registers[j], halves[j] = buffer_of(sweep, scratch, j), False
        # What a broadcast input gave the last block, and all that follows from it alone, stays.
        for i in range(sweep.stream_count):
            stream = sweep.streams + i
            if shape != held_shape or block.data[i] != held[i]:
                held[i] = block.data[i]
                if i < sweep.inputs or stream.access <= STREAMED:
                    changed_at[stream.register] = step
            # A ragged block's last vector overlaps, so it would read what was just written.
            least = vector * UNROLLED if stream.access == HALVES else vector
            if stream.access <= HALVES and size >= least and not (
                stream.operand.shared and size & (overlap - 1)
            ):
                registers[stream.register] = block.data[i]
                if stream.access == HALVES:
                    halves[stream.register] = stream.operand.format.kind
            elif i < sweep.inputs and changed_at[i] == step:
                read_input(&block, sweep, i, registers[i], spare_buffer(sweep, scratch))
        held_shape = shape

        for j in range(sweep.instruction_count):
            instruction = sweep.instructions + j
            for i in range(instruction.count):
                if changed_at[instruction.sources[i]] == step:
                    changed_at[instruction.target] = step
            if changed_at[instruction.target] == step or changed_at[instruction.second] == step:
                changed_at[instruction.target] = changed_at[instruction.second] = step
                run_instruction(instruction, sweep, &block, registers, halves)
        for i in range(sweep.inputs, sweep.stream_count):
            write_output(
                &block, sweep, job, i, registers[sweep.streams[i].register], scratch,
                step % sweep.sum_blocks if sweep.sum_blocks > 1 else 0,
            )
        step_forward(&block, sweep)
    if streams:
        finish_streaming()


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
