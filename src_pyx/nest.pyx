"""Runs one contraction block by block: pack, multiply, and write back."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memset

from .blas cimport multiply_with_blas
from .contraction cimport (
    BUFFERED, DIMENSIONS, DIRECT, WIDE, Axis, operand_count, side_of, spans,
)
from .conversion cimport Format, wide_format
from .copying cimport Box, copy_box
from .isa cimport kernels_for
from .kernel_set cimport GEMM, UNPAIRED
from .layout cimport Layout, describe_copy
from .tiling cimport multiply_with_tiles
from .totals cimport Scalar, finish_totals


cdef struct Block:
    char* data[MOST_OPERANDS]
    char** following  # the next block's data, if the tiles prefetch it
    Py_ssize_t extents[DIMENSIONS]
    Py_ssize_t sizes[MOST_AXES]
    Py_ssize_t positions[MOST_AXES]  # of the axes that are looped over


cdef inline void locate(
    Block* block, const Nest* nest, const Job* job, Py_ssize_t result, Py_ssize_t term
) noexcept nogil:
    """Find block number `term` of the sum that makes c's block number `result`."""
    cdef const Route* route = &nest.route
    cdef int operands = operand_count(&nest.contraction), operand, index, loop, dimension
    cdef Py_ssize_t number = result, start, size
    cdef const Axis* axis
    for operand in range(operands):
        block.data[operand] = job.data[nest.contraction.operands[operand].slot]
    for dimension in range(DIMENSIONS):
        block.extents[dimension] = route.extents[dimension]
    for index in range(nest.contraction.rank):
        block.sizes[index] = route.blocks[index]
    for loop in range(nest.loop_count):
        if loop == nest.result_loops:
            number = term
        index = nest.loops[loop]
        axis = nest.contraction.axes + index
        block.positions[loop] = number % nest.counts[index]
        number //= nest.counts[index]
        start = block.positions[loop] * route.blocks[index]
        for operand in range(operands):
            block.data[operand] += start * axis.strides[operand]
        size = axis.size - start
        if size < route.blocks[index]:
            dimension = route.dimensions[index]
            block.sizes[index] = size
            block.extents[dimension] = route.extents[dimension] // route.blocks[index] * size


cdef bint transfer(const Nest* nest, const Block* block, int operand, char* buffer) noexcept nogil:
    """Copy an operand's block into its buffer, or c's out of its own."""
    cdef Format format = nest.contraction.format
    cdef Box box
    describe_copy(
        &box, nest.layouts + operand, &nest.contraction, operand, block.sizes, format, operand > 0
    )
    if operand:
        return copy_box(&box, buffer, block.data[operand])
    return copy_box(&box, block.data[0], buffer)


cdef bint ends_odd(const Nest* nest, const Block* block) noexcept nogil:
    cdef int loop, index = nest.contraction.odd_axis
    for loop in range(nest.loop_count):
        if nest.loops[loop] == index:
            return block.positions[loop] == nest.counts[index] - 1
    return index >= 0


cdef void pack_odd(const Nest* nest, Block block, int operand, char* buffer) noexcept nogil:
    """The whole pairs, then the last bytes, each paired with a zero."""
    cdef const Layout* layout = nest.layouts + operand
    cdef int place, index = nest.contraction.odd_axis
    cdef Py_ssize_t whole = block.sizes[index] - 1
    cdef Box box
    if whole:
        block.sizes[index] = whole
        transfer(nest, &block, operand, buffer)
    for place in range(layout.rank):
        if layout.axes[place] == index:
            buffer += whole * layout.buffer_strides[place]
    block.sizes[index] = 1
    describe_copy(
        &box, layout, &nest.contraction, operand, block.sizes, nest.contraction.format, True
    )
    box.source_format.gap = UNPAIRED
    copy_box(
        &box, buffer, block.data[operand] + whole * nest.contraction.axes[index].strides[operand]
    )


cdef void pack_last_panel(const Nest* nest, Block block, int operand, char* buffer) noexcept nogil:
    cdef const Layout* layout = nest.layouts + operand
    cdef Py_ssize_t* size = block.sizes + layout.panel_axis
    cdef Py_ssize_t whole = size[0] // layout.panel
    size[0] %= layout.panel
    if whole and size[0]:
        block.data[operand] += (
            whole * layout.panel * nest.contraction.axes[layout.panel_axis].strides[operand]
        )
        transfer(nest, &block, operand, buffer + whole * layout.panel_bytes)


cdef inline void report(const Nest* nest, const Job* job, bint misfit) noexcept nogil:
    if misfit and nest.contraction.operands[0].checked:
        job.overflowed[0] = True


cdef char* packed(const Nest* nest, const Block* block, int operand, char* scratch) noexcept nogil:
    """Fill an operand's buffer, unless it holds this block already."""
    cdef Py_ssize_t* held = <Py_ssize_t*>(scratch + nest.held) + operand
    cdef char* buffer = scratch + nest.buffers[operand]
    cdef Py_ssize_t number = 0
    cdef int loop, index
    for loop in range(nest.loop_count):
        index = nest.loops[loop]
        if spans(side_of(operand), nest.contraction.axes[index].role):
            number = number * nest.counts[index] + block.positions[loop]
    if held[0] != number + 1:
        held[0] = number + 1
        if ends_odd(nest, block):
            pack_odd(nest, block[0], operand, buffer)
        else:
            transfer(nest, block, operand, buffer)
        if nest.layouts[operand].panel:
            pack_last_panel(nest, block[0], operand, buffer)
    return buffer


cdef inline void multiply_block(
    const Nest* nest, const Block* block, char* scratch, double alpha, double beta
) noexcept nogil:
    cdef const Route* route = &nest.route
    cdef char* blocks[MOST_OPERANDS]
    cdef int operand, pair
    blocks[0] = block.data[0] if route.output == DIRECT else scratch + nest.buffers[0]
    for operand in range(1, operand_count(&nest.contraction)):
        blocks[operand] = block.data[operand]
        if route.packs[side_of(operand)]:
            blocks[operand] = packed(nest, block, operand, scratch)
    for pair in range(nest.contraction.pairs):
        if route.kernel < GEMM:
            multiply_with_tiles(
                nest.tilings + pair, block.extents, alpha, beta, blocks, block.following
            )
            if nest.tilings[pair].joins_pairs:
                return
        else:
            operand = 2 * pair + 1
            multiply_with_blas(
                route.kernel, nest.contraction.format, block.extents, alpha, beta,
                blocks[operand], nest.matrices[operand], blocks[operand + 1],
                nest.matrices[operand + 1], blocks[0], nest.matrices[0],
            )
        beta = 1


cdef void write_totals(
    const Nest* nest, const Job* job, const Block* block, double* totals, char* scratch
) noexcept nogil:
    cdef const Contraction* contraction = &nest.contraction
    cdef Scalar alpha = job.alpha
    cdef Box box
    if contraction.conjugates_alpha:
        alpha.imaginary = -alpha.imaginary
    describe_copy(
        &box, nest.layouts, contraction, 0, block.sizes, wide_format(contraction.format), False
    )
    report(nest, job, finish_totals(
        &box, block.data[0], totals, wide_count(nest), contraction.keeps_real_part, &alpha,
        &job.beta if contraction.accumulates else NULL, <double*>(scratch + nest.old_values),
    ))


cdef inline double* totals_of(const Nest* nest, char* scratch, Py_ssize_t result) noexcept nogil:
    return <double*>(scratch + nest.totals) + (result * wide_count(nest) if nest.splits_sum else 0)


cdef Py_ssize_t first_result_of(const Nest* nest, int thread) noexcept nogil:
    """Where a thread's blocks start. Shares go by work: an axis's last block may be short."""
    if thread == nest.threads:
        return nest.result_blocks
    cdef double fraction = <double>thread / nest.threads, position
    cdef Py_ssize_t number = 0, size, block, whole
    cdef int loop, index
    for loop in range(nest.result_loops - 1, -1, -1):
        index = nest.loops[loop]
        size, block = nest.contraction.axes[index].size, nest.route.blocks[index]
        position = fraction * size
        whole = min(<Py_ssize_t>position // block, nest.counts[index] - 1)
        fraction = min((position - whole * block) / min(block, size - whole * block), 1)
        number = number * nest.counts[index] + whole
    return number + (fraction > 0.5)


cdef void run_wide_block(
    const Nest* nest, const Job* job, const Block* block, char* scratch,
    Py_ssize_t result, Py_ssize_t term, bint last,
) noexcept nogil:
    cdef double* totals = totals_of(nest, scratch, result)
    cdef Py_ssize_t since_flush = term % nest.blocks_between_flushes
    if term == 0:
        memset(totals, 0, 8 * wide_count(nest))
        if nest.contraction.operands[0].checked:
            memset(scratch + nest.buffers[0], 0, nest.layouts[0].buffer_bytes)  # for its padding
    multiply_block(nest, block, scratch, 1, since_flush > 0)
    if last or since_flush == nest.blocks_between_flushes - 1:
        kernels_for(nest.contraction.format, 0).add_wide(
            totals, scratch + nest.buffers[0], wide_count(nest)
        )
    if last and not nest.splits_sum:
        write_totals(nest, job, block, totals, scratch)


cdef Span results_of(const Nest* nest, int thread) noexcept nogil:
    cdef Py_ssize_t start = first_result_of(nest, thread)
    return Span(start, first_result_of(nest, thread + 1) - start)


cdef Py_ssize_t free_slices(const Nest* nest) noexcept nogil:
    """The most slices for each thread at which any thread may run any, in any order."""
    if nest.splits_sum or nest.sum_blocks == 1:
        return 0 if nest.splits_sum else PY_SSIZE_T_MAX
    cdef Py_ssize_t fewest = nest.result_blocks
    cdef int thread
    for thread in range(nest.threads):
        fewest = min(fewest, results_of(nest, thread).length)
    return fewest


cdef void run_slice(const Nest* nest, const Job* job, Slice slice) noexcept nogil:
    cdef Span results = Span(0, nest.result_blocks), terms = Span(0, nest.sum_blocks)
    if nest.splits_sum:
        terms = part_of(nest.sum_blocks, slice.owner, nest.threads)
    elif nest.threads > 1:
        results = results_of(nest, slice.owner)
    cdef Span steps = steps_in(slice, results.length, terms.length)
    cdef char* scratch = job.scratch + slice.thread * job.scratch_per_thread
    cdef const Route* route = &nest.route
    cdef double beta = job.beta.real if nest.contraction.accumulates else 0
    cdef Py_ssize_t step, result, term
    cdef bint last
    cdef bint prefetches = route.kernel < GEMM and (
        nest.tilings[0].ahead.lines or nest.tilings[nest.contraction.pairs - 1].ahead.lines
    )
    cdef Block block, following
    block.following = following.data

    for step in range(steps.start, steps.start + steps.length):
        result = results.start + (step // terms.length if terms.length > 1 else step)
        term = step % terms.length if terms.length > 1 else 0
        last = term == terms.length - 1
        locate(&block, nest, job, result, terms.start + term)
        if prefetches:
            locate(&following, nest, job, result + last, terms.start + (0 if last else term + 1))
        if route.output == WIDE:
            run_wide_block(nest, job, &block, scratch, result, term, last)
            continue
        multiply_block(nest, &block, scratch, job.alpha.real, 1 if term else beta)
        if route.output == BUFFERED and last:
            report(nest, job, transfer(nest, &block, 0, scratch + nest.buffers[0]))


cdef void join_split_sums(const Nest* nest, const Job* job) noexcept nogil:
    """Add up the threads' totals, always in the same order, and write them."""
    cdef Py_ssize_t result
    cdef double* totals
    cdef int thread
    cdef Block block
    for result in range(nest.result_blocks):
        totals = totals_of(nest, job.scratch, result)
        for thread in range(1, nest.threads):
            kernels_for(wide_format(nest.contraction.format), 0).add_wide(
                totals, <char*>totals + thread * job.scratch_per_thread, wide_count(nest)
            )
        locate(&block, nest, job, result, 0)
        write_totals(nest, job, &block, totals, job.scratch)
