ctypedef void (*Task)(void* context, int thread, Py_ssize_t wave) noexcept nogil


cdef struct Team:
    int threads, size  # that have work, and that OpenMP starts
    Py_ssize_t waves
    bint uses_blas


cdef void form_team(Team* team, double cycles, double most_threads) noexcept
cdef int run_waves(const Team* team, Task task, void* context) except -1

cdef extern from *:
    Py_ssize_t atomic_add "__sync_fetch_and_add"(Py_ssize_t* counter, Py_ssize_t step) nogil
