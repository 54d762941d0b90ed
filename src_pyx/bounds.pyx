"""Runs a product of integers in floating point, where their sizes prove that exact."""

from math import prod

import numpy as np

from .._arrays import array_at
from .._dtypes import FLOAT32, FLOAT64, INT64
from .._program import Contract, extents_of, has_no_terms, views_of
from .._report import Remark

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from .steps cimport Steps
from .tuning cimport SCANNED_AT_ONCE, SCANNED_PRODUCTS, SCANNED_REUSE


cdef object largest_of(values):
    """A bound on their sizes, found in pieces with a check for Ctrl-C between them."""
    if values.size <= SCANNED_AT_ONCE:
        return max(int(values.max()), -int(values.min()))
    PyErr_CheckSignals()
    values = values.squeeze()
    halves = np.array_split(values, 2, np.abs(values.strides).argmax())
    return max([largest_of(half) for half in halves])


cdef object largest(char* address, view, layout):
    shape = tuple([size if stride else 1 for size, stride in zip(view.shape, layout.strides)])
    return largest_of(array_at(<size_t>address, layout.dtype, shape, layout.strides))


@cython.final
cdef class BoundedProduct(Runner):
    cdef object step, terms
    cdef list layouts
    cdef Steps general
    cdef dict floating  # plans by dtype, made when they are first needed

    def __init__(self, step, dtype, list layouts, terms):
        self.step, self.layouts, self.terms = step, layouts, terms
        self.general = Steps([step], dtype, layouts, 1, 0)
        self.floating = dict.fromkeys([FLOAT32, FLOAT64][:dtype.itemsize // 4])
        self.operations = self.general.operations

    cdef int run(self, char** data, alpha, beta) except -1:
        bound = self.terms
        for view in self.step.pairs[0]:
            bound *= largest(data[<int>view.slot], view, self.layouts[view.slot])
        for dtype in self.floating:
            if bound <= 2 << np.finfo(dtype).nmant:
                if self.floating[dtype] is None:
                    self.floating[dtype] = Steps([self.step], dtype, self.layouts, 1, 0)
                return (<Steps>self.floating[dtype]).run(data, 1, 0)
        return self.general.run(data, 1, 0)

    @property
    def threads(self):
        return self.general.threads

    @property
    def scratch_bytes(self):
        planned = [steps for steps in self.floating.values() if steps is not None]
        return max([steps.scratch_bytes for steps in (self.general, *planned)])

    @property
    def steps(self):
        names = " or ".join([dtype.name for dtype in self.floating])
        remark = f"  or in {names}, if a scan of the values proves that exact"
        return [*self.general.steps, Remark(remark)]


cdef Runner plan_steps(steps, dtype, list layouts, alpha, beta):
    """The runner for steps that do not depend on each other."""
    if dtype.kind not in "iu" or len(steps) != 1 or type(steps[0]) is not Contract:
        return Steps(steps, dtype, layouts, alpha, beta)
    step = steps[0]
    out, *factors = views = views_of(step)
    sizes = {label: size for view in views for label, size in extents_of(view).items()}
    products = prod(sizes.values())
    widest = max([layouts[view.slot].dtype.itemsize for view in factors], default=1)
    if alpha != 1 or layouts[out.slot].accumulates or has_no_terms(step) or widest == 1:
        return Steps(steps, dtype, layouts, alpha, beta)
    terms = prod([size for label, size in sizes.items() if label not in extents_of(out)])
    if products >= max(SCANNED_PRODUCTS, SCANNED_REUSE * sum([prod(v.shape) for v in factors])):
        return BoundedProduct(step, dtype, layouts, terms)
    # The dtypes alone can prove it, and vectors have no product of 64-bit integers.
    is_exact = dtype == INT64 and terms << 16 * widest <= 2 ** 53
    return Steps(steps, FLOAT64 if is_exact else dtype, layouts, alpha, beta)
