"""Builds map_reduce steps from formulas, and their derivatives of any order by one rule."""

from collections.abc import Iterable, Sequence

from ._formulas import BINARIES, FORMULAS, FROM_VALUE, HIGHEST_ORDER
from ._program import Contract, MapReduce, Node, Step, View, keep_outputs

Value = int | None  # a register, or None for zero
# Where a value is broadcast, or summed back, for _stages.py. Each is the other's gradient.
SPREAD, SUM = "spread", "sum"
CROSSINGS = {SPREAD: SUM, SUM: SPREAD}


class Graph:
    """The registers are one input for each slot, then the nodes."""

    def __init__(self, views: Sequence[View], is_complex: bool) -> None:
        self.views = [view._replace(conjugated=False) for view in views]
        self.is_complex = is_complex
        self.nodes: list[Node] = []
        # The identity stops a later conjugate from cancelling past the operand's own register.
        self.inputs = [
            self.apply("identity", self.conjugate(slot)) if view.conjugated else slot
            for slot, view in enumerate(views)
        ]
        self._replacements: dict[int, int] = {}
        self._values: dict[tuple[str, int], int] = {}

    def apply(
        self, function: str, *sources: int, parameters: tuple[float, ...] = (), derivative: str = ""
    ) -> int:
        node = Node(function, parameters, derivative, sources)
        if node not in self.nodes:
            self.nodes.append(node)
        return len(self.views) + self.nodes.index(node)

    def repeat(self, step: MapReduce) -> list[int]:
        """Add the nodes of a step whose inputs come first here; return its registers' places."""
        places = list(range(len(step.inputs)))
        for function, parameters, derivative, sources in step.nodes:
            own = [places[source] for source in sources]
            places.append(self.apply(function, *own, parameters=parameters, derivative=derivative))
        return places

    def view_of(self, value: int) -> View | None:
        """The input that this value is, if it is one."""
        value = self._resolved(value)
        return self.views[value] if value < len(self.views) else None

    def conjugate(self, value: int) -> int:
        if not self.is_complex:
            return value
        node = self._node(value)
        if node and node.function == "conjugate":
            return node.sources[0]
        return self.apply("conjugate", value)

    def add(self, first: Value, second: Value) -> Value:
        if first is None or second is None:
            return second if first is None else first
        return self.apply("add", first, second)

    def _node(self, register: int) -> Node | None:
        return self.nodes[register - len(self.views)] if register >= len(self.views) else None

    def _weighted(
        self, node: Node, derivative: str, arguments: Sequence[int], weight: int
    ) -> Value:
        formula = FORMULAS[node.function].derivatives.get(derivative)
        if formula is None and len(derivative) <= HIGHEST_ORDER:  # a higher one is only unknown
            return None
        if formula == "1":
            return weight
        return self.apply(
            node.function, *arguments, weight, parameters=node.parameters, derivative=derivative
        )

    def pull_back(self, cotangents: Iterable[tuple[Value, Value]]) -> dict[int, int]:
        """Given values with their cotangents, return the cotangent of each register before them.

        They travel conjugated, which makes every step a plain product with a derivative.
        """
        sums: dict[int, int] = {}

        def give(register: int, term: Value) -> None:
            if (total := self.add(sums.get(register), term)) is not None:
                sums[register] = total

        for value, cotangent in cotangents:
            if value is not None and cotangent is not None:
                give(value, self.conjugate(cotangent))
        for register in reversed(range(len(self.views), max(sums, default=0) + 1)):
            node, cotangent = self._node(register), sums.get(register)
            if node is None or cotangent is None:
                continue
            if node.function == "conjugate":
                give(node.sources[0], self.conjugate(cotangent))
                continue
            if node.function in CROSSINGS:
                give(node.sources[0], self.apply(CROSSINGS[node.function], cotangent))
                continue
            variables = "xy" if node.function in BINARIES else "z"
            arguments = node.sources[: len(variables)]
            if node.derivative:
                give(node.sources[-1], self._weighted(node, node.derivative, arguments, cotangent))
                cotangent = self.apply("multiply", cotangent, node.sources[-1])
            for variable, argument in zip(variables, arguments, strict=True):
                derivative = "".join(sorted(node.derivative + variable))
                give(argument, self._weighted(node, derivative, arguments, cotangent))
        return {register: self.conjugate(total) for register, total in sums.items()}

    def save(self, register: int, saved: int) -> None:
        """Read a node's value from `saved`, and take its slope from there if the table can."""
        self._replacements[register] = saved
        node = self._node(register)
        formula = FORMULAS.get(node.function) if node else None
        if node and formula and FROM_VALUE in formula.derivatives:
            self._values[node.function, node.sources[0]] = saved

    def _as_run(self, node: Node) -> Node:
        """The node with saved values in place, and without the arguments that it ignores."""
        name, parameters, derivative, sources = node
        if derivative:
            formula = FORMULAS[name]
            expression = formula.derivatives.get(derivative, "")
            if derivative == "z" and (name, sources[0]) in self._values:
                derivative, sources = FROM_VALUE, (self._values[name, sources[0]], sources[1])
            elif expression in ("x", "y"):
                name, derivative = "multiply", ""
                sources = (sources["xy".index(expression)], sources[2])
            elif expression in ("-1", *formula.parameters):
                sources = sources[-1:] * len(sources)
        return Node(name, parameters, derivative, tuple(map(self._resolved, sources)))

    def _resolved(self, register: int) -> int:
        """An identity keeps a register of its own only so that it has a cotangent of its own."""
        if register in self._replacements:
            return self._replacements[register]
        node = self._node(register)
        if node is None or node.function not in ("identity", SPREAD):
            return register
        source = self._resolved(node.sources[0])
        return register if node.function == SPREAD and self._node(source) else source

    def steps(self, outputs: Iterable[tuple[View, Value]]) -> list[Step]:
        """One pass that writes these outputs, reading no more than they need."""
        steps: list[Step] = []
        computed = []
        for view, value in outputs:
            if value is None:
                steps.append(Contract(view, (), False))
            else:
                computed.append((view, self._resolved(value)))
        if computed:
            nodes = tuple(map(self._as_run, self.nodes))
            steps.append(keep_outputs(MapReduce(tuple(self.views), nodes, ()), computed))
        return steps
