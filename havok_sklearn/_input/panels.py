"""The recordings inside one pandas frame: a panel's, without its blank rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.filters import kept_filters
from .._core.warn import warn
from .._numerics.arrays import FloatArray, IntArray
from ..exceptions import InputWarning
from .frames import take_rows


class Part(NamedTuple):
    """One recording, and which of the given rows it is."""

    source: Any
    values: FloatArray
    name: str
    rows: IntArray | range


@kept_filters()
def recordings_in(whole: Part) -> list[Part]:
    """Return the recordings of a frame as they first appear.

    The outer levels of a MultiIndex name the recordings. A row with neither a stamp
    nor a value, as an empty line of a file leaves, belongs to none.
    """
    frame, values, name, given_rows = whole
    if frame.index.nlevels == 1 and not frame.index.hasnans:
        return [whole]
    rows = _stamped_rows(frame.index.get_level_values(-1), values, name)
    groups = (
        _groups(frame.index, rows, name) if frame.index.nlevels > 1 else [(name, rows)]
    )
    return [
        Part(take_rows(frame, own), take_rows(values, own), label, given_rows[0] + own)
        for label, own in groups
    ]


def _stamped_rows(times: Any, values: FloatArray, name: str) -> IntArray:
    """Return the rows that have a stamp. All others must be blank."""
    unstamped = times.isna() & ~np.isnan(values).all(axis=1)
    if unstamped.any():
        raise ValueError(
            f"The time index of {name} has no value at row {np.argmax(unstamped)}."
        )
    stamps = times.dropna()
    if stamps.empty:
        raise ValueError(f"{name} is empty: its {len(values)} row(s) are all blank.")
    # Integers have no unit, but floats do.
    floats = 1 < len(stamps) < len(times) and times.dtype == np.float64
    if floats and (stamps % 1 == 0).all() and np.median(np.diff(stamps)) > 1:
        warn(
            f"The index of {name} holds whole numbers, which its blank rows have made "
            "floats, so they are read as seconds. Drop those rows with "
            "dropna(how='all'); then, if they are no seconds, make the index integers.",
            InputWarning,
        )
    return np.flatnonzero(times.notna())


def _groups(index: Any, rows: IntArray, name: str) -> Iterator[tuple[str, IntArray]]:
    """Yield the name of each recording of a panel, and which of `rows` it has."""
    import pandas as pd

    *outer, last = index.levels
    timed = [level for level in outer if level.dtype.kind in "fmM"]
    if last.dtype.kind not in "fmM" and any(len(each) > len(last) for each in timed):
        warn(
            f"The last level of the index of {name} is read as time, and the others as "
            f"recordings, but its levels are {list(index.names)}, and an outer one "
            "looks more like time. If so, use swaplevel() or unstack().",
            InputWarning,
        )
    codes = [level[rows] for level in index.codes[:-1]]
    groups = pd.Series(rows).groupby(codes, sort=False).indices.values()
    for places in sorted(groups, key=lambda places: places[0]):
        keys = index[rows[places[0]]][:-1]
        shown = (repr(key) if isinstance(key, str) else str(key) for key in keys)
        yield f"{name}.loc[{', '.join(shown)}]", rows[places]
