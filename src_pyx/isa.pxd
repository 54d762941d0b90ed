from .kernel_set cimport KernelSet


cdef const KernelSet* kernels_for(int real_bytes, Py_ssize_t run_bytes) noexcept nogil
cdef dict formula_kernels(int real_bytes)
