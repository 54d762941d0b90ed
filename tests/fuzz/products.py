"""Trials of the products, the chains and their derivatives."""

from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
from ml_dtypes import bfloat16
from reference import ARGUMENT_COUNTS, FUNCTIONS, ROLES, expected

import phiblas as pb

from .drawing import INEXACT, INTEGERS, Trial, widened


def promoted(*dtypes):
    dtypes = set(map(np.dtype, dtypes))
    if len(dtypes) > 1:
        dtypes = [np.float32 if dtype == bfloat16 else dtype for dtype in dtypes]
    return np.result_type(*dtypes)


def product_shapes(draw):
    """Those of x, y and the product, and the flags."""
    *batch, m, n, k = draw.sizes(3 + draw.choice([0, 1, 1, 2]))
    flags = {"transpose_x": draw.chance(0.3), "transpose_y": draw.chance(0.3)}
    x, y = (tuple(batch) if draw.chance(0.6) else draw.broadcast(batch) for _ in "xy")
    x += (k, m) if flags["transpose_x"] else (m, k)
    y += (n, k) if flags["transpose_y"] else (k, n)
    x, y = ((k,) if draw.chance(0.07) else shape for shape in (x, y))
    out = np.broadcast_shapes(x[:-2], y[:-2]) + (m,) * (len(x) > 1) + (n,) * (len(y) > 1)
    return {"x": x, "y": y, "out": out}, flags


def maybe_conjugated(draw, array):
    return pb.conj(array) if array is not None and draw.chance(0.15) else array


def product(draw):
    order, (shapes, options) = draw.choice([0, 0, 0, 1, 1, 2, 3]), product_shapes(draw)
    dtypes = dict(zip("xy", draw.dtypes(INEXACT), strict=True))
    dtypes["out"] = promoted(*dtypes.values())
    if draw.chance(0.25):
        options["alpha"] = draw.choice([0.375, -2, *[1 - 2j] * (dtypes["out"].kind == "c")])
    arguments = [
        None if slot > 2 and draw.chance(0.2) else draw.array(shapes[role], dtypes[role])
        for slot, role in enumerate(ROLES[: ARGUMENT_COUNTS[order]])
    ]
    arguments = [maybe_conjugated(draw, array) for array in arguments]
    wanted = expected(order, [a if a is None else widened(a) for a in arguments], **options)
    results = [dtypes[role] for role in (ROLES[: len(wanted)] if order else ["out"])]
    if draw.chance(0.3):
        outs = [
            draw.writable(v.shape, dtype) for (v, _), dtype in zip(wanted, results, strict=True)
        ]
        is_writable = type(x := arguments[0]) is np.ndarray and x.flags.writeable
        if is_writable and (x.shape, x.dtype) == (outs[0].shape, results[0]):
            outs[0] = x
        beta = draw.choice([0, 1, -0.5])
        wanted = [
            (value + beta * widened(out), size + abs(beta * widened(out)))
            for (value, size), out in zip(wanted, outs, strict=True)
        ]
        options |= {"beta": beta, "out": tuple(outs) if order else outs[0]}
    elif not order and draw.chance(0.15):
        wider = [np.float16, np.float32, np.float64] * (dtypes["out"].kind != "c")
        results = [options.setdefault("out_dtype", draw.choice([*wider, np.complex128]))]
    return Trial(FUNCTIONS[order], arguments, options, wanted, results, dtypes["out"])


def integer_product(draw):
    shapes, flags = product_shapes(draw)
    if draw.chance(0.025):  # square enough to be scanned
        m, n, k = (draw.randint(80, 110) for _ in range(3))
        shapes, flags = {"x": (m, k), "y": (k, n)}, dict.fromkeys(flags, False)
    x, y = map(draw.array, (shapes["x"], shapes["y"]), draw.dtypes(INTEGERS), strict=True)
    dtype = np.result_type(x, y)
    if dtype.kind != "b" and max(x.itemsize, y.itemsize) <= 2:
        dtype = np.dtype(np.int32 if x.itemsize == y.itemsize == 1 else np.int64)
    left, right = (
        (array.mT if flag and array.ndim > 1 else array).astype(np.int64)
        for array, flag in zip((x, y), flags.values(), strict=True)
    )
    value = np.asarray(left @ right)
    if x.itemsize == y.itemsize == 1 and (value != value.astype(np.int32)).any():
        dtype = flags["out_dtype"] = np.int64
    return Trial(pb.matmul, (x, y), flags, [(value.astype(dtype), 0)], [dtype])


def flattened(draw):
    order, (m, i, j, n), dtype = draw.randrange(3), draw.sizes(4), draw.choice(INEXACT)
    shapes = {
        "x": (m, i, j),
        "y": draw.choice([(i, j, n), (j, i, n), (i * j, 1, n)]),
        "out": (m, n),
    }
    matrices, roles = {"x": (m, i * j), "y": (i * j, n), "out": (m, n)}, ROLES[: (2, 3, 5)[order]]
    arguments = [draw.array(shapes[role], dtype) for role in roles]
    flat = [widened(a).reshape(matrices[role]) for a, role in zip(arguments, roles, strict=True)]
    wanted = [
        [bound.reshape(shapes[role]) for bound in bounds]
        for bounds, role in zip(expected(order, flat), ROLES if order else ["out"], strict=False)
    ]
    name = "matmul_with_flatten" + ("", "_grad", "_double_grad")[order]
    return Trial(getattr(pb, name), (*arguments, 1, 2), {}, wanted, [dtype] * len(wanted), dtype)


def _contracted(terms, out, arrays):
    if not all(array.size for array in arrays):  # np.einsum would write past an empty result
        sizes = dict(zip("".join(terms), sum((array.shape for array in arrays), ()), strict=True))
        return [np.zeros([sizes[index] for index in out])] * 2
    spec = f"{','.join(terms)}->{out}"
    optimize = len(arrays) > 2 and max(array.size for array in arrays) > 500
    return [np.einsum(spec, *own, optimize=optimize) for own in (arrays, map(abs, arrays))]


def _gradient(terms, out, arrays, dout, place):
    own, ones = "".join(dict.fromkeys(terms[place])), np.ones(arrays[place].shape)
    factors = [ones if i == place else array.conj() for i, array in enumerate(arrays)]
    bounds = []
    for values in _contracted([*terms, out], own, [*factors, dout]):
        bounds.append(np.zeros(ones.shape, values.dtype))
        (np.einsum(f"{terms[place]}->{own}", bounds[-1]) if own else bounds[-1])[...] = values
    return bounds


def _network(draw, terms, out, sizes, name):
    dtypes = draw.dtypes(INEXACT, len(terms))
    operands = [
        maybe_conjugated(draw, draw.array([sizes[index] for index in term], dtype))
        for term, dtype in zip(terms, dtypes, strict=True)
    ]
    arrays, dtype = list(map(widened, operands)), promoted(*dtypes)
    spec = [f"{','.join(terms)}->{out}"] * (name == "einsum")
    if name == "tensordot":
        axes = [[term.index(index) for index in terms[0] if index not in out] for term in terms]
        wanted = [_contracted(terms, out, arrays)]
        return Trial(pb.tensordot, (*operands, axes), {}, wanted, [dtype], dtype)
    if draw.chance(0.6):
        arguments = (*spec, *operands) if spec else (operands,)
        wanted = [_contracted(terms, out, arrays)]
        return Trial(getattr(pb, name), arguments, {}, wanted, [dtype], dtype)
    dout = maybe_conjugated(draw, draw.array([sizes[index] for index in out], dtype))
    needs = [draw.chance(0.8) for _ in terms]
    wanted = [
        _gradient(terms, out, arrays, widened(dout), place) if need else None
        for place, need in enumerate(needs)
    ]
    function = getattr(pb, f"{name}_grad")
    return Trial(function, (*spec, operands, dout), {"needs": needs}, wanted, dtypes, dtype)


def chain(draw):
    sides = "abcdef"[: draw.randint(3, 6)]
    sizes = dict(zip(f"Z{sides}", draw.sizes(len(sides) + 1), strict=True))
    if draw.is_large and draw.chance(0.7):
        sizes = {side: draw.randint(1, 5) for side in sides} | {"Z": draw.randint(2000, 5000)}
    terms = ["Z" * draw.chance(0.5) + a + b for a, b in pairwise(sides)]
    out = "Z" * ("Z" in "".join(terms)) + sides[0] + sides[-1]
    return _network(draw, terms, out, sizes, "multi_dot")


def contraction(draw):
    indices = "abcde"[: draw.randint(2, 5)]
    sizes = dict(zip(indices, draw.sizes(len(indices)), strict=True))
    terms = ["".join(draw.sample(indices, draw.randint(0, len(indices)))) for _ in range(2)]
    if draw.chance(0.2):
        out = "".join(index for index in "".join(terms) if "".join(terms).count(index) == 1)
        return _network(draw, terms, out, sizes, "tensordot")
    terms += ["".join(draw.sample(indices, 2)) for _ in range(draw.choice([0, 0, 1, 2]))]
    if terms[0] and not draw.is_large and sizes[terms[0][0]] < 20 and draw.chance(0.2):
        terms[0] += terms[0][0]
    terms = terms[: 1 if draw.chance(0.1) else None]
    used = sorted(set("".join(terms)))
    return _network(
        draw, terms, "".join(draw.sample(used, draw.randint(0, len(used)))), sizes, "einsum"
    )


def along_a_stack(draw):
    length, side, dtype = draw.randint(1, 30), draw.randint(1, 6), draw.choice(INEXACT)
    batch = draw.randint(1, 1 + draw.points // (length * side**3))
    axis, reverse = draw.randrange(2), draw.chance(0.5)
    stack = np.moveaxis(draw.noise((length, batch, side, side)) / side + 0.5 / side, 0, axis)
    stack = draw.laid_out(stack * (0.6 + 0.8j if np.dtype(dtype).kind == "c" else 1), dtype)
    factors = np.moveaxis(widened(stack), axis, 0)

    def multiply(a, b):
        return b @ a if reverse else a @ b

    if draw.chance(0.5):
        function, bounds = pb.matmul_reduce, [reduce(multiply, f) for f in (factors, abs(factors))]
    else:
        function = pb.matmul_accumulate
        bounds = [np.stack(list(accumulate(f, multiply)), axis) for f in (factors, abs(factors))]
    wanted = [(bounds[0], length * bounds[1])]
    return Trial(function, (stack, axis), {"reverse": reverse}, wanted, [dtype], dtype)
