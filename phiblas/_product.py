"""Makes the program for a labelled product of two arrays, or for one of its derivatives."""

from ._derivatives import FORMULAS, OUT, PRODUCT, Formula
from ._dtypes import arithmetic, check_dtype, product_dtypes, promote, scalar_kind
from ._program import Call, Contract, DType, Program, View
from ._results import Labelling, Results, wrong_shape


def product_program(
    call: Call,
    labellings: tuple[Labelling, Labelling, Labelling],
    needs: tuple[bool, ...] | None,
    out_dtype: DType | None,
) -> Program:
    """The number of the call's operands tells the order of the derivative."""
    formula, operands = FORMULAS[len(call.operands)], call.operands
    dtypes: list[DType] = []
    for name, operand, own, role in zip(
        call.operand_names, operands, call.dtypes, formula.roles, strict=True
    ):
        # An absent cotangent counts as zeros like the array that it belongs to.
        dtypes.append(dtypes[role] if own is None else own)
        check_dtype(dtypes[-1], name)
        if operand is not None and operand.shape != labellings[role].shape:
            owner = "the product" if role == OUT else call.operand_names[role]
            raise wrong_shape(name, operand.shape, labellings[role].shape, owner)
    complex_alpha = type(call.alpha) is complex
    real = _real_arguments(formula, dtypes, complex_alpha)

    outs: list[View | None]
    if formula is PRODUCT:
        # A complex beta needs a complex out, which then widens the arithmetic.
        dtype, working = product_dtypes(dtypes, scalar_kind(call.alpha, call.beta.real))
        results = Results(call, working)
        out = results.add(0, labellings[OUT], dtype, dtype.kind != "c", out_dtype)
        outs = [out._replace(real_part=False)]
    else:
        results = Results(call, arithmetic(promote(*dtypes, is_complex=complex_alpha)), needs)
        outs = [
            results.add_gradient(index, labellings[role], dtypes[index], real[index])
            for index, role in enumerate(formula.result_roles)
        ]

    def view(factor: View) -> View:
        slot = factor.slot
        _, shape, labels = labellings[formula.roles[slot]]
        return View(slot, shape, labels, call.conjugated[slot] ^ factor.conjugated, real[slot])

    steps = []
    for target, step in zip(outs, formula.steps, strict=True):
        if target is not None:
            pairs = [
                (view(a), view(b))
                for a, b in step.pairs
                if operands[a.slot] is not None and operands[b.slot] is not None
            ]
            steps.append(Contract(target, tuple(pairs), step.conjugates_alpha))
    return results.program(steps)


def _real_arguments(formula: Formula, dtypes: list[DType], complex_alpha: bool) -> list[bool]:
    """Of the cotangent of something real, only the real part has any effect."""
    real = [dtype.kind != "c" for dtype in dtypes]
    for slot in range(2, len(real)):
        owner = formula.owners[slot]
        real[slot] |= real[0] and real[1] and not complex_alpha if owner is None else real[owner]
    return real
