"""The sizes that the search tries: linear ones first, and then those with units."""

from typing import Any, NamedTuple

import numpy as np

from .._engine.search import Search

WINDOW = 48
_RANKS = [1, 2, 3, 4, 6, 8, 12, 16]
_UNITS = 8
_RADIAL = 1000
# The errors of a plant's drafts differ by this factor by chance.
_GAIN = 1.15


class Spec(NamedTuple):
    """The arguments of NonlinearHAVOK that set its model. A request may hold "auto"."""

    n_delays: Any
    rank: Any
    n_units: Any
    baseline: Any
    alpha: float
    feedthrough: Any
    random_state: int


def choose(search: Search[Spec], request: Spec, window: int, *, wary: bool) -> Spec:
    """Return the best spec that agrees with `request`, starting from `window`.

    If `wary`, a plain forecaster is kept unless a network surely beats it.
    """

    def given(spec: Spec, **values: Any) -> Spec:
        """Return a spec with `values`, or those of the request where it has them."""
        asked = {k: v for k, v in request._asdict().items() if v != "auto"}
        return spec._replace(**values | {k: asked[k] for k in values if k in asked})

    def walk(spec: Spec, name: str, values: list[Any], patience: int = 1) -> Spec:
        return search.walk([given(spec, **{name: v}) for v in values], patience, cost)

    def cost(spec: Spec) -> float:
        # A larger draft is harder to finish, so twice the size has to bring a gain.
        power = np.log2(_GAIN) if data.controls else 0
        return float(search.error(spec) * search.trials[spec].size ** power)

    def filtered(spec: Spec, window: int, rank: int) -> Spec:
        """Return a spec with a `window`, and as much of a `rank` as that can hold."""
        spec = given(spec, n_delays=window)
        return given(spec, rank=min(rank, len(data.states) * (spec.n_delays // 2)))

    def least(name: str) -> int:
        # A linear model's error is mostly the nonlinearity. A size that doesn't halve
        # it has fitted that by chance, and only makes the fit with units harder.
        limit = 2 * min(map(search.error, search.trials))
        return min(getattr(s, name) for s in search.trials if search.error(s) <= limit)

    data = search.data
    direct = request.feedthrough is not False
    spec = Spec(window, 1, 0, None, 0.0, direct, request.random_state)
    spec = walk(spec, "rank", _RANKS, patience=3)
    # A window that takes up much of the record leaves too few rows to fit.
    most = max(data.n_rows / (4 * data.n_channels), window)
    walk(spec, "n_delays", [window << k for k in range(4) if window << k <= most], 2)
    window, lowest = least("n_delays"), least("rank")
    spec = min((s for s in search.trials if s.n_delays == window), key=cost)
    spec = search.best([spec, given(spec, feedthrough=False)])
    if request.baseline == "auto" and request.rank == "auto":
        windows = None if request.n_delays == "auto" else [window]
        search.try_baselines(
            spec._replace(rank=1, feedthrough=request.feedthrough), windows
        )
    linear = _linear_choice(search, spec, wary=wary)

    # If no step of a control can be held out, nothing shows that a curve holds.
    is_open = request.n_units == "auto"
    if request.n_units == 0 or (is_open and data.controls and search.held_out.is_seen):
        return linear
    if data.controls:
        units = _UNITS if data.n_rows < 2**13 else 3 * _UNITS // 2
        ranks = [r for r in _RANKS if lowest <= r <= max(lowest, 8)]
        spec = walk(given(spec, n_units=units, feedthrough=True), "rank", ranks, 2)
        spec = walk(spec, "n_units", [units, 2 * units, 4 * units])
        spec = search.best([spec, given(spec, feedthrough=False)])
    else:
        # Chaos wants many radial units, and a cycle a few that are fitted to its runs.
        spec = given(spec, n_units=min(_RADIAL, data.n_rows // 3))
        rank = 6 + min(len(data.states), 4)
        for factors in [1.5**k for k in range(8)], [0.5**k for k in range(4)]:
            search.walk(filtered(spec, int(4 * rank * f), 2 * rank) for f in factors)
        spec = search.best([s for s in search.trials if s.n_units] or [spec])
        few = filtered(given(spec, n_units=4 * _UNITS), spec.n_delays, rank)
        spec = search.best([spec, few])
    # Units that a plant doesn't need only harm a run beyond the fitted range.
    rival = min((s for s in search.trials if not s.n_units), key=search.error)
    most = search.error(rival) / (_GAIN if data.controls else 1)
    pays = search.beats(spec, rival, sure=wary) and search.error(spec) < most
    return spec if pays or not is_open else linear


def _linear_choice(search: Search[Spec], model: Spec, *, wary: bool) -> Spec:
    """Return a linear `model`, or the best plain forecaster."""
    plain = search.best([s for s in search.trials if s.baseline] or [model])
    # Noise on the states biases a ridge, which held rows with that noise hardly show.
    if plain.baseline == "ridge" and not wary:
        return plain if _GAIN * search.error(plain) < search.error(model) else model
    return model if search.beats(model, plain, sure=wary) else plain
