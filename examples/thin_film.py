"""The reflectance spectrum of a Bragg mirror, from the transfer matrices of its layers."""

import sys
from functools import reduce
from typing import Any

import numpy as np
from comparison import run_both
from numpy.typing import NDArray

import phiblas as pb

type Array = NDArray[Any]

PAIRS, HIGH, LOW, SUBSTRATE = 30, 1.62, 1.46, 1.52  # the last three are refractive indices
CENTRE = 600.0  # nm; there each layer is a quarter wave thick
WAVELENGTHS = np.linspace(400, 800, 20_001)


def layer_matrices() -> Array:
    """By layer and wavelength, at normal incidence."""
    indices = np.tile([HIGH, LOW], PAIRS)[:, None]
    phases = np.broadcast_to(np.pi / 2 * CENTRE / WAVELENGTHS, (2 * PAIRS, len(WAVELENGTHS)))
    cosines, sines = np.cos(phases), 1j * np.sin(phases)
    return np.stack([cosines, sines / indices, sines * indices, cosines], -1).reshape(
        *phases.shape, 2, 2
    )


def reflectance(transfer: Array) -> Array:
    electric, magnetic = (transfer[..., 0] + SUBSTRATE * transfer[..., 1]).T
    return np.abs((electric - magnetic) / (electric + magnetic)) ** 2


def main() -> None:
    layers = layer_matrices()
    spectrum = run_both(
        f"Reflectance of {2 * PAIRS} layers at {len(WAVELENGTHS):,} wavelengths",
        lambda: reflectance(reduce(np.matmul, layers)),
        lambda: reflectance(pb.matmul_reduce(layers)),
        repeats=5,
    )
    admittance = (HIGH / LOW) ** (2 * PAIRS) * SUBSTRATE
    exact, peak = ((1 - admittance) / (1 + admittance)) ** 2, spectrum[len(spectrum) // 2]
    band = WAVELENGTHS[spectrum > 0.9]
    print(f"  {peak:.6f} at {CENTRE:.0f} nm (in closed form {exact:.6f})")
    print(f"  above 0.9 from {band[0]:.0f} to {band[-1]:.0f} nm")
    if not abs(peak - exact) < 1e-9:
        sys.exit("the peak is not where theory puts it")


if __name__ == "__main__":
    main()
