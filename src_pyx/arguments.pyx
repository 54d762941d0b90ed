"""What the entry points share: options made hashable, and results given names."""

import operator

import numpy as np


cdef bint checked_truth(flag, str name) except -1:
    if not isinstance(flag, (int, np.integer, np.bool_)):
        raise TypeError(f"{name} is of type {type(flag).__name__}; expected a bool")
    return flag


cdef object checked_dtype(dtype):
    try:
        return np.dtype(dtype)
    except TypeError as error:
        raise TypeError(f"out_dtype is {dtype!r}; expected a dtype") from error


cdef object whole(count, str name):
    if type(count) is int:
        return count
    try:
        return operator.index(count)
    except TypeError as error:
        raise TypeError(f"{name} is of type {type(count).__name__}; expected an integer") from error


cdef tuple integers(values, str name):
    if not np.iterable(values):
        return (whole(values, name),)
    return tuple([whole(value, f"an entry of {name}") for value in values])


cdef tuple one_each(values, str name, Operation operation):
    names = operation.result_names
    expected = names if len(names) < 6 else f"the {len(names)} results"
    if not isinstance(values, (tuple, list)):
        raise TypeError(
            f"{name} is of type {type(values).__name__}; expected a tuple with an entry for "
            f"each of {expected}"
        )
    if len(values) != len(names):
        raise ValueError(f"{name} has {len(values)} entries; expected one for each of {expected}")
    return tuple(values)


cdef object needed(needs, Operation operation):
    """A tuple of bools, or None if all results are needed."""
    cdef tuple flags = one_each(needs, "needs", operation)
    for flag in flags:
        if flag is not True:
            return tuple([truth(flag, "an entry of needs") for flag in flags])
    return None


cdef object backward(Request wanted, result_type, tuple operands, out, alpha, beta):
    cdef Operation operation = wanted.operation
    cdef tuple outs = operation.no_outs if out is None else one_each(out, "out", operation)
    return tuple.__new__(result_type, dispatch(wanted, operands, outs, alpha, beta))
