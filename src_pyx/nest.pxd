from libc.string cimport memset

from .blas cimport BlasMatrix
from .contraction cimport A, B, DIMENSIONS, MOST_AXES, MOST_OPERANDS, MOST_PAIRS, Contraction, Route
from .layout cimport Layout
from .tiling cimport Tiling
from .totals cimport Scalar


# The loops over the blocks of one contraction, ready to run on `threads` threads.
cdef struct Nest:
    Contraction contraction
    Route route
    Layout layouts[MOST_OPERANDS]
    Tiling tilings[MOST_PAIRS]
    BlasMatrix matrices[MOST_OPERANDS]

    int threads
    bint splits_sum  # each thread then takes a part of K, for every block of c
    Py_ssize_t result_blocks, sum_blocks, blocks_between_flushes
    int result_loops, loop_count  # the loops over c's blocks come first
    char loops[MOST_AXES]         # axes with several blocks, the fastest first
    Py_ssize_t counts[MOST_AXES]  # of blocks, by axis

    # Offsets in a thread's scratch memory
    Py_ssize_t held, totals, old_values
    Py_ssize_t buffers[MOST_OPERANDS]


cdef struct Block:
    char* data[MOST_OPERANDS]
    char** following  # the next block's data, if the tiles prefetch it
    Py_ssize_t extents[DIMENSIONS]
    Py_ssize_t sizes[MOST_AXES]
    Py_ssize_t positions[MOST_AXES]  # of the axes that are looped over


# What a thread's buffers hold, by operand.
cdef struct Held:
    Py_ssize_t numbers[MOST_OPERANDS]  # of the blocks, from 1
    char is_tiny[MOST_OPERANDS]


# The arguments of one call.
cdef struct Job:
    char** data  # by slot
    Scalar alpha, beta
    bint* overflowed  # set if a checked result did not hold a value
    char* scratch
    Py_ssize_t scratch_per_thread


cdef struct Span:
    Py_ssize_t start, length


cdef inline Span part_of(Py_ssize_t total, Py_ssize_t part, Py_ssize_t parts) noexcept nogil:
    """One of the even parts that `total` is cut into."""
    if parts == 1:
        return Span(0, total)
    cdef Py_ssize_t each = total // parts, extra = total % parts
    cdef Py_ssize_t before = (extra * part + parts - 1) // parts
    cdef Py_ssize_t after = (extra * (part + 1) + parts - 1) // parts
    return Span(each * part + before, each + after - before)


# One of the even slices of the blocks that `owner` has, run by `thread`.
cdef struct Slice:
    int owner, thread
    Py_ssize_t index, count


cdef inline Span steps_in(Slice slice, Py_ssize_t results, Py_ssize_t terms) noexcept nogil:
    """If there are enough results, a slice takes whole sums."""
    if results < slice.count:
        return part_of(results * terms, slice.index, slice.count)
    cdef Span own = part_of(results, slice.index, slice.count)
    return Span(own.start * terms, own.length * terms)


cdef inline Py_ssize_t wide_count(const Nest* nest) noexcept nogil:
    """The doubles in one block's totals."""
    return nest.layouts[0].buffer_bytes // nest.contraction.format.part_bytes


cdef inline void empty_buffers(const Nest* nest, char* scratch) noexcept nogil:
    if nest.route.packs[A] or nest.route.packs[B]:
        memset(scratch + nest.held, 0, sizeof(Held))


cdef Py_ssize_t free_slices(const Nest* nest) noexcept nogil
cdef void run_slice(const Nest* nest, const Job* job, Slice slice) noexcept nogil
cdef void join_split_sums(const Nest* nest, const Job* job) noexcept nogil
