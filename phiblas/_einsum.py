"""Reads the subscripts of `einsum` and the axes of `tensordot` into labels."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_letters

lazy import opt_einsum

from ._dtypes import check_dtype
from ._network import Extents, Network, Pairs, network_gradient, network_program
from ._program import Call, DType, Program, Shape
from ._results import Labelling


def describe_einsum(call: Call, subscripts: str, out_dtype: DType | None) -> Program:
    return network_program(call, _label(subscripts, _shapes(call)), out_dtype)


def describe_einsum_grad(call: Call, subscripts: str, needs: tuple[bool, ...] | None) -> Program:
    return network_gradient(call, _label(subscripts, _shapes(call)[:-1]), needs)


def describe_tensordot(
    call: Call, axes: int | tuple[Shape, Shape], out_dtype: DType | None
) -> Program:
    a, b = _shapes(call)
    if isinstance(axes, int):
        if not 0 <= axes <= min(len(a), len(b)):
            raise ValueError(
                f"axes is {axes} while a has shape {a} and b has shape {b}; "
                f"expected 0 to {min(len(a), len(b))}"
            )
        axes = (tuple(range(-axes, 0)), tuple(range(axes)))
    summed = []
    for name, shape, own in zip("ab", (a, b), axes, strict=True):
        summed.append([axis % len(shape) for axis in own if -len(shape) <= axis < len(shape)])
        if len(set(summed[-1])) != len(own) or len(own) != len(axes[0]):
            raise ValueError(
                f"axes is {axes} while {name} has shape {shape}; expected as many different axes "
                "of a as of b"
            )
    b_labels = list(range(len(a), len(a) + len(b)))
    for i, j in zip(*summed, strict=True):
        if a[i] != b[j]:
            raise ValueError(
                f"a has shape {a} and b has shape {b}; expected equal sizes on axis {i} of a and "
                f"axis {j} of b, not {a[i]} and {b[j]}"
            )
        b_labels[j] = i
    sizes = dict(zip([*range(len(a)), *b_labels], a + b, strict=True))
    operands = [Labelling(a, a, tuple(range(len(a)))), Labelling(b, b, tuple(b_labels))]
    kept = [label for label in sizes if label not in summed[0]]
    return network_program(call, Network(operands, _out(kept, sizes), _order), out_dtype)


def _shapes(call: Call) -> list[Shape]:
    arrays = [operand for operand in call.operands if operand is not None]
    for name, array in zip(call.operand_names, arrays, strict=True):
        check_dtype(array.dtype, name)
    return [array.shape for array in arrays]


def _out(labels: Sequence[int], sizes: dict[int, int]) -> Labelling:
    if len(labels) > 64:
        raise ValueError(f"the result would have {len(labels)} axes; expected at most 64")
    shape = tuple([sizes[label] for label in labels])
    return Labelling(shape, shape, tuple(labels))


def _parse(term: str, subscripts: str) -> tuple[list[int], list[int] | None]:
    """The labels before the ellipsis, and those after it or None. A letter's label is its code."""
    before, ellipsis, after = term.partition("...")
    for character in before + after:
        if character not in ascii_letters and character != " ":
            raise ValueError(
                f"subscripts {subscripts!r} has the character {character!r} in {term!r}; "
                "expected letters and at most one '...' in each term, and at most one '->'"
            )
    first, last = ([ord(c) for c in part if c != " "] for part in (before, after))
    return first, last if ellipsis else None


def _name(label: int) -> str:
    return f"index {chr(label)!r}" if label > 0 else "the ellipsis"


def _label(subscripts: str, shapes: list[Shape]) -> Network:
    """The axes of an ellipsis count down from -1, starting with the last."""
    inputs, arrow, output = subscripts.partition("->")
    terms = inputs.split(",")
    parsed = [_parse(term, subscripts) for term in terms]
    if len(terms) != len(shapes):
        raise ValueError(
            f"subscripts {subscripts!r} has {len(terms)} terms; "
            f"expected one for each of the {len(shapes)} operands"
        )
    sizes: dict[int, int] = {}
    owners: dict[int, int] = {}
    operands = []
    for index, (term, (first, last), shape) in enumerate(zip(terms, parsed, shapes, strict=True)):
        spare = len(shape) - len(first) - len(last or ())
        if spare < 0 or (spare and last is None):
            raise ValueError(
                f"operand {index} has shape {shape}; expected an axis for each index of {term!r}"
            )
        labels = (*first, *range(-spare, 0), *(last or ()))
        own: dict[int, int] = {}
        for label, size in zip(labels, shape, strict=True):
            if own.setdefault(label, size) != size:
                raise ValueError(
                    f"operand {index} has shape {shape}; expected equal sizes for the repeated "
                    f"{_name(label)}, not {own[label]} and {size}"
                )
            if sizes.get(label, 1) == 1:
                sizes[label], owners[label] = size, index
            elif size not in (1, sizes[label]):
                raise ValueError(
                    f"operand {index} has shape {shape} and operand {owners[label]} has shape "
                    f"{shapes[owners[label]]}; expected sizes that broadcast for {_name(label)}, "
                    f"not {sizes[label]} and {size}"
                )
        operands.append(Labelling(shape, shape, labels))

    ellipsis = sorted(label for label in sizes if label < 0)
    if not arrow:
        counts = Counter(label for like in operands for label in like.labels if label > 0)
        kept = ellipsis + sorted(label for label in counts if counts[label] == 1)
        return Network(operands, _out(kept, sizes), _order)
    first, last = _parse(output, subscripts)
    if ellipsis and last is None:
        raise ValueError(
            f"subscripts {subscripts!r} has no '...' after '->'; expected one for the "
            f"{len(ellipsis)} axes that the operands' ellipses cover"
        )
    kept = first + ellipsis + (last or [])
    for label in kept:
        if label not in sizes or kept.count(label) > 1:
            raise ValueError(
                f"subscripts {subscripts!r} has the {_name(label)} in its output; expected each "
                "index there once, and only those of the operands"
            )
    return Network(operands, _out(kept, sizes), _order)


def _order(operands: list[Extents], out: Extents) -> Pairs:
    if len(operands) < 3:
        return [(0, 1)] * (len(operands) - 1)
    sizes = {label: max(size, 1) for own in operands for label, size in own.items()}
    symbols = {label: opt_einsum.get_symbol(index) for index, label in enumerate(sizes)}
    path = opt_einsum.paths.auto(
        [frozenset(map(symbols.__getitem__, own)) for own in operands],
        frozenset(map(symbols.__getitem__, out)),
        {symbols[label]: size for label, size in sizes.items()},
    )
    pairs: list[tuple[int, int]] = []
    waiting = list(range(len(operands)))
    for places in path:
        product, *others = [waiting.pop(place) for place in sorted(places, reverse=True)]
        for other in others:
            pairs.append((min(product, other), max(product, other)))
            product = len(operands) + len(pairs) - 1
        waiting.append(product)
    return pairs
