"""Dual numbers over arrays. Nested, they give derivatives of any order without differences."""

import numpy as np
from functors import definitions
from scipy import special


class Dual:
    __array_ufunc__ = None

    def __init__(self, value, slope):
        self.value, self.slope = value, slope

    def __add__(self, other):
        value, slope = parts(other)
        return Dual(self.value + value, self.slope + slope)

    def __mul__(self, other):
        value, slope = parts(other)
        return Dual(self.value * value, self.slope * value + self.value * slope)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __truediv__(self, other):
        return self * inverse(other)

    def __rtruediv__(self, other):
        return other * inverse(self)

    def __pow__(self, count):
        return self if count == 1 else self * self ** (count - 1)

    def __abs__(self):
        return self * np.sign(plain(self))


def parts(number):
    return (number.value, number.slope) if isinstance(number, Dual) else (number, 0)


def plain(number):
    return plain(number.value) if isinstance(number, Dual) else number


def _lifted(function, derivative):
    def lifted(z):
        if not isinstance(z, Dual):
            return function(z)
        return Dual(lifted(z.value), derivative(z.value) * z.slope)

    return lifted


PI = 4 * np.arctan(np.longdouble(1))
inverse = _lifted(lambda z: np.longdouble(1) / z, lambda z: -inverse(z * z))
exp = _lifted(np.exp, lambda z: exp(z))
log = _lifted(np.log, inverse)
log1p = _lifted(np.log1p, lambda z: inverse(z + 1))
sqrt = _lifted(np.sqrt, lambda z: inverse(2 * sqrt(z)))
tanh = _lifted(np.tanh, lambda z: -tanh(z) * tanh(z) + 1)
sigmoid = _lifted(special.expit, lambda z: sigmoid(z) * sigmoid(-z))
erfc = _lifted(lambda z: special.erfc(np.float64(z)), lambda z: exp(-z * z) * (-2 / np.sqrt(PI)))


def largest(a, b):
    wins = plain(a) > plain(b)
    return a * wins + b * ~wins


def smallest(a, b):
    return -largest(-a, -b)


UNARIES = definitions(exp, tanh, sqrt, log1p, erfc, sigmoid, largest, smallest, PI)
BINARIES = {
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x + -y,
    "multiply": lambda x, y: x * y,
    "divide": lambda x, y: x * inverse(y),
    "maximum": largest,
    "minimum": smallest,
    "power": lambda x, y: exp(y * log(x)),
}
