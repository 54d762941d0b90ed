# A contraction as the CPU sees it, and the route that runs it. Every stride is in bytes.

from .conversion cimport Format
from .kernel_set cimport Kernel, KernelSet

cdef enum:
    MOST_AXES = 64  # of length 2 or more: with more, no product would ever finish
    MOST_PAIRS = 2
    MOST_OPERANDS = 5  # c, then a and b of each pair
    MOST_ARRAYS = 13   # in a step of any kind

ctypedef int Side
cdef enum:
    C
    A
    B

# An axis has one of the first four as its role. A kernel call spans all five dimensions.
ctypedef int Dimension
cdef enum:
    BATCH
    M
    N
    K
    K2
    DIMENSIONS
    OUTSIDE  # an axis that only the loop over blocks walks

cdef enum Output:
    DIRECT    # the kernel writes c itself
    BUFFERED  # it writes a buffer, which is then copied to c
    WIDE      # its partial sums are added up in double precision, then scaled and copied to c


cdef struct Axis:
    Py_ssize_t size
    Dimension role
    Py_ssize_t strides[MOST_ARRAYS]


cdef struct Operand:
    int slot  # its place among the arrays of a call
    Format format
    Format terms  # of its groups, if it has any: `format` is the kernels' where they are alike
    bint aligned, conjugated
    bint shared  # an output that is also an input, element for element
    bint checked  # an output that must hold each value


# c = alpha * (sum over pairs and K axes of a * b) + beta * c
cdef struct Contraction:
    Format format  # of the arithmetic
    int pairs, rank
    int ragged_axis, last_members  # an axis of groups whose last has fewer terms, or -1
    bint conjugates_alpha
    bint keeps_real_part
    bint scales           # alpha is not 1
    bint accumulates      # beta is not 0
    bint unusual_scalars  # alpha or beta is not one that the kernels can apply
    Operand operands[MOST_OPERANDS]
    Axis axes[MOST_AXES]  # smallest strides first


# A kernel dimension is a chain of axes that acts as one: each axis continues where the one
# before it ends, either in the array or because that side is packed into a buffer.
cdef struct Route:
    Kernel kernel
    const KernelSet* kernels
    bint packs[3]  # by side
    bint widens    # the kernel reads b in its own narrow format
    Output output
    int rows, columns  # of the register tile
    Dimension repeats  # the dimension that one kernel call walks
    double cycles
    Py_ssize_t totals[DIMENSIONS]
    Py_ssize_t extents[DIMENSIONS]  # of a whole block
    int chain_lengths[DIMENSIONS]
    char chains[DIMENSIONS][MOST_AXES]
    char dimensions[MOST_AXES]
    Py_ssize_t blocks[MOST_AXES]


cdef inline Side side_of(int operand) noexcept nogil:
    return C if operand == 0 else A if operand % 2 else B


cdef inline int operand_count(const Contraction* contraction) noexcept nogil:
    return 1 + 2 * contraction.pairs


cdef inline bint pairs_bfloats(const Contraction* contraction) noexcept nogil:
    return contraction.format.group > 1 and contraction.format.kind == b"f"


cdef inline bint spans(Side side, Dimension role) noexcept nogil:
    """Whether an operand on this side has the axes of this role."""
    return role != (K if side == C else N if side == A else M)


cdef inline Py_ssize_t ceiling(Py_ssize_t size, Py_ssize_t piece) noexcept nogil:
    return 1 if size <= piece else (size - 1) // piece + 1


cdef inline Py_ssize_t even_piece(Py_ssize_t size, Py_ssize_t most) noexcept nogil:
    """The shortest piece that needs no more of them than pieces of `most` would."""
    return ceiling(size, ceiling(size, most)) if size > most else size


cdef inline Py_ssize_t magnitude(Py_ssize_t stride) noexcept nogil:
    return -stride if stride < 0 else stride


cdef inline size_t distance(Py_ssize_t stride) noexcept nogil:
    """Orders strides by size, with 0 last."""
    return <size_t>magnitude(stride) - 1
