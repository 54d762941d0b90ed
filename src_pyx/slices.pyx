"""Runs a sequence of steps on each slice of their arrays.

Where it can, each thread takes whole slices and keeps their temporaries in its own cache.
Otherwise all threads share each step of each slice.
"""

from itertools import product
from math import prod

import numpy as np

from .._dtypes import FLOAT64, is_floating, promote
from .._program import (
    Contract, MapReduce, View, extents_of, outputs_of, replace_views, views_of,
)
from .._report import Remark

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy, memset

from .contraction cimport MOST_AXES, ceiling
from .nest cimport Job, Span, part_of
from .scratch cimport Scratch, borrow, give_back
from .sequence cimport Sequence
from .slots cimport dense_layout, window_in
from .steps cimport Runner, Steps, start_job
from .team cimport Team, form_team, run_waves
from .threads cimport get_num_threads
from .tuning cimport BLOCKS_IN_SINGLE, CACHE_LINE, CYCLES_PER_WAVE, LONGEST_TOTALS_BYTES

cdef extern from *:
    Py_ssize_t atomic_add "__sync_fetch_and_add"(Py_ssize_t* counter, Py_ssize_t step) nogil

cdef enum:
    MOST_SHAPES = 8  # of slices: at most three axes are cut into blocks longer than 1

cdef object THREAD = -2 ** 62  # a label that no program has


cdef struct Cut:
    Py_ssize_t count
    int ragged  # the bit that its last block, if shorter, adds to the number of the slice's shape


cdef struct Round:
    void* slices
    Job job
    char* scratch
    Py_ssize_t claimed


def has_room_for_totals(out, dtype):
    return prod(out.shape) * dtype.itemsize <= LONGEST_TOTALS_BYTES


cdef object shortened(view, dict sizes):
    shape = [n if n == 1 else sizes.get(label, n) for label, n in zip(view.labels, view.shape)]
    return view._replace(shape=tuple(shape))


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept:
    return ceiling(size, CACHE_LINE) * CACHE_LINE


@cython.final
cdef class Slices(Runner):
    cdef readonly set slots
    cdef Cut cuts[MOST_AXES]  # the fastest first
    cdef int cut_count
    cdef Py_ssize_t count, slot_count
    cdef Py_ssize_t[:, ::1] moves   # a slot, a cut, and the bytes from one block to the next
    cdef Py_ssize_t[:, ::1] totals  # a slot, and where a thread keeps its own sum for it
    cdef list sequences             # by the slice's shape
    cdef void* shapes[MOST_SHAPES]  # the same, for threads that lack the GIL
    cdef list starting, finishing
    cdef Team team
    cdef bint alone
    # A thread's scratch memory holds its addresses, its totals, and then what a sequence needs.
    cdef Py_ssize_t totals_start, totals_stop, bytes_per_thread

    def __init__(
        self, steps, dtype, list layouts, dict blocks, dict local, dict windows, alpha, beta
    ):
        """`local` has the views of the temporaries that live within a slice, by slot."""
        views = {view.slot: view for step in steps for view in views_of(step)}
        sizes = {a: n for v in views.values() for a, n in extents_of(v).items() if a in blocks}
        ragged = [label for label in blocks if sizes[label] % blocks[label]]
        self.count, self.slot_count = 1, len(layouts) + 1
        for label, block in blocks.items():
            bit = 1 << ragged.index(label) if label in ragged else 0
            self.cuts[self.cut_count] = Cut(ceiling(sizes[label], block), bit)
            self.count *= self.cuts[self.cut_count].count
            self.cut_count += 1

        inner = list(layouts)
        held, offsets = {}, {}
        for slot, view in local.items():
            shape = shortened(view, blocks).shape
            inner[slot], held[slot] = dense_layout(dtype, shape), prod(shape) * dtype.itemsize
        for slot, window in windows.items():
            if window.base.slot in local:
                inner[slot], offsets[slot] = window_in(inner[window.base.slot], window)
        self.slots = views.keys() - held.keys() - offsets.keys()
        outs = [out for step in steps for out in outputs_of(step)]
        summed = [out for out in outs if blocks.keys() - extents_of(out).keys()]
        totalled = self.plan_totals(summed, dtype, inner)
        self.moves = table([
            (slot, cut, inner[slot].strides[place] * blocks[label])
            for slot in sorted(self.slots) for cut, label in enumerate(blocks)
            for place, own in enumerate(views[slot].labels)
            if own == label and views[slot].shape[place] != 1
        ], 3)

        shapes = []
        for shorter in product([False, True], repeat=len(ragged)):
            lengths = blocks | {
                a: sizes[a] % blocks[a] for a, is_last in zip(ragged, shorter[::-1]) if is_last
            }
            shapes.append([replace_views(s, lambda v: shortened(v, lengths)) for s in steps])
        adding = {out.slot for out in summed}
        self.alone = len(totalled) == len(summed) and 2 * self.count > get_num_threads()
        while True:
            self.sequences = [
                Sequence(
                    own, dtype, inner, held, windows, offsets, alpha, beta, adding,
                    self.alone * self.count,
                )
                for own in shapes
            ]
            if not self.alone or (<Sequence>self.sequences[0]).cycles <= 2.0 * CYCLES_PER_WAVE:
                break
            self.alone = False
        self.share_out()
        self.operations = self.sequences[0].operations * prod(
            [sizes[label] / <double>block for label, block in blocks.items()]
        )
        self.starting = [
            Steps([Contract(out, (), False)], dtype, layouts, 1, beta)
            for out in summed if out not in totalled
        ]
        self.finishing = [self.plan_finish(out, inner, layouts, beta) for out in totalled]

    cdef list plan_totals(self, list summed, dtype, list inner):
        """Give each small sum a dense total; a large one adds up in place."""
        wide = promote(dtype, FLOAT64) if is_floating(dtype) else dtype
        is_long = self.count > BLOCKS_IN_SINGLE * get_num_threads()
        totalled, totals = [], []
        self.totals_stop = self.totals_start = padded(self.slot_count * sizeof(char*))
        for out in summed:
            if not has_room_for_totals(out, dtype):
                inner[out.slot] = inner[out.slot]._replace(accumulates=True)
                continue
            kept = wide if is_long and has_room_for_totals(out, wide) else dtype
            inner[out.slot] = dense_layout(kept, out.shape, True)
            totalled.append(out)
            totals.append((out.slot, self.totals_stop))
            self.totals_stop += padded(prod(out.shape) * kept.itemsize)
        self.totals = table(totals, 2)
        return totalled

    cdef int share_out(self) except -1:
        cdef Sequence sequence
        cdef int index
        self.team.threads, self.bytes_per_thread = 1, self.totals_stop
        if not self.alone:
            return 0
        form_team(&self.team, (<Sequence>self.sequences[0]).cycles * self.count, self.count)
        self.team.waves = min(self.team.waves, ceiling(self.count, self.team.threads))
        for index, sequence in enumerate(self.sequences):
            self.shapes[index] = <void*>sequence
            self.team.uses_blas |= sequence.uses_blas
            self.bytes_per_thread = max(
                self.bytes_per_thread, self.totals_stop + padded(sequence.bytes_alone)
            )
        return 0

    cdef Steps plan_finish(self, out, list inner, list layouts, beta):
        """Adds up the threads' totals, in slot 0, into the result, in slot 1."""
        layout = inner[out.slot]
        totals = View(0, (self.team.threads, *out.shape), (THREAD, *out.labels), False, False)
        step = MapReduce((totals,), (), ((out._replace(slot=1), 0),))
        layout = layout._replace(strides=(self.bytes_per_thread, *layout.strides))
        return Steps([step], layout.dtype, [layout, layouts[out.slot]], 1, beta)

    cdef int locate(self, char** given, char* scratch, Py_ssize_t number) noexcept nogil:
        """Write a slice's addresses at the start of `scratch`; return the number of its shape."""
        cdef char** data = <char**>scratch
        cdef Py_ssize_t positions[MOST_AXES]
        cdef Py_ssize_t i
        cdef int shape = 0
        memcpy(data, given, self.slot_count * sizeof(char*))
        for i in range(self.totals.shape[0]):
            data[self.totals[i, 0]] = scratch + self.totals[i, 1]
        for i in range(self.cut_count):
            positions[i] = number % self.cuts[i].count
            number //= self.cuts[i].count
            if positions[i] == self.cuts[i].count - 1:
                shape |= self.cuts[i].ragged
        for i in range(self.moves.shape[0]):
            data[self.moves[i, 0]] += positions[self.moves[i, 1]] * self.moves[i, 2]
        return shape

    cdef void run_share(self, Round* round, int thread, Py_ssize_t wave) noexcept nogil:
        """Threads take the next free slice, unless sums must add up in a fixed order."""
        cdef char* scratch = round.scratch + thread * self.bytes_per_thread
        cdef Span whole = part_of(self.count, wave, self.team.waves)
        cdef Span own = part_of(whole.length, thread, self.team.threads)
        cdef Py_ssize_t number = whole.start + own.start, stop = number + own.length
        cdef bint claims = self.totals.shape[0] == 0
        cdef Job job = round.job
        cdef int shape
        job.data = <char**>scratch
        if wave == 0:
            memset(scratch + self.totals_start, 0, self.totals_stop - self.totals_start)
        if claims:
            stop = whole.start + whole.length
        while True:
            if claims:
                # Each thread has also drawn one number past the end of each earlier wave.
                number = atomic_add(&round.claimed, 1) - wave * self.team.threads
            if number >= stop:
                return
            shape = self.locate(round.job.data, scratch, number)
            (<Sequence>self.shapes[shape]).run_on_thread(job, scratch + self.totals_stop)
            number += 1

    cdef int run(self, char** data, alpha, beta) except -1:
        cdef Scratch scratch = borrow(self.bytes_per_thread * self.team.threads)
        cdef bint overflowed = False
        cdef Round round
        cdef Py_ssize_t number
        cdef char* pair[3]
        try:
            if self.alone:
                round.slices, round.scratch, round.claimed = <void*>self, scratch.data, 0
                start_job(&round.job, data, self.slot_count - 1, &overflowed, alpha, beta)
                run_waves(&self.team, run_share, &round)
            else:
                memset(scratch.data + self.totals_start, 0, self.totals_stop - self.totals_start)
                for steps in self.starting:
                    (<Steps>steps).run(data, 1, beta)
                for number in range(self.count):
                    PyErr_CheckSignals()
                    sequence = self.sequences[self.locate(data, scratch.data, number)]
                    overflowed |= (<Sequence>sequence).run(<char**>scratch.data, alpha, beta)
            for number, steps in enumerate(self.finishing):
                pair[0] = scratch.data + self.totals[number, 1]
                pair[1] = data[self.totals[number, 0]]
                overflowed |= (<Steps>steps).run(pair, 1, beta)
        finally:
            give_back(scratch)
        return overflowed

    @property
    def threads(self):
        return max(self.team.threads, self.sequences[0].threads)

    @property
    def scratch_bytes(self):
        inner = self.finishing + ([] if self.alone else self.starting + self.sequences)
        own = self.bytes_per_thread * self.team.threads
        return own + max([0] + [runner.scratch_bytes for runner in inner])

    @property
    def steps(self):
        how = "each on one thread" if self.alone else "shared by the threads"
        remark = Remark(f"slices: {self.count}, {how}; the first is shown")
        return [remark, *self.sequences[0].steps]


cdef object table(list rows, int width):
    return np.array(rows, np.intp).reshape(len(rows), width)


cdef void run_share(void* round, int thread, Py_ssize_t wave) noexcept nogil:
    (<Slices>(<Round*>round).slices).run_share(<Round*>round, thread, wave)
