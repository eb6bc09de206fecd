"""A record in units of its standard deviations, and cut into free runs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..arrays import FloatArray, IntArray
from ..selection import DIVERGED, EXACT
from .terms import Terms, steps_in_run

# Rows in succession that are taken from a long record: two of the longest runs.
BLOCK = 1024
# Enough rows of a longer record to choose terms, and to tell an error to a few percent.
SAMPLED_ROWS = 2**13


class StackedRecord:
    """Segments in one array, as ``(x - origin) / scale``, and each row's `age`."""

    def __init__(
        self, segments: Sequence[FloatArray], origin: FloatArray, scale: FloatArray
    ) -> None:
        self.origin, self.scale = origin, scale
        self.values = np.ascontiguousarray((np.vstack(segments) - origin) / scale)
        self.age = np.concatenate([np.arange(len(x)) for x in segments])

    def rows(self, n_delays: int, count: int | None = None) -> IntArray:
        """Return the rows after a complete window, or about `count` of them.

        Those lie in evenly spread blocks.
        """
        rows = np.flatnonzero(self.age >= n_delays)
        if count is None or len(rows) <= count:
            return rows
        starts = np.linspace(0, len(rows) - BLOCK, count // BLOCK).astype(np.intp)
        return rows[(starts[:, np.newaxis] + np.arange(BLOCK)).ravel()]


class Runs:
    """The rising rows `source` of a record, cut into runs of at most `length` rows.

    They lie in one `path`, each a measured window and then free `rows`.
    """

    def __init__(
        self, record: FloatArray, source: IntArray, n_delays: int, length: int
    ) -> None:
        begins = steps_in_run(source) % length == 0
        # Each run's first row brings the window before it along.
        counts = 1 + n_delays * begins
        self.rows = np.cumsum(counts) - 1
        copied = np.repeat(source - self.rows, counts) + np.arange(counts.sum())
        self.path = record.take(copied, axis=0)


class Simulation:
    """The `path` of a map on some runs, and the `errors` of its free rows."""

    def __init__(self, terms: Terms, coef: FloatArray, runs: Runs) -> None:
        self.coef = coef
        self.path = runs.path.copy()
        terms.run(self.path, runs.rows, coef)
        errors = (runs.path - self.path).take(runs.rows, axis=0)[:, terms.window.states]
        self.errors = np.fmax(np.fmin(errors, DIVERGED), -DIVERGED)

    @cached_property
    def cost(self) -> float:
        """The mean logarithm of the states' RMS errors; infinite if a run diverges."""
        diverges = np.abs(self.errors).max() >= DIVERGED
        return np.inf if diverges else float(np.log(rms(self.errors)).mean())


def rms(errors: FloatArray) -> FloatArray:
    """Return the RMS of each state's errors, and at least `EXACT`."""
    return np.maximum(
        np.sqrt(np.einsum("ij,ij->j", errors, errors) / len(errors)), EXACT
    )
