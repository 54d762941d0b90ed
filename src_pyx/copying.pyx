"""Copies a block between an array and a scratch buffer, transposing or converting on the way."""

from .contraction cimport ceiling, magnitude
from .conversion cimport Format, convert_elements, element_bytes, same_format
from .isa cimport kernels_for
from .kernel_set cimport KernelSet, Move, Mover, Rows, Run
from .tuning cimport (
    CACHE_LINE, COPY_CYCLES, COPY_RUN_CYCLES, FAR_ROW_BYTES, LONE_ELEMENT_CYCLES, SHORT_ROW_BYTES,
)

cdef enum:
    LONG_RUN = 8
    WIDEST_VECTOR = 64
    STAGED_DOUBLES = 1024  # the room for a piece that is both converted and transposed
    STAGED_RUN = 64        # its elements along the array

# A box is copied in pieces (elements, rows or squares), by one call for each run of pieces.
cdef struct Method:
    Mover mover  # NULL to convert elements
    Move move
    Py_ssize_t piece[MOST_BOX_AXES]
    int run
    int along, across  # the axes of a staged piece, or -1: the array runs along the first
    double piece_cycles


cdef void append_axis(
    Box* box, Py_ssize_t size, Py_ssize_t target, Py_ssize_t source
) noexcept nogil:
    cdef BoxAxis* last = box.axes + max(box.rank - 1, 0)
    if size == 1:
        return
    if box.rank and target == last.target * last.size and source == last.source * last.size:
        last.size *= size
    else:
        box.axes[box.rank] = BoxAxis(size, target, source)
        box.rank += 1


cdef double conversion_cycles(const Box* box, BoxAxis run) noexcept nogil:
    cdef int source = element_bytes(box.source_format)
    if box.source_format.gap == source:
        source *= box.source_format.group
    cdef bint vectorised = (
        run.source == source and run.target == element_bytes(box.target_format)
        and box.source_format.parts == box.target_format.parts
    )
    return box.target_format.parts * (0.2 if vectorised else 1.5) + 15.0 / run.size


cdef inline void plan_prefetch(Move* move, const Box* box, BoxAxis along) noexcept nogil:
    """The next box is likely to continue the array's rows, which run `along` this axis."""
    move.reads, move.ahead = box.reads, along.size * move.size
    move.ahead_row = move.source_row if box.reads else move.target_row
    if magnitude(move.ahead_row) < FAR_ROW_BYTES or move.ahead > SHORT_ROW_BYTES:
        move.ahead_row = 0


cdef inline bint tiles_closely(Py_ssize_t size, int side) noexcept nogil:
    return 5 * ceiling(size, side) * side <= 6 * size


cdef bint plan_squares(Method* method, const Box* box, int written, int read) noexcept nogil:
    cdef int element = element_bytes(box.source_format), side = WIDEST_VECTOR // element
    cdef Py_ssize_t width = box.axes[written].size, height = box.axes[read].size
    cdef bint is_wide = tiles_closely(width, side) and tiles_closely(height, side)
    cdef const Mover* transposers = kernels_for(
        box.source_format, WIDEST_VECTOR * is_wide
    ).transposers[box.source_format.parts - 1]
    while side > 1 and (transposers[side] == NULL or side > min(width, height)):
        side //= 2
    if side > 1:
        method.mover = transposers[side]
        method.piece[written] = method.piece[read] = side
        method.move.target_row = box.axes[read].target
        method.move.source_row = box.axes[written].source
        plan_prefetch(&method.move, box, box.axes[read if box.reads else written])
        method.piece_cycles = side * (1.6 + 0.15 * side)
    return side > 1


cdef void plan_staging(Method* method, const Box* box, int written, int read) noexcept nogil:
    """Vectors convert only dense runs, and transpose only the working format."""
    cdef int element = element_bytes(box.target_format if box.reads else box.source_format)
    cdef int along = read if box.reads else written, across = written if box.reads else read
    cdef Py_ssize_t length = box.axes[along].size, runs = box.axes[across].size
    if length < 2 * LONG_RUN or runs < LONG_RUN or box.source_format.group > 1:
        return
    method.along, method.across = along, across
    method.piece[along] = length = ceiling(length, ceiling(length, STAGED_RUN))
    method.piece[across] = min(runs, 8 * STAGED_DOUBLES // (element * length) & -LONG_RUN)
    method.piece_cycles = COPY_CYCLES + method.piece[across] * (8 + 0.15 * element * length)


cdef inline bint only_adds_imaginary_parts(const Box* box) noexcept nogil:
    cdef Format real = box.target_format
    real.parts = 1
    return box.reads and same_format(box.source_format, real)


cdef void choose_method(Method* method, Box* box) noexcept nogil:
    cdef const Format* working = &box.target_format if box.reads else &box.source_format
    cdef const KernelSet* kernels = kernels_for(working[0], 0)
    cdef int element = element_bytes(box.source_format), written = -1, read = -1, i
    cdef bint transposes = False
    if box.rank == 0:
        box.axes[0] = BoxAxis(1, 0, 0)
        box.rank = 1
    for i in range(box.rank):
        method.piece[i] = 1
        if box.axes[i].target == element_bytes(box.target_format):
            written = i
        if box.axes[i].source == element:
            read = i
    if written >= 0 and box.axes[written].source == element:
        read = written  # sliding windows are dense along two axes

    method.mover = kernels.copy_rows
    method.move.size = element
    method.piece_cycles, method.along = 1.2, -1
    if not same_format(box.source_format, box.target_format):
        method.mover = NULL
        if written >= 0 and read >= 0 and written != read:
            plan_staging(method, box, written, read)
        elif written == read >= 0 and only_adds_imaginary_parts(box):
            method.piece[written] = box.axes[written].size
            method.move.size *= box.axes[written].size
            method.mover = kernels.make_complex
            method.piece_cycles = 6 + method.move.size / 8.0
    elif written >= 0 and (written == read or box.axes[written].source == 0):
        method.piece[written] = box.axes[written].size
        method.move.size *= box.axes[written].size
        kernels = kernels_for(working[0], method.move.size // 4)  # whole wide vectors, mostly
        method.mover = kernels.copy_rows
        if written != read:
            method.mover = kernels.fill_rows[working.parts - 1]
        method.piece_cycles = 1 + 1.3 * ((method.move.size - 1) // kernels.vector_bytes + 1)
    elif written >= 0 and read >= 0:
        transposes = plan_squares(method, box, written, read)

    cdef Py_ssize_t longest = 0, pieces
    for i in range(box.rank):
        pieces = box.axes[i].size // method.piece[i]
        if pieces > longest and longest < LONG_RUN:
            longest, method.run = pieces, i
    if transposes and box.axes[written].size >= 2 * method.piece[written]:
        method.run = written  # each line of the target is then finished at once
    if method.mover == NULL and method.along < 0:
        method.piece_cycles = conversion_cycles(box, box.axes[method.run])
    method.move.target_next = box.axes[method.run].target * method.piece[method.run]
    method.move.source_next = box.axes[method.run].source * method.piece[method.run]


cdef double copy_cycles(Box* box) noexcept nogil:
    cdef Method method
    cdef double runs = 1, pieces = 1, count
    cdef Py_ssize_t least = CACHE_LINE
    cdef int i
    choose_method(&method, box)
    for i in range(box.rank):
        least = min(least, magnitude(box.axes[i].source if box.reads else box.axes[i].target))
        count = (box.axes[i].size - 1) // method.piece[i] + 1
        pieces *= count
        if i != method.run:
            runs *= count
    if least == CACHE_LINE:
        method.piece_cycles += LONE_ELEMENT_CYCLES
    return COPY_CYCLES + runs * COPY_RUN_CYCLES + pieces * method.piece_cycles


cdef bint copy_staged(
    const Method* method, const Box* box, char* target, const char* source
) noexcept nogil:
    """One piece. On the stack it has the working format, and the array's order."""
    cdef double stack[STAGED_DOUBLES]
    cdef Format working = box.target_format if box.reads else box.source_format
    cdef Py_ssize_t stride = element_bytes(working)
    cdef Box into, out_of
    cdef int[2] order = [method.along, method.across]
    cdef int index
    into.rank, into.reads, out_of.rank, out_of.reads = 0, box.reads, 0, box.reads
    into.source_format, into.target_format = box.source_format, working
    out_of.source_format, out_of.target_format = working, box.target_format
    for index in order:
        append_axis(&into, method.piece[index], stride, box.axes[index].source)
        append_axis(&out_of, method.piece[index], box.axes[index].target, stride)
        stride *= method.piece[index]
    copy_box(&into, <char*>stack, source)
    return copy_box(&out_of, target, <char*>stack)


cdef bint copy_box(Box* box, char* target, const char* source) noexcept nogil:
    """Copy the box, and return whether an integer had to saturate.

    Where pieces do not fill an axis, its last piece overlaps the one before.
    """
    cdef bint misfit = False
    cdef Method method
    choose_method(&method, box)
    cdef BoxAxis run = box.axes[method.run]
    cdef Py_ssize_t count = run.size // method.piece[method.run]
    cdef Py_ssize_t last = run.size - method.piece[method.run]
    cdef bint ragged = count * method.piece[method.run] < run.size
    cdef Py_ssize_t position[MOST_BOX_AXES]
    cdef Py_ssize_t step
    cdef int i, across = 1 if method.run == 0 else 0
    cdef Rows rows = Rows(1, 0, 0)
    if method.along >= 0:
        method.run = -1
    elif method.mover == NULL and box.rank > 1:
        rows = Rows(box.axes[across].size, box.axes[across].target, box.axes[across].source)
        method.piece[across] = rows.count
    for i in range(box.rank):
        position[i] = 0
    while True:
        if method.along >= 0:
            misfit |= copy_staged(&method, box, target, source)
        elif method.mover == NULL:
            misfit |= convert_elements(
                Run(target, run.target, source, run.source, count), rows, box.target_format,
                box.source_format, box.reads,
            )
        else:
            method.mover(&method.move, target, source, count)
            if ragged:
                method.mover(
                    &method.move, target + last * run.target, source + last * run.source, 1
                )
        for i in range(box.rank):
            if i == method.run:
                continue
            step = min(method.piece[i], box.axes[i].size - method.piece[i] - position[i])
            if step == 0:
                step = -position[i]
            position[i] += step
            target += step * box.axes[i].target
            source += step * box.axes[i].source
            if step > 0:
                break
        else:
            return misfit
