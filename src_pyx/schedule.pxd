from .nest cimport Job, Nest
from .sweep cimport Sweep
from .team cimport Team


cdef struct Schedule:
    Nest* nests
    Sweep* sweeps
    int nest_count, sweep_count
    Team team
    double cycles
    Py_ssize_t slices_per_wave
    Py_ssize_t scratch_per_thread
    unsigned int free_steps  # a bit for each step, nests first, whose slices any thread may take
    Py_ssize_t claims        # an offset in a thread's scratch memory


cdef void plan_schedule(
    Schedule* schedule, double footprint, Py_ssize_t scratch_limit, Py_ssize_t runs_alone
) noexcept
cdef void run_alone(const Schedule* schedule, const Job* job) noexcept nogil
cdef int execute(const Schedule* schedule, Job* job) except -1
