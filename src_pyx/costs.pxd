from .contraction cimport Contraction, Route
from .layout cimport Layout


cdef void choose_tile(Route* route, const Contraction* contraction) noexcept nogil
cdef void choose_repeats(Route* route, const Contraction* contraction) noexcept nogil
cdef double estimate_cycles(
    const Route* route, const Contraction* contraction, const Layout* layouts
) noexcept nogil
