"""From what a user passes to a `Record`: recordings, their targets and their rows."""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._core.warn import warn
from .._numerics.arrays import FloatArray, IntArray
from ..exceptions import InputWarning
from . import frames
from .mistakes import FEWEST_ROWS, PROBED, check_not_resampled
from .panels import Part, recordings_in
from .record import Record
from .stamps import plain_label
from .timebase import FEW_STAMPS
from .timeline import Timeline, read_index
from .values import surely_finite, to_float


def read_record(
    X: Any,
    *,
    dt: float | None = None,
    name: str = "X",
    timed: bool = True,
    like: frames.Layout | None = None,
    listed: bool = False,
) -> Record:
    """Read one recording, a list of them or a panel.

    A time index must agree with `dt`, where that is given. `like` is the layout that a
    fitted model has seen, whose step and calendar serve an index of a few rows. With
    ``timed=False`` the index is ignored. A `listed` X holds recordings, whatever their
    shapes.
    """
    listed = listed or _is_list_of_recordings(X)
    given = list(X) if listed else [X]
    parts: list[Part] = []
    rows = range(0)
    for number, source in enumerate(given):
        label = f"{name}[{number}]" if listed else name
        values = to_float(source, label)
        rows = range(rows.stop, rows.stop + len(values))
        whole = Part(source, values.reshape(len(values), -1), label, rows)
        if parts:
            _check_alike(parts[0], whole)
        indexed = timed and frames.library_of(source) == "pandas"
        parts += recordings_in(whole) if indexed else [whole]
    if timed and like is None and not listed:
        _warn_of_listed_rows(X, parts[0].values, name)

    known = like["index"] if like else None
    timelines = [Timeline()] * len(parts)
    for number, (source, table, label, _) in enumerate(parts):
        if timed and frames.library_of(source) == "pandas":
            timelines[number] = read_index(source.index, table, label, dt, known)
            dt = dt or timelines[number].dt
            if not like and len(table) >= FEW_STAMPS:
                known = timelines[number].end

    sources, recordings, _, picked = map(list, zip(*parts, strict=True))
    offsets = accumulate(map(len, recordings), initial=0)
    segments = {
        offset + start: table[start:stop]
        for table, timeline, offset in zip(recordings, timelines, offsets, strict=False)
        for start, stop in _stretches(table, timeline.spacing.breaks)
    }
    in_order = all(isinstance(each, range) for each in picked)
    return Record(
        sources=sources,
        recordings=recordings,
        segments=list(segments.values()),
        starts=list(segments),
        dt=dt,
        layout=frames.Layout(
            library=frames.library_of(given[-1]),
            labels=[plain_label(label) for label in frames.column_labels(given[-1])],
            flat=values.ndim == 1,
            index=timelines[-1].end,
        ),
        timelines=timelines,
        given=given,
        n_given=rows.stop,
        listed=listed,
        origins=None if in_order else np.concatenate(picked),
    )


def read_target(y: Any, record: Record, *, timed: bool = True) -> Record:
    """Read `y`, which has one row for each of `record`, and NaN where it is unknown.

    With ``timed=False`` the rows are a table's, and may come in any order.
    """
    listed = _holds_targets_of_recordings(y, record)
    target = read_record(y, name="y", timed=False, listed=listed)
    if timed:
        check_not_resampled(record, target)
    ours = [len(each) for each in record.recordings]
    given = ours if record.origins is None else [len(each) for each in record.given]
    theirs = [len(each) for each in target.recordings]
    if theirs == ours and target.listed:
        return target
    if sum(theirs) != sum(given) or (
        record.several and target.listed and theirs != given
    ):
        raise ValueError(
            "X and y have inconsistent numbers of samples: "
            f"{' + '.join(map(str, given))} and {' + '.join(map(str, theirs))}. y "
            "needs one row for each row of X, with NaN where it is unknown."
        )
    if record.origins is None:
        return target
    selected = read_record(record.select(target.stacked()), name="y", timed=False)
    return replace(selected, layout=target.layout)


def _is_list_of_recordings(X: Any) -> bool:
    """Tell recordings from rows: equally long 1-D arrays in a list are rows."""
    if not isinstance(X, list | tuple) or not X:
        return False
    first = X[0]
    if isinstance(first, np.ndarray):
        ragged = first.ndim == 1 and any(np.shape(x) != first.shape for x in X)
        return first.ndim == 2 or ragged
    nested = isinstance(first, list | tuple) and bool(first) and np.ndim(first[0]) == 1
    return nested or frames.library_of(first) is not None


def _holds_targets_of_recordings(y: Any, record: Record) -> bool:
    """Tell whether a list has a target for each recording, not for each row."""
    if not isinstance(y, list | tuple) or not y:
        return False
    if record.several and len(y) in (len(record.sources), len(record.given)):
        return len(y) != record.n_given or np.ndim(y[0]) > 0
    arrays = all(isinstance(each, np.ndarray) and each.ndim for each in y)
    return arrays and len(y) != record.n_given == sum(map(len, y))


def _warn_of_listed_rows(X: Any, values: FloatArray, name: str) -> None:
    """Warn of 1-D arrays in a list, which are rows, if they look like recordings."""
    arrays = isinstance(X, list | tuple) and isinstance(X[0], np.ndarray)
    n_arrays, length = values.shape
    if not arrays or n_arrays == 1 or length < FEWEST_ROWS:
        return
    corner = values[:PROBED, :PROBED]
    across, along = (np.nansum(np.abs(np.diff(corner, axis=k))) for k in (0, 1))
    if length >= n_arrays or along < across / 2:
        warn(
            f"{name} is a list of {n_arrays} arrays of {length} values, and is read as "
            f"{n_arrays} rows of {length} channels. For recordings, pass [x[:, None] "
            f"for x in {name}]; for channels, np.column_stack({name}); for rows, "
            f"np.array({name}).",
            InputWarning,
        )


def _check_alike(first: Part, other: Part) -> None:
    if other.values.shape[1] != first.values.shape[1]:
        raise ValueError(
            f"All recordings need the same channels, but the first has "
            f"{first.values.shape[1]} and {other.name} has {other.values.shape[1]}."
        )
    both = first.source, other.source
    if all(frames.library_of(each) and len(each.shape) == 2 for each in both):
        ours, theirs = map(frames.column_labels, both)
        if ours != theirs:
            raise ValueError(
                "All recordings need the same columns in the same order, but the "
                f"first has {ours} and {other.name} has {theirs}."
            )


def _stretches(values: FloatArray, breaks: IntArray) -> list[tuple[int, int]]:
    """Return the first and past-the-last row of each stretch without NaN or break."""
    if not len(breaks) and surely_finite(values):
        return [(0, len(values))]
    gap = np.asarray(np.isnan(values).any(axis=1))
    cuts = np.union1d([0, len(values), *breaks], np.flatnonzero(np.diff(gap)) + 1)
    return [(start, stop) for start, stop in pairwise(cuts.tolist()) if not gap[start]]
