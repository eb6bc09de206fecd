"""What pandas and polars add to an array: names and an index, on the way in and out.

Neither library is imported until a frame of its kind has to be built.
"""

import datetime
from collections.abc import Sequence
from importlib import import_module
from typing import Any, TypedDict

import numpy as np

from .._numerics.arrays import FloatArray, IntArray

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Layout(TypedDict):
    """How a recording was held and where its index ended, as plain data."""

    library: str | None
    labels: list[Any]
    flat: bool
    index: dict[str, Any]


def library_of(data: Any) -> str | None:
    """Return "pandas" or "polars" for their frames and series, else None."""
    for base in type(data).__mro__:
        library = base.__module__.partition(".")[0]
        if base.__name__ in ("DataFrame", "Series") and library in ("pandas", "polars"):
            return library
    return None


def column_labels(frame: Any) -> list[Any]:
    """Return the labels of a frame's columns, or the name of a series in a list."""
    return [frame.name] if len(frame.shape) == 1 else list(frame.columns)


def index_seconds(data: Any) -> FloatArray | None:
    """Return the seconds since the first row, if `data` has a time or float index."""
    if library_of(data) != "pandas":
        return None
    index = data.index
    if hasattr(index, "to_timestamp") and not index.freqstr.startswith(("M", "Q", "Y")):
        index = index.to_timestamp()
    if index.dtype.kind in "mM":
        # Differences are taken in whole ticks and in UTC, so clock changes vanish.
        return np.asarray((index - index[0]) / np.timedelta64(1, "s"), dtype=np.float64)
    if index.dtype.kind == "f":
        seconds = index.to_numpy(dtype=np.float64, na_value=np.nan)
        return seconds - seconds[0]
    return None


def skipped_rows(data: Any) -> IntArray:
    """Return the rows after holes in a counting index, such as ``dropna`` leaves."""
    if library_of(data) == "pandas" and data.index.dtype.kind in "iu" and len(data) > 1:
        steps = np.diff(data.index.to_numpy(dtype=np.float64, na_value=np.nan))
        if steps.min() >= 1 and np.mean(steps == 1) > 0.75:
            return np.flatnonzero(steps > 1) + 1
    return np.zeros(0, dtype=np.intp)


def describe(data: Any, flat: bool, step: float | None) -> Layout:
    """Return the layout of `data`, whose time index, if any, has `step` seconds."""
    library = library_of(data)
    return Layout(
        library=library,
        labels=[_plain(label) for label in column_labels(data)] if library else [],
        flat=flat,
        index=_index_end(data.index, step) if library == "pandas" else {},
    )


def frame_like(values: FloatArray, data: Any, labels: Sequence[Any] | None) -> Any:
    """Return 1-D or 2-D `values` in the container of `data`, with its index."""
    library = library_of(data)
    return _build(library, values, labels, data.index if library == "pandas" else None)


def frame_after(
    values: FloatArray, layout: Layout, columns: Sequence[int], dt: float
) -> Any:
    """Return the rows that follow a recording, held as it was, its index continued.

    `values` is 2-D and holds the recording's `columns`. `dt` is the step of a time
    index that was too short to have its own.
    """
    library = layout["library"]
    values = values[:, 0] if layout["flat"] else values
    if library is None:
        return values
    labels = [layout["labels"][j] for j in columns]
    index = _continue(layout["index"], len(values), dt) if layout["index"] else None
    return _build(library, values, labels, index)


def _build(
    library: str | None, values: FloatArray, labels: Sequence[Any] | None, index: Any
) -> Any:
    if library is None:
        return values
    module = import_module(library)
    name = labels[0] if labels else None
    if library == "pandas":
        if values.ndim == 1:
            return module.Series(values, index=index, name=name)
        return module.DataFrame(values, index=index, columns=labels)
    if values.ndim == 1:
        return module.Series(None if name is None else str(name), values)
    schema = [str(label) for label in labels] if labels else None
    return module.DataFrame(values, schema=schema, orient="row")


def _plain(label: Any) -> Any:
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    label = label.item() if isinstance(label, np.generic) else label
    return label if label is None or type(label) in (str, int, float) else str(label)


def _index_end(index: Any, step: float | None) -> dict[str, Any]:
    end = {"name": _plain(index.name), "kind": index.dtype.kind, "step": step}
    if hasattr(index, "to_timestamp"):
        return end | {"kind": "period", "last": str(index[-1]), "step": index.freqstr}
    if index.dtype.kind in "mM" and hasattr(index, "asi8"):
        zone = _zone_name(getattr(index, "tz", None), index[-1])
        return end | {"last": int(index.asi8[-1]), "unit": index.unit, "zone": zone}
    if index.dtype.kind == "f":
        return end | {"last": float(index[-1])}
    if index.dtype.kind in "iu" and not index.hasnans:
        steps = np.diff(index[-11:].to_numpy(dtype=np.int64))
        stride = max(int(np.median(steps)), 1) if len(steps) else 1
        return end | {"kind": "i", "last": int(index[-1]), "step": stride}
    # Labels that can't be continued give way to row numbers.
    return {"name": None, "kind": "i", "last": len(index) - 1, "step": 1}


def _zone_name(zone: Any, last: Any) -> str | float | None:
    """Return a time zone's name, or its offset in seconds where it has none."""
    if zone is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or last.utcoffset().total_seconds()


def _continue(end: dict[str, Any], n_rows: int, dt: float) -> Any:
    pandas = import_module("pandas")
    kind, last, step = end["kind"], end["last"], end["step"] or dt
    if kind == "period":
        periods = pandas.period_range(last, periods=n_rows + 1, freq=step)
        return periods[1:].rename(end["name"])
    ahead = np.arange(1, n_rows + 1) * step
    if kind in "if":
        return pandas.Index(last + ahead, name=end["name"])
    ticks = last + np.round(ahead * TICKS_PER_SECOND[end["unit"]]).astype(np.int64)
    index = pandas.Index(ticks.view(f"{kind}8[{end['unit']}]"), name=end["name"])
    zone = end["zone"]
    if zone is None:
        return index
    if not isinstance(zone, str):
        zone = datetime.timezone(datetime.timedelta(seconds=zone))
    return index.tz_localize("UTC").tz_convert(zone)
