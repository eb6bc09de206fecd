"""When a forcing signal is active."""

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray

_SHARES = np.linspace(0, 1, 201)


def activity(forcing: FloatArray) -> FloatArray:
    """Return the size of the forcing at each row."""
    return np.linalg.norm(forcing, axis=1)


def quantiles(sizes: FloatArray) -> FloatArray:
    """Return the distribution of some activity, in a form small enough to keep."""
    return np.interp(_SHARES * (len(sizes) - 1), np.arange(len(sizes)), np.sort(sizes))


def level(distribution: FloatArray, share: float) -> float:
    """Return the activity that is exceeded for `share` of the time."""
    shares = np.linspace(0, 1, len(distribution))
    return float(np.interp(1 - share, shares, distribution))


def intervals(active: BoolArray) -> IntArray:
    """Return the first and the past-the-last row of each run of active rows."""
    return np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2)
