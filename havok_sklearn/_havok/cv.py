"""A search over HAVOK models that decomposes each window and fold once."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.stats import rankdata
from sklearn.base import RegressorMixin, clone
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, ParameterGrid, TimeSeriesSplit, check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.base import Estimator, all_or_nothing, check_channels
from .._core.filters import kept_filters
from .._core.linear import LinearModel
from .._core.modes import Modes
from .._core.parallel import run_tasks
from .._core.params import Auto, Rank, Threshold, check_integer, is_integer, refuse
from .._core.stored import State
from .._core.warn import warn
from .._input import Record, take_rows
from .._numerics.arrays import FloatArray, IntArray
from .._regressor import DEFAULT_TOLERANCE
from .model import HAVOKModel
from .setup import Settings, Workspace

Scorer: TypeAlias = Callable[..., Any]
Scoring: TypeAlias = str | Scorer | Iterable[str] | Mapping[str, str | Scorer] | None
Candidate: TypeAlias = dict[str, Any]

_SEARCHED = ("n_delays", "rank", "threshold")
_OF_THE_SEARCH = ("cv", "scoring", "refit", "n_jobs", "verbose")
_N_SPLITS = 5
# The name that scikit-learn gives the result of a lone scorer.
_ONLY_SCORE = "score"


class _Trial(NamedTuple):
    """One candidate on one fold. It has a `failure` or its `scores`."""

    scores: dict[str, float]
    fit_time: float = 0.0
    score_time: float = 0.0
    failure: str = ""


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
        :class:`~sklearn.model_selection.TimeSeriesSplit`, of 5 splits by default, or
        a :class:`~sklearn.model_selection.GroupKFold` if `fit` gets `groups`.
    scoring : str, callable, list or dict, optional
        The score to maximise, or several scores, as for ``GridSearchCV``. By default,
        that of :meth:`HAVOKModel.score`.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate to all of X. Of several scores, the name of
        the one that decides. A callable gets `cv_results_`, and returns `best_index_`.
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
        The best model, refitted on all of X, unless `refit` is False.
    best_params_ : dict
        Its window, rank and threshold.
    best_score_ : float
        Its mean score over the folds, unless `refit` is a callable.
    best_index_ : int
        Its place in `cv_results_`.
    cv_results_ : dict of ndarray
        Parameters, scores and times of every candidate, with the keys and order of
        ``GridSearchCV``. A candidate that can't be fitted scores NaN.
    multimetric_ : bool
        Whether there were several scores.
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
        n_delays: Iterable[int | Auto] | int | Auto = (20, 50, 100),
        rank: Iterable[Rank] | Rank = (2, 4, 8, 16),
        *,
        threshold: Iterable[Threshold] | Threshold = (0.0,),
        cv: Any = None,
        scoring: Scoring = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        tolerance: float = DEFAULT_TOLERANCE,
        n_forcing: int | Auto = "auto",
        lag: int = 1,
        dt: float | None = None,
        derivative: Literal["auto", "central"] = "auto",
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
        self.refit = refit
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
    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Score every candidate on every fold, and refit the best on all of X.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.
        y : array-like, optional
            As for :meth:`HAVOKModel.fit`.
        groups : array-like, optional
            A label for each recording of a list, or else for each row, for `cv`. A
            panel is split by recording, and takes either.

        Returns
        -------
        self
            The fitted search.
        """
        fixed = self.get_params(deep=False)
        grid = {name: _values(name, fixed.pop(name)) for name in _SEARCHED}
        base = HAVOKModel(**{k: v for k, v in fixed.items() if k not in _OF_THE_SEARCH})
        for name, values in grid.items():
            for value in values:
                Settings.of(clone(base).set_params(**{name: value}, n_forcing=0))
        if isinstance(self.scoring, list | tuple | set | dict):
            self._deciding_score(list(self.scoring))
        whole = Workspace(base, X, y)
        check_channels(self, whole.record, reset=True)

        self.cv_results_, names = self._search(base, grid, whole, X, y, groups)
        self.multimetric_ = names != [_ONLY_SCORE]
        name = self._deciding_score(names)
        if callable(self.refit):
            last = len(self.cv_results_["params"]) - 1
            chosen = self.refit(self.cv_results_)
            best = check_integer("refit's result", chosen, minimum=0, maximum=last)
        elif name is None:
            return self
        else:
            best = int(np.argmin(self.cv_results_[f"rank_test_{name}"]))
            self.best_score_ = float(self.cv_results_[f"mean_test_{name}"][best])
        self.best_index_ = best
        self.best_params_ = self.cv_results_["params"][best]
        if self.refit:
            model = clone(base).set_params(**self.best_params_)
            self.best_estimator_ = model._fit_checked(Settings.of(model), whole)
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Call :meth:`HAVOKModel.score` of the best model, whatever `scoring` is."""
        return self._best().score(X, y, sample_weight)

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Call :meth:`HAVOKModel.predict` of the best model."""
        return self._best().predict(X, **({"return_std": True} if return_std else {}))

    def forecast(
        self,
        n_steps: int,
        X: Any = None,
        controls: Any = None,
        *,
        return_std: bool = False,
    ) -> Any:
        """Call :meth:`HAVOKModel.forecast` of the best model."""
        std = {"return_std": True} if return_std else {}
        return self._best().forecast(n_steps, X, controls, **std)

    def simulate(self, X: Any) -> Any:
        """Call :meth:`HAVOKModel.simulate` of the best model."""
        return self._best().simulate(X)

    def modes(self) -> Modes:
        """Call :meth:`HAVOKModel.modes` of the best model."""
        return self._best().modes()

    def linear_model(self, X: Any = None) -> LinearModel:
        """Call :meth:`HAVOKModel.linear_model` of the best model."""
        return self._best().linear_model(X)

    def prediction_matrices(
        self, n_steps: int, state: Any, X: Any = None
    ) -> tuple[FloatArray, FloatArray]:
        """Call :meth:`HAVOKModel.prediction_matrices` of the best model."""
        return self._best().prediction_matrices(n_steps, state, X)

    def to_scipy(self) -> Any:
        """Call :meth:`HAVOKModel.to_scipy` of the best model."""
        return self._best().to_scipy()

    def to_control(self) -> Any:
        """Call :meth:`HAVOKModel.to_control` of the best model."""
        return self._best().to_control()

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        added = {"refit": True}
        if "cv_results_" in state:
            added["multimetric_"] = False
        return added | state

    def _best(self) -> HAVOKModel:
        # Not by check_is_fitted, which is slow for a control loop.
        if "best_estimator_" not in vars(self):
            check_is_fitted(self)
            raise NotFittedError(
                "This search was fitted with refit=False, so it has no model. Fit a "
                "HAVOKModel with the parameters that you choose from cv_results_."
            )
        return self.best_estimator_

    def _deciding_score(self, names: list[str]) -> str | None:
        """Check `refit`, and return the name of the score that picks the best."""
        refit = self.refit
        if not (callable(refit) or isinstance(refit, bool | np.bool_ | str)):
            refuse("refit", refit, "True", "False", "a score's name", "a callable")
        if names == [_ONLY_SCORE]:
            return _ONLY_SCORE
        if refit and not callable(refit) and refit not in names:
            several = "refit, with several scores,"
            refuse(several, refit, *map(repr, names), "False", "a callable")
        return refit if isinstance(refit, str) else None

    def _search(
        self,
        base: HAVOKModel,
        grid: dict[str, list[Any]],
        whole: Workspace,
        X: Any,
        y: Any,
        groups: Any,
    ) -> tuple[dict[str, Any], list[str]]:
        """Return `cv_results_`, and the names of its scores."""
        record = whole.record
        if record.several:
            X, y, groups = _by_recording(record, whole.target, groups)
        folds = self._split(len(X) if record.several else record.n_given, groups)
        self.n_splits_ = len(folds)
        scorer = check_scoring(base, self.scoring)
        windows = [
            list(ParameterGrid(grid | {"n_delays": [n_delays]}))
            for n_delays in grid["n_delays"]
        ]
        tasks = [
            (base, window, scorer, X, y, *fold) for window in windows for fold in folds
        ]
        done = run_tasks(
            _try_window,
            tasks,
            self.n_jobs,
            type(self).__name__,
            show=bool(self.verbose),
        )
        # From a list for each window and fold to one for each candidate.
        trials = [
            by_fold
            for start in range(0, len(done), len(folds))
            for by_fold in zip(*done[start : start + len(folds)], strict=True)
        ]
        return _results(list(ParameterGrid(grid)), trials)

    def _split(self, count: int, groups: Any) -> list[tuple[IntArray, IntArray]]:
        """Return the training and test places among `count` rows or recordings."""
        if groups is not None and np.shape(groups) != (count,):
            raise ValueError(
                f"groups needs one label for each of the {count} recordings of a list, "
                f"or rows of one recording, got shape {np.shape(groups)}."
            )
        cv = self.cv
        if cv is None:
            most = count - 1 if groups is None else len(np.unique(groups))
            cv = min(_N_SPLITS, max(most, 2))
        if is_integer(cv):
            splitter = TimeSeriesSplit if groups is None else GroupKFold
            cv = splitter(check_integer("cv", cv, minimum=2))
        if count < 2:
            raise ValueError(
                f"X is too short to split: it has {count} sample or recording."
            )
        labels = {} if groups is None else {"groups": groups}
        return list(check_cv(cv).split(np.empty((count, 0)), **labels))


def _values(name: str, given: Any) -> list[Any]:
    values = [given] if np.isscalar(given) or given is None else list(given)
    if not values:
        raise ValueError(f"{name} needs at least one value to try, got {given!r}.")
    return values


def _by_recording(
    record: Record, target: Record | None, groups: Any
) -> tuple[list[Any], list[FloatArray] | None, Any]:
    """Return X, y and the groups of a list or panel, with one entry a recording."""
    if not record.listed and np.shape(groups) == (record.n_given,):
        groups = [part[0] for part in record.split(record.select(np.asarray(groups)))]
    if target is None:
        return record.sources, None, groups
    rows = target.stacked()
    y = record.split(rows[:, 0] if target.layout["flat"] else rows)
    return record.sources, y, groups


def _try_window(
    base: HAVOKModel,
    candidates: list[Candidate],
    scorer: Scorer,
    X: Any,
    y: Any,
    train: IntArray,
    test: IntArray,
) -> list[_Trial]:
    """Fit and score, on one fold, the candidates that share a window."""
    trials = []
    fixed = base.get_params(deep=False)
    held_out = take_rows(X, test), take_rows(y, test)
    widest = max((c["rank"] for c in candidates if is_integer(c["rank"])), default=0)
    work = None
    for candidate in candidates:
        model = HAVOKModel(**fixed | candidate)
        start = time.perf_counter()
        try:
            work = work or Workspace(
                base, take_rows(X, train), take_rows(y, train), widest=widest
            )
            model._fit(Settings.of(model), work, replay=True)
        except ValueError as error:
            trials.append(_Trial({}, failure=str(error)))
            continue
        fitted = time.perf_counter()
        with kept_filters():
            scores = _by_name(scorer(model, *held_out))
        trials.append(_Trial(scores, fitted - start, time.perf_counter() - fitted))
    return trials


def _by_name(result: Any) -> dict[str, float]:
    scores = result if isinstance(result, dict) else {_ONLY_SCORE: result}
    if any(np.ndim(score) or score is None for score in scores.values()):
        raise ValueError(f"A scorer must return one number, got {result!r}.")
    return {name: float(score) for name, score in scores.items()}


def _results(
    candidates: list[Candidate], trials: list[tuple[_Trial, ...]]
) -> tuple[dict[str, Any], list[str]]:
    """Return the table of each candidate's `trials`, and the names of its scores."""
    every = [trial for by_fold in trials for trial in by_fold]
    names = list({name: None for trial in every for name in trial.scores})
    figures = {
        f"test_{name}": [trial.scores.get(name, np.nan) for trial in every]
        for name in names
    }
    figures["fit_time"] = [trial.fit_time for trial in every]
    figures["score_time"] = [trial.score_time for trial in every]

    results: dict[str, Any] = {"params": candidates}
    for name in _SEARCHED:
        tried = (candidate[name] for candidate in candidates)
        results[f"param_{name}"] = np.fromiter(tried, dtype=object)
    for name, values in figures.items():
        table = np.reshape(values, (len(candidates), -1))
        results[f"mean_{name}"] = table.mean(axis=1)
        results[f"std_{name}"] = table.std(axis=1)
        if name.startswith("test_"):
            results |= {f"split{k}_{name}": fold for k, fold in enumerate(table.T)}
            means = np.nan_to_num(table.mean(axis=1), nan=-np.inf)
            results[f"rank_{name}"] = rankdata(-means, method="min").astype(np.int32)

    failures = [trial.failure for trial in every if trial.failure]
    if not names or any(np.isnan(results[f"mean_test_{n}"]).all() for n in names):
        reason = failures[0] if failures else "the scorer gave NaN."
        raise ValueError(f"No candidate could be scored on every fold: {reason}")
    if failures:
        reasons = " ".join(list(dict.fromkeys(failures))[:3])
        warn(
            f"{len(failures)} fit(s) failed and score NaN. {reasons}", FitFailedWarning
        )
    return results, names
