from .contraction cimport Contraction, Route


cdef int choose_route(Route* best, Contraction* contraction, Py_ssize_t scratch_limit) except -1
