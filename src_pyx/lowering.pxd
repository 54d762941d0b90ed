from .contraction cimport Contraction
from .sweep cimport Sweep


cdef double lower_contract(
    Contraction* contraction, step, dtype, list layouts, alpha, beta
) except -1
cdef double lower_map_reduce(Sweep* sweep, step, dtype, list layouts) except -1
