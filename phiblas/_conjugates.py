"""Conjugation and conjugate transposition without a copy."""

from typing import Any

from ._native.conjugate import Conjugate
from ._native.dispatch import adopt

TRACED_TYPES: list[type] = []  # an adapter's arrays, which would lose their derivatives in NumPy


def conj(a: Any) -> Conjugate:
    """Stand for ``a.conj()`` as an operand of any phiblas function, without a copy.

    Examples
    --------
    >>> pb.matmul(pb.conj([1j, 2]), [1j, 2])
    np.complex128(5+0j)
    """
    if isinstance(a, Conjugate):
        return Conjugate(a.array, not a.conjugated)
    return Conjugate(a if isinstance(a, tuple(TRACED_TYPES)) else adopt(a, "a"), True)


def adjoint(a: Any) -> Conjugate:
    """Stand for ``a.conj().mT`` as an operand of any phiblas function, without a copy.

    Examples
    --------
    >>> steering = np.array([[1j], [1]])
    >>> pb.matmul(pb.adjoint(steering), steering)
    array([[2.+0.j]])
    """
    operand = conj(a)
    if operand.ndim < 2:
        raise ValueError(f"a has shape {operand.shape}; expected an array of rank 2 or more")
    return Conjugate(operand.array.swapaxes(-1, -2), operand.conjugated)
