"""Settles where a program's arrays lie in strided memory, and which of them need a copy.

Only the arrays' addresses, shapes and strides are read, so their memory may be a GPU's.
"""

from math import prod

from .._program import Layout, MapReduce, is_diagonal, views_of

cimport cython
cimport numpy as cnp

from .overlap cimport NOT_IDENTICAL, outs_on_operands, overlaps_itself

cnp.import_array()


def check_out(cnp.ndarray out, str name):
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError(f"{name} is read-only; expected a writable array")
    if overlaps_itself(out):
        raise ValueError(
            f"{name} overlaps itself, with shape {(<object>out).shape} and strides "
            f"{(<object>out).strides}; expected separate elements"
        )


cdef object strides_as(cnp.ndarray array, tuple shape):
    """The array's strides in this shape, or None if it would take a copy."""
    viewed = <object>array
    try:
        return (viewed if viewed.shape == shape else viewed.reshape(shape, copy=False)).strides
    except ValueError:
        if viewed.size != prod(shape):
            raise
        return None


cpdef object dense_layout(dtype, tuple shape, bint accumulates=False):
    cdef list strides = []
    stride = dtype.itemsize
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return Layout(dtype, tuple(reversed(strides)), True, accumulates, False, False)


cdef tuple window_in(layout, window):
    """A window's layout, and its offset in bytes from a base with this one."""
    cdef list strides = list(layout.strides)
    offset = strides[window.axis] * window.start
    strides[window.axis] *= window.step
    return layout._replace(strides=tuple(strides)), offset


cdef bint works_in_place(program, result) except -1:
    """Whether this result's block is written only after the same block of each operand is read."""
    size = prod(result.shape)
    large = [
        step for step in program.steps
        if type(step) is not MapReduce or max([prod(view.shape) for view in views_of(step)]) >= size
    ]
    step = large[0] if len(large) == 1 else None
    return (
        type(step) is MapReduce
        and not program.holds_intermediates  # an einsum may transpose
        and len(step.outputs) <= 2
        and all([register >= len(step.inputs) for _, register in step.outputs])
        and max([prod(view.shape) for view in views_of(step)]) == size
    )


@cython.final
cdef class Slots:
    def __init__(self, program, call):
        cdef tuple operands = call.operands
        cdef Py_ssize_t overlaps = outs_on_operands(operands, call.outs), slot, index
        cdef Py_ssize_t temporaries = len(operands) + len(program.results)
        cdef dict views = {view.slot: view for step in program.steps for view in views_of(step)}
        self.windows = {window.slot: window for window in program.windows}
        views.update({window.base.slot: window.base for window in program.windows})
        self.layouts = [None] * (temporaries + program.temporaries)
        self.reshaped, self.staged, self.zeroed = [], [], []
        self.temporaries, self.offsets = {}, {}
        for slot, view in views.items():
            index, shape = slot - len(operands), view.shape
            if slot in self.windows:
                continue
            if slot >= temporaries:
                layout = dense_layout(program.dtype, shape)
                self.temporaries[slot] = view
            elif index >= 0:
                layout = self.result_layout(program, call, index, shape, overlaps)
                if program.results[index].checked:
                    layout = layout._replace(checked=True)
                if is_diagonal(view):
                    self.zeroed.append(index)
            elif (strides := strides_as(operands[slot], shape)) is None:
                self.reshaped.append(slot)
                layout = dense_layout(operands[slot].dtype, shape)
            else:
                aligned = cnp.PyArray_ISALIGNED(<cnp.ndarray>operands[slot])
                layout = Layout(operands[slot].dtype, strides, aligned, False, False, False)
            self.layouts[slot] = layout
        for slot, window in self.windows.items():
            base = self.layouts[window.base.slot]
            self.layouts[slot], self.offsets[slot] = window_in(base, window)

    cdef object result_layout(
        self, program, call, Py_ssize_t index, tuple shape, Py_ssize_t overlaps
    ):
        result, out = program.results[index], call.outs[index]
        if out is None:
            return dense_layout(result.dtype, shape)
        check_out(out, call.out_names[index])
        strides = strides_as(out, shape)
        cdef bint shared = overlaps >> index & 1
        if strides is None or shared and (
            overlaps >> index & NOT_IDENTICAL or not works_in_place(program, result)
        ):
            self.staged.append(index)
            return dense_layout(result.dtype, shape, call.beta != 0)
        aligned = cnp.PyArray_ISALIGNED(<cnp.ndarray>out)
        return Layout(result.dtype, strides, aligned, call.beta != 0, shared, False)
