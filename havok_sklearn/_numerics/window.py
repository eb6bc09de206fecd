"""The length of the delay window, from the record's time scales and noise.

A sum of damped tones wants a long window: with a third of the record, its eigenvalues
reach the Cramér–Rao bound. Chaos and random excitation want a short one, within which
the record is smooth. A trial fit on a bounded excerpt tells which this is.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from .arrays import FloatArray
from .decomposition import Decomposition
from .hankel import Hankel
from .rank import exact_rank, find_signal
from .statespace import square_part

# The longest delay vector, and the longest if the record is sampled very finely.
_WIDE, _WIDEST = 4096, 16384
_WIDTH_WITH_CONTROLS = 480
_TRIAL_WIDTH = 256
_SHORTEST = 12
_EXCERPT = 2**17


def choose_delays(segments: Sequence[FloatArray], lag: int, at_least: int) -> int:
    """Return n_delays for a record without controls."""
    length, n_channels = _typical_length(segments), segments[0].shape[1]
    period, memory = _time_scales(segments)
    width = np.clip(4 * period / lag * n_channels, _WIDE, _WIDEST)
    long = max(min(length // (3 * lag), int(width) // n_channels), at_least)
    if long <= _SHORTEST:
        return long
    short = max(min(max(round(memory / (3 * lag)), _SHORTEST), long), at_least)

    # Thinning keeps tones tones and chaos chaos, aliased or not, and makes this cheap.
    stride = -(-long * lag // max(_TRIAL_WIDTH // n_channels, _SHORTEST))
    thinned = _excerpt([x[::stride] for x in segments], long * lag // stride)
    states = list(range(n_channels))
    trial = Decomposition(thinned, long * lag // stride, 1, states, [], center=True)
    rank = (
        0 if trial.is_constant else find_signal(trial.svd.leading, trial.rounding).rank
    )
    if not rank:
        # Thinning can bury a faint tone, which only a long window would show.
        return long if memory > long * lag / 3 else short
    if not _is_tonal(trial, rank):
        return short
    spectrum = trial.svd.leading(rank + 1)
    if exact_rank(spectrum, trial.rounding) is None:
        return long

    # Without noise, the window need only tell the two closest modes apart.
    rate = trial.coordinates(spectrum, rank, rank).one_step(symmetric=True).rate
    modes = np.linalg.eigvals(square_part(rate))
    distances = np.abs(modes - modes[:, np.newaxis]) + np.diag(2 * np.abs(modes))
    beat = 2 * np.pi * stride / max(distances.min(), 1e-12)
    return min(long, max(round(beat / lag), 4 * rank, _SHORTEST, at_least), _WIDE)


def choose_delays_with_controls(
    segments: Sequence[FloatArray], states: list[int], at_least: int
) -> int:
    """Return n_delays for a record with controls: two periods, as far as cost allows."""
    n_channels = segments[0].shape[1]
    period, _ = _time_scales([x[:_EXCERPT, states] for x in segments])
    wanted = min(max(round(2 * period), 40), _WIDTH_WITH_CONTROLS // n_channels)
    room = min(
        _typical_length(segments) // 4, sum(map(len, segments)) // (8 * n_channels)
    )
    return max(min(wanted, room), at_least)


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


def _excerpt(segments: Sequence[FloatArray], n_delays: int) -> list[FloatArray]:
    """Return the first segments that hold a window, up to some windows' worth."""
    taken, budget = [], 16 * n_delays
    for x in segments:
        if min(len(x), budget) > n_delays:
            taken.append(x[:budget])
            budget -= len(taken[-1])
    return taken


def _time_scales(segments: Sequence[FloatArray]) -> tuple[float, float]:
    """Return the dominant period, and the lag at which correlation has halved."""
    x = max(segments, key=len)[:_EXCERPT]
    x = Hankel([x], 1).normalise(x)
    size = fft.next_fast_len(2 * len(x))
    power = np.sum(np.abs(fft.rfft(x, size, axis=0)) ** 2, axis=1)
    period = size / max(int(np.argmax(power)), 1)
    # The one-sided spectrum gives the envelope of the autocorrelation. Its median is
    # the level of white noise, which has no memory to measure.
    envelope = np.abs(fft.ifft(np.maximum(power - 3 * np.median(power), 0), size))
    faded = envelope[: len(x)] <= 0.5 * envelope[0]
    return period, float(np.argmax(faded) if faded.any() else len(x))
