"""A forecast over the measurement."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from .._core.params import is_number, refuse
from .._engine.bands import NoErrorsError
from .._engine.model import DynamicalModel
from .._input import Record, read_target
from .._input.calendars import HOUR
from .._numerics.arrays import FloatArray
from ._display import (
    BLUE,
    COMPACT,
    LEGEND_ROOM,
    THIN,
    Display,
    beside,
    check_index,
    fitted,
    time_unit,
)

_COVERAGE = 0.9


@dataclass(eq=False)
class ForecastDisplay(Display):
    """A forecast and its band over the measurement, beside a histogram of errors.

    After `plot`, the histogram's axes are in ``histogram_ax_``.

    Parameters
    ----------
    time, measured, forecast : ndarray of shape (n_samples,)
        The time or date that each row is about, and its two values. For a future that
        is yet to be measured, `measured` is None, and there is no histogram.
    name : str, default="x"
        What was measured.
    unit : str, default="measurement units"
        Its unit.
    time_unit : str, default="s"
        The unit of time.
    label : str, default="forecast"
        The forecast's entry in the legend.
    std : ndarray of shape (n_samples,), optional
        The standard deviation of the forecast's error. Without it there is no band.
    coverage : float, default=0.9
        The share of normal errors that the band holds.
    dates : array-like of shape (n_samples,), optional
        Dates to show in place of `time`.
    """

    time: FloatArray
    measured: FloatArray | None
    forecast: FloatArray
    name: str = "x"
    unit: str = "measurement units"
    time_unit: str = "s"
    label: str = "forecast"
    std: FloatArray | None = None
    coverage: float = _COVERAGE
    dates: Any = None

    _size = (9.0, 3.4)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        channel: int = 0,
        unit: str = "measurement units",
        coverage: float | None = _COVERAGE,
        ax: Any = None,
    ) -> Self:
        """Draw the forecasts that ``score`` judges: `horizon` rows ahead of each row.

        Parameters
        ----------
        estimator : estimator
            A fitted dynamical model. Of an OnlineTimeDelayDMD, the backtest is drawn,
            within the band of the model as it stands.
        X : array-like, or list of recordings
            The record.
        y : array-like, optional
            The target, if the model was fitted with one.
        channel : int, default=0
            The state, or column of y, to show.
        unit : str, default="measurement units"
            Its unit, for the axes.
        coverage : float or None, default=0.9
            The share of the errors that the band is to hold; None draws no band.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        ForecastDisplay
            The display.
        """
        if coverage is not None and not (is_number(coverage) and 0 < coverage < 1):
            refuse("coverage", coverage, "a share below 1 and above 0", "None")
        model, X = fitted(cls, estimator, (DynamicalModel,), X)
        record, truth, forecast = model._aligned(X, y)
        j = check_index("channel", channel, truth.shape[1])
        labels = (
            record.labels(model._states)
            if y is None
            else read_target(y, record).layout["labels"]
        )
        std = None
        # A model that was stored without its errors is still drawn.
        with suppress(NoErrorsError):
            if coverage:
                _, spread = model.predict(X, return_std=True)
                std = read_target(spread, record).stacked()[:, j]
        horizon, clock = model._horizon, time_unit(model)
        # From a step of an hour on, dates say more than the seconds since the start.
        dates = _dates(X, record, horizon) if model.dt_ >= HOUR else None
        reach = (
            f"{horizon * model.dt_:.3g} {clock}"
            if dates is None
            else f"{horizon} step(s)"
        )
        return cls(
            model.dt_ * (horizon + np.arange(len(truth))),
            truth[:, j],
            forecast[:, j],
            name=labels[j] if labels and isinstance(labels[j], str) else f"x{j}",
            unit=unit,
            time_unit=clock,
            label=f"forecast, {reach} ahead, R² {model.score(X, y):.4g}",
            std=std,
            coverage=coverage or _COVERAGE,
            dates=dates,
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        time = self.time if self.dates is None else self.dates
        forecast = np.asarray(self.forecast)
        std = 0.0 if self.std is None else np.asarray(self.std)
        reach = ndtri((1 + self.coverage) / 2) * std
        in_numbers = np.asarray(time).dtype.kind in "fiu"
        ax.set(
            xlabel=f"time [{self.time_unit}]" if in_numbers else "time",
            ylabel=f"{self.name} [{self.unit}]",
            xmargin=0,
            ymargin=LEGEND_ROOM,
        )
        if self.measured is not None:
            ax.plot(time, self.measured, color="0.7", lw=3 * THIN, label="measurement")
            # The measurement sets the range, so a diverged forecast can't flatten it.
            low, high = ax.get_ylim()
            room = min(np.max(np.nan_to_num(reach)), high - low)
            ax.set_ylim(low - room, high + room)
            self._draw_errors(ax, forecast - np.asarray(self.measured))
        ax.plot(time, forecast, color=BLUE, lw=THIN, label=self.label)
        if self.std is not None:
            ax.fill_between(
                time,
                forecast - reach,
                forecast + reach,
                color=BLUE,
                alpha=0.2,
                lw=0,
                label=f"{100 * self.coverage:g}% band",
            )
        ax.legend(ncols=3, loc="upper right", **COMPACT)

    def _draw_errors(self, ax: Any, errors: FloatArray) -> None:
        self.histogram_ax_ = side = beside(ax, 0.2)
        errors = errors[np.isfinite(errors)]
        if len(errors):
            # The few errors beyond the limit are counted in the outer bins.
            limit = np.quantile(np.abs(errors), 0.995) or 1.0
            side.hist(
                np.clip(errors, -limit, limit),
                np.linspace(-limit, limit, 42),
                weights=np.full(len(errors), 100 / len(errors)),
                orientation="horizontal",
                color=BLUE,
            )
        side.yaxis.set(ticks_position="right", label_position="right")
        side.locator_params(axis="x", nbins=3, prune="lower")
        side.set(xlabel="rows [%]", ylabel=f"error [{self.unit}]")


def _dates(X: Any, record: Record, horizon: int) -> Any:
    """Return the date that each row's forecast is about; None without dates."""
    if not hasattr(getattr(X, "index", None), "tz_localize"):
        return None
    dates = record.select(X.index.tz_localize(None).to_numpy())
    return np.append(dates, np.full(horizon, "NaT", dates.dtype))[horizon:]
