"""Each formula and its derivatives against mpmath, on each instruction set."""

from functools import cache
from itertools import combinations_with_replacement

import mpmath as mp
import numpy as np
import pytest
from functors import BINARIES, EXACT, UNARIES
from numpy.testing import assert_allclose, assert_array_equal

import phiblas as pb
from phiblas._formulas import FORMULAS
from phiblas._native.dispatch import run_program
from phiblas._program import MapReduce, Node, Program, Result, View

pytestmark = pytest.mark.usefixtures("backend", "instruction_set")
precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
every_unary = pytest.mark.parametrize("unary", UNARIES, ids=repr)


def value_and_slope(unary, z):
    zero = np.full_like(z, -0.0)
    value = pb.fused_elemwise_activation(z, zero, (unary, "add"))
    return value, pb.fused_elemwise_activation_grad(z, zero, np.ones_like(z), (unary, "add")).dx


@cache
def truth(unary, dtype):
    """Arguments over the whole range, with the value and the slope at each."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    reach = -np.log(info.smallest_subnormal) + 2
    sizes = np.concatenate(
        [
            rng.uniform(0, 6, 250),
            rng.uniform(0, 1.02 * (2 * reach) ** 0.5, 150),
            rng.uniform(0, reach, 100),
            np.geomspace(float(info.tiny), 1, 30),
        ]
    )
    z = (sizes if unary.name == "sqrt" else np.concatenate([sizes, -sizes])).astype(dtype)

    def function(point):
        return EXACT[unary.name](point, *unary.parameters)

    rows = []
    for point in map(float, z):
        # Near 1, tanh and sigmoid need this many digits to show their slopes.
        with mp.workdps(420 if unary.name in ("tanh", "sigmoid") or abs(point) < 1e-20 else 70):
            at = mp.mpf(point)
            step = abs(at) * mp.mpf(10) ** -25
            rows.append((function(at), (function(at + step) - function(at - step)) / (2 * step)))
    values, slopes = (
        np.array(
            [mp.nstr(v, 25) if abs(v) > mp.mpf("1e-400") else "0" for v in column], np.longdouble
        )
        for column in zip(*rows, strict=True)
    )
    return z, values, slopes


@precisions
@every_unary
def test_values_and_slopes_across_the_range(unary, dtype):
    z, *wanted = truth(unary, dtype)
    info = np.finfo(dtype)
    for found, exact, roundings in zip(value_and_slope(unary, z), wanted, (4, 8), strict=True):
        finite = abs(exact) <= info.max
        assert np.isinf(found[~finite]).all()
        error, exact, at = abs(found - exact)[finite], abs(exact[finite]), z[finite]
        assert (error <= roundings * info.eps * np.maximum(1, exact)).all()
        decayed = (exact >= info.tiny) & (abs(at) > 4)
        assert (error <= (1e-4 if dtype is np.float32 else 1e-11) * exact)[decayed].all()
        if roundings == 4 and unary.name in ("tanh", "sigmoid", "exp"):
            assert (error <= 4 * np.spacing(exact.astype(dtype))).all()


@precisions
@every_unary
def test_nan_propagates_and_infinity_gives_the_limit(unary, dtype):
    value, slope = value_and_slope(unary, np.array([np.nan, -np.inf, np.inf], dtype))
    assert np.isnan(value[0])
    assert np.isnan(slope[0]) or unary.name in ("identity", "scale")
    for sign, found, found_slope in zip((-1, 1), value[1:], slope[1:], strict=True):
        if unary.name == "sqrt":
            assert_array_equal([found, found_slope], [np.inf, 0] if sign > 0 else [np.nan] * 2)
            continue
        far, farther = (EXACT[unary.name](mp.mpf(sign * z), *unary.parameters) for z in (1e4, 2e4))
        rise = float((farther - far) / (sign * 1e4))
        assert_allclose(found_slope, rise, rtol=1e-6)
        assert found == (np.inf * float(mp.sign(farther)) if rise else dtype(float(far)))


@precisions
@pytest.mark.parametrize(
    ("unary", "kinks", "slopes"),
    [
        ("relu", [0, -0.0], [0, 0]),
        ("abs", [0], [0]),
        (pb.Activation("leaky_relu", 0.25), [0], [0.25]),
        (pb.Activation("clip", -1, 2), [-1, 2], [1, 1]),
        ("hard_sigmoid", [-3, 3], [0, 0]),
        ("hard_swish", [-3, 3], [0, 1]),
        ("sqrt", [0], [np.inf]),
    ],
)
def test_slopes_at_kinks_are_pytorch_s(unary, kinks, slopes, dtype):
    assert value_and_slope(unary, np.array(kinks, dtype))[1].tolist() == slopes


def derivative_kernel(name, parameters, derivative, arguments):
    """Run one entry of the table, since no public function reaches those of third order."""
    expression = FORMULAS[name].derivatives.get(derivative, "0")
    if expression in ("0", "1"):
        return np.full_like(arguments[0], int(expression))
    operands = (*arguments, np.ones_like(arguments[0]))
    *inputs, out = (
        View(i, operands[0].shape, (0,), False, False) for i in range(len(operands) + 1)
    )
    node = Node(name, parameters, derivative, tuple(range(len(operands))))
    step = MapReduce(tuple(inputs), (node,), ((out, len(operands)),))
    program = Program(operands[0].dtype, (Result(out.shape, operands[0].dtype),), (step,))
    return run_program(program, operands)[0]


@every_unary
@pytest.mark.parametrize("order", [2, 3])
def test_higher_derivatives_of_unaries(unary, order):
    z = np.linspace(0.1 if unary.name == "sqrt" else -9.1, 9.3, 23)
    with mp.workdps(40):
        wanted = [mp.diff(lambda t: EXACT[unary.name](t, *unary.parameters), at, order) for at in z]
    found = derivative_kernel(unary.name, unary.parameters, "z" * order, [z])
    assert_allclose(found, np.array(wanted, float), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", BINARIES)
def test_all_derivatives_of_binaries(name):
    exact = {
        "add": lambda x, y: x + y,
        "subtract": lambda x, y: x - y,
        "multiply": lambda x, y: x * y,
        "divide": lambda x, y: x / y,
        "maximum": max,
        "minimum": min,
        "power": mp.power,
    }[name]
    x, y = np.linspace(0.3, 4, 7), np.linspace(2.9, -2.2, 7)
    for order in (1, 2, 3):
        for letters in combinations_with_replacement("xy", order):
            counts = (letters.count("x"), letters.count("y"))
            with mp.workdps(40):
                wanted = [mp.diff(exact, at, counts) for at in zip(x, y, strict=True)]
            found = derivative_kernel(name, (), "".join(letters), [x, y])
            assert_allclose(found, np.array(wanted, float), rtol=1e-13, atol=1e-14)


@precisions
@pytest.mark.parametrize("name", BINARIES)
def test_special_values_of_binaries(name, dtype):
    x = np.array([np.nan, -np.inf, -2, -0.5, 0, 1, 3, np.inf], dtype)[:, None]
    with np.errstate(all="ignore"):
        wanted = np.where(np.isnan(x) | np.isnan(x.T), np.nan, getattr(np, name)(x, x.T))
    assert_allclose(pb.elementwise(x, x.T, name), wanted, rtol=2 * np.finfo(dtype).eps)


@precisions
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "exp"])
def test_four_ulp_on_a_dense_grid(instruction_set, name, dtype):
    z = np.linspace(-20, 20, 500_001, dtype=dtype)
    wide = z.astype(np.longdouble)
    wanted = 1 / (1 + np.exp(-wide)) if name == "sigmoid" else getattr(np, name)(wide)
    errors = abs(pb.fused_elemwise_activation(z, 0, (name, "add")) - wanted)
    assert (errors <= 4 * np.spacing(np.nextafter(abs(wanted).astype(dtype), 0))).all()


@precisions
def test_power_across_the_whole_range(instruction_set, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    logs = rng.uniform(np.log(info.smallest_subnormal), np.log(info.max), (2, 60000))
    x = np.exp(logs[0] * np.geomspace(1e-7, 1, 60000)).astype(dtype)
    with np.errstate(all="ignore"):
        y = (logs[1] / np.log(x.astype(np.longdouble))).astype(dtype)
        wanted = np.power(x.astype(np.longdouble), y.astype(np.longdouble))
    errors = abs(pb.elementwise(x, y, "power") - wanted)
    assert (errors <= 4 * info.eps * np.maximum(wanted, info.tiny))[wanted < info.max].all()


@precisions
def test_power_is_exact_where_it_can_be(instruction_set, dtype):
    whole, any_number = (
        np.arange(-200, 201, dtype=dtype),
        np.geomspace(1e-30, 1e30, 9999, dtype=dtype),
    )
    for x, y, wanted in [
        (whole, 2, whole * whole),
        (whole, 3, whole * whole * whole),
        (whole * whole, 0.5, abs(whole)),
        (2, whole / 2 // 1, np.ldexp(dtype(1), (whole / 2 // 1).astype(int))),
        (10, whole[200:211], np.cumprod([1] + [10] * 10).astype(dtype)),
        (any_number, 1, any_number),
    ]:
        assert_array_equal(pb.elementwise(x, y, "power"), wanted)


@precisions
def test_power_has_the_signs_and_limits_of_c(instruction_set, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 0.5, 1, 2, 3, 2 / info.eps - 1, 2 / info.eps + 2, info.max]
    x = np.array([[sign * size] for size in [*sizes, np.inf] for sign in (1, -1)], dtype)
    with np.errstate(all="ignore"):
        found, wanted = pb.elementwise(x, x.T, "power"), np.power(x.astype(np.longdouble), x.T)
        assert_allclose(found, wanted.astype(dtype), rtol=2 * info.eps)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


@precisions
def test_the_slopes_of_power_together_and_apart(instruction_set, dtype):
    """Also where the value is out of range and its slope is not, and the other way round."""
    info, rng = np.finfo(dtype), np.random.default_rng(1)
    x = np.exp(rng.uniform(np.log(info.smallest_subnormal), np.log(info.max), 20001)).astype(dtype)
    x, y = x * rng.choice([-1, 1, 1], x.size).astype(dtype), rng.integers(-12, 13, x.size) / 4
    with np.errstate(all="ignore"):
        lower = np.power(x.astype(np.longdouble), y - 1)
    y, dout = y.astype(dtype), np.ones_like(x)
    dx, dy = pb.elementwise_grad(x, y, dout, "power")
    held = abs(lower * y) < info.max
    bound = 8 * info.eps * np.maximum(abs(lower * y), 4 * info.tiny)
    assert (abs(dx - y * lower)[held] <= bound[held]).all()
    assert_array_equal(pb.elementwise_grad(x, y, dout, "power", needs=(True, False)).dx, dx)
    assert_array_equal(pb.elementwise_grad(x, y, dout, "power", needs=(False, True)).dy, dy)
    assert_array_equal(pb.elementwise_grad(x, y, dout, "power", out=(x, y)), (dx, dy))


@precisions
def test_a_small_exponent_keeps_the_slope_of_power_finite(instruction_set, dtype):
    info = np.finfo(dtype)
    x, y = np.geomspace(info.smallest_subnormal, 1e4 * info.tiny, 500, dtype=dtype), dtype(-(2**-9))
    wanted = y * np.power(x.astype(np.longdouble), np.longdouble(y) - 1)
    held = abs(wanted) < info.max
    assert (abs(wanted / y)[held] > info.max).any()
    dx = pb.elementwise_grad(x, y, np.ones_like(x), "power", needs=(True, False)).dx
    assert_allclose(dx[held], wanted[held], rtol=8 * info.eps)


@precisions
def test_power_does_not_depend_on_its_neighbours(instruction_set, dtype):
    """Vectors with only ordinary numbers take a shorter way."""
    x, y = np.random.default_rng(2).uniform([[1e-3], [-9]], 9, (2, 4096)).astype(dtype)
    mixed = np.where(np.arange(x.size) % 2, x, 0)
    alone, among = (
        [pb.elementwise(base, y, "power"), *pb.elementwise_grad(base, y, y, "power")]
        for base in (x, mixed)
    )
    assert_array_equal(np.array(alone)[:, 1::2], np.array(among)[:, 1::2])


def test_ties_and_the_corners_of_power():
    for name in ("maximum", "minimum"):
        assert pb.elementwise_grad(2.0, 2.0, 3.0, name) == (1.5, 1.5)
    dx, dy = pb.elementwise_grad(np.zeros(3), [0.0, 1.0, 2.0], np.ones(3), "power")
    assert (dx.tolist(), dy.tolist()) == ([0, 1, 0], [0, 0, 0])
    limits = pb.elementwise_grad([0.5, 2, np.inf], [np.inf, -np.inf, -1], np.ones(3), "power")
    assert_array_equal(limits, np.zeros((2, 3)))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_division_does_not_overflow(dtype):
    info = np.finfo(dtype)
    y = np.array([3 + 4j, 4 - 3j, 2, 2j], dtype)
    for scale in (info.max / 16, info.tiny * 16):
        assert_allclose(
            pb.elementwise((1 + 2j) * y * scale / 4, y * scale, "divide"), 0.25 + 0.5j, 1e-6
        )
    assert pb.elementwise(dtype(1 + 1j), dtype(np.inf), "divide") == 0


def test_known_hard_values():
    z = np.resize(np.array([-np.inf, -1e20, -15, 25, 1e20, np.inf], np.float32), 37)
    value, slope = value_and_slope("gelu", z)
    assert_array_equal(value, np.resize(np.array([0, 0, 0, 25, 1e20, np.inf], np.float32), 37))
    assert_array_equal(slope, np.resize([0, 0, 0, 1, 1, 1], 37))
    assert_allclose(value_and_slope("gelu", np.array(-6.0))[0], -5.9195259e-9, 1e-7)
    assert_allclose(value_and_slope("gelu_tanh", np.array(-6.0))[0], -8.4396467e-11, 1e-7)
    assert_allclose(value_and_slope("sigmoid", np.array(-40.0))[0], 4.2483543e-18, 1e-7)
    assert_allclose(value_and_slope("tanh", np.array(20.0))[1], 1.6993417e-17, 1e-7)
    assert_array_equal(
        value_and_slope("relu", np.array([np.nan, -np.inf, 0, 2]))[0], [np.nan, 0, 0, 2]
    )
