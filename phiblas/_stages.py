"""Splits a map_reduce step where its values pass between a small shape and the whole."""

from ._graph import CROSSINGS, SPREAD
from ._program import MapReduce, View, keep_outputs


def in_stages(step: MapReduce, small: View) -> list[MapReduce]:
    """The small values that are spread, then the whole ones, then the small ones that are summed.

    Each crossing becomes a temporary. The first is `small`, and the others take the next slots.
    """
    first_node = len(step.inputs)
    nodes = dict(enumerate(step.nodes, first_node))
    crossings = [register for register, node in nodes.items() if node.function in CROSSINGS]
    temporaries = [small._replace(slot=small.slot + place) for place in range(len(crossings))]
    places = [*range(first_node), *[register + len(crossings) for register in nodes]]
    for place, register in enumerate(crossings, first_node):
        places[register] = place

    before: list[tuple[View, int]] = []
    during: list[tuple[View, int]] = []
    after: list[tuple[View, int]] = []
    for register, view in zip(crossings, temporaries, strict=True):
        stage = before if nodes[register].function == SPREAD else during
        stage.append((view, places[nodes[register].sources[0]]))
    for view, register in step.outputs:
        (after if view.shape == small.shape else during).append((view, places[register]))
    moved = [node._replace(sources=tuple([places[s] for s in node.sources])) for node in step.nodes]
    whole = MapReduce((*step.inputs, *temporaries), tuple(moved), ())
    return [keep_outputs(whole, outputs) for outputs in (before, during, after) if outputs]
