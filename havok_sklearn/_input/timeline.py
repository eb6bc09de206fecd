"""The one model of time: what an index says of its rows, and of the rows before.

An index is understood, or the user is told that it wasn't. A time index that makes no
sense is refused. Integers and text may be mere labels, so they get a warning, and the
rows are then taken as they come.
"""

from typing import Any, NamedTuple

import numpy as np

from .._core.filters import kept_filters
from .._core.warn import warn
from .._numerics.arrays import FloatArray, IntArray
from ..exceptions import InputWarning
from . import calendars
from .stamps import (
    IndexEnd,
    Stamps,
    check_ends_are_samples,
    current,
    elapsed,
    from_stored,
    local_times,
    moved,
    plain_label,
    read_stamps,
    stamps_after,
    to_stored,
)
from .timebase import (
    COARSE,
    FEW_STAMPS,
    JITTER,
    Spacing,
    check_order,
    long_step,
    read_clock,
    read_count,
    read_rounded,
    same_dt,
    usual_step,
)

# The seconds between the rows of a logger that a spreadsheet would hold.
_LOGGER_STEPS = np.array(
    [0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600]
)


class Timeline(NamedTuple):
    """What the index of one recording says."""

    spacing: Spacing = Spacing()
    dt: float | None = None  # in seconds, if the index counts time
    first: Any = None  # the first stamp, as an array of one; None without stamps
    end: IndexEnd | None = None


class _Past(NamedTuple):
    """What a model has seen before an index of the same kind."""

    end: IndexEnd  # empty if it has seen none
    follows: bool  # whether the index may go on where that one ended
    stamps: Any  # those of the index, after the newest of the rows that it follows
    settled: bool  # whether the step is sure, or still open to the next stamps


@kept_filters()
def read_index(
    index: Any, values: FloatArray, name: str, dt: float | None, known: IndexEnd | None
) -> Timeline:
    """Return the timeline of the pandas index of `values`, which must agree with `dt`.

    `known` is the end of the rows that a model has seen. It supplies the step and the
    calendar where this index is too short to show them.
    """
    import pandas as pd

    panel = _panel_of(index)
    index = index.get_level_values(-1)
    check_ends_are_samples(index, name)
    try:
        if stamps := read_stamps(index, name):
            stamps.form.update(panel)
            return _read(stamps, values, name, dt, _past(stamps, known))
    except ValueError as error:
        if index.dtype.kind in "fmM" or isinstance(index, pd.PeriodIndex):
            raise
        warn(
            f"{error} The index is ignored, and the rows are taken in order, as one "
            "recording; if that is right, say so with reset_index(drop=True).",
            InputWarning,
        )
    # Labels that can't be continued give way to row numbers.
    numbers = index if index.dtype.kind in "iu" else pd.RangeIndex(len(index))
    end = {"name": plain_label(numbers.name), "kind": "i", "last": int(numbers[-1])}
    return Timeline(end=end | {"step": 1} | panel)


def pause_before(
    timeline: Timeline, before: IndexEnd | None, dt: float | None
) -> tuple[float, bool]:
    """Return the pause after the rows that ended at `before`, and whether it is a gap.

    The pause is in seconds or in ticks, and NaN if the stamps don't tell.
    """
    end = timeline.end
    if not (end and before):
        return np.nan, False
    other_recording = end.get("panel") != before.get("panel")
    if other_recording or timeline.first is None or end["kind"] != before["kind"]:
        return np.nan, other_recording
    pause = float(elapsed(timeline.first, from_stored([before["last"]], before))[0])
    if "calendar" in end and pause > 0:
        due = stamps_after(before | {"calendar": end["calendar"]}, range(1, 2), 1.0)
        return pause, elapsed(timeline.first, due)[0] > end["step"] / 2
    resolution = max(end.get("resolution", 0.0), before.get("resolution", 0.0))
    if resolution and abs(pause) <= 1.5 * resolution:
        return np.nan, False
    step = (end["step"] if end["kind"] in "ip" else dt or end["step"]) or np.inf
    recent = from_stored(end["recent"], end)
    return pause, abs(pause) / step > long_step(elapsed(recent[1:], recent[:-1]) / step)


def _panel_of(index: Any) -> IndexEnd:
    """Return what the outer levels of one recording's index add to its `IndexEnd`."""
    keys = [
        key.to_datetime64() if getattr(key, "tz", 0) is None else plain_label(key)
        for key in (index[-1][:-1] if index.nlevels > 1 else ())
    ]
    panel = list(zip(map(plain_label, index.names[:-1]), keys, strict=True))
    return {"panel": panel} if panel else {}


def _past(stamps: Stamps, known: IndexEnd | None) -> _Past:
    """Return what `known` says of `stamps`."""
    end = current(known) if known else None
    if end is None or end["kind"] != stamps.form["kind"]:
        return _Past({}, False, stamps.values, settled=False)
    settled = "freq" in end or end.get("n_stamps", FEW_STAMPS) >= FEW_STAMPS
    recent = from_stored(end.get("recent") or [end["last"]], end)
    pause = elapsed(stamps.values[:1], recent[-1])[0]
    forward = pause > 0 or (pause == 0 and _may_repeat(end, recent))
    follows = forward and end.get("panel") == stamps.form.get("panel")
    # Without recent stamps, the last one is a guess after rows that had none.
    earlier = [recent] if follows and end.get("recent") else []
    return _Past(end, follows, np.concatenate([*earlier, stamps.values]), settled)


def _may_repeat(end: IndexEnd, recent: Any) -> bool:
    """Tell whether the newest stamps are rounded to more than a step."""
    rises = np.diff(elapsed(recent[-3:], recent[-1]))
    is_clock = end["step"] and end["kind"] in "fmM" and "calendar" not in end
    coarse = is_clock and len(rises) == 2 and rises[0] > COARSE * end["step"]
    return bool(end.get("resolution") or (coarse and same_dt(*rises)))


def _read(
    stamps: Stamps, values: FloatArray, name: str, dt: float | None, past: _Past
) -> Timeline:
    end = stamps.form.copy()
    kind = end["kind"]
    what = f"The {'index' if kind == 'i' else 'time index'} of {name}"
    unit = "" if kind in "ip" else " s"
    if kind == "f" and (infinite := np.isinf(stamps.values)).any():
        raise ValueError(f"{what} is infinite at row {np.argmax(infinite)}.")
    times = elapsed(stamps.values, stamps.values[0])
    check_order(times, what, unit)

    if kind == "p":
        spacing, end["step"], seconds = _read_periods(stamps, what, past.end)
    elif kind == "M" and (found := _calendar(stamps, past)):
        offset, numbers = found
        spacing = read_count(numbers, what)
        seconds = calendars.mean_seconds(offset)
        end |= {"calendar": calendars.to_rule(offset), "step": seconds}
    else:
        _check_rows_differ(times, values, what)
        spacing, end["step"] = _read_ticks(
            times, what, unit, dt if unit else None, past
        )
        seconds = spacing.step if unit else None

    # A few stamps can't tell jitter from another rate, unless the rates are far apart.
    if (
        seconds
        and dt
        and not same_dt(seconds, dt)
        and abs(seconds / dt - 1) * len(times) > 5
    ):
        raise ValueError(
            f"dt={dt:g} contradicts the time index of {name}, whose step is "
            f"{seconds:g} s; dt was given, or comes from the data before. A float "
            "index counts seconds. Resample, fit without dt, or drop the index with "
            "to_numpy()."
        )
    if kind == "f" and seconds and not dt:
        _warn_of_serial_dates(stamps.values[0], seconds, what)
    return Timeline(
        spacing, seconds, stamps.values[:1], _ended(end, stamps, spacing, past)
    )


def _ended(end: IndexEnd, stamps: Stamps, spacing: Spacing, past: _Past) -> IndexEnd:
    """Complete `end`, which has its step, with what the next rows will need."""
    before = past.end if past.follows else {"n_stamps": 0}
    end |= {
        "last": to_stored(stamps.values[-1:])[0],
        "recent": to_stored(past.stamps[-FEW_STAMPS:].astype(stamps.values.dtype)),
        "n_stamps": before.get("n_stamps", FEW_STAMPS) + len(stamps.values),
        "resolution": spacing.resolution,
    }
    if spacing.lateness and end["kind"] != "i":
        # The index goes on from the true time of its last stamp.
        end["last"] = moved(end | {"step": spacing.lateness}, -1, 1.0)["last"]
    few = len(stamps.values) < FEW_STAMPS
    if few and "freq" in before and before.get("calendar") == end.get("calendar"):
        end["freq"] = before["freq"]
    elif stamps.freq is not None and not len(spacing.breaks):
        end["freq"] = calendars.to_rule(stamps.freq)
    return end


def _read_ticks(
    times: FloatArray, what: str, unit: str, dt: float | None, past: _Past
) -> tuple[Spacing, float | None]:
    """Return the spacing of a clock with one fixed step, and that step."""
    n_before = len(past.stamps) - len(times)
    history = elapsed(past.stamps, past.stamps[n_before])
    step = dt or past.end.get("step")
    resolution = past.end.get("resolution", 0.0) if past.follows else 0.0
    if not np.diff(history[-len(times) - 1 :]).all() or (
        resolution and len(times) < FEW_STAMPS
    ):
        if step and len(np.unique(times)) < FEW_STAMPS:
            return read_rounded(history, what, step, resolution, n_before), step
        if not np.diff(times).all():
            spacing = read_rounded(times, what, None, resolution)
            return spacing, spacing.step
    if len(times) >= FEW_STAMPS:
        step = None
    elif n_before and not dt and not past.settled:
        step = usual_step(history)
    # Two steps may both be holes. More, and none as expected, are another clock.
    if step and len(times) > (3 if past.follows else 1):
        step = step if (np.abs(np.diff(times) / step - 1) < JITTER).any() else None
    spacing = read_clock(times, what, unit, step, dt, history)
    return spacing, step or spacing.step


def _read_periods(
    stamps: Stamps, what: str, known: IndexEnd
) -> tuple[Spacing, int, float | None]:
    """Return the spacing of periods, their step, and its seconds if they are fixed."""
    import pandas as pd

    unit = stamps.form["unit"]
    if known and known["unit"] != unit:
        raise ValueError(
            f"{what} counts periods of {unit!r}, but the data before counted "
            f"{known['unit']!r}. Resample, or drop the index with to_numpy()."
        )
    freq, ticks = pd.PeriodDtype(unit).freq, stamps.values - stamps.values[0]
    # Few periods may lie whole strides apart by chance, so the known stride counts too.
    expected = known.get("step", freq.n) if len(ticks) < FEW_STAMPS else 0
    stride = int(np.gcd.reduce(ticks, initial=expected))
    # Months, quarters and years have no length in seconds: their step is 1.
    seconds = calendars.mean_seconds(freq.base)
    dt = stride * seconds if seconds <= 7 * calendars.DAY else None
    return read_count(ticks // stride, what), stride, dt


def _calendar(stamps: Stamps, past: _Past) -> tuple[Any, IntArray] | None:
    """Return the calendar of some dates and their step numbers, if they have one."""
    n_rows = len(stamps.values)
    few = n_rows < FEW_STAMPS
    # pandas gives any two rows picked across a hole a `freq`, so a few defer to before.
    if stamps.freq is not None and not (few and len(past.stamps) > n_rows):
        own = calendars.is_calendar(stamps.freq)
        return (stamps.freq, np.arange(n_rows)) if own else None
    if past.settled and "calendar" in past.end:
        offset = calendars.to_offset(past.end["calendar"])
        numbers = calendars.count_steps(local_times(stamps.values, past.end), offset)
        if numbers is not None and (n_rows <= 3 or (np.diff(numbers) == 1).any()):
            return offset, numbers
    elif past.settled and few and "recent" in past.end:
        return None
    dates = stamps.values if past.settled else past.stamps
    if len(dates) < 2 or np.diff(elapsed(dates, dates[0])).min() < calendars.HOUR:
        return None
    found = calendars.find_calendar(local_times(dates, stamps.form))
    return found and (found[0], found[1][-n_rows:])


def _check_rows_differ(times: FloatArray, values: FloatArray, what: str) -> None:
    """Tell rounded stamps from rows logged twice, and from sensors that take turns."""
    rows = np.flatnonzero(np.diff(times) == 0)
    if len(rows) == 0:
        return
    if np.array_equal(values[rows], values[rows + 1], equal_nan=True):
        raise ValueError(
            f"{what} repeats at row {rows[0] + 1}, and so do the values. Drop these "
            "copies with X[~X.index.duplicated()]."
        )
    counts = np.unique(times, return_counts=True)[1]
    k = counts[0]
    if len(counts) >= FEW_STAMPS and (counts == k).all():
        near, far = (np.nansum(np.abs(values[k:] - values[k - j : -j])) for j in (1, k))
        if far < near / 2:
            warn(
                f"{what} holds each stamp {k} times, which is read as a rounded "
                "clock. If the rows belong to different sensors or recordings, pivot "
                "these into columns, or make them an outer level of the index.",
                InputWarning,
            )


def _warn_of_serial_dates(first: float, step: float, what: str) -> None:
    is_round = np.abs(calendars.DAY * step / _LOGGER_STEPS - 1) < 1e-4
    # Spreadsheets count days from 1900, so these are the years 1982 to 2064.
    if 30_000 < first < 60_000 and is_round.any():
        warn(
            f"{what} is read as seconds, but looks like a spreadsheet's dates, which "
            f"count days: its step would be {calendars.DAY * step:.4g} s. If so, "
            "convert it with pandas.to_datetime(index, unit='D', origin='1899-12-30'); "
            "if not, pass dt.",
            InputWarning,
        )
