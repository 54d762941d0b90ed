from .steps cimport Runner


cdef Runner plan_steps(steps, dtype, list layouts, alpha, beta)
