"""Writes sums that were added up in double precision to their array."""

from .copying cimport copy_box
from .isa cimport kernels_for


cdef void scale_into(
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


cdef void finish_totals(
    Box* box, char* array, double* totals, Py_ssize_t count, bint keeps_real_part,
    const double* beta, double* spare,
) noexcept nogil:
    """`box` copies `count` totals to the array. Unless NULL, beta scales what is there."""
    cdef Box back
    cdef Py_ssize_t i
    if keeps_real_part:
        for i in range(1, count, 2):
            totals[i] = 0
    if beta != NULL:
        back.rank = box.rank
        back.target_format, back.source_format = box.source_format, box.target_format
        for i in range(box.rank):
            back.axes[i] = box.axes[i]
            back.axes[i].target, back.axes[i].source = box.axes[i].source, box.axes[i].target
        copy_box(&back, <char*>spare, array, kernels_for(8, 0))
        scale_into(totals, spare, count, beta[0], beta[1], True)
    copy_box(box, array, <char*>totals, kernels_for(8, 0))
