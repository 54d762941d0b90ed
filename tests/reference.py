"""What each function must return, from NumPy in wider precision, with a bound on the error."""

import numpy as np

import phiblas as pb

FUNCTIONS = [pb.matmul, pb.matmul_grad, pb.matmul_double_grad, pb.matmul_triple_grad]
ARGUMENT_COUNTS = [2, 3, 5, 8]
ROLES = ["x", "y", "out", "x", "y", "x", "y", "out"]  # whose shape each argument has


def widen(array):
    array = np.asarray(array)
    single = array.dtype.char in "fF"
    return array.astype(np.result_type(array, np.float64 if single else np.longdouble))


def sum_to(array, shape):
    array = array.sum(tuple(range(array.ndim - len(shape))))
    return array.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def _formulas(order, alpha, x, y, g=None, u=None, v=None, a=None, b=None, c=None):
    def h(matrix):
        return matrix.conj().mT

    if order == 0:
        return [alpha * (x @ y)]
    back = np.conj(alpha)
    if order == 1:
        return [back * (g @ h(y)), back * (h(x) @ g)]
    if order == 2:
        return [back * (g @ h(v)), back * (h(u) @ g), alpha * (u @ y + x @ v)]
    return [
        back * (c @ h(v)),
        back * (h(u) @ c),
        alpha * (a @ v + u @ b),
        back * (c @ h(y) + g @ h(b)),
        back * (h(x) @ c + h(a) @ g),
    ]


def expected(order, arguments, *, transpose_x=False, transpose_y=False, alpha=1):
    """For each result, its value and the sum of the sizes of its terms. None counts as zeros."""
    x, y = (np.asarray(operand) for operand in arguments[:2])
    flagged = {"x": transpose_x and x.ndim > 1, "y": transpose_y and y.ndim > 1, "out": False}
    x_matrix = (x.mT if flagged["x"] else np.atleast_2d(x)).shape
    y_matrix = (y.mT if flagged["y"] else y[:, None] if y.ndim == 1 else y).shape
    batch = np.broadcast_shapes(x_matrix[:-2], y_matrix[:-2])
    matrix_shapes = {"x": x_matrix, "y": y_matrix, "out": (*batch, x_matrix[-2], y_matrix[-1])}
    out_shape = batch + x_matrix[-2:-1] * (x.ndim > 1) + y_matrix[-1:] * (y.ndim > 1)
    shapes = {"x": x.shape, "y": y.shape, "out": out_shape}

    def as_matrices(array, role):
        array = widen(np.zeros(shapes[role], np.float32) if array is None else array)
        return array.mT if flagged[role] else array.reshape(matrix_shapes[role])

    def as_result(matrices, role):
        matrices = sum_to(matrices, matrix_shapes[role])
        return matrices.mT if flagged[role] else matrices.reshape(shapes[role])

    matrices = [as_matrices(*pair) for pair in zip(arguments, ROLES, strict=False)]
    values = _formulas(order, alpha, *matrices)
    sizes = _formulas(order, abs(alpha), *map(np.abs, matrices))
    return [
        (as_result(value, role), as_result(size, role))
        for value, size, role in zip(values, sizes, ROLES if order else ["out"], strict=False)
    ]


def assert_close(actual, value, size):
    """Within a few roundings of the terms' total size, in the result's own precision."""
    assert np.shape(actual) == value.shape
    if not np.iscomplexobj(actual):
        value = value.real
    error = np.abs(actual - value)
    np.testing.assert_array_less(error, 16 * np.finfo(actual.dtype).eps * size + 1e-300)


def results_of(order, *arguments, **options):
    results = FUNCTIONS[order](*arguments, **options)
    return tuple(results) if order else (results,)


def check(order, arguments, **options):
    results = results_of(order, *arguments, **options)
    for result, wanted in zip(results, expected(order, arguments, **options), strict=True):
        assert_close(result, *wanted)
    return results


def kernels_of(function, *arguments, **options):
    return {step.kernel for step in pb.explain(function, *arguments, **options).steps}
