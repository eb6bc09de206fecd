"""A search over HAVOK models that decomposes each window and fold once."""

import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import RegressorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, TimeSeriesSplit, check_cv
from sklearn.utils import Tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._core.base import Estimator, all_or_nothing
from .._core.params import check_integer, is_integer
from .._core.progress import progress
from .._core.warn import warn
from .._input import take_rows
from .._numerics.arrays import FloatArray
from .._regressor import DEFAULT_TOLERANCE
from .model import HAVOKModel
from .setup import Settings, Workspace

_SEARCHED = ("n_delays", "rank", "threshold")
_OF_THE_SEARCH = ("cv", "scoring", "n_jobs", "verbose")


def _of_best_model(name: str) -> Callable[..., Any]:
    """Return a method that hands its call to ``best_estimator_``."""

    def method(self: "HAVOKModelCV", *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(*args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"Call :meth:`HAVOKModel.{name}` of the best model."
    return method


class HAVOKModelCV(RegressorMixin, Estimator):
    """:class:`HAVOKModel` with its window, rank and threshold cross-validated.

    It finds what :class:`~sklearn.model_selection.GridSearchCV` would, but one
    decomposition for each window and fold serves every rank and threshold.

    Parameters
    ----------
    n_delays : list, default=(20, 50, 100)
        The windows to try.
    rank : list, default=(2, 4, 8, 16)
        The ranks to try.
    threshold : list, default=(0.0,)
        The thresholds to try.
    cv : int, splitter or iterable, optional
        How to split the rows, or the recordings of a list. None and an integer mean a
        :class:`~sklearn.model_selection.TimeSeriesSplit`, of 5 splits by default.
    scoring : str or callable, optional
        The score to maximise. By default, that of :meth:`HAVOKModel.score`.
    n_jobs : int, optional
        Windows and folds worked on at once, through joblib and so on any of its
        backends.
    verbose : int, default=0
        Above 0, draw a progress bar on stderr.
    tolerance, n_forcing, lag, dt, derivative, upsample, center, structured
        As for :class:`HAVOKModel`.
    controls, closure, horizon
        As for :class:`HAVOKModel`.

    Attributes
    ----------
    best_estimator_ : HAVOKModel
        The best model, refitted on all of X.
    best_params_ : dict
        Its window, rank and threshold.
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its place in `cv_results_`.
    cv_results_ : dict of ndarray
        Parameters, scores and times of every candidate, with the keys and order of
        ``GridSearchCV``. A candidate that can't be fitted scores NaN.
    n_splits_ : int
        The number of folds.
    n_features_in_ : int
        Channels seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import HAVOKModelCV
    >>> t = np.arange(1200)
    >>> x = np.sin(0.2 * t) + np.sin(0.7 * t)
    >>> HAVOKModelCV([20], [2, 4], horizon=10).fit(x).best_params_
    {'n_delays': 20, 'rank': 4, 'threshold': 0.0}
    """

    def __init__(
        self,
        n_delays: Any = (20, 50, 100),
        rank: Any = (2, 4, 8, 16),
        *,
        threshold: Any = (0.0,),
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        tolerance: float = DEFAULT_TOLERANCE,
        n_forcing: int | str = "auto",
        lag: int = 1,
        dt: float | None = None,
        derivative: str = "auto",
        upsample: int = 1,
        center: bool = True,
        structured: bool = False,
        controls: Any = None,
        closure: Any = None,
        horizon: int = 1,
    ) -> None:
        self.n_delays = n_delays
        self.rank = rank
        self.threshold = threshold
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.tolerance = tolerance
        self.n_forcing = n_forcing
        self.lag = lag
        self.dt = dt
        self.derivative = derivative
        self.upsample = upsample
        self.center = center
        self.structured = structured
        self.controls = controls
        self.closure = closure
        self.horizon = horizon

    def __sklearn_tags__(self) -> Tags:
        return HAVOKModel().__sklearn_tags__()

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Score every candidate on every fold, and refit the best on all of X.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.
        y : array-like, optional
            As for :meth:`HAVOKModel.fit`.

        Returns
        -------
        self
            The fitted search.
        """
        fixed = self.get_params(deep=False)
        grid = {name: _candidates(name, fixed.pop(name)) for name in _SEARCHED}
        base = HAVOKModel(**{k: v for k, v in fixed.items() if k not in _OF_THE_SEARCH})
        for name, values in grid.items():
            for value in values:
                Settings.of(clone(base).set_params(**{name: value}, n_forcing=0))
        candidates = list(ParameterGrid(grid))
        scorer = check_scoring(base, self.scoring)
        verbose = bool(self.verbose)
        whole = Workspace(base, X, y)
        folds = self._split(whole)

        per_window = len(candidates) // len(grid["n_delays"])
        windows = [
            candidates[i : i + per_window]
            for i in range(0, len(candidates), per_window)
        ]
        if (
            whole.record.several
            and whole.target is not None
            and not whole.target.several
        ):
            y = whole.record.split(np.asarray(y))
        tasks = (
            delayed(_score_window)(base, window, scorer, X, y, *fold)
            for window in windows
            for fold in folds
        )
        # Results come one by one only for the bar, as not every backend can do that.
        running = Parallel(self.n_jobs, return_as="generator" if verbose else "list")(
            tasks
        )
        total = len(windows) * len(folds)
        done = list(progress(running, total, type(self).__name__, show=verbose))
        failures = [error for _, errors in done for error in errors]

        # From (window, fold, candidate, figure) to (figure, candidate, fold).
        table = np.reshape(
            [rows for rows, _ in done], (len(windows), len(folds), -1, 3)
        )
        scores, *times = table.transpose(3, 0, 2, 1).reshape(3, len(candidates), -1)
        if np.isnan(scores.mean(axis=1)).all():
            reason = failures[0] if failures else "the scorer gave NaN."
            raise ValueError(f"No candidate could be scored on every fold: {reason}")
        _report_failures(failures)
        self.cv_results_ = _results(candidates, scores, *times)
        self.n_splits_ = len(folds)
        self.best_index_ = int(np.argmin(self.cv_results_["rank_test_score"]))
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])

        best = clone(base).set_params(**self.best_params_)
        self.best_estimator_ = best._fit_checked(Settings.of(best), whole)
        self.n_features_in_ = best.n_features_in_
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Call :meth:`HAVOKModel.score` of the best model, whatever `scoring` is."""
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight)

    predict = _of_best_model("predict")
    forecast = _of_best_model("forecast")
    simulate = _of_best_model("simulate")

    def _split(self, whole: Workspace) -> list[tuple[Any, Any]]:
        record = whole.record
        count = len(record.sources) if record.several else record.n_rows
        cv = self.cv
        if cv is None:
            cv = min(5, max(count - 1, 2))
        if is_integer(cv):
            cv = TimeSeriesSplit(check_integer("cv", cv, minimum=2))
        if count < 2:
            raise ValueError(
                f"X is too short to split: it has {count} sample or recording."
            )
        return list(check_cv(cv).split(np.empty((count, 0))))


def _candidates(name: str, given: Any) -> list[Any]:
    values = [given] if np.isscalar(given) or given is None else list(given)
    if not values:
        raise ValueError(f"{name} needs at least one value to try, got {given!r}.")
    return values


def _score_window(
    base: HAVOKModel,
    candidates: list[dict[str, Any]],
    scorer: Any,
    X: Any,
    y: Any,
    train: Any,
    test: Any,
) -> tuple[FloatArray, list[str]]:
    """Return each candidate's score, fit time and score time, and the failures."""
    rows, errors = np.zeros((len(candidates), 3)), []
    fixed = base.get_params(deep=False)
    held_out = take_rows(X, test), take_rows(y, test)
    widest = max((c["rank"] for c in candidates if is_integer(c["rank"])), default=0)
    work = None
    for row, candidate in zip(rows, candidates, strict=True):
        model, start = HAVOKModel(**fixed | candidate), time.perf_counter()
        try:
            work = work or Workspace(
                base, take_rows(X, train), take_rows(y, train), widest=widest
            )
            model._fit(Settings.of(model), work, replay=True)
        except ValueError as error:
            row[0] = np.nan
            errors.append(str(error))
            continue
        fitted = time.perf_counter()
        row[0] = scorer(model, *held_out)
        row[1:] = fitted - start, time.perf_counter() - fitted
    return rows, errors


def _report_failures(errors: list[str]) -> None:
    if errors:
        reasons = " ".join(list(dict.fromkeys(errors))[:3])
        warn(f"{len(errors)} fit(s) failed and score NaN. {reasons}", FitFailedWarning)


def _results(
    candidates: list[dict[str, Any]],
    scores: FloatArray,
    fit_times: FloatArray,
    score_times: FloatArray,
) -> dict[str, Any]:
    results: dict[str, Any] = {"params": candidates}
    for name in _SEARCHED:
        tried = (candidate[name] for candidate in candidates)
        results[f"param_{name}"] = np.fromiter(tried, dtype=object)
    for fold, column in enumerate(scores.T):
        results[f"split{fold}_test_score"] = column
    figures = {"test_score": scores, "fit_time": fit_times, "score_time": score_times}
    for name, values in figures.items():
        results[f"mean_{name}"] = values.mean(axis=1)
        results[f"std_{name}"] = values.std(axis=1)
    means = np.nan_to_num(results["mean_test_score"], nan=-np.inf)
    results["rank_test_score"] = rankdata(-means, method="min").astype(np.int32)
    return results
