from .steps cimport Runner


cdef Runner plan_with_temporaries(program, slots, alpha, beta)
