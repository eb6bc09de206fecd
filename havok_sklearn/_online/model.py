"""Online time-delay dynamic mode decomposition."""

import math
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from .._core.modes import Modes
from .._core.params import (
    AUTO,
    Auto,
    check_dt,
    check_flag,
    check_horizon,
    check_integer,
    check_n_steps,
    check_number,
)
from .._core.stored import State
from .._core.warn import held_warnings, warn
from .._engine.bands import ErrorTable, forecast_std
from .._engine.base import all_or_nothing, check_channels
from .._engine.condition import jumps_of, unidentified_message
from .._engine.linear import LinearDynamicalModel
from .._input import (
    Layout,
    Record,
    as_row,
    check_plausible,
    frame_after,
    read_future_controls,
    read_record,
    read_target,
    require_length,
    split_columns,
)
from .._input.frames import library_of
from .._numerics.arrays import ComplexArray, FloatArray, limits_of
from .._numerics.companion import affine_system, companion, eigenvalues, state_after
from .._numerics.identifiability import check_controls
from .._numerics.online.stream import (
    DEPTH,
    PAIRS,
    SAMPLES,
    Fields,
    Stream,
    newest_pairs,
    open_stream,
)
from .._numerics.online.window import learn
from .._numerics.system import AffineSystem, FitData, cut
from ..exceptions import FitWarning, InputWarning
from .bands import measure_errors, measured_until
from .checkpoint import checkpoint, from_format_1, from_format_2, resume
from .checks import UNIDENTIFIED, Y_IN_OTHER_UNITS, GivenWarnings
from .clock import SETTLED, Clock, after_sample, layout_now, tick
from .streams import (
    Learner,
    add_prior,
    backtest_record,
    check_size,
    compile_all,
    learn_record,
    undone_on_failure,
)
from .targets import is_in_other_units, y_is_next_state


class OnlineTimeDelayDMD(LinearDynamicalModel):
    """A linear model on delay vectors that learns one sample at a time.

    The method of Pikuliński and Malczyk: weighted least squares from a delay vector
    of all columns to the next state, over the newest `window` such pairs. With d =
    ``n_delays * n_channels`` regressors, a sample and a forecast cost O(d²) on average.

    Parameters
    ----------
    n_delays : int, default=1
        Samples in a delay vector, the newest included.
    window : int or None, default=None
        The number of newest pairs that count; None keeps all.
    forgetting : float, default=1.0
        A pair of age k has the weight ``forgetting**k``.
    controls : list of int or str, optional
        The columns of X that are measured inputs. The others are states.
    alpha : "auto" or float, default="auto"
        The ridge, which pulls toward "the state stays as it is". "auto" acts on
        controls that feed noise back, and where the window has too few pairs like the
        newest; otherwise it is least squares to within a small part of the standard
        error. A number penalises the coefficients of the regressors after they are
        centred and scaled to unit norm in the window, at O(d³) for each forecast. 0 is
        plain least squares, with the answer of minimum norm where the regressors are
        dependent.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    horizon : int, default=1
        Rows ahead that `predict`, `backtest` and `score` look.
    dt : float, optional
        Seconds between rows. By default from a time or float index, else 1.
    prior_weight : float, default=0.0
        The pairs given to `fit` stay in the solution for good with this weight, and
        with an intercept of their own. They hold the directions that the window no
        longer excites, as when a controller keeps a setpoint; 0.1 suits that.
    feedthrough : bool, default=False
        Whether the controls act on the states of their own row, as a force does on an
        accelerometer. `predict` then also reads the controls of the row it estimates.

    Attributes
    ----------
    dt_ : float
        Seconds between rows.
    boundaries_ : ndarray of int
        The rows at which `fit` found a jump that the record's own dynamics rule out,
        and which it took for the start of another recording. No pair spans one.
    n_features_in_ : int
        Columns of X, controls included.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    See Also
    --------
    HAVOKModel : A low-rank model of a whole record, for long delay windows.

    Notes
    -----
    With y given, a pair is a delay vector and ``y[t]``: `coef_`, `predict` and
    `backtest` then map straight to y, in its units. `forecast`, `A_`, `B_` and the
    eigenvalues describe X's own dynamics, in X's units. They take y as the next state
    only where it is that, or where X's rows are unrelated snapshots.

    `to_scipy` and `to_control` give a discrete system from the controls to the states,
    without `intercept_`. Its state is the states' delay vector, then the past
    controls. Without controls, its one input is a constant 1 that adds the intercept.
    `linear_model` gives the same with the intercept and the current state.

    References
    ----------
    Pikuliński and Malczyk, Online data-driven modeling of 2DOF planar robot using
    time-delayed dynamic mode decomposition. Zhang, Rowley, Deem and Cattafesta, Online
    dynamic mode decomposition for time-varying systems, SIAM Journal on Applied
    Dynamical Systems 18, 2019.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import OnlineTimeDelayDMD
    >>> model, x = OnlineTimeDelayDMD(window=20, controls=[1]), 0.0
    >>> for u in np.random.default_rng(0).normal(size=50):
    ...     model = model.update([x, u])
    ...     x = 0.5 * x + u
    >>> model.coef_.round(6)
    array([[0.5, 1. ]])
    >>> model.forecast(3, X=[[0.0, 1.0]], controls=np.zeros(3)).round(6).ravel()
    array([1.  , 0.5 , 0.25])
    """

    # Once `update` has checked a sample: the shape of those that it may take unchecked,
    # an array to hold one, and the fields of `_own`.
    _fast: tuple[tuple[int], FloatArray, Fields] | None = None
    _bands: tuple[int, ErrorTable | None] | None = None
    # What the shared test made of the controls given to `fit`, and until which pair.
    _fit_test: Any = None
    _own: Learner  # of the next sample
    _direct: Learner | None  # of y

    def __init__(
        self,
        n_delays: int = 1,
        *,
        window: int | None = None,
        forgetting: float = 1.0,
        controls: Any = None,
        alpha: float | Auto = "auto",
        fit_intercept: bool = True,
        horizon: int = 1,
        dt: float | None = None,
        prior_weight: float = 0.0,
        feedthrough: bool = False,
    ) -> None:
        self.n_delays = n_delays
        self.window = window
        self.forgetting = forgetting
        self.controls = controls
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.horizon = horizon
        self.dt = dt
        self.prior_weight = prior_weight
        self.feedthrough = feedthrough

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Start a new stream with X.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them. A row with NaN is a gap.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            The target of each row, NaN where unknown. By default, the next state.

        Returns
        -------
        self
            The fitted model.
        """
        record, target = self._start(X, y)
        require_length(
            record, self._own.span + (y is None), f"n_delays={self.n_delays}"
        )
        check_plausible(record)
        with np.errstate(all="ignore"):  # a channel may stand still, or be huge
            jumps = jumps_of(record, self._states, self._inputs)
        record, self.boundaries_ = record.cut_at(jumps), record.given_rows(jumps)
        if weight := self._settings["prior_weight"]:
            self._own = Learner(add_prior(self._own.stream, record, None, weight))
            self._direct = self._direct and Learner(
                add_prior(self._direct.stream, record, target, weight)
            )
        self._learn(record, target)
        if not self._predictor.stream.counts[PAIRS]:
            raise ValueError("y is NaN in every row that has a full delay window.")
        self._fit_test = self._test_controls(record) if self._inputs else None
        _ = self._system  # which warns of a doubtful y
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Continue the stream with X, or start it. Any chunking gives the same model.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            The next rows. Of a list, only the first recording joins the rows before.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            The target of each row: given with every chunk, or with none.

        Returns
        -------
        self
            The model, which a refused or interrupted chunk leaves as it was.
        """
        if not hasattr(self, "dt_"):
            return self._first_chunk(X, y)
        return self._continue(self._read(X), y)

    def update(self, x: Any, y: Any = None) -> Self:
        """Continue the stream with one sample, or start it.

        The first call compiles all that the model can run, or loads it from the cache.
        After that, an array or list of numbers without y takes a few microseconds.

        Parameters
        ----------
        x : array-like of shape (n_channels,)
            The next row; a number if there is one channel. NaN makes it a gap.
        y : float or array-like of shape (n_targets,), optional
            Its target: given with every sample, or with none.

        Returns
        -------
        self
            The model, which a refused sample leaves as it was.
        """
        sample = _as_array(x) if type(x) in (list, tuple, float) else x
        plain = y is None and type(sample) is np.ndarray and sample.dtype.kind in "fiu"
        if plain and self._fast and sample.shape == self._fast[0]:
            _, inbox, fields = self._fast
            inbox[0] = sample
            if learn(fields, inbox):
                return self
        return self._update_checked(x, y)

    def backtest(self, X: Any, y: Any = None, *, verbose: bool = False) -> Any:
        """Forecast from each row as a live model would, on a copy that keeps learning.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            A new recording, or a list of them.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            Needed if the model was fitted with y, and unused otherwise. The copy
            learns ``y[t]`` only `horizon` rows after row t.
        verbose : bool, default=False
            Whether to draw a progress bar.

        Returns
        -------
        ndarray, frame or list of them
            As from `predict`.
        """
        record = self._read(X)
        target = None if y is None else read_target(y, record)
        rows = self._scored_estimate(record, target, verbose)
        self._check_estimates("backtest", record, rows)
        return self._as_output(rows, record)

    def forecast(
        self,
        n_steps: int,
        X: Any = None,
        controls: Any = None,
        *,
        return_std: bool = False,
    ) -> Any:
        """Return the states that follow the last row of X.

        Parameters
        ----------
        n_steps : int
            Rows to forecast.
        X : array-like of shape (n_samples,) or (n_samples, n_channels), optional
            The history. By default, the stream so far.
        controls : array-like of shape (n_steps, n_controls), optional
            The controls of each forecast row. By default, the last ones are held.
        return_std : bool, default=False
            Whether to return the standard deviation of the error as well, noise
            included. It is measured on the newest rows of the stream.

        Returns
        -------
        ndarray or frame of shape (n_steps,) or (n_steps, n_states)
            The states, held as X was, or the last chunk of the stream. With
            `return_std`, a pair of them.
        """
        learner = self._system
        stream = learner.stream
        n_steps = check_n_steps(n_steps, stream.n_channels)
        record = None if X is None else self._read(X)
        samples = learner.samples(record.tail if record else None)
        n_samples = stream.counts.item(SAMPLES)
        layout = record.layout if record else layout_now(self._clock, n_samples)
        if not len(samples):
            raise ValueError(
                "The last row is a gap, so there is no state to forecast from. Pass an "
                "X that ends with a complete row, or update with one."
            )
        plan = self._read_plan(
            controls, n_steps, samples[:1, stream.n_states :], layout
        )
        rows = self._look_ahead("forecast", learner, samples, plan, n_steps)
        mean = frame_after(rows, layout, self._states, self.dt_)
        if return_std is False or not check_flag("return_std", return_std):
            return mean
        std = forecast_std(self._errors(), samples[:, : stream.n_states], n_steps)
        return mean, frame_after(std, layout, self._states, self.dt_)

    def modes(self) -> Modes:
        """Return the oscillating eigenvalues, with their shapes and sizes.

        Returns
        -------
        Modes
            A mode's amplitude is that of a steady tone with its power in the window,
            which tells the plant's modes from those that only fit noise. The standard
            errors are NaN.
        """
        A, _, C, *_ = self._affine_system()
        return self._modes(A, C, self._system.state_moments())

    @property
    def coef_(self) -> FloatArray:
        """The map from a delay vector, oldest sample first, to the next state or y.

        Its shape is (n_states or n_targets, n_delays * n_channels).
        """
        coef = self._predictor.arx().coef
        return coef.reshape(len(coef), -1)

    @property
    def intercept_(self) -> FloatArray:
        """The constant term of each row of `coef_`."""
        return self._predictor.arx().intercept

    @property
    def A_(self) -> FloatArray:
        """The companion matrix, which advances the states' delay vector by a row."""
        return companion(self._system.arx())[0]

    @property
    def B_(self) -> FloatArray:
        """What the controls' delay vector adds to the step of `A_`."""
        return companion(self._system.arx())[1]

    @property
    def D_(self) -> FloatArray:
        """What each control adds to the states of its own row; see `feedthrough`."""
        return self._system.arx().direct

    @property
    def controls_identified_(self) -> NDArray[np.bool_]:
        """For each control, whether the window and the prior show its effect.

        They don't if it follows from the past and the states, or if what doesn't
        follow from the past is mostly the states' noise, fed back. `fit` also puts its
        record to the other models' test, for controls that are too weak or too alike.
        That verdict holds until as many pairs again have come, or a window of them.
        """
        check_is_fitted(self)
        identified = np.array(self._own.identified(), dtype=np.bool_)
        test = self._fit_test
        if test and self._own.stream.counts[PAIRS] < test["until"]:
            identified &= test["identified"]
        return identified

    @property
    def eigenvalues_(self) -> ComplexArray:
        """The eigenvalues of `A_` in continuous time (1/s), the least stable first."""
        return eigenvalues(self._system.arx(), self.dt_)

    @property
    def spectral_radius_(self) -> float:
        """The largest magnitude among the eigenvalues of `A_`; above 1 is unstable."""
        return float(np.abs(np.linalg.eigvals(self.A_)).max())

    @property
    def one_step_error_(self) -> FloatArray:
        """The RMS residual of each row of `coef_` on the newest 64 pairs, in its units.

        It is NaN before the first pair.
        """
        return self._predictor.recent_error()

    @property
    def n_samples_seen_(self) -> int:
        """Rows in the stream so far, gaps included."""
        return int(self._predictor.stream.counts[SAMPLES])

    def set_params(self, **params: Any) -> Self:
        """Set parameters, which take effect at the next `fit`.

        Parameters
        ----------
        **params : dict
            Parameters of the constructor.

        Returns
        -------
        self
            The model.
        """
        self.__dict__.pop("_fast", None)
        return super().set_params(**params)

    def _stored_state(self) -> State:
        return {
            name: checkpoint(value.stream) if isinstance(value, Learner) else value
            for name, value in vars(self).items()
            # A loaded model makes these anew, or finds them out again.
            if name not in ("_fast", "_warnings", "_bands")
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        for name in "_own", "_direct":
            if known := state.get(name):
                stream = resume(self._open(len(known["last_y"])), known)
                setattr(self, name, Learner(stream))
                self._warnings = GivenWarnings()

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        added = {"prior_weight": 0.0, "feedthrough": False}
        if "_settings" not in state:
            return added | state
        upgrade: Any = from_format_1 if version == 1 else from_format_2
        return (
            added
            | state
            | {
                "_settings": added | state["_settings"],
                "_own": upgrade(state["_own"]),
                "_direct": state["_direct"] and upgrade(state["_direct"]),
                "boundaries_": np.zeros(0, dtype=np.intp),
                "_student": False,  # so that its bands keep their width
            }
        )

    def _checked_settings(self, n_channels: int, names: Any) -> State:
        return {
            "n_delays": check_integer("n_delays", self.n_delays),
            "window": check_integer("window", self.window, options=[None]),
            "forgetting": check_number(
                "forgetting", self.forgetting, maximum=1, exclude_minimum=True
            ),
            "controls": split_columns(self.controls, n_channels, names)[1],
            "alpha": check_number("alpha", self.alpha, options=AUTO),
            "fit_intercept": check_flag("fit_intercept", self.fit_intercept),
            "horizon": check_horizon(self.horizon),
            "dt": check_dt(self.dt),
            "prior_weight": check_number("prior_weight", self.prior_weight),
            "feedthrough": check_flag("feedthrough", self.feedthrough),
        }

    def _open(self, n_y: int) -> Stream:
        """Return a blank stream for `n_y` targets, or for the next sample."""
        given = self._settings
        return open_stream(
            self._states,
            self._inputs,
            n_y,
            n_delays=given["n_delays"],
            window=given["window"],
            forgetting=given["forgetting"],
            alpha=None if given["alpha"] == "auto" else given["alpha"],
            intercept=given["fit_intercept"],
            feedthrough=given["feedthrough"],
        )

    def _start(self, X: Any, y: Any) -> tuple[Record, Record | None]:
        """Read the first rows, and open empty streams for their kind."""
        record = read_record(X, dt=check_dt(self.dt))
        target = None if y is None else read_target(y, record)
        check_channels(self, record, reset=True)
        n_channels, labels = record.n_channels, record.layout["labels"]
        self._settings = given = self._checked_settings(n_channels, labels)
        check_size(given["n_delays"], n_channels, given["window"])
        self._states, self._inputs = split_columns(given["controls"], n_channels, None)
        self._input_labels = record.labels(self._inputs)
        self._horizon = given["horizon"]
        self._target = target and target.layout | {"index": {}}
        self._clock = Clock(
            dt=given["dt"],
            n_steps=math.inf if given["dt"] else 0,
            layout=record.layout | {"index": None},
            n_samples=0,
        )
        self._warnings = GivenWarnings()
        self._bands = self._fast = None
        self._student = True  # whether bands allow for the few errors behind them
        self.boundaries_ = np.zeros(0, dtype=np.intp)
        self._own = Learner(self._open(0))
        self._direct = Learner(self._open(target.n_channels)) if target else None
        return record, target

    @all_or_nothing
    def _first_chunk(self, X: Any, y: Any) -> Self:
        record, target = self._start(X, y)
        # A few rows of many channels are a fair chunk, though no fair record.
        if record.n_rows >= max(record.n_channels, 20):
            check_plausible(record)
        if self._settings["prior_weight"]:
            warn(
                f"prior_weight={self.prior_weight!r} has no effect: it weighs the "
                "pairs given to fit, but this stream began without a call of fit.",
                FitWarning,
            )
        self._learn(record, target)
        return self

    def _continue(self, record: Record, y: Any, *, sample: bool = False) -> Self:
        """Learn more rows, unless they would not continue the stream as it began."""
        names = getattr(self, "feature_names_in_", None)
        began = self._settings
        for name, value in self._checked_settings(self.n_features_in_, names).items():
            if value != began[name]:
                raise ValueError(
                    f"{name} has changed from {began[name]!r} to {value!r} in "
                    "mid-stream. Call fit to start a new stream."
                )
        target = None if y is None else read_target(y, record)
        self._check_target(target)
        compile_all()
        self._learn(record, target, sample=sample)
        return self

    def _check_target(self, target: Record | None) -> None:
        ours, theirs = self._predictor.stream.n_y, target.n_channels if target else 0
        if ours != theirs:
            was, got = (
                f"a y of {n} column(s)" if n else "no y" for n in (ours, theirs)
            )
            raise ValueError(
                f"This stream began with {was}, but got {got}. Give y with all rows "
                "(NaN where it is unknown) or with none."
            )

    def _learn(
        self, record: Record, target: Record | None, *, sample: bool = False
    ) -> None:
        """Feed checked rows to the streams: all of them, or none if interrupted."""
        own, direct = self._own.stream, self._predictor.stream
        clock, joined = tick(
            self._clock, record, self.n_samples_seen_, running=own.counts[DEPTH] > 0
        )
        with undone_on_failure([own, direct] if target else [own], record.n_rows):
            learn_record(own, record, None, joined=joined)
            if target:
                learn_record(direct, record, target, joined=joined)
            self.__dict__.update(
                _clock=after_sample(self._clock, clock) if sample else clock,
                dt_=clock["dt"] or 1.0,
                _timed=clock["n_steps"] >= SETTLED,
            )

    def _update_checked(self, x: Any, y: Any) -> Self:
        """Do `update` with all the checks of `partial_fit`."""
        row, y = as_row(x, "x", self), None if y is None else as_row(y, "y")
        if hasattr(self, "dt_"):
            stamped = library_of(row) is not None and x.name in row.index
            dt = self.dt_ if self._timed else None
            record = read_record(row, dt=dt, name="x", timed=stamped, like=self._layout)
            self._continue(record, y, sample=True)
        else:
            compile_all()
            self._first_chunk(row, y)
        if not self._direct:
            self._fast = row.shape[1:], np.empty(row.shape), tuple(self._own.stream)
        return self

    def _read_plan(
        self, controls: Any, n_steps: int, last: FloatArray, layout: Layout
    ) -> FloatArray:
        """Return a copy of the planned controls, or of the one row `last` to hold."""
        if controls is None:
            return last.copy()
        plain = type(controls) is np.ndarray and controls.dtype == np.float64
        fits = plain and last.size and controls.shape == (n_steps, last.size)
        if not (fits and math.isfinite(controls.sum())):
            controls = read_future_controls(
                controls, n_steps, last[0], self._input_labels, layout, self.dt_
            )
        return np.array(controls, order="C")

    @np.errstate(all="ignore")
    def _test_controls(self, record: Record) -> State:
        """Put the fitted rows that stay in the solution to the shared test."""
        stream = self._own.stream
        count = stream.counts.item(PAIRS)
        kept = count if stream.prior_pairs else min(count, stream.window)
        segments = cut(record.segments, count - kept, record.n_rows)
        test = check_controls(FitData(segments, self._states, self._inputs))
        test = test._replace(determined=test.determined & (not stream.lead))
        return {
            "identified": test.identified,
            "message": unidentified_message(test, self._names(self._inputs)),
            "until": count + min(count, stream.window),
        }

    def _estimate(self, record: Record, *, check: bool) -> FloatArray:
        learner = self._predictor
        rows = record.map(
            lambda x: learner.predict(x, self._horizon), learner.stream.n_targets
        )
        self._check_estimates("predict", record, rows)
        return rows

    def _scored_estimate(
        self, record: Record, target: Record | None, verbose: bool = False
    ) -> FloatArray:
        target = target if self._direct else None
        self._check_target(target)
        return backtest_record(
            self._predictor.stream, record, target, self._horizon, verbose
        )

    def _look_ahead(
        self,
        method: str,
        learner: Learner,
        samples: FloatArray,
        plan: FloatArray,
        n_steps: int,
        gain: FloatArray | None = None,
    ) -> FloatArray:
        """Do the learner's `look_ahead`, with its warnings."""
        stream = learner.stream
        rows, far = learner.look_ahead(samples, plan, n_steps, gain)
        if not self._warnings.too_few_pairs(method, stream) and far and _bends(rows):
            self._check_run(rows, learner.as_rows(samples), plan, method)
        if len(samples) < stream.n_delays and learner.lacks_history(len(samples)):
            self._warnings.short_history(method, len(samples), stream.n_delays)
        return rows

    def _check_estimates(self, method: str, record: Record, rows: FloatArray) -> None:
        too_few = self._warnings.too_few_pairs(method, self._predictor.stream)
        if record.segments and not (too_few or self._direct):
            given = limits_of(record.segments)
            low, high = given[:, self._states]
            found = limits_of([rows[span] for span in record.spans])
            # The full check takes as long as a short backtest.
            if not np.all((found >= 2 * low - high) & (found <= 2 * high - low)):
                self._check_run(
                    rows[record.complete()], given, given[:, self._inputs], method
                )

    def _check_run(
        self, rows: FloatArray, given: FloatArray, plan: FloatArray, method: str = ""
    ) -> None:
        """Give the engine's warning once for each method; `simulate` names none."""
        if (cause := f"{method}: diverges") not in self._warnings:
            with held_warnings() as held:
                super()._check_run(rows, given, plan)
            for warning in held:
                self._warnings.give(cause, f"{warning} See spectral_radius_.")

    def _check_controls(self, method: str) -> None:
        """Warn a controller, once, that the effect of some controls is not known."""
        too_few = self._warnings.too_few_pairs(method, self._system.stream)
        if too_few or "controls" in self._warnings:
            return
        if not all(known := self._own.identified()):
            names = np.array(self._names(self._inputs))[np.logical_not(known)]
            self._warnings.give("controls", UNIDENTIFIED.format(names.tolist()))
        elif not self.controls_identified_.all():
            self._warnings.give("controls", self._fit_test["message"])

    def _errors(self) -> ErrorTable | None:
        until = measured_until(self._predictor.stream)
        if self._bands is None or self._bands[0] != until:
            errors = measure_errors(
                self._system, self._predictor, self._horizon, self._student
            )
            self._bands = until, errors
        return self._bands[1]

    @property
    def _limits(self) -> FloatArray:  # type: ignore[override]
        """The least and the greatest value of each column in the newest rows."""
        stream = self._own.stream
        # The pairs reach further back in a long window, and format 1 kept no rows.
        targets = self._own.as_rows(newest_pairs(stream)[:, stream.first :])
        rows = np.vstack([stream.rows, targets])
        return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])

    @property
    def _tail(self) -> FloatArray:  # type: ignore[override]
        return self._own.as_rows(self._own.samples())

    @property
    def _layout(self) -> Layout:  # type: ignore[override]
        """How the newest chunk was held, and where its index ended."""
        return self._clock["layout"]

    @property
    def _predictor(self) -> Learner:
        """The stream whose targets `predict` estimates."""
        if "_own" not in self.__dict__:
            check_is_fitted(self)
        return self._direct or self._own

    @property
    def _system(self) -> Learner:  # type: ignore[override]
        """The stream whose targets are the next states."""
        learner = self._predictor
        to_next_row = self._direct and self._horizon == 1
        if not (to_next_row and y_is_next_state(self._own, learner.stream)):
            return self._own
        if is_in_other_units(learner.stream):
            self._warnings.give("y", Y_IN_OTHER_UNITS, InputWarning)
        return learner

    def _affine_system(self, history: FloatArray | None = None) -> AffineSystem:
        return affine_system(self._system.arx())

    def _state_after(self, history: FloatArray) -> FloatArray:
        self._check_controls("linear_model")
        model = self._system.arx()
        if len(history) < model.span:
            self._warnings.short_history("linear_model", len(history), model.span)
        return state_after(model, model.warm_up(history[-model.span :])[-1])

    def _prediction_matrices(
        self, n_steps: int, state: FloatArray, X: Any
    ) -> tuple[FloatArray, FloatArray]:
        learner = self._system
        stream = learner.stream
        before = learner.samples(None if X is None else self._read(X).tail)
        samples = np.zeros((min(len(before) + 1, stream.n_delays), stream.n_channels))
        samples[0, : stream.n_states] = state
        samples[1:] = before[: len(samples) - 1]
        plan = np.zeros((1, len(self._inputs)))
        gain = np.zeros((n_steps, stream.n_states, n_steps, plan.size))
        method = "prediction_matrices"
        free = self._look_ahead(method, learner, samples, plan, n_steps, gain)
        if not all(self._own.identified()):
            self._check_controls(method)
        return free.ravel(), gain.reshape(free.size, -1)


def _as_array(sample: Any) -> Any:
    """Return plain numbers as an array, and None for a ragged list."""
    with suppress(ValueError):
        return np.array(sample, ndmin=1)


@np.errstate(all="ignore")
def _bends(rows: FloatArray) -> bool:
    """Tell whether a forecast is anything but the exact continuation of a ramp."""
    bends = np.abs(np.diff(rows, 2, axis=0))
    return not (len(bends) and bends.max() < 1e-12 * np.abs(rows).max())
