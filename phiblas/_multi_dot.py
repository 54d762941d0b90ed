"""Checks the shapes of a matrix chain, and labels their axes."""

from ._chain_order import chain_order
from ._dtypes import check_dtype
from ._network import Extents, Network, Pairs, network_gradient, network_program
from ._program import Call, DType, Program, Shape
from ._results import Labelling


def describe_chain(call: Call, out_dtype: DType | None) -> Program:
    return network_program(call, _label(call, len(call.operands)), out_dtype)


def describe_chain_grad(call: Call, needs: tuple[bool, ...] | None) -> Program:
    return network_gradient(call, _label(call, len(call.operands) - 1), needs)


def _label(call: Call, count: int) -> Network:
    """Operand i has the labels i and i + 1. Batch axes count down from -1, from the last."""
    sides: list[int] = []
    batch: dict[int, tuple[int, str, Shape]] = {}  # a size, and the operand that has it
    operands: list[Labelling] = []
    for index, (name, operand) in enumerate(
        zip(call.operand_names[:count], call.operands, strict=False)
    ):
        assert operand is not None
        check_dtype(operand.dtype, name)
        shape = operand.shape
        if len(shape) < (1 if index in (0, count - 1) else 2):
            raise ValueError(
                f"{name} has shape {shape}; expected rank 2 or more, or a vector at either end"
            )
        rows, columns = shape[-2:] if len(shape) > 1 else (*shape, 1) if index else (1, *shape)
        if index and rows != sides[-1]:
            raise ValueError(
                f"{name} has shape {shape} and {call.operand_names[index - 1]} has shape "
                f"{operands[-1].shape}; expected equal inner sizes, not {sides[-1]} and {rows}"
            )
        sides += [columns] if index else [rows, columns]
        labels = (
            (*range(2 - len(shape), 0), index, index + 1) if len(shape) > 1 else (max(index, 1),)
        )
        for label, size in zip(labels, shape[:-2], strict=False):
            known, owner, owner_shape = batch.setdefault(label, (size, name, shape))
            if known == 1:
                batch[label] = (size, name, shape)
            elif size not in (1, known):
                raise ValueError(
                    f"{name} has shape {shape} and {owner} has shape {owner_shape}; "
                    f"expected batch axes that broadcast, not {known} and {size}"
                )
        operands.append(Labelling(shape, shape, labels))

    out = {label: batch[label][0] for label in sorted(batch)}
    out |= {end: sides[end] for end, at in ((0, 0), (count, -1)) if len(operands[at].shape) > 1}

    def order(extents: list[Extents], _: Extents) -> Pairs:
        return chain_order(sides, [{a: n for a, n in own.items() if a < 0} for own in extents])

    shape = tuple(out.values())
    return Network(operands, Labelling(shape, shape, tuple(out)), order)
