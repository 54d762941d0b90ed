"""Decides which of a program's steps run slice by slice, so that temporaries stay in cache."""

from math import prod

from .._program import MapReduce, extents_of, needed_for, outputs_of, replace_views, views_of
from .slices import Slices, has_room_for_totals

cimport cython

from .contraction cimport ceiling
from .sequence cimport Sequence
from .threads cimport get_num_threads
from .tuning cimport (
    LEAST_SLICED_ROWS, LONGEST_TEMPORARY_BYTES, SHARED_WEIGHT, TEMPORARY_BYTES, WANTED_WEIGHT,
)


cdef dict choose_blocks(dict sizes, Py_ssize_t room, Py_ssize_t threads):
    """By label, the block of each axis that a slice of at most `room` elements cuts.

    The first labels are cut first. The last is cut rather than leave too few rows.
    """
    cdef dict blocks = {}
    labels = list(sizes)
    rows = prod([sizes[label] for label in labels[:len(labels) - 1]])
    most = room // min(rows, LEAST_SLICED_ROWS)
    for label in reversed(labels):
        size = sizes[label]
        count = ceiling(size, max(most, 1))
        if count > 1 and label == labels[0]:
            count = min(ceiling(count, threads) * threads, size)
        block = ceiling(size, count)
        if block > 48 and count > 1:
            block = ceiling(block, 8) * 8  # whole tiles and vectors
        if block < size:
            blocks[label] = block
        most = room = max(room // block, 1)
    return blocks


@cython.final
cdef class Cutter:
    cdef object program, alpha, beta
    cdef list layouts
    cdef dict windows, temporaries  # by slot; a temporary has the view that it is laid out in

    def __init__(self, program, slots, alpha, beta):
        self.program, self.alpha, self.beta = program, alpha, beta
        self.layouts, self.windows = list(slots.layouts), slots.windows
        self.temporaries = slots.temporaries

    cdef object root(self, view):
        return self.windows[view.slot].base.slot if view.slot in self.windows else view.slot

    cdef object bytes_of(self, view):
        return prod(view.shape) * self.layouts[view.slot].dtype.itemsize

    cdef object bytes_without(self, steps, label):
        """Of the largest array that lacks a label, in the steps that have it."""
        return max([0] + [
            self.bytes_of(view) for step in steps
            if any([label in extents_of(view) for view in views_of(step)])
            for view in views_of(step) if label not in extents_of(view)
        ])

    cdef dict choose_cut(self, steps, allowed, bint is_housed):
        """The blocks of the labels to cut, among those `allowed` or else any."""
        views = [view for step in steps for view in views_of(step)]
        roots = {self.root(view) for view in views}
        held = [view for slot, view in self.temporaries.items() if slot in roots]
        if not held or any([0 in view.shape for view in views]):
            return {}
        largest = max([(self.bytes_of(view), -view.slot, view) for view in held])[2]
        if self.bytes_of(largest) <= TEMPORARY_BYTES:
            return {}
        # Labels that most of the temporaries have come first.
        sizes = extents_of(largest)
        covered = {
            label: sum([self.bytes_of(view) for view in held if label in extents_of(view)])
            for label in sizes
        }
        enough = 0.75 * max(covered.values())
        ranked = sorted([(covered[label] < enough, i, label) for i, label in enumerate(sizes)])
        sizes = {a: sizes[a] for _, _, a in ranked if allowed is None or a in allowed}
        if not sizes:
            return {}

        # Each slice reads the arrays that lack its rows again, so it must outweigh them.
        shared, last = self.bytes_without(steps, next(iter(sizes))), next(reversed(sizes))
        item = self.program.dtype.itemsize * prod(largest.shape) // prod(sizes.values())
        rows = LEAST_SLICED_ROWS * sizes[last] * item if len(sizes) > 1 else 0
        wanted = min(max(rows, WANTED_WEIGHT * shared), LONGEST_TEMPORARY_BYTES)
        room = max(TEMPORARY_BYTES, SHARED_WEIGHT * shared, wanted)
        if not (is_housed or self.program.holds_intermediates):
            room = min(room, LONGEST_TEMPORARY_BYTES)
        if self.bytes_of(largest) <= room:
            return {}
        blocks = choose_blocks(sizes, min(room, 1 << 40) // item, get_num_threads())
        # A cut that has too much read again is left out, if there is room.
        for label in list(blocks):
            others = {a: block for a, block in blocks.items() if a != label}
            kept = item * prod([others.get(a, size) for a, size in sizes.items()])
            if SHARED_WEIGHT * self.bytes_without(steps, label) >= self.bytes_of(largest) and (
                self.program.holds_intermediates or kept <= LONGEST_TEMPORARY_BYTES
            ):
                blocks = others
        return blocks

    cdef tuple phases(self, steps, dict blocks):
        """The steps before the slices, in them and after them, and the temporaries of a slice."""
        cdef list before = [], during = [], after = []
        cdef dict cuts = {}  # by root that the slices write, where they cut it
        cdef set late = set()
        for step in steps:
            views = views_of(step)
            roots = [self.root(view) for view in views]
            own = [self.cut_places(view, blocks) for view in views]
            spans = len({place[0] for places in own for place in places}) == len(blocks)
            waits = any([
                root in late or root in cuts and not (
                    spans and places == cuts[root] and len(places) == len(blocks)
                )
                for root, places in zip(roots, own)
            ])
            written = len(outputs_of(step))
            if waits:
                after.append(step)
                late.update(roots[:written])
            elif spans:
                during.append(step)
                cuts.update(zip(roots[:written], own))
            else:
                before.append(step)
        outside = {self.root(view) for step in before + after for view in views_of(step)}
        return before, during, after, (cuts.keys() & self.temporaries.keys()) - outside

    cdef list cut_places(self, view, dict blocks):
        """Two views with the same list reach the same elements of their root in each slice."""
        window = self.windows.get(view.slot)
        return [
            (label, place, view.slot if window and place == window.axis else None)
            for place, label in enumerate(view.labels) if label in blocks and view.shape[place] != 1
        ]

    cdef object housing(self, steps):
        """The result that can hold a lone temporary from which it is made, if there is one.

        The product then writes the result's memory while it computes, instead of the next step.
        """
        if len(steps) != 2 or len(self.temporaries) != 1 or self.windows:
            return None
        last, [temporary] = steps[1], self.temporaries.values()
        if type(last) is not MapReduce or len(last.outputs) > 1:
            return None
        out = last.outputs[0][0]
        layout = self.layouts[out.slot]
        fits = layout.dtype == self.program.dtype and extents_of(out) == extents_of(temporary)
        return out if fits and not layout.accumulates else None

    cdef list large_sums(self, steps, dict blocks):
        """The results that each slice adds to, and that have no room for a total in each thread."""
        return [
            out for step in steps for out in outputs_of(step)
            if blocks.keys() - extents_of(out).keys()
            and not has_room_for_totals(out, self.program.dtype)
        ]

    cdef bint is_narrow(self, out) except -1:
        dtype = self.layouts[out.slot].dtype
        return dtype.itemsize < 4 or dtype.char in "fF" and self.program.dtype.char in "dD"

    cdef list apart(self, steps, list narrow, allowed):
        """A narrow result cannot add up its slices itself, so it is cut along its own axes."""
        results = {out.slot for step in steps for out in outputs_of(step)}
        others = results - self.temporaries.keys() - {out.slot for out in narrow}
        parts = [(needed_for(steps, {out.slot}), extents_of(out)) for out in narrow]
        parts.append((needed_for(steps, others), allowed))
        return [item for part, labels in parts for item in self.items(part, labels)]

    cdef list housed(self, steps, house):
        self.layouts[house.slot] = self.layouts[house.slot]._replace(shared=True)
        places = {slot: house._replace(real_part=False) for slot in self.temporaries}
        return [replace_views(step, lambda view: places.get(view.slot, view)) for step in steps]

    cdef list items(self, steps, allowed):
        """The steps, with a Slices in place of those that it runs."""
        house = self.housing(steps)
        blocks = self.choose_cut(steps, allowed, house is not None)
        before, during, after, local = self.phases(steps, blocks) if blocks else (steps, [], [], ())
        large = self.large_sums(during, blocks)
        if not local or large and self.program.holds_intermediates:
            before, during, after = steps, [], []
        elif narrow := [out for out in large if self.is_narrow(out)]:
            return self.apart(steps, narrow, allowed)
        if house is not None:
            steps = self.housed(steps, house)
            before, during, local = ([], steps, ()) if during else (steps, [], ())
        if not during:
            return list(before)
        return [*before, Slices(
            during, self.program.dtype, self.layouts, blocks,
            {slot: self.temporaries[slot] for slot in local}, self.windows, self.alpha, self.beta,
        ), *after]


cdef Runner plan_with_temporaries(program, slots, alpha, beta):
    cdef Cutter cutter = Cutter(program, slots, alpha, beta)
    held = {slot: cutter.bytes_of(view) for slot, view in cutter.temporaries.items()}
    items = cutter.items(program.steps, None)
    return Sequence(
        items, program.dtype, cutter.layouts, held, slots.windows, slots.offsets, alpha, beta
    )
