from libc.stdint cimport uint64_t

from .copying cimport Box


cdef struct Scalar:
    double real, imaginary
    uint64_t whole  # an integer's last 64 bits


cdef bint finish_totals(
    Box* box, char* array, double* totals, Py_ssize_t count, bint keeps_real_part,
    const Scalar* alpha, const Scalar* beta, double* spare,
) noexcept nogil
