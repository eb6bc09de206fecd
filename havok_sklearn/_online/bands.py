"""The forecast errors of a stream, measured on its newest rows when first asked for.

The rows end on a schedule that is tied to their count, and a twin of the model learns
them. So a live loop seldom measures, and the result is the same whenever it looked.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from .._engine.bands import FEWEST_ROWS, ErrorTable, Sample, calibrate
from .._numerics.arrays import FloatArray
from .._numerics.online.stream import (
    DEPTH,
    ROWS,
    Stream,
    blank_stream,
    memory,
    newest_rows,
)
from .._numerics.online.window import learn
from .streams import Learner, table_of

# The errors are measured anew after this many rows: a sixteenth of those that are kept.
_RENEWAL = 64


def measured_until(stream: Stream) -> int:
    """Return the number of the row at which the errors that are in force end."""
    count = stream.counts.item(ROWS)
    step = min(1 << max(count.bit_length() - 5, 0), _RENEWAL)
    return count - count % step


def measure_errors(
    dynamics: Learner, predictor: Learner, horizon: int, student: bool
) -> ErrorTable | None:
    """Return the errors of forecasts by `dynamics`, and of `predictor`'s estimates."""
    stream, n = predictor.stream, predictor.stream.n_channels
    stop = len(stream.rows) - stream.counts.item(ROWS) + measured_until(stream)
    wanted = max(memory(stream.window, stream.forgetting), FEWEST_ROWS)
    length = min(int(wanted) + stream.n_delays, len(stream.rows) - _RENEWAL)
    rows = newest_rows(stream)[stop - length : stop]
    spans = np.ma.clump_unmasked(np.ma.masked_invalid(rows[:, 0]))

    def refit(part: Sample) -> Any:
        estimator = _twin(stream, part.segments, part.targets)
        same = dynamics is predictor
        runner = estimator if same else _twin(dynamics.stream, part.segments, None)
        return SimpleNamespace(forecast=runner.forecast, predict=estimator.predict)

    sample = Sample(
        segments=[rows[span, :n] for span in spans],
        targets=[rows[span, n:] for span in spans] if stream.n_y else None,
        states=predictor.states,
        controls=predictor.controls,
        span=stream.n_delays,
        horizon=horizon,
    )
    return calibrate(sample, refit(sample), refit, student=student)


def _twin(
    stream: Stream, segments: list[FloatArray], y: list[FloatArray] | None
) -> Learner:
    """Return a model of the same settings that has learnt nothing but `segments`."""
    twin = blank_stream(stream)
    for k, x in enumerate(segments):
        twin.counts[DEPTH] = 0
        learn(tuple(twin), table_of(x, y[k] if y else None, slice(None)))
    return Learner(twin)
