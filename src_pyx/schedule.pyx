"""Runs the steps of a call on OpenMP's threads, in waves with a check for Ctrl-C between them."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport ceil

from .blas_guard cimport hold_blas, release_blas
from .kernel_set cimport GEMM
from .nest cimport join_split_sums, run_slice
from .nesting cimport finish_planning
from .placement cimport Cpus, claim_first_cpu, claim_own_cpu
from .scratch cimport Scratch, borrow, give_back
from .sweep cimport join_shared_totals, run_sweep_slice
from .sweep_planning cimport finish_sweep
from .threads cimport get_num_threads
from .tuning cimport (
    BYTES_PER_CYCLE, CACHED_BYTES, CYCLES_PER_THREAD, CYCLES_PER_WAVE, CYCLES_WITH_GIL, SLICE_BYTES,
)


cdef void plan_schedule(Schedule* schedule, double footprint, Py_ssize_t scratch_limit) noexcept:
    """Choose the threads and waves for planned steps whose arrays hold `footprint` bytes."""
    cdef double cycles = 0, most_blocks = 1
    cdef Nest* nest
    cdef Sweep* sweep
    for nest in schedule.nests[:schedule.nest_count]:
        cycles += nest.route.cycles
        schedule.uses_blas |= nest.route.kernel >= GEMM
    for sweep in schedule.sweeps[:schedule.sweep_count]:
        cycles += sweep.cycles
        most_blocks = max(most_blocks, <double>sweep.outer_blocks * sweep.sum_blocks)
    cycles = max(cycles, footprint / BYTES_PER_CYCLE)
    schedule.releases_gil = schedule.uses_blas or cycles > CYCLES_WITH_GIL

    # libgomp ends the threads that a smaller team leaves out, so the team is always whole.
    schedule.team = get_num_threads()
    schedule.threads = <int>min(cycles / CYCLES_PER_THREAD, schedule.team)
    if schedule.threads < 2 + (schedule.team - 1) // 8:
        schedule.threads = schedule.team = 1
    for nest in schedule.nests[:schedule.nest_count]:
        schedule.scratch_per_thread = finish_planning(
            nest, schedule.threads, footprint > CACHED_BYTES, schedule.scratch_per_thread,
            scratch_limit,
        )
        most_blocks = max(most_blocks, <double>nest.result_blocks * nest.sum_blocks)
    for sweep in schedule.sweeps[:schedule.sweep_count]:
        schedule.scratch_per_thread = finish_sweep(
            sweep, schedule.threads, schedule.scratch_per_thread
        )

    cdef double most_slices = min(ceil(most_blocks / schedule.threads), 2.0 ** 30)
    cdef double waves = min(ceil((cycles + 1) / schedule.threads / CYCLES_PER_WAVE), most_slices)
    cdef double slices = min(footprint / schedule.threads / SLICE_BYTES, most_slices)
    schedule.waves = <Py_ssize_t>waves
    schedule.slices_per_wave = 1
    if schedule.nest_count + schedule.sweep_count > 1:
        schedule.slices_per_wave = <Py_ssize_t>ceil(slices / waves)


cdef void run_thread(
    const Schedule* schedule, const Job* job, int thread, Py_ssize_t wave
) noexcept nogil:
    """Take a slice of each step in turn, so that the operands they share are still in cache."""
    cdef Py_ssize_t each = schedule.slices_per_wave, index
    cdef int step
    for index in range(wave * each, (wave + 1) * each):
        for step in range(schedule.nest_count):
            run_slice(schedule.nests + step, job, thread, index, schedule.waves * each)
        for step in range(schedule.sweep_count):
            run_sweep_slice(schedule.sweeps + step, job, thread, index, schedule.waves * each)


cdef void run_wave(
    const Schedule* schedule, const Job* job, int team, Py_ssize_t wave
) noexcept nogil:
    cdef int thread, step
    cdef Cpus taken
    if schedule.threads == 1:
        run_thread(schedule, job, 0, wave)
    else:
        claim_first_cpu(&taken)
        for thread in prange(schedule.threads, num_threads=team, schedule="static", chunksize=1):
            if thread > 0 and thread == threadid():
                claim_own_cpu(&taken)
            run_thread(schedule, job, thread, wave)
    if wave == schedule.waves - 1:
        for step in range(schedule.nest_count):
            if schedule.nests[step].splits_sum:
                join_split_sums(schedule.nests + step, job)
        for step in range(schedule.sweep_count):
            join_shared_totals(schedule.sweeps + step, job)


cdef int run_waves(const Schedule* schedule, const Job* job) except -1:
    cdef Py_ssize_t wave
    cdef int team
    for wave in range(schedule.waves):
        if wave:
            PyErr_CheckSignals()
        team = min(schedule.team, get_num_threads())  # a signal handler may have forked
        if schedule.uses_blas:
            team = hold_blas(team)
        with nogil:
            run_wave(schedule, job, team, wave)
        if schedule.uses_blas:
            release_blas(team)
    return 0


cdef int execute(const Schedule* schedule, Job* job) except -1:
    cdef Scratch scratch = None
    job.scratch_per_thread = schedule.scratch_per_thread
    job.scratch = NULL
    if schedule.scratch_per_thread:
        scratch = borrow(schedule.scratch_per_thread * schedule.threads)
        job.scratch = scratch.data
    try:
        if schedule.releases_gil:
            return run_waves(schedule, job)
        run_wave(schedule, job, 1, 0)
        return 0
    finally:
        if scratch is not None:
            give_back(scratch)
