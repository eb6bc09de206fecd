"""The windows and ranks that the automatic choices propose, and their record."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..arrays import ComplexArray, FloatArray
from ..selection import simplest
from .decomposition import Decomposition
from .stability import Stable

# The longest delay vector that is proposed; its SVD takes some 50 ms.
WIDTH = 4096
# With many channels or short segments, a window may still be this long.
_SHORT = 8
# More coordinates than this are no small model.
MOST_RANK = 125
# Rows on which short windows are tried, which tell errors apart to 1%.
SHORT_EXCERPT = 2**13


class Candidate(NamedTuple):
    """A model that was tried. Errors of one `test` can be compared."""

    n_delays: int
    rank: int
    test: Literal["free run", "forecast", "simulate"]
    error: float
    grows: bool = False


@dataclass(frozen=True)
class Choice:
    """The candidate that a record confirms, and all that were `tried`.

    `filled` replaces the segments, if a free run has bridged their gaps. With controls,
    `missed` is the share of the variance that the run leaves, noise aside; and the
    window is `cramped` if the error still fell at the longest that the record allows.
    A closed run has `poles`, and `misses_start` if it leaves out what dies at once.
    """

    kind: Literal["closed", "random", "nonlinear", "controlled"]
    candidate: Candidate
    tried: list[Candidate]
    filled: list[FloatArray] | None = None
    missed: float = 0.0
    cramped: bool = False
    misses_start: bool = False
    poles: ComplexArray = field(default_factory=lambda: np.zeros(0, np.complex128))


@dataclass
class Trials:
    """What all candidates for one record share, and those that have been tried.

    A window has at least `fewest` delays, and `fits` tells whether some segments have
    the rows for it. `n_channels` is the record's, which sets the cost of the final fit.
    `margin` is the share by which the error of a free run varies by chance.
    """

    states: list[int]
    controls: list[int]
    lag: int
    center: bool
    fewest: int
    n_channels: int
    fits: Callable[[int, Sequence[FloatArray]], bool]
    stable: Stable
    margin: float
    tried: list[Candidate] = field(default_factory=list)

    def decompose(self, segments: Sequence[FloatArray], n_delays: int) -> Decomposition:
        """Return the decomposition of segments that are in units of their noise."""
        noise = np.zeros(segments[0].shape[1])
        noise[self.states] = 1
        return Decomposition(
            segments,
            n_delays,
            self.lag,
            self.states,
            self.controls,
            center=self.center,
            noise=noise,
        )

    def most(self, decomposition: Decomposition) -> int:
        """Return the highest rank that leaves more equations than unknowns."""
        hankel = decomposition.hankel
        return max(hankel.n_rows - len(hankel.counts) - 1 - len(self.controls), 0)


def pick(candidates: Sequence[Candidate], margin: float) -> Candidate:
    """Return the shortest window, and then the lowest rank, that will do."""
    sizes = [(each.n_delays, each.rank) for each in candidates]
    return candidates[simplest([each.error for each in candidates], sizes, margin)]


def longest_window(
    trials: Trials, segments: Sequence[FloatArray], parts: int = 3, width: int = WIDTH
) -> int:
    """Return the delays in one of `parts` parts of a typical segment, cost allowing.

    Many short segments have the rows for a longer window than any of them alone.
    """
    lengths = np.sort([len(x) for x in segments])[::-1]
    typical = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    spans = np.arange(1, 3 * _SHORT * trials.lag)
    rows = np.maximum(lengths[:, np.newaxis] - spans, 0).sum(axis=0)
    pooled = spans[rows >= np.maximum(2 * parts * spans, lengths.sum() / 8)].max(
        initial=0
    )
    n_delays = max(typical // parts, pooled) // trials.lag
    affordable = max(width // trials.n_channels, _SHORT)
    longer = range(trials.fewest + 1, min(n_delays, affordable) + 1)
    return trials.fewest + bisect_left(
        longer, True, key=lambda q: not trials.fits(q, segments)
    )


def climb(
    values: FloatArray, most: int, error: Callable[[int], float], start: int = 0
) -> int:
    """Return a rank up to `most` of low `error`, which remembers its answers.

    It goes from gap to gap between the singular values, in both directions, for as long
    as that helps. Without a `start`, it sets out from the best of the three widest.
    """
    padded = np.maximum(np.append(values, values[-1:] / 2), 1e-300)
    gaps = np.append(0.0, padded[:most] / padded[1 : most + 1])
    # The last values of noise sink, with gaps that mean nothing. The highest rank
    # comes first, as its moments serve the others.
    meaningful = gaps[: 1 + max(len(values) * 7 // 8, 13)]
    widest = sorted(np.argsort(-meaningful)[:3].tolist(), reverse=True)
    best = start if 0 < start <= most else min([*widest, 0], key=error)
    for direction, patience in (1, 2), (-1, 1):
        rank, misses = best, 0
        while misses < patience:
            near = rank + direction * np.arange(1, 1 + max(2, rank // 6))
            near = near[(near > 0) & (near <= most)]
            if not len(near):
                break
            rank = int(near[np.argmax(gaps[near])])
            misses = 0 if error(rank) < error(best) else misses + 1
            best = min(best, rank, key=error)
    return best


def excerpt(segments: Sequence[FloatArray], budget: int) -> list[FloatArray]:
    """Return the first `budget` rows, but for segments too short to matter."""
    if sum(map(len, segments)) <= budget:
        return list(segments)
    shortest = min(max(map(len, segments)), budget) // 8
    taken = []
    for x in segments:
        if budget > shortest and len(x) >= shortest:
            taken.append(x[:budget])
            budget -= len(x)
    return taken
