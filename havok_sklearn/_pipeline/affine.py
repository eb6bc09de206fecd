"""The affine map that some steps amount to, found by trying them out."""

from collections.abc import Callable

import numpy as np

from .._numerics.arrays import FloatArray, IntArray
from .._numerics.system import BATCH

# A step this many times the data leaves no rounding in a slope, and reaches any limit
# at which a transformer clips.
_FAR = 2.0**20


def affine_map(
    function: Callable[[FloatArray], FloatArray], rows: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Return the slope and offset of `function`, if it is ``rows @ slope + offset``.

    It is tried at and around `rows`.
    """
    size = np.abs(rows).max(axis=0)
    step = _FAR * np.where(size > 0, size, 1.0)

    def differences(columns: IntArray) -> FloatArray:
        moves = step * (np.arange(len(step)) == columns[:, np.newaxis])
        return function(rows[0] + moves) - function(rows[0] - moves)

    parts = np.array_split(np.arange(len(step)), len(step) ** 2 // BATCH + 1)
    with np.errstate(all="ignore"):
        try:
            slope = np.vstack([differences(part) for part in parts if len(part)])
        except ValueError:  # outside the domain of a step
            return None
        slope /= 2 * step[:, np.newaxis]
        images = function(rows.copy())
        offsets = images - rows @ slope
        rounding = 1e-8 * np.ptp(images, axis=0) + 1e-13 * (size @ np.abs(slope))
        agree = np.isfinite(slope).all() and (np.ptp(offsets, axis=0) <= rounding).all()
    return (slope, offsets.mean(axis=0)) if agree else None
