"""Runs steps that pass temporaries to each other slice by slice, so that those stay in cache."""

from itertools import product
from math import prod

import numpy as np

from .._program import MapReduce, replace_views, views_of

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from .contraction cimport ceiling
from .scratch cimport Scratch, borrow, give_back
from .slots cimport dense_layout
from .steps cimport Runner, Steps
from .threads cimport get_num_threads
from .tuning cimport (
    BLOCKS_IN_SINGLE, CACHE_LINE, LEAST_SLICED_ROWS, LONGEST_TEMPORARY_BYTES, TEMPORARY_BYTES,
)

cdef extern from *:
    void* alloca "__builtin_alloca"(size_t size)


cdef dict choose_blocks(temporary, Py_ssize_t room):
    """By label, how much of each axis a slice of at most `room` elements takes."""
    cdef dict blocks = {}
    rows = prod(temporary.shape[:len(temporary.shape) - 1])
    most = room // max(min(rows, LEAST_SLICED_ROWS), 1)
    for label, size in zip(reversed(temporary.labels), reversed(temporary.shape)):
        blocks[label] = ceiling(size, ceiling(size, most)) if size else 1
        most = room = max(room // blocks[label], 1)
    return blocks


cdef list axes_of(view, dict blocks):
    return [
        (place, label) for place, label in enumerate(view.labels)
        if label in blocks and view.shape[place] != 1
    ]


@cython.final
cdef class Slices(Runner):
    """All temporaries have the same labels. Each step runs on all threads, one after another."""

    cdef object dtype
    cdef tuple program_steps
    cdef list layouts, moves, finishing
    cdef dict sizes, blocks  # of the labels that are cut
    cdef dict offsets        # in scratch memory, by slot
    cdef dict totals         # by a result's slot, that of its sum in double precision
    cdef dict planned
    cdef Py_ssize_t temporaries, own_bytes
    cdef readonly object count

    def __init__(self, steps, dtype, list layouts, Py_ssize_t temporaries, alpha, beta):
        """Slots from `temporaries` on are the program's temporaries."""
        cdef dict views = {view.slot: view for step in steps for view in views_of(step)}
        self.dtype, self.layouts, self.temporaries = dtype, list(layouts), temporaries
        self.offsets, self.totals, self.planned = {}, {}, {}
        temporary = views[max(views)]
        steps = self.housed_in_result(steps, views)
        self.cut(views, temporary)
        for slot, view in views.items():
            if slot >= temporaries:
                self.reserve(slot, tuple(map(self.blocks.get, view.labels, view.shape)), dtype)
        self.program_steps = tuple([self.with_totals(step) for step in steps])
        self.finishing = [
            Steps(
                [MapReduce((views[slot]._replace(slot=total),), (), ((views[slot], 0),))],
                self.layouts[total].dtype, self.layouts, 1, beta,
            )
            for slot, total in self.totals.items()
        ]
        self.moves = [
            (view.slot, label, self.layouts[view.slot].strides[place])
            for view in {v.slot: v for step in self.program_steps for v in views_of(step)}.values()
            if not temporaries <= view.slot < len(layouts)
            for place, label in axes_of(view, self.blocks)
        ]
        first = self.plan_slice(dict.fromkeys(self.blocks, 0), alpha, beta)
        self.operations = sum([planned.operations for planned, _ in first]) * prod(
            [self.sizes[label] / block for label, block in self.blocks.items()]
        )

    cdef cut(self, dict views, temporary):
        threads, itemsize = get_num_threads(), self.dtype.itemsize
        # Each slice reads the arrays that lack its rows again, so it must outweigh them.
        rows = set(temporary.labels[:len(temporary.labels) - 1])
        shared = max([0] + [
            prod(view.shape) * itemsize for view in views.values() if rows.difference(view.labels)
        ])
        room = min(max(threads * TEMPORARY_BYTES, 8 * shared), 1 << 40)
        if temporary.slot in views:
            room = min(room, threads * LONGEST_TEMPORARY_BYTES)
        blocks = choose_blocks(temporary, room // itemsize)
        self.sizes = dict(zip(temporary.labels, temporary.shape))
        self.blocks = {
            label: blocks[label] for label, size in self.sizes.items() if blocks[label] < size
        }
        if 0 in temporary.shape:
            self.blocks = {}
        self.count = prod([ceiling(self.sizes[a], block) for a, block in self.blocks.items()])

    cdef object housed_in_result(self, steps, dict views):
        """Keep a lone temporary in the result that is made from it, if that has room.

        The product then writes the result's memory while it computes, instead of the next step.
        """
        last = steps[len(steps) - 1]
        if type(last) is not MapReduce or len(self.layouts) != self.temporaries + 1:
            return steps
        out, temporary = last.outputs[0][0], views[self.temporaries]
        layout = self.layouts[out.slot]
        if (
            len(steps) != 2 or layout.accumulates or layout.dtype != self.dtype
            or prod(out.shape) != prod(temporary.shape) or len(last.outputs) > 1
        ):
            return steps
        self.layouts[out.slot] = layout._replace(shared=True)
        del views[self.temporaries]
        housed = out._replace(real_part=False)
        return [
            replace_views(step, lambda view: housed if view.slot == temporary.slot else view)
            for step in steps
        ]

    cdef reserve(self, Py_ssize_t slot, tuple shape, dtype):
        self.layouts[slot] = dense_layout(dtype, shape)
        self.offsets[slot] = self.own_bytes
        self.own_bytes += ceiling(prod(shape) * dtype.itemsize, CACHE_LINE) * CACHE_LINE

    cdef list summed_labels(self, out):
        kept = [label for _, label in axes_of(out, self.blocks)]
        return [label for label in self.blocks if label not in kept]

    cdef object with_totals(self, step):
        """Send a small result that many slices add to into a sum in double precision."""
        out = views_of(step)[0]
        wide = np.promote_types(self.layouts[out.slot].dtype, np.float64)
        terms = prod([ceiling(self.sizes[a], self.blocks[a]) for a in self.summed_labels(out)])
        if terms <= BLOCKS_IN_SINGLE // 2 or prod(out.shape) * wide.itemsize > TEMPORARY_BYTES:
            return step
        total = self.totals[out.slot] = len(self.layouts)
        self.layouts.append(None)
        self.reserve(total, out.shape, wide)
        return replace_views(step, lambda view: view._replace(slot=total) if view is out else view)

    cdef list plan_slice(self, dict starts, alpha, beta):
        """The plans for this slice, each with whether its beta is 1 rather than the call's."""
        sizes = {a: min(block, self.sizes[a] - starts[a]) for a, block in self.blocks.items()}
        key = (*sizes.values(), *[start > 0 for start in starts.values()])
        if key in self.planned:
            return self.planned[key]

        def shortened(view):
            shape = list(view.shape)
            for place, label in axes_of(view, self.blocks):
                shape[place] = sizes[label]
            return view._replace(shape=tuple(shape))

        # Steps run together unless one reads what another writes, or their betas differ.
        cdef list stages = [], layouts = list(self.layouts)
        cdef set written = set()
        for step in self.program_steps:
            out, *others = views_of(step)
            adds = any([starts[label] for label in self.summed_labels(out)])
            if adds:
                layouts[out.slot] = layouts[out.slot]._replace(accumulates=True)
            takes_one = adds or not beta
            if not stages or takes_one != stages[len(stages) - 1][1] or any(
                [view.slot in written for view in others]
            ):
                stage, written = [], set()
                stages.append((stage, takes_one))
            stage.append(replace_views(step, shortened))
            written.add(out.slot)
        planned = [
            (Steps(stage, self.dtype, layouts, alpha, 1 if takes_one else beta), takes_one)
            for stage, takes_one in stages
        ]
        self.planned[key] = planned
        return planned

    cdef int run(self, char** given, alpha, beta) except -1:
        cdef Py_ssize_t slots = len(self.layouts), slot, offset, stride
        cdef char** whole = <char**>alloca(2 * (slots + 1) * sizeof(char*))
        cdef char** data = whole + slots + 1
        cdef Scratch scratch = borrow(self.own_bytes)
        cdef Steps steps
        try:
            for slot in range(self.temporaries):
                whole[slot] = given[slot]
            for slot, offset in self.offsets.items():
                whole[slot] = scratch.data + offset
            for position in product(
                *[range(0, self.sizes[label], block) for label, block in self.blocks.items()]
            ):
                PyErr_CheckSignals()
                starts = dict(zip(self.blocks, position))
                for slot in range(slots):
                    data[slot] = whole[slot]
                for slot, label, stride in self.moves:
                    data[slot] += <Py_ssize_t>starts[label] * stride
                for steps, takes_one in self.plan_slice(starts, alpha, beta):
                    steps.run(data, alpha, 1 if takes_one else beta)
            for steps in self.finishing:
                steps.run(whole, 1, beta)
        finally:
            give_back(scratch)
        return 0

    cdef list all_planned(self):
        return [steps for planned in self.planned.values() for steps, _ in planned] + self.finishing

    @property
    def threads(self):
        return max([steps.threads for steps in self.all_planned()])

    @property
    def scratch_bytes(self):
        return self.own_bytes + max([steps.scratch_bytes for steps in self.all_planned()])

    @property
    def steps(self):
        first = next(iter(self.planned.values()))
        return [summary for steps, _ in first for summary in steps.steps]
