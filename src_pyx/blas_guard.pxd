cdef int BLAS_VECTOR_BYTES  # at most

cdef int hold_blas(int threads) except -1
cdef void release_blas(int threads) noexcept
