"""What HAVOK proposes for a record with controls."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._engine.search import Search
from .._numerics.havok.closed import EXPLAINED
from .._numerics.havok.controlled import PlantRun, best_plant
from .._numerics.havok.windows import WindowLimits
from .proposals import Choice, Proposals
from .spec import HAVOKSpec

# The longest delay vector that is proposed: the cost grows with its cube.
_PLANT_WIDTH = 480
# A model that holds on new rows gives way to the floor at this many times its error.
_FAR_WORSE = 1.3
# The lags of the ARX models that predictor-based identification reduces.
_PREDICTOR_WINDOWS = (2, 4, 8, 16, 32)


def choose_plant(proposals: Proposals) -> Choice:
    """Return the best model of a record with controls."""
    data, given = proposals.data.excerpt(proposals.budget), proposals.given
    fewest = given or proposals.limits.fewest
    search = proposals.new_search(
        proposals.data, history=given or _PREDICTOR_WINDOWS[-1]
    )
    if proposals.plain.is_arx:
        windows = [given] if given else [max(q, fewest) for q in _PREDICTOR_WINDOWS]
        proposals.try_baselines(search)
        # Controls that follow from the states leave some coefficients open. One step
        # doesn't show how large they get, and only a ridge keeps them small.
        if proposals.condition.control_test.identified.any() or not search.trials:
            search.walk(_predictor(proposals, search, q) for q in windows)
        return Choice(search.best(), search)

    def spec_of(run: PlantRun) -> HAVOKSpec:
        return proposals.plain._replace(n_delays=run.n_delays, rank=run.rank)

    # Noise averages out only with rows to spare.
    limits = replace(proposals.limits, fits=partial(proposals.plain.fits, spare=1.5))
    affordable = max(_PLANT_WIDTH // data.n_channels, 4)
    longest = given or limits.up_to(data, affordable)
    run, falls = best_plant(
        proposals.plain.scaled(data),
        fewest,
        longest,
        lambda run: search.note(spec_of(run), "free run", run.error),
    )
    spec, missed = spec_of(run), run.missed
    proposals.try_baselines(search)
    if search.trials and search.held_out.folds:
        spec = _against_floor(search, limits, spec, run, proposals.condition.has_gaps)
    if spec.baseline:
        missed = min(missed, search.trials[spec].error_at_length ** 2)
    return Choice(
        spec, search, missed=missed, is_cramped=falls and longest < affordable
    )


def _against_floor(
    search: Search[HAVOKSpec],
    limits: WindowLimits,
    spec: HAVOKSpec,
    run: PlantRun,
    has_gaps: bool,
) -> HAVOKSpec:
    """Return the likeliest subspace model, unless the held rows speak against it."""
    floor, rows = min(search.trials, key=search.error), search.held_out.folds[0].fitted
    # The fold has fewer rows, and so perhaps a shorter window.
    n_delays = limits.up_to(rows, spec.n_delays)
    if not limits.fits(rows, n_delays):
        return floor
    rank = min(spec.rank, n_delays * len(rows.states))
    twin = spec._replace(n_delays=n_delays, rank=rank)
    search.error(twin)
    unseen = search.trials[twin].error_at_length ** 2 - np.mean(run.residual**2)
    if rank and (unseen <= 2 * EXPLAINED or has_gaps or search.held_out.is_seen):
        # Only the subspace model has the plant's modes, so the floor has to do far
        # better. It does a little better whenever the twin is short of rows.
        is_far = search.error(twin) > _FAR_WORSE * search.error(floor)
        return floor if is_far and search.beats(floor, twin, sure=True) else spec
    # The model has fitted its own rows' drift, so its likelihood proves nothing.
    ranks = sorted({rank * k // 4 for k in range(1, 5)} - {0} or {0})
    return search.best([floor, *(twin._replace(rank=each) for each in ranks)])


def _predictor(
    proposals: Proposals, search: Search[HAVOKSpec], n_delays: int
) -> HAVOKSpec:
    """Return the best predictor-based model of one window, from rank 1 up."""
    ranks = range(1, n_delays * len(proposals.data.states) + 1)
    specs = (proposals.plain._replace(n_delays=n_delays, rank=rank) for rank in ranks)
    return search.walk(specs, patience=3)
