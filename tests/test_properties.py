"""Generated calls of every order, against NumPy in wider precision."""

import numpy as np
import pytest
from arrays import dtypes, in_layout, layouts, operands, product_shapes, random, seeds
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    ARGUMENT_COUNTS,
    FUNCTIONS,
    ROLES,
    assert_close,
    check,
    expected,
    results_of,
    widen,
)

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")
every_order = pytest.mark.parametrize("order", range(4))
real_factors = st.sampled_from([1, 0, -1, 2, 0.375, np.float64(3), np.float32(-0.5)])
complex_factors = real_factors | st.sampled_from([1j, 2 - 0.5j, np.complex128(3)])


def factors_for(dtype):
    return complex_factors if np.dtype(dtype).kind == "c" else real_factors


def draw_arguments(data, order, shapes, dtype):
    return [
        None
        if slot > 2 and data.draw(st.integers(0, 4)) == 4
        else data.draw(operands(getattr(shapes, role), dtype))
        for slot, role in enumerate(ROLES[: ARGUMENT_COUNTS[order]])
    ]


def call_with_outs(order, arguments, outs, **options):
    return results_of(order, *arguments, out=tuple(outs) if order else outs[0], **options)


@every_order
@given(shapes=product_shapes(), dtype=dtypes, data=st.data())
def test_results_are_right_new_and_contiguous(order, shapes, dtype, data):
    arguments = draw_arguments(data, order, shapes, dtype)
    results = check(order, arguments, alpha=data.draw(factors_for(dtype)), **shapes.flags)
    for result in results:
        assert result.dtype == dtype
        if result.ndim:
            assert type(result) is np.ndarray
            assert result.flags.c_contiguous and result.flags.owndata
        else:
            assert isinstance(result, np.generic)


@every_order
@given(shapes=product_shapes(), dtype=dtypes, data=st.data())
def test_out_in_any_layout_with_beta(order, shapes, dtype, data):
    arguments = draw_arguments(data, order, shapes, dtype)
    alpha, beta = data.draw(factors_for(dtype)), data.draw(factors_for(dtype))
    wanted = expected(order, arguments, alpha=alpha, **shapes.flags)
    olds = [random(value.shape, dtype, data.draw(seeds)) for value, _ in wanted]
    outs = [
        in_layout(old if beta else np.full_like(old, np.nan), data.draw(layouts)) for old in olds
    ]
    if order:
        outs[data.draw(st.integers(0, len(outs) - 1))] = None

    results = call_with_outs(order, arguments, outs, alpha=alpha, beta=beta, **shapes.flags)
    for result, out, old, (value, size) in zip(results, outs, olds, wanted, strict=True):
        added = 0 if out is None else beta * widen(old)
        assert out is None or result is out
        assert_close(result, value + added, size + abs(added))


@every_order
@given(
    shapes=product_shapes(smallest=1), dtype=dtypes, beta=st.sampled_from([0, 1]), data=st.data()
)
def test_out_may_overlap_an_operand(order, shapes, dtype, beta, data):
    arguments = draw_arguments(data, order, shapes, dtype)
    slot = data.draw(st.sampled_from([i for i, a in enumerate(arguments) if a is not None]))
    wanted = expected(order, arguments, **shapes.flags)
    index = data.draw(st.integers(0, len(wanted) - 1))
    shared, (value, size) = arguments[slot], wanted[index]

    memory = random(shared.size + value.size, dtype)
    arguments[slot] = memory[: shared.size].reshape(shared.shape)
    arguments[slot][...] = shared
    start = data.draw(st.integers(0, shared.size - 1))
    outs = [None] * len(wanted)
    outs[index] = memory[start : start + value.size].reshape(value.shape)
    added = beta * widen(outs[index])
    wanted[index] = (value + added, size + abs(added))

    results = call_with_outs(order, arguments, outs, beta=beta, **shapes.flags)
    assert results[index] is outs[index]
    for result, bounds in zip(results, wanted, strict=True):
        assert_close(result, *bounds)


@every_order
@given(shapes=product_shapes(), data=st.data())
def test_mixed_dtypes(order, shapes, data):
    x_dtype, y_dtype = data.draw(dtypes), data.draw(dtypes)
    by_role = {"x": x_dtype, "y": y_dtype, "out": np.result_type(x_dtype, y_dtype)}
    arguments = [
        data.draw(operands(getattr(shapes, role), by_role[role]))
        for role in ROLES[: ARGUMENT_COUNTS[order]]
    ]
    results = check(order, arguments, **shapes.flags)
    for result, role in zip(results, ROLES if order else ["out"], strict=False):
        assert result.dtype == by_role[role]


@every_order
@given(shapes=product_shapes(), dtype=dtypes, data=st.data())
def test_conj_and_adjoint_stand_for_the_arrays(order, shapes, dtype, data):
    arguments = draw_arguments(data, order, shapes, dtype)
    for slot, array in enumerate(arguments):
        if array is not None and data.draw(st.booleans()):
            adjoint = array.ndim > 1 and data.draw(st.booleans())
            arguments[slot] = pb.adjoint(array.mT) if adjoint else pb.conj(array)
            np.testing.assert_array_equal(arguments[slot], array.conj())
    check(order, arguments, **shapes.flags)


@pytest.mark.parametrize("order", [1, 2, 3])
@given(shapes=product_shapes(largest=5, smallest=1), data=st.data())
def test_needs_leaves_out_results_and_their_work(order, shapes, data):
    arguments = [random(getattr(shapes, role)) for role in ROLES[: ARGUMENT_COUNTS[order]]]
    wanted = expected(order, arguments, **shapes.flags)
    needs = data.draw(st.tuples(*[st.booleans()] * len(wanted)))
    results = results_of(order, *arguments, needs=needs, **shapes.flags)
    for result, need, bounds in zip(results, needs, wanted, strict=True):
        assert (result is not None) == need
        if need:
            assert_close(result, *bounds)
    plan = pb.explain(FUNCTIONS[order], *arguments, needs=needs, **shapes.flags)
    assert len(plan.steps) == sum(needs)


@st.composite
def factorings(draw, primes):
    shape = [1] * draw(st.integers(1, 3))
    for prime in primes:
        shape[draw(st.integers(0, len(shape) - 1))] *= prime
    return tuple(shape)


@given(
    primes=st.lists(st.sampled_from([2, 2, 3, 3, 5, 0]), max_size=4), dtype=dtypes, data=st.data()
)
def test_flattened_products_of_each_order(primes, dtype, data):
    outer = st.lists(st.integers(1, 4) | st.integers(0, 4), min_size=1, max_size=3).map(tuple)
    rows, columns = data.draw(outer), data.draw(outer)
    x_inner, y_inner = data.draw(factorings(primes)), data.draw(factorings(primes))
    m, n, k = (int(np.prod(shape)) for shape in (rows, columns, x_inner))
    shapes = {"x": rows + x_inner, "y": y_inner + columns, "out": rows + columns}
    matrices = {"x": (m, k), "y": (k, n), "out": (m, n)}
    arguments = [data.draw(operands(shapes[role], dtype)) for role in ROLES[:5]]
    flat = [array.reshape(matrices[role]) for array, role in zip(arguments, ROLES, strict=False)]

    counts = (len(rows), len(y_inner))
    by_order = [
        [pb.matmul_with_flatten(*arguments[:2], *counts)],
        pb.matmul_with_flatten_grad(*arguments[:3], *counts),
        pb.matmul_with_flatten_double_grad(*arguments, *counts),
    ]
    for order, results in enumerate(by_order):
        wanted = expected(order, flat[: ARGUMENT_COUNTS[order]])
        for result, bounds, role in zip(results, wanted, ROLES if order else ["out"], strict=False):
            assert result.flags.c_contiguous
            assert_close(result, *(bound.reshape(shapes[role]) for bound in bounds))
