"""Takes two or four narrow terms as one element, where one instruction multiplies and adds them."""

from .contraction cimport A, B, K, Axis, Operand, ceiling, operand_count
from .conversion cimport native, same_format
from .isa cimport BFLOAT_PAIRS, SIGNED_QUADS, tiles_for
from .kernel_set cimport BFLOAT
from .routing cimport choose_route


cdef bint can_pair_bfloats(const Contraction* contraction) noexcept nogil:
    cdef int operand
    for operand in range(1, operand_count(contraction)):
        if not same_format(contraction.operands[operand].format, native(BFLOAT, 2, 1)):
            return False
    cdef bint is_single = same_format(contraction.format, native(b"f", 4, 1))
    return is_single and tiles_for(BFLOAT_PAIRS, 0) != NULL


cdef bint can_group_four_bytes(const Contraction* contraction) noexcept nogil:
    cdef char a = contraction.operands[A].format.kind, b = contraction.operands[B].format.kind
    return (
        contraction.pairs == 1 and tiles_for(SIGNED_QUADS, 0) != NULL and (a == b"i" or b == b"i")
    )


cdef int axis_to_group(const Contraction* contraction) noexcept nogil:
    cdef int index, operand
    cdef const Axis* axis
    for index in range(contraction.rank):
        axis = contraction.axes + index
        for operand in range(1, operand_count(contraction)):
            if axis.strides[operand] == 0 or axis.role != K or axis.size <= 2:
                break
        else:
            return index
    return -1


cdef void group_terms(Contraction* contraction, int index, int group) noexcept nogil:
    cdef Axis* axis = contraction.axes + index
    cdef Operand* own
    cdef int operand
    contraction.format.group, contraction.last_members = group, axis.size % group
    contraction.ragged_axis = index if contraction.last_members else -1
    axis.size = ceiling(axis.size, group)
    for operand in range(1, operand_count(contraction)):
        own = contraction.operands + operand
        own.format.group = own.format.members = group
        own.format.gap = axis.strides[operand]
        own.terms = own.format
        axis.strides[operand] *= group
        if own.format.gap == own.format.part_bytes == 4 // group and own.format.kind != b"b":
            own.format = contraction.format  # it holds just what the kernels take


cdef int route_in_groups(
    Route* route, Contraction* contraction, bint of_bytes, Py_ssize_t scratch_limit
) except -1:
    """Like choose_route, but terms are grouped if that repays packing them."""
    contraction.ragged_axis = -1
    cdef int index = axis_to_group(contraction), group
    if index < 0 or not (of_bytes or can_pair_bfloats(contraction)):
        return choose_route(route, contraction, scratch_limit)

    cdef Contraction plain = contraction[0], grouped
    cdef Route other
    cdef int missed = choose_route(route, contraction, scratch_limit)
    for group in range(2, 5 if of_bytes and can_group_four_bytes(&plain) else 3, 2):
        grouped = plain
        group_terms(&grouped, index, group)
        if choose_route(&other, &grouped, scratch_limit) <= missed and other.cycles < route.cycles:
            route[0], contraction[0] = other, grouped
    return 0
