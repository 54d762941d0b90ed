"""Makes the program for a labelled product of two arrays, or for one of its derivatives."""

from typing import NamedTuple

from ._derivatives import FORMULAS, OUT, PRODUCT, Formula
from ._dtypes import check_operand_dtype, check_result_dtype, is_floating, promote
from ._program import Call, Contract, DType, Program, Result, Shape, View


class Labelling(NamedTuple):
    """The shape of x, y or their product; the shape that it is read in; and those axes' labels."""

    shape: Shape
    view_shape: Shape
    labels: tuple[int, ...]


def product_program(
    call: Call,
    labellings: tuple[Labelling, Labelling, Labelling],
    needs: tuple[bool, ...] | None,
    out_dtype: DType | None,
) -> Program:
    """The number of the call's operands tells the order of the derivative."""
    formula = FORMULAS[len(call.operands)]
    dtypes = _operand_dtypes(call, formula, labellings)
    scales_complex = type(call.alpha) is complex
    real = _real_arguments(formula, dtypes, scales_complex)
    if call.beta and all(out is None for out in call.outs):
        raise ValueError(f"beta is {call.beta} with no out to scale; expected beta=0 or an out")

    given = [dtypes[slot] for slot, operand in enumerate(call.operands) if operand is not None]
    working = promote(*given, is_complex=scales_complex)
    views = [
        View(slot, *labellings[role][1:], call.conjugated[slot], real[slot])
        for slot, role in enumerate(formula.roles)
    ]
    results: list[Result | None] = []
    steps = []
    for index, terms in enumerate(formula.results):
        shape, view_shape, labels = labellings[formula.result_roles[index]]
        if formula is PRODUCT:
            if not any(map(is_floating, given)):
                raise TypeError(
                    f"x and y have dtypes {given[0]} and {given[1]}; expected at least one of "
                    "them to be floating or complex"
                )
            dtype, is_real = working, working.kind != "c"
        elif needs and needs[index] and is_floating(dtypes[index]):
            dtype, is_real = promote(dtypes[index]), real[index]
        else:
            results.append(None)
            continue
        if out_dtype is not None or call.outs[index] is not None:
            dtype = _requested_dtype(call, index, shape, out_dtype, is_real)
        complex_beta = call.outs[index] is not None and type(call.beta) is complex
        working = promote(working, dtype, is_complex=complex_beta)

        pairs = tuple(
            tuple(_conjugate(views[slot]) if flip else views[slot] for slot, flip in term.factors)
            for term in terms
            if all(call.operands[slot] is not None for slot, _ in term.factors)
        )
        out = View(len(views) + index, view_shape, labels, False, is_real and formula is not PRODUCT)
        results.append(Result(shape, dtype))
        steps.append(Contract(out, pairs, terms[0].conjugates_alpha))
    return Program(working, tuple(results), tuple(steps))


def _conjugate(view: View) -> View:
    return View(view.slot, view.shape, view.labels, not view.conjugated, view.real_part)


def _operand_dtypes(call: Call, formula: Formula, labellings: tuple[Labelling, ...]) -> list[DType]:
    """Check the operands. An absent cotangent counts as zeros like the array it belongs to."""
    dtypes: list[DType] = []
    for name, operand, role in zip(call.operand_names, call.operands, formula.roles, strict=True):
        if operand is None:
            dtypes.append(dtypes[role])
            continue
        check_operand_dtype(operand.dtype, name)
        if operand.shape != labellings[role].shape:
            owner = "the product" if role == OUT else call.operand_names[role]
            raise ValueError(
                f"{name} has shape {operand.shape}; expected {labellings[role].shape}, "
                f"the shape of {owner}"
            )
        dtypes.append(operand.dtype)
    return dtypes


def _real_arguments(formula: Formula, dtypes: list[DType], scales_complex: bool) -> list[bool]:
    """Of the cotangent of something real, only the real part has any effect."""
    real = [dtype.kind != "c" for dtype in dtypes]
    for slot in range(2, len(real)):
        owner = formula.owners[slot]
        real[slot] |= real[0] and real[1] and not scales_complex if owner is None else real[owner]
    return real


def _requested_dtype(
    call: Call, index: int, shape: Shape, out_dtype: DType | None, is_real: bool
) -> DType:
    out, name = call.outs[index], call.out_names[index]
    if out is None:
        assert out_dtype is not None
        check_result_dtype(out_dtype, "out_dtype", is_complex=not is_real)
        return out_dtype
    dtype: DType = out.dtype
    check_result_dtype(dtype, name, is_complex=not is_real or type(call.beta) is complex)
    if out.shape != shape:
        raise ValueError(f"{name} has shape {out.shape}; expected {shape}, the result's shape")
    if out_dtype is not None and out_dtype.type is not dtype.type:
        raise TypeError(f"out has dtype {dtype} but out_dtype is {out_dtype}; expected the same")
    return dtype
