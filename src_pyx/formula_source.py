"""Translates the table of formulas into Cython expressions on vectors, at build time."""

import re
import runpy
from collections.abc import Iterator
from typing import Any, NamedTuple

TABLE = runpy.run_path("phiblas/_formulas.py")
translate = runpy.run_path("phiblas/_translation.py")["translate"]


class Kernel(NamedTuple):
    key: tuple[str, str, bool]  # name, derivative, complex
    sources: list[str]
    parameters: list[str]
    lines: list[str]  # the body of a function of the sources and the parameters
    takes_log: bool = False  # and before them of `base`, the logarithm of x


def kernel(name: str, formula: Any, derivative: str, is_complex: bool) -> Kernel:
    """Of both slopes, it returns the first and sets `second[0]`."""
    expressions = [formula.derivatives[each] for each in derivative.split(",")]
    sources = ["z"] if name in TABLE["UNARIES"] else ["x", "y"]
    where = formula.where
    if derivative:
        expressions, sources = [f"weight * ({each})" for each in expressions], [*sources, "weight"]
    if sources[0] == "z" and derivative in ("", "z"):
        # A bias is added as z is loaded, which saves the commonest pair a pass.
        sources, where = ["unbiased", *sources[1:], "bias"], where | {"z": "unbiased + bias"}
    translated = [translate(expression, where, is_complex) for expression in expressions]
    definitions = {key: text for own, _ in translated for key, text in own.items()}
    lines = [f"cdef vec {key} = {text}" for key, text in definitions.items()]
    lines += [*(f"second[0] = {text}" for _, text in translated[1:]), f"return {translated[0][1]}"]
    based = [re.sub(r"\b(power|lowered|log)\(x\b", r"\1(base, x", line) for line in lines]
    key = (name, derivative, is_complex)
    return Kernel(key, sources, list(formula.parameters), based, based != lines)


def formula_kernels() -> Iterator[Kernel]:
    yield Kernel(("conjugate", "", True), ["z"], [], ["return conjugate(z)"])
    yield kernel("power", TABLE["FORMULAS"]["power"], TABLE["BOTH_SLOPES"], is_complex=False)
    for name, formula in TABLE["FORMULAS"].items():
        for derivative, expression in formula.derivatives.items():
            if expression != "1":
                yield kernel(name, formula, derivative, is_complex=False)
                if formula.takes_complex and not formula.is_linear:
                    yield kernel(name, formula, derivative, is_complex=True)
