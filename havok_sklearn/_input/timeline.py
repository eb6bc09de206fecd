"""The one model of time: what an index says of its rows, and of the rows before.

An index is understood, or the user is told that it wasn't. A time index that makes no
sense is refused. Integers and text may be mere labels, so they get a warning, and the
rows are then taken as they come.
"""

from importlib import import_module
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
    current,
    elapsed,
    from_stored,
    local_times,
    plain_label,
    read_stamps,
    stamps_after,
    to_stored,
)
from .timebase import (
    FEW_STAMPS,
    Spacing,
    check_order,
    read_clock,
    read_count,
    read_rounded,
    same_dt,
    usual_step,
)

# Spreadsheets count days from 1900, so these are the years 1982 to 2064.
_SERIAL_DATES = (30_000, 60_000)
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


class Pause(NamedTuple):
    """From the last row of one chunk of a stream to the first row of the next."""

    length: float  # in seconds, or in ticks
    steps: float


@kept_filters()
def read_index(
    index: Any, values: FloatArray, name: str, dt: float | None, known: IndexEnd | None
) -> Timeline:
    """Return the timeline of the pandas index of `values`, which must agree with `dt`.

    `known` is the end of the rows that a model has seen. It supplies the step and the
    calendar where this index is too short to show them.
    """
    panel = _panel_of(index)
    if panel:
        index = index.get_level_values(-1)
    lenient = True
    try:
        try:
            stamps = read_stamps(index)
        except ValueError as error:
            raise ValueError(f"The index of {name} {error}") from None
        if stamps is not None:
            lenient = stamps.parsed or stamps.form["kind"] == "i"
            stamps.form.update({"panel": panel} if panel else {})
            known = current(known) if known else None
            if known and known["kind"] != stamps.form["kind"]:
                known = None
            return _read(stamps, values, name, dt, known)
    except ValueError as error:
        if not lenient:
            raise
        warn(
            f"{error} The index is ignored, and the rows are taken in order, as one "
            "recording; if that is right, say so with reset_index(drop=True).",
            InputWarning,
        )
    # Labels that can't be continued give way to row numbers.
    end = IndexEnd(name=None, kind="i", last=len(index) - 1, step=1)
    if index.dtype.kind in "iu":
        end.update({"name": plain_label(index.name), "last": int(index[-1])})
    end.update({"panel": panel} if panel else {})
    return Timeline(end=end)


def pause_before(
    timeline: Timeline, before: IndexEnd, dt: float | None
) -> Pause | None:
    """Return the pause after the rows that ended at `before`; None if it is unknown."""
    end = timeline.end
    before = current(before)
    if timeline.first is None or end is None or end["kind"] != before["kind"]:
        return None
    length = float(elapsed(timeline.first, from_stored([before["last"]], before))[0])
    if "calendar" in end and length > 0:
        due = stamps_after(before | {"calendar": end["calendar"]}, range(1, 2), 1.0)
        return Pause(length, 1 + round(elapsed(timeline.first, due)[0] / end["step"]))
    resolution = max(end.get("resolution", 0.0), before.get("resolution", 0.0))
    if abs(length) <= 1.5 * resolution and resolution:
        return Pause(0.0, 1.0)
    step = end["step"] if end["kind"] in "ip" else dt or end["step"]
    return Pause(length, length / (step or abs(length) or 1.0))


def _panel_of(index: Any) -> list[tuple[Any, Any]]:
    """Return the name and value of each outer level of one recording's index."""
    if index.nlevels == 1:
        return []
    keys = [
        key.to_datetime64() if getattr(key, "tz", 0) is None else plain_label(key)
        for key in index[-1][:-1]
    ]
    return list(zip(map(plain_label, index.names[:-1]), keys, strict=True))


def _read(
    stamps: Stamps,
    values: FloatArray,
    name: str,
    dt: float | None,
    known: IndexEnd | None,
) -> Timeline:
    end = stamps.form.copy()
    kind = end["kind"]
    what = f"The {'index' if kind == 'i' else 'time index'} of {name}"
    unit = "" if kind in "ip" else " s"
    times = elapsed(stamps.values, stamps.values[0])
    if not np.isfinite(times).all():
        raise ValueError(
            f"{what} is infinite at row {np.isinf(stamps.values).argmax()}."
        )
    check_order(times, what, unit, repeats=bool(unit))
    follows = known is not None and _follows(stamps, known)
    # `history` is these stamps after the newest of those that they follow.
    history = stamps.values
    end["n_stamps"] = len(times)
    if known and follows:
        if recent := known.get("recent"):
            history = np.concatenate([from_stored(recent, known), history])
        end["n_stamps"] += known.get("n_stamps", FEW_STAMPS)

    seconds = None
    if kind == "p":
        spacing, end["step"], seconds = _read_periods(stamps, what, known)
    elif kind == "M" and (found := _calendar(stamps, times, history, known)):
        offset, numbers = found
        spacing = read_count(numbers, what)
        end["calendar"] = calendars.to_rule(offset)
        end["step"] = seconds = calendars.mean_seconds(offset)
    else:
        past = elapsed(history, stamps.values[0])
        expected = _expected_step(times, past, known, dt if unit else None, follows)
        resolution = known.get("resolution", 0.0) if known and follows else 0.0
        if unit and (resolution or not np.diff(past[-len(times) - 1 :]).all()):
            _check_rows_differ(times, values, what)
            spacing = _read_coarse(times, past, what, known, dt, resolution)
            end["resolution"] = spacing.resolution
        else:
            spacing = read_clock(times, what, unit, expected, dt if unit else None)
        end["step"] = expected or spacing.step
        seconds = spacing.step if unit else None

    _check_dt(seconds, dt, len(times), name)
    if kind == "f" and seconds and not dt:
        _warn_of_serial_dates(stamps.values[0], seconds, what)
    end["last"] = _last(stamps, spacing.lateness)
    end["recent"] = to_stored(history[-FEW_STAMPS:].astype(stamps.values.dtype))
    if kind in "mM" and stamps.freq is not None and not len(spacing.breaks):
        end["freq"] = calendars.to_rule(stamps.freq)
    if known and "freq" in known and len(times) < FEW_STAMPS:
        same = known.get("calendar") == end.get("calendar")
        end.update({"freq": known["freq"]} if same and follows else {})
    return Timeline(spacing, seconds, stamps.values[:1], end)


def _follows(stamps: Stamps, known: IndexEnd) -> bool:
    """Tell whether `stamps` may be the next rows of the recording that ended."""
    newest = (known.get("recent") or [known["last"]])[-1:]
    same = known.get("panel") == stamps.form.get("panel")
    pause = elapsed(stamps.values[:1], from_stored(newest, known))[0]
    return same and (pause > 0 if known["kind"] in "ip" else pause >= 0)


def _settled(known: IndexEnd) -> bool:
    """Tell whether the step of `known` is sure, or still open to the next stamps."""
    return "freq" in known or known.get("n_stamps", FEW_STAMPS) >= FEW_STAMPS


def _expected_step(
    times: FloatArray,
    past: FloatArray,
    known: IndexEnd | None,
    dt: float | None,
    follows: bool,
) -> float | None:
    """Return the step from before, for `times` that are too few to have their own."""
    if len(times) >= FEW_STAMPS:
        return None
    step = dt or (known["step"] if known else None)
    if not dt and known and not _settled(known) and len(past) > len(times):
        step = usual_step(past)
    if not step:
        return None
    # Two steps may both be holes. More, and none as expected, are another clock.
    seen = (np.abs(np.diff(times) / step - 1) < 0.3).any()
    return step if seen or len(times) <= (3 if follows else 1) else None


def _read_periods(
    stamps: Stamps, what: str, known: IndexEnd | None
) -> tuple[Spacing, int, float | None]:
    """Return the spacing of periods, their step, and its seconds if they are fixed."""
    unit = stamps.form["unit"]
    if known and known["unit"] != unit:
        raise ValueError(
            f"{what} counts periods of {unit!r}, but the data before counted "
            f"{known['unit']!r}. Resample, or drop the index with to_numpy()."
        )
    steps = np.diff(stamps.values)
    stride = int(np.gcd.reduce(steps)) or stamps.freq.n
    if len(stamps.values) < FEW_STAMPS:
        stride = int(np.gcd(stride, known["step"] if known else stamps.freq.n))
        stride = stride if len(steps) or not known else known["step"]
    spacing = read_count((stamps.values - stamps.values[0]) // stride, what)
    base = stamps.freq.base
    if not calendars.is_calendar(base):
        return spacing, stride, stride * base.nanos / 1e9
    seconds = calendars.mean_seconds(base)
    # Months, quarters and years have no length in seconds: their step is 1.
    return spacing, stride, stride * seconds if seconds <= 7 * 86400 else None


def _calendar(
    stamps: Stamps, times: FloatArray, history: Any, known: IndexEnd | None
) -> tuple[Any, IntArray] | None:
    """Return the calendar of some dates and their step numbers, if they have one."""
    n_rows = len(times)
    few = n_rows < FEW_STAMPS
    continued = few and known is not None and len(history) > n_rows
    # pandas gives any two rows picked across a hole a `freq`, so a few defer to before.
    if stamps.freq is not None and not continued:
        own = calendars.is_calendar(stamps.freq)
        return (stamps.freq, np.arange(n_rows)) if own else None
    if known and _settled(known):
        if "calendar" in known:
            offset = calendars.to_offset(known["calendar"])
            numbers = calendars.count_steps(local_times(stamps.values, known), offset)
            if numbers is not None and (n_rows <= 3 or (np.diff(numbers) == 1).any()):
                return offset, numbers
        elif few and "recent" in known:
            return None
        history = stamps.values
    if (
        len(history) < 2
        or np.diff(elapsed(history, history[0])).min() < calendars.SHORTEST_DAY
    ):
        return None
    found = calendars.find_calendar(local_times(history, stamps.form))
    return found and (found[0], found[1][-n_rows:])


def _read_coarse(
    times: FloatArray,
    past: FloatArray,
    what: str,
    known: IndexEnd | None,
    dt: float | None,
    resolution: float,
) -> Spacing:
    """Read stamps that repeat, with the step from before if they show none."""
    step = dt or (known["step"] if known else None)
    if not step or len(np.unique(times)) >= FEW_STAMPS:
        return read_rounded(times, what, None, resolution)
    return read_rounded(past, what, step, resolution, start=len(past) - len(times))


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


def _check_dt(step: float | None, dt: float | None, n_rows: int, name: str) -> None:
    # A few stamps can't tell jitter from another rate, unless the rates are far apart.
    if step and dt and not same_dt(step, dt) and abs(step / dt - 1) * n_rows > 5:
        raise ValueError(
            f"dt={dt:g} contradicts the time index of {name}, whose step is {step:g} "
            "s; dt was given, or comes from the data before. A float index counts "
            "seconds. Resample, fit without dt, or drop the index with to_numpy()."
        )


def _warn_of_serial_dates(first: float, step: float, what: str) -> None:
    low, high = _SERIAL_DATES
    if low < first < high and (np.abs(86400 * step / _LOGGER_STEPS - 1) < 1e-4).any():
        warn(
            f"{what} is read as seconds, but looks like a spreadsheet's dates, which "
            f"count days: its step would be {86400 * step:.4g} s. If so, convert it with "
            "pandas.to_datetime(index, unit='D', origin='1899-12-30'); if not, pass dt.",
            InputWarning,
        )


def _last(stamps: Stamps, lateness: float) -> Any:
    """Return the last stamp as a number, without what rounding added to it."""
    last = stamps.values[-1:]
    if lateness and last.dtype.kind == "f":
        last = last - lateness
    elif lateness and last.dtype.kind in "mM":
        delay = import_module("pandas").Timedelta(seconds=lateness)
        last = last - delay.as_unit(stamps.form["unit"]).to_numpy()
    return to_stored(last)[0]
