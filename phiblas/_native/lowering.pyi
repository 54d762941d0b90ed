from .._program import DType, Layout, Step

def fold(
    step: Step, dtype: DType, layouts: list[Layout], alpha: complex, beta: complex
) -> tuple[
    DType,
    list[tuple[int, DType, bool, bool, bool, bool]],
    list[tuple[int, int, tuple[int, ...]]],
]: ...
