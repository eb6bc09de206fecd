"""Adding the ridge to a factor, at the strength that trial runs of its model ask for.

`ridge` proposes the penalties, and two checks may change them:

* Under feedback, the model runs freely along the newest pairs with the controls'
  penalties at several strengths. A stronger ridge is preferred unless its runs are
  clearly worse, because runs on fitted pairs favour a weak one.
* Where the model extrapolates, it forecasts from the newest sample. All penalties are
  raised for as long as that forecast leaves the range of the data.
"""

import numpy as np

from ..arrays import FloatArray
from .compiling import inlined, jitable, square
from .ridge import choose_penalties, following
from .rollout import roll
from .sizes import (
    FLOOR,
    LEAST,
    NOISE,
    PENALTY,
    RESIDUAL,
    SCALE,
    SPREAD,
    find_dependent,
    measure,
)
from .stream import AUTO, OLDEST, RECENT, Stream, total_weight
from .triangular import GROUP, SPARE, TINY, back_substitute, clear, copy_rows, fold
from .window import Span, extend
from .workspace import RUN, Work

# Errors of runs, in standard deviations of the data. Up to the first a run follows the
# data, and up to the second it stays near it. At its square the run has exploded.
_FOLLOWS, _BOUNDED = 0.3, 10.0
# Squared errors are clearly worse from this ratio on: the scatter of `RECENT` of them.
_WORSE = 1.1
# The feedback penalty's root is raised by this factor at a time, at most as many times.
_STRONGER, _N_STRONGER = 3, 3
# Against a forecast that runs away, a penalty starts at this share of the squared
# spread. It grows by this factor until it is well above 1, and hardly a slope is left.
_FIRST_SHARE, _RAISE = 1e-6, 100.0

# What a ridge is tried with: a stream, its workspace, the factor to fill, its sizes,
# its newest pairs, its anchored targets, and the effective number of pairs.
Problem = tuple[Stream, Work, FloatArray, FloatArray, Span, int, float]


@inlined
def add_ridge(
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
    first, width, rows = stream.first, stream.width, work.rows
    count, forgetting = want[1] - want[0], stream.forgetting
    plain = work.plain if stream.alpha else out
    extend(plain, source, have, want, stream.pairs, forgetting, rows)
    for top in range(0, len(stream.prior), len(rows) - SPARE):
        part = stream.prior[top : top + len(rows) - SPARE]
        copy_rows(part, rows)
        fold(plain, width, width, rows, len(part))
    plain[0, 0] = plain[0, 0] or 1.0
    measure(stream, plain, sizes, rows)

    # Weights w count as (Σw)² / Σw² pairs.
    n = square(total_weight(count, forgetting))
    n = n / max(total_weight(count, square(forgetting)), 1.0) + stream.prior_pairs
    feedback = extrapolates = False
    if stream.alpha == AUTO and first > 2 and count > 0:
        if find_dependent(stream, plain, sizes):
            _fold_penalties(stream, plain, sizes[PENALTY], width, width, anchored, rows)
            measure(stream, plain, sizes, rows)
        last = stream.pairs[(want[1] - 1) % len(stream.pairs)]
        feedback, extrapolates = choose_penalties(
            stream, plain, sizes, rows, last, n, anchored
        )

    newest = max(want[0], want[1] - RECENT, stream.counts[OLDEST]), want[1]
    problem = stream, work, out, sizes, newest, anchored, n
    strength = _feedback_strength(problem, extrapolates) if feedback else 1.0
    share = 0.0
    while stream.alpha:
        _apply(problem, strength, share)
        if not extrapolates or share > 2 or _stays_near(problem):
            break
        share = max(share * _RAISE, _FIRST_SHARE)


@inlined
def _feedback_strength(problem: Problem, extrapolates: bool) -> float:
    """Return the factor on the root of the feedback penalty; 0 gives least squares.

    Feedthrough, as of an accelerometer, ties a control's residual to the states' just
    as feedback does. There the ridge makes the runs worse, or is no cure for them.
    """
    stream, work, _, sizes, _, _, _ = problem
    kept, tried = work.errors[0], work.errors[1]
    strength = 1.0
    _run_errors(problem, strength, kept)
    best, at_noise = np.inf, False
    for j in range(len(kept)):
        one_step = sizes[RESIDUAL, stream.first + j] / _size(sizes, stream.first + j)
        at_noise |= kept[j] < 2 * square(one_step)
        best = min(best, np.sqrt(kept[j]))

    # With few pairs, least squares repeats the window whether or not it is right.
    if not extrapolates:
        _run_errors(problem, 0 * strength, tried)
        # A ridge whose runs are far worse than the noise explains must gain much.
        needed = 1 / _WORSE if best < _FOLLOWS or at_noise else _BOUNDED
        if _ratio(tried, kept) < needed or best > square(_BOUNDED):
            return 0.0
    # Runs that don't follow the data, as at a setpoint, would only favour a model in
    # which the controls do nothing.
    for _ in range(_N_STRONGER if best < _FOLLOWS else 0):
        _run_errors(problem, _STRONGER * strength, tried)
        if not _ratio(tried, kept) < _WORSE:
            break
        strength, kept, tried = _STRONGER * strength, tried, kept
    return strength


@jitable
def _ratio(errors: FloatArray, others: FloatArray) -> float:
    """Return the mean over the states of one model's errors over another's."""
    total = 0.0
    for j in range(len(errors)):
        total += (errors[j] + TINY) / (others[j] + TINY)
    return total / len(errors)


@jitable
def _apply(problem: Problem, strength: float, share: float) -> None:
    """Make the factor with a ridge, whose penalties are at least `share`."""
    stream, work, out, sizes, _, anchored, _ = problem
    first = stream.first
    for j in range(1, first):
        is_control = (j - 1 - stream.lead) % stream.n_channels >= stream.n_states
        noise = sizes[NOISE, j] * (strength if is_control else min(strength, 1.0))
        least = max(sizes[LEAST, j], np.sqrt(share) * sizes[SCALE, j])
        sizes[PENALTY, j] = max(least, noise)
    copy_rows(work.plain, out)
    # The targets' own rows matter only where more pairs will follow.
    stop = stream.width if stream.period > 1 else first
    _fold_penalties(stream, out, sizes[PENALTY], first, stop, anchored, work.rows)


@jitable
def _run_errors(problem: Problem, strength: float, errors: FloatArray) -> None:
    """Fill in each state's mean squared error in free runs along the newest pairs.

    It is in units of the state's variance, and for the ridge of one `strength`.
    """
    stream, work, out, sizes, (oldest, stop), _, n = problem
    first, pairs = stream.first, stream.pairs
    _apply(problem, strength, 0 * strength)
    fill_model(out, sizes, first, stream.n_states, work.model[0])
    errors[:] = 0.0
    for end in range(stop - 1, oldest, -RUN):
        start = max(end - RUN, oldest)
        _free_run(stream, work, (oldest, stop), start)
        for number in range(start + 1, end + 1):
            pair = pairs[number % len(pairs)]
            if pair[1] != pairs[(number - 1) % len(pairs), first]:
                break  # a gap lies between the two
            for j in range(len(errors)):
                error = work.steps[number - start - 1, j] - pair[first + j]
                errors[j] += (
                    square(error / _size(sizes, first + j)) * n / (stop - oldest)
                )


@jitable
def _size(sizes: FloatArray, column: int) -> float:
    return max(sizes[SPREAD, column], sizes[FLOOR, column])


@inlined
def _stays_near(problem: Problem) -> bool:
    """Tell whether the last ridge's forecast from the last pair stays near the data."""
    stream, work, out, sizes, span, _, n = problem
    fill_model(out, sizes, stream.first, stream.n_states, work.model[0])
    _free_run(stream, work, span, span[1] - 1)
    for j in range(stream.n_states):
        # Two steps, as an oscillation may pass through its start at one.
        now, spread = work.path[RUN, j], sizes[SPREAD, stream.first + j]
        moved = abs(work.steps[RUN - 1, j] - now) + abs(work.steps[RUN - 2, j] - now)
        if spread and not moved / 2 < _BOUNDED * spread / np.sqrt(n):
            return False
    return True


@jitable
def _free_run(stream: Stream, work: Work, span: Span, start: int) -> None:
    """Run `work.model` after the pair `start`, with the controls of the pairs `span`.

    Past their end, it plays those backward. Holding a random control would drive even
    a good model far out of the range of the data.
    """
    last = span[1] - 1
    for i in range(RUN + stream.n_delays):
        number = max(last - abs(last - start - max(RUN - i, 0)), span[0])
        pair = stream.pairs[number % len(stream.pairs)]
        column = 1 + stream.lead + max(i - RUN, 0) * stream.n_channels
        for j in range(stream.n_channels):
            work.path[i, j] = pair[following(stream, column + j)]
    roll(work.model, work.path, stream.n_delays, stream.n_states, 1.0, work.steps[:RUN])


@jitable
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
    width = max(stop, stream.first + stream.n_targets)
    for top in range(1, n, size):
        count = min(size, n - top)
        clear(rows[: count + GROUP - 1])
        for j in range(top, top + count):
            rows[j - top, j] = roots[j]
            if 0 < j - stream.lead <= anchored:
                rows[j - top, stream.first + j - 1 - stream.lead] = roots[j]
        fold(factor, stop, width, rows, count)


@jitable
def fill_model(
    factor: FloatArray, sizes: FloatArray, n: int, m: int, model: FloatArray
) -> None:
    """Fill `model` with the fit of `m` targets to `n` regressors, intercept first."""
    first, origin = len(model), factor[-1]
    back_substitute(factor, n, first, m, sizes[FLOOR], model)
    # So far the fit maps regressors to targets relative to the origin.
    for t in range(m):
        total = model[0, t] + origin[first + t]
        for j in range(1, n):
            total -= origin[j] * model[j, t]
        model[0, t] = total
