"""Keeps the threads of a call on separate CPUs.

After a NumPy product its BLAS workers spin, so Linux sees no idle CPU and wakes our worker on
the caller's own, which halves the speed. The spinners yield, so moving beside one costs nothing.
"""

from libc.string cimport memset

cdef extern from "vector.h" nogil:
    int pb_current_cpu()
    int pb_get_allowed_cpus(Cpus* cpus, size_t size)
    int pb_set_allowed_cpus(Cpus* cpus, size_t size)
    uint64_t atomic_or "__sync_fetch_and_or"(uint64_t* word, uint64_t bits)


cdef bint claim(Cpus* taken) noexcept nogil:
    """Mark the current CPU; return False if another thread has marked it."""
    cdef int cpu = pb_current_cpu()
    if not 0 <= cpu < 64 * CPU_WORDS:
        return True
    cdef uint64_t bit = <uint64_t>1 << cpu % 64
    return not atomic_or(taken.bits + cpu // 64, bit) & bit


cdef void claim_first_cpu(Cpus* taken) noexcept nogil:
    memset(taken, 0, sizeof(Cpus))
    claim(taken)


cdef void claim_own_cpu(Cpus* taken) noexcept nogil:
    """Move a worker off a CPU that is taken. Its affinity is left as it was."""
    cdef Cpus allowed, free
    cdef int word
    if claim(taken) or pb_get_allowed_cpus(&allowed, sizeof(Cpus)) != 0:
        return
    for word in range(CPU_WORDS):
        free.bits[word] = allowed.bits[word] & ~atomic_or(taken.bits + word, 0)
    if pb_set_allowed_cpus(&free, sizeof(Cpus)) == 0:  # it fails if none is free
        pb_set_allowed_cpus(&allowed, sizeof(Cpus))
        claim(taken)
