from .dispatch cimport Operation, Request, dispatch


cdef bint checked_truth(flag, str name) except -1
cdef object checked_dtype(dtype)
cdef tuple one_each(values, str name, Operation operation)
cdef object needed(needs, Operation operation)
cdef object whole(count, str name)
cdef tuple integers(values, str name)
cdef object backward(Request wanted, result_type, tuple operands, out, alpha, beta)


cdef inline bint truth(flag, str name) except -1:
    return flag is True or flag is not False and checked_truth(flag, name)


cdef inline object as_dtype(dtype):
    return None if dtype is None else checked_dtype(dtype)


cdef inline object forward(Request wanted, tuple operands, out, alpha, beta):
    cdef tuple outs = wanted.operation.no_outs if out is None else (out,)
    return dispatch(wanted, operands, outs, alpha, beta)[0]
