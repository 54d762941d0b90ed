"""Turns a program into a Dask graph: each step by blocks, and each sum across blocks by a tree."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod
from operator import mul
from typing import Any

import dask.array as da
import numpy as np

from .._dtypes import INT64, is_integer
from .._native.dispatch import Plan
from .._program import (
    Array,
    Call,
    Contract,
    MapReduce,
    Program,
    Result,
    Shape,
    Step,
    View,
    extents_of,
    has_no_terms,
    is_diagonal,
    keep_outputs,
    outputs_of,
    replace_views,
    views_of,
)
from .._report import Names, format_product
from .blocks import BlockStep, Load, add_blocks

type Labels = tuple[int | None, ...]  # None for an axis of length 1


def _long(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _reshaped(array: Array, shape: Shape) -> Array:
    """Dask only merges axes or splits them, so this may take one step of each."""
    if array.shape == shape:
        return array
    cuts = set(accumulate(array.shape, mul)) & set(accumulate(shape, mul))
    merged = [after // before for before, after in pairwise(sorted({1, *cuts}))]
    return array.reshape(merged).reshape(shape)


def _labels(shape: Shape, view: View) -> Labels:
    """Of an array that differs from the view only in its axes of length 1."""
    labels = (label for label, size in zip(view.labels, view.shape, strict=True) if size != 1)
    return tuple([None if size == 1 else next(labels) for size in shape])


def _split(steps: Sequence[Step]) -> list[Step]:
    """With one output each, so that computing one result does no work for another."""
    return [
        part
        for step in steps
        for part in (
            [step]
            if isinstance(step, Contract)
            else [keep_outputs(step, [o]) for o in step.outputs]
        )
    ]


class DaskPlan(Plan):
    def __init__(self, program: Program, call: Call) -> None:
        self.program, self.steps = program, _split(program.steps)
        self.names = call.operand_names + call.result_names
        self.first_result = len(call.operands)
        # Each label gets one chunking, with every boundary that an operand has on it.
        ends: dict[int, set[int]] = {}
        for view in {view for step in self.steps for view in views_of(step)}:
            for label, size in extents_of(view).items():
                ends.setdefault(label, {0, size})
            if view.slot < self.first_result and all(view.shape):
                array = self._viewed(call.operands[view.slot], view)
                for own, chunks in zip(_labels(array.shape, view), array.chunks, strict=True):
                    if own is not None:
                        ends[own].update(accumulate(chunks))
        self.chunks = {
            label: tuple([stop - start for start, stop in pairwise(sorted(own))]) or (0,)
            for label, own in ends.items()
        }

    def _viewed(self, array: Array, view: View) -> Array:
        return array if _long(array.shape) == _long(view.shape) else _reshaped(array, view.shape)

    def _chunks_of(self, labels: Labels) -> tuple[tuple[int, ...], ...]:
        return tuple([(1,) if label is None else self.chunks[label] for label in labels])

    def run(
        self, operands: tuple[Any, ...], outs: tuple[Any, ...], alpha: complex, beta: complex
    ) -> tuple[Any, ...]:
        arrays = dict(enumerate(operands))
        results = dict(enumerate(self.program.results, self.first_result))
        # Blocks that are CuPy arrays give CuPy arrays.
        metas = [operand._meta for operand in operands if operand is not None]
        meta = max(metas, key=lambda meta: not isinstance(meta, np.ndarray | np.generic))
        for step in self.steps:
            [out] = outputs_of(step)
            result = results.get(out.slot) or Result(out.shape, self.program.dtype)
            array = self._run_step(step, arrays, result, alpha, meta)
            arrays[out.slot] = _reshaped(array, result.shape)
        return tuple(map(arrays.get, results))

    def _run_step(
        self, step: Step, arrays: dict[int, Array], result: Result, alpha: complex, meta: Any
    ) -> Array:
        out, *views = views_of(step)
        shape = result.shape if _long(result.shape) == _long(out.shape) else out.shape
        if has_no_terms(step):
            meta = np.empty_like(meta, result.dtype)
            if 0 in result.shape:
                return da.zeros_like(meta, dtype=result.dtype, shape=result.shape, chunks=-1)
            chunks = self._chunks_of(_labels(shape, out))
            return da.zeros_like(meta, dtype=result.dtype, shape=shape, chunks=chunks)
        if is_diagonal(out):
            return self._run_diagonal(step, arrays, result, alpha, meta)

        inputs = {view.slot: (self._viewed(arrays[view.slot], view), view) for view in views}
        labels = _labels(shape, out)
        across = [
            label
            for label in dict.fromkeys(label for view in views for label in extents_of(view))
            if label not in labels and len(self.chunks[label]) > 1
        ]
        if not across:
            return self._by_blocks(step, inputs, labels, [], result, alpha, meta)

        is_exact = isinstance(step, Contract) and not is_integer(self.program.dtype)
        is_exact &= all(array.itemsize == 1 for array, _ in inputs.values())
        unrounded = Result(shape, INT64 if is_exact else self.program.dtype)
        parts = self._by_blocks(step, inputs, labels, across, unrounded, 1, meta, is_exact)
        total = da.reduction(
            parts,
            add_blocks,
            add_blocks,
            tuple(range(len(labels), parts.ndim)),
            dtype=unrounded.dtype,
            concatenate=False,
            meta=parts._meta,
        )
        summed = View(-1, out.shape, out.labels, False, False)
        inputs = {-1: (total, summed)}
        if isinstance(step, Contract) and alpha != 1:
            one = View(-2, (), (), False, False)
            inputs[-2] = (da.ones((), dtype=bool), one)
            step = step._replace(pairs=((summed, one),))
        elif result.dtype == total.dtype and not (out.real_part and total.dtype.kind == "c"):
            return total
        else:
            step = MapReduce((summed,), (), ((out, 0),))
        return self._by_blocks(step, inputs, labels, [], result, alpha, meta)

    def _by_blocks(
        self,
        step: Step,
        inputs: dict[int, tuple[Array, View]],
        labels: Labels,
        across: list[int],
        result: Result,
        alpha: complex,
        meta: Any,
        in_integers: bool = False,
    ) -> Array:
        """The result has these labels, and then an axis with an entry for each block `across`."""
        arguments = [(array, _labels(array.shape, view)) for array, view in inputs.values()]
        # A block learns the length of an axis that only the result has from a stand-in.
        arguments += [
            (da.empty(sum(self.chunks[label]), dtype=bool, chunks=(self.chunks[label],)), (label,))
            for label in labels
            if label is not None and not any(label in own for _, own in arguments)
        ]
        slots = {slot: place for place, slot in enumerate(inputs)}

        def renumbered(view: View) -> View:
            if view.slot in slots:
                return view._replace(slot=slots[view.slot])
            # A complex alpha may still have to turn a partial sum.
            return view._replace(slot=len(arguments), real_part=view.real_part and not across)

        program = Program(
            INT64 if in_integers else self.program.dtype,
            (result,),
            (replace_views(step, renumbered),),
            by_ufunc=self.program.by_ufunc,
        )
        every = {label for _, own in arguments for label in own if label is not None}
        results = sum(map(bool, self.program.results))
        blocks, points, largest = (
            prod([measure(self.chunks[label]) for label in every]) for measure in (len, sum, max)
        )
        function = BlockStep(
            program,
            [own for _, own in arguments],
            (*labels, *[None] * len(across)),
            alpha,
            Load(results * blocks, results * points, largest),
        )

        def indices(own: Labels, owner: str) -> tuple[str, ...]:
            return tuple([f"{owner}.{i}" if a is None else str(a) for i, a in enumerate(own)])

        out_indices = indices((*labels, *across), "out")
        return da.blockwise(
            function,
            out_indices,
            *[
                item
                for place, (array, own) in enumerate(arguments)
                for item in (array.rechunk(self._chunks_of(own)), indices(own, f"in{place}"))
            ],
            token="phiblas",
            new_axes={index: 1 for index in out_indices if index.startswith("out")},
            adjust_chunks={str(label): 1 for label in across},
            align_arrays=False,
            meta=np.empty_like(meta, result.dtype, shape=(0,) * len(out_indices)),
        )

    def _run_diagonal(
        self, step: Step, arrays: dict[int, Array], result: Result, alpha: complex, meta: Any
    ) -> Array:
        """Compute it along the first axis of each label, and then spread it."""
        [out] = outputs_of(step)
        firsts = [out.labels.index(label) for label in out.labels]
        shape = tuple([size if firsts[i] == i else 1 for i, size in enumerate(out.shape)])
        step = replace_views(step, lambda view: view._replace(shape=shape) if view is out else view)
        array = self._run_step(step, arrays, result._replace(shape=shape), alpha, meta)

        def positions(axis: int) -> Array:
            line = da.arange(out.shape[axis], chunks=self.chunks[out.labels[axis]], like=meta)
            return line[(slice(None), *[None] * (len(shape) - axis - 1))]

        for axis, first in enumerate(firsts):
            if first != axis and out.shape[axis] != 1:
                array = da.where(positions(first) == positions(axis), array, result.dtype.type(0))
        return array

    def __repr__(self) -> str:
        names = Names(enumerate(self.names))
        lines = [f"dtype: {self.program.dtype}"]
        for step in self.steps:
            out, *views = views_of(step)
            slots = [view.slot for view in views]
            if isinstance(step, Contract) and views:
                lines.append(format_product([out.slot, *slots], names))
            else:
                lines.append(f"{names[out.slot]} = map_reduce({names.listed(slots)})")
            kept = extents_of(out).keys()
            summed = {label for view in views for label in extents_of(view)} - kept
            blocks, terms = (prod([len(self.chunks[a]) for a in own]) for own in (kept, summed))
            lines.append(f"  blocks: {blocks}, each the sum of {terms}")
        return "\n".join(lines)
