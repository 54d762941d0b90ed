"""Converts runs of elements between an array's format and a working one, at any alignment."""

from libc.math cimport fabs
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .isa cimport kernels_for
from .kernel_set cimport row_of

cnp.import_array()

cdef extern from *:
    uint16_t reverse_2 "__builtin_bswap16"(uint16_t) nogil
    uint32_t reverse_4 "__builtin_bswap32"(uint32_t) nogil
    uint64_t reverse_8 "__builtin_bswap64"(uint64_t) nogil

ctypedef fused Bits:
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    STAGED = 256  # numbers held on the stack between two steps of a conversion

cdef union Single:
    float value
    uint32_t bits


cdef Format format_of(cnp.dtype dtype) noexcept:
    cdef int parts = 2 if dtype.kind == b"c" else 1
    cdef char kind = b"f" if parts == 2 else dtype.kind
    cdef Format format = native(kind, dtype.itemsize // parts, parts)
    format.swapped = not cnp.PyArray_ISNBO(dtype.byteorder)
    return format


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


cdef void round_to_odd(Run run) noexcept nogil:
    """float64 to float32, with an odd last bit if inexact: a second rounding then acts as one."""
    cdef Py_ssize_t i
    cdef double value
    cdef Single single
    for i in range(run.count):
        memcpy(&value, run.source + i * run.source_next, 8)
        single.value = <float>value
        if single.value != value:
            single.bits = single.bits - (fabs(single.value) > fabs(value)) | 1
        (<uint32_t*>run.target)[i] = single.bits


cdef bint convert_numbers(
    Run run, Rows rows, Format stored, Format working, bint reads
) noexcept nogil:
    """What the kernels cannot cast goes in two steps, by way of the format `between`."""
    cdef Format between = stored
    if stored.swapped:
        between.swapped = False
    elif stored.part_bytes == 2 and not is_whole(stored) and (
        is_whole(working) or working.part_bytes == 8
    ):
        between = native(b"f", 4, 1)
    elif reads:
        kernels_for(working, run.count).read(&run, &rows, &stored)
        return False
    else:
        return kernels_for(working, run.count).write(&run, &rows, &stored, working.kind != b"u")
    cdef bint misfit = False
    cdef Py_ssize_t row
    for row in range(rows.count):
        misfit |= convert_by_way_of(between, row_of(run, rows, row), stored, working, reads)
    return misfit


cdef bint convert_by_way_of(
    Format between, Run run, Format stored, Format working, bint reads
) noexcept nogil:
    cdef Rows one = Rows(1, 0, 0)
    cdef double staged[STAGED]
    cdef Run into, out_of
    cdef int size = between.part_bytes
    cdef bint misfit = False
    while run.count > 0:
        into = Run(<char*>staged, size, run.source, run.source_next, min(run.count, STAGED))
        out_of = Run(run.target, run.target_next, <char*>staged, size, into.count)
        if not reads and (stored.swapped or is_whole(working)):
            misfit |= convert_numbers(into, one, between, working, False)
        elif not reads:
            round_to_odd(into)
        if stored.swapped:
            reverse_bytes(into if reads else out_of, size)
        else:
            convert_numbers(into if reads else out_of, one, stored, between, reads)
        if reads:
            convert_numbers(out_of, one, between, working, True)
        run.source += STAGED * run.source_next
        run.target += STAGED * run.target_next
        run.count -= STAGED
    return misfit


cdef bint convert_elements(
    Run run, Rows rows, Format target, Format source, bint reads
) noexcept nogil:
    """If it `reads`, the target has the working format, and otherwise the source has.

    A real target takes the real part. Return whether an integer had to saturate.
    """
    cdef Format stored = source if reads else target, working = target if reads else source
    cdef double zero = 0
    if (
        target.parts == source.parts == 2
        and run.target_next == element_bytes(target) and run.source_next == element_bytes(source)
    ):
        run = Run(run.target, target.part_bytes, run.source, source.part_bytes, 2 * run.count)
        return convert_numbers(run, rows, stored, working, reads)
    cdef bint misfit = convert_numbers(run, rows, stored, working, reads)
    if target.parts == 2:
        run.target += target.part_bytes
        if source.parts == 2:
            run.source += source.part_bytes
            convert_numbers(run, rows, stored, working, reads)
        else:
            run.source, run.source_next, rows.source = <char*>&zero, 0, 0
            convert_numbers(run, rows, target, native(b"f", 8, 1), False)
    return misfit
