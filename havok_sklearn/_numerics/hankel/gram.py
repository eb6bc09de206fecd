"""The Gram matrix HᵀH of a Hankel matrix, from one correlation.

Moving one step down a diagonal of HᵀH adds the product of the samples that enter at
the end of the record and removes that of the samples that leave at its start. So its
first block row and the record's edges determine it, whatever the record's length.
"""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, eigsh

from ..arrays import FloatArray
from .matrix import Hankel
from .products import transposed_product

# Up to this width HᵀH may be formed in full.
MAX_DENSE_WIDTH = 4096


def lanczos(
    apply: Callable[[FloatArray], FloatArray], size: int, count: int, magnitude: float
) -> tuple[FloatArray, FloatArray]:
    """Return the `count` largest eigenpairs of a symmetric operator, rising."""
    # Lanczos judges each eigenvalue relative to itself; the shift lets those that are
    # only rounding error pass at once.
    shift = 1e-7 * magnitude
    operator = LinearOperator(
        (size, size), lambda v: apply(v) + shift * v, dtype=np.float64
    )
    start = np.random.default_rng(0).standard_normal(size)
    values, vectors = eigsh(operator, count, which="LA", v0=start, tol=1e-8)
    return values - shift, vectors


class LagGram:
    """HᵀH as a matrix or as an operator, and its leading eigenpairs."""

    def __init__(self, hankel: Hankel) -> None:
        self.hankel = hankel
        q, c = hankel.n_delays, hankel.n_channels
        # The first block column: the windows times their own oldest samples.
        products = (
            transposed_product(x, x[: len(x) - hankel.span + 1], q, hankel.lag)
            for x in hankel.blocks()
        )
        self.column = reduce(np.add, products).reshape(q, c, c)
        heads, tails = hankel.edges
        self.edges = np.concatenate([tails, heads])
        self.signs = np.repeat([1.0, -1.0], len(heads))

        changes = (self.edges**2).sum(axis=2).T @ self.signs
        diagonal = np.cumsum(np.append(np.trace(self.column[0]), changes))
        self.trace = float(diagonal.sum() - hankel.n_rows * hankel.mean @ hankel.mean)
        # The size of the terms that cancel, which sets the rounding error.
        self.magnitude = q * float(diagonal[0] + np.sum(tails**2))

    def matrix(self) -> FloatArray:
        """Return HᵀH in full."""
        hankel = self.hankel
        c, width = hankel.n_channels, hankel.width
        edges = self.edges.reshape(len(self.edges), width - c)
        gram = np.empty((width, width))
        gram[:, :c] = self.column.reshape(width, c)
        gram[:c, c:] = gram[c:, :c].T
        gram[c:, c:] = (edges.T * self.signs) @ edges
        for row in range(c, width, c):
            gram[row : row + c, c:] += gram[row - c : row, :-c]
        gram -= np.outer(hankel.n_rows * hankel.mean, hankel.mean)
        return gram

    def eigenpairs(self, count: int) -> tuple[FloatArray, FloatArray]:
        """Return `count` eigenvalues, falling, and their vectors as rows."""
        width = self.hankel.width
        if count == width:
            values, vectors = np.linalg.eigh(self.matrix())
        elif self.trace <= 0:
            values, vectors = np.zeros(count), np.eye(width, count)
        else:
            # With many gaps or channels, the transforms outweigh the matrix itself.
            crowded = 32 * len(self.edges) > width or self.hankel.n_delays < 8
            dense = crowded and width <= MAX_DENSE_WIDTH
            apply = self.matrix().dot if dense else self._apply
            values, vectors = lanczos(apply, width, count, self.magnitude)
        return np.maximum(values[::-1], 0), vectors.T[::-1]

    @cached_property
    def _spectra(self) -> tuple[int, FloatArray, FloatArray]:
        q = self.hankel.n_delays
        size = fft.next_fast_len(2 * q, real=True)
        circulant = np.zeros((size, *self.column.shape[1:]))
        circulant[:q] = self.column
        circulant[size - q + 1 :] = self.column[:0:-1].swapaxes(1, 2)
        delayed = np.pad(self.edges.swapaxes(1, 2), [(0, 0), (0, 0), (1, 0)])
        return size, fft.rfft(circulant.transpose(1, 2, 0)), fft.rfft(delayed, size)

    def _apply(self, vector: FloatArray) -> FloatArray:
        """Return ``HᵀH @ vector``: a block Toeplitz product, corrected at the edges."""
        hankel = self.hankel
        q = hankel.n_delays
        size, toeplitz, edges = self._spectra
        spectrum = fft.rfft(vector.reshape(q, -1).T, size)
        overlaps = fft.irfft((edges.conj() * spectrum).sum(axis=1), size)[:, :q]
        weights = fft.rfft(overlaps * self.signs[:, np.newaxis], size)
        total = (toeplitz * spectrum).sum(axis=1)
        total += (edges * weights[:, np.newaxis]).sum(axis=0)
        product = fft.irfft(total, size)[:, :q].T.ravel()
        return product - hankel.n_rows * (hankel.mean @ vector) * hankel.mean
