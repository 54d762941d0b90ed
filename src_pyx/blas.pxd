from .contraction cimport Contraction, Route
from .conversion cimport Format
from .kernel_set cimport Kernel
from .layout cimport Layout


cdef struct BlasMatrix:
    char operation  # N, T or C
    int leading     # for a vector, its increment


cdef bint describe_for_blas(
    BlasMatrix* matrix, const Layout* layout, const Contraction* contraction, const Route* route,
    int operand,
) noexcept nogil

cdef void multiply_with_blas(
    Kernel kernel, Format format, const Py_ssize_t* extents, double alpha, double beta,
    char* a, BlasMatrix a_matrix, char* b, BlasMatrix b_matrix, char* c, BlasMatrix c_matrix,
) noexcept nogil
