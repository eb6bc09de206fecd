"""Faults that would pass for modes: clipping, padding, dead channels, a bad clock."""

from collections.abc import Hashable, Sequence

import numpy as np

from .._core.modes import Modes
from .._core.warn import warn
from .._input import Record
from .._input.stamps import elapsed, read_stamps
from .._numerics.arrays import BoolArray, FloatArray, runs_of
from ..exceptions import InputWarning

_MIN_CLIPPED = 5  # equal extremes; fewer may be chance in a record of whole counts
_MIN_FLAT = 16  # equal values in a row; also the fewest levels of a real signal
_MAX_PHASE_ERROR = 0.03  # in radians; it moves a thousandth of a mode's energy


def screen(
    rows: FloatArray, n_outputs: int, labels: Sequence[Hashable], name: str
) -> tuple[FloatArray, BoolArray]:
    """Warn of faults, and return the rows without them, and which aren't clipped.

    The first `n_outputs` columns are responses, and the others forces. `rows` is
    overwritten.
    """
    channels = [name if x is None else f"Channel {x!r} of {name}" for x in labels]
    outputs = rows[:, :n_outputs]
    flat = np.column_stack([_flat(column) for column in outputs.T])
    still = ~(np.fmax.reduce(outputs) > np.fmin.reduce(outputs))
    padding = flat.any(axis=1) & (flat | still).all(axis=1)
    flat[padding] = False
    rows[padding] = np.nan
    if padding.any():
        warn(
            f"{name} is constant on {padding.sum()} rows from row {padding.argmax()}, "
            "as if padded with zeros or with a last value. They are left out.",
            InputWarning,
        )
    for j in np.flatnonzero(flat.any(axis=0)).tolist():
        # Give up the rows or the channel, whichever loses less.
        few = flat[:, j].mean() * n_outputs <= 1.2
        warn(
            f"{channels[j]} is dead: it is constant on "
            f"{flat[:, j].sum()} rows from row {flat[:, j].argmax()}. "
            + (
                "Those rows are left out."
                if few
                else "It is left out, with a shape of 0."
            ),
            InputWarning,
        )
        if few:
            rows[flat[:, j]] = np.nan
        else:
            rows[:, j] = 0 * rows[:, j]

    clipped = np.array([_clipped(column) for column in outputs.T])
    for j in np.flatnonzero(clipped.any(axis=1)).tolist():
        warn(
            f"{channels[j]} is clipped: {clipped[j].sum()} samples lie at its limit, "
            f"{rows[clipped[j].argmax(), j]:g}, from row {clipped[j].argmax()}. Record "
            "with a wider range, or hit more softly.",
            InputWarning,
        )
    trusted = np.asarray(~clipped.any(axis=0))
    return rows, trusted if trusted.mean() > 0.5 else np.ones_like(trusted)


def check_even_steps(record: Record, modes: Modes) -> None:
    """Warn of stamps that stray from an even clock by enough to blur the modes.

    Stamps that only jitter about it are a logger's, and their error doesn't add up.
    """
    for source, timeline in zip(record.sources, record.timelines, strict=True):
        if not (timeline.dt and len(modes) and len(source) > _MIN_FLAT):
            continue
        stamps = read_stamps(source.index.get_level_values(-1), "X")
        steps = np.diff(elapsed(stamps.values, stamps.values[0]) if stamps else [0, 0])
        # A gap or a single late stamp is no wander.
        ticks = np.where(abs(steps / timeline.dt - 1) < 0.5, steps / timeline.dt, 1)
        stray = np.cumsum(ticks - ticks.mean()).std()
        phase = stray * timeline.dt * abs(modes.eigenvalue[modes.amplitude.argmax()])
        # Stamps that repeat are rounded too coarsely to tell.
        if steps.all() and stray > 2 * ticks.std() and phase > _MAX_PHASE_ERROR:
            warn(
                f"The stamps of X stray from an even clock by {stray:.2g} steps, or "
                f"{phase:.2g} rad of its strongest mode. If the samples were really "
                "taken then, that splits modes and raises their damping: interpolate "
                "X to even steps. If only the stamps are off, pass values and dt.",
                InputWarning,
            )
            return


def _flat(column: FloatArray) -> BoolArray:
    """Tell which samples lie in a long run of one value, reached abruptly.

    A motion that fades below the sensor's resolution ends in one too, but gently.
    """
    flat = np.zeros(len(column), dtype=bool)
    runs = runs_of(np.diff(column) == 0) + np.array([0, 1])
    for start, stop in runs[np.ptp(runs, axis=1) >= max(_MIN_FLAT, len(column) // 50)]:
        levels = np.unique(column[~np.isnan(column)])
        gentle = max(4 * np.diff(levels).min(initial=np.inf), 1e-7 * np.ptp(levels))
        abrupt = (abs(column[max(start - 4, 0) : start] - column[start]) > gentle).any()
        # A run at a limit is clipping, unless the channel never comes back.
        inside = levels[0] < column[start] < levels[-1]
        flat[start:stop] = abrupt and (inside or stop == len(column))
    return flat


def _clipped(column: FloatArray) -> BoolArray:
    """Tell which samples lie at an extreme that is far too common."""
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    # Rounded, so that the cycles of a clean tone repeat all their values alike.
    shares = np.round((column - low) / (high - low or 1), 9)
    levels, counts = np.unique(shares[~np.isnan(shares)], return_counts=True)
    clipped = np.zeros(len(column), dtype=bool)
    # A switch or a short cycle has few levels.
    if len(levels) < _MIN_FLAT or np.isin(column, [low, high]).sum() <= _MIN_CLIPPED:
        return clipped
    for limit, (own, *others) in enumerate([counts[:4], counts[::-1][:4]]):
        at_limit = shares == limit
        at_rest = abs(np.nanmedian(shares) - limit) < 0.1 or at_limit[:own].all()
        # A smooth crest has many more samples just below its top.
        below = np.sum(abs(shares - limit) < 0.005) - own
        if own > max(_MIN_CLIPPED / 2 + 4 * max(others), below) and not at_rest:
            clipped |= at_limit
    return clipped
