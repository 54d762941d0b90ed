"""How many threads a call may use."""

import operator
import os
from contextlib import contextmanager
from threading import get_ident

from .._host import cpu_quota

cdef extern from "vector.h":
    int pb_openmp_threads()

cdef enum:
    MOST_THREADS = 1024

has_openmp = OPENMP
cdef int chosen = 0
cdef dict limits = {}  # by Python thread
cdef int default_limit = MOST_THREADS
# OpenMP's workers do not survive a fork, and a parallel region would wait for them for ever.
cdef bint forked = False

if not os.environ.get("OMP_NUM_THREADS"):
    default_limit = min(cpu_quota() or MOST_THREADS, MOST_THREADS)
# LLVM's runtime reads its environment on first use, which must be now.
pb_openmp_threads()


cpdef int get_num_threads() noexcept:
    """Return the most threads that a call made from this thread will use."""
    if forked or not OPENMP:
        return 1
    cdef int threads = chosen or min(pb_openmp_threads(), default_limit)
    return min(threads, <int>limits.get(get_ident(), threads)) if limits else threads


@contextmanager
def limit_threads(int most):
    """For calls from this thread alone."""
    limits[get_ident()] = most
    try:
        yield
    finally:
        del limits[get_ident()]


def set_num_threads(n):
    """Set the most threads that a call uses, for the whole process.

    Parameters
    ----------
    n : int or None
        From 1 to 1024. None restores the default, which follows ``OMP_NUM_THREADS``,
        CPU affinity, a container's quota and threadpoolctl's OpenMP limit.

    Examples
    --------
    >>> pb.set_num_threads(1)
    >>> pb.get_num_threads()
    1
    >>> pb.set_num_threads(None)
    """
    global chosen
    if n is not None and not hasattr(n, "__index__"):
        raise TypeError(f"n must be an integer or None, not {type(n).__name__}")
    if n is not None and not 1 <= operator.index(n) <= MOST_THREADS:
        raise ValueError(f"n is {n}; expected a thread count from 1 to {MOST_THREADS}")
    chosen = n or 0


def note_fork():
    global forked
    forked = True


os.register_at_fork(after_in_child=note_fork)
