"""Moves the blocks of a contraction between their arrays and a thread's buffers."""

from libc.string cimport memset

from .contraction cimport pairs_bfloats, side_of, spans
from .conversion cimport Format
from .copying cimport Box, copy_box
from .isa cimport kernels_for
from .layout cimport Layout, describe_copy
from .nest cimport Held


cdef bint transfer(const Nest* nest, const Block* block, int operand, char* buffer) noexcept nogil:
    """Copy an operand's block into its buffer, or c's out of its own."""
    cdef Format format = nest.contraction.format
    cdef Box box
    describe_copy(
        &box, nest.layouts + operand, &nest.contraction, operand, block.sizes, format, operand > 0
    )
    if operand:
        return copy_box(&box, buffer, block.data[operand])
    return copy_box(&box, block.data[0], buffer)


cdef bint ends_ragged(const Nest* nest, const Block* block) noexcept nogil:
    cdef int loop, index = nest.contraction.ragged_axis
    for loop in range(nest.loop_count):
        if nest.loops[loop] == index:
            return block.positions[loop] == nest.counts[index] - 1
    return index >= 0


cdef void pack_ragged(const Nest* nest, Block block, int operand, char* buffer) noexcept nogil:
    """The whole groups, then the last ones, filled up with zeros."""
    cdef const Layout* layout = nest.layouts + operand
    cdef int place, index = nest.contraction.ragged_axis
    cdef Py_ssize_t whole = block.sizes[index] - 1
    cdef Box box
    if whole:
        block.sizes[index] = whole
        transfer(nest, &block, operand, buffer)
    for place in range(layout.rank):
        if layout.axes[place] == index:
            buffer += whole * layout.buffer_strides[place]
    block.sizes[index] = 1
    describe_copy(
        &box, layout, &nest.contraction, operand, block.sizes, nest.contraction.format, True
    )
    box.source_format = nest.contraction.operands[operand].terms
    box.source_format.members = nest.contraction.last_members
    copy_box(
        &box, buffer, block.data[operand] + whole * nest.contraction.axes[index].strides[operand]
    )


cdef void pack(const Nest* nest, const Block* block, int operand, char* buffer) noexcept nogil:
    if ends_ragged(nest, block):
        pack_ragged(nest, block[0], operand, buffer)
    else:
        transfer(nest, block, operand, buffer)


cdef void pack_last_panel(const Nest* nest, Block block, int operand, char* buffer) noexcept nogil:
    cdef const Layout* layout = nest.layouts + operand
    cdef Py_ssize_t* size = block.sizes + layout.panel_axis
    cdef Py_ssize_t whole = size[0] // layout.panel
    size[0] %= layout.panel
    if whole and size[0]:
        block.data[operand] += (
            whole * layout.panel * nest.contraction.axes[layout.panel_axis].strides[operand]
        )
        pack(nest, &block, operand, buffer + whole * layout.panel_bytes)


cdef char* packed(const Nest* nest, const Block* block, int operand, char* scratch) noexcept nogil:
    """Fill an operand's buffer, unless it holds this block already."""
    cdef Held* held = <Held*>(scratch + nest.held)
    cdef char* buffer = scratch + nest.buffers[operand]
    cdef Py_ssize_t number = 0, size = nest.layouts[operand].buffer_bytes
    cdef int loop, index
    for loop in range(nest.loop_count):
        index = nest.loops[loop]
        if spans(side_of(operand), nest.contraction.axes[index].role):
            number = number * nest.counts[index] + block.positions[loop]
    if held.numbers[operand] == number + 1:
        return buffer
    if pairs_bfloats(&nest.contraction) and held.numbers[operand] == 0:
        memset(buffer, 0, size)  # its padding is searched too
    held.numbers[operand] = number + 1
    pack(nest, block, operand, buffer)
    if nest.layouts[operand].panel:
        pack_last_panel(nest, block[0], operand, buffer)
    if pairs_bfloats(&nest.contraction):
        held.is_tiny[operand] = kernels_for(nest.contraction.format, size).holds_tiny(buffer, size)
    return buffer
