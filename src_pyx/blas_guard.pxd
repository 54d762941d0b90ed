cdef int hold_blas(int threads) except -1
cdef void release_blas(int threads) noexcept
