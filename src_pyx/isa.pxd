from .kernel_set cimport Format, KernelSet

# The working types after float, double, int32 and int64. Those past PAIRS may have no kernels.
cdef enum:
    HALVES = 4
    BFLOATS
    BYTES
    PAIRS
    SIGNED_QUADS
    UNSIGNED_QUADS
    BFLOAT_PAIRS
    TINY_PAIRS


cdef const KernelSet* tiles_for(int type, Py_ssize_t run_bytes) noexcept nogil
cdef const KernelSet* kernels_for(Format working, Py_ssize_t run_bytes) noexcept nogil
cdef const KernelSet* widening_kernels(Format narrow, Py_ssize_t run_bytes) noexcept nogil
cdef dict formula_kernels(Format working)
