"""Runs one contraction block by block: pack, multiply, and write back."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memset

from .blas cimport multiply_with_blas
from .contraction cimport BUFFERED, DIRECT, WIDE, Axis, operand_count, side_of
from .conversion cimport wide_format
from .copying cimport Box
from .isa cimport kernels_for
from .kernel_set cimport GEMM
from .layout cimport describe_copy
from .packing cimport packed, transfer
from .tiling cimport multiply_with_tiles
from .totals cimport Scalar, finish_totals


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


cdef inline void report(const Nest* nest, const Job* job, bint misfit) noexcept nogil:
    if misfit and nest.contraction.operands[0].checked:
        job.overflowed[0] = True


cdef inline void multiply_block(
    const Nest* nest, const Block* block, char* scratch, double alpha, double beta
) noexcept nogil:
    cdef const Route* route = &nest.route
    cdef char* blocks[MOST_OPERANDS]
    cdef int operand, pair
    cdef bint is_tiny = False
    blocks[0] = block.data[0] if route.output == DIRECT else scratch + nest.buffers[0]
    for operand in range(1, operand_count(&nest.contraction)):
        blocks[operand] = block.data[operand]
        if route.packs[side_of(operand)]:
            blocks[operand] = packed(nest, block, operand, scratch)
            is_tiny |= (<Held*>(scratch + nest.held)).is_tiny[operand]
    for pair in range(nest.contraction.pairs):
        if route.kernel < GEMM:
            multiply_with_tiles(
                nest.tilings + pair, block.extents, alpha, beta, blocks, block.following, is_tiny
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
