"""Runs a map_reduce step: each formula in turn over a block that stays in L1, then the sums."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcpy, memset

from .conversion cimport element_bytes, same_format
from .copying cimport Box, BoxAxis, append_axis, copy_box
from .kernel_set cimport UNROLLED, FormulaCall, Move
from .nest cimport Span, part_of, steps_in
from .sweep_block cimport (
    Block, buffer_of, describe_block, locate, set_positions, spare_buffer, step_forward,
)
from .sweep_sums cimport add_to_totals
from .tuning cimport BLOCKS_PER_FILL, CACHE_LINE

cdef extern from "vector.h":
    void finish_streaming "pb_finish_streaming"() nogil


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


cdef inline void write_output(
    const Block* block, const Sweep* sweep, const Job* job, int stream, char* values
) noexcept nogil:
    cdef Box box
    describe_block(&box, block, sweep, stream, sweep.format, False)
    if copy_box(&box, block.data[stream], values) and sweep.streams[stream].operand.checked:
        job.overflowed[0] = True


cdef void stream_formula(
    FormulaKernel kernel, FormulaCall* call, char* array, Py_ssize_t size
) noexcept nogil:
    """Only whole lines go past the caches: a part of one stalls the core. Both ends are copied."""
    cdef Py_ssize_t start = -<size_t>array & CACHE_LINE - 1
    cdef Py_ssize_t stop = start + (size - start & -CACHE_LINE)
    kernel(call, 0, CACHE_LINE)
    memcpy(array, call.target, start)
    call.streamed = array
    kernel(call, start, stop)
    call.streamed = NULL
    kernel(call, size - CACHE_LINE, size)
    memcpy(array + stop, call.target + stop, size - stop)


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
        call.ahead[i] = NULL
        if ahead >= 0:
            call.ahead[i] = block.data[ahead] + sweep.streams[ahead].next_block
    for i in range(instruction.count):
        call.sources[i] = registers[instruction.sources[i]]
        call.masks[i] = 0 if sweep.constant[instruction.sources[i]] else -1
        call.halves[i] = halves[instruction.sources[i]]
        has_halves |= call.halves[i]
    for i in range(instruction.count, 3):
        call.sources[i], call.masks[i], call.halves[i] = sweep.kernels.no_bias, 0, 0
    if sweep.constant[instruction.target]:
        size = UNROLLED * vector
    cdef FormulaKernel kernel = instruction.on_halves if has_halves else instruction.kernel
    if has_halves:
        vector *= UNROLLED
    cdef char* array = block.data[instruction.streamed] if instruction.streamed >= 0 else NULL
    cdef Py_ssize_t element = element_bytes(sweep.format)
    if array != NULL and size > CACHE_LINE and <size_t>array & element - 1 == 0:
        stream_formula(kernel, &call, array, size)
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
    if sweep.sum_blocks > 1:
        return sweep.outer_blocks // sweep.threads
    for i in range(sweep.inputs):
        if sweep.streams[i].access == COPIED and sweep.streams[i].kept_blocks == 1:
            return sweep.outer_blocks // (BLOCKS_PER_FILL * sweep.threads)  # each slice fills it
    return PY_SSIZE_T_MAX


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

    cdef Py_ssize_t count = min(steps.length, 1) if sweep.is_direct else steps.length
    for step in range(steps.start, steps.start + count):
        locate(&block, sweep, job)
        if sweep.is_direct:
            block.count = block.sizes[0] = min(
                steps.length * sweep.blocks[0],
                sweep.axes[0].size - block.positions[0] * sweep.blocks[0],
            )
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
            elif stream.access == STREAMED and (
                registers[stream.register] == buffer_of(sweep, scratch, stream.register)
            ):
                # Aligned like the array: stores that cross lines halve the speed of streaming.
                registers[stream.register] += <size_t>block.data[i] & CACHE_LINE - 1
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
        # Copies come first: they wait for their input and their result at the same time.
        for i in range(sweep.inputs, sweep.stream_count):
            stream = sweep.streams + i
            if registers[stream.register] != block.data[i] and STREAMED != stream.access < SUMMED:
                write_output(&block, sweep, job, i, registers[stream.register])
        for i in range(sweep.inputs, sweep.stream_count):
            if sweep.streams[i].access >= SUMMED:
                add_to_totals(
                    &block, sweep, job, i, registers[sweep.streams[i].register], scratch,
                    step % sweep.sum_blocks if sweep.sum_blocks > 1 else 0,
                )
        step_forward(&block, sweep)
    if streams:
        finish_streaming()
