"""The asv benchmarks: phiblas alone, on the cases of each family."""

from typing import ClassVar

from .cases import FAMILIES, MIXED, Case
from .libraries import phiblas_calls


class _Family:
    param_names: ClassVar = ["case"]

    def setup(self, text: str) -> None:
        case = Case.parse(text)
        [self.call] = phiblas_calls(case, case.arguments())

    def time_call(self, text: str) -> None:
        self.call()


class Stacks(_Family):
    params = FAMILIES["stacks"]


class Folded(_Family):
    params = FAMILIES["folded"]


class Large(_Family):
    params = FAMILIES["large"]


class Grads(_Family):
    params = FAMILIES["grads"]

    def peakmem_call(self, text: str) -> None:
        self.call()


class Latency(_Family):
    params = FAMILIES["latency"]


class Fused(_Family):
    params = FAMILIES["fused"]


class Dense(_Family):
    params = FAMILIES["dense"]


class Dtypes(_Family):
    params = FAMILIES["dtypes"]


class Chains(_Family):
    params = FAMILIES["chains"]


class Stacked(_Family):
    params = FAMILIES["stacked"]


class Einsum(_Family):
    params = FAMILIES["einsum"]


class Functors(_Family):
    params = FAMILIES["functors"]


class Mixed(_Family):
    params = MIXED

    def setup(self, text: str) -> None:
        super().setup(text)
        self.left, self.right = Case.parse(MIXED[0]).arguments()

    def time_call(self, text: str) -> None:
        self.left @ self.right
        self.call()
