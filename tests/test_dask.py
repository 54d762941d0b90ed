"""Dask arrays against the same calls on NumPy arrays. `pytest --dask` runs the other tests too."""

import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from arrays import dtypes, product_shapes, random
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from mirrors import in_chunks
from numpy.testing import assert_allclose, assert_array_equal
from reference import ARGUMENT_COUNTS, FUNCTIONS, ROLES
from test_chains import chains
from test_einsum import equations
from test_elementwise import broadcasts

import phiblas as pb
from phiblas._dask import blocks

few = settings(max_examples=40)


def check(function, *arrays):
    """With all operands chunked, and with only the first."""
    wanted = function(*arrays)
    for lazy in (function(*map(in_chunks, arrays)), function(in_chunks(arrays[0]), *arrays[1:])):
        pairs = zip(lazy, wanted, strict=True) if isinstance(lazy, tuple) else [(lazy, wanted)]
        for promise, value in pairs:
            if value is None:
                assert promise is None
                continue
            assert isinstance(promise, da.Array)
            assert (promise.shape, promise.dtype) == (value.shape, value.dtype)
            tolerance = 100 * np.finfo(value.dtype).eps if value.dtype.kind in "fc" else 0
            scale = tolerance * np.abs(value).max(initial=10)
            assert_allclose(np.asarray(promise.compute()), np.asarray(value), 0, scale, strict=True)


@few
@given(st.integers(0, 3), product_shapes(largest=8), dtypes, dtypes, st.sampled_from([1, 2, 1j]))
def test_products_of_each_order(order, shapes, x_dtype, y_dtype, alpha):
    arrays = [
        random(getattr(shapes, role), x_dtype if role == "x" else y_dtype, seed)
        for seed, role in enumerate(ROLES[: ARGUMENT_COUNTS[order]])
    ]
    check(
        lambda x, *rest: FUNCTIONS[order](pb.conj(x), *rest, alpha=alpha, **shapes.flags), *arrays
    )


@few
@given(broadcasts())
def test_elementwise_functions(shapes):
    x, y, axis, *padded = shapes
    x, y, dout = random(x), random(y, seed=1), random(np.broadcast_shapes(*padded), seed=2)
    options = {"functors": ("multiply", "gelu"), "axis": axis}
    check(lambda *a: pb.fused_elemwise_activation(*a, save_intermediate=True, **options), x, y)
    check(lambda *a: pb.fused_elemwise_activation_grad(*a, **options), x, y, dout)
    check(lambda *a: pb.elementwise(*a, "add", axis=axis), x.astype("i1"), y.astype("i2"))


@few
@given(equations())
def test_einsum(equation):
    subscripts, shapes = equation
    arrays = [random(shape, seed=seed) for seed, shape in enumerate(shapes)]
    check(lambda *a: pb.einsum(subscripts, *a), *arrays)
    check(
        lambda *a: pb.einsum_grad(subscripts, a[:-1], a[-1]),
        *arrays,
        pb.einsum(subscripts, *arrays),
    )


@few
@given(chains(longest=4))
def test_chains(shapes):
    arrays = [random(shape, seed=seed) for seed, shape in enumerate(shapes)]
    check(lambda *a: pb.multi_dot(a), *arrays)
    check(lambda *a: pb.multi_dot_grad(a[:-1], a[-1]), *arrays, pb.multi_dot(arrays))


def test_layers_and_flattening():
    x, y, bias, dout = (
        random(s, seed=i) for i, s in enumerate([(4, 9, 8), (8, 7), (7,), (7, 4, 9)])
    )
    options = {"activation": "tanh", "alpha": 0.5, "axes_out": (2, 0, 1), "out_scale": 3}
    check(lambda x, y, bias: pb.fused_matmul(x, y, bias=bias, **options), x, y, bias)
    check(lambda x, y, b, g: pb.fused_matmul_grad(x, y, g, bias=b, **options), x, y, bias, dout)
    x, y, dout = random((5, 4, 6)), random((6, 4, 3), seed=1), random((5, 3), seed=2)
    check(lambda *a: pb.matmul_with_flatten(*a, 1, 2), x, y)
    check(lambda *a: pb.matmul_with_flatten_grad(*a, 1, 2), x, y, dout)


def test_partial_sums_are_not_rounded_and_the_epilogue_follows_them():
    x = da.from_array(np.repeat(np.array([300, -300, 2**-6], np.float16), 4), chunks=4)
    assert pb.matmul(x, abs(x)).compute() == np.float16(2**-10)
    assert pb.fused_matmul(x, abs(x), activation="relu").compute() == np.float16(2**-10)
    x = da.from_array(np.repeat(np.array([127, -127, 1], np.int8), 2**18 + 1), chunks=2**18 + 1)
    assert_array_equal(pb.matmul(x, abs(x)).compute(), np.int32(2**18 + 1), strict=True)
    assert_array_equal(
        pb.matmul(x, abs(x), alpha=0.5).compute(), np.float32(2**17 + 0.5), strict=True
    )
    with pytest.raises(OverflowError, match=r"out_dtype=np\.int64"):
        pb.matmul(x, x).compute()


def test_nothing_is_computed_until_asked_and_no_task_takes_a_whole_axis():
    def fail(block):
        raise AssertionError

    x = da.ones((640, 3, 3), chunks=(10, 3, 3)).map_blocks(fail, meta=np.empty((0, 0, 0)))
    dy = pb.matmul_grad(x, np.eye(3), x).dy
    graph = dict(dy.dask)
    assert max(len(dask.core.get_dependencies(graph, key)) for key in graph) <= 16
    assert "blocks: 1, each the sum of 64" in str(pb.explain(pb.matmul_grad, x, np.eye(3), x))


def test_numpy_operands_are_not_copied_and_scales_may_be_lazy():
    wide = np.broadcast_to(1.0, (2000, 10**10))
    assert pb.matmul(da.ones((4, 2000), chunks=1000), wide).shape == (4, 10**10)
    x = da.full((2, 2), 4.0)
    assert (pb.fused_matmul(x, np.eye(2), out_scale=1 / x.max()).compute() == 1).all()
    with pytest.raises(TypeError, match="alpha is of type Array; expected a single number"):
        pb.matmul(x, x, alpha=x.max())


def test_tasks_share_the_threads(monkeypatch):
    seen = []

    def run_program(*arguments, run=blocks.run_program, **options):
        seen.append(pb.get_num_threads())
        return run(*arguments, **options)

    monkeypatch.setattr(blocks, "run_program", run_program)
    pb.set_num_threads(4)
    try:
        most = pb.get_num_threads()
        for rows in (8, 1):
            pb.matmul(da.ones((8, 2), chunks=(rows, 2)), np.eye(2)).compute()
        assert seen == [most] + [1] * 8 and pb.get_num_threads() == most
    finally:
        pb.set_num_threads(None)


def test_on_a_cluster_of_processes():
    x, y = random((600, 5, 5), np.float32), random((5, 5), np.float32, 1)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        check(lambda *a: pb.fused_matmul_grad(*a, activation="gelu"), x, y, x)
        assert set(client.run(pb.get_num_threads).values()) == {1}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: pb.matmul(a, a, out=np.ones(a.shape)), TypeError, "out is given beside Dask"),
        (pb.matmul_reduce, TypeError, "cannot be multiplied along its stack"),
        (pb.matmul_accumulate, TypeError, "cannot be multiplied along its stack"),
        (lambda a: pb.fused_matmul(a, a, reshape_out=-1), TypeError, "reshape_out is given beside"),
        (lambda a: pb.matmul(a, a[a[:, 0, 0] > 0]), ValueError, "y has chunks of unknown size"),
        (lambda a: pb.matmul(da.ma.masked_less(a, 0), a), TypeError, "x is a masked array"),
        (lambda a: pb.matmul(a, np.ones((3, 3))), ValueError, "equal inner sizes"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(da.ones((4, 2, 2), chunks=2))


def test_importing_phiblas_imports_no_optional_library():
    script = (
        "import sys, phiblas; print({'cupy', 'dask', 'ml_dtypes', 'opt_einsum'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
