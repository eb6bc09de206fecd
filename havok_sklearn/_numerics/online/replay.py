"""Forecasts along a record, by a model as it stands or by one that learns the record.

A record comes as one table. A row of NaN stands before and after each segment.
"""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numba

from ..arrays import FloatArray, IntArray
from .compiling import jitable, kernel
from .rollout import roll
from .singular import solve_singular
from .solve import solve_regular
from .stream import Fields, Stream, copy_stream
from .window import learn
from .workspace import Work, empty_models, workspace

_MAX_THREADS = 4
# Each thread's block factorises the window anew, in a workspace of its own. That pays
# up to a window of eight blocks, and takes too much memory beyond these bytes.
_MAX_WINDOW, _MAX_BYTES = 4096, 6.4e7


@jitable
def _history_length(rows: FloatArray, t: int, n_delays: int) -> int:
    """Return how many of the `n_delays` rows up to row `t` follow the last gap."""
    known = 0
    while known < n_delays and not math.isnan(rows[t - known, 0]):
        known += 1
    return known


@kernel
def predict_rows(
    models: FloatArray,
    path: FloatArray,
    steps: FloatArray,
    columns: IntArray,
    rows: FloatArray,
    start: int,
    n_steps: int,
    out: FloatArray,
) -> None:
    """Fill `out` with the forecasts `n_steps` after the rows from `start` on.

    `columns` says where the states, and then the controls, are in a row.
    """
    n_channels = path.shape[1]
    for t in range(start, start + len(out)):
        known = _history_length(rows, t, (models.shape[1] - 1) // n_channels)
        if not known:
            continue
        row = t - known
        for i in range(n_steps - 1 + known, -1, -1):
            # Past the end of the segment, its last controls are held.
            row += not math.isnan(rows[row + 1, 0])
            for j in range(n_channels):
                path[i, j] = rows[row, columns[j]]
        roll(models, path, known, out.shape[1], 1.0, steps[:n_steps])
        for j in range(out.shape[1]):
            out[t - start, j] = steps[n_steps - 1, j]


def backtest_blocks(
    stream: Stream, rows: FloatArray, horizon: int, size: int, out: FloatArray
) -> Iterator[None]:
    """Do `predict_rows`, but before each row learn all that is known by then.

    This yields after each block of `size` rows. Learning a block takes a small part of
    the time of backtesting it. So the stream runs ahead and leaves a copy at each block
    for a thread, which changes no bit of the result. ``NUMBA_NUM_THREADS`` limits the
    threads, and joblib's workers set that.
    """
    # The y of a row is known only `horizon` rows later.
    n_steps, lag = (1, horizon) if stream.n_y else (horizon, 0)
    work, starts = workspace(stream, n_steps), range(0, len(out), size)
    n_threads = min(
        getattr(numba.config, "NUMBA_NUM_THREADS", 1), _MAX_THREADS, len(starts)
    )
    is_large = len(stream.pairs) > _MAX_WINDOW or work.factors.nbytes > _MAX_BYTES
    backtest = partial(_backtest_block, rows, n_steps, lag)
    if n_threads == 1 or is_large:
        yield from (backtest(stream, work, t, out[t : t + size]) for t in starts)
        return
    running = deque[Future[None]]()
    with ThreadPoolExecutor(n_threads) as pool:
        for t in starts:
            own = copy_stream(stream), workspace(stream, n_steps)
            running.append(pool.submit(backtest, *own, t, out[t : t + size]))
            learn(tuple(stream), rows[max(t - lag, 0) : max(t + size - lag, 0)])
            if len(running) > n_threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _backtest_block(
    rows: FloatArray,
    n_steps: int,
    lag: int,
    stream: Stream,
    work: Work,
    start: int,
    out: FloatArray,
) -> None:
    """Backtest the rows from `start` on; Python solves those that are singular."""
    models = empty_models(stream, stream.n_delays)
    state = tuple(stream), tuple(work), models, rows
    arrays = work.path, work.steps, stream.columns, rows
    while (done := _backtest_regular(*state, start, n_steps, lag, out)) < len(out):
        t = start + done
        needed = models[_history_length(rows, t, stream.n_delays) - 1 :]
        solve_singular(stream, work.factors[-1], work.sizes[0], needed)
        predict_rows(needed, *arrays, t, n_steps, out[done : done + 1])
        start, out = t + 1, out[done + 1 :]


@kernel
def _backtest_regular(
    fields: Fields,
    arrays: Fields,
    models: FloatArray,
    rows: FloatArray,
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
            learn(fields, rows[t - lag : t - lag + 1])
        known = _history_length(rows, t, stream.n_delays)
        if known:
            needed = models[known - 1 :]
            if not solve_regular(fields, arrays, needed):
                return i
            row = out[i : i + 1]
            predict_rows(
                needed, work.path, work.steps, stream.columns, rows, t, n_steps, row
            )
    return len(out)
