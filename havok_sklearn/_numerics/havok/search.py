"""The automatic window, rank and forcing: candidates are tried on the record.

Without controls, a record is one of three kinds. A *closed* one is reproduced by one
free run: it is a sum of damped tones, and wants a long window. Any other is *random*
or *nonlinear*, as the errors of its best forecaster tell. With controls, the test is a
free run on the measured inputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from scipy import fft

from ..arrays import FloatArray
from ..hankel.matrix import Hankel
from ..hankel.products import FEW_CHANNELS
from ..hankel.rank import usable_rank
from ..hankel.svd import HankelSVD
from ..selection import MARGIN, simplest
from . import subspace
from .candidates import (
    MOST_RANK,
    Candidate,
    Trials,
    climb,
    excerpt,
    longest_window,
    pick,
)
from .closed import EXPLAINED, best_run, bridged
from .dynamics import forced_error
from .forecasts import FORECAST_WIDTH, HeldOut, best_forecaster
from .noise import likelihood_error, memory, structure
from .order import chain_length

Kind = Literal["closed", "random", "nonlinear", "controlled"]

# Rows for a first look, for the longest windows, and for all short ones.
_GLANCE = 768
EXCERPT = 2**15
_SHORT_EXCERPT = 2**13
# With controls the cost grows with the cube of the delay vector.
_CONTROLLED_WIDTH = 480
_FIRST_WINDOW = 40
_STILL_FALLING = 0.8
# A forced model needs a chain of this many coordinates for its last to come in bursts,
# and a window in which the record is smooth.
_CHAIN = 5
_SHORTEST_CHAIN = 8
# The RMS by which a forced model may miss its own record.
_REPRODUCED = 0.1
# A closed model is kept if its forecasts miss by at most this much more than another's
# mean square, since it alone has the record's modes.
_AS_GOOD = 1.3
# It foresees a record if it misses new rows by at most this much more than fitted ones.
_FORESEEN = 1.7


@dataclass(frozen=True)
class Choice:
    """The candidate that a record confirms.

    `missed` is the share of the record's power that its free run leaves, noise aside.
    `filled` replaces the segments, if the run has bridged their gaps. It is `cramped`
    if the error still fell steeply at the longest window that the record allows.
    """

    kind: Kind
    candidate: Candidate
    tried: list[Candidate]
    filled: list[FloatArray] | None = None
    missed: float = 0.0
    cramped: bool = False


def search(
    trials: Trials,
    segments: list[FloatArray],
    noise: FloatArray,
    *,
    n_delays: int | None,
    gapped: list[FloatArray] | None,
) -> Choice:
    """Choose a model for `segments`, whose channels have this `noise`.

    `n_delays` is the window, if it is given. `gapped` holds the same rows with NaN in
    the gaps that a free run may bridge.
    """
    if not noise.any():
        return Choice(
            "closed", Candidate(n_delays or trials.fewest, 0, "free run", 0.0), []
        )
    level = segments[0][0] * trials.center
    unit = np.where(noise > 0, noise, np.inf)
    unit[trials.controls] = 1

    def sample(parts: list[FloatArray]) -> list[FloatArray]:
        return [
            (x - level) / unit
            for x in excerpt(
                parts, max(EXCERPT, 4 * trials.lag * (n_delays or trials.fewest))
            )
        ]

    if trials.controls:
        return _controlled(trials, sample(segments), n_delays)
    if len(noise) > FEW_CHANNELS:
        return _uncontrolled(*_principal(trials, sample(segments)), n_delays, None)
    choice = _uncontrolled(
        trials, sample(segments), n_delays, gapped and sample(gapped)
    )
    if choice.filled:
        return replace(choice, filled=[x * noise + level for x in choice.filled])
    return choice


def _principal(
    trials: Trials, segments: list[FloatArray]
) -> tuple[Trials, list[FloatArray]]:
    """Return many channels as their leading principal components."""
    hankel = Hankel(segments, 1, center=trials.center)
    vectors = HankelSVD(hankel).resolved(FEW_CHANNELS).vectors[:FEW_CHANNELS]
    few = replace(trials, states=list(range(len(vectors))))
    return few, [x @ vectors.T for x in segments]


def _uncontrolled(
    trials: Trials,
    segments: list[FloatArray],
    n_delays: int | None,
    gapped: list[FloatArray] | None,
) -> Choice:
    # Thinning keeps tones tones and chaos chaos, aliased or not, and is cheap to try.
    stride = max(map(len, segments)) // _GLANCE
    if stride > 1 and not gapped:
        thinned = [x[::stride] for x in excerpt(segments, stride * 2 * _GLANCE)]
        aside = replace(trials, lag=1, fewest=1, fits=lambda *_: True, tried=[])
        if (
            best_run(aside, thinned, None, [longest_window(aside, thinned)]).missed
            > 2 * EXPLAINED
        ):
            return _open(trials, segments, n_delays)
    run = best_run(trials, segments)
    filled = None
    if gapped:
        run, filled = bridged(trials, run, gapped)
    closed = Choice("closed", run.candidate, trials.tried, filled)
    if run.missed > EXPLAINED:
        return _open(trials, segments, n_delays)
    if run.fades or not run.candidate.rank or run.is_exact:
        return closed

    # A long window can reproduce a record that it couldn't have foreseen.
    held_out = HeldOut.of(trials, filled or segments, run.candidate)
    if held_out is None:
        return closed
    noise = np.mean(np.mean(run.residual**2, axis=0) / held_out.forecasts.variance)
    foreseen = held_out.error <= _FORESEEN * noise
    if foreseen and not run.missed:
        return closed
    rival = _open(trials, segments, n_delays)
    theirs = held_out.least_error(trials, excerpt(segments, _SHORT_EXCERPT))
    as_good = rival.kind == "nonlinear" or held_out.error <= _AS_GOOD * theirs
    far_better = held_out.error <= 0.01 * theirs
    return closed if (foreseen and as_good) or far_better else rival


def _open(trials: Trials, segments: list[FloatArray], n_delays: int | None) -> Choice:
    """Choose for a record that something unmeasured drives."""
    longest = longest_window(trials, segments, 6, FORECAST_WIDTH)
    doubling = [2**k for k in range(longest.bit_length()) if 2**k >= trials.fewest]
    windows = sorted({*doubling, longest})
    sample = excerpt(
        segments, max(_SHORT_EXCERPT, 4 * trials.lag * (n_delays or longest))
    )
    useful = [q for q in windows if q < 4 * memory(sample, windows, trials.lag)]
    best, recurs = best_forecaster(
        trials, sample, sorted({*useful, n_delays or windows[0]}), n_delays, longest
    )
    if not recurs:
        return Choice("random", best, trials.tried)

    chains: list[Candidate] = []
    long_enough = [q for q in windows if q >= min(_SHORTEST_CHAIN, longest)]
    for window in [n_delays] if n_delays else long_enough:
        decomposition = trials.decompose(sample, window)
        rank = chain_length(decomposition)
        if rank < _CHAIN and window not in (n_delays, longest):
            continue
        # The states come in pairs. With every coordinate kept, the forcing would be
        # the record itself.
        size = decomposition.hankel.max_rank
        rank = max(min(rank | 1, size - (size > 4)), 2)
        error = forced_error(decomposition, rank)
        chains.append(Candidate(window, rank, "simulate", error))
        if error <= _REPRODUCED or len(chains) == 3:
            break
    trials.tried += chains
    # The errors of undamped states add up as a random walk, so they scatter widely.
    return Choice("nonlinear", pick(chains, 1.0), trials.tried)


def _controlled(
    trials: Trials, segments: list[FloatArray], n_delays: int | None
) -> Choice:
    """Choose by the free run on the measured inputs, from two periods outward."""
    affordable = max(_CONTROLLED_WIDTH // trials.n_channels, 4)
    longer = range(trials.fewest + 1, affordable + 1)
    longest = trials.fewest + sum(
        subspace.is_overdetermined(segments, q) and trials.fits(q, segments)
        for q in longer
    )
    first = n_delays or min(
        max(round(2 * _period(segments, trials.states)), _FIRST_WINDOW, trials.fewest),
        longest,
    )
    found: dict[Candidate, FloatArray] = {}
    spread = np.vstack(segments)[:, trials.states].std(axis=0)

    def least_error(window: int) -> float:
        decomposition = trials.decompose(segments, window)
        svd = decomposition.svd
        assert isinstance(svd, subspace.InputOutputSVD)
        normalised = spread / decomposition.hankel.scale[trials.states]

        @cache
        def error(rank: int) -> float:
            residual, n_gains = svd.free_run_residual(
                rank, _SHORT_EXCERPT, trials.stable
            )
            error = likelihood_error(residual, normalised, n_gains, rank)
            found[Candidate(window, rank, "free run", error)] = (
                residual[:, spread > 0] / normalised[spread > 0]
            )
            return error

        most = min(usable_rank(svd.spectrum, decomposition.rounding), MOST_RANK)
        return error(climb(svd.spectrum.values, most, error))

    errors = {first: least_error(first)}
    # Halve the window once. Then go on in the better direction, while that helps.
    window = n_delays or max(first // 2, trials.fewest)
    while window not in errors:
        least = min(errors.values())
        errors[window] = least_error(window)
        if errors[window] < (1 - MARGIN) * least:
            window = (
                min(2 * window, longest)
                if window > first
                else max(window // 2, trials.fewest)
            )
        elif len(errors) == 2 and errors[window] > (1 + MARGIN) * least:
            window = min(2 * first, longest)
    others = [error for window, error in errors.items() if window < longest]
    cramped = longest < affordable and errors.get(
        longest, np.inf
    ) < _STILL_FALLING * min(others, default=0)
    trials.tried += found
    # What a real plant has beyond its linear part lets a high rank gain in likelihood,
    # and yet run no better. So a lower rank wins if its plain error is as good.
    tried = list(found)
    sizes = [each.rank for each in tried]
    best = tried[simplest([each.error for each in tried], sizes, MARGIN / 2)]
    lower = [best, *(each for each in tried if each.rank < best.rank)]
    plain = [
        np.exp(np.mean(np.log(np.mean(found[each] ** 2, axis=0) + 1e-22)) / 2)
        for each in lower
    ]
    best = lower[simplest(plain, [each.rank for each in lower])]
    return Choice(
        "controlled", best, trials.tried, missed=structure(found[best]), cramped=cramped
    )


def _period(segments: Sequence[FloatArray], states: list[int]) -> float:
    """Return the rows in a period of the highest peak of the states' spectrum."""
    x = max(segments, key=len)[:, states]
    power = np.sum(
        np.abs(fft.rfft(x - x.mean(axis=0), 2 * len(x), axis=0)) ** 2, axis=1
    )
    return 2 * len(x) / max(int(np.argmax(power)), 1)
