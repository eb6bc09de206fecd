"""Online time-delay dynamic mode decomposition."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.base import all_or_nothing, check_channels
from .._core.linear import AffineSystem, LinearDynamicalModel, StateSpace
from .._core.params import check_dt, check_flag, check_integer, check_number
from .._core.warn import warn
from .._input import (
    Record,
    check_plausible,
    frame_after,
    read_record,
    read_target,
    require_length,
    split_columns,
)
from .._numerics.arrays import ComplexArray, FloatArray
from .._numerics.online.companion import (
    coefficients,
    companion,
    multipliers,
    recent_error,
    state_space,
)
from .._numerics.online.stream import (
    DEPTH,
    PAIRS,
    SAMPLES,
    Fields,
    Stream,
    copy_stream,
    history,
    learn,
    open_stream,
)
from ..exceptions import ForecastWarning
from . import streams
from .clock import SETTLED, layout_now, start_clock, tick
from .samples import as_array, as_plan, as_row


class OnlineTimeDelayDMD(LinearDynamicalModel):
    """A linear model on delay vectors that learns one sample at a time.

    The method of Pikuliński and Malczyk: weighted least squares from a delay vector
    of all columns to the next state, over the newest `window` such pairs. A sample
    costs O(d²) for d = ``n_delays * n_channels`` regressors, and the O(d³) solution
    waits until a forecast or an attribute asks for it.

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
        The ridge, which pulls toward "the state stays as it is". "auto" follows the
        window's noise, damps controls that feed it back, and vanishes on clean linear
        data. A number penalises the coefficients of the regressors after they are
        centred and scaled to unit norm in the window. 0 is plain least squares, with
        the answer of minimum norm where the regressors are dependent.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    horizon : int, default=1
        Rows ahead that `predict`, `backtest` and `score` look.
    dt : float, optional
        Seconds between rows. By default from a time or float index, else 1.

    Attributes
    ----------
    dt_ : float
        Seconds between rows.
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
    eigenvalues always describe X's own dynamics, in X's units; they take y as the next
    state only where it is that, or where X's rows are unrelated snapshots.

    `to_scipy` and `to_control` give a discrete system from the controls to the states,
    without `intercept_`. Its state is the states' delay vector, then the past
    controls. Without controls, its one input is a constant 1 that adds the intercept.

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

    # The shape of a sample that `update` may take unchecked; None until it has checked.
    _sample_shape: tuple[int] | None = None
    _warned: set[tuple[str, bool]]
    _spare: list[Fields]

    _own: Fields
    _direct: Fields | None

    def __init__(
        self,
        n_delays: int = 1,
        *,
        window: int | None = None,
        forgetting: float = 1.0,
        controls: Any = None,
        alpha: float | str = "auto",
        fit_intercept: bool = True,
        horizon: int = 1,
        dt: float | None = None,
    ) -> None:
        self.n_delays = n_delays
        self.window = window
        self.forgetting = forgetting
        self.controls = controls
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.horizon = horizon
        self.dt = dt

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
        needed = self._settings["n_delays"] + (y is None)
        require_length(record, needed, f"n_delays={self.n_delays}")
        check_plausible(record)
        self._learn(record, target)
        if not self._predictor.counts[PAIRS]:
            raise ValueError("y is NaN in every row that has a full delay window.")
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
            The model, which a refused chunk leaves as it was.
        """
        if not hasattr(self, "dt_"):
            return self._first_chunk(X, y)
        record = self._read(X)
        self._learn(record, self._read_next_target(y, record))
        return self

    def update(self, x: Any, y: Any = None) -> Self:
        """Continue the stream with one sample, or start it.

        An array or list of numbers, without y, takes a few microseconds.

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
        sample = as_array(x) if type(x) in (list, tuple, float) else x
        plain = y is None and type(sample) is np.ndarray and sample.dtype.kind in "fiu"
        if plain and sample.shape == self._sample_shape:
            inbox = self._inbox
            inbox[0] = sample
            if learn(self._own, inbox):
                return self
        return self._update_checked(x, y)

    def predict(self, X: Any) -> Any:
        """Forecast `horizon` rows ahead of each row, with the model as it stands.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            A new recording, or a list of them. Row t uses the states up to t, and
            the controls before ``t + horizon``.

        Returns
        -------
        ndarray, frame or list of them
            One row of states, or of y, for each row of X; NaN in gaps.
        """
        record = self._read(X)
        rows, diverges = streams.predict(self._predictor, record, self._horizon)
        self._report("predict", self._predictor, diverges)
        return self._as_output(rows, record)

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
        rows, diverges = self._backtest(record, target, verbose)
        self._report("backtest", self._predictor, diverges)
        return self._as_output(rows, record)

    def forecast(self, n_steps: int, X: Any = None, controls: Any = None) -> Any:
        """Return the states that follow the last row of X.

        Parameters
        ----------
        n_steps : int
            Rows to forecast.
        X : array-like of shape (n_samples,) or (n_samples, n_channels), optional
            The history. By default, the stream so far.
        controls : array-like of shape (n_steps, n_controls), optional
            The controls of each forecast row. By default, the last ones are held.

        Returns
        -------
        ndarray or frame of shape (n_steps,) or (n_steps, n_states)
            The states, held as X was, or the last chunk of the stream.
        """
        if type(n_steps) is not int or n_steps < 1:
            n_steps = check_integer("n_steps", n_steps)
        stream = self._dynamics
        if X is None:
            samples = history(stream)
            layout = layout_now(self._clock, stream.counts.item(SAMPLES))
        else:
            record = self._read(X)
            newest = record.tail[: -stream.n_delays - 1 : -1]
            samples = np.array(newest[:, self._states + self._inputs], order="C")
            layout = record.layout
        if not len(samples):
            raise ValueError(
                "The last row is a gap, so there is no state to forecast from. Pass an "
                "X that ends with a complete row, or update with one."
            )
        last = samples[:1, stream.n_states :]
        plan = as_plan(controls, n_steps, last, self._input_labels)
        rows, diverges = streams.forecast(stream, samples, plan, n_steps, self._spare)
        self._report("forecast", stream, diverges)
        return frame_after(rows, layout, self._states, self.dt_)

    @property
    def coef_(self) -> FloatArray:
        """The map from a delay vector, oldest sample first, to the next state or y.

        Its shape is (n_states or n_targets, n_delays * n_channels).
        """
        stream = self._predictor
        slopes = coefficients(stream)[0]
        order = np.argsort(stream.columns[: stream.n_channels])
        return slopes[:, :, order].reshape(len(slopes), -1)

    @property
    def intercept_(self) -> FloatArray:
        """The constant term of each row of `coef_`."""
        return coefficients(self._predictor)[1]

    @property
    def A_(self) -> FloatArray:
        """The companion matrix, which advances the states' delay vector by a row."""
        return companion(coefficients(self._dynamics)[0])[0]

    @property
    def B_(self) -> FloatArray:
        """What the controls' delay vector adds to the step of `A_`."""
        return companion(coefficients(self._dynamics)[0])[1]

    @property
    def eigenvalues_(self) -> ComplexArray:
        """The eigenvalues of `A_` in continuous time (1/s), the least stable first."""
        values = multipliers(coefficients(self._dynamics)[0])
        with np.errstate(divide="ignore"):
            decay = np.log(np.abs(values)) / self.dt_
        return (decay + 1j * (np.angle(values) / self.dt_)).astype(np.complex128)

    @property
    def spectral_radius_(self) -> float:
        """The largest magnitude among the eigenvalues of `A_`; above 1 is unstable."""
        return float(abs(multipliers(coefficients(self._dynamics)[0])[0]))

    @property
    def one_step_error_(self) -> FloatArray:
        """The RMS residual of each row of `coef_` on the newest 64 pairs, in its units.

        It is NaN before the first pair.
        """
        return recent_error(self._predictor)

    @property
    def n_samples_seen_(self) -> int:
        """Rows in the stream so far, gaps included."""
        return int(self._predictor.counts[SAMPLES])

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
        self.__dict__.pop("_sample_shape", None)
        super().set_params(**params)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        for name in "_sample_shape", "_inbox", "_warned", "_spare":
            state.pop(name, None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "dt_"):
            # Loaded arrays may be read-only, or shared with the original.
            self._own = copy_stream(self._own)
            self._direct = self._direct and copy_stream(self._direct)
            self._warned, self._spare = set(), []

    def _checked_settings(self, n_channels: int, names: Any) -> dict[str, Any]:
        return {
            "n_delays": check_integer("n_delays", self.n_delays),
            "window": check_integer("window", self.window, options=[None]),
            "forgetting": check_number(
                "forgetting", self.forgetting, maximum=1, exclude_minimum=True
            ),
            "controls": split_columns(self.controls, n_channels, names)[1],
            "alpha": check_number("alpha", self.alpha, options=["auto"]),
            "fit_intercept": check_flag("fit_intercept", self.fit_intercept),
            "horizon": check_integer("horizon", self.horizon),
            "dt": check_dt(self.dt),
        }

    def _start(self, X: Any, y: Any) -> tuple[Record, Record | None]:
        """Read the first rows, and open empty streams for their kind."""
        record = read_record(X, dt=check_dt(self.dt))
        target = None if y is None else read_target(y, record)
        check_channels(self, record, reset=True)
        self._settings = given = self._checked_settings(record.n_channels, record.names)
        streams.check_size(given["n_delays"], record.n_channels, given["window"])
        columns = split_columns(given["controls"], record.n_channels, None)
        self._states, self._inputs = columns
        self._input_labels = record.labels(self._inputs)
        self._horizon = given["horizon"]
        self._target = target and target.layout | {"index": {}}
        self._clock = start_clock(given["dt"], record)
        self._warned, self._spare = set(), []
        self._sample_shape = None
        options = {name: given[name] for name in ("n_delays", "window", "forgetting")}
        options["alpha"] = None if given["alpha"] == "auto" else given["alpha"]
        options["intercept"] = given["fit_intercept"]
        self._own = open_stream(*columns, 0, **options)
        n_y = target.n_channels if target else 0
        self._direct = open_stream(*columns, n_y, **options) if n_y else None
        return record, target

    @all_or_nothing
    def _first_chunk(self, X: Any, y: Any) -> Self:
        record, target = self._start(X, y)
        # A few rows of many channels are a fair chunk, though no fair record.
        if record.n_rows >= max(record.n_channels, 20):
            check_plausible(record)
        self._learn(record, target)
        return self

    def _read_next_target(self, y: Any, record: Record) -> Record | None:
        """Read y, and refuse what would not continue the stream as it began."""
        names = getattr(self, "feature_names_in_", None)
        for name, value in self._checked_settings(self.n_features_in_, names).items():
            if value != self._settings[name]:
                raise ValueError(
                    f"{name} has changed from {self._settings[name]!r} to {value!r} in "
                    "mid-stream. Call fit to start a new stream."
                )
        target = None if y is None else read_target(y, record)
        self._check_target(target)
        return target

    def _check_target(self, target: Record | None) -> None:
        ours, theirs = self._predictor.n_y, target.n_channels if target else 0
        if ours != theirs:
            was, got = (
                f"a y of {n} column(s)" if n else "no y" for n in (ours, theirs)
            )
            raise ValueError(
                f"This stream began with {was}, but got {got}. Give y with all rows "
                "(NaN where it is unknown) or with none."
            )

    def _learn(self, record: Record, target: Record | None) -> None:
        """Feed checked rows to the streams."""
        running = bool(Stream(*self._own).counts[DEPTH])
        clock, joined = tick(self._clock, record, self.n_samples_seen_, running=running)
        streams.compile_all()
        streams.learn_record(self._own, record, None, joined=joined)
        if self._direct:
            streams.learn_record(self._direct, record, target, joined=joined)
        self._clock = clock
        self.dt_, self._timed = clock["dt"] or 1.0, clock["n_steps"] >= SETTLED
        self._inbox = np.empty((1, record.n_channels))
        self._sample_shape = None if self._direct else (record.n_channels,)

    def _update_checked(self, x: Any, y: Any) -> Self:
        """Do `update` by way of `partial_fit`, with all its checks."""
        row, y = as_row(x, "x"), None if y is None else as_row(y, "y")
        if not hasattr(self, "dt_"):
            return self._first_chunk(row, y)
        clock, names = self._clock, getattr(self, "feature_names_in_", None)
        record = read_record(row, name="x", timed=False)
        if names is not None and record.names not in (None, list(names)):
            raise ValueError(f"x has the names {record.names}, not {list(names)}.")
        if record.n_channels != self.n_features_in_:
            raise ValueError(
                f"x has {record.n_channels} values, but a sample of this stream has "
                f"{self.n_features_in_}. For several samples, use partial_fit."
            )
        record = read_record(record.stacked())
        self._learn(record, self._read_next_target(y, record))
        self._clock = clock  # a sample doesn't change how forecasts are held
        return self

    def _backtest(
        self, record: Record, target: Record | None, verbose: bool = False
    ) -> tuple[FloatArray, bool]:
        if self._direct:
            self._check_target(target)
        fields = self._direct or self._own
        return streams.backtest(fields, record, target, self._horizon, verbose)

    def _scored_estimate(self, record: Record, target: Record | None) -> FloatArray:
        return self._backtest(record, target)[0]

    def _report(self, method: str, stream: Stream, diverges: bool) -> None:
        """Warn of a forecast that can't be trusted, once for each method and cause."""
        n_pairs, needed = streams.n_pairs(stream), stream.first - 1 + int(stream.one)
        young = n_pairs < needed
        if not (young or diverges) or (method, young) in self._warned:
            return
        self._warned.add((method, young))
        if young:
            message = (
                f"{method} uses a model of only {n_pairs} pair(s) for {needed} "
                "coefficients of each target. Give it more samples, a longer window or "
                "fewer delays."
            )
        else:
            message = (
                f"The result of {method} diverges: see spectral_radius_. Unless the "
                f"plant is unstable, try another alpha than {self.alpha!r}, n_delays "
                "or window."
            )
        warn(message, ForecastWarning)

    @property
    def _predictor(self) -> Stream:
        """The stream whose targets `predict` estimates."""
        if "_own" not in self.__dict__:
            check_is_fitted(self)
        return Stream._make(self._direct or self._own)

    @property
    def _dynamics(self) -> Stream:
        """The stream whose targets are the next states."""
        stream = self._predictor
        if not self._direct:
            return stream
        own = Stream._make(self._own)
        return (
            stream
            if self._horizon == 1 and streams.y_is_next_state(own, stream)
            else own
        )

    def _state_space(self) -> StateSpace:
        return *state_space(*coefficients(self._dynamics)), self.dt_

    def _history(self, X: Any) -> FloatArray:
        if X is not None:
            return self._read(X).tail
        order = np.argsort(self._states + self._inputs)
        return history(self._dynamics)[::-1, order]

    def _affine_system(self) -> AffineSystem:
        slopes, offsets = coefficients(self._dynamics)
        A, B, C, D = state_space(slopes, offsets)
        n = len(self._inputs)
        return AffineSystem(A, B[:, :n], C, D[:, :n], offsets @ C, 0 * offsets)

    def _state_after(self, history: FloatArray) -> FloatArray:
        system, n_delays = self._affine_system(), self._settings["n_delays"]
        rows = history[np.maximum(np.arange(-n_delays, 0), -len(history))]
        state = np.r_[rows[:, self._states].ravel(), rows[:-1, self._inputs].ravel()]
        step = system.A @ state + system.B @ rows[-1, self._inputs]
        return step + system.state_offset
