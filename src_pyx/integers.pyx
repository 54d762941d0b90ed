"""Fits a contraction of integers to the kernels that sum it exactly."""

from .contraction cimport K, Axis, operand_count
from .conversion cimport is_whole, native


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


cdef void pair_terms(Contraction* contraction) noexcept nogil:
    """Take two terms as one element: one instruction multiplies and adds both."""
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
            return


cdef void use_integer_kernels(Contraction* contraction) noexcept nogil:
    contraction.odd_axis = -1
    if multiplies_bytes(contraction):
        if contraction.format.parts == 2:
            contraction.format.part_bytes = 8  # which holds any such sum
            return
        contraction.format = native(b"i", 4, 1)
        pair_terms(contraction)
    if is_whole(contraction.format):
        contraction.unusual_scalars = contraction.scales or contraction.accumulates
