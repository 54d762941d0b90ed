from .conversion cimport Format
from .kernel_set cimport Move, Mover

cdef enum:
    MOST_BOX_AXES = 32  # of length 2 or more, in a block that fits the scratch memory
    MOST_CHAINED = 6    # likewise, in a side of a piece

cdef struct BoxAxis:
    Py_ssize_t size, target, source


# A strided copy. The first axes are walked first.
cdef struct Box:
    int rank
    BoxAxis axes[MOST_BOX_AXES]
    Format target_format, source_format
    bint reads  # the target has the working format; otherwise the source has


# Axes that continue each other in the target, or in the source: one side of a transposed piece.
cdef struct Chain:
    int rank
    int axes[MOST_CHAINED]
    Py_ssize_t length


# A box is copied in pieces (elements, rows or matrices), by one call for each run of pieces.
cdef struct Method:
    Mover mover  # NULL to convert elements
    Move move
    Py_ssize_t piece[MOST_BOX_AXES]
    int run
    bint transposes      # by its mover, or else by way of the stack
    Chain written, read  # if so
    double piece_cycles


cdef void append_axis(
    Box* box, Py_ssize_t size, Py_ssize_t target, Py_ssize_t source
) noexcept nogil
cdef double copy_cycles(Box* box) noexcept nogil
cdef void plan_copy(Method* method, Box* box) noexcept nogil
cdef bint run_copy(
    const Method* method, const Box* box, char* target, const char* source
) noexcept nogil
cdef bint copy_box(Box* box, char* target, const char* source) noexcept nogil
