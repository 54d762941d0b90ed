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
