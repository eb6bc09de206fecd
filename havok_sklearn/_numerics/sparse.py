"""Thresholded least squares on a compressed problem, and the threshold search."""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

import numpy as np

from .arrays import BoolArray, FloatArray

# Geier, Stender and Hoffmann (2023), section 2.3.5, search 100 values in four decades.
CANDIDATES = np.logspace(-4, 0, 100)
# A search lowers each by this factor, so that rounding doesn't decide on a coefficient
# that equals it, as 1 often does.
TIE = 1 - 1e-9

Block = tuple[FloatArray, FloatArray, FloatArray | None]


class ThresholdPath(TypedDict):
    """The candidates, and for each target and candidate the error and the density."""

    thresholds: FloatArray
    nmae: FloatArray
    density: FloatArray


class Compressed(NamedTuple):
    """A least-squares problem as its regressors' R factor and its `plain` solution.

    `blocks` yields the rows themselves, once, for a threshold search. If they are
    centred, `peaks` are the targets' largest magnitudes. Without those the columns are
    of like size, and the thresholds to try follow the targets' units. With `replay`,
    pysindy's rule is replayed and not called, which spares a search its overhead.
    """

    root: FloatArray
    plain: FloatArray
    blocks: Iterable[Block]
    peaks: FloatArray | None = None
    replay: bool = False


class SubsetSolver:
    """Refits a `plain` least-squares solution on subsets of the columns, each once.

    `root` is the regressors' R factor, which is all that the refit needs of them.
    """

    def __init__(self, root: FloatArray, plain: FloatArray) -> None:
        self.root = root
        self.target = root @ plain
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
            before = support
            support = np.abs(self.solve(support)) >= threshold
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
    thresholds: FloatArray,
    blocks: Iterable[Block],
    max_iter: int,
    peaks: FloatArray | None,
) -> ThresholdPath:
    """Return the nMAE and the share of non-zeros for each target and candidate.

    `blocks` yields regressors, targets and weights (or None), and is read once: each
    distinct model is evaluated a single time. `peaks` are the targets' largest
    magnitudes, where the blocks hold them centred.
    """
    fits = [
        np.unique(
            [solver.solve(solver.support(each, max_iter)) for each in TIE * thresholds],
            axis=0,
            return_inverse=True,
        )
        for solver in solvers
    ]
    shape = len(solvers), len(thresholds)
    totals, seen, mass = np.zeros(shape), np.zeros(len(solvers)), 0.0
    for regressors, targets, given in blocks:
        weights = np.ones(len(targets)) if given is None else given
        columns = np.ascontiguousarray(targets.T)
        seen = np.maximum(seen, np.abs(columns).max(axis=1))
        mass += weights.sum()
        for total, (coefs, choice), column in zip(totals, fits, columns, strict=True):
            errors = coefs @ regressors.T
            errors -= column
            total += (np.abs(errors, out=errors) @ weights)[choice.ravel()]

    peaks = seen if peaks is None else peaks
    density = [(coefs != 0).mean(axis=1)[choice] for coefs, choice in fits]
    return ThresholdPath(
        thresholds=thresholds,
        nmae=totals / (mass * np.where(peaks > 0, peaks, 1.0)[:, np.newaxis]),
        density=np.reshape(density, shape),
    )


def scaled_candidates(solvers: list[SubsetSolver]) -> FloatArray:
    """Return thresholds in the targets' own units, for columns of equal size.

    They end just below the coefficient that would make up a whole target.
    """
    whole = [
        np.hypot.reduce(solver.target, initial=0)
        / np.hypot.reduce(solver.root, initial=0).max()
        for solver in solvers
        if solver.target.any()
    ] or [1.0]
    return np.geomspace(
        CANDIDATES[0] * min(whole), max(whole), len(CANDIDATES), endpoint=False
    )
