"""When the forcing of a model is active."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from ..arrays import FloatArray
from .derivatives import Differences

_QUANTILES = 201
_CALIBRATION_ROWS = 2**20


def activity(v: FloatArray, span: int) -> FloatArray:
    """Return the strength of a burst at each row, from that row and those before it.

    `v` holds the last state and the forcing. That state is in quadrature with the
    forcing, so together they give an envelope without zero crossings. A burst is over
    once it is below 70% of the power of its peak within the last `span` rows; otherwise
    the long tails of strong bursts would crowd out the weak ones.
    """
    power = (v * v) @ np.ones(v.shape[1])
    peak = maximum_filter1d(power, span, mode="constant", origin=(span - 1) // 2)
    return np.where(power >= 0.7 * peak, power, 0.0)


def distribution(differences: Differences, columns: slice) -> FloatArray:
    """Return evenly spaced quantiles of the activity of some coordinates."""
    hankel = differences.hankel
    stride = -(-hankel.n_rows // _CALIBRATION_ROWS)
    thinning = max(hankel.n_rows // stride // 2**15, 1)
    product = hankel.filter(differences.encoder[:, columns])
    parts = hankel.each_block(
        lambda x: activity(product(x), hankel.span)[::thinning], stride=stride
    )
    sizes = np.sort(np.concatenate(list(parts)))
    return sizes[np.linspace(0, len(sizes) - 1, _QUANTILES).astype(np.intp)]


def level(quantiles: FloatArray, share: float) -> float:
    """Return the activity that is exceeded for `share` of the time."""
    return float(np.interp(1 - share, np.linspace(0, 1, len(quantiles)), quantiles))
