cdef class Conjugate:
    cdef readonly object array
    cdef readonly bint conjugated  # false after conjugating twice
