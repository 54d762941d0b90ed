"""Writes sums that were added up in 64 bits to their array."""

from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memset

from .conversion cimport is_whole
from .copying cimport copy_box
from .kernel_set cimport FROM_FLOATS


cdef void scale_floating(
    double* target, const double* source, Py_ssize_t count, double real, double imaginary,
    bint adds,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double first, second
    if imaginary == 0:
        for i in range(count):
            target[i] = real * source[i] + (target[i] if adds else -0.0)
        return
    for i in range(0, count, 2):
        first = real * source[i] - imaginary * source[i + 1]
        second = real * source[i + 1] + imaginary * source[i]
        target[i] = first + (target[i] if adds else -0.0)
        target[i + 1] = second + (target[i + 1] if adds else -0.0)


cdef bint scale_into(
    double* target, const double* source, Py_ssize_t count, const Scalar* factor, bint whole,
    bint adds,
) noexcept nogil:
    """Return whether an integer may have wrapped."""
    if not whole:
        scale_floating(target, source, count, factor.real, factor.imaginary, adds)
        return False
    cdef uint64_t* sums = <uint64_t*>target
    cdef uint64_t term
    cdef bint wrapped = False
    cdef Py_ssize_t i
    for i in range(count):
        term = (<const uint64_t*>source)[i]
        wrapped |= fabs(factor.real * <int64_t>term) >= 2.0 ** 63
        sums[i] = factor.whole * term + (sums[i] if adds else 0)
    return wrapped


cdef bint finish_totals(
    Box* box, char* array, double* totals, Py_ssize_t count, bint keeps_real_part,
    const Scalar* alpha, const Scalar* beta, double* spare,
) noexcept nogil:
    """`box` copies `count` totals to the array. Unless NULL, alpha scales them and beta the array.

    Return whether an integer did not fit.
    """
    cdef Box back
    cdef Py_ssize_t i
    cdef bint whole = is_whole(box.source_format), misfit = False
    if whole and box.target_format.rule == FROM_FLOATS:
        for i in range(count):
            totals[i] = <double>(<int64_t*>totals)[i]
        whole, box.source_format.kind = False, b"f"
    if alpha != NULL and (alpha.real != 1 or alpha.imaginary != 0):
        misfit |= scale_into(totals, totals, count, alpha, whole, False)
    if keeps_real_part:
        for i in range(1, count, 2):
            totals[i] = 0
    if beta != NULL:
        back.rank, back.reads = box.rank, True
        back.target_format, back.source_format = box.source_format, box.target_format
        for i in range(box.rank):
            back.axes[i] = box.axes[i]
            back.axes[i].target, back.axes[i].source = box.axes[i].source, box.axes[i].target
        if whole:
            memset(spare, 0, 8 * count)  # its padding must not look like an overflow
        copy_box(&back, <char*>spare, array)
        misfit |= scale_into(totals, spare, count, beta, whole, True)
    return copy_box(box, array, <char*>totals) or misfit
