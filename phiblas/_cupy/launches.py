"""What a plan asks of a GPU: launches of its own kernels, and calls of cuBLAS."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from struct import Struct
from typing import NamedTuple, Protocol

import numpy as np

from .._program import Array, DType, Shape
from .._report import Names, format_product, format_sizes
from .source import kernel_source, parameters_of
from .tuning import FIXED_SIZE, FIXED_STRIDE, GENERIC_RANK, SPECIALISED_POINTS
from .work import Axis, Work, points


class Matrix(NamedTuple):
    """As cuBLAS takes it: by columns, with strides in elements."""

    dtype: DType
    operation: str  # N, T or C
    leading: int
    batch_stride: int


class Gemm(NamedTuple):
    m: int
    n: int
    k: int
    batch: int
    a: Matrix
    b: Matrix
    c: Matrix
    dtype: DType  # of the sums, alpha and beta


class Device(Protocol):
    def allocate(self, shape: Shape, dtype: DType) -> Array: ...
    def address(self, array: Array) -> int: ...
    def launch(
        self, source: str, grid: tuple[int, int], threads: int, geometry: bytes, arguments: bytes
    ) -> None: ...
    def gemm(self, gemm: Gemm, a: int, b: int, c: int, alpha: complex, beta: complex) -> None: ...


class Launch:
    def __init__(self, kernel: str, work: Work, detail: str, threads: int = 0) -> None:
        self.kernel, self.work, self.detail, self.threads = kernel, work, detail, threads
        self.slots = [array.slot for array in work.arrays]

    def run(
        self, device: Device, addresses: list[int], flag: int, alpha: complex, beta: complex
    ) -> None:
        """`flag` is the address of the int that tells of an overflow."""
        raise NotImplementedError

    def lines(self, names: Names) -> list[str]:
        work, count = self.work, len(self.work.inputs)
        inputs, outputs = self.slots[:count], self.slots[count:]
        if work.formula is None and inputs:
            head = format_product(outputs + inputs, names)
            folded = format_sizes(tuple(map(work.size, range(4))))
        else:
            head = f"{names.listed(outputs)} = map_reduce({names.listed(inputs)})"
            folded = str(tuple([axis.size for axis in reversed(work.axes)]))
        return [head, f"  folded: {folded}", f"  kernel: {self.kernel}, {self.detail}"]


def is_specialised(work: Work) -> bool:
    """Whether a call is long enough to repay a kernel of its own. Shorter ones share a few."""
    return points(work.axes) >= SPECIALISED_POINTS


def _group_fields(
    name: str, axes: Sequence[Axis], rank: int, arrays: int
) -> Iterator[tuple[str, int, bool]]:
    """Each field of a Group in arrays.cu, with whether calls are likely to share its value."""
    yield f"{name}.count", points(axes), points(axes) <= FIXED_SIZE
    yield f"{name}.rank", len(axes), True
    padded = [*axes, *[Axis(1, 0, (0,) * arrays)] * (rank - len(axes))]
    for i, axis in enumerate(padded):
        yield f"{name}.sizes[{i}]", axis.size, i < len(axes) - 1 and axis.size <= FIXED_SIZE
    for i, axis in enumerate(padded):
        for j, stride in enumerate(axis.strides):
            yield f"{name}.strides[{i}][{j}]", stride, i < len(axes) and abs(stride) <= FIXED_STRIDE


class KernelLaunch(Launch):
    def __init__(
        self,
        kernel: str,
        work: Work,
        detail: str,
        *,
        grid: tuple[int, int],
        block: int,
        constants: Mapping[str, int],
        groups: Mapping[str, Sequence[Axis]],
        numbers: Sequence[tuple[str, int, bool]],
        packed: tuple[bool, ...],
        wide_sums: bool,
        chunked_bytes: int,
    ) -> None:
        """The kernel's Geometry is the `groups`, then the `numbers`, as in `_group_fields`."""
        super().__init__(kernel, work, detail, grid[0] * grid[1] * block)
        self.grid, self.block = grid, block
        specialised, arrays = is_specialised(work), len(work.arrays)
        rank = max(1 if specialised else GENERIC_RANK, *map(len, groups.values()))
        fields = [f for name in groups for f in _group_fields(name, groups[name], rank, arrays)]
        fields += numbers
        reach = [sum(a.size * abs(a.strides[i]) for a in work.axes) for i in range(arrays)]
        # Half the range is left for positions that run past the end before they are clamped.
        wide_index = max(*reach, chunked_bytes, *[2 * points(g) for g in groups.values()]) >= 2**31
        self.geometry = np.array([f[1] for f in fields], "i8" if wide_index else "i4").tobytes()
        self.source = kernel_source(
            kernel,
            work,
            {**constants, "RANK": rank},
            {name: int(value) for name, value, shared in fields if shared and specialised},
            packed,
            wide_sums=wide_sums,
            wide_index=wide_index,
        )
        self.parameters = parameters_of(work)
        self.arguments = Struct(f"{arrays + 1}Q ddQ ddQ {len(self.parameters)}d")

    def run(
        self, device: Device, addresses: list[int], flag: int, alpha: complex, beta: complex
    ) -> None:
        if self.work.outputs[-1].conjugates_alpha:
            alpha = alpha.conjugate()
        arguments = self.arguments.pack(
            *[addresses[slot] for slot in self.slots],
            flag,
            *_scalar(alpha),
            *_scalar(beta),
            *self.parameters,
        )
        device.launch(self.source, self.grid, self.block, self.geometry, arguments)


def _scalar(value: complex) -> tuple[float, float, int]:
    return value.real, value.imag, value % 2**64 if isinstance(value, int) else 0


class GemmLaunch(Launch):
    """For each pair, one call at each point of the `loops`, the axes that a gemm cannot take."""

    def __init__(self, work: Work, gemms: Sequence[Gemm], loops: Sequence[Axis]) -> None:
        calls = points(loops) * len(gemms)
        flags = "".join(matrix.operation for matrix in gemms[0][4:6])
        super().__init__("cuBLAS", work, f"{calls} x {flags} gemm {tuple(gemms[0][:4])}")
        self.calls = []
        for position in product(*[range(axis.size) for axis in loops]):
            moves = list(zip(position, loops, strict=True))
            *offsets, c = (
                array.offset + sum(index * axis.strides[i] for index, axis in moves)
                for i, array in enumerate(work.arrays)
            )
            starts = not any(index for index, axis in moves if not axis.strides[-1])
            for pair, gemm in enumerate(gemms):
                a, b = offsets[2 * pair : 2 * pair + 2]
                self.calls.append((gemm, 2 * pair, a, b, c, starts and not pair))

    def run(
        self, device: Device, addresses: list[int], flag: int, alpha: complex, beta: complex
    ) -> None:
        [out] = self.work.outputs
        alpha = (alpha.conjugate() if out.conjugates_alpha else alpha) if out.scales else 1
        beta = beta if out.accumulates else int(out.adds)
        at = [addresses[slot] for slot in self.slots]
        for gemm, first, a, b, c, starts in self.calls:
            device.gemm(
                gemm, at[first] + a, at[first + 1] + b, at[-1] + c, alpha, beta if starts else 1
            )
