"""The vector-Jacobian product of a whole program. It is a program again, so the rule repeats."""

from collections import defaultdict
from collections.abc import Sequence, Set
from itertools import count

from ._formulas import HIGHEST_ORDER
from ._graph import Graph
from ._program import (
    Contract,
    MapReduce,
    Program,
    Result,
    Step,
    View,
    depending_on,
    extents_of,
    inputs_of,
    needed_for,
    outputs_of,
    replace_views,
    unused_label,
    views_of,
)

_MOST_ARRAYS, _MOST_REGISTERS = 13, 96  # that a back end must take in one MapReduce


def pull_back(
    program: Program,
    gradients: Sequence[Result | None],
    given: Sequence[bool],
    *,
    kept: Sequence[int] = (),
    conjugated: Set[int] = frozenset(),
    as_in_pytorch: bool = True,
) -> Program:
    """`gradients` has an entry for each operand, and `given` one for each result's cotangent.

    The new operands are the old ones, the cotangents, and then the values of the results in
    `kept`, which need not be computed again. Those in `conjugated` stand for their conjugates.
    """
    return _Reversal(program, gradients, given, kept, conjugated, as_in_pytorch).finish()


def _flipped(view: View, flips: bool) -> View:
    return view._replace(conjugated=not view.conjugated) if flips else view


def _alike(first: Contract, second: Contract) -> bool:
    keys = [
        (step.conjugates_alpha, [(view.shape, view.labels) for view in inputs_of(step)])
        for step in (first, second)
    ]
    return keys[0] == keys[1]


class _Reversal:
    """A result's slot becomes that of its cotangent, and the temporaries move up."""

    def __init__(
        self,
        program: Program,
        gradients: Sequence[Result | None],
        given: Sequence[bool],
        kept: Sequence[int],
        conjugated: Set[int],
        as_in_pytorch: bool,
    ) -> None:
        self.program, self.gradients = program, gradients
        self.conjugated, self.as_in_pytorch = conjugated, as_in_pytorch
        self.is_complex = program.dtype.kind == "c"
        arrays = len(gradients) + len(program.results)
        self.kept = {len(gradients) + index: arrays + place for place, index in enumerate(kept)}
        self.first_result = arrays + len(kept)
        self.first_temporary = self.first_result + len(gradients)
        moves = {arrays + i: self.first_temporary + i for i in range(program.temporaries)}
        self.slots = count(self.first_temporary + program.temporaries)
        forward = [replace_views(step, lambda view: _moved(view, moves)) for step in program.steps]
        self.views = {view.slot: view for step in forward for view in views_of(step)}

        self.varied = depending_on(forward, {slot for slot, own in enumerate(gradients) if own})
        self.terms: dict[int, list[View]] = defaultdict(list)  # of each slot's cotangent
        for slot, result in enumerate(program.results, len(gradients)):
            if (view := self.views.get(slot)) and result and given[slot - len(gradients)]:
                is_real = view.real_part or not (self.is_complex and result.dtype.kind == "c")
                self.terms[slot] = [view._replace(conjugated=slot in conjugated, real_part=is_real)]

        self.steps = needed_for(forward, set(moves.values()))
        self.products: dict[int, Contract] = {}  # by the temporary that each writes
        for step in reversed(forward):
            if isinstance(step, Contract):
                self.reverse_contract(step)
            else:
                self.reverse_map_reduce(step)

    def temporary(self, *views: View) -> View:
        extents = {label: size for view in views for label, size in extents_of(view).items()}
        return View(next(self.slots), tuple(extents.values()), tuple(extents), False, False)

    def cotangent(self, view: View) -> View | None:
        terms = self.terms[view.slot]
        if len(terms) < 2:
            return terms[0] if terms else None
        graph, total = Graph(terms, self.is_complex), None
        for register in graph.inputs:
            total = graph.add(total, register)
        out = self.temporary(view)
        self.steps += graph.steps([(out, total)])
        return out

    def reverse_contract(self, step: Contract) -> None:
        """From alpha * a * b, a gets conj(alpha * b) * cotangent; conj(a) gets its conjugate."""
        cotangent = self.cotangent(step.out)
        for own, other, is_first in [
            (pair[place], pair[1 - place], not place) for pair in step.pairs for place in range(2)
        ]:
            if cotangent is None or own.slot not in self.varied:
                continue
            turns = own.conjugated ^ (own.slot in self.conjugated)
            flips = self.as_in_pytorch ^ turns
            a, b = _flipped(cotangent, turns), _flipped(other, flips)
            pair = (a, b) if is_first else (b, a)
            product = Contract(self.temporary(own), (pair,), step.conjugates_alpha ^ flips)
            for term in self.terms[own.slot]:
                if term.slot in self.products and _alike(self.products[term.slot], product):
                    self.terms[own.slot].remove(term)
                    product = product._replace(pairs=self.products[term.slot].pairs + product.pairs)
                    break
            self.products[product.out.slot] = product
            self.terms[own.slot].append(product.out)
            self.steps.append(product)

    def reverse_map_reduce(self, step: MapReduce) -> None:
        given = [(view, value) for out, value in step.outputs if (view := self.cotangent(out))]
        saved = [(_moved(v, self.kept), value) for v, value in step.outputs if v.slot in self.kept]
        graph = Graph([*step.inputs, *[view for view, _ in given + saved]], self.is_complex)
        registers, extra = graph.repeat(step), iter(graph.inputs[len(step.inputs) :])

        def in_convention(register: int) -> int:
            return register if self.as_in_pytorch else graph.conjugate(register)

        sums = graph.pull_back([(registers[v], in_convention(next(extra))) for _, v in given])
        for _, value in saved:
            graph.save(registers[value], next(extra))
        outputs = []
        for register, view in enumerate(step.inputs):
            if view.slot not in self.varied or register not in sums:
                continue
            value = in_convention(sums[register])
            value = graph.conjugate(value) if view.slot in self.conjugated else value
            term = graph.view_of(value)
            if view.slot < self.first_temporary or not term or extents_of(term) != extents_of(view):
                term = self.temporary(view)
                outputs.append((term, value))
            self.terms[view.slot].append(term)
        self.steps += graph.steps(outputs)

    def fitted(self, step: Step) -> list[Step]:
        """A step that is too large becomes one for each node and output."""
        if isinstance(step, Contract):
            return [step]
        if any(len(node.derivative) > HIGHEST_ORDER for node in step.nodes):
            raise NotImplementedError(
                f"a derivative of order {HIGHEST_ORDER + 1} of an elementwise functor was asked "
                f"for; expected at most order {HIGHEST_ORDER}"
            )
        arrays, registers = len(views_of(step)), len(step.inputs) + len(step.nodes)
        if arrays <= _MOST_ARRAYS and registers <= _MOST_REGISTERS:
            return [step]
        views = list(step.inputs)
        steps: list[Step] = []
        for node in step.nodes:
            sources = tuple([views[source] for source in node.sources])
            views.append(self.temporary(*sources))
            node = node._replace(sources=tuple(range(len(sources))))
            steps.append(MapReduce(sources, (node,), ((views[-1], len(sources)),)))
        return steps + [MapReduce((views[value],), (), ((out, 0),)) for out, value in step.outputs]

    def finish(self) -> Program:
        """The temporary that has a whole gradient becomes that result."""
        labels = count(unused_label(self.program.steps))
        results: dict[int, View] = {}
        for slot, gradient in enumerate(self.gradients):
            if gradient is None:
                continue
            view, result = self.views.get(slot), self.first_result + slot
            if view and (total := self.cotangent(view)):
                is_real = view.real_part or gradient.dtype.kind != "c"
                results[total.slot] = View(result, view.shape, view.labels, False, is_real)
            else:
                own = tuple([next(labels) for _ in gradient.shape])
                self.steps.append(
                    Contract(View(result, gradient.shape, own, False, False), (), False)
                )
        steps = needed_for(self.steps, {*results, *range(self.first_result, self.first_temporary)})
        steps = [part for step in steps for part in self.fitted(step)]
        written = [out.slot for step in steps for out in outputs_of(step)]
        held = [slot for slot in written if slot >= self.first_temporary and slot not in results]
        moves = {slot: self.first_temporary + place for place, slot in enumerate(held)}
        steps = [replace_views(s, lambda v: results.get(v.slot) or _moved(v, moves)) for s in steps]
        return self.program._replace(
            results=tuple(self.gradients), steps=tuple(steps), temporaries=len(held)
        )


def _moved(view: View, moves: dict[int, int]) -> View:
    return view._replace(slot=moves[view.slot]) if view.slot in moves else view
