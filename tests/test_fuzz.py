"""A slice of the fuzzing. With --stress it makes a million calls."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from fuzz.running import ROUTES, run

from phiblas._native.threads import has_openmp


@pytest.mark.parametrize("start", range(0, 8000, 100))
def test_drawn_calls_match_the_reference(backend, start):
    assert run(range(start, start + 100))[1] == []


@pytest.mark.stress
def test_a_million_calls_reach_every_route():
    counts, failures = Counter(), []
    parts = [range(start, start + 5000) for start in range(0, 10**6, 5000)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for taken, failed in pool.map(run, parts):
            counts += taken
            failures += failed
    print(*(f"{count:8} {route}" for route, count in counts.most_common()), sep="\n")
    assert failures == []
    assert not has_openmp or min(counts[route] for route in ROUTES) >= 1000
