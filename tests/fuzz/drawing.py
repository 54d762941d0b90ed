"""Draws sizes, and arrays in any layout."""

import random
from math import exp, log, prod
from typing import NamedTuple

import numpy as np
from arrays import LAYOUTS, at_page_edge, in_layout
from ml_dtypes import bfloat16

REALS = [np.float32] * 3 + [np.float64] * 3 + [np.float16, bfloat16]
INEXACT = [*REALS, np.complex64, np.complex64, np.complex128]
INTEGERS = [np.int8] * 3 + [np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.bool_]
_NOISE = np.random.default_rng(0).standard_normal(2**21)


class Trial(NamedTuple):
    function: object
    arguments: tuple
    options: dict
    wanted: list  # for each result None, or its value and the size that its error is relative to
    dtypes: list  # of the results
    working: object = None  # the least precise dtype that the arithmetic may have


def widened(array):
    """In more precision than any arithmetic on it has."""
    array = np.asarray(array)
    return array.astype(np.clongdouble if array.dtype.kind == "c" else np.longdouble)


class Drawer(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        # A few calls are large enough for threads, several blocks and slices.
        self.is_large = self.random() < 0.015
        self.points = 600_000 if self.is_large else self.choice([60, 400, 3000])

    def chance(self, probability):
        return self.random() < probability

    def sizes(self, count):
        """With a product of about `points` at most."""
        weights = [self.random() ** 2 + 0.01 for _ in range(count)]
        total = log(self.points) * self.uniform(0.85 if self.is_large else 0.3, 1) / sum(weights)
        sizes = [round(exp(total * weight)) for weight in weights]
        if self.chance(0.01):
            sizes[self.randrange(count)] = 0
        return sizes

    def broadcast(self, shape):
        return tuple(n if self.chance(0.7) else 1 for n in shape[self.randint(0, len(shape)) :])

    def dtypes(self, choices, count=2):
        same = self.choice(choices)
        return [same if self.chance(0.85) else self.choice(choices) for _ in range(count)]

    def noise(self, shape):
        start = self.randrange(len(_NOISE) - prod(shape))
        return _NOISE[start : start + prod(shape)].reshape(shape)

    def array(self, shape, dtype):
        return self.shared(self.writable(shape, dtype))

    def shared(self, array):
        """Now and then, read-only sliding windows over its first elements."""
        if not self.chance(0.05):
            return array
        line, steps = np.resize(array, sum(array.shape) + 1), [1, 1, 1, 0]
        strides = [line.itemsize * self.choice(steps) for _ in array.shape]
        line.flags.writeable = False
        return np.ndarray(array.shape, line.dtype, line, strides=strides)

    def writable(self, shape, dtype):
        dtype = np.dtype(dtype)
        values = self.noise(shape)
        if dtype.kind == "c":
            values = values + 1j * self.noise(shape)
        elif dtype.kind == "b":
            values = values > 0.5
        elif dtype.kind in "iu":
            values = (values * 2.0 ** self.choice([3, 7, 15, 31, 60])).astype(np.int64)
        return self.laid_out(values, dtype)

    def on_grid(self, shape, dtype, step, least, most, signed=True):
        """Odd multiples of `step`. Sums of their products are exact, and miss every kink."""
        noise = self.noise(shape)
        sizes = least + abs(noise) % 1 * (most - least)
        odd = (2 * (sizes // (2 * step)) + 1) * step
        return self.shared(self.laid_out(np.copysign(odd, noise) if signed else odd, dtype))

    def laid_out(self, values, dtype):
        values = np.asarray(values).astype(dtype)
        if self.chance(0.5):
            order = list(range(values.ndim))
            if self.chance(0.3):
                self.shuffle(order)
            return at_page_edge(values, order, at_end=self.chance(0.7))
        layout = self.choice(["C", "C", "transposed", "batch last", self.choice(list(LAYOUTS))])
        if (layout == "swapped" and values.dtype == bfloat16) or (
            layout == "stepped" and values.size > 20_000
        ):
            layout = "C"
        return in_layout(values, layout)
