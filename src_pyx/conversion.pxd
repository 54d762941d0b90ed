cimport numpy as cnp

# How an array stores its elements.
cdef struct Format:
    char kind  # of one part, as in NumPy: b, i, u or f
    int part_bytes
    int parts  # 2 for complex
    bint swapped


cdef inline int element_bytes(Format format) noexcept nogil:
    return format.part_bytes * format.parts


cdef inline bint same_format(Format a, Format b) noexcept nogil:
    return (
        a.kind == b.kind and a.part_bytes == b.part_bytes and a.parts == b.parts
        and a.swapped == b.swapped
    )


cdef Format format_of(cnp.dtype dtype) noexcept

cdef void convert_elements(
    char* target, Py_ssize_t target_next, Format target_format,
    const char* source, Py_ssize_t source_next, Format source_format, Py_ssize_t count,
) noexcept nogil
