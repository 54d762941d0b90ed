"""Times phiblas beside CuPy and PyTorch on a GPU, and beside a copy of as many bytes."""

from contextlib import suppress
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import cupy
import numpy as np
import torch

import phiblas as pb

from .suite.cases import Case
from .suite.libraries import Call, as_tensor, numpy_calls, phiblas_calls, torch_calls
from .tables import microseconds, print_header, print_row

# Each array set is several times the L2 cache.
FAMILIES = {
    "stacks (target: 3, and 70% of a copy)": [
        "f32 8000000x2x2 8000000x2x2",
        "f32 4000000x3x3 4000000x3x3",
        "f64 2000000x3x3 2000000x3x3",
        "f32 4000000x4x4 4000000x4x1",
        "c128 1000000x3x3 1000000x3x3",
        "f64 1000000x6x6 1000000x6x6 ty",
        "f32 1000000x7x5 1000000x5x7",
        "f32 1000000x8x8 1000000x8x8",
        "f64 500000x8x8 500000x8x8 tx",
        "c64 1000000x8x4 1000000x8x4 tx",
        "f16 2000000x8x8 2000000x8x8",
    ],
    "broadcast gradients (target: 2)": [
        "f32 4000000x3x3 3x3 d1",
        "c128 1000000x4x4 4x4 d1",
        "f64 6x6 1000000x6x6 d1",
        "f32 2048x1x8x8 1x512x8x8 d1",
        "f32 512x1x32x64 1x64x64x32 d1",
        "f32 4096x4x256 1x256x256 d1",
        "f32 128x128 16384x128x8 d1",
        "f32 65536x1024 1024 fused=identity op=multiply d1",
        "f32 16000000x3 3 fused=identity op=divide d1",
        "f32 8192x1 1x8192 fused=identity op=multiply d1",
    ],
    "fused (target: 80% of a copy)": [
        "f32 65536x1024 1024 fused=gelu",
        "f32 512x64x56x56 64 fused=relu axis=1",
        "f64 6000x6000 6000x6000 fused=sigmoid",
        "f64 12000000x3 3 fused=tanh",
        "f32 60001x1001 60001x1 fused=silu",
        "bf16 131072x1024 1024 fused=relu",
        "f32 65536x1024 1024 fused=gelu d1",
        "f32 512x64x56x56 64 fused=relu axis=1 d1",
        "f64 524288x64 64 fused=tanh d1",
        "f32 60001x1001 60001x1 fused=silu d1",
        "f16 131072x1024 1024 fused=gelu_tanh d1",
    ],
    "large (target: 0.95)": [
        "f32 4096x4096 4096x4096",
        "f64 4096x4096 4096x4096 ty",
        "c64 2048x2048 2048x2048",
        "f16 8192x8192 8192x8192",
        "bf16 64x1024x1024 64x1024x1024",
        "i8 8192x8192 8192x8192 ty",
        "f32 16384x16384 16384",
        "f32 4096x4096 4096x4096 d1",
    ],
    "chains and einsum": [
        "f64 6x6 1000000x6x6 6x6 chain",
        "f32 2000000x4x4 times=4 chain",
        "f64 6x6 500000x6x6 6x6 chain d1",
        "f32 8000x64 64x8000 8000x64 64x8000 chain",
        "c128 4000000x2x2 along",
        "f32 1000x4000x3x3 along scan",
        "f64 200000x8x3x8 200000x8x3x8 spec=eqia,eqib->eab",
        "f64 8x8 100000x8x8x8 spec=aj,eijk->eiak",
        "f32 64x64x64x64 64x64x64x64 spec=aebf,dfce->abcd",
        "f64 1000000x4x6 1000000x6x6 1000000x4x6 spec=bij,bjk,blk->bil",
    ],
    "others": [
        "f32 200000x16x16 200000x16x16",
        "f32 50000x32x32 50000x32x32",
        "f64 100000x6x24 100000x6x24 tx",
        "f64 20000000x3x3 3x3",
        "f64 8000000x8 8000000x8 tx",
        "f32 1000000x128 1000000x128 tx",
        "f32 64x512x12x64 64x512x12x64 ty layouts=heads",
        "i32 2048x2048 2048x2048",
        "f64,c128 2048x2048 2048x2048",
        "f32 32768x768 768x768 dense=gelu",
        "f32 32768x256 256x256 dense=gelu d1",
        "f64 3x3 3x3",
    ],
}


def seconds(call: Call) -> float:
    """Calls are queued back to back, so a short one shows the time that it takes to launch."""
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    call()
    start.record()
    for _ in range(10):
        call()
    stop.record()
    stop.synchronize()
    return cupy.cuda.get_elapsed_time(start, stop) / 1e4


def agree(found: Any, wanted: Any) -> bool:
    """Our results and a peer's, in the mean."""
    found, wanted = (r if isinstance(r, tuple | list) else [r] for r in (found, wanted))
    for ours, theirs in zip([r for r in found if r is not None], wanted, strict=True):
        tolerance = 2e-2 if ours.dtype.itemsize == 2 else 1e-4
        ours, theirs = (a if torch.is_tensor(a) else as_tensor(a) for a in (ours, theirs))
        ours, theirs = (
            a.detach().flatten()[:: 1 + a.numel() // 10**6] * 1.0 for a in (ours, theirs)
        )
        if not (ours - theirs).abs().mean() <= tolerance * theirs.abs().mean():
            return False
    return True


def peer_calls(case: Case, arguments: list[Any]) -> dict[str, list[Call]]:
    """Those that run and agree with phiblas. CuPy has no activations."""
    [ours] = phiblas_calls(case, arguments)
    found, unsupported = ours(), suppress(NotImplementedError, RuntimeError, TypeError)
    peers: dict[str, list[Call]] = {"phiblas": [ours], "cupy": [], "torch": []}
    calls = [] if case.fused or case.dense else [("cupy", c) for c in numpy_calls(case, arguments)]
    with unsupported:
        calls += [("torch", call) for call in torch_calls(case, arguments)]
    for name, call in calls:
        with unsupported:
            peers[name] += [call] * agree(found, call())
    return peers


def moved_bytes(call: partial[Any]) -> int:
    """Of the operands that the call reads and the results that it writes, once each."""
    plan = pb.explain(call.func, *call.args, **call.keywords)
    sizes = {
        array.slot: step.work.bytes_of(index)
        for step in plan.steps
        for index, array in enumerate(step.work.arrays)
    }
    return sum(size for slot, size in sizes.items() if slot < len(plan.names))


def compare_case(text: str, rounds: int) -> tuple[float, float]:
    case = Case.parse(text)
    peers = peer_calls(case, case.arguments(cupy))
    if not (peers["cupy"] or peers["torch"]):
        raise SystemExit(f"no peer agrees with phiblas on {text}")
    source = cupy.empty(moved_bytes(peers["phiblas"][0]) // 2, np.uint8)
    peers["copy"] = [partial(cupy.copyto, cupy.empty_like(source), source)]
    samples: dict[str, list[float]] = {name: [] for name in peers if peers[name]}
    for _ in range(rounds):
        for name in samples:
            samples[name].append(min(map(seconds, peers[name])))
    times = {name: median(values) for name, values in samples.items()}
    ratio = min(times.get(name, np.inf) for name in ("cupy", "torch")) / times["phiblas"]
    share = times["copy"] / times["phiblas"]
    cells = [microseconds(times[name]) if name in times else "-" for name in list(peers)[:3]]
    print_row(text, *cells, f"{ratio:.2f}", f"{share:.0%}")
    return ratio, share


def compare(cases: list[str] | None, rounds: int) -> None:
    print(torch.cuda.get_device_name(), f"CuPy {cupy.__version__}, PyTorch {torch.__version__}")
    for name, family in ({"your cases": cases} if cases else FAMILIES).items():
        print_header(f"{name} (µs)", "phiblas", "cupy", "torch", "ratio", "of a copy")
        measured = []
        for text in family:
            measured.append(compare_case(text, rounds))
            cupy.get_default_memory_pool().free_all_blocks()
            torch.cuda.empty_cache()
        ratios, shares = zip(*measured, strict=True)
        print(
            f"\n{name}: geometric mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}; "
            f"of a copy {geometric_mean(shares):.0%}, worst {min(shares):.0%}"
        )
