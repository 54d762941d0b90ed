"""The benchmark cases, by family, and their data."""

from dataclasses import dataclass
from string import ascii_letters
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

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
        "f32 8x128x12x64 8x128x12x64 ty heads",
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
    heads         the operands are views with axes 1 and 2 swapped
    dense=NAME    fused_matmul with a bias and this activation
    fused=NAME    fused_elemwise_activation with this activation; op=NAME and axis=N go with it
    chain         multi_dot of any number of operands; times=N repeats them
    spec=TEXT     einsum with these subscripts and an explicit output
    along         matmul_reduce of one stack
    """

    dtypes: tuple[type, ...]
    shapes: tuple[tuple[int, ...], ...]
    tx: bool = False
    ty: bool = False
    heads: bool = False
    order: int = 0
    dense: str = ""
    fused: str = ""
    op: str = "add"
    axis: int = -1
    chain: bool = False
    spec: str = ""
    along: bool = False

    @classmethod
    def parse(cls, text: str) -> "Case":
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
    def aligned_y(self) -> tuple[int, ...]:
        """y's shape for a library that has only NumPy's broadcasting."""
        x, y = self.shapes
        return y if self.axis < 0 else y + (1,) * (len(x) - len(y) - self.axis)

    def arguments(self, library: Any = np) -> list[Any]:
        """x, y, a dense case's bias, and the cotangents for this order, in NumPy or CuPy."""
        rng = library.random.default_rng(0)

        def draw(shape: tuple[int, ...], dtype: Any = None) -> Any:
            dtype = dtype or np.result_type(*self.dtypes)
            if np.dtype(dtype).kind in "iu":
                return rng.integers(-128, 128, shape).astype(dtype)
            values = rng.standard_normal(shape)
            if np.dtype(dtype).kind == "c":
                values = values + 1j * rng.standard_normal(shape)
            if self.fused == "sqrt" or self.op in ("divide", "power"):
                values = abs(values) + 0.5
            return values.astype(dtype)

        if self.along:  # of unitary matrices, whose products neither grow nor vanish
            return [library.linalg.qr(draw(self.shapes[0]))[0]]
        if self.is_network:
            operands = [draw(shape) / shape[-1] ** 0.5 for shape in self.shapes]
            if not self.order:
                return operands
            inputs, output = self.subscripts().split("->")
            sizes = dict(zip(inputs.replace(",", ""), sum(self.shapes, ()), strict=True))
            return [*operands, draw(tuple(sizes[index] for index in output))]

        x, y = draw(self.shapes[0], self.dtypes[0]), draw(self.shapes[1], self.dtypes[-1])
        if self.heads:
            x, y = x.swapaxes(1, 2), y.swapaxes(1, 2)
        if self.fused:
            out = np.broadcast_shapes(x.shape, self.aligned_y)
        else:
            left, right = (x.mT if self.tx else x), (y.mT if self.ty else y)
            columns = right.shape[-1:] if y.ndim > 1 else ()
            out = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) + left.shape[-2:-1] + columns
        if self.dense:
            return [
                x,
                (y / left.shape[-1] ** 0.5).astype(y.dtype),
                draw(out[-1:]),
                *[draw(out)] * self.order,
            ]
        cotangents = [out, x.shape, y.shape, x.shape, y.shape, out][: (0, 1, 3, 6)[self.order]]
        return [x, y, *map(draw, cotangents)]
