"""Records into and out of the online model's streams, a block at a time."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from .._core.progress import progress
from .._input import Record
from .._numerics.arrays import FloatArray, IntArray
from .._numerics.online.replay import (
    backtest_blocks,
    backtest_rows,
    predict_rows,
    run_ahead,
)
from .._numerics.online.solve import Work, solve, unexplained, workspace
from .._numerics.online.stream import (
    DEPTH,
    ECHOES,
    PAIRS,
    Fields,
    Stream,
    copy_stream,
    learn,
    open_stream,
)
from .._numerics.online.window import SPREAD

_MAX_REGRESSORS = 5000
_MAX_BYTES = 2e9
# Rows that are copied at once: one task of a backtest, and one step of its bar.
_BLOCK = 512
# A forecast diverges if it moves this many standard deviations of the data.
_TOO_FAR = 300
# The most steps of a forecast whose workspace is kept for the next.
_SHORT = 256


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
    n_bytes = 8 * (window or 0) * (n + n_channels + 8)
    if n_bytes > _MAX_BYTES:
        raise ValueError(
            f"window={window} with {n} regressor(s) needs {n_bytes / 1e9:.3g} GB, "
            f"above the limit of {_MAX_BYTES / 1e9:g} GB. Use window=None, which keeps "
            "no pairs, with forgetting=1 - 1 / window."
        )


@functools.cache
def compile_all() -> None:
    """Compile, or load from the cache, all that a running loop could call later."""
    fields = open_stream(
        [0], [], 0, n_delays=1, window=None, forgetting=1.0, alpha=None, intercept=True
    )
    stream, rows, depths = Stream(*fields), np.ones((1, 1)), np.ones(1, dtype=np.int64)
    learn(fields, rows)
    backtest_rows(fields, rows, depths, 0, 1, np.empty((1, 1)))
    work = workspace(stream)
    models = solve(stream, 1, work)
    predict_rows(work, models, stream.columns, rows, depths, 0, 1, np.empty((1, 1)))
    forecast(stream, rows, np.empty((1, 0)), 1, [])


def learn_record(
    fields: Fields, record: Record, target: Record | None, *, joined: bool
) -> None:
    """Learn a record, whose first row follows the stream's last if it is `joined`."""
    counts = Stream(*fields).counts
    X, y = record.stacked(), None if target is None else target.stacked()
    ends = [*record.starts, record.n_rows]
    for start, stop in zip([0, *ends], ends, strict=False):
        if start < stop and (start or not joined):
            counts[DEPTH] = 0
        for low in range(start, stop, _BLOCK):
            learn(fields, _table(X, y, slice(low, min(low + _BLOCK, stop))))


def predict(stream: Stream, record: Record, horizon: int) -> tuple[FloatArray, bool]:
    """Return the forecast from each row, and whether one diverges."""
    n_steps = 1 if stream.n_y else horizon
    work = workspace(stream, n_steps)
    models = solve(stream, stream.n_delays, work)
    out = np.full((record.n_rows, stream.n_y or stream.n_states), np.nan)
    for rows, depths, start, block in _blocks(stream, record, None, horizon):
        predict_rows(
            work, models, stream.columns, rows, depths, start, n_steps, out[block]
        )
    return out, _diverges(stream, record, out, work)


def backtest(
    fields: Fields, record: Record, target: Record | None, horizon: int, verbose: bool
) -> tuple[FloatArray, bool]:
    """Return what `predict` does, from a copy of the stream that learns the record."""
    fields = copy_stream(fields)
    stream = Stream(*fields)
    out = np.full((record.n_rows, stream.n_y or stream.n_states), np.nan)
    blocks = _blocks(stream, record, target if stream.n_y else None, horizon)
    total = math.ceil(record.n_rows / _block_rows(stream))
    tasks = ((rows, depths, start, out[block]) for rows, depths, start, block in blocks)
    steps = backtest_blocks(fields, tasks, horizon)
    for _ in progress(steps, total, "backtest", show=verbose):
        pass
    work = workspace(stream)
    solve(stream, 1, work)
    return out, _diverges(stream, record, out, work)


def forecast(
    stream: Stream,
    history: FloatArray,
    plan: FloatArray,
    n_steps: int,
    spare: list[Fields],
) -> tuple[FloatArray, bool]:
    """Return the states after `history` (newest first), and whether they diverge.

    A workspace is borrowed from `spare`, so that a loop needn't make one each time
    and threads never share one.
    """
    try:
        work = spare.pop() if n_steps <= _SHORT else workspace(stream, n_steps)
    except IndexError:
        work = workspace(stream, _SHORT)
    models = solve(stream, stream.n_delays + 1 - len(history), work)
    out = np.empty((n_steps, stream.n_states))
    diverges = run_ahead(work, models, history, plan, _limit(stream), out)
    if n_steps <= _SHORT:
        spare.append(work)
    return out, diverges


def n_pairs(stream: Stream) -> int:
    """Return the number of pairs in the window."""
    return min(stream.counts.item(PAIRS), stream.window)


def y_is_next_state(own: Stream, direct: Stream) -> bool:
    """Tell whether the map to y, `direct`, describes the dynamics better than `own`.

    It does where y has repeated X's next row, and where X's rows are unrelated
    snapshots, which only y links to their successors.
    """
    if direct.n_y != own.n_states:
        return False
    if direct.counts[ECHOES] > 0:
        # The automatic ridge needs the next controls, which only X's own pairs hold.
        return own.alpha >= 0 or own.n_channels == own.n_states
    by_chance = min(5 * (own.first + 1) / max(n_pairs(own), 1), 0.999)
    return own.n_delays == 1 and (
        n_pairs(own) <= own.first or unexplained(own).min() > 1 - by_chance
    )


def _table(X: FloatArray, y: FloatArray | None, rows: slice) -> FloatArray:
    """Copy rows into the one kind of array that the compiled code knows."""
    parts = [X[rows]] if y is None else [X[rows], y[rows]]
    table = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)))
    return np.concatenate(parts, axis=1, out=table)


def _block_rows(stream: Stream) -> int:
    """Return fewer rows for a larger model, so that a block takes under a second."""
    return max(min(_BLOCK, 2**31 // stream.first**3), 16)


def _blocks(
    stream: Stream, record: Record, target: Record | None, horizon: int
) -> Iterator[tuple[FloatArray, IntArray, int, slice]]:
    """Yield each block's rows with margins, their depths, its start there, its rows."""
    X, y = record.stacked(), None if target is None else target.stacked()
    starts = np.array([-1, *record.starts])
    stops = starts + np.array([0, *map(len, record.segments)])
    size, margin = _block_rows(stream), stream.n_delays + horizon
    for start in range(0, len(X), size):
        low, high = max(start - margin, 0), min(start + size + margin, len(X))
        numbers = np.arange(low, high, dtype=np.int64)
        segment = np.searchsorted(starts, numbers, side="right") - 1
        depths = np.where(numbers < stops[segment], numbers - starts[segment] + 1, 0)
        rows = _table(X, y, slice(low, high))
        yield rows, depths, start - low, slice(start, start + size)


def _limit(stream: Stream) -> float:
    """Return `_TOO_FAR` in spreads, which are norms over the window."""
    weight = min(n_pairs(stream), 1 / (1 - stream.forgetting + 1e-18))
    return _TOO_FAR / math.sqrt(weight or 1)


def _diverges(stream: Stream, record: Record, out: FloatArray, work: Fields) -> bool:
    """Tell whether a forecast overflows, or lands far outside all that was measured."""
    if not all(np.isfinite(out[span]).all() for span in record.spans):
        return True
    if stream.n_y or not record.segments:
        return False
    X, spreads = record.stacked(), Work(*work).sizes[SPREAD, stream.first :]
    for j, forecasts in enumerate(out.T):
        low, high = _extremes(X[:, stream.columns[j]])
        lowest, highest = _extremes(forecasts)
        limit = _limit(stream) * float(spreads[j]) + _TOO_FAR / 4 * (high - low)
        if max(highest - high, low - lowest) > limit > 0:
            return True
    return False


def _extremes(values: FloatArray) -> tuple[float, float]:
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
