"""Forecasts: from one history, along a record, and while learning from the record.

A record comes as rows and their depths. The depth of a row counts the rows of its
segment up to and including it, and is 0 for a gap.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from ..arrays import FloatArray, IntArray
from ..jit import thread_limit
from .compiling import entry
from .rollout import roll
from .solve import Work, empty_models, solve_regular, solve_singular, workspace
from .stream import DEPTH, Fields, Stream, copy_stream, learn
from .window import SPREAD

_MAX_THREADS = 4
# The bytes of a stream that is still cheap to copy for each block.
_MAX_COPIED = 2**24


@entry
def run_ahead(
    arrays: Fields,
    models: FloatArray,
    history: FloatArray,
    plan: FloatArray,
    limit: float,
    out: FloatArray,
) -> bool:
    """Fill `out` with the states after `history`, and tell whether they diverge.

    `history` has its newest sample first, and `plan` the controls of each row of
    `out`, the last of them held. A state diverges if it overflows, or if it moves by
    more than `limit` spreads, and ten times as far as in the first half of the way.
    """
    work, (n_steps, m), (known, n_channels) = Work(*arrays), out.shape, history.shape
    for j in range(n_channels):
        for i in range(known):
            work.path[n_steps - 1 + i, j] = history[i, j]
        for i in range(n_steps - 1 if j >= m else 0):
            work.path[i, j] = plan[min(n_steps - 2 - i, len(plan) - 1), j - m]
    roll(models, work.path, known, m, work.steps[:n_steps])
    diverges = False
    for j in range(m):
        early = moved = 0.0
        for i in range(n_steps):
            out[i, j] = work.steps[i, j]
            moved = max(moved, abs(out[i, j] - history[0, j]))
            early = moved if 2 * i < n_steps else early
        far = limit * work.sizes[SPREAD, models.shape[1] + j]
        diverges |= not math.isfinite(out[-1, j]) or (
            moved > far > 0 and moved > 10 * early
        )
    return diverges


@entry
def predict_rows(
    arrays: Fields,
    models: FloatArray,
    columns: IntArray,
    rows: FloatArray,
    depths: IntArray,
    start: int,
    n_steps: int,
    out: FloatArray,
) -> None:
    """Fill `out` with the forecasts `n_steps` after the rows from `start` on.

    `columns` says where the states, and then the controls, are in a row.
    """
    work = Work(*arrays)
    n_channels = work.path.shape[1]
    for t in range(start, start + len(out)):
        known = min(depths[t], (models.shape[1] - 1) // n_channels)
        if not known:
            continue
        row = t - known
        for i in range(n_steps - 2 + known, -1, -1):
            # Past the end of the segment, its last controls are held.
            if row < t or (row + 1 < len(rows) and depths[row + 1] > 1):
                row += 1
            for j in range(n_channels):
                work.path[i, j] = rows[row, columns[j]]
        roll(models, work.path, known, out.shape[1], work.steps[:n_steps])
        for j in range(out.shape[1]):
            out[t - start, j] = work.steps[n_steps - 1, j]


def backtest_rows(
    fields: Fields,
    rows: FloatArray,
    depths: IntArray,
    start: int,
    horizon: int,
    out: FloatArray,
) -> None:
    """Do `predict_rows`, but before each row learn all that is known by then.

    The y of a row is known only `horizon` rows later.
    """
    stream = Stream(*fields)
    n_steps, lag = _steps_and_lag(stream, horizon)
    work, models = workspace(stream, n_steps), empty_models(stream, stream.n_delays)
    while True:
        done = _backtest(fields, work, models, rows, depths, start, n_steps, lag, out)
        if done == len(out):
            return
        t, left = start + done, out[done:]
        needed = models[min(depths[t], stream.n_delays) - 1 :]
        solve_singular(stream, work, needed)
        predict_rows(work, needed, stream.columns, rows, depths, t, n_steps, left[:1])
        start, out = t + 1, left[1:]


def backtest_blocks(
    fields: Fields,
    blocks: Iterable[tuple[FloatArray, IntArray, int, FloatArray]],
    horizon: int,
) -> Iterator[None]:
    """Do `backtest_rows` for blocks of rows, depths, start and out; yield after each.

    Learning a block takes a sixth of the time of backtesting it. So the stream runs
    ahead and leaves a copy at each block for a thread, which changes no bit of the
    result. ``NUMBA_NUM_THREADS`` limits the threads, and joblib's workers set that.
    """
    stream, n_threads = Stream(*fields), min(thread_limit(), _MAX_THREADS)
    if n_threads == 1 or stream.pairs.nbytes + stream.factors.nbytes > _MAX_COPIED:
        for rows, depths, start, out in blocks:
            backtest_rows(fields, rows, depths, start, horizon, out)
            yield
        return
    lag, running = _steps_and_lag(stream, horizon)[1], deque[Future[None]]()
    with ThreadPoolExecutor(n_threads) as pool:
        for rows, depths, start, out in blocks:
            task = copy_stream(fields), rows, depths, start, horizon, out
            running.append(pool.submit(backtest_rows, *task))
            _catch_up(fields, rows, depths, start - lag, start + len(out) - lag)
            if len(running) > n_threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _steps_and_lag(stream: Stream, horizon: int) -> tuple[int, int]:
    """Return the steps of a forecast, and the rows until its target can be learnt."""
    return (1, horizon) if stream.n_y else (horizon, 0)


def _catch_up(
    fields: Fields, rows: FloatArray, depths: IntArray, start: int, stop: int
) -> None:
    """Learn the rows that `_backtest` would, and forecast none."""
    start, stop = max(start, 0), max(stop, 0)
    breaks = (start + np.flatnonzero(depths[start:stop] == 1)).tolist()
    for low, high in pairwise([start, *breaks, stop]):
        if low < high and depths[low] == 1:
            Stream(*fields).counts[DEPTH] = 0
        learn(fields, rows[low:high])


@entry
def _backtest(
    fields: Fields,
    work: Fields,
    models: FloatArray,
    rows: FloatArray,
    depths: IntArray,
    start: int,
    n_steps: int,
    lag: int,
    out: FloatArray,
) -> int:
    """Backtest up to the first row whose window is singular; return the rows done."""
    stream = Stream(*fields)
    for i in range(len(out)):
        t = start + i
        if t >= lag:
            if depths[t - lag] == 1:
                stream.counts[DEPTH] = 0
            learn(fields, rows[t - lag : t - lag + 1])
        if depths[t]:
            needed = models[min(depths[t], stream.n_delays) - 1 :]
            if not solve_regular(fields, work, needed):
                return i
            row = out[i : i + 1]
            predict_rows(work, needed, stream.columns, rows, depths, t, n_steps, row)
    return len(out)
