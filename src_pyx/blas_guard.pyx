"""Holds SciPy's BLAS to one thread while OpenMP threads call it. The GIL is the lock."""

import ctypes
import os

from posix.unistd cimport usleep

from scipy.linalg import cython_blas

from .scratch cimport can_map
from .threads cimport OPENMP

# OpenBLAS has a fixed number of buffers. Without OpenMP it stays threaded, and then
# overlapping calls are not safe.
cdef int MOST_CALLERS = 64 if OPENMP else 1

cdef size_t BUFFER_BYTES = 33 * 1024 * 1024  # of each of them, and a little more

cdef object library = ctypes.CDLL(cython_blas.__file__)  # it finds SciPy's BLAS, not NumPy's
cdef void* (*take_buffer)(int) noexcept nogil
cdef void (*free_buffer)(void*) noexcept nogil
cdef int (*get_threads)() noexcept nogil
cdef void (*set_threads)(int) noexcept nogil
cdef int callers = 0, forks = 0, saved_threads = 1, buffers = 0


cdef size_t address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


cdef find_thread_controls():
    """C pointers, unlike threadpoolctl's Python methods, cannot be interrupted by Ctrl-C."""
    global get_threads, set_threads
    for getter, setter in (
        ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
        ("flexiblas_get_num_threads", "flexiblas_set_num_threads"),
        ("openblas_get_num_threads", "openblas_set_num_threads"),
        ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ):
        if hasattr(library, getter):
            get_threads = <int (*)() noexcept nogil>address(library[getter])
            set_threads = <void (*)(int) noexcept nogil>address(library[setter])
            return


cdef int find_vector_bytes() except -1:
    """OpenBLAS runs narrower kernels on a CPU that is newer than it, or if it is told to."""
    for name in ("scipy_openblas_get_corename", "openblas_get_corename"):
        if hasattr(library, name):
            core = ctypes.CFUNCTYPE(ctypes.c_char_p)((name, library))().lower()
            return 64 if core in (b"skylakex", b"cooperlake", b"sapphirerapids") else 32
    return 64


cdef void pause() noexcept:
    with nogil:
        usleep(200)


cdef int with_buffers(int threads) except -1:
    """How many can have a buffer. OpenBLAS would try for ever, or exit, to get one more."""
    global buffers
    cdef void* taken[64]
    cdef int index
    while threads and callers + threads > buffers and not can_map(
        (callers + threads - buffers) * BUFFER_BYTES
    ):
        threads -= 1
    if threads == 0 and callers == 0:
        raise MemoryError(f"cannot allocate {BUFFER_BYTES} bytes for BLAS")
    if callers == 0 and threads > buffers:
        for index in range(threads):
            taken[index] = take_buffer(0)
        for index in range(threads):
            free_buffer(taken[index])  # it stays mapped
        buffers = threads
    return threads


cdef int hold_blas(int threads) except -1:
    """Return how many of `threads` may call BLAS until release_blas."""
    global callers, saved_threads
    cdef int allowed
    while True:
        allowed = 0 if forks else min(threads, MOST_CALLERS - callers)
        if allowed and take_buffer != NULL:
            allowed = with_buffers(allowed)
        if allowed:
            break
        pause()
    if callers == 0 and set_threads != NULL:
        saved_threads = get_threads()
        if saved_threads != 1:
            set_threads(1)
    callers += allowed
    return allowed


cdef void release_blas(int threads) noexcept:
    global callers
    callers -= threads
    if callers == 0 and saved_threads != 1:
        set_threads(saved_threads)


def drain():
    """Let running BLAS calls finish, or a forked child would inherit their locks."""
    global forks
    forks += 1
    while callers:
        pause()


def resume_in_parent():
    global forks
    forks -= 1


def resume_in_child():
    global forks
    forks = 0


BLAS_VECTOR_BYTES = find_vector_bytes()
if OPENMP:
    find_thread_controls()
if hasattr(library, "blas_memory_alloc"):
    take_buffer = <void* (*)(int) noexcept nogil>address(library.blas_memory_alloc)
    free_buffer = <void (*)(void*) noexcept nogil>address(library.blas_memory_free)
os.register_at_fork(before=drain, after_in_parent=resume_in_parent, after_in_child=resume_in_child)
