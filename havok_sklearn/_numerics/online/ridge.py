"""The automatic ridge: how hard coefficients are pulled toward "nothing changes".

A ridge acts like noise that is added to the regressors (Bishop 1995), so each penalty
is a size in its own channel's units. All three vanish with the residual, and clean
linear data gets least squares.

* **Feedback.** A control that is computed from noisy measurements carries their noise,
  and least squares then learns the controller's inverse, which is unstable. The part of
  the control's residual that the states' residuals explain is its penalty.
* **Extrapolation.** If the newest delay vector lies outside all that the window has
  seen, or there are few pairs, coefficients rest on too little. Each channel's penalty
  is a share of its spread, which grows with the leverage.
* **Noise.** A state's penalty is as much noise as half a pair for each coefficient has.
  It moves a well-excited fit by a small part of its standard error.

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
from .stream import AUTO, OLDEST, RECENT, Stream
from .triangular import TINY, clear, column_norm, column_norms, leverage
from .window import Span

# Rows of the table of sizes, which are weighted norms in the units of their column.
# SPREAD is about the mean, and up to FLOOR that is rounding error. Of a target, the fit
# leaves RESIDUAL over. Of a control's residual, the states' residuals explain FED_BACK,
# and the rest is its OWN. A regressor's PENALTY is the root of what a unit coefficient
# costs, and LEAST is what remains of it where noise and feedback call for none.
# SCALE is the spread of a regressor's channel, and a target's error on a new pair.
# APART is a penalty that is needed only where columns depend on each other.
SPREAD, FLOOR, RESIDUAL, FED_BACK, OWN, PENALTY, LEAST, SCALE, APART = range(9)
N_SIZES = 9

# How a ridge is checked: not at all, on runs along the window, or on an error's growth.
UNCHECKED, ON_RUNS, ON_GROWTH = range(3)

# What rounding hides in a factor, as a share of a column's spread, and of its offset.
_OF_THE_SPREAD, _OF_THE_OFFSET = 1e-12, 2e-15
# A size is real from this many floors on.
CLEAR = 10
# A pivot within this many floors may be rounding error, which those before amplify.
DEPENDENT = 1e4
# Penalties in squared spreads, for a residual as large as the steps. The smallest keeps
# the noise out of dependent columns' slopes, and the largest leaves 1% of any slope.
_SMALLEST, _LARGEST = 1e-7, 100.0
# Pairs are few from this many coefficients for each on: the usual rule of ten.
_CROWDED = 0.1
# The steps of a run on which models are compared: about a controller's horizon.
RUN = 32
# A run that misses by this many standard deviations has exploded.
_UNBOUNDED = 100.0


@kernel
def measure(
    stream: Stream, factor: FloatArray, sizes: FloatArray, rows: FloatArray
) -> None:
    """Fill in the sizes of a factor without penalties, and those of a fixed ridge."""
    first, width = stream.first, stream.width
    controls = first + (stream.n_y or stream.n_states)
    clear(sizes[:APART])
    column_norms(factor, width, min(1, width), sizes[SPREAD])
    sizes[SPREAD, 0] = 0.0
    for j in range(1, width):
        spread = sizes[SPREAD, j]
        offset = abs(factor[0, 0] * factor[width, j])
        floor = max(_OF_THE_SPREAD * spread, _OF_THE_OFFSET * offset, TINY)
        fixed = 0.0 if stream.alpha == AUTO else np.sqrt(stream.alpha) * spread
        if spread <= CLEAR * floor:
            # The column stands still, and gets a penalty that switches it off.
            spread = 0.0
            fixed = floor / _OF_THE_SPREAD
        sizes[SPREAD, j] = spread
        sizes[FLOOR, j] = floor
        sizes[PENALTY, j] = sizes[LEAST, j] = max(fixed, floor)

    for t in range(first, controls):
        sizes[RESIDUAL, t] = column_norm(factor, t, first, t + 1)
    for t in range(controls, width):
        if stream.lead:
            # The control is a regressor too: take what all the others leave of it.
            clear(rows[:1])
            rows[0, 1 + t - controls] = sizes[FLOOR, t]
            inflation = leverage(factor, first, sizes[FLOOR], rows)
            sizes[OWN, t] = sizes[FLOOR, t] / np.sqrt(inflation)
        else:
            sizes[FED_BACK, t] = column_norm(factor, t, first, controls)
            sizes[OWN, t] = column_norm(factor, t, controls, t + 1)


@kernel
def find_dependent(stream: Stream, factor: FloatArray, sizes: FloatArray) -> bool:
    """Fill in the penalties that set dependent columns apart; tell if there are any.

    A differenced velocity is such a column. Least squares would fit the residual with
    its rounding errors, so that results would depend on the units.
    """
    # Noise hides a penalty that is well clear of rounding, but clean data wouldn't.
    floors = 1.0
    for t in range(stream.first, stream.first + (stream.n_y or stream.n_states)):
        if sizes[RESIDUAL, t] > CLEAR**2 * DEPENDENT * sizes[FLOOR, t]:
            floors = DEPENDENT
    found = False
    for j in range(1, stream.width):
        sizes[APART, j] = floors * sizes[FLOOR, j]
        found |= sizes[SPREAD, j] > 0 and factor[j, j] < sizes[APART, j]
    return found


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
    first, width, lead = stream.first, stream.width, stream.lead
    m, n_channels = stream.n_y or stream.n_states, stream.n_channels
    spare = max(n - first, 0.5)
    # One or two coefficients gain nothing from shrinking (James and Stein).
    crowding = max(first - 3, 0) / n

    # The leverage of the last pair, and that of the delay vector which comes next.
    for j in range(first):
        rows[0, j] = stream.pairs[newest, j] - factor[width, j]
        later = (
            j
            if j <= lead
            else j - n_channels
            if j > lead + n_channels
            else first + j - 1 - lead
        )
        rows[1, j] = stream.pairs[newest, j if stream.n_y else later] - factor[width, j]
    last = leverage(factor, first, sizes[FLOOR], rows)
    # A fit that passes through the last pair whatever it is has shown no residual.
    untested = not last < 1 - 1e-9
    if stream.n_y:
        following = last / max(1 - last, 1e-9)
    else:
        following = leverage(factor, first, sizes[FLOOR], rows[1:])

    outside = max(following - 1, 0.0) if following < 1e150 else 1e150

    # The roughness is the squared residual as a share of the squared steps.
    roughness = moving = 0.0
    for t in range(first, first + m):
        if not sizes[SPREAD, t]:
            continue
        steps = _steps(factor, sizes, t, 1 + lead + t - first) if anchored else 1.0
        residual = (sizes[RESIDUAL, t] / sizes[SPREAD, t]) ** 2 * n / spare
        if untested:
            residual = steps
        elif sizes[RESIDUAL, t] <= CLEAR * sizes[FLOOR, t]:
            residual = 0.0
        if anchored:
            noise = sizes[SPREAD, t] * np.sqrt(crowding / 2 * residual)
            sizes[PENALTY, t] = noise
            unseen = residual * (1 + outside)
            sizes[SCALE, t] = sizes[SPREAD, t] * np.sqrt(min(unseen, steps))
        roughness += min(residual / steps, 1.0)
        moving += 1
    if not roughness:
        return UNCHECKED
    roughness /= moving

    fed_back = False
    for channel in range(n_channels):
        target = first + channel
        share = _SMALLEST + outside * outside / n
        root = 0.0
        if not anchored:
            share += crowding / 2
        elif channel < m:
            root = sizes[PENALTY, target]
        else:
            share += max(crowding - _CROWDED, 0.0) ** 2 / 4
            if not stream.n_y and _is_fed_back(sizes, target, m, spare):
                root = sizes[FED_BACK, target]
                fed_back = True
        # A channel that has just woken up is large in its newest samples only.
        size = sizes[SPREAD, target] if channel < anchored or not stream.n_y else 0.0
        # With feedthrough, a control's first column comes before the delay vector.
        start = (lead + channel) % n_channels + 1
        for j in range(start, first, n_channels):
            size = max(size, sizes[SPREAD, j])
        least = np.sqrt(min(roughness * share, _LARGEST)) * size
        for j in range(start, first, n_channels):
            sizes[SCALE, j] = size
            sizes[LEAST, j] = max(sizes[LEAST, j], least)
            sizes[PENALTY, j] = max(sizes[LEAST, j], root)
    if anchored and (outside or crowding > _CROWDED):
        return ON_GROWTH
    return ON_RUNS if fed_back else UNCHECKED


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
def _is_fed_back(sizes: FloatArray, control: int, m: int, spare: float) -> bool:
    """Tell whether `m` states' residuals explain more of a control's than by chance."""
    explained = sizes[FED_BACK, control]
    if explained <= CLEAR * sizes[FLOOR, control]:
        return False
    share = 1 / (1 + (sizes[OWN, control] / explained) ** 2)
    # Chance exceeds 3 m + 12 once in 10,000 times (chi-squared, m degrees of freedom).
    # With few pairs it could explain anything, and then the larger part decides.
    return share > min((3 * m + 12) / spare, 0.5)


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
def is_better_without(plain: FloatArray, ridged: FloatArray, m: int, n: float) -> bool:
    """Tell from the `run_errors` of `n` pairs whether a ridge is to be dropped.

    Feedthrough, as of an accelerometer, ties a control's residual to the states' just
    as feedback does. There the ridge makes the runs worse, or leaves them exploding.
    """
    ratio = 0.0
    unbounded = True
    for j in range(m):
        ratio += (plain[j] + TINY) / (ridged[j] + TINY) / m
        unbounded &= n * ridged[j] > _UNBOUNDED**2
    return ratio < 1 or unbounded


@kernel
def error_grows(
    stream: Stream,
    models: FloatArray,
    sizes: FloatArray,
    path: FloatArray,
    steps: FloatArray,
) -> bool:
    """Tell whether an error of one step has outgrown the data's spread after a run."""
    first, m = stream.first, stream.n_states
    clear(path[: RUN + stream.n_delays])
    for j in range(m):
        path[RUN, j] = sizes[SCALE, first + j] * (1 - 2 * (j % 2))
    roll(models, path, stream.n_delays, m, 0.0, steps[:RUN])
    grows = False
    for j in range(m):
        # Two steps, as an oscillation may pass through zero at one.
        error = abs(steps[RUN - 1, j]) + abs(steps[RUN - 2, j])
        grows |= (
            sizes[SPREAD, first + j] > 0 and not error < 2 * sizes[SPREAD, first + j]
        )
    return grows
