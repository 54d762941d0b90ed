"""Calls of the adapters, each with the same function in a framework's own operations."""

from typing import NamedTuple

import numpy as np
from arrays import random

import phiblas as pb


class Case(NamedTuple):
    ours: object  # of the adapter, and then the operands
    theirs: object  # of the framework's namespace, and then the operands
    shapes: list
    dtypes: str = "d"  # the last also serves any further operands
    is_linear: bool = True  # in each operand

    def operands(self, batch=()):
        codes = self.dtypes.ljust(len(self.shapes), self.dtypes[-1])
        return [
            0.7 * random((*batch, *shape), np.dtype(code), seed)[...]
            for seed, (shape, code) in enumerate(zip(self.shapes, codes, strict=True))
        ]


def _matmul(a, x, y):
    return a.matmul(x, y)


def _attention(a, x, y):
    return a.fused_matmul(
        x,
        y,
        reshape_y=(0, 0, 2, -1),
        axes_y=(0, 2, 1, 3),
        axes_out=(0, 2, 1, 3),
        reshape_out=(0, 0, -1),
        activation="tanh",
    )


def _plain_attention(xp, x, y):
    heads = xp.matmul(x, xp.swapaxes(xp.reshape(y, (2, 3, 2, 2)), 1, 2))
    return xp.tanh(xp.reshape(xp.swapaxes(heads, 1, 2), (2, 3, 4)))


def _sigmoid(xp, z):
    return 1 / (1 + xp.exp(-z))


CASES = {
    "stack": Case(_matmul, _matmul, [(3, 2, 4), (3, 4, 2)]),
    "broadcast": Case(_matmul, _matmul, [(2, 1, 2, 3), (3, 3, 2)], "D"),
    "real by complex": Case(_matmul, _matmul, [(2, 2, 3), (3, 2)], "dD"),
    "vectors": Case(_matmul, _matmul, [(3,), (3,)], "Dd"),
    "flags": Case(
        lambda a, x, y: a.matmul(x, y, transpose_x=True, transpose_y=True, alpha=2 - 0.5j),
        lambda xp, x, y: (2 - 0.5j) * xp.matmul(xp.swapaxes(x, -1, -2), y),
        [(2, 3, 2), (3,)],
        "Dd",
    ),
    "varied alpha": Case(
        lambda a, x, y, alpha: a.matmul(x, y, alpha=alpha),
        lambda xp, x, y, alpha: alpha * xp.matmul(x, y),
        [(2, 3), (3, 2), ()],
        "dD",
    ),
    "chain": Case(
        lambda a, *arrays: a.multi_dot(arrays),
        lambda xp, w, x, y, z: xp.einsum("i,bij,jk,bkl->bl", w, x, y, z),
        [(2,), (2, 2, 3), (3, 2), (2, 2, 2)],
        "dDdD",
    ),
    "one operand twice": Case(
        lambda a, x, y: a.multi_dot([x, y, x]),
        lambda xp, x, y: xp.matmul(xp.matmul(x, y), x),
        [(2, 2), (3, 2, 2)],
    ),
    "einsum": Case(
        lambda a, x, y, z: a.einsum("iij,bjk,kl->bi", x, y, z),
        lambda xp, x, y, z: xp.einsum("ij,bjk,kl->bi", x[[0, 1], [0, 1]], y, z),
        [(2, 2, 3), (2, 3, 2), (2, 3)],
        "Ddd",
    ),
    "outer unary": Case(
        lambda a, x, y: a.fused_elemwise_activation(x, y, ("tanh", "multiply"), axis=1),
        lambda xp, x, y: xp.tanh(x * y[:, None]),
        [(2, 3, 2), (3,)],
        is_linear=False,
    ),
    "inner unary": Case(
        lambda a, x, y: a.fused_elemwise_activation(x, y, ("divide", "sigmoid")),
        lambda xp, x, y: x / _sigmoid(xp, y),
        [(2, 1), (1, 3)],
        is_linear=False,
    ),
    "complex quotient": Case(
        lambda a, x, y: a.fused_elemwise_activation(x, y, (pb.Activation("scale", 2), "divide")),
        lambda xp, x, y: 2 * x / y,
        [(2, 3), (3,)],
        "dD",
        is_linear=False,
    ),
    "layer": Case(
        lambda a, x, y, b, r: a.fused_matmul(
            x, y, alpha=0.5, bias=b, residual=r, activation="silu", out_scale=3
        ),
        lambda xp, x, y, b, r: 3 * (z := 0.5 * xp.matmul(x, y) + b + r) * _sigmoid(xp, z),
        [(2, 2, 3), (3, 2), (2,), (2, 2, 2)],
        is_linear=False,
    ),
    "scaled layer": Case(
        lambda a, x, y, b, alpha, scale: a.fused_matmul(
            x, y, alpha=alpha, bias=b, activation="tanh", out_scale=scale
        ),
        lambda xp, x, y, b, alpha, scale: scale * xp.tanh(alpha * xp.matmul(x, y) + b),
        [(2, 3), (3, 2), (2,), (2, 1), (2,)],
        is_linear=False,
    ),
    "complex layer": Case(
        lambda a, x, y, b: a.fused_matmul(x, y, bias=b, alpha=1j),
        lambda xp, x, y, b: 1j * xp.matmul(x, y) + b,
        [(2, 3), (3, 2), (2,)],
        "dDd",
    ),
    "heads": Case(_attention, _plain_attention, [(2, 2, 3, 3), (2, 3, 4)], is_linear=False),
}
