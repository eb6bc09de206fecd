"""Tables of a forecast's RMS error, and the standard deviation that they give.

Errors may be 0, infinite or NaN, so callers switch off NumPy's floating-point warnings.
"""

from collections.abc import Sequence

import numpy as np

from .arrays import FloatArray, IntArray

# The error of a double integrator under noise grows as step**1.5. A faster rise is
# the start of a curve that flattens, and is not continued.
_STEEPEST = 1.5
# The shares of an error's variance that may follow the motion. Another than 0 has to
# gain this much log-likelihood for each error: twice what chance gives twenty errors.
_FOLLOWING = np.array([0, 0.25, 0.5, 0.8, 0.95, 0.99, 0.999])
_LEAST_GAIN = 0.05
# A twin that does worse than this many times the model has diverged, and says little of
# a model that hasn't.
_WORST = 5


def geometric_grid(last: int, ratio: float) -> IntArray:
    """Return whole numbers from 1 to `last` that grow by about `ratio`, or by 1."""
    count = int(np.ceil(np.log(last) / np.log(ratio))) + 1
    return np.unique(np.rint(np.geomspace(1, last, count)).astype(np.intp))


def rms(errors: FloatArray) -> FloatArray:
    """Return the RMS over the first axis. NaN is left out, and nothing gives NaN."""
    known = ~np.isnan(errors)
    sizes = np.where(known, np.abs(errors), 0.0)
    # Scaled first: the squares of 1e-160 or 1e160 are not floats.
    peak = sizes.max(axis=0, initial=0.0)
    unit = np.where((peak > 0) & (peak < np.inf), peak, 1.0)
    with np.errstate(over="ignore", invalid="ignore"):
        return unit * np.sqrt(np.sum((sizes / unit) ** 2, axis=0) / known.sum(axis=0))


def motion(z: FloatArray, span: int) -> FloatArray:
    """Return the mean square and the variance of the `span` rows up to each row.

    Both are averaged over the columns. An oscillation that passes through 0 has a small
    mean square in a short window, but not a small variance.
    """
    counts = np.minimum(np.arange(1, len(z) + 1), span)[:, np.newaxis]
    sums = np.cumsum([z, z**2], axis=1)
    sums[:, span:] -= sums[:, :-span].copy()
    mean, square = sums / counts
    return np.maximum(np.c_[square.mean(axis=1), (square - mean**2).mean(axis=1)], 0.0)


def size_by_motion(
    errors: FloatArray, levels: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the most likely s and w of ``variance = s² (1 - w + w level)``.

    Noise gives errors of one size. A model's own faults give errors that grow with the
    motion, whose `levels` have a mean of 1, and one for each of the first axis.
    """
    known = ~np.isnan(errors)
    levels = levels.reshape(-1, *[1] * (errors.ndim - 1))
    widths = [widening(share, levels) for share in _FOLLOWING]
    sizes = [rms(errors / each) for each in widths]
    spreads = [np.sum(np.log(each) * known, axis=0) for each in widths]
    costs = np.log(sizes) + spreads / known.sum(axis=0)
    costs[_FOLLOWING > 0] += _LEAST_GAIN
    best = np.argmin(np.nan_to_num(costs), axis=0)
    return np.choose(best, sizes), _FOLLOWING[best]


def widening(share: FloatArray, level: FloatArray) -> FloatArray:
    """Return the factor on an error of which a `share` follows the motion's `level`."""
    return np.sqrt(1 - share + np.where(share > 0, share * level, 0.0))


def optimism(seen: FloatArray, unseen: FloatArray, share: float) -> FloatArray:
    """Return the factor by which errors on new rows exceed those on fitted rows.

    `seen` and `unseen` are errors on the same rows, of a model that was fitted to them
    and of one that was not. What the rows have in common cancels in the ratio, so few
    of them suffice. The excess variance falls as 1 / rows fitted (Akaike's final
    prediction error), so it is multiplied by the second model's `share` of the rows.
    """
    own = rms(seen)
    excess = np.where(own > 0, (rms(unseen) / own) ** 2 - 1, 0.0)
    return np.minimum(np.sqrt(1 + share * np.maximum(excess, 0.0)), _WORST)


def pooled(factors: Sequence[FloatArray], weights: Sequence[float]) -> FloatArray:
    """Return the weighted RMS of the finite `factors`; infinity where there is none."""
    squares = np.ma.masked_invalid(np.square(factors))
    return np.sqrt(np.ma.filled(np.ma.average(squares, 0, weights), np.inf))


def interpolate(grid: IntArray, table: FloatArray, places: IntArray) -> FloatArray:
    """Return the rows of `table` at `places`, as power laws between those of `grid`.

    Places beyond the grid get its last row.
    """
    position = np.interp(np.log(places), np.log(grid), np.arange(len(grid)))
    below = position.astype(np.intp)
    above = np.minimum(below + 1, len(grid) - 1)
    weight = (position - below).reshape(-1, *[1] * (table.ndim - 1))
    between = table[below] ** (1 - weight) * table[above] ** weight
    return np.where(np.isnan(between), np.inf, between)


def std_of_steps(steps: IntArray, table: FloatArray, n_steps: int) -> FloatArray:
    """Return the error at the steps 1 to `n_steps`, from a `table` of it at `steps`.

    Past the table, the error grows by the power law of its last two octaves.
    """
    wanted = np.arange(1, n_steps + 1)
    last = int(steps[-1])
    earlier = interpolate(steps, table, np.array([max(last // 4, 1)]))[0]
    power = np.log(table[-1] / earlier) / np.log(last / max(last // 4, 1))
    power = np.clip(np.nan_to_num(power), 0.0, _STEEPEST)
    growth = np.maximum(wanted / last, 1.0)[:, np.newaxis] ** power
    return interpolate(steps, table, wanted) * growth
