# The contract between the engine and the kernels of one instruction set and precision.
# Every stride is in bytes.

cdef enum:
    BFLOAT = 86  # "V", the kind of ml_dtypes' bfloat16

# How a result takes sums of integers.
cdef enum:
    SATURATES
    WRAPS        # it has the program's own dtype
    FROM_FLOATS  # the program's dtype is floating, so they are scaled as floats

# How an array stores its elements.
cdef struct Format:
    char kind  # of one part, as in NumPy: b, i, u, f or BFLOAT
    char part_bytes
    char parts  # 2 for complex
    char swapped
    char rule  # of a result
    # An element may be a group of terms, `gap` apart in an array, or side by side for the kernels.
    char group    # 1, 2 or 4
    char members  # how many of them an array has; the others are zero
    Py_ssize_t gap


cdef struct Run:
    char* target
    Py_ssize_t target_next
    const char* source
    Py_ssize_t source_next
    Py_ssize_t count


# Runs that follow each other.
cdef struct Rows:
    Py_ssize_t count, target, source


cdef inline Run row_of(Run run, Rows rows, Py_ssize_t row) noexcept nogil:
    run.target += row * rows.target
    run.source += row * rows.source
    return run


ctypedef void (*Reader)(const Run* run, const Rows* rows, const Format* source) noexcept nogil
ctypedef bint (*Writer)(
    const Run* run, const Rows* rows, const Format* target, bint is_signed
) noexcept nogil

ctypedef int Kernel
cdef enum:
    TILE    # vectors run along N: b and c are contiguous there
    GATHER  # the same, but only c is contiguous: b's vectors are put together element by element
    DOT     # vectors run along K: a and b are contiguous there, and c is along M
    LANES   # vectors run along the batch: a, b and c are contiguous there
    GEMM
    GEMV
    KERNELS

cdef enum:
    VECTOR_KERNELS = 4
    MOST_ROWS = 8
    MOST_COLUMNS = 4
    MOST_GATHERED = 8  # real numbers in a row of a GATHER tile
    TAILS = 16
    ONE_COUNT = 4096  # the longest row that is summed as a product with ones
    LONGEST_PIECE = 64  # elements on a side of a piece that is transposed
    UNROLLED = 4  # vectors that a formula works on at once, to hide its latency


# Before each tile, the kernel asks for a few lines of c, a and b that will be needed later.
cdef struct Prefetch:
    Py_ssize_t lines
    Py_ssize_t tiles  # so far
    const char* starts[3]
    Py_ssize_t steps[3]  # from line to line
    Py_ssize_t nexts[3]  # from tile to tile


# c = alpha * a @ b + beta * c on one register tile, summed over k2 runs of k terms each.
cdef struct TileCall:
    Py_ssize_t a_row, b_column, c_row, c_column
    Py_ssize_t k, a_k, b_k
    Py_ssize_t k2, a_k2, b_k2
    Py_ssize_t a_next, b_next, c_next  # from one tile to the next in a call
    int tail                           # bytes in the last vector, or 0 if it is whole
    int conjugation                    # 1 for a, 2 for b, 3 for both
    bint scales                        # false if alpha is 1 and beta is 0
    bint accumulates                   # false if beta is 0: then c is not read
    bint is_deep                       # k is long enough to repay an unrolled loop
    double alpha, beta
    Prefetch* ahead                    # or NULL


ctypedef void (*TileKernel)(
    const TileCall* call, const char* a, const char* b, char* c, Py_ssize_t tiles
) noexcept nogil


# Copies `count` pieces. A piece is a row of `size` bytes, or a matrix to be transposed.
cdef struct Move:
    Py_ssize_t target_next, source_next
    Py_ssize_t size
    Py_ssize_t source_step  # within a real row that is made complex
    # A matrix has `height` dense rows in the target and `width` in the source, at any offsets.
    Py_ssize_t height, width
    Py_ssize_t target_rows[LONGEST_PIECE]
    Py_ssize_t source_rows[LONGEST_PIECE]
    Py_ssize_t ahead  # unless 0, how far to prefetch along the rows of the source or the target
    bint reads        # which of them


ctypedef void (*Mover)(
    const Move* move, char* target, const char* source, Py_ssize_t count
) noexcept nogil

ctypedef void (*WideAdder)(double* total, const char* partial, Py_ssize_t count) noexcept nogil

ctypedef bint (*Finder)(const char* buffer, Py_ssize_t size) noexcept nogil

ctypedef void (*RowFolder)(
    char* target, const char* source, Py_ssize_t rows, Py_ssize_t length
) noexcept nogil


cdef struct KernelSet:
    int vector_bytes
    # The columns of TILE and GATHER count vectors; the others' count elements.
    int most_rows[VECTOR_KERNELS][2][MOST_COLUMNS + 1]  # [kernel][complex][columns]
    # [kernel][complex][rows][columns][tail / 4]
    TileKernel tiles[VECTOR_KERNELS][2][MOST_ROWS + 1][MOST_COLUMNS + 1][TAILS]
    Mover copy_rows
    Mover make_complex        # of real rows
    Mover fill_rows[2]        # [complex]
    Mover transposers[2][17]  # [complex][side of the square], NULL where there is none
    Reader read
    Writer write
    WideAdder add_wide  # integers go to integer totals
    RowFolder fold_rows
    Finder holds_tiny
    const char* ones     # ONE_COUNT of them
    const char* no_bias  # UNROLLED vectors of -0, which adds nothing even to a zero


# One formula on rows of whole vectors. A source whose mask is 0 repeats UNROLLED vectors.
cdef struct FormulaCall:
    char* target
    char* streamed          # NULL, or a copy of the target that is written past the caches
    const char* sources[3]  # the arguments, a derivative's weight, and a unary's bias
    Py_ssize_t masks[3]
    char halves[4]          # for each source and the target: 0, or its kind if it holds halves
    const char* ahead[2]    # memory to prefetch, or NULL
    double parameters[2]
    char* second            # the target of a second slope
    Py_ssize_t rows         # 1 if it is streamed
    Py_ssize_t target_row, second_row
    Py_ssize_t source_rows[3]
    Py_ssize_t ahead_rows[2]


ctypedef void (*FormulaKernel)(
    const FormulaCall* call, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil
