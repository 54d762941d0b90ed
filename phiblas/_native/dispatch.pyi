from collections.abc import Callable, Hashable
from typing import Any

from .._program import Array, Call, Program

class Plan:
    def run(
        self,
        operands: tuple[Array | None, ...],
        outs: tuple[Array | None, ...],
        alpha: complex,
        beta: complex,
    ) -> tuple[Array | None, ...]: ...

class Backend:
    name: str
    priority: int
    def adopt(self, value: Any, name: str) -> Array: ...
    def adopt_out(self, value: Any, name: str) -> Array: ...
    def signature(
        self,
        operands: tuple[Array | None, ...],
        outs: tuple[Array | None, ...],
        alpha: complex,
        beta: complex,
    ) -> Hashable: ...
    def plan(self, program: Program, call: Call) -> Plan: ...

def register(array_type: type, backend: Backend) -> None: ...
def registered() -> dict[type, Backend]: ...
def adopt(value: Any, name: str) -> Array: ...
def prepare(
    program: Program, operands: int
) -> Callable[[tuple[Array | None, ...], complex], tuple[Array | None, ...]]: ...
def run_program(
    program: Program,
    operands: tuple[Array | None, ...],
    outs: tuple[Array | None, ...] | None = None,
    alpha: complex = 1,
    beta: complex = 0,
) -> tuple[Array | None, ...]: ...
def plan_of(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Plan: ...
