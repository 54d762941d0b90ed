"""Trains a small multilayer network to tell three interleaved spirals apart.

The same program runs on NumPy and on phiblas; it checks that their loss curves agree and prints
both times. The trained network then runs in float32, float16 and int8.
"""

import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from comparison import timed
from numpy.typing import NDArray

import phiblas as pb

type Array = NDArray[Any]

POINTS, CLASSES, WIDTHS = 12_000, 3, (2, 64, 64, 3)
STEPS, RATE, MOMENTUM = 300, 0.1, 0.9


class Layers(NamedTuple):
    forward: Callable[[Array, Array, Array, str | None], Array]
    backward: Callable[..., tuple[Array, Array, Array]]


def numpy_forward(x: Array, weights: Array, bias: Array, activation: str | None) -> Array:
    z = x @ weights
    z += bias
    return np.tanh(z, out=z) if activation else z


def numpy_backward(
    x: Array, weights: Array, bias: Array, activation: str | None, result: Array, dout: Array
) -> tuple[Array, Array, Array]:
    dz = dout * (1 - result * result) if activation else dout
    return dz @ weights.T, x.T @ dz, dz.sum(0)


def phiblas_forward(x: Array, weights: Array, bias: Array, activation: str | None) -> Array:
    return pb.fused_matmul(x, weights, bias=bias, activation=activation)


def phiblas_backward(
    x: Array, weights: Array, bias: Array, activation: str | None, result: Array, dout: Array
) -> tuple[Array, Array, Array]:
    return pb.fused_matmul_grad(x, weights, dout, bias=bias, activation=activation, result=result)[
        :3
    ]


NUMPY = Layers(numpy_forward, numpy_backward)
PHIBLAS = Layers(phiblas_forward, phiblas_backward)
ACTIVATIONS = ("tanh", "tanh", None)


def spirals(seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    labels, radii = rng.integers(CLASSES, size=POINTS), rng.uniform(0.2, 2, POINTS)
    angles = 2.5 * radii + 2 * np.pi * labels / CLASSES + rng.normal(0, 0.25, POINTS)
    points = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return points.astype(np.float32), labels


def evaluate(layers: Layers, parameters: list[Array], points: Array) -> list[Array]:
    """The input, then the result of each layer."""
    values = [points]
    for depth, activation in enumerate(ACTIVATIONS):
        values.append(
            layers.forward(values[-1], *parameters[2 * depth : 2 * depth + 2], activation)
        )
    return values


def train(layers: Layers, points: Array, labels: Array) -> tuple[list[Array], Array]:
    """Full-batch descent with momentum on the squared error; return the parameters and losses."""
    rng = np.random.default_rng(0)
    parameters = [
        rng.normal(0, inputs**-0.5, shape).astype(np.float32)
        for inputs, outputs in pairwise(WIDTHS)
        for shape in ((inputs, outputs), outputs)
    ]
    velocities = [np.zeros_like(parameter) for parameter in parameters]
    targets, losses = np.eye(CLASSES, dtype=np.float32)[labels], []
    for _ in range(STEPS):
        values = evaluate(layers, parameters, points)
        errors = values[-1] - targets
        losses.append(np.square(errors).sum() / (2 * POINTS))
        dout, gradients = errors / POINTS, []
        for depth in reversed(range(len(ACTIVATIONS))):
            own = parameters[2 * depth : 2 * depth + 2]
            dout, *found = layers.backward(
                values[depth], *own, ACTIVATIONS[depth], values[depth + 1], dout
            )
            gradients[:0] = found
        for parameter, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
            velocity *= MOMENTUM
            velocity -= RATE * gradient
            parameter += velocity
    return parameters, np.array(losses)


def quantised(parameters: list[Array], points: Array) -> Callable[[], Array]:
    """The network on 8-bit weights and activations, with a scale for each column of weights."""
    step = np.abs(points).max() / 127  # the value of 1 in a layer's input
    inputs, layers = np.rint(points / step).astype(np.int8), []
    for weights, bias, activation in zip(
        parameters[::2], parameters[1::2], ACTIVATIONS, strict=True
    ):
        scales = np.abs(weights).max(0) / 127
        options = {"alpha": step * scales, "bias": bias}
        if activation:
            options |= {"activation": activation, "out_scale": 127, "out_dtype": np.int8}
        layers.append((np.rint(weights / scales).astype(np.int8), options))
        step = 1 / 127

    def run() -> Array:
        values = inputs
        for weights, options in layers:
            values = pb.fused_matmul(values, weights, **options)
        return values

    return run


def compare_precisions(parameters: list[Array], points: Array, labels: Array) -> None:
    *halves, half_points = (array.astype(np.float16) for array in [*parameters, points])
    print(f"Running the trained network on {len(points):,} new points")
    accuracies = []
    for name, run in {
        "float32": lambda: evaluate(PHIBLAS, parameters, points)[-1],
        "float16": lambda: evaluate(PHIBLAS, halves, half_points)[-1],
        "int8": quantised(parameters, points),
    }.items():
        scores, seconds = timed(run, repeats=50)
        accuracies.append((scores.argmax(1) == labels).mean())
        print(f"  {name} {seconds * 1e3:.2f} ms: {accuracies[-1]:.2%} right")
    if not np.ptp(accuracies) < 0.01:
        sys.exit("a narrow type loses too much accuracy")


def main() -> None:
    (points, labels), (new_points, new_labels) = spirals(1), spirals(2)
    print(f"Training a {'-'.join(map(str, WIDTHS))} network on {POINTS:,} points for {STEPS} steps")
    curves = []
    for name, layers in (("NumPy", NUMPY), ("phiblas", PHIBLAS)):
        time.sleep(0.2)  # let the other library's idle threads fall asleep
        start = time.perf_counter()
        parameters, losses = train(layers, points, labels)
        seconds = time.perf_counter() - start
        accuracy = (evaluate(layers, parameters, new_points)[-1].argmax(1) == new_labels).mean()
        print(
            f"  {name} {seconds:.2f} s: loss {losses[0]:.4f} to {losses[-1]:.4f}, "
            f"{accuracy:.1%} right on new points"
        )
        curves.append(losses)
    difference = np.abs(curves[1] / curves[0] - 1).max()
    print(f"  largest relative difference between the loss curves: {difference:.1e}")
    if not difference < 1e-3:
        sys.exit("phiblas and NumPy disagree")
    compare_precisions(parameters, new_points, new_labels)


if __name__ == "__main__":
    main()
