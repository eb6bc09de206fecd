"""The subspace model that best follows a record from its measured inputs.

The order of a plant shows in the likelihood of a free run through all rows, which weak
modes can pay for. Held rows alone are too few for that.
"""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import FloatArray
from ..hankel.rank import usable_rank
from ..selection import MARGIN, simplest
from .closed import EXPLAINED
from .decomposition import ScaledRecord
from .residuals import likelihood_error, periodogram, structure
from .subspace import InputOutputSVD
from .windows import MOST_RANK, climb

# The first window spans two periods, and has rows enough for twenty modes.
_FIRST_WINDOW = 40
# An error that the last doubling cut to this share would have fallen further.
_STILL_FALLING = 0.8
# Values of a run, which tell errors apart to 1%.
_VALUES = 2**13


class PlantRun:
    """A candidate's `error`, and its `residual` in units of the states' `spread`.

    `missed` is the mean square of the structure in that residual.
    """

    def __init__(self, svd: InputOutputSVD, rank: int, spread: FloatArray) -> None:
        self.n_delays, self.rank = svd.hankel.n_delays, rank
        residual, n_gains = svd.free_run_residual(rank, _VALUES // min(len(spread), 4))
        self.residual = residual[:, spread > 0] / spread[spread > 0]
        self.missed = structure(self.residual)
        # A finely sampled record whitens as well without a model as with one, so the
        # structure that a run leaves counts too, once it is too much to be noise.
        penalty = math.sqrt(1 + self.missed / EXPLAINED)
        self.error = likelihood_error(residual, spread, n_gains, rank) * penalty


def best_plant(
    record: ScaledRecord, fewest: int, longest: int, tell: Callable[[PlantRun], None]
) -> tuple[PlantRun, bool]:
    """Return the lowest rank that runs as well as any, with the window that suits it.

    The flag says whether the error still fell steeply at the `longest` window. Each
    candidate is passed to `tell`.
    """
    data = record.data
    two_periods = round(2 * _period(max(data.segments, key=len)[:, data.states]))
    first = min(max(two_periods, _FIRST_WINDOW, fewest), longest)
    found: list[PlantRun] = []
    errors = {first: _try_ranks(record, first, found, tell)}

    # Halve the window once. Then go on in the better direction, while that helps.
    window = max(first // 2, fewest)
    while window not in errors:
        least = min(errors.values())
        errors[window] = _try_ranks(record, window, found, tell)
        if errors[window] < (1 - MARGIN) * least:
            window = 2 * window if window > first else window // 2
        elif len(errors) == 2 and errors[window] > (1 + MARGIN) * least:
            window = 2 * first
        window = min(max(window, fewest), longest)

    shorter = min((errors[q] for q in errors if q < longest), default=0)
    return _lowest_rank(found), errors.get(longest, np.inf) < _STILL_FALLING * shorter


def _try_ranks(
    record: ScaledRecord,
    window: int,
    found: list[PlantRun],
    tell: Callable[[PlantRun], None],
) -> float:
    """Add some ranks of one window to `found`, and return their least error."""
    data, matrix = record.data, record.embedded(window, 1)
    svd = matrix.svd
    assert isinstance(svd, InputOutputSVD)
    spread = (np.vstack(data.segments).std(axis=0) / svd.hankel.scale)[data.states]
    start = _lowest_rank(found).rank if found else 0
    runs: dict[int, PlantRun] = {}

    def error(rank: int) -> float:
        if rank not in runs:
            runs[rank] = PlantRun(svd, rank, spread)
            found.append(runs[rank])
            tell(runs[rank])
        return runs[rank].error

    most = min(usable_rank(svd.spectrum, matrix.rounding), MOST_RANK)
    rank = climb(svd.spectrum.values, most, error, start)
    # A run that explains too little may be at a local minimum, so look further up once.
    if 0 < 2 * rank <= most and runs[rank].missed > EXPLAINED:
        rank = min(rank, climb(svd.spectrum.values, most, error, 2 * rank), key=error)
    return error(rank)


def _lowest_rank(tried: list[PlantRun]) -> PlantRun:
    """Return the likeliest candidate, or a lower rank whose plain error is as good.

    What a real plant has beyond its linear part lets a high rank gain in likelihood,
    and yet run no better.
    """
    ranks = [each.rank for each in tried]
    best = tried[simplest([each.error for each in tried], ranks, MARGIN / 2)]
    lower = [best, *(each for each in tried if each.rank < best.rank)]
    squares = [np.mean(each.residual**2, axis=0) + 1e-22 for each in lower]
    plain = np.exp(np.mean(np.log(squares), axis=1) / 2)
    return lower[simplest(plain.tolist(), [each.rank for each in lower])]


def _period(x: FloatArray) -> float:
    """Return the rows in a period of the highest peak of the spectrum."""
    peak = int(np.argmax(periodogram(x - x.mean(axis=0), 2 * len(x))))
    return 2 * len(x) / max(peak, 1)
