from .conversion cimport Format

cdef enum:
    MOST_BOX_AXES = 32  # of length 2 or more, in a block that fits the scratch memory

cdef struct BoxAxis:
    Py_ssize_t size, target, source


# A strided copy. The first axes are walked first.
cdef struct Box:
    int rank
    BoxAxis axes[MOST_BOX_AXES]
    Format target_format, source_format
    bint reads  # the target has the working format; otherwise the source has


cdef void append_axis(
    Box* box, Py_ssize_t size, Py_ssize_t target, Py_ssize_t source
) noexcept nogil
cdef double copy_cycles(Box* box) noexcept nogil
cdef bint copy_box(Box* box, char* target, const char* source) noexcept nogil
