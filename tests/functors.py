"""The functors by their definitions, in mpmath and in NumPy."""

import mpmath as mp
import numpy as np
from scipy.special import erfc, expit

import phiblas as pb


def definitions(exp, tanh, sqrt, log1p, erfc, sigmoid, largest, smallest, pi):
    def hard_sigmoid(z, a, b):
        return smallest(largest(a * z + b, 0), 1)

    def gelu_tanh(z):
        return z * sigmoid(2 * sqrt(2 / pi) * (z + z**3 * 44715 / 10**6))

    return {
        "identity": lambda z: z,
        "scale": lambda z, s: s * z,
        "relu": lambda z: largest(z, 0),
        "leaky_relu": lambda z, a: largest(z, 0) + a * smallest(z, 0),
        "clip": lambda z, lo, hi: smallest(largest(z, lo), hi),
        "abs": abs,
        "sqrt": sqrt,
        "exp": exp,
        "tanh": tanh,
        "sigmoid": sigmoid,
        "softplus": lambda z: log1p(exp(z)),
        "silu": lambda z, a: z * sigmoid(a * z),
        "mish": lambda z: z * tanh(log1p(exp(z))),
        "gelu": lambda z: z * erfc(-z / sqrt(2)) / 2,
        "gelu_tanh": gelu_tanh,
        "hard_sigmoid": hard_sigmoid,
        "hard_swish": lambda z: z * smallest(largest(z + 3, 0), 6) / 6,
    }


EXACT = definitions(
    mp.exp, mp.tanh, mp.sqrt, mp.log1p, mp.erfc, lambda z: 1 / (1 + mp.exp(-z)), max, min, mp.pi
)
PLAIN = definitions(np.exp, np.tanh, np.sqrt, np.log1p, erfc, expit, np.maximum, np.minimum, np.pi)
BINARIES = ["add", "subtract", "multiply", "divide", "maximum", "minimum", "power"]
_PARAMETERS = {"scale": (-1.5,), "clip": (-0.75, 1.25)}
UNARIES = [pb.Activation(name, *_PARAMETERS.get(name, ())) for name in EXACT]
UNARIES += [pb.Activation("silu", 1.75), pb.Activation("hard_sigmoid", 0.25, 0.375)]


def activate(unary, z):
    return PLAIN[unary.name](z, *unary.parameters)
