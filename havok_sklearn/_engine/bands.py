"""The standard deviation of a forecast, from errors on rows that a model hadn't seen.

The model forecasts from many rows of its record, which gives the RMS error at each
step. Those errors are too small, as the model was fitted to the same rows. So twins are
fitted to earlier parts of the record, and the errors are widened by how much worse they
do on the rows after those: a rolling-origin evaluation (Tashman 2000).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict

import numpy as np

from .._core.warn import held_warnings, warn
from .._input import Record
from .._numerics.arrays import FloatArray, IntArray, limits_of, locate, spread_evenly
from .._numerics.bands import (
    geometric_grid,
    interpolate,
    motion,
    optimism,
    pooled,
    rms,
    size_by_motion,
    std_of_steps,
    widening,
)
from .._numerics.linalg import one_blas_thread
from .._numerics.system import BATCH, FitData, System, cut
from ..exceptions import ForecastWarning
from .readout import apply_readout
from .scoring import future_states

# The newest values of a record that are kept for the calibration: half a megabyte.
_KEPT_VALUES = 2**16
# However wide the record or short the memory, errors are measured on this many rows.
FEWEST_ROWS = 256
# The first twin shows what a long time without a refit costs, and the second is nearly
# as good as the model.
_FITTED_SHARES = (0.5, 0.75)
# n independent errors give their RMS to 1 / sqrt(2 n): 3% here, and 12% in a warm-up.
_ORIGINS = 512
_WARM_UP_ORIGINS = 32
# The cost grows with both; beyond them the errors follow a power law.
LONGEST_RUN = 512
_LONGEST_WARM_UP = 128
# What rounding leaves in running sums of the kept values.
_ROUNDING = 1e-10
# A forecast or a band of more than this many times the record's range gets a warning.
FARTHEST = 10


class NoErrorsError(ValueError):
    """A model has no errors to take a standard deviation from."""


class Motion(TypedDict):
    """The columns, mean and spread of the fitted states, and their `usual` motion."""

    states: list[int]
    centre: FloatArray
    unit: FloatArray
    usual: FloatArray


class ErrorTable(TypedDict):
    """RMS errors by the rows of history, `ages`, and by the `steps` ahead.

    They hold at the usual `motion`. After a full history, a share of their variance
    follows the motion in it.
    """

    ages: IntArray
    steps: IntArray
    forecast: FloatArray  # (ages, steps, states)
    predict: FloatArray  # (ages, targets)
    motion: Motion
    forecast_share: FloatArray  # (steps, states)
    predict_share: FloatArray  # (targets,)
    held_out: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(FitData):
    """The newest rows that a model was fitted to, and how it reads them.

    `targets` holds the y of each segment, if any, and `readout` maps a model's
    estimates to it. `span` is the rows of a full history, and `share` the part of all
    fitted rows that the segments hold.
    """

    targets: list[FloatArray] | None
    readout: dict[str, FloatArray] | None = None
    span: int
    horizon: int
    share: float = 1.0

    @property
    def n_origins(self) -> int:
        """Rows that follow a full history."""
        return self.n_windows(self.span + 1)

    def newest(self) -> Self:
        """Return a copy of as many of the newest rows as a calibration needs."""
        fewest = max(4 * (self.span + self.horizon), FEWEST_ROWS)
        wanted = max(_KEPT_VALUES // self.n_channels, fewest)
        return self.between(max(self.n_rows - wanted, 0), self.n_rows)

    def between(self, start: int, stop: int) -> Self:
        """Return a copy of some rows, counted through all segments."""

        def copied(parts: list[FloatArray]) -> list[FloatArray]:
            return [part.copy() for part in cut(parts, start, stop)]

        return replace(
            self,
            segments=copied(self.segments),
            targets=None if self.targets is None else copied(self.targets),
            share=self.share * (stop - start) / max(self.n_rows, 1),
            shared={},
        )

    def misses(
        self, model: System, number: int, rows: slice = slice(None)
    ) -> FloatArray:
        """Return the errors of ``predict`` on some rows of a segment."""
        x = self.segments[number][rows]
        estimate = apply_readout(self.readout, model.predict(x, self.horizon))
        if self.targets is None:
            return _misses(estimate, future_states(x, self.states, self.horizon))
        return _misses(estimate, self.targets[number][rows])


# Fits a twin to a part of the sample. It may raise a ValueError.
Refit = Callable[[Sample], System]


@np.errstate(all="ignore")
def forecast_std(
    table: ErrorTable | None, history: FloatArray, n_steps: int
) -> FloatArray:
    """Return each state's standard deviation, after some rows of the states.

    It is finite, and comes with a warning if the record can't justify it.
    """
    table = _usable(table)
    span = table["ages"][-1]
    age = np.array([len(history)])
    by_step = interpolate(table["ages"], table["forecast"], age)[0]
    if len(history) >= span:
        level = _levels(table["motion"], history[-span:], span)[-1]
        by_step *= widening(table["forecast_share"], level)
    std = std_of_steps(table["steps"], by_step, n_steps)

    # The range of a record is at least twice its standard deviation.
    most = FARTHEST * np.maximum(2 * table["motion"]["unit"], np.ptp(history, axis=0))
    wide = ~(std <= most).all(axis=1)
    if wide.any():
        warn(
            f"From row {np.argmax(wide)} on, the forecast's standard deviation is far "
            "larger than the data, so the forecast says nothing there. Forecast fewer "
            "steps, or fit a simpler model or a longer record.",
            ForecastWarning,
        )
    return np.where(np.isfinite(std), std, np.nan_to_num(most))


@np.errstate(all="ignore")
def predict_std(table: ErrorTable | None, record: Record) -> FloatArray:
    """Return the standard deviation of each row of ``predict``; NaN in gaps."""
    table = _usable(table)
    if np.isnan(table["predict"]).any():
        raise NoErrorsError(
            "return_std needs rows to measure errors on, but no fitted row has "
            "both a full window and a target. Fit on a longer record."
        )
    span = table["ages"][-1]
    by_age = interpolate(table["ages"], table["predict"], np.arange(1, span + 1))

    def std(x: FloatArray) -> FloatArray:
        rows = by_age[np.minimum(np.arange(len(x)), span - 1)]
        levels = _levels(table["motion"], x[:, table["motion"]["states"]], span)
        rows[span - 1 :] *= widening(table["predict_share"], levels[span - 1 :, None])
        return rows

    return record.map(std, by_age.shape[1])


def _usable(table: ErrorTable | None) -> ErrorTable:
    """Return the table of a model that has one, with a warning if it is too kind."""
    if table is None:
        raise NoErrorsError(
            "return_std needs errors on the fitted rows, and this model has none: "
            "it was stored by havok_sklearn 0.1, or its record is too short. Refit "
            "it, on more rows than one window."
        )
    if not table["held_out"]:
        warn(
            "The record is too short to hold rows out of the fit, so the standard "
            "deviation comes from the fit's own errors and is too small. Fit on "
            "more rows, or with fewer delays.",
            ForecastWarning,
        )
    return table


def calibrate(
    sample: Sample, model: System, refit: Refit, *, student: bool = True
) -> ErrorTable | None:
    """Measure the errors of `model`; None if no row follows a full history.

    An online checkpoint of format 2 measures its errors anew, and without `student`.
    """
    room = max(map(len, sample.segments), default=0) - sample.span
    if room < 1:
        return None
    # Half of the room, so that the last step still has many origins.
    steps = geometric_grid(min(max(room // 2, 1), LONGEST_RUN), 1.15)
    warm_up = min(sample.span - 1, _LONGEST_WARM_UP)
    short = geometric_grid(warm_up, 2.0) if warm_up else np.zeros(0, dtype=np.intp)
    with one_blas_thread(), held_warnings(), np.errstate(all="ignore"):
        usual = _usual_motion(sample)
        levels = [
            _levels(usual, x[:, sample.states], sample.span) for x in sample.segments
        ]
        origins = _origins(sample, _ORIGINS, len(steps))
        forecast, forecast_share = size_by_motion(
            _forecast_errors(sample, model, steps, [sample.span], _ORIGINS),
            np.array([levels[number][row - 1] for number, row in origins]),
        )
        predict, predict_share = size_by_motion(
            _predict_errors(sample, model)[:, np.newaxis],
            np.concatenate([each[sample.span - 1 :] for each in levels]),
        )
        if warm_up:
            early = _forecast_errors(sample, model, steps, short, _WARM_UP_ORIGINS)
            forecast = np.vstack([np.fmax(rms(early), forecast), forecast])
            early = _warm_up_errors(sample, model, short)
            predict = np.vstack([np.fmax(rms(early), predict), predict])
        twins = {s: _optimism(sample, model, refit, steps, s) for s in _FITTED_SHARES}
        # Each twin counts by the rows that it was judged on.
        found = [(1 - share, *each) for share, each in twins.items() if each]
        if found:
            weights, by_step, by_target = zip(*found, strict=True)
            forecast = np.fmax(forecast, forecast[-1] * pooled(by_step, weights))
            predict = np.fmax(predict, predict[-1] * pooled(by_target, weights))
        # The RMS of few errors is uncertain itself, as Student's t allows for.
        forecast *= np.sqrt(1 + 2 * student * steps / sample.n_origins)[:, np.newaxis]
        # Any value within the record's range would miss by less than that range.
        forecast = np.fmin(
            forecast, np.ptp(limits_of(sample.segments), axis=0)[sample.states]
        )
    return ErrorTable(
        ages=np.append(short, sample.span),
        steps=steps,
        forecast=forecast,
        predict=predict,
        motion=usual,
        forecast_share=forecast_share[0],
        predict_share=predict_share[0],
        held_out=bool(found),
    )


def _usual_motion(sample: Sample) -> Motion:
    parts = [x[:, sample.states] for x in sample.segments]
    rows = np.vstack(parts)
    centre = rows.mean(axis=0)
    unit = rms(rows - centre)
    unit[unit == 0] = np.inf
    full = [motion((x - centre) / unit, sample.span)[sample.span - 1 :] for x in parts]
    usual = np.vstack(full).mean(axis=0)
    return Motion(states=list(sample.states), centre=centre, unit=unit, usual=usual)


def _levels(usual: Motion, states: FloatArray, span: int) -> FloatArray:
    """Return the motion in the history of each row, as a multiple of the usual."""
    # A history of one row has no variance.
    known = usual["usual"] > _ROUNDING
    found = motion((states - usual["centre"]) / usual["unit"], span)
    ratios = found[:, known] / usual["usual"][known]
    return ratios.mean(axis=1) if known.any() else np.ones(len(states))


def _optimism(
    sample: Sample, model: System, refit: Refit, steps: IntArray, share: float
) -> tuple[FloatArray, FloatArray] | None:
    """Return how much larger the errors of forecast and predict are on unseen rows."""
    cut = int(share * sample.n_rows)
    fitted = sample.between(0, cut)
    # The first history may reach into the fitted rows, as that of any forecast does.
    held = sample.between(max(cut - sample.span, 0), sample.n_rows)
    room = max(map(len, held.segments)) - sample.span
    if room < 1 or not fitted.n_origins:
        return None
    near = steps[steps <= max(room // 2, 1)]

    def errors(each: System) -> tuple[FloatArray, FloatArray]:
        runs = _forecast_errors(held, each, near, [sample.span], _ORIGINS // 2)
        return runs[:, 0], _predict_errors(held, each)

    try:
        unseen = errors(refit(fitted))
    except ValueError:  # too few rows for the model, or for its closure
        return None
    seen = errors(model)
    # What chance costs the twin falls with the rows fitted, but what a drifting system
    # costs it doesn't. The root lies between the two.
    share = sample.share * np.sqrt(fitted.n_origins / sample.n_origins)
    by_step = interpolate(near, optimism(seen[0], unseen[0], share), steps)
    return by_step, optimism(seen[1], unseen[1], share)


def _origins(sample: Sample, count: int, n_errors: int = 1) -> list[tuple[int, int]]:
    """Return the segment and first forecast row of evenly spread full histories.

    There are fewer than `count` if `n_errors` of each state would not fit in memory.
    """
    count = min(count, max(BATCH // (n_errors * len(sample.states)), 16))
    rooms = np.array([max(len(x) - sample.span, 0) for x in sample.segments])
    places = spread_evenly(int(rooms.sum()), count)
    # The longest run is among them, so that every step has an error.
    numbers, rows = locate(np.union1d(places, rooms[: np.argmax(rooms)].sum()), rooms)
    return list(zip(numbers.tolist(), (rows + sample.span).tolist(), strict=True))


def _forecast_errors(
    sample: Sample,
    model: System,
    steps: IntArray,
    ages: Sequence[int] | IntArray,
    count: int,
) -> FloatArray:
    """Return errors of shape (origins, ages, steps, states); NaN past a segment."""
    ahead = np.arange(steps[-1])
    runs = [
        (sample.segments[number], row, age)
        for number, row in _origins(sample, count, len(ages) * len(steps))
        for age in ages
    ]
    size = max(BATCH // (sample.n_channels * (len(ahead) + sample.span)), 1)
    errors = []
    for first in range(0, len(runs), size):
        batch = runs[first : first + size]
        later = np.array([x.take(row + ahead, 0, mode="clip") for x, row, _ in batch])
        histories = [x[row - age : row] for x, row, age in batch]
        forecasts = model.forecast(histories, later[:, :, sample.controls])
        truth = later[:, steps - 1][:, :, sample.states]
        truth[np.array([row + steps > len(x) for x, row, _ in batch])] = np.nan
        errors.append(_misses(forecasts[:, steps - 1], truth))
    return np.vstack(errors).reshape(-1, len(ages), len(steps), len(sample.states))


def _predict_errors(sample: Sample, model: System) -> FloatArray:
    """Return the errors of ``predict`` on the rows that have a full history."""
    errors = [
        sample.misses(model, number)[sample.span - 1 :]
        for number, x in enumerate(sample.segments)
        if len(x) >= sample.span
    ]
    return np.vstack(errors)


def _warm_up_errors(sample: Sample, model: System, ages: IntArray) -> FloatArray:
    """Return the errors of ``predict``, of shape (origins, ages, targets)."""
    length = ages[-1] + sample.horizon
    starts = [(k, row - sample.span) for k, row in _origins(sample, _WARM_UP_ORIGINS)]
    return np.array(
        [sample.misses(model, k, slice(t, t + length))[ages - 1] for k, t in starts]
    )


def _misses(estimate: FloatArray, truth: FloatArray) -> FloatArray:
    """Return the errors: NaN without a truth, and infinite for a run that diverged."""
    return np.where(np.isnan(estimate), np.inf, estimate) - truth
