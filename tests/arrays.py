"""Random arrays in the layouts that users hold, and Hypothesis strategies for them."""

import mmap
from ctypes import CDLL, c_size_t, c_void_p
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
_LIBC = CDLL(None)


def random(shape, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values, dtype)


def _permuted(shape, dtype, order):
    return np.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order).tolist())


def _stepped(shape, dtype, steps):
    whole = np.empty([size * abs(step) for size, step in zip(shape, steps, strict=True)], dtype)
    return whole[(*(slice(None, None, step) for step in steps), ...)]


def _unaligned(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.empty(size + 1, np.uint8)[1:].view(dtype).reshape(shape)


def _field(shape, dtype, padding):
    return np.empty(shape, [("padding", padding), ("value", dtype)])["value"]


# Each makes an empty, writable array.
LAYOUTS = {
    "C": lambda shape, dtype: np.empty(shape, dtype),
    "Fortran": lambda shape, dtype: np.empty(shape, dtype, order="F"),
    "transposed": lambda shape, dtype: _permuted(
        shape, dtype, [*range(len(shape))[:-2], *range(len(shape))[-2:][::-1]]
    ),
    "batch last": lambda shape, dtype: _permuted(
        shape, dtype, [*range(len(shape))[-2:], *range(len(shape))[:-2]]
    ),
    "padded": lambda shape, dtype: np.empty([size + 1 for size in shape], dtype)[
        (*(slice(1, None) for _ in shape), ...)
    ],
    "reversed": lambda shape, dtype: _stepped(shape, dtype, [-1] * len(shape)),
    "stepped": lambda shape, dtype: _stepped(shape, dtype, [2, -1, 1, -2, 3, 1][: len(shape)]),
    "unaligned": _unaligned,
    "swapped": lambda shape, dtype: np.empty(shape, np.dtype(dtype).newbyteorder()),
    "packed field": lambda shape, dtype: _field(shape, dtype, "u1"),
    "aligned field": lambda shape, dtype: _field(shape, dtype, "f8"),
}


def in_layout(values, layout):
    array = LAYOUTS[layout](values.shape, values.dtype)
    array[...] = values
    return array


def guarded(size, at_end):
    """Bytes beside a page that faults when touched."""
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    for guard in (0, mmap.PAGESIZE + pages):
        assert _LIBC.mprotect(c_void_p(memory.ctypes.data + guard), c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (pages - size if at_end else 0)
    return memory[start : start + size]


def at_page_edge(values, order, at_end):
    """A guarded copy, with its axes in `order` in memory."""
    array = guarded(values.nbytes, at_end).view(values.dtype)
    array = array.reshape(values.transpose(order).shape).transpose(np.argsort(order).tolist())
    array[...] = values
    return array


seeds = st.integers(0, 2**32 - 1)
dtypes = st.sampled_from(DTYPES)
layouts = st.one_of(st.sampled_from(["C", "transposed"]), st.sampled_from(list(LAYOUTS)))


@st.composite
def operands(draw, shape, dtype):
    """A read-only array of random values; its elements may share memory."""
    array = in_layout(random(shape, dtype, draw(seeds)), draw(layouts))
    sharing = draw(st.sampled_from([None] * 6 + ["broadcast", "windows"]))
    if sharing == "broadcast" and array.ndim and array.size:
        axis = draw(st.integers(0, array.ndim - 1))
        array = np.broadcast_to(array[(slice(None),) * axis + (slice(1),)], shape)
    elif sharing == "windows":
        line = random(sum(shape) + 1, dtype, draw(seeds))
        array = np.lib.stride_tricks.as_strided(line, shape, line.strides * len(shape))
    array.flags.writeable = False
    return array


@dataclass
class Shapes:
    x: tuple
    y: tuple
    out: tuple
    flags: dict


@st.composite
def product_shapes(draw, largest=20, smallest=0):
    sizes = st.one_of(st.integers(1, min(5, largest)), st.integers(smallest, largest))
    m, n, k = draw(sizes), draw(sizes), draw(sizes)
    batch = draw(st.lists(st.integers(2, 4) | st.integers(smallest, min(9, largest)), max_size=3))
    flags = {"transpose_x": draw(st.booleans()), "transpose_y": draw(st.booleans())}

    def stack(matrix, transposed):
        if draw(st.integers(0, 7)) == 7:
            return (), (k,)
        own = [size if draw(st.integers(0, 3)) < 3 else 1 for size in batch]
        own = own[draw(st.integers(0, len(batch))) :]
        return own, (*own, *(matrix[::-1] if transposed else matrix))

    x_batch, x = stack((m, k), flags["transpose_x"])
    y_batch, y = stack((k, n), flags["transpose_y"])
    out = np.broadcast_shapes(x_batch, y_batch) + (m,) * (len(x) > 1) + (n,) * (len(y) > 1)
    return Shapes(x, y, out, flags)
