"""A program as the one primitive of an autodiff framework: its derivatives and its batches."""

from functools import lru_cache

from ._dtypes import is_floating, promote
from ._native.dispatch import prepare
from ._program import Program, Result, View, depending_on, inputs_of, replace_views, unused_label
from ._pull_back import pull_back

type Flags = tuple[bool, ...]


class Computation:
    def __init__(
        self, program: Program, operands: tuple[Result | None, ...], kept: tuple[int, ...] = ()
    ) -> None:
        """`operands` has their shapes and dtypes. `kept` are results that its gradient reads."""
        self.program, self.operands, self.kept = program, operands, kept
        self.run = prepare(program, len(operands))


@lru_cache(maxsize=512)
def backward(forward: Computation, needs: Flags, given: Flags, as_in_pytorch: bool) -> Computation:
    """From the operands, the results' cotangents and the kept results, to the gradients."""
    results = forward.program.results
    gradients = [
        Result(operand.shape, promote(operand.dtype))
        if need and operand and is_floating(operand.dtype)
        else None
        for operand, need in zip(forward.operands, needs, strict=True)
    ]
    program = pull_back(
        forward.program, gradients, given, kept=forward.kept, as_in_pytorch=as_in_pytorch
    )
    return Computation(program, (*forward.operands, *results, *[results[i] for i in forward.kept]))


@lru_cache(maxsize=512)
def read_by_backward(forward: Computation, needs: Flags) -> Flags:
    """Which operands must be saved."""
    try:
        gradient = backward(forward, needs, (True,) * len(forward.program.results), True)
    except NotImplementedError:  # only taking that gradient may raise
        return (True,) * len(needs)
    slots = {view.slot for step in gradient.program.steps for view in inputs_of(step)}
    return tuple([slot in slots for slot in range(len(needs))])


@lru_cache(maxsize=512)
def tangents(forward: Computation, given: Flags) -> Computation:
    """From the operands, a None for each result and the operands' tangents, to a None for each
    operand and the results' tangents. The gradient is linear, and this is its own gradient."""
    every = (True,) * len(forward.program.results)
    gradient = backward(Computation(forward.program, forward.operands), given, every, True)
    return backward(gradient, (False,) * len(given) + every, given, True)


@lru_cache(maxsize=512)
def batched(single: Computation, mapped: Flags, size: int) -> tuple[Computation, Flags]:
    """With one more leading axis on the mapped operands; and which results then have it."""
    program, label = single.program, unused_label(single.program.steps)
    slots = depending_on(program.steps, {slot for slot, own in enumerate(mapped) if own})

    def lifted(view: View) -> View:
        length = size if view.slot in slots else 1
        return view._replace(shape=(length, *view.shape), labels=(label, *view.labels))

    arrays = tuple(
        array._replace(shape=(size, *array.shape)) if array and slot in slots else array
        for slot, array in enumerate(single.operands + program.results)
    )
    steps = tuple([replace_views(step, lifted) for step in program.steps])
    program = program._replace(results=arrays[len(mapped) :], steps=steps)
    are_batched = tuple([slot in slots for slot in range(len(mapped), len(arrays))])
    return Computation(program, arrays[: len(mapped)], single.kept), are_batched
