from .contraction cimport Contraction


cdef double lower(Contraction* contraction, step, dtype, list arrays, list dtypes) except -1
