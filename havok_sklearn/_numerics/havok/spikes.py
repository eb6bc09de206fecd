"""Faulty samples, told from shocks by the pattern that they leave (Fox 1972).

A shock that the system answers to leaves one large residual of an autoregression. A
faulty sample leaves the whole prediction filter, and correcting it removes all that.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import FloatArray, IntArray

_LAGS = 12
_ROWS = 4096
# A spike is at most this many rows wide. A record with more of them is spiky by nature.
_WIDEST = 4
_MOST = 20


def find_spikes(x: FloatArray) -> list[int]:
    """Return the rows of one channel's spikes."""
    if len(x) < 8 * _LAGS or not np.ptp(x):
        return []
    x = (x - x.mean()) / np.ptp(x)
    # The first rows have no past, so they are predicted from their future. The very
    # first can't be told from a mode that dies at once.
    head = x[:_ROWS][::-1]
    early = [
        len(head) - 1 - row for row in _predicted_badly(head, 1, len(head) - _LAGS - 2)
    ]
    return [row for row in early if row >= _WIDEST] + _predicted_badly(
        x, _WIDEST, _LAGS + 1
    )


def _predicted_badly(x: FloatArray, widest: int, first: int) -> list[int]:
    """Return the spikes from row `first` on."""
    stride = max(len(x) // _ROWS, 1)
    rows = sliding_window_view(x, _LAGS + 1)[::stride]
    gram = rows.T @ rows
    ridge = 1e-9 * gram[0, 0] * np.eye(_LAGS) + 1e-300
    taps = np.append(-np.linalg.solve(gram[:-1, :-1] + ridge, gram[:-1, -1]), 1.0)
    residual = np.correlate(x, taps)
    size = np.abs(residual)
    # Ten deviations of Gaussian noise, and enough to matter beside the signal.
    limit = max(15 * np.median(size[::stride]), 0.2 * x.std())
    large = np.flatnonzero(size > limit)
    onsets = large[np.diff(large, prepend=-2 * _LAGS) > _LAGS] + _LAGS
    if len(onsets) > _MOST:
        return []
    found: list[int] = []
    for onset in onsets[onsets >= first]:
        near = np.arange(max(onset - 2 * _LAGS, 0), min(onset + _LAGS, len(residual)))
        for width in range(1, widest + 1):
            suspects = np.arange(onset, min(onset + width, len(x)))
            left = _without(residual[near], suspects - near[:, np.newaxis], taps)
            if left @ left < 0.1 * np.sum(residual[near] ** 2) and np.abs(
                left
            ).max() < max(limit, 0.1 * size[near].max()):
                found += suspects.tolist()
                break
    return found


def _without(residual: FloatArray, places: IntArray, taps: FloatArray) -> FloatArray:
    """Return the residual once the samples at `places` of the filter are corrected."""
    inside = (places >= 0) & (places <= _LAGS)
    pattern = np.where(inside, taps[places.clip(0, _LAGS)], 0.0)
    return residual - pattern @ np.linalg.lstsq(pattern, residual, rcond=None)[0]
