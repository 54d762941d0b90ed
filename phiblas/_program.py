"""What an operation hands to a back end: a list of steps on arrays whose axes carry labels."""

from collections.abc import Callable, Sequence, Set
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

type Array = Any  # of any back end; operations read only its shape and dtype
type DType = np.dtype[Any]
type Shape = tuple[int, ...]


class Call(NamedTuple):
    """A call's arrays and scalars; an absent array is None.

    A program is reused for other calls. It may depend on the types of alpha and beta, on whether
    beta is zero and on whether an int is 1, but not otherwise on their values.
    """

    operand_names: tuple[str, ...]
    operands: tuple[Array | None, ...]
    dtypes: tuple[DType | None, ...]  # in promotion: a Python number may be held in a wider one
    conjugated: tuple[bool, ...]
    result_names: tuple[str, ...]
    out_names: tuple[str, ...]
    outs: tuple[Array | None, ...]
    alpha: complex
    beta: complex


class View(NamedTuple):
    """An array reshaped to `shape`, with a label for each axis.

    Axes with the same label have the same length, or length 1, which broadcasts. A slot has
    the same shape in all of its views. A label that is repeated picks the diagonal, and a result
    is zero off it.
    """

    slot: int  # counts over the call's operands, then the program's results and temporaries
    shape: Shape
    labels: tuple[int, ...]
    conjugated: bool  # only of what is read
    real_part: bool  # of an operand: read only that; of a result: keep only that


class Contract(NamedTuple):
    """out = alpha * (the sum of a * b over the pairs, and over the labels that out lacks).

    If the call gave an `out` for this result, beta times its contents is added. All pairs have
    the same labels, and with no pairs the sum is zero. Products of two 8-bit integers are summed
    exactly, whatever the program's dtype.
    """

    out: View
    pairs: tuple[tuple[View, View], ...]
    conjugates_alpha: bool


class Node(NamedTuple):
    """A formula of _formulas.py, or "conjugate", applied to earlier registers.

    A derivative has one more source, last, which it is multiplied by.
    """

    function: str
    parameters: tuple[float, ...]
    derivative: str
    sources: tuple[int, ...]


class MapReduce(NamedTuple):
    """Evaluates the nodes at each point of all labels, and sums each output over those it lacks.

    The registers are the inputs, then the nodes. As in a Contract, beta applies to a given `out`.
    There are at most 13 arrays and 96 registers.
    """

    inputs: tuple[View, ...]  # never conjugated
    nodes: tuple[Node, ...]
    outputs: tuple[tuple[View, int], ...]  # each with its register


type Step = Contract | MapReduce


class Layout(NamedTuple):
    """How a back end with strided memory holds a slot, in the shape of its views."""

    dtype: DType
    strides: tuple[int, ...]
    aligned: bool
    accumulates: bool  # a result to which beta applies
    shared: bool  # a result that is also an operand, element for element
    checked: bool  # as in its Result


class Result(NamedTuple):
    """Values are rounded to `dtype` once, half to even. Integers saturate, and take NaN as 0."""

    shape: Shape
    dtype: DType
    checked: bool = False  # a value that would saturate raises OverflowError


class Window(NamedTuple):
    """A slot that is a part of another: every `step`-th entry along `axis`, from `start` on."""

    slot: int  # it counts among the temporaries, and its views have the base's rank
    base: View
    axis: int
    start: int
    step: int


class Program(NamedTuple):
    """Each element of a result or temporary is written by one step, before any step reads it.

    Only a program that `scans` has windows, reads a result, or writes an element again.
    """

    dtype: DType  # of the arithmetic and the temporaries; integers wrap, and bool is logical
    results: tuple[Result | None, ...]  # None if not needed
    steps: tuple[Step, ...]
    temporaries: int = 0
    by_ufunc: bool = False  # the one step is a binary on integers, with the rules of NumPy's
    reshapes: tuple[str, ...] = ()  # the options that ask for a reshape through strides
    holds_intermediates: bool = False  # whole temporaries are within the limit on memory
    order: tuple[
        tuple[int, int], ...
    ] = ()  # a chain's pairs: operands, then products, count from 0
    scans: bool = False  # it runs along an axis, in order
    windows: tuple[Window, ...] = ()


def extents_of(view: View) -> dict[int, int]:
    """The sizes of the axes that do not broadcast, by label."""
    return {label: size for label, size in zip(view.labels, view.shape, strict=True) if size != 1}


def is_diagonal(view: View) -> bool:
    return len(set(view.labels)) < len(view.labels) and (
        len(extents_of(view)) < len(view.shape) - view.shape.count(1)
    )


def views_of(step: Step) -> list[View]:
    """What a step writes, then what it reads."""
    if isinstance(step, Contract):
        return [step.out, *[view for pair in step.pairs for view in pair]]
    return [*[view for view, _ in step.outputs], *step.inputs]


def outputs_of(step: Step) -> list[View]:
    return [step.out] if isinstance(step, Contract) else [view for view, _ in step.outputs]


def inputs_of(step: Step) -> list[View]:
    if isinstance(step, Contract):
        return [view for pair in step.pairs for view in pair]
    return list(step.inputs)


def has_no_terms(step: Step) -> bool:
    """Whether its outputs are empty sums, or themselves empty."""
    if isinstance(step, Contract) and not step.pairs:
        return True
    return any([0 in view.shape for view in views_of(step)])


def dtypes_of(call: Call) -> dict[int, DType]:
    """Of the operands that are given, by slot."""
    return {slot: dtype for slot, dtype in enumerate(call.dtypes) if dtype is not None}


def overflow(dtype: DType) -> OverflowError:
    advice = "; pass out_dtype=np.int64 for larger ones" * (dtype.itemsize < 8)
    return OverflowError(f"a sum does not fit in {dtype}{advice}")


def replace_views(step: Step, change: Callable[[View], View]) -> Step:
    if isinstance(step, Contract):
        pairs = tuple([(change(a), change(b)) for a, b in step.pairs])
        return step._replace(out=change(step.out), pairs=pairs)
    outputs = tuple([(change(view), register) for view, register in step.outputs])
    return step._replace(inputs=tuple(map(change, step.inputs)), outputs=outputs)


def needed_for(steps: Sequence[Step], slots: Set[int]) -> list[Step]:
    """The steps that these slots depend on, with only the outputs that they do."""
    live, kept = set(slots), []
    for step in reversed(steps):
        wanted = [out.slot in live for out in outputs_of(step)]
        if any(wanted):
            if isinstance(step, MapReduce) and not all(wanted):
                step = keep_outputs(step, list(compress(step.outputs, wanted)))
            kept.append(step)
            live.update([view.slot for view in inputs_of(step)])
    return kept[::-1]


def depending_on(steps: Sequence[Step], slots: Set[int]) -> set[int]:
    """These slots, and all that the steps compute from them."""
    reached = set(slots)
    for step in steps:
        if any(view.slot in reached for view in inputs_of(step)):
            reached.update([view.slot for view in outputs_of(step)])
    return reached


def unused_label(steps: Sequence[Step]) -> int:
    """Higher than any that the steps have."""
    return 1 + max([0, *[a for step in steps for view in views_of(step) for a in view.labels]])


def keep_outputs(step: MapReduce, outputs: Sequence[tuple[View, int]]) -> MapReduce:
    """The step with only these outputs, and only the inputs and nodes that they need."""
    first_node = len(step.inputs)
    live = {register for _, register in outputs}
    for register in reversed(range(first_node, first_node + len(step.nodes))):
        if register in live:
            live.update(step.nodes[register - first_node].sources)
    renamed = {register: place for place, register in enumerate(sorted(live))}
    nodes = [step.nodes[register - first_node] for register in renamed if register >= first_node]
    return MapReduce(
        tuple([step.inputs[register] for register in renamed if register < first_node]),
        tuple([Node(*node[:3], tuple([renamed[old] for old in node.sources])) for node in nodes]),
        tuple([(view, renamed[register]) for view, register in outputs]),
    )
