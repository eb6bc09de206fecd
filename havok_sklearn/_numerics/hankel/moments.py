"""Second moments of a record's coordinates, gathered block by block."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from ..arrays import FloatArray
from .matrix import Hankel


def lagged_moments(
    hankel: Hankel, coordinates: Callable[[FloatArray], FloatArray], width: int
) -> FloatArray:
    """Return the Gram matrix of ``[1, z[t], z[t + 1]]`` over the record's steps.

    `coordinates` gives the `width` columns of z for a block.
    """
    return sum(
        hankel.each_block(lambda x: _of_block(coordinates(x)), overlap=1),
        np.zeros((1 + 2 * width, 1 + 2 * width)),
    )


def _of_block(block: FloatArray) -> FloatArray:
    z, width = np.ascontiguousarray(block), block.shape[1]
    gram = np.zeros((1 + 2 * width, 1 + 2 * width))
    # Every other step is two rows side by side, which takes no copy.
    for first, count in enumerate([len(z) // 2, (len(z) - 1) // 2]):
        steps = z[first : first + 2 * count].reshape(count, 2 * width)
        gram[0] += np.append(count, np.ones(count) @ steps)
        gram[1:, 1:] += steps.T @ steps
    gram[:, 0] = gram[0]
    return gram


def change_basis(gram: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the lagged moments of ``z @ weights``, given those of z."""
    both = block_diag(1.0, weights, weights)
    return both.T @ gram @ both
