"""Print phiblas's times beside those of NumPy, PyTorch, JAX and PaddlePaddle, where installed."""

import argparse
import multiprocessing
import os
import signal
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean, median
from typing import Any

from . import fresh_cases
from .suite.cases import FAMILIES, MIXED, TARGETS
from .suite.libraries import LIBRARIES
from .tables import microseconds, print_header, print_row
from .worker import serve

# Otherwise glibc trims its heap in some processes and not in others, which moves times tenfold.
STEADY_HEAP = {
    "MALLOC_MMAP_THRESHOLD_": "33554432",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_TOP_PAD_": "67108864",
}


class Library:
    """A library's process, which is stopped whenever it is not answering."""

    def __init__(self, name: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(name, far_end))
        self.process.start()
        far_end.close()

    def ask(self, *request: Any) -> Any:
        os.kill(self.process.pid, signal.SIGCONT)
        self.connection.send(request)
        answer = self.connection.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return answer


def compare_case(libraries: dict[str, Library], case: str, rounds: int) -> float:
    cells = {name: library.ask("prepare", case) for name, library in libraries.items()}
    if cells["phiblas"]:
        raise SystemExit(f"phiblas gives a wrong result for {case}")
    samples: dict[str, list[float]] = {name: [] for name in libraries if cells[name] is None}
    for _ in range(rounds):
        for name in samples:
            samples[name].append(libraries[name].ask("measure"))
    times = {name: median(seconds) for name, seconds in samples.items()}
    cells |= {name: microseconds(seconds) for name, seconds in times.items()}
    ours = times.pop("phiblas")
    ratio = min(times.values()) / ours
    print_row(case, *cells.values(), f"{ratio:.2f}")
    return ratio


def compare_family(libraries: dict[str, Library], name: str, cases: list[str], rounds: int) -> None:
    print_header(f"{name} (µs)", *libraries, "ratio")
    ratios = [compare_case(libraries, case, rounds) for case in cases]
    target = f" (target {TARGETS[name]})" if name in TARGETS else ""
    print(f"\n{name}: geometric mean {geometric_mean(ratios):.2f}{target}, worst {min(ratios):.2f}")


def compare_mixed(phiblas: Library, rounds: int) -> None:
    print_header(
        "mixed (µs; target: slowdown at most 2)", "numpy @", "phiblas", "in turn", "slowdown"
    )
    for case in MIXED:
        phiblas.ask("prepare", case)
        samples = [phiblas.ask("measure_mixed") for _ in range(rounds)]
        theirs, ours, both = map(median, zip(*samples, strict=True))
        print_row(case, *map(microseconds, (theirs, ours, both)), f"{both / (theirs + ours):.2f}")


def main() -> None:
    families, peers = [*FAMILIES, "mixed"], list(LIBRARIES)[2:]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", nargs="+", choices=families, default=[*TARGETS, "mixed"])
    parser.add_argument("--case", nargs="+", help='your own cases, such as "f32 500x7x5 5x9 d1"')
    parser.add_argument("--fresh", type=int, metavar="N", help="draw N new cases for each family")
    parser.add_argument("--seed", type=int, default=0, help="for --fresh")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers, help="besides NumPy")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gpu", action="store_true", help="beside CuPy and PyTorch, on a GPU")
    parser.add_argument("--dask", action="store_true", help="beside dask.array")
    options = parser.parse_args()

    if options.gpu or options.dask:
        module = import_module(".gpu" if options.gpu else ".chunked", __package__)
        module.compare(options.case, options.rounds)
        return
    if missing := [name for name in options.peers if find_spec(name) is None]:
        print(f"Not installed, so left out: {', '.join(missing)}")
    os.environ.update(STEADY_HEAP)
    names = ["phiblas", "numpy", *(name for name in options.peers if name not in missing)]
    libraries = {name: Library(name) for name in names}
    try:
        if options.case:
            compare_family(libraries, "your cases", options.case, options.rounds)
            return
        for family in options.family:
            if family == "mixed":
                compare_mixed(libraries["phiblas"], options.rounds)
            elif options.fresh and family in TARGETS:
                cases = fresh_cases.draw(family, options.fresh, options.seed)
                compare_family(libraries, family, cases, options.rounds)
            else:
                compare_family(libraries, family, FAMILIES[family], options.rounds)
    finally:
        for library in libraries.values():
            library.process.kill()


if __name__ == "__main__":
    main()
