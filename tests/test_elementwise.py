"""Broadcasting, layouts, sums and options of the elementwise operations."""

import itertools
import pickle
from functools import partial

import numpy as np
import pytest
from arrays import DTYPES, LAYOUTS, dtypes, in_layout, layouts, operands, random
from differences import check_derivatives
from functors import BINARIES, UNARIES, activate
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_close, sum_to, widen
from test_memory import LIMIT, traced
from test_routes import at_page_edge

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")
ARITHMETIC = BINARIES[:4]


@st.composite
def broadcasts(draw):
    """Two shapes as given, the axis, and the two padded to the same rank."""
    whole = draw(st.lists(st.integers(1, 7) | st.integers(0, 24), max_size=4))
    first, second = ([size if draw(st.integers(0, 3)) < 3 else 1 for size in whole] for _ in "xy")
    start = draw(st.integers(0, len(whole)))
    stop = draw(st.just(len(whole)) | st.integers(start, len(whole)))
    axis = -1 if stop == len(whole) and draw(st.booleans()) else start
    short = second[start:stop]
    pairs = [(first, first), (short, [1] * start + short + [1] * (len(whole) - stop))]
    (x, x_padded), (y, y_padded) = draw(st.permutations(pairs))
    return tuple(x), tuple(y), axis, tuple(x_padded), tuple(y_padded)


def check_product_rule(x, y, dout, x_padded, y_padded, results):
    """multiply's gradients, each a sum over its broadcast axes."""
    wide_x, wide_y, g = widen(x).reshape(x_padded), widen(y).reshape(y_padded), widen(dout)
    for result, other, padded in zip(results, (wide_y, wide_x), (x_padded, y_padded), strict=True):
        terms = g * other.conj()
        assert_close(
            result, *(sum_to(t, padded).reshape(np.shape(result)) for t in (terms, abs(terms)))
        )


@given(broadcasts(), dtypes, dtypes, st.sampled_from(BINARIES[:6]), st.data())
def test_forward_in_any_layout(shapes, x_dtype, y_dtype, op, data):
    x_shape, y_shape, axis, x_padded, y_padded = shapes
    x, y = data.draw(operands(x_shape, x_dtype)), data.draw(operands(y_shape, y_dtype))
    dtype = np.result_type(x_dtype, y_dtype)
    op = op if dtype.kind == "f" or op in ARITHMETIC else "divide"
    if data.draw(st.booleans()):
        y = pb.conj(y)
    wanted = getattr(np, op)(widen(x).reshape(x_padded), widen(y).reshape(y_padded))
    result = pb.elementwise(x, y, op, axis=axis)
    assert result.dtype == dtype and result.flags.c_contiguous
    assert_close(result, wanted, abs(wanted))
    out = in_layout(np.full(wanted.shape, np.nan, dtype), data.draw(layouts))
    assert pb.elementwise(x, y, op, axis=axis, out=out) is out
    assert_array_equal(out, result)


@given(broadcasts(), dtypes, dtypes, st.data())
def test_gradient_in_any_layout(shapes, x_dtype, y_dtype, data):
    x_shape, y_shape, axis, x_padded, y_padded = shapes
    x, y = data.draw(operands(x_shape, x_dtype)), data.draw(operands(y_shape, y_dtype))
    whole = np.broadcast_shapes(x_padded, y_padded)
    dout = data.draw(operands(whole, np.result_type(x_dtype, y_dtype)))
    outs = tuple(in_layout(np.full_like(a, np.nan), data.draw(layouts)) for a in (x, y))
    for out in (None, outs):
        results = pb.elementwise_grad(x, y, dout, "multiply", axis=axis, out=out)
        assert [r.dtype.type for r in results] == [x_dtype, y_dtype]
        check_product_rule(x, y, dout, x_padded, y_padded, results)


LARGE = [
    ((300, 1100), (1100,)),
    ((9, 5000), (5000,)),
    ((40001, 3), (3,)),
    ((40001, 3), (40001, 1)),
    ((9001, 7), (9001, 1)),
    ((6, 21, 781), (21, 1)),
    ((50, 33, 49), (33, 1)),
    ((5000, 4, 5), (5000, 1, 5)),
    ((200003,), ()),
    ((700, 1), (1, 310)),
    ((3, 1, 100001), (1, 2, 100001)),
    ((2, 300001), (300001,)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_many_blocks(instruction_set, threads, dtype):
    awkward = itertools.cycle(LAYOUTS)
    for (x_shape, y_shape), plain in itertools.product(LARGE, (True, False)):
        whole = np.broadcast_shapes(x_shape, y_shape)
        x, y, dout = (
            in_layout(random(shape, dtype, seed), "C" if plain else next(awkward))
            for seed, shape in enumerate((x_shape, y_shape, whole))
        )
        assert_array_equal(pb.elementwise(x, y, "subtract"), x - y)
        padded = [(1,) * (len(whole) - a.ndim) + a.shape for a in (x, y)]
        check_product_rule(x, y, dout, *padded, pb.elementwise_grad(x, y, dout, "multiply"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.cpu_only
def test_results_that_outgrow_the_caches(instruction_set, threads, dtype):
    shape = (26_000_000 // 1001 // np.dtype(dtype).itemsize, 1001)
    x, rows = random(shape, dtype, 1), random(shape[1:], dtype, 2)
    assert "past the caches: out" in str(pb.explain(pb.elementwise, x, rows, "subtract"))
    for y in (rows, rows[0], x[:, :1]):
        assert_array_equal(pb.elementwise(x, y, "subtract"), x - y)

    # Misaligned by one real number, between margins that must stay as they are.
    memory = np.zeros((2, x.view(x.real.dtype).size + 3), x.real.dtype)
    outs = tuple(row[1:-2].view(dtype).reshape(shape) for row in memory)
    for dout in (x, np.broadcast_to(rows[0], shape)):
        pb.elementwise_grad(x, x, dout, "subtract", out=outs)
        assert_array_equal(outs[0], dout)
        assert_array_equal(outs[1], -dout)
    assert not memory[:, [0, -2, -1]].any()

    # A streamed result that a sum reads too.
    x = x.real.round().astype(dtype)
    _, dy = pb.elementwise_grad(x, x[0], x, "add", out=(outs[0], None))
    assert_array_equal(outs[0], x)
    assert_array_equal(dy, x.sum(axis=0))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.cpu_only
def test_loops_stay_inside_their_arrays(instruction_set, dtype):
    for rows, length, at_end in itertools.product((1, 2, 5), range(1, 20), (True, False)):
        for y_shape in ((rows, length), (1, length), (rows, 1), (1, 1)):
            x, y, dout, dx, dy = (
                at_page_edge(random(shape, dtype, seed), (0, 1), at_end)
                for seed, shape in enumerate(
                    [(rows, length), y_shape] + [(rows, length)] * 2 + [y_shape]
                )
            )
            results = pb.elementwise_grad(x, y, dout, "multiply", out=(dx, dy))
            check_product_rule(x, y, dout, x.shape, y_shape, results)


@pytest.mark.parametrize("functors", [("multiply", "tanh"), ("add", "gelu"), ("divide", "exp")])
@pytest.mark.parametrize("shapes", [LARGE[i] for i in (0, 3, 6, 8, 9, 11)], ids=str)
def test_the_unary_of_a_broadcast_operand(threads, functors, shapes):
    """It has steps of its own. With whole operands, one step gives the terms of each sum."""
    whole = np.broadcast_shapes(*shapes)
    x, y, dout, ddx, ddy = (random(s, seed=i) for i, s in enumerate([*shapes, whole, *shapes]))
    expanded = [np.broadcast_to(a, whole).copy() for a in (x, y, dout, ddx, ddy)]

    def check(results, terms):
        for result, term in zip(results, terms, strict=True):
            padded = (1,) * (len(whole) - np.ndim(result)) + np.shape(result)
            value, size = (sum_to(t, padded).reshape(np.shape(result)) for t in (term, abs(term)))
            assert_allclose(result, value, rtol=0, atol=1e-13 * max(1, np.max(size)))

    result, intermediate = pb.fused_elemwise_activation(x, y, functors, save_intermediate=True)
    check([result], [pb.fused_elemwise_activation(*expanded[:2], functors)])
    grad = partial(pb.fused_elemwise_activation_grad, functors=functors, needs=(True,) * 3)
    for saved in ({}, {"result": result, "intermediate": intermediate}):
        check(grad(x, y, dout, **saved), grad(*expanded[:3]))
    double = partial(pb.fused_elemwise_activation_double_grad, functors=functors)
    check(double(x, y, dout, ddx, ddy), double(*expanded))
    check(double(x, y, dout, None, ddy), double(*expanded[:3], None, expanded[4]))
    if x.shape == whole:
        assert "copies: none" in str(
            pb.explain(pb.fused_elemwise_activation, x, y, functors, out=x)
        )
        assert_array_equal(pb.fused_elemwise_activation(x, y, functors, out=x), result)


def test_out_may_overlap_an_operand(threads):
    x, y = random((300, 701)), random(701, seed=1)
    for view in (lambda a: a, lambda a: a[::-1], lambda a: a.reshape(701, 300).T):
        shared = x.copy()
        assert_array_equal(pb.elementwise(shared, y, "add", out=view(shared)), x + y)
    assert "copies: none" in str(pb.explain(pb.elementwise, x, y, "add", out=x))
    for op in ("subtract", "multiply"):
        wanted, first, dout = pb.elementwise_grad(x, 2 * x, 3 * x, op), x.copy(), 3 * x
        assert_array_equal(pb.elementwise_grad(first, 2 * x, dout, op, out=(first, dout)), wanted)
    assert_array_equal(pb.elementwise(shared := x.copy(), shared[0], "add", out=shared), x + x[0])


def fused_arguments(binary, unary, unary_is_outer, dtype=np.float64):
    x, y = random((3, 1, 5), dtype, 1), random((4, 1), dtype, 2)
    if binary in ("power", "divide") or unary.name == "sqrt":
        x, y = abs(x) / 2 + 2, abs(y) / 4 + 0.5
    return x, y, (unary, binary) if unary_is_outer else (binary, unary)


@pytest.mark.parametrize("unary_is_outer", [True, False])
@pytest.mark.parametrize("unary", UNARIES, ids=repr)
@pytest.mark.parametrize("binary", BINARIES)
def test_each_pair_of_functors(binary, unary, unary_is_outer):
    x, y, functors = fused_arguments(binary, unary, unary_is_outer)
    ufunc = getattr(np, binary)
    inner = ufunc(x, y) if unary_is_outer else activate(unary, y)
    result, intermediate = pb.fused_elemwise_activation(x, y, functors, save_intermediate=True)
    assert_allclose(intermediate, inner, rtol=1e-14, strict=True)
    assert_allclose(result, activate(unary, inner) if unary_is_outer else ufunc(x, inner), 1e-13)

    def first(*arguments):
        return pb.fused_elemwise_activation_grad(*arguments, functors)[:2]

    forward, second = (
        partial(function, functors=functors)
        for function in (pb.fused_elemwise_activation, pb.fused_elemwise_activation_double_grad)
    )
    check_derivatives([forward, first, second], [x, y], step=1e-6, tolerance=1e-6)

    dout = random(result.shape, seed=3)
    grad = partial(pb.fused_elemwise_activation_grad, x, y, dout, functors, needs=(True,) * 3)
    wanted = grad()
    outer = (
        pb.fused_elemwise_activation_grad(inner, 0.0, dout, (unary, "add")).dx
        if unary_is_outer
        else pb.elementwise_grad(x, inner, dout, binary).dy
    )
    assert_allclose(wanted.dintermediate, outer, rtol=1e-12, atol=1e-14)
    for saved in (
        {"result": result},
        {"intermediate": inner},
        {"result": result, "intermediate": inner},
    ):
        for found, value in zip(grad(**saved), wanted, strict=True):
            assert_allclose(found, value, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("kinds", list(itertools.product([np.float64, np.complex128], repeat=2)))
@pytest.mark.parametrize("op", ARITHMETIC)
def test_complex_derivatives(op, kinds):
    arguments = [random((2, 3, 4), kinds[0], 1), random((3,), kinds[1], 2) + 3]
    plain = [pb.elementwise, pb.elementwise_grad, pb.elementwise_double_grad]
    check_derivatives([partial(f, op=op, axis=1) for f in plain], arguments, 1e-5, 1e-7)
    options = {"functors": (op, pb.Activation("scale", 2)), "axis": 1}
    fused = [
        partial(pb.fused_elemwise_activation, **options),
        lambda *values: pb.fused_elemwise_activation_grad(*values, **options)[:2],
        partial(pb.fused_elemwise_activation_double_grad, **options),
    ]
    check_derivatives(fused, arguments, 1e-5, 1e-7)


@pytest.mark.parametrize("op", ARITHMETIC)
@pytest.mark.parametrize("slot", range(5))
def test_conj_stands_for_the_array_at_second_order(op, slot):
    arguments = [random(3, complex, seed) for seed in range(5)]
    wanted = pb.elementwise_double_grad(*arguments, op)
    arguments[slot] = pb.conj(arguments[slot].conj())
    assert_allclose(pb.elementwise_double_grad(*arguments, op), wanted)


def test_in_place_at_the_highest_rank():
    x = np.ones((1,) * 63 + (2,))
    assert (pb.elementwise(x, x, "add", out=x) == 2).all()


def test_integer_results_are_not_narrowed():
    pixels = np.array([255], np.uint8)
    assert_array_equal(pb.elementwise(pixels, 256, "divide"), pixels / 256, strict=True)
    assert pb.elementwise(pixels, pixels, "add", out=np.empty(1, np.int64)) == 510
    with pytest.raises(TypeError, match="out has dtype uint8; expected one that holds int64"):
        pb.elementwise([300], [1], "add", out=pixels)


def test_absent_cotangents_and_needs():
    x, y, dout = random((2, 3)), random(3, seed=1), random((2, 3), seed=2)
    for ddx, ddy in ((x, None), (None, y), (None, None)):
        zeros = (0 * x if ddx is None else ddx, 0 * y if ddy is None else ddy)
        wanted = pb.elementwise_double_grad(x, y, dout, *zeros, "divide")
        for found, value in zip(
            pb.elementwise_double_grad(x, y, dout, ddx, ddy, "divide"), wanted, strict=True
        ):
            assert_allclose(found, value)
    dx, dy = pb.elementwise_grad(x, y, dout, "add", needs=(False, True))
    assert dx is None
    assert_allclose(dy, dout.sum(0))
    assert pb.fused_elemwise_activation_grad(x, y, dout, ("relu", "add")).dintermediate is None


def test_x_may_be_absent_where_nothing_needs_it():
    x, y, dout = random((4, 3), np.float32), random(4, np.float32, 1), random((4, 3), np.float32, 2)
    for functors in (("add", "gelu"), ("gelu", "add")):
        _, saved = pb.fused_elemwise_activation(x, y, functors, axis=0, save_intermediate=True)
        wanted = pb.fused_elemwise_activation_grad(x, y, dout, functors, axis=0)
        found = pb.fused_elemwise_activation_grad(
            None, y, dout, functors, axis=0, intermediate=saved
        )
        assert_array_equal(found.dx, wanted.dx, strict=True)
        assert_array_equal(found.dy, wanted.dy, strict=True)


@pytest.mark.parametrize("op", BINARIES)
def test_integers_go_to_numpy_s_ufunc(op):
    x, y = (
        np.arange(100, 112, dtype=np.int8).reshape(3, 4, order="F"),
        np.array([1, 2, 3], np.uint8),
    )
    result = pb.elementwise(x, y, op, axis=0)
    assert_array_equal(result, getattr(np, op)(x, y[:, None]), strict=True)
    assert result.flags.c_contiguous
    assert_array_equal(pb.elementwise(x, 2, op), getattr(np, op)(x, 2), strict=True)


@pytest.mark.parametrize(
    ("whole", "dtype"), [(bool, "f4"), ("i2", "f4"), ("i4", "f8"), ("u8", "f8")]
)
def test_fused_functions_convert_integers(whole, dtype):
    x = np.ones(3, whole)
    result = pb.fused_elemwise_activation(x, x, ("sqrt", "add"))
    assert_array_equal(result, np.sqrt(np.full(3, 2, dtype)), strict=True)
    assert pb.fused_elemwise_activation_grad(x, x, result, ("sqrt", "add")) == (None, None, None)


def test_python_numbers_keep_the_precision():
    assert pb.elementwise(np.ones(2, np.float32), 0.1, "add").dtype == np.float32
    assert pb.fused_elemwise_activation(np.ones(2, "i1"), 300, ("relu", "add")).dtype == np.float32
    assert pb.elementwise(1j, np.ones(2, np.float32), "add").dtype == np.complex64


@pytest.mark.parametrize("bias", [(1,), (2,), (2, 1)])
def test_bias_gradients_do_not_drift(threads, bias):
    for value, count in ((1, 2**25), (1 / 3, 10**7)):
        dout = np.broadcast_to(np.float32(value), (2, count) if len(bias) == 2 else (count, *bias))
        dy = pb.elementwise_grad(
            dout, np.ones(bias, np.float32), dout, "add", needs=(False, True)
        ).dy
        assert_allclose(dy, np.full(bias, count * value), rtol=0 if value == 1 else 1e-5)


@pytest.mark.cpu_only
def test_a_gradient_makes_no_full_size_temporary(threads):
    x, y = np.ones((6, 1, 500_000)), np.ones((1, 6, 500_000))
    dout = np.broadcast_to(1.0, (6, 6, 500_000))
    (dx, dy, _), peak = traced(
        lambda: pb.fused_elemwise_activation_grad(x, y, dout, ("relu", "add"))
    )
    assert (dx == 6).all() and (dy == 6).all()
    assert peak - dx.nbytes - dy.nbytes < LIMIT


def test_activations():
    clip = pb.Activation("clip", 0, hi=6)
    assert clip == pb.Activation("clip", 0.0, 6.0) == pickle.loads(pickle.dumps(clip))
    assert pb.Activation("hard_sigmoid", b=0.25).parameters == (1 / 6, 0.25)
    for parameters in ((), (1,), (1, 2, 3)):
        with pytest.raises(ValueError, match=r"expected Activation\('clip', lo, hi\)"):
            pb.Activation("clip", *parameters)
    with pytest.raises(TypeError, match="parameter s is of type str"):
        pb.Activation("scale", "2")
    with pytest.raises(ValueError, match="'swish'; expected one of identity, scale, relu"):
        pb.Activation("swish")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"y": np.ones(2)}, ValueError, r"x has shape \(2, 3\) and y has shape \(2,\).*broadcast"),
        ({"axis": 0}, ValueError, r"axis=0 makes \(2, 3\) and \(3, 1\)"),
        ({"axis": 2}, ValueError, "axis is 2 .* expected -1, or 0 to 1"),
        ({"axis": -2}, ValueError, "axis is -2"),
        ({"axis": 1.0}, TypeError, "axis is of type float"),
        ({"functors": ("swish", "add")}, ValueError, "'swish'; expected one of add, .*relu"),
        ({"functors": ("add", "add")}, ValueError, "one binary and one unary"),
        ({"functors": ("relu", "add", "relu")}, ValueError, "one binary and one unary"),
        ({"functors": ("scale", "add")}, ValueError, r"expected Activation\('scale', s\)"),
        ({"functors": "relu"}, TypeError, "expected a pair"),
        ({"functors": (np.tanh, "add")}, TypeError, "of type ufunc; expected a name"),
        ({"dout": np.ones(3)}, ValueError, r"dout has shape \(3,\); expected \(2, 3\)"),
        ({"result": np.ones(3)}, ValueError, r"result has shape \(3,\); expected \(2, 3\)"),
        ({"intermediate": np.ones(3)}, ValueError, r"intermediate has shape \(3,\)"),
        ({"x": None}, ValueError, "x is None"),
        ({"x": None, "functors": ("multiply", "relu")}, ValueError, "x is None"),
        ({"y": np.ones(3, complex)}, TypeError, "relu got data of dtype complex128"),
        ({"y": np.ones(3, object)}, TypeError, "y has dtype object"),
    ],
)
def test_refusals_write_nothing(changes, error, message):
    ones, out = np.ones((2, 3)), np.full((2, 3), 7.0)
    arguments = {"x": ones, "y": ones[0], "dout": ones, "functors": ("relu", "add")}
    with pytest.raises(error, match=message):
        pb.fused_elemwise_activation_grad(**arguments | changes, out=(out, None, None))
    assert (out == 7).all()
