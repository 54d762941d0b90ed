"""Runs steps that pass temporaries to each other, in order."""

from .._program import outputs_of, views_of

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from .bounds cimport plan_steps
from .contraction cimport ceiling
from .schedule cimport run_alone
from .scratch cimport Scratch, borrow, give_back
from .steps cimport Steps
from .totals cimport Scalar
from .tuning cimport CACHE_LINE, STEPS_TOGETHER


cdef list in_stages(items, dict bases, adding, beta, int most):
    """Steps run together unless one reads what another writes, or their betas differ."""
    cdef list stages = [], stage = None
    cdef set written = set()
    cdef bint takes_one, last_takes_one = False
    for item in items:
        if isinstance(item, Runner):
            stages.append((item, False, item.slots))
            stage = None
            continue
        slots = [view.slot for view in views_of(item)]
        roots = [bases.get(slot, slot) for slot in slots]
        takes_one = slots[0] in adding or bool(adding) and not beta
        if not stage or len(stage) == most or takes_one != last_takes_one or written & set(roots):
            stage, written, used, last_takes_one = [], set(), set(), takes_one
            stages.append((stage, takes_one, used))
        stage.append(item)
        written.update(roots[:len(outputs_of(item))])
        used.update(slots)
    return stages


@cython.final
cdef class Sequence(Runner):
    def __init__(
        self, items, dtype, list layouts, dict held, dict windows, dict offsets, alpha, beta,
        adding=(), Py_ssize_t runs_alone=0,
    ):
        """An item is a step, or a Runner that lists its `slots`.

        `held` has the bytes of each slot that needs scratch memory, and `offsets` those from its
        base to each window that is yet to be found. Steps add to the slots in `adding`.
        """
        bases = {slot: window.base.slot for slot, window in windows.items()}
        stages = in_stages(items, bases, adding, beta, 1 if dtype.kind in "iu" else STEPS_TOGETHER)
        self.stages = <Stage*>PyMem_Malloc(len(stages) * sizeof(Stage))
        self.places = <Place*>PyMem_Malloc((len(held) + len(offsets)) * sizeof(Place))
        if self.stages == NULL or self.places == NULL:
            raise MemoryError
        self.find_places([slots for _, _, slots in stages], held, bases, offsets)
        self.runners = []
        cdef const Schedule* schedule = NULL
        for runner, takes_one, _ in stages:
            if runs_alone:
                runner = Steps(runner, dtype, layouts, alpha, 1 if takes_one else beta, runs_alone)
                schedule = &(<Steps>runner).schedule
                self.bytes_alone = max(self.bytes_alone, schedule.scratch_per_thread)
                self.cycles += schedule.cycles
                self.uses_blas |= schedule.team.uses_blas
            elif type(runner) is list:
                runner = plan_steps(runner, dtype, layouts, alpha, 1 if takes_one else beta)
            self.runners.append(runner)
            self.operations += runner.operations
            self.stages[self.stage_count] = Stage(schedule, takes_one)
            self.stage_count += 1
        self.bytes_alone += self.own_bytes

    def __dealloc__(self):
        PyMem_Free(self.places)
        PyMem_Free(self.stages)

    cdef int find_places(self, list uses, dict held, dict bases, dict offsets) except -1:
        """A temporary takes over the memory of one that no later stage uses."""
        uses = [{bases.get(slot, slot) for slot in own} & held.keys() for own in uses]
        cdef dict last = {slot: stage for stage, slots in enumerate(uses) for slot in slots}
        cdef dict buffers = {}
        cdef list sizes = [], free = []
        for stage, slots in enumerate(uses):
            for slot in sorted([slot for slot in slots if slot not in buffers]):
                if not free:
                    free.append(len(sizes))
                    sizes.append(0)
                buffers[slot] = min([(abs(sizes[i] - held[slot]), i) for i in free])[1]
                free.remove(buffers[slot])
                sizes[buffers[slot]] = max(sizes[buffers[slot]], held[slot])
            free += [buffers[slot] for slot in sorted(slots) if last[slot] == stage]
        if sum(sizes) >= 2 ** 60:
            raise MemoryError(f"the intermediates need {sum(sizes):.1e} bytes")
        starts = []
        for size in sizes:
            starts.append(self.own_bytes)
            self.own_bytes += (ceiling(size, CACHE_LINE) | 1) * CACHE_LINE
        for slot, buffer in buffers.items():
            self.places[self.place_count] = Place(slot, -1, starts[buffer])
            self.place_count += 1
        for slot, offset in offsets.items():
            self.places[self.place_count] = Place(slot, bases[slot], offset)
            self.place_count += 1
        return 0

    cdef void place(self, char** data, char* scratch) noexcept nogil:
        cdef Place place
        for place in self.places[:self.place_count]:
            data[place.slot] = (scratch if place.base < 0 else data[place.base]) + place.offset

    cdef int run(self, char** data, alpha, beta) except -1:
        cdef Scratch scratch = borrow(self.own_bytes)
        cdef bint overflowed = False
        cdef Py_ssize_t index
        try:
            self.place(data, scratch.data)
            for index in range(self.stage_count):
                if index:
                    PyErr_CheckSignals()
                overflowed |= (<Runner>self.runners[index]).run(
                    data, alpha, 1 if self.stages[index].takes_one else beta
                )
        finally:
            give_back(scratch)
        return overflowed

    cdef void run_on_thread(self, Job job, char* scratch) noexcept nogil:
        """On this thread, with `bytes_alone` of scratch memory."""
        cdef Scalar beta = job.beta
        cdef Stage stage
        self.place(job.data, scratch)
        job.scratch = scratch + self.own_bytes
        for stage in self.stages[:self.stage_count]:
            job.beta = Scalar(1, 0, 1) if stage.takes_one else beta
            run_alone(stage.schedule, &job)

    @property
    def threads(self):
        return max([1] + [runner.threads for runner in self.runners])

    @property
    def scratch_bytes(self):
        return self.own_bytes + max([0] + [runner.scratch_bytes for runner in self.runners])

    @property
    def steps(self):
        return [summary for runner in self.runners for summary in runner.steps]
