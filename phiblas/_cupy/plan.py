"""The plan that a GPU runs: it makes the results and temporaries, and queues the launches."""

from math import prod
from typing import Any

import numpy as np

from .._dtypes import INT32
from .._native.dispatch import Plan
from .._native.slots import Slots
from .._program import Call, Program, overflow
from .._report import format_plan
from .launches import Device
from .routing import Router
from .work import VECTOR_BYTES, Scratch, points

_BYTE = np.dtype(np.uint8)


class GpuPlan(Plan):
    def __init__(self, program: Program, call: Call, device: Device) -> None:
        """The call's arrays are NumPy arrays that only tell where the device's are."""
        self.program, self.device = program, device
        self.names = call.operand_names + call.result_names
        slots = Slots(program, call)
        self.reshaped, self.staged, self.zeroed = slots.reshaped, slots.staged, slots.zeroed
        scratch = Scratch(len(self.names))
        for slot in range(scratch.first_slot, len(slots.layouts)):
            view = slots.temporaries.get(slot)
            scratch.take(prod(view.shape) * program.dtype.itemsize if view else 0)
        alignments = self._alignments(call)
        places = {w.slot: (w.base.slot, slots.offsets[w.slot]) for w in program.windows}
        for slot, (base, offset) in places.items():
            alignments[slot] = alignment(alignments.get(base, VECTOR_BYTES) | offset)
        router = Router(program.dtype, slots.layouts, alignments, call.alpha, call.beta, scratch)
        self.steps = [launch for step in program.steps for launch in router.plan(step)]
        self.sizes = dict(enumerate(scratch.sizes, scratch.first_slot))
        self.checked = [a.dtype for step in self.steps for a in step.work.outputs if a.checked]

        # A temporary lives from the first launch that uses it to the last.
        windows = [{s: places[s] for s in step.slots if s in places} for step in self.steps]
        uses = [
            self.sizes.keys() & {own[slot][0] if slot in own else slot for slot in step.slots}
            for step, own in zip(self.steps, windows, strict=True)
        ]
        last_uses = {slot: index for index, used in enumerate(uses) for slot in used}
        self.lives = []
        self.scratch_bytes = 0
        live: set[int] = set()
        for index, used in enumerate(uses):
            ending = {slot for slot in used if last_uses[slot] == index}
            self.lives.append((sorted(used - live), windows[index], sorted(ending)))
            self.scratch_bytes = max(self.scratch_bytes, sum(self.sizes[s] for s in live | used))
            live = (live | used) - ending

    def _alignments(self, call: Call) -> dict[int, int]:
        copied = {*self.reshaped, *(len(call.operands) + index for index in self.staged)}
        return {
            slot: alignment(array.ctypes.data)
            for slot, array in enumerate(call.operands + call.outs)
            if array is not None and slot not in copied
        }

    def run(
        self, operands: tuple[Any, ...], outs: tuple[Any, ...], alpha: complex, beta: complex
    ) -> tuple[Any, ...]:
        device, arrays = self.device, [*operands, *outs]
        for slot in self.reshaped:
            arrays[slot] = operands[slot].copy()
        for index, result in enumerate(self.program.results):
            slot = len(operands) + index
            if result is None:
                arrays[slot] = None
            elif outs[index] is None or index in self.staged:
                arrays[slot] = device.allocate(result.shape, result.dtype)
                if beta and outs[index] is not None:
                    arrays[slot][...] = outs[index]
        for index in self.zeroed:
            arrays[len(operands) + index].fill(0)
        addresses = [0 if array is None else device.address(array) for array in arrays]
        addresses += [0] * len(self.sizes)
        flag = device.allocate((), INT32) if self.checked else None
        if flag is not None:
            flag.fill(0)

        held = {}
        for launch, (starting, windows, ending) in zip(self.steps, self.lives, strict=True):
            for slot in starting:
                held[slot] = device.allocate((self.sizes[slot],), _BYTE)
                addresses[slot] = device.address(held[slot])
            for slot, (base, offset) in windows.items():
                addresses[slot] = addresses[base] + offset
            launch.run(device, addresses, 0 if flag is None else device.address(flag), alpha, beta)
            for slot in ending:
                del held[slot]  # the pool gives it only to later work on this stream

        results = arrays[len(operands) :]
        for index in self.staged:
            outs[index][...] = results[index]
            results[index] = outs[index]
        if flag is not None and flag.item():
            raise overflow(self.checked[0])
        return tuple(results)

    @property
    def threads(self) -> int:
        return max([launch.threads for launch in self.steps], default=0)

    @property
    def operations(self) -> int:
        def each(launch: Any) -> int:
            if launch.work.formula:
                return len(launch.work.formula.nodes)
            return len(launch.work.inputs) * (4 if launch.work.dtype.kind == "c" else 1)

        return sum(points(launch.work.axes) * each(launch) for launch in self.steps)

    def __repr__(self) -> str:
        return format_plan(self)


def alignment(address: int) -> int:
    return (address | VECTOR_BYTES) & -(address | VECTOR_BYTES)
