"""Every tuned number of the GPU back end, measured on one H100."""

# Compiling
SPECIALISED_POINTS = 2**18
FIXED_SIZE = 64  # larger sizes and strides stay arguments, so a new batch size compiles nothing
FIXED_STRIDE = 4096
GENERIC_RANK = 4

# The sweep kernel
THREADS = 256
BLOCKS = 16 * 132  # that keep the whole chip busy
LOADED_BYTES = 64  # that a thread asks for before it waits
SHORT_SUM = 32  # terms of a product that one thread takes alone

# The tile kernel
TILES = 2 * 132  # that keep the whole chip busy
LEAST_CHUNK = 128

# Accuracy: the longest sums in single precision
TERMS_IN_REGISTER = 512
TERMS_IN_GEMM = 2048  # if the result is small
SMALL_RESULT = 256 * 256
PARTIAL_BYTES = 2**26  # of the short sums that a long one is cut into

# Routes
LEAST_REUSE = 8  # of each element read, from which tiles and cuBLAS beat a sweep
PRODUCTS_PER_GEMM = 10**8  # that hide the cost of one more call
MOST_GEMMS = 4096
