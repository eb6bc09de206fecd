"""From a request to a spec: each "auto" of a ``HAVOKModel`` is settled here."""

from collections.abc import Callable

from .._engine.condition import Condition
from .._engine.search import Search
from .._numerics.havok.closed import bridged
from .._numerics.havok.derivatives import REACH
from .._numerics.havok.order import (
    falls_without_end,
    method_of,
    order_of,
    rank_by_rule,
)
from .._numerics.selection import EXACT
from .._numerics.system import FitData
from .plants import choose_plant
from .proposals import Choice, Proposals
from .spec import HAVOKSpec, check_room
from .uncontrolled import choose_free


def choose(
    request: HAVOKSpec, condition: Condition, new_search: Callable[..., Search]
) -> tuple[HAVOKSpec, Choice | None]:
    """Return the spec, and the search that chose its window or its rank, if any."""
    fewest = check_room(request, condition)
    spec = _with_record(request, condition, fewest)
    data = rows_of(spec._replace(repair=spec.repair and "spikes"), condition)
    choice = None
    if spec.baseline not in ("auto", None):
        spec = spec._replace(n_forcing=0, feedthrough=spec.feedthrough is True)
    elif "auto" not in (spec.n_delays, spec.rank):
        spec = spec._replace(baseline=None)
    elif data.is_constant:
        spec = spec._replace(baseline="mean")
    else:
        propose = choose_plant if data.controls else choose_free
        choice = propose(Proposals(spec, condition, data, fewest, new_search))
        spec = _with_choice(spec, choice, condition)
    spec = spec.settled(repair="spikes", n_delays=fewest, stable="shown")
    return _with_order(spec, data), choice


def rows_of(spec: HAVOKSpec, condition: Condition) -> FitData:
    """Return the rows that a spec is fitted to, with its repairs."""
    if spec.repair == "all" and condition.gapped:
        return bridged(
            spec.scaled(condition.gapped), spec.n_delays, spec.lag, spec.rank
        )
    return condition.without_spikes if spec.repair else condition.data


def _with_record(request: HAVOKSpec, condition: Condition, fewest: int) -> HAVOKSpec:
    """Settle what needs no model. With a given rank, the rows are taken as they are."""
    is_searched = request.rank == "auto"
    by_noise = is_searched and len(condition.states) > 1
    spec = request.settled(weights="noise" if by_noise else None)
    if spec.weights == "noise":
        spec = spec._replace(weights=tuple(condition.noise_weights.tolist()))
    n_delays = request.settled(n_delays=fewest).n_delays
    if not (is_searched and request.fits(condition.without_spikes, n_delays)):
        spec = spec.settled(repair=None)
    if condition.controls:
        spec = spec.settled(method="predictor" if condition.feedback else "subspace")
    return spec.settled(feedthrough=False) if spec.method == "predictor" else spec


def _with_choice(request: HAVOKSpec, choice: Choice, condition: Condition) -> HAVOKSpec:
    """Take from the search what was left to it."""
    best, run = choice.spec, choice.run
    spec = request._replace(baseline=None).settled(n_delays=best.n_delays)
    if request.rank != "auto":
        return spec
    spec = spec.settled(stable=best.stable)._replace(
        method=best.method,
        baseline=best.baseline if best.rank else "mean",
        alpha=best.alpha,
        feedthrough=best.feedthrough,
    )
    if run and run.bridges_gaps and request.repair == request.n_delays == "auto":
        spec = spec._replace(repair="all")
    n_states = best.rank - best.n_forcing
    if run and run.rank and spec.repair != "all":
        matrix = spec.embedded(rows_of(spec, condition))
        if spec.n_delays < run.n_delays:
            # A shorter window was given, in which weak modes may sink into the noise.
            n_states = (
                order_of(matrix, min(n_states, matrix.hankel.max_rank)).n_signal or 1
            )
        # The harmonics of a nonlinear oscillator go on past any rank.
        # An exact run leaves nothing for a forcing term.
        if (
            request.method == "auto"
            and run.error > EXACT
            and falls_without_end(matrix, n_states)
        ):
            spec = spec._replace(method="havok", stable=request.stable)
    n_forcing = spec.settled(n_forcing=int(spec.method == "havok")).n_forcing
    rank = max(best.rank, n_forcing + 1) if best.n_forcing else n_states + n_forcing
    data = condition.without_spikes
    n_equations = data.n_windows(spec.needs(data, spec.n_delays)[0])
    most = min(spec.n_delays * len(data.states), n_equations - 1 - len(data.controls))
    return spec._replace(rank=max(rank if spec.repair == "all" else min(rank, most), 1))


def _with_order(spec: HAVOKSpec, data: FitData) -> HAVOKSpec:
    """Settle a rank's rule, the method and the forcing, by the window's spectrum."""
    if spec.baseline is None and not isinstance(spec.rank, int):
        n_forcing = spec.settled(n_forcing=0).n_forcing
        reach = REACH[spec.derivative]
        rank = rank_by_rule(spec.embedded(data), spec.rank, n_forcing, reach)
        spec = spec._replace(rank=rank, baseline=None if rank else "mean")
    if spec.baseline:
        rank = 1 if spec.baseline == "mean" else spec.n_delays * len(data.states)
        method = spec.method if data.controls else "autoregression"
        return spec._replace(rank=rank, n_forcing=0, method=method)
    if spec.method == "auto":
        spec = spec._replace(method=method_of(spec.embedded(data), spec.rank))
    return spec.settled(n_forcing=int(spec.method == "havok" and spec.rank > 1))
