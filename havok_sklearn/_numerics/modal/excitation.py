"""What set a record in motion: hits, a hammer's pulse, a shaker or a random force."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import label, maximum_filter1d, uniform_filter1d
from scipy.signal import correlate, periodogram

from ..arrays import BoolArray, ComplexArray, FloatArray

_FIRST_JUMP = 12.0  # of the power at a hit; the rise from a beat's node stays below 8
_LATER_JUMP = 100.0  # evenly spaced modes fall into step again, with a jump of 20 to 50
_LAGS = 32  # in the linear prediction
_SURPRISE = 50.0  # a squared error over the usual one: 7 standard deviations


def find_hits(rows: FloatArray, observed: BoolArray) -> list[tuple[int, int]]:
    """Return the row of each hit, and that from which its motion is free."""
    hits: list[tuple[int, int]] = []
    for row, width in [*_jumps(rows), *_surprises(rows, observed)]:
        if all(
            row < onset - 2 * width or row > start + 4 * width for onset, start in hits
        ):
            hits.append(_locate(rows, row, width))
    return sorted(set(hits))


def _jumps(rows: FloatArray) -> Iterator[tuple[int, int]]:
    """Yield where the power jumps far above that before, and over how many rows.

    Windows of every length are tried, the longest first, as the time scale is unknown.
    """
    sums = np.vstack([0 * rows[0], np.cumsum(rows, axis=0)])
    squares = np.append(0, np.cumsum(np.sum(rows**2, axis=1)))
    floor = 1e-9 * squares[-1] / len(rows) + 1e-300
    for width in 8 * 2 ** np.arange(int(np.log2(len(rows) / 16)))[::-1]:
        starts = np.arange(0, len(rows) - width + 1, width // 4)
        means = (sums[starts + width] - sums[starts]) / width
        power = (squares[starts + width] - squares[starts]) / width - np.sum(
            means**2, axis=1
        )
        power = np.maximum(power, floor)
        # A spike doesn't last, and a hit that is lost among the others doesn't count.
        after = np.minimum(power[4:-8], 4 * np.maximum(power[8:-4], power[12:]))
        after *= after > 1e-3 * power.max()
        recent = after / maximum_filter1d(power, 13, origin=6, mode="nearest")[:-12]
        ever = after / np.maximum.accumulate(power)[:-12]
        ever[:8] /= 1 + 64 / width  # few rows tell a variance poorly
        ratio = np.maximum(ever / _FIRST_JUMP, recent / _LATER_JUMP)
        for k in np.flatnonzero((ratio > 1) & (ratio == maximum_filter1d(ratio, 9))):
            yield int(starts[k + 4]), int(width)


def _surprises(rows: FloatArray, observed: BoolArray) -> Iterator[tuple[int, int]]:
    """Yield hits on a structure that still rings: they defy a linear prediction."""
    if len(rows) < 16 * _LAGS:
        return
    column = rows[:, 0] - rows[:, 0].mean()
    past = sliding_window_view(column, _LAGS + 1)
    sample = past[:: max(len(past) // 2000, 1)]
    gram = sample.T @ sample
    taps = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], 1e-12)[0]
    errors = (past @ np.append(-taps, 1)) ** 2
    errors *= sliding_window_view(observed, _LAGS + 1).all(axis=1)
    usual = (
        np.roll(uniform_filter1d(errors, 4 * _LAGS), 2 * _LAGS + 4)
        + 2e-5 * column.var()
    )
    for row in np.flatnonzero(errors > _SURPRISE * usual) + _LAGS:
        before = column[max(row - 8 * _LAGS, 0) : row]
        after = column[row + _LAGS : row + 9 * _LAGS]
        if (
            min(len(before), len(after)) > 5 * _LAGS
            and after.var() > 1.5 * before.var()
        ):
            yield int(row), _LAGS


def _locate(rows: FloatArray, row: int, width: int) -> tuple[int, int]:
    """Return the first row that moves, and one at which the contact must be over."""
    first = max(row - width // 2, 0)
    still = rows[max(row - width, 0) : max(first, 2)]
    rest = still.mean(axis=0)
    size = np.linalg.norm(rows[first : row + width] - rest, axis=1)
    quiet = np.linalg.norm(still - rest, axis=1).max()
    half = int(np.argmax(size >= (size.max() + quiet) / 2))
    calm = np.flatnonzero(size[:half] <= 1.5 * quiet + 1e-3 * size.max())
    loud = np.flatnonzero(size[: half + 1] > 2 * quiet + 0.1 * size.max())
    calm = calm[calm < (loud[0] if len(loud) else half)]
    onset = int(calm[-1]) + 1 if len(calm) else 0
    top = half + int(np.argmax(np.diff(size[half:], append=0) < 0))
    # A contact is about symmetric, and the response peaks no sooner than the force.
    return int(first + onset), int(first + onset + min(2 * (top - onset) + 1, width))


def find_pulse(force: FloatArray) -> slice | None:
    """Return the rows of a force that is one short pulse, else None."""
    size = abs(force - np.median(force))
    noise = 1.48 * np.median(size)
    active = np.flatnonzero(size > max(0.02 * size.max(), 6 * noise))
    if not len(active) or size.max() < 20 * noise:
        return None
    span = active[-1] - active[0] + 1
    if span > 0.1 * len(force) or len(active) < 0.3 * span:
        return None
    margin = span // 2 + 1  # for its flanks, and for the ringing of a filter
    return slice(max(active[0] - margin, 0), active[-1] + 1 + margin)


def find_period(force: FloatArray) -> int | None:
    """Return the rows after which a force repeats itself, if it does so twice."""
    centred = force - force.mean()
    half = len(force) // 2
    products = correlate(centred, centred[:half], "valid", "fft")
    squares = np.append(0, np.cumsum(centred**2))
    norms = np.sqrt((squares[half:] - squares[:-half]) * squares[half])
    likeness = products / (norms + 1e-300)
    likeness[: np.argmax(likeness < 0.5)] = 0
    peaks = np.flatnonzero(likeness > max(0.98, likeness.max() - 0.002))
    if not len(peaks) or not peaks[0]:
        return None
    first = peaks[peaks < 1.5 * peaks[0]]
    return int(first[likeness[first].argmax()])


def excited_lines(forces: ComplexArray) -> tuple[BoolArray, BoolArray]:
    """Tell which lines lie in the band that the forces excite, and which are excited.

    The two differ for a periodic force. A line without force shows only the noise of
    the force's sensor, which would pass for a response of zero.
    """
    power = np.sum(abs(forces) ** 2, axis=1)
    nearby = maximum_filter1d(power, 65)
    # Not the very largest, which may be a single tone on top of a broad band.
    top = np.sort(power)[-min(30, len(power) // 4 + 1)]
    # An island with next to none of the energy is hum in the force's sensor.
    islands, _ = label(nearby >= 1e-4 * top)
    energies = np.bincount(islands, power)
    covered = (islands > 0) & (energies[islands] > 1e-3 * energies.max())
    first, last = np.flatnonzero(covered & (power >= 1e-4 * top))[[0, -1]]
    band = np.zeros(len(power), dtype=bool)
    band[first : last + 1] = True
    return band, band & covered & (power >= np.minimum(1e-3 * nearby, 1e-2 * top))


def is_tonal(rows: FloatArray) -> bool:
    """Tell whether a few lines hold nearly all the variance, as with steady tones."""
    power = periodogram(rows, window="hann", axis=0)[1].sum(axis=1)
    return bool(np.sort(power)[-30:].sum() > 0.9 * power.sum())


def is_stationary(rows: FloatArray) -> bool:
    """Tell whether the motion is about as strong at the end as at the start."""
    first, _, last = (np.mean(part.var(axis=0)) for part in np.array_split(rows, 3))
    return bool(first < 6 * last and last < 6 * first)
