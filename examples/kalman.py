"""A bank of Kalman filters, then a fit of their shared transition matrix.

Each of 20,000 targets drifts and turns in three dimensions. Its filter sees noisy positions, with
a sensor quality of its own, so every filter has its own covariance. The same program runs on
NumPy and on phiblas; it checks that they agree and prints both times.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from comparison import run_both
from numpy.typing import NDArray

import phiblas as pb

type Array = NDArray[np.float64]

TARGETS, STEPS, FIT_ITERATIONS = 20_000, 40, 60
INTERVAL, TURN_RATE, DRAG = 0.5, 0.3, 0.04
OBSERVATION = np.eye(3, 6)  # the state is a position and a velocity
PROCESS_NOISE = np.diag([1e-4] * 3 + [1e-2] * 3)


class Products(NamedTuple):
    matmul: Callable[..., Array]
    transition_gradient: Callable[[Array, Array, Array], Array]


def numpy_matmul(x: Array, y: Array, *, transpose_y: bool = False) -> Array:
    y = y.mT if transpose_y else y
    if y.ndim == 2:  # one tall product is much faster than a stack of small ones
        return (x.reshape(-1, len(y)) @ y).reshape(*x.shape[:-1], -1)
    return x @ y


def numpy_gradient(states: Array, transition: Array, errors: Array) -> Array:
    return errors.reshape(-1, 6).T @ states.reshape(-1, 6)


def phiblas_gradient(states: Array, transition: Array, errors: Array) -> Array:
    return pb.matmul_grad(states, transition, errors, transpose_y=True, needs=(False, True)).dy


NUMPY = Products(numpy_matmul, numpy_gradient)
PHIBLAS = Products(pb.matmul, phiblas_gradient)


def true_transition() -> Array:
    cos, sin = np.cos(TURN_RATE * INTERVAL), np.sin(TURN_RATE * INTERVAL)
    turn = (1 - DRAG) * np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return np.block([[np.eye(3), INTERVAL * np.eye(3)], [np.zeros((3, 3)), turn]])


def simulate(transition: Array) -> tuple[Array, Array, Array]:
    """The true states, the measured positions, and the variance of each target's sensor."""
    rng = np.random.default_rng(0)
    states = np.empty((STEPS, TARGETS, 6))
    states[0] = rng.normal(0, [10] * 3 + [3] * 3, (TARGETS, 6))
    for step in range(1, STEPS):
        noise = rng.normal(0, np.sqrt(PROCESS_NOISE.diagonal()), (TARGETS, 6))
        states[step] = states[step - 1] @ transition.T + noise
    variances = rng.uniform(0.2, 2, (TARGETS, 3))
    return states, rng.normal(states[..., :3], np.sqrt(variances)), variances


def track(products: Products, transition: Array, measured: Array, variances: Array) -> Array:
    """Filter all targets at once. Independent sensor axes update in turn, with no inverse."""
    matmul = products.matmul
    state = np.zeros((TARGETS, 6))
    covariance = np.broadcast_to(np.diag([100.0] * 3 + [9.0] * 3), (TARGETS, 6, 6))
    estimates = np.empty((STEPS, TARGETS, 6))
    for step, positions in enumerate(measured):
        if step:
            state = matmul(state, transition, transpose_y=True)
            covariance = matmul(matmul(transition, covariance), transition, transpose_y=True)
            covariance += PROCESS_NOISE
        for axis, row in enumerate(OBSERVATION[:, None]):
            spread = matmul(covariance, row, transpose_y=True)
            gain = spread / (spread[:, axis] + variances[:, axis, None])[:, None]
            state += gain[..., 0] * (positions[:, axis] - state[:, axis])[:, None]
            update = matmul(gain, spread, transpose_y=True)
            covariance = np.subtract(covariance, update, out=update)
        estimates[step] = state
    return estimates


def fit_transition(products: Products, estimates: Array) -> Array:
    """Gradient descent on the squared error of predicting each estimate from the one before."""
    before, after = estimates[-11:-1], estimates[-10:]
    # Dividing by the states' second moments makes all directions converge alike.
    moments = products.transition_gradient(before, np.eye(6), before)
    step = 0.3 * np.linalg.inv(moments)
    transition = np.eye(6)
    for _ in range(FIT_ITERATIONS):
        errors = products.matmul(before, transition, transpose_y=True)
        errors -= after
        transition = transition - products.transition_gradient(before, transition, errors) @ step
    return transition


def compare(title: str, job: Callable[..., Array], *arguments: Any) -> Array:
    return run_both(title, partial(job, NUMPY, *arguments), partial(job, PHIBLAS, *arguments))


def main() -> None:
    transition = true_transition()
    states, measured, variances = simulate(transition)

    title = f"Tracking {TARGETS:,} targets for {STEPS} steps"
    estimates = compare(title, track, transition, measured, variances)
    raw, filtered = (
        np.std(found[-1, :, :3] - states[-1, :, :3]) for found in (measured, estimates)
    )
    print(f"  final position error: {raw:.2f} measured, {filtered:.2f} filtered")

    title = f"Fitting the shared transition matrix in {FIT_ITERATIONS} steps of matmul_grad"
    fitted = compare(title, fit_transition, estimates)
    print(f"  largest error in the fitted matrix: {np.abs(fitted - transition).max():.4f}")


if __name__ == "__main__":
    main()
