"""Each route of the CuPy back end: on a GPU if there is one, and always emulated on the CPU."""

import itertools
from importlib.util import find_spec

import ml_dtypes
import numpy as np
import pytest
from arrays import in_layout, random
from functors import UNARIES
from mirrors import CupyPlan, EmulatedPlan, Mirror, running_on, why_no_gpu
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_close, check, expected, kernels_of
from test_elementwise import check_product_rule

import phiblas as pb
from phiblas._cupy import gemms, launches, routing, sweeps
from phiblas._native import plan_cache


@pytest.fixture(params=["emulated", "cupy"])
def gpu(request, monkeypatch):
    """Small arrays take the routes of large ones. Returns a function that steers to one."""
    if request.param == "cupy" and why_no_gpu():
        pytest.skip(why_no_gpu())
    monkeypatch.setattr(launches, "SPECIALISED_POINTS", 0)
    monkeypatch.setattr(sweeps, "BLOCKS", 16)
    monkeypatch.setattr(gemms, "PRODUCTS_PER_GEMM", 0)

    def steer(kernel=None):
        routing.prefer(kernel)
        plan_cache.clear()

    with running_on(Mirror(CupyPlan if request.param == "cupy" else EmulatedPlan)):
        yield steer
    steer()


def gemms_of(function, *arguments, **options):
    steps = pb.explain(function, *arguments, **options).steps
    return [call[0] for step in steps if step.kernel == "cuBLAS" for call in step.calls]


def test_a_stack_with_a_shared_matrix_folds_into_one_gemm(gpu):
    x, y = random((5, 30, 40), np.float32), random((50, 40), np.float32, 1)
    [gemm] = gemms_of(pb.matmul, x, y, transpose_y=True)
    assert gemm[:4] == (50, 150, 40, 1)
    assert [matrix[1:3] for matrix in gemm[4:7]] == [("T", 40), ("N", 40), ("N", 50)]
    [product] = check(0, [x, y], transpose_y=True)
    assert [g[:4] for g in gemms_of(pb.matmul_grad, x, y, product, transpose_y=True)] == [
        (40, 150, 50, 1),
        (40, 50, 150, 1),
    ]
    check(1, [x, y, product], transpose_y=True)


def test_a_broadcast_operand_has_a_zero_batch_stride(gpu):
    x, y = random((70, 40), complex), random((3, 70, 80), complex, 1)
    [gemm] = gemms_of(pb.matmul, pb.adjoint(x), y)
    assert (gemm.batch, gemm.b.batch_stride, gemm.b.operation) == (3, 0, "C")
    check(0, [pb.adjoint(x), y], alpha=2 - 1j)


@pytest.mark.parametrize("order", [0, 2])
def test_gemm_takes_each_layout_that_it_can(gpu, order):
    gpu("cuBLAS")
    shapes = [(2, 1, 65, 9), (3, 9, 66), (2, 3, 65, 66), (2, 1, 65, 9), (3, 9, 66)]
    for layouts in itertools.product(["C", "transposed", "padded"], repeat=2):
        arguments = [
            in_layout(random(shape, seed=i), layouts[i % 2])
            for i, shape in enumerate(shapes[: 5 if order else 2])
        ]
        assert kernels_of(pb.matmul, *arguments[:2]) == {"cuBLAS"}
        check(order, arguments, alpha=-2)


@pytest.mark.parametrize("name", routing.KERNEL_NAMES)
@pytest.mark.parametrize(
    ("x", "y", "dtypes", "layouts"),
    [
        ((700, 4, 4), (700, 4, 4), "ff", ("C", "C")),
        ((300, 3, 8), (300, 8, 5), "dd", ("C", "transposed")),
        ((2, 1, 33, 20), (3, 20, 70), "FF", ("transposed", "padded")),
        ((3, 2100), (2100, 4), "ff", ("transposed", "C")),
        ((130, 17), (17, 37), "fD", ("stepped", "reversed")),
    ],
)
def test_products_on_each_route(gpu, name, x, y, dtypes, layouts):
    gpu(name)
    x, y = (
        in_layout(random(*a), layout) for *a, layout in zip((x, y), dtypes, layouts, strict=True)
    )
    [(value, size)] = expected(0, [pb.conj(x), y])
    out = np.ones(value.shape, np.result_type(x, y), order="F")
    assert name == "cuBLAS" or name in kernels_of(pb.matmul, x, y)
    assert_close(pb.matmul(pb.conj(x), y, alpha=3, beta=-2, out=out), 3 * value - 2, 3 * size + 2)
    check(1, [x, y, out])


def test_the_largest_tile_with_two_pairs(gpu, monkeypatch):
    monkeypatch.setattr("phiblas._cupy.tiles.TILES", 1)
    gpu("tile")
    shapes = [(250, 21), (21, 120), (250, 120), (250, 21), (21, 120)]
    arguments = [random(shape, np.float32, seed) for seed, shape in enumerate(shapes)]
    assert "128x128" in str(pb.explain(pb.matmul_double_grad, *arguments))
    check(2, arguments)


@pytest.mark.parametrize("name", routing.KERNEL_NAMES)
def test_narrow_types_on_each_route(gpu, name):
    gpu(name)
    x, y = (np.random.default_rng(i).integers(-128, 128, (36, 1100)) for i in range(2))
    assert_array_equal(
        pb.matmul(x.astype("i1"), y.astype("i1").T), (x @ y.T).astype("i4"), strict=True
    )
    assert_array_equal(pb.matmul(x << 40, y.T << 15), (x << 40) @ (y.T << 15), strict=True)
    for options in ({"alpha": -2}, {"alpha": 0.5}, {"out_dtype": "f8"}):
        found = pb.matmul(x.astype("i1"), y.astype("i1").T, **options)
        assert_array_equal(found, options.get("alpha", 1) * (x @ y.T))
    for half in (np.float16, ml_dtypes.bfloat16):
        found = pb.matmul((x // 32).astype(half), (y // 32).astype(half).T)
        assert_array_equal(found, ((x // 32) @ (y // 32).T).astype("f4").astype(half), strict=True)


@pytest.mark.parametrize("name", routing.KERNEL_NAMES)
def test_long_sums_do_not_drift_or_overflow(gpu, monkeypatch, name):
    monkeypatch.setattr("phiblas._cupy.tiles.TILES", 1)
    monkeypatch.setattr(gemms, "PARTIAL_BYTES", 1000)
    gpu(name)
    x, y = random((70_001, 3), np.float32), random((70_001, 4), np.float32, 1)
    assert name in kernels_of(pb.matmul, x.T, y)
    check(0, [x.T, y], alpha=3)
    thirds = np.full((140_000, 2), 1 / 3, np.float32)
    assert_allclose(pb.matmul(thirds.T, np.ones_like(thirds)), 140_000 / 3, rtol=1e-5)
    lowest = np.full(thirds.shape, -128, np.int8)
    assert (pb.matmul(lowest.T, lowest, out_dtype=np.int64) == 140_000 * 128**2).all()
    with pytest.raises(OverflowError, match=r"out_dtype=np\.int64"):
        pb.matmul(lowest.T, lowest)


@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [
        ((300, 200), (200,)),
        ((5, 4000), (4000,)),
        ((9001, 3), (3,)),
        ((2001, 7), (2001, 1)),
        ((9, 5, 784), (5, 1)),
        ((30003,), ()),
        ((70, 1), (1, 312)),
    ],
)
def test_broadcast_sums(gpu, x_shape, y_shape):
    whole = np.broadcast_shapes(x_shape, y_shape)
    x, y, dout = (random(s, np.float32, i) for i, s in enumerate((x_shape, y_shape, whole)))
    assert_array_equal(pb.elementwise(x, y, "subtract"), x - y)
    padded = [(1,) * (len(whole) - a.ndim) + a.shape for a in (x, y)]
    check_product_rule(x, y, dout, *padded, pb.elementwise_grad(x, y, dout, "multiply"))


def test_offsets_past_two_to_the_31_take_wide_indices(tmp_path):
    line = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=2**29 + 10)
    far = np.lib.stride_tricks.as_strided(line, (2, 2), (2**31 + 32, 4))
    far[...] = [[1, 2], [3, 4]]
    with running_on(Mirror(EmulatedPlan)):
        assert_array_equal(pb.matmul(far, far), [[7, 10], [15, 22]])


@pytest.mark.skipif(find_spec("cupy") is None, reason="CuPy, which brings NVRTC, is not installed")
def test_nvrtc_compiles_each_kind_of_kernel(monkeypatch):
    from phiblas._cupy.device import compile_kernel

    calls = []
    for dtype in (np.float16, ml_dtypes.bfloat16, "f4", "f8", "c8", "c16", "i1", "u8", bool):
        small, large = np.ones((9000, 4, 4), dtype), np.ones((300, 600), dtype)[:, ::2]
        calls += [(pb.matmul, small, small), (pb.matmul, large, large)]
    for unary, dtype in zip(UNARIES, itertools.cycle("fd")):
        x = np.ones((300, 1024), dtype)
        calls.append(
            (pb.fused_elemwise_activation_double_grad, x, x[0], x, x, x[0], (unary, "power"))
        )
    calls.append((pb.elementwise_grad, 1j * x, x[0], 1j * x, "divide"))
    with running_on(Mirror(EmulatedPlan)):
        sources = {step.source for call in calls for step in pb.explain(*call).steps}
    for source, architecture in zip(sorted(sources), itertools.cycle(["90", "75"])):
        assert compile_kernel(source, architecture).startswith(b"\x7fELF")
