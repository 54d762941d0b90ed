"""Prints plans."""

from math import prod
from typing import Any, NamedTuple

from ._program import Program, outputs_of


class Names(dict[int, str]):
    def __missing__(self, slot: int) -> str:
        return f"temporary{slot - len(self)}"

    def listed(self, slots: list[int]) -> str:
        return ", ".join(self[slot] for slot in slots)


class Remark(NamedTuple):
    text: str
    kernel: None = None

    def lines(self, names: Names) -> list[str]:
        return [self.text]


class ProductSummary(NamedTuple):
    slots: list[int]  # of the result, then of each pair
    packed: list[int]  # the slots whose blocks go through scratch memory
    sizes: tuple[int, ...]  # batch, M, N and K, after folding
    block: tuple[int, ...]
    kernel: str
    tile: tuple[int, int] | None
    vector_bytes: int
    group: int  # terms in one lane of a vector
    wide: bool
    splits_sum: bool

    def lines(self, names: Names) -> list[str]:
        kernel = f"BLAS {self.kernel}"
        if self.tile:
            kernel = (
                f"{self.kernel} {self.tile[0]}x{self.tile[1]}, {self.vector_bytes}-byte vectors"
            )
        if self.group > 1:
            kernel += f", {self.group} terms in a lane"
        lines = [
            format_product(self.slots, names),
            f"  folded: {format_sizes(self.sizes)}",
            f"  blocks: {format_sizes(self.block)}",
            f"  kernel: {kernel}",
        ]
        if self.wide:
            shared = ", K shared among threads" if self.splits_sum else ""
            lines.append(f"  sum: blocks added in 64 bits{shared}")
        return lines + _packing(self.packed, names)


class SweepSummary(NamedTuple):
    inputs: list[int]
    outputs: list[int]
    packed: list[int]
    summed: list[int]
    uncached: list[int]
    sizes: tuple[int, ...]  # after merging, the outermost first
    block: tuple[int, ...]
    formulas: list[tuple[str, str]]  # names and derivatives
    vector_bytes: int
    kernel: str = "sweep"

    def lines(self, names: Names) -> list[str]:
        formulas = [f"{name}'{by}" if by else name for name, by in self.formulas]
        lines = [
            f"{names.listed(self.outputs)} = map_reduce({names.listed(self.inputs)})",
            f"  folded: {self.sizes}",
            f"  blocks: {self.block}",
            f"  kernel: {', '.join(formulas) or 'copy'}, {self.vector_bytes}-byte vectors",
        ]
        if self.summed:
            lines.append(f"  sum: {names.listed(self.summed)} in 64 bits")
        if self.uncached:
            lines.append(f"  written past the caches: {names.listed(self.uncached)}")
        return lines + _packing(self.packed, names)


def format_plan(plan: Any) -> str:
    names = Names(enumerate(plan.names))
    first_result = len(names) - len(plan.program.results)
    copies = [f"{names[slot]} (no strides express its reshape)" for slot in plan.reshaped] + [
        f"{names[first_result + index]} (its out overlaps an operand, or cannot be reshaped)"
        for index in plan.staged
    ]
    lines = [
        f"dtype: {plan.program.dtype}",
        f"operations: {plan.operations:.0f} flops",
        f"threads: {plan.threads}",
        f"scratch: {plan.scratch_bytes} bytes",
        f"copies: {', '.join(copies) or 'none'}",
    ]
    if plan.program.holds_intermediates:
        lines += _format_chain(plan.program, len(names))
    return "\n".join(lines + [line for step in plan.steps for line in step.lines(names)])


def _format_chain(program: Program, first_temporary: int) -> list[str]:
    views = [view for step in program.steps for view in outputs_of(step)]
    shapes = [view.shape for view in views if view.slot >= first_temporary]
    lines = []
    if program.order:
        terms = {operand: str(operand) for operand in range(len(program.order) + 1)}
        for product, (left, right) in enumerate(program.order, len(terms)):
            terms[product] = f"({terms.pop(left)} {terms.pop(right)})"
        lines.append(f"order: {terms.popitem()[1]}")
    largest = max(shapes, key=prod, default=None)
    size = "none" if largest is None else f"{largest}, {prod(largest)} elements"
    return [*lines, f"largest intermediate: {size}"]


def format_product(slots: list[int], names: Names) -> str:
    result, *factors = (names[slot] for slot in slots)
    terms = [f"contract({a}, {b})" for a, b in zip(factors[::2], factors[1::2], strict=True)]
    return f"{result} = {' + '.join(terms)}"


def format_sizes(sizes: tuple[int, ...]) -> str:
    return "batch={} M={} N={} K={}".format(*sizes)


def _packing(slots: list[int], names: Names) -> list[str]:
    return [f"  packed by block: {names.listed(slots)}"] if slots else []
