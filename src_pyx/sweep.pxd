from .contraction cimport MOST_ARRAYS, MOST_AXES, Axis, Operand
from .conversion cimport Format
from .kernel_set cimport FormulaKernel, KernelSet
from .nest cimport Job, Slice

cdef enum:
    MOST_REGISTERS = 96

# How a block gets between an array and a register.
cdef enum Access:
    IN_PLACE  # the register is the array's own memory
    HALVES    # the same, in a half type that the formulas convert as they go
    STREAMED  # an output that its formula writes past the caches, besides its register
    COPIED
    CONSTANT  # an input with one value for the whole block: the register is a few equal vectors
    SUMMED    # an output whose totals are written as soon as their last block is in
    SHARED    # one for which each thread keeps all totals, to be added up at the end


cdef struct Stream:
    Operand operand
    Access access
    int register
    bint keeps_real_part, accumulates
    bint spans_sums         # SUMMED over the inner loops, rather than within one block
    Py_ssize_t totals       # an offset in a thread's scratch memory
    Py_ssize_t block_totals, kept_blocks
    Py_ssize_t next_block   # bytes to the block after this one
    Py_ssize_t next_row     # and from row to row within a block
    bint needs_rows         # to be used in place: they do not follow each other


cdef struct Instruction:
    FormulaKernel kernel, on_halves  # the second may be NULL
    int count
    int sources[3]
    int target, second  # the same, unless it gives both slopes
    int streamed  # an output, or -1
    bint is_costly
    int prefetches[2]  # streams, or -1
    double parameters[2]


# A map_reduce step, ready to run block by block. Its first registers are its inputs.
cdef struct Sweep:
    Format format
    const KernelSet* kernels
    int rank, inputs, stream_count, instruction_count, register_count
    Axis axes[MOST_AXES]  # smallest strides first
    Stream streams[MOST_ARRAYS]
    Instruction instructions[MOST_REGISTERS]
    bint constant[MOST_REGISTERS]
    double cycles

    Py_ssize_t blocks[MOST_AXES]
    Py_ssize_t counts[MOST_AXES]
    int row_rank  # formulas run along so many axes at once, and over the others row by row
    char loops[MOST_AXES]  # axes with several blocks, the fastest first
    int loop_count
    Py_ssize_t sum_blocks, outer_blocks  # threads share the outer ones
    bint is_direct  # no buffer changes from block to block, so one call takes them as its rows
    int threads
    Py_ssize_t buffers, buffer_bytes  # in a thread's scratch memory: a buffer for each register


cdef Py_ssize_t free_sweep_slices(const Sweep* sweep) noexcept nogil
cdef void run_sweep_slice(const Sweep* sweep, const Job* job, Slice slice) noexcept nogil
