"""How each library runs the chains, the einsums and the products along a stack."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from operator import matmul
from typing import Any

import numpy as np
import opt_einsum

lazy import phiblas as pb

from .cases import Case

type Call = Callable[[], Any]


def phiblas_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    if case.along:
        return [partial(pb.matmul_accumulate if case.scan else pb.matmul_reduce, *arguments)]
    if case.tensordot:
        return [partial(pb.tensordot, *arguments, _summed_axes(case))]
    *operands, dout = arguments
    if case.chain and case.order:
        return [partial(pb.multi_dot_grad, operands, dout)]
    if case.order:
        return [partial(pb.einsum_grad, case.spec, operands, dout)]
    return [
        partial(pb.multi_dot, arguments)
        if case.chain
        else partial(pb.einsum, case.spec, *arguments)
    ]


def conjugates(library: str) -> bool:
    """Whether its gradients follow PyTorch's convention."""
    return not library.endswith(("jax", "autograd"))


def _summed_axes(case: Case) -> list[list[int]]:
    a, b = case.spec.partition("->")[0].split(",")
    return [[term.index(index) for index in a if index in b] for term in (a, b)]


def _scan(library: Any, stack: Any) -> Any:
    """Every partial product, from those of the pairs."""
    if len(stack) < 4:
        return library.stack(list(accumulate(stack, matmul)))
    odd = _scan(library, stack[:-1:2] @ stack[1::2])
    even = library.concat([stack[:1], odd[: (len(stack) - 1) // 2] @ stack[2::2]])
    pairs = library.stack([even[: len(odd)], odd], 1).reshape((-1, *stack.shape[1:]))
    return library.concat([pairs, even[-1:]]) if len(stack) % 2 else pairs


def _tree(
    parts: Any, multiply: Callable[[Any, Any], Any], cut: Callable[[Any, slice], Any], count: int
) -> Any:
    """The ordered product of `count` factors, by halving."""
    left_over = []
    while count > 1:
        if count % 2:
            left_over.insert(0, cut(parts, slice(count - 1, count)))
        parts = multiply(cut(parts, slice(0, count - 1, 2)), cut(parts, slice(1, count, 2)))
        count //= 2
    return reduce(multiply, left_over, parts)


def _along(library: Any, stack: Any, how: str) -> Any:
    if how == "in turn":
        return reduce(matmul, stack)
    if how == "tree":
        return _tree(stack, matmul, lambda array, part: array[part], len(stack))[0]
    sides = range(stack.shape[-1])  # entry by entry, as thin-film codes write it

    def multiply(a: Any, b: Any) -> Any:
        return [[a[i][0] * b[0][j] + a[i][1] * b[1][j] for j in sides] for i in sides]

    def cut(entries: Any, part: slice) -> Any:
        return [[entry[part] for entry in row] for row in entries]

    entries = _tree([[stack[..., i, j] for j in sides] for i in sides], multiply, cut, len(stack))
    return library.stack([library.stack(row, -1) for row in entries], -2)[0]


def forwards(case: Case, library: Any) -> list[Callable[..., Any]]:
    """The ways in which a skilled user might write the case."""
    if case.scan:
        in_turn = [lambda stack: library.stack(list(accumulate(stack, matmul)))]
        return [partial(_scan, library), *in_turn * (case.shapes[0][0] < 100)]
    if case.along:
        ways = [
            "tree",
            *["entries"] * (case.shapes[0][-1] == 2),
            *["in turn"] * (case.shapes[0][0] < 100),
        ]
        return [partial(_along, library, how=how) for how in ways]
    if case.spec:
        functions = [partial(library.einsum, case.spec)]
        if library.__name__ in ("autograd.numpy", "dask.array"):
            functions.append(partial(library.einsum, case.spec, optimize=True))
        if library is np:
            path = np.einsum_path(case.spec, *map(np.empty, case.shapes), optimize="optimal")[0]
            is_short = (
                opt_einsum.contract_path(case.spec, *case.shapes, shapes=True)[1].naive_cost < 1e8
            )
            functions = [partial(np.einsum, case.spec, optimize=path), *functions * is_short]
        if case.tensordot:
            functions.append(lambda a, b: library.tensordot(a, b, _summed_axes(case)))
        return functions
    functions = [
        lambda *arrays: reduce(matmul, arrays),
        lambda *arrays: reduce(lambda product, array: array @ product, arrays[::-1]),
    ]
    if max(map(len, case.shapes)) <= 2:
        functions.append(lambda *arrays: library.linalg.multi_dot(list(arrays)))
        if library is np:
            functions.append(lambda *arrays: reduce(np.ndarray.dot, arrays))
    return functions


def expected(case: Case, arguments: Sequence[Any], library: str) -> Any:
    """A product is linear in each operand, so a gradient is the product of the rest with dout."""
    if not case.order:
        return forwards(case, np)[0](*arguments)
    *operands, dout = arguments
    inputs, output = case.subscripts().split("->")
    terms = inputs.split(",")
    operands = [operand.conj() for operand in operands] if conjugates(library) else operands
    return [
        opt_einsum.contract(
            ",".join([output, *terms[:i], *terms[i + 1 :]]) + "->" + term,
            *[dout, *operands[:i], *operands[i + 1 :]],
        )
        for i, term in enumerate(terms)
    ]
