from .contraction cimport Contraction, Route
from .tiling cimport Tiling


cdef void plan_prefetch(
    Tiling* tiling, const Contraction* contraction, const Route* route, double footprint
) noexcept nogil
