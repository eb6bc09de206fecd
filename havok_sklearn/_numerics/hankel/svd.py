"""The leading singular triplets of a Hankel matrix, as accurate as a dense SVD.

The eigenvectors of HᵀH come almost for free, but squaring loses every singular value
below about 1e-5 of the largest, and the modes of finely sampled records lie far below
that. There, the SVD of a few hundred rows gives a basis in which the columns of H are
nearly orthogonal, so that their Gram matrix loses nothing. A random probe measures
what that basis missed, and subspace steps follow only if it matters.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ..arrays import FloatArray
from ..linalg import gram_root, orient, require_memory
from ..memo import remembered
from .gram import MAX_DENSE_WIDTH, LagGram
from .matrix import Hankel
from .moments import change_basis, lagged_moments
from .snapshots import SnapshotGram

# Eigenvalues of HᵀH above this share of its magnitude have six good digits.
_RESOLVED = 1e-10
# Values past the last one asked for, to see whether the spectrum levels off there.
LOOK_AHEAD = 3
# Up to this width a full eigendecomposition is quicker than Lanczos.
_EIGH_WIDTH = 256
_SAMPLE_SIZE = 40_000
_MAX_STEPS = 4
# Singular values that show the shape of a spectrum, the look-ahead included.
OVERVIEW = 64


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Leading singular values and right singular vectors (rows) of a matrix.

    `rest` is the mean square of the values that are not listed, `size` the number of
    all values, and `aspect` the matrix's short side over its long side. `moments` are
    the lagged moments of ``H @ vectors.T``, where a pass over H gave them for free.
    """

    values: FloatArray
    vectors: FloatArray
    rest: float
    size: int
    aspect: float
    moments: FloatArray | None = None

    @property
    def energy(self) -> float:
        """The sum of all squared singular values."""
        return float(self.values @ self.values) + self.rest * self.n_unlisted

    @property
    def n_unlisted(self) -> int:
        """How many values `rest` stands for."""
        return self.size - len(self.values)

    def leading(self, count: int) -> "Spectrum":
        """Return the spectrum with only `count` values listed."""
        if count >= len(self.values):
            return self
        tail = self.values[count:] @ self.values[count:] + self.rest * self.n_unlisted
        rest = float(tail) / (self.size - count)
        values, vectors = self.values[:count], self.vectors[:count]
        return Spectrum(values, vectors, rest, self.size, self.aspect)


def dense_spectrum(matrix: FloatArray, n_rows: int, size: int) -> Spectrum:
    """Return `size` triplets of a matrix with `n_rows`, given it or its R factor."""
    width = matrix.shape[1]
    if len(matrix) > width:
        matrix = np.asarray(np.linalg.qr(matrix, mode="r"))
    _, values, vectors = linalg.svd(matrix, full_matrices=False, check_finite=False)
    aspect = min(n_rows, width) / max(n_rows, width)
    return Spectrum(values[:size], orient(vectors[:size]), 0.0, size, aspect)


class HankelSVD:
    """Computes as much of the SVD as is asked for, and remembers it.

    The answer to one question never depends on the questions before it, so a search
    that shares this object gets the models that separate fits would.
    """

    def __init__(self, hankel: Hankel) -> None:
        self.hankel = hankel
        side = hankel.n_rows**2 if hankel.is_wide else hankel.width * hankel.n_channels
        require_memory(
            5 * side,  # the Gram matrix and its working copies
            f"n_delays={hankel.n_delays} with {hankel.n_channels} channels and this "
            "many rows needs",
            "Use fewer delays, or reduce the channels with SVDProjector first.",
        )
        self.gram = SnapshotGram(hankel) if hankel.is_wide else LagGram(hankel)

    def leading(self, count: int) -> Spectrum:
        """Return at least `count` accurate triplets, and a few more."""
        size = self.hankel.max_rank
        wanted = min(count + LOOK_AHEAD, size)
        spectrum = self.resolved(wanted)
        if len(spectrum.values) >= wanted:
            return spectrum
        return self._refined(min(wanted + wanted % 2, size))

    def resolved(self, count: int) -> Spectrum:
        """Return what HᵀH can tell of the first `count` triplets or more."""
        count = max(16, 1 << (count - 1).bit_length())
        # Each eigenvector of a wide record costs a pass over it.
        if not self.hankel.is_wide and self.hankel.width <= max(_EIGH_WIDTH, 4 * count):
            count = self.hankel.width
        return self._of_gram(count)

    @remembered
    def _of_gram(self, count: int) -> Spectrum:
        squares, vectors = self.gram.eigenpairs(count)
        size = self.hankel.max_rank
        kept = min(int(np.sum(squares > _RESOLVED * self.gram.magnitude)), size)
        rest = max(self.gram.trace - squares[:kept].sum(), 0) / max(size - kept, 1)
        return self._spectrum(np.sqrt(squares[:kept]), vectors[:kept], rest)

    def median(self) -> float:
        """Return the median of all singular values."""
        hankel = self.hankel
        if hankel.width > MAX_DENSE_WIDTH:
            # Past the leading values of so wide a matrix, the typical one will do.
            return float(np.sqrt(self.leading(OVERVIEW - LOOK_AHEAD).rest))
        squares = linalg.eigvalsh(self.gram.matrix())[::-1][: hankel.max_rank]
        if np.median(squares) > 1e-3 * _RESOLVED * self.gram.magnitude:
            return float(np.sqrt(np.median(squares)))
        rows = hankel.rows(hankel.spread(max(4 * hankel.width, 2000)))
        values = linalg.svdvals(rows)[: hankel.max_rank]
        return float(np.median(values) * np.sqrt(hankel.n_rows / len(rows)))

    def _spectrum(
        self, values: FloatArray, vectors: FloatArray, rest: float
    ) -> Spectrum:
        shape = self.hankel.n_rows, self.hankel.width
        aspect = min(shape) / max(shape)
        return Spectrum(values, orient(vectors), rest, self.hankel.max_rank, aspect)

    @remembered
    def _refined(self, count: int) -> Spectrum:
        hankel = self.hankel
        n_sampled = max(6 * count, _SAMPLE_SIZE // hankel.width)
        if hankel.is_wide:
            basis = np.linalg.qr(self.gram.eigenpairs(count)[1].T)[0]
        elif hankel.n_rows <= 2 * n_sampled:
            rows = hankel.rows(np.arange(hankel.n_rows))
            return dense_spectrum(rows, hankel.n_rows, hankel.max_rank)
        else:
            # Transients crowd into the start of a record, so sample that densely too.
            early = np.geomspace(1, hankel.n_rows - 1, count).astype(np.intp)
            sample = hankel.rows(np.union1d(hankel.spread(n_sampled), early))
            basis = dense_spectrum(sample, len(sample), count).vectors.T

        needed = max(count - LOOK_AHEAD, 1)
        previous: FloatArray = np.zeros(count)
        for step in range(_MAX_STEPS):
            spectrum = self._rayleigh_ritz(basis)
            values, rest = spectrum.values, spectrum.rest
            rounding = 2e-15 * values[0]
            missed = np.sqrt(rest * (hankel.width - count))
            close = missed <= max(0.02 * values[needed - 1], 5 * rounding)
            # Values within the noise floor settle slowly, and mean nothing.
            distinct = values > 3 * np.sqrt(rest)
            moved = np.abs(values - previous) > 1e-5 * values + rounding
            if close or not moved[distinct][:needed].any() or step == _MAX_STEPS - 1:
                break
            previous = values
            weights = spectrum.vectors.T / np.maximum(values, rounding)
            products = map(hankel.filter(weights), hankel.blocks())
            basis = np.linalg.qr(hankel.transposed(products))[0]
        return spectrum

    def _rayleigh_ritz(self, basis: FloatArray) -> Spectrum:
        """Return the SVD of H within `basis`, and H's mean square outside it."""
        hankel, (width, count) = self.hankel, basis.shape
        if count < width:
            probe = np.random.default_rng(0).standard_normal(width)
            basis = np.linalg.qr(np.column_stack([basis, probe]))[0]
        k = basis.shape[1]
        moments = lagged_moments(hankel, hankel.filter(basis), k)
        # No step starts at the last window of a segment.
        ends = hankel.rows(np.cumsum(hankel.counts) - 1) @ basis
        gram = moments[1 : 1 + k, 1 : 1 + k] + ends.T @ ends
        _, values, rotation = np.linalg.svd(gram_root(gram)[:, :count])
        rest = float(gram[-1, -1]) if count < width else 0.0
        vectors = rotation @ basis[:, :count].T
        spectrum = self._spectrum(values, vectors, rest)
        signs = np.sign(np.sum(vectors * spectrum.vectors, axis=1))
        weights = np.pad(rotation.T * signs, [(0, k - count), (0, 0)])
        return replace(spectrum, moments=change_basis(moments, weights))
