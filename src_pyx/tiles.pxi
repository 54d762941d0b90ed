# The register-tile product. Arguments named kernel, rows, columns, parts and partial are
# constants in each stamped copy, so the loops over them unroll and the sums live in registers.
#
# `parts` is 2 for complex data. A complex sum is kept as Re(a) * b and Im(a) * b, which join
# once at the end; conjugation is only a choice of signs there.

from cython cimport likely, unlikely

from .kernel_set cimport DOT, LANES, MOST_COLUMNS, MOST_ROWS, TILE, TileCall
from .vector cimport (
    VECTOR_BYTES, Mask, first, load, load_first, load_splat, real, splat, store, swap_groups,
    vec, zip_groups,
)

cdef enum:
    MOST_SUMS = 32

cdef real SIGNS[4][2][16]  # [conjugation][Re(a) or Im(a)][lane]


cdef void fill_signs() noexcept:
    cdef int conjugation, lane, a_sign, b_sign
    for conjugation in range(4):
        a_sign = -1 if conjugation & 1 else 1
        b_sign = -1 if conjugation & 2 else 1
        for lane in range(16):
            SIGNS[conjugation][0][lane] = b_sign if lane % 2 else 1
            SIGNS[conjugation][1][lane] = a_sign if lane % 2 else -a_sign * b_sign


cdef inline vec load_some(const char* source, Mask mask, bint partial) noexcept nogil:
    if partial:
        return load_first(source, mask)
    return load(source)


cdef inline void store_first(
    char* target, Py_ssize_t stride, vec* values, int count, int size
) noexcept nogil:
    """Store the first `size` bytes of each vector, in pieces: AMD's masked stores are slow."""
    cdef int level, piece, i
    for level in range(1, 5):
        piece = VECTOR_BYTES >> level
        if piece >= <int>sizeof(real) and size & piece:
            for i in range(count):
                store(target + i * stride, values[i], piece)
                values[i] = swap_groups(values[i], piece)
            target += piece


cdef inline void add_terms(
    vec* sums, const char* a, Py_ssize_t a_row, const char* b, Py_ssize_t b_column, Mask mask,
    int kernel, int rows, int columns, int parts, bint partial,
) noexcept nogil:
    cdef vec right[MOST_COLUMNS]
    cdef vec left
    cdef int i, j, part
    for j in range(columns):
        right[j] = load_some(
            b + j * b_column, mask, partial and (kernel != TILE or j == columns - 1)
        )
    for i in range(rows):
        for part in range(parts):
            if kernel == TILE:
                left = load_splat(a + i * a_row + part * sizeof(real))
            else:
                left = load_some(a + i * a_row, mask, partial)
                if parts == 2:
                    left = zip_groups(left, left, sizeof(real), part)
            for j in range(columns):
                sums[(part * columns + j) * rows + i] += left * right[j]


cdef inline void sum_terms(
    vec* sums, const TileCall* call, const char* a, const char* b, Mask mask,
    int kernel, int rows, int columns, int parts, bint partial,
) noexcept nogil:
    cdef Py_ssize_t a_row = call.a_row
    cdef Py_ssize_t b_column = VECTOR_BYTES if kernel == TILE else call.b_column
    cdef Py_ssize_t left = call.k
    while True:
        add_terms(sums, a, a_row, b, b_column, mask, kernel, rows, columns, parts, partial)
        left -= 1
        if left == 0:
            break
        a += call.a_k
        b += call.b_k


cdef inline void sum_dots(
    vec* sums, const TileCall* call, const char* a, const char* b, Mask mask,
    int rows, int columns, int parts, int ways, bint partial,
) noexcept nogil:
    """Sum along contiguous rows, in `ways` separate sums so that the additions overlap."""
    cdef Py_ssize_t a_row = call.a_row, b_column = call.b_column
    cdef Py_ssize_t left = call.k * <Py_ssize_t>(parts * sizeof(real))
    cdef int way
    while ways > 1 and left >= ways * VECTOR_BYTES:
        for way in range(ways):
            add_terms(
                sums + way * rows * columns * parts, a, a_row, b, b_column, mask,
                DOT, rows, columns, parts, False,
            )
            a += VECTOR_BYTES
            b += VECTOR_BYTES
        left -= ways * VECTOR_BYTES
    while left >= VECTOR_BYTES:
        add_terms(sums, a, a_row, b, b_column, mask, DOT, rows, columns, parts, False)
        a += VECTOR_BYTES
        b += VECTOR_BYTES
        left -= VECTOR_BYTES
    if partial:
        add_terms(sums, a, a_row, b, b_column, mask, DOT, rows, columns, parts, True)


cdef inline void join_parts(vec* sums, int count, int conjugation) noexcept nogil:
    cdef vec real_signs = load(<const char*>SIGNS[conjugation][0])
    cdef vec imaginary_signs = load(<const char*>SIGNS[conjugation][1])
    cdef int i
    for i in range(count):
        sums[i] = (
            sums[i] * real_signs + swap_groups(sums[count + i], sizeof(real)) * imaginary_signs
        )


cdef inline void write_vectors(
    vec* values, int count, const TileCall* call, char* c, Py_ssize_t stride,
    Mask mask, int tail, bint partial,
) noexcept nogil:
    cdef int i
    if unlikely(call.scales):
        for i in range(count):
            values[i] *= splat(<real>call.alpha)
        if call.accumulates:
            for i in range(count):
                values[i] += splat(<real>call.beta) * load_some(c + i * stride, mask, partial)
    if partial:
        store_first(c, stride, values, count, tail)
    else:
        for i in range(count):
            store(c + i * stride, values[i], VECTOR_BYTES)


cdef inline void write_dots(
    vec* sums, int rows, int parts, const TileCall* call, char* c
) noexcept nogil:
    """Add up the lanes of each row's vector, and write the totals side by side."""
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
                    sums[i] = zip_groups(even, odd, group, 0) + zip_groups(even, odd, group, 1)
                else:
                    sums[i] = even + swap_groups(even, group)
    write_vectors(sums, whole, call, c, VECTOR_BYTES, first(tail), 0, False)
    if tail:
        write_vectors(sums + whole, 1, call, c + whole * VECTOR_BYTES, 0, first(tail), tail, True)


cdef inline void multiply_tiles(
    const TileCall* call, const char* a, const char* b, char* c, Py_ssize_t tiles,
    int kernel, int rows, int columns, int parts, bint partial,
) noexcept nogil:
    cdef vec sums[MOST_SUMS]
    cdef int count = rows * columns * parts
    cdef int ways = 4 // count if kernel == DOT and count <= 2 else 1
    cdef int tail = call.tail
    cdef Mask mask = first(tail)
    cdef Py_ssize_t run, c_row, c_column
    cdef const char* a_run
    cdef const char* b_run
    cdef int i, j
    while True:
        for i in range(count * ways):
            sums[i] = splat(0)
        a_run, b_run, run = a, b, call.k2
        while True:
            if kernel == DOT:
                sum_dots(sums, call, a_run, b_run, mask, rows, columns, parts, ways, partial)
            else:
                sum_terms(sums, call, a_run, b_run, mask, kernel, rows, columns, parts, partial)
            run -= 1
            if likely(run == 0):
                break
            a_run += call.a_k2
            b_run += call.b_k2
        for i in range(count, count * ways):
            sums[i % count] += sums[i]
        if parts == 2:
            join_parts(sums, rows * columns, call.conjugation)

        c_row = call.c_row
        c_column = VECTOR_BYTES if kernel == TILE else call.c_column
        for j in range(columns):
            if kernel == DOT:
                write_dots(sums + j * rows, rows, parts, call, c + j * c_column)
            else:
                write_vectors(
                    sums + j * rows, rows, call, c + j * c_column, c_row, mask, tail,
                    partial and (kernel == LANES or j == columns - 1),
                )
        tiles -= 1
        if tiles == 0:
            break
        a += call.a_next
        b += call.b_next
        c += call.c_next
