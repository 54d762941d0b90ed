from .contraction cimport Contraction, Route


cdef void choose_blocks(Route* route, const Contraction* contraction) noexcept nogil
cdef bint shares_b(const Route* route, const Contraction* contraction) noexcept nogil
cdef bint has_large_items(const Route* route) noexcept nogil
cdef bint sum_is_long(const Route* route, const Contraction* contraction) noexcept nogil
cdef Py_ssize_t blocks_between_flushes(
    const Route* route, const Contraction* contraction
) noexcept nogil
cdef Py_ssize_t count_blocks(
    const Route* route, const Contraction* contraction, bint summed
) noexcept nogil
cdef Py_ssize_t tile_extent(
    const Route* route, const Contraction* contraction, int dimension
) noexcept nogil
cdef void fit_scratch(Route* route, const Contraction* contraction, Py_ssize_t limit) noexcept nogil
cdef bint share_among(Route* route, const Contraction* contraction, int threads) noexcept nogil
