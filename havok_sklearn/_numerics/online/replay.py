"""Forecasts along a record: of a model as it stands, or of one that learns on the way.

A record comes as rows and their depths. The depth of a row counts the rows of its
segment up to and including it, and is 0 for a gap.
"""

import numpy as np

from ..arrays import FloatArray, IntArray
from .rollout import roll
from .solve import solve_regular, solve_singular, workspace
from .stream import DEPTH, Fields, Stream, learn
from .triangular import entry


@entry
def predict_rows(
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
    n_delays = (models.shape[1] - 1) // len(columns)
    path = np.empty((n_steps - 1 + n_delays, len(columns)))
    steps = np.empty((n_steps, models.shape[2]))
    for t in range(start, start + len(out)):
        known = min(depths[t], n_delays)
        if not known:
            continue
        row = t - known
        for i in range(n_steps - 2 + known, -1, -1):
            # Past the end of the segment, its last controls are held.
            if row < t or (row + 1 < len(rows) and depths[row + 1] > 1):
                row += 1
            for j in range(len(columns)):
                path[i, j] = rows[row, columns[j]]
        roll(models, path, known, out.shape[1], steps)
        for j in range(out.shape[1]):
            out[t - start, j] = steps[-1, j]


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
    n_steps, lag = (1, horizon) if stream.n_y else (horizon, 0)
    columns = stream.columns[: stream.n_channels]
    work = factor, sizes, models = workspace(stream, stream.n_delays)
    while True:
        done = _backtest(fields, rows, depths, start, n_steps, lag, work, out)
        if done == len(out):
            return
        t, left = start + done, out[done:]
        needed = models[min(depths[t], stream.n_delays) - 1 :]
        solve_singular(stream, factor, sizes, needed)
        predict_rows(needed, columns, rows, depths, t, n_steps, left[:1])
        start, out = t + 1, left[1:]


@entry
def _backtest(
    fields: Fields,
    rows: FloatArray,
    depths: IntArray,
    start: int,
    n_steps: int,
    lag: int,
    work: tuple[FloatArray, FloatArray, FloatArray],
    out: FloatArray,
) -> int:
    """Backtest up to the first row whose window is singular; return the rows done."""
    stream, (factor, sizes, models) = Stream(*fields), work
    columns = stream.columns[: stream.n_channels]
    for i in range(len(out)):
        t = start + i
        if t >= lag:
            if depths[t - lag] == 1:
                stream.counts[DEPTH] = 0
            learn(fields, rows[t - lag : t - lag + 1])
        if depths[t]:
            needed = models[min(depths[t], stream.n_delays) - 1 :]
            if not solve_regular(fields, factor, sizes, needed):
                return i
            predict_rows(needed, columns, rows, depths, t, n_steps, out[i : i + 1])
    return len(out)
