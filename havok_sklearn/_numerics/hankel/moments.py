"""Second moments of a record's coordinates, gathered block by block."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import block_diag

from ..arrays import FloatArray


def lagged_moments(blocks: Iterable[FloatArray], width: int) -> FloatArray:
    """Return the Gram matrix of ``[1, z[t], z[t + 1]]`` over the steps within blocks.

    The two ends of a step share all rows but the first and the last, so one product
    gives the moments of both.
    """
    gram = np.zeros((1 + 2 * width, 1 + 2 * width))
    now, then = slice(1, 1 + width), slice(1 + width, None)
    ends = []
    for z in blocks:
        gram[0, 0] += len(z) - 1
        gram[0, now] += np.ones(len(z) - 1) @ z[:-1]
        squares, products = _products(z)
        gram[now, now] += squares
        gram[now, then] += products
        ends.append(z[[0, -1]])
    first, last = np.reshape(ends, (len(ends), 2, width)).swapaxes(0, 1)
    gram[0, then] = gram[0, now] + (last - first).sum(axis=0)
    gram[then, then] = gram[now, now] + last.T @ last - first.T @ first
    gram[1:, 0], gram[then, now] = gram[0, 1:], gram[now, then].T
    return gram


def _products(z: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the products of the rows but the last with themselves and the next."""
    n_pairs, width = (len(z) - 1) // 2, z.shape[1]
    if n_pairs < 1024 or not z.flags.c_contiguous:
        return z[:-1].T @ z[:-1], z[:-1].T @ z[1:]
    # BLAS is slow on so few columns, and faster on two rows side by side.
    pairs = z[: 2 * n_pairs].reshape(n_pairs, 2 * width)
    both = pairs.T @ pairs
    rest = z[2 * n_pairs : -1]
    squares = both[:width, :width] + both[width:, width:] + rest.T @ rest
    products = both[:width, width:] + z[1:-1:2].T @ z[2::2]
    return squares, products + rest.T @ z[2 * n_pairs + 1 :]


def change_basis(gram: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the lagged moments of ``z @ weights``, given those of z."""
    both = block_diag(1.0, weights, weights)
    return both.T @ gram @ both
