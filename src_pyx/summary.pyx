"""Reads planned steps back into Python, for `explain`."""

from .._report import ProductSummary, SweepSummary
from .routing import KERNEL_NAMES

from .blocking cimport tile_extent
from .contraction cimport BATCH, K, K2, M, N, WIDE, operand_count
from .kernel_set cimport GEMM
from .sweep cimport COPIED, STREAMED, SUMMED


cdef object summarise_nest(const Nest* nest):
    cdef const Py_ssize_t* extents = &nest.route.extents[0]
    cdef int index, operand
    sizes = [1, 1, 1, 1]
    for index in range(nest.contraction.rank):
        sizes[nest.contraction.axes[index].role] *= nest.contraction.axes[index].size
    cdef int terms = nest.contraction.format.group
    sizes[K] *= terms
    if (index := nest.contraction.ragged_axis) >= 0:
        missing = terms - nest.contraction.last_members
        sizes[K] -= sizes[K] // (terms * nest.contraction.axes[index].size) * missing
    return ProductSummary(
        slots=[
            nest.contraction.operands[operand].slot
            for operand in range(operand_count(&nest.contraction))
        ],
        packed=[
            nest.contraction.operands[operand].slot
            for operand in range(operand_count(&nest.contraction))
            if nest.layouts[operand].buffer_bytes
        ],
        sizes=tuple(sizes),
        block=(
            extents[BATCH], extents[M], extents[N],
            min(extents[K] * extents[K2] * terms, sizes[K]),
        ),
        kernel=KERNEL_NAMES[nest.route.kernel],
        tile=None if nest.route.kernel >= GEMM else (
            nest.route.rows, tile_extent(&nest.route, &nest.contraction, N)
        ),
        vector_bytes=nest.route.kernels.vector_bytes,
        group=terms,
        wide=nest.route.output == WIDE,
        splits_sum=nest.splits_sum,
    )


cdef object summarise_sweep(const Sweep* sweep, step):
    cdef int index, stream
    slots = [sweep.streams[stream].operand.slot for stream in range(sweep.stream_count)]
    accesses = [sweep.streams[stream].access for stream in range(sweep.stream_count)]
    return SweepSummary(
        inputs=slots[:sweep.inputs],
        outputs=slots[sweep.inputs:],
        packed=[slot for slot, access in zip(slots, accesses) if access == COPIED],
        summed=[slot for slot, access in zip(slots, accesses) if access >= SUMMED],
        uncached=[slot for slot, access in zip(slots, accesses) if access == STREAMED],
        sizes=tuple([sweep.axes[index].size for index in range(sweep.rank - 1, -1, -1)]),
        block=tuple([sweep.blocks[index] for index in range(sweep.rank - 1, -1, -1)]),
        formulas=[(node.function, node.derivative) for node in step.nodes],
        vector_bytes=sweep.kernels.vector_bytes,
    )
