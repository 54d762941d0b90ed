"""float16 and bfloat16: float32 arithmetic, rounded once."""

import itertools

import numpy as np
import pytest
from arrays import in_layout, layouts, product_shapes, random, seeds
from functors import UNARIES
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16, finfo
from numpy.testing import assert_array_equal
from reference import ARGUMENT_COUNTS, ROLES, assert_close, expected, results_of
from test_memory import LIMIT, traced
from test_routes import at_page_edge

import phiblas as pb

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.filterwarnings("ignore:.* encountered in cast"),
]
each_half = pytest.mark.parametrize("half", [np.float16, bfloat16])
halves = st.sampled_from([np.float16, bfloat16])


def assert_rounded_once(found, value, size, half):
    """Within half a unit in the last place, and the error of float32 sums."""
    assert found.dtype == half and found.shape == value.shape
    info = finfo(half)
    bound = float(info.eps) / 2 * abs(value) + float(info.smallest_subnormal) + 2e-6 * size
    assert (abs(np.asarray(found, float) - value) <= bound).all()


def check_product(order, arguments, half, **options):
    wanted = expected(order, [a.astype(np.float32) for a in arguments], **options)
    for found, bounds in zip(results_of(order, *arguments, **options), wanted, strict=True):
        assert_rounded_once(found, *bounds, half)


@pytest.mark.parametrize("order", range(4))
@settings(max_examples=100)
@given(shapes=product_shapes(), half=halves, alpha=st.sampled_from([1, 0.3]), data=st.data())
def test_products_in_any_layout(order, shapes, half, alpha, data):
    arguments = []
    for role in ROLES[: ARGUMENT_COUNTS[order]]:
        layout = data.draw(layouts.filter(lambda name: name != "swapped" or half is np.float16))
        arguments.append(in_layout(random(getattr(shapes, role), half, data.draw(seeds)), layout))
    check_product(order, arguments, half, alpha=alpha, **shapes.flags)


@each_half
@pytest.mark.parametrize(("m", "n", "k"), [(1, 3000, 700), (2100, 1, 700), (150, 290, 2100)])
def test_skinny_and_large_products(kernel, threads, half, m, n, k):
    x, y, dout = (random(shape, half, i) for i, shape in enumerate([(m, k), (k, n), (m, n)]))
    check_product(0, [x, y], half)
    check_product(1, [x, y, dout], half)
    value, size = expected(0, [x.astype("f4"), y.astype("f4")])[0]
    old = dout.astype(float)
    assert_rounded_once(pb.matmul(x, y, beta=2, out=dout), value + 2 * old, size + abs(old), half)


@each_half
@pytest.mark.parametrize("step", [1, 3])
def test_every_value_is_widened_and_narrowed_exactly(instruction_set, half, step):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    for wide in (np.float32, np.float64):
        out = np.empty(2**16 * step, wide)[::step]
        assert_array_equal(pb.elementwise(every, 1, "multiply", out=out), every.astype(wide))
    # Each tie between neighbours, and the nearest numbers on either side of it.
    finite = np.sort(every[np.isfinite(every.astype("f4"))].astype(float))
    ties = (finite[1:] + finite[:-1]) / 2
    for wide in (np.float32, np.float64):
        below, above = (np.nextafter(ties.astype(wide), wide(end)) for end in (-np.inf, np.inf))
        out = np.empty(len(ties) * step, half)[::step]
        for values, wanted in (
            (below, finite[:-1]),
            (above, finite[1:]),
            (ties, ties.astype(half)),
        ):
            pb.elementwise(values.astype(wide), 1, "multiply", out=out)
            assert_array_equal(out.astype(float), wanted.astype(float))
    special = np.array([np.nan, np.inf, -np.inf, 3.4e38, -3.4e38], np.float32)
    found = pb.elementwise(special, 1, "multiply", out=np.empty(5, half))
    assert_array_equal(found.astype(float), [np.nan, np.inf, -np.inf, np.inf, -np.inf])


@each_half
@pytest.mark.parametrize("unary", [u for u in UNARIES if u.name != "sqrt"], ids=repr)
def test_elementwise_functions_work_in_float32(half, unary):
    x, y, dout = (random(shape, half, i) for i, shape in enumerate([(300, 21), (21,), (300, 21)]))
    functions = [
        lambda x, y, dout: pb.fused_elemwise_activation(x, y, (unary, "multiply")),
        lambda *a: pb.fused_elemwise_activation_grad(*a, (unary, "multiply")).dx,
        lambda *a: pb.fused_elemwise_activation_grad(*a, (unary, "multiply")).dy,
        lambda *a: pb.fused_elemwise_activation_double_grad(*a, *a[:2], ("add", unary)).ddout,
    ]
    for function in functions:
        value = function(*(a.astype(np.float32) for a in (x, y, dout))).astype(float)
        assert_rounded_once(function(x, y, dout), value, abs(value).max(), half)


@each_half
@pytest.mark.parametrize(("m", "n", "k"), [(9, 8, 7), (30_000, 64, 16), (2500, 700, 300)])
def test_a_layer_rounds_each_result_once(threads, half, m, n, k):
    x, y, bias, dout = (random(s, half, i) for i, s in enumerate([(m, k), (k, n), (n,), (m, n)]))

    def run(x, y, bias, dout):
        options = {"bias": bias, "activation": "tanh", "alpha": k**-0.5}
        return pb.fused_matmul(x, y, **options), *pb.fused_matmul_grad(x, y, dout, **options)[:3]

    wanted = run(*(a.astype(float) for a in (x, y, bias, dout)))
    for found, value in zip(run(x, y, bias, dout), wanted, strict=True):
        assert_rounded_once(found, value, 4 * abs(value).max(), half)


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["tile", "dot"])
@pytest.mark.parametrize("narrow", [np.float16, bfloat16, np.int8])
def test_tiles_that_widen_stay_inside_their_operands(instruction_set, prefer, name, narrow):
    prefer(name, "", mirrored=False)
    order = (0, 1) if name == "tile" else (1, 0)
    sizes = itertools.product(
        range(1, 10), [*range(2, 10), 15, 16, 17, 25, 33, 67], [3, 16, 21, 70]
    )
    for count, (m, n, k) in enumerate(sizes):
        x = at_page_edge(random((m, k), np.float32, count), (0, 1), count % 3 > 0)
        y = at_page_edge((30 * random((k, n), seed=count)).astype(narrow), order, count % 5 > 0)
        out = at_page_edge(np.zeros((m, n), np.float32), order, True)
        [step] = pb.explain(pb.matmul, x, y, out=out).steps
        assert (step.kernel, step.packed) == (name, [])
        assert_close(pb.matmul(x, y, out=out), *expected(0, [x, y.astype(np.float32)])[0])


@pytest.mark.cpu_only
@each_half
def test_loops_stay_inside_their_arrays(instruction_set, half):
    for length, at_end in itertools.product([*range(1, 140, 3), 4099], (True, False)):
        for y_length, out_dtype in itertools.product((length, 1), (half, np.float32)):
            x, y, out = (
                at_page_edge(random(size, dtype, seed), (0,), at_end)
                for seed, (size, dtype) in enumerate(
                    [(length, half), (y_length, half), (length, out_dtype)]
                )
            )
            wanted = np.maximum(x.astype("f4") * y.astype("f4"), 0)
            pb.fused_elemwise_activation(x, y, ("relu", "multiply"), out=out)
            assert_array_equal(out, wanted.astype(out_dtype))
            wanted = (out.astype("f4") - y.astype("f4")).astype(out_dtype)
            assert_array_equal(pb.elementwise(out, y, "subtract", out=out), wanted)


def test_python_numbers_and_saved_results_lose_nothing():
    row = np.array([1, 2], np.float16)
    assert pb.fused_matmul(row, row, bias=69995.0, out_scale=0.001) == np.float16(70)
    assert pb.matmul_grad(row, row, 1e5, alpha=1e-3).dx.tolist() == [100, 200]
    assert_array_equal(pb.einsum(",i,i", 1e-8, 1e4 * row, 1e4 * row), np.float16(5), strict=True)
    arguments = [np.float16(value) for value in (12, 0, 2**-10)]
    slope = pb.fused_elemwise_activation_grad(*arguments, ("exp", "add"), result=np.float16("inf"))
    assert slope.dx == np.float16(np.exp(12) / 1024)


def test_known_hard_values():
    ones = np.ones((1024, 2), bfloat16)
    assert pb.matmul(ones[:, 0], ones[:, 1]) == 1024
    assert (pb.elementwise_grad(ones, ones[0], ones, "add").dy == 1024).all()
    q = np.full((1, 64), 40, np.float16)
    assert pb.matmul(q, q.T, alpha=1 / 8) == 12800
    result, inner = pb.fused_matmul(q, q.T, out_scale=1 / 8, save_intermediate=True)
    assert (result, inner, result.dtype, inner.dtype) == (12800, 102400, "f2", "f4")


@pytest.mark.parametrize(
    ("x", "y", "dtype"),
    [
        (bfloat16, "f2", "f4"),
        (bfloat16, "i1", bfloat16),
        (bfloat16, "i4", "f8"),
        ("f2", "?", "f2"),
        ("f2", "i2", "f4"),
        ("f2", "f4", "f4"),
        (bfloat16, "c8", "c8"),
        ("c16", "f2", "c16"),
    ],
)
def test_promotion(x, y, dtype):
    x, y = np.ones((2, 2), x), np.ones((2, 2), y)
    for found in (pb.matmul(x, y), pb.elementwise(x, y, "add"), pb.fused_matmul(x, y, bias=0)):
        assert_array_equal(found, np.full((2, 2), 2, dtype), strict=True)
    assert pb.matmul_grad(x, y, np.ones((2, 2), dtype)).dx.dtype == x.dtype
    assert (
        pb.elementwise(x, 0.5, "add").dtype == pb.matmul(x, x, alpha=bfloat16(2)).dtype == x.dtype
    )


@pytest.mark.cpu_only
def test_no_whole_array_is_widened(threads):
    x, y = np.ones((600, 5000), np.float16), np.full((5000, 4000), 2**-12, np.float16)
    product, peak = traced(lambda: pb.matmul(x, y))
    assert peak - product.nbytes <= LIMIT * threads
    options = {"activation": "relu", "result": product}
    (dx, dy, _, _), peak = traced(lambda: pb.fused_matmul_grad(x, y, product * 0 + 1, **options))
    assert (dx == np.float16(4000 * 2**-12)).all() and (dy == 600).all()
    assert peak - dx.nbytes - dy.nbytes - 2 * product.nbytes <= LIMIT * threads
