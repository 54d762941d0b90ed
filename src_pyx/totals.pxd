from .copying cimport Box


cdef void scale_into(
    double* target, const double* source, Py_ssize_t count, double real, double imaginary,
    bint adds,
) noexcept nogil

cdef void finish_totals(
    Box* box, char* array, double* totals, Py_ssize_t count, bint keeps_real_part,
    const double* beta, double* spare,
) noexcept nogil
