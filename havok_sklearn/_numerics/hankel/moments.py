"""Second moments of a record's coordinates, gathered block by block."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import block_diag

from ..arrays import FloatArray


def lagged_moments(blocks: Iterable[FloatArray], width: int) -> FloatArray:
    """Return the Gram matrix of ``[1, z[t], z[t + 1]]`` over the blocks' steps."""
    gram = np.zeros((1 + 2 * width, 1 + 2 * width))
    # Every other step is two rows side by side, which takes no copy.
    for z in (block[first:] for block in blocks for first in (0, 1)):
        count = len(z) // 2
        steps = z[: 2 * count].reshape(count, 2 * width)
        gram[0] += np.append(count, np.ones(count) @ steps)
        gram[1:, 1:] += steps.T @ steps
    gram[:, 0] = gram[0]
    return gram


def change_basis(gram: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the lagged moments of ``z @ weights``, given those of z."""
    both = block_diag(1.0, weights, weights)
    return both.T @ gram @ both
