"""A finite-difference checker for derivatives of any order."""

import numpy as np
from arrays import random
from numpy.testing import assert_allclose


def inner(left, right):
    return sum(np.vdot(a, b).real for a, b in zip(left, right, strict=True))


def check_derivatives(functions, arguments, step=0.125, tolerance=1e-10):
    """Check that each function is the vector-Jacobian product of the one before it.

    The default step suits products: they are at most quadratic, so central differences are exact.
    """
    function, *higher = functions
    if not higher:
        return

    def results(values):
        found = function(*values)
        return found if isinstance(found, tuple) else (found,)

    cotangents = [random(r.shape, r.dtype, 100 + i) for i, r in enumerate(results(arguments))]
    gradients = higher[0](*arguments, *cotangents)
    for slot, (argument, gradient) in enumerate(zip(arguments, gradients, strict=True)):
        assert (gradient.shape, gradient.dtype) == (argument.shape, argument.dtype)
        direction = random(argument.shape, argument.dtype, 200 + slot)
        ahead, behind = (
            results([*arguments[:slot], argument + shift * direction, *arguments[slot + 1 :]])
            for shift in (step, -step)
        )
        slope = (inner(cotangents, ahead) - inner(cotangents, behind)) / (2 * step)
        assert_allclose(inner([gradient], [direction]), slope, rtol=tolerance, atol=tolerance)
    check_derivatives(higher, [*arguments, *cotangents], step, tolerance)
