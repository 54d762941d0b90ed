"""Collects a call's results: their dtypes, their `out` arrays and their views."""

from collections.abc import Sequence
from typing import NamedTuple

from ._dtypes import (
    check_dtype,
    is_floating,
    is_integer,
    promote,
    real_counterpart,
    widened,
)
from ._program import Call, DType, Program, Result, Shape, Step, View, views_of


class Labelling(NamedTuple):
    """An array's shape; the shape that it is read in; and those axes' labels."""

    shape: Shape
    view_shape: Shape
    labels: tuple[int, ...]


def wrong_shape(name: str, shape: Shape, expected: Shape, owner: str) -> ValueError:
    return ValueError(f"{name} has shape {shape}; expected {expected}, the shape of {owner}")


def check_cast(
    natural: DType, wanted: DType, name: str, *, is_complex: bool, saturates: bool = False
) -> None:
    """Refuse a result's dtype if it would lose more than the last digits."""
    check_dtype(wanted, name)
    if is_complex and wanted.kind != "c":
        raise TypeError(
            f"{name} has dtype {wanted}, which would drop the result's imaginary part; "
            "expected a complex dtype"
        )
    narrows = is_floating(natural) or wanted.itemsize < natural.itemsize or wanted.kind == "b"
    rounds = saturates and wanted.kind != "b"
    if is_integer(wanted) and promote(wanted) != natural and narrows and not rounds:
        raise TypeError(f"{name} has dtype {wanted}; expected one that holds {natural}")


class Results:
    def __init__(self, call: Call, working: DType, needs: Sequence[bool] | None = None) -> None:
        if call.beta and all(out is None for out in call.outs):
            raise ValueError(f"beta is {call.beta} with no out to scale; expected beta=0 or an out")
        self.call, self.needs = call, needs
        self.working = working  # a wider result widens it
        self.results: list[Result | None] = [None] * len(call.outs)

    def add(
        self,
        index: int,
        labelling: Labelling,
        natural: DType,
        is_real: bool,
        out_dtype: DType | None = None,
        *,
        quantises: bool = False,
    ) -> View:
        """`natural` is its dtype unless an `out` or `out_dtype` says otherwise."""
        out, dtype = self.call.outs[index], out_dtype
        if out_dtype is not None:
            check_cast(natural, out_dtype, "out_dtype", is_complex=not is_real, saturates=quantises)
        if out is not None:
            name, dtype = self.call.out_names[index], out.dtype
            is_complex = not is_real or (type(self.call.beta) is complex and self.call.beta != 0)
            check_cast(natural, dtype, name, is_complex=is_complex, saturates=quantises)
            if out_dtype is not None and promote(dtype) != promote(out_dtype):
                raise TypeError(
                    f"out has dtype {dtype} but out_dtype is {out_dtype}; expected the same"
                )
            if out.shape != labelling.shape:
                raise wrong_shape(name, out.shape, labelling.shape, "the result")
        saturates = quantises and dtype is not None
        dtype = natural if dtype is None else dtype
        self.working = widened(self.working, dtype, saturates=saturates)
        checked = is_integer(dtype) and promote(dtype) != self.working and not saturates
        self.results[index] = Result(labelling.shape, dtype, checked)
        slot = len(self.call.operands) + index
        return View(slot, labelling.view_shape, labelling.labels, False, is_real)

    def add_gradient(
        self, index: int, labelling: Labelling, dtype: DType, is_real: bool
    ) -> View | None:
        """None if it is not needed, or if `dtype`, its operand's, is that of a constant."""
        if (self.needs and not self.needs[index]) or not is_floating(dtype):
            return None
        return self.add(index, labelling, promote(dtype), is_real)

    def temporaries_in(self, steps: Sequence[Step]) -> int:
        first = len(self.call.operands) + len(self.results)
        return max([0] + [view.slot + 1 - first for step in steps for view in views_of(step)])

    def program(
        self, steps: Sequence[Step], temporaries: int = 0, *, is_real: bool = False
    ) -> Program:
        """Real formulas work on real numbers, whatever the arrays that they write hold."""
        working = real_counterpart(self.working) if is_real else self.working
        return Program(working, tuple(self.results), tuple(steps), temporaries)
