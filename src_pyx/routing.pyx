"""Finds the cheapest route: a kernel, which operand it takes as a, and which sides it packs."""

from .blas cimport BlasMatrix, describe_for_blas
from .blocking cimport choose_blocks, fit_scratch, sum_is_long
from .contraction cimport (
    A, B, BATCH, BUFFERED, C, DIRECT, K, M, MOST_OPERANDS, N, WIDE, Axis, operand_count,
    pairs_bfloats, side_of,
)
from .conversion cimport element_bytes, is_whole, native, same_format
from .costs cimport choose_repeats, choose_tile, estimate_cycles
from .isa cimport (
    BFLOAT_PAIRS, PAIRS, SIGNED_QUADS, UNSIGNED_QUADS, kernels_for, tiles_for, widening_kernels,
)
from .kernel_set cimport DOT, GATHER, GEMM, GEMV, KERNELS, LANES, TILE, Kernel, KernelSet
from .layout cimport Layout, form_chains, lay_out
from .tuning cimport (
    BLAS_CALL_CYCLES, BLOCK_CYCLES, COPY_CYCLES, GOOD_ENOUGH_CYCLES, PANEL_BYTES, SMALL_PRODUCT,
)

KERNEL_NAMES = ("tile", "gather", "dot", "lanes", "gemm", "gemv")
cdef int[KERNELS] VECTOR_DIMENSIONS = [N, N, K, BATCH, M, M]

cdef int preferred_kernel = -1, preferred_packs = -1, preferred_mirror = -1


def prefer(kernel=None, packs=None, mirrored=None):
    """Make new plans take this route wherever it is possible, to test or time it.

    `packs` names the sides to pack, as in "ac".
    """
    global preferred_kernel, preferred_packs, preferred_mirror
    preferred_kernel = -1 if kernel is None else KERNEL_NAMES.index(kernel)
    preferred_packs = -1 if packs is None else sum([1 << "cab".index(side) for side in packs])
    preferred_mirror = -1 if mirrored is None else mirrored


cdef int missed_preferences(int kernel, int packs, int mirrored) noexcept nogil:
    return (
        4 * (0 <= preferred_kernel != kernel)
        + 2 * (0 <= preferred_packs != packs)
        + (0 <= preferred_mirror != mirrored)
    )


cdef void mirror(Contraction* contraction) noexcept nogil:
    """Exchange a with b, and so M with N."""
    cdef int a, index
    cdef Axis* axis
    for a in range(1, operand_count(contraction), 2):
        contraction.operands[a], contraction.operands[a + 1] = (
            contraction.operands[a + 1], contraction.operands[a]
        )
        for index in range(contraction.rank):
            axis = contraction.axes + index
            axis.strides[a], axis.strides[a + 1] = axis.strides[a + 1], axis.strides[a]
    for index in range(contraction.rank):
        axis = contraction.axes + index
        axis.role = N if axis.role == M else M if axis.role == N else axis.role


cdef bint can_widen_b(const Contraction* contraction, Kernel kernel) noexcept nogil:
    return (
        (kernel == TILE or kernel == DOT) and contraction.pairs == 1
        and same_format(contraction.format, native(b"f", 4, 1)) and contraction.format.group == 1
        and widening_kernels(contraction.operands[B].format, 0) != NULL
    )


cdef int required_packs(const Contraction* contraction, Kernel kernel) noexcept nogil:
    cdef int packs = contraction.unusual_scalars or contraction.keeps_real_part
    cdef int operand
    if pairs_bfloats(contraction) or contraction.ragged_axis >= 0:
        packs |= 1 << A | 1 << B  # to be searched for tiny numbers, or filled up with zeros
    for operand in range(operand_count(contraction)):
        if not same_format(contraction.operands[operand].format, contraction.format):
            packs |= 1 << side_of(operand)
    return packs & ~(can_widen_b(contraction, kernel) << B)


cdef bint suits(Kernel kernel, const Contraction* contraction) noexcept nogil:
    """Whether the contraction has the axes that this kernel is for."""
    cdef bint[4] has = [False, False, False, False]
    cdef int index
    for index in range(contraction.rank):
        has[contraction.axes[index].role] = True
    if pairs_bfloats(contraction):
        return kernel == TILE
    if contraction.format.group == 4:
        return kernel == TILE and contraction.operands[B].terms.kind == b"i"
    if is_whole(contraction.format):
        return kernel == TILE or kernel == DOT and has[K]
    if kernel == LANES:
        return has[BATCH]
    if kernel == GEMV:
        return has[M] and has[K] and not has[N]
    if kernel == GEMM:
        return has[M] and has[N]
    return kernel == TILE or has[N if kernel == GATHER else K]


cdef const KernelSet* kernels_of(
    const Route* route, const Contraction* contraction, Py_ssize_t run_bytes
) noexcept nogil:
    if route.widens:
        return widening_kernels(contraction.operands[B].format, run_bytes)
    if contraction.format.group == 4:
        return tiles_for(
            SIGNED_QUADS if contraction.operands[A].terms.kind == b"i" else UNSIGNED_QUADS,
            run_bytes,
        )
    if contraction.format.group == 2:
        return tiles_for(BFLOAT_PAIRS if pairs_bfloats(contraction) else PAIRS, run_bytes)
    return kernels_for(contraction.format, run_bytes)


cdef bint plan_route(
    Route* route, const Contraction* contraction, Kernel kernel, int packs,
    Py_ssize_t scratch_limit,
) noexcept nogil:
    """Work out a route and its cost; return whether it is possible."""
    cdef Layout layouts[MOST_OPERANDS]
    cdef BlasMatrix matrix
    cdef int side, operand
    route.kernel = kernel
    for side in range(3):
        route.packs[side] = packs >> side & 1
    form_chains(route, contraction)

    cdef int along = VECTOR_DIMENSIONS[kernel]
    if route.totals[along] == 1 and kernel != TILE and preferred_packs < 0:
        return False  # nothing lies along its vectors
    cdef Py_ssize_t run_bytes = min(route.totals[along], 1024) * element_bytes(contraction.format)
    route.widens = not route.packs[B] and can_widen_b(contraction, kernel)
    route.kernels = kernels_of(route, contraction, run_bytes)
    if kernel == GEMV and route.packs[A]:
        scratch_limit = min(scratch_limit, 2 * PANEL_BYTES)  # it reads the buffer only once
    if kernel < GEMM and route.packs[C]:
        scratch_limit = min(scratch_limit, 8 * PANEL_BYTES)  # to be copied out of a cache
    if kernel < GEMM:
        choose_tile(route, contraction)
    choose_blocks(route, contraction)

    route.output = BUFFERED if route.packs[C] else DIRECT
    if (
        contraction.unusual_scalars
        or kernel == GEMV and contraction.scales  # it would scale b, which can overflow
        or route.packs[C] and contraction.accumulates
        or contraction.keeps_real_part and contraction.operands[0].format.parts == 2
    ):
        route.output = WIDE
        route.packs[C] = True
    fit_scratch(route, contraction, scratch_limit)
    if route.output != WIDE and sum_is_long(route, contraction):
        route.output = WIDE
        route.packs[C] = True
        fit_scratch(route, contraction, scratch_limit)
    route.repeats = M
    if kernel < GEMM:
        choose_repeats(route, contraction)

    for operand in range(operand_count(contraction)):
        lay_out(layouts + operand, contraction, route, operand)
        if kernel >= GEMM and not describe_for_blas(
            &matrix, layouts + operand, contraction, route, operand
        ):
            return False
    route.cycles = estimate_cycles(route, contraction, layouts)
    return True


cdef double least_cycles(const Contraction* contraction, int kernel, int packs) noexcept nogil:
    """A bound under the cost of a route, far cheaper to find than the cost."""
    cdef double[4] sizes = [1, 1, 1, 1]
    cdef int side, index
    for index in range(contraction.rank):
        sizes[contraction.axes[index].role] *= contraction.axes[index].size
    cdef double vectors = (
        sizes[BATCH] * sizes[M] * sizes[N] * sizes[K] * element_bytes(contraction.format)
        / kernels_for(contraction.format, 1024).vector_bytes
    )
    cdef double cycles = BLOCK_CYCLES + 0.5 * vectors * contraction.format.parts * contraction.pairs
    for side in range(3):
        if packs >> side & 1:
            cycles += COPY_CYCLES + 1.3 * vectors / sizes[K if side == C else N if side == A else M]
    return cycles + (BLAS_CALL_CYCLES if kernel >= GEMM else 0)


cdef bint packing_is_idle(const Route* route, const Contraction* contraction) noexcept nogil:
    """Whether each axis already serves as what it is, in matrices too small to miss L1."""
    cdef int index
    for index in range(contraction.rank):
        if route.dimensions[index] != contraction.axes[index].role:
            return False
    return (
        contraction.rank > 0 and contraction.axes[0].role != BATCH and not route.widens
        and <double>route.totals[M] * route.totals[N] * route.totals[K] < SMALL_PRODUCT
    )


cdef int choose_route(Route* best, Contraction* contraction, Py_ssize_t scratch_limit) except -1:
    """Find the best route, and leave the contraction mirrored if that route takes it so.

    Return how far it is from a preferred one.
    """
    cdef Route route
    cdef int mirrored, kernel, packs, required, missed, best_missed = 8, best_mirrored = 0
    for mirrored in range(2):
        for kernel in range(KERNELS):
            if not suits(kernel, contraction):
                continue
            required = required_packs(contraction, kernel)
            for packs in range(8):
                missed = missed_preferences(kernel, packs, mirrored)
                if packs & required != required or missed > best_missed:
                    continue
                if missed == best_missed and best.cycles < max(
                    GOOD_ENOUGH_CYCLES, least_cycles(contraction, kernel, packs)
                ):
                    continue
                if not plan_route(&route, contraction, kernel, packs, scratch_limit):
                    continue
                if missed < best_missed or route.cycles < best.cycles:
                    best[0], best_missed, best_mirrored = route, missed, mirrored
                if preferred_packs < 0 and packing_is_idle(&route, contraction):
                    break
        mirror(contraction)
    if best_mirrored:
        mirror(contraction)
    return best_missed
