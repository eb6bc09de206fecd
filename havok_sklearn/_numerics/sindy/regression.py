"""The one-step regression of the next states on the terms."""

from functools import cached_property

import numpy as np

from ..arrays import BoolArray, FloatArray, IntArray
from ..linalg import triangular_factor
from ..selection import EXACT
from ..sparse import SubsetSolver, least_squares
from .runs import BLOCK
from .terms import Terms

# Rounds of thresholding, as in ``SparseLinearRegressor``.
MAX_ITER = 20
# Directions of the terms that are weaker than this are rounding error.
_RESOLVED = 1e-10


class OneStepRegression:
    """The regression on some rows, as a small table with the same least squares.

    That is the R factor of the terms beside the next states. In it `terms` have an RMS
    of 1, so a coefficient is what its term adds to `states`. `sizes` undo that scaling.
    """

    def __init__(self, terms: Terms, record: FloatArray, rows: IntArray) -> None:
        states = terms.window.states
        blocks = (
            np.hstack([terms.values(record, part), record[part][:, states]])
            for part in np.array_split(rows, len(rows) // BLOCK + 1)
        )
        factor = triangular_factor(blocks, len(terms) + len(states)) / np.sqrt(
            len(rows)
        )
        sizes = np.linalg.norm(factor[:, : len(terms)], axis=0)
        self.sizes = np.where(sizes > 0, sizes, 1.0)
        self.terms = factor[:, : len(terms)] / self.sizes
        self.states, self.n_rows = factor[:, len(terms) :], len(rows)

    @cached_property
    def _solvers(self) -> list[SubsetSolver]:
        plain = least_squares(self.terms, self.states)
        return [SubsetSolver(self.terms, coef) for coef in plain.T]

    def support(self, threshold: float) -> BoolArray:
        """Return the terms that STLSQ would keep for each state."""
        return np.array([each.support(threshold, MAX_ITER) for each in self._solvers])

    def criterion(self, threshold: float) -> float:
        """Return Schwarz's information criterion of a `support`, for each row."""
        support = self.support(threshold)
        coef = np.array(list(map(SubsetSolver.solve, self._solvers, support)))
        variances = np.sum((self.states - self.terms @ coef.T) ** 2, axis=0) + EXACT**2
        penalty = support.sum() * np.log(self.n_rows) / self.n_rows
        return float(np.log(variances).sum() + penalty)

    def solve(self, support: BoolArray) -> FloatArray:
        """Return the least-squares coefficients, zero outside `support`."""
        coef = np.zeros(support.shape)
        for row, kept, state in zip(coef, support, self.states.T, strict=True):
            row[kept] = least_squares(self.terms[:, kept] * self.sizes[kept], state)
        return coef

    @cached_property
    def prediction_error(self) -> float:
        """The RMS error of one step that all the terms would have on other rows.

        This is generalised cross-validation, in the geometric mean over the states.
        """
        variances = np.sum(self.states[len(self.sizes) :] ** 2, axis=0) + EXACT**2
        inflation = self.n_rows / max(self.n_rows - len(self.sizes), 1)
        return float(np.exp(np.log(variances).mean() / 2) * inflation)

    def basis(self, support: BoolArray) -> FloatArray:
        """Return changes of the kept coefficients whose effects are orthonormal.

        Delayed terms are nearly collinear, and normal equations in the coefficients
        themselves would lose most of their digits.
        """
        parts = []
        for state, kept in enumerate(support):
            _, values, vectors = np.linalg.svd(self.terms[:, kept], full_matrices=False)
            directions = (vectors.T / values).T[values > _RESOLVED]
            parts.append(np.zeros((len(directions), *support.shape)))
            parts[-1][:, state, kept] = directions
        return np.concatenate(parts) / self.sizes
