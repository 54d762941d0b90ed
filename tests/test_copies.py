"""Blocks that are transposed, gathered or converted on their way keep every element."""

import numpy as np
import pytest
from arrays import random
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")
SHAPES = [(8, 16), (16, 16), (17, 9), (31, 65), (48, 130), (333, 47), (19, 3, 70)]
WIDENINGS = [
    *[(dtype, dtype) for dtype in "fdFD"],
    *[(narrow, "f") for narrow in ("e", bfloat16, "b", "H", ">f4")],
    *[(narrow, "d") for narrow in ("e", "f", "i")],
    *[("f", "F"), ("d", "D"), ("f", "D"), ("F", "D")],
]


def small_integers(shape, dtype):
    values = abs(20 * random(shape, float)).round()
    return (values + 1j * values[::-1] if np.dtype(dtype).kind == "c" else values).astype(dtype)


@pytest.mark.parametrize(("stored", "working"), WIDENINGS)
def test_reading(instruction_set, stored, working):
    for shape in SHAPES:
        x, one = small_integers(shape, stored), np.ones(shape, working)
        for view in (x, np.asfortranarray(x), x.repeat(2, -1)[..., ::2]):
            assert_array_equal(pb.elementwise(view, one, "multiply"), x.astype(working))
            assert_array_equal(pb.matmul(view, np.eye(shape[-1], dtype=working)), x.astype(working))


@pytest.mark.parametrize(("stored", "working"), WIDENINGS)
def test_reading_sliding_windows(instruction_set, stored, working):
    x = np.lib.stride_tricks.sliding_window_view(small_integers(400, stored), 64)
    for view in (x, x.T):
        wanted = view.astype(working)
        assert_array_equal(pb.elementwise(view, np.ones(view.shape, working), "multiply"), wanted)
        assert_array_equal(pb.matmul(view, np.eye(view.shape[1], dtype=working)), wanted)


@pytest.mark.parametrize(("stored", "working"), WIDENINGS)
def test_writing_across_the_result(instruction_set, stored, working):
    for shape in SHAPES:
        values = small_integers(shape, stored)
        x = values.astype(stored if np.dtype(stored).kind == "f" else working)
        out = np.empty(shape, stored, order="F")
        pb.fused_matmul(x, np.eye(shape[-1], dtype=x.dtype), bias=np.zeros_like(x), out=out)
        assert_array_equal(out, values)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.complex128])
@pytest.mark.parametrize("size", [2049, 4099, 70_001, 400_003])
def test_one_formula_on_dense_arrays_reaches_each_element(instruction_set, threads, dtype, size):
    x = small_integers(size, dtype)
    assert_array_equal(pb.elementwise(x, x[::-1].copy(), "add"), x + x[::-1])
    assert_array_equal(pb.elementwise(np.int8(3), x, "subtract"), 3 - x)


@pytest.mark.parametrize(("stored", "working"), WIDENINGS)
def test_short_axes_are_transposed_together(instruction_set, stored, working):
    for shape in [(8, 37, 21, 6), (2,) * 13, (3, 5, 7, 2, 3), (5, 300, 3), (33, 2, 2, 17)]:
        x = small_integers(shape, stored)
        for view in (np.asfortranarray(x), np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0)):
            assert_array_equal(pb.elementwise(view, np.ones(1, working), "multiply"), x)
            out = np.empty_like(view, working)
            pb.elementwise(x, np.ones(shape, working), "multiply", out=out)
            assert_array_equal(out, x)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("length", [128, 131, 300, 4099])
def test_rows_with_gaps_are_used_where_they_lie(instruction_set, threads, dtype, length):
    padded, y = small_integers((45, length + 5), dtype), small_integers((45, length), dtype)
    x, before = padded[:, 2:-3], padded.copy()
    assert "packed" not in str(pb.explain(pb.elementwise, x, y, "add"))
    for other in (y, y[0], y[:, :1], y[::-1], np.asfortranarray(y)):
        assert_array_equal(pb.elementwise(x, other, "subtract"), x - other)
        pb.elementwise(x, other, "add", out=x)
        assert_array_equal(x, before[:, 2:-3] + other)
        pb.elementwise(x, other, "subtract", out=x)
        assert_array_equal(padded, before)


def test_windows_that_overlap_by_part_of_a_block(instruction_set):
    signal = small_integers(200_000, np.float32)
    for hop in range(960, 1100, 16):
        x = np.lib.stride_tricks.sliding_window_view(signal, 5000)[::hop][:40]
        y = np.asfortranarray(x[::-1])
        assert_array_equal(pb.elementwise(x, y, "add"), x + y)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.complex128])
@pytest.mark.parametrize("length", [3, 66, 189, 1001, 5003])
def test_one_formula_with_a_repeated_row(instruction_set, threads, dtype, length):
    x = small_integers((400_000 // length + 1, length), dtype)
    for y in (x[0], x[1, ::-1], x[2].real.astype(np.int8)):
        assert_array_equal(pb.elementwise(x, y, "subtract"), x - y)
