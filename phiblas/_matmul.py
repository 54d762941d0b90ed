"""Checks the shapes of `matmul` and `matmul_with_flatten`, and labels their axes."""

from itertools import accumulate, pairwise
from math import prod
from operator import mul

from ._dtypes import check_dtype
from ._product import product_program
from ._program import Call, DType, Program, Shape
from ._results import Labelling

_ROW, _COLUMN, _INNER = -1, -2, -3  # batch axes count up from 0, starting with the last
_MOST_AXES = 64  # NumPy's limit


def describe_matmul(
    call: Call,
    transpose_x: bool,
    transpose_y: bool,
    needs: tuple[bool, ...] | None,
    out_dtype: DType | None,
) -> Program:
    x, y = operand_shapes(call, least_rank=1)
    return product_program(call, label_product(x, y, transpose_x, transpose_y), needs, out_dtype)


def label_product(
    x: Shape, y: Shape, transpose_x: bool, transpose_y: bool
) -> tuple[Labelling, Labelling, Labelling]:
    x_labels = _matrix_labels(x, (_INNER, _ROW) if transpose_x else (_ROW, _INNER))
    y_labels = _matrix_labels(y, (_COLUMN, _INNER) if transpose_y else (_INNER, _COLUMN))
    sizes = dict(zip(x_labels, x, strict=True))
    for label, size in zip(y_labels, y, strict=True):
        known = sizes.setdefault(label, size)
        if known != size and (label == _INNER or 1 not in (known, size)):
            expected = "equal inner sizes" if label == _INNER else "batch axes that broadcast"
            raise ValueError(
                f"x has shape {x}{', transposed,' * transpose_x} and y has shape "
                f"{y}{', transposed' * transpose_y}; expected {expected}, not {known} and {size}"
            )
        if known == 1:
            sizes[label] = size
    del sizes[_INNER]
    labels = tuple(sorted(sizes, reverse=True))
    shape = tuple([sizes[label] for label in labels])
    return Labelling(x, x, x_labels), Labelling(y, y, y_labels), Labelling(shape, shape, labels)


def describe_flattened(
    call: Call, x_count: int, y_count: int, needs: tuple[bool, ...] | None, out_dtype: DType | None
) -> Program:
    x, y = operand_shapes(call, least_rank=2)
    for name, count, operand in (("x", x_count, x), ("y", y_count, y)):
        if not 1 <= count < len(operand):
            raise ValueError(
                f"{name}_num_col_dims is {count} and {name} has shape {operand}; "
                f"expected 1 to {len(operand) - 1}"
            )
    rows, x_inner, y_inner, columns = x[:x_count], x[x_count:], y[:y_count], y[y_count:]
    if prod(x_inner) != prod(y_inner):
        raise ValueError(
            f"x has shape {x}, read as {(prod(rows), prod(x_inner))}, and y has shape {y}, "
            f"read as {(prod(y_inner), prod(columns))}; expected equal inner sizes"
        )
    shape = rows + columns
    if len(shape) > _MOST_AXES:
        raise ValueError(
            f"x has shape {x} and y has shape {y}, which give a result with {len(shape)} axes; "
            f"expected at most {_MOST_AXES}"
        )
    inner = _common_factors(*((x_inner, y_inner) if prod(x) >= prod(y) else (y_inner, x_inner)))
    labels = tuple(range(len(shape)))
    inner_labels = tuple(range(-len(inner), 0))
    labellings = (
        _without_ones(x, rows + inner, labels[:x_count] + inner_labels),
        _without_ones(y, inner + columns, inner_labels + labels[x_count:]),
        Labelling(shape, shape, labels),
    )
    return product_program(call, labellings, needs, out_dtype)


def operand_shapes(call: Call, least_rank: int) -> list[Shape]:
    shapes = []
    for name, operand in zip("xy", call.operands, strict=False):
        assert operand is not None
        if operand.ndim < least_rank:
            check_dtype(operand.dtype, name)  # what is no array at all ends up 0-D
            raise ValueError(
                f"{name} has shape {operand.shape}; expected an array of rank {least_rank} or more"
            )
        shapes.append(operand.shape)
    return shapes


def _matrix_labels(shape: Shape, matrix: tuple[int, int]) -> tuple[int, ...]:
    return (_INNER,) if len(shape) == 1 else (*range(len(shape) - 3, -1, -1), *matrix)


def _without_ones(shape: Shape, view_shape: Shape, labels: tuple[int, ...]) -> Labelling:
    """Splitting axes adds to the rank, so leave out those that say nothing."""
    kept = [place for place, size in enumerate(view_shape) if size != 1]
    return Labelling(shape, tuple([view_shape[i] for i in kept]), tuple([labels[i] for i in kept]))


def _common_factors(larger: Shape, smaller: Shape) -> Shape:
    """A shape that both reshape to. Strides may not allow merged axes, so it merges none of the
    larger operand's, and those of the smaller only where it must."""
    if 0 in larger:
        return (0,)
    cuts = {1, *accumulate(larger, mul)}
    cuts |= {
        cut
        for cut in accumulate(smaller, mul)
        if all(max(cut, at) % min(cut, at) == 0 for at in cuts)
    }
    return tuple([after // before for before, after in pairwise(sorted(cuts))])
