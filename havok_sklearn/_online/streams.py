"""Records into and out of the online model's streams, a block at a time."""

import functools
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._core.progress import progress
from .._input import Record
from .._numerics.arrays import FloatArray
from .._numerics.baselines import ARX
from .._numerics.companion import state_of
from .._numerics.online.lanes import padded
from .._numerics.online.replay import backtest_blocks, predict_rows
from .._numerics.online.rollout import fill_gain, run_ahead
from .._numerics.online.sizes import DEPENDENT, FED_BACK, FLOOR, RESIDUAL
from .._numerics.online.solve import plain_factor, solve, solve_regular
from .._numerics.online.stream import (
    DEPTH,
    ENDLESS,
    PAIRS,
    ROWS,
    Stream,
    blank_stream,
    copy_stream,
    delay_vector,
    n_pairs,
    newest_pairs,
    open_stream,
    total_weight,
    with_prior,
)
from .._numerics.online.triangular import GROUP
from .._numerics.online.window import learn
from .._numerics.online.workspace import Work, run_arrays, workspace
from .._numerics.system import Histories, System

_MAX_REGRESSORS = 5000
_MAX_BYTES = 2e9
# Rows that are copied at once: one task of a backtest, and one step of its bar.
_BLOCK = 512
# The operations of a second, which is the longest that Ctrl-C should have to wait.
_SECOND = 2e9
# A history is too short if the model for it misses by this many times the full one's.
_MUCH_WORSE = 3
# The pairs of `recent_error`: enough for an RMS within a tenth.
_RECENT = 64


def check_size(n_delays: int, n_channels: int, window: int | None) -> None:
    """Refuse a model whose arrays would swamp the machine."""
    n = n_delays * n_channels
    if n > _MAX_REGRESSORS:
        raise ValueError(
            f"n_delays={n_delays} with {n_channels} channel(s) makes {n} regressors, "
            f"above the limit of {_MAX_REGRESSORS}: a sample costs their square. Use "
            "fewer delays on a decimated record, fewer channels (SVDProjector), or "
            "HAVOKModel."
        )
    n_bytes = np.float64().itemsize * (window or 0) * padded(1 + n + n_channels)
    if n_bytes > _MAX_BYTES:
        raise ValueError(
            f"window={window} with {n} regressor(s) needs {n_bytes / 1e9:.3g} GB, "
            f"above the limit of {_MAX_BYTES / 1e9:g} GB. Use window=None, which keeps "
            "no pairs, with forgetting=1 - 1 / window."
        )


class Learner(System, threading.local):
    """A stream and its solution. Its samples are in the stream's order, newest first.

    Each thread gets attributes of its own, so that threads share the stream but never
    the workspace, in which a solution carries on from the last.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.states = stream.columns[: stream.n_states].tolist()
        self.controls = stream.columns[stream.n_states : stream.n_channels].tolist()
        self._samples = delay_vector(stream)
        self._solved_for: tuple[bytes, int] | None = None

    @property
    def span(self) -> int:
        """The rows of a full history."""
        return self.stream.n_delays

    @functools.cached_property
    def work(self) -> Work:
        """The workspace, with the factors and sizes of the last call of `models`."""
        return workspace(self.stream, _BLOCK)

    def models(self, n_orders: int = 1) -> FloatArray:
        """Return the models of the `n_orders` longest histories."""
        wanted = self.stream.counts.tobytes(), n_orders
        if wanted != self._solved_for:
            self._models = solve(self.stream, self.work, n_orders)
            self._solved_for = wanted
        return self._models

    def arx(self) -> ARX:
        """Return a copy of the model of a full history. With y, it maps to y."""
        stream = self.stream
        model = self.models()[0, :, : stream.n_targets].T
        offsets, direct, slopes = np.hsplit(model, [1, 1 + stream.lead])
        return ARX(
            self.states,
            self.controls,
            self.as_rows(slopes.reshape(len(model), self.span, -1)),
            np.pad(direct, [(0, 0), (0, len(self.controls) - stream.lead)]),
            offsets[:, 0].copy(),
        )

    def recent_error(self) -> FloatArray:
        """Return the RMS residual of each target on the newest pairs of the window."""
        first, m = self.stream.first, self.stream.n_targets
        pairs, model = newest_pairs(self.stream, _RECENT), self.models()[0, :, :m]
        residuals = pairs[:, first : first + m] - (
            model[0] + pairs[:, 1:first] @ model[1:]
        )
        return np.hypot.reduce(np.abs(residuals)) / np.sqrt(len(pairs) or np.nan)

    def state_moments(self) -> FloatArray:
        """Return the weighted covariance over the window of the state of `arx`."""
        stream = self.stream
        rows = plain_factor(stream)[1 : stream.first, 1 + stream.lead : stream.first]
        root = state_of(
            self.arx(), self.as_rows(rows.reshape(len(rows), self.span, -1))
        )
        return (
            root.T @ root / max(total_weight(n_pairs(stream), stream.forgetting), 1.0)
        )

    def as_rows(self, samples: FloatArray) -> FloatArray:
        """Return samples as rows of X, oldest first."""
        return samples[..., ::-1, np.argsort(self.states + self.controls)]

    def samples(self, rows: FloatArray | None = None) -> FloatArray:
        """Return the samples that a forecast after some rows, or the stream, needs."""
        if rows is None:
            return self._samples[: self.stream.counts.item(DEPTH)]
        return rows[: -self.span - 1 : -1].take(self.states + self.controls, axis=1)

    def identified(self) -> list[bool]:
        """Tell for each control whether it varies on its own more than by feedback."""
        self.models()
        stream, size = self.stream, self.work.sizes.item
        return [
            size(0, RESIDUAL, j)
            > max(size(0, FED_BACK, j), DEPENDENT * size(0, FLOOR, j))
            for j in range(stream.first + stream.n_states, stream.width)
        ]

    def lacks_history(self, n_rows: int) -> bool:
        """Tell whether the solved model of `n_rows` is much worse than the full one."""
        stream, work = self.stream, self.work
        targets = slice(stream.first, stream.first + stream.n_states)
        left = np.abs(work.factors[-1, : targets.stop, targets])
        short = np.hypot.reduce(left[1 + stream.lead + n_rows * stream.n_channels :])
        floors = DEPENDENT * work.sizes[0, FLOOR, targets]
        full = np.maximum(np.hypot.reduce(left[stream.first :]), floors)
        return bool((short > _MUCH_WORSE * full).any())

    def look_ahead(
        self,
        samples: FloatArray,
        plan: FloatArray,
        n_steps: int,
        gain: FloatArray | None = None,
    ) -> tuple[FloatArray, bool]:
        """Do `run_ahead`, and `fill_gain` if there is a `gain`."""
        stream, work = self.stream, self.work
        models = self.models(stream.n_delays - len(samples) + 1)
        fits = n_steps <= _BLOCK
        path, steps = (work.path, work.steps) if fits else run_arrays(stream, n_steps)
        out = np.empty((n_steps, stream.n_states))
        far = run_ahead(models, path, steps, samples, plan, work.deviations, out)
        if gain is not None:
            fill_gain(models, path, steps, len(samples), gain)
        return out, far

    def run(self, windows: Histories, plans: FloatArray) -> FloatArray:
        """Return the states after each window, which may be short, under its plan."""
        runs = [
            self.look_ahead(self.samples(x), np.array(plan, order="C"), len(plan))[0]
            for x, plan in zip(windows, plans, strict=True)
        ]
        return np.array(runs)

    forecast = run  # type: ignore[assignment]

    def predict(self, x: FloatArray, horizon: int) -> FloatArray:
        """Return for each row of a segment the states `horizon` rows later, or y."""
        stream = self.stream
        n_steps = 1 if stream.n_y else horizon
        arrays = self.models(self.span), *run_arrays(stream, n_steps), stream.columns
        rows = np.insert(x, [0, len(x)], np.nan, axis=0)
        out = np.empty((len(x), stream.n_targets))
        predict_rows(*arrays, np.ascontiguousarray(rows), 1, n_steps, out)
        return out


def backtest_record(
    stream: Stream, record: Record, target: Record | None, horizon: int, verbose: bool
) -> FloatArray:
    """Return what `predict` does, from a copy of the stream that learns the record."""
    complete = record.complete()
    rows = table_of(record.stacked(), target.stacked() if target else None, slice(None))
    rows[~complete] = np.nan
    # Where no gap parts two segments, a row of NaN goes between them.
    joints = [start for start in record.starts if start and complete[start - 1]]
    places = np.array([0, *joints, len(rows)])
    rows = np.insert(rows, places, np.nan, axis=0)
    out = np.full((len(rows), stream.n_targets), np.nan)
    # Blocks of equal size, since a short last one would cost a whole factorisation.
    n = len(rows) - 1
    usual = min(_BLOCK, _SECOND * stream.period / stream.first**3)
    size = math.ceil(n / max(round(n / usual), 1))
    blocks = backtest_blocks(copy_stream(stream), rows, horizon, size, out[:n])
    list(progress(blocks, math.ceil(n / size), "backtest", show=verbose))
    return np.delete(out, places + np.arange(len(places)), axis=0)


@functools.cache
def compile_all() -> None:
    """Compile, or load from the cache, all that a running loop could call later."""
    stream = open_stream(
        [0],
        [],
        0,
        n_delays=1,
        window=None,
        forgetting=1.0,
        alpha=None,
        intercept=True,
        feedthrough=False,
    )
    rows = np.array([[np.nan], [1.0], [np.nan]])
    # A cached kernel doesn't load those that it calls, so each gets a call of its own.
    next(backtest_blocks(stream, rows, 1, len(rows), np.empty_like(rows)))
    learn(tuple(stream), rows)
    learner = Learner(stream)
    solve_regular(tuple(stream), tuple(learner.work), learner.work.model)
    learner.look_ahead(rows[1:2], rows[1:2], 1, np.zeros((1, 1, 1, 0)))
    learner.predict(rows[1:2], 1)
    plain_factor(stream)


def add_prior(
    stream: Stream, record: Record, target: Record | None, weight: float
) -> Stream:
    """Return a stream whose solutions hold the record's pairs for good."""
    pairs = np.zeros((GROUP, stream.pairs.shape[1]))
    whole = blank_stream(stream)._replace(
        window=ENDLESS, forgetting=1.0, block=GROUP, pairs=pairs
    )
    learn_record(whole, record, target, joined=False)
    # Without its first row, a factor is that of the pairs about their own means.
    rows = math.sqrt(weight) * plain_factor(whole)[1:]
    return with_prior(stream, rows, weight * whole.counts[PAIRS])


def learn_record(
    stream: Stream, record: Record, target: Record | None, *, joined: bool
) -> None:
    """Learn a record, whose first row follows the stream's last if it is `joined`."""
    X, y = record.stacked(), None if target is None else target.stacked()
    ends = [*record.starts, record.n_rows]
    for start, stop in zip([0, *ends], ends, strict=False):
        if start < stop and (start or not joined):
            stream.counts[DEPTH] = 0
        for low in range(start, stop, _BLOCK):
            learn(tuple(stream), table_of(X, y, slice(low, min(low + _BLOCK, stop))))


@contextmanager
def undone_on_failure(streams: list[Stream], n_rows: int) -> Iterator[None]:
    """Take back up to `n_rows` that the streams learn, if an exception follows."""
    places: list[tuple[Any, Any]] = []
    for stream in streams:
        counts, pairs, rows = stream.counts, stream.pairs, stream.rows
        folds = counts[PAIRS] % stream.block + n_rows >= stream.block
        # A row makes at most one pair, and takes one more slot if it starts a segment.
        places += [
            (counts, np.s_[:]),
            (stream.scratch, np.s_[:]),
            (
                stream.summary,
                np.s_[: None if folds and stream.window == ENDLESS else 0],
            ),
            (pairs, (counts[PAIRS] + np.arange(min(n_rows, len(pairs)))) % len(pairs)),
            (rows, (counts[ROWS] + np.arange(min(2 * n_rows, len(rows)))) % len(rows)),
        ]
    saved = [(array, where, array[where].copy()) for array, where in places]
    try:
        yield
    except BaseException:
        for array, where, values in saved:
            array[where] = values
        raise


def table_of(X: FloatArray, y: FloatArray | None, rows: slice) -> FloatArray:
    """Copy rows into the one kind of array that the compiled code knows."""
    return np.ascontiguousarray(
        np.hstack([X[rows]] if y is None else [X[rows], y[rows]])
    )
