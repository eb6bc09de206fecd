"""What HAVOK proposes for a record without controls.

It is one of three kinds. A *closed* one is a sum of damped tones, which one free run
reproduces. A *nonlinear* one gets a forced model, and a *random* one its best
forecaster.
"""

import numpy as np

from .._engine.heldout import SHORT
from .._engine.search import Search
from .._numerics.hankel.products import window_span
from .._numerics.hankel.rank import usable_rank
from .._numerics.hankel.svd import HankelSVD
from .._numerics.havok.closed import ToneFinder
from .._numerics.havok.order import (
    chain_length,
    falls_without_end,
    is_nonlinear,
    method_of,
    order_of,
)
from .._numerics.havok.runs import Run
from .._numerics.havok.windows import MOST_RANK
from .._numerics.selection import simplest
from .proposals import Choice, Proposals
from .spec import HAVOKSpec
from .steps import Steps

# Rows on which short windows are tried, which tell errors apart to 1%.
_SHORT_EXCERPT = 2**13
# The longest delay vector whose every singular vector comes cheaply.
_FORECAST_WIDTH = 256
# A closed model foresees a record if new rows cost it at most this factor in error.
_FORESEEN = 1.3
# A forced model needs a chain of this many coordinates for the last to come in bursts,
# and a window with some to spare. The first that reproduces the record to a tenth, in
# RMS, will do: in a longer window the bursts come later.
_CHAIN = 5
_SHORTEST_CHAIN = 8
_REPRODUCED = 0.1
_MOST_CHAINS = 3


def choose_free(proposals: Proposals) -> Choice:
    """Return the simplest spec that the record confirms."""
    data, request = proposals.data.excerpt(proposals.budget), proposals.request
    longest = proposals.given or proposals.limits.longest(data, 6, _FORECAST_WIDTH)
    finder = ToneFinder(proposals.limits, request.center)
    run = None
    if request.method in ("auto", "dmd"):
        gapped = proposals.condition.gapped if request.repair else None
        run = finder.find(
            data,
            gapped and proposals.in_units(gapped).excerpt(proposals.budget),
            always=request.method == "dmd",
        )
    history = window_span(max(longest, run.n_delays if run else 1), request.lag)
    search = proposals.new_search(
        data.with_segments(run.filled())
        if run and run.rank and run.bridges_gaps
        else proposals.data,
        history=history,
        n_rows=_SHORT_EXCERPT,
    )
    for each in finder.tried:
        search.note(_closed(proposals, each), "free run", each.error)
    # An exact run needs no other proof, and a ring-down's last rows give none.
    if run and (
        request.method == "dmd"
        or run.is_exact
        or (run.rank and run.fades and data.n_rows * data.n_channels > SHORT)
    ):
        return Choice(_closed(proposals, run), search, run)
    return _open(proposals, search, longest, run if run and run.rank else None)


def _closed(proposals: Proposals, run: Run) -> HAVOKSpec:
    return proposals.plain._replace(
        n_delays=run.n_delays, rank=run.rank, method="dmd", stable=not run.grows
    )


def _open(
    proposals: Proposals, search: Search[HAVOKSpec], longest: int, run: Run | None
) -> Choice:
    """Return the best forecaster, the closed `run` or a forced chain."""
    doubling = [] if proposals.given else [2**k for k in range(longest.bit_length())]
    windows = [q for q in sorted({*doubling, longest}) if q >= proposals.limits.fewest]
    method = proposals.request.method
    smooth = (
        method != "autoregression"
        and proposals.data.n_rows > SHORT
        and any(
            falls_without_end(proposals.plain.embedded(search.data, q))
            for q in windows
            if q <= 4 * _SHORTEST_CHAIN or proposals.given
        )
    )
    if method == "havok" or (smooth and not run):
        return Choice(_chain(proposals, search, windows), search)

    search.walk((_forecaster(proposals, search, q) for q in windows), patience=3)
    proposals.try_baselines(search)
    best = search.best()
    if run and _holds(proposals, search, run, best):
        return Choice(_closed(proposals, run), search, run)
    if run and run.bridges_gaps:
        # Only a closed model may fill gaps, so the others start again without it.
        anew = proposals.new_search(
            proposals.data, history=longest, n_rows=_SHORT_EXCERPT
        )
        return _open(proposals, anew, longest, None)
    rivals = [
        spec
        for spec in search.trials
        if spec.method == "autoregression" and not spec.baseline
    ]
    rival = search.best(rivals)
    if (
        method == "auto"
        and search.error(rival) < np.inf
        and proposals.data.n_rows > SHORT
    ):
        matrix = proposals.plain.embedded(search.data, rival.n_delays)
        if smooth or (
            method_of(matrix, rival.rank) == "havok"
            and is_nonlinear(matrix, rival.rank)
        ):
            return Choice(_chain(proposals, search, windows), search)
    return Choice(best, search)


def _holds(
    proposals: Proposals, search: Search[HAVOKSpec], run: Run, rival: HAVOKSpec
) -> bool:
    """Tell whether a closed model foresees the record about as well as its rival.

    It alone has the record's modes, so it is judged at length, where they matter.
    """
    closed = _closed(proposals, run)
    if search.beats(closed, rival):
        return True
    if proposals.data.n_rows <= SHORT:
        # Few rows give a closed run no standing against a plain forecaster.
        return bool(search.trials[rival].size) and not search.beats(rival, closed)
    left = np.sqrt(np.mean(run.residual**2, axis=0))
    spread = search.held_out.spread
    fitted = np.exp(np.mean(np.log(left[spread > 0] / spread[spread > 0])))
    ours, theirs = (search.trials[each].error_at_length for each in (closed, rival))
    return bool(
        ours <= _FORESEEN * fitted
        and (not run.missed or ours**2 <= _FORESEEN * theirs**2)
    )


def _forecaster(
    proposals: Proposals, search: Search[HAVOKSpec], n_delays: int
) -> HAVOKSpec:
    """Return the best autoregression of one window, from its full rank down."""
    matrix = proposals.plain.embedded(search.data, n_delays)
    assert isinstance(matrix.svd, HankelSVD)
    spectrum = matrix.svd.resolved(MOST_RANK // 2)
    ranks = [max(min(usable_rank(spectrum, matrix.rounding), MOST_RANK // 2), 1)]
    while ranks[-1] > 1:
        ranks.append(ranks[-1] * 2 // 3)
    spec = proposals.plain._replace(
        n_delays=n_delays,
        method="autoregression",
        stable=proposals.request.settled(stable=True).stable,
    )
    return search.walk((spec._replace(rank=rank) for rank in ranks), patience=1)


def _chain(
    proposals: Proposals, search: Search[HAVOKSpec], windows: list[int]
) -> HAVOKSpec:
    """Return the shortest forced model that reproduces the record."""
    data, fewest = search.data, proposals.limits.fewest
    longest = max(data.segments, key=len)
    errors: dict[HAVOKSpec, float] = {}
    for n_delays in [q for q in windows if q >= min(_SHORTEST_CHAIN, windows[-1])]:
        matrix = proposals.plain.embedded(data, n_delays)
        rank = chain_length(matrix)
        # A given rank, which sets the fewest delays, has to clear the noise.
        holds = order_of(matrix, fewest).n_signal == fewest
        if (rank < _CHAIN or not holds) and n_delays < windows[-1]:
            continue
        # The states come in pairs. With every coordinate kept, the forcing would be
        # the record itself.
        size = matrix.hankel.max_rank
        rank = max(min(rank | 1, size - (size > 4)), 2)
        spec = proposals.plain._replace(
            n_delays=n_delays, rank=rank, n_forcing=1, method="havok"
        )
        with np.errstate(over="ignore", invalid="ignore"):
            misses = Steps(data, spec).system.simulate(longest) - longest
            errors[spec] = float(
                np.sqrt(np.mean(misses**2) / longest.var(axis=0).mean())
            )
        search.note(spec, "simulate", errors[spec])
        if errors[spec] <= _REPRODUCED or len(errors) == _MOST_CHAINS:
            break
    # The errors of undamped states add up as a random walk, so they scatter widely.
    return list(errors)[simplest(list(errors.values()), range(len(errors)), 1.0)]
