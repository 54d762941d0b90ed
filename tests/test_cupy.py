"""What only real CuPy arrays show: their types, streams and sizes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mirrors import why_no_gpu
from numpy.testing import assert_allclose, assert_array_equal

import phiblas as pb

pytestmark = pytest.mark.skipif(bool(why_no_gpu()), reason=str(why_no_gpu()))
cupy = pytest.importorskip("cupy")


def test_results_are_cupy_arrays():
    a = cupy.asarray([[1.0, 2.0], [3.0, 4.0]], np.float32)
    results = [
        pb.matmul(a, pb.adjoint(a), alpha=cupy.asarray(2.0)),
        pb.matmul(a[0], a[1]),
        pb.matmul(a, [[1, 0], [0, 1]], out_dtype=np.float32),
        pb.fused_matmul(a, a, bias=-8.0, activation="relu", out_scale=2),
        pb.elementwise(a.astype(int), 2, "power"),
        *pb.elementwise_grad(a, 2.0, a, "multiply"),
    ]
    wanted = [[[10, 22], [22, 50]], 11, [[1, 2], [3, 4]], [[0, 4], [14, 28]], [[1, 4], [9, 16]]]
    for result, values in zip(results, [*wanted, [[2, 4], [6, 8]], 30], strict=True):
        assert type(result) is cupy.ndarray and result.flags.c_contiguous
        assert result.tolist() == values
    assert pb.matmul(a, a, out=a) is a and a.tolist() == [[7, 10], [15, 22]]
    assert "kernel: sweep" in str(pb.explain(pb.matmul, a, a))


def test_mixing_with_numpy_says_how_to_move_the_arrays():
    here, there = np.ones((2, 2)), cupy.ones((2, 2))
    for x, y in ((here, there), (there, here)):
        with pytest.raises(TypeError, match=r"numpy\.ndarray beside CuPy arrays.*cupy\.asarray"):
            pb.matmul(x, y)
    with pytest.raises(TypeError, match="out is of type ndarray; expected a CuPy array"):
        pb.matmul(there, there, out=here)
    with pytest.raises(TypeError, match="expected a NumPy array"):
        pb.matmul(here, here, out=there)


def test_arrays_that_a_gpu_cannot_use_are_refused():
    a = cupy.ones((2, 2))
    with pytest.raises(ValueError, match="out overlaps itself"):
        pb.matmul(a, a, out=cupy.broadcast_to(cupy.ones(2), (2, 2)))
    with pytest.raises(ValueError, match="y is unaligned"):
        pb.matmul(a, cupy.ndarray((2, 2), float, cupy.cuda.alloc(64) + 4))


def test_impossible_sizes_are_refused_at_once():
    def huge(*shape):
        return cupy.broadcast_to(cupy.ones(()), shape)

    with pytest.raises(ValueError, match="too large"):
        pb.matmul(huge(2**40, 2), huge(2, 2**40))
    with pytest.raises(MemoryError):
        pb.matmul(huge(2**20, 2), huge(2, 2**20))


def test_work_is_queued_on_the_current_stream_and_does_not_wait():
    small, large = cupy.ones((100_000, 4, 4), np.float32), cupy.ones((256, 256), np.float32)
    busy = cupy.ones((12_000, 12_000), np.float32)

    def calls():
        return pb.matmul(small, small), pb.fused_matmul(large, large, out_scale=0.5)

    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        for _ in range(2):  # the first round compiles, and fills the pool
            stream.synchronize()
            results = None
            pb.matmul(busy, busy)
            small *= 2
            large *= 2
            results = calls()
        assert not stream.done
        assert (results[0] == 64).all() and (results[1] == 2048).all()


def test_calls_from_many_threads():
    def work(seed):
        x = np.random.default_rng(seed).standard_normal((3, 70 + seed, 70 + seed))
        with cupy.cuda.Stream():
            there = cupy.asarray(x)
            assert_allclose(pb.fused_matmul(there, there, bias=1.0).get(), x @ x + 1, atol=1e-12)

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(work, range(12)))) == 12


def test_more_than_two_to_the_31_elements():
    rows = 2**29 + 3
    x = cupy.ones((rows, 2, 2), np.float16)
    x[-1] = cupy.asarray([[1, 2], [3, 4]])
    assert pb.matmul(x, x)[-2:].tolist() == [[[2, 2], [2, 2]], [[7, 10], [15, 22]]]
    assert pb.matmul(x, x[-1])[-2:].tolist() == [[[4, 6], [4, 6]], [[7, 10], [15, 22]]]
    assert pb.elementwise(x, x, "multiply")[-1].tolist() == [[1, 4], [9, 16]]
    total = cupy.empty((), np.float64)
    pb.elementwise_grad(x, 1.0, x, "add", needs=(False, True), out=(None, total))
    assert total == 4 * rows + 6


def test_subnormal_numbers_and_all_digits_are_kept():
    tiny = np.full((64, 64), 1e-41, np.float32)
    assert_array_equal(pb.elementwise(cupy.asarray(tiny), 0.0, "add").get(), tiny)
    fine = np.full((512, 512), 1 + 2.0**-20, np.float32)  # TF32 would round it to 1
    assert_array_equal(pb.matmul(cupy.asarray(fine), cupy.eye(512, dtype="f4")).get(), fine)
