"""Times phiblas beside dask.array, on arrays in memory and Dask's threaded scheduler."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import dask
import dask.array as da

from .suite import networks
from .suite.answers import expected
from .suite.cases import Case
from .suite.libraries import Call, by_hand, phiblas_calls
from .tables import microseconds, print_header, print_row
from .worker import BLAS_SPIN_SECONDS, is_right, median_seconds, precision_of, sampled

da.Array.mT = property(lambda array: array.swapaxes(-1, -2))  # the cases are written with it

CHUNK_BYTES = 16 * 2**20
FAMILIES = {
    "stacks (target: 2)": [
        "f64 2000000x3x3 2000000x3x3",
        "f32 500000x8x8 500000x8x8",
        "c128 500000x4x4 500000x4x4 ty",
        "f64 2000000x3x3 3x3",
    ],
    "broadcast gradients (target: 2)": [
        "f64 500000x6x6 6x6 d1",
        "f32 8x8 500000x8x8 d1",
        "f32 2000x1x16x16 1x64x16x16 d1",
        "f32 32768x1024 1024 fused=identity op=multiply d1",
    ],
    "others": [
        "f32 4096x4096 4096x2048",
        "f32 3400x3400 3400x1200",
        "f64 1500x1500 1500x1500",
        "f64 2000000x8 2000000x8 tx",
        "f32 32768x1024 1024 fused=tanh",
    ],
}


def in_chunks(arguments: Sequence[Any]) -> list[Any]:
    """Arrays with the same first axis as the largest are cut along it alike."""
    largest = max(arguments, key=lambda array: array.nbytes)
    rows = max(len(largest) * CHUNK_BYTES // largest.nbytes, 1)
    return [
        da.from_array(array, (rows if len(array) == len(largest) else -1, *array.shape[1:]))
        for array in arguments
    ]


def dask_calls(case: Case, arguments: Sequence[Any]) -> list[Call]:
    if case.is_network:
        functions = networks.forwards(case, da)
    elif case.fused and case.order:  # the listed one, of a product with a row
        functions = [lambda x, y, dout: (dout * y, (dout * x).sum(0))]
    else:
        products = [da.matmul, partial(da.einsum, "...ij,...jk->...ik", optimize=True)]
        is_complex = case.result_dtype.kind == "c"
        functions = [by_hand(case, product, is_complex) for product in products]
    calls = []
    for function in functions:
        with suppress(ValueError, AttributeError):  # Dask lacks some ways of writing it
            function(*arguments)
            calls.append(partial(function, *arguments))
    return calls


def persisted(call: Call) -> Any:
    """The results stay in their chunks, as on a cluster."""
    results = call()
    return dask.persist(*(results if isinstance(results, tuple) else [results]))


def compare_case(text: str, rounds: int) -> float:
    case = Case.parse(text)
    arguments = case.arguments()
    wanted, chunked = sampled(expected(case, arguments, "numpy")), in_chunks(arguments)
    libraries = [phiblas_calls(case, chunked), dask_calls(case, chunked)]
    for call in (call for calls in libraries for call in calls):
        if not is_right(dask.compute(*persisted(call)), wanted, precision_of(case)):
            raise SystemExit(f"a wrong result for {text}")
    samples: list[list[float]] = [[], []]
    for _ in range(rounds):
        for calls, own in zip(libraries, samples, strict=True):
            time.sleep(BLAS_SPIN_SECONDS)
            own.append(min(median_seconds(partial(persisted, call)) for call in calls))
    ours, theirs = map(median, samples)
    print_row(text, microseconds(ours), microseconds(theirs), f"{theirs / ours:.2f}")
    return theirs / ours


def compare(cases: list[str] | None, rounds: int) -> None:
    for name, family in ({"your cases": cases} if cases else FAMILIES).items():
        print_header(f"{name} (µs)", "phiblas", "dask", "ratio")
        ratios = [compare_case(text, rounds) for text in family]
        print(f"\n{name}: geometric mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
