"""Prints the CPU's plans."""

from typing import Any, NamedTuple


class StepSummary(NamedTuple):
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


def format_plan(plan: Any) -> str:
    first_result = len(plan.names) - len(plan.program.results)
    flops = plan.products * (8 if plan.program.dtype.kind == "c" else 2)
    copies = [f"{plan.names[slot]} (no strides express its reshape)" for slot in plan.reshaped] + [
        f"{plan.names[first_result + index]} (its out overlaps an operand)" for index in plan.staged
    ]
    lines = [
        f"dtype: {plan.program.dtype}",
        f"operations: {flops:.0f} flops",
        f"threads: {plan.threads}",
        f"scratch: {plan.scratch_bytes} bytes",
        f"copies: {', '.join(copies) or 'none'}",
    ]
    for step in plan.steps:
        lines += _format_step(step, plan.names)
    lines += [f"{plan.names[first_result + index]} has no terms" for index in plan.emptied]
    return "\n".join(lines)


def _format_step(step: StepSummary, names: tuple[str, ...]) -> list[str]:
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
    if step.packed:
        lines.append(f"  packed by block: {', '.join(names[slot] for slot in step.packed)}")
    if step.wide:
        shared = ", K shared among threads" if step.splits_sum else ""
        lines.append(f"  sum: blocks added in double precision{shared}")
    return lines


def _format_sizes(sizes: tuple[int, ...]) -> str:
    return "batch={} M={} N={} K={}".format(*sizes)
