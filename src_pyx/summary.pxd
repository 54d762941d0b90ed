from .nest cimport Nest


cdef object summarise(const Nest* nest)
