"""The automatic window, rank and forcing: candidates are tried on the record.

Without controls, a record is one of three kinds. A *closed* one is reproduced by one
free run: it is a sum of damped tones, and wants a long window. Any other is *random*
or *nonlinear*, as the errors of its best forecaster tell. With controls, the test is a
free run on the measured inputs.
"""

from dataclasses import replace

import numpy as np

from ..arrays import FloatArray
from ..hankel.matrix import Hankel
from ..hankel.products import FEW_CHANNELS
from ..hankel.svd import HankelSVD
from .candidates import (
    SHORT_EXCERPT,
    Candidate,
    Choice,
    Trials,
    excerpt,
    longest_window,
    pick,
)
from .closed import EXPLAINED, best_run, bridged, may_be_closed
from .controlled import best_plant
from .dynamics import forced_error
from .forecasts import FORECAST_WIDTH, HeldOut, best_forecaster
from .order import chain_length, signal_rank

# Rows on which candidates are tried: eight of the longest window.
EXCERPT = 2**15
# A closed model foresees a record if it misses new rows by at most this much more, in
# mean square, than fitted ones. It alone has the record's modes, so it is then kept
# unless it misses by the second factor more than a forecaster.
_FORESEEN = 1.7
_AS_GOOD = 1.3
# A forced model needs a chain of this many coordinates for the last to come in bursts,
# and a window with some to spare. The first that reproduces the record to a tenth, in
# RMS, will do: in a longer window the bursts come later.
_CHAIN = 5
_SHORTEST_CHAIN = 8
_REPRODUCED = 0.1
_MOST_CHAINS = 3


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
    shortest = n_delays or trials.fewest
    if not noise.any():
        return Choice("closed", Candidate(shortest, 0, "free run", 0.0), [])
    level = segments[0][0] * trials.center
    unit = np.where(noise > 0, noise, np.inf)
    unit[trials.controls] = 1

    def in_noise_units(parts: list[FloatArray]) -> list[FloatArray]:
        budget = max(EXCERPT, 4 * trials.lag * shortest)
        return [(x - level) / unit for x in excerpt(parts, budget)]

    sample = in_noise_units(segments)
    if trials.controls:
        return best_plant(trials, sample, n_delays)
    gapped = gapped and in_noise_units(gapped)
    choose = _by_components if len(noise) > FEW_CHANNELS else _uncontrolled
    choice = choose(trials, sample, n_delays, gapped)
    if choice.filled:
        return replace(choice, filled=[x * noise + level for x in choice.filled])
    return choice


def _by_components(
    trials: Trials,
    segments: list[FloatArray],
    n_delays: int | None,
    gapped: list[FloatArray] | None,
) -> Choice:
    """Choose on the leading principal components, which stand in for many channels."""
    svd = HankelSVD(Hankel(segments, 1, center=trials.center))
    basis = svd.resolved(FEW_CHANNELS).vectors[:FEW_CHANNELS].T
    level = svd.hankel.offset
    choice = _uncontrolled(
        replace(trials, states=list(range(basis.shape[1]))),
        [x @ basis - level @ basis for x in segments],
        n_delays,
        gapped and [x @ basis - level @ basis for x in gapped],
    )
    if not (choice.filled and gapped):
        return choice
    pairs = zip(gapped, choice.filled, strict=True)
    filled = [np.where(np.isnan(x), level + run @ basis.T, x) for x, run in pairs]
    return replace(choice, filled=filled)


def _uncontrolled(
    trials: Trials,
    segments: list[FloatArray],
    n_delays: int | None,
    gapped: list[FloatArray] | None,
) -> Choice:
    """Return a closed model if the record confirms one, and else an open one."""
    if not gapped and not may_be_closed(trials, segments):
        return _open(trials, segments, n_delays)
    run = best_run(trials, segments)
    filled = None
    if gapped:
        run, filled = bridged(trials, run, gapped)
    if run.missed > EXPLAINED:
        return _open(trials, segments, n_delays)
    closed = Choice(
        "closed",
        run.candidate,
        trials.tried,
        filled,
        misses_start=run.misses_start,
        poles=run.poles,
    )
    if run.fades or run.is_exact or not run.candidate.rank:
        return closed

    # A long window can reproduce a steady record that it couldn't have foreseen.
    held_out = HeldOut.of(trials, filled or segments, run.candidate)
    if held_out is None:
        return closed
    fitted = np.mean(np.mean(run.residual**2, axis=0) / held_out.forecasts.variance)
    foreseen = held_out.error <= _FORESEEN * fitted
    if foreseen and not run.missed:
        return closed
    rival = _open(trials, segments, n_delays)
    theirs = held_out.least_error(trials, excerpt(segments, SHORT_EXCERPT))
    as_good = rival.kind == "nonlinear" or held_out.error <= _AS_GOOD * theirs
    ten_times_better = held_out.error <= theirs / 100
    return closed if (foreseen and as_good) or ten_times_better else rival


def _open(trials: Trials, segments: list[FloatArray], n_delays: int | None) -> Choice:
    """Return the best forecaster of a random record, or a nonlinear one's chain."""
    longest = longest_window(trials, segments, 6, FORECAST_WIDTH)
    doubling = [2**k for k in range(longest.bit_length()) if 2**k >= trials.fewest]
    windows = sorted({*doubling, longest})
    budget = max(SHORT_EXCERPT, 4 * trials.lag * (n_delays or longest))
    sample = excerpt(segments, budget)
    best, nonlinear = best_forecaster(trials, sample, windows, n_delays)
    if not nonlinear:
        return Choice("random", best, trials.tried)
    long_enough = [q for q in windows if q >= min(_SHORTEST_CHAIN, longest)]
    chain = _best_chain(trials, sample, [n_delays] if n_delays else long_enough)
    return Choice("nonlinear", chain, trials.tried)


def _best_chain(
    trials: Trials, segments: list[FloatArray], windows: list[int]
) -> Candidate:
    """Return the shortest forced model that reproduces the record from its forcing."""
    chains: list[Candidate] = []
    for window in windows:
        decomposition = trials.decompose(segments, window)
        rank = chain_length(decomposition)
        # A given rank, which sets the fewest delays, has to stand out from the noise.
        holds = signal_rank(decomposition, trials.fewest) == trials.fewest
        if (rank < _CHAIN or not holds) and window < windows[-1]:
            continue
        # The states come in pairs. With every coordinate kept, the forcing would be
        # the record itself.
        size = decomposition.hankel.max_rank
        rank = max(min(rank | 1, size - (size > 4)), 2)
        error = forced_error(decomposition, rank)
        chains.append(Candidate(window, rank, "simulate", error))
        if error <= _REPRODUCED or len(chains) == _MOST_CHAINS:
            break
    trials.tried += chains
    # The errors of undamped states add up as a random walk, and scatter by a factor 2.
    return pick(chains, margin=1.0)
