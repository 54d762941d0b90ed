"""Converts runs of elements between dtypes and byte orders, at any alignment."""

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

cnp.import_array()

cdef extern from *:
    uint16_t reverse_2 "__builtin_bswap16"(uint16_t) nogil
    uint32_t reverse_4 "__builtin_bswap32"(uint32_t) nogil
    uint64_t reverse_8 "__builtin_bswap64"(uint64_t) nogil

ctypedef fused Bits:
    uint16_t
    uint32_t
    uint64_t

ctypedef fused Source:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused Target:
    float
    double

cdef enum:
    STAGED = 256  # numbers held on the stack while their bytes are reversed

cdef struct Run:
    char* target
    Py_ssize_t target_next
    const char* source
    Py_ssize_t source_next
    Py_ssize_t count


cdef Format format_of(cnp.dtype dtype) noexcept:
    cdef int parts = 2 if dtype.kind == b"c" else 1
    cdef char kind = b"f" if parts == 2 else dtype.kind
    return Format(kind, dtype.itemsize // parts, parts, not cnp.PyArray_ISNBO(dtype.byteorder))


cdef void reverse_as(Run run, Bits bits) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(run.count):
        memcpy(&bits, run.source + i * run.source_next, sizeof(Bits))
        if Bits is uint16_t:
            bits = reverse_2(bits)
        elif Bits is uint32_t:
            bits = reverse_4(bits)
        else:
            bits = reverse_8(bits)
        memcpy(run.target + i * run.target_next, &bits, sizeof(Bits))


cdef void reverse_bytes(Run run, int size) noexcept nogil:
    if size == 2:
        reverse_as(run, <uint16_t>0)
    elif size == 4:
        reverse_as(run, <uint32_t>0)
    else:
        reverse_as(run, <uint64_t>0)


cdef inline void cast_loop(Run run, Source value, Target cast) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(run.count):
        memcpy(&value, run.source + i * run.source_next, sizeof(Source))
        cast = <Target>value
        memcpy(run.target + i * run.target_next, &cast, sizeof(Target))


cdef void cast_as(Run run, Source value, Target cast) noexcept nogil:
    if run.source_next == sizeof(Source) and run.target_next == sizeof(Target):
        # The compiler vectorises the loop once its steps are constants.
        cast_loop(
            Run(run.target, sizeof(Target), run.source, sizeof(Source), run.count), value, cast
        )
    else:
        cast_loop(run, value, cast)


cdef void cast_to(Run run, Format source, Target cast) noexcept nogil:
    cdef int size = source.part_bytes
    cdef Py_ssize_t i
    if source.kind == b"f":
        if size == 4:
            cast_as(run, <float>0, cast)
        else:
            cast_as(run, <double>0, cast)
    elif source.kind == b"b":
        for i in range(run.count):
            cast = run.source[i * run.source_next] != 0
            memcpy(run.target + i * run.target_next, &cast, sizeof(Target))
    elif source.kind == b"i":
        if size == 1:
            cast_as(run, <int8_t>0, cast)
        elif size == 2:
            cast_as(run, <int16_t>0, cast)
        elif size == 4:
            cast_as(run, <int32_t>0, cast)
        else:
            cast_as(run, <int64_t>0, cast)
    elif size == 1:
        cast_as(run, <uint8_t>0, cast)
    elif size == 2:
        cast_as(run, <uint16_t>0, cast)
    elif size == 4:
        cast_as(run, <uint32_t>0, cast)
    else:
        cast_as(run, <uint64_t>0, cast)


cdef void cast_native(Run run, Format target, Format source) noexcept nogil:
    if target.part_bytes == 4:
        cast_to(run, source, <float>0)
    else:
        cast_to(run, source, <double>0)


cdef void convert_numbers(Run run, Format target, Format source) noexcept nogil:
    cdef double staged[STAGED]
    cdef Run into, out_of
    if not source.swapped and not target.swapped:
        cast_native(run, target, source)
        return
    cdef int size = source.part_bytes if source.swapped else target.part_bytes
    if source.kind == target.kind and source.part_bytes == target.part_bytes:
        reverse_bytes(run, size)
        return
    while run.count > 0:
        into = Run(<char*>staged, size, run.source, run.source_next, min(run.count, STAGED))
        out_of = Run(run.target, run.target_next, <char*>staged, size, into.count)
        if source.swapped:
            reverse_bytes(into, size)
            cast_native(out_of, target, source)
        else:
            cast_native(into, target, source)
            reverse_bytes(out_of, size)
        run.source += STAGED * run.source_next
        run.target += STAGED * run.target_next
        run.count -= STAGED


cdef void convert_elements(
    char* target, Py_ssize_t target_next, Format target_format,
    const char* source, Py_ssize_t source_next, Format source_format, Py_ssize_t count,
) noexcept nogil:
    """Convert to a floating format; a real one takes the real part. At most one side is swapped."""
    cdef Run run = Run(target, target_next, source, source_next, count)
    cdef double zero = 0
    if (
        target_format.parts == source_format.parts == 2
        and target_next == element_bytes(target_format)
        and source_next == element_bytes(source_format)
    ):
        run = Run(target, target_next // 2, source, source_next // 2, 2 * count)
        convert_numbers(run, target_format, source_format)
        return
    convert_numbers(run, target_format, source_format)
    if target_format.parts == 2:
        run.target += target_format.part_bytes
        if source_format.parts == 2:
            run.source += source_format.part_bytes
        else:
            run.source, run.source_next = <char*>&zero, 0
            source_format = Format(b"f", 8, 1, False)
        convert_numbers(run, target_format, source_format)
