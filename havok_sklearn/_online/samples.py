"""What a live loop hands over at every step: one sample, and a plan of controls."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from .._core.filters import kept_filters
from .._input import Layout, Record, read_future_controls, read_record, to_float
from .._input.frames import library_of
from .._numerics.arrays import FloatArray
from .clock import Clock, settled_dt


def as_array(sample: Any) -> Any:
    """Return plain numbers as an array, and anything else as it is."""
    try:
        return np.array(sample, ndmin=1)
    except ValueError:
        return sample


@kept_filters()
def as_row(sample: Any, name: str) -> Any:
    """Return one sample as a record of one row, with its names if it has any."""
    if np.isscalar(sample) or getattr(sample, "shape", None) == ():
        return to_float([sample], name)
    values = to_float(sample, name)
    if values.ndim != 1:
        raise ValueError(
            f"update takes one 1-D sample, but {name} has shape {values.shape}. For "
            "several rows, use partial_fit."
        )
    if library_of(sample) == "pandas":
        index = _index_of(sample.name)
        return import_module("pandas").DataFrame(
            values[np.newaxis], index, sample.index
        )
    return values[np.newaxis]


def _index_of(stamp: Any) -> Any:
    """Return the index of a row of a frame, whose name is its stamp; None if none."""
    pandas = import_module("pandas")
    if pandas.isna(stamp):
        return None
    index = pandas.Index([stamp])
    # pandas 2 makes nanoseconds of any unit.
    return index.as_unit(stamp.unit) if hasattr(stamp, "as_unit") else index


def read_sample(row: Any, clock: Clock, names: Any, n_channels: int) -> Record:
    """Read what `as_row` gave as the next row of a stream, with its stamp if any."""
    stamped = library_of(row) and not isinstance(
        row.index, import_module("pandas").RangeIndex
    )
    record = read_record(
        row, dt=settled_dt(clock), name="x", timed=bool(stamped), like=clock["layout"]
    )
    if names is not None and record.names not in (None, list(names)):
        raise ValueError(f"x has the names {record.names}, not {list(names)}.")
    if record.n_channels != n_channels:
        raise ValueError(
            f"x has {record.n_channels} values, but a sample of this stream has "
            f"{n_channels}. For several samples, use partial_fit."
        )
    return record


def as_plan(
    controls: Any,
    n_steps: int,
    last: FloatArray,
    labels: Any,
    layout: Layout | None = None,
    dt: float = 1.0,
) -> FloatArray:
    """Return a copy of the planned controls, or of the one row `last` to be held."""
    if controls is None:
        return last.copy()
    plain = type(controls) is np.ndarray and controls.dtype == np.float64
    fits = plain and last.size and controls.shape == (n_steps, last.size)
    if not (fits and math.isfinite(controls.sum())):
        controls = read_future_controls(controls, n_steps, last[0], labels, layout, dt)
    return np.array(controls, order="C")
