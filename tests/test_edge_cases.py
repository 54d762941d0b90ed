"""Small inputs of the kinds that other libraries have got wrong, on every kernel."""

import numpy as np
import pandas as pd
import pytest
from arrays import DTYPES, random
from numpy.testing import assert_allclose, assert_array_equal
from reference import check

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend", "kernel")

A = np.array([[1.0, 2.0], [3.0, 4.0]])
A.flags.writeable = False
A_SQUARED = [[7, 10], [15, 22]]


@pytest.mark.parametrize(("x", "y", "shape"), [((2, 3, 0), (2, 0, 4), (2, 3, 4)), ((3, 0), 0, 3)])
def test_empty_inner_axis_gives_zeros(x, y, shape):
    out = np.full(shape, np.nan)
    assert_array_equal(pb.matmul(np.ones(x), np.ones(y), out=out), np.zeros(shape))
    out += 2
    assert_array_equal(pb.matmul(np.ones(x), np.ones(y), beta=3, out=out), np.full(shape, 6))


@pytest.mark.parametrize("needs", [(True, False), (False, True), (True, True)])
def test_gradients_with_no_rows(needs):
    dx, dy = pb.matmul_grad(np.ones((0, 3)), np.ones((3, 2)), np.ones((0, 2)), needs=needs)
    assert dx.shape == (0, 3) if needs[0] else dx is None
    assert dy.tolist() == [[0, 0]] * 3 if needs[1] else dy is None


def test_zero_times_infinity_is_nan():
    x, y = [[0.0, 1.0]], [[np.inf, 1.0], [1.0, 1.0]]
    assert_array_equal(pb.matmul(x, y), [[np.nan, 1]])
    assert_array_equal(pb.matmul(x, y, alpha=0), [[np.nan, 0]])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("alpha", [1, 0, -2])
@pytest.mark.parametrize(("m", "n", "k"), [(3, 3, 3), (7, 1, 13), (1, 19, 5), (70, 45, 300)])
def test_non_finite_values_land_where_numpy_has_them(m, n, k, alpha, dtype):
    x, y = random((3, m, k), dtype, 1), random((3, k, n), dtype, 2)
    x[0, 0, 1], y[0, 1, -1] = 0, np.inf
    x[1, -1, -1], y[2, 0, 0] = np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        wanted = alpha * np.einsum("bik,bkj->bij", x, y)
    result = pb.matmul(x, y, alpha=alpha)
    assert_array_equal(np.isfinite(result), np.isfinite(wanted))
    if result.dtype.kind == "f":
        assert_array_equal(result[~np.isfinite(wanted)], wanted[~np.isfinite(wanted)])


def test_scalars_beyond_the_range_of_float32():
    big = np.full((2, 2), 1e18, np.float32)
    assert_allclose(pb.matmul(big, big, alpha=1e-50), np.full((2, 2), 2e-14), rtol=1e-6)
    out = big * big
    pb.matmul(big * 0, big, beta=1e-50, out=out)
    assert_allclose(out, np.full((2, 2), 1e-14), rtol=1e-6)


def test_alpha_scales_the_sum_and_not_an_operand():
    x, y = np.full((1001, 1003), 1e-10, np.float32), np.full(1003, 1e38, np.float32)
    assert_allclose(pb.matmul(x, y, alpha=4), 4.012e31, rtol=1e-5)


def test_beta_is_applied_alike_when_there_are_no_terms():
    empty, out = np.ones((2, 0), np.float32), np.full((2, 2), 1e-10, np.float32)
    assert_allclose(pb.matmul(empty, empty.T, beta=1e40, out=out), 1e30, rtol=1e-6)
    out = np.full((2, 2), complex(np.inf, 1))
    assert (pb.matmul(empty, empty.T, beta=1, out=out) == complex(np.inf, 1)).all()


def test_any_non_zero_byte_is_true():
    assert_array_equal(pb.matmul(np.array([2, 0], np.uint8).view(bool), A), [1, 2])


def test_out_is_not_read_without_beta():
    assert_array_equal(pb.matmul(A, A, out=np.full((2, 2), np.nan)), A_SQUARED)
    assert_array_equal(pb.matmul(A, A[0], out=np.full(2, np.nan)), [5, 11])


def test_out_is_both_operands():
    a = A.copy()
    assert pb.matmul(a, a, out=a) is a
    assert_array_equal(a, A_SQUARED)


def test_reversed_operands_into_a_reversed_out():
    reversed_a, buffer, wanted = A[::-1, ::-1], np.zeros((4, 4)), np.zeros((4, 4))
    wanted[1::2, 1::2] = A_SQUARED
    pb.matmul(reversed_a, reversed_a, out=buffer[::-2, ::-2])
    assert_array_equal(buffer, wanted)


def test_outs_that_interleave_without_overlap():
    buffer = np.zeros((2, 4))
    pb.matmul_grad(A, A, np.eye(2), out=(buffer[:, ::2], buffer[:, 1::2]))
    assert_array_equal(buffer, np.repeat(A.T, 2, axis=1))
    tangled = np.lib.stride_tricks.as_strided(np.zeros(8), (3, 2), (16, 24))
    assert_array_equal(pb.matmul(np.ones((3, 2)), A, out=tangled), [[4, 6]] * 3)


def test_broadcast_vector():
    assert_array_equal(pb.matmul(A, np.broadcast_to(3.0, (2,))), [9, 21])


@pytest.mark.cpu_only
def test_rows_more_than_two_to_the_31_elements_apart(tmp_path):
    distance = 2**31 + 8
    line = np.memmap(tmp_path / "sparse", np.float64, "w+", shape=distance + 2)
    far = np.lib.stride_tricks.as_strided(line, (2, 2), (8 * distance, 8))
    far[...] = A
    assert_array_equal(pb.matmul(far, np.eye(2)), A)
    assert_array_equal(pb.matmul(np.eye(2), far.T), A.T)
    assert_array_equal(pb.matmul(far, A[0]), [5, 11])
    assert_array_equal(pb.matmul(A, A, out=far), A_SQUARED)


def test_foreign_byte_order_and_packed_records():
    records = np.zeros((2, 2), [("tag", "u1"), ("value", "f8")])
    records["value"] = A
    records.flags.writeable = False
    for operand in (A.astype(">f8"), records["value"]):
        result = pb.matmul(operand, operand)
        assert result.dtype == np.dtype(np.float64)
        assert_array_equal(result, A_SQUARED)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_what_numpy_converts_gives_plain_arrays(tmp_path):
    np.save(tmp_path / "a.npy", A)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    table = pd.DataFrame(A, columns=["unit", "units"])
    for operand in (A.tolist(), tuple(A), np.matrix(A), mapped, table):
        result = pb.matmul(operand, operand)
        assert type(result) is np.ndarray
        assert_array_equal(result, A_SQUARED)
    out = np.matrix(np.zeros((2, 2)))
    assert pb.matmul(A, A, out=out) is out
    assert_array_equal(out, A_SQUARED)


def test_highest_rank():
    x = random((2, *[1] * 60, 3, 2, 4))
    y = random((2, *[1] * 59, 4, 5))
    wanted = np.einsum("abik,ckj->acbij", x.reshape(2, 3, 2, 4), y.reshape(2, 4, 5))
    result = pb.matmul(x, y.reshape(2, *[1] * 60, 4, 5))
    assert result.ndim == 64
    assert_allclose(result.reshape(wanted.shape), wanted)


def test_many_axes_that_do_not_merge():
    check(1, [random((2, 1) * 6 + (3, 2)), random((1, 2) * 6 + (2, 3)), random((2,) * 12 + (3, 3))])


def test_flag_on_a_vector_is_ignored():
    x, y = np.arange(6.0).reshape(2, 3), [1.0, 2.0, 3.0]
    assert_array_equal(pb.matmul(x, y, transpose_y=True), [8, 26])
    dx, dy = pb.matmul_grad(x, y, [1.0, 10.0], transpose_y=True)
    assert_array_equal(dx, [[1, 2, 3], [10, 20, 30]])
    assert_array_equal(dy, [30, 41, 52])


def test_gradients_of_unequal_ranks():
    x, y = np.ones((5, 3, 2, 4)), np.ones((3, 6, 4))
    dx, dy = pb.matmul_grad(x, y, np.ones((5, 3, 2, 6)), transpose_y=True)
    assert_array_equal(dx, np.full(x.shape, 6.0), strict=True)
    assert_array_equal(dy, np.full(y.shape, 10.0), strict=True)


def test_complex_convention():
    dx, dy = pb.matmul_grad([[1 + 2j]], [[3 + 4j]], [[1.0]])
    assert (dx.item(), dy.item()) == (3 - 4j, 1 - 2j)


def test_real_operand_has_a_real_gradient():
    arguments = [[2.0]], [[3 + 4j]], [[1 + 1j]]
    assert_array_equal(pb.matmul_grad(*arguments).dx, np.array([[7.0]]), strict=True)
    out = np.array([[1j]])
    pb.matmul_grad(*arguments, beta=1, out=(out, None))
    assert out.item() == 7 + 1j


def test_higher_orders_of_one_by_one():
    arguments = [np.full((1, 1), value, float) for value in (2, 3, 5, 7, 11, 13, 17, 19)]
    assert [r.item() for r in pb.matmul_double_grad(*arguments[:5])] == [55, 35, 43]
    assert [r.item() for r in pb.matmul_triple_grad(*arguments)] == [209, 133, 262, 142, 103]
