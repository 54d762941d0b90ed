"""Names of functors, checked against the table of formulas."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from ._dtypes import as_scalar
from ._formulas import BINARIES, UNARIES


class _Unary(NamedTuple):
    name: str
    parameters: tuple[float, ...]


class Activation(_Unary):
    """A unary functor with its parameters, given in order or by name.

    Examples
    --------
    >>> pb.Activation("leaky_relu", 0.2)
    Activation('leaky_relu', 0.2)
    >>> pb.Activation("clip", lo=0, hi=6)
    Activation('clip', 0.0, 6.0)
    """

    __slots__ = ()

    def __new__(cls, name: str, *parameters: float, **named: float) -> Self:
        _check_name(name, UNARIES, "activation")
        defaults = UNARIES[name].parameters
        given = dict(zip(defaults, parameters, strict=False))
        values = defaults | given | named
        if (
            len(parameters) > len(defaults)
            or len(values) > len(defaults)
            or given.keys() & named
            or any(value is None for value in values.values())
        ):
            raise ValueError(
                f"{name} got the parameters {(*parameters, *named.items())}; expected "
                f"Activation({', '.join([repr(name), *defaults])})"
            )
        numbers = [as_scalar(value, f"{name}'s parameter {key}") for key, value in values.items()]
        if any(isinstance(number, complex) for number in numbers):
            raise TypeError(f"{name} got the parameters {numbers}; expected real numbers")
        if any(number != number for number in numbers):
            raise ValueError(f"{name} got the parameters {numbers}; expected none to be NaN")
        # -0.0 equals 0.0, so they would share a cached plan.
        return super().__new__(cls, name, tuple([number.real + 0.0 for number in numbers]))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.name, *self.parameters

    def __repr__(self) -> str:
        return f"Activation({', '.join(map(repr, self.__getnewargs__()))})"


class Functors(NamedTuple):
    binary: str
    unary: Activation | None
    unary_is_outer: bool


def _check_name(name: Any, known: Any, role: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{role} is of type {type(name).__name__}; expected a name")
    if name not in known:
        raise ValueError(f"{role} is {name!r}; expected one of {', '.join(known)}")


_WITH_DEFAULTS = {
    name: Activation(name) for name in UNARIES if None not in UNARIES[name].parameters.values()
}


def as_activation(activation: Any) -> Activation:
    if isinstance(activation, Activation):
        return activation
    return (isinstance(activation, str) and _WITH_DEFAULTS.get(activation)) or Activation(
        activation
    )


def as_binary(op: Any) -> Functors:
    _check_name(op, BINARIES, "op")
    return Functors(str(op), None, False)


def as_functors(functors: Any) -> Functors:
    if isinstance(functors, str | Activation) or not isinstance(functors, Sequence):
        raise TypeError(f"functors is {functors!r}; expected a pair (outer, inner)")
    for functor in functors:
        if not isinstance(functor, Activation):
            _check_name(functor, BINARIES | UNARIES, "a functor")
    are_binary = [functor in BINARIES for functor in functors]
    if sorted(are_binary) != [False, True]:
        raise ValueError(f"functors is {functors!r}; expected one binary and one unary")
    unary, binary = functors if are_binary[1] else functors[::-1]
    return Functors(str(binary), as_activation(unary), are_binary[1])
