"""Sparse linear regression by sequentially thresholded least squares."""

import copy
from functools import cache
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from sklearn import config_context
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ._core.filters import kept_filters
from ._core.params import (
    Threshold,
    check_flag,
    check_integer,
    check_number,
    check_threshold,
    refuse,
)
from ._core.warn import warn
from ._engine.base import Estimator, all_or_nothing, check_columns
from ._engine.scoring import check_same_columns, check_sample_weight, r2, scored_rows
from ._input import read_record, read_table, read_target, to_float
from ._numerics.arrays import BoolArray, FloatArray
from ._numerics.linalg import power_of_two, triangular_factor
from ._numerics.sparse import (
    CANDIDATES,
    TIE,
    Compressed,
    SubsetSolver,
    least_squares,
    scaled_candidates,
    threshold_path,
)

DEFAULT_TOLERANCE = 1e-4
_BLOCK = 4096


class SparseLinearRegressor(MultiOutputMixin, RegressorMixin, Estimator):
    """Least squares that drops small coefficients, as SINDy does.

    Where a coefficient is below the threshold, pysindy's ``STLSQ`` picks the target's
    terms from the R factor of the problem, and least squares then refits them at full
    precision. A threshold of 0 is plain least squares.

    Parameters
    ----------
    threshold : float, array-like of shape (n_targets,) or "auto", default=0.0
        Coefficients smaller than this are dropped. "auto" tries 100 values from 1e-4
        to 1 for each target, and takes the largest whose nMAE stays below `tolerance`,
        or 0 if none does.
    alpha : float, default=0.0
        A ridge penalty, as in :class:`~sklearn.linear_model.Ridge`.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is neither thresholded nor penalised.
    tolerance : float, default=1e-4
        The nMAE that ``threshold="auto"`` accepts.
    max_iter : int, default=20
        The most rounds of thresholding and refitting.
    optimizer : pysindy optimizer, optional
        Takes the place of STLSQ, and of `threshold`, `tolerance` and `max_iter`. A copy
        is fitted to the centred and weighted rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.
    threshold_ : ndarray of shape (n_targets,)
        The threshold of each target.
    threshold_path_ : dict of ndarray
        With ``threshold="auto"``: the candidates as "thresholds", and for each target
        and candidate the "nmae" and the share of non-zero coefficients, "density".
    optimizer_ : pysindy optimizer
        The fitted copy of `optimizer`, if there is one.
    n_iter_ : int
        The rounds that the slowest target took.
    n_features_in_ : int
        Columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    References
    ----------
    Brunton, Proctor and Kutz (2016), "Discovering governing equations from data by
    sparse identification of nonlinear dynamical systems", PNAS 113, 3932.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import SparseLinearRegressor
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> y = X @ [2.0, 0.01, -1.0]
    >>> SparseLinearRegressor(threshold=0.1).fit(X, y).coef_.round(2)
    array([ 2.,  0., -1.])
    """

    coef_: FloatArray
    intercept_: Any

    def __init__(
        self,
        threshold: Threshold = 0.0,
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        tolerance: float = DEFAULT_TOLERANCE,
        max_iter: int = 20,
        optimizer: Any = None,
    ) -> None:
        self.threshold = threshold
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tolerance = tolerance
        self.max_iter = max_iter
        self.optimizer = optimizer

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows that have no NaN in X or y.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The regressors.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        self
            The fitted regressor.
        """
        if isinstance(X, Compressed):
            return self._solve(X)
        alpha = check_number("alpha", self.alpha)
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        table = read_table(X)
        targets, weights, rows, flat = _read_targets(table, y, sample_weight)
        check_columns(self, X, table, reset=True)

        n = table.shape[1]
        both = np.hstack([table, targets])[slice(None) if rows.all() else rows]
        weights = np.ones(len(both)) if weights is None else weights[rows]
        mean = np.zeros(both.shape[1])
        # The second round recovers what a large offset cost the first.
        for _ in range(2 * fit_intercept):
            shift = weights @ both / weights.sum()
            both -= shift
            mean += shift
        parts = [slice(start, start + _BLOCK) for start in range(0, len(both), _BLOCK)]
        weighted = chain(
            [np.sqrt(alpha) * np.eye(n, both.shape[1])] if alpha else [],
            (both[part] * np.sqrt(weights[part, np.newaxis]) for part in parts),
        )

        if self.optimizer is None:
            root = triangular_factor(weighted, both.shape[1])[:n]
            plain = least_squares(root[:, :n], root[:, n:]).T
            peaks = np.abs(targets[rows]).max(axis=0)
            blocks = ((both[part, :n], both[part, n:], weights[part]) for part in parts)
            self._solve(Compressed(root[:, :n], plain, blocks, peaks))
        else:
            self._optimize(*np.hsplit(np.vstack(list(weighted)), [n]))
        self.intercept_ = mean[n:] - self.coef_ @ mean[:n]
        if flat:
            self.coef_ = self.coef_[0]
            self.intercept_ = float(self.intercept_[0])
        return self

    def predict(self, X: Any) -> FloatArray:
        """Return the estimate for each row; a row with NaN gives NaN.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The regressors.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The estimates.
        """
        check_is_fitted(self)
        table = read_table(X)
        check_columns(self, X, table, reset=False)
        return table @ self.coef_.T + self.intercept_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the rows that have no NaN in X or y.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The regressors.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        float
            R², averaged over the targets, and no lower than -1e12.
        """
        estimate = self.predict(X)
        targets, weights, rows, _ = _read_targets(to_float(X, "X"), y, sample_weight)
        estimate = estimate.reshape(len(estimate), -1)
        check_same_columns(targets, estimate)
        return r2(
            targets[rows], estimate[rows], None if weights is None else weights[rows]
        )

    def _optimize(self, table: FloatArray, targets: FloatArray) -> None:
        """Fit a copy of the given pysindy optimizer."""
        if not hasattr(self.optimizer, "fit") or isinstance(self.optimizer, type):
            refuse("optimizer", self.optimizer, "a pysindy optimizer", "None")
        if np.any(check_threshold(self.threshold) != 0):
            raise ValueError(
                f"threshold={self.threshold!r} belongs to the default STLSQ, and has "
                "no effect on an optimizer. Set the optimizer's own instead."
            )
        self.optimizer_ = copy.deepcopy(self.optimizer)
        with kept_filters():
            self.optimizer_.fit(table, targets)
        self.coef_ = np.array(self.optimizer_.coef_, ndmin=2)
        self.threshold_ = np.zeros(len(self.coef_))
        self.n_iter_ = max(getattr(self.optimizer_, "iters", 1), 1)

    def _solve(self, problem: Compressed) -> Self:
        """Threshold the plain solution of a problem."""
        root, plain, blocks, peaks, replay = problem
        threshold = check_threshold(self.threshold)
        tolerance = check_number("tolerance", self.tolerance, exclude_minimum=True)
        max_iter = check_integer("max_iter", self.max_iter)
        solvers = [SubsetSolver(root, coef) for coef in plain]
        lowered = TIE if isinstance(threshold, str) else 1.0
        if isinstance(threshold, str):
            grid = scaled_candidates(solvers) if peaks is None else CANDIDATES.copy()
            self.threshold_path_ = threshold_path(
                solvers, grid, blocks, max_iter, peaks
            )
            within = self.threshold_path_["nmae"] < tolerance
            threshold = np.max(np.where(within, grid, 0.0), axis=1)
        elif isinstance(threshold, np.ndarray) and len(threshold) != len(plain):
            raise ValueError(
                f"threshold has {len(threshold)} values, but there are {len(plain)} "
                f"equations: got {self.threshold!r}."
            )

        self.threshold_ = np.zeros(len(plain)) + threshold
        self.coef_ = plain.copy()
        self.n_iter_ = 1
        for coef, solver, limit in zip(
            self.coef_, solvers, lowered * self.threshold_, strict=True
        ):
            if (np.abs(coef) >= limit).all():
                continue
            support = solver.support(limit, max_iter)
            if (support != solver.support(limit, max_iter - 1)).any():
                self.n_iter_ = max_iter
                warn(
                    f"The terms still change after max_iter={max_iter} round(s) of "
                    f"thresholding at {limit:g}. Raise max_iter.",
                    ConvergenceWarning,
                )
            elif not replay:
                support, rounds = _stlsq(root, solver.target, limit, max_iter + 1)
                self.n_iter_ = max(self.n_iter_, rounds)
            coef[:] = solver.solve(support)
        self.n_features_in_ = root.shape[1]
        self.intercept_ = np.zeros(len(plain))
        return self


def _read_targets(
    table: FloatArray, y: Any, sample_weight: Any
) -> tuple[FloatArray, FloatArray | None, BoolArray, bool]:
    """Return 2-D targets, weights, the rows that count, and whether y was 1-D."""
    if y is None:
        raise ValueError(
            "SparseLinearRegressor requires y to be passed, but the target y is None."
        )
    record = read_record(table)
    target = read_target(y, record, timed=False)
    weights = check_sample_weight(sample_weight, len(table))
    targets = target.stacked()
    counted = (
        targets if weights is None else np.where(weights[:, None], targets, np.nan)
    )
    return targets, weights, scored_rows(record, counted), target.layout["flat"]


def _stlsq(
    root: FloatArray, target: FloatArray, threshold: float, max_iter: int
) -> tuple[BoolArray, int]:
    """Return the support that pysindy finds, and its rounds."""
    # pysindy has absolute cut-offs, so both the columns and the threshold go near 1.
    size = power_of_two(np.abs(root).max())
    unit = power_of_two(threshold)
    # A term of its own that always survives keeps pysindy from warning of an empty
    # support; silencing that warning instead would not be safe among threads.
    regressors = block_diag(root / size, 1.0)
    with (
        kept_filters(),
        config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        # pysindy's last refit drops weak directions, and its ridge deletes true terms.
        optimizer = _optimizer_class()(
            threshold=threshold / unit, alpha=0.0, max_iter=max_iter, unbias=False
        )
        optimizer.fit(regressors, np.append(target / size / unit, 2.0))
    return np.asarray(optimizer.ind_[0, :-1]), optimizer.iters


@cache
def _optimizer_class() -> type:
    from pysindy import STLSQ  # slow to import, and a threshold of 0 needs none

    class ScaledSTLSQ(STLSQ):
        """STLSQ whose least squares keeps a column however small it is."""

        def _regress(self, x: FloatArray, y: FloatArray, *_: object) -> FloatArray:
            self.iters += 1
            return least_squares(np.asarray(x), np.asarray(y))

    return ScaledSTLSQ
