# Casts runs of numbers between `real` and every other dtype, in native byte order.

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from .kernel_set cimport BFLOAT, WRAPS, Format, Rows, Run, row_of
from .vector cimport (
    IS_WHOLE, VECTOR_BYTES, equal, larger, load, load_halves, real, round_to_even, select, smaller,
    splat, store, store_halves, vec,
)

ctypedef fused Whole:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused Stored:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

cdef enum:
    STAGED = 512  # numbers on the stack

# What a loop does to each number besides the cast of C.
cdef enum Rule:
    PLAIN
    TRUTH
    SATURATING
    SATURATING_UNSIGNED  # `real` is an integer, and not one with a sign


cdef inline Run with_steps(Run run, Py_ssize_t target, Py_ssize_t source) noexcept nogil:
    """The compiler vectorises a loop once its steps are constants."""
    return Run(run.target, target, run.source, source, run.count)


cdef inline real read_one(Stored stored, Rule rule) noexcept nogil:
    return <real>(stored != 0) if rule == TRUTH else <real>stored


cdef inline void read_loop(Run run, Stored stored, Rule rule) noexcept nogil:
    cdef Py_ssize_t i
    cdef real value
    for i in range(run.count):
        memcpy(&stored, run.source + i * run.source_next, sizeof(Stored))
        value = read_one(stored, rule)
        memcpy(run.target + i * run.target_next, &value, sizeof(real))


cdef inline void read_as(Run run, Stored stored, Rule rule) noexcept nogil:
    if run.source_next == sizeof(Stored) and run.target_next == sizeof(real):
        read_loop(with_steps(run, sizeof(real), sizeof(Stored)), stored, rule)
    else:
        read_loop(run, stored, rule)


cdef inline void group_loop(
    Run run, int group, int members, Py_ssize_t gap, Stored stored, Rule rule
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int member, bits = 32 // group
    cdef uint32_t lane, term
    for i in range(run.count):
        lane = 0
        for member in range(members):
            memcpy(&stored, run.source + i * run.source_next + member * gap, sizeof(Stored))
            term = <uint32_t>(stored != 0) if rule == TRUTH else <uint32_t>stored
            lane |= (term & (1 << bits) - 1) << member * bits
        memcpy(run.target + i * run.target_next, &lane, 4)


cdef inline void read_groups(
    Run run, int group, const Format* source, Stored stored, Rule rule
) noexcept nogil:
    cdef Py_ssize_t size = sizeof(Stored), gap = source.gap
    if source.members < group:
        group_loop(run, group, source.members, gap, stored, rule)
    elif run.target_next == 4 and run.source_next == size:
        group_loop(with_steps(run, 4, size), group, group, gap, stored, rule)
    elif run.target_next == 4 and run.source_next == group * size and gap == size:
        group_loop(with_steps(run, 4, group * size), group, group, size, stored, rule)
    elif gap == size:
        group_loop(run, group, group, size, stored, rule)
    else:
        group_loop(run, group, group, gap, stored, rule)


cdef inline void read_bytes(Run run, const Format* source, Stored stored, Rule rule) noexcept nogil:
    if not (IS_WHOLE and sizeof(real) == 4 and source.group > 1):
        read_as(run, stored, rule)
    elif source.group == 2:
        read_groups(run, 2, source, stored, rule)
    else:
        read_groups(run, 4, source, <uint8_t>0, rule)


cdef inline void cast_dense_halves(
    char* target, const char* source, Py_ssize_t count, bint is_bfloat, bint reads
) noexcept nogil:
    """At least a vector of them. The last vector overlaps the one before."""
    cdef Py_ssize_t lanes = VECTOR_BYTES // 4, at = 0
    while True:
        if reads:
            store(target + 4 * at, load_halves(source + 2 * at, is_bfloat), VECTOR_BYTES)
        else:
            store_halves(target + 2 * at, load(source + 4 * at), is_bfloat)
        if at == count - lanes:
            return
        at = min(at + lanes, count - lanes)


cdef inline void move_numbers(Run run, int size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(run.count):
        memcpy(run.target + i * run.target_next, run.source + i * run.source_next, size)


cdef inline void cast_halves(Run run, bint is_bfloat, bint reads) noexcept nogil:
    """What is strided, or short of a vector, passes through the stack."""
    cdef int source_bytes = 2 if reads else 4, target_bytes = 4 if reads else 2
    cdef Py_ssize_t lanes = VECTOR_BYTES // 4, count
    cdef bint reads_dense = run.source_next == source_bytes and run.count >= lanes
    cdef bint writes_dense = run.target_next == target_bytes and run.count >= lanes
    if reads_dense and writes_dense:
        cast_dense_halves(run.target, run.source, run.count, is_bfloat, reads)
        return
    cdef float before[STAGED]
    cdef float after[STAGED]
    cdef Run into
    store(<char*>before, splat(0), VECTOR_BYTES)
    while run.count > 0:
        count = run.count if run.count <= STAGED else STAGED // 2  # which leaves whole vectors
        into = Run(<char*>before, source_bytes, run.source, run.source_next, count)
        if reads and run.source_next == 4:
            move_numbers(with_steps(into, 2, 4), 2)
        elif not reads_dense:
            move_numbers(into, source_bytes)
        cast_dense_halves(
            run.target if writes_dense else <char*>after,
            run.source if reads_dense else <char*>before, max(count, lanes), is_bfloat, reads,
        )
        if not writes_dense:
            move_numbers(
                Run(run.target, run.target_next, <char*>after, target_bytes, count), target_bytes
            )
        run.source += count * run.source_next
        run.target += count * run.target_next
        run.count -= count


cdef inline void read_run(Run run, const Format* source) noexcept nogil:
    """Only float32 reads the half types."""
    cdef int size = source.part_bytes
    if source.kind == b"b":
        read_bytes(run, source, <uint8_t>0, TRUTH)
    elif source.kind == b"i":
        if size == 1:
            read_bytes(run, source, <int8_t>0, PLAIN)
        elif size == 2:
            read_as(run, <int16_t>0, PLAIN)
        elif size == 4:
            read_as(run, <int32_t>0, PLAIN)
        else:
            read_as(run, <int64_t>0, PLAIN)
    elif source.kind == b"u":
        if size == 1:
            read_bytes(run, source, <uint8_t>0, PLAIN)
        elif size == 2:
            read_as(run, <uint16_t>0, PLAIN)
        elif size == 4:
            read_as(run, <uint32_t>0, PLAIN)
        else:
            read_as(run, <uint64_t>0, PLAIN)
    elif not IS_WHOLE:
        if size == 8:
            read_as(run, <double>0, PLAIN)
        elif size == 4:
            read_as(run, <float>0, PLAIN)
        elif sizeof(real) == 4 and source.group > 1:
            read_groups(run, 2, source, <uint16_t>0, PLAIN)
        elif sizeof(real) == 4:
            cast_halves(run, source.kind == BFLOAT, True)


cdef inline int64_t with_sign(real value) noexcept nogil:
    return <int32_t>value if sizeof(real) == 4 else <int64_t>value


cdef inline bint saturate(Whole* target, real value, bint is_signed) noexcept nogil:
    """Return whether the value lies outside the type's range."""
    cdef int bits = 8 * sizeof(Whole) - (<Whole>-1 < 1)
    cdef Whole most = <Whole>(~<uint64_t>0 >> (64 - bits)), least = ~most
    cdef bint below, above
    if IS_WHOLE:
        below = is_signed and with_sign(value) < <int64_t>least
        above = not (is_signed and with_sign(value) < 0) and <uint64_t>value > <uint64_t>most
        target[0] = least if below else most if above else <Whole>with_sign(value)
        if not is_signed and not above:
            target[0] = <Whole>value
        return below or above
    value = round_to_even(value) if value == value else <real>0
    below, above = value < <real>least, value >= <real>2 * <real>(most // 2 + 1)
    target[0] = least if below else most if above else <Whole>value
    return below | above


cdef inline Py_ssize_t quantise(Run run, Whole whole) noexcept nogil:
    """Saturate whole vectors of a dense run of float32 to a short type; return how many numbers."""
    cdef int bits = 8 * sizeof(Whole) - (<Whole>-1 < 1), lanes = VECTOR_BYTES // 4
    cdef vec most = splat((1 << bits) - 1), least = splat(-(1 << bits) if <Whole>-1 < 1 else 0)
    cdef vec values
    cdef uint32_t staged[256]
    cdef Py_ssize_t done = 0, count, i
    while run.count - done >= lanes:
        count = min(run.count - done, 256) & -lanes
        for i in range(count // lanes):
            values = load(run.source + 4 * done + i * VECTOR_BYTES)
            values = smaller(most, larger(least, select(equal(values, values), values, splat(0))))
            # Adding this rounds to an integer, and leaves it in the lowest bits.
            store(<char*>(staged + i * lanes), values + splat(<real>(1.5 * 2 ** 23)), VECTOR_BYTES)
        for i in range(count):
            whole = <Whole>staged[i]
            memcpy(run.target + (done + i) * sizeof(Whole), &whole, sizeof(Whole))
        done += count
    return done


cdef inline bint write_loop(Run run, Stored stored, Rule rule) noexcept nogil:
    cdef Py_ssize_t i
    cdef real value
    cdef int misfits = 0
    for i in range(run.count):
        memcpy(&value, run.source + i * run.source_next, sizeof(real))
        if Stored is float or Stored is double:
            stored = <Stored>with_sign(value) if IS_WHOLE and rule == SATURATING else <Stored>value
        elif rule >= SATURATING:
            misfits |= saturate(&stored, value, rule == SATURATING)
        else:
            stored = <Stored>(value != 0) if rule == TRUTH else <Stored>value
        memcpy(run.target + i * run.target_next, &stored, sizeof(Stored))
    return misfits


cdef inline bint write_as(Run run, Stored stored, Rule rule) noexcept nogil:
    if run.source_next == sizeof(real) and run.target_next == sizeof(Stored):
        return write_loop(with_steps(run, sizeof(Stored), sizeof(real)), stored, rule)
    return write_loop(run, stored, rule)


cdef inline int64_t rounded_long(double value) noexcept nogil:
    """Of a value under 2**51. Before AVX-512, vectors have no such conversion."""
    cdef double shifted = value + 1.5 * 2.0 ** 52  # which rounds it, into the lowest bits
    cdef int64_t bits
    memcpy(&bits, &shifted, 8)
    return bits - 0x4338000000000000LL


cdef inline bint write_small(Run run, Whole whole) noexcept nogil:
    """Round a dense run of floats if all are far from saturating; return whether they are."""
    cdef real value, most = 2.0 ** 51 if sizeof(Whole) == 8 else 2.0 ** 30
    cdef Py_ssize_t i
    cdef int misfits = 0
    for i in range(run.count):
        memcpy(&value, run.source + i * sizeof(real), sizeof(real))
        misfits |= not (value if value > 0 else -value) < most
    for i in range(0 if misfits else run.count):
        memcpy(&value, run.source + i * sizeof(real), sizeof(real))
        whole = <Whole>rounded_long(value) if sizeof(Whole) == 8 else <Whole>round_to_even(value)
        memcpy(run.target + i * sizeof(Whole), &whole, sizeof(Whole))
    return not misfits


cdef inline bint write_fitted(Run run, Stored stored, bint is_signed) noexcept nogil:
    cdef Py_ssize_t done
    if IS_WHOLE and not is_signed:
        return write_loop(run, stored, SATURATING_UNSIGNED)
    if Stored is int8_t or Stored is uint8_t or Stored is int16_t or Stored is uint16_t:
        if (
            not IS_WHOLE and sizeof(real) == 4 and run.source_next == 4
            and run.target_next == <int>sizeof(Stored)
        ):
            done = quantise(run, stored)
            run.target += done * sizeof(Stored)
            run.source += done * 4
            run.count -= done
        return write_loop(run, stored, SATURATING)
    else:
        if Stored is int32_t or Stored is int64_t:
            if (
                not IS_WHOLE and run.source_next == sizeof(real)
                and run.target_next == sizeof(Stored) and write_small(run, stored)
            ):
                return False
        return write_as(run, stored, SATURATING)


cdef inline bint write_run(Run run, const Format* target, bint is_signed) noexcept nogil:
    """Return whether an integer had to saturate. Only float32 writes the half types."""
    cdef int size = target.part_bytes
    if target.kind == b"b":
        return write_as(run, <uint8_t>0, TRUTH)
    if IS_WHOLE and target.rule == WRAPS:
        if size == 4:
            return write_as(run, <uint32_t>0, PLAIN)
        if is_signed:
            return write_as(run, <int64_t>0, SATURATING)  # which only extends the sign
        return write_loop(run, <uint64_t>0, PLAIN)
    if target.kind == b"i":
        if size == 1:
            return write_fitted(run, <int8_t>0, is_signed)
        if size == 2:
            return write_fitted(run, <int16_t>0, is_signed)
        if size == 4:
            return write_fitted(run, <int32_t>0, is_signed)
        return write_fitted(run, <int64_t>0, is_signed)
    if target.kind == b"u":
        if size == 1:
            return write_fitted(run, <uint8_t>0, is_signed)
        if size == 2:
            return write_fitted(run, <uint16_t>0, is_signed)
        if size == 4:
            return write_fitted(run, <uint32_t>0, is_signed)
        return write_fitted(run, <uint64_t>0, is_signed)
    if size == 8:
        return write_fitted(run, <double>0, is_signed)
    if size == 4:
        return write_fitted(run, <float>0, is_signed)
    if not IS_WHOLE and sizeof(real) == 4:
        cast_halves(run, target.kind == BFLOAT, False)
    return False


cdef void read_numbers(const Run* run, const Rows* rows, const Format* source) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(rows.count):
        read_run(row_of(run[0], rows[0], row), source)


cdef bint write_numbers(
    const Run* run, const Rows* rows, const Format* target, bint is_signed
) noexcept nogil:
    cdef Py_ssize_t row
    cdef bint misfit = False
    for row in range(rows.count):
        misfit |= write_run(row_of(run[0], rows[0], row), target, is_signed)
    return misfit
