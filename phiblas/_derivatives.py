"""The derivatives of a product to third order, pulled back once for all shapes, and their names.

The arguments of each are the old arguments followed by a cotangent for each old result, and its
results are the gradients of the old arguments.
"""

from typing import Any, NamedTuple

import numpy as np

from ._program import Contract, Program, Result, View
from ._pull_back import pull_back

X, Y, OUT = range(3)  # whose shape and labels an array has


class Gradients(NamedTuple):
    dx: Any
    dy: Any


class DoubleGradients(NamedTuple):
    dx: Any
    dy: Any
    ddout: Any


class TripleGradients(NamedTuple):
    d_x: Any
    d_y: Any
    d_dout: Any
    d_ddx: Any
    d_ddy: Any


class FusedGradients(NamedTuple):
    dx: Any
    dy: Any
    dintermediate: Any


class LayerGradients(NamedTuple):
    dx: Any
    dy: Any
    dbias: Any
    dresidual: Any


class Formula(NamedTuple):
    roles: tuple[int, ...]  # of the arguments
    owners: tuple[int | None, ...]  # for a cotangent of a gradient, that gradient's argument
    result_roles: tuple[int, ...]
    steps: tuple[Contract, ...]  # one for each result, on square matrices


_MATRIX = Result((2, 2), np.dtype(complex))


def differentiate(formula: Formula) -> Formula:
    arguments, results = len(formula.roles), len(formula.result_roles)
    forward = Program(_MATRIX.dtype, (_MATRIX,) * results, formula.steps)
    backward = pull_back(forward, [_MATRIX] * arguments, [True] * results)
    steps = sorted(step for step in backward.steps if isinstance(step, Contract))
    owners = formula.owners + ((None,) if formula is PRODUCT else tuple(range(results)))
    return Formula(formula.roles + formula.result_roles, owners, formula.roles, tuple(steps))


_X, _Y, _OUT = (
    View(slot, _MATRIX.shape, labels, False, False)
    for slot, labels in enumerate([(0, 2), (2, 1), (0, 1)])
)
PRODUCT = Formula((X, Y), (None, None), (OUT,), (Contract(_OUT, ((_X, _Y),), False),))
_FIRST = differentiate(PRODUCT)
_SECOND = differentiate(_FIRST)
_NAMES = ("x", "y", "dout", "ddx", "ddy", "d_dx", "d_dy", "d_ddout")

ORDERS = (PRODUCT, _FIRST, _SECOND, differentiate(_SECOND))
ARGUMENTS = tuple(_NAMES[: len(formula.roles)] for formula in ORDERS)
FORMULAS = {len(formula.roles): formula for formula in ORDERS}  # by the number of arguments
