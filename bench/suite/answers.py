"""What each case should return, from NumPy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import networks
from .cases import Case
from .libraries import by_hand, flagged_product, forward_of, sum_to


def expected(case: Case, arguments: Sequence[Any], library: str) -> Any:
    """In this library's convention. An activation's slope comes from differences."""
    if case.is_narrow or case.is_network:
        arguments = [a.astype(np.result_type(a.dtype, np.float32), order="C") for a in arguments]
    if case.is_network:
        return networks.expected(case, arguments, library)
    if not (case.fused or case.dense):
        dense = map(np.ascontiguousarray, arguments)
        return by_hand(case, np.matmul, conjugate=networks.conjugates(library))(*dense)
    if not case.order:
        return forward_of(case, "numpy", flagged_product(case, np.matmul))(*arguments)
    if case.dense:
        x, y, bias, dout = arguments
        epilogue = replace(case, dense="", fused=case.dense)
        dz, dbias = _slopes(epilogue, flagged_product(case, np.matmul)(x, y), bias, dout, 1e-9)
        return *by_hand(case, np.matmul, conjugate=False)(x, y, dz.astype(x.dtype)), dbias
    if case.order == 1:
        return _slopes(case, *arguments, 1e-9)
    x, y, dout, u, v = (argument.astype(np.float64) for argument in arguments)
    forward = forward_of(case, "numpy", np.matmul)
    before, after = (
        (*_slopes(case, x + h * u, y + h * v, dout, 1e-4), forward(x + h * u, y + h * v))
        for h in (-1e-4, 1e-4)
    )
    slopes = [(b - a) / 2e-4 for a, b in zip(before, after, strict=True)]
    return [slope * (abs(slope).mean() > 1e-4) for slope in slopes]  # less is the noise of a zero


def _slopes(case: Case, x: Any, y: Any, dout: Any, step: float) -> tuple[Any, Any]:
    forward, x, y = forward_of(case, "numpy", np.matmul), x.astype(np.float64), y.astype(np.float64)
    dx = dout * (forward(x + step, y) - forward(x - step, y)) / (2 * step)
    dy = dout * (forward(x, y + step) - forward(x, y - step)) / (2 * step)
    aligned = y.shape if case.axis < 0 else case.aligned_y
    return sum_to(dx, x.shape), sum_to(dy, aligned).reshape(y.shape)
