"""The automatic ridge: how hard coefficients are pulled toward "nothing changes".

A ridge acts like noise that is added to the regressors (Bishop 1995), so each penalty
is a size in its own channel's units. All of them vanish with the residual, and clean
linear data gets least squares. `trials` checks what is proposed here.

* **Feedback.** A control that is computed from noisy measurements carries their noise,
  and least squares then learns the controller's inverse, which is unstable. The part of
  the control's residual that the states' residuals explain, times its share, is its
  penalty.
* **Few pairs.** With fewer than ten pairs for each coefficient, a control's penalty is
  a share of its spread.
* **Noise.** A state's penalty is the noise of half a pair for each coefficient. That
  moves a well-excited fit by a small part of its standard error.

References
----------
Bishop, Training with noise is equivalent to Tikhonov regularization, Neural Computation
7, 1995. Forssell and Ljung, Closed-loop identification revisited, Automatica 35, 1999.
"""

import numpy as np

from ..arrays import FloatArray
from .compiling import jitable, square
from .sizes import CLEAR, FED_BACK, FLOOR, LEAST, NOISE, RESIDUAL, SCALE, SPREAD
from .stream import Stream
from .triangular import leverage

# The least penalty in squared spreads, for a residual as large as the steps. It keeps
# the noise out of dependent columns' slopes.
_SMALLEST = 1e-7
# Pairs are few from this many coefficients for each on: the usual rule of ten.
_CROWDED = 0.1
# A signal is white if the past leaves this much of its variance unexplained.
_WHITE = 0.9
# A leverage that is this near to 1 is 1 but for rounding.
_NEAR_ONE = 1e-9


@jitable
def choose_penalties(
    stream: Stream,
    factor: FloatArray,
    sizes: FloatArray,
    rows: FloatArray,
    last: FloatArray,
    n: float,
    anchored: int,
) -> tuple[bool, bool]:
    """Fill in the penalties for `n` pairs; tell of feedback, and of extrapolation.

    `last` is the newest pair. The first `anchored` targets are next states.
    """
    first, lead, n_channels = stream.first, stream.lead, stream.n_channels
    spare = max(n - first, 0.5)
    # One or two coefficients gain nothing from shrinking (James and Stein).
    crowding = max(first - 3, 0) / n
    for j in range(first):
        rows[0, j] = last[j] - factor[-1, j]
        rows[1, j] = last[following(stream, j)] - factor[-1, j]
    # No pair of the window has a leverage above 1, so a vector that has lies outside.
    own = leverage(factor, first, sizes[FLOOR], rows)
    # With y, the last pair holds the newest sample: judge it by the pairs before it.
    limit = 1 - own if stream.n_y else 1.0
    outside = not leverage(factor, first, sizes[FLOOR], rows[1:]) <= limit

    # The roughness is the squared residual as a share of the squared steps.
    roughness = moving = whitest = 0.0
    for t in range(first, first + stream.n_targets):
        spread = sizes[SPREAD, t]
        if not spread:
            continue
        steps = _steps(factor, sizes, t, 1 + lead + t - first) if anchored else 1.0
        residual = 0.0
        if not own < 1 - _NEAR_ONE:
            # A fit that would pass through any last pair has shown no residual.
            residual = steps
        elif sizes[RESIDUAL, t] > CLEAR * sizes[FLOOR, t]:
            residual = square(sizes[RESIDUAL, t] / spread) * n / spare
        sizes[NOISE, t] = spread * np.sqrt(crowding / 2 * residual)
        roughness += min(residual / steps, 1.0)
        whitest = max(whitest, residual)
        moving += 1
    if not roughness:
        return False, False
    roughness /= moving

    feedback, noisy = False, True
    # The controls come first, as they may show that the residual is no noise.
    for channel in range(n_channels - 1, -1, -1):
        target = first + channel
        share = _SMALLEST
        root = 0.0
        if not anchored:
            share += crowding / 2
        elif channel < stream.n_targets:
            root = sizes[NOISE, target] * noisy
        else:
            # A control has no step to be anchored to, so few pairs mislead it most.
            share += square(max(crowding - _CROWDED, 0.0) / 2)
            explained = (
                0.0
                if stream.n_y
                else _fed_back_share(sizes, target, stream.n_states, spare)
            )
            if explained:
                left = square(sizes[FED_BACK, target] / sizes[SPREAD, target])
                left *= n / spare / explained
                if left > _WHITE and left * _WHITE > whitest:
                    # No controller makes white noise of states that have a memory:
                    # this is a random input, which an accelerometer feels at once.
                    noisy = False
                else:
                    root = sizes[FED_BACK, target] * np.sqrt(explained)
                    feedback = True
        # A channel that has just woken up is large in its newest samples only.
        size = sizes[SPREAD, target] if channel < anchored or not stream.n_y else 0.0
        # With feedthrough, a control's first column comes before the delay vector.
        start = 1 + (lead + channel) % n_channels
        for j in range(start, first, n_channels):
            size = max(size, sizes[SPREAD, j])
        least = np.sqrt(roughness * share) * size
        for j in range(start, first, n_channels):
            sizes[SCALE, j], sizes[NOISE, j] = size, root
            sizes[LEAST, j] = max(sizes[LEAST, j], least)
    return feedback, anchored > 0 and (outside or crowding > _CROWDED)


@jitable
def following(stream: Stream, j: int) -> int:
    """Return where a pair has regressor `j` of the next one, if the controls are held.

    The next pair's newest sample is this one's target. With y, it is this one's own.
    """
    if j <= stream.lead or stream.n_y:
        return j
    is_newest = j <= stream.lead + stream.n_channels
    return j + stream.first - 1 - stream.lead if is_newest else j - stream.n_channels


@jitable
def _steps(factor: FloatArray, sizes: FloatArray, target: int, state: int) -> float:
    """Return the squared norm of ``target - state``, in the target's spreads."""
    scale = 1 / sizes[SPREAD, target]
    total = square(CLEAR * sizes[FLOOR, target] * scale)
    for i in range(1, target + 1):
        before = factor[i, state] if i <= state else 0.0
        total += square((factor[i, target] - before) * scale)
    return total


@jitable
def _fed_back_share(sizes: FloatArray, control: int, m: int, spare: float) -> float:
    """Return the share of a control's residual that the states' explain, if real."""
    explained = sizes[FED_BACK, control]
    if explained <= CLEAR * sizes[FLOOR, control] or not sizes[SPREAD, control]:
        return 0.0
    share = 1 / (1 + square(sizes[RESIDUAL, control] / explained))
    # Chance exceeds 3 m + 12 once in 10,000 times (chi-squared, m degrees of freedom).
    # With few pairs it could explain anything, and then the larger part decides.
    return share if share > min((3 * m + 12) / spare, 0.5) else 0.0
