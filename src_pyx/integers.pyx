"""Fits a contraction of integers to the kernels that sum it exactly."""

from .contraction cimport operand_count
from .conversion cimport is_whole, native
from .grouping cimport route_in_groups


cdef bint multiplies_bytes(const Contraction* contraction) noexcept nogil:
    cdef int operand
    for operand in range(1, operand_count(contraction)):
        if contraction.operands[operand].format.part_bytes != 1:
            return False
    return True


cdef int route_exactly(Route* route, Contraction* contraction, Py_ssize_t scratch_limit) except -1:
    """Choose a route. Bytes are summed in integers, whatever the call's dtype."""
    cdef bint of_bytes = multiplies_bytes(contraction)
    if of_bytes and contraction.format.parts == 2:
        contraction.format.part_bytes, of_bytes = 8, False  # which holds any such sum
    elif of_bytes:
        contraction.format = native(b"i", 4, 1)
    if is_whole(contraction.format):
        contraction.unusual_scalars = contraction.scales or contraction.accumulates
    return route_in_groups(route, contraction, of_bytes, scratch_limit)
