"""Programs for a product of many labelled arrays, taken pair by pair, and for its gradient."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from ._dtypes import arithmetic, floating, product_dtypes, promote
from ._graph import Graph
from ._program import Call, Contract, DType, Program, Step, View, dtypes_of, extents_of
from ._results import Labelling, Results, wrong_shape

Extents = dict[int, int]  # the sizes of the axes that are not of length 1, by label
Pairs = Sequence[tuple[int, int]]  # the operands count from 0, and each product comes next


class Network(NamedTuple):
    operands: Sequence[Labelling]
    out: Labelling
    order: Callable[[list[Extents], Extents], Pairs]  # given those of the operands and the result


class _Node(NamedTuple):
    extents: Extents
    parts: tuple[int, ...]  # none for an operand, one for a sum within it, two for a product


class _Tree:
    def __init__(self, call: Call, network: Network) -> None:
        self.call, self.network = call, network
        self.dtypes = list(dtypes_of(call).values())
        self.views = {
            slot: View(slot, *like[1:], call.conjugated[slot], False)
            for slot, like in enumerate(network.operands)
        }
        self.nodes = [_Node(extents_of(view), ()) for view in self.views.values()]
        self.steps: list[Step] = []
        self.temporaries = 0
        self.is_empty = any(0 in like.shape for like in network.operands)  # so is each sum
        self.is_complex = any(dtype.kind == "c" for dtype in self.dtypes[: len(self.nodes)])

        kept = extents_of(View(0, *network.out[1:], False, False))
        uses = Counter([label for node in self.nodes for label in node.extents] + list(kept))
        tops = list(range(len(self.nodes)))
        for index in range(len(tops)):
            extents = self.nodes[index].extents
            if len(tops) > 1 and any(uses[label] == 1 for label in extents):
                shared = {label: size for label, size in extents.items() if uses[label] > 1}
                tops[index] = self._add(shared, index)
        self.order = tuple(network.order([self.nodes[top].extents for top in tops], kept))
        for pair in self.order:
            left, right = (self.nodes[tops[place]].extents for place in pair)
            uses.subtract(left.keys() & right.keys())
            merged = _merged(
                *((left, right) if prod(left.values()) >= prod(right.values()) else (right, left))
            )
            extents = {label: size for label, size in merged.items() if uses[label] > 1}
            tops.append(self._add(extents, tops[pair[0]], tops[pair[1]]))
        if not self.order:
            self._add(kept, 0)

    def _add(self, extents: Extents, *parts: int) -> int:
        self.nodes.append(_Node(extents, parts))
        return len(self.nodes) - 1

    def temporary(self, node: int) -> View:
        extents = self.nodes[node].extents
        slot = len(self.call.operands) + len(self.call.outs) + self.temporaries
        self.temporaries += 1
        return View(slot, tuple(extents.values()), tuple(extents), False, False)

    def emit(self, out: View, factors: Sequence[View]) -> None:
        if len(factors) == 2:
            self.steps.append(Contract(out, ((factors[0], factors[1]),), False))
        else:
            graph = Graph(factors, self.is_complex)
            self.steps += graph.steps([(out, graph.inputs[0])])

    def compute(self, node: int, out: View | None = None) -> None:
        self.views[node] = out or self.temporary(node)
        self.emit(self.views[node], [self.views[part] for part in self.nodes[node].parts])

    def program(self, results: Results) -> Program:
        program = results.program(self.steps, self.temporaries)
        return program._replace(holds_intermediates=True, order=self.order)


def network_program(call: Call, network: Network, out_dtype: DType | None) -> Program:
    tree = _Tree(call, network)
    dtype, working = product_dtypes(tree.dtypes)
    [first, *others] = network.operands
    if not others and {*first.labels} <= {*network.out.labels}:  # it only moves elements
        dtype = promote(tree.dtypes[0])
    results = Results(call, working)
    out = results.add(0, network.out, dtype, not tree.is_complex, out_dtype)
    if tree.is_empty:
        return results.program([Contract(out, (), False)])
    root = len(tree.nodes) - 1
    for node in range(len(network.operands), root):
        tree.compute(node)
    tree.compute(root, out._replace(real_part=False))
    return tree.program(results)


def network_gradient(call: Call, network: Network, needs: Sequence[bool] | None) -> Program:
    """The call's last operand is dout."""
    tree, count = _Tree(call, network), len(network.operands)
    dout = call.operands[count]
    assert dout is not None
    if dout.shape != network.out.shape:
        raise wrong_shape("dout", dout.shape, network.out.shape, "the product")
    results = Results(call, arithmetic(floating(*dict.fromkeys(tree.dtypes))), needs)
    outs = [
        results.add_gradient(index, like, dtype, dtype.kind != "c")
        for index, (like, dtype) in enumerate(zip(network.operands, tree.dtypes, strict=False))
    ]
    if tree.is_empty:
        steps = [Contract(out, (), False) for out in outs if out]
        return results.program(steps)._replace(holds_intermediates=True)
    wanted = [out is not None for out in outs]
    for node in tree.nodes[count:]:
        wanted.append(any(wanted[part] for part in node.parts))
    # A part's value is needed for the other part's gradient, and for its parent's value.
    valued = [False] * len(tree.nodes)
    for index in reversed(range(count, len(tree.nodes))):
        parts = tree.nodes[index].parts
        for part in parts:
            valued[part] = valued[index] or any(wanted[p] for p in parts if p != part)
    for index in range(count, len(tree.nodes)):
        if valued[index]:
            tree.compute(index)

    root = len(tree.nodes) - 1
    cotangents = {root: View(count, *network.out[1:], call.conjugated[count], not tree.is_complex)}
    for index in reversed(range(count, len(tree.nodes))):
        parts = tree.nodes[index].parts
        for part in parts:
            if wanted[part]:
                cotangents[part] = (part < count and outs[part]) or tree.temporary(part)
                factors = [
                    cotangents[index] if other == part else _conjugate(tree.views[other])
                    for other in parts
                ]
                tree.emit(cotangents[part], factors)
    return tree.program(results)


def _merged(larger: Extents, smaller: Extents) -> Extents:
    """The larger one's order of axes, with the other's own axes beside the last that they share."""
    items = list(larger.items())
    place = max([i + 1 for i, label in enumerate(larger) if label in smaller], default=len(items))
    return dict(items[:place]) | {a: n for a, n in smaller.items() if a not in larger} | larger


def _conjugate(view: View) -> View:
    return view._replace(conjugated=not view.conjugated)
