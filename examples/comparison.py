"""Runs a job on NumPy and on phiblas, checks that the two agree, and prints both times."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Job = Callable[[], NDArray[Any]]


def timed(job: Job, repeats: int = 1) -> tuple[NDArray[Any], float]:
    """The job's result, and the seconds of its fastest run."""
    time.sleep(0.2)  # let the other library's idle threads fall asleep
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def run_both(title: str, with_numpy: Job, with_phiblas: Job, repeats: int = 1) -> NDArray[Any]:
    (wanted, theirs), (found, ours) = timed(with_numpy, repeats), timed(with_phiblas, repeats)
    difference = np.abs(found - wanted).max() / np.abs(wanted).max()
    print(title)
    print(f"  NumPy {theirs * 1e3:.0f} ms, phiblas {ours * 1e3:.0f} ms: {theirs / ours:.1f}x")
    print(f"  relative difference from NumPy: {difference:.1e}")
    if not difference < 1e-9:
        sys.exit("phiblas and NumPy disagree")
    return found
