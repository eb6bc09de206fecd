"""Any pandas index as plain stamps, and the stamps that continue one.

pandas is imported late, since only its own indexes come here.
"""

import re
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core.filters import kept_filters
from .calendars import DAY, HOUR, to_offset

_SECOND = np.timedelta64(1, "s")
_ZONE_SUFFIX = r"(?:Z|[+-]\d\d:?\d\d)$"
# What begins with a digit or holds a time of day or a year is meant as a stamp.
_STAMP_LIKE = re.compile(r"^\W*\d|\d:\d\d|\b(19|20)\d\d\b")


# Where an index ended and how it goes on, as plain data that models store. The keys
# after "step" are absent where they don't apply, and some of them from format 1.
#   name        of the index
#   kind        NumPy's "i", "f", "m" or "M", or "p" for periods
#   last        a number; for dates and durations, ticks of the unit, in UTC
#   step        in seconds, or in ticks for "i" and "p"; None after a single stamp
#   unit        of dates and durations; of periods, their frequency
#   zone        a name, or seconds east of UTC
#   dtype       of a nullable or Arrow-backed index
#   freq        the `Rule` that the index itself declared
#   calendar    the `Rule` of the step, where that has no fixed length
#   resolution  of stamps that are rounded to more than a step
#   recent      the newest stamps, in the form of "last"
#   n_stamps    how many the step rests on
#   panel       each outer level's name and value
IndexEnd = dict[str, Any]


class Stamps(NamedTuple):
    """The values of an index in NumPy's types, with what makes an index of them."""

    values: Any
    form: IndexEnd  # without "last", and with nothing known yet of the step
    freq: Any = None


def plain_label(label: Any) -> Any:
    """Return the name of a column or level in built-in types."""
    if isinstance(label, tuple):
        return tuple(map(plain_label, label))
    label = label.item() if isinstance(label, np.generic) else label
    return label if label is None or type(label) in (str, int, float) else str(label)


def read_stamps(index: Any, name: str) -> Stamps | None:
    """Return the stamps of a flat index, or None for labels such as "a" and "b".

    Raises ValueError for what looks like stamps, but can be read in no one way.
    """
    import pandas as pd

    dtype = index.dtype
    kind = dtype.kind.replace("u", "i")
    form = {"name": plain_label(index.name), "kind": kind}
    if isinstance(dtype, pd.CategoricalDtype):
        return read_stamps(index.astype(dtype.categories.dtype), name)
    if isinstance(dtype, pd.PeriodDtype):
        return Stamps(index.asi8, form | {"kind": "p", "unit": index.freqstr})
    if kind not in "ifmM":
        return _read_text(index, name)
    if not isinstance(dtype, np.dtype | pd.DatetimeTZDtype):
        form["dtype"] = str(dtype)
    if kind in "if":
        return Stamps(index.to_numpy(np.float64 if kind == "f" else np.int64), form)
    index = pd.DatetimeIndex(index) if kind == "M" else pd.TimedeltaIndex(index)
    form |= {"unit": index.unit, "zone": _zone_name(index)}
    return Stamps(from_stored(index.asi8, form), form, index.freq)


def check_ends_are_samples(index: Any, name: str) -> None:
    """Refuse a row such as a file's totals, whose label is a word among stamps."""
    inner = index[1 : -1 : len(index) // 8 + 1] if index.dtype.kind in "OU" else []
    stamped = len(inner) and all(_STAMP_LIKE.search(str(label)) for label in inner)
    for row in (len(index) - 1, 0) if stamped else ():
        if not _STAMP_LIKE.search(str(index[row])):
            raise ValueError(
                f"The index of {name} holds {index[row]!r} at row {row}, among stamps, "
                "so that row seems to be no sample. Leave it out with skipfooter, "
                "skiprows or iloc, or correct its stamp."
            )


def to_stored(values: Any) -> list[Any]:
    """Return stamps as built-in numbers."""
    return (values.view(np.int64) if values.dtype.kind in "mM" else values).tolist()


def from_stored(numbers: Any, end: IndexEnd) -> Any:
    """Return the stamps that `to_stored` gave as numbers."""
    if end["kind"] not in "mM":
        return np.asarray(numbers, dtype=np.float64 if end["kind"] == "f" else None)
    return np.asarray(numbers, dtype=np.int64).view(f"{end['kind']}8[{end['unit']}]")


def elapsed(values: Any, origin: Any) -> Any:
    """Return the seconds from `origin` to each stamp; for integers, the ticks."""
    # Differences come first, in whole ticks: a float can't hold a date in nanoseconds.
    return (values - origin) / (_SECOND if values.dtype.kind in "mM" else 1.0)


def local_times(values: Any, end: IndexEnd) -> Any:
    """Return dates in UTC as an index of the times that a local clock shows."""
    import pandas as pd

    return pd.DatetimeIndex(values, tz="UTC").tz_convert(_zone(end)).tz_localize(None)


def current(end: IndexEnd) -> IndexEnd:
    """Return an end of format 1, whose periods were text, in today's form."""
    if end["kind"] != "period":
        return end
    import pandas as pd

    last = pd.Period(end["last"], freq=end["step"])
    return end | {
        "kind": "p",
        "last": last.ordinal,
        "step": last.freq.n,
        "unit": end["step"],
    }


def stamps_after(end: IndexEnd, rows: range, dt: float) -> Any:
    """Return the stamps that lie `rows` steps after `end`.

    `dt` is the step of a time index that was too short to have its own.
    """
    if "calendar" in end:
        return _calendar_after(end, rows)
    step = end["step"] or (1 if end["kind"] in "ip" else dt)
    ahead = np.arange(rows.start, rows.stop) * step
    if end["kind"] == "f":
        return end["last"] + ahead
    if end["kind"] in "mM":
        ahead = ahead * (_SECOND / np.timedelta64(1, end["unit"]))
    if end["last"] + float(ahead[-1]) > np.iinfo(np.int64).max:
        raise ValueError(
            f"{len(rows)} more rows lie past the last stamp that the index can hold. "
            "Forecast fewer, or give the index a coarser unit with as_unit."
        )
    return from_stored(end["last"] + np.rint(ahead).astype(np.int64), end)


def moved(end: IndexEnd, n_rows: int, dt: float) -> IndexEnd:
    """Return `end` as it is after `n_rows` more rows that came without stamps."""
    last = stamps_after(end, range(n_rows, n_rows + 1), dt)
    return end | {"last": to_stored(last)[0], "recent": []}


@kept_filters()
def index_after(end: IndexEnd, n_rows: int, dt: float) -> Any:
    """Return the index of the `n_rows` rows after `end`, of the kind that ended."""
    import pandas as pd

    end = current(end)
    index = pd.Index(stamps_after(end, range(1, n_rows + 1), dt), name=end["name"])
    if end["kind"] == "p":
        index = pd.PeriodIndex.from_ordinals(index, freq=end["unit"], name=end["name"])
    elif end["kind"] == "M":
        index = index.tz_localize("UTC").tz_convert(_zone(end))
    if "freq" in end:
        with suppress(ValueError):  # a local time that a clock change skips
            index = type(index)(index, freq=to_offset(end["freq"]))
    index = index.astype(end.get("dtype", index.dtype))
    if "panel" not in end:
        return index
    names, keys = zip(*end["panel"], strict=True)
    levels = [pd.Index([key]).repeat(n_rows) for key in keys]
    return pd.MultiIndex.from_arrays([*levels, index], names=[*names, end["name"]])


@kept_filters()
def _calendar_after(end: IndexEnd, rows: range) -> Any:
    import pandas as pd

    offset = to_offset(end["calendar"])
    start = local_times(from_stored([end["last"]], end), end)[0] + rows.start * offset
    # For some offsets, pandas 2 can't make a range of one date.
    local = pd.date_range(
        start, periods=max(len(rows), 2), freq=offset, unit=end["unit"]
    )[: len(rows)]
    summer = np.ones(len(rows), dtype=bool)
    dates = local.tz_localize(_zone(end), ambiguous=summer, nonexistent="shift_forward")
    return from_stored(dates.asi8, end)


def _zone(end: IndexEnd) -> str | int | None:
    """Return the time zone as pandas takes it."""
    zone = end.get("zone")
    return int(zone) if isinstance(zone, float) else zone


def _zone_name(index: Any) -> str | float | None:
    """Return a time zone's name, or its offset in seconds where it has none."""
    zone = getattr(index, "tz", None)
    if zone is None:
        return None
    if "zoneinfo/" in (path := getattr(zone, "_filename", "")):
        return "dateutil/" + path.rpartition("zoneinfo/")[2]
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or index[-1].utcoffset().total_seconds()


def _read_text(index: Any, name: str) -> Stamps | None:
    """Read an index of text or objects as numbers or times; None for labels."""
    import pandas as pd

    # A file's titles and totals stand at its ends, so the middle shows what is meant.
    middle = index[len(index) // 2]
    sample = str(middle).strip()
    if isinstance(middle, tuple) or not _STAMP_LIKE.search(sample):
        return None
    text = pd.Index(index.to_numpy(object).astype(str), name=index.name).str.strip()
    if re.match(r"\d{4}[-/]\d\d", sample):
        parsed = _parse_dates(text, sample)
    elif re.fullmatch(r"(\d+ days? )?\d+:\d\d:\d\d(\.\d+)?", sample):
        parsed = pd.to_timedelta(text, errors="coerce")
    else:
        parsed = pd.to_numeric(text, errors="coerce")
    if not parsed.hasnans:
        return read_stamps(parsed, name)
    row = int(np.argmax(parsed.isna()))
    if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", text[row]):
        mend = "That is a decimal comma: read the file with decimal=','."
    elif parsed.isna().all():
        mend = "Convert it with pandas.to_datetime and a format, or to seconds."
    else:
        mend = "Correct that stamp, or skip the row if it is no sample."
    raise ValueError(
        f"The index of {name} holds {text[row]!r} at row {row}, which is neither a "
        f"number nor an ISO 8601 time. {mend}"
    )


def _parse_dates(text: Any, sample: str) -> Any:
    """Parse ISO 8601, whose offset from UTC may change with summer time."""
    import pandas as pd

    parse = partial(pd.to_datetime, format="ISO8601", errors="coerce", utc=True)
    stamps = parse(text)
    if stamps.hasnans or ":" not in sample or not re.search(_ZONE_SUFFIX, sample):
        return stamps.tz_localize(None)
    zone = pd.Timestamp(text[-1]).tzinfo
    # Days keep their local times. That on which summer time begins lacks an hour.
    if len(text) > 1 and (stamps[1] - stamps[0]).total_seconds() >= DAY - HOUR:
        local = parse(text.str.replace(_ZONE_SUFFIX, "", regex=True))
        return local.tz_localize(None).tz_localize(zone)
    return stamps.tz_convert(zone)
