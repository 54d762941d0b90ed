"""einsum, its gradient and tensordot, against NumPy."""

import numpy as np
import pytest
from arrays import dtypes, in_layout, layouts, operands, random
from differences import check_derivatives
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_close, widen
from test_memory import LIMIT, traced

import phiblas as pb

pytestmark = pytest.mark.usefixtures("backend")


@st.composite
def equations(draw):
    """Subscripts, and the shape of each operand."""
    lengths = st.integers(1, 4) | st.integers(0, 7)
    sizes = {letter: draw(lengths) for letter in "aBcde"}
    batch = draw(st.lists(lengths, max_size=2))
    terms, shapes = [], []
    for _ in range(draw(st.integers(1, 4))):
        letters = draw(st.lists(st.sampled_from(list(sizes)), max_size=3))
        own = {letter: 1 if draw(st.integers(0, 5)) == 5 else sizes[letter] for letter in sizes}
        shape = [own[letter] for letter in letters]
        if draw(st.integers(0, 2)) == 2:
            at = draw(st.integers(0, len(letters)))
            letters.insert(at, "...")
            covered = batch[draw(st.integers(0, len(batch))) :]
            shape[at:at] = [draw(st.sampled_from([1, size])) for size in covered]
        terms.append("".join(letters))
        shapes.append(tuple(shape))
    subscripts = ",".join(terms)
    if draw(st.integers(0, 3)):
        kept = [letter for letter in sizes if letter in subscripts and draw(st.booleans())]
        subscripts += " -> " + "".join(draw(st.permutations(kept + ["..."] * ("." in subscripts))))
    return subscripts, shapes


def check_einsum(subscripts, arrays, **options):
    wide = [widen(array) for array in arrays]
    found = pb.einsum(subscripts, *arrays, **options)
    size = np.einsum(subscripts, *map(abs, wide))
    assert_close(found, np.einsum(subscripts, *wide), len(arrays) * size)
    return found


@given(equations(), dtypes, st.data())
def test_values_in_any_layout(equation, dtype, data):
    subscripts, shapes = equation
    arrays = [data.draw(operands(shape, data.draw(st.just(dtype) | dtypes))) for shape in shapes]
    arrays[-1] = data.draw(st.sampled_from([np.asarray, pb.conj]))(arrays[-1])
    found = check_einsum(subscripts, arrays)
    assert found.dtype == np.result_type(*[array.dtype for array in arrays])
    assert found.flags.c_contiguous and not np.shares_memory(found, arrays[0])
    if found.ndim <= 6:
        out = in_layout(np.full_like(found, np.nan), data.draw(layouts))
        assert check_einsum(subscripts, arrays, out=out) is out


@settings(max_examples=200)
@given(equations(), st.data())
def test_gradients(equation, data):
    subscripts, shapes = equation
    kinds = st.sampled_from([np.float64, np.complex128])
    arrays = [random(shape, data.draw(kinds), seed) for seed, shape in enumerate(shapes)]
    functions = [
        lambda *values: pb.einsum(subscripts, *values),
        lambda *values: pb.einsum_grad(subscripts, values[:-1], values[-1]),
    ]
    check_derivatives(functions, arrays)


@settings(max_examples=150)
@given(equations(), st.sampled_from(["?", "i1", "u2", "i4", "u8"]))
def test_integers(equation, code):
    subscripts, shapes = equation
    arrays = [
        (40 * random(shape, seed=i)).astype("i8").astype(code) for i, shape in enumerate(shapes)
    ]
    found = pb.einsum(subscripts, *arrays)
    assert_array_equal(found, np.einsum(subscripts, *[a.astype(found.dtype) for a in arrays]))


def test_result_types():
    small = np.full((300, 2), 127, np.int8)
    assert_array_equal(pb.einsum("ij->ji", small), small.T, strict=True)
    assert_array_equal(pb.einsum("ij->j", small), np.full(2, 38100, "i4"), strict=True)
    assert pb.einsum("ij,ij,ij", small, small, small).dtype == np.int64
    assert pb.einsum("i,i,", *np.ones((2, 3), "f4"), 0.5).dtype == np.float32
    assert pb.einsum("ij->j", small[:1]).dtype == np.int32
    assert pb.einsum(",ij,ij", 2.5, small, small).dtype == pb.tensordot(2.5, small, 0).dtype == "f4"
    assert pb.einsum(",i->", 3, [True, True]) == 6
    assert pb.einsum(",ij,ij", 300, small, small) == 300 * 600 * 127**2
    assert pb.einsum("ij,i->i", np.ones((2, 0)), [np.inf, 1]).tolist() == [0, 0]
    assert pb.einsum("i->", np.ones(5000, np.float16)) == 5000
    assert_allclose(pb.einsum("i->", np.full(10**7, 1 / 3, np.float32)), 1e7 / 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("eqia,eqib->eab", [(700, 8, 3, 8)] * 2),
        ("aj,eijk->eiak", [(8, 8), (300, 8, 8, 8)]),
        ("aebf,dfce->abcd", [(11, 12, 13, 14), (9, 14, 10, 12)]),
        ("ijkl,akblc->aibjc", [(2, 2, 2, 2), (16, 2, 32, 2, 16)]),
        ("bij,bjk,blk->bil", [(9001, 4, 6), (9001, 6, 6), (9001, 4, 6)]),
        ("eqia,ij,eqjb,eq->ab", [(3001, 4, 3, 6), (3, 3), (3001, 4, 3, 6), (3001, 4)]),
        ("ai,bj,ck,nijk->nabc", [(5, 4), (5, 4), (5, 4), (3001, 4, 4, 4)]),
        ("niij,nk->nj", [(9001, 3, 3, 5), (9001, 4)]),
    ],
)
def test_large_contractions(threads, subscripts, shapes):
    arrays = [random(shape, seed=seed) for seed, shape in enumerate(shapes)]
    wanted = np.einsum(subscripts, *arrays, optimize=True)
    assert_allclose(pb.einsum(subscripts, *arrays), wanted, atol=1e-13 * abs(wanted).max())
    for array, gradient in zip(arrays, pb.einsum_grad(subscripts, arrays, wanted), strict=True):
        assert_allclose(np.vdot(array, gradient), np.vdot(wanted, wanted), rtol=1e-11)


def test_out_may_be_the_operand():
    a = random((300, 300), complex)
    wanted = a.conj().T.copy()
    assert_array_equal(pb.einsum("ij->ji", pb.conj(a), out=a), wanted)


@pytest.mark.cpu_only
def test_no_operand_is_transposed_whole(threads):
    a, b = np.ones((40, 50, 60, 70)), np.ones((5, 70, 6, 50))
    product, peak = traced(lambda: pb.einsum("aebf,dfce->abcd", a, b))
    assert (product == 3500).all() and peak <= LIMIT * threads < a.nbytes
    assert "order: (0 (1 2))" in str(
        pb.explain(pb.einsum, "ij,jk,k", *np.ones((2, 9, 9)), np.ones(9))
    )


@pytest.mark.parametrize(
    ("subscripts", "shapes", "message"),
    [
        ("ij,j$", [(2, 3), (3, 4)], r"the character '\$'"),
        ("i.j", [(2, 3)], r"the character '\.'"),
        ("...i...", [(2, 3)], r"the character '\.'"),
        ("i->i->i", [(2,)], "the character '-'"),
        ("ij,jk", [(2, 3)], "has 2 terms; expected one for each of the 1 operands"),
        (
            "ij,jk",
            [(2, 3), (4, 5)],
            r"operand 1 has shape \(4, 5\) and operand 0 .*'j', not 3 and 4",
        ),
        ("...,...", [(2,), (3,)], "for the ellipsis, not 2 and 3"),
        ("ii", [(1, 3)], "repeated index 'i', not 1 and 3"),
        ("ij", [(2,)], r"operand 0 has shape \(2,\); expected an axis for each index of 'ij'"),
        ("i->j", [(2,)], "the index 'j' in its output"),
        ("i->ii", [(2,)], "the index 'i' in its output"),
        ("...i->i", [(2, 3)], r"has no '\.\.\.' after"),
    ],
)
def test_refusals(subscripts, shapes, message):
    with pytest.raises(ValueError, match=message):
        pb.einsum(subscripts, *map(np.ones, shapes))


@given(st.lists(st.integers(0, 4), max_size=6), dtypes, st.data())
def test_tensordot(sizes, dtype, data):
    first, last = sorted(data.draw(st.integers(0, len(sizes))) for _ in range(2))
    a, b = (data.draw(operands(tuple(shape), dtype)) for shape in (sizes[:last], sizes[first:]))
    axes = last - first
    if data.draw(st.booleans()):
        a, b = a.T, b.T
        axes = (list(range(axes)), list(range(-axes, 0)))
    wanted, size = (np.tensordot(f(widen(a)), f(widen(b)), axes) for f in (np.asarray, abs))
    assert_close(pb.tensordot(a, b, axes), wanted, size)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        (3, "axes is 3 .* expected 0 to 2"),
        ((0, 0), "axis 0 of a and axis 0 of b, not 2 and 1"),
        (([0, 0], [0, 1]), "as many different axes"),
        (([0], [0, 1]), "as many different axes"),
        ((5, 0), "as many different axes"),
        ((0, 1, 2), "expected an integer, or a pair"),
    ],
)
def test_tensordot_refusals(axes, message):
    with pytest.raises(ValueError, match=message):
        pb.tensordot(np.ones((2, 3)), np.ones((1, 2)), axes)
