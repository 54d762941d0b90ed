cimport numpy as cnp

from .kernel_set cimport BFLOAT, SATURATES, Format, Rows, Run


cdef inline int element_bytes(Format format) noexcept nogil:
    return format.part_bytes * format.parts


cdef inline bint is_whole(Format format) noexcept nogil:
    return format.kind != b"f" and format.kind != BFLOAT


cdef inline bint same_format(Format a, Format b) noexcept nogil:
    return (
        a.kind == b.kind and a.part_bytes == b.part_bytes and a.parts == b.parts
        and a.swapped == b.swapped
    )


cdef inline Format native(char kind, int part_bytes, int parts) noexcept nogil:
    return Format(kind, part_bytes, parts, False, SATURATES, 1, 1, 0)


cdef inline Format wide_format(Format working) noexcept nogil:
    """Of the totals that sums in this format are added to."""
    return native(working.kind, 8, working.parts)


cdef Format format_of(cnp.dtype dtype) noexcept
cdef bint convert_elements(
    Run run, Rows rows, Format target, Format source, bint reads
) noexcept nogil
