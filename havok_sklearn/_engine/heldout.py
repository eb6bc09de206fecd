"""Rows that a candidate is not fitted to, and the error of its free runs there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from .._numerics.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    runs_of,
    spread_evenly,
    unit_range,
)
from .._numerics.selection import DIVERGED, EXACT
from .._numerics.system import FitData, System, cut

# Stretches of the held rows whose errors count as independent tests.
N_TESTS = 8
# A record with fewer rows is cut at several places, since one leaves too few tests.
SHORT = 400
# A side of a split with less than this share of the motion is no use.
_LOPSIDED = 0.02
# Rows of all runs of one fold. They tell two errors apart to about 1%.
_RUN_ROWS = 2**14

# The held rows are the last 30%, blocks throughout, or such blocks with the largest
# motion among them. Blocks need controls that change at least once for each.
Hold: TypeAlias = Literal["end", "blocks", "extremes"]


@dataclass(frozen=True)
class Fold:
    """Rows to fit, and runs through the others.

    Each run starts from one of the `histories`, which hold all earlier rows of its
    segment. `targets` are the rows that it forecasts. `cells` numbers the test and the
    range of steps of each, and is -1 past the held rows.
    """

    fitted: FitData
    histories: list[FloatArray]
    targets: FloatArray
    cells: IntArray


class HeldOut:
    """The `folds` of a record, for runs of `reach` steps after `history` rows.

    The steps 1, 2 to 4, 5 to 16 and so on have equal `weights`. With controls each step
    counts alike, because only they keep a long run on track.

    A single step or hit can't be both fitted and held. Such a record `is_seen`: its one
    fold fits all rows, and runs through all.
    """

    def __init__(self, data: FitData, history: int, reach: int, hold: Hold) -> None:
        rows = np.vstack(data.segments)
        ages = np.concatenate([np.arange(len(x)) for x in data.segments])
        # Scaled first: the squares of 1e-160 or 1e160 are not floats.
        shares = unit_range(rows)
        self.spread = (np.ptp(rows, axis=0) * shares.std(axis=0))[data.states]
        steps = np.diff(shares, axis=0, prepend=0)[:, data.controls] ** 2
        steps[ages == 0] = 0
        # Held blocks would take a rare step away from the fit, or repeat the level of
        # the rows beside them. A step to an independent value adds twice the variance.
        if (steps.sum(axis=0) <= 4 * N_TESTS * shares.var(axis=0)[data.controls]).any():
            hold = "end"
        splits = _splits(shares[:, data.states], reach, hold)
        self.is_seen = bool(splits) and _is_lopsided(shares, steps, splits[0][0])
        if self.is_seen:
            splits, history = [(ages >= 0, ages >= 0)], 1
        usable = ages >= max(min(history, int(np.median(ages))), 1)
        splits = [
            (fitted, held & usable) for fitted, held in splits if held[usable].any()
        ]
        every = sum((held for _, held in splits), np.zeros(len(rows))) > 0
        self.n_held = int(every.sum())
        ranges = np.ceil(np.log2(np.arange(1, reach + 1)) / 2).astype(np.intp)
        count = max(_RUN_ROWS // (reach * max(len(splits), 1)), N_TESTS)
        self.folds = []
        for fitted, held in splits:
            ahead, cells = _runs(held, every, ranges, count)
            part = data.with_segments(
                [x for ends in runs_of(fitted) for x in cut(data.segments, *ends)]
            )
            histories = [rows[first - ages[first] : first] for first in ahead[:, 0]]
            targets = rows.take(ahead, axis=0, mode="clip")
            self.folds.append(Fold(part, histories, targets, cells))
        last = max((fold.cells.max() // N_TESTS for fold in self.folds), default=0)
        self.weights = (4.0 if data.controls else 1.0) ** np.arange(last + 1)
        self.weights /= self.weights.sum()

    def log_errors(self, systems: Sequence[System]) -> FloatArray:
        """Return the logarithm of the error in each range of steps, one in each row.

        The first column is that of all tests, and each other leaves one out. `systems`
        has one for each fold. The error is the RMS in standard deviations, in the
        geometric mean over the states.
        """
        moving = self.spread > 0
        size = len(self.weights) * N_TESTS
        sums = np.zeros((1 + max(moving.sum(), 1), size))
        for fold, system in zip(self.folds, systems, strict=True):
            runs = system.forecast(
                [x[-system.span :] for x in fold.histories],
                fold.targets[..., system.controls],
            )
            inside = fold.cells >= 0
            misses = (runs - fold.targets[..., system.states])[inside][:, moving]
            squares = np.fmin((misses / self.spread[moving]) ** 2, DIVERGED**2)
            for total, values in zip(sums, [None, *squares.T], strict=False):
                total += np.bincount(fold.cells[inside], values, size)
        by_test = sums.reshape(len(sums), -1, N_TESTS)
        whole = by_test.sum(axis=2, keepdims=True)
        kept = np.concatenate([whole, np.maximum(whole - by_test, 0)], axis=2)
        # A range of steps that lies in one test alone keeps that test.
        kept = np.where(kept[0] > 0, kept, whole)
        return np.log(kept[1:] / kept[0] + EXACT**2).mean(axis=0) / 2


def _runs(
    judged: BoolArray, every: BoolArray, ranges: IntArray, count: int
) -> tuple[IntArray, IntArray]:
    """Return the rows of `count` runs through the `judged` rows, and their cells.

    The tests divide `every` row that any fold judges.
    """
    places = np.flatnonzero(judged)
    ahead = places[spread_evenly(len(places), count), np.newaxis] + np.arange(
        len(ranges)
    )
    inside = np.append(judged, False).take(ahead, mode="clip")
    tests = np.searchsorted(np.flatnonzero(every), ahead) * N_TESTS // every.sum()
    inside = np.logical_and.accumulate(inside, axis=1)
    steps = slice(inside.sum(axis=1).max())
    return ahead[:, steps], np.where(inside, tests + N_TESTS * ranges, -1)[:, steps]


def _splits(
    states: FloatArray, reach: int, hold: Hold
) -> list[tuple[BoolArray, BoolArray]]:
    """Return masks of the fitted and the held rows of each fold.

    The `states` are centred, and in shares of their range.
    """
    n = len(states)
    place = np.arange(n)
    if n < SHORT:
        cuts = np.unique(np.linspace(0.6 * n, n, 4, endpoint=False).astype(np.intp))
        return [
            (place < c, (place >= c) & (place < c + reach + n // 10))
            for c in cuts[cuts > 1]
        ]
    if hold == "end":
        return [(place < 0.7 * n, place >= 0.7 * n)]
    # A nonlinear model fails first beyond the range that it was fitted on, which
    # the largest motion tests. Blocks of all other sizes are held, and the newest.
    blocks = place * 2 * N_TESTS // n
    peaks = np.maximum.reduceat(
        np.abs(states).max(axis=1), np.unique(blocks, return_index=True)[1]
    )
    by_size = np.argsort(peaks, kind="stable")[-1 if hold == "extremes" else -3 :: -4]
    held = np.isin(blocks, [*by_size, blocks[-1]])
    return [(~held, held)]


def _is_lopsided(rows: FloatArray, steps: FloatArray, fitted: BoolArray) -> bool:
    """Tell whether nearly all that happens lies on one side of a split.

    That is the squared `steps` of a control, or without controls the rows' variance.
    """
    if steps.size:
        sides = np.array([steps[side].sum(axis=0) for side in (fitted, ~fitted)])
        return bool((sides < _LOPSIDED * sides.sum(axis=0)).any())
    variances = rows[~fitted].var(axis=0), rows.var(axis=0)
    return len(rows) > 4 * N_TESTS and bool(
        (variances[0] <= _LOPSIDED * variances[1]).all()
    )
