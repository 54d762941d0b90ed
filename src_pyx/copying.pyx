"""Copies a block between an array and a scratch buffer, transposing or converting on the way."""

from .contraction cimport ceiling, even_piece, magnitude
from .conversion cimport Format, convert_elements, element_bytes, same_format
from .isa cimport kernels_for
from .kernel_set cimport LONGEST_PIECE, KernelSet, Rows, Run
from .tuning cimport (
    CACHE_LINE, COPY_CYCLES, COPY_RUN_CYCLES, FAR_ROW_BYTES, LONE_ELEMENT_CYCLES, SHORT_ROW_BYTES,
)

cdef enum:
    LONG_RUN = 8
    WIDEST_VECTOR = 64
    STAGED_DOUBLES = 1024  # the room for a piece that is both converted and transposed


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


cdef inline void start_chain(Chain* chain, Method* method, const Box* box, int axis) noexcept nogil:
    chain.rank, chain.axes[0] = 1, axis
    chain.length = method.piece[axis] = box.axes[axis].size


cdef bint extend_chain(
    Chain* chain, Method* method, const Box* box, Py_ssize_t most
) noexcept nogil:
    """Add as much of a free axis as fits in `most` elements, if one continues the chain."""
    cdef bint is_written = chain == &method.written
    cdef Py_ssize_t stride = chain.length * element_bytes(
        box.target_format if is_written else box.source_format
    )
    cdef int last = chain.axes[chain.rank - 1], i
    if 2 * chain.length > most or method.piece[last] < box.axes[last].size:
        return False
    for i in range(box.rank):
        if method.piece[i] == 1 and stride == (
            box.axes[i].target if is_written else box.axes[i].source
        ):
            method.piece[i] = even_piece(box.axes[i].size, most // chain.length)
            chain.axes[chain.rank] = i
            chain.rank += 1
            chain.length *= method.piece[i]
            return True
    return False


cdef void grow_chains(
    Method* method, const Box* box, Py_ssize_t most_written, Py_ssize_t most_read
) noexcept nogil:
    """Short axes fill vectors only together. The shorter side chooses first."""
    while True:
        if method.read.length < method.written.length and (
            extend_chain(&method.read, method, box, most_read)
        ):
            continue
        if not (
            extend_chain(&method.written, method, box, most_written)
            or extend_chain(&method.read, method, box, most_read)
        ):
            return


cdef inline void cut_chain(Chain* chain, Method* method, Py_ssize_t length) noexcept nogil:
    """Only one of a single axis can be too long."""
    if chain.rank == 1:
        chain.length = method.piece[chain.axes[0]] = length


cdef inline double square_cycles(int side) noexcept nogil:
    return side * (1.6 + 0.15 * side)


cdef bint plan_squares(Method* method, const Box* box) noexcept nogil:
    cdef int widest = WIDEST_VECTOR // element_bytes(box.source_format), side = widest, best = 0
    cdef Py_ssize_t width = method.written.length, height = method.read.length
    cdef double cycles, least = 0
    cdef Mover mover
    grow_chains(
        method, box, LONGEST_PIECE if width % widest else 0, LONGEST_PIECE if height % widest else 0
    )
    width, height = method.written.length, method.read.length
    while side > 1:
        mover = kernels_for(box.source_format, WIDEST_VECTOR * (side == widest)).transposers[
            box.source_format.parts - 1
        ][side]
        if mover != NULL and side <= min(width, height):
            cycles = square_cycles(side) * ceiling(width, side) * ceiling(height, side)
            if not best or cycles < least:
                best, least, method.mover = side, cycles, mover
        side //= 2
    if best:
        cut_chain(&method.written, method, best)
        cut_chain(&method.read, method, best)
        method.piece_cycles = square_cycles(best) * (
            ceiling(method.written.length, best) * ceiling(method.read.length, best)
        )
    return best > 0


cdef bint plan_staging(Method* method, const Box* box) noexcept nogil:
    """Vectors convert only dense runs, and transpose only the working format."""
    cdef int element = element_bytes(box.target_format if box.reads else box.source_format)
    cdef Py_ssize_t room = 8 * STAGED_DOUBLES // element, fewest = room // LONGEST_PIECE
    cdef Chain* along = &method.read if box.reads else &method.written  # the array
    cdef Chain* across = &method.written if box.reads else &method.read
    grow_chains(
        method, box, fewest if box.reads else LONGEST_PIECE, LONGEST_PIECE if box.reads else fewest
    )
    if along.length < 2 * LONG_RUN or across.length < LONG_RUN // 2 or box.source_format.group > 1:
        return False
    cut_chain(along, method, even_piece(along.length, LONGEST_PIECE))
    cut_chain(across, method, min(across.length, room // along.length & -LONG_RUN))
    method.piece_cycles = COPY_CYCLES + across.length * (8 + 0.15 * element * along.length)
    return True


cdef bint plan_transposing(Method* method, const Box* box, int written, int read) noexcept nogil:
    cdef int i
    start_chain(&method.written, method, box, written)
    start_chain(&method.read, method, box, read)
    if plan_staging(method, box) if method.mover == NULL else plan_squares(method, box):
        return True
    for i in range(box.rank):
        method.piece[i] = 1
    return False


cdef inline bint only_adds_imaginary_parts(const Box* box) noexcept nogil:
    cdef Format real = box.target_format
    real.parts = 1
    return box.reads and same_format(box.source_format, real)


cdef void choose_method(Method* method, Box* box) noexcept nogil:
    cdef const Format* working = &box.target_format if box.reads else &box.source_format
    cdef const KernelSet* kernels = kernels_for(working[0], 0)
    cdef int element = element_bytes(box.source_format), written = -1, read = -1, i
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
    method.piece_cycles, method.transposes = 1.2, False
    if not same_format(box.source_format, box.target_format):
        method.mover = NULL
        if written >= 0 and read >= 0 and written != read:
            method.transposes = plan_transposing(method, box, written, read)
        elif written >= 0 and only_adds_imaginary_parts(box):
            method.piece[written] = box.axes[written].size
            method.move.size *= box.axes[written].size
            method.mover, method.move.source_step = kernels.make_complex, box.axes[written].source
            method.piece_cycles = 6 + method.move.size / (8.0 if written == read else element)
    elif written >= 0 and (written == read or box.axes[written].source == 0):
        method.piece[written] = box.axes[written].size
        method.move.size *= box.axes[written].size
        kernels = kernels_for(working[0], method.move.size // 4)  # whole wide vectors, mostly
        method.mover = kernels.copy_rows
        if written != read:
            method.mover = kernels.fill_rows[working.parts - 1]
        method.piece_cycles = 1 + 1.3 * ((method.move.size - 1) // kernels.vector_bytes + 1)
    elif written >= 0 and read >= 0:
        method.transposes = plan_transposing(method, box, written, read)

    cdef Py_ssize_t longest = 0, pieces
    for i in range(box.rank):
        pieces = box.axes[i].size // method.piece[i]
        if pieces > longest and longest < LONG_RUN:
            longest, method.run = pieces, i
    if method.transposes and box.axes[written].size >= 2 * method.piece[written]:
        method.run = written  # each line of the target is then finished at once
    if method.mover == NULL and not method.transposes:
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


cdef void list_rows(
    Py_ssize_t* offsets, const Chain* chain, const Method* method, const Box* box
) noexcept nogil:
    """Where each element of a chain lies in the other array, in which it starts a row."""
    cdef Py_ssize_t count = 1, stride, i
    cdef int link, axis
    offsets[0] = 0
    for link in range(chain.rank):
        axis = chain.axes[link]
        stride = box.axes[axis].source if chain == &method.written else box.axes[axis].target
        for i in range(count, count * method.piece[axis]):
            offsets[i] = offsets[i - count] + stride
        count *= method.piece[axis]


cdef Py_ssize_t bytes_ahead(const Method* method, const Box* box) noexcept nogil:
    """The next box is likely to continue the array's rows. 0 if the hardware can follow them."""
    cdef const Chain* along = &method.read if box.reads else &method.written
    cdef Py_ssize_t apart = method.move.source_rows[1] if box.reads else method.move.target_rows[1]
    cdef Py_ssize_t size = method.move.size
    cdef int link
    for link in range(along.rank):
        size *= box.axes[along.axes[link]].size
    return size if magnitude(apart) >= FAR_ROW_BYTES and size <= SHORT_ROW_BYTES else 0


cdef void plan_copy(Method* method, Box* box) noexcept nogil:
    choose_method(method, box)
    if method.transposes and method.mover != NULL:
        method.move.width, method.move.height = method.written.length, method.read.length
        list_rows(method.move.source_rows, &method.written, method, box)
        list_rows(method.move.target_rows, &method.read, method, box)
        method.move.reads, method.move.ahead = box.reads, bytes_ahead(method, box)


cdef inline bint next_piece(
    Py_ssize_t* position, char** target, const char** source, const Method* method, const Box* box,
    int run, int rows,
) noexcept nogil:
    """Step along the axes but these two. The last piece of each may overlap the one before."""
    cdef Py_ssize_t step
    cdef int i
    for i in range(box.rank):
        if i == run or i == rows:
            continue
        step = min(method.piece[i], box.axes[i].size - method.piece[i] - position[i])
        if step == 0:
            step = -position[i]
        position[i] += step
        target[0] += step * box.axes[i].target
        source[0] += step * box.axes[i].source
        if step > 0:
            return True
    return False


cdef bint copy_staged(
    const Method* method, const Box* box, char* target, const char* source, Py_ssize_t* position
) noexcept nogil:
    """On the stack, each piece has the working format and the array's order."""
    cdef double stack[STAGED_DOUBLES]
    cdef Format working = box.target_format if box.reads else box.source_format
    cdef Py_ssize_t stride = element_bytes(working)
    cdef Box into, out_of
    cdef Method filling, emptying
    cdef const Chain* chain
    cdef bint misfit = False
    cdef int is_across, link, axis
    into.rank, into.reads, out_of.rank, out_of.reads = 0, box.reads, 0, box.reads
    into.source_format, into.target_format = box.source_format, working
    out_of.source_format, out_of.target_format = working, box.target_format
    for is_across in range(2):
        chain = &method.written if is_across == box.reads else &method.read
        for link in range(chain.rank):
            axis = chain.axes[link]
            append_axis(&into, method.piece[axis], stride, box.axes[axis].source)
            append_axis(&out_of, method.piece[axis], box.axes[axis].target, stride)
            stride *= method.piece[axis]
    plan_copy(&filling, &into)
    plan_copy(&emptying, &out_of)
    while True:
        run_copy(&filling, &into, <char*>stack, source)
        misfit |= run_copy(&emptying, &out_of, target, <char*>stack)
        if not next_piece(position, &target, &source, method, box, -1, -1):
            return misfit


cdef bint copy_converted(
    const Method* method, const Box* box, char* target, const char* source, Py_ssize_t* position
) noexcept nogil:
    cdef BoxAxis run = box.axes[method.run]
    cdef int across = method.run == 0
    cdef Rows rows = Rows(1, 0, 0)
    cdef bint misfit = False
    if box.rank > 1:
        rows = Rows(box.axes[across].size, box.axes[across].target, box.axes[across].source)
    while True:
        misfit |= convert_elements(
            Run(target, run.target, source, run.source, run.size), rows, box.target_format,
            box.source_format, box.reads,
        )
        if not next_piece(position, &target, &source, method, box, method.run, across):
            return misfit


cdef bint run_copy(
    const Method* method, const Box* box, char* target, const char* source
) noexcept nogil:
    """Return whether an integer had to saturate."""
    cdef Py_ssize_t position[MOST_BOX_AXES]
    cdef int i
    for i in range(box.rank):
        position[i] = 0
    if method.mover == NULL and method.transposes:
        return copy_staged(method, box, target, source, position)
    if method.mover == NULL:
        return copy_converted(method, box, target, source, position)
    cdef BoxAxis run = box.axes[method.run]
    cdef Py_ssize_t count = run.size // method.piece[method.run]
    cdef Py_ssize_t last = run.size - method.piece[method.run]
    while True:
        method.mover(&method.move, target, source, count)
        if count * method.piece[method.run] < run.size:
            method.mover(&method.move, target + last * run.target, source + last * run.source, 1)
        if not next_piece(position, &target, &source, method, box, method.run, -1):
            return False


cdef bint copy_box(Box* box, char* target, const char* source) noexcept nogil:
    cdef Method method
    plan_copy(&method, box)
    return run_copy(&method, box, target, source)
