"""The automatic ridge: how hard coefficients are pulled toward "nothing changes".

It is a function of the window alone, so it is causal, and the same for any chunking.
Each penalty is a share of its own channel's size, so units don't matter, and grows
with the residual, so clean linear data gets none. There are three parts.

* **Noise.** Each state is penalised by a small share of its own residual.
* **Feedback.** A control that is computed from noisy measurements carries their
  noise. Least squares uses it to cancel that noise, and so learns the controller's
  inverse, which is unstable. Such a control is recognised by its surprises, which the
  states' surprises explain, and is penalised hard. Other controls are penalised only
  where there are few pairs for each coefficient.
* **A trial run.** If a one-step error grows past the data's own spread within a few
  dozen steps, `solve` adds ever larger penalties, unless the data insists on it.
"""

import math

import numpy as np

from ..arrays import FloatArray
from .compiling import kernel
from .lanes import LANES, axpy, load, store
from .rollout import roll
from .stream import PAIRS, Stream, centre
from .triangular import clear, column_norm
from .window import FLOOR, NOISE, PENALTY, PROBE, SPREAD, STEPS

# A trial run's steps, and how many of them are left to a harmless transient.
TRIAL_STEPS, _TRANSIENT = 32, 24
# Penalties, for a residual as large as the steps themselves: of every column, which
# only keeps dependent ones apart; and the most that a fed-back control gets.
_LEAST, _FED_BACK = 1e-7, 2.0
# The trial run's step in each control, as a share of its spread.
_NUDGE = 0.01


@kernel
def effective_pairs(stream: Stream) -> float:
    """Return (Σw)² / Σw² for the weights w of the pairs in the window."""
    count = float(min(stream.counts[PAIRS], stream.window))
    if stream.forgetting == 1:
        return count
    left = stream.forgetting**count
    return (1 + stream.forgetting) / (1 - stream.forgetting) * (1 - left) / (1 + left)


@kernel
def choose_penalties(
    stream: Stream,
    factor: FloatArray,
    sizes: FloatArray,
    anchored: int,
    rows: FloatArray,
) -> tuple[float, float, float]:
    """Fill in the penalties, given the factor of the window without any.

    Return the roughness, which is the residual as a share of the steps; the ceiling
    for the penalties of the trial run; and the misfit that they may cost.
    """
    first, n = stream.first, effective_pairs(stream)
    slot = (stream.counts[PAIRS] - 1) % len(stream.pairs)
    centre(rows, 1.0, stream.pairs, slot, factor)
    leverage = _leverage(factor, first, rows)
    # One or two coefficients gain nothing from shrinking (James and Stein).
    crowding = max(first - 3, 0) / n
    # A fit that only interpolates has no residual: judge by a shorter history's.
    used = max(min(first, int(max(n / 2, n - 100) + stream.one)), 1)
    targets = first, first + (stream.n_y or stream.n_states)
    if first == 2 or _is_clean(factor, sizes, targets, leverage < 1 or not crowding):
        return 0.0, 0.0, 0.0
    roughness, surprise = _measure_noise(
        factor, sizes, targets, anchored, used, n, rows[0], leverage
    )
    for channel in range(stream.n_channels):
        share, noise = _LEAST, 0.0
        if not anchored:
            share += crowding / 2
        elif channel < anchored:
            noise = math.sqrt(crowding / 2) * sizes[NOISE, first + channel]
        elif used < first:
            share += _FED_BACK
        elif not stream.n_y:
            share += _feedback(factor, sizes, targets, first + channel, n - first)
            share += max(crowding - 0.1, 0.0) ** 2 / 4
        # A channel that has just woken up is large in its newest samples only.
        last = first + channel if channel < anchored or not stream.n_y else 0
        size = sizes[SPREAD, last]
        for j in range(1 + channel, first, stream.n_channels):
            size = max(size, sizes[SPREAD, j])
        root = max(noise, math.sqrt(roughness * share) * size)
        for j in range(1 + channel, first, stream.n_channels):
            sizes[PENALTY, j], sizes[PROBE, j] = root, size
    doubt = max(first / n, leverage / max(1 - leverage, 1e-3))
    # A fit to many well-excited pairs is only given up for one that is about as good.
    trusted = doubt < 0.1
    for j in range(len(factor) - 1):
        if j <= stream.n_channels or j >= targets[1]:
            trusted &= factor[j, j] > 0.2 * sizes[SPREAD, j]
    slack = 2 * roughness + 1e-3 if trusted else np.inf
    return roughness, 100 * doubt * math.sqrt(roughness + surprise), slack


@kernel
def _leverage(factor: FloatArray, first: int, pair: FloatArray) -> float:
    """Return the leverage of ``pair[0]``, and leave its residuals in place of targets.

    It is 1 if the fit passes through the pair whatever its targets are.
    """
    leverage = 0.0
    for j in range(first):
        coordinate = pair[0, j] * (1 / factor[j, j])
        leverage += coordinate * coordinate
        for k in range(j & -LANES, len(factor) - 1, LANES):
            store(pair, 0, k, axpy(-coordinate, load(factor, j, k), load(pair, 0, k)))
    return leverage if leverage < 1 - 1e-9 else 1.0


@kernel
def _is_clean(
    factor: FloatArray, sizes: FloatArray, targets: tuple[int, int], confirmed: bool
) -> bool:
    """Tell whether the fit is exact, and has been `confirmed` by a pair to spare."""
    for t in range(targets[0], targets[1]):
        confirmed &= column_norm(factor[targets[0] : t + 1], t) <= 10 * sizes[FLOOR, t]
    return confirmed


@kernel
def _measure_noise(
    factor: FloatArray,
    sizes: FloatArray,
    targets: tuple[int, int],
    anchored: int,
    used: int,
    n: float,
    residuals: FloatArray,
    leverage: float,
) -> tuple[float, float]:
    """Note each target's residual norm, and its one-step error for the trial run.

    Return two sums of squares, as mean shares of the steps': the residual, and the
    error that the newest pair met with before it was learnt.
    """
    roughness = surprise = live = 0.0
    for t in range(targets[0], targets[1]):
        spread, state = sizes[SPREAD, t], 1 + t - targets[0]
        if not spread:
            continue
        floor = (10 * sizes[FLOOR, t] / spread) ** 2
        residual = max(
            (column_norm(factor[used : t + 1], t) / spread) ** 2 - floor, 0.0
        )
        residual *= n / max(n - used, 0.5)
        steps = 1.0
        if anchored and sizes[SPREAD, state]:
            steps = (column_norm(factor[state + 1 : t + 1], t) / spread) ** 2 + floor
            for i in range(1, state + 1):
                steps += ((factor[i, t] - factor[i, state]) / spread) ** 2
        miss = max((residuals[t] / spread) ** 2 - floor, 0.0) / (1 - leverage) ** 2
        miss = min(miss, steps) if leverage < 1 else steps
        sizes[NOISE, t] = spread * math.sqrt(residual)
        sizes[STEPS, t] = spread * math.sqrt(steps)
        sizes[PROBE, t] = spread * math.sqrt(max(residual + floor, miss * n))
        roughness += min(residual / steps, 1.0)
        surprise += miss / steps
        live += 1
    return roughness / max(live, 1.0), surprise / max(live, 1.0)


@kernel
def _feedback(
    factor: FloatArray,
    sizes: FloatArray,
    targets: tuple[int, int],
    control: int,
    spare_pairs: float,
) -> float:
    """Return the penalty of the control whose next value is in column `control`."""
    first, stop = targets
    surprises = column_norm(factor[first : control + 1], control)
    if surprises <= 10 * sizes[FLOOR, control]:
        return 0.0
    explained = (column_norm(factor[first:stop], control) / surprises) ** 2
    by_chance = (3 * (stop - first) + 12) / spare_pairs
    odds = max(explained - by_chance, 0.0) / max(1 - explained, 1e-9)
    return min(0.03 * odds * odds, _FED_BACK)


@kernel
def trial_growth(
    stream: Stream,
    models: FloatArray,
    sizes: FloatArray,
    path: FloatArray,
    steps: FloatArray,
) -> float:
    """Return the late response to a small disturbance, in spreads of its state.

    The disturbance is a one-step error in each state and a nudge of each control. It
    is scaled like a spread, which is a norm over the window.
    """
    first, m, newest = stream.first, stream.n_states, TRIAL_STEPS - 1
    clear(path[: newest + stream.n_delays])
    clear(models[-1, :1])
    for j in range(m):
        path[newest, j] = sizes[PROBE, first + j] * (1 - 2 * (j % 2))
    for j in range(m, stream.n_channels):
        for i in range(TRIAL_STEPS):
            path[i, j] = _NUDGE * sizes[PROBE, 1 + j]
    roll(models, path, stream.n_delays, m, steps[:TRIAL_STEPS])
    growth = 0.0
    for j in range(m):
        if sizes[SPREAD, first + j]:
            peak = 0.0
            for i in range(_TRANSIENT, TRIAL_STEPS):
                peak = max(peak, abs(steps[i, j]))
            peak = np.inf if math.isnan(steps[newest, j]) else peak
            growth = max(growth, peak / sizes[SPREAD, first + j])
    return growth
