"""The model that forecasts best, for a record that no closed model explains."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from ..arrays import FloatArray, IntArray
from ..hankel.matrix import Hankel
from ..hankel.products import window_span
from ..hankel.rank import usable_rank
from ..hankel.svd import HankelSVD
from ..selection import MARGIN
from .candidates import Candidate, Trials, longest_window, pick
from .decomposition import Decomposition
from .noise import memory
from .order import falls_without_end

# Rows from which forecasts start. They tell two errors apart to about 1%.
_ORIGINS = 1500
_HORIZONS = 8
# Nearest states among which to find three from another time.
_NEIGHBOURS = 16
_MOST = 64
# The longest delay vector whose every singular vector comes cheaply.
FORECAST_WIDTH = 256
# A longer window may find a season after a flat stretch, but not after this rise.
_WORSE = 1.1
# The horizons reach this share of the record, which so holds as many separate tests.
_TESTS = 16
# The penalty has taken chance out of the errors, so a finer margin will do.
_MARGIN = MARGIN / 4


class Forecasts:
    """The errors of models from the same rows, 1 to `reach` rows ahead.

    The first origin of a segment has `history` rows up to it.
    """

    def __init__(
        self, segments: Sequence[FloatArray], history: int, reach: int
    ) -> None:
        self.rows = np.vstack(segments)
        self.history = history
        self.horizons = np.unique(np.geomspace(1, reach, _HORIZONS).round().astype(int))
        ends = np.cumsum([len(x) for x in segments])
        spans = zip(ends, segments, strict=True)
        origins = np.concatenate(
            [np.arange(end - len(x) + history - 1, end - reach) for end, x in spans]
        )
        self.origins: IntArray = origins[:: max(len(origins) // _ORIGINS, 1) | 1]
        self.targets = self.rows[self.origins + self.horizons[:, np.newaxis]]
        self.variance = self.rows.var(axis=0) + 1e-300

    def coordinates(self, hankel: Hankel, encoder: FloatArray) -> FloatArray:
        """Return ``[1, v]`` at each origin."""
        v = hankel.filter(encoder)(hankel.normalise(self.rows))
        return np.column_stack(
            [np.ones(len(self.origins)), v[self.origins - hankel.span + 1]]
        )

    def misses(
        self, hankel: Hankel, start: FloatArray, step: FloatArray, output: FloatArray
    ) -> FloatArray:
        """Return the errors in deviations, by horizon, origin and channel."""
        jump = np.vstack([np.eye(1, len(step) + 1), step])
        gains, done = [output], 0
        for horizon in self.horizons:
            gains.append(gains[-1] @ np.linalg.matrix_power(jump, horizon - done))
            done = horizon
        guesses = start[:, : len(jump)] @ np.transpose(gains[1:], (0, 2, 1))
        misses = self.targets - hankel.offset - guesses * hankel.scale
        return np.nan_to_num(misses / np.sqrt(self.variance), nan=1e30).clip(
            -1e30, 1e30
        )

    def at_length(
        self, decomposition: Decomposition, rank: int, *, closed: bool
    ) -> float:
        """Return a model's mean square error over all steps up to the reach."""
        spectrum = decomposition.svd.leading(rank)
        rank = min(rank, len(spectrum.values))
        coordinates = decomposition.coordinates(spectrum, rank, rank)
        hankel = decomposition.hankel
        step = coordinates.differences.step(rank, symmetric=closed)
        start = self.coordinates(hankel, coordinates.encoder)
        misses = self.misses(hankel, start, step, coordinates.output)
        return float(np.average(np.mean(misses**2, axis=(1, 2)), weights=self.horizons))

    def recurs(self, misses: FloatArray) -> bool:
        """Tell whether like states are followed by like errors (Lorenz 1969).

        Then the errors are the work of a nonlinear law, and not of chance. They are
        taken at the horizon where they first matter, 5% of the variance, and predicted
        by those of three analogues. That leaves 4/3 of random errors; half is a law.
        """
        large = np.mean(misses**2, axis=(1, 2)) > 0.05
        if not large.any() or len(self.origins) < 2 * _NEIGHBOURS:
            return False
        place = np.argmax(large)
        errors, horizon = misses[place], self.horizons[place]
        delay = max(min(horizon // 3, self.origins[0] // 3), 1)
        ages = delay * np.arange(4)
        states = self.rows[self.origins[:, np.newaxis] - ages, :4].reshape(
            len(errors), -1
        )
        near = KDTree(states).query(states, _NEIGHBOURS)[1]
        apart = (
            np.abs(self.origins[near] - self.origins[:, np.newaxis])
            > horizon + 4 * delay
        )
        used = apart & (np.cumsum(apart, axis=1) <= 3)
        guesses = np.einsum("tk,tkc->tc", used, errors[near]) / np.maximum(
            used.sum(axis=1, keepdims=True), 1
        )
        return bool(np.sum((errors - guesses) ** 2) < 0.5 * np.sum(errors**2))


class HeldOut(NamedTuple):
    """A closed model's mean square error on the last quarter, which it hasn't seen."""

    forecasts: Forecasts
    error: float

    @classmethod
    def of(
        cls, trials: Trials, segments: list[FloatArray], candidate: Candidate
    ) -> Self | None:
        """Refit `candidate` without the last quarters; None if they are too short."""
        n_delays = max(
            candidate.n_delays * 3 // 4, min(candidate.n_delays, candidate.rank)
        )
        reach = longest_window(trials, segments, 6, FORECAST_WIDTH) * trials.lag
        history = max(window_span(n_delays, trials.lag), reach)
        cuts = [(x, len(x) * 3 // 4) for x in segments]
        seen = [x[:cut] for x, cut in cuts if cut > history + candidate.rank + 1]
        unseen = [
            x[cut - history :] for x, cut in cuts if history <= cut < len(x) - reach
        ]
        if not seen or not unseen:
            return None
        forecasts = Forecasts(unseen, history, reach)
        return cls(
            forecasts,
            forecasts.at_length(
                trials.decompose(seen, n_delays), candidate.rank, closed=True
            ),
        )

    def least_error(self, trials: Trials, segments: list[FloatArray]) -> float:
        """Return the same error of the best forecaster that has been tried."""
        rivals = [
            each
            for each in trials.tried
            if each.test == "forecast"
            and window_span(each.n_delays, trials.lag) <= self.forecasts.history
        ]
        best = min(rivals, key=lambda each: each.error, default=None)
        if best is None:
            return np.inf
        decomposition = trials.decompose(segments, best.n_delays)
        return self.forecasts.at_length(decomposition, best.rank, closed=False)


def best_forecaster(
    trials: Trials,
    segments: list[FloatArray],
    windows: Sequence[int],
    given: int | None,
) -> tuple[Candidate, bool]:
    """Return the simplest good forecaster, and whether the record is nonlinear.

    The error is a geometric mean over horizons, so that the first steps count as much
    as the last. A coordinate raises it by what it gains by chance on its own record.
    The model has the `given` window, if there is one.
    """
    longest = windows[-1]
    enough = 4 * memory(segments, windows, trials.lag)
    windows = sorted({given or windows[0], *(q for q in windows if q < enough)})
    history = window_span(windows[-1], trials.lag)
    count = sum(map(len, segments))
    room = max(max(map(len, segments)) - history, 2) // 2
    reach = min(max(min(count // _TESTS, longest * trials.lag), 4), room)
    forecasts = Forecasts(segments, history, reach)
    smooth = False
    found: dict[Candidate, FloatArray] = {}
    ladder = list(windows)
    refined = bool(given)
    while ladder:
        n_delays = ladder.pop(0)
        decomposition = trials.decompose(segments, n_delays)
        hankel = decomposition.hankel
        assert isinstance(decomposition.svd, HankelSVD)
        spectrum = decomposition.svd.resolved(_MOST)
        rank = min(
            usable_rank(spectrum, decomposition.rounding),
            _MOST,
            trials.most(decomposition),
        )
        if not rank:
            continue
        smooth |= falls_without_end(decomposition)
        spectrum = spectrum.leading(rank)
        start = forecasts.coordinates(
            hankel, decomposition.coordinates(spectrum, rank, rank).encoder
        )
        least = np.inf
        while rank:
            coordinates = decomposition.coordinates(spectrum, rank, rank)
            step = coordinates.differences.step(rank, symmetric=False)
            misses = forecasts.misses(hankel, start, step, coordinates.output)
            squares = np.mean(misses**2, axis=1)[:, forecasts.variance > 1e-299]
            error = float(
                np.exp(
                    np.mean(np.log(squares + 1e-30)) / 2
                    + (rank + 3 * hankel.width) / (2 * count)
                )
            )
            found[Candidate(n_delays, rank, "forecast", error)] = misses
            if error > (1 + MARGIN) * least:
                break
            least = min(least, error)
            rank = rank * 2 // 3
        if (
            not given
            and not refined
            and least > _WORSE * min(each.error for each in found)
        ):
            ladder = []
        if not ladder and not refined:
            # The doubling windows may have stepped over a season and its next row.
            refined = True
            between = pick(list(found), _MARGIN).n_delays * 3 // 4 + 1
            ladder = [between] * (between >= max(trials.fewest, 6))
    trials.tried += found
    nonlinear = smooth or forecasts.recurs(found[pick(list(found), _MARGIN)])
    return pick(
        [each for each in found if given in (None, each.n_delays)], _MARGIN
    ), nonlinear
