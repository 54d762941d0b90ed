"""What an operation hands to a back end: a list of steps on arrays whose axes carry labels."""

from typing import Any, NamedTuple

import numpy as np

Array = Any  # of any back end; operations read only its shape and dtype
DType = np.dtype[Any]
Shape = tuple[int, ...]


class Call(NamedTuple):
    """A call's arrays and scalars; an absent array is None.

    A program is reused for other calls. It may depend on the types of alpha and beta and on
    whether beta is zero, but not otherwise on their values.
    """

    operand_names: tuple[str, ...]
    operands: tuple[Array | None, ...]
    conjugated: tuple[bool, ...]
    result_names: tuple[str, ...]
    out_names: tuple[str, ...]
    outs: tuple[Array | None, ...]
    alpha: complex
    beta: complex


class View(NamedTuple):
    """An array reshaped to `shape`, with a label for each axis.

    Axes with the same label have the same length, or length 1, which broadcasts. A slot has
    the same shape in all of its views.
    """

    slot: int  # counts over the call's operands, then the program's results
    shape: Shape
    labels: tuple[int, ...]
    conjugated: bool  # only of an operand
    real_part: bool  # of an operand: read only that; of a result: keep only that


class Contract(NamedTuple):
    """out = alpha * (the sum of a * b over the pairs, and over the labels that out lacks).

    If the call gave an `out` for this result, beta times its contents is added. All pairs have
    the same labels, and with no pairs the sum is zero.
    """

    out: View
    pairs: tuple[tuple[View, View], ...]
    conjugates_alpha: bool


class Result(NamedTuple):
    shape: Shape
    dtype: DType


class Program(NamedTuple):
    """Each result is written by one step. Steps read only operands, so they may interleave."""

    dtype: DType  # of the arithmetic
    results: tuple[Result | None, ...]  # None if not needed
    steps: tuple[Contract, ...]
