# The register-tile product. Arguments named kernel, rows, columns, parts and tail are
# constants in each stamped copy, so the loops over them unroll and the sums live in registers.
#
# `parts` is 2 for complex data. A complex sum is kept as the four sums of its real products,
# which join once at the end; conjugation is only a choice of signs there.

from cython cimport unlikely

from .kernel_set cimport DOT, GATHER, LANES, MOST_COLUMNS, MOST_ROWS, TILE, Prefetch, TileCall
from .vector cimport (
    RAISES_B, SHRINK, VECTOR_BYTES, Mask, add_product, advance, blend, first, keep, load,
    load_narrow, load_narrow_first, load_some, load_splat, prefetch, real, settle, splat, store,
    swap_groups, times, vec, zip_groups,
)

cdef enum:
    MOST_SUMS = 32
    ANY_TAIL = -1  # the last vector is partial, and call.tail has its size

# The copies of a kernel's loop.
cdef enum Loop:
    ANY_STRIDES
    DENSE_C    # its rows follow each other, and are ragged
    A_ALONG_K  # for long sums, with a contiguous in this direction
    A_ALONG_M

# What a partial vector's loads need to know.
cdef struct Tail:
    Mask mask
    int lanes

cdef real SIGNS[4][2][16]  # [conjugation][Re(a) or Im(a)][lane]


cdef void fill_signs() noexcept:
    cdef int conjugation, lane, a_sign, b_sign
    for conjugation in range(4):
        a_sign = -1 if conjugation & 1 else 1
        b_sign = -1 if conjugation & 2 else 1
        for lane in range(16):
            SIGNS[conjugation][0][lane] = b_sign if lane % 2 else 1
            SIGNS[conjugation][1][lane] = a_sign if lane % 2 else -a_sign * b_sign


cdef inline const char* next_line(const char** base, Py_ssize_t stride, int index) noexcept nogil:
    """Line number `index`, asked for in order. One addressing mode reaches three from a base."""
    if index and index % 3 == 0:
        base[0] = advance(base[0], 3 * stride)
    return base[0] + index % 3 * stride


cdef inline vec gather(const char* source, Py_ssize_t stride, int size, int element) noexcept nogil:
    cdef vec value = load_splat(source, element)
    cdef int i
    for i in range(1, (size or VECTOR_BYTES) // element):
        value = blend(value, load_splat(next_line(&source, stride, i), element), element, i)
    return value


cdef inline void store_first(
    char* target, Py_ssize_t stride, vec* values, int count, int size
) noexcept nogil:
    """Store the first `size` bytes of each vector, in pieces: AMD's masked stores are slow."""
    cdef int level, piece, i
    cdef const char* base
    for level in range(1, 5):
        piece = VECTOR_BYTES >> level
        if piece >= <int>sizeof(real) and size & piece:
            base = target
            for i in range(count):
                store(<char*>next_line(&base, stride, i), values[i], piece)
                values[i] = swap_groups(values[i], piece)
            target += piece


cdef inline void add_terms(
    vec* sums, const char* a, Py_ssize_t a_row, Py_ssize_t along, const char* b,
    Py_ssize_t b_column, Tail last, int kernel, int rows, int columns, int parts, int tail,
    bint starts,
) noexcept nogil:
    """Add one term to each sum. The first term starts it: on Zen, zeroing costs a fifth more."""
    cdef int element = parts * sizeof(real), lanes = VECTOR_BYTES // element
    cdef vec right[2 * MOST_COLUMNS]
    cdef vec left = splat(0), factor
    cdef vec* total
    cdef const char* row
    cdef int i, j, part, size
    for j in range(columns):
        size = tail if kernel > GATHER or j == columns - 1 else 0
        if kernel == GATHER:
            right[j] = gather(b, b_column, size, element)
            b = advance(b, lanes * b_column)
        elif SHRINK == 1:
            right[j] = load_some(b + j * b_column, size, last.mask)
        elif size:
            right[j] = load_narrow_first(b + j * b_column, last.lanes)
        else:
            right[j] = load_narrow(b + j * b_column)
        if rows * parts > 1:
            right[j] = keep(right[j])
        if kernel > GATHER and parts == 2:
            right[columns + j] = swap_groups(right[j], sizeof(real))
    for i in range(rows):
        row = next_line(&a, a_row, i) + along
        for part in range(parts):
            if kernel <= GATHER:
                left = load_splat(row + part * sizeof(real), sizeof(real))
            elif part == 0:
                left = load_some(row, tail, last.mask)
                if columns * parts > 1:
                    left = keep(left)
            for j in range(columns):
                factor = right[part * columns + j if kernel > GATHER else j]
                total = sums + (part * columns + j) * rows + i
                total[0] = times(left, factor) if starts else add_product(total[0], left, factor)


cdef inline void sum_terms(
    vec* sums, const TileCall* call, const char* a, const char* b, Tail last,
    int kernel, int rows, int columns, int parts, int tail,
) noexcept nogil:
    cdef Py_ssize_t a_row = call.a_row, a_k = call.a_k, b_k = call.b_k
    cdef Py_ssize_t b_column = VECTOR_BYTES // SHRINK if kernel == TILE else call.b_column
    cdef Py_ssize_t left = call.k - 1, runs = call.k2
    add_terms(sums, a, a_row, 0, b, b_column, last, kernel, rows, columns, parts, tail, True)
    # Written so that the compiler makes the loop over k a straight run with one branch.
    if left == 0:
        runs -= 1
        if runs == 0:
            return
        a += call.a_k2 - a_k
        b += call.b_k2 - b_k
        left = 1
    while True:
        while True:
            a += a_k
            b += b_k
            add_terms(
                sums, a, a_row, 0, b, b_column, last, kernel, rows, columns, parts, tail, False
            )
            left -= 1
            if left == 0:
                break
        runs -= 1
        if runs == 0:
            return
        left = call.k
        a += call.a_k2 - left * a_k
        b += call.b_k2 - left * b_k


cdef inline void sum_in_threes(
    vec* sums, const TileCall* call, const char* a, const char* b, Tail last,
    int rows, int columns, int parts, int tail, Loop loop,
) noexcept nogil:
    """Three terms share their updates of addresses, which counts on a core with two threads.

    The widest tiles have work enough in one term, and would spill.
    """
    cdef Py_ssize_t element = parts * sizeof(real), b_k = call.b_k, width = VECTOR_BYTES // SHRINK
    cdef Py_ssize_t a_row = element if loop == A_ALONG_M else call.a_row
    cdef Py_ssize_t a_k = element if loop == A_ALONG_K else call.a_k
    cdef Py_ssize_t left = call.k - 1, runs = call.k2
    cdef int i, j
    add_terms(sums, a, a_row, 0, b, width, last, TILE, rows, columns, parts, tail, True)
    a += a_k
    b += b_k
    while True:
        while left >= 3 and VECTOR_BYTES < 64:
            for i in range(3):
                add_terms(
                    sums, a, a_row, i * a_k, b + i * b_k, width, last,
                    TILE, rows, columns, parts, tail, False,
                )
                for j in range(rows * columns * parts):
                    settle(sums[j])
            a, b = advance(a, 3 * a_k), advance(b, 3 * b_k)
            left -= 3
        while left:
            add_terms(sums, a, a_row, 0, b, width, last, TILE, rows, columns, parts, tail, False)
            a, b = advance(a, a_k), advance(b, b_k)
            left -= 1
        runs -= 1
        if runs == 0:
            return
        left = call.k
        a += call.a_k2 - left * a_k
        b += call.b_k2 - left * b_k


cdef inline void sum_dots(
    vec* sums, const TileCall* call, const char* a, const char* b, Tail last,
    int rows, int columns, int parts, int tail,
) noexcept nogil:
    """Few sums are each kept in several `ways`, so that their additions overlap."""
    cdef Py_ssize_t a_row = call.a_row, b_column = call.b_column, run, done
    cdef Py_ssize_t whole = call.k * <Py_ssize_t>(parts * sizeof(real)) & -VECTOR_BYTES
    cdef int count = rows * columns * parts, ways = 4 // count if count <= 2 else 1, i
    if call.k2 == 1 and whole == (0 if tail else VECTOR_BYTES):
        add_terms(sums, a, a_row, 0, b, b_column, last, DOT, rows, columns, parts, tail, True)
        return
    for i in range(count * ways):
        sums[i] = splat(0)
    for run in range(call.k2):
        done = 0
        while ways > 1 and done + ways * VECTOR_BYTES <= whole:
            for i in range(ways):
                add_terms(
                    sums + i * count, a + done, a_row, 0, b + done // SHRINK, b_column, last,
                    DOT, rows, columns, parts, 0, False,
                )
                done += VECTOR_BYTES
        while done < whole:
            add_terms(
                sums, a + done, a_row, 0, b + done // SHRINK, b_column, last,
                DOT, rows, columns, parts, 0, False,
            )
            done += VECTOR_BYTES
        if tail:
            add_terms(
                sums, a + done, a_row, 0, b + done // SHRINK, b_column, last,
                DOT, rows, columns, parts, tail, False,
            )
        a += call.a_k2
        b += call.b_k2
    for i in range(count, count * ways):
        sums[i % count] += sums[i]


cdef void sum_excess(vec* excess, const TileCall* call, const char* a, int rows) noexcept nogil:
    """What raising b adds to each row of a tile: its product with a b of zeros, in every lane."""
    cdef Py_ssize_t lanes = VECTOR_BYTES // 4, k = call.k, run, term
    cdef Py_ssize_t whole = k & -lanes if call.a_k == 4 else 0
    cdef const char* starts[MOST_ROWS]
    cdef vec sums[MOST_ROWS]
    cdef int i, level
    for i in range(MOST_ROWS):
        excess[i] = splat(0)
    for run in range(call.k2):
        for i in range(MOST_ROWS):
            starts[i], sums[i] = a + run * call.a_k2 + min(i, rows - 1) * call.a_row, splat(0)
        for term in range(whole // lanes):
            for i in range(MOST_ROWS):
                sums[i] = add_product(sums[i], load(starts[i] + term * VECTOR_BYTES), splat(0))
        for level in range(1, 5):
            for i in range(MOST_ROWS):
                sums[i] += swap_groups(sums[i], VECTOR_BYTES >> level)
        for term in range(whole, k):
            for i in range(MOST_ROWS):
                sums[i] = add_product(sums[i], load_splat(starts[i] + term * call.a_k, 4), splat(0))
        for i in range(MOST_ROWS):
            excess[i] += sums[i]


cdef inline void join_parts(
    vec* values, const vec* sums, int kernel, int count, int parts, int conjugation
) noexcept nogil:
    cdef vec real_signs = load(<const char*>SIGNS[conjugation][0])
    cdef vec imaginary_signs = load(<const char*>SIGNS[conjugation][1])
    cdef vec by_real, by_imaginary  # Re(a) * b, and Im(a) * b with its parts swapped
    cdef int i
    for i in range(count):
        if parts == 1:
            values[i] = sums[i]
            continue
        if kernel <= GATHER:
            by_real, by_imaginary = sums[i], swap_groups(sums[count + i], sizeof(real))
        else:
            by_real = zip_groups(sums[i], sums[count + i], sizeof(real), 0)
            by_imaginary = zip_groups(sums[i], sums[count + i], sizeof(real), 1)
        values[i] = by_real * real_signs + by_imaginary * imaginary_signs


cdef inline void scale_vectors(
    vec* values, int count, const TileCall* call, const char* c, Py_ssize_t stride, int tail,
    Mask mask,
) noexcept nogil:
    cdef int i
    for i in range(count):
        values[i] *= splat(<real>call.alpha)
    if call.accumulates:
        for i in range(count):
            values[i] += splat(<real>call.beta) * load_some(next_line(&c, stride, i), tail, mask)


cdef inline void write_tile(
    vec* sums, const TileCall* call, char* c, Mask mask,
    int kernel, int rows, int columns, int tail, bint dense,
) noexcept nogil:
    """If c's rows are `dense`, each but the last may spill into the next, which overwrites it."""
    cdef Py_ssize_t c_row = call.c_row
    cdef Py_ssize_t c_column = call.c_column if kernel == LANES else VECTOR_BYTES
    cdef int whole = columns if tail == 0 else 0 if kernel == LANES else columns - 1
    cdef int size = call.tail if tail == ANY_TAIL else tail
    cdef const char* base = c
    cdef char* row
    cdef int i, j
    if unlikely(call.scales):
        for j in range(columns):
            scale_vectors(
                sums + j * rows, rows, call, c + j * c_column, c_row, 0 if j < whole else tail, mask
            )
    for i in range(rows):
        row = <char*>next_line(&base, c_row, i)
        for j in range(whole):
            store(row + j * c_column, sums[j * rows + i], VECTOR_BYTES)
        if dense and i < rows - 1:
            store(row + whole * c_column, sums[whole * rows + i], 16 if tail < 16 else 32)
        elif dense:
            store_first(row + whole * c_column, 0, sums + whole * rows + i, 1, tail)
    for j in range(whole, 0 if dense else columns):
        store_first(c + j * c_column, c_row, sums + j * rows, rows, size)


cdef inline void write_dots(
    vec* sums, int rows, int parts, int size, const TileCall* call, char* c
) noexcept nogil:
    """Add up the first `size` bytes of each row's vector, and write the totals side by side."""
    cdef int element = parts * sizeof(real)
    cdef int whole = rows * element // VECTOR_BYTES, tail = rows * element % VECTOR_BYTES
    cdef int level, group, count, i
    cdef vec even, odd
    for level in range(4):
        group = element << level
        count = (rows + (1 << level) - 1) >> level
        for i in range(MOST_ROWS // 2):
            if group < VECTOR_BYTES and 2 * i < count:
                even = sums[2 * i]
                if 2 * i + 1 < count:
                    odd = sums[2 * i + 1]
                    even, odd = zip_groups(even, odd, group, 0), zip_groups(even, odd, group, 1)
                else:
                    odd = swap_groups(even, group)
                sums[i] = even + odd if group < size else even
    if unlikely(call.scales):
        scale_vectors(sums, whole, call, c, VECTOR_BYTES, 0, first(tail))
        scale_vectors(sums + whole, tail > 0, call, c + whole * VECTOR_BYTES, 0, tail, first(tail))
    for i in range(whole):
        store(c + i * VECTOR_BYTES, sums[i], VECTOR_BYTES)
    store_first(c + whole * VECTOR_BYTES, 0, sums + whole, 1, tail)


cdef inline void prefetch_next_lines(Prefetch* ahead) noexcept nogil:
    cdef const char* lines[3]
    cdef Py_ssize_t left = ahead.lines
    cdef int side
    for side in range(3):
        lines[side] = ahead.starts[side] + ahead.tiles * ahead.nexts[side]
    ahead.tiles += 1
    while True:
        for side in range(3):
            prefetch(lines[side])
        left -= 1
        if left == 0:
            return
        for side in range(3):
            lines[side] = advance(lines[side], ahead.steps[side])


cdef inline void walk_tiles(
    const TileCall* call, Prefetch* ahead, const char* a, const char* b, char* c, Py_ssize_t tiles,
    int kernel, int rows, int columns, int parts, int tail, Loop loop,
) noexcept nogil:
    cdef vec sums[MOST_SUMS]
    cdef vec values[MOST_SUMS]  # apart, so that the branches of writing cannot spill the sums
    cdef vec excess[MOST_ROWS]
    cdef bint has_excess = False
    cdef Mask mask = first(call.tail if tail == ANY_TAIL else tail)
    cdef Tail last
    cdef const char* base
    cdef int j
    last.mask, last.lanes = mask, call.tail // sizeof(real)
    while True:
        if unlikely(ahead != NULL):
            prefetch_next_lines(ahead)
        if RAISES_B and not has_excess:
            sum_excess(excess, call, a, rows)
            has_excess = call.a_next == 0
        if kernel == DOT:
            sum_dots(sums, call, a, b, last, rows, columns, parts, tail)
        elif loop >= A_ALONG_K:
            base = c + columns * VECTOR_BYTES - 1
            for j in range(rows):
                prefetch(next_line(&base, call.c_row, j))
            sum_in_threes(sums, call, a, b, last, rows, columns, parts, tail, loop)
        else:
            sum_terms(sums, call, a, b, last, kernel, rows, columns, parts, tail)
        join_parts(values, sums, kernel, rows * columns, parts, call.conjugation)
        for j in range(rows * columns * RAISES_B):
            values[j] -= excess[j % rows]
        if kernel == DOT:
            for j in range(columns):
                write_dots(
                    values + j * rows, rows, parts, tail if tail > 0 else VECTOR_BYTES, call,
                    c + j * call.c_column,
                )
        else:
            write_tile(values, call, c, mask, kernel, rows, columns, tail, loop == DENSE_C)
        a += call.a_next
        b += call.b_next
        c += call.c_next
        tiles -= 1
        if tiles == 0:
            return


cdef inline void multiply_tiles(
    const TileCall* call, const char* a, const char* b, char* c, Py_ssize_t tiles,
    int kernel, int rows, int columns, int parts, int tail,
) noexcept nogil:
    """The common tiles get a second loop for the plain case, with the options compiled out."""
    cdef int element = parts * sizeof(real)
    cdef bint ragged = 0 < tail < 32 and tail & (tail - 1)  # it takes several stores
    cdef bint is_plain = call.k2 == 1 and not call.scales
    cdef TileCall plain = call[0]
    plain.k2, plain.scales = 1, False
    if kernel == DOT:
        is_plain = is_plain and columns == 1 and call.k * element <= VECTOR_BYTES
        plain.k = 0 if tail else VECTOR_BYTES // element  # only whole vectors count
    elif tail == ANY_TAIL:
        is_plain = False
    elif kernel == LANES:
        is_plain = is_plain and call.k == 1  # products of numbers, and outer products
        plain.k = 1
    elif ragged:
        plain.c_row = (columns - 1) * VECTOR_BYTES + tail
        is_plain = is_plain and call.c_row == plain.c_row

    cdef Prefetch* ahead = call.ahead
    cdef bint is_deep = kernel == TILE and rows * columns * parts >= 10 and call.is_deep
    if is_deep and call.a_k == element:
        walk_tiles(call, ahead, a, b, c, tiles, kernel, rows, columns, parts, tail, A_ALONG_K)
    elif is_deep and call.a_row == element:
        walk_tiles(call, ahead, a, b, c, tiles, kernel, rows, columns, parts, tail, A_ALONG_M)
    elif not is_plain or SHRINK > 1:
        walk_tiles(call, ahead, a, b, c, tiles, kernel, rows, columns, parts, tail, ANY_STRIDES)
    elif kernel == DOT and tail and VECTOR_BYTES == 32 and call.tail == 16:
        walk_tiles(&plain, ahead, a, b, c, tiles, kernel, rows, columns, parts, 16, ANY_STRIDES)
    elif ragged:
        walk_tiles(&plain, ahead, a, b, c, tiles, kernel, rows, columns, parts, tail, DENSE_C)
    else:
        walk_tiles(&plain, ahead, a, b, c, tiles, kernel, rows, columns, parts, tail, ANY_STRIDES)
