"""What set a record in motion: hits, a hammer's pulse, a shaker or a random force."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import binary_fill_holes, label, maximum_filter1d, uniform_filter1d
from scipy.signal import correlate, find_peaks

from ..arrays import BoolArray, ComplexArray, FloatArray, IntArray
from ..autoregression import Autoregression
from .shares import FAINT, SLIGHT
from .spectrum import MIN_ROWS

_FIRST_JUMP = 12.0  # of the power at a hit; the rise from a beat's node stays below 8
_LATER_JUMP = 100.0  # evenly spaced modes fall into step again, with a jump of 20 to 50
LAGS = 32  # of an autoregression: enough for a dozen peaks
_CONTEXT = 256  # rows on either side of a surprise that show whether it was a hit
_HOPS = 4  # windows that start within the width of one
_SURPRISE = 50.0  # a squared error over the usual one: 7 standard deviations


def find_hits(rows: FloatArray, times: IntArray) -> list[tuple[int, int]]:
    """Return the row of each hit, and that from which its motion is free.

    `times` are the rows' sample numbers, which skip any gaps.
    """
    hits: list[tuple[int, int]] = []
    for row, width in [*_jumps(rows), *_surprises(rows, times)]:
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
    for width in (
        MIN_ROWS * 2 ** np.arange(int(np.log2(len(rows) / MIN_ROWS)) - 1)[::-1]
    ):
        starts = np.arange(0, len(rows) - width + 1, width // _HOPS)
        means = (sums[starts + width] - sums[starts]) / width
        power = (squares[starts + width] - squares[starts]) / width
        power = np.maximum(power - np.sum(means**2, axis=1), floor)
        # Each window, and the three that follow it without overlap.
        size = 3 * _HOPS + 1
        _, first, *later = sliding_window_view(power, size)[:, ::_HOPS].T
        # A spike doesn't last, and a hit that is lost among the others doesn't count.
        after = np.minimum(first, 4 * np.maximum(*later))
        after *= after > SLIGHT * power.max()
        recent = maximum_filter1d(power, size, origin=size // 2, mode="nearest")
        ever = np.maximum.accumulate(power)
        ever[: 2 * _HOPS] *= 1 + 64 / width  # few rows tell a variance poorly
        ratio = (
            after / np.minimum(_FIRST_JUMP * ever, _LATER_JUMP * recent)[: len(after)]
        )
        tops = ratio == maximum_filter1d(ratio, 2 * _HOPS + 1)
        for k in np.flatnonzero((ratio > 1) & tops):
            yield int(starts[k + _HOPS]), int(width)


def _surprises(rows: FloatArray, times: IntArray) -> Iterator[tuple[int, int]]:
    """Yield hits on a structure that still rings: they defy a linear prediction."""
    if len(rows) < 2 * _CONTEXT:
        return
    column = rows[:, 0]
    errors = Autoregression([rows], [0], lags=LAGS).residual(rows, 0) ** 2
    errors *= times[LAGS:] - times[:-LAGS] == LAGS
    usual = np.roll(uniform_filter1d(errors, _CONTEXT // 2), _CONTEXT // 4 + 4)
    for row in (
        np.flatnonzero(errors > _SURPRISE * usual + SLIGHT * column.var()) + LAGS
    ):
        before = column[:row][-_CONTEXT:]
        after = column[row + LAGS :][:_CONTEXT]
        enough = min(len(before), len(after)) > _CONTEXT / 2
        if enough and after.var() > 1.5 * before.var():
            yield int(row), LAGS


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
    floor = 9 * np.median(size)  # six standard deviations of Gaussian noise
    active = np.flatnonzero(size > max(0.02 * size.max(), floor))
    if size.max() <= 3 * floor:
        return None
    span = active[-1] - active[0] + 1
    if span > 0.1 * len(force) or 3 * len(active) < span:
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
    correlation = products / (norms + 1e-300)
    correlation[: np.argmax(correlation < 0.5)] = 0
    # The first lag that does about as well as the best, and not a multiple of it.
    bar = max(1 - FAINT, correlation.max() - 2 * SLIGHT)
    peaks, _ = find_peaks(np.append(correlation, 0), bar)
    return int(peaks[0]) if len(peaks) else None


def excited_lines(forces: ComplexArray) -> tuple[BoolArray, BoolArray]:
    """Tell which lines lie in the band that the forces excite, and which are excited.

    The two differ for a periodic force. A line without force shows only the noise of
    the force's sensor, which would pass for a response of zero.
    """
    power = np.sum(abs(forces) ** 2, axis=1)
    nearby = maximum_filter1d(power, 65)
    # Not the very largest, which may be a single tone on top of a broad band.
    top = np.sort(power)[-min(30, len(power) // 4 + 1)]
    least = 1e-4 * top
    # An island with next to none of the energy is hum in the force's sensor.
    islands, _ = label(nearby >= least)
    energies = np.bincount(islands, power)
    covered = (islands > 0) & (energies[islands] > SLIGHT * energies.max())
    band = binary_fill_holes(covered & (power >= least))
    return band, band & covered & (power >= np.minimum(SLIGHT * nearby, FAINT * top))
