"""Every elementwise formula, with its derivatives to third order. Kernels are made from this.

A formula is a Python expression in z, or in x and y, and in the names of its parameters and of
its `where` clauses. It may use arithmetic, comparisons, `a if test else b`, and these functions:

    abs, sqrt, exp, tanh
    log(x), pow(x, b)             of x itself; NaN if x or b is
    lowered(x, b, p, c)           c * pow(x, b - 1), given p = pow(x, b); 0 if either factor is
    larger(a, b), smaller(a, b)   b if either is NaN
    product(a, b)                 a * b, but 0 where b is 0, even if a is infinite
    decay(a)                      exp(-a), for a >= 0
    decay_top(a), decay_bottom(a) the same as a fraction, which is cheaper if one divides anyway
    logistic(a)                   1 / (1 + exp(-a))
    log1p(a)                      for a from 0 to 1
    tail_polynomial(a)            over tail_divisor_polynomial(a), for a from 0 to 40, it is
                                  exp(a * a / 2) * erfc(a / sqrt(2)) / 2

The build reads this file on its own, so it imports nothing from the package.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Formula:
    # By the variables that it is differentiated in: "" is the value, "xy" a mixed derivative.
    # Those left out are zero.
    derivatives: dict[str, str]
    where: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, float | None] = field(default_factory=dict)  # None: no default
    takes_complex: bool = False

    @property
    def is_linear(self) -> bool:
        """Then real arithmetic on each part serves complex data too."""
        return all(len(derivative) < 2 for derivative in self.derivatives)


HIGHEST_ORDER = 3
BOTH_SLOPES = "x,y"  # the key of a kernel that gives both, where they share a costly part
FROM_VALUE = "value"  # the key of a unary's slope in terms of its value, which z then stands for


def _logistic(w: str) -> dict[str, str]:
    """s is sigmoid(w), and s1 to s3 are its derivatives; all keep their digits in the tails.

    They share one exponential and one division. Alone, logistic(w) is cheaper than s.
    """
    return {
        "w": w,
        "inverse": "1 / (decay_top(abs(w)) + decay_bottom(abs(w)))",
        "upper": "decay_bottom(abs(w)) * inverse",
        "lower": "decay_top(abs(w)) * inverse",
        "s": "lower if w < 0 else upper",
        "s1": "lower * upper",
        "s2": "s1 * (1 - 2 * s)",
        "s3": "s1 * (1 - 6 * s1)",
    }


UNARIES = {
    "identity": Formula({"": "z", "z": "1"}, takes_complex=True),
    "scale": Formula({"": "s * z", "z": "s"}, parameters={"s": None}, takes_complex=True),
    "relu": Formula(
        {"": "larger(0, z)", "z": "step", FROM_VALUE: "step"},
        {"step": "1 if z > 0 else larger(0, z)"},
    ),
    "leaky_relu": Formula(
        {"": "product(z, a) if z < 0 else z", "z": "1 if z > 0 else a if z <= 0 else z"},
        parameters={"a": 0.01},
    ),
    "clip": Formula(
        {
            "": "smaller(hi, larger(lo, z))",
            "z": "0 if z < lo else 0 if z > hi else 1 if z == z else z",
        },
        parameters={"lo": None, "hi": None},
    ),
    "abs": Formula({"": "abs(z)", "z": "1 if z > 0 else -1 if z < 0 else z"}),
    "sqrt": Formula(
        {
            "": "sqrt(z)",
            "z": "0.5 / sqrt(z)",
            "zz": "-0.25 / sqrt(z) / z",
            "zzz": "0.375 / sqrt(z) / z / z",
            FROM_VALUE: "0.5 / z",
        }
    ),
    "exp": Formula({"": "exp(z)", "z": "exp(z)", "zz": "exp(z)", "zzz": "exp(z)", FROM_VALUE: "z"}),
    "tanh": Formula(
        {
            "": "tanh(z)",
            "z": "4 * s1",
            "zz": "-8 * s1 * tanh(z)",
            "zzz": "16 * s3",
            FROM_VALUE: "1 - z * z",
        },
        _logistic("2 * z"),
    ),
    "sigmoid": Formula(
        {"": "logistic(z)", "z": "s1", "zz": "s2", "zzz": "s3", FROM_VALUE: "z * (1 - z)"},
        _logistic("z"),
    ),
    "softplus": Formula(
        {"": "larger(0, z) + log1p(decay(abs(z)))", "z": "logistic(z)", "zz": "s1", "zzz": "s2"},
        _logistic("z"),
    ),
    "silu": Formula(
        {
            "": "product(z, logistic(w))",
            "z": "s + product(w, s1)",
            "zz": "a * (2 * s1 + product(w, s2))",
            "zzz": "a * a * (3 * s2 + product(w, s3))",
        },
        _logistic("product(z, a)"),
        {"a": 1},
    ),
    "mish": Formula(
        {
            "": "product(z, t)",
            "z": "t + product(c, t1)",
            "zz": "2 * t1 + product(c, t2)",
            "zzz": "3 * t2 + product(c, t3)",
        },
        {
            "c": "smaller(21, z)",  # from here on t is 1
            "e": "exp(c)",
            "n": "e * (e + 2)",
            "t": "n / (n + 2)",  # tanh(softplus(z))
            "s": "e / (1 + e)",
            "t1": "4 * e * (1 + e) / (n + 2) / (n + 2)",
            "h": "1 - s - 2 * t * s",
            "t2": "t1 * h",
            "t3": "t2 * h - t1 * (s * (1 - s) * (1 + 2 * t) + 2 * t1 * s)",
        },
    ),
    "gelu": Formula(
        {
            "": "larger(0, z) - a * tail_polynomial(a) * decay_top(h) / divisor",
            "z": "below if z < 0 else 1 - below",
            "zz": "(2 - a * a) * density",
            "zzz": "(a if z > 0 else -a) * (a * a - 4) * density",
        },
        {
            "a": "smaller(40, abs(z))",  # from here on the decay is 0
            "h": "0.5 * a * a",
            "divisor": "decay_bottom(h) * tail_divisor_polynomial(a)",
            "density": "0.3989422804014327 * decay(h)",
            "gap": "tail_polynomial(a) - 0.3989422804014327 * a * tail_divisor_polynomial(a)",
            "below": "gap * decay_top(h) / divisor",
        },
    ),
    "gelu_tanh": Formula(
        {
            "": "product(z, logistic(w))",
            "z": "s + c * w1 * s1",
            "zz": "2 * w1 * s1 + c * g2",
            "zzz": "3 * g2 + c * (s3 * w1 * w1 * w1 + 3 * s2 * w1 * w2 + s1 * 6 * cubic)",
        },
        {
            "c": "smaller(30, larger(-30, z))",  # from here on s is 0 or 1
            "linear": "1.5957691216057308",  # 2 * sqrt(2 / pi)
            "cubic": "0.07135481627260025",  # 0.044715 times that
            **_logistic("c * (linear + cubic * c * c)"),
            "w1": "linear + 3 * cubic * c * c",
            "w2": "6 * cubic * c",
            "g2": "s2 * w1 * w1 + s1 * w2",
        },
    ),
    "hard_sigmoid": Formula(
        {
            "": "0 if w <= -b else smaller(1, w + b)",
            "z": "0 if w <= -b else 0 if w >= 1 - b else a if w == w else w",
        },
        {"w": "product(z, a) if z == z else z"},  # tested before b is added: the kinks are exact
        {"a": 1 / 6, "b": 0.5},
    ),
    "hard_swish": Formula(
        {
            "": "c * (smaller(6, c + 3) * 0.16666666666666666)",
            "z": "0 if z <= -3 else 1 if z >= 3 else (z + 1.5) * 0.3333333333333333",
            "zz": "0 if z <= -3 else 0 if z >= 3 else 0.3333333333333333 + 0 * z",
        },
        {"c": "larger(-3, z)"},
    ),
}


def _extremum(pick: str, x_wins: str, y_wins: str) -> Formula:
    tie = "0.5 if x == y else x + y"  # the sum is NaN
    return Formula(
        {
            "": f"{pick}(x, y) if x == x else x",
            "x": f"1 if {x_wins} else 0 if {y_wins} else {tie}",
            "y": f"1 if {y_wins} else 0 if {x_wins} else {tie}",
        }
    )


BINARIES = {
    "add": Formula({"": "x + y", "x": "1", "y": "1"}, takes_complex=True),
    "subtract": Formula({"": "x - y", "x": "1", "y": "-1"}, takes_complex=True),
    "multiply": Formula({"": "x * y", "x": "y", "y": "x", "xy": "1"}, takes_complex=True),
    "divide": Formula(
        {
            "": "x / y",
            "x": "1 / y",
            "y": "-(x / y) / y",
            "xy": "-1 / y / y",
            "yy": "2 * (x / y) / y / y",
            "xyy": "2 / y / y / y",
            "yyy": "-6 * (x / y) / y / y / y",
        },
        takes_complex=True,
    ),
    "maximum": _extremum("larger", "x > y", "x < y"),
    "minimum": _extremum("smaller", "x < y", "x > y"),
    "power": Formula(
        {
            "": "pow(x, y)",
            "x": "lowered(x, y, p, y)",
            "y": "product(l, p)",
            "xx": "product(p2, y * (y - 1))",
            "xy": "p1 * (1 + y * l)",
            "yy": "p * l * l",
            "xxx": "product(pow(x, y - 3), y * (y - 1) * (y - 2))",
            "xxy": "p2 * (2 * y - 1 + y * (y - 1) * l)",
            "xyy": "p1 * l * (2 + y * l)",
            "yyy": "p * l * l * l",
        },
        {
            "p": "pow(x, y)",
            "p1": "lowered(x, y, p, 1)",
            "p2": "pow(x, y - 2)",
            "l": "0 if x == 0 and y >= 0 else log(x)",  # as in PyTorch
        },
    ),
}

FORMULAS = UNARIES | BINARIES
