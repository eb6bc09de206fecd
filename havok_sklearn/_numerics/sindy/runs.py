"""A record in units of its standard deviations, and cut into free runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import FloatArray, IntArray
from ..selection import DIVERGED, EXACT
from .terms import Terms, steps_in_run

# Rows in succession that are taken from a long record: two of the longest runs.
BLOCK = 1024
# Enough rows of a longer record to choose terms, and to tell an error to a few percent.
SAMPLED_ROWS = 2**13


@dataclass(frozen=True)
class StackedRecord:
    """Segments in one array, as ``(x - origin) / scale``, and each row's `age`."""

    values: FloatArray
    age: IntArray
    origin: FloatArray
    scale: FloatArray

    @classmethod
    def of(
        cls, parts: Sequence[FloatArray], origin: FloatArray, scale: FloatArray
    ) -> Self:
        """Join some segments."""
        values = np.ascontiguousarray((np.vstack(parts) - origin) / scale)
        age = np.concatenate([np.arange(len(part)) for part in parts])
        return cls(values, age, origin, scale)

    def rows(self, n_delays: int) -> IntArray:
        """Return the rows that follow a complete window."""
        return np.flatnonzero(self.age >= n_delays)


@dataclass(frozen=True)
class Runs:
    """Pieces of a record in one `path`, each a measured window and then free `rows`."""

    path: FloatArray
    rows: IntArray

    @classmethod
    def of(
        cls, record: FloatArray, source: IntArray, n_delays: int, length: int
    ) -> Self:
        """Cut the rising rows `source` into runs of at most `length` rows."""
        begins = steps_in_run(source) % length == 0
        # Each run's first row brings the window before it along.
        counts = 1 + n_delays * begins
        rows = np.cumsum(counts) - 1
        copied = np.repeat(source - rows, counts) + np.arange(rows.max() + 1)
        return cls(record.take(copied, axis=0), rows)

    def errors(self, terms: Terms, coef: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the map's path, and by how much each free row falls short."""
        path = self.path.copy()
        terms.run(path, self.rows, coef)
        errors = (self.path - path).take(self.rows, axis=0)[:, terms.window.states]
        return path, np.fmax(np.fmin(errors, DIVERGED), -DIVERGED)


def spread_blocks(rows: IntArray, count: int = SAMPLED_ROWS) -> IntArray:
    """Return about `count` of the `rows`, in evenly spread blocks."""
    if len(rows) <= count:
        return rows
    starts = np.linspace(0, len(rows) - BLOCK, count // BLOCK).astype(np.intp)
    return rows[(starts[:, np.newaxis] + np.arange(BLOCK)).ravel()]


def rms(errors: FloatArray) -> FloatArray:
    """Return the RMS of each state's errors, and at least `EXACT`."""
    return np.maximum(
        np.sqrt(np.einsum("ij,ij->j", errors, errors) / len(errors)), EXACT
    )
