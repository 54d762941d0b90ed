"""Fit the approximations in src_pyx/functions.pxi, and write phiblas/_coefficients.json."""

import json
from collections.abc import Callable
from pathlib import Path

import mpmath as mp

type Function = Callable[[mp.mpf], mp.mpf]
POINTS, ROUNDS = 160, 25
mp.mp.dps = 60


def fit(
    function: Function, weight: Function, span: tuple[float, float], degree: int, divisor: int = 0
) -> tuple[list[float], list[float], float]:
    """A nearly minimax P / Q with Q(0) = 1, by Lawson's reweighted least squares.

    Return the coefficients of both from the constant up, and the largest weighted error.
    """
    low, high = span
    xs = [low + (high - low) * mp.sin(mp.pi / 2 * (i + 0.5) / POINTS) ** 2 for i in range(POINTS)]
    targets, weights = [function(x) for x in xs], [weight(x) for x in xs]
    emphasis, q, fits = [mp.mpf(1)] * POINTS, [mp.mpf(1)], []
    for _ in range(ROUNDS):
        scales = [
            w * mp.sqrt(e) / mp.polyval(q[::-1], x)
            for x, w, e in zip(xs, weights, emphasis, strict=True)
        ]
        rows = [
            [s * x**i for i in range(degree + 1)] + [-s * t * x**i for i in range(1, divisor + 1)]
            for x, t, s in zip(xs, targets, scales, strict=True)
        ]
        wanted = [s * t for s, t in zip(scales, targets, strict=True)]
        solution = list(mp.qr_solve(mp.matrix(rows), mp.matrix(wanted))[0])
        p, q = solution[: degree + 1], [mp.mpf(1), *solution[degree + 1 :]]
        errors = [
            abs(w * (mp.polyval(p[::-1], x) / mp.polyval(q[::-1], x) - t))
            for x, t, w in zip(xs, targets, weights, strict=True)
        ]
        fits.append((max(errors), p, q))
        emphasis = [
            e * error / max(errors) + 1e-12 for e, error in zip(emphasis, errors, strict=True)
        ]
    error, p, q = min(fits)
    return [float(c) for c in p], [float(c) for c in q], float(error)


def normal_tail(a: mp.mpf) -> mp.mpf:
    return mp.exp(a * a / 2) * mp.erfc(a / mp.sqrt(2)) / 2


def fit_all(single: bool) -> dict[str, list[float]]:
    # Far out, the tail needs only the relative accuracy that a decaying value is promised.
    slack, reach = (1 / 200, 14.5) if single else (1 / 3000, 39)
    fits = {
        # expm1(r) = r + r * r * P(r)
        "exp": fit(
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: abs(r**2 / mp.expm1(r)),
            (-0.3466, 0.3466),
            4 if single else 9,
        ),
        # r * coth(r / 2) = 2 + u * P(u), with u = r * r
        "coth": fit(
            lambda u: (mp.sqrt(u) * mp.coth(mp.sqrt(u) / 2) - 2) / u,
            lambda u: u / 2,
            (0, 0.3466**2),
            1 if single else 4,
        ),
        # 2 * atanh(s) = 2 * s + s * u * P(u), with u = s * s
        "atanh": fit(
            lambda u: (2 * mp.atanh(mp.sqrt(u)) / mp.sqrt(u) - 2) / u,
            lambda u: u / 2,
            (0, 0.062**2),
            1 if single else 4,
        ),
        # log1p(a) = s * P(s * s), with s = a / (2 + a)
        "log": fit(
            lambda u: 2 * mp.atanh(mp.sqrt(u)) / mp.sqrt(u),
            lambda u: mp.mpf(0.5),
            (0, 1 / 9),
            4 if single else 10,
        ),
        "tail": fit(
            normal_tail,
            lambda a: max((1 + a) * mp.exp(-a * a / 2), slack / normal_tail(a)),
            (0, reach),
            *((3, 4) if single else (8, 9)),
        ),
    }
    for name, (_, _, error) in fits.items():
        print(f"{name} in {'float' if single else 'double'}: error {error:.1e}")
    found = {name: p for name, (p, _, _) in fits.items()}
    return found | {"coth": [2.0, *found["coth"]], "tail_divisor": fits["tail"][1]}


if __name__ == "__main__":
    coefficients = {"float": fit_all(single=True), "double": fit_all(single=False)}
    path = Path(__file__).parents[1] / "phiblas" / "_coefficients.json"
    path.write_text(json.dumps(coefficients, indent=1) + "\n")
