"""multi_dot, its gradient and its order, and the products along a stack."""

import functools
import itertools
import re

import numpy as np
import pytest
from arrays import dtypes, in_layout, layouts, operands, random
from differences import check_derivatives
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_close, widen
from test_memory import traced

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")


@st.composite
def chains(draw, longest=6, smallest=0):
    sizes = st.integers(1, 5) | st.integers(smallest, 14)
    sides = draw(st.lists(sizes, min_size=3, max_size=longest + 1))
    batch = draw(st.lists(st.integers(max(smallest, 0), 5), max_size=2))
    shapes = []
    for matrix in itertools.pairwise(sides):
        own = [draw(st.sampled_from([1, size])) for size in batch]
        shapes.append((*own[draw(st.integers(0, len(batch))) :], *matrix))
    for end, side in ((0, sides[1]), (-1, sides[-2])):
        if draw(st.integers(0, 3)) == 3:
            shapes[end] = (side,)
    return shapes


def in_turn(arrays):
    first, *middle, last = arrays
    matrices = [first if first.ndim > 1 else first[None], *middle]
    product = functools.reduce(np.matmul, [*matrices, last if last.ndim > 1 else last[:, None]])
    return product[..., 0 if first.ndim == 1 else slice(None), 0 if last.ndim == 1 else slice(None)]


def check_chain(arrays, **options):
    wide = [widen(array) for array in arrays]
    found = pb.multi_dot(arrays, **options)
    assert_close(found, in_turn(wide), len(arrays) * in_turn([abs(array) for array in wide]))
    return found


@given(chains(), dtypes, st.data())
def test_values_in_any_layout(shapes, dtype, data):
    arrays = [data.draw(operands(shape, data.draw(st.just(dtype) | dtypes))) for shape in shapes]
    arrays[0] = data.draw(st.sampled_from([np.asarray, pb.conj]))(arrays[0])
    found = check_chain(arrays)
    assert found.dtype == np.result_type(*[array.dtype for array in arrays])
    out = in_layout(np.full_like(found, np.nan), data.draw(layouts))
    assert check_chain(arrays, out=out) is out


@settings(max_examples=100)
@given(chains(longest=5), st.data())
def test_gradients(shapes, data):
    kinds = st.sampled_from([np.float64, np.complex128])
    arrays = [random(shape, data.draw(kinds), seed) / 2 for seed, shape in enumerate(shapes)]
    functions = [lambda *a: pb.multi_dot(a), lambda *a: pb.multi_dot_grad(a[:-1], a[-1])]
    check_derivatives(functions, arrays)
    dout = pb.multi_dot(arrays)
    needs = data.draw(st.tuples(*[st.booleans()] * len(arrays)))
    some, every = pb.multi_dot_grad(arrays, dout, needs=needs), pb.multi_dot_grad(arrays, dout)
    for need, found, wanted in zip(needs, some, every, strict=True):
        assert (found is not None) == need
        assert not need or np.allclose(found, wanted)


def least_cost(shapes):
    """Over all orders, by brute force: the products to add up, and the result's shape."""
    if len(shapes) == 1:
        return 0, shapes[0]
    costs = []
    for split in range(1, len(shapes)):
        (left, a), (right, b) = least_cost(shapes[:split]), least_cost(shapes[split:])
        shape = (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
        costs.append(left + right + np.prod(shape) * a[-1])
    return min(costs), shape


@pytest.mark.cpu_only
@given(chains(longest=7, smallest=1))
def test_the_order_is_the_cheapest(shapes):
    plan = pb.explain(pb.multi_dot, [np.empty(shape) for shape in shapes])
    shapes[0], shapes[-1] = (
        (1,) * (2 - len(shapes[0])) + shapes[0],
        shapes[-1] + (1,) * (2 - len(shapes[-1])),
    )
    assert plan.operations == 2 * least_cost(shapes)[0]


@pytest.mark.cpu_only
def test_explain_and_needs():
    arrays = [np.ones(shape) for shape in itertools.pairwise([30, 35, 15, 5, 10, 20, 25])]
    text = str(pb.explain(pb.multi_dot, arrays))
    for line in ("order: ((0 (1 2)) ((3 4) 5))", "30250 flops", "intermediate: (35, 5), 175 elem"):
        assert line in text
    dout = np.ones((30, 25))
    assert len(pb.explain(pb.multi_dot_grad, arrays, dout).steps) == 4 + 10
    assert len(pb.explain(pb.multi_dot_grad, arrays, dout, needs=[True] + [False] * 5).steps) == 5
    sides = [2**27, 2**28, 2**27, 2, 2**28]  # some orders cost more than 2**64
    huge = [np.broadcast_to(np.int8(1), shape) for shape in itertools.pairwise(sides)]
    assert "order: ((0 (1 2)) 3)" in str(pb.explain(pb.multi_dot, huge))


@pytest.mark.parametrize("count", [500, 501, 3000])
def test_long_chains(count):
    rng = np.random.default_rng(count)
    sides = rng.integers(2, 9, count + 1)
    arrays = [rng.dirichlet(np.ones(n), m) for m, n in itertools.pairwise(sides)]
    assert_allclose(pb.multi_dot(arrays), in_turn(arrays), rtol=1e-11)
    dout = np.ones((sides[0], sides[-1]))
    assert_allclose(pb.multi_dot_grad(arrays, dout)[0], dout @ in_turn(arrays[1:]).T, rtol=1e-11)


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_at", [0, -1])
def test_the_heuristic_starts_from_a_vector(vector_at):
    arrays = [np.eye(30)] * 700
    arrays[vector_at] = np.ones(30)
    assert pb.explain(pb.multi_dot, arrays).operations == 2 * 699 * 900


@pytest.mark.cpu_only
def test_shared_runs_go_first_and_empty_chains_cost_nothing():
    arrays = [np.ones((50, 4, 4)), *[np.eye(4)] * 600]
    assert pb.explain(pb.multi_dot, arrays).operations == 2 * 64 * (599 + 50)
    assert_array_equal(pb.multi_dot(arrays), arrays[0])
    arrays[0] = arrays[0][:0]
    assert pb.explain(pb.multi_dot_grad, arrays[:9], arrays[0]).operations == 0


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(
    "shapes",
    [
        [(6, 6), (20011, 6, 6), (6, 6)],
        [(9001, 8, 3), (3, 3), (9001, 3, 8), (9001, 8, 2)],
        [(70, 1, 5, 5), (5, 5), (5, 5), (1, 301, 5, 5), (5,)],
        [(3001, 40), (40, 30), (30, 20)],
        [(3, 700, 90), (90, 90), (3, 90, 90), (90, 700)],
    ],
)
def test_chains_in_many_slices(threads, shapes, dtype):
    arrays = [random(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    dout = random(check_chain(arrays).shape, dtype)
    wide = [array.astype(complex) for array in arrays]
    for index, found in enumerate(pb.multi_dot_grad(arrays, dout)):
        direction = random(found.shape, dtype, 9)
        change = in_turn([*wide[:index], direction, *wide[index + 1 :]])
        scale = np.linalg.norm(dout) * np.linalg.norm(change) * np.finfo(dtype).eps
        assert abs(np.vdot(widen(found), direction).real - np.vdot(dout, change).real) < 4 * scale


@pytest.mark.cpu_only
def test_a_stack_s_intermediates_take_no_memory():
    shared, stack = np.ones((6, 6)), np.ones((100_000, 6, 6))
    product, peak = traced(lambda: pb.multi_dot([shared, stack, shared.T]))
    assert (product == 36).all() and peak - product.nbytes < 2e6


@pytest.mark.parametrize(
    ("shape", "axis"), [((40963, 2, 2), 0), ((2, 2048, 7, 7), -3), ((513, 3, 16, 16), 0)]
)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_stack_is_reduced_in_groups(threads, shape, axis, reverse):
    """Permutations with phases keep every product exact."""
    rng = np.random.default_rng(0)
    stack = np.eye(shape[-1])[rng.random(shape[:-1]).argsort()] * 1j ** rng.integers(4, size=shape)
    factors = np.moveaxis(stack.conj(), axis, 0)
    wanted = functools.reduce(np.matmul, factors[::-1] if reverse else factors)
    np.testing.assert_array_equal(pb.matmul_reduce(pb.conj(stack), axis, reverse=reverse), wanted)


def test_the_gradient_of_a_conjugated_operand_is_that_of_its_conjugate():
    a, b, dout = (random((3, 3), complex, seed) for seed in range(3))
    for gradient in (pb.multi_dot_grad, lambda arrays, g: pb.einsum_grad("ij,kl->ik", arrays, g)):
        found = gradient([pb.conj(a), b], pb.conj(dout))
        np.testing.assert_allclose(found, gradient([a.conj(), b], dout.conj()), rtol=1e-13)


def test_dtypes_of_chains(threads):
    x = np.random.default_rng(0).integers(-128, 128, (9000, 4, 4))
    assert_array_equal(pb.multi_dot([x.astype("i1")] * 2), (x @ x).astype("i4"), strict=True)
    assert_array_equal(pb.multi_dot([x.astype("i1")] * 5), in_turn([x] * 5), strict=True)
    assert_array_equal(
        pb.multi_dot([x.astype("i4")] * 5), in_turn([x.astype("i4")] * 5), strict=True
    )
    assert_array_equal(pb.multi_dot([x > 60] * 3), in_turn([x > 60] * 3), strict=True)
    large, small = np.full((2, 2), 300, np.float16), np.full((2, 2), 2**-10, np.float16)
    assert (pb.multi_dot([large, large, small]) == np.float16(360_000 / 1024)).all()
    constant, gradient = pb.multi_dot_grad([x[0], np.eye(4, dtype=bfloat16)], np.eye(4))
    assert constant is None and gradient.dtype == bfloat16 and (gradient == x[0].T).all()


def test_out_may_be_an_operand():
    a = random((50, 3, 3))
    wanted = a @ a @ a
    assert_allclose(pb.multi_dot([a, a, a], out=a), wanted)


@pytest.mark.parametrize(
    ("arrays", "error", "message"),
    [
        ([(2, 3), (3, 4), (5, 6)], ValueError, r"arrays\[2\] has .*\(3, 4\).* not 4 and 5"),
        ([(7, 2, 2), (2, 2), (8, 2, 2)], ValueError, r"arrays\[2\] .*arrays\[0\].* not 7 and 8"),
        ([(2, 2), (2,), (2, 2)], ValueError, r"arrays\[1\] has shape \(2,\); expected rank 2"),
        ([(), (2, 2)], ValueError, r"arrays\[0\] has shape \(\)"),
        ([(2, 2)], ValueError, "arrays has 1 entries; expected 2 or more"),
        ([(2, 2), None], TypeError, r"arrays\[1\] is None"),
    ],
)
def test_refusals(arrays, error, message):
    with pytest.raises(error, match=message):
        pb.multi_dot([None if shape is None else np.ones(shape) for shape in arrays])


def partial_products(stack, axis, reverse):
    factors = np.moveaxis(stack, axis, 0)
    products = itertools.accumulate(factors, (lambda a, b: b @ a) if reverse else np.matmul)
    return np.stack(list(products), axis)


def check_stack(stack, axis=0, reverse=False):
    """Products of unitary matrices stay near 1, so their errors add up."""
    wanted = partial_products(np.asarray(stack).astype(complex), axis, reverse)
    tolerance = 4 * np.finfo(stack.dtype).eps * (stack.shape[axis] + 4)
    for function, value in (
        (pb.matmul_accumulate, wanted),
        (pb.matmul_reduce, wanted.take(-1, axis)),
    ):
        found = function(stack, axis, reverse=reverse)
        assert found.dtype.type == stack.dtype.type and found.flags.c_contiguous
        assert_allclose(found, value, rtol=0, atol=tolerance)


@settings(max_examples=150)
@given(st.integers(1, 14) | st.integers(1, 130), st.integers(1, 5), dtypes, st.data())
def test_products_along_a_stack(length, side, dtype, data):
    batch = data.draw(st.lists(st.integers(1, 4), max_size=2))
    axis = data.draw(st.integers(0, len(batch)))
    batch.insert(axis, length)
    stack = in_layout(np.linalg.qr(random((*batch, side, side), dtype)).Q, data.draw(layouts))
    stack = data.draw(st.sampled_from([np.asarray, pb.conj]))(stack)
    check_stack(
        stack, data.draw(st.sampled_from([axis, axis - stack.ndim])), data.draw(st.booleans())
    )


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((20003, 2, 2), 0),
        ((41, 2001, 2, 2), 0),
        ((2001, 41, 2, 2), 1),
        ((7, 9001, 3, 3), 0),
        ((50, 90, 90), 0),
        ((411, 33, 33), 0),
        ((301, 190, 2, 2), 0),
        ((3, 61, 2500, 2, 2), 1),
    ],
)
def test_stacks_in_many_slices(threads, shape, axis, reverse):
    check_stack(np.linalg.qr(random(shape, complex)).Q, axis, reverse)


def test_stacks_with_no_factors_other_dtypes_and_outs():
    out = np.full((3, 2, 2), np.nan)
    assert_array_equal(pb.matmul_reduce(np.ones((3, 0, 2, 2)), 1, out=out), [np.eye(2)] * 3)
    assert_array_equal(
        pb.matmul_reduce(np.ones((0, 2, 2), "i4")), np.eye(2, dtype="i4"), strict=True
    )
    assert pb.matmul_accumulate(np.ones((0, 2, 2))).shape == (0, 2, 2)
    assert pb.matmul_reduce(np.ones((20, 0, 2, 2))).shape == (0, 2, 2)
    fibonacci = np.tile(np.array([[1, 1], [1, 0]], np.int8), (90, 1, 1))
    assert pb.matmul_reduce(fibonacci)[0, 1] == 2880067194370816120
    wanted = partial_products(fibonacci[:23].astype(float), 0, False)
    found = pb.matmul_accumulate(fibonacci[:23].astype(np.float16))
    assert_array_equal(found, wanted.astype(np.float16), strict=True)
    stack = fibonacci[:23].astype(float)
    assert_array_equal(pb.matmul_accumulate(stack, out=stack), wanted)
    for arguments, message in [
        ((np.ones((2, 2)),), "expected a stack of square"),
        ((np.ones((4, 2, 3)),), "expected a stack of square"),
        ((np.ones((4, 2, 2)), -1), re.escape("axis is -1 while stack has shape (4, 2, 2)")),
    ]:
        with pytest.raises(ValueError, match=message):
            pb.matmul_reduce(*arguments)
