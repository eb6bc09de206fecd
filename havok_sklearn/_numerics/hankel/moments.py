"""Second moments of a record's coordinates, gathered block by block."""

from collections.abc import Iterable

import numpy as np

from ..arrays import FloatArray


def lagged_moments(blocks: Iterable[FloatArray], width: int) -> FloatArray:
    """Return the Gram matrix of ``[1, z[t], z[t + 1]]`` over the steps within blocks.

    The two ends of a step share all rows but the first and the last, so one product
    gives the moments of both.
    """
    gram = np.zeros((1 + 2 * width, 1 + 2 * width))
    now, then = slice(1, 1 + width), slice(1 + width, None)
    firsts, lasts = [], []
    for z in blocks:
        before = z[:-1]
        gram[0, 0] += len(before)
        gram[0, now] += np.ones(len(before)) @ before
        squares, products = _products(z)
        gram[now, now] += squares
        gram[now, then] += products
        firsts.append(z[0].copy())
        lasts.append(z[-1].copy())
    first, last = (np.reshape(rows, (len(rows), width)) for rows in (firsts, lasts))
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
    n, k = weights.shape
    both = np.zeros((1 + 2 * n, 1 + 2 * k))
    both[0, 0] = 1
    both[1 : 1 + n, 1 : 1 + k] = both[1 + n :, 1 + k :] = weights
    return both.T @ gram @ both


def paired_moments(blocks: Iterable[tuple[FloatArray, FloatArray]]) -> FloatArray:
    """Return the Gram matrix of ``[1, left]`` with ``[1, left, right]``."""
    totals: list = [0.0] * 5
    for left, right in blocks:
        ones = np.ones((1, len(left)))
        parts = [len(left), ones @ left, ones @ right, left.T @ left, left.T @ right]
        totals = [total + part for total, part in zip(totals, parts, strict=True)]
    count, lefts, rights, gram, cross = totals
    return np.block([[count, lefts, rights], [lefts.T, gram, cross]])
