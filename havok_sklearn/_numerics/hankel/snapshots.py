"""The Gram matrix HHᵀ of a record that has more channels than rows.

The rows span no more directions than there are rows, so their products hold the whole
SVD: the method of snapshots (Sirovich 1987). Its cost is linear in the channels.
"""

import numpy as np
from scipy import linalg

from ..arrays import FloatArray
from .gram import lanczos
from .matrix import Hankel

# Up to this many rows a dense eigendecomposition is quicker than Lanczos.
_DENSE_ROWS = 512


class SnapshotGram:
    """HHᵀ, and from it the leading eigenpairs of HᵀH."""

    def __init__(self, hankel: Hankel) -> None:
        self.hankel = hankel
        parts = list(hankel.blocks())
        samples = parts[0] if len(parts) == 1 else np.vstack(parts)
        products = samples @ samples.T
        # The oldest sample of each window: a block ends with span - 1 that start none.
        self._counts = [len(x) - hankel.span + 1 for x in parts]
        blocks = np.repeat(range(len(parts)), self._counts)
        oldest = np.arange(hankel.n_rows) + blocks * (hankel.span - 1)
        gram = np.zeros((hankel.n_rows, hankel.n_rows))
        for age in range(0, hankel.span, hankel.lag):
            gram += products[np.ix_(oldest + age, oldest + age)]
        # The size of the terms that cancel, which sets the rounding error.
        self.magnitude = float(np.trace(gram))
        if hankel.center:
            gram -= gram.mean(axis=0)
            gram -= gram.mean(axis=1, keepdims=True)
        self.trace = float(np.trace(gram))
        self._gram = gram

    def matrix(self) -> FloatArray:
        """Return HHᵀ, which has the eigenvalues of HᵀH."""
        return self._gram

    def eigenpairs(self, count: int) -> tuple[FloatArray, FloatArray]:
        """Return `count` eigenvalues, falling, and the vectors of HᵀH as rows."""
        n = len(self._gram)
        if n > _DENSE_ROWS + 4 * count and self.trace > 0:
            values, left = lanczos(self._gram.dot, n, count, self.magnitude)
        else:
            values, left = linalg.eigh(
                self._gram, subset_by_index=(max(n - count, 0), n - 1)
            )
        vectors = self.hankel.transposed(
            np.split(left[:, ::-1], np.cumsum(self._counts)[:-1])
        ).T
        vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, np.newaxis] + 1e-300
        return np.maximum(values[::-1], 0), vectors
