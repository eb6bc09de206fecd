"""From the pairs of a stream to its models, as `rollout` holds them.

Since the newest sample comes first in a pair, a leading block of the factor is the fit
to a shorter history.

A workspace keeps the factors of `window`'s levels from one solution to the next. Each
depends only on the pairs and their count, so it changes no bit whether it was kept.
A large model's ridge is added at the level of `period` samples, and the levels below
inherit it. That spreads its O(d³) over a number of samples that grows with d.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import FloatArray, IntArray
from .compiling import entry, inlined, kernel
from .lanes import LANES, aligned, axpy, load, store, whole_lanes
from .ridge import (
    LARGEST,
    ON_GROWTH,
    ON_RUNS,
    RUN,
    UNCHECKED,
    choose_penalties,
    error_growth,
    is_better_without,
    run_errors,
)
from .singular import solve_singular
from .sizes import (
    APART,
    DEPENDENT,
    FLOOR,
    LEAST,
    N_SIZES,
    PENALTY,
    SCALE,
    SPREAD,
    find_dependent,
    measure,
)
from .stream import AUTO, ENDLESS, FOLDED, MATCHES, PAIRS, Fields, Stream, total_weight
from .triangular import GROUP, SPARE, back_substitute, clear, fold
from .window import Span, extend

# A ridge is out of date once the pairs since have grown a pivot by this factor.
_OUTDATED = 2.0
# Floats that fit a processor's first cache, of 32 kB.
_CACHED = 4096
# Against growth, a penalty is raised by this factor at a time, in as many steps.
_RAISE, _N_RAISES = 100.0, 5


class Work(NamedTuple):
    """The arrays that solving and forecasting write to."""

    # A factor for each level, the longest first. The last is that of the solution.
    factors: FloatArray
    keys: IntArray  # the span that each was made for, and its anchored targets
    ridged: FloatArray  # the factor of the period with its ridge
    sizes: FloatArray  # the tables of the solution and of the period
    rows: FloatArray
    errors: FloatArray  # of runs without and with the ridge
    deviations: FloatArray  # the standard deviation of each target
    model: FloatArray
    path: FloatArray
    steps: FloatArray


def workspace(stream: Stream, n_steps: int = 1) -> Work:
    """Return the arrays for solving, and for forecasts of up to `n_steps`."""
    shape = stream.summary.shape
    n_levels = (stream.block // GROUP).bit_length() + 1
    path, steps = run_arrays(stream, max(n_steps, RUN))
    return Work(
        factors=aligned(n_levels, *shape),
        keys=np.full((n_levels, 3), -1, dtype=np.int64),
        ridged=aligned(shape[0] * (stream.period > 1), shape[1]),
        sizes=np.zeros((2, N_SIZES, shape[1])),
        rows=aligned(_scratch_rows(stream) + SPARE, shape[1]),
        errors=np.zeros((2, stream.n_states)),
        deviations=np.zeros(stream.n_y or stream.n_states),
        model=empty_models(stream, 1),
        path=path,
        steps=steps,
    )


def _scratch_rows(stream: Stream) -> int:
    """Return how many rows are folded at once: all penalties, if the cache has room."""
    count = min(stream.width + GROUP - 1, _CACHED // stream.width)
    return max(count - count % GROUP, GROUP)


def run_arrays(stream: Stream, n_steps: int) -> tuple[FloatArray, FloatArray]:
    """Return a path for `n_steps`, and an array for their padded targets."""
    path = np.zeros((n_steps + stream.n_delays, stream.n_channels))
    return path, np.zeros((n_steps, whole_lanes(stream.n_y or stream.n_states)))


def empty_models(stream: Stream, n_orders: int) -> FloatArray:
    """Return an array for the models of the `n_orders` longest histories."""
    return np.zeros(
        (n_orders, stream.first, whole_lanes(stream.n_y or stream.n_states))
    )


def solve(stream: Stream, work: Work, n_orders: int = 1) -> FloatArray:
    """Return the models of the `n_orders` longest histories; one is `work`'s own."""
    models = work.model if n_orders == 1 else empty_models(stream, n_orders)
    if not solve_regular(tuple(stream), tuple(work), models):
        solve_singular(stream, work.factors[-1], work.sizes[0], models)
    return models


def plain_factor(stream: Stream) -> FloatArray:
    """Return the factor of the window, without a prior or penalties."""
    plain = stream._replace(alpha=0.0, period=1, prior=stream.prior[:0])
    work = workspace(plain)
    solve_regular(tuple(plain), tuple(work), work.model)
    return np.triu(work.factors[-1, :-1, : stream.width])


@entry
def solve_regular(fields: Fields, arrays: Fields, models: FloatArray) -> bool:
    """Fill `models`; or return False, and leave the rest to `solve_singular`."""
    stream, work = Stream(*fields), Work(*arrays)
    count, period = stream.counts[PAIRS], stream.period
    m = stream.n_y or stream.n_states
    anchored = m if not stream.n_y or stream.counts[MATCHES] > 0 else 0
    factor, sizes = work.factors[-1], work.sizes[0]

    size = stream.block
    source = plain = stream.summary
    folded = stream.counts[FOLDED] if stream.window == ENDLESS else count - count % size
    have = shared = (0 if stream.window == ENDLESS else folded, folded)
    for level in range(len(work.factors)):
        # The pairs that are in the window at each of `size` samples.
        stop = count - count % size
        want = max(stop + size - 1 - stream.window, 0), max(stop, folded)
        out, key = work.factors[level], work.keys[level]
        if key[0] != want[0] or key[1] != want[1] or key[2] != anchored:
            key[2] = -1
            if size > 1 or period > 1:
                extend(
                    out, source, have, want, stream.pairs, stream.forgetting, work.rows
                )
            is_period = size == period > 1
            if is_period or (
                size == 1 and (period == 1 or _is_outdated(stream, work, shared))
            ):
                _add_ridge(
                    stream,
                    work,
                    work.ridged if is_period else out,
                    work.sizes[int(is_period)],
                    out if is_period else plain,
                    want if is_period else shared,
                    want,
                    anchored,
                )
            key[0], key[1], key[2] = want[0], want[1], anchored
        if size >= period:
            plain, shared = out, want
        source = work.ridged if size == period else out
        have = want
        size = size // 2 if size > GROUP else 1

    weight = total_weight(min(count, stream.window), stream.forgetting)
    for j in range(m):
        work.deviations[j] = sizes[SPREAD, stream.first + j] / np.sqrt(max(weight, 1.0))
    for j in range(1, 1 if stream.alpha else stream.first):
        if not sizes[SPREAD, j] or factor[j, j] <= DEPENDENT * sizes[FLOOR, j]:
            return False
    for shorter in range(len(models)):
        n = stream.first - shorter * stream.n_channels
        _coefficients(factor, sizes, n, m, models[-1 - shorter])
    return True


@kernel
def _is_outdated(stream: Stream, work: Work, span: Span) -> bool:
    """Tell whether the window needs a ridge of its own, and take over the sizes."""
    outdated = span[1] - span[0] <= stream.first
    for j in range(1, stream.width):
        pivot = max(work.ridged[j, j], work.sizes[1, FLOOR, j] * DEPENDENT)
        outdated |= work.factors[-1, j, j] > _OUTDATED * pivot
    for row in range(N_SIZES):
        for k in range(0, stream.width, LANES):
            store(work.sizes[0], row, k, load(work.sizes[1], row, k))
    return outdated


@inlined
def _add_ridge(
    stream: Stream,
    work: Work,
    out: FloatArray,
    sizes: FloatArray,
    source: FloatArray,
    have: Span,
    want: Span,
    anchored: int,
) -> None:
    """Do `extend`, and add the prior and the penalties.

    These pull the first `anchored` targets toward the newest state, and others to zero.
    """
    first, width, m = stream.first, stream.width, stream.n_states
    rows, model, errors = work.rows, work.model[0], work.errors
    count, forgetting = want[1] - want[0], stream.forgetting
    # Weights w count as (Σw)² / Σw² pairs.
    n = total_weight(count, forgetting) ** 2 / max(
        total_weight(count, forgetting**2), 1.0
    )
    n += stream.prior_pairs
    automatic = stream.alpha == AUTO and first > 2 and count > 0
    # The targets' own rows matter only where more pairs will follow.
    stop = width if stream.period > 1 else first
    dependent = False
    check = UNCHECKED
    growth = 0.0
    for roots in PENALTY, LEAST:
        extend(out, source, have, want, stream.pairs, forgetting, rows)
        _fold_prior(out, stream.prior, rows)
        out[0, 0] = out[0, 0] or 1.0
        if roots == PENALTY:
            measure(stream, out, sizes, rows)
            dependent = automatic and find_dependent(stream, out, sizes)
        if dependent:
            _fold_penalties(stream, out, sizes[APART], width, width, anchored, rows)
        if roots == PENALTY and automatic:
            if dependent:
                measure(stream, out, sizes, rows)
            newest = (want[1] - 1) % len(stream.pairs)
            check = choose_penalties(stream, out, sizes, rows, newest, n, anchored)
            if check == ON_RUNS:
                _coefficients(out, sizes, first, m, model)
                run_errors(stream, model, sizes, want, rows, errors[0])
                growth = error_growth(stream, work.model, sizes, work.path, work.steps)
        if stream.alpha:
            _fold_penalties(stream, out, sizes[roots], first, stop, anchored, rows)
        if roots == LEAST or check != ON_RUNS:
            break
        _coefficients(out, sizes, first, m, model)
        run_errors(stream, model, sizes, want, rows, errors[1])
        if not is_better_without(errors, growth, n):
            break

    share = LARGEST / _RAISE ** (_N_RAISES - 1)
    for _ in range(_N_RAISES if check == ON_GROWTH else 0):
        _coefficients(out, sizes, first, m, model)
        if error_growth(stream, work.model, sizes, work.path, work.steps) < 1:
            break
        for j in range(first):
            sizes[PENALTY, j] = np.sqrt(share) * sizes[SCALE, j]
        _fold_penalties(stream, out, sizes[PENALTY], first, stop, anchored, rows)
        share *= _RAISE


@kernel
def _fold_prior(factor: FloatArray, prior: FloatArray, rows: FloatArray) -> None:
    width, size = len(factor) - 1, len(rows) - SPARE
    for top in range(0, len(prior), size):
        count = min(size, len(prior) - top)
        for i in range(count):
            for k in range(0, width, LANES):
                store(rows, i, k, load(prior, top + i, k))
        fold(factor, width, width, rows, count)


@kernel
def _fold_penalties(
    stream: Stream,
    factor: FloatArray,
    roots: FloatArray,
    n: int,
    stop: int,
    anchored: int,
    rows: FloatArray,
) -> None:
    """Add the penalties of the first `n` columns to the factor's first `stop` rows."""
    size = len(rows) - SPARE
    width = max(stop, stream.first + (stream.n_y or stream.n_states))
    for top in range(1, n, size):
        count = min(size, n - top)
        clear(rows[: count + GROUP - 1])
        for j in range(top, top + count):
            rows[j - top, j] = roots[j]
            if 0 < j - stream.lead <= anchored:
                rows[j - top, stream.first + j - 1 - stream.lead] = roots[j]
        fold(factor, stop, width, rows, count)


@kernel
def _coefficients(
    factor: FloatArray, sizes: FloatArray, n: int, m: int, model: FloatArray
) -> None:
    """Fill `model` with the fit of `m` targets to `n` regressors, intercept first."""
    first, origin = len(model), len(factor) - 1
    back_substitute(factor, n, first, m, sizes[FLOOR], model)
    # So far the fit maps regressors to targets relative to the origin.
    for k in range(0, m, LANES):
        total = axpy(1.0, load(model, 0, k), load(factor, origin, first + k))
        for j in range(1, n):
            total = axpy(-factor[origin, j], load(model, j, k), total)
        store(model, 0, k, total)
