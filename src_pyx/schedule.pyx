"""Shares the blocks of steps that run together among the threads."""

from libc.math cimport ceil
from libc.string cimport memset

from .contraction cimport K
from .kernel_set cimport GEMM
from .nest cimport Slice, empty_buffers, free_slices, join_split_sums, run_slice
from .nesting cimport finish_planning
from .scratch cimport Scratch, borrow, give_back
from .sweep cimport free_sweep_slices, run_sweep_slice
from .sweep_planning cimport finish_sweep
from .sweep_sums cimport join_shared_totals
from .team cimport atomic_add, form_team, run_waves
from .tuning cimport (
    BYTES_PER_CYCLE, CYCLES_WITH_GIL, SLICE_BYTES, STOLEN_CYCLES, STOLEN_SLICES,
    TERMS_TO_PREFETCH_SLICES,
)


cdef enum:
    MOST_FREE_STEPS = 8
    MOST_ROBBED = 8  # threads that one looks at


# By step, how many of a thread's slices in a wave have been asked for, and taken from the end.
cdef struct Claims:
    Py_ssize_t taken[MOST_FREE_STEPS]
    Py_ssize_t stolen[MOST_FREE_STEPS]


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
    cdef double cycles = 0, most_blocks = 1, runs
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
        runs = max(runs_alone, 1) if nest.route.extents[K] >= TERMS_TO_PREFETCH_SLICES else 1
        schedule.scratch_per_thread = finish_planning(
            nest, schedule.team.threads, footprint * runs, schedule.scratch_per_thread,
            scratch_limit,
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
    if schedule.team.threads > 1:
        plan_stealing(schedule, most_slices)


cdef Py_ssize_t free_slices_of(const Schedule* schedule, int step) noexcept nogil:
    if step < schedule.nest_count:
        return free_slices(schedule.nests + step)
    return free_sweep_slices(schedule.sweeps + step - schedule.nest_count)


cdef void plan_stealing(Schedule* schedule, double most_slices) noexcept nogil:
    """A thread that finishes early takes slices from the end of the others' shares.

    Cores often differ in speed. Sums that depend on their thread stay with it, so the bits do too.
    """
    cdef int step, steps = min(schedule.nest_count + schedule.sweep_count, MOST_FREE_STEPS)
    cdef Py_ssize_t waves = schedule.team.waves, free = 0
    for step in range(steps):
        free = max(free, free_slices_of(schedule, step))
    cdef double wanted = min(
        schedule.cycles / schedule.team.threads / STOLEN_CYCLES, most_slices, <double>free
    )
    schedule.slices_per_wave = max(
        schedule.slices_per_wave, <Py_ssize_t>min(wanted / waves, STOLEN_SLICES)
    )
    for step in range(steps if schedule.slices_per_wave > 1 else 0):
        if free_slices_of(schedule, step) >= waves * schedule.slices_per_wave:
            schedule.free_steps |= 1 << step
    if schedule.free_steps:
        schedule.claims = schedule.scratch_per_thread
        schedule.scratch_per_thread += 2 * sizeof(Claims)


cdef inline Claims* claims_of(
    const Schedule* schedule, const Job* job, int thread, Py_ssize_t wave
) noexcept nogil:
    """Waves take turns with two, so that one can be cleared while the other is in use."""
    return <Claims*>(job.scratch + thread * job.scratch_per_thread + schedule.claims) + wave % 2


cdef inline bint is_free(const Schedule* schedule, int step) noexcept nogil:
    return step < MOST_FREE_STEPS and schedule.free_steps >> step & 1


cdef inline void run_step(
    const Schedule* schedule, const Job* job, int step, Slice slice
) noexcept nogil:
    if step < schedule.nest_count:
        run_slice(schedule.nests + step, job, slice)
    else:
        run_sweep_slice(schedule.sweeps + step - schedule.nest_count, job, slice)


cdef inline void run_thread(
    const Schedule* schedule, const Job* job, int thread, Py_ssize_t wave
) noexcept nogil:
    """Take a slice of each step in turn, so that the operands they share are still in cache."""
    cdef Py_ssize_t each = schedule.slices_per_wave, index
    cdef int step
    for step in range(schedule.nest_count if wave == 0 else 0):
        empty_buffers(schedule.nests + step, job.scratch + thread * job.scratch_per_thread)
    for index in range(wave * each, (wave + 1) * each):
        for step in range(schedule.nest_count + schedule.sweep_count):
            if not is_free(schedule, step) or (
                atomic_add(claims_of(schedule, job, thread, wave).taken + step, 1) < each
            ):
                run_step(
                    schedule, job, step, Slice(thread, thread, index, schedule.team.waves * each)
                )


cdef void steal(
    const Schedule* schedule, const Job* job, int thread, Py_ssize_t wave
) noexcept nogil:
    cdef Py_ssize_t each = schedule.slices_per_wave, index
    cdef int distance, owner, step
    cdef bint found
    cdef Claims* claims
    memset(claims_of(schedule, job, thread, wave + 1), 0, sizeof(Claims))
    for distance in range(1, min(schedule.team.threads, MOST_ROBBED + 1)):
        owner, found = (thread + distance) % schedule.team.threads, True
        claims = claims_of(schedule, job, owner, wave)
        while found:
            found = False
            for step in range(schedule.nest_count + schedule.sweep_count):
                if is_free(schedule, step) and atomic_add(claims.taken + step, 1) < each:
                    index, found = (wave + 1) * each - 1 - atomic_add(claims.stolen + step, 1), True
                    run_step(
                        schedule, job, step, Slice(owner, thread, index, schedule.team.waves * each)
                    )


cdef void run_task(void* task, int thread, Py_ssize_t wave) noexcept nogil:
    run_thread((<Task*>task).schedule, (<Task*>task).job, thread, wave)
    if (<Task*>task).schedule.free_steps:
        steal((<Task*>task).schedule, (<Task*>task).job, thread, wave)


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
    cdef int thread
    job.scratch_per_thread = schedule.scratch_per_thread
    job.scratch = NULL
    if schedule.scratch_per_thread:
        scratch = borrow(schedule.scratch_per_thread * schedule.team.threads)
        job.scratch = scratch.data
    try:
        if schedule.cycles <= CYCLES_WITH_GIL and not schedule.team.uses_blas:
            run_alone(schedule, job)
        else:
            for thread in range(schedule.team.threads if schedule.free_steps else 0):
                memset(claims_of(schedule, job, thread, 0), 0, sizeof(Claims))
            run_waves(&schedule.team, run_task, &task)
            join_sums(schedule, job)
        return 0
    finally:
        if scratch is not None:
            give_back(scratch)
