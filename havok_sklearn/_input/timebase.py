"""The step and the dropped samples of a list of times, in seconds or in ticks."""

from typing import NamedTuple

import numpy as np

from .._core.warn import warn
from .._numerics.arrays import BoolArray, FloatArray, IntArray
from ..exceptions import InputWarning

# Fewer stamps show no rate of their own: one pause or late stamp would mislead.
FEW_STAMPS = 16
# A longer step skips a sample: the first on an even clock, the second on any.
_SKIP, _SURE_SKIP = 1.5, 1.9
# A step within this share of the usual one is a usual step, but for jitter.
JITTER = 0.3
# Stamps whose resolution is this many steps must repeat every twenty rows or so.
COARSE = 1.05
# Two sampling intervals that differ by less than this share are the same.
_SAME_DT = 0.01
# What has happened this often is a pattern, and no accident.
_OFTEN = 8


class Spacing(NamedTuple):
    """How the rows of a recording lie in time."""

    step: float | None = None  # None if no two rows are neighbours
    breaks: IntArray = np.zeros(0, dtype=np.intp)  # the rows after dropped samples
    jumps: FloatArray = np.zeros(0)  # the steps that each of them lies after the last
    resolution: float = 0.0  # of stamps that are rounded to more than a step
    lateness: float = 0.0  # what that rounding added to the last stamp


def same_dt(first: float, second: float) -> bool:
    """Tell whether two sampling intervals agree, clock drift aside."""
    return abs(first - second) <= _SAME_DT * max(first, second)


def usual_step(times: FloatArray) -> float:
    """Return the median step; of two in the middle, the one that is no hole."""
    return float(np.quantile(np.diff(times), 0.5, method="lower"))


def long_step(steps: FloatArray) -> float:
    """Return the step that skips a sample, among `steps` given in usual steps."""
    # 1.5 median deviations are a standard one, and a hole lies within four of those.
    jitter = 1.5 * np.median(np.abs(steps - 1)) if len(steps) > 1 else 0.0
    return float(np.clip(2 - 4 * jitter, _SKIP, _SURE_SKIP))


def check_order(times: FloatArray, what: str, unit: str) -> None:
    """Refuse times that go backward. Only those with a `unit` may be rounded alike."""
    steps = np.diff(times)
    faults = steps < 0 if unit else steps <= 0
    if not faults.any():
        return
    row = int(np.argmax(faults))
    if steps[row] == 0:
        raise _repeats(what, row + 1)
    if (steps <= 0).all():
        cause = "Its newest row comes first: use sort_index()."
    elif np.mean(steps < 0) > 0.2:  # random order makes it 0.5
        cause = (
            "Its rows are shuffled, as by train_test_split, ShuffleSplit or "
            "HalvingGridSearchCV: use sort_index(), and split with TimeSeriesSplit."
        )
    else:
        cause = (
            "If a new recording starts there, pass a list of recordings, or give "
            "concat their keys. If the clock was set back, use tz_localize."
        )
    raise ValueError(
        f"{what} goes backward by {-steps[row]:g}{unit} at row {row + 1}. {cause}"
    )


def read_clock(
    times: FloatArray,
    what: str,
    unit: str,
    expected: float | None,
    dt: float | None,
    history: FloatArray,
) -> Spacing:
    """Return the spacing of rising times, which `what` names and `unit` follows.

    Jitter is accepted, and uneven time is refused with the row at which it happens.
    `expected` is the step to measure holes by, where the times are too few to show it.
    `dt` is the step that they should have, if that is known. `history` is the times
    after the newest of the rows before.
    """
    steps = np.diff(times)
    if len(steps) == 0:
        return Spacing()
    mean = (times[-1] - times[0]) / len(steps)
    if not expected and np.ptp(steps) <= 1e-9 * steps[0]:
        return Spacing(_tidy(mean))
    usual = usual_step(times)
    # Jitter doesn't halve the median: if it is that short, `expected` spans a hole.
    if expected and usual > 0.6 * expected:
        usual = expected
    _check_not_sparse(steps, what)
    # A late stamp makes a long step too, but then the next one catches up.
    caught_up = steps + np.append(steps[1:], usual) < (2 + JITTER) * usual
    dropped = (steps / usual > long_step(np.diff(history) / usual)) & ~caught_up
    if dropped.all():
        return _spacing(None, steps / usual, dropped)
    step = _fit_line(times, dropped)[0]
    fault = _unevenness(steps, step, dropped, unit)
    regular = not fault and _recurs(dropped) and steps.max() < 2.5 * step
    # A known step settles whether long steps are holes or rounding.
    settled = dt and not same_dt(step, dt) and abs(mean - dt) < abs(step - dt)
    if settled or ((fault or dropped.sum() >= _OFTEN) and not regular):
        # Stamps that never leave one line are rounded, and no sample is missing.
        slope, residual = _fit_line(times, np.zeros_like(dropped))
        if len(times) >= FEW_STAMPS and np.ptp(residual) < slope:
            return Spacing(slope, lateness=float(residual[-1]))
    thinned = _warn_if_thinned(steps / usual, what)
    if regular and not same_dt(mean, step):
        rate = f"the rate is {1 / mean:.4g} Hz: drop the index, and pass dt={mean:.6g}"
        warn(
            f"{what} skips a step of {step:g}{unit} every "
            f"{len(steps) / dropped.sum():.3g} rows, which is read as dropped samples. "
            f"If instead its stamps are rounded, {rate if unit else 'drop the index'}.",
            InputWarning,
        )
    # Row numbers have no rate that could change.
    if fault and not thinned and (unit or _off_grid(steps / usual).max() >= _SAME_DT):
        raise ValueError(
            f"{what} is uneven: {fault}. Interpolate the record at an even rate."
        )
    return _spacing(step, steps / step, dropped)


def read_count(numbers: IntArray, what: str) -> Spacing:
    """Return the spacing of rising step numbers, in which every hole is a gap."""
    steps = np.diff(numbers).astype(np.float64)
    if (steps > 1).any():
        _check_not_sparse(steps, what)
        _warn_if_thinned(steps, what)
    return _spacing(1.0, steps, steps > 1)


def read_rounded(
    times: FloatArray,
    what: str,
    expected: float | None,
    resolution: float,
    start: int = 0,
) -> Spacing:
    """Return the spacing of seconds that are rounded so coarsely that some repeat.

    `expected` and `resolution` are the step and the rounding of the rows before.
    The first `start` times are of those rows, and only serve as context.
    """
    steps = np.diff(times)
    rising = np.flatnonzero(steps)
    repeated = np.flatnonzero(steps == 0)
    pauses = _pauses(steps[rising], len(steps), resolution)
    dropped = np.isin(np.arange(len(steps)), rising[pauses])
    # The rises on either side of a repeat are the resolution there.
    rises = np.pad(np.where(pauses, np.nan, steps[rising]), 1, constant_values=np.nan)
    place = np.searchsorted(rising, repeated)
    beside = np.nan_to_num(np.fmin(rises[place], rises[place + 1]), nan=resolution)
    coarsest = max(resolution, beside.max(initial=0))
    line = Spacing() if expected else _line_through_runs(times, dropped, coarsest)
    step = expected or line.step
    if not (step and coarsest):
        raise _repeats(what, int(repeated[0]) + 1 - start)
    # Rounding repeats a stamp only where it is coarser than the step.
    unexplained = beside < COARSE * step
    if unexplained.any() and not resolution and len(repeated) < _OFTEN:
        raise _repeats(what, int(repeated[unexplained][0]) + 1 - start)
    spacing = _spacing(line.step, steps[start:] / step, dropped[start:])
    return spacing._replace(resolution=coarsest, lateness=line.lateness)


def _pauses(rises: FloatArray, n_steps: int, resolution: float) -> BoolArray:
    """Mark the rises of rounded stamps that skip samples."""
    # The resolution may change along the record, so only its neighbours judge a rise.
    padded = np.pad(rises, 1, constant_values=np.nan)
    around = np.fmax(np.fmax(padded[:-2], padded[2:]), resolution or np.nan)
    # Where it is just below the step, rises of one and two units alternate.
    mean_step = np.fmin(rises, 2 * around).sum() / max(n_steps, 1)
    return rises > _SURE_SKIP * np.maximum(around, mean_step)


def _line_through_runs(
    times: FloatArray, dropped: BoolArray, resolution: float
) -> Spacing:
    """Fit the even clock that was rounded to `times`; it has no step if there is none.

    A stamp is the time of the middle row of its run. The runs at either end of a
    stretch may be cut short, and so are left out.
    """
    edges = np.flatnonzero(np.diff(times)) + 1
    whole = ~(dropped[edges[:-1] - 1] | dropped[edges[1:] - 1])
    first_rows = edges[:-1][whole]
    middles = (first_rows + edges[1:][whole] - 1) / 2
    apart = np.diff(np.cumsum(dropped)[first_rows - 1]) > 0
    if np.count_nonzero(~apart) < 2:
        return Spacing()
    step, residual = _fit_line(times[first_rows], apart, middles)
    if np.abs(residual).max() > (resolution + step) / 2:
        return Spacing()
    due = times[first_rows[-1]] - residual[-1] + step * (len(times) - 1 - middles[-1])
    lateness = float(times[-1] - due)
    return Spacing(step, lateness=lateness if abs(lateness) <= resolution else 0.0)


def _repeats(what: str, row: int) -> ValueError:
    return ValueError(
        f"{what} repeats at row {row}. If the rows are evenly spaced all the same, "
        "drop the index with reset_index(drop=True) and pass dt. If they belong to "
        "different sensors, pivot these into columns."
    )


def _spacing(step: float | None, ratios: FloatArray, dropped: BoolArray) -> Spacing:
    return Spacing(step, np.flatnonzero(dropped) + 1, np.rint(ratios[dropped]))


def _tidy(step: float) -> float:
    """Round a step, so that an even index gives the number that it was made from."""
    return float(f"{step:.12g}")


def _off_grid(ratios: FloatArray) -> FloatArray:
    """Return how far steps, given in usual steps, are from a whole number of them."""
    return np.abs(ratios - np.maximum(np.rint(ratios), 1))


def _fit_line(
    times: FloatArray, dropped: BoolArray, places: FloatArray | None = None
) -> tuple[float, FloatArray]:
    """Return the one slope of all unbroken stretches, and the times' residuals.

    `places` are the rows of the times, if they are not one for each row.
    """
    stretch = np.concatenate([[0], np.cumsum(dropped)])
    counts = np.bincount(stretch)
    rows = np.arange(len(times), dtype=np.float64) if places is None else places
    rows = rows - (np.bincount(stretch, rows) / counts)[stretch]
    elapsed = times - times[np.cumsum(counts) - counts][stretch]
    elapsed -= (np.bincount(stretch, elapsed) / counts)[stretch]
    slope = _tidy(np.sum(rows * elapsed) / np.sum(rows * rows))
    return slope, elapsed - slope * rows


def _unevenness(steps: FloatArray, dt: float, dropped: BoolArray, unit: str) -> str:
    """Describe scattered steps, or a rate that changes; empty if there are none."""
    ratios = steps / dt
    scattered = (_off_grid(ratios) > JITTER) & (ratios < 4)
    if scattered.sum() > max(0.15 * len(steps), _OFTEN) or scattered.mean() > 0.5:
        row = int(np.argmax(scattered))
        return (
            f"{scattered.mean():.0%} of its steps are far from the usual {dt:g}{unit}, "
            f"the first at row {row + 1} ({steps[row]:g}{unit})"
        )
    for part in np.array_split(np.arange(len(steps)), np.clip(len(steps) // 20, 1, 10)):
        kept = ratios[part][~dropped[part]]
        drifted = abs(np.sum(kept - 1)) > 5 + 0.03 * len(kept)
        if drifted or len(kept) < 0.2 * len(part):
            return (
                f"from row {part[0]} to {part[-1] + 1} its step is "
                f"{np.median(steps[part]):g}{unit}, against {dt:g}{unit} overall"
            )
    return ""


def _recurs(dropped: BoolArray) -> bool:
    """Tell whether long steps come like clockwork from the first row to the last."""
    rows = np.flatnonzero(dropped)
    spacings = np.diff(rows)
    return bool(
        len(rows) > _OFTEN
        and np.ptp(spacings) <= 2
        and max(rows[0], len(dropped) - 1 - rows[-1]) <= spacings.max() + 2
    )


def _check_not_sparse(steps: FloatArray, what: str) -> None:
    """Refuse an even clock of which so many rows are gone that few have a neighbour."""
    ratios = steps / steps.min()
    # Jitter scatters the steps a little; thinning, by most of their mean.
    sparse = np.mean(ratios > _SKIP) > 0.5 and ratios.std() > 0.45 * ratios.mean()
    if sparse and (thinning := _thinning(ratios, what)):
        raise ValueError(thinning)


def _warn_if_thinned(ratios: FloatArray, what: str) -> bool:
    """Warn, and return True, if many rows are missing at random."""
    thinning = _thinning(ratios, what)
    # Nights and weekends come at regular intervals, and are no splitter's doing.
    if thinned := bool(thinning and np.ptp(np.diff(np.nonzero(ratios > _SKIP))) > 2):
        warn(f"{thinning} Each skip is taken for a gap.", InputWarning)
    return thinned


def _thinning(ratios: FloatArray, what: str) -> str:
    """Describe whole steps that keep changing, as when a seventh of the rows is gone.

    The text is empty for any other steps.
    """
    changes = np.count_nonzero(np.diff(np.rint(ratios)))
    if (
        changes <= max(len(ratios) / 4, FEW_STAMPS)
        or _off_grid(ratios).max() >= _SAME_DT
    ):
        return ""
    return (
        f"{what} is thinned: {np.mean(ratios > _SKIP):.0%} of its steps skip rows, the "
        f"first at row {np.argmax(ratios > _SKIP) + 1}. A splitter that picks rows at "
        "random, such as KFold(shuffle=True), does that: use TimeSeriesSplit, or split "
        "by recording."
    )
