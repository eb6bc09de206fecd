"""HAVOK as Geier, Stender and Hoffmann (2023) describe it, in plain NumPy.

The library leaves out coordinates that are rounding error, and several of the paper's
claims are about just those. So the studies run on this instead.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.integrate import cumulative_trapezoid
from scipy.signal import lsim

from havok_sklearn._numerics.arrays import ComplexArray, FloatArray

# The thresholds that the paper reports lie on this grid, not on the one that it states.
THRESHOLDS = np.logspace(-3, 1, 100)
TOLERANCE = 3.5e-3
# The flat part of the singular values lies below 4 times the machine's precision.
_ROUNDING = 16 * np.finfo(float).eps
# Coordinates kept; no study needs more.
_MOST = 20


@dataclass(frozen=True)
class Model:
    """The equations of `V`'s columns: one row each, over ``[1, v]``."""

    V: FloatArray
    dt: float
    coef: FloatArray
    thresholds: FloatArray

    @property
    def A(self) -> FloatArray:
        """The state matrix."""
        return self.coef[:-1, 1:-1]

    @property
    def B(self) -> FloatArray:
        """The input matrix: bias and forcing."""
        return self.coef[:-1, [0, -1]]

    @cached_property
    def eigenvalues(self) -> ComplexArray:
        """The eigenvalues of A."""
        return np.linalg.eigvals(self.A).astype(complex)

    def first_state(self, *, forced: bool = True) -> FloatArray:
        """Simulate eq. 15 with the record's own forcing or none, and return y₁."""
        inputs = np.c_[np.ones(len(self.V)), forced * self.V[:, -1]]
        system = self.A, self.B, np.eye(1, len(self.A)), np.zeros((1, 2))
        time = self.dt * np.arange(len(inputs))
        return lsim(system, inputs, time, self.V[0, :-1])[1]


class Embedding:
    """The SVD of a record's Hankel matrix with `q` rows, eqs. 4 to 6."""

    def __init__(self, x: FloatArray, dt: float, q: int) -> None:
        self.x = x
        self.dt = dt
        V, self.values, modes = np.linalg.svd(sliding_window_view(x, q), False)
        # The signs are arbitrary; these make the pictures comparable.
        signs = np.where(modes[:_MOST, -1] < 0, -1, 1)
        self.V = V[:, :_MOST] * signs
        self.modes = modes[:_MOST] * signs[:, np.newaxis]

    @property
    def elbow(self) -> int:
        """The rank at the kink: up to the first singular value that is rounding."""
        return int(np.sum(self.values > _ROUNDING * self.values[0])) + 1

    def derivatives(self, rank: int) -> FloatArray:
        """Return fourth-order central differences of the coordinates, eq. 8."""
        V = self.V[:, :rank]
        return (V[:-4] - 8 * V[1:-3] + 8 * V[3:-1] - V[4:]) / (12 * self.dt)

    def derivative_error(self, rank: int) -> float:
        """Return the largest nMAE of an integrated derivative, as in section 4.2.1."""
        V = self.V[2:-2, :rank]
        again = V[0] + cumulative_trapezoid(
            self.derivatives(rank), dx=self.dt, axis=0, initial=0
        )
        return max(map(nmae, V.T, again.T))

    def fit(self, rank: int, *, sparse: bool = False) -> Model:
        """Regress the derivatives on ``[1, v]``, eqs. 9 to 14."""
        library = np.c_[np.ones(len(self.V) - 4), self.V[2:-2, :rank]]
        rates = self.derivatives(rank)
        basis, root = np.linalg.qr(library)
        coef = np.linalg.lstsq(root, basis.T @ rates)[0].T
        thresholds = np.zeros(rank)
        for j, rate in enumerate(rates.T if sparse else []):
            errors: dict[bytes, float] = {}
            target = basis.T @ rate
            for threshold in THRESHOLDS[::-1]:
                terms = _thresholded(root, target, threshold)
                if (key := terms.tobytes()) not in errors:
                    errors[key] = nmae(rate, library @ terms)
                if errors[key] < TOLERANCE:
                    coef[j] = terms
                    thresholds[j] = threshold
                    break
        return Model(self.V[:, :rank], self.dt, coef, thresholds)


def nmae(truth: FloatArray, estimate: FloatArray) -> float:
    """Return the normalised mean absolute error, eq. 3."""
    return float(np.abs(truth - estimate).mean() / np.abs(truth).max())


def _thresholded(library: FloatArray, rate: FloatArray, threshold: float) -> FloatArray:
    """Return the result of sequentially thresholded least squares."""
    kept = np.ones(library.shape[1], dtype=bool)
    while True:
        terms = np.zeros(len(kept))
        terms[kept] = np.linalg.lstsq(library[:, kept], rate)[0]
        large = np.abs(terms) >= threshold
        if np.array_equal(large, kept):
            return terms
        kept = large
