# The vector loops that fill and empty scratch buffers.

from libc.string cimport memcpy

from .kernel_set cimport Move
from .vector cimport (
    VECTOR_BYTES, Picks, first, load, load_some, load_splat, pick, prefetch, real, repeat_picks,
    store, vec, zip_groups,
)

cdef enum:
    MOST_SPREAD = 16
    GATHERED_AHEAD = 256  # elements


cdef inline void copy_piece(
    char* target, const char* source, Py_ssize_t offset, int size, int repeated
) noexcept nogil:
    if repeated:
        store(target + offset, load_splat(source, repeated), size)
    elif size == VECTOR_BYTES:
        store(target + offset, load(source + offset), VECTOR_BYTES)
    else:
        memcpy(target + offset, source + offset, size)


cdef inline Py_ssize_t spread_column(
    char* target, const char* source, Py_ssize_t count, int times, int size
) noexcept nogil:
    """Repeat each of a dense run of elements, a vector of them at a time; return how many."""
    cdef int lanes = VECTOR_BYTES // size, i
    cdef Picks picks[MOST_SPREAD]
    cdef Py_ssize_t done = 0
    cdef vec values
    for i in range(times):
        picks[i] = repeat_picks(i, times, size)
    while done + lanes <= count:
        values = load(source + done * size)
        for i in range(times):
            store(target, pick(values, picks[i]), VECTOR_BYTES)
            target += VECTOR_BYTES
        done += lanes
    return done


cdef inline Py_ssize_t gather_run(
    char* target, const char* source, Py_ssize_t stride, Py_ssize_t count, int size
) noexcept nogil:
    """Join strided elements into whole vectors; return how many."""
    cdef int lanes = VECTOR_BYTES // size
    cdef Py_ssize_t i
    for i in range(count // lanes):
        store(target + i * VECTOR_BYTES, gather(source, stride, 0, size), VECTOR_BYTES)
        prefetch(source + GATHERED_AHEAD * stride)
        source += lanes * stride
    return count // lanes * lanes


cdef inline bint move_in_pieces(
    const Move* move, char* target, const char* source, Py_ssize_t count, int piece, int repeated
) noexcept nogil:
    """Return False if pieces of this constant size do not fit. A row's last one may overlap."""
    cdef Py_ssize_t size = move.size, target_next = move.target_next, source_next = move.source_next
    cdef Py_ssize_t _row, done
    if piece < <int>sizeof(real) or piece < repeated or size < piece:
        return False
    if size == piece:
        for _row in range(count):
            copy_piece(target, source, 0, piece, repeated)
            target += target_next
            source += source_next
        return True
    for _row in range(count):
        copy_piece(target, source, 0, piece, repeated)
        done = piece
        while piece == VECTOR_BYTES and done < size - piece:
            copy_piece(target, source, done, piece, repeated)
            done += piece
        copy_piece(target, source, size - piece, piece, repeated)
        target += target_next
        source += source_next
    return True


cdef inline void move_rows(
    const Move* move, char* target, const char* source, Py_ssize_t count, int repeated
) noexcept nogil:
    """A row is a copy of a source row, or of one element of `repeated` bytes over and over."""
    cdef Py_ssize_t size = move.size, target_next = move.target_next, source_next = move.source_next
    cdef Py_ssize_t done
    if (
        VECTOR_BYTES > 16 and repeated and source_next == repeated and target_next == size
        and size < min(MOST_SPREAD * repeated, 2 * VECTOR_BYTES)
    ):
        done = spread_column(target, source, count, size // repeated, repeated)
        target, source, count = target + done * size, source + done * repeated, count - done
    elif VECTOR_BYTES > 16 and not repeated and size == target_next <= 16 and size != 12:
        if size == 4:
            done = gather_run(target, source, source_next, count, 4)
        elif size == 8:
            done = gather_run(target, source, source_next, count, 8)
        else:
            done = gather_run(target, source, source_next, count, 16)
        target, source, count = target + done * size, source + done * source_next, count - done
    # Not a loop, which the compiler would leave rolled, with pieces of a variable size.
    if not (
        move_in_pieces(move, target, source, count, VECTOR_BYTES, repeated)
        or move_in_pieces(move, target, source, count, VECTOR_BYTES // 2, repeated)
        or move_in_pieces(move, target, source, count, VECTOR_BYTES // 4, repeated)
        or move_in_pieces(move, target, source, count, VECTOR_BYTES // 8, repeated)
    ):
        move_in_pieces(move, target, source, count, VECTOR_BYTES // 16, repeated)


cdef inline void add_zero_parts(
    real* target, const char* source, Py_ssize_t step, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t i
    cdef real value
    for i in range(length):
        memcpy(&value, source + i * step, sizeof(real))
        target[2 * i], target[2 * i + 1] = value, 0


cdef void make_complex(
    const Move* move, char* target, const char* source, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t length = move.size // sizeof(real), _row
    for _row in range(count):
        if move.source_step == sizeof(real):
            add_zero_parts(<real*>target, source, sizeof(real), length)
        else:
            add_zero_parts(<real*>target, source, move.source_step, length)
        target += move.target_next
        source += move.source_next


cdef inline void transpose_square(
    const Move* move, char* target, const Py_ssize_t* target_rows, const char* source,
    const Py_ssize_t* source_rows, int side, int element,
) noexcept nogil:
    cdef int size = side * element, i, level, span
    cdef vec lines[16]
    cdef vec upper, lower
    cdef const char* ahead
    for i in range(side):
        lines[i] = load_some(source + source_rows[i], size % VECTOR_BYTES, first(size))
    if move.ahead:
        ahead = advance(source if move.reads else target, move.ahead)
        for i in range(side):
            prefetch(ahead + (source_rows if move.reads else target_rows)[i])
    for level in range(4):
        span = 1 << level
        for i in range(side):
            if span < side and not i & span:
                upper, lower = lines[i], lines[i + span]
                lines[i] = zip_groups(upper, lower, span * element, 0)
                lines[i + span] = zip_groups(upper, lower, span * element, 1)
    for i in range(side):
        store(target + target_rows[i], lines[i], size)


cdef inline const Py_ssize_t* rows_from(const Py_ssize_t* rows, Py_ssize_t first) noexcept nogil:
    return <const Py_ssize_t*>advance(<const char*>rows, first * sizeof(Py_ssize_t))


cdef inline void transpose_pieces(
    const Move* move, char* target, const char* source, Py_ssize_t count, int side, int parts
) noexcept nogil:
    """Where squares do not fill a side of a piece, the last one overlaps the one before."""
    cdef Py_ssize_t target_next = move.target_next, source_next = move.source_next, _piece
    cdef Py_ssize_t last_top = move.height - side, last_left = move.width - side, top = 0, left = 0
    cdef int element = parts * sizeof(real)
    if last_top == last_left == 0:
        for _piece in range(count):
            transpose_square(
                move, target, move.target_rows, source, move.source_rows, side, element
            )
            target, source = advance(target, target_next), advance(source, source_next)
        return
    while count:
        transpose_square(
            move, advance(target, left * element), rows_from(move.target_rows, top),
            advance(source, top * element), rows_from(move.source_rows, left), side, element,
        )
        if left < last_left:
            left = min(left + side, last_left)
        elif top < last_top:
            top, left = min(top + side, last_top), 0
        else:
            top, left, count = 0, 0, count - 1
            target += target_next
            source += source_next


cdef void add_wide(double* total, const char* partial, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if IS_WHOLE:
            (<uint64_t*>total)[i] += with_sign((<const real*>partial)[i])
        else:
            total[i] += (<const real*>partial)[i]


cdef bint holds_tiny(const char* buffer, Py_ssize_t size) noexcept nogil:
    """Whether a bfloat16 is under 2**-56, and not 0. If none is, no sum can be subnormal."""
    cdef uint16_t least = 0xffff, doubled
    cdef Py_ssize_t i
    for i in range(size // 2):
        doubled = 2 * (<const uint16_t*>buffer)[i] - 1  # without its sign, and with 0 last
        least = min(least, doubled)
    return least < ((127 - 56) << 8) - 1


cdef void fold_rows(
    char* target, const char* source, Py_ssize_t rows, Py_ssize_t length
) noexcept nogil:
    """Add two or more dense rows pairwise, into the first row of `target`, which may be `source`.

    Each pass adds the second half to the first as one run, so short rows fill vectors too.
    """
    cdef real* sums = <real*>target
    cdef const real* values = <const real*>source
    cdef Py_ssize_t half, kept, i
    cdef int lanes = VECTOR_BYTES // sizeof(real)
    while rows > 1:
        half = rows // 2 * length
        rows -= rows // 2
        kept = rows * length
        i = 0
        while i + lanes <= half:
            store(
                <char*>(sums + i),
                load(<const char*>(values + i)) + load(<const char*>(values + kept + i)),
                VECTOR_BYTES,
            )
            i += lanes
        for i in range(i, half):
            sums[i] = values[i] + values[kept + i]
        if values != sums:
            memcpy(sums + half, values + half, (kept - half) * sizeof(real))
        values = sums
