"""Runs a map_reduce step: each formula in turn over a block that stays in L1, then the sums."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcpy, memset

from .conversion cimport element_bytes, same_format
from .copying cimport Box, BoxAxis, Method, append_axis, copy_box, plan_copy, run_copy
from .kernel_set cimport UNROLLED, FormulaCall, Move
from .nest cimport Span, part_of, steps_in
from .sweep_block cimport (
    Block, buffer_of, describe_block, locate, set_positions, spare_buffer, step_forward,
)
from .sweep_sums cimport add_to_totals
from .tuning cimport BLOCKS_PER_FILL, CACHE_LINE

cdef extern from "vector.h":
    void finish_streaming "pb_finish_streaming"() nogil

# Where the present block's values are: in a buffer, or in an array.
cdef struct Register:
    char* data
    Py_ssize_t next_row
    char halves  # 0, or their kind
    # Not a flag that each block clears: reading after a memset waits for all earlier stores.
    Py_ssize_t changed_at


# What a stream keeps from block to block.
cdef struct Held:
    char* data
    bint is_planned  # for blocks of the present shape
    Box box
    Method method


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
    const Block* block, const Sweep* sweep, int stream, Held* held, char* buffer, char* spare
) noexcept nogil:
    cdef Box* box = &held.box
    cdef const char* source = block.data[stream]
    if held.is_planned:
        run_copy(&held.method, box, buffer, source)
        return
    cdef bint is_constant = sweep.streams[stream].access == CONSTANT
    cdef bint converts = not same_format(sweep.streams[stream].operand.format, sweep.format)
    cdef Move* fill = &held.method.move
    if converts or not is_constant:
        describe_block(box, block, sweep, stream, sweep.format, True)
    if converts and (is_constant or repeats_elements(box)):
        convert_first(box, &source, spare)
    if is_constant:
        fill.size, fill.target_next, fill.source_next = UNROLLED * sweep.kernels.vector_bytes, 0, 0
        sweep.kernels.fill_rows[sweep.format.parts - 1](fill, buffer, source, 1)
    else:
        plan_copy(&held.method, box)
        held.is_planned = source != spare
        run_copy(&held.method, box, buffer, source)


cdef inline void write_output(
    const Block* block, const Sweep* sweep, const Job* job, int stream, Held* held, char* values
) noexcept nogil:
    if not held.is_planned:
        describe_block(&held.box, block, sweep, stream, sweep.format, False)
        plan_copy(&held.method, &held.box)
        held.is_planned = True
    cdef bint misfit = run_copy(&held.method, &held.box, block.data[stream], values)
    if misfit and sweep.streams[stream].operand.checked:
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
    const Instruction* instruction, const Sweep* sweep, const Block* block,
    const Register* registers,
) noexcept nogil:
    cdef Py_ssize_t vector = sweep.kernels.vector_bytes, size = max(block.row_bytes, vector)
    cdef const Register* target = registers + instruction.target
    cdef const Register* source
    cdef FormulaCall call
    cdef int i, ahead
    cdef char has_halves = target.halves
    call.streamed, call.rows = NULL, block.rows
    call.target, call.target_row, call.halves[3] = target.data, target.next_row, has_halves
    call.second = registers[instruction.second].data
    call.second_row = registers[instruction.second].next_row
    for i in range(2):
        call.parameters[i] = instruction.parameters[i]
        ahead = instruction.prefetches[i]
        call.ahead[i], call.ahead_rows[i] = NULL, 0
        if ahead >= 0:
            call.ahead[i] = block.data[ahead] + sweep.streams[ahead].next_block
            call.ahead_rows[i] = sweep.streams[ahead].next_row
    for i in range(instruction.count):
        source = registers + instruction.sources[i]
        call.masks[i] = 0 if sweep.constant[instruction.sources[i]] else -1
        call.sources[i], call.source_rows[i] = source.data, source.next_row & call.masks[i]
        call.halves[i] = source.halves
        has_halves |= source.halves
    for i in range(instruction.count, 3):
        call.sources[i] = sweep.kernels.no_bias
        call.masks[i], call.halves[i], call.source_rows[i] = 0, 0, 0
    if sweep.constant[instruction.target]:
        size, call.rows = UNROLLED * vector, 1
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


cdef inline bint split_into_rows(Block* block, const Sweep* sweep, int least) noexcept nogil:
    """Return False if they would be under `least` bytes: then the block is a single run."""
    cdef int index
    block.rows, block.row_bytes = 1, element_bytes(sweep.format)
    for index in range(sweep.rank):
        if index < sweep.row_rank:
            block.row_bytes *= block.sizes[index]
        else:
            block.rows *= block.sizes[index]
    if block.row_bytes >= least:
        return True
    block.rows, block.row_bytes = 1, block.rows * block.row_bytes
    return False


cdef inline void fetch_block(
    Block* block, const Sweep* sweep, Register* registers, Held* held, bint is_reshaped,
    Py_ssize_t step, int overlap, char* scratch,
) noexcept nogil:
    """Point each stream's register at its array or its buffer, and fill the inputs' buffers."""
    cdef Py_ssize_t vector = sweep.kernels.vector_bytes, least
    cdef bint has_rows = split_into_rows(block, sweep, overlap)
    cdef const Stream* stream
    cdef Register* register
    cdef int i
    for i in range(sweep.register_count):
        registers[i].data = buffer_of(sweep, scratch, i)
        registers[i].next_row, registers[i].halves = block.row_bytes, 0
    # What a broadcast input gave the last block, and all that follows from it alone, stays.
    for i in range(sweep.stream_count):
        stream = sweep.streams + i
        register = registers + stream.register
        if is_reshaped:
            held[i].is_planned = False
        if is_reshaped or block.data[i] != held[i].data:
            held[i].data = block.data[i]
            if i < sweep.inputs or stream.access <= STREAMED:
                register.changed_at = step
        # A ragged row's last vector overlaps, so it would read what was just written.
        least = vector * UNROLLED if stream.access == HALVES else vector
        if (
            stream.access <= HALVES and block.row_bytes >= least
            and (has_rows or not stream.needs_rows)
            and not (stream.operand.shared and block.row_bytes & (overlap - 1))
        ):
            register.data, register.next_row = block.data[i], stream.next_row
            if stream.access == HALVES:
                register.halves = stream.operand.format.kind
        elif stream.access == STREAMED and (
            register.data == buffer_of(sweep, scratch, stream.register)
        ):
            # Aligned like the array: stores that cross lines halve the speed of streaming.
            register.data += <size_t>block.data[i] & CACHE_LINE - 1
        elif i < sweep.inputs and register.changed_at == step:
            read_input(block, sweep, i, held + i, register.data, spare_buffer(sweep, scratch))


cdef inline Py_ssize_t take_as_rows(
    Block* block, const Sweep* sweep, Register* registers, Py_ssize_t most
) noexcept nogil:
    """Make this block and some after it the rows of one call, or its only one; return how many."""
    cdef int index = sweep.loops[0], i
    cdef Py_ssize_t length = sweep.blocks[index]
    cdef Py_ssize_t left = sweep.axes[index].size - block.positions[index] * length
    if sweep.rank == 1:
        block.row_bytes = min(most * length, left) * element_bytes(sweep.format)
        return most
    block.rows = min(most, left // length)
    block.positions[index] += block.rows - 1
    for i in range(sweep.stream_count):
        registers[sweep.streams[i].register].next_row = sweep.streams[i].next_row
    return block.rows


cdef inline void run_formulas(
    const Block* block, const Sweep* sweep, Register* registers, Py_ssize_t step
) noexcept nogil:
    cdef const Instruction* instruction
    cdef Register* target
    cdef Register* second
    cdef int i, j
    for j in range(sweep.instruction_count):
        instruction = sweep.instructions + j
        target, second = registers + instruction.target, registers + instruction.second
        for i in range(instruction.count):
            if registers[instruction.sources[i]].changed_at == step:
                target.changed_at = step
        if target.changed_at == step or second.changed_at == step:
            target.changed_at = second.changed_at = step
            run_instruction(instruction, sweep, block, registers)


cdef void run_sweep_slice(const Sweep* sweep, const Job* job, Slice slice) noexcept nogil:
    cdef Span outer = part_of(sweep.outer_blocks, slice.owner, sweep.threads)
    cdef Span steps = steps_in(slice, outer.length, sweep.sum_blocks)
    cdef char* scratch = job.scratch + slice.thread * job.scratch_per_thread
    cdef Register registers[MOST_REGISTERS]
    cdef Held held[MOST_ARRAYS]
    cdef const Stream* stream
    cdef char* values
    cdef Block block
    cdef Py_ssize_t step, taken, shape, held_shape = -1
    cdef int i, j, overlap = sweep.kernels.vector_bytes
    cdef bint streams = False
    for i in range(sweep.stream_count):
        stream = sweep.streams + i
        streams |= stream.access == STREAMED
        if stream.access == HALVES:
            overlap = sweep.kernels.vector_bytes * UNROLLED
        if slice.index == 0 and stream.access == SHARED:
            memset(scratch + stream.totals, 0, 8 * stream.block_totals * stream.kept_blocks)
    for i in range(sweep.register_count):
        registers[i].changed_at = -1
    set_positions(&block, sweep, outer.start * sweep.sum_blocks + steps.start, -1)

    step = steps.start
    while step < steps.start + steps.length:
        locate(&block, sweep, job)
        shape = 0
        for i in range(sweep.loop_count):
            j = sweep.loops[i]
            shape = 2 * shape + (block.sizes[j] < sweep.blocks[j])
        fetch_block(&block, sweep, registers, held, shape != held_shape, step, overlap, scratch)
        held_shape = shape
        taken = 1
        if sweep.is_direct and shape == 0:
            taken = take_as_rows(&block, sweep, registers, steps.start + steps.length - step)
        run_formulas(&block, sweep, registers, step)
        # Copies come first: they wait for their input and their result at the same time.
        for i in range(sweep.inputs, sweep.stream_count):
            stream = sweep.streams + i
            values = registers[stream.register].data
            if values != block.data[i] and STREAMED != stream.access < SUMMED:
                write_output(&block, sweep, job, i, held + i, values)
        for i in range(sweep.inputs, sweep.stream_count):
            stream = sweep.streams + i
            if stream.access >= SUMMED:
                add_to_totals(
                    &block, sweep, job, i, registers[stream.register].data, scratch,
                    step % sweep.sum_blocks if sweep.sum_blocks > 1 else 0,
                )
        step_forward(&block, sweep)
        step += taken
    if streams:
        finish_streaming()
