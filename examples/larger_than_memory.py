"""The gradient of a shared matrix over a stack four times the size of a Dask cluster's memory.

It needs `pip install "dask[array,distributed]"`.
"""

import sys
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import phiblas as pb

WORKERS, WORKER_BYTES, CHUNK_BYTES = 2, 768 * 2**20, 16 * 2**20
SIDE = 8


def main() -> None:
    matrix_bytes = SIDE * SIDE * 8
    count = 4 * WORKERS * WORKER_BYTES // matrix_bytes
    chunks = (CHUNK_BYTES // matrix_bytes, SIDE, SIDE)
    stack = da.random.default_rng(0).random((count, SIDE, SIDE), chunks=chunks)
    shared = np.random.default_rng(1).standard_normal((SIDE, SIDE))

    # The loss is half the sum of the squares of the product, whose cotangent is then itself.
    product = pb.matmul(stack, shared)
    gradient = pb.matmul_grad(stack, shared, product, needs=(False, True)).dy

    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster):
        start = time.perf_counter()
        found = gradient.compute()
        seconds = time.perf_counter() - start

    # Numbers that are uniform from 0 to 1 have these second moments.
    expected = count * SIDE * (np.eye(SIDE) / 12 + 1 / 4) @ shared
    difference = np.abs(found - expected).max() / np.abs(expected).max()
    size, memory = stack.nbytes / 2**30, WORKERS * WORKER_BYTES / 2**30
    print(f"A stack of {size:.1f} GiB on workers with {memory:.1f} GiB in all")
    print(f"  {seconds:.1f} s, generating the stack included")
    print(f"  relative difference from the gradient's expected value: {difference:.1e}")
    if not difference < 1e-3:
        sys.exit("the gradient is further from its expected value than chance allows")


if __name__ == "__main__":
    main()
