"""Fits a contraction of integers to the kernels that sum it exactly."""

from .contraction cimport K, Axis, operand_count
from .conversion cimport is_whole, native
from .routing cimport choose_route


cdef bint multiplies_bytes(const Contraction* contraction) noexcept nogil:
    cdef int operand
    for operand in range(1, operand_count(contraction)):
        if contraction.operands[operand].format.part_bytes != 1:
            return False
    return True


cdef bint can_pair(const Contraction* contraction, const Axis* axis) noexcept nogil:
    cdef int operand
    for operand in range(1, operand_count(contraction)):
        if axis.strides[operand] == 0:
            return False
    return axis.role == K and axis.size > 2


cdef bint pair_terms(Contraction* contraction) noexcept nogil:
    """Take two terms as one element, if possible: one instruction multiplies and adds both."""
    cdef int index, operand
    cdef Axis* axis
    for index in range(contraction.rank):
        axis = contraction.axes + index
        if can_pair(contraction, axis):
            contraction.odd_axis = index if axis.size % 2 else -1
            axis.size -= axis.size // 2
            for operand in range(1, operand_count(contraction)):
                contraction.operands[operand].format.gap = axis.strides[operand]
                axis.strides[operand] *= 2
            contraction.format.gap = 2
            return True
    return False


cdef int route_exactly(Route* route, Contraction* contraction, Py_ssize_t scratch_limit) except -1:
    """Like choose_route, but bytes are summed in integers, in pairs where packing them repays."""
    cdef bint of_bytes = multiplies_bytes(contraction)
    contraction.odd_axis = -1
    if of_bytes and contraction.format.parts == 2:
        contraction.format.part_bytes = 8  # which holds any such sum
    elif of_bytes:
        contraction.format = native(b"i", 4, 1)
    if not is_whole(contraction.format):
        return choose_route(route, contraction, scratch_limit)

    contraction.unusual_scalars = contraction.scales or contraction.accumulates
    cdef Contraction paired = contraction[0]
    cdef Route other
    choose_route(route, contraction, scratch_limit)
    if of_bytes and pair_terms(&paired):
        choose_route(&other, &paired, scratch_limit)
        if other.cycles < route.cycles:
            route[0], contraction[0] = other, paired
    return 0
