from .contraction cimport Contraction, Route


cdef int route_exactly(Route* route, Contraction* contraction, Py_ssize_t scratch_limit) except -1
