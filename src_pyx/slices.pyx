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
from .team cimport Team, atomic_add, form_team, run_waves
from .threads cimport get_num_threads
from .tuning cimport (
    BLOCKS_IN_SINGLE, CACHE_LINE, CYCLES_PER_WAVE, CYCLES_TO_SHARE_SLICE, LONGEST_TOTALS_BYTES,
    SHARED_TOTALS_BYTES, SHARES_PER_THREAD,
)

cdef enum:
    MOST_SHAPES = 8  # of slices: at most three axes are cut into blocks longer than 1

cdef object SHARE = -2 ** 62  # a label that no program has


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
    cdef Py_ssize_t[:, ::1] totals  # a slot, and where a share keeps its own sum for it
    cdef list sequences             # by the slice's shape
    cdef void* shapes[MOST_SHAPES]  # the same, for threads that lack the GIL
    cdef list starting, finishing
    cdef Team team
    cdef bint alone
    cdef Py_ssize_t shares  # of each wave's slices: a thread takes one at a time
    # Scratch memory holds each share's totals; then each thread's addresses and sequence.
    cdef Py_ssize_t totals_bytes, addresses_bytes, bytes_per_thread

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
        cdef int threads = get_num_threads()
        self.alone = len(totalled) == len(summed) and 2 * self.count > threads
        # A few large slices are shared, rather than leave a thread idle during the last.
        cdef double work = prod([sizes[label] / <double>block for label, block in blocks.items()])
        cdef double idle = min(ceiling(self.count, threads) * threads - work, threads)
        longest = CYCLES_TO_SHARE_SLICE * threads if 7 * idle > work else 2.0 * CYCLES_PER_WAVE
        while True:
            self.sequences = [
                Sequence(
                    own, dtype, inner, held, windows, offsets, alpha, beta, adding,
                    self.alone * self.count,
                )
                for own in shapes
            ]
            if not self.alone or (<Sequence>self.sequences[0]).cycles <= longest:
                break
            self.alone = False
        self.share_out()
        self.operations = self.sequences[0].operations * work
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
        for out in summed:
            if not has_room_for_totals(out, dtype):
                inner[out.slot] = inner[out.slot]._replace(accumulates=True)
                continue
            kept = wide if is_long and has_room_for_totals(out, wide) else dtype
            inner[out.slot] = dense_layout(kept, out.shape, True)
            totalled.append(out)
            totals.append((out.slot, self.totals_bytes))
            self.totals_bytes += padded(prod(out.shape) * kept.itemsize)
        self.totals = table(totals, 2)
        return totalled

    cdef int share_out(self) except -1:
        cdef Sequence sequence
        cdef int index
        self.team.threads = self.shares = 1
        self.bytes_per_thread = self.addresses_bytes = padded(self.slot_count * sizeof(char*))
        if not self.alone:
            return 0
        form_team(&self.team, (<Sequence>self.sequences[0]).cycles * self.count, self.count)
        self.team.waves = min(self.team.waves, ceiling(self.count, self.team.threads))
        self.shares = ceiling(self.count, self.team.waves)
        if self.totals_bytes:
            is_cheap = self.team.threads > 1 and self.totals_bytes <= SHARED_TOTALS_BYTES
            most = self.team.threads * (SHARES_PER_THREAD if is_cheap else 1)
            self.shares = min(self.shares, most)
        for index, sequence in enumerate(self.sequences):
            self.shapes[index] = <void*>sequence
            self.team.uses_blas |= sequence.uses_blas
            self.bytes_per_thread = max(
                self.bytes_per_thread, self.addresses_bytes + padded(sequence.bytes_alone)
            )
        return 0

    cdef Steps plan_finish(self, out, list inner, list layouts, beta):
        """Adds up the shares' totals, in slot 0, into the result, in slot 1."""
        layout = inner[out.slot]
        totals = View(0, (self.shares, *out.shape), (SHARE, *out.labels), False, False)
        step = MapReduce((totals,), (), ((out._replace(slot=1), 0),))
        layout = layout._replace(strides=(self.totals_bytes, *layout.strides))
        return Steps([step], layout.dtype, [layout, layouts[out.slot]], 1, beta)

    cdef int locate(
        self, char** given, char** data, char* totals, Py_ssize_t number
    ) noexcept nogil:
        """Write a slice's addresses to `data`; return the number of its shape."""
        cdef Py_ssize_t positions[MOST_AXES]
        cdef Py_ssize_t i
        cdef int shape = 0
        memcpy(data, given, self.slot_count * sizeof(char*))
        for i in range(self.totals.shape[0]):
            data[self.totals[i, 0]] = totals + self.totals[i, 1]
        for i in range(self.cut_count):
            positions[i] = number % self.cuts[i].count
            number //= self.cuts[i].count
            if positions[i] == self.cuts[i].count - 1:
                shape |= self.cuts[i].ragged
        for i in range(self.moves.shape[0]):
            data[self.moves[i, 0]] += positions[self.moves[i, 1]] * self.moves[i, 2]
        return shape

    cdef char* scratch_of(self, char* scratch, int thread) noexcept nogil:
        return scratch + self.shares * self.totals_bytes + thread * self.bytes_per_thread

    cdef void run_shares(self, Round* round, int thread, Py_ssize_t wave) noexcept nogil:
        """Each share has its own totals, so it does not matter which thread takes it."""
        cdef char* scratch = self.scratch_of(round.scratch, thread)
        cdef char* totals
        cdef Span whole = part_of(self.count, wave, self.team.waves), own
        cdef Py_ssize_t share, number
        cdef Job job = round.job
        cdef int shape
        job.data = <char**>scratch
        while True:
            # Each thread has also drawn one number past the end of each earlier wave.
            share = atomic_add(&round.claimed, 1) - wave * (self.shares + self.team.threads)
            if share >= self.shares:
                return
            own = part_of(whole.length, share, self.shares)
            totals = round.scratch + share * self.totals_bytes
            if wave == 0:
                memset(totals, 0, self.totals_bytes)
            for number in range(whole.start + own.start, whole.start + own.start + own.length):
                shape = self.locate(round.job.data, job.data, totals, number)
                (<Sequence>self.shapes[shape]).run_on_thread(job, scratch + self.addresses_bytes)

    cdef Py_ssize_t own_bytes(self) noexcept:
        return self.shares * self.totals_bytes + self.team.threads * self.bytes_per_thread

    cdef int run(self, char** data, alpha, beta) except -1:
        cdef Scratch scratch = borrow(self.own_bytes())
        cdef char** addresses = <char**>self.scratch_of(scratch.data, 0)
        cdef bint overflowed = False
        cdef Round round
        cdef Py_ssize_t number
        cdef char* pair[3]
        try:
            if self.alone:
                round.slices, round.scratch, round.claimed = <void*>self, scratch.data, 0
                start_job(&round.job, data, self.slot_count - 1, &overflowed, alpha, beta)
                run_waves(&self.team, run_shares, &round)
            else:
                memset(scratch.data, 0, self.totals_bytes)
                for steps in self.starting:
                    (<Steps>steps).run(data, 1, beta)
                for number in range(self.count):
                    PyErr_CheckSignals()
                    sequence = self.sequences[self.locate(data, addresses, scratch.data, number)]
                    overflowed |= (<Sequence>sequence).run(addresses, alpha, beta)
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
        return self.own_bytes() + max([0] + [runner.scratch_bytes for runner in inner])

    @property
    def steps(self):
        how = "each on one thread" if self.alone else "shared by the threads"
        remark = Remark(f"slices: {self.count}, {how}; the first is shown")
        return [remark, *self.sequences[0].steps]


cdef object table(list rows, int width):
    return np.array(rows, np.intp).reshape(len(rows), width)


cdef void run_shares(void* round, int thread, Py_ssize_t wave) noexcept nogil:
    (<Slices>(<Round*>round).slices).run_shares(<Round*>round, thread, wave)
