"""phiblas.autograd, against HIPS autograd's checker and its own operations."""

from functools import partial

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from adapted import CASES
from autograd.test_util import check_grads
from numpy.testing import assert_allclose

import phiblas as pb
import phiblas.autograd as adapter

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(autouse=True)
def seeded_checker():
    np.random.seed(0)  # noqa: NPY002  (check_grads draws from the global generator)


@every_case
def test_both_modes_to_the_third_order(case):
    operands = case.operands()
    assert_allclose(case.ours(adapter, *operands), case.theirs(np, *operands), rtol=1e-12)
    every = tuple(range(len(operands)))
    check_grads(partial(case.ours, adapter), every, modes=["fwd", "rev"], order=3)(*operands)


@every_case
def test_the_complex_convention_is_autograds(case):
    def gradient(function, namespace):
        def loss(operands):
            return anp.sum(anp.abs(function(namespace, *operands) + 1) ** 2)

        return autograd.grad(loss)(case.operands())

    for found, wanted in zip(gradient(case.ours, adapter), gradient(case.theirs, anp), strict=True):
        assert np.iscomplexobj(found) or not np.any(np.imag(found))
        assert_allclose(found, wanted if np.iscomplexobj(found) else np.real(wanted), atol=1e-10)


def nth_slope(function, order):
    return nth_slope(autograd.grad(function), order - 1) if order else function


def test_products_to_any_order_and_functors_to_the_third():
    def sixth_power(x):
        return adapter.einsum(",,,,,", *[x] * 6)

    def exponential(x):
        return adapter.fused_elemwise_activation(x, 2, ("exp", "multiply"))

    assert nth_slope(sixth_power, 6)(1.5) == 720
    assert_allclose(nth_slope(exponential, 3)(0.5), 8 * np.e)
    with pytest.raises(NotImplementedError, match="order 4"):
        nth_slope(exponential, 4)(0.5)


def test_what_has_no_derivative_is_refused():
    with pytest.raises(TypeError, match="x is differentiated"):
        autograd.grad(lambda x: adapter.matmul(x, [1.0, 2.0]))(np.array([1, 2]))
    with pytest.raises(TypeError, match="has no derivative"):
        autograd.grad(lambda x: adapter.fused_matmul(x, x, out_dtype=np.int8) * 1.0)(np.ones(2))
    with pytest.raises(TypeError, match="expected them stacked"):
        autograd.grad(lambda x: adapter.matmul([x, x], np.ones(2)))(1.0)


def test_cotangents_and_tangents_of_other_shapes():
    matrix, mask = np.array([[1.0, 2], [3, 4]]), np.array([[False, False], [True, True]])
    product = partial(adapter.matmul, matrix)
    gradient = autograd.grad(lambda x: anp.where(mask, product(x), 0.0).sum())(np.ones(2))
    assert gradient.tolist() == [4, 6]
    for linear in (
        autograd.make_jvp(product)(np.ones(2)),
        autograd.make_vjp(product)(np.ones(2))[0],
    ):
        with pytest.raises(ValueError, match="a tangent or cotangent has shape"):
            linear(1.0)


def test_adjoint_keeps_the_derivative():
    x = CASES["broadcast"].operands()[0]
    check_grads(lambda x: adapter.matmul(pb.adjoint(x), x), modes=["fwd", "rev"], order=2)(x)
