"""Print phiblas's times beside those of NumPy, PyTorch, JAX and PaddlePaddle, where installed."""

import argparse
import os
import time
from importlib.util import find_spec
from math import inf
from statistics import geometric_mean, median

from . import fresh_cases, scaling, sweep
from .suite.cases import FAMILIES, MIXED, TARGETS, TRAINING
from .suite.networks import conjugates
from .tables import microseconds, print_header, print_row
from .worker import BLAS_SPIN_SECONDS, Library
lazy from . import chart, chunked, gpu

# Otherwise glibc trims its heap in some processes and not in others, which moves times tenfold.
STEADY_HEAP = {
    "MALLOC_MMAP_THRESHOLD_": "33554432",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_TOP_PAD_": "67108864",
}


type Ratios = dict[str, float]  # each peer's time over ours


def compare_case(libraries: dict[str, Library], case: str, rounds: int) -> Ratios:
    """The first library is ours. It also works out what all should return."""
    ours = next(iter(libraries))
    is_complex = "c" in case.split()[0]
    conventions = {name: not is_complex or conjugates(name) for name in libraries}
    wanted = {
        convention: libraries[ours].ask("expect", case, "numpy" if convention else "jax")
        for convention in set(conventions.values())
    }
    idle_at = time.monotonic() + BLAS_SPIN_SECONDS
    cells = {
        name: library.ask("prepare", case, wanted[conventions[name]])
        for name, library in libraries.items()
    }
    if cells[ours]:
        raise SystemExit(f"{ours} gives a wrong result for {case}")
    time.sleep(max(idle_at - time.monotonic(), 0))
    samples: dict[str, list[float]] = {name: [] for name in libraries if cells[name] is None}
    for _ in range(rounds):
        best = min([min(own) for name, own in samples.items() if own and name != ours], default=inf)
        for name, own in samples.items():
            if name == ours or not own or min(own) < 2 * best:  # the others cannot be the fastest
                own.append(libraries[name].ask("measure"))
    times = {name: median(seconds) for name, seconds in samples.items()}
    cells |= {name: microseconds(seconds) for name, seconds in times.items()}
    ratios = {name: seconds / times[ours] for name, seconds in times.items() if name != ours}
    print_row(case, *cells.values(), f"{min(ratios.values()):.2f}" if ratios else "-")
    return ratios


def compare_family(
    libraries: dict[str, Library], name: str, cases: list[str], rounds: int
) -> dict[str, Ratios]:
    print_header(f"{name} (µs)", *libraries, "ratio")
    measured = {case: own for case in cases if (own := compare_case(libraries, case, rounds))}
    ratios = [min(own.values()) for own in measured.values()]
    target = f" (target {TARGETS[name]})" if name in TARGETS else ""
    print(f"\n{name}: geometric mean {geometric_mean(ratios):.2f}{target}, worst {min(ratios):.2f}")
    return measured


def compare_mixed(phiblas: Library, rounds: int) -> None:
    print_header(
        "mixed (µs; target: slowdown at most 2)", "numpy @", "phiblas", "in turn", "slowdown"
    )
    for case in MIXED:
        phiblas.check(case)
        samples = [phiblas.ask("measure_mixed") for _ in range(rounds)]
        theirs, ours, both = map(median, zip(*samples, strict=True))
        print_row(case, *map(microseconds, (theirs, ours, both)), f"{both / (theirs + ours):.2f}")


def parse_options() -> argparse.Namespace:
    families, peers = [*FAMILIES, "mixed"], ["torch", "jax", "paddle"]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--family", nargs="*", choices=families, default=[*TARGETS, "mixed"])
    add("--case", nargs="+", help='your own cases, such as "f32 500x7x5 5x9 d1"')
    add("--fresh", type=int, metavar="N", help="draw N new cases for each family")
    add("--sweep", type=int, metavar="N", help="draw N cases over every function and layout")
    add("--seed", type=int, default=0, help="for --fresh and --sweep")
    add("--peers", nargs="*", choices=peers, default=peers, help="besides NumPy")
    add("--rounds", type=int, default=3)
    add("--chart", metavar="FILE", help="draw the families' ratios; needs Matplotlib")
    add("--adapter", choices=["torch", "autograd"], help="through it, beside its framework")
    add("--scaling", action="store_true", help="with threads, with the batch, and in two processes")
    add("--gpu", action="store_true", help="beside CuPy and PyTorch, on a GPU")
    add("--dask", action="store_true", help="beside dask.array")
    return parser.parse_args()


def compare(libraries: dict[str, Library], options: argparse.Namespace) -> None:
    if options.case:
        measured = compare_family(libraries, "cases", options.case, options.rounds)
        if options.sweep:
            sweep.summarise({case: min(own.values()) for case, own in measured.items()})
        return
    if options.adapter == "torch":
        compare_family(libraries, "training steps", TRAINING, options.rounds)
    families = {}
    for family in options.family:
        if family == "mixed":
            if not options.adapter:
                compare_mixed(libraries["phiblas"], options.rounds)
            continue
        cases = FAMILIES[family]
        if options.fresh and family in TARGETS:
            cases = fresh_cases.draw(family, options.fresh, options.seed)
        if cases := [case for case in cases if sweep.suits(case, options.adapter)]:
            families[family] = compare_family(libraries, family, cases, options.rounds)
    if options.chart:
        chart.draw(families, options.chart)


def main() -> None:
    options = parse_options()
    if options.sweep:
        interface = "dask" if options.dask else options.adapter
        options.case = sweep.draw(options.sweep, options.seed, interface)
    os.environ.update(STEADY_HEAP)
    if options.scaling:
        scaling.measure(options.case)
        return
    if options.gpu or options.dask:
        (gpu if options.gpu else chunked).compare(options.case, options.rounds)
        return
    if options.adapter:
        names = [f"phiblas.{options.adapter}", options.adapter]
    else:
        if missing := [name for name in options.peers if find_spec(name) is None]:
            print(f"Not installed, so left out: {', '.join(missing)}")
        names = ["phiblas", "numpy", *(name for name in options.peers if name not in missing)]
    libraries = {name: Library(name) for name in names}
    try:
        compare(libraries, options)
    finally:
        for library in libraries.values():
            library.process.kill()


if __name__ == "__main__":
    main()
