"""Targets and scores that cope with gaps, any units and diverged forecasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._input import Record, to_float
from .._numerics.arrays import FloatArray

# A search ranks NaN and -inf unpredictably, so a diverged forecast scores this.
SCORE_FLOOR = -1e12


def future_states(x: FloatArray, states: Sequence[int], horizon: int) -> FloatArray:
    """Return the states of a segment `horizon` rows later; NaN past its end."""
    future = np.full((len(x), len(states)), np.nan)
    future[:-horizon] = x[horizon:, states]
    return future


def check_sample_weight(sample_weight: Any, n_rows: int) -> FloatArray | None:
    """Return one non-negative weight for each row, or None."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = to_float(sample_weight, "sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight needs one value for each of the {n_rows} rows, got shape "
            f"{weights.shape}."
        )
    if not (weights >= 0).all():
        raise ValueError(f"sample_weight must not be negative, got {weights.min()}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; some weight is needed.")
    return weights


def check_same_columns(target: FloatArray, estimate: FloatArray) -> None:
    """Refuse a target that has other columns than the estimate."""
    if estimate.shape[1] != target.shape[1]:
        raise ValueError(
            f"y has {target.shape[1]} column(s), but the model predicts "
            f"{estimate.shape[1]}."
        )


def scored_rows(record: Record, target: FloatArray) -> Any:
    """Return a mask of the rows that are no gap and have a target."""
    scored = record.complete() & ~np.isnan(target).any(axis=1)
    if not scored.any():
        raise ValueError(
            f"None of the {record.n_rows} sample(s) of X can be scored: each is a gap "
            "or lacks a target. Without y, a segment must be longer than the horizon."
        )
    return scored


def r2(target: FloatArray, estimate: FloatArray, weights: FloatArray | None) -> float:
    """Return R², averaged over the columns and no lower than `SCORE_FLOOR`.

    As in scikit-learn, a constant column scores 1 if it is matched, and else 0.
    """
    scores = []
    with np.errstate(over="ignore", invalid="ignore"):
        for truth, guess in zip(target.T, estimate.T, strict=True):
            # Scaled first: the squares of 1e-160 or 1e160 are not floats.
            spread = np.ptp(truth)
            scale = spread or abs(truth[0]) or 1.0
            level = np.average(truth, weights=weights) if spread else truth
            error, variance = (
                np.average(((truth - each) / scale) ** 2, weights=weights)
                for each in (guess, level)
            )
            if variance or not error < -SCORE_FLOOR:
                scores.append(1 - error / (variance or 1.0))
            else:
                scores.append(float(error < 1e-24))
    return float(np.fmax(np.mean(scores), SCORE_FLOOR))
