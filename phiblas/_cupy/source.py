"""Writes the CUDA source of a kernel: its types, its arrays and its formulas."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files

from .._dtypes import is_floating, is_integer, real_counterpart
from .._formulas import FORMULAS, UNARIES
from .._program import Node
from .._translation import translate
from .work import Operand, Work

_TYPES = {
    "bool": "Bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float16": "Half",
    "bfloat16": "BFloat",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


@cache
def _read(*path: str) -> str:
    return files("phiblas").joinpath(*path).read_text()


def value_bytes(work: Work) -> int:
    return 4 if work.multiplies_bytes else max(work.dtype.itemsize, 4)


def _value_type(work: Work) -> str:
    if work.multiplies_bytes or work.dtype.kind == "b":
        return "int"
    # Only unsigned integers may wrap.
    return _TYPES[("u" if work.dtype.kind == "i" else "") + work.dtype.name]


def _describe(index: int, array: Operand, packed: bool) -> str:
    flags = {
        "packed": packed,
        "conjugated": array.conjugated,
        "scales": array.scales,
        "accumulates": array.accumulates,
        "keeps_real_part": array.keeps_real_part,
        "saturates": array.dtype.kind in "iu" and array.dtype != array.unrounded,
        "checked": array.checked,
    }
    return (
        f"template <> struct Array<{index}> {{ using Type = {_TYPES[array.dtype.name]}; "
        f"using Scaled = {_TYPES[array.unrounded.name]}; static constexpr bool "
        + ", ".join(f"{name} = {int(value)}" for name, value in flags.items())
        + "; };"
    )


def _node_text(node: Node, first_parameter: int, is_complex: bool) -> str:
    """A block that returns the node's value."""
    sources = [f"r{source}" for source in node.sources]
    if node.function == "conjugate":
        return f"return conjugate({sources[0]});"
    formula = FORMULAS[node.function]
    names = ["z"] if node.function in UNARIES else ["x", "y"]
    expression = formula.derivatives[node.derivative]
    if node.derivative:
        names.append("weight")
        expression = f"({expression}) * weight"
    lines = [f"Value {name} = {source};" for name, source in zip(names, sources, strict=True)]
    lines += [
        f"Part {name} = given.parameters[{place}];"
        for place, name in enumerate(formula.parameters, first_parameter)
    ]
    definitions, text = translate(expression, formula.where, is_complex and not formula.is_linear)
    lines += [f"Value {name} = {definition};" for name, definition in definitions.items()]
    return " ".join([*lines, f"return {text};"])


def _evaluation(work: Work, written: int) -> Iterator[str]:
    yield (
        "template <class Written> void evaluate(const Arguments& given, const Value* inputs, "
        "Written& written, int lane, Value& sum) {"
    )
    inputs = len(work.inputs)
    if work.formula is None:
        for a in range(0, inputs, 2):
            yield f"sum = multiply_add(inputs[{a}], inputs[{a + 1}], sum);"
    else:
        yield from (f"Value r{index} = inputs[{index}];" for index in range(inputs))
        parameters = 0
        for register, node in enumerate(work.formula.nodes, inputs):
            text = _node_text(node, parameters, work.dtype.kind == "c")
            yield f"Value r{register} = [&]() -> Value {{ {text} }}();"
            parameters += len(node.parameters)
        for index, register in enumerate(work.formula.registers):
            target = f"written[{index}][lane] =" if index < written else "sum = sum +"
            yield f"{target} r{register};"
    yield "}"


def parameters_of(work: Work) -> list[float]:
    """They are arguments, so that a new value compiles nothing."""
    nodes = work.formula.nodes if work.formula else ()
    return [value for node in nodes for value in node.parameters] or [0.0]


def kernel_source(
    kernel: str,
    work: Work,
    constants: Mapping[str, int],
    fixed: Mapping[str, int],
    packed: tuple[bool, ...],
    *,
    wide_sums: bool,
    wide_index: bool,
) -> str:
    """`fixed` has the fields of the geometry that the compiler may take as constants."""
    constants = {**constants, "ARRAYS": len(work.arrays), "PARAMETERS": len(parameters_of(work))}
    constants["SIGNED"] = work.dtype.kind == "i"
    value, total = _value_type(work), _TYPES[work.total_dtype.name]
    if not wide_sums or (is_integer(work.dtype) and value != "int"):
        total = value
    index = "long long" if wide_index else "int"
    lines = [
        _read("_cupy", "numbers.cu"),
        f"using Value = {value}; using Total = {total};",
        f"using Index = {index}; using Unsigned = unsigned {index};",
        *(f"constexpr int {name} = {int(number)};" for name, number in constants.items()),
        "#define FIX_GEOMETRY " + " ".join(f"g.{name} = {at};" for name, at in fixed.items()),
        "template <int> struct Array;",
        *(_describe(i, array, packed[i]) for i, array in enumerate(work.arrays)),
        _read("_cupy", "arrays.cu"),
    ]
    if work.formula and work.formula.nodes and is_floating(work.dtype):
        part = _TYPES[real_counterpart(work.dtype).name]
        fitted = json.loads(_read("_coefficients.json"))[part]
        lines += [
            f"using Part = {part};",
            *(f"#define {n.upper()} {str(fitted[n])[1:-1]}" for n in ("tail", "tail_divisor")),
            _read("_cupy", "functions.cu"),
        ]
    if kernel == "sweep":
        lines += _evaluation(work, constants["WRITTEN"])
    return "\n".join([*lines, _read("_cupy", f"{kernel}.cu")])
