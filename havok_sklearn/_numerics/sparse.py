"""Thresholded least squares on a compressed problem, and the threshold search."""

from collections.abc import Iterable

import numpy as np

from .arrays import BoolArray, FloatArray

# The candidates of Geier, Stender and Hoffmann (2023), section 2.3.5.
CANDIDATES = np.logspace(-4, 0, 100)


class SubsetSolver:
    """Refits a `plain` least-squares solution on subsets of the columns, each once.

    `root` is the regressors' R factor, which is all that the refit needs of them.
    """

    def __init__(self, root: FloatArray, plain: FloatArray) -> None:
        self.root, self.target = root, root @ plain
        self._solved = {np.ones(len(plain), dtype=bool).tobytes(): plain}

    def solve(self, support: BoolArray) -> FloatArray:
        """Return the least-squares coefficients, zero outside `support`."""
        key = support.tobytes()
        if key not in self._solved:
            coef = np.zeros(len(support))
            coef[support] = least_squares(self.root[:, support], self.target)
            self._solved[key] = coef
        return self._solved[key]

    def support(self, threshold: float, max_iter: int) -> BoolArray:
        """Return the support that STLSQ would find.

        A search needs hundreds, most of them along the same few subsets, and a call to
        pysindy takes a millisecond or more.
        """
        support = np.ones(self.root.shape[1], dtype=bool)
        for _ in range(max_iter):
            before, support = support, np.abs(self.solve(support)) >= threshold
            if support.tobytes() == before.tobytes():
                break
        return support


def least_squares(matrix: FloatArray, targets: FloatArray) -> FloatArray:
    """Return a least-squares solution, whatever the sizes of the columns.

    Where the columns are dependent it is the one of least norm.
    """
    sizes = np.abs(matrix).max(axis=0, initial=0)
    sizes[sizes == 0] = 1
    coef, _, rank, _ = np.linalg.lstsq(matrix / sizes, targets, rcond=1e-14)
    coef = (coef.T / sizes).T
    if rank < len(sizes):
        null = np.linalg.svd(matrix / sizes)[2][rank:] / sizes
        null = np.linalg.qr(null.T)[0]
        coef = coef - null @ (null.T @ coef)
    return coef


def threshold_path(
    solvers: list[SubsetSolver],
    blocks: Iterable[tuple[FloatArray, FloatArray, FloatArray | None]],
    max_iter: int,
    peaks: FloatArray | None,
) -> tuple[FloatArray, FloatArray]:
    """Return the nMAE and the share of non-zeros for each target and candidate.

    `blocks` yields regressors, targets and weights (or None), and is read once: each
    distinct model is evaluated a single time. `peaks` are the targets' largest
    magnitudes, where the blocks hold them centred.
    """
    models, choices = [], []
    for solver in solvers:
        supports = [solver.support(threshold, max_iter) for threshold in CANDIDATES]
        distinct, choice = np.unique(supports, axis=0, return_inverse=True)
        models.append(np.array([solver.solve(support) for support in distinct]))
        choices.append(choice.ravel())

    totals = [np.zeros(len(coefs)) for coefs in models]
    seen, mass = np.zeros(len(solvers)), 0.0
    for regressors, targets, given in blocks:
        weights = np.ones(len(targets)) if given is None else given
        columns = np.ascontiguousarray(targets.T)
        seen = np.maximum(seen, np.abs(columns).max(axis=1))
        mass += weights.sum()
        for total, coefs, column in zip(totals, models, columns, strict=True):
            errors = coefs @ regressors.T
            errors -= column
            total += np.abs(errors, out=errors) @ weights

    peaks = seen if peaks is None else peaks
    errors = np.array([t[choice] for t, choice in zip(totals, choices, strict=True)])
    density = [(m != 0).mean(axis=1)[c] for m, c in zip(models, choices, strict=True)]
    shape, sizes = (len(solvers), len(CANDIDATES)), np.where(peaks > 0, peaks, 1.0)
    return errors.reshape(shape) / (mass * sizes[:, None]), np.reshape(density, shape)


def pareto_thresholds(errors: FloatArray, tolerance: float) -> FloatArray:
    """Return for each target the largest candidate within `tolerance`, or 0."""
    return np.max(np.where(errors < tolerance, CANDIDATES, 0.0), axis=1)
