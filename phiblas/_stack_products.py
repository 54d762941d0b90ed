"""Programs for the ordered products along a stack: a tree, and a scan, over strided windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import log, prod

import numpy as np

from ._dtypes import check_dtype, product_dtypes
from ._graph import Graph
from ._native.conjugate import Conjugate
from ._native.dispatch import adopt
from ._native.threads import get_num_threads
from ._program import Array, Call, Contract, DType, Program, Step, View, Window
from ._results import Labelling, Results

_ROW, _INNER, _COLUMN, _ALONG = -1, -2, -3, -4  # batch axes count up from 0
_BRANCHES = 4  # factors that one level of the tree joins, while they are in cache
_FEW = 12  # factors that are simply taken in turn
_FEW_IF_BUSY = 200  # in a scan whose every step keeps the threads busy
_BUSY_STEP = 2**18  # multiply-adds times the bytes of a number, for each thread past the first
_CACHED_BYTES, _UNSLICED_BYTES = 1024 * 1024, 192 * 1024  # of the factors of a scan
_GROUP_BYTES, _LEAST_GROUP, _LEAST_GROUPS = 256 * 1024, 16, 8
LEAST_GROUPED = _LEAST_GROUP * _LEAST_GROUPS  # factors
_REST, _ONE = 1, 2  # slots


@dataclass(frozen=True)
class _Run:
    """Evenly spaced matrices along the axis of an array."""

    base: View
    places: range

    def __getitem__(self, part: slice) -> _Run:
        return _Run(self.base, self.places[part])

    @property
    def length(self) -> int:
        return len(self.places)


class _Builder:
    def __init__(self, call: Call, axis: int, reverse: bool) -> None:
        stack = call.operands[0]
        assert stack is not None
        check_dtype(stack.dtype, "stack")
        self.shape = shape = stack.shape
        if len(shape) < 3 or shape[-1] != shape[-2]:
            raise ValueError(f"stack has shape {shape}; expected a stack of square matrices")
        self.axis = axis + len(shape) * (axis < 0)
        if not 0 <= self.axis < len(shape) - 2:
            raise ValueError(
                f"axis is {axis} while stack has shape {shape}; expected a batch axis, "
                f"0 to {len(shape) - 3} or {-len(shape)} to -3"
            )
        self.reverse = reverse
        self.dtype, self.working = product_dtypes([stack.dtype] * 3)
        self.is_on_cpu = isinstance(stack, np.ndarray)
        self.steps: list[Step] = []
        self.windows: list[Window] = []
        self.first_slot = len(call.operands) + 1
        self.slots, self.labels = count(self.first_slot), count(_ALONG - 1, -1)
        self.stack = self.run(0, shape[self.axis], _ALONG, call.conjugated[0])

    def like(self, length: int, label: int) -> Labelling:
        shape, labels = list(self.shape), [*range(len(self.shape) - 2), _ROW, _COLUMN]
        shape[self.axis], labels[self.axis] = length, label
        return Labelling(tuple(shape), tuple(shape), tuple(labels))

    def run(self, slot: int, length: int, label: int, conjugated: bool = False) -> _Run:
        return _Run(View(slot, *self.like(length, label)[1:], conjugated, False), range(length))

    def view(self, run: _Run, label: int, rows: int = _ROW, columns: int = _COLUMN) -> View:
        _, shape, labels = self.like(run.length, label)
        slot = run.base.slot
        if run.length != run.base.shape[self.axis]:
            slot = next(self.slots)
            self.windows.append(
                Window(slot, run.base, self.axis, run.places.start, run.places.step)
            )
        return View(slot, shape, (*labels[:-2], rows, columns), run.base.conjugated, False)

    def multiply(self, factors: list[_Run], out: _Run | None = None) -> _Run:
        """The products of these runs, matrix by matrix, in the order of the stack."""
        label, length = next(self.labels), factors[0].length
        product, *others = factors
        if not others and out is not None:
            graph = Graph([self.view(product, label)], self.dtype.kind == "c")
            self.steps += graph.steps([(self.view(out, label), graph.inputs[0])])
        for place, factor in enumerate(others, 1):
            left, right = (factor, product) if self.reverse else (product, factor)
            pair = self.view(left, label, columns=_INNER), self.view(right, label, rows=_INNER)
            if out is None or place < len(others):
                product = self.run(next(self.slots), length, label)
            else:
                product = out
            self.steps.append(Contract(self.view(product, label), (pair,), False))
        return product

    def reduce(self, run: _Run, out: _Run | None = None, then: Sequence[_Run] = ()) -> _Run:
        left_over = list(then)
        while run.length > _FEW:
            whole = run.length - run.length % _BRANCHES
            left_over = [run[i : i + 1] for i in range(whole, run.length)] + left_over
            run = self.multiply([run[i:whole:_BRANCHES] for i in range(_BRANCHES)])
        return self.multiply([run[i : i + 1] for i in range(run.length)] + left_over, out)

    def reduce_by_groups(self, rest: int, slot: int) -> None:
        """Groups lie along one more batch axis, so that each one's whole tree stays in cache."""
        axis, conjugated = self.axis, self.stack.base.conjugated
        size = _group_size(self.shape[-1], self.working)
        before, groups, after = self.shape[:axis], self.shape[axis] // size, self.shape[axis + 1 :]
        self.shape, self.axis = (*before, groups, 1, *after), axis + 1
        products = self.reduce(self.run(0, size, _ALONG, conjugated)).base.slot
        self.axis = axis
        last = [self.reduce(self.run(_REST, rest, _ALONG, conjugated))] if rest else []
        self.reduce(self.run(products, groups, _ALONG), self.run(slot, 1, _ALONG), last)

    def scans_in_turn(self, length: int) -> bool:
        """A tree has fewer steps, but makes twice the products."""
        step = prod(self.shape[self.axis + 1 :]) * self.shape[-1] * self.working.itemsize
        is_busy = self.is_on_cpu and step >= _BUSY_STEP * max(get_num_threads() - 1, 1)
        return length <= (_FEW_IF_BUSY if is_busy else _FEW)

    def scan(self, run: _Run, out: _Run) -> None:
        """The odd entries are the scan of the pairs' products; each even one is one factor more."""
        # Many products wait in the even entries, and need no memory. If they had their own, the
        # batch axes inside the stack's would be sliced into short runs.
        inner, in_turn = self.shape[self.axis + 1 :], self.scans_in_turn(run.length)
        most = _UNSLICED_BYTES if prod(inner[:-2]) > 1 else _CACHED_BYTES
        is_long = not in_turn and run.length * prod(inner) * self.working.itemsize > most
        if not is_long:
            self.multiply([run[:1]], out[:1])
        if in_turn:
            for i in range(1, run.length):
                self.multiply([out[i - 1 : i], run[i : i + 1]], out[i : i + 1])
            return
        pairs = self.multiply([run[:-1:2], run[1::2]], out[:-1:2] if is_long else None)
        self.scan(pairs, out[1::2])
        if is_long:
            self.multiply([run[:1]], out[:1])
        self.multiply([out[1:-1:2], run[2::2]], out[2::2])

    def program(self, results: Results) -> Program:
        program = results.program(self.steps, next(self.slots) - self.first_slot)
        return program._replace(holds_intermediates=True, windows=tuple(self.windows), scans=True)


def _group_size(side: int, working: DType) -> int:
    fitting = max(_GROUP_BYTES / (side * side * working.itemsize), _LEAST_GROUP)
    return int(_BRANCHES ** int(log(fitting, _BRANCHES)))


def in_groups(stack: Array, axis: int) -> tuple[Array, Array | None]:
    """A long stack as whole groups and the rest; any other as it is."""
    if isinstance(stack, Conjugate):
        groups, rest = in_groups(adopt(stack.array, "stack"), axis)
        if rest is None:
            return stack, None
        return Conjugate(groups, stack.conjugated), Conjugate(rest, stack.conjugated)
    shape, axis = stack.shape, axis + stack.ndim * (axis < 0)
    if not (0 <= axis < len(shape) - 2 < 60 and 0 < shape[-1] == shape[-2]):
        return stack, None
    check_dtype(stack.dtype, "stack")
    size = _group_size(shape[-1], product_dtypes([stack.dtype] * 3)[1])
    if shape[axis] < _LEAST_GROUPS * size:
        return stack, None
    before, end = (slice(None),) * axis, shape[axis] - shape[axis] % size
    return stack[(*before, slice(end))], stack[(*before, slice(end, None))]


def describe_reduce(call: Call, axis: int, reverse: bool, out_dtype: DType | None) -> Program:
    """The operands are the two parts from `in_groups`, and a one if the stack is empty."""
    builder = _Builder(call, axis, reverse)
    results, like = Results(call, builder.working), builder.like(1, _ALONG)
    like = like._replace(shape=like.shape[: builder.axis] + like.shape[builder.axis + 1 :])
    out = results.add(0, like, builder.dtype, builder.dtype.kind != "c", out_dtype)
    if (rest := call.operands[_REST]) is not None:
        builder.reduce_by_groups(rest.shape[axis], out.slot)
    elif builder.stack.length:
        builder.reduce(builder.stack, builder.run(out.slot, 1, _ALONG))
    else:
        graph = Graph([View(_ONE, (), (), False, False)], False)
        builder.steps += graph.steps([(out._replace(labels=(*out.labels[:-1], _ROW)), 0)])
    return builder.program(results)


def describe_accumulate(call: Call, axis: int, reverse: bool, out_dtype: DType | None) -> Program:
    builder = _Builder(call, axis, reverse)
    results, length = Results(call, builder.working), builder.stack.length
    like = builder.like(length, _ALONG)
    slot = results.add(0, like, builder.dtype, builder.dtype.kind != "c", out_dtype).slot
    out, [result] = builder.run(slot, length, _ALONG), results.results
    if length <= 1:
        builder.multiply([builder.stack], out)
    elif result is not None and result.dtype == results.working:
        builder.scan(builder.stack, out)
    else:
        unrounded = builder.run(next(builder.slots), length, _ALONG)
        builder.scan(builder.stack, unrounded)
        builder.multiply([unrounded], out)
    return builder.program(results)
