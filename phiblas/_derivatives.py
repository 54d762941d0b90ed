"""The derivatives of a product to any order, from one rule.

The vector-Jacobian product of a sum of products is again a sum of products. Its arguments are
the old arguments followed by a cotangent for each old result, and its results are the gradients
of the old arguments.
"""

from typing import Any, NamedTuple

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


class Factor(NamedTuple):
    argument: int
    conjugated: bool


class Term(NamedTuple):
    factors: tuple[Factor, Factor]
    conjugates_alpha: bool


class Formula(NamedTuple):
    roles: tuple[int, ...]  # of the arguments
    owners: tuple[int | None, ...]  # for a cotangent of a gradient, that gradient's argument
    result_roles: tuple[int, ...]
    results: tuple[tuple[Term, ...], ...]


def differentiate(formula: Formula) -> Formula:
    roles = formula.roles + formula.result_roles
    gradients: list[list[Term]] = [[] for _ in formula.roles]
    for cotangent, terms in enumerate(formula.results, start=len(formula.roles)):
        for term in terms:
            for varied, other in (term.factors, term.factors[::-1]):
                # From alpha * a * b, a gets conj(alpha * b) * cotangent; conj(a) the conjugate.
                flip = not varied.conjugated
                left, right = sorted(
                    [Factor(cotangent, not flip), Factor(other.argument, other.conjugated ^ flip)],
                    key=lambda factor: roles[factor.argument],
                )
                gradients[varied.argument].append(Term((left, right), term.conjugates_alpha ^ flip))
    owners = (None,) if formula is PRODUCT else tuple(range(len(formula.results)))
    return Formula(roles, formula.owners + owners, formula.roles, tuple(map(tuple, gradients)))


PRODUCT = Formula(
    (X, Y), (None, None), (OUT,), ((Term((Factor(0, False), Factor(1, False)), False),),)
)
_FIRST = differentiate(PRODUCT)
_SECOND = differentiate(_FIRST)
_NAMES = ("x", "y", "dout", "ddx", "ddy", "d_dx", "d_dy", "d_ddout")

ORDERS = (PRODUCT, _FIRST, _SECOND, differentiate(_SECOND))
ARGUMENTS = tuple(_NAMES[: len(formula.roles)] for formula in ORDERS)
FORMULAS = {len(formula.roles): formula for formula in ORDERS}  # by the number of arguments
