"""Every kernel, packing and tile shape, on every instruction set that this CPU runs."""

import itertools

import numpy as np
import pytest
from arrays import DTYPES, LAYOUTS, at_page_edge, in_layout, random
from reference import ARGUMENT_COUNTS, ROLES, assert_close, check, expected, kernels_of

import phiblas as pb
from phiblas._native import isa, routing

every_dtype = pytest.mark.parametrize("dtype", DTYPES)
PACKS = ["", "a", "b", "c", "ab", "ac", "bc", "abc"]


# The order in memory of (batch, row, column) in x, y and out that each kernel takes as it is.
NATURAL_ORDERS = {
    "tile": [(0, 1, 2), (0, 1, 2), (0, 1, 2)],
    "gather": [(0, 1, 2), (0, 2, 1), (0, 1, 2)],
    "dot": [(0, 1, 2), (0, 2, 1), (0, 2, 1)],
    "lanes": [(1, 2, 0), (1, 2, 0), (1, 2, 0)],
}
EDGE_SIZES = {  # batch, M, N, K
    "tile": ([2], range(1, 10), [*range(1, 18), 23, 24, 31, 32, 33, 47, 48, 63, 64, 67], [3]),
    "gather": ([2], range(1, 10), [*range(2, 12), 16], [1, 3]),
    "dot": ([2], range(1, 10), range(1, 5), [2, 3, 4, 7, 8, 16, 21, 64, 83]),
    "lanes": ([2, 3, 4, 7, 8, 16, 19, 32], range(1, 6), range(1, 5), [3]),
}


@every_dtype
@pytest.mark.parametrize("name", NATURAL_ORDERS)
def test_each_tile_shape_stays_inside_its_operands(instruction_set, prefer, name, dtype):
    prefer(name, "", mirrored=False)
    for count, (batch, m, n, k) in enumerate(itertools.product(*EDGE_SIZES[name])):
        x, y, out = (
            at_page_edge(random(shape, dtype, count), order, at_end=count % 4 > 0)
            for shape, order in zip(
                [(batch, m, k), (batch, k, n), (batch, m, n)], NATURAL_ORDERS[name], strict=True
            )
        )
        assert kernels_of(pb.matmul, x, y, out=out) == {name}
        [(value, size)] = expected(0, [x, y])
        assert_close(pb.matmul(x, y, out=out), value, size)
        assert_close(pb.matmul(x, y, alpha=3, beta=-2, out=out), value, 5 * size)


@every_dtype
@pytest.mark.parametrize("packs", ["", "b", "abc"])
def test_long_sums_in_panels_stay_inside_their_operands(instruction_set, prefer, packs, dtype):
    prefer("tile", packs, mirrored=False)
    sizes = itertools.product([37, 48], [48, 77, 150], [24, 25, 26, 131, 300], [(0, 1), (1, 0)])
    for count, (m, n, k, order) in enumerate(sizes):
        x = at_page_edge(random((m, k), dtype, count), order, at_end=True)
        y = at_page_edge(random((k, n), dtype), order if packs and count % 3 else (0, 1), True)
        assert_close(pb.matmul(x, y), *expected(0, [x, y])[0])
    for few in (2, 4, 8):  # a panel then spans several matrices
        check(0, [random((50, 90), dtype), random((41, 90, few), dtype)])


@every_dtype
def test_packing_stays_inside_its_operands(instruction_set, prefer, dtype):
    prefer("tile", "abc", mirrored=False)
    orders = itertools.cycle(itertools.permutations(range(3)))
    for count, (m, n) in enumerate(itertools.product([*range(1, 11), 17], [*range(1, 20), 35])):
        x, y, out = (
            at_page_edge(random(shape, dtype, count), next(orders), at_end=count % 3 > 0)
            for shape in [(3, m, m), (3, m, n), (3, m, n)]
        )
        next(orders), next(orders)
        assert_close(pb.matmul(x, y, out=out), *expected(0, [x, y])[0])


@every_dtype
@pytest.mark.parametrize("name", routing.KERNEL_NAMES)
def test_each_kernel_with_each_packing(instruction_set, prefer, name, dtype):
    m, n, k = (37, 1, 29) if name == "gemv" else (13, 19, 11)
    marks = [np.asarray, pb.conj]
    # gemv cannot conjugate its vector.
    conjugations = itertools.cycle(itertools.product(marks, marks[:1] if name == "gemv" else marks))
    layouts = itertools.cycle(["C", "transposed", "batch last", "C", "padded"])
    taken = set()
    for packs, mirrored, _ in itertools.product(PACKS, [False, True], range(3)):
        prefer(name, packs, mirrored)
        x, y = (
            mark(in_layout(random(shape, dtype), next(layouts)))
            for mark, shape in zip(next(conjugations), [(2, 5, m, k), (5, k, n)], strict=True)
        )
        assert kernels_of(pb.matmul, x, y) == {name}
        taken.add(frozenset(pb.explain(pb.matmul, x, y).steps[0].packed))
        check(0, [x, y], alpha=-2)
    assert len(taken) == len(PACKS)


# Large enough for several blocks along each dimension, and for threads.
BLOCKED_SHAPES = [
    ((3001, 3, 3), (3001, 3, 3)),
    ((1500, 2, 5), (5, 7)),
    ((6, 5), (1201, 5, 3)),
    ((9, 1, 13, 21), (1, 11, 21, 10)),
    ((150, 290), (290, 141)),
    ((3, 300), (300, 1100)),
    ((5, 20011), (20011, 3)),
    ((3, 2, 9001), (3, 9001, 2)),
    ((2101, 300), (300, 1)),
    ((1, 4200), (4200, 1)),
    ((2100, 2), (2, 53)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("order", [0, 3])
def test_blocks_and_threads(kernel, threads, order, dtype):
    layouts = itertools.cycle(["C"] * 8 + list(LAYOUTS))
    for x_shape, y_shape in BLOCKED_SHAPES:
        batch = np.broadcast_shapes(x_shape[:-2], y_shape[:-2])
        shapes = {"x": x_shape, "y": y_shape, "out": (*batch, x_shape[-2], y_shape[-1])}
        arguments = [
            in_layout(random(shapes[role], dtype, seed), next(layouts))
            for seed, role in enumerate(ROLES[: ARGUMENT_COUNTS[order]])
        ]
        check(order, arguments)


@every_dtype
def test_default_routes_on_each_instruction_set(instruction_set, dtype):
    for x_shape, y_shape in BLOCKED_SHAPES:
        x, y = random(x_shape, dtype, 1), random(y_shape, dtype, 2)
        [product] = check(0, [x, y])
        check(1, [x, y, product])


@pytest.mark.parametrize(
    "instruction_set", [n for n in isa.available() if n in ("baseline", "avx2")][-1:], indirect=True
)
def test_each_kernel_is_the_default_somewhere(instruction_set):
    """With 64-byte vectors, that depends on which kernels BLAS has chosen."""

    def default(x, y, **options):
        return kernels_of(pb.matmul, x, y, **options)

    def batch_last():
        return np.empty((3, 3, 5000)).transpose(2, 0, 1)

    square = np.empty((2000, 2000))
    assert default(np.empty((1000, 4, 4)), np.empty((1000, 4, 4))) == {"tile"}
    assert default(np.empty((1000, 3, 3)), np.empty((1000, 3, 3)).mT) == {"gather"}
    assert default(np.empty((1000, 8, 64)), np.empty((1000, 64, 1))) == {"dot"}
    assert default(batch_last(), batch_last(), out=batch_last()) == {"lanes"}
    assert default(square, square) == {"gemm"}
    assert default(square, np.empty(2000)) == {"gemv"}
