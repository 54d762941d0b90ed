from .contraction cimport DIMENSIONS, Contraction, Route
from .conversion cimport Format
from .copying cimport MOST_BOX_AXES, Box


# One operand's block as the kernel sees it: in its array, or packed into a buffer.
cdef struct Layout:
    Py_ssize_t strides[DIMENSIONS]
    Py_ssize_t buffer_bytes  # 0 unless packed
    int rank                 # of the axes that the copy walks
    # Unless 0, a tile's columns of b are packed together: this many places of `panel_axis`.
    Py_ssize_t panel, panel_bytes
    int panel_axis
    char axes[MOST_BOX_AXES]
    Py_ssize_t buffer_strides[MOST_BOX_AXES]


cdef void form_chains(Route* route, const Contraction* contraction) noexcept nogil
cdef void lay_out(
    Layout* layout, const Contraction* contraction, const Route* route, int operand
) noexcept nogil
cdef void describe_copy(
    Box* box, const Layout* layout, const Contraction* contraction, int operand,
    const Py_ssize_t* sizes, Format buffer_format, bint into_buffer,
) noexcept nogil
