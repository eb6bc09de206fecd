"""The sampling interval and the dropped samples of a list of time stamps."""

import numpy as np

from .._core.warn import warn
from .._numerics.arrays import BoolArray, FloatArray, IntArray
from ..exceptions import InputWarning

# Two sampling intervals that differ by less than this share are the same.
_SAME_DT = 0.01
_RESAMPLE = "Resample the record to an even rate."


def same_dt(first: float, second: float) -> bool:
    """Tell whether two sampling intervals agree, clock drift aside."""
    return abs(first - second) <= _SAME_DT * max(first, second)


def read_clock(seconds: FloatArray, name: str) -> tuple[float | None, IntArray]:
    """Return the sampling interval, and the rows that follow dropped samples.

    The interval is None for a single stamp. Jitter is accepted; repeated, backward
    and uneven time is refused, with the row at which it happens.
    """
    if not np.isfinite(seconds).all():
        row = int(np.argmin(np.isfinite(seconds)))
        raise ValueError(f"The time index of {name} has no value at row {row}.")
    steps = np.diff(seconds)
    if len(steps) == 0:
        return None, np.zeros(0, dtype=np.intp)
    if steps.min() <= 0:
        row = int(np.argmax(steps <= 0))
        fault = "repeats" if steps[row] == 0 else f"goes backward by {-steps[row]:g} s"
        raise ValueError(
            f"The time index of {name} {fault} at row {row + 1}. Sort the rows and "
            "drop duplicates, or pass separate recordings as a list."
        )
    usual = float(np.quantile(steps, 0.5, method="lower"))
    dropped = _dropped(steps / usual)
    dt = _slope(seconds, dropped)
    _check_even(steps, dt, dropped, name)
    _check_not_rounded(seconds, dt, dropped, name)
    return dt, np.flatnonzero(dropped) + 1


def _dropped(steps: FloatArray) -> BoolArray:
    """Mark the steps, given in usual steps, that skip a sample.

    A skipped sample makes a step of 2, give or take the jitter. A late stamp does so
    too, but then the next one catches up.
    """
    jitter = 1.5 * np.median(np.abs(steps - 1))
    long = steps > 2 - np.clip(4 * jitter, 0.1, 0.5)
    caught_up = steps + np.append(steps[1:], 1.0) < 2.3
    return long & ~caught_up


def _slope(seconds: FloatArray, dropped: BoolArray) -> float:
    """Fit one slope to all unbroken stretches, so that jitter averages out."""
    stretch = np.concatenate([[0], np.cumsum(dropped)])
    counts = np.bincount(stretch)
    rows = np.arange(len(seconds), dtype=np.float64)
    rows -= (np.bincount(stretch, rows) / counts)[stretch]
    elapsed = seconds - seconds[np.cumsum(counts) - counts][stretch]
    # Rounded, so that an even index gives the very number that it was made from.
    return float(f"{np.sum(rows * elapsed) / np.sum(rows * rows):.12g}")


def _check_even(steps: FloatArray, dt: float, dropped: BoolArray, name: str) -> None:
    """Refuse scattered steps, and a rate that changes along the record."""
    ratios = steps / dt
    scattered = (np.abs(ratios - np.maximum(np.round(ratios), 1)) > 0.3) & (ratios < 4)
    if scattered.sum() > max(0.15 * len(steps), 8) or scattered.mean() > 0.5:
        row = int(np.argmax(scattered))
        raise ValueError(
            f"The time index of {name} is uneven: {scattered.mean():.0%} of its steps "
            f"are far from the usual {dt:g} s, the first at row {row + 1} "
            f"({steps[row]:g} s). {_RESAMPLE}"
        )
    parts = np.array_split(np.arange(len(steps)), np.clip(len(steps) // 20, 1, 10))
    for part in parts:
        kept = ratios[part][~dropped[part]]
        drifted = abs(np.sum(kept - 1)) > 5 + 0.03 * len(kept)
        if drifted or len(kept) < 0.2 * len(part):
            raise ValueError(
                f"The time index of {name} is uneven: from row {part[0]} to "
                f"{part[-1] + 1} its step is {np.median(steps[part]):g} s, against "
                f"{dt:g} s overall. {_RESAMPLE}"
            )


def _check_not_rounded(
    seconds: FloatArray, dt: float, dropped: BoolArray, name: str
) -> None:
    """Warn of long steps that recur like clockwork, as those of rounded stamps do."""
    spacings, mean = np.diff(np.flatnonzero(dropped)), seconds[-1] / len(dropped)
    if len(spacings) < 8 or np.ptp(spacings) > 2 or same_dt(mean, dt):
        return
    if np.diff(seconds).max() < 2.5 * dt:
        warn(
            f"The time index of {name} skips a step of {dt:g} s every "
            f"{spacings.mean():.3g} rows, which is read as dropped samples. If instead "
            f"its stamps are rounded, the rate is {1 / mean:.4g} Hz: drop the index, "
            f"and pass dt={mean:.6g}.",
            InputWarning,
        )
