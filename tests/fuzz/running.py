"""Runs trials on drawn routes of the engine, and counts the routes that they take."""

from collections import Counter

import numpy as np
from ml_dtypes import finfo

import phiblas as pb
from phiblas._cupy import routing as gpu_routing
from phiblas._native import isa, plan_cache, routing

from . import pointwise, products
from .drawing import Drawer, widened

KINDS = [
    *[products.product] * 6,
    *[products.integer_product, products.chain, products.contraction] * 2,
    products.flattened,
    products.along_a_stack,
    *[pointwise.elementwise] * 4,
    *[pointwise.layer] * 2,
]
# By the words in a printed plan that show them.
ROUTES = {
    **{name: f"kernel: {name} " for name in routing.KERNEL_NAMES[:4]},
    **{name: f"kernel: BLAS {name}" for name in routing.KERNEL_NAMES[4:]},
    "map_reduce": "map_reduce(",
    "terms in groups": "terms in a lane",
    "packed blocks": "packed by block",
    "a product's sum in 64 bits": "blocks added in 64 bits",
    "a map_reduce's sum in 64 bits": "sum: d",
    "K shared among threads": "K shared",
    "slices on one thread each": "each on one thread",
    "slices shared by the threads": "shared by the threads",
    "scanned integers": "a scan of the values",
    "several threads": "threads: 3",
    "an out through a copy": "its out overlaps",
    "a copied operand": "no strides express",
}


def check(result, bounds, dtype, working):
    assert (result is None) == (bounds is None)
    if result is None:
        return
    value, size = map(np.asarray, bounds)
    assert (result.shape, result.dtype.type) == (value.shape, np.dtype(dtype).type)
    if working is None:
        assert np.array_equal(result, value)
        return
    value, held = value if result.dtype.kind == "c" else value.real, finfo(np.dtype(dtype))
    allowed = 16 * min(float(finfo(working).eps), 2.0**-23) * abs(size)
    allowed = allowed + float(held.eps) * abs(value) + float(held.smallest_normal)
    overflows = abs(value) + allowed > float(held.max)
    assert (overflows | (abs(widened(result) - value) <= allowed)).all()


def run_trial(seed):
    """Return the printed plan."""
    draw = Drawer(seed)
    pb.set_num_threads(draw.choice([1, 3, 3]))
    routing.prefer()
    if draw.chance(0.5):
        packs = draw.choice([None, None, "".join(draw.sample("abc", draw.randrange(4)))])
        routing.prefer(draw.choice(routing.KERNEL_NAMES), packs, draw.choice([None, False, True]))
    gpu_routing.prefer([None, None, *gpu_routing.KERNEL_NAMES][seed % 5])
    plan_cache.clear()
    trial = draw.choice(KINDS)(draw)
    plan = str(pb.explain(trial.function, *trial.arguments, **trial.options))
    results = trial.function(*trial.arguments, **trial.options)
    results = results if isinstance(results, tuple) else [results]
    assert len(results) == len(trial.wanted)
    for result, bounds, dtype in zip(results, trial.wanted, [*trial.dtypes, None], strict=False):
        check(result, bounds, dtype, trial.working)
    return plan


def run(seeds):
    """Return how often each route was taken, and the seeds that failed."""
    counts, failures, before = Counter(), [], isa.current()
    names = [*isa.available(), before]
    try:
        for seed in seeds:
            if (name := names[seed // 100 % len(names)]) != isa.current():
                isa.select(name)
            try:
                with np.errstate(all="ignore"):
                    plan = run_trial(seed)
            except Exception as error:
                failures.append((seed, repr(error)))
                continue
            counts.update([isa.current(), *(name for name in ROUTES if ROUTES[name] in plan)])
    finally:
        isa.select(before)
        routing.prefer()
        gpu_routing.prefer()
        plan_cache.clear()
        pb.set_num_threads(None)
    return counts, failures
