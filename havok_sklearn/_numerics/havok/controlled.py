"""The plant model that best follows a record from its measured inputs."""

from functools import cache

import numpy as np
from scipy import fft

from ..arrays import FloatArray
from ..hankel.rank import usable_rank
from ..selection import MARGIN, simplest
from .candidates import MOST_RANK, SHORT_EXCERPT, Candidate, Choice, Trials, climb
from .closed import EXPLAINED
from .noise import likelihood_error, structure
from .subspace import InputOutputSVD, is_overdetermined

# The longest delay vector that is proposed: the cost grows with its cube.
_WIDTH = 480
# The first window spans two periods, and has rows enough for twenty modes.
_FIRST_WINDOW = 40
# An error that the last doubling cut to this share would have fallen further.
_STILL_FALLING = 0.8

# What each candidate's run left over, in deviations of the states.
Residuals = dict[Candidate, FloatArray]


def best_plant(
    trials: Trials, segments: list[FloatArray], n_delays: int | None
) -> Choice:
    """Return the lowest rank that runs as well as any, and the window that suits it."""
    affordable = max(_WIDTH // trials.n_channels, 4)
    longest = trials.fewest + sum(
        is_overdetermined(segments, q) and trials.fits(q, segments)
        for q in range(trials.fewest + 1, affordable + 1)
    )
    two_periods = round(2 * _period(max(segments, key=len)[:, trials.states]))
    first = n_delays or min(max(two_periods, _FIRST_WINDOW, trials.fewest), longest)
    found: Residuals = {}
    errors = {first: _try_ranks(trials, segments, first, found)}

    # Halve the window once. Then go on in the better direction, while that helps.
    window = n_delays or max(first // 2, trials.fewest)
    while window not in errors:
        least = min(errors.values())
        errors[window] = _try_ranks(trials, segments, window, found)
        if errors[window] < (1 - MARGIN) * least:
            window = 2 * window if window > first else window // 2
        elif len(errors) == 2 and errors[window] > (1 + MARGIN) * least:
            window = 2 * first
        window = min(max(window, trials.fewest), longest)

    shorter = min((errors[q] for q in errors if q < longest), default=0)
    falling = errors.get(longest, np.inf) < _STILL_FALLING * shorter
    best = _lowest_rank(found)
    trials.tried += found
    return Choice(
        "controlled",
        best,
        trials.tried,
        missed=structure(found[best]),
        cramped=falling and longest < affordable,
    )


def _try_ranks(
    trials: Trials, segments: list[FloatArray], window: int, found: Residuals
) -> float:
    """Add some ranks of one window to `found`, and return their least error."""
    decomposition = trials.decompose(segments, window)
    svd = decomposition.svd
    assert isinstance(svd, InputOutputSVD)
    spread = (np.vstack(segments).std(axis=0) / svd.hankel.scale)[trials.states]
    moving = spread > 0
    n_rows = max(SHORT_EXCERPT // len(spread), SHORT_EXCERPT // 4)
    start = _lowest_rank(found).rank if found else 0

    @cache
    def error(rank: int) -> float:
        residual, n_gains = svd.free_run_residual(rank, n_rows, trials.stable)
        relative = residual[:, moving] / spread[moving]
        # A finely sampled record whitens as well without a model as with one, so the
        # structure that a run leaves counts too, once it is too much to be noise.
        error = likelihood_error(residual, spread, n_gains, rank)
        error *= float(np.sqrt(1 + structure(relative) / EXPLAINED))
        found[Candidate(window, rank, "free run", error)] = relative
        return error

    most = min(usable_rank(svd.spectrum, decomposition.rounding), MOST_RANK)
    rank = climb(svd.spectrum.values, most, error, start)
    # A run that explains too little may stand on a ledge, so look further up once.
    if (
        0 < 2 * rank <= most
        and structure(found[Candidate(window, rank, "free run", error(rank))])
        > EXPLAINED
    ):
        rank = min(rank, climb(svd.spectrum.values, most, error, 2 * rank), key=error)
    return error(rank)


def _lowest_rank(found: Residuals) -> Candidate:
    """Return the likeliest candidate, or a lower rank whose plain error is as good.

    What a real plant has beyond its linear part lets a high rank gain in likelihood,
    and yet run no better.
    """
    tried = list(found)
    ranks = [each.rank for each in tried]
    best = tried[simplest([each.error for each in tried], ranks, MARGIN / 2)]
    lower = [best, *(each for each in tried if each.rank < best.rank)]
    squares = [np.mean(found[each] ** 2, axis=0) + 1e-22 for each in lower]
    plain = np.exp(np.mean(np.log(squares), axis=1) / 2)
    return lower[simplest(plain.tolist(), [each.rank for each in lower])]


def _period(x: FloatArray) -> float:
    """Return the rows in a period of the highest peak of the spectrum."""
    spectra = fft.rfft(x - x.mean(axis=0), 2 * len(x), axis=0)
    peak = int(np.argmax(np.sum(np.abs(spectra) ** 2, axis=1)))
    return 2 * len(x) / max(peak, 1)
