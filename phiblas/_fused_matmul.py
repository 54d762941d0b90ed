"""Checks and describes the product with an epilogue, and its gradient."""

from math import prod
from typing import NamedTuple

from ._activation import Activation
from ._derivatives import FORMULAS
from ._dtypes import (
    FLOAT64,
    INT64,
    arithmetic,
    check_dtype,
    check_formulas_take,
    floating,
    gives_slopes,
    is_floating,
    is_integer,
    product_dtypes,
    promote,
    real_counterpart,
    scalar_kind,
    widened,
)
from ._graph import Graph
from ._matmul import label_product
from ._program import Call, Contract, DType, Program, Shape, Step, View, dtypes_of, views_of
from ._results import Labelling, Results, wrong_shape

_X, _Y, _BIAS, _RESIDUAL, _ALPHA, _OUT_SCALE, _DOUT, _RESULT, _INTERMEDIATE = range(9)


class Arrangement(NamedTuple):
    transpose_x: bool
    transpose_y: bool
    reshape_x: Shape | None
    axes_x: Shape | None
    reshape_y: Shape | None
    axes_y: Shape | None
    axes_out: Shape | None
    reshape_out: Shape | None


class _Layer:
    """The forward computation. Its graph reads the product from the first temporary."""

    def __init__(self, call: Call, arrangement: Arrangement, activation: Activation | None) -> None:
        self.call = call
        self.dtypes = dtypes_of(call)
        for slot, dtype in self.dtypes.items():
            check_dtype(dtype, call.operand_names[slot])
        self.dtype, self.working = self._result_dtypes(activates=activation is not None)
        self.is_real = self.dtype.kind != "c"
        if activation is not None:
            check_formulas_take(self.dtype, activation.name)
        self.reshapes = tuple(
            name
            for name, shape in arrangement._asdict().items()
            if name.startswith("reshape") and shape is not None
        )

        self._label(arrangement)
        self.views = [
            View(slot, *like[1:], call.conjugated[slot], self.is_real and slot >= _DOUT)
            for slot, like in enumerate(self.likes)
        ]
        self.first_temporary = len(call.operands) + len(call.outs)
        self.graph = graph = Graph([*self.views, self.temporary(0)], not self.is_real)
        self.product = value = graph.inputs[-1]
        for slot, function in ((_ALPHA, "multiply"), (_BIAS, "add"), (_RESIDUAL, "add")):
            if slot in self.dtypes:
                value = graph.apply(function, value, graph.inputs[slot])
        self.value = self.intermediate = value
        if activation is not None and activation.name != "identity":
            self.value = graph.apply(activation.name, value, parameters=activation.parameters)
        if _OUT_SCALE in self.dtypes:
            self.value = graph.apply("multiply", self.value, graph.inputs[_OUT_SCALE])

    def _result_dtypes(self, *, activates: bool) -> tuple[DType, DType]:
        """The default result and the arithmetic. Scales raise only the kind."""
        factors = [self.dtypes[_X], self.dtypes[_Y]]
        terms, scales = (
            [self.dtypes[slot] for slot in slots if slot in self.dtypes]
            for slots in ((_BIAS, _RESIDUAL), (_ALPHA, _OUT_SCALE))
        )
        kinds = {scalar_kind(self.call.alpha), "f" if activates else "b"}
        kinds |= {"i" if is_integer(d) else "c" if d.kind == "c" else "f" for d in terms + scales}
        kind = max(kinds, key="bifc".index)
        if not all(map(is_integer, factors)):
            return product_dtypes(factors + terms, kind)
        dtype, working = product_dtypes(factors, kind)
        if kind == "i" and terms:
            dtype = promote(dtype, *terms)
            working = widened(working, dtype) if working.itemsize > dtype.itemsize else dtype
        return dtype, working

    def _label(self, how: Arrangement) -> None:
        shapes = [None if operand is None else operand.shape for operand in self.call.operands]
        x, y = shapes[_X] or (), shapes[_Y] or ()
        x_view, y_view = _reshaped(x, how.reshape_x, "x"), _reshaped(y, how.reshape_y, "y")
        x_axes, y_axes = _axes(x_view, how.axes_x, "x"), _axes(y_view, how.axes_y, "y")
        for name, shape in (("x", x_view), ("y", y_view)):
            if not shape:
                raise ValueError(f"{name} has shape (); expected an array of rank 1 or more")
        x_like, y_like, self.whole = label_product(
            _permuted(x_view, x_axes), _permuted(y_view, y_axes), how.transpose_x, how.transpose_y
        )
        out_axes = _axes(self.whole.shape, how.axes_out, "out")
        out_view = _permuted(self.whole.shape, out_axes)
        self.out = Labelling(
            _reshaped(out_view, how.reshape_out, "out"),
            out_view,
            _permuted(self.whole.labels, out_axes),
        )
        self.likes = [
            Labelling(x, x_view, _permuted(x_like.labels, _inverse(x_axes))),
            Labelling(y, y_view, _permuted(y_like.labels, _inverse(y_axes))),
            *(self._broadcasting(slot, shapes[slot] or ()) for slot in range(_BIAS, _DOUT)),
            self.out,
            self.out,
            self.whole,
        ][: len(shapes)]
        for slot in range(_DOUT, len(shapes)):
            given, wanted = shapes[slot], self.likes[slot].shape
            if given is not None and given != wanted:
                owner = "the product" if slot == _INTERMEDIATE else "the result"
                raise wrong_shape(self.call.operand_names[slot], given, wanted, owner)

    def _broadcasting(self, slot: int, shape: Shape) -> Labelling:
        whole, missing = self.whole.shape, len(self.whole.shape) - len(shape)
        if missing < 0 or any(a not in (1, b) for a, b in zip(shape, whole[missing:], strict=True)):
            raise ValueError(
                f"{self.call.operand_names[slot]} has shape {shape}; "
                f"expected one that broadcasts to the product's, {whole}"
            )
        return Labelling(shape, shape, self.whole.labels[missing:])

    def intermediate_dtype(self, working: DType, result: DType) -> DType:
        """A wider result widens it; a narrower one does not narrow it."""
        if is_floating(working):
            return real_counterpart(working) if self.is_real else working
        if result.kind != "b" and self.dtype.kind == "b":
            return INT64
        return working if result.itemsize > self.dtype.itemsize else self.dtype

    def temporary(self, index: int) -> View:
        return View(self.first_temporary + index, *self.whole[1:], False, False)

    def multiply_into(self, out: View) -> Contract:
        return Contract(out, ((self.views[_X], self.views[_Y]),), False)

    def program(self, results: Results, steps: list[Step]) -> Program:
        if any(view.slot == self.first_temporary for step in steps for view in views_of(step)):
            steps.insert(0, self.multiply_into(self.temporary(0)))
        program = results.program(steps, results.temporaries_in(steps), is_real=self.is_real)
        return program._replace(reshapes=self.reshapes)


def describe_layer(
    call: Call, arrangement: Arrangement, activation: Activation | None, out_dtype: DType | None
) -> Program:
    layer = _Layer(call, arrangement, activation)
    results = Results(call, layer.working)
    out = results.add(0, layer.out, layer.dtype, layer.is_real, out_dtype, quantises=True)
    outputs, [result, *_] = [(out, layer.value)], results.results
    assert result is not None
    if len(call.outs) == 2:
        saved = layer.intermediate_dtype(results.working, result.dtype)
        outputs.append((results.add(1, layer.whole, saved, layer.is_real), layer.intermediate))
    of_bytes = layer.dtypes[_X].itemsize == layer.dtypes[_Y].itemsize == 1
    widest = max(result.dtype.itemsize for result in results.results if result)
    if of_bytes and results.working == INT64 and widest <= 4:
        results.working = FLOAT64  # exact for whatever such a result holds, and it cannot wrap
    if outputs == [(out, layer.product)]:
        return layer.program(results, [layer.multiply_into(out)])
    return layer.program(results, layer.graph.steps(outputs))


def describe_layer_grad(
    call: Call,
    arrangement: Arrangement,
    activation: Activation | None,
    needs: tuple[bool, ...] | None,
) -> Program:
    layer = _Layer(call, arrangement, activation)
    graph, dtypes = layer.graph, layer.dtypes
    for name, given in zip(call.out_names, call.outs, strict=True):
        if call.beta and layer.is_real and given is not None and given.dtype.kind == "c":
            raise TypeError(
                f"{name} has dtype {given.dtype} and beta is {call.beta}; expected a real array "
                "to add a real layer's gradient to"
            )
    results = Results(call, arithmetic(floating(layer.dtype, dtypes[_DOUT])), needs)
    dx, dy, dbias, dresidual = (
        results.add_gradient(slot, layer.likes[slot], dtypes[slot], dtypes[slot].kind != "c")
        if slot in dtypes
        else None
        for slot in range(_ALPHA)
    )
    gradients = graph.pull_back([(layer.value, graph.inputs[_DOUT])])
    if _RESULT in dtypes and gives_slopes(dtypes[_RESULT], arithmetic(layer.dtype)):
        graph.save(layer.value, graph.inputs[_RESULT])
    if _INTERMEDIATE in dtypes:
        graph.save(layer.intermediate, graph.inputs[_INTERMEDIATE])

    # A gradient that is not dout itself is worked out once, and passed on in a temporary.
    steps: list[Step] = []
    passed = {graph.inputs[_DOUT]: layer.views[_DOUT]}

    def view_of(register: int) -> View:
        if register not in passed:
            passed[register] = layer.temporary(len(passed))
            steps.extend(graph.steps([(passed[register], register)]))
        return passed[register]

    for out in (dbias, dresidual):
        if out is not None:
            summed = Graph([view_of(gradients[layer.intermediate])], not layer.is_real)
            steps.extend(summed.steps([(out, summed.inputs[0])]))
    for out, step in zip((dx, dy), FORMULAS[3].steps, strict=True):
        if out is not None:
            factors = [*layer.views[:2], view_of(gradients[layer.product])]
            a, b = (
                factors[own.slot]._replace(conjugated=factors[own.slot].conjugated ^ own.conjugated)
                for own in step.pairs[0]
            )
            steps.append(Contract(out, ((a, b),), step.conjugates_alpha))
    return layer.program(results, steps)


def _reshaped(shape: Shape, wanted: Shape | None, name: str) -> Shape:
    if wanted is None:
        return shape
    sizes = [shape[i] if size == 0 and i < len(shape) else size for i, size in enumerate(wanted)]
    if sizes.count(-1) == 1 and (known := -prod(sizes)) > 0:
        sizes[sizes.index(-1)] = prod(shape) // known
    if min(sizes, default=0) < 0 or prod(sizes) != prod(shape) or 0 in wanted[len(shape) :]:
        raise ValueError(
            f"reshape_{name} is {wanted} for the shape {shape}; expected as many elements, "
            "with at most one -1, and 0 only where there is a size to copy"
        )
    if len(sizes) > 64:
        raise ValueError(f"reshape_{name} has {len(sizes)} axes; expected at most 64")
    return tuple(sizes)


def _axes(shape: Shape, axes: Shape | None, name: str) -> Shape:
    rank = len(shape)
    order = tuple(range(rank)) if axes is None else tuple([a + rank * (a < 0) for a in axes])
    if sorted(order) != list(range(rank)):
        raise ValueError(
            f"axes_{name} is {axes} for the shape {shape}; expected a permutation of {rank} axes"
        )
    return order


def _permuted(values: Shape, axes: Shape) -> Shape:
    return tuple([values[axis] for axis in axes])


def _inverse(axes: Shape) -> Shape:
    return tuple([axes.index(axis) for axis in range(len(axes))])
