"""The closed model that best reproduces a record in one free run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import ComplexArray, FloatArray
from ..hankel.rank import usable_rank
from ..hankel.svd import Spectrum
from ..selection import MARGIN, simplest
from ..statespace import square_part
from .candidates import MOST_RANK, Trials, climb, excerpt, longest_window
from .decomposition import Decomposition
from .order import Order
from .runs import FreeRuns, Run

# A run explains a record if it leaves less structure than this share of its power.
EXPLAINED = 0.04
# With this much left, no shorter window will mend a transient.
_HOPELESS = 0.25
# Each window is this many times shorter than the last. The error has a flat minimum.
_SHRINK = 3
# Each filling of the gaps cuts their error by about their share of the rows.
_MOST_FILLINGS = 6
# Rows of a first look. A third of them is a window whose whole SVD comes cheaply.
_GLANCE = 768
# Eigenvalues within this share of each other stand for one mode.
_SAME = 0.05


def may_be_closed(trials: Trials, segments: list[FloatArray]) -> bool:
    """Tell from a thinned record whether a search for a closed model is worthwhile.

    Thinning keeps tones tones and chaos chaos, aliased or not.
    """
    stride = max(map(len, segments)) // _GLANCE
    if stride < 2:
        return True
    n_rows = max(_GLANCE // len(trials.states), _GLANCE // 4)
    thinned = [x[::stride] for x in excerpt(segments, stride * n_rows)]
    aside = replace(trials, lag=1, fewest=1, fits=lambda *_: True, tried=[])
    run = best_run(aside, thinned, windows=[longest_window(aside, thinned)])
    return run.missed <= 2 * EXPLAINED


def best_run(
    trials: Trials,
    segments: list[FloatArray],
    runs: FreeRuns | None = None,
    windows: Sequence[int] | None = None,
) -> Run:
    """Return the best run of the models of `segments`, over windows and ranks.

    Without `windows`, they shrink from a third of the record, where the eigenvalues
    of steady tones reach the Cramér–Rao bound, for as long as that helps.
    """
    runs = runs or FreeRuns(segments, center=trials.center)
    ladder = list(windows or _shrinking(trials, longest_window(trials, segments)))
    empty = runs.run(np.zeros(0, dtype=np.complex128), ladder[-1], grows=False)
    trials.tried.append(empty.candidate)
    found = [empty]
    most = MOST_RANK
    while ladder:
        n_delays = ladder.pop(0)
        this = _best_rank(
            trials, trials.decompose(segments, n_delays), runs, empty, most
        )
        rank = this.candidate.rank
        # A window that outlasts a ring-down ends in silence, and so predicts nothing.
        if ladder and rank and n_delays > max(this.lifetime // 2, 16):
            ladder = _shrinking(trials, min(max(this.lifetime // 3, 16), ladder[0]))
            continue
        least = min(each.candidate.error for each in found)
        found.append(this)
        hopeless = rank and this.missed > (_HOPELESS if this.fades else EXPLAINED)
        if hopeless or this.candidate.error > (1 + MARGIN) * least:
            break
        most = min(most, max(2 * rank, 13))
    # Of equal runs, the longer window averages more noise out of a forecast's start.
    sizes = [
        (run.candidate.rank, run.candidate.n_delays * (1 if run.is_exact else -1))
        for run in found
    ]
    return found[simplest([run.candidate.error for run in found], sizes, trials.margin)]


def bridged(
    trials: Trials, run: Run, gapped: list[FloatArray]
) -> tuple[Run, list[FloatArray] | None]:
    """Return a run across the gaps and the record that it fills, if that beats `run`.

    Scattered gaps leave only short windows. So the run fills them, the filled record
    gives a better model, and so on, always judged on the measured rows alone.
    """
    runs = FreeRuns(gapped, center=trials.center)
    across = runs.run(run.poles, run.candidate.n_delays, grows=run.candidate.grows)
    filled = None
    windows = None
    for number in range(_MOST_FILLINGS):
        pieces = across.filled()
        before = across.candidate.error
        across = best_run(trials, pieces, runs, windows)
        if across.candidate.error < (1 - trials.margin) * run.candidate.error:
            run = across
            filled = pieces
        if across.candidate.error > (1 - MARGIN) * before or across.missed > _HOPELESS:
            break
        windows = [across.candidate.n_delays] if number else None
    return run, filled


def lost_poles(
    poles: ComplexArray, decomposition: Decomposition, order: Order
) -> ComplexArray:
    """Return the logarithms of the ringing `poles` that another model lacks."""
    wanted = np.log(poles[poles.imag > 0])
    if not len(wanted):
        return wanted
    found = _poles(decomposition, order.spectrum, order.n_signal)
    apart = np.abs(np.subtract.outer(wanted, np.log(found[found != 0])))
    # The record itself tells no two poles apart that drift by less than a radian.
    allowed = np.maximum(_SAME * np.abs(wanted), 1 / decomposition.hankel.n_rows)
    return wanted[apart.min(axis=1, initial=np.inf) > allowed]


def _shrinking(trials: Trials, longest: int) -> list[int]:
    windows = [longest]
    while windows[-1] // _SHRINK >= max(trials.fewest, 4):
        windows.append(windows[-1] // _SHRINK)
    return windows


def _best_rank(
    trials: Trials, decomposition: Decomposition, runs: FreeRuns, empty: Run, most: int
) -> Run:
    """Return the best run of one window, with more singular values while they help."""
    found = {0: empty}
    most = min(most, trials.most(decomposition))

    def error(rank: int) -> float:
        if rank not in found:
            decomposition.widest = min(usable, max(2 * rank, 13))
            poles = _poles(decomposition, spectrum, rank)
            may_grow = trials.stable is not True and (np.abs(poles) > 1).any()
            tried = [
                runs.run(poles, decomposition.hankel.n_delays, grows=grows)
                for grows in [False, True][: 1 + may_grow]
            ]
            found[rank] = min(tried, key=lambda each: each.candidate.error)
            trials.tried.append(found[rank].candidate)
        return found[rank].candidate.error

    count = 13
    while True:
        spectrum = decomposition.svd.leading(count)
        values = spectrum.values
        # The last few values show whether a gap follows, unless they are all there is.
        count = len(values) - 3 * bool(spectrum.n_unlisted)
        usable = min(usable_rank(spectrum, decomposition.rounding), count, most)
        best = found[climb(values, usable, error)]
        if usable < count or not spectrum.n_unlisted or count >= most:
            return best
        if best.missed > _HOPELESS:
            # Tones of like size mix in the singular vectors until all of them are in.
            wants_more = values[-1] > 0.3 * values[0]
        else:
            wants_more = best.candidate.rank > (
                count // 2 if best.missed > EXPLAINED else count - 4
            )
        if not wants_more:
            return best
        count = 2 * len(values) - 3


def _poles(decomposition: Decomposition, spectrum: Spectrum, rank: int) -> ComplexArray:
    differences = decomposition.coordinates(spectrum, rank, rank).differences
    step = differences.step(rank, symmetric=True)
    return np.linalg.eigvals(square_part(step)).astype(np.complex128)
