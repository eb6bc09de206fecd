"""The fit: from a start, through ever longer free runs. Counts limit all the work."""

from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from ..arrays import FloatArray
from ..system import FitData
from .network import Network
from .runs import Fitted, cut_runs, fit_runs
from .starts import (
    laguerre_start,
    regress,
    subspace_start,
    with_radial_units,
    with_units,
)
from .system import NetworkSystem

# Each stage has the length of its runs in windows, and its multiples of `ROWS` and
# `_STEPS`. Two stages make a draft. Only controls keep a long run on track.
_DRIVEN = (1, 1, 1), (8, 2, 2), (8, 4, 4), (32, 16, 2)
_AUTONOMOUS = (0.25, 0.5, 0.5), (1, 1, 1), (2, 1, 1), (3, 1, 0.5)
# A motion that keeps this share of itself over a window hardly decays.
_STEADY = 0.9
ROWS = 4000
_STEPS = 20
# The cost of `ROWS` rows, in multiplications. Larger models get fewer rows.
_WORK = 2e9
# Each parameter has a normal prior, of this precision.
_PRECISION = 10
# Noise on a draft's windows, in standard deviations. A clean record never leaves its
# attractor, and so wouldn't show a model the way back to it.
JITTER = 0.01
_RADIAL_JITTER = 0.001
# A step of the fit to runs costs the cube of the parameters. More units than this are
# radial and stay in their places, so that one regression fits them.
FEW_UNITS = 64
_DRAFT_UNITS = 600


def fit_network(
    data: FitData,
    n_delays: int,
    rank: int,
    n_units: int,
    feedthrough: bool,
    seed: int,
    *,
    draft: bool = False,
    n_jobs: int | None = None,
) -> NetworkSystem:
    """Return the system that the best of a few drafts leads to, or just a `draft`."""
    n_outputs, n_windows = len(data.states), data.n_windows(n_delays + 1)
    if rank > min(n_outputs * ((n_delays + 1) // 2), n_windows - 1):
        raise ValueError(
            f"rank={rank} is too high for n_delays={n_delays}. It may be half of a "
            f"window's values of the {n_outputs} state(s), and must be below the "
            f"{n_windows} rows that follow a window in X's {data.n_rows} sample(s). "
            "Lower rank, change n_delays, or give more rows."
        )
    values = np.vstack(data.segments)
    origin = values.mean(axis=0)
    scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
    blank = NetworkSystem(
        data.states, data.controls, (), origin, scale, np.inf, n_delays
    )
    segments = [blank.read(x) for x in data.segments]
    windows = cut_runs(segments, n_delays, 1, ROWS)[0]
    # Without controls, the linear model says little of where the record goes.
    filtered = n_units > 0 and not data.controls
    linear = (
        laguerre_start(windows, rank)
        if filtered
        else subspace_start(windows, n_outputs, rank, feedthrough)
    )
    if n_units > FEW_UNITS:
        noisy = np.random.default_rng(seed).normal(windows, _RADIAL_JITTER)
        v = linear.features(noisy)[:, :-1]
        count = min(n_units, _DRAFT_UNITS) if draft else n_units
        network = with_radial_units(linear, v, windows[:, -1], count)
        return replace(blank, arrays=tuple(network), bound=2 * np.abs(v).max())
    stages = _AUTONOMOUS if filtered else _DRIVEN
    usual = stages[1][0] * n_delays
    integrates = np.abs(linear.poles() - 1).min() * usual < 1
    # Fitted to a handful of runs, the units learn their windows and fail on others.
    # But only a long run shows the drift of a plant that integrates.
    longest = (
        np.inf if integrates else max(data.n_rows / 8, n_delays if n_units else usual)
    )
    allowed = _allowed(linear, n_units, feedthrough or not data.controls)
    # A parameter costs a row its share of the normal equations. On the long runs under
    # controls its sensitivity counts too, as about 2,000 multiplications.
    size = len(allowed.flat())
    n_rows = min(
        ROWS / 2 if draft else ROWS,
        _WORK / size / max(n_outputs * size, 0 if filtered else 2000),
    )

    def fit(network: Network, prior: FloatArray, *, drafting: bool) -> Fitted:
        """Go through the stages of a draft, or through the later ones."""
        free = allowed.shaped(allowed.flat())
        # While the filter is held, a step costs a quarter, and can't spoil v.
        if held := filtered and drafting:
            free.outer[n_outputs:] = free.gain[:] = 0
        for length, share, steps in stages[:2] if drafting else stages[2:]:
            rows, inside = cut_runs(
                segments,
                n_delays,
                int(min(length * n_delays, longest)),
                int(share * n_rows),
            )
            noise = np.random.default_rng(seed).normal(size=rows[:, :n_delays].shape)
            rows[:, :n_delays] += held * JITTER * noise
            fitted = fit_runs(
                network,
                rows,
                inside,
                np.flatnonzero(free.flat()),
                prior,
                _PRECISION / data.n_rows,
                int(steps * _STEPS) if n_units else _STEPS // 3,
            )
            network = fitted.network
        return fitted

    def start(number: int) -> tuple[Fitted, FloatArray]:
        rng = np.random.default_rng([seed, number])
        network = with_units(
            linear, linear.features(windows)[:, :-1], allowed.inner[:-1], rng
        )
        # Small input weights make smooth units, which extrapolate best.
        prior = network._replace(inner=0 * network.inner).flat()
        if filtered:
            features = rng.normal(network.features(windows), JITTER)
            network.outer[:n_outputs] = regress(features, windows[:, -1])
        return fit(network, prior, drafting=True), prior

    # A long record shows the gain of a rare, deep minimum, and a short one doesn't.
    n_starts = 2 if data.n_rows < 4 * ROWS else 6
    drafts = Parallel(None if draft else n_jobs, require="sharedmem")(
        delayed(start)(number)
        for number in range(1 if draft or not n_units else n_starts)
    )
    best, prior = min(drafts, key=lambda each: each[0].cost)
    network = (
        best.network if draft else fit(best.network, prior, drafting=False).network
    )

    # The units are bounded, so a stable linear part keeps a run bounded. If it is not
    # stable, v gets a bound, unless the plant's linear model grows about as fast.
    own, plant = (np.abs(each.poles()).max() ** n_delays for each in (network, linear))
    bound = np.inf
    if n_units and (own > max(plant, 1) / _STEADY if plant > _STEADY else own >= 1):
        bound = 2 * np.abs(network.features(windows)[:, :rank]).max()
    return replace(blank, arrays=tuple(network), bound=bound)


def _allowed(linear: Network, n_units: int, feedthrough: bool) -> Network:
    """Return 1 for each parameter, those of the units too, that may differ from 0."""
    (rank, n_outputs), n_inputs = linear.gain.shape, len(linear.inner)
    inner = np.ones((n_inputs, n_units))
    outer = np.ones((n_outputs + rank, n_inputs + n_units))
    if not feedthrough:
        # Half of the units read the controls, and only the others add to x.
        inner[rank:-1, : n_units // 2] = 0
        outer[
            :n_outputs,
            np.r_[rank : n_inputs - 1, n_inputs + n_units // 2 : n_inputs + n_units],
        ] = 0
    return Network(inner, outer, np.ones(linear.gain.shape))
