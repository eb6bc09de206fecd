"""Records into and out of the online model's streams, a block at a time."""

import functools
import gc
import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from .._core.progress import progress
from .._input import Record
from .._numerics.arrays import FloatArray, IntArray
from .._numerics.online.companion import Coefficients, coefficients, recent_error
from .._numerics.online.replay import (
    backtest_blocks,
    backtest_rows,
    predict_rows,
    steps_and_lag,
)
from .._numerics.online.rollout import TOO_FAR, fill_gain, run_ahead
from .._numerics.online.sizes import DEPENDENT, FED_BACK, FLOOR, OWN, RESIDUAL, SPREAD
from .._numerics.online.solve import (
    Work,
    plain_factor,
    run_arrays,
    solve,
    workspace,
)
from .._numerics.online.stream import (
    DEPTH,
    ENDLESS,
    PAIRS,
    ROWS,
    Stream,
    blank_stream,
    copy_stream,
    delay_vector,
    open_stream,
    total_weight,
    with_prior,
)
from .._numerics.online.triangular import GROUP
from .._numerics.online.window import learn

_MAX_REGRESSORS = 5000
_MAX_BYTES = 2e9
# Rows that are copied at once: one task of a backtest, and one step of its bar.
_BLOCK = 512
# The most steps of a forecast that a workspace has room for.
_SHORT = 256
# A history is too short if the model for it misses by this many times the full one's.
_MUCH_WORSE = 3


# A forecast, whether it diverges, and whether its history is too short.
Outlook = tuple[FloatArray, bool, bool]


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


class Learner:
    """A stream, with the workspaces in which its solutions carry on from the last.

    A call borrows a workspace for itself, so that threads never share one, and one that
    is interrupted drops it.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._samples = delay_vector(stream)
        self._spare: list[Work] = []

    def history(self) -> FloatArray:
        """Return the samples since the last gap that a forecast needs, newest first."""
        return self._samples[: self.stream.counts.item(DEPTH)]

    def with_prior(
        self, record: Record, target: Record | None, weight: float
    ) -> "Learner":
        """Return a learner whose solutions hold the record's pairs for good."""
        pairs = np.zeros((GROUP, self.stream.pairs.shape[1]))
        whole = blank_stream(self.stream)._replace(
            window=ENDLESS, forgetting=1.0, block=GROUP, period=1, pairs=pairs
        )
        learn_record(whole, record, target, joined=False)
        # Without its first row, a factor is that of the pairs about their own means.
        rows = math.sqrt(weight) * plain_factor(whole)[1:]
        return Learner(with_prior(self.stream, rows, weight * whole.counts[PAIRS]))

    def coefficients(self) -> Coefficients:
        """Return the model of a full history."""
        work = self._borrow()
        found = coefficients(self.stream, solve(self.stream, work)[0])
        self._spare.append(work)
        return found

    def recent_error(self) -> FloatArray:
        """Return the RMS residual of each target on the newest pairs."""
        work = self._borrow()
        errors = recent_error(self.stream, solve(self.stream, work)[0])
        self._spare.append(work)
        return errors

    def unexplained(self) -> FloatArray:
        """Return the share of each state's variance that least squares leaves over."""
        stream, work = self.stream, self._borrow()
        solve(stream, work)
        states = slice(stream.first, stream.first + stream.n_states)
        left, spreads = work.sizes[0, [RESIDUAL, SPREAD], states]
        self._spare.append(work)
        return np.divide(left, spreads, out=np.ones(len(left)), where=spreads > 0) ** 2

    def identified(self) -> NDArray[np.bool_]:
        """Tell for each control whether it varies on its own more than by feedback."""
        work = self._borrow()
        solve(self.stream, work)
        found = np.array(_identified(self.stream, work), dtype=np.bool_)
        self._spare.append(work)
        return found

    def predict(self, record: Record, horizon: int) -> tuple[FloatArray, bool]:
        """Return the forecast from each row, and whether one diverges."""
        stream, work = self.stream, self._borrow()
        n_steps = steps_and_lag(stream, horizon)[0]
        models = solve(stream, work, stream.n_delays)
        arrays = *run_arrays(stream, n_steps), stream.columns
        out = np.full((record.n_rows, stream.n_y or stream.n_states), np.nan)
        for rows, depths, start, block in _blocks(stream, record, None, horizon):
            predict_rows(models, *arrays, rows, depths, start, n_steps, out[block])
        diverges = _diverges(stream, record, out, work)
        self._spare.append(work)
        return out, diverges

    def backtest(
        self, record: Record, target: Record | None, horizon: int, verbose: bool
    ) -> tuple[FloatArray, bool]:
        """Return what `predict` does, from a copy that learns the record."""
        stream = copy_stream(self.stream)
        work = workspace(stream, steps_and_lag(stream, horizon)[0])
        out = np.full((record.n_rows, stream.n_y or stream.n_states), np.nan)
        blocks = _blocks(stream, record, target if stream.n_y else None, horizon)
        total = math.ceil(record.n_rows / _block_rows(stream))
        tasks = ((rows, depths, start, out[at]) for rows, depths, start, at in blocks)
        steps = backtest_blocks(stream, work, tasks, horizon)
        for _ in progress(steps, total, "backtest", show=verbose):
            pass
        solve(stream, work)
        return out, _diverges(stream, record, out, work)

    def forecast(self, history: FloatArray, plan: FloatArray, n_steps: int) -> Outlook:
        """Return the states after `history`, which has its newest sample first."""
        work = self._borrow()
        outlook = self._look_ahead(work, history, plan, n_steps)[0]
        self._spare.append(work)
        return outlook

    def forecast_and_gain(
        self, history: FloatArray, n_steps: int
    ) -> tuple[Outlook, FloatArray, bool]:
        """Return the forecast without controls, their gain, and if that is known."""
        stream, work = self.stream, self._borrow()
        m = stream.n_states
        plan = np.zeros((1, stream.n_channels - m))
        outlook, models, path, steps = self._look_ahead(work, history, plan, n_steps)
        gain = np.zeros((n_steps, m, n_steps, plan.size))
        fill_gain(models, path, steps, len(history), gain)
        identified = not stream.n_y and all(_identified(stream, work))
        self._spare.append(work)
        return outlook, gain.reshape(n_steps * m, -1), identified

    def _look_ahead(
        self, work: Work, history: FloatArray, plan: FloatArray, n_steps: int
    ) -> tuple[Outlook, FloatArray, FloatArray, FloatArray]:
        """Return the forecast, and the models, path and steps that made it."""
        stream = self.stream
        missing = stream.n_delays - len(history)
        models = solve(stream, work, missing + 1)
        is_short = n_steps <= _SHORT
        path, steps = (
            (work.path, work.steps) if is_short else run_arrays(stream, n_steps)
        )
        out = np.empty((n_steps, stream.n_states))
        diverges = run_ahead(models, path, steps, history, plan, work.deviations, out)
        lacks_history = missing > 0 and _needs_history(stream, work, missing)
        return (out, diverges, lacks_history), models, path, steps

    def _borrow(self) -> Work:
        try:
            return self._spare.pop()
        except IndexError:
            return workspace(self.stream, _SHORT)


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
    rows, depths = np.ones((1, 1)), np.ones(1, dtype=np.int64)
    work, out = workspace(stream), np.empty((1, 1))
    # The compiler makes millions of objects, and collecting them would take a tenth.
    collecting = gc.isenabled()
    gc.disable()
    try:
        learn(tuple(stream), rows)
        backtest_rows(stream, work, rows, depths, 0, 1, out)
        arrays = work.path, work.steps, stream.columns, rows, depths
        predict_rows(work.model, *arrays, 0, 1, out)
        Learner(stream).forecast_and_gain(rows, 1)
        total_weight(1, 1.0)
    finally:
        if collecting:
            gc.enable()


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
            learn(tuple(stream), _table(X, y, slice(low, min(low + _BLOCK, stop))))


def undo_point(stream: Stream, n_rows: int) -> Callable[[], None]:
    """Return a function that takes back up to `n_rows` learnt from here on."""
    counts = stream.counts
    # A row makes at most one pair, and takes one more slot if it starts a segment.
    pairs = (counts[PAIRS] + np.arange(min(n_rows, len(stream.pairs)))) % len(
        stream.pairs
    )
    rows = (counts[ROWS] + np.arange(min(2 * n_rows, len(stream.rows)))) % len(
        stream.rows
    )
    folds = (
        stream.window == ENDLESS
        and counts[PAIRS] % stream.block + n_rows >= stream.block
    )
    places = [
        (counts, np.s_[:]),
        (stream.scratch, np.s_[:]),
        (stream.summary, np.s_[: None if folds else 0]),
        (stream.pairs, pairs),
        (stream.rows, rows),
    ]
    saved = [array[where].copy() for array, where in places]

    def undo() -> None:
        for (array, where), values in zip(places, saved, strict=True):
            array[where] = values

    return undo


def _table(X: FloatArray, y: FloatArray | None, rows: slice) -> FloatArray:
    """Copy rows into the one kind of array that the compiled code knows."""
    parts = [X[rows]] if y is None else [X[rows], y[rows]]
    table = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)))
    return np.concatenate(parts, axis=1, out=table)


def _block_rows(stream: Stream) -> int:
    """Return fewer rows for a larger model, so that a block takes under a second."""
    return max(min(_BLOCK, 2**31 * stream.period // stream.first**3), 16)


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


def _identified(stream: Stream, work: Work) -> list[bool]:
    """Tell from a solution which controls vary enough on their own."""
    size = work.sizes.item
    return [
        size(0, OWN, j) > max(size(0, FED_BACK, j), DEPENDENT * size(0, FLOOR, j))
        for j in range(stream.first + stream.n_states, stream.width)
    ]


def _needs_history(stream: Stream, work: Work, missing: int) -> bool:
    """Tell whether the model without the `missing` oldest samples is much worse."""
    first, targets = stream.first, slice(stream.first, stream.first + stream.n_states)
    left = np.abs(work.factors[-1, : targets.stop, targets])
    short = np.hypot.reduce(left[first - missing * stream.n_channels :])
    full = np.maximum(
        np.hypot.reduce(left[first:]), DEPENDENT * work.sizes[0, FLOOR, targets]
    )
    return bool((short > _MUCH_WORSE * full).any())


def _diverges(stream: Stream, record: Record, out: FloatArray, work: Work) -> bool:
    """Tell whether a forecast overflows, or lands far outside all that was measured."""
    if not all(np.isfinite(out[span]).all() for span in record.spans):
        return True
    if stream.n_y or not record.segments:
        return False
    X = record.stacked()
    for j, forecasts in enumerate(out.T):
        low, high = _extremes(X[:, stream.columns[j]])
        lowest, highest = _extremes(forecasts)
        limit = TOO_FAR * (work.deviations.item(j) + (high - low) / 4)
        if max(highest - high, low - lowest) > limit > 0:
            return True
    return False


def _extremes(values: FloatArray) -> tuple[float, float]:
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
