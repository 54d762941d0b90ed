"""Times one library in a process of its own, on the cases that it is sent."""

import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from statistics import median
from timeit import Timer
from typing import Any

import numpy as np

from .suite.cases import MIXED, Case
from .suite.libraries import LIBRARIES, Call, expected

BLAS_SPIN_SECONDS = 0.15  # idle BLAS workers keep a core busy for about this long


def median_seconds(call: Call, budget: float = 0.08) -> float:
    timer = Timer(call)
    timer.timeit(1)
    number = max(1, int(50e-6 / timer.timeit(1)))
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        times.append(timer.timeit(number))
    return median(times) / number


def is_right(results: Any, wanted: Any, is_half: bool) -> bool:
    results, wanted = (r if isinstance(r, tuple | list) else [r] for r in (results, wanted))
    for result, value in zip([r for r in results if r is not None], wanted, strict=True):
        if _is_torch(result):
            result = result.detach().resolve_conj()
            result = result.float() if result.itemsize == 2 else result
        array = np.asarray(result)
        # In the mean, since rounding can put a few arguments on the other side of a kink.
        tolerance = max(np.finfo(value.dtype).eps ** 0.5, 1e-2 if is_half else 1e-5)
        tolerance *= np.abs(value).mean()
        if array.shape != value.shape or not np.abs(array - value).mean() <= tolerance:
            return False
    return True


def _is_torch(value: Any) -> bool:
    return type(value).__module__ == "torch"


class Worker:
    def __init__(self, library: str) -> None:
        self.library = library
        self.calls: list[Call] = []

    def prepare(self, text: str) -> str | None:
        """Set up a case and check it once. Return why it cannot be timed, if so."""
        case = Case.parse(text)
        arguments = case.arguments()
        wanted = expected(case, arguments, self.library)
        is_half = any(dtype.__name__.endswith("float16") for dtype in case.dtypes)
        try:
            self.calls = LIBRARIES[self.library](case, arguments)
            right = all(is_right(call(), wanted, is_half) for call in self.calls)
        except Exception:
            if self.library == "phiblas":
                raise
            return "fails"
        time.sleep(BLAS_SPIN_SECONDS)
        return "wrong" if not right else None if self.calls else "-"

    def measure(self) -> float:
        return min(median_seconds(call) for call in self.calls)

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
