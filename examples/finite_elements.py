"""Stiffness matrices of a distorted elastic plate, in four-node elements, and a patch test."""

import sys
from typing import Any

import numpy as np
import scipy.sparse
from comparison import run_both
from numpy.typing import NDArray

import phiblas as pb

type Array = NDArray[Any]

SIDE = 240  # elements along each edge of the unit square
POISSON = 0.3
ELASTICITY = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]])
CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def mesh() -> tuple[Array, Array]:
    """The nodes' positions, and each element's four nodes."""
    positions = np.stack(np.meshgrid(*[np.linspace(0, 1, SIDE + 1)] * 2, indexing="ij"), -1)
    inside = positions[1:-1, 1:-1]
    inside += np.random.default_rng(0).uniform(-0.2, 0.2, inside.shape) / SIDE
    nodes = np.arange((SIDE + 1) ** 2).reshape(SIDE + 1, -1)
    elements = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], -1)
    return positions.reshape(-1, 2), elements.reshape(-1, 4)


def strain_matrices(corners: Array) -> Array:
    """B at each element's four Gauss points, times the root of that point's weight."""
    points = CORNERS / 3**0.5
    slopes = CORNERS.T * (1 + points[:, ::-1, None] * CORNERS.T[::-1]) / 4  # point, axis, node
    jacobians = pb.einsum("qin,enj->eqij", slopes, corners)
    gradients = pb.matmul(np.linalg.inv(jacobians), slopes)
    strains = np.zeros((len(corners), 4, 3, 8))
    strains[:, :, 0, 0::2] = strains[:, :, 2, 1::2] = gradients[:, :, 0]
    strains[:, :, 1, 1::2] = strains[:, :, 2, 0::2] = gradients[:, :, 1]
    return strains * np.sqrt(np.linalg.det(jacobians))[..., None, None]


def numpy_stiffness(strains: Array) -> Array:
    # One product for each element is faster than np.einsum, optimised or not.
    stresses = (ELASTICITY @ strains).reshape(-1, 12, 8)
    return strains.reshape(-1, 12, 8).mT @ stresses


def main() -> None:
    positions, elements = mesh()
    strains = strain_matrices(positions[elements])
    stiffness = run_both(
        f"Stiffness matrices of {len(elements):,} elements",
        lambda: numpy_stiffness(strains),
        lambda: pb.einsum("eqia,ij,eqjb->eab", strains, ELASTICITY, strains),
        repeats=5,
    )

    freedoms = (2 * elements[:, :, None] + [0, 1]).reshape(-1, 8)
    rows, columns = np.broadcast_arrays(freedoms[:, :, None], freedoms[:, None, :])
    assembled = scipy.sparse.coo_array((stiffness.ravel(), (rows.ravel(), columns.ravel()))).tocsr()
    # A uniform stretch loads no inner node, however distorted the mesh.
    forces = (assembled @ (positions * [1, 0]).ravel()).reshape(SIDE + 1, SIDE + 1, 2)
    worst = np.abs(forces[1:-1, 1:-1]).max() / np.abs(forces).max()
    print(f"  assembled {assembled.shape[0]:,} unknowns; patch test residual {worst:.1e}")
    if not worst < 1e-9:
        sys.exit("the patch test failed")


if __name__ == "__main__":
    main()
