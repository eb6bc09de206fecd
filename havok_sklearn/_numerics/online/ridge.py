"""The automatic ridge: how hard coefficients are pulled toward "nothing changes".

A ridge acts like noise that is added to the regressors (Bishop 1995), so each penalty
is a size in its own channel's units. All three vanish with the residual, and clean
linear data gets least squares.

* **Feedback.** A control that is computed from noisy measurements carries their noise,
  and least squares then learns the controller's inverse, which is unstable. The part of
  the control's residual that the states' residuals explain, times its share, is its
  penalty. It is kept only if free runs along the window need it.
* **Extrapolation.** If the next delay vector lies outside all that the window has seen,
  or there are few pairs, coefficients rest on too little. Each channel's penalty is a
  share of its spread. It is raised for as long as an error would grow out of bounds.
* **Noise.** A state's penalty is the noise of half a pair for each coefficient. That
  moves a well-excited fit by a small part of its standard error.

References
----------
Bishop, Training with noise is equivalent to Tikhonov regularization, Neural Computation
7, 1995. Forssell and Ljung, Closed-loop identification revisited, Automatica 35, 1999.
"""

import numpy as np

from ..arrays import FloatArray
from .compiling import kernel
from .lanes import LANES, axpy, load, store, times
from .rollout import roll
from .sizes import CLEAR, FED_BACK, FLOOR, LEAST, OWN, PENALTY, RESIDUAL, SCALE, SPREAD
from .stream import OLDEST, RECENT, Stream
from .triangular import TINY, clear, leverage
from .window import Span

# How a ridge is checked: not at all, on runs along the window, or on an error's growth.
UNCHECKED, ON_RUNS, ON_GROWTH = range(3)

# Penalties in squared spreads. The smallest, for a residual as large as the steps,
# keeps the noise out of dependent columns' slopes. The largest leaves 1% of any slope.
SMALLEST, LARGEST = 1e-7, 100.0
# Pairs are few from this many coefficients for each on: the usual rule of ten.
_CROWDED = 0.1
# A signal is white if the past leaves this much of its variance unexplained.
_WHITE = 0.9
# The steps of a run on which a model is checked: about a controller's horizon.
RUN = 32
# Errors of runs, in standard deviations of the data. Up to the first a run follows the
# data, up to the second it stays near it, and from the third on it has exploded.
_FOLLOWS, _BOUNDED, _EXPLODED = 0.3, 10.0, 100.0
# A leverage that is this near to 1 is 1 but for rounding.
_NEAR_ONE = 1e-9


@kernel
def choose_penalties(
    stream: Stream,
    factor: FloatArray,
    sizes: FloatArray,
    rows: FloatArray,
    newest: int,
    n: float,
    anchored: int,
) -> int:
    """Fill in the penalties for `n` pairs, and return how they are to be checked.

    `newest` is the slot of the last pair. The first `anchored` targets are next states.
    """
    first, lead, n_channels = stream.first, stream.lead, stream.n_channels
    m = stream.n_y or stream.n_states
    spare = max(n - first, 0.5)
    # One or two coefficients gain nothing from shrinking (James and Stein).
    crowding = max(first - 3, 0) / n
    last, outside = _leverages(stream, factor, sizes, rows, newest)

    # The roughness is the squared residual as a share of the squared steps.
    roughness = moving = whitest = 0.0
    for t in range(first, first + m):
        spread = sizes[SPREAD, t]
        if not spread:
            continue
        steps = _steps(factor, sizes, t, 1 + lead + t - first) if anchored else 1.0
        if not last < 1 - _NEAR_ONE:
            # A fit that would pass through any last pair has shown no residual.
            residual = steps
        elif sizes[RESIDUAL, t] > CLEAR * sizes[FLOOR, t]:
            residual = (sizes[RESIDUAL, t] / spread) ** 2 * n / spare
        else:
            residual = 0.0
        sizes[PENALTY, t] = spread * np.sqrt(crowding / 2 * residual)
        sizes[SCALE, t] = spread * np.sqrt(min(residual * (1 + outside), steps))
        roughness += min(residual / steps, 1.0)
        whitest = max(whitest, residual)
        moving += 1
    if not roughness:
        return UNCHECKED
    roughness /= moving

    check = UNCHECKED
    noisy = True
    # The controls come first, as they may show that the residual is no noise.
    for channel in range(n_channels - 1, -1, -1):
        target = first + channel
        share = SMALLEST + outside * outside / n
        root = 0.0
        if not anchored:
            share += crowding / 2
        elif channel < m:
            root = sizes[PENALTY, target] * noisy
        else:
            # A control has no step to be anchored to, so few pairs mislead it most.
            share += (max(crowding - _CROWDED, 0.0) / 2) ** 2
            explained = 0.0 if stream.n_y else _fed_back_share(sizes, target, m, spare)
            if explained:
                left = (sizes[FED_BACK, target] / sizes[SPREAD, target]) ** 2
                left *= n / spare / explained
                if left > _WHITE and left * _WHITE > whitest:
                    # No controller makes white noise of states that have a memory:
                    # this is a random input, which an accelerometer feels at once.
                    noisy = False
                else:
                    root = sizes[FED_BACK, target] * np.sqrt(explained)
                    check = ON_RUNS
        # A channel that has just woken up is large in its newest samples only.
        size = sizes[SPREAD, target] if channel < anchored or not stream.n_y else 0.0
        # With feedthrough, a control's first column comes before the delay vector.
        start = 1 + (lead + channel) % n_channels
        for j in range(start, first, n_channels):
            size = max(size, sizes[SPREAD, j])
        least = np.sqrt(min(roughness * share, LARGEST)) * size
        for j in range(start, first, n_channels):
            sizes[SCALE, j] = size
            sizes[LEAST, j] = max(sizes[LEAST, j], least)
            sizes[PENALTY, j] = max(sizes[LEAST, j], root)
    # With few pairs, least squares repeats the window whether or not it is right.
    return ON_GROWTH if anchored and (outside or crowding > _CROWDED) else check


@kernel
def _leverages(
    stream: Stream, factor: FloatArray, sizes: FloatArray, rows: FloatArray, newest: int
) -> tuple[float, float]:
    """Return the last pair's leverage, and by how much the next vector's exceeds 1.

    No pair of the window has a leverage above 1.
    """
    first, lead, n_channels = stream.first, stream.lead, stream.n_channels
    pair, origin = stream.pairs[newest], factor[stream.width]
    for j in range(first):
        rows[0, j] = pair[j] - origin[j]
        # The next vector has the targets as its newest sample, and the controls held.
        place = j - n_channels if j > lead + n_channels else first + j - 1 - lead
        rows[1, j] = pair[j if j <= lead or stream.n_y else place] - origin[j]
    last = leverage(factor, first, sizes[FLOOR], rows)
    if stream.n_y:
        # The last pair holds the newest sample, so judge it by the pairs before it.
        following = last / max(1 - last, _NEAR_ONE)
    else:
        following = leverage(factor, first, sizes[FLOOR], rows[1:])
    # The cap keeps the square a float.
    return last, max(following - 1, 0.0) if following < 1e150 else 1e150


@kernel
def _steps(factor: FloatArray, sizes: FloatArray, target: int, state: int) -> float:
    """Return the squared norm of ``target - state``, in the target's spreads."""
    scale = 1 / sizes[SPREAD, target]
    total = (CLEAR * sizes[FLOOR, target] * scale) ** 2
    for i in range(1, target + 1):
        before = factor[i, state] if i <= state else 0.0
        total += ((factor[i, target] - before) * scale) ** 2
    return total


@kernel
def _fed_back_share(sizes: FloatArray, control: int, m: int, spare: float) -> float:
    """Return the share of a control's residual that the states' explain, if real."""
    explained = sizes[FED_BACK, control]
    if explained <= CLEAR * sizes[FLOOR, control] or not sizes[SPREAD, control]:
        return 0.0
    share = 1 / (1 + (sizes[OWN, control] / explained) ** 2)
    # Chance exceeds 3 m + 12 once in 10,000 times (chi-squared, m degrees of freedom).
    # With few pairs it could explain anything, and then the larger part decides.
    return share if share > min((3 * m + 12) / spare, 0.5) else 0.0


@kernel
def run_errors(
    stream: Stream,
    model: FloatArray,
    sizes: FloatArray,
    span: Span,
    rows: FloatArray,
    out: FloatArray,
) -> None:
    """Set `out` to each state's mean squared error in free runs, in squared spreads.

    The runs follow the newest pairs of `span`. In place of each measured state they
    use their own forecast, which is that state plus their error.
    """
    first, m, n_channels = stream.first, stream.n_states, stream.n_channels
    pairs, stop = stream.pairs, span[1]
    start = max(stop - RECENT, span[0], stream.counts[OLDEST])
    errors = rows[0]  # of the regressors
    for j in range(m):
        out[j] = 0.0
    for number in range(start, stop):
        slot = number % len(pairs)
        if (stop - number) % RUN == 0 or number == start:
            clear(rows[:1])
        for k in range(0, m, LANES):
            even = axpy(-1.0, load(pairs, slot, first + k), load(model, 0, k))
            odd = times(0.0, even)
            for j in range(first - 1, 1, -2):
                i, h = np.uint64(j), np.uint64(j - 1)
                odd = axpy(pairs[slot, i] + errors[i], load(model, j, k), odd)
                even = axpy(pairs[slot, h] + errors[h], load(model, j - 1, k), even)
            if first % 2 == 0:
                odd = axpy(pairs[slot, 1] + errors[1], load(model, 1, k), odd)
            store(rows, 1, k, axpy(1.0, odd, even))
        for j in range(first - 1, n_channels, -1):
            errors[np.uint64(j)] = errors[np.uint64(j - n_channels)]
        for j in range(m):
            errors[1 + j] = rows[1, j]
            size = max(sizes[SPREAD, first + j], sizes[FLOOR, first + j])
            out[j] += (rows[1, j] / size) ** 2 / (stop - start)


@kernel
def is_better_without(errors: FloatArray, growth: float, n: float) -> bool:
    """Tell whether to drop a ridge, from the `run_errors` without it and with it.

    Feedthrough, as of an accelerometer, ties a control's residual to the states' just
    as feedback does. There the ridge makes the runs worse, or is no cure for them.
    `growth` is that of the model without it, and `n` the number of pairs.
    """
    m = errors.shape[1]
    ratio = 0.0
    best = np.inf
    for j in range(m):
        ratio += (errors[0, j] + TINY) / (errors[1, j] + TINY) / m
        best = min(best, np.sqrt(n * errors[1, j]))
    # Where even the ridged runs don't follow the data, only a large gain counts.
    needed = _BOUNDED if best > _FOLLOWS else 1.0
    return best > _EXPLODED or (growth < _BOUNDED and ratio < needed)


@kernel
def error_growth(
    stream: Stream,
    models: FloatArray,
    sizes: FloatArray,
    path: FloatArray,
    steps: FloatArray,
) -> float:
    """Return what an error of one step has grown to after a run, in spreads."""
    first, m = stream.first, stream.n_states
    clear(path[: RUN + stream.n_delays])
    for j in range(m):
        path[RUN, j] = sizes[SCALE, first + j] * (1 - 2 * (j % 2))
    roll(models, path, stream.n_delays, m, 0.0, steps[:RUN])
    growth = 0.0
    for j in range(m):
        # Two steps, as an oscillation may pass through zero at one.
        error = (abs(steps[RUN - 1, j]) + abs(steps[RUN - 2, j])) / 2
        if sizes[SPREAD, first + j]:
            growth = max(
                growth, error / sizes[SPREAD, first + j] if error >= 0 else np.inf
            )
    return growth
