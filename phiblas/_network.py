"""Programs for a product of many labelled arrays, taken pair by pair, and for its gradient."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, count
from math import prod
from typing import NamedTuple

from ._dtypes import arithmetic, floating, product_dtypes, promote
from ._graph import Graph
from ._program import Call, Contract, DType, Program, Step, View, dtypes_of, extents_of
from ._pull_back import pull_back
from ._results import Labelling, Results, wrong_shape

type Extents = dict[int, int]  # the sizes of the axes that are not of length 1, by label
type Pairs = Sequence[tuple[int, int]]  # the operands count from 0, and each product comes next


class Network(NamedTuple):
    operands: Sequence[Labelling]
    out: Labelling
    order: Callable[[list[Extents], Extents], Pairs]  # given those of the operands and the result


class _Tree:
    """Lists the steps: first the sums within an operand, and then the products."""

    def __init__(self, call: Call, network: Network, out: View, is_complex: bool) -> None:
        self.steps: list[Step] = []
        self.is_complex, self.slots = is_complex, count(out.slot + 1)
        tops = [
            View(slot, *like[1:], call.conjugated[slot], False)
            for slot, like in enumerate(network.operands)
        ]
        kept, extents = extents_of(out), list(map(extents_of, tops))
        uses = Counter([label for own in extents for label in own] + list(kept))
        for index, own in enumerate(extents):
            if len(tops) > 1 and any(uses[label] == 1 for label in own):
                extents[index] = {label: size for label, size in own.items() if uses[label] > 1}
                tops[index] = self._sum(tops[index], self._temporary(extents[index]))
        self.order = tuple(network.order(list(extents), kept))
        for place, (i, j) in enumerate(self.order, 1):
            uses.subtract(extents[i].keys() & extents[j].keys())
            merged = _merged(*sorted([extents[i], extents[j]], key=lambda own: -prod(own.values())))
            extents.append({label: size for label, size in merged.items() if uses[label] > 1})
            tops.append(self._temporary(extents[-1]) if place < len(self.order) else out)
            self.steps.append(Contract(tops[-1], ((tops[i], tops[j]),), False))
        if not self.order:
            self._sum(tops[0], out)

    def _temporary(self, extents: Extents) -> View:
        return View(next(self.slots), tuple(extents.values()), tuple(extents), False, False)

    def _sum(self, view: View, out: View) -> View:
        graph = Graph([view], self.is_complex)
        self.steps += graph.steps([(out, graph.inputs[0])])
        return out


def network_program(call: Call, network: Network, out_dtype: DType | None) -> Program:
    dtypes = list(dtypes_of(call).values())
    dtype, working = product_dtypes(dtypes)
    [first, *others] = network.operands
    if not others and {*first.labels} <= {*network.out.labels}:  # it only moves elements
        dtype = promote(dtypes[0])
    results = Results(call, working)
    out = results.add(0, network.out, dtype, dtype.kind != "c", out_dtype)
    if any(0 in like.shape for like in network.operands):  # so is each sum
        return results.program([Contract(out, (), False)])
    tree = _Tree(call, network, out._replace(real_part=False), dtype.kind == "c")
    program = results.program(tree.steps, len(tree.steps) - 1)
    return program._replace(holds_intermediates=True, order=tree.order)


def network_gradient(call: Call, network: Network, needs: Sequence[bool] | None) -> Program:
    """The call's last operand is dout."""
    dout, dtypes = call.operands[-1], list(dtypes_of(call).values())
    assert dout is not None
    if dout.shape != network.out.shape:
        raise wrong_shape("dout", dout.shape, network.out.shape, "the product")
    results = Results(call, arithmetic(floating(*dict.fromkeys(dtypes))), needs)
    for index, (like, dtype) in enumerate(zip(network.operands, dtypes, strict=False)):
        results.add_gradient(index, like, dtype, dtype.kind != "c")
    product = call._replace(operands=call.operands[:-1], dtypes=call.dtypes[:-1], outs=(None,))
    forward = network_program(product, network, None)._replace(dtype=results.working)
    conjugated = set(compress(count(), call.conjugated))
    return pull_back(forward, results.results, [True], conjugated=conjugated)


def _merged(larger: Extents, smaller: Extents) -> Extents:
    """The larger one's order of axes, with the other's own axes beside the last that they share."""
    items = list(larger.items())
    place = max([i + 1 for i, label in enumerate(larger) if label in smaller], default=len(items))
    return dict(items[:place]) | {a: n for a, n in smaller.items() if a not in larger} | larger
