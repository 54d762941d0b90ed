"""Checks and describes the elementwise operations and their derivatives."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ._activation import Functors
from ._dtypes import (
    arithmetic,
    check_dtype,
    check_formulas_take,
    floating,
    gives_slopes,
    is_floating,
    promote,
)
from ._graph import SPREAD, Graph, Value
from ._program import Call, MapReduce, Node, Program, Result, Shape, View, dtypes_of
from ._results import Labelling, Results, wrong_shape
from ._stages import in_stages

_X, _Y, _DOUT = range(3)
_FEW_POINTS = 2048  # at which unary(y) costs less than a step of its own


def describe_elementwise(
    call: Call, order: int, functors: Functors, axis: int, needs: tuple[bool, ...] | None
) -> Program:
    operands = dict(zip(call.operand_names, call.operands, strict=True))
    given = {name: operand for name, operand in operands.items() if operand is not None}
    dtypes = {call.operand_names[slot]: dtype for slot, dtype in dtypes_of(call).items()}
    for name, dtype in dtypes.items():
        check_dtype(dtype, name)
    if "x" not in given:
        _check_without_x(functors, "intermediate" in given)
    x, y = given.get("x", given.get("dout")), given["y"]
    assert x is not None
    x_dtype, y_dtype = dtypes["x" if "x" in given else "dout"], dtypes["y"]
    x_like, y_like, whole = _label(x.shape, y.shape, axis)
    if order == 0 and functors.unary is None and not (is_floating(x_dtype) or is_floating(y_dtype)):
        return _integer_program(call, functors.binary, x_like, y_like, whole)

    inner = whole if functors.unary_is_outer else y_like
    likes = {"x": x_like, "y": y_like, "ddx": x_like, "ddy": y_like, "intermediate": inner}
    for name, operand in given.items():
        if operand.shape != (shape := likes.get(name, whole).shape):
            owner = {"ddx": "x", "ddy": "y", "intermediate": "the inner functor's value"}
            raise wrong_shape(name, operand.shape, shape, owner.get(name, "the result"))
    forward = floating(x_dtype, y_dtype)
    unrounded = arithmetic(forward)  # of the intermediate
    working = promote(unrounded, *dtypes.values())
    results = Results(call, working, needs)

    is_real = {"x": x_dtype.kind != "c", "y": y_dtype.kind != "c"}
    is_real |= {"ddx": is_real["x"], "ddy": is_real["y"]}
    views = [
        View(
            slot,
            *likes.get(name, whole)[1:],
            call.conjugated[slot],
            is_real.get(name, forward.kind != "c"),
        )
        for slot, name in enumerate(operands)
    ]
    check_formulas_take(forward, functors.binary, *(functors.unary or ())[:1])
    graph = Graph(views, forward.kind == "c")
    saves = order == 0 and len(call.outs) == 2
    # unary(y) is then worked out once for each y. To save it at each point would be to sum it.
    repays = functors.unary is not None and prod(whole.shape) > _FEW_POINTS
    spreads = inner.view_shape != whole.view_shape and (saves or repays)
    small = y_like if spreads else None
    value, intermediate = _evaluate(graph, functors, spreads)

    outputs: list[tuple[View | None, Value]]
    if order == 0:
        outputs = [(results.add(0, whole, forward, forward.kind != "c"), value)]
        if saves:
            outputs.append((results.add(1, inner, unrounded, forward.kind != "c"), intermediate))
        return _program(results, graph, outputs, small)

    gradients = graph.pull_back([(value, graph.inputs[_DOUT])])
    if order == 2:
        gradients = graph.pull_back(
            (gradients.get(graph.inputs[slot]), graph.inputs[3 + slot])
            for slot, name in enumerate(("ddx", "ddy"))
            if name in given
        )
    targets = [
        (x_like, x_dtype, is_real["x"], graph.inputs[_X]),
        (y_like, y_dtype, is_real["y"], graph.inputs[_Y]),
    ]
    if order == 2:
        real = forward.kind != "c" or dtypes["dout"].kind != "c"
        targets.append((whole, dtypes["dout"], real, graph.inputs[_DOUT]))
    elif len(call.outs) == 3:
        targets.append((inner, unrounded, forward.kind != "c", intermediate))
        for name, register in (("result", value), ("intermediate", intermediate)):
            if name in given and (name != "result" or gives_slopes(dtypes[name], unrounded)):
                graph.save(register, graph.inputs[call.operand_names.index(name)])
    outputs = [
        (results.add_gradient(index, *target[:3]), gradients.get(target[3]))
        for index, target in enumerate(targets)
    ]
    return _program(results, graph, outputs, small)


def _evaluate(graph: Graph, functors: Functors, spreads: bool) -> tuple[int, int]:
    """The registers of the result and of the intermediate."""
    x, y = graph.inputs[:2]
    name, parameters = functors.unary or ("identity", ())
    if functors.unary_is_outer:
        inner = graph.apply(functors.binary, x, y)
        return graph.apply(name, inner, parameters=parameters), inner
    inner = graph.apply(name, y, parameters=parameters)
    return graph.apply(functors.binary, x, graph.apply(SPREAD, inner) if spreads else inner), inner


def _program(
    results: Results,
    graph: Graph,
    outputs: Sequence[tuple[View | None, Value]],
    small: Labelling | None,
) -> Program:
    steps = graph.steps((view, value) for view, value in outputs if view is not None)
    first_temporary = len(results.call.operands) + len(results.results)
    if small and steps and isinstance(last := steps[-1], MapReduce):
        steps[-1:] = in_stages(last, View(first_temporary, *small[1:], False, False))
    return results.program(steps, results.temporaries_in(steps), is_real=not graph.is_complex)


def _check_without_x(functors: Functors, has_intermediate: bool) -> None:
    if functors.binary != "add" or (functors.unary_is_outer and not has_intermediate):
        raise ValueError(
            'x is None; expected an array, unless the functors are ("add", unary), '
            'or (unary, "add") with an intermediate'
        )


def _label(x: Shape, y: Shape, axis: int) -> tuple[Labelling, Labelling, Labelling]:
    rank, difference = max(len(x), len(y)), abs(len(x) - len(y))
    if not -1 <= axis <= difference:
        raise ValueError(
            f"axis is {axis} while x has shape {x} and y has shape {y}; "
            f"expected -1, or 0 to {difference}"
        )
    before = difference if axis == -1 else axis
    padded = [
        shape if len(shape) == rank else (1,) * before + shape + (1,) * (difference - before)
        for shape in (x, y)
    ]
    if any(a != b and 1 not in (a, b) for a, b in zip(*padded, strict=True)):
        aligned = "" if axis == -1 else f", which axis={axis} makes {padded[0]} and {padded[1]}"
        raise ValueError(
            f"x has shape {x} and y has shape {y}{aligned}; expected them to broadcast"
        )
    whole = tuple([b if a == 1 else a for a, b in zip(*padded, strict=True)])
    labels = tuple(range(rank))
    return (
        Labelling(x, padded[0], labels),
        Labelling(y, padded[1], labels),
        Labelling(whole, whole, labels),
    )


def _integer_program(call: Call, binary: str, *labellings: Labelling) -> Program:
    x, y, whole = (View(slot, *like[1:], False, False) for slot, like in enumerate(labellings))
    [out] = call.outs
    dtype = getattr(np, binary).resolve_dtypes((*call.dtypes, None))[-1]
    if out is not None and out.shape != whole.shape:
        raise wrong_shape("out", out.shape, whole.shape, "the result")
    if out is not None:
        check_dtype(out.dtype, "out")
        if not (is_floating(out.dtype) or np.can_cast(dtype, out.dtype)):
            raise TypeError(f"out has dtype {out.dtype}; expected one that holds {dtype}")
        if dtype.itemsize < 8 or is_floating(dtype):  # floats cannot hold all of 64 bits
            dtype = promote(dtype, out.dtype)
    step = MapReduce((x, y), (Node(binary, (), "", (0, 1)),), ((whole, 2),))
    return Program(dtype, (Result(whole.shape, dtype),), (step,), by_ufunc=True)
