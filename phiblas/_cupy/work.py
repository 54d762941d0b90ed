"""A step as the GPU's planners see it: arrays, and merged axes with a byte stride in each."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from .._dtypes import FLOAT64, INT64, is_floating, is_integer, promote
from .._program import DType, Node

BATCH, M, N, K = range(4)
VECTOR_BYTES = 16


class Operand(NamedTuple):
    slot: int
    dtype: DType
    unrounded: DType  # of an output: what alpha and beta are applied in
    conjugated: bool = False
    keeps_real_part: bool = False
    accumulates: bool = False
    checked: bool = False
    alignment: int = VECTOR_BYTES  # of its first element
    scales: bool = False  # by alpha
    conjugates_alpha: bool = False
    # Of a later part of a long gemm: where it starts, and that it adds to the earlier ones
    offset: int = 0
    adds: bool = False


class Axis(NamedTuple):
    size: int
    role: int
    strides: tuple[int, ...]


class Formula(NamedTuple):
    nodes: tuple[Node, ...]
    registers: tuple[int, ...]  # of the outputs


class Work(NamedTuple):
    """With no formula it is a contraction: the inputs are a and b of each pair, the output is c."""

    dtype: DType
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    axes: tuple[Axis, ...]  # the smallest strides first
    formula: Formula | None

    @property
    def arrays(self) -> tuple[Operand, ...]:
        return self.inputs + self.outputs

    def along(self, role: int) -> list[Axis]:
        return [axis for axis in self.axes if axis.role == role]

    def size(self, role: int) -> int:
        return points(self.along(role))

    def bytes_of(self, array: int) -> int:
        moving = [axis for axis in self.axes if axis.strides[array]]
        return points(moving) * self.arrays[array].dtype.itemsize

    def fastest(self, array: int) -> Axis | None:
        """The axis along which this array's elements are closest."""
        moving = [axis for axis in self.axes if axis.strides[array]]
        return min(moving, key=lambda axis: abs(axis.strides[array]), default=None)

    @property
    def multiplies_bytes(self) -> bool:
        return self.formula is None and all(array.dtype.itemsize == 1 for array in self.inputs)

    @property
    def total_dtype(self) -> DType:
        """Of sums that neither drift nor overflow."""
        if self.multiplies_bytes or self.dtype.kind == "b":
            return INT64
        return self.dtype if is_integer(self.dtype) else promote(self.dtype, FLOAT64)

    def mirrored(self) -> Work:
        """The same contraction with a and b exchanged, and so M and N."""
        order = [*(array ^ 1 for array in range(len(self.inputs))), len(self.inputs)]
        axes = [
            Axis(size, {M: N, N: M}.get(role, role), tuple([strides[i] for i in order]))
            for size, role, strides in self.axes
        ]
        return self._replace(inputs=tuple([self.inputs[i] for i in order[:-1]]), axes=tuple(axes))


class Scratch:
    """Hands out the slots of a plan's temporaries, and records their sizes."""

    def __init__(self, first_slot: int) -> None:
        self.first_slot = first_slot
        self.sizes: list[int] = []

    def take(self, size: int) -> int:
        self.sizes.append(size)
        return self.first_slot + len(self.sizes) - 1


def points(axes: Iterable[Axis]) -> int:
    return prod([axis.size for axis in axes])


def ceiling(size: int, piece: int) -> int:
    return -(-size // piece)


def divert(
    work: Work, kept: Sequence[Axis], dtype: DType, chunks: int, scratch: Scratch
) -> tuple[Work, Work]:
    """Send the last output to scratch memory, where it is dense along `kept`, once for each chunk.

    Return the changed work, and the work that then adds up the chunks and writes the output.
    """
    strides = {id(axis): points(kept[:i]) * dtype.itemsize for i, axis in enumerate(kept)}
    size = points(kept) * dtype.itemsize
    buffer = Operand(scratch.take(chunks * size), dtype, dtype)
    axes = [a._replace(strides=(*a.strides[:-1], strides.get(id(a), 0))) for a in work.axes]
    copied = [Axis(axis.size, BATCH, (strides[id(axis)], axis.strides[-1])) for axis in kept]
    copied += [Axis(chunks, K, (size, 0))] * (chunks > 1)
    working = dtype if is_floating(dtype) else work.total_dtype
    return (
        work._replace(outputs=(*work.outputs[:-1], buffer), axes=tuple(axes)),
        Work(working, (buffer,), work.outputs[-1:], tuple(copied), Formula((), (0,))),
    )
