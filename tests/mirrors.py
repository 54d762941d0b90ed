"""Rows of the dispatch table that take NumPy arrays to another back end, and the results back."""

from bisect import bisect
from contextlib import contextmanager
from ctypes import memmove
from functools import cache
from importlib.util import find_spec
from math import prod

import numpy as np
import pytest
from arrays import guarded
from emulation import HostDevice
from numpy.lib.array_utils import byte_bounds

from phiblas._arrays import array_at
from phiblas._cupy.plan import GpuPlan
from phiblas._native import dispatch

CPU = dispatch.registered()[np.ndarray]


@cache
def why_no_gpu():
    if find_spec("cupy") is None:
        return "CuPy is not installed"
    import cupy

    try:
        return None if cupy.cuda.runtime.getDeviceCount() else "there is no GPU"
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"there is no GPU: {error}"


@contextmanager
def running_on(backend):
    before = dispatch.registered()[np.ndarray]
    dispatch.register(np.ndarray, backend)
    try:
        yield
    finally:
        dispatch.register(np.ndarray, before)


def mirror_for(name, config):
    if name == "numpy":
        return CPU
    if name in ("dask", "guarded"):
        return Mirror(DaskPlan if name == "dask" else GuardedPlan)
    if config.getoption("--emulate-gpu"):
        return Mirror(EmulatedPlan)
    if reason := why_no_gpu():
        pytest.skip(reason)
    return Mirror(CupyPlan)


class Mirror(dispatch.Backend):
    name = "mirror"
    priority = 0

    def __init__(self, plan_type):
        self.plan_type = plan_type

    adopt, adopt_out = staticmethod(CPU.adopt), staticmethod(CPU.adopt_out)

    def plan(self, program, call):
        return self.plan_type(program, call)


def readable(array):
    """A GPU reads only whole elements, in native byte order."""
    if array is None or (
        array.dtype.isnative
        and not any(at % array.itemsize for at in (array.ctypes.data, *array.strides))
    ):
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


class MirroredPlan(dispatch.Plan):
    def __init__(self, program, call):
        self.on_cpu = CPU.plan(program, call)  # it refuses an `out` that the copies would hide
        results = [r and r._replace(dtype=r.dtype.newbyteorder("=")) for r in program.results]
        self.program, self.call = program._replace(results=tuple(results)), call

    def run(self, operands, outs, alpha, beta):
        found = self.compute(*(tuple(map(readable, a)) for a in (operands, outs)), alpha, beta)
        for out, result in zip(outs, found, strict=True):
            if out is not None and result is not None:
                out[...] = result
        return tuple(
            None
            if result is None
            else out
            if out is not None
            else result[()]
            if not result.ndim
            else result
            for out, result in zip(outs, found, strict=True)
        )

    def gpu_plan(self):
        operands, outs = (tuple(map(readable, a)) for a in (self.call.operands, self.call.outs))
        return GpuPlan(self.program, self.call._replace(operands=operands, outs=outs), HostDevice())

    @property
    def steps(self):
        return self.gpu_plan().steps

    def __repr__(self):
        return repr(self.gpu_plan())


class EmulatedPlan(MirroredPlan):
    def compute(self, operands, outs, alpha, beta):
        if self.program.by_ufunc:
            return tuple(map(np.asarray, self.on_cpu.run(operands, outs, alpha, beta)))
        call = self.call._replace(operands=operands, outs=outs)
        return GpuPlan(self.program, call, HostDevice()).run(operands, outs, alpha, beta)


def spans_of(arrays):
    """The stretches of memory that they lie in, as ranges of addresses."""
    spans = []
    for low, high in sorted(byte_bounds(a) for a in arrays if a is not None and a.size):
        if spans and low < spans[-1].stop:
            spans[-1] = range(spans[-1].start, max(spans[-1].stop, high))
        else:
            spans.append(range(low, high))
    return spans


def moved(array, spans, starts):
    """Where the array is, if each span now lies at its start."""
    index = bisect(spans, array.ctypes.data, key=lambda span: span.start) - 1
    return starts[index] + (array.ctypes.data - spans[index].start)


class GuardedPlan(dispatch.Plan):
    """Runs twice: with each array just before an inaccessible page, and just after one."""

    def __init__(self, program, call):
        self.on_cpu, self.results = CPU.plan(program, call), program.results

    def __getattr__(self, name):
        return getattr(self.on_cpu, name)

    def __repr__(self):
        return repr(self.on_cpu)

    def run(self, operands, outs, alpha, beta):
        sizes = [prod(r.shape) * r.dtype.itemsize if r else 0 for r in self.results]
        if sum(sizes) > 2**28:
            return self.on_cpu.run(operands, outs, alpha, beta)
        # Mapped memory does not count in the tests that trace allocations.
        targets = tuple(
            guarded(size, True).view(r.dtype).reshape(r.shape) if r and out is None else out
            for r, size, out in zip(self.results, sizes, outs, strict=True)
        )
        spans = spans_of(operands + targets)
        for at_end in (False, True) if sum(map(len, spans)) < 2**28 else ():
            copies = [guarded(len(span), at_end) for span in spans]
            starts = [copy.ctypes.data for copy in copies]
            for span, start in zip(spans, starts, strict=True):
                memmove(start, span.start, len(span))
            arrays = tuple(
                a
                if a is None or not a.size
                else array_at(moved(a, spans, starts), a.dtype, a.shape, a.strides)
                for a in operands + targets
            )
            self.on_cpu.run(arrays[: len(operands)], arrays[len(operands) :], alpha, beta)
        return self.on_cpu.run(operands, outs, alpha, beta)


def to_gpu(arrays):
    """Copies with the same strides, alignments and overlaps."""
    import cupy

    spans = spans_of(arrays)
    starts = [cupy.cuda.alloc(len(span) + 16) + span.start % 16 for span in spans]
    for span, start in zip(spans, starts, strict=True):
        start.copy_from_host(span.start, len(span))

    def copy(array):
        if not array.size:
            return cupy.empty(array.shape, array.dtype)
        return cupy.ndarray(array.shape, array.dtype, moved(array, spans, starts), array.strides)

    return tuple(None if array is None else copy(array) for array in arrays)


class CupyPlan(MirroredPlan):
    def compute(self, operands, outs, alpha, beta):
        arrays = to_gpu(operands + outs)
        operands, outs = arrays[: len(operands)], arrays[len(operands) :]
        results = dispatch.run_program(self.program, operands, outs, alpha, beta)
        return [None if result is None else result.get() for result in results]


def in_chunks(array):
    """Up to three uneven chunks along each axis, which depend on the array's shape."""
    import dask.array as da

    rng = np.random.default_rng([array.itemsize, *array.shape])
    cuts = [
        {0, size, *rng.integers(0, size + 1, 2 if axis < 3 else 0).tolist()}
        for axis, size in enumerate(array.shape)
    ]
    return da.from_array(array, tuple(tuple(np.diff(sorted(own)).tolist()) or (0,) for own in cuts))


class DaskPlan(MirroredPlan):
    def run(self, operands, outs, alpha, beta):
        if beta or self.program.scans or self.program.reshapes:  # which Dask refuses
            return self.on_cpu.run(operands, outs, alpha, beta)
        return super().run(operands, outs, alpha, beta)

    def compute(self, operands, outs, alpha, beta):
        import dask

        chunked = tuple(None if array is None else in_chunks(array) for array in operands)
        lazy = dispatch.run_program(self.program, chunked, alpha=alpha)
        with running_on(CPU):
            results = dask.compute(*lazy, scheduler="sync")
        for promise, result in zip(lazy, results, strict=True):
            assert promise is None or (promise.shape, promise.dtype) == (result.shape, result.dtype)
        return [None if result is None else np.array(result, order="C") for result in results]

    @property
    def steps(self):
        return self.on_cpu.steps

    def __repr__(self):
        return repr(self.on_cpu)
