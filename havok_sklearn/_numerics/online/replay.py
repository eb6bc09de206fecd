"""Forecasts along a record, by a model as it stands or by one that learns the record.

A record comes as rows and their depths. The depth of a row counts the rows of its
segment up to and including it, and is 0 for a gap.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from ..arrays import FloatArray, IntArray
from ..jit import thread_limit
from .compiling import entry
from .rollout import roll
from .singular import solve_singular
from .solve import Work, empty_models, solve_regular, workspace
from .stream import DEPTH, Fields, Stream, copy_stream
from .window import learn

_MAX_THREADS = 4
# Each thread's block factorises the window anew, in a workspace of its own. That pays
# up to a window of eight blocks, and takes too much memory beyond these bytes.
_MAX_WINDOW, _MAX_BYTES = 4096, 2**26


@entry
def predict_rows(
    models: FloatArray,
    path: FloatArray,
    steps: FloatArray,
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
    n_channels = path.shape[1]
    for t in range(start, start + len(out)):
        known = min(depths[t], (models.shape[1] - 1) // n_channels)
        if not known:
            continue
        row = t - known
        for i in range(n_steps - 1 + known, -1, -1):
            # Past the end of the segment, its last controls are held.
            if row < t or (row + 1 < len(rows) and depths[row + 1] > 1):
                row += 1
            for j in range(n_channels):
                path[i, j] = rows[row, columns[j]]
        roll(models, path, known, out.shape[1], 1.0, steps[:n_steps])
        for j in range(out.shape[1]):
            out[t - start, j] = steps[n_steps - 1, j]


def backtest_rows(
    stream: Stream,
    work: Work,
    rows: FloatArray,
    depths: IntArray,
    start: int,
    horizon: int,
    out: FloatArray,
) -> None:
    """Do `predict_rows`, but before each row learn all that is known by then.

    The y of a row is known only `horizon` rows later.
    """
    n_steps, lag = steps_and_lag(stream, horizon)
    models = empty_models(stream, stream.n_delays)
    state = tuple(stream), tuple(work), models
    arrays = work.path, work.steps, stream.columns, rows, depths
    while (done := _backtest(*state, rows, depths, start, n_steps, lag, out)) < len(
        out
    ):
        t = start + done
        needed = models[min(depths[t], stream.n_delays) - 1 :]
        solve_singular(stream, work.factors[-1], work.sizes[0], needed)
        predict_rows(needed, *arrays, t, n_steps, out[done : done + 1])
        start = t + 1
        out = out[done + 1 :]


def backtest_blocks(
    stream: Stream,
    work: Work,
    blocks: Iterable[tuple[FloatArray, IntArray, int, FloatArray]],
    horizon: int,
) -> Iterator[None]:
    """Do `backtest_rows` for blocks of rows, depths, start and out; yield after each.

    Learning a block takes a small part of the time of backtesting it. So the stream
    runs ahead and leaves a copy at each block for a thread, which changes no bit of the
    result. ``NUMBA_NUM_THREADS`` limits the threads, and joblib's workers set that.
    """
    n_threads = min(thread_limit(), _MAX_THREADS)
    is_large = len(stream.pairs) > _MAX_WINDOW or work.factors.nbytes > _MAX_BYTES
    if n_threads == 1 or is_large:
        for rows, depths, start, out in blocks:
            backtest_rows(stream, work, rows, depths, start, horizon, out)
            yield
        return
    n_steps, lag = steps_and_lag(stream, horizon)
    running = deque[Future[None]]()
    with ThreadPoolExecutor(n_threads) as pool:
        for rows, depths, start, out in blocks:
            own = copy_stream(stream), workspace(stream, n_steps)
            task = *own, rows, depths, start, horizon, out
            running.append(pool.submit(backtest_rows, *task))
            _catch_up(stream, rows, depths, start - lag, start + len(out) - lag)
            if len(running) > n_threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def steps_and_lag(stream: Stream, horizon: int) -> tuple[int, int]:
    """Return the steps of a forecast, and the rows until its target can be learnt."""
    return (1, horizon) if stream.n_y else (horizon, 0)


def _catch_up(
    stream: Stream, rows: FloatArray, depths: IntArray, start: int, stop: int
) -> None:
    """Learn the rows that `_backtest` would, and forecast none."""
    start, stop = max(start, 0), max(stop, 0)
    breaks = (start + np.flatnonzero(depths[start:stop] == 1)).tolist()
    for low, high in pairwise([start, *breaks, stop]):
        if low < high and depths[low] == 1:
            stream.counts[DEPTH] = 0
        learn(tuple(stream), rows[low:high])


@entry
def _backtest(
    fields: Fields,
    arrays: Fields,
    models: FloatArray,
    rows: FloatArray,
    depths: IntArray,
    start: int,
    n_steps: int,
    lag: int,
    out: FloatArray,
) -> int:
    """Backtest up to the first row whose window is singular; return the rows done."""
    stream, work = Stream(*fields), Work(*arrays)
    for i in range(len(out)):
        t = start + i
        if t >= lag:
            if depths[t - lag] == 1:
                stream.counts[DEPTH] = 0
            learn(fields, rows[t - lag : t - lag + 1])
        if depths[t]:
            needed = models[min(depths[t], stream.n_delays) - 1 :]
            if not solve_regular(fields, arrays, needed):
                return i
            row = out[i : i + 1]
            predict_rows(
                needed,
                work.path,
                work.steps,
                stream.columns,
                rows,
                depths,
                t,
                n_steps,
                row,
            )
    return len(out)
