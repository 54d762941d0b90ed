"""The product with an epilogue, against its parts."""

import numpy as np
import pytest
from arrays import dtypes, in_layout, layouts, operands, product_shapes, random
from differences import check_derivatives
from functors import UNARIES, activate
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import expected
from test_memory import LIMIT, traced

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")


def assert_near(found, wanted):
    assert found.shape == wanted.shape
    scale = np.abs(wanted).max(initial=1)
    assert_allclose(found, wanted, rtol=0, atol=200 * np.finfo(found.dtype).eps * scale)


def by_parts(x, y, dout, bias, residual, unary, alpha=1, out_scale=1, **flags):
    """The result, the intermediate and the four gradients, from the unfused functions."""
    x, y, dout, bias, residual = (
        np.asarray(a, np.result_type(a, np.float64)) for a in (x, y, dout, bias, residual)
    )
    inner = np.asarray(alpha * expected(0, [x, y], **flags)[0][0] + bias + residual, dout.dtype)
    weight = dout * np.conj(out_scale)
    slope = pb.fused_elemwise_activation_grad(inner, 0.0, weight, (unary, "add")).dx
    dx, dy = pb.matmul_grad(x, y, slope * np.conj(alpha), **flags)
    sums = [pb.elementwise_grad(inner, a, slope, "add").dy for a in (bias, residual)]
    return out_scale * activate(unary, inner), inner, (dx, dy, *sums)


def check_layer(x, y, dout, bias, residual, unary, **options):
    result, inner, gradients = by_parts(x, y, dout, bias, residual, unary, **options)
    options |= {"bias": bias, "residual": residual, "activation": unary}
    found, intermediate = pb.fused_matmul(x, y, save_intermediate=True, **options)
    assert found.dtype == intermediate.dtype == x.dtype.newbyteorder("=")
    assert_near(found, result)
    assert_near(intermediate, inner)
    assert_array_equal(pb.fused_matmul(x, y, **options), found)
    for saved in ({}, {"result": found}, {"intermediate": intermediate}):
        for pair in zip(
            pb.fused_matmul_grad(x, y, dout, **options, **saved), gradients, strict=True
        ):
            assert_near(*pair)
    outs = tuple(np.ones(gradient.shape, x.dtype) for gradient in gradients)
    pb.fused_matmul_grad(x, y, dout, **options, beta=2, out=outs)
    for out, gradient in zip(outs, gradients, strict=True):
        assert_near(out, gradient + 2)


SMOOTH = [u for u in UNARIES if u.name in ("identity", "scale", "tanh", "sigmoid", "gelu", "mish")]


@given(product_shapes(largest=9), dtypes, st.data())
def test_in_any_layout(shapes, dtype, data):
    def broadcasting():
        kept = shapes.out[data.draw(st.integers(0, len(shapes.out))) :]
        return data.draw(operands(tuple(data.draw(st.sampled_from([1, a])) for a in kept), dtype))

    x, y, dout = (data.draw(operands(shape, dtype)) for shape in (shapes.x, shapes.y, shapes.out))
    is_complex = np.dtype(dtype).kind == "c"
    unary = data.draw(st.sampled_from(SMOOTH[:2] if is_complex else SMOOTH))
    factors = st.sampled_from([1, -0.5, *[2 + 1j] * is_complex])
    alpha, out_scale = (
        broadcasting() if data.draw(st.integers(0, 3)) == 3 else data.draw(factors)
        for _ in range(2)
    )
    arguments = x, y, dout, broadcasting(), broadcasting(), unary
    check_layer(*arguments, alpha=alpha, out_scale=out_scale, **shapes.flags)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [
        ((70001, 5), (5, 7)),
        ((1300, 40), (40, 1100)),
        ((7, 900, 6), (7, 6, 300)),
        ((3, 1, 700, 9), (4, 9, 500)),
        ((3, 8), (8, 400001)),
        ((5,), (300, 5, 4000)),
        ((3, 150, 130), (130, 140)),  # too few to give each thread whole ones
    ],
)
def test_many_slices(threads, x_shape, y_shape, dtype):
    x, y = random(x_shape, dtype, 1), random(y_shape, dtype, 2) / x_shape[-1] ** 0.5
    dout, residual = (random(pb.matmul(x, y).shape, dtype, seed) for seed in (3, 4))
    check_layer(x, y, dout, random(dout.shape[-1], dtype, 5), residual, pb.Activation("tanh"))


@pytest.mark.parametrize("unary", [u for u in UNARIES if u.name != "sqrt"], ids=repr)
def test_each_activation_against_differences(unary):
    def forward(x, y, bias, residual):
        return pb.fused_matmul(x, y, bias=bias, residual=residual, activation=unary, out_scale=3)

    def backward(x, y, bias, residual, dout):
        options = {"bias": bias, "residual": residual, "activation": unary, "out_scale": 3}
        return pb.fused_matmul_grad(x, y, dout, **options, result=forward(x, y, bias, residual))

    arguments = [random(s, seed=i) / 2 for i, s in enumerate([(2, 3, 4), (4, 5), (5,), (2, 3, 1)])]
    check_derivatives([forward, backward], arguments, step=1e-6, tolerance=1e-6)


@given(layouts, layouts)
def test_attention_heads_split_and_merge(operand_layout, out_layout):
    scores, values = random((2, 3, 5, 7)), in_layout(random((2, 7, 12), seed=1), operand_layout)
    options = {
        "reshape_y": (0, 0, 3, -1),
        "axes_y": (0, 2, 1, 3),
        "axes_out": (0, 2, 1, -1),
        "reshape_out": (0, 0, -1),
        "bias": random((3, 1, 4), seed=2),
    }
    heads = values.reshape(2, 7, 3, 4).transpose(0, 2, 1, 3)
    wanted = (scores @ heads + options["bias"]).transpose(0, 2, 1, 3).reshape(2, 5, 12)
    assert_near(pb.fused_matmul(scores, values, **options), wanted)
    assert "copies: none" in str(pb.explain(pb.fused_matmul, scores, values, **options))
    out = in_layout(np.zeros_like(wanted), out_layout)
    assert pb.fused_matmul(scores, values, **options, out=out) is out
    assert_near(out, wanted)

    dout = in_layout(wanted, out_layout)
    split = dout.reshape(2, 5, 3, 4).transpose(0, 2, 1, 3)
    dx, dy, dbias, dresidual = pb.fused_matmul_grad(scores, values, dout, **options)
    assert_near(dx, split @ heads.mT)
    assert_near(dy, (scores.mT @ split).transpose(0, 2, 1, 3).reshape(values.shape))
    assert_near(dbias, split.sum((0, 2))[:, None])
    assert dresidual is None


def test_reshapes_that_strides_cannot_express_go_through_a_copy():
    x, y = in_layout(random((4, 6)), "Fortran"), random((8, 2), seed=1)
    out = np.ones((2, 3), order="F")
    options = {"reshape_x": (3, 8), "reshape_out": (2, 3), "activation": "tanh"}
    pb.fused_matmul(x, y, **options, out=out)
    assert_near(out, np.tanh(x.reshape(3, 8) @ y).reshape(2, 3))
    dx = np.ones((4, 6), order="F")
    pb.fused_matmul_grad(x, y, out, **options, beta=1, out=(dx, None, None, None))
    assert_near(dx, 1 + pb.fused_matmul_grad(x.copy(), y, out.copy(), **options).dx)


def test_out_may_be_the_residual_or_an_operand(threads):
    x, y = random((3000, 90)), random((90, 90), seed=1)
    wanted, shared = np.tanh(x @ y + x), x.copy()
    assert_near(pb.fused_matmul(shared, y, residual=shared, activation="tanh", out=shared), wanted)


def test_dtypes():
    x = np.ones((2, 2), np.float32)
    assert pb.fused_matmul(x, x, alpha=np.ones(2), out_scale=np.float64(2), bias=1.0).dtype == "f4"
    assert pb.fused_matmul(x, x, bias=np.ones(2)).dtype == "f8"
    wide = x.astype(float)
    result, intermediate = pb.fused_matmul(wide, x, out_dtype="f4", save_intermediate=True)
    assert (result.dtype, intermediate.dtype) == ("f4", "f8")
    dx, dy, dbias, _ = pb.fused_matmul_grad(x, 1j * x, 1j * x, bias=[1, 2])
    assert (dx.dtype, dy.dtype, dbias) == ("f4", "c8", None)
    assert (dx == 2).all()


def test_a_real_gradient_is_not_added_to_a_complex_out():
    one = np.ones((1, 1))
    with pytest.raises(TypeError, match=r"out\[0\] has dtype complex128 .* expected a real array"):
        pb.fused_matmul_grad(one, one, one, beta=1, out=(1j * one, None, None, None))


def test_long_sums_and_memory(backend, threads):
    rows = 10**7
    x, y = np.ones((rows, 2), np.float32), np.ones((2, 8), np.float32)
    dout = np.broadcast_to(np.float32(1 / 3), (rows, 8))
    options = {"bias": y[0], "activation": "relu", "needs": (False, True, True, False)}
    (_, dy, dbias, _), peak = traced(lambda: pb.fused_matmul_grad(x, y, dout, **options))
    assert_allclose([*dy, dbias], rows / 3, rtol=1e-5)
    assert peak < LIMIT * threads or backend != "numpy"


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"bias": np.ones(2)}, ValueError, r"bias has shape \(2,\); .* product's, \(2, 3\)"),
        ({"residual": np.ones((4, 2, 3))}, ValueError, r"residual has shape \(4, 2, 3\)"),
        ({"alpha": np.ones(2)}, ValueError, r"alpha has shape \(2,\)"),
        ({"out_scale": "2"}, TypeError, "out_scale is of type str"),
        ({"activation": "add"}, ValueError, "activation is 'add'; expected one of identity"),
        ({"activation": "tanh", "bias": 1j}, TypeError, "tanh got data of dtype complex128"),
        ({"reshape_x": (3, -1)}, ValueError, r"reshape_x is \(3, -1\) for the shape \(2, 4\)"),
        ({"reshape_y": (-1, -1)}, ValueError, "at most one -1"),
        ({"reshape_out": (2, 3, 0)}, ValueError, "reshape_out is"),
        ({"reshape_x": (2.0, 4)}, TypeError, "an entry of reshape_x is of type float"),
        ({"axes_y": (0, 0)}, ValueError, r"axes_y is \(0, 0\) .* a permutation of 2 axes"),
        ({"axes_x": (1, 0)}, ValueError, "equal inner sizes"),
        ({"axes_out": (1, 0)}, ValueError, r"dout has shape \(2, 3\); expected \(3, 2\)"),
        ({"intermediate": np.ones(3)}, ValueError, "intermediate has shape .* of the product"),
        ({"result": np.ones(3)}, ValueError, "result has shape"),
    ],
)
def test_refusals_write_nothing(changes, error, message):
    out = np.full((2, 4), 7.0)
    with pytest.raises(error, match=message):
        pb.fused_matmul_grad(
            np.ones((2, 4)),
            np.ones((4, 3)),
            np.ones((2, 3)),
            out=(out, None, None, None),
            **changes,
        )
    assert (out == 7).all()
