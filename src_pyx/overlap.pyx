"""Finds `out` arrays that share memory with an operand, with each other or with themselves."""

import numpy as np

cnp.import_array()

cdef object SEARCH_LIMIT = 1000  # steps of NumPy's exact test; past it, an overlap is assumed


cdef struct Bounds:
    char* low
    char* high


cdef Bounds bounds_of(cnp.ndarray array) noexcept:
    cdef Bounds bounds = Bounds(cnp.PyArray_BYTES(array), cnp.PyArray_BYTES(array))
    cdef Py_ssize_t reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_DIM(array, axis) == 0:
            return Bounds(NULL, NULL)
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        if reach < 0:
            bounds.low += reach
        else:
            bounds.high += reach
    bounds.high += cnp.PyArray_ITEMSIZE(array)
    return bounds


cdef inline bint meets(Bounds bounds, array) noexcept:
    if array is None:
        return False
    cdef Bounds other = bounds_of(<cnp.ndarray>array)
    return bounds.low < other.high and other.low < bounds.high


cdef bint is_identical(cnp.ndarray a, cnp.ndarray b) except -1:
    return a is b or (
        cnp.PyArray_BYTES(a) == cnp.PyArray_BYTES(b)
        and cnp.PyArray_ITEMSIZE(a) == cnp.PyArray_ITEMSIZE(b)
        and cnp.PyArray_SAMESHAPE(a, b)
        and (<object>a).strides == (<object>b).strides
    )


cpdef Py_ssize_t outs_on_operands(tuple operands, tuple outs) except -1:
    """A bit for each out that may overlap an operand, and a higher one unless it is that operand.

    Outs that overlap each other are refused.
    """
    cdef Py_ssize_t found = 0, i, j
    cdef Bounds bounds
    for i in range(len(outs)):
        out = outs[i]
        if out is None:
            continue
        bounds = bounds_of(<cnp.ndarray>out)
        for j in range(i):
            if meets(bounds, outs[j]) and np.shares_memory(out, outs[j]):
                raise ValueError(f"out[{j}] and out[{i}] overlap; expected separate arrays")
        for operand in operands:
            if not meets(bounds, operand):
                continue
            if is_identical(<cnp.ndarray>out, <cnp.ndarray>operand):
                found |= <Py_ssize_t>1 << i
            elif np.may_share_memory(out, operand, SEARCH_LIMIT):
                found |= <Py_ssize_t>(1 | NOT_IDENTICAL) << i
    return found


cdef bint overlaps_itself(cnp.ndarray array) except -1:
    if cnp.PyArray_ISONESEGMENT(array):
        return False
    # Two elements that overlap differ first on some axis. Shifted so that the lower index
    # there is 0, they lie in the first slice and in the rest.
    while array.ndim:
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
