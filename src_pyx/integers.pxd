from .contraction cimport Contraction


cdef void use_integer_kernels(Contraction* contraction) noexcept nogil
