"""Makes the program for a labelled product of two arrays, or for one of its derivatives."""

from functools import lru_cache
from typing import NamedTuple

from ._derivatives import ARGUMENTS, FORMULAS, OUT, PRODUCT, Formula, Term
from ._dtypes import (
    check_operand_dtype,
    check_product_dtypes,
    check_result_dtype,
    check_same_dtype,
    is_floating,
    promote,
)
from ._program import Call, Contract, DType, Program, Result, Shape, View


class Labelling(NamedTuple):
    """The shape of x, y or their product; the shape that it is read in; and those axes' labels."""

    shape: Shape
    view_shape: Shape
    labels: tuple[int, ...]


class _Sum(NamedTuple):
    result: int
    dtype: DType
    real_part: bool
    terms: tuple[Term, ...]


class _Outline(NamedTuple):
    """All of a program that does not depend on shapes."""

    dtype: DType
    real_parts: tuple[bool, ...]  # of the operands
    sums: tuple[_Sum, ...]


def product_program(
    call: Call,
    labellings: tuple[Labelling, Labelling, Labelling],
    needs: tuple[bool, ...] | None,
    out_dtype: DType | None,
) -> Program:
    """The number of the call's operands tells the order of the derivative."""
    formula = FORMULAS[len(call.operands)]
    outline = _outline(
        tuple([None if operand is None else operand.dtype for operand in call.operands]),
        tuple([None if out is None else out.dtype for out in call.outs]),
        call.out_names,
        needs,
        out_dtype,
        type(call.alpha) is complex,
        type(call.beta) is complex and call.beta != 0,
    )
    if call.beta and all(out is None for out in call.outs):
        raise ValueError(f"beta is {call.beta} with no out to scale; expected beta=0 or an out")
    for name, operand, role in zip(call.operand_names, call.operands, formula.roles, strict=True):
        if operand is not None and operand.shape != labellings[role].shape:
            owner = "the product" if role == OUT else call.operand_names[role]
            raise wrong_shape(name, operand.shape, labellings[role].shape, owner)

    def view(slot: int, flip: bool) -> View:
        _, shape, labels = labellings[formula.roles[slot]]
        return View(slot, shape, labels, call.conjugated[slot] ^ flip, outline.real_parts[slot])

    results: list[Result | None] = [None] * len(call.outs)
    steps = []
    for index, dtype, real_part, terms in outline.sums:
        shape, view_shape, labels = labellings[formula.result_roles[index]]
        out = call.outs[index]
        if out is not None and out.shape != shape:
            raise wrong_shape(call.out_names[index], out.shape, shape, "the result")
        results[index] = Result(shape, dtype)
        steps.append(
            Contract(
                View(len(call.operands) + index, view_shape, labels, False, real_part),
                tuple([(view(*a), view(*b)) for (a, b), _ in terms]),
                formula.results[index][0].conjugates_alpha,
            )
        )
    return Program(outline.dtype, tuple(results), tuple(steps))


def wrong_shape(name: str, shape: Shape, expected: Shape, owner: str) -> ValueError:
    return ValueError(f"{name} has shape {shape}; expected {expected}, the shape of {owner}")


@lru_cache(maxsize=256)
def _outline(
    given: tuple[DType | None, ...],
    outs: tuple[DType | None, ...],
    out_names: tuple[str, ...],
    needs: tuple[bool, ...] | None,
    out_dtype: DType | None,
    complex_alpha: bool,
    complex_beta: bool,
) -> _Outline:
    formula = FORMULAS[len(given)]
    dtypes: list[DType] = []
    for name, dtype, role in zip(ARGUMENTS[-1], given, formula.roles, strict=False):
        if dtype is not None:
            check_operand_dtype(dtype, name)
        # An absent cotangent counts as zeros like the array that it belongs to.
        dtypes.append(dtypes[role] if dtype is None else dtype)
    if formula is PRODUCT:
        check_product_dtypes(*dtypes)
    real = _real_arguments(formula, dtypes, complex_alpha)
    working = promote(*dtypes, is_complex=complex_alpha)

    sums = []
    for index, (terms, out) in enumerate(zip(formula.results, outs, strict=True)):
        if formula is PRODUCT:
            dtype, is_real = working, working.kind != "c"
        elif (needs is None or needs[index]) and is_floating(dtypes[index]):
            dtype, is_real = promote(dtypes[index]), real[index]
        else:
            continue
        if out_dtype is not None:
            dtype = out_dtype
            check_result_dtype(dtype, "out_dtype", is_complex=not is_real)
        if out is not None:
            check_result_dtype(out, out_names[index], is_complex=not is_real or complex_beta)
            if out_dtype is not None:
                check_same_dtype(out, out_dtype)
            dtype = out
        working = promote(working, dtype)
        kept = [term for term in terms if all(given[slot] is not None for slot, _ in term.factors)]
        sums.append(_Sum(index, dtype, is_real and formula is not PRODUCT, tuple(kept)))
    return _Outline(working, tuple(real), tuple(sums))


def _real_arguments(formula: Formula, dtypes: list[DType], complex_alpha: bool) -> list[bool]:
    """Of the cotangent of something real, only the real part has any effect."""
    real = [dtype.kind != "c" for dtype in dtypes]
    for slot in range(2, len(real)):
        owner = formula.owners[slot]
        real[slot] |= real[0] and real[1] and not complex_alpha if owner is None else real[owner]
    return real
