"""Turns a step's labelled axes into sizes, roles and strides."""

from libc.string cimport memmove, memset

from .contraction cimport (
    A, B, BATCH, C, K, M, MOST_ARRAYS, MOST_AXES, MOST_PAIRS, N, Axis, Operand, magnitude, side_of,
)
from .conversion cimport format_of
from .sweep cimport Stream

cdef double MOST_POINTS = 2.0 ** 58  # so that no count of bytes or blocks overflows


# The axes of a step, while its arrays are added.
cdef struct Space:
    Axis* axes
    int rank, arrays
    Py_ssize_t labels[MOST_AXES]
    int sides[MOST_AXES]  # a bit for each side that has the axis


cdef int add_array(Space* space, Operand* described, view, list layouts) except -1:
    cdef int slot, place, index
    cdef tuple shape, labels, strides
    cdef bint conjugated
    slot, shape, labels, conjugated, _ = view
    dtype, strides, described.aligned, _, described.shared = layouts[slot]
    described.slot = slot
    described.format = format_of(dtype)
    described.conjugated = conjugated and described.format.parts == 2

    cdef Py_ssize_t size, label
    for place in range(len(shape) - 1, -1, -1):
        size, label = shape[place], labels[place]
        if size == 1:
            continue
        index = 0
        while index < space.rank and space.labels[index] != label:
            index += 1
        if index == MOST_AXES:
            raise ValueError(f"the call has more than {MOST_AXES} axes longer than 1")
        if index == space.rank:
            space.rank += 1
            space.labels[index], space.sides[index] = label, 0
            memset(space.axes + index, 0, sizeof(Axis))
            space.axes[index].size = size
        space.sides[index] |= 1 << side_of(space.arrays)
        space.axes[index].strides[space.arrays] += strides[place]
    space.arrays += 1
    return 0


cdef int add_input(Space* space, Operand* described, view, list layouts) except -1:
    add_array(space, described, view, layouts)
    if view.real_part:
        described.format.parts, described.conjugated = 1, False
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


cdef void sort_and_merge(Space* space) noexcept nogil:
    cdef Axis* axes = space.axes
    cdef int inner = 0, outer
    for outer in range(space.rank):
        while outer and reach(axes + outer - 1, space.arrays) > reach(axes + outer, space.arrays):
            axes[outer - 1], axes[outer] = axes[outer], axes[outer - 1]
            outer -= 1
    while inner < space.rank:
        outer = inner + 1
        while outer < space.rank:
            if continues(axes + inner, axes + outer, space.arrays):
                axes[inner].size *= axes[outer].size
                space.rank -= 1
                memmove(axes + outer, axes + outer + 1, (space.rank - outer) * sizeof(Axis))
            else:
                outer += 1
        inner += 1


cdef double count_points(const Space* space, out) except -1:
    cdef double points = 1
    cdef int index
    for index in range(space.rank):
        points *= space.axes[index].size
    if points > MOST_POINTS:
        raise ValueError(
            f"a result of shape {out.shape} from {points:.1e} terms is too large; "
            f"expected at most {MOST_POINTS:.1e} terms"
        )
    return points


cdef double lower_contract(Contraction* contraction, step, dtype, list layouts) except -1:
    """Describe a step with no empty axis, and return how many products it adds up."""
    cdef Space space
    cdef tuple pairs
    cdef int index
    space.axes, space.rank, space.arrays = contraction.axes, 0, 0
    out, pairs, contraction.conjugates_alpha = step
    assert len(pairs) <= MOST_PAIRS
    contraction.format = format_of(dtype)
    contraction.pairs = len(pairs)
    contraction.keeps_real_part = out.real_part and contraction.format.parts == 2
    add_array(&space, contraction.operands, out, layouts)
    contraction.accumulates = layouts[out.slot].accumulates
    for pair in pairs:
        for view in pair:
            add_input(&space, contraction.operands + space.arrays, view, layouts)

    cdef double products = contraction.pairs * count_points(&space, out)
    for index in range(space.rank):
        assign_role(space.axes + index, space.sides[index], space.arrays)
    sort_and_merge(&space)
    contraction.rank = space.rank
    return products


cdef double lower_map_reduce(Sweep* sweep, step, dtype, list layouts) except -1:
    """Like lower_contract; return how many formulas the step evaluates."""
    cdef Space space
    cdef Stream* stream
    space.axes, space.rank, space.arrays = sweep.axes, 0, 0
    assert len(step.inputs) + len(step.outputs) <= MOST_ARRAYS
    sweep.format = format_of(dtype)
    sweep.inputs = len(step.inputs)
    for view in step.inputs:
        add_input(&space, &sweep.streams[space.arrays].operand, view, layouts)
    for view, _ in step.outputs:
        stream = sweep.streams + space.arrays
        add_array(&space, &stream.operand, view, layouts)
        stream.accumulates = layouts[view.slot].accumulates
        # A real array drops the imaginary part by itself.
        stream.keeps_real_part = (
            view.real_part and sweep.format.parts == stream.operand.format.parts == 2
        )
    cdef double points = count_points(&space, step.outputs[0][0])
    sort_and_merge(&space)
    sweep.rank, sweep.stream_count = space.rank, space.arrays
    return points * len(step.nodes)
