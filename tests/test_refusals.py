"""Bad input gets an error that names its cause, and `out` stays as it was."""

import numpy as np
import pytest
import scipy.sparse
from numpy.lib.stride_tricks import as_strided

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")
SQUARE = np.ones((2, 2))
MASKED = np.ma.array(SQUARE, mask=[[0, 1], [0, 0]])


class Quantity(np.ndarray):
    unit = "m"


class WrappedQuantity:
    units = "m"

    def __array__(self, dtype=None, copy=None):
        return SQUARE


class MaskedSource:
    def __array__(self, dtype=None, copy=None):
        return MASKED


def huge(*shape):
    return np.broadcast_to(1.0, shape)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"y": np.ones((3, 2))}, ValueError, r"\(2, 2\).*\(3, 2\).*equal inner sizes, not 2 and 3"),
        ({"y": np.ones((1, 2))}, ValueError, "equal inner sizes, not 2 and 1"),
        ({"y": np.ones((2, 3)), "transpose_y": True}, ValueError, r"\(2, 3\), transposed"),
        ({"x": np.ones((3, 2, 2)), "y": np.ones((4, 2, 2))}, ValueError, "broadcast, not 3 and 4"),
        ({"y": np.ones((2, 3))}, ValueError, r"out has shape \(2, 2\); expected \(2, 3\)"),
        ({"x": 2.0}, ValueError, r"x has shape \(\); expected an array of rank 1"),
        ({"x": [[1.0, 2.0], [3.0]]}, ValueError, "x cannot be read as an array"),
        ({"y": None}, TypeError, "y is None"),
        ({"y": "text"}, TypeError, "y has dtype"),
        ({"y": {}}, TypeError, "y has dtype object"),
        ({"x": MASKED}, TypeError, "x is a masked array"),
        ({"x": list(MASKED)}, TypeError, "x is a masked array"),
        ({"y": scipy.sparse.eye_array(2)}, TypeError, "y is a sparse matrix"),
        ({"y": SQUARE.view(Quantity)}, TypeError, "y carries units"),
        ({"y": WrappedQuantity()}, TypeError, "y carries units"),
        ({"x": SQUARE.astype(object)}, TypeError, "x has dtype object; expected .*float32"),
        ({"x": SQUARE.astype("m8[s]")}, TypeError, "x has dtype timedelta64"),
        ({"x": SQUARE.astype(np.longdouble)}, TypeError, "x has dtype"),
        ({"x": SQUARE * 1j}, TypeError, "out has dtype float64, which would drop"),
        ({"alpha": 1j}, TypeError, "imaginary part"),
        ({"x": [1.0, np.ma.masked]}, TypeError, "x is a masked array"),
        ({"x": MaskedSource()}, TypeError, "x is a masked array"),
        ({"alpha": np.array("2")}, TypeError, "alpha is of type ndarray"),
        ({"alpha": 10**400}, ValueError, "alpha is too large"),
        ({"out_dtype": "real"}, TypeError, "out_dtype is 'real'; expected a dtype"),
        ({"beta": 1j, "alpha": 1}, TypeError, "imaginary part"),
        ({"alpha": "2"}, TypeError, "alpha is of type str"),
        ({"alpha": np.ones(2)}, TypeError, "alpha is of type ndarray; expected a single number"),
        ({"beta": None}, TypeError, "beta is of type NoneType"),
        ({"transpose_x": "no"}, TypeError, "transpose_x is of type str; expected a bool"),
        ({"out_dtype": np.float32}, TypeError, "out has dtype float64 but out_dtype is float32"),
        ({"out_dtype": np.int32}, TypeError, "out_dtype has dtype int32"),
    ],
)
def test_matmul(changes, error, message):
    out = np.full((2, 2), 7.0)
    pb.matmul(SQUARE, SQUARE, out=out.copy())  # a cached plan must not hide the error
    with pytest.raises(error, match=message):
        pb.matmul(**{"x": SQUARE, "y": SQUARE, "out": out, **changes})
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (None, ValueError, "beta is 1 with no out"),
        (SQUARE.tolist(), TypeError, "out is of type list"),
        (MASKED, TypeError, "out is a masked array"),
        (np.ones((2, 2), int), TypeError, "out has dtype int64"),
        (np.frombuffer(bytes(32)).reshape(2, 2), ValueError, "out is read-only"),
        (as_strided(np.ones(4), (2, 2), (0, 8)), ValueError, "out overlaps itself"),
        (as_strided(np.ones(4), (2, 2), (8, 8)), ValueError, "out overlaps itself"),
        (as_strided(np.ones(4), (2, 2), (16, 4)), ValueError, "out overlaps itself"),
    ],
)
def test_out(out, error, message):
    pb.matmul(SQUARE, SQUARE, beta=1, out=np.ones((2, 2)))
    with pytest.raises(error, match=message):
        pb.matmul(SQUARE, SQUARE, beta=1, out=out)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"dout": np.ones((1, 2))}, ValueError, r"dout has shape \(1, 2\); expected \(2, 2\)"),
        ({"dout": None}, TypeError, "dout is None"),
        ({"ddy": np.ones(2)}, ValueError, r"ddy has shape \(2,\); expected .* the shape of y"),
        ({"ddx": MASKED}, TypeError, "ddx is a masked array"),
        ({"needs": (True, True)}, ValueError, "needs has 2 entries"),
        ({"needs": True}, TypeError, "needs is of type bool"),
        ({"needs": ("dx", "dy", "ddout")}, TypeError, "an entry of needs is of type str"),
        ({"last": np.ones(4)}, ValueError, r"out\[2\] has shape \(4,\)"),
        ({"last": np.ones((2, 2), int)}, TypeError, r"out\[2\] has dtype int64"),
        ({"last": huge(2, 2)}, ValueError, r"out\[2\] is read-only"),
    ],
)
def test_gradients(changes, error, message):
    first = np.full((2, 2), 7.0)
    arguments = {"x": SQUARE, "y": SQUARE, "dout": SQUARE, "last": None, **changes}
    outs = (first, None, arguments.pop("last"))
    with pytest.raises(error, match=message):
        pb.matmul_double_grad(**arguments, out=outs)
    assert (first == 7).all()


def test_a_gradient_s_out():
    buffer = np.full((3, 2), 7.0)
    pb.matmul_grad(SQUARE, SQUARE, SQUARE, out=(np.ones((2, 2)), np.ones((2, 2))))
    with pytest.raises(ValueError, match=r"out\[0\] and out\[1\] overlap"):
        pb.matmul_grad(SQUARE, SQUARE, SQUARE, out=(buffer[:2], buffer[1:]))
    with pytest.raises(TypeError, match="out is of type ndarray; expected a tuple"):
        pb.matmul_grad(SQUARE, SQUARE, SQUARE, out=buffer[:2])
    with pytest.raises(ValueError, match="out has 1 entries"):
        pb.matmul_grad(SQUARE, SQUARE, SQUARE, out=(buffer[:2],))
    assert (buffer == 7).all()


@pytest.mark.parametrize(
    ("x", "y", "counts", "error", "message"),
    [
        ((2, 3, 4), (12, 5), (0, 1), ValueError, "x_num_col_dims is 0 .* expected 1 to 2"),
        ((2, 3, 4), (12, 5), (1, 2), ValueError, "y_num_col_dims is 2 .* expected 1 to 1"),
        ((2, 3, 4), (12, 5), (1.0, 1), TypeError, "x_num_col_dims is of type float"),
        ((2, 3, 4), (12, 5), (2, 1), ValueError, r"read as \(6, 4\).*read as \(12, 5\)"),
        ((12,), (12, 5), (1, 1), ValueError, "rank 2 or more"),
        ((1,) * 40, (1,) * 40, (39, 1), ValueError, "78 axes; expected at most 64"),
    ],
)
def test_flattening(x, y, counts, error, message):
    with pytest.raises(error, match=message):
        pb.matmul_with_flatten(np.ones(x), np.ones(y), *counts)


@pytest.mark.cpu_only
def test_impossible_sizes_are_refused_at_once():
    with pytest.raises(ValueError, match="too large"):
        pb.matmul(huge(2**40, 2), huge(2, 2**40))
    with pytest.raises(ValueError, match="too large"):
        pb.matmul(huge(2**10, 2**45), huge(2**45, 2**10))
    with pytest.raises(MemoryError):
        pb.matmul(huge(2**26, 2), huge(2, 2**26))


def test_conj_and_adjoint():
    with pytest.raises(ValueError, match=r"a has shape \(2,\); expected an array of rank 2"):
        pb.adjoint(np.ones(2))
    with pytest.raises(TypeError, match="a is a masked array"):
        pb.conj(MASKED)
    with pytest.raises(TypeError, match="out is of type Conjugate"):
        pb.matmul(SQUARE, SQUARE, out=pb.conj(np.ones((2, 2), complex)))


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (10**6, ValueError), (1.0, TypeError)])
@pytest.mark.cpu_only
def test_thread_counts(n, error):
    before = pb.get_num_threads()
    with pytest.raises(error, match=r"^n "):
        pb.set_num_threads(n)
    assert pb.get_num_threads() == before
