"""What a worker runs: one step of a program, on one block of each array."""

import os
import threading
from contextlib import nullcontext
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np
from dask.core import flatten

from .._native.dispatch import run_program
from .._native.threads import get_num_threads, limit_threads
from .._program import Array, Program, Result, View, outputs_of, replace_views

_POINTS_PER_THREAD = 5e7  # from which a block keeps all threads busy by itself
_turn = threading.Lock()


def _reset_turn() -> None:
    global _turn
    _turn = threading.Lock()


os.register_at_fork(after_in_child=_reset_turn)


class Load(NamedTuple):
    """The blocks that may run at once: how many, their points, and those of the largest."""

    blocks: int
    points: int
    largest: int

    def share(self, points: int, threads: int) -> int:
        return max(round(threads * points / self.points), 1)

    def leaves_idle(self, threads: int) -> bool:
        """Whether large blocks would divide so unevenly that they should take turns instead."""
        each = self.share(self.largest, threads)
        longest = ceil(self.blocks / (threads // each)) * self.largest / each
        return (
            self.largest >= _POINTS_PER_THREAD * threads and longest > 1.1 * self.points / threads
        )


class BlockStep:
    """The program has one step and one result. Its slots count the arguments, then the result."""

    def __init__(
        self,
        program: Program,
        labels: list[tuple[int | None, ...]],
        out_labels: tuple[int | None, ...],
        alpha: complex,
        load: Load,
    ) -> None:
        """An axis of length 1 has no label."""
        self.program, self.alpha, self.load = program, alpha, load
        self.labels, self.out_labels = labels, out_labels

    def __call__(self, *arguments: Any) -> Array:
        blocks = tuple(map(_unwrapped, arguments))
        sizes = {
            label: size
            for labels, block in zip(self.labels, blocks, strict=True)
            for label, size in zip(labels, block.shape, strict=True)
        } | {None: 1}

        def in_block(view: View) -> View:
            shape = [
                n if n == 1 else sizes[a] for a, n in zip(view.labels, view.shape, strict=True)
            ]
            return view._replace(shape=tuple(shape))

        [step], [result] = self.program.steps, self.program.results
        step = replace_views(step, in_block)
        shape = tuple([sizes[label] for label in self.out_labels])
        assert result is not None and prod(shape) == prod(outputs_of(step)[0].shape)
        program = self.program._replace(results=(Result(shape, *result[1:]),), steps=(step,))
        threads = get_num_threads()
        waits = threads > 1 and self.load.leaves_idle(threads)
        share = threads if waits else self.load.share(prod(sizes.values()), threads)
        with _turn if waits else nullcontext(), limit_threads(share):
            return run_program(program, blocks, alpha=self.alpha)[0]


def add_blocks(blocks: Any, axis: tuple[int, ...], keepdims: bool, **_: Any) -> Array:
    """One node of a tree of sums. Unlike Dask's own sum, it does not join the blocks first."""
    total, *others = flatten(blocks, list) if isinstance(blocks, list) else [blocks]
    for index, block in enumerate(others):
        total = np.add(total, block, out=total if index else None)
    return total if keepdims else total.squeeze(axis)


def _unwrapped(argument: Any) -> Array:
    """Dask passes the blocks along an axis that the result lacks in a list, here always of one."""
    while isinstance(argument, list):
        [argument] = argument
    return argument
