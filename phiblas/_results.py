"""Collects a call's results: their dtypes, their `out` arrays and their views."""

from ._dtypes import check_result_dtype, is_floating, promote
from ._product import Labelling, wrong_shape
from ._program import Call, DType, Result, View


class Results:
    def __init__(self, call: Call, working: DType, needs: tuple[bool, ...] | None) -> None:
        self.call, self.needs = call, needs
        self.working = working  # a wider `out` widens it
        self.results: list[Result | None] = [None] * len(call.outs)

    def add(self, index: int, labelling: Labelling, dtype: DType, is_real: bool) -> View:
        out, name = self.call.outs[index], self.call.out_names[index]
        if out is not None:
            complex_beta = type(self.call.beta) is complex and self.call.beta != 0
            check_result_dtype(out.dtype, name, is_complex=not is_real or complex_beta)
            if out.shape != labelling.shape:
                raise wrong_shape(name, out.shape, labelling.shape, "the result")
            dtype = out.dtype
        self.working = promote(self.working, dtype)
        self.results[index] = Result(labelling.shape, dtype)
        slot = len(self.call.operands) + index
        return View(slot, labelling.view_shape, labelling.labels, False, is_real)

    def add_gradient(
        self, index: int, labelling: Labelling, dtype: DType, is_real: bool
    ) -> View | None:
        """None if it is not needed, or if `dtype`, its operand's, is that of a constant."""
        if (self.needs and not self.needs[index]) or not is_floating(dtype):
            return None
        return self.add(index, labelling, promote(dtype), is_real)
