"""The CPU's plan for a binary operation on integers, which is NumPy's ufunc."""

from typing import Any

import numpy as np

from ._native.cpu_plan import check_out
from ._native.dispatch import Plan
from ._program import Call, MapReduce, Program


class UfuncPlan(Plan):
    def __init__(self, program: Program, call: Call) -> None:
        [step], [result] = program.steps, program.results
        assert isinstance(step, MapReduce) and result is not None
        self.dtype = result.dtype
        self.ufunc = getattr(np, step.nodes[0].function)
        self.shapes = [view.shape for view in step.inputs]
        if call.outs[0] is not None:
            check_out(call.outs[0], "out")

    def run(
        self, operands: tuple[Any, ...], outs: tuple[Any, ...], alpha: complex, beta: complex
    ) -> tuple[Any, ...]:
        x, y = (array.reshape(shape) for array, shape in zip(operands, self.shapes, strict=True))
        return (self.ufunc(x, y, out=outs[0], order="C", dtype=self.dtype),)

    def __repr__(self) -> str:
        return f"out = numpy.{self.ufunc.__name__}(x, y)"
