"""Plans a lowered map_reduce step: its instructions, how it reads, and where its sums are kept."""

from .._formulas import BOTH_SLOPES, UNARIES
from .._program import Node

from .contraction cimport ceiling
from .conversion cimport Format, element_bytes, is_whole, native, same_format
from .isa cimport formula_kernels, kernels_for
from .kernel_set cimport UNROLLED, FormulaKernel
from .sweep cimport (
    CONSTANT, COPIED, HALVES, IN_PLACE, MOST_REGISTERS, SHARED, STREAMED, SUMMED, Instruction,
    Stream,
)
from .sweep_blocking cimport (
    choose_blocks, choose_rows, has_dense_blocks, has_dense_rows, order_axes, row_stride,
)
from .tuning cimport (
    CACHE_LINE, CACHED_BYTES, CHEAP_FORMULA_CYCLES, COSTLY_FORMULA_CYCLES, LEAST_ROW_BYTES,
    LEAST_STREAMED_BYTES, SHARED_TOTALS_ELEMENTS,
)

CHEAP_FORMULAS = {
    "add", "subtract", "multiply", "maximum", "minimum", "conjugate", "identity", "scale",
    "relu", "leaky_relu", "clip", "abs", "hard_sigmoid", "hard_swish",
}


cdef list with_biases(tuple nodes, int inputs, list outputs):
    """Each node with its register. A sum that only unaries read is left to their kernels."""
    cdef dict by_register = dict(enumerate(nodes, inputs))
    cdef dict sums = {
        register: node.sources for register, node in by_register.items()
        if node.function == "add" and register not in outputs
    }
    for node in nodes:
        takes_bias = node.function in UNARIES and node.derivative in ("", "z")
        for source in node.sources[1 if takes_bias else 0:]:
            sums.pop(source, None)
    for register, node in by_register.items():
        if node.sources[0] in sums:
            first, bias = sums[node.sources[0]]
            by_register[register] = node._replace(sources=(first, *node.sources[1:], bias))
    return [item for item in by_register.items() if item[0] not in sums]


cdef Instruction* add_instruction(Sweep* sweep, dict kernels, int target, node) except NULL:
    cdef Instruction* instruction = sweep.instructions + sweep.instruction_count
    cdef int i
    name, parameters, derivative, sources = node
    sweep.instruction_count += 1
    address = kernels.get((name, derivative, sweep.format.parts == 2))
    instruction.kernel = <FormulaKernel><size_t>(address or kernels[name, derivative, False])
    instruction.on_halves = <FormulaKernel><size_t>kernels.get((name, derivative, "halves"), 0)
    instruction.target = instruction.second = target
    instruction.count, instruction.streamed = len(sources), -1
    instruction.is_costly = name not in CHEAP_FORMULAS and derivative != "value"
    for i in range(instruction.count):
        instruction.sources[i] = sources[i]
    for i in range(len(parameters)):
        instruction.parameters[i] = parameters[i]
    return instruction


cdef bint are_both_slopes(dict kernels, first, second) except -1:
    return (
        first.derivative == "x" and (first.function, BOTH_SLOPES, False) in kernels
        and second == first._replace(derivative="y")
    )


cdef double add_instructions(Sweep* sweep, tuple nodes, list outputs) except -1:
    """Return the cycles that they take for one vector."""
    cdef dict kernels = formula_kernels(sweep.format)
    cdef double cycles = 0
    cdef Instruction* instruction
    sweep.instruction_count = 0
    sweep.register_count = sweep.inputs + len(nodes)
    assert sweep.register_count <= MOST_REGISTERS
    cdef list waiting = with_biases(nodes, sweep.inputs, outputs)[::-1]
    while waiting:
        target, node = waiting.pop()
        second = target
        if waiting and are_both_slopes(kernels, node, waiting[len(waiting) - 1][1]):
            second, node = waiting.pop()[0], node._replace(derivative=BOTH_SLOPES)
        instruction = add_instruction(sweep, kernels, target, node)
        instruction.second = second
        if instruction.is_costly:
            cycles += COSTLY_FORMULA_CYCLES * (3 if node.function == "power" else 1)
        else:
            cycles += CHEAP_FORMULA_CYCLES
    return cycles


cdef double bytes_of(const Sweep* sweep, int stream) noexcept nogil:
    cdef double size = element_bytes(sweep.streams[stream].operand.format)
    cdef int index
    for index in range(sweep.rank):
        if sweep.axes[index].strides[stream]:
            size *= sweep.axes[index].size
    return size


cdef bint repays_streaming(const Sweep* sweep, int output) noexcept nogil:
    """Arrays that are updated are in cache anyway, and only formulas on floats can stream."""
    cdef double footprint = 0
    cdef int results = 0, i
    for i in range(sweep.stream_count):
        if sweep.streams[i].operand.shared or sweep.streams[i].operand.format.part_bytes == 2:
            return False
        footprint += bytes_of(sweep, i)
        results += i >= sweep.inputs and sweep.streams[i].access < SUMMED
    if sweep.streams[output].access == COPIED and sweep.streams[output].register >= sweep.inputs:
        footprint *= 2  # a result that only repeats another would crowd it out
    if sweep.kernels.vector_bytes < 64:
        footprint /= 2  # older cores stream so slowly that half the lines in L3 are enough
    return (
        footprint > CACHED_BYTES and not is_whole(sweep.format)
        and sweep.buffer_bytes >= LEAST_STREAMED_BYTES * results
    )


cdef int stream_result(Sweep* sweep, int output) except -1:
    """A plain store first reads its line from memory; one past the caches does not."""
    cdef Stream* stream = sweep.streams + output
    cdef Instruction* instruction
    for instruction in sweep.instructions[:sweep.instruction_count]:
        if instruction.target == stream.register and instruction.streamed < 0:
            break
    else:
        copy = Node("identity", (), "", (stream.register,))
        stream.register = sweep.register_count
        sweep.register_count += 1
        sweep.constant[stream.register] = False
        instruction = add_instruction(sweep, formula_kernels(sweep.format), stream.register, copy)
    instruction.streamed, stream.access = output, STREAMED
    return 0


cdef bint shares_register(const Sweep* sweep, int stream) noexcept nogil:
    cdef int i
    for i in range(sweep.stream_count):
        if i != stream and sweep.streams[i].register == sweep.streams[stream].register:
            return True
    return False


cdef bint formulas_take_halves(Sweep* sweep, int stream) noexcept nogil:
    """Whether all that touch this array's register can, and none reads a rounded value."""
    cdef const Stream* own = sweep.streams + stream
    cdef Format format = own.operand.format
    cdef Instruction* instruction
    cdef int i
    for instruction in sweep.instructions[:sweep.instruction_count]:
        if instruction.on_halves == NULL:
            return False
        for i in range(instruction.count):
            if stream >= sweep.inputs and instruction.sources[i] == own.register:
                return False
    return (
        format.part_bytes == 2 and not (is_whole(format) or format.swapped)
        and same_format(sweep.format, native(b"f", 4, 1)) and not shares_register(sweep, stream)
    )


cdef void choose_accesses(Sweep* sweep) noexcept nogil:
    cdef bint written[MOST_REGISTERS]
    cdef bint placed[MOST_REGISTERS]
    cdef Stream* stream
    cdef Instruction* instruction
    cdef int i, index
    cdef bint sums, moves, stays
    for i in range(sweep.register_count):
        written[i] = placed[i] = False
    for i in range(sweep.stream_count - 1, -1, -1):
        stream = sweep.streams + i
        sums = moves = False
        stream.block_totals, stream.kept_blocks = sweep.format.parts, 1
        for index in range(sweep.rank):
            if sweep.axes[index].strides[i]:
                moves |= sweep.blocks[index] > 1
                stream.block_totals *= sweep.blocks[index]
                stream.kept_blocks *= sweep.counts[index]
            else:
                sums = True
        stream.access = COPIED
        stream.next_row, stream.needs_rows = row_stride(sweep, i), not has_dense_blocks(sweep, i)
        # Copies and sums take a register as one dense run.
        if not stream.needs_rows or has_dense_rows(sweep, i) and not shares_register(sweep, i):
            if same_format(stream.operand.format, sweep.format):
                stream.access = IN_PLACE
            elif formulas_take_halves(sweep, i):
                stream.access = HALVES
        if i < sweep.inputs:
            sweep.constant[i] = not moves and not written[i]
            if sweep.constant[i]:
                stream.access = CONSTANT
            continue
        if sums or stream.accumulates or stream.keeps_real_part:
            stream.access = SUMMED
        elif stream.register < sweep.inputs or placed[stream.register] or (
            stream.operand.shared and stream.register != sweep.register_count - 1
        ):
            stream.access = COPIED  # only the last formula may overwrite an input
        placed[stream.register] |= stream.access <= HALVES
        written[stream.register] = True
    for instruction in sweep.instructions[:sweep.instruction_count]:
        stays = not (written[instruction.target] or written[instruction.second])
        for i in range(instruction.count):
            stays &= sweep.constant[instruction.sources[i]]
        sweep.constant[instruction.target] = sweep.constant[instruction.second] = stays


cdef bint is_direct(Sweep* sweep) noexcept nogil:
    cdef Stream* stream
    cdef int i
    for i in range(sweep.stream_count):
        stream = sweep.streams + i
        if stream.operand.shared or not (
            stream.access <= HALVES or i < sweep.inputs and stream.kept_blocks == 1
        ):
            return False
    return (
        sweep.instruction_count == sweep.loop_count == 1 and sweep.row_rank == sweep.rank
        and sweep.buffer_bytes > LEAST_ROW_BYTES
    )


cdef void order_loops(Sweep* sweep, double elements) noexcept nogil:
    """A large summed output's own sums become the inner loops; small ones are SHARED."""
    cdef int inner = -1, i, index, summed
    cdef double size, all_blocks = 1
    cdef Stream* stream
    for index in range(sweep.rank):
        all_blocks *= sweep.counts[index]
    for i in range(sweep.inputs, sweep.stream_count):
        stream = sweep.streams + i
        if stream.access != SUMMED or stream.kept_blocks == all_blocks:
            continue
        size = <double>stream.kept_blocks * stream.block_totals
        stream.access = SHARED
        if (size > SHARED_TOTALS_ELEMENTS or 32 * size > elements and stream.kept_blocks > 16) and (
            inner < 0
            or size > <double>sweep.streams[inner].kept_blocks * sweep.streams[inner].block_totals
        ):
            inner = i
    if inner >= 0:
        sweep.streams[inner].access, sweep.streams[inner].spans_sums = SUMMED, True

    sweep.loop_count, sweep.sum_blocks, sweep.outer_blocks = 0, 1, 1
    for summed in range(1, -1, -1):
        for index in range(sweep.rank):
            if sweep.counts[index] > 1 and summed == (
                inner >= 0 and sweep.axes[index].strides[inner] == 0
            ):
                sweep.loops[sweep.loop_count] = index
                sweep.loop_count += 1
                if summed:
                    sweep.sum_blocks *= sweep.counts[index]
                else:
                    sweep.outer_blocks *= sweep.counts[index]


cdef bint is_contiguous(const Sweep* sweep, int stream) noexcept nogil:
    """Whether the array's next block follows this one, and is as dense."""
    cdef Py_ssize_t stride = element_bytes(sweep.streams[stream].operand.format)
    cdef int index
    for index in range(sweep.rank):
        if sweep.axes[index].strides[stream] != stride:
            return False
        stride *= sweep.axes[index].size
    return sweep.loop_count > 0


cdef bint is_worth_prefetching(const Sweep* sweep, int stream, bint is_busy) noexcept nogil:
    """Memory idles while a formula is busy, works in buffers, or serves only some arrays."""
    return is_contiguous(sweep, stream) and sweep.streams[stream].access != STREAMED and (
        sweep.instruction_count > 1 or sweep.streams[stream].access == COPIED
        or is_busy and stream < sweep.inputs
    )


cdef int next_prefetched(Sweep* sweep, int* waiting, bint is_busy) noexcept nogil:
    """The first stream from `waiting` on that is worth it, or -1. No stream is offered twice."""
    cdef int stream
    for stream in range(waiting[0], sweep.stream_count):
        waiting[0] += 1
        if is_worth_prefetching(sweep, stream, is_busy):
            return stream
    return -1


cdef void spread_prefetches(Sweep* sweep) noexcept nogil:
    """Each formula asks for the next block of one or two arrays. The busy ones choose first."""
    cdef Instruction* instruction
    cdef int waiting = 0, contiguous = 0, is_busy, i
    for i in range(sweep.stream_count):
        contiguous += is_contiguous(sweep, i)
    for is_busy in range(1, -1, -1):
        for instruction in sweep.instructions[:sweep.instruction_count]:
            if is_busy != (instruction.is_costly or instruction.streamed >= 0):
                continue
            instruction.prefetches = [next_prefetched(sweep, &waiting, is_busy), -1]
            if is_busy or contiguous > sweep.instruction_count:
                instruction.prefetches[1] = next_prefetched(sweep, &waiting, is_busy)


cdef int plan_sweep(Sweep* sweep, tuple nodes, list registers) except -1:
    """`registers` holds the register that each output takes."""
    cdef double elements = 1
    cdef Py_ssize_t lines
    cdef bint streams = False
    cdef int i, index
    sweep.kernels = kernels_for(sweep.format, 1024)
    cdef double cycles = add_instructions(sweep, nodes, registers)
    for i in range(sweep.stream_count):
        sweep.streams[i].register = i if i < sweep.inputs else registers[i - sweep.inputs]
        sweep.streams[i].spans_sums = False
    for i in range(sweep.rank):
        elements *= sweep.axes[i].size
    order_axes(sweep)
    # One line more lets a streamed buffer shift; an odd count keeps each to other cache sets.
    lines = max(ceiling(choose_blocks(sweep) * element_bytes(sweep.format), CACHE_LINE), UNROLLED)
    sweep.buffer_bytes = CACHE_LINE * (lines + 1 | 1)
    sweep.row_rank = sweep.rank
    choose_accesses(sweep)
    for i in range(sweep.inputs, sweep.stream_count):
        if (
            sweep.streams[i].access < SUMMED and has_dense_blocks(sweep, i)
            and same_format(sweep.streams[i].operand.format, sweep.format)
            and sweep.register_count < MOST_REGISTERS and repays_streaming(sweep, i)
        ):
            stream_result(sweep, i)
            streams = True
    if not streams:
        choose_rows(sweep)
        choose_accesses(sweep)
    order_loops(sweep, elements)
    sweep.is_direct = is_direct(sweep)
    for i in range(sweep.stream_count if sweep.loop_count else 0):
        index = sweep.loops[0]
        sweep.streams[i].next_block = sweep.axes[index].strides[i] * sweep.blocks[index]
        if sweep.is_direct:
            sweep.streams[i].next_row = sweep.streams[i].next_block
    spread_prefetches(sweep)
    for i in range(sweep.stream_count):
        cycles += CHEAP_FORMULA_CYCLES * (sweep.streams[i].access != IN_PLACE)
    sweep.cycles = cycles * elements * element_bytes(sweep.format) / sweep.kernels.vector_bytes
    return 0


cdef Py_ssize_t finish_sweep(Sweep* sweep, int threads, Py_ssize_t scratch_used) noexcept nogil:
    """Return a thread's scratch bytes with this sweep's."""
    cdef Stream* stream
    sweep.threads = threads
    sweep.buffers = scratch_used
    # Two more buffers hold a block while it is folded, or its old values in double precision.
    scratch_used += (sweep.register_count + 2) * sweep.buffer_bytes
    for stream in sweep.streams[sweep.inputs:sweep.stream_count]:
        stream.totals = scratch_used
        if stream.access >= SUMMED:
            scratch_used += CACHE_LINE * ceiling(
                8 * stream.block_totals * (stream.kept_blocks if stream.access == SHARED else 1),
                CACHE_LINE,
            )
    return scratch_used
