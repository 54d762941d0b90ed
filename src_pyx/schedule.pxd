from .nest cimport Job, Nest
from .sweep cimport Sweep


cdef struct Schedule:
    Nest* nests
    Sweep* sweeps
    int nest_count, sweep_count
    int threads, team  # that have work, and that OpenMP starts
    Py_ssize_t waves, slices_per_wave
    Py_ssize_t scratch_per_thread
    bint uses_blas, releases_gil


cdef void plan_schedule(Schedule* schedule, double footprint, Py_ssize_t scratch_limit) noexcept
cdef int execute(const Schedule* schedule, Job* job) except -1
