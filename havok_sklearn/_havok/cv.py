"""A search over HAVOK models that decomposes each window and fold once."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self, TypeAlias, cast

import numpy as np
from sklearn.base import RegressorMixin, clone
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.metrics import check_scoring
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.linear import LinearModel
from .._core.modes import Modes
from .._core.params import AUTO, Auto, Rank, Threshold, check_integer, is_option, refuse
from .._core.stored import State
from .._core.warn import held_warnings, release, warn
from .._engine.base import all_or_nothing, check_channels
from .._numerics.arrays import FloatArray
from .._numerics.baselines import Baseline
from .._numerics.havok.order import Method
from .._regressor import DEFAULT_TOLERANCE
from .base import HAVOKBase
from .checks import ABOVE_SIGNAL
from .folds import ONLY_SCORE, Fold, Scorer, failures, split, tabulate, try_grid
from .model import HAVOKModel

Scoring: TypeAlias = str | Scorer | Iterable[str] | Mapping[str, str | Scorer] | None

_SEARCHED = ("n_delays", "rank", "threshold")
_OF_THE_SEARCH = ("cv", "scoring", "refit", "n_jobs", "verbose")
_WINDOWS = (20, 50, 100)
_SHORT_WINDOWS = (2, 5, 10)
_RANKS = (2, 4, 8, 16)


class HAVOKModelCV(RegressorMixin, HAVOKBase):
    """:class:`HAVOKModel` with its window, rank and threshold cross-validated.

    It finds what :class:`~sklearn.model_selection.GridSearchCV` would, but one
    decomposition for each window and fold serves every rank and threshold.

    Parameters
    ----------
    n_delays : list, default=(20, 50, 100)
        The windows to try. If the folds are too short for all of the default ones,
        2, 5 and 10 take their place.
    rank : list, default=(2, 4, 8, 16)
        The ranks to try. With the default ones, ``weights="auto"`` weights each state
        by its noise, so that their units don't matter.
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
    controls, closure, horizon, stable, regressor, feedthrough, method, weights, repair
        As for :class:`HAVOKModel`.
    baseline, alpha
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
        n_delays: Iterable[int | Auto] | int | Auto = _WINDOWS,
        rank: Iterable[Rank] | Rank = _RANKS,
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
        stable: bool | Literal["auto", "shown"] = "auto",
        regressor: Any = None,
        feedthrough: bool | Auto = "auto",
        method: Method | Auto = "auto",
        weights: Any = "auto",
        repair: Literal["auto", "spikes", "all"] | None = "auto",
        baseline: Baseline | Auto | None = "auto",
        alpha: float = 0.0,
    ) -> None:
        super().__init__(
            n_delays=cast(Any, n_delays),
            rank=cast(Any, rank),
            threshold=cast(Any, threshold),
            tolerance=tolerance,
            n_forcing=n_forcing,
            lag=lag,
            dt=dt,
            derivative=derivative,
            upsample=upsample,
            center=center,
            structured=structured,
            controls=controls,
            closure=closure,
            horizon=horizon,
            stable=stable,
            regressor=regressor,
            feedthrough=feedthrough,
            method=method,
            weights=weights,
            repair=repair,
            baseline=baseline,
            alpha=alpha,
            verbose=cast(Any, verbose),
        )
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.n_jobs = n_jobs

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
                clone(base).set_params(**{name: value}, n_forcing=0)._request()
        if isinstance(self.scoring, list | tuple | set | dict):
            self._deciding_score(list(self.scoring))
        whole = base._condition(X, y)
        own_ranks = grid["rank"] == list(_RANKS)
        if own_ranks and len(whole.states) > 1 and is_option(self.weights, AUTO):
            base.set_params(weights="noise")
        check_channels(self, whole.record, reset=True)

        folds = split(self.cv, whole, X, y, groups)
        self.n_splits_ = len(folds)
        self.cv_results_, names = self._search(base, grid, folds, own_ranks)
        self.multimetric_ = names != [ONLY_SCORE]
        decider = self._deciding_score(names)
        if callable(self.refit):
            last = len(self.cv_results_["params"]) - 1
            chosen = self.refit(self.cv_results_)
            best = check_integer("refit's result", chosen, minimum=0, maximum=last)
        elif decider is None:
            return self
        else:
            best = int(np.argmin(self.cv_results_[f"rank_test_{decider}"]))
            self.best_score_ = float(self.cv_results_[f"mean_test_{decider}"][best])
        self.best_index_ = best
        self.best_params_ = self.cv_results_["params"][best]
        if self.refit:
            model = clone(base).set_params(**self.best_params_)
            with held_warnings() as held:
                self.best_estimator_ = model.fit(X, y)
            # The ranks of the default grid are no mistake of the user's.
            release(w for w in held if not (own_ranks and ABOVE_SIGNAL in str(w)))
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Call :meth:`HAVOKModel.score` of the best model, whatever `scoring` is."""
        return self._best().score(X, y, sample_weight)

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Call :meth:`HAVOKModel.predict` of the best model."""
        return self._best().predict(X, return_std=return_std)

    def forecast(
        self,
        n_steps: int,
        X: Any = None,
        controls: Any = None,
        *,
        return_std: bool = False,
    ) -> Any:
        """Call :meth:`HAVOKModel.forecast` of the best model."""
        return self._best().forecast(n_steps, X, controls, return_std=return_std)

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
        added = {"multimetric_": False} if "cv_results_" in state else {}
        return added | super()._migrate(state, version)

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
        if names == [ONLY_SCORE]:
            return ONLY_SCORE
        if refit and not callable(refit) and refit not in names:
            several = "refit, with several scores,"
            refuse(several, refit, *map(repr, names), "False", "a callable")
        return refit if isinstance(refit, str) else None

    def _search(
        self,
        base: HAVOKModel,
        grid: dict[str, list[Any]],
        folds: list[Fold],
        own_ranks: bool,
    ) -> tuple[dict[str, Any], list[str]]:
        """Return `cv_results_`, and the names of its scores."""
        scorer = check_scoring(base, self.scoring)
        show = bool(self.verbose)
        trials = try_grid(base, grid, scorer, folds, self.n_jobs, show=show)
        own_windows = grid["n_delays"] == list(_WINDOWS)
        if own_windows and all(failures([by_fold]) for by_fold in trials):
            grid = grid | {"n_delays": list(_SHORT_WINDOWS)}
            trials = try_grid(base, grid, scorer, folds, self.n_jobs, show=show)
        results = tabulate(grid, trials)
        failed = failures(trials)
        # That the default grid outgrows a record is no mistake of the user's.
        if failed and not (own_windows and own_ranks):
            reasons = " ".join(list(dict.fromkeys(failed))[:3])
            message = f"{len(failed)} fit(s) failed and score NaN. {reasons}"
            warn(message, FitFailedWarning)
        return results


def _values(name: str, given: Any) -> list[Any]:
    values = [given] if np.isscalar(given) or given is None else list(given)
    if not values:
        raise ValueError(f"{name} needs at least one value to try, got {given!r}.")
    return values
