"""Finds the order of a matrix chain: the cheapest, or for a very long one a good one."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ._native.ordering import cheapest_splits

LONGEST_OPTIMAL = 500


def chain_order(sides: list[int], batches: list[dict[int, int]]) -> list[tuple[int, int]]:
    """The pairs to multiply, in turn. The operands count from 0, and each product comes next.

    Operand i is `sides[i]` by `sides[i + 1]`, and `batches[i]` has its batch sizes by label.
    """
    sides = [max(side, 1) for side in sides]
    if len(batches) > LONGEST_OPTIMAL:
        return _order_by_runs(sides, batches)
    splits = cheapest_splits(np.array(sides, float), _batch_sizes(batches))
    pairs: list[tuple[int, int]] = []
    done, waiting = [], [(0, len(batches) - 1, False)]
    while waiting:
        first, last, has_parts = waiting.pop()
        if first == last:
            done.append(first)
        elif has_parts:
            pairs.append((done[-2], done[-1]))
            done[-2:] = [len(batches) + len(pairs) - 1]
        else:
            split = splits.item(first, last)
            waiting += [(first, last, True), (split + 1, last, False), (first, split, False)]
    return pairs


def _batch_sizes(batches: list[dict[int, int]]) -> NDArray[np.float64]:
    """At [i, j], how many matrices the product of operands i to j has."""
    sizes = np.ones((len(batches), len(batches)))
    for label, size in {a: n for batch in batches for a, n in batch.items()}.items():
        seen = np.cumsum([0] + [label in batch for batch in batches])
        sizes[seen[None, 1:] > seen[:-1, None]] *= max(size, 1)
    return sizes


def _order_by_runs(sides: list[int], batches: list[dict[int, int]]) -> list[tuple[int, int]]:
    """First each run of operands with the same batch axes, and then the runs' products."""
    starts = [i for i in range(len(batches)) if not i or batches[i] != batches[i - 1]]
    pairs: list[tuple[int, int]] = []

    def multiply(members: list[int], order: list[tuple[int, int]]) -> int:
        for left, right in order:
            members.append(len(batches) + len(pairs))
            pairs.append((members[left], members[right]))
        return members[-1]

    bounds = [*starts, len(batches)]
    runs = [multiply([*range(a, b)], _fan_order(sides[a : b + 1])) for a, b in pairwise(bounds)]
    outer = [sides[bound] for bound in bounds]
    is_short = len(runs) <= LONGEST_OPTIMAL
    multiply(
        runs, chain_order(outer, [batches[i] for i in starts]) if is_short else _fan_order(outer)
    )
    return pairs


def _fan_order(sides: list[int]) -> list[tuple[int, int]]:
    """Outwards from the narrowest place, but first any two neighbours for which that is cheaper."""
    count, least = len(sides) - 1, min(sides)
    pairs: list[tuple[int, int]] = []
    halves: list[int] = []

    def join(inner: int, outer: int, rightwards: bool) -> int:
        pairs.append((inner, outer) if rightwards else (outer, inner))
        return count + len(pairs) - 1

    for operands in (range(sides.index(least) - 1, -1, -1), range(sides.index(least), count)):
        rightwards = operands.step > 0
        stack: list[tuple[int, int]] = []  # each with its inner side
        for operand in operands:
            inner, outer = sides[operand + (not rightwards)], sides[operand + rightwards]
            while stack and 1 / inner + 1 / least < 1 / stack[-1][1] + 1 / outer:
                before, inner = stack.pop()
                operand = join(before, operand, rightwards)
            stack.append((operand, inner))
        for place, (operand, _) in enumerate(stack):
            halves.append(join(halves.pop(), operand, rightwards) if place else operand)
    if len(halves) == 2:
        join(halves[0], halves[1], True)
    return pairs
