"""Translates the table of formulas into Cython expressions on vectors, at build time."""

import ast
import runpy
from collections.abc import Iterator
from typing import Any, NamedTuple

TABLE = runpy.run_path("phiblas/_formulas.py")
OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
COMPLEX_OPERATORS = {ast.Mult: "complex_product", ast.Div: "complex_quotient"}
COMPARISONS = {
    ast.Lt: "less({0}, {1})",
    ast.Gt: "less({1}, {0})",
    ast.LtE: "at_most({0}, {1})",
    ast.GtE: "at_most({1}, {0})",
    ast.Eq: "equal({0}, {1})",
}
RENAMED = {"abs": "absolute", "sqrt": "square_root", "pow": "power"}


class Kernel(NamedTuple):
    key: tuple[str, str, bool]  # name, derivative, complex
    sources: list[str]
    parameters: list[str]
    lines: list[str]  # the body of a function of the sources and the parameters


class Translator:
    def __init__(self, where: dict[str, str], is_complex: bool) -> None:
        self.where, self.is_complex = dict(where), is_complex
        self.lines: list[str] = []

    def text(self, source: str) -> str:
        return self.node(ast.parse(source, mode="eval").body)

    def node(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value):
                return f"{'complex_constant' if self.is_complex else 'splat'}({float(value)!r})"
            case ast.Name(name):
                if name in self.where:
                    definition = self.text(self.where.pop(name))
                    self.lines.append(f"cdef vec {name} = {definition}")
                return name
            case ast.UnaryOp(ast.USub(), operand):
                return f"(-{self.node(operand)})"
            case ast.BinOp(a, operator, b):
                if self.is_complex and type(operator) in COMPLEX_OPERATORS:
                    return f"{COMPLEX_OPERATORS[type(operator)]}({self.node(a)}, {self.node(b)})"
                return f"({self.node(a)} {OPERATORS[type(operator)]} {self.node(b)})"
            case ast.Compare(a, [operator], [b]):
                return COMPARISONS[type(operator)].format(self.node(a), self.node(b))
            case ast.BoolOp(ast.And(), tests):
                return f"({' & '.join(map(self.node, tests))})"
            case ast.IfExp(test, yes, no):
                return f"select({self.node(test)}, {self.node(yes)}, {self.node(no)})"
            case ast.Call(ast.Name(name), arguments):
                return f"{RENAMED.get(name, name)}({', '.join(map(self.node, arguments))})"
        raise SyntaxError(f"a formula cannot hold {ast.unparse(node)!r}")


def kernel(name: str, formula: Any, derivative: str, is_complex: bool) -> Kernel:
    expression = formula.derivatives[derivative]
    sources = ["z"] if name in TABLE["UNARIES"] else ["x", "y"]
    where = formula.where
    if derivative:
        expression, sources = f"weight * ({expression})", [*sources, "weight"]
    if sources[0] == "z" and derivative in ("", "z"):
        # A bias is added as z is loaded, which saves the commonest pair a pass.
        sources, where = ["unbiased", *sources[1:], "bias"], where | {"z": "unbiased + bias"}
    translator = Translator(where, is_complex)
    result = translator.text(expression)
    lines = [*translator.lines, f"return {result}"]
    return Kernel((name, derivative, is_complex), sources, list(formula.parameters), lines)


def formula_kernels() -> Iterator[Kernel]:
    yield Kernel(("conjugate", "", True), ["z"], [], ["return conjugate(z)"])
    for name, formula in TABLE["FORMULAS"].items():
        # The real kernels of a linear formula serve complex data too.
        linear = all(len(derivative) < 2 for derivative in formula.derivatives)
        for derivative, expression in formula.derivatives.items():
            if expression != "1":
                yield kernel(name, formula, derivative, is_complex=False)
                if formula.takes_complex and not linear:
                    yield kernel(name, formula, derivative, is_complex=True)
