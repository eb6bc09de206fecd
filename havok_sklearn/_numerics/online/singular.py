"""Plain least squares where regressors depend on each other: the minimum norm."""

import numpy as np
from scipy.linalg import qr_multiply, solve_triangular

from ..arrays import FloatArray
from .sizes import FLOOR, SPREAD
from .stream import Stream

# The norm is in the caller's units, as far as they lie within this factor of the
# largest. Beyond it, they would cost the fit its digits.
_UNITS = 1e5


def solve_singular(
    stream: Stream, factor: FloatArray, sizes: FloatArray, models: FloatArray
) -> None:
    """Fill `models` with the least-squares answers of minimum norm."""
    targets = slice(stream.first, stream.first + stream.n_targets)
    means = factor[-1] + factor[0] / factor[0, 0]
    for shorter, model in enumerate(models[::-1]):
        n = stream.first - shorter * stream.n_channels
        R = np.triu(factor[1:n, 1:n]) * (sizes[SPREAD, 1:n] > 0)
        slopes = _minimum_norm(R, factor[1:n, targets], sizes[FLOOR, 1:n])
        model[1:n, : slopes.shape[1]] = slopes
        model[0, : slopes.shape[1]] = means[targets] - means[1:n] @ slopes


def _minimum_norm(R: FloatArray, right: FloatArray, floors: FloatArray) -> FloatArray:
    """Return pinv(R) @ right, with the rank judged against each column's own floor."""
    scaled = np.zeros((len(R), right.shape[1]))
    projected, U, order = qr_multiply(R / floors, right.T, pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(U)) > 1)
    if rank == 0:
        return scaled
    kept, dependent = order[:rank], order[rank:]
    both = np.hstack([projected.T[:rank], U[:rank, rank:]])
    # Column k of T makes a dependent column of the kept ones.
    basic, T = np.hsplit(solve_triangular(U[:rank, :rank], both), [right.shape[1]])
    if len(dependent):
        unit = floors[kept].max()
        weights = 1 / np.maximum(np.minimum(floors, _UNITS * unit) / unit, 1 / _UNITS)
        moves = np.vstack([weights[kept, None] * T, np.diag(weights[dependent])])
        Q, S = np.linalg.qr(moves)
        gradient = Q[:rank].T @ (weights[kept, None] * basic)
        scaled[dependent] = solve_triangular(S, gradient)
    scaled[kept] = basic - T @ scaled[dependent]
    return scaled / floors[:, None]
