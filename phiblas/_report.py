"""Prints the CPU's plans."""

from typing import Any, NamedTuple


class ProductSummary(NamedTuple):
    slots: list[int]  # of the result, then of each pair
    packed: list[int]  # the slots whose blocks go through scratch memory
    sizes: tuple[int, ...]  # batch, M, N and K, after folding
    block: tuple[int, ...]
    kernel: str
    tile: tuple[int, int] | None
    vector_bytes: int
    wide: bool
    splits_sum: bool
    cycles: float


class SweepSummary(NamedTuple):
    inputs: list[int]
    outputs: list[int]
    packed: list[int]
    summed: list[int]
    sizes: tuple[int, ...]  # after merging, the outermost first
    block: tuple[int, ...]
    formulas: list[tuple[str, str]]  # names and derivatives
    vector_bytes: int
    cycles: float
    kernel: str = "sweep"


class _Names(dict[int, str]):
    def __missing__(self, slot: int) -> str:
        return f"temporary{slot - len(self)}"


def format_plan(plan: Any) -> str:
    names = _Names(enumerate(plan.names))
    first_result = len(names) - len(plan.program.results)
    copies = [f"{names[slot]} (no strides express its reshape)" for slot in plan.reshaped] + [
        f"{names[first_result + index]} (its out overlaps an operand, or cannot be reshaped)"
        for index in plan.staged
    ]
    lines = [
        f"dtype: {plan.program.dtype}",
        f"operations: {plan.runner.operations:.0f} flops",
        f"threads: {plan.threads}",
        f"scratch: {plan.scratch_bytes} bytes",
        f"copies: {', '.join(copies) or 'none'}",
    ]
    if plan.program.temporaries:
        lines.append(f"slices: {plan.runner.count}, of which the first is shown")
    for step in plan.steps:
        is_sweep = isinstance(step, SweepSummary)
        lines += _format_sweep(step, names) if is_sweep else _format_product(step, names)
        if step.packed:
            lines.append(f"  packed by block: {', '.join(names[slot] for slot in step.packed)}")
    return "\n".join(lines)


def _format_sweep(step: SweepSummary, names: _Names) -> list[str]:
    inputs, outputs = (", ".join(names[slot] for slot in slots) for slots in step[:2])
    formulas = [f"{name}'{by}" if by else name for name, by in step.formulas]
    lines = [
        f"{outputs} = map_reduce({inputs})",
        f"  folded: {step.sizes}",
        f"  blocks: {step.block}",
        f"  kernel: {', '.join(formulas) or 'copy'}, {step.vector_bytes}-byte vectors",
    ]
    if step.summed:
        lines.append(f"  sum: {', '.join(names[slot] for slot in step.summed)} in double precision")
    return lines


def _format_product(step: ProductSummary, names: _Names) -> list[str]:
    result, *factors = (names[slot] for slot in step.slots)
    terms = [f"contract({a}, {b})" for a, b in zip(factors[::2], factors[1::2], strict=True)]
    kernel = f"BLAS {step.kernel}"
    if step.tile:
        kernel = f"{step.kernel} {step.tile[0]}x{step.tile[1]}, {step.vector_bytes}-byte vectors"
    lines = [
        f"{result} = {' + '.join(terms)}",
        f"  folded: {_format_sizes(step.sizes)}",
        f"  blocks: {_format_sizes(step.block)}",
        f"  kernel: {kernel}",
    ]
    if step.wide:
        shared = ", K shared among threads" if step.splits_sum else ""
        lines.append(f"  sum: blocks added in double precision{shared}")
    return lines


def _format_sizes(sizes: tuple[int, ...]) -> str:
    return "batch={} M={} N={} K={}".format(*sizes)
