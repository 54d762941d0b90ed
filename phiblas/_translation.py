"""Translates a formula into calls of primitives, which read alike in Cython and in CUDA.

The build reads this file on its own, so it imports nothing from the package.
"""

import ast

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPLEX_OPERATORS = {ast.Mult: "complex_product", ast.Div: "complex_quotient"}
_COMPARISONS = {
    ast.Lt: "less({0}, {1})",
    ast.Gt: "less({1}, {0})",
    ast.LtE: "at_most({0}, {1})",
    ast.GtE: "at_most({1}, {0})",
    ast.Eq: "equal({0}, {1})",
}
_RENAMED = {"abs": "absolute", "sqrt": "square_root", "pow": "power"}


class _Translator:
    def __init__(self, where: dict[str, str], is_complex: bool) -> None:
        self.where, self.is_complex = dict(where), is_complex
        self.definitions: dict[str, str] = {}  # each before its first use

    def text(self, source: str) -> str:
        return self.node(ast.parse(source, mode="eval").body)

    def node(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(int() | float() as value):
                return f"{'complex_constant' if self.is_complex else 'splat'}({float(value)!r})"
            case ast.Name(name):
                if name in self.where:
                    self.definitions[name] = self.text(self.where.pop(name))
                return name
            case ast.UnaryOp(ast.USub(), operand):
                return f"(-{self.node(operand)})"
            case ast.BinOp(a, operator, b):
                if self.is_complex and type(operator) in _COMPLEX_OPERATORS:
                    return f"{_COMPLEX_OPERATORS[type(operator)]}({self.node(a)}, {self.node(b)})"
                return f"({self.node(a)} {_OPERATORS[type(operator)]} {self.node(b)})"
            case ast.Compare(a, [operator], [b]):
                return _COMPARISONS[type(operator)].format(self.node(a), self.node(b))
            case ast.BoolOp(ast.And(), tests):
                return f"({' & '.join(map(self.node, tests))})"
            case ast.IfExp(test, yes, no):
                return f"select({self.node(test)}, {self.node(yes)}, {self.node(no)})"
            case ast.Call(ast.Name(name), arguments):
                return f"{_RENAMED.get(name, name)}({', '.join(map(self.node, arguments))})"
        raise SyntaxError(f"a formula cannot hold {ast.unparse(node)!r}")


def translate(
    expression: str, where: dict[str, str], is_complex: bool
) -> tuple[dict[str, str], str]:
    """The definitions that the expression needs, and its own text."""
    translator = _Translator(where, is_complex)
    return translator.definitions, translator.text(expression)
