from .contraction cimport Contraction, Route
from .kernel_set cimport Prefetch, TileCall, TileKernel
from .layout cimport Layout


# One of the three loops over a block's register tiles.
cdef struct TileLoop:
    int dimension
    int tile
    Py_ssize_t a, b, c  # strides of one element


# How one pair's blocks are covered with tiles. The first loop is the kernel's own.
cdef struct Tiling:
    TileCall call
    Prefetch ahead
    TileLoop loops[3]
    int row_loop, column_loop
    int vector_loop  # -1 if vectors run along K
    int element_bytes, vector_bytes, column_shift
    bint joins_pairs          # the second pair continues the sums of the first, in registers
    int operands[3]           # by side
    bint leads_a              # it prefetches a's next rows, rather than its next block
    const TileKernel* kernels  # [rows][columns][tail / 4]
    const TileKernel* tiny_kernels  # the same, for pairs of bfloat16 that those would take for 0


cdef void plan_tiling(
    Tiling* tiling, const Contraction* contraction, const Route* route, const Layout* layouts,
    int pair,
) noexcept nogil

cdef void join_pairs(Tiling* tilings, const Route* route, const Layout* layouts) noexcept nogil

cdef void multiply_with_tiles(
    const Tiling* tiling, const Py_ssize_t* extents, double alpha, double beta,
    char** blocks, char** following, bint is_tiny,
) noexcept nogil
