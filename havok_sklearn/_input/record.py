"""One or several recordings, cut into the segments that have no gap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._numerics.arrays import BoolArray, FloatArray, IntArray
from . import frames
from .timeline import Timeline


@dataclass(frozen=True)
class Record:
    """Clean input. Row numbers count through all recordings, one after the other.

    Attributes
    ----------
    sources : list
        Each recording in the kind of container that it came in.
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
    timelines : list of Timeline
        What the index of each recording says.
    given : list
        The containers as they were given. A panel is one, with many recordings.
    n_given : int
        Their rows, blank ones included.
    listed : bool
        Whether they came in a list.
    origins : ndarray or None
        The given row that each of ours is, where blank rows were dropped or a panel
        was sorted into its recordings.
    """

    sources: list[Any]
    recordings: list[FloatArray]
    segments: list[FloatArray]
    starts: list[int]
    dt: float | None
    layout: frames.Layout
    timelines: list[Timeline]
    given: list[Any]
    n_given: int
    listed: bool
    origins: IntArray | None

    @property
    def several(self) -> bool:
        """Whether the input was a list of recordings, or a panel of more than one."""
        return self.listed or len(self.recordings) > 1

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
        return [
            slice(start, start + len(segment))
            for start, segment in zip(self.starts, self.segments, strict=True)
        ]

    @property
    def tail(self) -> FloatArray:
        """The segment that reaches the last row; empty if that row is a gap."""
        if self.segments and self.starts[-1] + len(self.segments[-1]) == self.n_rows:
            return self.segments[-1]
        return np.empty((0, self.n_channels))

    def complete(self) -> BoolArray:
        """Return a mask of the rows that are no gap."""
        mask = np.zeros(self.n_rows, dtype=bool)
        for span in self.spans:
            mask[span] = True
        return mask

    def cut_at(self, rows: Sequence[int]) -> Self:
        """Return the record with its segments cut before some of their inner rows."""
        segments: list[FloatArray] = []
        for start, x in zip(self.starts, self.segments, strict=True):
            inside = [row - start for row in rows if start < row < start + len(x)]
            segments += np.split(x, inside) if inside else [x]
        return replace(self, segments=segments, starts=sorted([*self.starts, *rows]))

    def given_rows(self, rows: Sequence[int]) -> IntArray:
        """Return the numbers that some of our rows had as they were given."""
        ours = np.array(rows, dtype=np.intp)
        return ours if self.origins is None else self.origins[ours]

    def stacked(self) -> FloatArray:
        """Return all rows as one array."""
        return (
            self.recordings[0]
            if len(self.recordings) == 1
            else np.vstack(self.recordings)
        )

    def sample_numbers(self) -> Iterator[IntArray]:
        """Yield each recording's sample numbers, counting those its index skips."""
        for (spacing, *_), values in zip(self.timelines, self.recordings, strict=True):
            steps = np.ones(len(values), dtype=np.intp)
            # No phase outlasts a longer pause, and a spectrum would span it.
            steps[spacing.breaks] = spacing.jumps.clip(2, 4 * len(values))
            yield np.cumsum(steps)

    def labels(self, columns: Sequence[int]) -> list[Any] | None:
        """Return the labels of some columns, or None for an array."""
        return frames.labels_of(self.layout, columns)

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

    def select(self, rows: Any) -> Any:
        """Return ours from an array that has one row for each row that was given."""
        return rows if self.origins is None else rows[self.origins]

    def as_given(self, rows: Any) -> Any:
        """Undo `select`: a blank row that was dropped gets NaN, or False."""
        if self.origins is None:
            return rows
        shape = (self.n_given, *rows.shape[1:])
        given = np.full(shape, np.nan if rows.dtype.kind == "f" else 0, rows.dtype)
        given[self.origins] = rows
        return given

    def restore(self, rows: Any, labels: Sequence[Any] | None, *, flat: bool) -> Any:
        """Return one row for each that was given, held as they were."""
        rows = self.as_given(rows[:, 0] if flat else rows)
        parts = np.split(rows, np.cumsum([len(each) for each in self.given[:-1]]))
        held = [
            frames.frame_like(part, source, labels)
            for part, source in zip(parts, self.given, strict=True)
        ]
        return held if self.listed else held[0]
