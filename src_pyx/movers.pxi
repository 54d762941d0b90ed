# The vector loops that fill and empty scratch buffers.

from libc.string cimport memcpy

from .kernel_set cimport Move
from .vector cimport VECTOR_BYTES, first, load, load_some, real, store, vec, zip_groups


cdef inline void copy_piece(char* target, const char* source, int size) noexcept nogil:
    if size == VECTOR_BYTES:
        store(target, load(source), VECTOR_BYTES)
    else:
        memcpy(target, source, size)


cdef void copy_rows(
    const Move* move, char* target, const char* source, Py_ssize_t count
) noexcept nogil:
    """Copy rows in the largest pieces that fit; the last piece overlaps the one before."""
    cdef Py_ssize_t size = move.size, target_next = move.target_next, source_next = move.source_next
    cdef Py_ssize_t _row, done
    cdef int level, piece
    for level in range(5):
        piece = VECTOR_BYTES >> level
        if piece < <int>sizeof(real) or size < piece:
            continue
        if size == piece:
            for _row in range(count):
                copy_piece(target, source, piece)
                target += target_next
                source += source_next
        else:
            for _row in range(count):
                copy_piece(target, source, piece)
                done = piece
                while level == 0 and done < size - piece:
                    copy_piece(target + done, source + done, piece)
                    done += piece
                copy_piece(target + size - piece, source + size - piece, piece)
                target += target_next
                source += source_next
        return


cdef inline void transpose_squares(
    const Move* move, char* target, const char* source, Py_ssize_t count, int side, int parts
) noexcept nogil:
    cdef Move steps = move[0]
    cdef int element = parts * sizeof(real), size = side * element
    cdef vec lines[8]
    cdef vec upper, lower
    cdef Py_ssize_t _square
    cdef int i, level, span
    for _square in range(count):
        for i in range(side):
            lines[i] = load_some(source + i * steps.source_row, size % VECTOR_BYTES, first(size))
        for level in range(3):
            span = 1 << level
            for i in range(side):
                if span < side and not i & span:
                    upper, lower = lines[i], lines[i + span]
                    lines[i] = zip_groups(upper, lower, span * element, 0)
                    lines[i + span] = zip_groups(upper, lower, span * element, 1)
        for i in range(side):
            store(target + i * steps.target_row, lines[i], size)
        target += steps.target_next
        source += steps.source_next


cdef void add_wide(double* total, const char* partial, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        total[i] += (<const real*>partial)[i]
