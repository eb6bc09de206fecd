"""A record at the sampling rate that suits each octave of its spectrum.

The low part of the record's cosine transform, transformed back, is the record sampled
more slowly. Unlike a filter, that adds no poles of its own, and it leaves the record's
poles and shapes as they are. Frequencies are in radians per row throughout.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg

from ..arrays import FloatArray, IntArray

# No model of low order fits the cut in the spectrum, and the misfit pulls on the poles
# near it. Three times above them, the pull is a small part of their standard error.
_MARGIN = 3
# Fewer cycles in the record tell nothing about a mode's damping.
MIN_CYCLES = 10
# A gap of up to this many of a band's samples, half a cycle or less, is bridged.
_BRIDGED = 3
# The order of the autoregression that fills short gaps: enough for a dozen peaks.
_ORDER = 32


@dataclass(frozen=True)
class Band:
    """The record at one sample in `step` rows, for the search of one octave.

    The channels of `samples` are divided by `scale`, their background in the octave,
    and `covariance` is theirs over its `n_bins` frequencies. `spans` are the
    stretches without a gap, and `recording` numbers each sample's recording.
    """

    samples: FloatArray
    step: float
    scale: FloatArray
    covariance: FloatArray
    n_bins: int
    spans: list[slice]
    recording: IntArray


class Octaves:
    """The cosine transform of some recordings, in which NaN is a gap."""

    def __init__(self, recordings: Sequence[FloatArray]) -> None:
        rows = np.vstack(recordings)
        self.ends = np.cumsum([len(each) for each in recordings])
        known = np.flatnonzero(~np.isnan(rows).any(axis=1))
        before = np.flatnonzero(np.diff(known) > 1)
        self.gaps = np.c_[known[before] + 1, known[before + 1]]
        ticks = np.arange(len(rows))
        channels = np.array([np.interp(ticks, known, x[known]) for x in rows.T])
        # A step between two recordings would reach into every octave.
        steps = channels[:, self.ends[:-1]] - channels[:, self.ends[:-1] - 1]
        channels[:, self.ends[0] :] -= np.repeat(
            steps.cumsum(axis=1), np.diff(self.ends), axis=1
        )
        channels -= channels.mean(axis=1, keepdims=True)
        lengths = self.gaps[:, 1] - self.gaps[:, 0]
        missing = np.setdiff1d(ticks, known, assume_unique=True)
        missing = missing[np.repeat(lengths <= _ORDER, lengths)]
        for channel in channels if len(missing) else ():
            _restore(channel, missing)
        self.cosines = fft.dct(channels, norm="ortho").T

    def edges(self, low: float, high: float) -> FloatArray:
        """Return the falling edges of the octaves that cover `low` to `high`.

        Those that would need the record's own sampling rate count as one.
        """
        low = max(low, 2 * np.pi * MIN_CYCLES / len(self.cosines))
        edges = [high]
        while edges[-1] > low:
            edges.append(min(edges[-1], np.pi / _MARGIN) / 2)
        return np.maximum(edges, low)

    def band(self, low: float, high: float) -> Band:
        """Return the record at the rate that suits `low` to `high`."""
        n_rows = len(self.cosines)
        first, last = np.ceil(n_rows / np.pi * np.array([low, high])).astype(int)
        count = min(fft.next_fast_len(_MARGIN * last, real=True), n_rows)
        step = n_rows / count
        octave = self.cosines[first - 1 : last]
        size = abs(self.cosines[:count]).max(axis=0)
        # Of Gaussian noise, this quantile is the standard deviation.
        scale = np.maximum(
            np.quantile(abs(octave), 0.683, axis=0), 1e-8 * size + 1e-300
        )
        octave = octave / scale

        long = self.gaps[self.gaps[:, 1] - self.gaps[:, 0] > _BRIDGED * step]
        breaks = np.vstack([long, np.c_[self.ends, self.ends]])
        breaks = np.rint(breaks[np.argsort(breaks[:, 0])] / step).astype(np.intp)
        return Band(
            samples=fft.idct(self.cosines[:count] / scale, norm="ortho", axis=0),
            step=step,
            scale=scale / np.sqrt(step),
            covariance=octave.T @ octave / len(octave),
            n_bins=len(octave),
            spans=list(map(slice, [0, *breaks[:-1, 1]], breaks[:, 0])),
            recording=np.searchsorted(self.ends, step * (np.arange(count) + 0.5)),
        )


def _restore(x: FloatArray, missing: IntArray) -> None:
    """Improve the guesses at `missing`, so that an autoregression predicts x best.

    Straight lines across gaps would echo each mode at other frequencies.

    References
    ----------
    Janssen, Veldhuis and Vries (1986), Adaptive interpolation of discrete-time signals
    that can be modeled as autoregressive processes.
    """
    lags = np.arange(_ORDER + 1)
    padded = np.append(missing, np.full(_ORDER, len(x) + _ORDER))
    apart = np.array([padded[lag : lag + len(missing)] - missing for lag in lags])
    taper = np.hanning(len(x))
    for _ in range(3):  # the model and the guesses improve each other
        tapered = np.pad(x * taper, (0, _ORDER))
        moments = np.correlate(tapered, tapered[: len(x)])
        moments[0] += 1e-12 * moments[0] + 1e-300
        taps = np.append(1, -linalg.solve_toeplitz(moments[:-1], moments[1:]))
        kernel = np.correlate(taps, taps, "full")
        slope = np.convolve(np.pad(x, _ORDER, "reflect"), kernel, "valid")[missing]
        bands = np.append(kernel[_ORDER:], 0)[np.minimum(apart, _ORDER + 1)]
        bands[0] *= 1 + 1e-12
        x[missing] -= linalg.solveh_banded(bands, slope, lower=True)
