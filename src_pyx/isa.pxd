from .kernel_set cimport Format, KernelSet


cdef const KernelSet* kernels_for(Format working, Py_ssize_t run_bytes) noexcept nogil
cdef const KernelSet* widening_kernels(Format narrow, Py_ssize_t run_bytes) noexcept nogil
cdef dict formula_kernels(Format working)
