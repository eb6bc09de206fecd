"""The length of the delay window, from the record's time scales and noise.

A sum of damped tones wants a long window: with a third of the record, its eigenvalues
reach the Cramér–Rao bound. Chaos and random excitation want a short one, within which
the record is smooth. A trial fit on a bounded excerpt tells which this is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import FloatArray
from ..hankel.matrix import Hankel
from ..hankel.rank import exact_rank, find_signal, supported_rank
from ..hankel.svd import HankelSVD
from ..statespace import square_part
from .decomposition import Decomposition

# The longest delay vector, and the longest if the record is sampled very finely.
_WIDE, _WIDEST = 4096, 16384
_WIDTH_WITH_CONTROLS = 480
_TRIAL_WIDTH = 256
_SHORTEST = 8
_SMOOTH_RANK = 5
# The share of the variance that coloured noise may have beside the tones.
_COLOURED = 0.04
_EXCERPT = 2**17


class _Overview(NamedTuple):
    """What the spectrum tells of a record."""

    period: float  # the dominant one, in rows
    memory: float  # the rows after which correlation has halved
    white: float  # the share of the variance that is white noise
    has_line: bool  # whether the highest peak is a tone


def choose_delays(segments: Sequence[FloatArray], lag: int, at_least: int) -> int:
    """Return n_delays for a record without controls."""
    overview, n_channels = _overview(segments), segments[0].shape[1]
    width = np.clip(4 * overview.period / lag * n_channels, _WIDE, _WIDEST)
    length = min(
        _typical_length(segments), max(_lifetime(segments), 6 * _SHORTEST * lag)
    )
    long = min(length // (3 * lag), int(width) // n_channels)
    if long <= max(_SHORTEST, at_least):
        return max(long, at_least)
    n_delays = _tonal_window(segments, lag, long, overview)
    return max(n_delays or _smooth_window(segments, lag, long, overview), at_least)


def choose_delays_with_controls(
    segments: Sequence[FloatArray], states: list[int], at_least: int
) -> int:
    """Return n_delays for a record with controls: two periods, cost allowing."""
    n_channels = segments[0].shape[1]
    period = _overview([x[:_EXCERPT, states] for x in segments]).period
    wanted = min(max(round(2 * period), 40), _WIDTH_WITH_CONTROLS // n_channels)
    room = min(
        _typical_length(segments) // 4, sum(map(len, segments)) // (8 * n_channels)
    )
    return max(min(wanted, room), at_least)


def _tonal_window(
    segments: Sequence[FloatArray], lag: int, long: int, overview: _Overview
) -> int | None:
    """Return the window, at most `long`, for a sum of tones; None for other records."""
    # Thinning keeps tones tones and chaos chaos, aliased or not, and makes this cheap.
    channels = list(range(segments[0].shape[1]))
    stride = -(-long * lag // max(_TRIAL_WIDTH // len(channels), _SHORTEST))
    n_delays = long * lag // stride
    thinned = _excerpt([x[::stride] for x in segments], n_delays, 16 * n_delays)
    trial = Decomposition(thinned, n_delays, 1, channels, [], center=True)
    rank = (
        0 if trial.is_constant else find_signal(trial.svd.leading, trial.rounding).rank
    )
    if not rank:
        # Thinning can bury a faint tone, which the spectrum still shows.
        return long if overview.has_line else None
    spectrum = trial.svd.leading(rank + 1)
    if exact_rank(spectrum, trial.rounding) is None:
        # Chaos can have a strong tone, but leaves much that is neither tone nor noise.
        rest = 1 - np.sum(spectrum.values[:rank] ** 2) / spectrum.energy
        plain = rest < 1.2 * overview.white + _COLOURED
        return long if plain and _is_tonal(trial, rank) else None

    # Without noise, the window need only tell the two closest modes apart.
    rate = trial.coordinates(spectrum, rank, rank).one_step(symmetric=True).rate
    modes = np.linalg.eigvals(square_part(rate))
    distances = np.abs(modes - modes[:, np.newaxis]) + np.diag(2 * np.abs(modes))
    beat = 2 * np.pi * stride / max(distances.min(), 1e-12) / lag
    return min(long, _WIDE, max(round(beat), 4 * rank, _SHORTEST))


def _smooth_window(
    segments: Sequence[FloatArray], lag: int, long: int, overview: _Overview
) -> int:
    """Return a small part of the time scales, or what lifts a model out of noise."""
    memory, period = overview.memory / lag, overview.period / lag
    longest = min(long, max(round(memory), 2 * _SHORTEST))
    n_delays = max(round(min(memory / 7, period / 5)), _SHORTEST)
    while n_delays < longest:
        excerpt = _excerpt(segments, n_delays * lag, _EXCERPT)
        svd = HankelSVD(Hankel(excerpt, n_delays, lag))
        if supported_rank(svd.leading(_SMOOTH_RANK), 0.0).rank >= _SMOOTH_RANK:
            return n_delays
        n_delays += n_delays // 2
    return longest


def _is_tonal(trial: Decomposition, rank: int) -> bool:
    """Tell whether the coordinates that hold the energy carry on for a whole window."""
    spectrum = trial.svd.leading(rank + 1)
    energies = spectrum.values[:rank] ** 2
    main = int(np.sum(np.cumsum(energies) < 0.999 * energies.sum())) + 1
    for count in {rank, min(main + main % 2, rank)}:
        errors = trial.free_run_errors(spectrum, count)
        if errors @ energies[:count] < 0.15 * energies[:count].sum():
            return True
    return False


def _typical_length(segments: Sequence[FloatArray]) -> int:
    """Return the length that the segments holding half of the samples reach."""
    lengths = np.sort([len(x) for x in segments])[::-1]
    return int(lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)])


def _lifetime(segments: Sequence[FloatArray]) -> int:
    """Return the rows until a ring-down has sunk into its noise, or by a thousand.

    A window much longer than that would end in silence, and so predict nothing.
    """
    x = max(segments, key=len)
    head = x[:_EXCERPT]
    size = max(len(head) // 200, _SHORTEST)
    if len(head) < 8 * size:
        return len(x)
    head = Hankel([head], 1).normalise(head)
    head -= np.median(head[-len(head) // 4 :], axis=0)
    power = np.mean(
        head[: len(head) // size * size].reshape(-1, size * x.shape[1]) ** 2, axis=1
    )
    floor = np.median(power[-len(power) // 4 :])
    if power[: len(power) // 4].max() <= 100 * floor:
        return len(x)
    return size * int(np.flatnonzero(power > 4 * floor + 1e-6 * power.max())[-1] + 1)


def _excerpt(
    segments: Sequence[FloatArray], span: int, budget: int
) -> list[FloatArray]:
    """Return about `budget` rows of the first segments that are longer than `span`."""
    taken = []
    for x in segments:
        if len(x) > span and budget > 0:
            taken.append(x[: max(budget, 3 * span)])
            budget -= len(taken[-1])
    return taken


def _overview(segments: Sequence[FloatArray]) -> _Overview:
    x = max(segments, key=len)[:_EXCERPT]
    x = Hankel([x], 1).normalise(x)
    size = fft.next_fast_len(2 * len(x))
    power = np.sum(np.abs(fft.rfft(x, size, axis=0)) ** 2, axis=1)
    peak = int(np.argmax(power))
    white = np.median(power) / np.log(2) / (power.mean() or 1.0)
    has_line = power[peak] > 30 * np.median(power[max(peak - 200, 0) : peak + 200])
    # The one-sided spectrum gives the envelope of the autocorrelation. Its median is
    # the level of white noise, which has no memory to measure.
    envelope = np.abs(fft.ifft(np.maximum(power - 3 * np.median(power), 0), size))
    faded = envelope[: len(x)] <= 0.5 * envelope[0]
    memory = float(np.argmax(faded) if faded.any() else len(x))
    return _Overview(size / max(peak, 1), memory, float(white), bool(has_line))
