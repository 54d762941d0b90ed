from libc.stdint cimport uint64_t

cdef enum:
    CPU_WORDS = 16


cdef struct Cpus:
    uint64_t bits[CPU_WORDS]


cdef void claim_first_cpu(Cpus* taken) noexcept nogil
cdef void claim_own_cpu(Cpus* taken) noexcept nogil
