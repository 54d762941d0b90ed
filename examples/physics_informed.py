"""Trains a network to solve Poisson's equation on a square, from the equation alone.

The loss holds second derivatives of the network, so each step takes third ones. The same program
runs on plain PyTorch and on phiblas.torch; it checks that the loss curves agree.
"""

import sys
import time
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

import phiblas.torch

WIDTHS, POINTS, STEPS = (2, 32, 32, 1), 2000, 300
type Layer = Callable[[Tensor, Tensor, Tensor, str | None], Tensor]


def torch_layer(x: Tensor, weights: Tensor, bias: Tensor, activation: str | None) -> Tensor:
    z = torch.addmm(bias, x, weights)
    return z.tanh() if activation else z


def phiblas_layer(x: Tensor, weights: Tensor, bias: Tensor, activation: str | None) -> Tensor:
    return phiblas.torch.fused_matmul(x, weights, bias=bias, activation=activation)


def solution(points: Tensor) -> Tensor:
    return torch.sin(torch.pi * points).prod(1)


def network(layer: Layer, parameters: list[Tensor], points: Tensor) -> Tensor:
    """The last factor makes it zero on the boundary."""
    values = 2 * points - 1
    for depth, activation in enumerate(["tanh"] * (len(WIDTHS) - 2) + [None]):
        values = layer(values, *parameters[2 * depth : 2 * depth + 2], activation)
    x, y = (4 * points * (1 - points)).unbind(1)
    return values[:, 0] * x * y


def laplacian(values: Tensor, points: Tensor) -> Tensor:
    [slopes] = torch.autograd.grad(values.sum(), points, create_graph=True)
    return sum(
        torch.autograd.grad(slopes[:, axis].sum(), points, create_graph=True)[0][:, axis]
        for axis in range(2)
    )


def train(layer: Layer) -> tuple[Tensor, float]:
    """Return the losses, and the largest error on new points."""
    torch.manual_seed(0)
    parameters = [
        (torch.randn(shape) / inputs**0.5).requires_grad_()
        for inputs, outputs in pairwise(WIDTHS)
        for shape in ((inputs, outputs), (outputs,))
    ]
    points = torch.rand(POINTS, 2, requires_grad=True)
    source = -2 * torch.pi**2 * solution(points.detach())
    optimiser, losses = torch.optim.Adam(parameters, 3e-3), []
    for _ in range(STEPS):
        loss = (laplacian(network(layer, parameters, points), points) - source).square().mean()
        optimiser.zero_grad()
        loss.backward(inputs=parameters)
        optimiser.step()
        losses.append(loss.detach())
    new_points = torch.rand(POINTS, 2)
    error = (network(layer, parameters, new_points) - solution(new_points)).abs().max()
    return torch.stack(losses), error.item()


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.optim.Adam([torch.zeros(1)]).step()  # its first use imports more, which is not timed
    print(f"Solving Poisson's equation at {POINTS:,} points, in {STEPS} steps")
    curves = []
    for name, layer in (("PyTorch", torch_layer), ("phiblas.torch", phiblas_layer)):
        start = time.perf_counter()
        losses, error = train(layer)
        print(
            f"  {name} {time.perf_counter() - start:.2f} s: loss {losses[0]:.3g} to "
            f"{losses[-1]:.3g}, largest error {error:.1e}"
        )
        curves.append(losses)
    difference = (curves[1] / curves[0] - 1).abs().max()
    print(f"  largest relative difference between the loss curves: {difference:.1e}")
    if not (difference < 1e-8 and error < 0.02):
        sys.exit("phiblas and PyTorch disagree, or the equation is not solved")


if __name__ == "__main__":
    main()
