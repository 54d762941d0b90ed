"""Turns a step's labelled axes into sizes, roles and strides."""

cimport numpy as cnp
from libc.string cimport memmove, memset

from .contraction cimport (
    A, B, BATCH, C, K, M, MOST_AXES, MOST_PAIRS, N, Axis, Operand, magnitude, operand_count,
    side_of,
)
from .conversion cimport element_bytes, format_of

cnp.import_array()

cdef double MOST_PRODUCTS = 2.0 ** 58  # so that no count of bytes or blocks overflows


cdef struct Labelled:
    Py_ssize_t label
    int sides  # a bit for each side that has the axis


cdef int add_operand(
    Contraction* contraction, Labelled* labelled, int operand, view, list arrays, list dtypes
) except -1:
    cdef int slot, place, index
    cdef tuple shape, labels
    cdef bint conjugated, real_part
    slot, shape, labels, conjugated, real_part = view
    cdef Operand* described = contraction.operands + operand
    cdef cnp.ndarray array = arrays[slot]
    described.slot = slot
    described.format = format_of(dtypes[slot])
    described.aligned = array is None or cnp.PyArray_ISALIGNED(array)
    cdef Py_ssize_t stride = element_bytes(described.format), size, label
    if operand == 0:
        contraction.keeps_real_part = real_part and contraction.format.parts == 2
    elif real_part:
        described.format.parts = 1
    described.conjugated = conjugated and described.format.parts == 2

    for place in range(len(shape) - 1, -1, -1):
        size, label = shape[place], labels[place]
        if size == 1:
            continue
        index = 0
        while index < contraction.rank and labelled[index].label != label:
            index += 1
        if index == MOST_AXES:
            raise ValueError(f"the product has more than {MOST_AXES} axes longer than 1")
        if index == contraction.rank:
            contraction.rank += 1
            labelled[index] = Labelled(label, 0)
            memset(contraction.axes + index, 0, sizeof(Axis))
            contraction.axes[index].size = size
        labelled[index].sides |= 1 << side_of(operand)
        contraction.axes[index].strides[operand] += (
            stride if array is None else cnp.PyArray_STRIDE(array, place)
        )
        stride *= size
    return 0


cdef void assign_role(Axis* axis, int sides, int operands) noexcept nogil:
    cdef int moving = 0, operand
    for operand in range(operands):
        if axis.strides[operand]:
            moving |= 1 << side_of(operand)
    # A batch axis that an operand only repeats folds like one that it lacks.
    if sides == 7:
        sides = moving | 1 << C
    if not sides & 1 << C:
        axis.role = K
    elif not sides & 1 << B:
        axis.role = M
    else:
        axis.role = BATCH if sides & 1 << A else N


cdef double reach(const Axis* axis, int operands) noexcept nogil:
    cdef double total = 0
    cdef int operand
    for operand in range(operands):
        total += magnitude(axis.strides[operand])
    return total


cdef bint continues(const Axis* inner, const Axis* outer, int operands) noexcept nogil:
    cdef int operand
    for operand in range(operands):
        if outer.strides[operand] != inner.strides[operand] * inner.size:
            return False
    return inner.role == outer.role


cdef void sort_and_merge(Contraction* contraction) noexcept nogil:
    cdef Axis* axes = contraction.axes
    cdef int operands = operand_count(contraction), inner = 0, outer
    for outer in range(contraction.rank):
        while outer and reach(axes + outer - 1, operands) > reach(axes + outer, operands):
            axes[outer - 1], axes[outer] = axes[outer], axes[outer - 1]
            outer -= 1
    while inner < contraction.rank:
        outer = inner + 1
        while outer < contraction.rank:
            if continues(axes + inner, axes + outer, operands):
                axes[inner].size *= axes[outer].size
                contraction.rank -= 1
                memmove(axes + outer, axes + outer + 1, (contraction.rank - outer) * sizeof(Axis))
            else:
                outer += 1
        inner += 1


cdef double lower(Contraction* contraction, step, dtype, list arrays, list dtypes) except -1:
    """Describe a step with no empty axis, and return how many products it adds up.

    By slot, `arrays` holds each array in its view's shape, or None for a new C-contiguous one.
    """
    cdef Labelled labelled[MOST_AXES]
    cdef tuple pairs
    cdef int pair, index
    out, pairs, contraction.conjugates_alpha = step
    assert len(pairs) <= MOST_PAIRS
    contraction.format = format_of(dtype)
    contraction.pairs = len(pairs)
    contraction.rank = 0
    add_operand(contraction, labelled, 0, out, arrays, dtypes)
    for pair in range(contraction.pairs):
        a, b = pairs[pair]
        add_operand(contraction, labelled, 2 * pair + 1, a, arrays, dtypes)
        add_operand(contraction, labelled, 2 * pair + 2, b, arrays, dtypes)

    cdef double products = contraction.pairs
    for index in range(contraction.rank):
        products *= contraction.axes[index].size
        assign_role(contraction.axes + index, labelled[index].sides, operand_count(contraction))
    if products > MOST_PRODUCTS:
        raise ValueError(
            f"a result of shape {out.shape} from {products:.1e} products is too large; "
            f"expected at most {MOST_PRODUCTS:.1e} products"
        )
    sort_and_merge(contraction)
    return products
