"""Draws new cases for each family, to check the speed on shapes that nobody tuned."""

import random
from itertools import pairwise
from math import exp, log, prod

from .suite.cases import Shape

EINSUMS = (
    "eqia,eqib->eab aj,eijk->eiak ak,eijk->eija aibf,dfci->abcd ijkl,akelc->aiejc eij,ejk,elk->eil "
    "ei,eij,ej->e eqa,eq,eqb->eab eij,eji->e ijkl,ekl->eij ai,bj,eij->eab ije,jke->ike "
    "abc,cdf,bg->agdf eia,eib->ab ei,ej->eij"
)


class Drawer:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)

    def size(self, low: float, high: float) -> int:
        return round(exp(self.rng.uniform(log(low), log(high))))

    def sides(self, low: int, high: int) -> tuple[int, int, int]:
        m, n, k = (self.size(low, high) for _ in range(3))
        return (m, m, m) if self.rng.random() < 0.4 else (m, n, k)

    def case(self, x: Shape, y: Shape, order: int = 0) -> str:
        words = []
        if self.rng.random() < 0.25:
            x, words = (*x[:-2], x[-1], x[-2]), ["tx"]
        if len(y) > 1 and self.rng.random() < 0.25:
            y, words = (*y[:-2], y[-1], y[-2]), [*words, "ty"]
        dtype = self.rng.choice(["f32", "f32", "f64", "f64", "c64", "c128"])
        shapes = ["x".join(map(str, shape)) for shape in (x, y)]
        return " ".join([dtype, *shapes, *words, *[f"d{order}"] * bool(order)])

    def stacks(self, order: int = 0) -> str:
        m, n, k = self.sides(2, 32)
        n = 1 if self.rng.random() < 0.15 else n
        batch = self.size(3e5, 2e6) // (m * k + k * n + m * n) // (order + 1)
        return self.case((batch, m, k), (batch, k, n), order)

    def folded(self, order: int = 0) -> str:
        n, k, few = self.size(3, 300), self.size(3, 300), self.size(1, 16)
        many = max(2, min(self.size(3e5, 2e6) // (n + k), self.size(3e7, 2e8) // (n * k)))
        batch, side = max(2, many // few), self.size(8, 100)
        heads = max(2, self.size(1e7, 1e8) // (8 * side * side * min(k, 64)))
        x, y = self.rng.choice(
            [
                ((batch, few, k), (k, n)),
                ((n, k), (batch, k, few)),
                ((heads, 1, side, min(k, 64)), (1, 8, min(k, 64), side)),
                ((few, many), (many, min(n, 40))),
                ((few, 8 * k + 300), (8 * k + 300, 4 * n + 300)),
                ((heads, side + 40, side + 30), (heads, side + 30, side + 20)),
            ]
        )
        return self.case(x, y, order)

    def large(self) -> str:
        m, n, k = self.sides(100, 1600)
        if self.rng.random() < 0.2:
            return self.case((2 * m + 1000, 2 * k + 1000), (2 * k + 1000,))
        return self.case((m, k), (k, n))

    def grads(self) -> str:
        return self.rng.choice([self.stacks, self.folded])(self.rng.choice([1, 1, 1, 2, 3]))

    def latency(self) -> str:
        m, n, k = self.sides(2, 16)
        batch = (self.size(2, 10),) * (self.rng.random() < 0.3)
        return self.case((*batch, m, k), (*batch, k, n), self.rng.choice([0, 0, 0, 1]))

    def layer_words(self, kind: str) -> tuple[str, str]:
        activation = self.rng.choice(["relu", "tanh", "sigmoid", "gelu", "silu", "gelu_tanh"])
        return self.rng.choice(["f32", "f64"]), f"{kind}={activation}" + " d1" * (
            self.rng.random() < 0.4
        )

    def fused(self) -> str:
        total, channels, inner = self.size(2e5, 4e6), self.size(8, 128), self.size(30, 3000)
        short, outer = self.size(2, 7), max(1, total // (channels * inner))
        shapes = self.rng.choice(
            [
                f"{total // inner}x{inner} {inner}",
                f"{total // inner}x{inner} {total // inner}x{inner}",
                f"{total // inner}x{inner} {total // inner}x1",
                f"{outer}x{channels}x{inner} {channels} axis=1",
                f"{total // short}x{short} {short}",
                f"{total // short}x{short} {total // short}x1",
            ]
        )
        dtype, words = self.layer_words("fused")
        return f"{dtype} {shapes} {words}" + self.rng.choice(["", "", " op=multiply"])

    def dense(self) -> str:
        n, k = self.size(16, 800), self.size(16, 800)
        rows = max(256, min(self.size(3e5, 2e6) // n, 10**9 // (n * k)))
        dtype, words = self.layer_words("dense")
        return f"{dtype} {rows}x{k} {k}x{n} {words}"

    def dtypes(self) -> str:
        names = "f16 bf16 f16 bf16 i8 i8 u8,i8 i16 i32 i64 f64,c128 c64,f32 f32,f16 f32,i8"
        m, n, k = self.sides(100, 800)
        side, batch = self.size(3, 32), self.size(2e5, 1e6)
        shapes = self.rng.choice(
            [
                f"{m}x{k} {k}x{n}",
                f"{m}x{k} {n}x{k} ty",
                f"{self.size(1, 8)}x{4 * k} {4 * k}x{4 * n}",
                f"{4 * m}x{4 * k} {4 * k}",
                " ".join([f"{batch // side**2}x{side}x{side}"] * 2),
            ]
        )
        return f"{self.rng.choice(names.split())} {shapes}"

    def order_word(self) -> str:
        return " d1" * (self.rng.random() < 0.25)

    def chains(self) -> str:
        count, largest = self.size(3, 10), self.rng.choice([6, 12, 40, 300, 1000])
        sides = [self.size(2 + largest // 50, largest) for _ in range(count + 1)]
        shapes = " ".join(f"{m}x{n}" for m, n in pairwise(sides))
        return f"{self.rng.choice(['f32', 'f64', 'f64', 'c128'])} {shapes} chain{self.order_word()}"

    def stacked(self) -> str:
        if self.rng.random() < 0.3:
            length, total = self.size(20, 1e5), self.size(3e4, 3e5)
            return (
                f"{self.rng.choice(['c64', 'c128'])} {length}x{max(total // length, 1)}x2x2 along"
            )
        sides = [self.size(2, 12) for _ in range(self.size(3, 5) + 1)]
        batch, stacked = self.size(2e5, 1e6) // max(sides) ** 2, self.rng.randrange(len(sides) - 1)
        shapes = " ".join(
            f"{batch}x" * (i == stacked or self.rng.random() < 0.5) + f"{m}x{n}"
            for i, (m, n) in enumerate(pairwise(sides))
        )
        return f"{self.rng.choice(['f32', 'f64', 'c128'])} {shapes} chain{self.order_word()}"

    def einsum(self) -> str:
        """The index e is the long one, if there is one."""
        spec = self.rng.choice(EINSUMS.split())
        terms = spec.partition("->")[0].split(",")
        low, high = (2, 10) if "e" in spec else (8, 32)
        sizes = {index: self.size(low, high) for index in sorted(set("".join(terms)) - {"e"})}
        largest = max(
            prod(sizes.get(index, 1) for index in term)
            for term in spec.replace("->", ",").split(",")
        )
        sizes["e"] = max(self.size(2e5, 1.5e6) // largest, 2)
        shapes = " ".join("x".join(str(sizes[index]) for index in term) for term in terms)
        dtype = self.rng.choice(["f32", "f64", "f64", "c128"])
        return f"{dtype} {shapes} spec={spec}{self.order_word()}"


def draw(family: str, count: int, seed: int) -> list[str]:
    drawer = Drawer(seed)
    return [getattr(drawer, family)() for _ in range(count)]
