"""The functors in each peer, by phiblas's names."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

lazy import jax
lazy import paddle
lazy import torch

type Functors = dict[str, Callable[..., Any]]
PARAMETERS = {"scale": (1.5,), "clip": (-1.0, 1.0)}


def _from_modules(arrays: Any, layers: Any, **others: Callable[..., Any]) -> Functors:
    in_arrays = "add subtract multiply divide maximum minimum abs sqrt exp tanh"
    in_layers = "relu leaky_relu sigmoid softplus silu mish gelu" if layers else ""
    return {
        "none": lambda z: z,
        "identity": lambda z: z,
        "scale": lambda z: z * PARAMETERS["scale"][0],
        "clip": lambda z: arrays.clip(z, *PARAMETERS["clip"]),
        "power": getattr(arrays, "pow", None) or arrays.power,
        **{name: getattr(arrays, name) for name in in_arrays.split()},
        **{name: getattr(layers, name) for name in in_layers.split()},
        **others,
    }


def _numpy(prefix: str = "") -> Functors:
    np, special = import_module(f"{prefix}numpy"), import_module(f"{prefix}scipy.special")
    expit, ndtr = special.expit, getattr(special, "ndtr", lambda z: special.erfc(-z / 2**0.5) / 2)
    return _from_modules(
        np,
        None,
        relu=lambda z: np.maximum(z, 0),
        leaky_relu=lambda z: np.maximum(z, 0.01 * z),
        sigmoid=expit,
        softplus=lambda z: np.logaddexp(z, 0),
        silu=lambda z: z * expit(z),
        mish=lambda z: z * np.tanh(np.logaddexp(z, 0)),
        gelu=lambda z: z * ndtr(z),
        gelu_tanh=lambda z: z * expit((8 / np.pi) ** 0.5 * z * (1 + 0.044715 * z * z)),
        hard_sigmoid=lambda z: np.clip(z / 6 + 0.5, 0, 1),
        hard_swish=lambda z: z * np.clip(z / 6 + 0.5, 0, 1),
    )


def _torch() -> Functors:
    layers = torch.nn.functional
    return _from_modules(
        torch,
        layers,
        gelu_tanh=partial(layers.gelu, approximate="tanh"),
        hard_sigmoid=layers.hardsigmoid,
        hard_swish=layers.hardswish,
    )


def _paddle() -> Functors:
    layers = paddle.nn.functional
    return _from_modules(
        paddle,
        layers,
        gelu_tanh=partial(layers.gelu, approximate=True),
        hard_sigmoid=layers.hardsigmoid,
        hard_swish=layers.hardswish,
    )


def _jax() -> Functors:
    return _from_modules(
        jax.numpy,
        jax.nn,
        gelu=partial(jax.nn.gelu, approximate=False),
        gelu_tanh=jax.nn.gelu,
        hard_sigmoid=jax.nn.hard_sigmoid,
        hard_swish=jax.nn.hard_swish,
    )


FUNCTORS = {"numpy": _numpy, "torch": _torch, "paddle": _paddle, "jax": _jax}
FUNCTORS["autograd"] = partial(_numpy, "autograd.")
