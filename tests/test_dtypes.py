"""Promotion, scalars, and the accuracy of long sums."""

from fractions import Fraction

import numpy as np
import pytest
from arrays import DTYPES, random
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_close, expected

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")
SINGLE = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    ("alpha", "dtype"),
    [
        (2, np.float32),
        (True, np.float32),
        (np.float64(2), np.float32),
        (np.int64(2), np.float32),
        (np.array(2.0), np.float32),
        (Fraction(1, 2), np.float32),
        (2j, np.complex64),
        (np.complex128(2), np.complex64),
    ],
)
def test_alpha_raises_only_the_kind(alpha, dtype):
    wanted = np.full((2, 2), 2 * alpha, dtype)
    assert_array_equal(pb.matmul(SINGLE, SINGLE, alpha=alpha), wanted, strict=True)


def test_a_python_number_as_cotangent_keeps_the_precision():
    assert pb.explain(pb.matmul_grad, SINGLE[0], SINGLE[0], 2.0).program.dtype == np.float32
    assert_array_equal(pb.matmul_grad(SINGLE[0], SINGLE[0], 2).dx, 2 * SINGLE[0], strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("code", ["?", "i1", "u1", "i2", ">u2", ">i4", "u4", "i8", "u8"])
def test_an_integer_operand_is_a_constant(code, dtype):
    whole = (np.arange(-17, 18).reshape(5, 7) * 7).astype(code)
    y = random((7, 3), dtype)
    product = pb.matmul(whole, y)
    assert product.dtype == np.result_type(whole, y)
    assert_close(product, *expected(0, [whole, y])[0])
    dout = random(product.shape, product.dtype)
    dx, dy = pb.matmul_grad(whole, y, dout)
    assert dx is None and dy.dtype == dtype
    assert_close(dy, *expected(1, [whole, y, dout])[1])


def test_a_wider_result_widens_the_arithmetic():
    x = np.array([2.0**24, 1, -(2.0**24)], np.float32)
    ones = np.ones(3, np.float32)
    assert pb.matmul(x, ones, out_dtype=np.float64) == 1
    assert pb.matmul(x, ones, out=np.empty((), np.complex128)) == 1
    assert pb.matmul_with_flatten(x[None], ones[:, None], out_dtype="f8").item() == 1


def test_a_narrower_result_is_rounded_once():
    x = np.array([[2.0**30, 1, -(2.0**30)]])
    result = pb.matmul(x, np.ones((3, 1)), out_dtype=np.float32)
    assert_array_equal(result, np.ones((1, 1), np.float32), strict=True)


@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [
        ((10**7,), (10**7,)),
        ((10**7,), (10**7, 2)),
        ((2, 10**7), (10**7,)),
        ((2, 10**7), (10**7, 3)),
        ((2, 1, 10**7), (2, 10**7, 1)),
        ((5, 16000), (16000, 5)),
    ],
)
def test_long_sums_do_not_drift(kernel, threads, x_shape, y_shape):
    thirds, ones = np.full(x_shape, 1 / 3, np.float32), np.ones(y_shape, np.float32)
    assert_allclose(pb.matmul(thirds, ones), x_shape[-1] / 3, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_shared_matrix_s_gradient_does_not_drift(kernel, threads, dtype):
    thirds, ones = np.full((10**7 // 2, 2, 2), 1 / 3, dtype), np.ones((10**7 // 2, 2, 2), dtype)
    shared = np.ones((2, 2), dtype)
    assert_allclose(pb.matmul_grad(thirds, shared, ones, needs=(False, True)).dy, 1e7 / 3, 1e-5)
    assert_allclose(pb.matmul_grad(shared, thirds, ones, needs=(True, False)).dx, 1e7 / 3, 1e-5)


def test_the_same_call_gives_the_same_bits(threads):
    x, y, dout = (random(shape, np.float32) for shape in [(9000, 4, 8), (8, 8), (9000, 4, 8)])
    first = pb.matmul_grad(x, y, dout)
    for _ in range(20):
        for result, wanted in zip(pb.matmul_grad(x.copy(), y, dout), first, strict=True):
            assert_array_equal(result, wanted)


def test_the_bits_do_not_depend_on_which_thread_takes_a_slice(threads):
    x, y, dout = (random(shape, np.float32) for shape in [(6000, 600), (600, 24), (6000, 24)])
    for call in (
        lambda: [pb.matmul(x, y), pb.matmul(x[:700], x[:300], transpose_y=True)],
        lambda: pb.fused_matmul_grad(x, y, dout, bias=y[0], activation="tanh")[:3],
        lambda: pb.elementwise_grad(x, x[:, :1], x, "multiply"),
    ):
        first = call()
        for _ in range(10):
            assert all(map(np.array_equal, call(), first, strict=True))
