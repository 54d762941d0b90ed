"""The plan for a binary operation on integers, which is NumPy's or CuPy's own ufunc."""

from types import ModuleType
from typing import Any

from ._native.dispatch import Plan
from ._native.slots import check_out
from ._program import Call, MapReduce, Program


class UfuncPlan(Plan):
    def __init__(self, program: Program, call: Call, library: ModuleType) -> None:
        [step], [result] = program.steps, program.results
        assert isinstance(step, MapReduce) and result is not None
        self.result, self.library, self.name = result, library, step.nodes[0].function
        self.shapes = [view.shape for view in step.inputs]
        if call.outs[0] is not None:
            check_out(call.outs[0], "out")

    def run(
        self, operands: tuple[Any, ...], outs: tuple[Any, ...], alpha: complex, beta: complex
    ) -> tuple[Any, ...]:
        x, y = (array.reshape(shape) for array, shape in zip(operands, self.shapes, strict=True))
        shape, dtype, _ = self.result
        out = self.library.empty(shape, dtype) if outs[0] is None else outs[0]
        getattr(self.library, self.name)(x, y, out=out, dtype=dtype.type)
        return (out[()] if outs[0] is None and not shape else out,)

    def __repr__(self) -> str:
        return f"out = {self.library.__name__}.{self.name}(x, y)"
