cdef extern from "vector.h":
    const bint OPENMP "PB_OPENMP"

cpdef int get_num_threads() noexcept
