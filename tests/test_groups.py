"""Products of bytes and of bfloat16 in which one lane of a vector takes several terms."""

import itertools

import numpy as np
import pytest
from arrays import LAYOUTS, at_page_edge, in_layout, random
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import phiblas as pb

# Each remainder of K, each height of tile, and sums of one block and of several.
SHAPES = [(48 + i, k, 97 + 13 * i) for i, k in enumerate([64, 65, 66, 67, 256, 1027, 2100, 4096])]


def group_of(x, y, **options):
    [step] = pb.explain(pb.matmul, x, y, **options).steps
    return step.group


@pytest.fixture
def needs_bfloat_pairs(instruction_set):
    if group_of(*np.empty((2, 256, 256), bfloat16)) == 1:
        pytest.skip("this instruction set does not pair bfloat16 here")


def any_bytes(shape, code, seed):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8).view(code)


def in_float64(x, y):
    return x.astype(float) @ y.astype(float)


@pytest.mark.parametrize("codes", [*itertools.product(["i1", "u1", "?"], repeat=2)], ids="".join)
def test_bytes_of_either_sign_in_any_layout(instruction_set, threads, codes):
    layouts = itertools.cycle(itertools.product(LAYOUTS, ["C", "Fortran"]))
    for (m, k, n), order in itertools.product(SHAPES, (1, -1)):
        x, y = any_bytes((m, k), codes[0], 1), any_bytes((k, n), codes[1], 2)
        x, y = map(in_layout, (x, y), next(layouts)[::order], strict=True)
        assert_array_equal(pb.matmul(x, y, out_dtype=np.int32), in_float64(x, y))


@pytest.mark.parametrize(
    "values", [(-128, -128), (127, -128), (255, -128), (-128, 255), (127, 127)]
)
def test_extreme_bytes_in_long_sums(instruction_set, threads, values):
    x, y = (np.full((48, 70_001), v, "u1" if v > 127 else "i1") for v in values)
    found = pb.matmul(x, y.T, out_dtype=np.int64)
    assert (found == 70_001 * values[0] * values[1]).all()


@pytest.mark.parametrize("dtype", [np.int8, bfloat16])
def test_groups_stay_inside_their_operands(instruction_set, dtype):
    for (m, k, n), at_end in itertools.product(SHAPES[:5], (True, False)):
        x, y = (any_bytes(shape, "i1", 3).astype(dtype) for shape in ((m, k), (k, n)))
        for x_order, y_order in itertools.product([(0, 1), (1, 0)], repeat=2):
            placed = at_page_edge(x, x_order, at_end), at_page_edge(y, y_order, at_end)
            assert_array_equal(pb.matmul(*placed, out_dtype=np.float32), in_float64(x, y))


@pytest.mark.parametrize("dtype", [np.int8, bfloat16])
def test_sums_over_two_axes(instruction_set, threads, dtype):
    for inner in (32, 35):
        x = any_bytes((70, 5, inner + 4), "i1", 4).astype(dtype)[..., :inner]
        y = any_bytes((inner, 5, 90), "i1", 5).astype(dtype)
        wanted = np.einsum("mjk,kjn->mn", x.astype(float), y.astype(float))
        assert_array_equal(pb.einsum("mjk,kjn->mn", x, y, out_dtype=np.float32), wanted)


def test_large_products_of_bytes_are_grouped(instruction_set):
    assert group_of(*np.empty((2, 256, 256), np.int8)) in (2, 4)


@pytest.mark.usefixtures("needs_bfloat_pairs")
@pytest.mark.parametrize("scales", [(1e-39, 1e30), (1e30, 1e-39), (1e-20, 1e-20), (1e-17, 1e-22)])
def test_paired_bfloats_keep_subnormal_numbers(threads, scales):
    for m, k, n in SHAPES:
        x, y = (
            (scale * abs(random(shape, np.float64, 6))).astype(bfloat16)
            for scale, shape in zip(scales, ((m, k), (k, n)), strict=True)
        )
        assert_allclose(pb.matmul(x, y, out_dtype=np.float32), in_float64(x, y), rtol=1e-4)


@pytest.mark.usefixtures("needs_bfloat_pairs")
def test_one_tiny_bfloat_changes_only_its_own_row(threads):
    x, y = (random((300, 601), np.float32, seed).astype(bfloat16) for seed in (7, 8))
    before = pb.matmul(x, y.T, out_dtype=np.float32)
    x[299], y[0, 600] = 0, np.inf
    x[299, 600] = 1e-39
    with np.errstate(invalid="ignore"):
        wanted = in_float64(x, y.T)
    after = pb.matmul(x, y.T, out_dtype=np.float32)
    assert_array_equal(after[:299, 1:], before[:299, 1:])
    assert_array_equal(after[:, 0], wanted[:, 0])
    assert after[299, 0] == np.inf
