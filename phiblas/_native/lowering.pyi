from .._program import DType, Layout, Step

def fold(
    step: Step, dtype: DType, layouts: list[Layout], real_scalars: bool
) -> tuple[
    DType,
    list[tuple[int, DType, bool, bool, bool, bool]],
    list[tuple[int, int, tuple[int, ...]]],
]: ...
