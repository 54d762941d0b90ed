"""Shares the blocks of steps that run together among the threads."""

from libc.math cimport ceil

from .kernel_set cimport GEMM
from .nest cimport join_split_sums, run_slice
from .nesting cimport finish_planning
from .scratch cimport Scratch, borrow, give_back
from .sweep cimport join_shared_totals, run_sweep_slice
from .sweep_planning cimport finish_sweep
from .team cimport form_team, run_waves
from .tuning cimport BYTES_PER_CYCLE, CYCLES_WITH_GIL, SLICE_BYTES


cdef struct Task:
    const Schedule* schedule
    const Job* job


cdef void plan_schedule(
    Schedule* schedule, double footprint, Py_ssize_t scratch_limit, Py_ssize_t runs_alone
) noexcept:
    """Choose the threads and waves for planned steps whose arrays hold `footprint` bytes.

    Unless `runs_alone` is 0, they are run that many times, on other data and on one thread each.
    """
    cdef bint alone = runs_alone > 0
    cdef double cycles = 0, most_blocks = 1
    cdef Nest* nest
    cdef Sweep* sweep
    for nest in schedule.nests[:schedule.nest_count]:
        cycles += nest.route.cycles
        schedule.team.uses_blas |= nest.route.kernel >= GEMM
    for sweep in schedule.sweeps[:schedule.sweep_count]:
        cycles += sweep.cycles
        most_blocks = max(most_blocks, <double>sweep.outer_blocks * sweep.sum_blocks)
    schedule.cycles = max(cycles, footprint / BYTES_PER_CYCLE)
    form_team(&schedule.team, schedule.cycles, 1 if alone else schedule.cycles)
    for nest in schedule.nests[:schedule.nest_count]:
        schedule.scratch_per_thread = finish_planning(
            nest, schedule.team.threads, footprint * max(runs_alone, 1),
            schedule.scratch_per_thread, scratch_limit,
        )
        most_blocks = max(most_blocks, <double>nest.result_blocks * nest.sum_blocks)
    for sweep in schedule.sweeps[:schedule.sweep_count]:
        schedule.scratch_per_thread = finish_sweep(
            sweep, schedule.team.threads, schedule.scratch_per_thread
        )

    cdef double most_slices = min(ceil(most_blocks / schedule.team.threads), 2.0 ** 30)
    cdef double waves = 1 if alone else min(schedule.team.waves, most_slices)
    cdef double slices = min(footprint / schedule.team.threads / SLICE_BYTES, most_slices)
    schedule.team.waves = <Py_ssize_t>waves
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
            run_slice(schedule.nests + step, job, thread, index, schedule.team.waves * each)
        for step in range(schedule.sweep_count):
            run_sweep_slice(schedule.sweeps + step, job, thread, index, schedule.team.waves * each)


cdef void run_task(void* task, int thread, Py_ssize_t wave) noexcept nogil:
    run_thread((<Task*>task).schedule, (<Task*>task).job, thread, wave)


cdef void join_sums(const Schedule* schedule, const Job* job) noexcept nogil:
    cdef int step
    for step in range(schedule.nest_count):
        if schedule.nests[step].splits_sum:
            join_split_sums(schedule.nests + step, job)
    for step in range(schedule.sweep_count):
        join_shared_totals(schedule.sweeps + step, job)


cdef void run_alone(const Schedule* schedule, const Job* job) noexcept nogil:
    """A schedule of one thread and one wave. The caller looks after scratch memory and BLAS."""
    run_thread(schedule, job, 0, 0)
    join_sums(schedule, job)


cdef int execute(const Schedule* schedule, Job* job) except -1:
    cdef Scratch scratch = None
    cdef Task task = Task(schedule, job)
    job.scratch_per_thread = schedule.scratch_per_thread
    job.scratch = NULL
    if schedule.scratch_per_thread:
        scratch = borrow(schedule.scratch_per_thread * schedule.team.threads)
        job.scratch = scratch.data
    try:
        if schedule.cycles <= CYCLES_WITH_GIL and not schedule.team.uses_blas:
            run_alone(schedule, job)
        else:
            run_waves(&schedule.team, run_task, &task)
            join_sums(schedule, job)
        return 0
    finally:
        if scratch is not None:
            give_back(scratch)
