"""One or several recordings, cut into the segments that have no gap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .._numerics.arrays import FloatArray, IntArray
from . import frames
from .timebase import read_clock, same_dt
from .values import surely_finite, to_float


@dataclass(frozen=True)
class Record:
    """Clean input. Row numbers count through all recordings, one after the other.

    Attributes
    ----------
    sources : list
        The recordings as they were given.
    recordings : list of ndarray
        The same as 2-D float64 arrays, gaps included. They may be the caller's
        memory, read-only or strided: never write to them, and copy what is kept.
    segments : list of ndarray
        Views of the stretches without a gap, in order.
    starts : list of int
        The row at which each segment starts.
    dt : float or None
        The given interval, else that of the index, else None.
    layout : Layout
        How the last recording was held.
    several : bool
        Whether the input was a list of recordings.
    """

    sources: list[Any]
    recordings: list[FloatArray]
    segments: list[FloatArray]
    starts: list[int]
    dt: float | None
    layout: frames.Layout
    several: bool

    @property
    def n_rows(self) -> int:
        """Rows in all recordings, gaps included."""
        return sum(map(len, self.recordings))

    @property
    def n_channels(self) -> int:
        """Columns of each recording."""
        return self.recordings[0].shape[1]

    @property
    def names(self) -> list[str] | None:
        """The column names of a frame, if they are all strings."""
        labels = self.layout["labels"]
        named = labels and all(isinstance(label, str) for label in labels)
        return labels if named and not self.layout["flat"] else None

    @property
    def spans(self) -> list[slice]:
        """The rows of each segment."""
        pairs = zip(self.starts, self.segments, strict=True)
        return [slice(start, start + len(segment)) for start, segment in pairs]

    @property
    def tail(self) -> FloatArray:
        """The segment that reaches the last row; empty if that row is a gap."""
        if self.segments and self.starts[-1] + len(self.segments[-1]) == self.n_rows:
            return self.segments[-1]
        return np.empty((0, self.n_channels))

    def stacked(self) -> FloatArray:
        """Return all rows as one array."""
        return np.vstack(self.recordings) if self.several else self.recordings[0]

    def sample_numbers(self) -> Iterator[IntArray]:
        """Yield each recording's sample numbers, counting those its index skips."""
        for source, values in zip(self.sources, self.recordings, strict=True):
            steps, breaks = (
                np.ones(len(values), dtype=np.intp),
                _read_index(source, "X", None)[1],
            )
            if len(breaks):
                seconds = frames.index_seconds(source)
                places = np.asarray(
                    source.index if seconds is None else seconds / (self.dt or 1.0),
                    dtype=float,
                )
                # No phase outlasts a longer pause, and a spectrum would span it.
                skipped = np.rint(places[breaks] - places[breaks - 1])
                steps[breaks] = skipped.clip(2, 4 * len(values))
            yield np.cumsum(steps)

    def labels(self, columns: Sequence[int]) -> list[Any] | None:
        """Return the labels of some columns, or None for an array."""
        labels = self.layout["labels"]
        return [labels[j] for j in columns] if labels else None

    def map(
        self, function: Callable[[FloatArray], FloatArray], width: int
    ) -> FloatArray:
        """Apply a row-for-row `function` to each segment; gap rows give NaN."""
        if len(self.tail) == self.n_rows:
            return function(self.tail)
        rows = np.full((self.n_rows, width), np.nan)
        for span, segment in zip(self.spans, self.segments, strict=True):
            rows[span] = function(segment)
        return rows

    def split(self, rows: Any) -> list[Any]:
        """Cut an array with one row for each of ours into the recordings."""
        return np.split(rows, np.cumsum([len(x) for x in self.recordings])[:-1])

    def restore(self, rows: Any, labels: Sequence[Any] | None, *, flat: bool) -> Any:
        """Return one row for each of ours, in the containers that ours came in."""
        parts = self.split(rows[:, 0] if flat else rows)
        pairs = zip(parts, self.sources, strict=True)
        held = [frames.frame_like(part, source, labels) for part, source in pairs]
        return held if self.several else held[0]


def read_record(
    X: Any, *, dt: float | None = None, name: str = "X", timed: bool = True
) -> Record:
    """Read one recording or a list of them.

    A time index must agree with `dt`, where that is given. With ``timed=False`` the
    index is ignored.
    """
    several = _is_list_of_recordings(X)
    sources = list(X) if several else [X]
    recordings: list[FloatArray] = []
    segments: list[FloatArray] = []
    starts: list[int] = []
    offset = 0
    for number, source in enumerate(sources):
        label = f"{name}[{number}]" if several else name
        values = to_float(source, label)
        flat, values = values.ndim == 1, values.reshape(len(values), -1)
        step, breaks = _read_index(source, label, dt) if timed else (None, None)
        dt = dt or step
        layout = frames.describe(source, flat, step)
        if number:
            _check_alike(sources[0], recordings[0], source, values, label)
        for start, stop in _unbroken(values, breaks):
            segments.append(values[start:stop])
            starts.append(offset + start)
        recordings.append(values)
        offset += len(values)
    return Record(sources, recordings, segments, starts, dt, layout, several)


def read_target(y: Any, record: Record) -> Record:
    """Read `y`, which has one row for each of `record`, and NaN where it is unknown."""
    if record.several and isinstance(y, list | tuple) and len(y) == len(record.sources):
        y = _Recordings(y)
    target = read_record(y, name="y", timed=False)
    lengths = [list(map(len, each.recordings)) for each in (record, target)]
    misaligned = record.several and target.several and lengths[0] != lengths[1]
    if target.n_rows != record.n_rows or misaligned:
        ours, theirs = (" + ".join(map(str, each)) for each in lengths)
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {ours} and {theirs}. y "
            "needs one row for each row of X, with NaN where it is unknown."
        )
    return target


def take_rows(data: Any, rows: IntArray) -> Any:
    """Return some rows of any input, or some recordings of a list; None for None."""
    if data is None:
        return None
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    # A slice copies nothing, which keeps a memory-mapped record on disk.
    run = len(rows) and (np.diff(rows) == 1).all()
    picked = slice(rows[0], rows[-1] + 1) if run else rows
    if frames.library_of(data) == "pandas":
        return data.iloc[picked]
    return (data if frames.library_of(data) else np.asanyarray(data))[picked]


class _Recordings(list[Any]):
    """A list that is known to hold recordings, whatever their shapes."""


def _is_list_of_recordings(X: Any) -> bool:
    """Tell recordings from rows: equally long 1-D arrays in a list are rows."""
    if not isinstance(X, list | tuple) or not X:
        return False
    first = X[0]
    if isinstance(X, _Recordings) or frames.library_of(first):
        return True
    if isinstance(first, np.ndarray):
        ragged = first.ndim == 1 and any(np.shape(x) != first.shape for x in X)
        return first.ndim == 2 or ragged
    return isinstance(first, list | tuple) and bool(first) and np.ndim(first[0]) == 1


def _read_index(
    source: Any, name: str, dt: float | None
) -> tuple[float | None, IntArray]:
    seconds = frames.index_seconds(source)
    if seconds is None:
        return None, frames.skipped_rows(source)
    step, breaks = read_clock(seconds, name)
    # A few stamps can't tell jitter from another rate, unless the rates are far apart.
    if step and dt and not same_dt(step, dt) and abs(step / dt - 1) * len(seconds) > 5:
        raise ValueError(
            f"dt={dt:g} contradicts the time index of {name}, whose step is {step:g} "
            "s; dt was given, or comes from the data before. A float index counts "
            "seconds. Resample, fit without dt, or drop the index with to_numpy()."
        )
    return step, breaks


def _check_alike(
    first: Any, first_values: FloatArray, other: Any, values: FloatArray, name: str
) -> None:
    if values.shape[1] != first_values.shape[1]:
        raise ValueError(
            f"All recordings need the same channels, but the first has "
            f"{first_values.shape[1]} and {name} has {values.shape[1]}."
        )
    if all(frames.library_of(each) and len(each.shape) == 2 for each in (first, other)):
        ours, theirs = frames.column_labels(first), frames.column_labels(other)
        if ours != theirs:
            raise ValueError(
                "All recordings need the same columns in the same order, but the "
                f"first has {ours} and {name} has {theirs}."
            )


def _unbroken(values: FloatArray, breaks: IntArray | None) -> list[tuple[int, int]]:
    """Return the first and past-the-last row of each stretch without NaN or break."""
    if (breaks is None or not len(breaks)) and surely_finite(values):
        return [(0, len(values))]
    gap = np.asarray(np.isnan(values).any(axis=1))
    cuts = {0, len(values), *(np.flatnonzero(gap[1:] != gap[:-1]) + 1).tolist()}
    cuts.update([] if breaks is None else breaks.tolist())
    return [(start, stop) for start, stop in pairwise(sorted(cuts)) if not gap[start]]
