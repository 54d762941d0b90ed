"""Integer and quantised products, against Python's own integers."""

import itertools

import numpy as np
import pytest
from arrays import in_layout, layouts, product_shapes, random, seeds
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import kernels_of
from test_routes import at_page_edge

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")
CODES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]


def whole(shape, code, seed=0, bits=64):
    """Over the dtype's whole range, with many of its extremes."""
    rng = np.random.default_rng(seed)
    if code == "?":
        return np.asarray(rng.random(shape) < 0.2)
    low, high = max(np.iinfo(code).min, -(2**bits)), min(np.iinfo(code).max, 2**bits)
    values = rng.integers(low, high, shape, np.dtype(code), endpoint=True)
    extremes = np.array([low, high], code)[rng.integers(0, 2, shape)]
    return np.where(rng.random(shape) < 0.3, extremes, values)


def exact(x, y, transpose_x=False, transpose_y=False):
    x, y = (a.astype("u1" if a.dtype == bool else a.dtype).astype(object) for a in (x, y))
    x, y = (a.mT if flag and a.ndim > 1 else a for a, flag in ((x, transpose_x), (y, transpose_y)))
    return np.asarray(x @ y, object)


def wrapped(values, dtype):
    if np.dtype(dtype) == bool:
        return np.asarray(values != 0, bool)
    return np.asarray(np.asarray(values % 2**64, object), np.uint64).astype(dtype)


def result_type(x, y):
    widest = max(x.itemsize, y.itemsize)
    if widest > 2 or x.dtype.kind == y.dtype.kind == "b":
        return np.result_type(x, y).newbyteorder("=")
    return np.dtype("i4" if widest == 1 else "i8")


@given(product_shapes(), st.sampled_from(CODES), st.sampled_from(CODES), st.data())
def test_any_two_integer_types_in_any_layout(shapes, x_code, y_code, data):
    x, y = (
        in_layout(whole(shape, code, data.draw(seeds)), data.draw(layouts))
        for shape, code in ((shapes.x, x_code), (shapes.y, y_code))
    )
    found, dtype = pb.matmul(x, y, **shapes.flags), result_type(x, y)
    wanted = exact(x, y, **shapes.flags)
    assert found.dtype == dtype
    if dtype.kind == "f":  # int64 with uint64
        size = exact(abs(x.astype(float)), abs(y.astype(float)), **shapes.flags).astype(float)
        assert (abs(found - wanted.astype(float)) <= 1e-14 * size).all()
        return
    assert_array_equal(found, wrapped(wanted, dtype))
    alpha, beta = (1, 1) if dtype.kind == "b" else (3, 2 if dtype.kind == "u" else -2)
    old = whole(wanted.shape, dtype.char, bits=20)
    out = in_layout(old, data.draw(layouts))
    pb.matmul(x, y, alpha=alpha, beta=beta, out=out, **shapes.flags)
    assert_array_equal(out, wrapped(alpha * wanted + beta * old.astype(object), dtype))


SIZES = [(3, 5, 2), (70, 37, 66), (70, 37, 65), (1, 600, 300), (500, 1, 90), (2, 3, 70_000)]


@pytest.mark.parametrize("codes", ["bb", "Bb", "BB", "??", "hh", "Hb", "ii", "Ii", "ll", "LL"])
@pytest.mark.parametrize("flags", ["NN", "NT", "TN"])
def test_small_skinny_and_large(instruction_set, codes, flags):
    for m, n, k in SIZES:
        x = in_layout(whole((m, k), codes[0], 1), "C" if flags[0] == "N" else "transposed")
        y = in_layout(whole((k, n), codes[1], 2), "C" if flags[1] == "N" else "transposed")
        dtype = np.dtype("i8") if codes in ("bb", "Bb", "BB") else result_type(x, y)
        wanted = (x.astype("u8") @ y.astype("u8")).astype(dtype)  # NumPy's loop, which wraps
        assert_array_equal(pb.matmul(x, y, out_dtype=dtype), wanted, strict=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["tile", "dot"])
@pytest.mark.parametrize("code", ["i1", "i4", "i8"])
def test_each_tile_stays_inside_its_operands(instruction_set, prefer, name, code):
    prefer(name, mirrored=False)
    sizes = itertools.product(range(1, 10), [*range(1, 10), 15, 16, 17, 33], [3, 4, 18, 70])
    for count, (m, n, k) in enumerate(sizes):
        x = at_page_edge(whole((m, k), code, count), (0, 1), count % 3 > 0)
        y = at_page_edge(whole((k, n), code, count), (0, 1)[:: 1 if name == "tile" else -1], True)
        out = at_page_edge(np.zeros((m, n), result_type(x, y)), (0, 1), True)
        assert kernels_of(pb.matmul, x, y, out=out) == {name}
        assert_array_equal(pb.matmul(x, y, out=out), x.astype(out.dtype) @ y.astype(out.dtype))


@pytest.mark.parametrize("code", ["i2", "i4", "i8", "u8"])
def test_floats_serve_only_where_they_are_exact(threads, code):
    """One plan sees values on both sides of what float32 and float64 can sum."""
    for bits in (3, 8, 9, 10, 22, 23, 24, 31, 62):
        x, y = (whole((128, 128), code, seed, bits) for seed in (1, 2))
        x[0], y[:, 0] = x.max(), y.max()
        y[0, 0] -= 1
        x[0, 0] -= 1
        dtype = result_type(x, y)
        assert_array_equal(pb.matmul(x, y), x.astype(dtype) @ y.astype(dtype), strict=True)


@pytest.mark.parametrize("length", [2**21, 2**21 + 2**20 + 1])
def test_the_longest_sums_of_16_bits(length):
    """Up to the first length a float64 holds any such sum."""
    values = np.full(length, 65535, "u2")
    assert pb.matmul(values, values) == length * 65535**2


def test_known_hard_values():
    assert pb.matmul([[2**53 + 1, 1]], [[1], [2]]).item() == 2**53 + 3
    for value, count, total in ((127, 1041, 16790289), (-128, 64, 1048576)):
        row = np.full((40, count), value, np.int8)
        assert_array_equal(pb.matmul(row, row.T), np.full((40, 40), total, "i4"), strict=True)


def test_only_a_sum_that_really_overflows_is_refused(threads):
    lowest = np.full((2, 2**17), -128, np.int8)
    assert (pb.matmul(lowest[:, 1:], lowest[0, 1:]) == 2**31 - 2**14).all()
    there_and_back = np.repeat(np.array([127, -127], np.int8), 2**18)
    assert pb.matmul(there_and_back, np.full(2**19, 127, np.int8)) == 0
    assert pb.matmul(lowest[0], lowest[0], out_dtype=np.int64) == 2**31
    few = lowest[0, :4]
    for x, alpha in ((lowest[0], 1), (few, 2**15), (few, 2**48), (few, 2**64)):
        with pytest.raises(OverflowError, match=r"int32; pass out_dtype=np\.int64"):
            pb.matmul(x, x, alpha=alpha)


@pytest.mark.parametrize(
    ("code", "options", "dtype"),
    [
        ("i1", {"alpha": 2}, "i4"),
        ("i1", {"alpha": np.uint64(2)}, "i4"),
        ("i1", {"alpha": 2.0}, "f4"),
        ("u1", {"alpha": np.float64(2)}, "f4"),
        ("i1", {"alpha": 2j}, "c8"),
        ("i2", {"alpha": 2.0}, "f8"),
        ("i8", {"alpha": 2j}, "c16"),
        ("?", {"alpha": 2}, "i4"),
        ("?", {"out_dtype": "u1"}, "u1"),
        ("u1", {"out_dtype": "u4"}, "u4"),
        ("i1", {"out_dtype": "f2"}, "f2"),
        ("i1", {"out_dtype": "c8"}, "c8"),
        ("i4", {"out_dtype": "f4"}, "f4"),
    ],
)
def test_scalars_and_out_dtype(code, options, dtype):
    ones = np.ones((3, 3), code)
    wanted = np.full((3, 3), 3 * options.get("alpha", 1), dtype)
    assert_array_equal(pb.matmul(ones, ones, **options), wanted, strict=True)


def test_wider_results_widen_the_sum_and_narrower_integers_are_refused():
    large = np.full(4, 2**31 - 1, np.int32)
    assert pb.matmul(large, large[:1].repeat(4) // 4, out_dtype="i8") == 4 * (2**31 - 1) * (
        2**29 - 1
    )
    for code, narrow in (("i1", "i2"), ("i8", "i4"), ("f4", "i8"), ("i1", "?")):
        with pytest.raises(TypeError, match=r"out_dtype has dtype .* expected one that holds"):
            pb.matmul(np.ones(2, code), np.ones(2, code), out_dtype=narrow)
    with pytest.raises(TypeError, match="out has dtype int32; expected one that holds float32"):
        pb.matmul(np.ones(2, "i1"), np.ones(2, "i1"), beta=0.5, out=np.ones((), "i4"))


@pytest.mark.parametrize("k", [4000, 4001])
def test_a_float_scale_follows_an_exact_sum(threads, k):
    x = np.concatenate([np.full((20, k), 127), np.full((20, k), -127), np.ones((20, 2))], 1)
    y = np.full((2 * k + 2, 30), 127, np.int8)
    assert (pb.matmul(x.astype("i1"), y, alpha=0.5) == 127).all()
    assert (pb.fused_matmul(x.astype("i1"), y, activation="relu") == 254).all()


@pytest.mark.parametrize("code", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("real", ["f4", "f8"])
def test_quantising_rounds_half_to_even_and_saturates(instruction_set, code, real):
    low, high = np.iinfo(code).min, np.iinfo(code).max
    values = [0.5, 1.5, 2.5, -0.5, -1.5, 126.5, 300, np.nan, np.inf, -np.inf, 1e30, high + 1.0]
    wanted = [0, 2, 2, 0, max(-2, low), 126, min(300, high), 0, high, low, high, high]
    x = np.tile(np.array(values, real), 5)[:, None]
    for options in ({}, {"bias": 0.0}):
        found = pb.fused_matmul(x, np.ones((1, 1), real), out_dtype=code, **options)
        assert found.dtype == code and found.ravel().tolist() == wanted * 5


@pytest.mark.parametrize(("m", "n", "k"), [(5, 7, 6), (9000, 70, 64), (33, 20, 1501)])
def test_a_quantised_layer(threads, m, n, k):
    x, y = whole((m, k), "u1", 1), whole((k, n), "i1", 2)
    columns, rows = 2.0 ** -(np.arange(n) % 3 + 10), 2.0 ** -(np.arange(m)[:, None] % 2)
    bias = np.round(8 * random(n))
    options = {"alpha": columns, "bias": bias, "activation": "relu", "out_scale": rows}
    inner = (x.astype(float) @ y).astype("f4") * columns.astype("f4") + bias.astype("f4")
    wanted = np.maximum(inner, 0) * rows.astype("f4")
    assert_array_equal(pb.fused_matmul(x, y, **options), wanted, strict=True)
    assert_array_equal(pb.fused_matmul(x, y, **options, out_dtype="f2"), wanted.astype("f2"))
    found, saved = pb.fused_matmul(x, y, **options, out_dtype="i1", save_intermediate=True)
    assert_array_equal(found, np.clip(np.rint(wanted), -128, 127).astype("i1"), strict=True)
    assert_array_equal(saved, inner, strict=True)
    dout = random((m, n), np.float32)
    dx, dy, dbias, _ = pb.fused_matmul_grad(x, y, dout, **options, result=found)
    assert dx is None and dy is None
    assert_allclose(dbias, (dout * rows * (inner > 0)).sum(0), atol=1e-5 * m**0.5)


def test_integer_layers_keep_signs_and_never_wrap_on_the_way():
    three, four, large = (np.array([[value]], np.uint32) for value in (3, 4, 2**30))
    assert pb.fused_matmul(three, four, out_scale=-1, out_dtype="i1") == -12
    assert pb.matmul(three, four, alpha=-1, beta=1, out=np.array([[-5]])) == -17
    assert pb.fused_matmul(large.astype("i4"), four.astype("i4"), out_dtype="i4") == 2**31 - 1
    a = np.array([100, 100], np.int8)
    for scale in ("alpha", "out_scale"):
        assert pb.fused_matmul(a, a, out_dtype="i1", **{scale: 2**62}) == 127
        with pytest.raises(OverflowError):
            pb.fused_matmul(a, a, **{scale: 2**62})
    both = pb.fused_matmul(a, a, alpha=2**20, bias=2**40, out_dtype="i8", save_intermediate=True)
    assert both == (20000 * 2**20 + 2**40,) * 2
    assert pb.fused_matmul(a > 0, a > 0, out_dtype="i4", save_intermediate=True) == (2, 2)
    assert pb.elementwise([2**53 + 1], [-(2**53)], "add", out=np.zeros(1)) == 1


def test_an_integer_epilogue_stays_exact():
    x, y = whole((40, 9), "i1", 1), whole((9, 21), "i1", 2)
    product, bias = x.astype("i8") @ y, whole(21, "i4", 3, bits=30)
    found = pb.fused_matmul(x, y, alpha=3, bias=bias, residual=1000)
    assert_array_equal(found, (3 * product + bias + 1000).astype("i4"), strict=True)
    found = pb.fused_matmul(x, y, bias=2**60 + bias.astype("i8"), out_scale=2)
    assert_array_equal(found, 2 * (product + bias + 2**60), strict=True)
    found = pb.fused_matmul(x, y, bias=bias // 2**20, out_dtype=np.uint8)
    assert_array_equal(found, np.clip(product + bias // 2**20, 0, 255).astype("u1"), strict=True)
    assert pb.fused_matmul(x, y, out_scale=1.0).dtype == np.float32
    with pytest.raises(OverflowError, match="int32"):
        pb.fused_matmul(x, y, bias=2**31 - 1)


@pytest.mark.parametrize("power", [0, 22, 31, 50, 51, 52, 53, 61])
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_floats_of_any_size_round_to_the_nearest_int64(instruction_set, power, real):
    offsets = np.arange(-12, 0) / 4
    for values in (2.0**power + offsets, 2.0**power - offsets):
        values = np.concatenate([values, -values]).astype(real)
        found = pb.fused_matmul(np.ones((1, 1), real), values[None], out_dtype=np.int64)
        assert found[0].tolist() == [round(value) for value in values.tolist()]
