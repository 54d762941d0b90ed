"""Each order against finite differences of the order before it."""

from functools import partial

import numpy as np
import pytest
from arrays import product_shapes, random
from differences import check_derivatives
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import FUNCTIONS

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")
kinds = st.sampled_from([np.float64, np.complex128])


@settings(max_examples=200)
@given(product_shapes(largest=5), kinds, kinds, st.sampled_from([1, -1.5, 0.5 + 2j]))
def test_matmul_to_third_order(shapes, x_dtype, y_dtype, alpha):
    functions = [partial(function, alpha=alpha, **shapes.flags) for function in FUNCTIONS]
    check_derivatives(functions, [random(shapes.x, x_dtype, 1), random(shapes.y, y_dtype, 2)])


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_flattened_to_second_order(dtype):
    functions = [
        partial(function, x_num_col_dims=2, y_num_col_dims=2)
        for function in (
            pb.matmul_with_flatten,
            pb.matmul_with_flatten_grad,
            pb.matmul_with_flatten_double_grad,
        )
    ]
    check_derivatives(functions, [random((2, 5, 3, 4), dtype, 1), random((2, 6, 3), dtype, 2)])


def test_the_checker_notices_a_missing_conjugate():
    def wrong_grad(x, y, dout):
        return pb.matmul_grad(x.conj(), y.conj(), dout)

    with pytest.raises(AssertionError):
        check_derivatives(
            [pb.matmul, wrong_grad], [random((2, 2), complex, seed) for seed in (1, 2)]
        )


def test_only_the_real_part_of_a_real_gradient_s_cotangent_counts():
    x, y, dout, ddx = random((2, 3)), *(random(s, complex) for s in [(3, 4), (2, 4), (2, 3)])
    whole, real = (pb.matmul_double_grad(x, y, dout, cotangent) for cotangent in (ddx, ddx.real))
    for result, wanted in zip(whole, real, strict=True):
        assert_allclose(result, wanted)


def test_results_are_named():
    one = np.ones((1, 1))
    assert pb.matmul_grad(one, one, one)._fields == ("dx", "dy")
    assert pb.matmul_double_grad(one, one, one)._fields == ("dx", "dy", "ddout")
    third = pb.matmul_triple_grad(one, one, one)
    assert third._fields == ("d_x", "d_y", "d_dout", "d_ddx", "d_ddy")
    assert [result.item() for result in third] == [0] * 5
