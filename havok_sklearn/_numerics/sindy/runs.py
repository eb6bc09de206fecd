"""A record cut into free runs, and the rows that a fit leaves out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import BoolArray, FloatArray, IntArray
from .terms import Terms

# Errors are in standard deviations of the state. Below this they are rounding.
EXACT = 1e-9
# An error counts as at most this. One run that escapes then costs a map dearly, but
# can't hide that it is right everywhere else, as on a noisy chaotic record.
DIVERGED = 100.0
# Rows in succession that are taken from a long record: two of the longest runs.
_BLOCK = 1024
# With the largest of 16 blocks held, a ring-down still shows its nonlinearity.
_N_BLOCKS = 16


@dataclass(frozen=True)
class Segments:
    """Stretches of a record in one array, and each row's place in its stretch."""

    values: FloatArray
    age: IntArray

    @classmethod
    def of(
        cls, parts: Sequence[FloatArray], origin: FloatArray, scale: FloatArray
    ) -> Self:
        """Join some segments, as ``(x - origin) / scale``."""
        values = np.ascontiguousarray((np.vstack(parts) - origin) / scale)
        return cls(values, np.concatenate([np.arange(len(part)) for part in parts]))

    def rows(self, n_delays: int) -> IntArray:
        """Return the rows that follow a complete window."""
        return np.flatnonzero(self.age >= n_delays)


@dataclass(frozen=True)
class Runs:
    """Pieces of a record in one `path`, each a measured window and then free `rows`.

    `source` is the row of the record that each free row stands for.
    """

    path: FloatArray
    rows: IntArray
    source: IntArray

    @classmethod
    def of(
        cls, record: FloatArray, source: IntArray, n_delays: int, length: int
    ) -> Self:
        """Cut the rising rows `source` into runs of at most `length` rows."""
        place = np.arange(len(source))
        after_break = np.diff(source, prepend=-1) > 1
        age = place - np.maximum.accumulate(np.where(after_break, place, 0))
        begins = age % length == 0
        rows = place + n_delays * np.cumsum(begins)
        copied = np.empty(rows[-1] + 1, dtype=np.intp)
        copied[rows] = source
        back = np.arange(1, n_delays + 1)
        copied[rows[begins, np.newaxis] - back] = source[begins, np.newaxis] - back
        return cls(record.take(copied, axis=0), rows, source)

    def errors(self, terms: Terms, coef: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the map's path, and by how much each free row falls short."""
        path = self.path.copy()
        terms.run(path, self.rows, coef)
        errors = (self.path - path).take(self.rows, axis=0)[:, terms.window.states]
        return path, np.fmax(np.fmin(errors, DIVERGED), -DIVERGED)

    def batches(self, size: int) -> Iterator[slice]:
        """Yield whole runs with about `size` free rows, as slices of `rows`."""
        begins = np.flatnonzero(np.diff(self.rows, prepend=-1) > 1)
        cuts = begins[np.unique(begins // size, return_index=True)[1]].tolist()
        return map(slice, cuts, [*cuts[1:], len(self.rows)])


def spread_blocks(rows: IntArray, count: int) -> IntArray:
    """Return about `count` of the `rows`, in evenly spread blocks."""
    if len(rows) <= count:
        return rows
    starts = np.linspace(0, len(rows) - _BLOCK, count // _BLOCK).astype(np.intp)
    return rows[(starts[:, np.newaxis] + np.arange(_BLOCK)).ravel()]


def held_rows(states: FloatArray, rows: IntArray) -> BoolArray:
    """Mark a quarter of the `rows`, in blocks of all amplitudes and of the largest.

    A polynomial fails first beyond the range that it was fitted on, and the next record
    will go there.
    """
    held = np.zeros(len(states), dtype=bool)
    if len(rows) >= _N_BLOCKS:
        blocks = np.array_split(rows, _N_BLOCKS)
        centre = states[rows].mean(axis=0)
        peaks = [np.abs(states[block] - centre).max() for block in blocks]
        for place in np.argsort(peaks, kind="stable")[::-4]:
            held[blocks[place]] = True
    return held


def rms(errors: FloatArray) -> FloatArray:
    """Return the RMS of each state's errors, and at least `EXACT`."""
    return np.maximum(
        np.sqrt(np.einsum("ij,ij->j", errors, errors) / len(errors)), EXACT
    )
