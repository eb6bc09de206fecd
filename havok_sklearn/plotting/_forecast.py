"""A forecast over the measurement."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._havok import HAVOKModel
from .._numerics.arrays import FloatArray
from .._online import OnlineTimeDelayDMD
from ._display import BLUE, COMPACT, Display, check_index, fitted, time_unit


@dataclass(eq=False)
class ForecastDisplay(Display):
    """A forecast over the measurement, with the histogram of its errors beside it.

    After `plot`, the histogram's axes are in ``histogram_ax_``.

    Parameters
    ----------
    time, measured, forecast : ndarray of shape (n_samples,)
        The time that each row is about, and its two values.
    name : str, default="x"
        What was measured.
    unit : str, default="measurement units"
        Its unit.
    time_unit : str, default="s"
        The unit of time.
    label : str, default="forecast"
        The forecast's entry in the legend.
    """

    time: FloatArray
    measured: FloatArray
    forecast: FloatArray
    name: str = "x"
    unit: str = "measurement units"
    time_unit: str = "s"
    label: str = "forecast"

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
        ax: Any = None,
    ) -> Self:
        """Draw the forecasts that ``score`` judges: `horizon` rows ahead of each row.

        Parameters
        ----------
        estimator : estimator
            A fitted HAVOKModel, or an OnlineTimeDelayDMD, whose backtest is drawn.
        X : array-like, or list of recordings
            The record.
        y : array-like, optional
            The target, if the model was fitted with one.
        channel : int, default=0
            The state, or column of y, to show.
        unit : str, default="measurement units"
            Its unit, for the axes.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        ForecastDisplay
            The display.
        """
        model, X = fitted(cls, estimator, (HAVOKModel, OnlineTimeDelayDMD), X)
        record, truth, estimate = model._aligned(X, y)
        j = check_index("channel", channel, truth.shape[1])
        names = (
            model._target["labels"] if model._target else record.labels(model._states)
        )
        ahead, clock = model._horizon * model.dt_, time_unit(model)
        return cls(
            ahead + model.dt_ * np.arange(len(truth)),
            truth[:, j],
            estimate[:, j],
            name=names[j] if names and isinstance(names[j], str) else f"x{j}",
            unit=unit,
            time_unit=clock,
            label=f"forecast, {ahead:.3g} {clock} ahead",
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        ax.plot(self.time, self.measured, color="0.7", lw=2.5, label="measurement")
        # The measurement sets the range, so a diverged forecast can't flatten it.
        ax.margins(x=0, y=0.15)
        ax.set_ylim(ax.get_ylim())
        ax.plot(self.time, self.forecast, color=BLUE, lw=0.9, label=self.label)
        ax.set(xlabel=f"time [{self.time_unit}]", ylabel=f"{self.name} [{self.unit}]")
        ax.legend(ncols=2, loc="upper right", **COMPACT)

        self.histogram_ax_ = side = ax.inset_axes([1.035, 0, 0.2, 1])
        errors = self.forecast - self.measured
        errors = errors[np.isfinite(errors)]
        if len(errors):
            # The few errors beyond the limit are counted in the outer bins.
            limit = 1.2 * np.quantile(np.abs(errors), 0.99) or 1.0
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
