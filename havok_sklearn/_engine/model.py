"""What every dynamical model answers: forecasts, runs, bands and scores."""

from abc import ABCMeta
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.modes import Modes, modes_of_model
from .._core.params import check_flag, check_n_steps
from .._core.warn import warn
from .._input import (
    Layout,
    Record,
    frame_after,
    labels_of,
    read_future_controls,
    read_record,
    read_target,
    require_length,
)
from .._numerics.arrays import FloatArray, limits_of, runs_of
from .._numerics.system import System
from ..exceptions import FitWarning, ForecastWarning
from .bands import FARTHEST, ErrorTable, forecast_std, predict_std
from .base import Estimator, check_channels, input_names
from .readout import apply_readout
from .scoring import (
    check_same_columns,
    check_sample_weight,
    future_states,
    r2,
    scored_rows,
)

# The share of a forecast's variance that a short history may leave open: 3% in RMS.
_UNCERTAIN = 1e-3
# An equilibrium that moves less than this a row, in standard deviations, is at rest.
_STILL = 1e-3


class DynamicalModel(MultiOutputMixin, RegressorMixin, Estimator, metaclass=ABCMeta):
    """A model whose row t of output estimates ``y[t]``, or the state `horizon` later.

    A fitted subclass has the attributes below, and writes `_errors`.
    """

    _system: System
    dt_: float
    _timed: bool  # whether dt_ is known, and not just 1
    _states: list[int]
    _inputs: list[int]
    _horizon: int
    _layout: Layout  # how X was held
    _target: Any  # how y was held, or None
    _readout: dict[str, FloatArray] | None  # the map from the states to y
    _tail: FloatArray  # the last rows of X
    _limits: FloatArray  # the least and the greatest sample of each fitted channel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Forecast `horizon` rows ahead of each row, from that row's past alone.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.
        return_std : bool, default=False
            Whether to return the standard deviation of the error too.

        Returns
        -------
        mean : array, frame or list, like X
            Row t estimates ``y[t]``; by default, the states at ``t + horizon``.
        std : array, frame or list, like X
            With `return_std`, the standard deviation of each error, noise included.
        """
        record = self._read(X)
        mean = self._as_output(self._estimate(record, check=True), record)
        if not check_flag("return_std", return_std):
            return mean
        return mean, self._as_output(predict_std(self._errors(), record), record)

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
            The rows to forecast.
        X : array-like, optional
            The history. By default, the data last fitted.
        controls : array-like of shape (n_steps, n_controls), optional
            The controls at each forecast row. By default the last ones are held.
        return_std : bool, default=False
            Whether to return the standard deviation of the error too.

        Returns
        -------
        mean : array or frame of n_steps rows, like X
            The states in measurement units, with the index of a frame continued.
        std : array or frame of n_steps rows, like X
            With `return_std`, the standard deviation of each error, noise included.
        """
        check_is_fitted(self)
        n_steps = check_n_steps(n_steps, self.n_features_in_)
        system = self._system
        record = None if X is None else self._read(X)
        history = (record.tail if record else self._tail)[-system.span :]
        layout = record.layout if record else self._layout
        if not len(history):
            raise ValueError(
                "The last row of X is a gap, so there is no state to forecast from. "
                "Pass X up to its last complete row."
            )
        labels = labels_of(self._layout, self._inputs)
        last = history[-1, self._inputs]
        plan = read_future_controls(controls, n_steps, last, labels, layout, self.dt_)
        # A short X is the user's choice, but a gap may have gone unnoticed.
        n_given = len(record.recordings[-1]) if record else system.span
        if len(history) < min(n_given, system.span):
            _check_history(system, len(history), n_steps)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = system.forecast([history], plan[np.newaxis])[0]
        self._check_run(rows, history, plan)
        mean = frame_after(rows, layout, self._states, self.dt_)
        if not check_flag("return_std", return_std):
            return mean
        std = forecast_std(self._errors(), history[:, self._states], n_steps)
        return mean, frame_after(std, layout, self._states, self.dt_)

    def simulate(self, X: Any) -> Any:
        """Run the model freely from X's first window, driven by X's controls.

        The rows before the end of that window are X's own, so leave them out of an
        error. The run starts anew after each gap, and a stretch that is shorter than a
        window gives NaN. A forced HAVOK model also takes its forcing from X: that shows
        how well it reproduces a record, and `forecast` how well it predicts one.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.

        Returns
        -------
        array, frame or list, like X
            The states, in measurement units.
        """
        record, system = self._read(X), self._system
        require_length(
            record, system.span, f"simulate with a window of {system.span} rows"
        )

        def run(x: FloatArray) -> FloatArray:
            if len(x) < system.span:
                return np.full((len(x), len(self._states)), np.nan)
            with np.errstate(over="ignore", invalid="ignore"):
                rows = system.simulate(x)
            self._check_run(rows, x, x[:, self._inputs])
            return rows

        return self._as_states(record.map(run, len(self._states)), record)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R² of the forecasts `horizon` rows ahead, averaged over channels.

        The online model is scored on its backtest. Gaps and rows without a target
        are left out. A forecast that diverges scores -1e12, never NaN.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_channels), or list
            One recording, or a list of them.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            The target of each row. By default, the state `horizon` rows later.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        float
            1 for a perfect forecast; higher is better.
        """
        return r2(*self._scored_pairs(X, y, sample_weight))

    def _errors(self) -> ErrorTable | None:
        """Return the forecast errors, if any. They may be measured only now."""
        raise NotImplementedError

    def _scored_estimate(self, record: Record, target: Record | None) -> FloatArray:
        """Return the estimates that `score` judges, one 2-D row for each row."""
        return self._estimate(record, check=False)

    def _estimate(self, record: Record, *, check: bool) -> FloatArray:
        system = self._system

        def ahead(x: FloatArray) -> FloatArray:
            rows = system.predict(x, self._horizon)
            if check:
                self._check_run(rows, x, x[:, self._inputs])
            return rows

        with np.errstate(over="ignore", invalid="ignore"):
            return apply_readout(self._readout, record.map(ahead, len(self._states)))

    def _check_run(self, rows: FloatArray, given: FloatArray, plan: FloatArray) -> None:
        """Warn of states far outside both the fitted and the `given` rows.

        A `plan` that is larger than the fitted controls widens the range as much.
        """
        low, high = limits_of([self._limits, given])[:, self._states]
        width = np.ptp(self._limits[:, self._inputs], axis=0)
        planned = np.ptp(limits_of([self._limits[:, self._inputs], plan]), axis=0)
        factor = np.max(planned[width > 0] / width[width > 0], initial=1.0)
        reach = FARTHEST * factor * (high - low) + 1e-9 * np.abs(high) + 1e-300
        least, most = limits_of([rows])
        if not ((least >= low - reach) & (most <= high + reach)).all():
            inside = ((rows >= low - reach) & (rows <= high + reach)).all(axis=1)
            warn(
                f"The model diverges: by its row {np.argmin(inside)} the output has "
                f"left the range of the data by {FARTHEST} times its width. Unless the "
                "system really grows so far, forecast fewer steps, or fit a simpler "
                "model or a record that covers these states and controls.",
                ForecastWarning,
            )

    def _modes(
        self, A: FloatArray, C: FloatArray, moments: FloatArray, drift: float = 0.0
    ) -> Modes:
        """Return the modes of a linear form, taken at a point that moves by `drift`."""
        if drift > _STILL:
            warn(
                "The model has no equilibrium near its record. The modes are those "
                f"about a point that moves by {drift:.2g} standard deviations a row.",
                FitWarning,
            )
        channels = labels_of(self._layout, self._states) or self._states
        return modes_of_model(A, C, moments, dt=self.dt_, channels=channels)

    def _names(self, columns: list[int]) -> list[str]:
        return list(map(str, input_names(self, None)[columns]))

    def _read(self, X: Any) -> Record:
        """Read a record that has to match the one of `fit`."""
        check_is_fitted(self)
        dt = self.dt_ if self._timed else None
        record = read_record(X, dt=dt, like=getattr(self, "_layout", None))
        check_channels(self, record, reset=False)
        return record

    def _as_output(self, rows: FloatArray, record: Record) -> Any:
        """Hold estimates as `record` was held, with the names and shape of y."""
        if self._target is None:
            return self._as_states(rows, record)
        labels, flat = self._target["labels"] or None, self._target["flat"]
        # Meta-estimators pass y as an array, and fail on a Series or a polars result.
        plain = flat or record.layout["library"] == "polars"
        if plain and self._target["library"] is None and not record.listed:
            return record.as_given(rows[:, 0] if flat else rows)
        return record.restore(rows, labels, flat=flat)

    def _as_states(self, rows: FloatArray, record: Record) -> Any:
        """Hold states as `record` held them."""
        flat = record.layout["flat"]
        return record.restore(rows, record.labels(self._states), flat=flat)

    def _aligned(self, X: Any, y: Any) -> tuple[Record, FloatArray, FloatArray]:
        """Return the record, and the target and the judged estimate of each row."""
        record = self._read(X)
        target = None if y is None else read_target(y, record)
        if target is not None:
            truth = target.stacked()
        elif self._target is None:
            truth = record.map(
                lambda x: future_states(x, self._states, self._horizon),
                len(self._states),
            )
        else:
            raise ValueError(
                f"This {type(self).__name__} was fitted with y, so scoring needs y too."
            )
        estimate = self._scored_estimate(record, target)
        check_same_columns(truth, estimate)
        return record, truth, estimate

    def _scored_pairs(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        """Return the targets, estimates and weights of the rows that can be scored."""
        record, truth, estimate = self._aligned(X, y)
        weights = check_sample_weight(sample_weight, record.n_given)
        weights = None if weights is None else record.select(weights)
        rows = scored_rows(record, truth)
        if weights is not None and not weights[rows].any():
            raise ValueError(
                f"sample_weight is zero for each of the {rows.sum()} rows that can be "
                "scored; the others are gaps or lack a target."
            )
        # Without gaps the rows form one run, which needs no copy.
        runs = runs_of(rows)
        kept = slice(*runs[0]) if len(runs) == 1 else rows
        return truth[kept], estimate[kept], None if weights is None else weights[kept]


def _check_history(system: System, n_rows: int, n_steps: int) -> None:
    """Warn if the `n_rows` since the last gap don't determine the forecast."""
    share = system.uncertainty(n_rows, n_steps)
    if not share <= _UNCERTAIN:
        effect = (
            f"may be off by {np.sqrt(share):.0%} of the signal"
            if share > 0
            else "has to estimate the rest"
        )
        warn(
            f"The history is short: a gap leaves {n_rows} row(s) of the {system.span} "
            f"in a window, so the forecast {effect}. Interpolate the gap, or forecast "
            "from the rows before it.",
            ForecastWarning,
        )
