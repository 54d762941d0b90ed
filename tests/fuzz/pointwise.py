"""Trials of the elementwise operations and of the layers."""

import numpy as np
from functors import BINARIES, UNARIES
from reference import expected, sum_to

import phiblas as pb

from . import duals
from .drawing import REALS, Trial, widened
from .duals import Dual, parts
from .products import product_shapes, promoted

# A rounded argument's error is multiplied by the slope, and a derivative's terms cancel.
CONDITION = 8
_ANY_SIGN = [unary for unary in UNARIES if unary.name != "sqrt"]


def _bounds(weight, factor, shape):
    """Of the sum of weight * factor, where the factor has an absolute error if it is small."""
    sizes = CONDITION * abs(weight) * np.maximum(1, abs(factor))
    return sum_to(np.asarray(weight * factor), shape), sum_to(np.asarray(sizes), shape)


def _activated(unary, z):
    return duals.UNARIES[unary.name](z, *unary.parameters)


def elementwise(draw):
    order, binary, unary = draw.choice([0, 0, 1, 1, 2]), draw.choice(BINARIES), draw.choice(UNARIES)
    is_inner, is_plain, dtypes = draw.chance(0.3), draw.chance(0.3), draw.dtypes(REALS)
    if is_plain or (unary.name == "sqrt" and binary == "subtract"):
        unary = pb.Activation("identity")
    elif is_inner and binary in ("divide", "power"):
        unary = pb.Activation("sqrt")  # others reach 0, or overflow a power
    shape = tuple(draw.sizes(draw.randint(2, 4) + draw.is_large)[draw.is_large :])
    shapes = [shape if draw.chance(0.6) else draw.broadcast(shape) for _ in "xy"]
    signed = unary.name != "sqrt"
    x = draw.on_grid(shapes[0], dtypes[0], 1 / 64, 0.6, 1.6, signed and binary != "power")
    y = draw.on_grid(shapes[1], dtypes[1], 1 / 8, 0.5, 2, signed)
    whole, dtype = np.broadcast_shapes(*shapes), promoted(*dtypes)

    def function(x, y):
        combine = duals.BINARIES[binary]
        return combine(x, _activated(unary, y)) if is_inner else _activated(unary, combine(x, y))

    dout, u, v = map(draw.array, [whole, *shapes], [dtype, *dtypes], strict=True)
    wide_x, wide_y, wide_dout = map(widened, (x, y, dout))
    if order == 0:
        wanted = [_bounds(np.ones(whole), function(wide_x, wide_y), whole)]
    elif order == 1:
        slopes = [function(Dual(wide_x, i), Dual(wide_y, 1 - i)).slope for i in (1, 0)]
        wanted = [_bounds(wide_dout, *pair) for pair in zip(slopes, shapes, strict=True)]
    else:
        moved = Dual(wide_x, widened(u)), Dual(wide_y, widened(v))
        scale = 1 + abs(moved[0].slope) + abs(moved[1].slope)
        found = [function(Dual(moved[0], i), Dual(moved[1], 1 - i)) for i in (1, 0)]
        wanted = [
            _bounds(wide_dout * scale, parts(own.slope)[1] / scale, shape)
            for own, shape in zip(found, shapes, strict=True)
        ] + [_bounds(scale * np.ones(whole), found[0].value.slope / scale, whole)]
    name = "elementwise" if is_plain else "fused_elemwise_activation"
    functors = binary if is_plain else (binary, unary) if is_inner else (unary, binary)
    arguments, options = [x, y, dout, u, v][: (2, 3, 5)[order]], {}
    results = [*dtypes, dtype] if order else [dtype]
    if order == 1 and not is_plain:
        wanted.append(None)
    elif draw.chance(0.3):
        outs = [draw.writable(v.shape, own) for (v, _), own in zip(wanted, results, strict=False)]
        fits = x.flags.writeable and (x.shape, x.dtype) == (whole, dtype)
        if not order and fits and draw.chance(0.5):
            outs = [x]
        options["out"] = tuple(outs) if order else outs[0]
    called = getattr(pb, name + ("", "_grad", "_double_grad")[order])
    return Trial(called, (*arguments, functors), options, wanted, results, dtype)


def layer(draw):
    shapes, flags = product_shapes(draw)
    unary = draw.choice([own for own in _ANY_SIGN if own.name not in ("exp", "mish", "softplus")])
    dtype, whole = draw.choice(REALS), shapes["out"]
    bias_shape, is_forward = draw.broadcast(whole), draw.chance(0.5)
    if draw.chance(0.013):  # a sum over slices that is too large for each thread to keep
        m, n, k = draw.randint(515, 530), draw.randint(515, 530), draw.randint(1, 2)
        shapes, flags = {"x": (2, m, k), "y": (k, n)}, {}
        whole, bias_shape, is_forward = (2, m, n), (m, n), False
        dtype, unary = np.float64, pb.Activation("abs")
    x, y = (draw.on_grid(shapes[role], dtype, 1 / 8, 0, 1) for role in "xy")
    bias = draw.on_grid(bias_shape, dtype, 1 / 256, 0, 1)
    residual = draw.on_grid(whole, dtype, 1 / 8, 0, 2) if draw.chance(0.3) else None
    flags["alpha"], scale = draw.choice([1, 1, -0.5]), draw.choice([1, 1, 0.75])
    options = flags | {"bias": bias, "residual": residual, "activation": unary, "out_scale": scale}

    factors = [widened(x), widened(y)]
    z = expected(0, factors, **flags)[0][0] + widened(bias)
    z = z if residual is None else z + widened(residual)
    value = scale * _activated(unary, Dual(z, 1))
    if is_forward:
        wanted = [_bounds(np.ones(whole), value.value, whole)]
        return Trial(pb.fused_matmul, (x, y), options, wanted, [dtype], dtype)
    dout = draw.array(whole, dtype)
    dz, sizes = _bounds(widened(dout), value.slope, whole)
    values, bounds = (expected(1, [*factors, own], **flags) for own in (dz, sizes))
    wanted = [(v, size) for (v, _), (_, size) in zip(values, bounds, strict=True)]
    wanted += [(sum_to(dz, bias.shape), sum_to(sizes, bias.shape))]
    wanted += [None if residual is None else (dz, sizes)]
    if draw.chance(0.5):
        saved = pb.fused_matmul(x, y, save_intermediate=True, **options)
        options["result"], options["intermediate"] = saved
    return Trial(pb.fused_matmul_grad, (x, y, dout), options, wanted, [dtype] * 4, dtype)
