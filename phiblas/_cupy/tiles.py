"""Plans the tile kernel, which runs the large products that cuBLAS does not take."""

from .launches import KernelLaunch, Launch
from .source import value_bytes
from .sweeps import plan_sweep
from .tuning import LEAST_CHUNK, TERMS_IN_GEMM, TERMS_IN_REGISTER, TILES
from .work import BATCH, Axis, K, M, N, Scratch, Work, ceiling, divert

_MOST_BYTE_TERMS = 2**14  # of each pair, whose sum an int holds


def _choose_tile(work: Work) -> tuple[int, int, int, int]:
    """The rows and columns of a block's tile, then of a thread's."""
    m, n = work.size(M), work.size(N)
    count = work.size(BATCH) * max(work.size(K) // TERMS_IN_GEMM, 1)

    def waste(side: int, size: int) -> float:
        return ceiling(size, side) * side / size

    if (
        value_bytes(work) == 4
        and waste(128, m) * waste(128, n) < 1.2 * waste(64, m) * waste(64, n)
        and count * ceiling(m, 128) * ceiling(n, 128) >= TILES
    ):
        return 128, 128, 8, 8
    rows, columns = (64 if waste(64, size) < 1.3 * waste(32, size) else 32 for size in (m, n))
    tall = value_bytes(work) <= 8 and rows == 64
    return rows, columns, 8 if tall else 4, 4


def _ordered(work: Work, role: int, array: int) -> list[Axis]:
    return sorted(work.along(role), key=lambda axis: abs(axis.strides[array]))


def plan_tiles(work: Work, scratch: Scratch, *, keeps_digits: bool) -> list[Launch]:
    """If it `keeps_digits`, long sums go through totals in double precision."""
    written = work.fastest(-1)
    if written is not None and written.role == M:
        work = work.mirrored()
    rows, columns, thread_rows, thread_columns = _choose_tile(work)
    tiles = work.size(BATCH) * ceiling(work.size(M), rows) * ceiling(work.size(N), columns)
    threads = rows * columns // (thread_rows * thread_columns)
    depth = 8 if rows == 128 or value_bytes(work) == 16 else 16
    terms = work.size(K)
    chunks = max(1, min(2 * TILES * 256 // threads // tiles, terms // LEAST_CHUNK))
    if 2 * tiles * threads >= TILES * 256:
        chunks = 1
    chunk = ceiling(terms, chunks * depth) * depth
    chunks = ceiling(terms, chunk)
    counts = work.multiplies_bytes or work.dtype.kind == "b"
    run = _MOST_BYTE_TERMS if counts else TERMS_IN_REGISTER if keeps_digits else chunk
    run = run if run < chunk else 0

    joining: list[Launch] = []
    if chunks > 1 or run:
        kept = [axis for role in (N, M, BATCH) for axis in _ordered(work, role, -1)]
        dtype = work.total_dtype if run or counts else work.dtype
        work, join = divert(work, kept, dtype, chunks, scratch)
        joining = plan_sweep(join, scratch, sums=True, splits=False)
    chunk_stride = work.bytes_of(-1) if chunks > 1 else 0
    along_k = [
        (fastest := work.fastest(array)) is not None and fastest.role == K
        for array in range(len(work.inputs))
    ]
    launch = KernelLaunch(
        "tile",
        work,
        f"{rows}x{columns}, K in {chunks} chunks",
        grid=(tiles, chunks),
        block=threads,
        constants={
            "ROWS": rows,
            "COLUMNS": columns,
            "THREAD_ROWS": thread_rows,
            "THREAD_COLUMNS": thread_columns,
            "DEPTH": depth,
            "RUN": run,
            "BLOCKS": 2,
            "ALONG_K": sum(along << array for array, along in enumerate(along_k)),
        },
        groups={
            "batch": work.along(BATCH),
            "m": _ordered(work, M, 0),
            "n": _ordered(work, N, -1),
            "k": work.along(K),
        },
        numbers=[("chunk", chunk, False), ("chunk_stride", chunk_stride, chunks == 1)],
        packed=(False,) * len(work.arrays),
        wide_sums=bool(run),
        chunked_bytes=chunks * chunk_stride,
    )
    return [launch, *joining]
