# Every tuned number of the CPU engine. Costs are cycles, measured on one AMD Zen 3 core.

cdef enum:
    # Blocks
    CACHE_LINE = 64
    CACHED_BYTES = 24 * 1024 * 1024  # a larger call prefetches, and writes past the caches
    CACHED_MASKED_BYTES = 8 * 1024 * 1024  # masked loads that miss take several times as long
    LEAST_STREAMED_BYTES = 2048   # in a block, times its results: the lines at its ends are read
    MOST_PREFETCHED_LINES = 16    # of each operand, before one tile
    TERMS_TO_PREFETCH = 48        # from which a tile can afford to prefetch from L3
    TERMS_TO_PREFETCH_SLICES = 24  # shorter sums lose more on temporaries than they gain
    TERMS_TO_UNROLL = 24
    TERMS_ACROSS_LINES = 64       # in a block, if each takes another line of a: those stay in L1
    LEAST_PANELS_BYTES = 16 * 1024  # of a block of b that is packed tile by tile
    STACK_BYTES = 24 * 1024       # a run of small matrices with its result: stays in L1
    PANEL_BYTES = 128 * 1024      # a block of b for the vector kernels: stays in L2
    LANES_BYTES = 128 * 1024      # the three blocks of the kernel that runs along the batch
    LARGE_ITEM = 1500             # M * N * K from which a stack is walked matrix by matrix
    ENOUGH_REPEATS = 4            # of a kernel along an axis, for it to beat a longer outer one
    MOST_STRIDED_TILES = 7        # along a side of a matrix, if tiles walk along the stack
    FAR_ROW_BYTES = 2048          # the hardware does not follow many rows this far apart
    SHORT_ROW_BYTES = 512         # and if they are this short, it has no time to
    STREAMED_ROWS = 16            # rows of a wide b read side by side when it is used only once
    RESULTS_TO_REPACK = 8         # for each packed element, to pack it again and write c in order
    GEMM_SIDE = 2048
    GEMM_DEPTH = 1024
    SLICE_BYTES = 96 * 1024       # data that the steps of one call share before moving on
    SCRATCH_BYTES = 10 * 1024 * 1024  # for each thread, before padding and shared sums
    LONGEST_SWEPT_BYTES = 8192    # one register of an elementwise step
    LONG_ROW_BYTES = 2048         # a row that is worth a block of its own
    LEAST_ROW_BYTES = 512         # one that formulas take from its array, rather than a copy
    SHARED_TOTALS_ELEMENTS = 262144  # the largest sum of which each thread keeps a copy
    TEMPORARY_BYTES = 96 * 1024   # a slice that one step passes to the next: stays in L2
    SHARED_WEIGHT = 2             # its least size, against what each slice reads again
    WANTED_WEIGHT = 8             # if it is then no longer than LONGEST_TEMPORARY_BYTES
    LEAST_SLICED_ROWS = 48
    LONGEST_TEMPORARY_BYTES = 2 * 1024 * 1024
    LONGEST_TOTALS_BYTES = 2 * 1024 * 1024  # of a sum over slices that each thread keeps
    STEPS_TOGETHER = 4
    KEPT_SCRATCH_BYTES = 128 * 1024 * 1024

    # Accuracy: the longest run of additions at each level of a sum
    TERMS_IN_REGISTER = 256
    TERMS_IN_ONE_BLOCK = 512      # if that is the whole sum
    TERMS_IN_DOT_GEMV = 4096
    BLOCKS_IN_SINGLE = 64
    BLOCKS_IN_DOUBLE = 1024
    BYTE_PRODUCTS_IN_INT32 = 32768

    # Threads
    CYCLES_PER_THREAD = 20000     # less work than this does not repay a thread
    CYCLES_TO_SHARE_SLICE = 100000  # for each thread, if whole slices would not divide evenly
    CYCLES_WITH_GIL = 15000
    CYCLES_PER_WAVE = 150000000   # between checks for Ctrl-C
    SCANNED_AT_ONCE = 16000000    # integers, likewise
    STOLEN_CYCLES = 12000         # the least work that one thread takes over from another
    STOLEN_SLICES = 16            # of a thread's share
    BLOCKS_PER_FILL = 8           # in such a slice, if it first fills a buffer that all use
    SHARES_PER_THREAD = 4         # of slices that add to totals, if those are small
    SHARED_TOTALS_BYTES = 64 * 1024
    BLOCKS_PER_THREAD = 12        # with fewer, the count must divide evenly
    SPLIT_SUM_ELEMENTS = 32768    # the largest result whose sum is shared among threads

    # Costs that choose the route
    BLOCK_CYCLES = 150
    CALL_CYCLES = 20
    TILE_CYCLES = 3
    NARROW_TAIL_CYCLES = 16       # to load a part of a vector that is widened
    SCRATCH_CYCLES = 250          # to have any buffer at all
    COPY_CYCLES = 100
    COPY_RUN_CYCLES = 16
    LONE_ELEMENT_CYCLES = 6       # more to copy one that has a line to itself
    BLAS_CALL_CYCLES = 800
    GEMV_ROW_CYCLES = 4           # to finish the sum along one row
    GEMM_PERCENT_OF_PEAK = 95
    CHEAP_FORMULA_CYCLES = 2      # for one vector
    COSTLY_FORMULA_CYCLES = 16
    NEAR_LINE_CYCLES = 2
    FAR_LINE_CYCLES = 30
    BYTES_PER_CYCLE = 16
    L2_BYTES_PER_CYCLE = 30
    PACKED_BYTES_PER_CYCLE = 11
    BLOCKS_IN_L2 = 8              # more are packed at that rate, however small
    GOOD_ENOUGH_CYCLES = 400      # the search for a route stops at one this cheap
    SCANNED_PRODUCTS = 500000     # from which integers are scanned for a bound
    USES_TO_SPLIT = 24            # of each complex number, to repay packing its parts apart
    SUM_BYTES_TO_SPLIT = 192      # of the complex terms of a sum, to repay packing the result too
    SCANNED_REUSE = 24
    SMALL_PRODUCT = 8192          # M * N * K below which alignment never repays packing
