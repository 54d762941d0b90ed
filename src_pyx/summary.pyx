"""Reads a planned contraction back into Python, for `explain`."""

from .._report import StepSummary
from .routing import KERNEL_NAMES

from .contraction cimport BATCH, K, K2, M, N, WIDE, operand_count
from .kernel_set cimport GEMM
from .blocking cimport tile_extent


cdef object summarise(const Nest* nest):
    cdef const Py_ssize_t* extents = &nest.route.extents[0]
    cdef int index, operand
    sizes = [1, 1, 1, 1]
    for index in range(nest.contraction.rank):
        sizes[nest.contraction.axes[index].role] *= nest.contraction.axes[index].size
    return StepSummary(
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
            extents[K] * extents[K2],
        ),
        kernel=KERNEL_NAMES[nest.route.kernel],
        tile=None if nest.route.kernel >= GEMM else (
            nest.route.rows, tile_extent(&nest.route, &nest.contraction, N)
        ),
        vector_bytes=nest.route.kernels.vector_bytes,
        wide=nest.route.output == WIDE,
        splits_sum=nest.splits_sum,
        cycles=nest.route.cycles,
    )
