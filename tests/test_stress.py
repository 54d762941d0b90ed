"""Huge arrays, a memory cap, Ctrl-C, and many threads with forks. --stress runs them in full."""

import mmap
import sys

import numpy as np
import pytest
from arrays import random
from numpy.lib.stride_tricks import as_strided
from processes import output_of
from reference import assert_close, expected, kernels_of

import phiblas as pb
from phiblas._native import routing

BEYOND = 2**31 + 9  # elements
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def in_full(request):
    return request.config.getoption("--stress")


def untouched(count, dtype):
    """Zeros that take memory only where they are written."""
    flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000 * (sys.platform == "linux"))
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, flags), dtype)


def far_apart(values, axis):
    """A copy whose stride along this axis is more than 2**31 elements."""
    near = np.moveaxis(values, axis, 0).copy()
    memory = untouched(len(near) * BEYOND, values.dtype)
    array = as_strided(memory, near.shape, (BEYOND * values.itemsize, *near.strides[1:]))
    array[...] = near
    return np.moveaxis(array, 0, axis)


@pytest.mark.parametrize("name", routing.KERNEL_NAMES)
def test_strides_past_32_bits_on_each_kernel(prefer, name):
    n = 1 if name == "gemv" else 4
    plain = [random(shape, np.float32) for shape in [(2, 3, 5), (2, 5, n), (2, 3, n)]]
    [(value, size)] = expected(0, plain[:2])
    for packs, operand, axis in np.ndindex(2, 3, 3):
        prefer(name, "abc" * packs)
        x, y, out = (far_apart(a, axis) if i == operand else a.copy() for i, a in enumerate(plain))
        assert kernels_of(pb.matmul, x, y, out=out) == {name}
        assert_close(pb.matmul(x, y, out=out), value, size)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.complex64, np.int8, np.int32])
def test_strides_past_32_bits_in_the_other_functions(dtype):
    x = (
        (4 * random((3, 4, 4), dtype if np.dtype(dtype).kind == "c" else float))
        .round()
        .astype(dtype)
    )
    for function in (
        lambda x: pb.fused_matmul(x, x, bias=x, residual=x),
        lambda x: pb.fused_elemwise_activation(x, x[0], ("identity", "multiply")),
        lambda x: pb.elementwise_grad(x, np.ones(4), x, "multiply").dy,
        lambda x: pb.multi_dot([x, x, x]),
        pb.matmul_accumulate,
    ):
        for axis in range(3):
            np.testing.assert_array_equal(function(far_apart(x, axis)), function(x))


def marked(shape, dtype):
    """Zeros, but for 1, 2 and 3 at the start, the middle and the end of the first axis."""
    array = untouched(np.prod(shape), dtype).reshape(shape)
    array[0], array[len(array) // 2], array[-1] = 1, 2, 3
    return array


def assert_marks(result, factor):
    assert [result[at].mean() for at in (0, len(result) // 2, -1)] == [
        factor,
        2 * factor,
        3 * factor,
    ]
    assert np.count_nonzero(result) == 3 * result[0].size


@pytest.mark.stress
@pytest.mark.parametrize("name", routing.KERNEL_NAMES)
def test_folded_sizes_past_32_bits_on_each_kernel(prefer, name):
    """A sum that long, and then a result that long."""
    prefer(name)
    if name == "lanes":
        x = y = marked((BEYOND, 2), np.float32).T[:, None]
    else:
        x = y = marked((BEYOND, 2), np.float32).T
        y = y[:1] if name == "gemv" else y
    assert kernels_of(pb.matmul, x, y, transpose_y=True) == {name}
    assert (pb.matmul(x, y, transpose_y=True) == 14).all()

    x = marked((BEYOND, 1, 1), np.float32)
    y = np.full((1, 2 if name == "gemm" else 1), 2, np.float32)
    if name in ("dot", "gemv"):
        x, y = marked((BEYOND, 1, 2), np.float32), np.ones((2, 1), np.float32)
    elif name == "lanes":
        y = as_strided(np.full(BEYOND, 2, np.int8), x.shape, (1, 0, 0))
    assert kernels_of(pb.matmul, x, y, out_dtype=np.float16) == {name}
    assert_marks(pb.matmul(x, y, out_dtype=np.float16), 2)


@pytest.mark.stress
def test_arrays_past_32_bits_in_the_other_functions():
    halves, one = marked((BEYOND,), np.float16), np.ones((1, 1), np.float16)
    assert_marks(pb.fused_elemwise_activation(halves, 2, ("relu", "multiply")), 2)
    assert pb.elementwise_grad(halves, one[0], halves, "multiply", needs=(False, True)).dy == 14
    assert_marks(pb.fused_matmul(halves[:, None], one, activation="relu"), 1)
    gradients = pb.fused_matmul_grad(
        halves[:, None], one, halves[:, None], activation="relu", needs=(False, True, False, False)
    )
    assert gradients.dy == 14
    assert pb.matmul(*[marked((BEYOND,), np.int8)] * 2) == 14


_CAPPED = """
    import resource, numpy as np, phiblas as pb

    def cap(headroom):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + headroom * 2**20, resource.RLIM_INFINITY))

    def outcome(function, *arguments):
        try:
            return function(*arguments).mean().item()
        except MemoryError:
            return "refused"

    pb.set_num_threads(4)
    square, stack, column = np.ones((700, 700)), np.ones((20000, 3, 3)), np.ones((10**5, 1))
"""


@on_linux
@pytest.mark.unsanitized
def test_a_failed_allocation_raises_and_the_next_call_works():
    source = f"""{_CAPPED}
    long = np.broadcast_to(np.eye(40), (10**6, 40, 40))
    cap(400)
    print(outcome(pb.matmul, column, column.T), outcome(pb.matmul, square, square))
    print(outcome(pb.matmul_reduce, long), outcome(pb.matmul, stack, stack))
    """
    assert output_of(source).split() == ["refused", "700.0", "refused", "3.0"]


@on_linux
@pytest.mark.unsanitized
@pytest.mark.parametrize("headroom", [6, 20, 50, 100])
def test_a_cap_with_no_room_for_new_threads_or_for_blas(headroom):
    """OpenMP and OpenBLAS would end the process."""
    source = f"""{_CAPPED}
    cap({headroom})
    print(outcome(pb.matmul, stack, stack), outcome(pb.matmul, square, square))
    cap(2000)
    print(outcome(pb.matmul, square, square))
    """
    first, second, last = output_of(source).split()
    assert (first, last) == ("3.0", "700.0") and second in ("700.0", "refused")


@pytest.mark.parametrize(
    "call",
    [
        "pb.matmul(ones(4000, 10**6), ones(10**6, 4000))",
        "pb.matmul(ones(10**11, 3, 3).T, ones(3, 10**11, 3))",
        "pb.matmul(ones(2000, 10**7, dtype='i2'), ones(10**7, 2000, dtype='i2'))",
        "pb.matmul(ones(60, 10**10, dtype='i4'), ones(10**10, 60, dtype='i4'))",
        "pb.elementwise_grad(ones(10**12), 2.0, ones(10**12), 'power', needs=(False, True))",
        "pb.fused_matmul_grad(x := ones(10**11, 9), ones(9, 9), x, activation='gelu', needs=only)",
        "pb.einsum('bij,bjk,bkl->il', *[ones(10**11, 4, 4)] * 3)",
    ],
)
def test_ctrl_c_ends_a_long_call_and_leaves_the_threads_as_they_were(call):
    source = f"""
        import os, signal, threading, time, numpy as np, phiblas as pb
        from threadpoolctl import threadpool_info

        def ones(*shape, dtype=float):
            return np.broadcast_to(np.ones((), dtype), shape)

        only, before = (False, True, False, False), (threadpool_info(), pb.get_num_threads())
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        try:
            {call}
        except KeyboardInterrupt:
            delay = time.monotonic() - start - 0.3
            print((threadpool_info(), pb.get_num_threads()) == before, f"{{delay:.2f}}")
    """
    is_restored, delay = output_of(source).split()
    print(f"stopped after {delay} s")
    assert is_restored == "True"


def test_sixteen_threads_of_mixed_calls_with_forks(in_full):
    """The data are small integers, so every library's result is exact.

    A fork during NumPy's own threaded product hangs NumPy, with or without phiblas.
    """
    source = f"""
        import os, threading, time, numpy as np, phiblas as pb
        from concurrent.futures import ThreadPoolExecutor
        from scipy.linalg import blas
        from threadpoolctl import threadpool_info

        def calls_agree(rng, with_blas):
            n, dtype = rng.integers(2, 420), rng.choice(["f4", "f8"])
            x, y = rng.integers(-3, 4, (2, n, n)).astype(dtype)
            stack = rng.integers(-3, 4, (20 * n, 3, 3)).astype(dtype)
            product, squares = pb.matmul(x, y), np.einsum("bij,bjk->bik", stack, stack)
            others = []
            if with_blas:
                with outside_forks:
                    others.append(x @ y)
                others.append(blas.dgemm(1, x, y))
            return (
                np.array_equal(product.sum(1), (x * y.sum(1)).sum(1))
                and all(np.array_equal(product, other) for other in others)
                and np.array_equal(pb.fused_matmul(x, y, activation="relu"), product.clip(0))
                and np.array_equal(pb.multi_dot([stack, np.eye(3), stack]), squares)
                and np.array_equal(pb.elementwise_grad(x, y[0], y, "multiply").dy, (x * y).sum(0))
            )

        outside_forks = threading.Lock()

        def work(seed):
            rng, outcomes = np.random.default_rng(seed), []
            while time.monotonic() < end or not outcomes:
                outcomes.append(calls_agree(rng, with_blas=True))
            return outcomes

        before, end, forks = threadpool_info(), time.monotonic() + {60 if in_full else 3}, []
        with ThreadPoolExecutor(16) as pool:
            workers = [pool.submit(work, seed) for seed in range(16)]
            while time.monotonic() < end:
                with outside_forks:
                    child = os.fork()
                if not child:
                    os._exit(not calls_agree(np.random.default_rng(len(forks)), with_blas=False))
                forks.append(os.waitpid(child, 0)[1] == 0)
        rounds = [outcome for worker in workers for outcome in worker.result()]
        print(all(rounds), all(forks), threadpool_info() == before, len(rounds), len(forks))
    """
    *outcomes, rounds, forks = output_of(source, timeout=180).split()
    print(f"{rounds} rounds of calls, {forks} forks")
    assert outcomes == ["True"] * 3


@on_linux
@pytest.mark.unsanitized
def test_calls_on_changing_shapes_do_not_grow_the_process(in_full):
    source = f"""
        import random, numpy as np, phiblas as pb

        base, draw = np.ones((8, 40, 40)), random.Random(0).randint
        functions = [
            lambda x, y, z: pb.matmul(x, y),
            pb.matmul_grad,
            lambda x, y, z: pb.fused_matmul(x, y, bias=z, activation="tanh"),
            lambda x, y, z: pb.elementwise_grad(z, z[0], z, "divide"),
            lambda x, y, z: pb.multi_dot([z.mT, x, y]),
        ]

        def resident_after(calls):
            for call in range(calls):
                b, m, n, k = draw(1, 8), draw(1, 40), draw(1, 40), draw(1, 40)
                functions[call % 5](base[:b, :m, :k], base[0, :k, :n], base[:b, :m, :n])
            return int(open("/proc/self/statm").read().split()[1]) * 4096

        print(resident_after(10000), resident_after({10**6 if in_full else 20000}))
    """
    before, after = map(int, output_of(source, timeout=900).split())
    print(f"resident: {before / 2**20:.1f} MiB, then {after / 2**20:.1f} MiB")
    assert after - before < 4 * 2**20
