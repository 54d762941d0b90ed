"""The benchmark cases, by family, and their data."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from string import ascii_letters
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

type Shape = tuple[int, ...]

DTYPES = {
    "f16": np.float16,
    "bf16": bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "c64": np.complex64,
    "c128": np.complex128,
    "u8": np.uint8,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
}

# For each layout: the shape of the array that holds an operand, and the view of it.
LAYOUTS = {
    "C": (lambda shape: shape, lambda base: base),
    "F": (lambda shape: shape[::-1], lambda base: base.transpose(range(base.ndim)[::-1])),
    "last": (
        lambda shape: shape[-2:] + shape[:-2],
        lambda base: base.transpose(*range(2, base.ndim), *range(min(base.ndim, 2))),
    ),
    "heads": (lambda shape: shape, lambda base: base.swapaxes(1, 2)),
    "sliced": (lambda shape: (*shape[:-1], shape[-1] + 3), lambda base: base[..., 1:-2]),
    "stepped": (lambda shape: (*shape[:-1], 2 * shape[-1]), lambda base: base[..., ::2]),
}
DISTINCT_VALUES = 200_003  # larger arrays repeat them, which is far quicker than drawing more

# The geometric mean of (fastest peer's time / ours) that each family should reach.
TARGETS = {
    "stacks": 4,
    "folded": 1.8,
    "large": 1,
    "grads": 3,
    "latency": 2,
    "fused": 2,
    "dense": 1.5,
    "dtypes": 2.5,
    "chains": 2,
    "stacked": 3,
    "einsum": 3,
}

FAMILIES = {
    "stacks": [
        "f64 100000x3x3 100000x3x3",
        "f32 100000x4x4 100000x4x1",
        "c128 30000x3x3 30000x3x3",
        "f64 20000x6x6 20000x6x6 ty",
        "f32 10000x8x8 10000x8x8",
        "c64 5000x8x4 5000x8x4 tx",
        "f64 2000x6x24 2000x6x24 tx",
        "f64 1000x16x16 1000x16x16",
        "f32 500x32x32 500x32x32",
    ],
    "folded": [
        "f32 512x8x256 256x256",
        "f32 256x256 512x256x8",
        "f64 200000x3x3 3x3",
        "f32 64x1x32x64 1x16x64x32",
        "f32 8x128x12x64 8x128x12x64 ty layouts=heads",
        "f64 200000x8 200000x8 tx",
        "f32 64x128x128 64x128x128",
    ],
    "large": [
        "f32 1024x1024 1024x1024",
        "f64 2048x2048 2048x2048",
        "c128 512x512 512x512",
        "f32 4096x4096 4096",
        "f64 128x128 128x128",
    ],
    "grads": [
        "f64 50000x3x3 50000x3x3 d1",
        "f32 64x1x32x64 1x16x64x32 d1",
        "f32 256x4x256 1x256x256 d1",
        "f32 128x128 256x128x8 d1",
        "c128 10000x4x4 4x4 d1",
        "f32 48x128x64 48x64x128 d1",
        "f64 10000x6x6 10000x6x6 d2",
        "f32 32x1x32x32 1x16x32x32 d2",
        "f64 10000x4x4 10000x4x4 d3",
        "f64 4096x32 32x32 d3",
    ],
    "latency": [
        "f64 3x3 3x3",
        "f32 16x16 16x16",
        "f64 8x4x4 8x4x4",
        "f64 8x8 8x8 d1",
        "f32 8x32 32 fused=tanh",
    ],
    "fused": [
        "f32 4096x1024 1024 fused=gelu",
        "f32 256x768 768 fused=tanh",
        "f32 32x64x28x28 64 fused=relu axis=1",
        "f64 1000x1000 1000x1000 fused=sigmoid",
        "f64 200000x3 3 fused=tanh",
        "f32 4096x1024 1024 fused=gelu d1",
        "f32 32x64x28x28 64 fused=relu axis=1 d1",
        "f64 8192x64 64 fused=tanh d1",
    ],
    "dense": [
        "f32 2048x768 768x768 dense=gelu",
        "f64 16384x32 32x32 dense=tanh",
        "f32 8192x64 64x256 dense=relu",
        "f64 16384x32 32x32 dense=tanh d1",
        "f32 2048x256 256x256 dense=gelu d1",
    ],
    "dtypes": [
        "f16 512x512 512x512",
        "bf16 512x512 512x512",
        "f16 1x4096 4096x4096",
        "bf16 2000x16x16 2000x16x16",
        "i8 512x1024 1024x512",
        "i32 512x512 512x512",
        "i64 256x256 256x256",
        "f64,c128 512x512 512x512",
    ],
    "chains": [
        "f64 4x4 4x4 4x4 4x4 chain",
        "f64 30x35 35x15 15x5 5x10 10x20 20x25 chain",
        "f64 8x8 times=40 chain",
        "f32 1000x20 20x1000 1000x20 20x1000 chain",
        "f64 30x35 35x15 15x5 5x10 10x20 20x25 chain d1",
        "f32 512x16 16x512 512x16 16x512 chain d1",
        "f64 2000 2000x500 500x2000 2000 chain",
    ],
    "stacked": [
        "f64 6x6 20000x6x6 6x6 chain",
        "f64 10000x8x3 3x3 10000x3x8 chain",
        "f32 30000x4x4 times=4 chain",
        "f64 6x6 10000x6x6 6x6 chain d1",
        "c128 100000x2x2 along",
        "c128 40x3000x2x2 along",
    ],
    "einsum": [
        "f64 5000x8x3x8 5000x8x3x8 spec=eqia,eqib->eab",
        "f64 8x8 2000x8x8x8 spec=aj,eijk->eiak",
        "f64 24x24x24x24 24x24x24x24 spec=aebf,dfce->abcd",
        "c128 2x2x2x2 64x2x128x2x32 spec=ijkl,akblc->aibjc",
        "f64 20000x4x6 20000x6x6 20000x4x6 spec=bij,bjk,blk->bil",
    ],
}

UNARIES = (
    "scale relu leaky_relu clip abs sqrt exp tanh sigmoid softplus silu mish gelu gelu_tanh "
    "hard_sigmoid hard_swish"
)
BINARIES = "add subtract multiply divide maximum minimum power"
# Every functor once, forward and backward. It has no target.
FAMILIES["functors"] = [
    f"f32 512x1024 1024 {functors}{order}"
    for functors in [f"fused={name}" for name in UNARIES.split()]
    + [f"fused=identity op={name}" for name in BINARIES.split()]
    for order in ("", " d1")
]

# Through phiblas.torch, with a target of 2. Every operand is a parameter.
TRAINING = [
    "f64 50000x3x3 50000x3x3 step",
    "f32 20000x8x8 20000x8x8 dense=tanh step",
    "f64 6x6 20000x6x6 6x6 chain step",
    "f32 30000x4x4 times=3 chain step",
]

# Each of these alternates with NumPy's `@` on the first.
MIXED = [
    "f32 512x256 256x256",
    "f64 20000x4x4 20000x4x4",
    "f64 5000x6x6 6x6 d1",
    "f64 1024x1024 1024x1024",
    "f32 512x256 256 fused=gelu",
    "f32 512x256 256x256 dense=gelu",
]


@dataclass(frozen=True)
class Case:
    """Read from "dtype x y", or "dtype,dtype x y" if y's differs, then any of these words:

    tx, ty        the transpose flags
    d1, d2, d3    the order of the derivative
    alpha         the product is scaled
    flatten       matmul_with_flatten, on the same matrices with K as two axes
    layouts=A,B   views in these LAYOUTS; the last also serves any further operands
    dense=NAME    fused_matmul with a bias and this activation
    fused=NAME    fused_elemwise_activation with this activation; op=NAME and axis=N go with it
    inner         its activation applies to y. With fused=none it is elementwise
    chain         multi_dot of any number of operands; times=N repeats them
    spec=TEXT     einsum with these subscripts and an explicit output, or with `tensordot` that
    along, scan   matmul_reduce, or with both matmul_accumulate, of one stack
    step          in PyTorch, a whole training step: forward, squared error, backward and descent
    """

    dtypes: tuple[type, ...]
    shapes: tuple[Shape, ...]
    tx: bool = False
    ty: bool = False
    order: int = 0
    alpha: bool = False
    flatten: bool = False
    layouts: str = "C"
    dense: str = ""
    fused: str = ""
    inner: bool = False
    op: str = "add"
    axis: int = -1
    chain: bool = False
    spec: str = ""
    tensordot: bool = False
    along: bool = False
    scan: bool = False
    step: bool = False

    @classmethod
    def parse(cls, text: str) -> Case:
        dtype, *words = text.split()
        shapes = tuple(tuple(map(int, word.split("x"))) for word in words if word[0].isdigit())
        options: dict[str, Any] = {}
        for word in words[len(shapes) :]:
            name, _, value = word.partition("=")
            if word in ("d1", "d2", "d3"):
                name, value = "order", word[1]
            options[name] = int(value) if name in ("order", "axis", "times") else value or True
        shapes *= options.pop("times", 1)
        return cls(tuple(DTYPES[name] for name in dtype.split(",")), shapes, **options)

    @property
    def is_network(self) -> bool:
        return bool(self.chain or self.spec or self.along)

    @property
    def is_narrow(self) -> bool:
        """Whether BLAS takes an operand only after a conversion."""
        return any(np.dtype(dtype).char not in "fdFD" for dtype in self.dtypes)

    def subscripts(self) -> str:
        """Of an einsum, or of a chain of matrices with at most one batch axis."""
        if self.spec:
            return self.spec
        batches = ["Z" * (len(shape) - 2) for shape in self.shapes]
        terms = [batch + ascii_letters[i : i + 2] for i, batch in enumerate(batches)]
        return f"{','.join(terms)}->{max(batches)}a{terms[-1][-1]}"

    @property
    def aligned_y(self) -> Shape:
        """y's shape for a library that has only NumPy's broadcasting."""
        x, y = self.shapes
        return y if self.axis < 0 else y + (1,) * (len(x) - len(y) - self.axis)

    def layout(self, operand: int) -> tuple[Any, Any]:
        names = self.layouts.split(",") if operand < len(self.shapes) else ["C"]
        return LAYOUTS[names[min(operand, len(names) - 1)]]

    def views(self, bases: Sequence[Any]) -> list[Any]:
        return [self.layout(operand)[1](base) for operand, base in enumerate(bases)]

    def arguments(self, library: Any = np) -> list[Any]:
        """The operands, a dense case's bias, and the cotangents, in NumPy or CuPy."""
        return self.views(self.bases(library))

    def bases(self, library: Any = np) -> list[Any]:
        """The contiguous arrays that the arguments are views of."""
        rng = library.random.default_rng(0)

        def draw(shape: Shape, dtype: Any = None, scale: float = 1) -> Any:
            dtype, count = np.dtype(dtype or self.result_dtype), min(prod(shape), DISTINCT_VALUES)
            if dtype.kind in "iu":
                return library.resize(rng.integers(-128, 128, count).astype(dtype), shape).copy()
            values = rng.standard_normal(count)
            if dtype.kind == "c":
                values = values + 1j * rng.standard_normal(count)
            if self.fused == "sqrt" or self.op in ("divide", "power"):
                values = abs(values) + 0.5
            return library.resize((values * scale).astype(dtype), shape).copy()

        if self.along:  # of unitary matrices, whose products neither grow nor vanish
            [shape] = self.shapes
            few = min(prod(shape[:-2]), 1 + DISTINCT_VALUES // shape[-1] ** 2)
            return [library.resize(library.linalg.qr(draw((few, *shape[-2:])))[0], shape).copy()]
        bases = [
            draw(self.layout(i)[0](shape), self.dtypes[-1 if i else 0], self.scale_of(i))
            for i, shape in enumerate(self.shapes)
        ]
        shapes = [view.shape for view in self.views(bases)]
        out = self.result_shape(*shapes)
        cotangents = [out, *shapes[:2], *shapes[:2], out][: (0, 1, 3, 6)[self.order]]
        return [*bases, *map(draw, [out[-1:]] * bool(self.dense) + cotangents)]

    @property
    def result_dtype(self) -> Any:
        return np.result_type(*self.dtypes)

    def scale_of(self, operand: int) -> float:
        """Keeps long products, and the arguments of activations, near 1."""
        if self.is_network:
            return self.shapes[operand][-1] ** -0.5
        return self.shapes[0][-1 - self.tx] ** -0.5 if self.dense and operand else 1

    def result_shape(self, *shapes: Shape) -> Shape:
        if self.is_network:
            inputs, output = self.subscripts().split("->")
            sizes = dict(zip(inputs.replace(",", ""), sum(shapes, ()), strict=False))
            return tuple(sizes[index] for index in output) if self.order else ()
        x, y = shapes
        if self.fused:
            return np.broadcast_shapes(x, self.aligned_y)
        rows = (x[-2 + self.tx],) if len(x) > 1 else ()
        columns = (y[-1 - self.ty],) if len(y) > 1 else ()
        return np.broadcast_shapes(x[:-2], y[:-2]) + rows + columns
