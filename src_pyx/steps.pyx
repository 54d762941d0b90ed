"""Plans steps that do not depend on each other, to run in one parallel region."""

from math import prod

import numpy as np

from .._program import (
    Contract, Layout, MapReduce, View, has_no_terms, keep_outputs, outputs_of, views_of,
)

cimport cython
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport fabs

from .dispatch cimport are_defaults
from .integers cimport route_exactly
from .lowering cimport lower_contract, lower_map_reduce
from .nest cimport Job, Nest
from .schedule cimport execute, plan_schedule
from .summary cimport summarise_nest, summarise_sweep
from .sweep cimport Sweep
from .sweep_planning cimport plan_sweep
from .totals cimport Scalar
from .tuning cimport SCRATCH_BYTES, SHARED_TOTALS_ELEMENTS

cdef enum:
    IS_ONE
    USUAL
    UNUSUAL

cdef char ZERO = 0
cdef object ZERO_LAYOUT = Layout(np.dtype(np.uint8), (), True, False, False, False)


cdef int read_scalar(Scalar* scalar, value) except -1:
    cdef double complex both
    if type(value) is complex:
        both = value
        scalar[0] = Scalar(both.real, both.imag, 0)
    elif type(value) is int:
        scalar[0] = Scalar(value, 0, PyLong_AsUnsignedLongLongMask(value))
    else:
        scalar[0] = Scalar(value, 0, 0)
    return 0


cdef int start_job(
    Job* job, char** data, Py_ssize_t spare_slot, bint* overflowed, alpha, beta
) except -1:
    data[spare_slot] = &ZERO
    job.data, job.overflowed = data, overflowed
    job.alpha, job.beta = Scalar(1, 0, 1), Scalar(0, 0, 0)
    if not are_defaults(alpha, beta):
        read_scalar(&job.alpha, alpha)
        read_scalar(&job.beta, beta)
    return 0


cpdef bint is_moderate(double size) noexcept:
    """float32 cannot hold an extreme factor, and at 0 BLAS skips the product and hides its NaNs."""
    return 1e-30 < size < 1e30


cdef int scalar_class(scalar) except -1:
    """All that a plan knows of a factor. The kernels take only moderate real ones.

    An UNUSUAL one waits for the sum, in double precision.
    """
    cdef Scalar parts
    read_scalar(&parts, scalar)
    if parts.imaginary != 0 or not is_moderate(fabs(parts.real)):
        return UNUSUAL
    return IS_ONE if parts.real == 1 else USUAL


cdef list runnable(step, int zero_slot):
    """The steps that do this one's work: none has an empty axis, or two large sums."""
    outs, views = outputs_of(step), views_of(step)
    if has_no_terms(step):
        zero = View(zero_slot, (), (), False, False)
        return [MapReduce((zero,), (), ((out, 0),)) for out in outs if 0 not in out.shape]
    if len(outs) == 1:
        return [step]
    # Each large sum needs its own order of loops.
    whole = max([prod(view.shape) for view in views])
    large = [
        output for output in step.outputs
        if SHARED_TOTALS_ELEMENTS // 4 < prod(output[0].shape) < whole
    ][1:]
    if not large:
        return [step]
    groups = [[output for output in step.outputs if output not in large]]
    return [keep_outputs(step, group) for group in groups + [[output] for output in large]]


cdef class Runner:
    cdef int run(self, char** data, alpha, beta) except -1:
        raise NotImplementedError


@cython.final
cdef class Steps(Runner):
    def __init__(self, steps, dtype, list layouts, alpha, beta, Py_ssize_t runs_alone=0):
        cdef list parts = [part for step in steps for part in runnable(step, len(layouts))]
        cdef Py_ssize_t products = len([part for part in parts if type(part) is Contract])
        self.zero_slot = len(layouts)
        self.swept = []
        if products < len(parts):
            layouts = [*layouts, ZERO_LAYOUT]
        self.schedule.nests = <Nest*>PyMem_Malloc(products * sizeof(Nest))
        self.schedule.sweeps = <Sweep*>PyMem_Malloc((len(parts) - products) * sizeof(Sweep))
        if self.schedule.nests == NULL or self.schedule.sweeps == NULL:
            raise MemoryError

        limit = SCRATCH_BYTES // max(len(parts), 1)
        cdef dict sizes = {}
        for part in parts:
            if type(part) is Contract:
                self.add_contract(part, dtype, layouts, alpha, beta, limit)
            else:
                self.add_map_reduce(part, dtype, layouts)
            for view in views_of(part):
                sizes[view.slot] = prod(view.shape) * layouts[view.slot].dtype.itemsize
        plan_schedule(&self.schedule, sum(sizes.values()), limit, runs_alone)

    def __dealloc__(self):
        PyMem_Free(self.schedule.nests)
        PyMem_Free(self.schedule.sweeps)

    cdef int add_contract(self, step, dtype, list layouts, alpha, beta, limit) except -1:
        cdef Nest* nest = self.schedule.nests + self.schedule.nest_count
        cdef double products = lower_contract(&nest.contraction, step, dtype, layouts, alpha, beta)
        self.operations += products * (8 if nest.contraction.format.parts == 2 else 2)
        nest.contraction.scales = scalar_class(alpha) != IS_ONE
        nest.contraction.unusual_scalars = scalar_class(alpha) == UNUSUAL or (
            nest.contraction.accumulates and scalar_class(beta) == UNUSUAL
        )
        route_exactly(&nest.route, &nest.contraction, limit)
        self.schedule.nest_count += 1
        return 0

    cdef int add_map_reduce(self, step, dtype, list layouts) except -1:
        cdef Sweep* sweep = self.schedule.sweeps + self.schedule.sweep_count
        self.operations += lower_map_reduce(sweep, step, dtype, layouts)
        plan_sweep(sweep, step.nodes, [register for _, register in step.outputs])
        self.swept.append(step)
        self.schedule.sweep_count += 1
        return 0

    cdef int run(self, char** data, alpha, beta) except -1:
        cdef Job job
        cdef bint overflowed = False
        start_job(&job, data, self.zero_slot, &overflowed, alpha, beta)
        execute(&self.schedule, &job)
        return overflowed

    @property
    def threads(self):
        return self.schedule.team.threads

    @property
    def scratch_bytes(self):
        return self.schedule.scratch_per_thread * self.schedule.team.threads

    @property
    def steps(self):
        return [
            summarise_nest(self.schedule.nests + i) for i in range(self.schedule.nest_count)
        ] + [
            summarise_sweep(self.schedule.sweeps + i, self.swept[i])
            for i in range(self.schedule.sweep_count)
        ]
