"""A record cut into octaves, each at the lowest sampling rate that holds it.

A band of the record's cosine transform, transformed back, is that band shifted down to
zero and sampled anew. A pole keeps its decay and its shape, and no filter adds poles of
its own. Frequencies are in radians per row throughout.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..arrays import FloatArray, IntArray

# About ten cycles of the octave's lowest frequency. Fewer tell nothing about damping.
MIN_SAMPLES = 50
# A gap of up to this many of a band's samples, about a cycle, is bridged.
_BRIDGED = 4


@dataclass(frozen=True)
class Band:
    """The frequencies from `shift` to ``shift + π / step``, moved down to zero.

    `samples` lie `step` rows apart. Their channels are divided by `scale`, the level
    of their background. `spans` are the stretches without a gap, and `recording` holds
    the number of the recording that each sample belongs to.
    """

    samples: FloatArray
    spans: list[slice]
    recording: IntArray
    scale: FloatArray
    shift: float
    step: float


class Octaves:
    """The cosine transform of some recordings, in which NaN is a gap."""

    def __init__(self, recordings: Sequence[FloatArray]) -> None:
        rows = np.vstack(recordings)
        self.ends = np.cumsum([len(each) for each in recordings])
        known = np.flatnonzero(~np.isnan(rows).any(axis=1))
        edges = np.flatnonzero(np.diff(known) > 1)
        self.gaps = np.c_[known[edges] + 1, known[edges + 1]]
        rows = np.array(
            [np.interp(np.arange(len(rows)), known, x[known]) for x in rows.T]
        )
        # A step between two recordings would reach into every band.
        for end in self.ends[:-1]:
            rows[:, end:] += (rows[:, end - 1] - rows[:, end])[:, np.newaxis]
        self.cosines = fft.dct(rows, norm="ortho").T

    def edges(self, low: float, high: float) -> FloatArray:
        """Return the falling edges of the octaves that cover `low` to `high`."""
        lowest = MIN_SAMPLES * np.pi / (2.5 * len(self.cosines))
        count = min(np.ceil(np.log2(high / max(low, 1e-300))), np.log2(high / lowest))
        return high / 2 ** np.arange(max(int(count), 0) + 1)

    def band(self, low: float, high: float) -> Band:
        """Return an octave with its margins, which hold the flanks of its peaks."""
        n_rows = len(self.cosines)
        first = int(n_rows * low / (2 * np.pi))
        count = min(
            fft.next_fast_len(int(n_rows * 1.25 * high / np.pi), True), n_rows - first
        )
        cosines = self.cosines[first : first + count]
        scale = np.median(abs(cosines), axis=0)
        scale = np.maximum(scale, 1e-8 * abs(cosines).max(axis=0) + 1e-300)
        step = n_rows / count
        samples = fft.idct(cosines / scale, norm="ortho", axis=0)

        long = self.gaps[np.diff(self.gaps)[:, 0] > _BRIDGED * step]
        breaks = np.vstack([long, np.c_[self.ends, self.ends]])
        breaks = np.rint(breaks[np.argsort(breaks[:, 0])] / step).astype(np.intp)
        spans = list(map(slice, [0, *breaks[:-1, 1]], breaks[:, 0]))
        recording = np.searchsorted(self.ends, step * (np.arange(count) + 0.5))
        return Band(
            samples,
            spans,
            recording,
            scale / np.sqrt(step),
            np.pi * first / n_rows,
            step,
        )
