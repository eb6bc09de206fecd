"""Rules that tell from the singular values where the signal ends."""

from collections.abc import Callable

import numpy as np

from ..arrays import FloatArray
from .svd import LOOK_AHEAD, OVERVIEW, Spectrum

MAX_RANK = 1000
# A spectrum without an end is cut at this share of its largest value, which single
# precision still resolves, so that the result doesn't depend on how X was stored.
DEPTH = 1e-6
# Singular values that are computed first: six modes, and one more.
FIRST_VALUES = 13
# The drop that marks the end of a noise-free signal.
_GAP = 100
# Coloured noise is about flat over this many values; a signal is not.
_PLATEAU = 12
# Coordinates kept of a record that has a broad spectrum and nothing that stands out.
_BROADBAND = 24

Leading = Callable[[int], Spectrum]


def noise_edge(spectrum: Spectrum) -> float:
    """Return how far white noise lifts one squared singular value above their mean.

    The entries of a Hankel matrix are not independent. Its singular values are those
    of a smoothed periodogram, whose peak grows with the logarithm of their number, so
    the Marchenko–Pastur edge (1 + √β)² is too low. The constants make about one
    record of pure noise in a thousand cross this edge.
    """
    spread = 0.5 * spectrum.aspect * (np.log(max(spectrum.size, 1)) + 7)
    return max((1 + np.sqrt(spread)) ** 2, 1.5)


def exact_rank(spectrum: Spectrum, rounding: float) -> int | None:
    """Return the rank if the values drop off a cliff onto rounding error, else None.

    `rounding` is the largest singular value that rounding the data can make.
    """
    values = spectrum.values
    if not len(values) or values[0] <= rounding:
        return 0
    if values[-1] >= DEPTH * values[0]:
        return None
    shares = np.maximum(values / values[0], 1e-16)
    floor = max(rounding / values[0], 2e-15)
    last, after = shares[:-1], shares[1:]
    level = after <= floor
    level[:-2] |= after[:-2] < _GAP * after[2:]
    drop = (last > floor) & (last > _GAP * after) & (after < DEPTH)
    cliffs = (np.flatnonzero(drop & level) + 1).tolist()
    # The rounding error of a periodic record has tones, and so cliffs, of its own.
    real = [rank for rank in cliffs if shares[rank - 1] > 1e-12]
    return real[-1] if real else next(iter(cliffs), None)


def supported_rank(spectrum: Spectrum, rounding: float) -> int:
    """Return the most coordinates that can hold signal: those above white noise."""
    rank = exact_rank(spectrum, rounding)
    if rank is not None:
        return rank
    above_rounding = int(np.sum(spectrum.values > rounding))
    return min(_count_above(spectrum, _tail_means(spectrum)), above_rounding)


def usable_rank(spectrum: Spectrum, rounding: float) -> int:
    """Return the listed values before a cliff, or else those above `DEPTH`."""
    rank = exact_rank(spectrum, rounding)
    floor = max(DEPTH * spectrum.values[:1].sum(), rounding)
    return int(np.sum(spectrum.values > floor)) if rank is None else rank


def plateau_rank(whole: Spectrum, rounding: float) -> int:
    """Return the rank of clean, noisy and chaotic rows alike, from their values alone.

    A noise-free linear signal ends at a cliff, and a noisy one where the values level
    off. Those of a nonlinear system fall without end, and are cut at `DEPTH`.
    """
    for doublings in range(4):
        spectrum = whole.leading((FIRST_VALUES + LOOK_AHEAD) * 2**doublings)
        values = spectrum.values
        white = supported_rank(spectrum, rounding)
        if exact_rank(spectrum, rounding) is not None:
            return white
        deep = usable_rank(spectrum, rounding)
        in_view = len(values) - _PLATEAU * bool(spectrum.n_unlisted)
        ahead = np.append(values[_PLATEAU:] ** 2, np.zeros(_PLATEAU))[: len(values)]
        floors = np.maximum(_tail_means(spectrum), ahead)
        rank = min(_count_above(spectrum, floors[:in_view]), white)
        if white > deep + 2 and rank >= deep - 1 and doublings > 0:
            return deep
        unseen = 1 - values[:in_view] @ values[:in_view] / spectrum.energy
        enough = doublings > 1 and rank < in_view - _PLATEAU and unseen < 0.01
        if white < in_view or not spectrum.n_unlisted or enough:
            break
    return rank or min(white, _BROADBAND)


def apply_rule(rule: float | str, leading: Leading, median: Callable[[], float]) -> int:
    """Return the rank by "elbow", by "gavish-donoho" or by a share of the energy.

    The last two look at ever more values, until their answer lies among them.
    """
    if rule == "elbow":
        return elbow_rank(leading)
    spectrum = leading(FIRST_VALUES)
    middle = median() if rule == "gavish-donoho" else None
    while True:
        if middle is None:
            too_few = np.cumsum(spectrum.values**2) < float(rule) * spectrum.energy
            rank = int(too_few.sum()) + bool(spectrum.energy)
        else:
            # The hard threshold of Gavish and Donoho (2014).
            factor = np.polyval([0.56, -0.95, 1.82, 1.43], spectrum.aspect)
            rank = int(np.sum(spectrum.values > factor * middle))
        if rank < len(spectrum.values) or not spectrum.n_unlisted or rank > MAX_RANK:
            return min(rank, spectrum.size)
        spectrum = leading(2 * len(spectrum.values) - LOOK_AHEAD)


def elbow_rank(leading: Leading) -> int:
    """Return the values before the one farthest below the chord of their logarithms."""
    values = leading(OVERVIEW - LOOK_AHEAD).values[:OVERVIEW]
    if not values.any():
        return 0
    heights = np.log(np.maximum(values / values[0], 1e-16))
    sag = np.linspace(heights[0], heights[-1], len(heights)) - heights
    return max(int(np.argmax(sag)), 1)


def _tail_means(spectrum: Spectrum) -> FloatArray:
    """Return for each value the mean square of those after it; inf where none tells."""
    squares = spectrum.values**2
    after = np.append(np.cumsum(squares[:0:-1])[::-1], 0.0)
    counts = spectrum.size - 1 - np.arange(len(squares))
    means = (after + spectrum.rest * spectrum.n_unlisted) / np.maximum(counts, 1)
    # The last values of a nearly square matrix sink to zero, whatever it holds.
    sinking = counts <= spectrum.size * (spectrum.aspect - 0.5)
    return np.where((counts == 0) | sinking, np.inf, means)


def _count_above(spectrum: Spectrum, floors: FloatArray) -> int:
    """Return the place of the last value that stands out from its floor."""
    above = spectrum.values[: len(floors)] ** 2 > noise_edge(spectrum) * floors
    return int(np.flatnonzero(above)[-1]) + 1 if above.any() else 0


def rounding_level(
    x: FloatArray, columns: list[int] | slice, peak: float, n_entries: int
) -> float:
    """Return the largest singular value that rounding the data can make.

    Some `columns` of `x` show whether the data went through single precision. `peak` is
    its largest magnitude, offset included, in the units of the matrix.
    """
    sample = x[:: max(len(x) // 64, 1), columns]
    with np.errstate(over="ignore", under="ignore"):
        single = np.array_equal(sample.astype(np.float32), sample)
    epsilon = np.finfo(np.float32 if single else np.float64).eps
    return 0.1 * float(epsilon) * peak * np.sqrt(n_entries)
