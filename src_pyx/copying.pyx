"""Copies a block between an array and a scratch buffer, transposing or converting on the way."""

from .contraction cimport magnitude
from .conversion cimport Format, convert_elements, element_bytes, same_format
from .isa cimport kernels_for
from .kernel_set cimport KernelSet, Move, Mover, Rows, Run
from .tuning cimport COPY_CYCLES, COPY_RUN_CYCLES, FAR_ROW_BYTES, SHORT_ROW_BYTES

cdef enum:
    LONG_RUN = 8

# A box is copied in pieces (elements, rows or squares), by one call for each run of pieces.
cdef struct Method:
    Mover mover  # NULL to convert elements
    Move move
    Py_ssize_t piece[MOST_BOX_AXES]
    int run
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


cdef void choose_method(Method* method, Box* box) noexcept nogil:
    cdef const Format* working = &box.target_format if box.reads else &box.source_format
    cdef const KernelSet* kernels = kernels_for(working[0], 0)
    cdef int element = element_bytes(box.source_format)
    cdef int written = -1, read = -1, side = 8, i
    cdef const Mover* transposers = kernels.transposers[box.source_format.parts - 1]
    if box.rank == 0:
        box.axes[0] = BoxAxis(1, 0, 0)
        box.rank = 1
    for i in range(box.rank):
        method.piece[i] = 1
        if box.axes[i].target == element:
            written = i
        if box.axes[i].source == element:
            read = i

    method.mover = kernels.copy_rows
    method.move.size = element
    method.piece_cycles = 1.2
    if not same_format(box.source_format, box.target_format):
        method.mover = NULL
    elif written >= 0 and (written == read or box.axes[written].source == 0):
        method.piece[written] = box.axes[written].size
        method.move.size *= box.axes[written].size
        kernels = kernels_for(working[0], method.move.size // 4)  # whole wide vectors, mostly
        method.mover = kernels.copy_rows
        if written != read:
            method.mover = kernels.fill_rows[working.parts - 1]
        method.piece_cycles = 1 + 1.3 * ((method.move.size - 1) // kernels.vector_bytes + 1)
    elif written >= 0 and read >= 0:
        while side > 1 and (
            transposers[side] == NULL or side > min(box.axes[written].size, box.axes[read].size)
        ):
            side //= 2
        if side > 1:
            method.mover = transposers[side]
            method.piece[written] = method.piece[read] = side
            method.move.target_row = box.axes[read].target
            method.move.source_row = box.axes[written].source
            plan_prefetch(&method.move, box, box.axes[read if box.reads else written])
            method.piece_cycles = side * (1.6 + 0.15 * side)

    cdef Py_ssize_t longest = 0, pieces
    for i in range(box.rank):
        pieces = box.axes[i].size // method.piece[i]
        if pieces > longest and longest < LONG_RUN:
            longest, method.run = pieces, i
    if method.mover == NULL:
        method.piece_cycles = conversion_cycles(box, box.axes[method.run])
    method.move.target_next = box.axes[method.run].target * method.piece[method.run]
    method.move.source_next = box.axes[method.run].source * method.piece[method.run]


cdef double copy_cycles(Box* box) noexcept nogil:
    cdef Method method
    cdef double runs = 1, pieces = 1, count
    cdef int i
    choose_method(&method, box)
    for i in range(box.rank):
        count = (box.axes[i].size - 1) // method.piece[i] + 1
        pieces *= count
        if i != method.run:
            runs *= count
    return COPY_CYCLES + runs * COPY_RUN_CYCLES + pieces * method.piece_cycles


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
    if method.mover == NULL and box.rank > 1:
        rows = Rows(box.axes[across].size, box.axes[across].target, box.axes[across].source)
        method.piece[across] = rows.count
    for i in range(box.rank):
        position[i] = 0
    while True:
        if method.mover == NULL:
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
