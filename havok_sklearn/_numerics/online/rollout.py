"""Feeding a model its own forecasts.

Models are held in an array of shape (orders, 1 + regressors, padded targets). The last
uses all delays, and each one before it a sample less.
"""

import math

import numpy as np

from ..arrays import FloatArray
from .lanes import LANES, axpy, load, store, times
from .triangular import entry, kernel


@kernel
def roll(
    models: FloatArray, path: FloatArray, known: int, m: int, out: FloatArray
) -> None:
    """Forecast one row of `out` after the other, from `known` samples of history.

    `path` holds samples, the newest first, and starts with one for each step after
    the first: their controls are planned, and their `m` states get filled in.
    """
    n_channels = path.shape[1]
    n_delays = (models.shape[1] - 1) // n_channels
    samples = path.flat
    for step in range(len(out)):
        order, newest = min(known + step, n_delays), len(out) - 1 - step
        model = models[len(models) - 1 - n_delays + order]
        n, base = order * n_channels, newest * n_channels - 1
        for k in range(0, m, LANES):
            # Two sums, and the oldest samples first, so that few products must wait.
            even = load(model, 0, k)
            odd = times(samples[base + n] if n % 2 else 0.0, load(model, n, k))
            for j in range(n - n % 2, 0, -2):
                odd = axpy(samples[np.uint64(base + j)], load(model, j, k), odd)
                even = axpy(
                    samples[np.uint64(base + j - 1)], load(model, j - 1, k), even
                )
            store(out, step, k, axpy(1.0, odd, even))
        if newest:
            for j in range(m):
                path[np.uint64(newest - 1), j] = out[step, j]


@entry
def run_ahead(
    models: FloatArray,
    history: FloatArray,
    plan: FloatArray,
    limits: FloatArray,
    out: FloatArray,
) -> bool:
    """Fill `out` with the states after `history`, and tell whether they diverge.

    `history` has its newest sample first, and `plan` the controls of each row of
    `out`. A state diverges if it overflows, or if it moves by more than its limit
    and ten times as far as in the first half of the way.
    """
    (n_steps, m), (known, n_channels) = out.shape, history.shape
    path = np.empty((n_steps - 1 + known, n_channels))
    steps = np.empty((n_steps, models.shape[2]))
    for j in range(n_channels):
        for i in range(known):
            path[n_steps - 1 + i, j] = history[i, j]
        for i in range(n_steps - 1 if j >= m else 0):
            path[i, j] = plan[n_steps - 2 - i, j - m]
    roll(models, path, known, m, steps)
    diverges = False
    for j in range(m):
        early = moved = 0.0
        for i in range(n_steps):
            out[i, j] = steps[i, j]
            moved = max(moved, abs(steps[i, j] - history[0, j]))
            early = moved if 2 * i < n_steps else early
        diverges |= not math.isfinite(out[-1, j])
        diverges |= moved > limits[j] > 0 and moved > 10 * early
    return diverges
