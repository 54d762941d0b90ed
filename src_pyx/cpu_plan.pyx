"""The plan that the CPU runs: it allocates the results and shares the steps among threads."""

import numpy as np

from .._report import format_plan

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, PyTypeObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cython.parallel cimport prange, threadid
from libc.math cimport ceil, fabs

from .blas_guard cimport hold_blas, release_blas
from .dispatch cimport are_defaults
from .kernel_set cimport GEMM
from .lowering cimport lower
from .nest cimport finish_planning, join_split_sums, run_slice
from .overlap cimport outs_on_operands, overlaps_itself
from .placement cimport Cpus, claim_first_cpu, claim_own_cpu
from .routing cimport choose_route
from .scratch cimport Scratch, borrow, give_back
from .summary cimport summarise
from .threads cimport get_num_threads
from .tuning cimport (
    BYTES_PER_CYCLE, CACHED_BYTES, CYCLES_PER_THREAD, CYCLES_PER_WAVE, CYCLES_WITH_GIL,
    SCRATCH_BYTES, SLICE_BYTES,
)

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject*, cnp.dtype, int, const cnp.npy_intp*, void*, void*, int, void*
    )

cdef extern from *:
    void* alloca "__builtin_alloca"(size_t size)


@cython.final
cdef class Allocation:
    cdef cnp.dtype dtype
    cdef int rank
    cdef cnp.npy_intp shape[64]

    def __cinit__(self, tuple shape, cnp.dtype dtype):
        self.dtype = dtype
        self.rank = len(shape)
        cdef int axis
        for axis in range(self.rank):
            self.shape[axis] = shape[axis]

    cdef inline object new_array(self):
        Py_INCREF(self.dtype)  # the call steals a reference
        return PyArray_NewFromDescr(
            &PyArray_Type, self.dtype, self.rank, self.shape, NULL, NULL, 0, NULL
        )


cdef inline int read_scalar(double* parts, scalar) except -1:
    cdef double complex value
    if type(scalar) is complex:
        value = scalar
        parts[0], parts[1] = value.real, value.imag
    else:
        parts[0], parts[1] = scalar, 0
    return 0


cdef bint is_unusual(scalar) except -1:
    """Whether a factor must wait for the finished sum, in double precision.

    The kernels take only real factors; float32 cannot hold extreme ones; BLAS skips the
    product when alpha is 0, which would hide its NaNs.
    """
    cdef double[2] parts
    read_scalar(parts, scalar)
    return parts[1] != 0 or not 1e-30 < fabs(parts[0]) < 1e30


cdef void run_thread(
    const Schedule* schedule, const Job* job, int thread, Py_ssize_t wave
) noexcept nogil:
    """Take a slice of each step in turn, so that the operands they share are still in cache."""
    cdef Py_ssize_t each = schedule.slices_per_wave, index
    cdef int nest
    for index in range(wave * each, (wave + 1) * each):
        for nest in range(schedule.nest_count):
            run_slice(schedule.nests + nest, job, thread, index, schedule.waves * each)


cdef void run_wave(
    const Schedule* schedule, const Job* job, int team, Py_ssize_t wave
) noexcept nogil:
    cdef int thread, nest
    cdef Cpus taken
    if schedule.threads == 1:
        run_thread(schedule, job, 0, wave)
        return
    claim_first_cpu(&taken)
    for thread in prange(schedule.threads, num_threads=team, schedule="static", chunksize=1):
        if thread > 0 and thread == threadid():
            claim_own_cpu(&taken)
        run_thread(schedule, job, thread, wave)
    if wave == schedule.waves - 1:
        for nest in range(schedule.nest_count):
            if schedule.nests[nest].splits_sum:
                join_split_sums(schedule.nests + nest, job)


cdef tuple with_copies(tuple operands, list slots):
    return tuple([
        np.ascontiguousarray(operand) if slot in slots else operand
        for slot, operand in enumerate(operands)
    ])


cdef object as_returned(result, out):
    if result is None:
        return None
    if out is not None:
        return out
    return result if result.ndim else result[()]


cdef check_out(cnp.ndarray out, str name):
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError(f"{name} is read-only; expected a writable array")
    if overlaps_itself(out):
        raise ValueError(
            f"{name} overlaps itself, with shape {(<object>out).shape} and strides "
            f"{(<object>out).strides}; expected separate elements"
        )


@cython.final
cdef class CpuPlan(Plan):
    def __init__(self, program, call):
        cdef tuple operands = call.operands, outs = call.outs, steps = program.steps
        cdef Py_ssize_t overlapping = outs_on_operands(operands, outs), i
        cdef list arrays = list(operands)
        cdef list dtypes = [None if array is None else array.dtype for array in operands]
        self.program = program
        self.names = call.operand_names + call.result_names
        self.allocations, self.reshaped, self.staged, self.emptied = [], [], [], []
        for i, result in enumerate(program.results):
            out = None if result is None else outs[i]
            if out is not None:
                check_out(out, call.out_names[i])
                if overlapping >> i & 1:
                    self.staged.append(i)
                    out = None
            arrays.append(out)
            self.returns_scalars |= result is not None and not result.shape
            dtypes.append(None if result is None else result.dtype)
            self.allocations.append(None if result is None else Allocation(*result))

        self.schedule.nests = <Nest*>PyMem_Malloc(len(steps) * sizeof(Nest))
        if self.schedule.nests == NULL:
            raise MemoryError
        cdef Py_ssize_t scratch_limit = SCRATCH_BYTES // max(len(steps), 1)
        cdef dict sizes = {}
        cdef Nest* nest
        for step in steps:
            i = step.out.slot - len(operands)
            views = [view for pair in step.pairs for view in pair]
            if 0 in step.out.shape:
                continue
            if not views or any([0 in view.shape for view in views]):
                self.emptied.append(i)
                continue
            for view in [step.out, *views]:
                if view.slot not in sizes:
                    sizes[view.slot] = reshape_for(self, arrays, view) * dtypes[view.slot].itemsize
            nest = self.schedule.nests + self.schedule.nest_count
            self.products += lower(&nest.contraction, step, program.dtype, arrays, dtypes)
            nest.contraction.accumulates = outs[i] is not None and call.beta != 0
            nest.contraction.unusual_scalars = is_unusual(call.alpha) or (
                nest.contraction.accumulates and is_unusual(call.beta)
            )
            choose_route(&nest.route, &nest.contraction, scratch_limit)
            self.schedule.nest_count += 1
        self.schedule_nests(sum(sizes.values()), scratch_limit)

    def __dealloc__(self):
        PyMem_Free(self.schedule.nests)

    cdef int schedule_nests(self, double footprint, Py_ssize_t scratch_limit) except -1:
        cdef Schedule* schedule = &self.schedule
        cdef double cycles = 0, most_blocks = 1
        cdef Nest* nest
        for nest in schedule.nests[:schedule.nest_count]:
            cycles += nest.route.cycles
            self.uses_blas |= nest.route.kernel >= GEMM
        cycles = max(cycles, footprint / BYTES_PER_CYCLE)
        self.releases_gil = self.uses_blas or cycles > CYCLES_WITH_GIL

        # libgomp ends the threads that a smaller team leaves out, so the team is always whole.
        schedule.team = get_num_threads()
        schedule.threads = <int>min(cycles / CYCLES_PER_THREAD, schedule.team)
        if schedule.threads < 2 + (schedule.team - 1) // 8:
            schedule.threads = schedule.team = 1
        for nest in schedule.nests[:schedule.nest_count]:
            self.scratch_per_thread = finish_planning(
                nest, schedule.threads, footprint > CACHED_BYTES, self.scratch_per_thread,
                scratch_limit,
            )
            most_blocks = max(most_blocks, <double>nest.result_blocks * nest.sum_blocks)

        cdef double most_slices = min(ceil(most_blocks / schedule.threads), 2.0 ** 30)
        cdef double waves = min(ceil((cycles + 1) / schedule.threads / CYCLES_PER_WAVE), most_slices)
        cdef double slices = min(footprint / schedule.threads / SLICE_BYTES, most_slices)
        schedule.waves = <Py_ssize_t>waves
        schedule.slices_per_wave = <Py_ssize_t>ceil(slices / waves) if schedule.nest_count > 1 else 1
        return 0

    cdef int execute(self, Job* job) except -1:
        cdef Scratch scratch = None
        cdef Py_ssize_t wave
        cdef int team = self.schedule.team
        job.scratch_per_thread = self.scratch_per_thread
        job.scratch = NULL
        if self.scratch_per_thread:
            scratch = borrow(self.scratch_per_thread * self.schedule.threads)
            job.scratch = scratch.data
        try:
            if not self.releases_gil:
                run_thread(&self.schedule, job, 0, 0)
                return 0
            for wave in range(self.schedule.waves):
                if wave:
                    PyErr_CheckSignals()
                    # A signal handler may have forked.
                    team = min(self.schedule.team, get_num_threads())
                if self.uses_blas:
                    team = hold_blas(team)
                with nogil:
                    run_wave(&self.schedule, job, team, wave)
                if self.uses_blas:
                    release_blas(team)
            return 0
        finally:
            if scratch is not None:
                give_back(scratch)

    cpdef tuple run(self, tuple operands, tuple outs, alpha, beta):
        cdef Py_ssize_t count = len(operands), i
        cdef tuple results = PyTuple_New(len(outs))
        cdef Job job
        job.data = <char**>alloca((count + len(outs)) * sizeof(char*))
        job.alpha, job.beta = [1, 0], [0, 0]
        if not are_defaults(alpha, beta):
            read_scalar(job.alpha, alpha)
            read_scalar(job.beta, beta)
        if self.reshaped:
            operands = with_copies(operands, self.reshaped)
        for i in range(count):
            if operands[i] is not None:
                job.data[i] = cnp.PyArray_BYTES(<cnp.ndarray>operands[i])
        for i in range(len(outs)):
            result = self.allocations[i]
            if result is not None:
                if outs[i] is None or self.staged and i in self.staged:
                    result = (<Allocation>result).new_array()
                else:
                    result = outs[i]
                job.data[count + i] = cnp.PyArray_BYTES(<cnp.ndarray>result)
            Py_INCREF(result)
            PyTuple_SET_ITEM(results, i, result)

        if beta:
            for i in self.staged:
                results[i][...] = outs[i]
        for i in self.emptied:
            if outs[i] is not None and beta:
                np.multiply(results[i], beta, out=results[i])
            else:
                results[i].fill(0)
        self.execute(&job)
        for i in self.staged:
            outs[i][...] = results[i]
        if self.staged or self.returns_scalars:
            return tuple([as_returned(results[i], outs[i]) for i in range(len(outs))])
        return results

    @property
    def threads(self):
        return self.schedule.threads

    @property
    def scratch_bytes(self):
        return self.scratch_per_thread * self.schedule.threads

    @property
    def steps(self):
        return [summarise(self.schedule.nests + i) for i in range(self.schedule.nest_count)]

    def __repr__(self):
        return format_plan(self)


cdef double reshape_for(CpuPlan plan, list arrays, view) except -1:
    """Give the view's array the view's shape, if need be by planning a copy; return its size."""
    cdef double size = 1
    array = arrays[view.slot]
    if array is not None and array.shape != view.shape:
        try:
            arrays[view.slot] = array.reshape(view.shape, copy=False)
        except ValueError:
            plan.reshaped.append(view.slot)
            arrays[view.slot] = None
    for length in view.shape:
        size *= <double>length
    return size
