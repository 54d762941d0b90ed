"""Draws cases over every function, dtype and layout, from tiny calls to arrays of 256 MB."""

from collections.abc import Callable
from itertools import pairwise
from math import prod
from statistics import geometric_mean, quantiles

import numpy as np

from .fresh_cases import EINSUMS, Drawer
from .suite.cases import BINARIES, DTYPES, UNARIES, Case, Shape

LONGEST_SIDE, LONGEST_BATCH, MOST_BYTES, MOST_PRODUCTS = 2048, 10**6, 256e6, 5e9
FLOATS = ["f32", "f64"]
INEXACT = [*FLOATS * 3, "c64", "c128"]
OTHERS = "f16 bf16 i8 u8,i8 i16 i32 i64 f32,f16 f32,f64 f64,c128 c64,f32"
SMOOTH = ["tanh", "sigmoid", "softplus", "silu", "gelu"]
TENSORDOTS = "abc,cd->abd abc,bcd->ad abc,dbf->acdf abc,cad->bd ab,cd->abcd abcd,db->ac"

# The dtype, the shapes, the other words, the largest array's elements, and the multiplications.
type Draft = tuple[str, list[Shape], list[str], int, int]


class Sweep(Drawer):
    def side(self) -> int:
        return self.size(1, LONGEST_SIDE)

    def batch(self) -> Shape:
        rank = self.rng.choice([0, 1, 1, 1, 2])
        return tuple(self.size(1, LONGEST_BATCH ** (1 / rank)) for _ in range(rank))

    def maybe(self, word: str, chance: float) -> list[str]:
        return [word] * (self.rng.random() < chance)

    def broadcast(self, shape: Shape) -> Shape:
        kept = shape[self.rng.randint(0, len(shape)) :]
        return tuple(size if self.rng.random() < 0.7 else 1 for size in kept)

    def matmul(self, order: int, dtypes: list[str]) -> Draft:
        (m, n, k), batch = self.sides(1, LONGEST_SIDE), self.batch()
        batches = self.rng.choice(
            [
                *[(batch, batch)] * 3,
                (batch, self.broadcast(batch)),
                (self.broadcast(batch), batch),
                (batch[:1] + (1,) * len(batch[1:]), batch[1:]),
            ]
        )
        words = self.maybe("tx", 0.25) + self.maybe("ty", 0.25)
        x = batches[0] + ((k, m) if "tx" in words else (m, k))
        y = batches[1] + ((n, k) if "ty" in words else (k, n))
        if not order and not words and self.rng.random() < 0.1:
            y, n, batch = (k,), 1, batches[0]
        largest = max(prod(x), prod(y), prod(batch) * m * n)
        return self.rng.choice(dtypes), [x, y], words, largest, prod(batch) * m * n * k

    def product(self, order: int) -> Draft:
        if not order and self.rng.random() < 0.3:
            return self.matmul(order, OTHERS.split())
        draft = self.matmul(order, INEXACT)
        draft[2].extend(self.maybe("alpha", 0 if order else 0.15))
        return draft

    def flattened(self, order: int) -> Draft:
        m, n, k = self.sides(1, LONGEST_SIDE)
        largest = max(m * k, k * n, m * n)
        return self.rng.choice(INEXACT), [(m, k), (k, n)], ["flatten"], largest, m * n * k

    def layer(self, order: int) -> Draft:
        (m, n, k), batch = self.sides(1, LONGEST_SIDE), self.batch()[:1]
        words = [*self.maybe("ty", 0.25), f"dense={self.rng.choice([*SMOOTH, 'relu', 'relu'])}"]
        y = batch * (self.rng.random() < 0.25) + ((n, k) if "ty" in words else (k, n))
        largest = max(prod(batch) * m * max(k, n), prod(y))
        dtype = self.rng.choice(FLOATS)
        return dtype, [(*batch, m, k), y], words, largest, prod(batch) * m * n * k

    def pointwise(self, order: int) -> Draft:
        x = (*self.batch(), *(self.side() for _ in range(self.rng.randint(1, 2))))
        y = self.rng.choice([x, x[-1:], self.broadcast(x) or (1,)])
        unary = self.rng.choice(SMOOTH if order == 2 else UNARIES.replace("sqrt", "").split())
        binaries = BINARIES.split()[: 4 if order == 2 else None]
        op = self.rng.choice(["add"] * 4 + binaries)
        words = [f"fused={unary}", f"op={op}", *self.maybe("inner", 0.2)]
        dtypes = FLOATS * 5 + ["f16", "bf16"] * (not order)
        if self.rng.random() < 0.3:
            op = self.rng.choice(["multiply", "divide"] if order == 2 else binaries)
            words = ["fused=none", f"op={op}"]
            dtypes += ["c64", "c128"] * (not order and op in binaries[:4])
        elif op in ("divide", "power"):  # which exp would overflow after, and relu make 0 before
            words[0] = f"fused={self.rng.choice(SMOOTH)}"
        if len(x) > 2 and self.rng.random() < 0.2:
            y, words = x[1:2], [*words, "axis=1"]
        return self.rng.choice(dtypes), [x, y], words, prod(x), prod(x)

    def chain(self, order: int) -> Draft:
        sides, batch = [self.side() for _ in range(self.size(3, 6) + 1)], self.batch()[:1]
        shapes = [batch * (self.rng.random() < 0.5) + pair for pair in pairwise(sides)]
        matrices = prod(batch) if max(map(len, shapes)) > 2 else 1
        largest = matrices * prod(sorted(sides)[-2:])
        return self.rng.choice(INEXACT), shapes, ["chain"], largest, largest * sum(sides)

    def contraction(self, order: int) -> Draft:
        words = self.maybe("tensordot", 0 if order else 0.3)
        spec = self.rng.choice((TENSORDOTS if words else EINSUMS).split())
        *terms, out = spec.replace("->", ",").split(",")
        sizes = {index: self.side() for index in sorted(set("".join(terms)))}
        sizes |= {"e": self.size(1, LONGEST_BATCH)} if "e" in sizes else {}
        shapes = [tuple(sizes[index] for index in term) for term in [*terms, out]]
        words.append(f"spec={spec}")
        largest = max(map(prod, shapes))
        return self.rng.choice(INEXACT), shapes[:-1], words, largest, prod(sizes.values())

    def along(self, order: int) -> Draft:
        side, length = self.side(), self.size(2, LONGEST_SIDE)
        shape = (length, *self.batch()[:1], side, side)
        words = ["along", *self.maybe("scan", 0.4)]
        return self.rng.choice(INEXACT), [shape], words, prod(shape), prod(shape) * side

    def within(self, draft: Callable[[int], Draft], order: int, most_bytes: float) -> str | None:
        """A case whose largest array has an eighth to all of `most_bytes`."""
        for _ in range(5000):
            dtype, shapes, words, largest, products = draft(order)
            itemsize = max(np.dtype(DTYPES[name]).itemsize for name in dtype.split(","))
            size, work = largest * max(itemsize, 4) * (1 + order), products * (1 + 2 * order)
            if most_bytes / 8 < size <= most_bytes and work * itemsize <= 4 * MOST_PRODUCTS:
                break
        else:
            return None
        if not {"along", "flatten"} & {*words} and self.rng.random() < 0.35:
            layout = self.rng.choice(["F", "last", "sliced", "stepped"])
            words.append("layouts=" + self.rng.choice([layout, f"{layout},C", f"C,{layout}"]))
        sizes = ["x".join(map(str, shape)) for shape in shapes]
        return " ".join([dtype, *sizes, *words, *[f"d{order}"] * bool(order)])

    def any_case(self) -> str | None:
        draft, orders = self.rng.choice(
            [
                *[(self.product, [0, 0, 0, 0, 1, 1, 2, 3])] * 8,
                (self.flattened, [0, 1, 2]),
                *[(self.layer, [0, 1])] * 2,
                *[(self.pointwise, [0, 0, 0, 1, 1, 2])] * 4,
                *[(self.chain, [0, 0, 1])] * 2,
                *[(self.contraction, [0, 0, 1])] * 2,
                (self.along, [0]),
            ]
        )
        return self.within(draft, self.rng.choice(orders), self.size(512, MOST_BYTES))


def suits(text: str, interface: str | None) -> bool:
    """Whether the comparison of this adapter, or of Dask, can run the case."""
    case = Case.parse(text)
    if interface is None:
        return True
    if case.along or case.flatten or case.tensordot or case.fused == "none" or case.is_narrow:
        return False
    if interface == "dask":
        is_product = not (case.is_network or case.fused or case.dense)
        return case.order <= is_product and max(map(prod, case.shapes)) > 2e6
    has_vector = min(map(len, case.shapes)) == 1 and case.chain
    return interface == "torch" or (case.order < 2 and not has_vector)


def draw(count: int, seed: int, interface: str | None = None) -> list[str]:
    sweep, cases = Sweep(seed), []
    while len(cases) < count:
        if (case := sweep.any_case()) and suits(case, interface):
            cases.append(case)
    return cases


def summarise(ratios: dict[str, float]) -> None:
    floats = [ratio for case, ratio in ratios.items() if case.split()[0] in FLOATS]
    deciles = " ".join(f"{ratio:.2f}" for ratio in quantiles(ratios.values(), n=10))
    print(f"float32 and float64 alone: geometric mean {geometric_mean(floats):.2f}")
    print(f"deciles: {deciles}")
    for floor in (0.9, 0.6):
        print(f"under {floor}: {sum(ratio < floor for ratio in ratios.values())} of {len(ratios)}")
    for case in sorted(ratios, key=ratios.__getitem__)[:10]:
        print(f"  {ratios[case]:.2f}  {case}")
