"""How phiblas's time changes with threads, with the batch, and with another process beside it."""

import time
from statistics import median

from .tables import microseconds, print_header, print_row
from .worker import Library

ROUNDS = 5
COMPUTE_BOUND = [
    "f32 1024x1024 1024x1024",
    "c128 512x512 512x512",
    "f64 64x96x96 64x96x96",
    "f32 256x4x256 1x256x256 d1",
    "i8 512x1024 1024x512",
    "f64 500x1000 1000 fused=gelu",
    "f32 2048x256 256x256 dense=gelu d1",
]
# With {} for the batch, and a batch at which the arrays are far larger than the cache.
STACKS = {
    "f64 {}x3x3 {}x3x3": 10**6,
    "f32 {}x8x8 8x8 d1": 250_000,
    "f32 {}x64 64 fused=gelu d1": 250_000,
    "f64 {}x16 16x16 dense=tanh d1": 500_000,
    "f64 6x6 {}x6x6 6x6 chain": 250_000,
    "c128 {}x2x2 along": 1_500_000,
}
SHARING = [
    "f32 512x512 512x512",
    "f64 20000x4x4 20000x4x4",
    "f64 2000x4x4 2000x4x4",
    "f32 4096x64 64x64 dense=tanh d1",
]


def measure_threads(phiblas: Library, cases: list[str]) -> None:
    print_header("threads (µs; target: 1.7 if bound by arithmetic)", "one", "two", "speed-up")
    for case in cases:
        phiblas.check(case)
        if phiblas.ask("measure_on", 2)[1] > 1:
            samples = [[phiblas.ask("measure_on", n)[0] for n in (1, 2)] for _ in range(ROUNDS)]
            one, two = map(median, zip(*samples, strict=True))
            print_row(case, microseconds(one), microseconds(two), f"{one / two:.2f}")


def measure_batches(phiblas: Library) -> None:
    print_header(
        "ten times the batch (µs; target: at most 12)", "once", "ten times", "time", "scratch"
    )
    for pattern, batch in STACKS.items():
        measured = []
        for size in (batch, 10 * batch):
            phiblas.check(pattern.format(size, size))
            measured.append(sorted(phiblas.ask("measure_on", 2) for _ in range(3))[1])
        (once, _, scratch), (tenfold, _, more) = measured
        times, growth = map(microseconds, (once, tenfold)), f"{(more + 1) / (scratch + 1):.2f}"
        print_row(pattern.format(batch, batch), *times, f"{tenfold / once:.1f}", growth)


def seconds_for(libraries: list[Library], count: int) -> float:
    start = time.perf_counter()
    for library in libraries:
        library.send("repeat", count)
    for library in libraries:
        library.receive()
    return time.perf_counter() - start


def measure_sharing(both: list[Library]) -> None:
    print_header("two processes (µs; target: at most 1.3)", "in turn", "at once", "slowdown")
    for case in SHARING:
        for library in both:
            library.check(case)
        count = round(0.2 / both[0].ask("measure"))
        samples = [
            (sum(seconds_for([one], count) for one in both), seconds_for(both, count))
            for _ in range(ROUNDS)
        ]
        apart, together = map(median, zip(*samples, strict=True))
        print_row(case, microseconds(apart), microseconds(together), f"{together / apart:.2f}")


def measure(cases: list[str] | None) -> None:
    """Given cases are timed on one and on two threads only."""
    both = [Library("phiblas") for _ in range(2)]
    try:
        measure_threads(both[0], cases or COMPUTE_BOUND)
        if not cases:
            measure_batches(both[0])
            measure_sharing(both)
    finally:
        for library in both:
            library.process.kill()
