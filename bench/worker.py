"""Times one library in a process of its own, on the cases that it is sent."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from statistics import median
from timeit import Timer
from typing import Any

import numpy as np

lazy import phiblas as pb

from .suite.answers import expected
from .suite.cases import MIXED, Case
from .suite.libraries import LIBRARIES, Call

BLAS_SPIN_SECONDS = 0.15  # idle BLAS workers keep a core busy for about this long


def median_seconds(call: Call, budget: float = 0.04) -> float:
    timer = Timer(call)
    timer.timeit(1)
    number = max(1, int(50e-6 / timer.timeit(1)))
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        times.append(timer.timeit(number))
    return median(times) / number


def sampled(results: Any) -> list[Any]:
    """Evenly spaced elements of each result."""
    samples = []
    for result in results if isinstance(results, tuple | list) else [results]:
        if _is_torch(result):
            result = result.detach().resolve_conj()
            result = result.float() if result.dtype.itemsize == 2 else result
        if result is not None:
            array = np.asarray(result)
            samples.append(array.flat[:: 1 + 2 * (array.size // 40_000)])
    return samples


def is_right(results: Any, wanted: list[Any], precision: float) -> bool:
    """In the mean, since rounding can put a few arguments on the other side of a kink."""
    return all(
        found.shape == value.shape
        and np.abs(found - value).mean() <= precision * np.abs(value).mean()
        for found, value in zip(sampled(results), wanted, strict=True)
    )


def precision_of(case: Case) -> float:
    if any(dtype.__name__.endswith("float16") for dtype in case.dtypes):
        return 2e-2
    return 1e-5 if case.result_dtype.char in "dD" else 4e-4


def _is_torch(value: Any) -> bool:
    return type(value).__module__ == "torch"


class Worker:
    def __init__(self, library: str) -> None:
        self.library = library
        self.calls: list[Call] = []

    def expect(self, text: str, library: str) -> list[Any]:
        case = Case.parse(text)
        return sampled(expected(case, case.arguments(), library))

    def prepare(self, text: str, wanted: Any) -> str | None:
        """Set up a case and check it once. Return why it cannot be timed, if so."""
        case = Case.parse(text)
        self.calls, bases = [], case.bases()
        arguments = case.views(bases)
        try:
            calls = LIBRARIES[self.library](case, bases if self.library == "jax" else arguments)
            right = [call for call in calls if is_right(call(), wanted, precision_of(case))]
            seconds = [min(Timer(call).repeat(2, 1)) for call in right]
        except Exception:
            if self.library.startswith("phiblas"):
                raise
            return "fails"
        # A way of writing it that is far behind cannot count.
        self.calls = [c for c, t in zip(right, seconds, strict=True) if t < 3 * min(seconds) + 1e-4]
        return None if self.calls else "wrong" if calls else "-"

    def measure(self) -> float:
        return min(median_seconds(call) for call in self.calls)

    def measure_on(self, threads: int) -> tuple[float, int, int]:
        """phiblas's seconds on at most this many threads, the threads used, and its scratch."""
        [call] = self.calls
        pb.set_num_threads(threads)
        plan = pb.explain(call.func, *call.args, **call.keywords)
        seconds = self.measure()
        pb.set_num_threads(None)
        return seconds, plan.threads, plan.scratch_bytes

    def repeat(self, count: int) -> None:
        Timer(*self.calls).timeit(count)

    def measure_mixed(self) -> tuple[float, float, float]:
        """Seconds for NumPy's product alone, this case alone, and the two in turn."""
        left, right = Case.parse(MIXED[0]).arguments()
        [call] = self.calls
        loops: list[Callable[[], Any]] = [
            lambda: left @ right,
            call,
            lambda: (left @ right, call()),
        ]
        times = []
        for loop in loops:
            time.sleep(BLAS_SPIN_SECONDS)
            times.append(median_seconds(loop, budget=0.3))
        return times[0], times[1], times[2]


def serve(library: str, connection: Connection) -> None:
    worker = Worker(library)
    while True:
        method, *arguments = connection.recv()
        connection.send(getattr(worker, method)(*arguments))


class Library:
    """A library's process, which is stopped whenever it is not answering."""

    def __init__(self, name: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(name, far_end))
        self.process.start()
        far_end.close()

    def send(self, *request: Any) -> None:
        os.kill(self.process.pid, signal.SIGCONT)
        self.connection.send(request)

    def receive(self) -> Any:
        answer = self.connection.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return answer

    def ask(self, *request: Any) -> Any:
        self.send(*request)
        return self.receive()

    def check(self, case: str) -> None:
        """Prepare a case for phiblas alone."""
        if self.ask("prepare", case, self.ask("expect", case, "numpy")):
            raise SystemExit(f"phiblas gives a wrong result for {case}")
        time.sleep(BLAS_SPIN_SECONDS)
