from .contraction cimport Contraction, Route


cdef int route_in_groups(
    Route* route, Contraction* contraction, bint of_bytes, Py_ssize_t scratch_limit
) except -1
