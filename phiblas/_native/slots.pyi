from typing import Any

from .._program import Call, DType, Layout, Program, Shape, View

class Slots:
    layouts: list[Layout]
    reshaped: list[int]
    staged: list[int]
    zeroed: list[int]
    temporaries: dict[int, View]
    offsets: dict[int, int]
    def __init__(self, program: Program, call: Call) -> None: ...

def check_out(out: Any, name: str) -> None: ...
def dense_layout(dtype: DType, shape: Shape, accumulates: bool = False) -> Layout: ...
