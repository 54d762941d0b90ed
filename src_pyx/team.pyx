"""Runs a task on OpenMP's threads, in waves with a check for Ctrl-C between them."""

import threading

from .._host import worker_stack_bytes

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport ceil

from .blas_guard cimport hold_blas, release_blas
from .placement cimport Cpus, claim_first_cpu, claim_own_cpu
from .scratch cimport can_map
from .threads cimport get_num_threads
from .tuning cimport CYCLES_PER_THREAD, CYCLES_PER_WAVE

cdef size_t STACK_BYTES = worker_stack_bytes()
cdef object pool = threading.local()  # OpenMP has one for each thread that calls it


cdef int startable(int size) except -1:
    """A team that there is memory for. OpenMP exits if it cannot start a thread."""
    cdef int started = getattr(pool, "size", 1)
    if size > started and not can_map((size - started) * STACK_BYTES):
        return started
    if size != started:
        pool.size = size
    return size


cdef void form_team(Team* team, double cycles, double most_threads) noexcept:
    # libgomp ends the threads that a smaller team leaves out, so the team is always whole.
    team.size = get_num_threads()
    team.threads = <int>min(cycles / CYCLES_PER_THREAD, most_threads, team.size)
    if team.threads < 2 + (team.size - 1) // 8:
        team.threads = team.size = 1
    team.waves = <Py_ssize_t>min(ceil((cycles + 1) / team.threads / CYCLES_PER_WAVE), 2.0 ** 30)


cdef void run_wave(
    int threads, int size, Task task, void* context, Py_ssize_t wave
) noexcept nogil:
    cdef int thread
    cdef Cpus taken
    if threads == 1:
        task(context, 0, wave)
        return
    claim_first_cpu(&taken)
    for thread in prange(threads, num_threads=size, schedule="static", chunksize=1):
        if thread > 0 and thread == threadid():
            claim_own_cpu(&taken)
        task(context, thread, wave)


cdef int run_waves(const Team* team, Task task, void* context) except -1:
    cdef Py_ssize_t wave
    cdef int size, held = 0
    for wave in range(team.waves):
        if wave:
            PyErr_CheckSignals()
        size = min(team.size, get_num_threads())  # a signal handler may have forked
        if team.uses_blas:
            size = held = hold_blas(size)
        try:
            if size > 1:
                size = startable(size)
            with nogil:
                run_wave(team.threads, size, task, context, wave)
        finally:
            if held:
                release_blas(held)
    return 0
