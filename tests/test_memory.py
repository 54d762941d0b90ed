"""Beyond its results, a call uses at most 16 MiB for each thread."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest
from reference import ARGUMENT_COUNTS, FUNCTIONS, ROLES, results_of

import phiblas as pb
from phiblas._native import scratch

LIMIT = 16 * 2**20


def traced(function):
    """The function's result, and the most bytes that it had allocated at once."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_broadcast_operand_is_not_expanded():
    x, y = np.ones((1000, 8, 1, 64), np.float32), np.ones((8, 64, 64), np.float32)
    product, peak = traced(lambda: pb.matmul(x, y))
    assert (product == 64).all()
    assert peak < 3e6
    (dx, dy), peak = traced(lambda: pb.matmul_grad(x, y, product))
    assert (dx == 4096).all() and (dy == 64000).all()
    assert peak < 4e6


@pytest.mark.parametrize(
    "awkward",
    [
        lambda a: a.mT,
        pb.conj,
        lambda a: a[..., ::-1],
        lambda a: a.real.copy(),
        lambda a: a.astype(a.dtype.newbyteorder()),
    ],
    ids=["transposed", "conjugated", "reversed", "narrower", "swapped"],
)
def test_no_whole_operand_is_copied(threads, awkward):
    x, y = awkward(np.ones((2000, 2000), complex)), np.ones((2000, 40), complex)
    scratch.take_peak()
    product, peak = traced(lambda: pb.matmul(x, y))
    assert (product == 2000).all()
    assert scratch.take_peak() == pb.explain(pb.matmul, x, y).scratch_bytes <= LIMIT * threads
    assert peak - product.nbytes <= LIMIT * threads


@pytest.mark.parametrize("order", range(4))
@pytest.mark.parametrize(
    ("x", "y", "out"),
    [
        ((9000, 9000), (9000, 9000), (9000, 9000)),
        ((10**7, 33), (33, 33), (10**7, 33)),
        ((900, 1, 181, 181), (900, 181, 181), (900, 900, 181, 181)),
        ((10**6, 5, 5), (10**6, 5, 5), (10**6, 5, 5)),
    ],
)
def test_plans_that_convert_everything_stay_within_the_limit(kernel, threads, order, x, y, out):
    shapes = {"x": x, "y": y, "out": out}
    arguments = [
        np.lib.stride_tricks.as_strided(np.ones(1, ">c16"), shapes[role], [16] * len(shapes[role]))
        for role in ROLES[: ARGUMENT_COUNTS[order]]
    ]
    plan = pb.explain(FUNCTIONS[order], *arguments, alpha=1j)
    assert 0 < plan.scratch_bytes <= LIMIT * plan.threads


@pytest.mark.parametrize("side", [1, 2, 5, 16])
def test_the_product_of_a_long_stack_keeps_little(side):
    stack = np.broadcast_to(np.eye(side), (2**27 // side**2 + 5, side, side))
    assert pb.explain(pb.matmul_reduce, stack).scratch_bytes < 2 * LIMIT


def test_the_partial_products_of_a_long_stack_keep_little():
    turn = np.array([[0.0, 1.0], [-1.0, 0.0]])
    stack = np.broadcast_to(turn, (1_000_003, 2, 2))
    assert pb.explain(pb.matmul_accumulate, stack).scratch_bytes < 2**21
    cycle = [np.linalg.matrix_power(turn, power) for power in range(1, 5)]
    assert (pb.matmul_accumulate(stack) == np.resize(cycle, stack.shape)).all()


def test_flattening_copies_only_what_strides_cannot_express():
    x = np.ones((50, 4, 6), order="F")
    assert pb.explain(pb.matmul_with_flatten, x, np.ones((24, 5))).reshaped == []
    assert pb.explain(pb.matmul_with_flatten, x, np.ones((2, 12, 5)), 1, 2).reshaped == []
    assert pb.explain(pb.matmul_with_flatten, x, np.ones((6, 4, 5)), 1, 2).reshaped == []
    plan = pb.explain(pb.matmul_with_flatten, x, np.ones((6, 4, 5), order="F"), 1, 2)
    assert "copies: y (no strides express its reshape)" in str(plan)


def test_calls_on_changing_shapes_leak_nothing():
    base = np.ones((40, 40))

    def many_calls():
        for m in range(1, 40):
            for k in range(1, 40):
                results_of(1, base[:m, :k], base[:k, :3], base[:m, :3])
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(base)

    (first, *_, last), _ = traced(lambda: [many_calls() for _ in range(4)])
    assert last[0] < 1.1 * first[0]
    assert last[1] == first[1]
