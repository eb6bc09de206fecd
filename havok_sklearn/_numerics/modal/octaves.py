"""A record at the sampling rate that suits each octave of its spectrum.

The low part of the record's cosine transform, transformed back, is the record sampled
more slowly. Unlike a filter, that adds no poles of its own, and it leaves the record's
poles and shapes as they are. Frequencies are in radians per row throughout.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, special

from ..arrays import FloatArray, runs_of
from .stretches import Stretch

# No model of low order fits the cut in the spectrum, and the misfit pulls on the poles
# near it. Three times above them, the pull is a small part of their standard error.
_MARGIN = 3
# Fewer cycles in the record tell nothing about a mode's damping.
MIN_CYCLES = 10
# A gap of up to this many of a band's samples, half a cycle or less, is bridged.
_BRIDGED = 3


class Octaves:
    """The cosine transform of some stretches, one after the other."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        channels = np.vstack([each.outputs for each in stretches]).T
        self.ends = np.cumsum([len(each) for each in stretches])
        known = runs_of(np.concatenate([each.observed for each in stretches]))
        self.gaps = np.c_[known[:-1, 1], known[1:, 0]]
        # A step between two recordings would reach into every octave.
        steps = channels[:, self.ends[:-1]] - channels[:, self.ends[:-1] - 1]
        channels[:, self.ends[0] :] -= np.repeat(
            steps.cumsum(axis=1), np.diff(self.ends), axis=1
        )
        channels -= channels.mean(axis=1, keepdims=True)
        self.cosines = fft.dct(channels, norm="ortho").T

    def edges(self, low: float, high: float) -> FloatArray:
        """Return the falling edges of the octaves that cover `low` to `high`.

        Those that would need the record's own sampling rate count as one.
        """
        low = max(low, 2 * np.pi * MIN_CYCLES / len(self.cosines))
        halvings = np.arange(1, len(self.cosines).bit_length())
        edges = np.append(high, min(high, np.pi / _MARGIN) / 2.0**halvings)
        return np.unique(np.maximum(edges, low))[::-1]


class Octave:
    """The record at the sampling rate that suits the search from `low` to `high`.

    Attributes
    ----------
    samples : ndarray of shape (n_samples, n_channels)
        One for every `step` rows. The channels are divided by `scale`, which is their
        background in the octave.
    lines : ndarray of shape (n_lines, n_channels)
        Their cosine transform within the octave.
    spans : list of slice
        The stretches without a gap.
    recording : ndarray of shape (n_samples,)
        The number of each sample's recording.
    """

    def __init__(self, record: Octaves, low: float, high: float) -> None:
        n_rows = len(record.cosines)
        first, last = np.ceil(n_rows / np.pi * np.array([low, high])).astype(int)
        count = min(fft.next_fast_len(_MARGIN * last, real=True), n_rows)
        self.step = step = n_rows / count
        # Of Gaussian noise, this quantile is the standard deviation.
        scale = np.maximum(
            np.quantile(
                abs(record.cosines[first - 1 : last]), special.erf(0.5**0.5), axis=0
            ),
            1e-8 * abs(record.cosines[:count]).max(axis=0) + 1e-300,
        )
        self.scale = scale / np.sqrt(step)
        self.lines = record.cosines[first - 1 : last] / scale
        self.samples = fft.idct(record.cosines[:count] / scale, norm="ortho", axis=0)
        self.recording = np.searchsorted(record.ends, step * (np.arange(count) + 0.5))

        long = record.gaps[record.gaps[:, 1] - record.gaps[:, 0] > _BRIDGED * step]
        breaks = np.vstack([long, np.c_[record.ends, record.ends]])
        breaks = np.rint(breaks[np.argsort(breaks[:, 0])] / step).astype(np.intp)
        self.spans = list(map(slice, [0, *breaks[:-1, 1]], breaks[:, 0]))
