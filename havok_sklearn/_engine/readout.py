"""The affine map from a model's states to a y in other units, or of fewer channels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core.warn import warn
from .._input import Record
from .._numerics.arrays import FloatArray
from .._numerics.sparse import least_squares
from ..exceptions import InputWarning
from .scoring import future_states, r2, scored_rows

_MAX_ROWS = 2**17
_COMPARED_ROWS = 256
_MAX_SHIFT = 2000
# 1 - correlation below which y counts as a copy of a channel; single precision passes.
_COPY = 1e-10


def fit_readout(
    record: Record, target: FloatArray, states: list[int], horizon: int
) -> dict[str, FloatArray]:
    """Regress y on the states that it follows: those `horizon` rows later.

    The measured states stand in for their forecast, so a change of units is recovered
    exactly, however good the model is.
    """
    future = record.map(lambda x: future_states(x, states, horizon), len(states))
    known = scored_rows(record, target) & ~np.isnan(future).any(axis=1)
    rows = np.flatnonzero(known)
    if not len(rows):
        raise ValueError(
            f"No row of y has a value and {horizon} more sample(s) of X after it "
            f"(horizon={horizon}), so nothing relates y to X."
        )
    shifted = _warn_of_other_shift(record, target, states, horizon)
    rows = rows[:: -(-len(rows) // _MAX_ROWS)]
    source, level = future[rows].mean(axis=0), target[rows].mean(axis=0)
    matrix = least_squares(future[rows] - source, target[rows] - level)
    if not shifted:
        _warn_of_unrelated(target[rows] - level, (future[rows] - source) @ matrix)
    return {"source": source, "matrix": matrix, "level": level}


def apply_readout(
    readout: dict[str, FloatArray] | None, states: FloatArray
) -> FloatArray:
    """Return the y that goes with `states`; without a read-out, the states."""
    if readout is None:
        return states
    return (states - readout["source"]) @ readout["matrix"] + readout["level"]


def _warn_of_unrelated(target: FloatArray, fitted: FloatArray) -> None:
    """Warn if y is no read-out of the states, as when X holds only a plant's input."""
    columns = zip(target.T[..., np.newaxis], fitted.T[..., np.newaxis], strict=True)
    share = max(0.0, *(r2(truth, estimate, None) for truth, estimate in columns))
    if share < 0.5:
        warn(
            f"The states of X explain only {share:.0%} of y, which is read off "
            "their forecast. If X is a plant's input and y its response, put both in "
            "X, name the input in controls, and leave y out. If the rows are shuffled, "
            "as by bagging, they have lost their order in time.",
            InputWarning,
        )


def _warn_of_other_shift(
    record: Record, target: FloatArray, states: list[int], horizon: int
) -> bool:
    """Warn, and say so, if y copies a state, but not `horizon` rows ahead."""
    span = max(record.spans, key=lambda rows: rows.stop - rows.start)
    x = record.segments[record.starts.index(span.start)]
    length = min(_COMPARED_ROWS, len(x) // 4)
    start = min(len(x) // 4, _MAX_SHIFT)
    wanted = target[span][start : start + length, 0]
    if length < 8 or not np.ptp(wanted) > 0:
        return False
    reach = x[: start + length + max(_MAX_SHIFT, 2 * horizon)]
    misfits = np.min(
        [
            1 - np.abs(_unit(sliding_window_view(reach[:, j], length)) @ _unit(wanted))
            for j in states
        ],
        axis=0,
    )
    copies = np.flatnonzero(misfits <= min(misfits.min() + 1e-13, _COPY)) - start
    if len(copies) and horizon not in copies:
        shift = copies[np.argmin(np.abs(copies - horizon))]
        mend = f"Set horizon={shift}, or leave y out." if shift > 0 else "Leave y out."
        warn(
            f"y is X shifted by {shift} rows, but horizon={horizon}: predict(X)[t] "
            f"forecasts {horizon} rows ahead. {mend}",
            InputWarning,
        )
        return True
    return False


def _unit(rows: FloatArray) -> FloatArray:
    """Centre the last axis and scale it to unit length; a constant gives zero."""
    rows = rows - rows.mean(axis=-1, keepdims=True)
    rows /= np.maximum(np.abs(rows).max(axis=-1, keepdims=True), 1e-300)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1.0)
