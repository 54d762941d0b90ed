"""Turns a step's labelled axes into sizes, roles and strides."""

from .._dtypes import real_counterpart
from .._program import Contract

from libc.string cimport memmove, memset

from .contraction cimport (
    A, B, BATCH, C, K, M, MOST_ARRAYS, MOST_AXES, MOST_PAIRS, N, Axis, Operand, magnitude,
    operand_count, side_of,
)
from .conversion cimport Format, element_bytes, format_of, is_whole, native
from .kernel_set cimport FROM_FLOATS, WRAPS
from .sweep cimport Stream
from .tuning cimport SUM_BYTES_TO_SPLIT, USES_TO_SPLIT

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
    dtype, strides, described.aligned, _, described.shared, described.checked = layouts[slot]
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


cdef Format working_format(dtype) noexcept:
    cdef Format format = format_of(dtype)
    return native(b"i", 4, 1) if format.kind == b"b" else format  # bools are counted


cdef int add_output(Space* space, Operand* described, view, list layouts, dtype) except -1:
    add_array(space, described, view, layouts)
    cdef Format program = format_of(dtype), held = described.format
    if not is_whole(program):
        described.format.rule = FROM_FLOATS
    elif program.kind == held.kind and program.part_bytes == held.part_bytes:
        described.format.rule = WRAPS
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


cdef bint parts_fold_cheaply(const Space* space, int operand, int element) noexcept nogil:
    """Whether a complex operand runs along its own axes, or is used often enough to be packed.

    If c runs along the other's axes, it must be packed too, which a short sum does not repay.
    """
    cdef int own = 1 << C | 1 << side_of(operand), other = 7 ^ own | 1 << C, index
    cdef double uses = 1, terms = 1
    cdef bint runs_along_own = False, packs_c = False
    for index in range(space.rank):
        if space.sides[index] == own:
            runs_along_own |= space.axes[index].strides[operand] == element
        if space.sides[index] == other:
            uses *= space.axes[index].size
            packs_c |= space.axes[index].strides[0] == element
        if not space.sides[index] & 1 << C:
            terms *= space.axes[index].size
    if packs_c and terms * element < SUM_BYTES_TO_SPLIT and uses >= USES_TO_SPLIT:
        return False
    return runs_along_own or uses >= USES_TO_SPLIT


cdef void split_complex_numbers(Contraction* contraction, Space* space) noexcept nogil:
    """Make a real contraction of one with a real side, or of which only the real part is kept.

    The two parts of a number become one more axis, which halves the arithmetic.
    """
    cdef Operand* operands = contraction.operands
    cdef int[3] complexes = [0, 0, 0]
    cdef int operand, conjugates = 0, dots = 0, sides
    for operand in range(space.arrays):
        complexes[side_of(operand)] += operands[operand].format.parts - 1
        conjugates += operands[operand].conjugated
        if side_of(operand) == A:
            dots += operands[operand].conjugated != operands[operand + 1].conjugated
    cdef bint has_real_side = complexes[A] == 0 or complexes[B] == 0
    if contraction.keeps_real_part or complexes[A] + complexes[B] == 0:
        if complexes[C] and contraction.accumulates:
            return
        if not has_real_side and not complexes[A] == complexes[B] == dots == contraction.pairs:
            return
        sides = 0 if has_real_side else 1 << A | 1 << B
    elif has_real_side and complexes[A] + complexes[B] == contraction.pairs and not conjugates:
        operand = A if complexes[A] else B
        if not parts_fold_cheaply(space, operand, element_bytes(operands[operand].format)):
            return
        sides = 1 << C | 1 << operand
    else:
        return

    cdef Axis* parts = space.axes + space.rank
    memset(parts, 0, sizeof(Axis))
    for operand in range(space.arrays):
        if sides >> side_of(operand) & 1:
            parts.strides[operand] = operands[operand].format.part_bytes
        if operand or sides >> C & 1:
            operands[operand].format.parts, operands[operand].conjugated = 1, False
    parts.size, space.sides[space.rank] = 2, sides
    space.rank += sides != 0
    contraction.format.parts, contraction.keeps_real_part = 1, False


cdef double lower_contract(
    Contraction* contraction, step, dtype, list layouts, alpha, beta
) except -1:
    """Describe a step with no empty axis, and return how many products it adds up."""
    cdef Space space
    cdef tuple pairs
    cdef int index
    space.axes, space.rank, space.arrays = contraction.axes, 0, 0
    out, pairs, contraction.conjugates_alpha = step
    assert len(pairs) <= MOST_PAIRS
    contraction.format = working_format(dtype)
    contraction.pairs = len(pairs)
    contraction.keeps_real_part = out.real_part and contraction.format.parts == 2
    add_output(&space, contraction.operands, out, layouts, dtype)
    contraction.accumulates = layouts[out.slot].accumulates
    for pair in pairs:
        for view in pair:
            add_input(&space, contraction.operands + space.arrays, view, layouts)

    cdef double products = contraction.pairs * count_points(&space, out)
    index = space.rank
    if contraction.format.parts == 2 and complex not in (type(alpha), type(beta)):
        split_complex_numbers(contraction, &space)
        products *= 1 + space.rank - index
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
    sweep.format = working_format(dtype)
    sweep.inputs = len(step.inputs)
    for view in step.inputs:
        add_input(&space, &sweep.streams[space.arrays].operand, view, layouts)
    for view, _ in step.outputs:
        stream = sweep.streams + space.arrays
        add_output(&space, &stream.operand, view, layouts, dtype)
        stream.accumulates = layouts[view.slot].accumulates
        # A real array drops the imaginary part by itself.
        stream.keeps_real_part = (
            view.real_part and sweep.format.parts == stream.operand.format.parts == 2
        )
    cdef double points = count_points(&space, step.outputs[0][0])
    sort_and_merge(&space)
    sweep.rank, sweep.stream_count = space.rank, space.arrays
    return points * len(step.nodes)


cdef object dtype_in(Format format, dtype):
    return dtype if format.parts == 2 else real_counterpart(dtype)


cdef tuple as_tuple(const Operand* operand, list layouts, bint keeps_real_part):
    layout = layouts[operand.slot]
    return (
        operand.slot, dtype_in(operand.format, layout.dtype), operand.conjugated,
        keeps_real_part, layout.accumulates, layout.checked,
    )


cdef list listed(const Axis* axes, int rank, int arrays):
    return [
        (axes[i].size, axes[i].role, tuple([axes[i].strides[j] for j in range(arrays)]))
        for i in range(rank)
    ]


def fold(step, dtype, list layouts, alpha, beta):
    """The same lowering for a back end in Python: the dtype, the arrays and the merged axes."""
    cdef Contraction contraction
    cdef Sweep sweep
    cdef int i
    if type(step) is Contract:
        lower_contract(&contraction, step, dtype, layouts, alpha, beta)
        return dtype_in(contraction.format, dtype), [
            as_tuple(contraction.operands + i, layouts, i == 0 and contraction.keeps_real_part)
            for i in range(operand_count(&contraction))
        ], listed(contraction.axes, contraction.rank, operand_count(&contraction))
    lower_map_reduce(&sweep, step, dtype, layouts)
    return dtype, [
        as_tuple(
            &sweep.streams[i].operand, layouts,
            i >= sweep.inputs and sweep.streams[i].keeps_real_part,
        )
        for i in range(sweep.stream_count)
    ], listed(sweep.axes, sweep.rank, sweep.stream_count)
