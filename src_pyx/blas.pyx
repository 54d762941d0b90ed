"""gemm and gemv from SciPy. BLAS is column-major, so it computes the transposed product."""

from libc.limits cimport INT_MAX
from libc.string cimport memset
from scipy.linalg.cython_blas cimport cgemm, cgemv, dgemm, dgemv, sgemm, sgemv, zgemm, zgemv

from .contraction cimport A, B, K, M, N, Side, side_of
from .conversion cimport element_bytes
from .kernel_set cimport GEMV

# The four precisions differ only in what their pointers point to.
ctypedef void (*Gemm)(
    char*, char*, int*, int*, int*, void*, void*, int*, void*, int*, void*, void*, int*
) noexcept nogil
ctypedef void (*Gemv)(
    char*, int*, int*, void*, void*, int*, void*, int*, void*, void*, int*
) noexcept nogil

cdef Gemm[4] GEMMS = [<Gemm>sgemm, <Gemm>dgemm, <Gemm>cgemm, <Gemm>zgemm]
cdef Gemv[4] GEMVS = [<Gemv>sgemv, <Gemv>dgemv, <Gemv>cgemv, <Gemv>zgemv]

cdef union Scalar:
    float[2] as_single
    double[2] as_double


cdef bint set_leading(
    BlasMatrix* matrix, Py_ssize_t lines, Py_ssize_t stride, Py_ssize_t length, int element
) noexcept nogil:
    cdef Py_ssize_t leading = stride // element if lines > 1 else length
    matrix.leading = <int>leading
    # The product keeps a 32-bit offset inside the library from overflowing.
    return (lines == 1 or stride % element == 0) and length <= leading <= INT_MAX // (2 * lines)


cdef bint describe_for_blas(
    BlasMatrix* matrix, const Layout* layout, const Contraction* contraction, const Route* route,
    int operand,
) noexcept nogil:
    """Describe an operand's blocks to BLAS; return whether it can take them."""
    cdef Side side = side_of(operand)
    cdef int element = element_bytes(contraction.format)
    cdef bint conjugated = contraction.operands[operand].conjugated
    cdef int down = K if side == B else M
    cdef int across = K if side == A else N
    if not (layout.buffer_bytes or contraction.operands[operand].aligned):
        return False
    if route.kernel == GEMV and side == A:
        down, across = across, down

    cdef Py_ssize_t rows = route.extents[down], columns = route.extents[across]
    matrix.operation = b"N"
    if (
        not conjugated
        and (columns == 1 or layout.strides[across] == element)
        and set_leading(matrix, rows, layout.strides[down], columns, element)
    ):
        return True
    matrix.operation = b"C" if conjugated else b"T"
    return (
        (side == A or side == B and route.kernel != GEMV)
        and (rows == 1 or layout.strides[down] == element)
        and set_leading(matrix, columns, layout.strides[across], rows, element)
    )


cdef inline void set_scalar(Scalar* scalar, double value, Format format) noexcept nogil:
    if format.part_bytes == 4:
        scalar.as_single[0], scalar.as_single[1] = <float>value, 0
    else:
        scalar.as_double[0], scalar.as_double[1] = value, 0


cdef void multiply_with_blas(
    Kernel kernel, Format format, const Py_ssize_t* extents, double alpha, double beta,
    char* a, BlasMatrix a_matrix, char* b, BlasMatrix b_matrix, char* c, BlasMatrix c_matrix,
) noexcept nogil:
    cdef int m = <int>extents[M], n = <int>extents[N], k = <int>extents[K]
    cdef int precision = 2 * (format.parts - 1) + (format.part_bytes == 8)
    cdef bint by_columns = a_matrix.operation == b"N"
    cdef Scalar alpha_value, beta_value
    cdef Py_ssize_t i, run, element = element_bytes(format)
    if kernel == GEMV and beta == 0:
        # Some builds of gemv multiply by beta even then, which would keep a NaN.
        run = m if c_matrix.leading == 1 else 1
        for i in range(m // run):
            memset(c + i * c_matrix.leading * element, 0, run * element)
        beta = 1
    set_scalar(&alpha_value, alpha, format)
    set_scalar(&beta_value, beta, format)
    if kernel == GEMV:
        GEMVS[precision](
            &a_matrix.operation, &m if by_columns else &k, &k if by_columns else &m,
            &alpha_value, a, &a_matrix.leading, b, &b_matrix.leading,
            &beta_value, c, &c_matrix.leading,
        )
    else:
        GEMMS[precision](
            &b_matrix.operation, &a_matrix.operation, &n, &m, &k,
            &alpha_value, b, &b_matrix.leading, a, &a_matrix.leading,
            &beta_value, c, &c_matrix.leading,
        )
