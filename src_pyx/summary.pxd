from .nest cimport Nest
from .sweep cimport Sweep


cdef object summarise_nest(const Nest* nest)
cdef object summarise_sweep(const Sweep* sweep, step)
