"""The estimator: a state-space model on delay coordinates, with bounded units."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._core.linear import StateSpace
from .._core.modes import Modes
from .._core.params import AUTO, Auto, check_integer
from .._core.warn import warn
from .._engine.condition import Condition
from .._engine.heldout import SHORT
from .._engine.linear import LinearDynamicalModel, affine_forecast
from .._engine.searched import SearchedModel
from .._numerics.arrays import FloatArray, limits_of
from .._numerics.baselines import ARX
from .._numerics.nonlinear.fit import FEW_UNITS, JITTER, ROWS, fit_network
from .._numerics.nonlinear.system import NetworkSystem
from .._numerics.system import AffineSystem, FitData, System
from .._projector import coordinate_names
from ..exceptions import ForecastWarning
from .proposals import WINDOW, Spec, choose

# The units are trusted this share of the fitted range beyond it.
_MARGIN = 0.2


class NonlinearHAVOK(SearchedModel, LinearDynamicalModel):
    """HAVOK whose forcing is learnt, by a fit to the free run.

    The model is ``v[t+1] = A v + B u + f(v, u)`` and ``x = C v + D u + g(v, u)``. v are
    a few delay coordinates, which an observer finds from a window of measured rows. f
    and g are sums of bounded units.

    Parameters
    ----------
    n_delays : int or "auto", default="auto"
        Rows in the window that a run starts from. The fitted runs are a few windows
        long.
    rank : int or "auto", default="auto"
        Coordinates in v.
    n_units : int or "auto", default="auto"
        Units in f and g. 0 gives a linear model, which "auto" tries too. Up to 64 are
        fitted to the free run. More, for chaos, need a record without controls: they
        are radial, and one regression fits them.
    controls : list of int or str, optional
        The columns of X that are measured inputs, held from one row to the next.
    horizon : int, default=1
        Rows ahead that `predict` and `score` look.
    dt : float, optional
        Seconds between rows. By default the step of a time or float index, else 1.
    random_state : int, RandomState or None, default=0
        Seeds the units that a fit starts from.
    n_jobs : int, optional
        Threads that share the random starts. The result doesn't depend on it.
    feedthrough : bool or "auto", default="auto"
        Whether the controls act on the states of their own row. "auto" is True if the
        record shows that, and is not under feedback.
    baseline : {"auto", "mean", "persistence", "drift", "season", "ridge"} or None
        A plain forecaster on `n_delays` rows, in place of the model. "auto", the
        default, has the search try them all unless a rank or units are given, and None
        has it try none.
    alpha : float, default=0.0
        The penalty of the "ridge" baseline, as a share of each regressor's sum of
        squares.
    verbose : bool, default=False
        Whether to draw the search's progress on stderr.

    Attributes
    ----------
    n_delays_, rank_, n_units_ : int
        The values in use. The coordinates of a baseline are its whole window.
    chosen_params_ : dict
        What each "auto" came to. Given as parameters, they make the same model with
        no search.
    selection_ : dict of ndarray
        The candidates that an "auto" tried: "params", "param_n_delays", "param_rank",
        "param_n_units", "param_feedthrough", their "baseline", their "error" on rows
        that were held out, and which was "chosen". They are fitted as drafts.
    boundaries_ : ndarray of int
        The rows at which X jumps as its own dynamics rule out, and was taken to start
        another recording.
    controls_identified_ : ndarray of bool
        With controls, whether the record shows the effect of each.
    dt_ : float
        Seconds between rows.
    n_features_in_ : int
        Channels seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Notes
    -----
    `linear_model`, `prediction_matrices`, `to_scipy` and `to_control` linearise at the
    newest state, in discrete time. `modes` linearises at rest.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.signal import lfilter
    >>> from havok_sklearn import NonlinearHAVOK
    >>> u = np.random.default_rng(0).uniform(-3, 3, 500)
    >>> x = lfilter([0, 0.5], [1, -0.5], np.tanh(u))
    >>> model = NonlinearHAVOK(10, 1, 4, controls=[1]).fit(np.c_[x, u])
    >>> model.forecast(20, controls=np.full(20, 2.0))[-1].round(2)  # tanh(2)
    array([0.96])
    """

    _Spec = Spec
    _CHOSEN = "n_delays", "rank", "n_units", "feedthrough", "baseline", "alpha"
    _has_costly_twins = True

    def __init__(
        self,
        n_delays: int | Auto = "auto",
        rank: int | Auto = "auto",
        n_units: int | Auto = "auto",
        *,
        controls: Any = None,
        horizon: int = 1,
        dt: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        feedthrough: bool | Auto = "auto",
        baseline: str | None = "auto",
        alpha: float = 0.0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_delays=n_delays,
            controls=controls,
            horizon=horizon,
            dt=dt,
            feedthrough=feedthrough,
            baseline=baseline,
            alpha=alpha,
            verbose=verbose,
        )
        self.rank = rank
        self.n_units = n_units
        self.random_state = random_state
        self.n_jobs = n_jobs

    def forcing(self, X: Any) -> Any:
        """Return f, the learnt forcing of each coordinate, at each row.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.

        Returns
        -------
        array, frame or list, of shape (n_samples, rank)
            What the units add to the next v, from the rows before and the row's own
            controls. It is 0 for a linear model.
        """
        record, system = self._read(X), self._network_system
        inner, outer, *_ = network = system.network
        weights = (network.feedback() @ outer)[len(self._states) :, len(inner) :]
        rows = record.map(
            lambda x: system.features(x)[:, len(inner) :] @ weights.T, self.rank_
        )
        return record.restore(rows, coordinate_names(range(self.rank_)), flat=False)

    def modes(self) -> Modes:
        """Return the modes of small motions about the equilibrium.

        The controls are at rest at 0, or at their mean if they never came near 0. Of
        several equilibria, the one that is found from the record's mean is taken.

        Returns
        -------
        Modes
            The oscillating eigenvalues of the linearised model, without standard
            errors. Spare coordinates add weak modes: see `amplitude`.
        """
        check_is_fitted(self)
        system = self._network_system
        v = system.features(self._kept)[:, : self.rank_]
        rest = self._kept.mean(axis=0) * (np.sign(self._limits).prod(axis=0) > 0)
        point, drift = system.at_rest(v.mean(axis=0), rest)
        A, _, C, *_ = system.tangent(point)
        moments = np.atleast_2d(np.cov(v.T))
        return self._modes(A, C, moments, drift if self.n_units_ else 0)

    def _request(self) -> Spec:
        return Spec(
            rank=check_integer("rank", self.rank, maximum=FEW_UNITS, options=AUTO),
            n_units=check_integer("n_units", self.n_units, minimum=0, options=AUTO),
            random_state=int(
                check_random_state(self.random_state).randint(np.iinfo(np.int32).max)
            ),
            **self._shared_request(),
        )

    def _choose(self, request: Spec, condition: Condition) -> Spec:
        data = condition.data
        lengths = [len(x) for x in data.segments]
        # A window takes at most a quarter of a segment, and four rows for each value.
        rows = min(
            np.median(np.repeat(lengths, lengths)), data.n_rows / data.n_channels
        )
        window = min(WINDOW, int(rows) // 4 + 1)
        window = window if request.n_delays == "auto" else request.n_delays
        # Each radial unit has one of the fitted rows as its centre.
        most = FEW_UNITS if data.controls else ROWS
        check_integer("n_units", self.n_units, minimum=0, maximum=most, options=AUTO)
        if request.n_units != 0 and not data.controls:
            # A clean, smooth record has linear predictors that are all but exact for a
            # few steps and useless after them. A little noise takes that away.
            rng = np.random.default_rng(request.random_state)
            size = JITTER * np.vstack(data.segments).std(axis=0)
            data = data.with_segments([rng.normal(x, size) for x in data.segments])
        # Without controls the largest motion is often a transient that never recurs.
        hold = "extremes" if data.controls else "blocks"
        search = self._search(
            data,
            condition,
            fit=partial(self._fit_system, draft=True),
            history=window,
            hold=hold,
        )
        spec = request._replace(
            baseline=None if request.baseline == "auto" else request.baseline
        )
        if spec.baseline:
            spec = spec._replace(
                rank=1, n_units=0, feedthrough=spec.feedthrough is True
            )
        elif "auto" in spec:
            # A fit to runs follows the noise of few rows, and a loop's controller.
            wary = data.n_rows < SHORT or condition.feedback
            spec = choose(search, request, window, wary=wary)
        self.selection_ = search.table(spec, self._CHOSEN[:4])
        return spec

    def _fit_system(self, data: FitData, spec: Spec, *, draft: bool = False) -> System:
        return fit_network(data, *spec[:3], *spec[-2:], draft=draft, n_jobs=self.n_jobs)

    @staticmethod
    def _size(system: NetworkSystem) -> float:
        return int(np.count_nonzero(system.network.flat()))

    def _fit_spec(self, spec: Spec, condition: Condition) -> FitData:
        data = condition.data
        self._fields = vars(self._refit(data))
        self.n_delays_, self.n_units_ = spec.n_delays, spec.n_units
        self.rank_ = spec.n_delays * data.n_channels if spec.baseline else spec.rank
        # These rows tell `modes` how much each mode moves.
        self._kept = max(data.segments, key=len)[:1024].copy()
        return data

    @property
    def _system(self) -> Any:  # type: ignore[override]
        """The system, which is stored as plain data."""
        return (ARX if self._spec.baseline else NetworkSystem)(**self._fields)

    @property
    def _network_system(self) -> NetworkSystem:
        return NetworkSystem.of(self._system) if self._spec.baseline else self._system

    def _check_run(self, rows: FloatArray, given: FloatArray, plan: FloatArray) -> None:
        """Warn of a run beyond the range in which the units were fitted."""
        columns = self._states + self._inputs
        (low, high), (least, most) = (
            self._limits[:, columns],
            limits_of([np.c_[rows, plan]]),
        )
        inside = np.maximum(low - least, most - high) <= _MARGIN * (
            high - low
        ) + 1e-9 * np.abs(high)
        if self.n_units_ and not inside[k := np.argmin(inside)]:
            warn(
                f"The run leaves the fitted range: {self._names(columns)[k]!r} goes "
                f"from {least[k]:.3g} to {most[k]:.3g}, and was fitted from "
                f"{low[k]:.3g} to {high[k]:.3g}. The units level off out there, "
                "whatever the system does. Fit a record that covers these states and "
                "controls.",
                ForecastWarning,
            )
        else:
            super()._check_run(rows, given, plan)

    def _affine_system(self, history: FloatArray | None = None) -> AffineSystem:
        rows = np.vstack([self._kept[:1], self._tail]) if history is None else history
        return self._network_system.tangent(self._network_system.after(rows)[0])

    def _state_after(self, history: FloatArray) -> FloatArray:
        return self._network_system.after(history)[0][: self.rank_]

    def _state_space(self) -> StateSpace:
        A, B, C, D, state_offset, output_offset = self._affine_system()
        return A, np.c_[state_offset, B], C, np.c_[output_offset, D], self.dt_

    def _prediction_matrices(
        self, n_steps: int, state: FloatArray, X: Any
    ) -> tuple[FloatArray, FloatArray]:
        system, before = self._network_system, self._history(X)
        # The newest row's controls are not chosen yet. The tangent is at the last ones.
        history = np.vstack([before, (before if len(before) else self._kept)[-1]])
        history[-1, self._states] = state
        features, first = system.after(history)
        free = features[: self.rank_] - first @ history[-1, self._inputs]
        return affine_forecast(system.tangent(features), free, first, n_steps)
