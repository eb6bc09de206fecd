"""Feeding a model its own forecasts.

Models are held in an array of shape (orders, 1 + regressors, padded targets). The last
uses all delays, and each one before it a sample less.

A path holds samples, the newest first: one for each step, and then the history.
"""

from typing import Any

import numpy as np

from ..arrays import FloatArray
from .compiling import kernel
from .lanes import LANES, axpy, load, store, times
from .triangular import clear

# A forecast may diverge if it moves this many standard deviations of the data.
_FAR = 20


@kernel
def roll(
    models: FloatArray,
    path: FloatArray,
    known: int,
    m: int,
    one: float,
    out: FloatArray,
) -> None:
    """Forecast one row of `out` after the other, from `known` samples of history.

    The steps' controls are planned in `path`, and their `m` states get filled in. The
    intercept counts `one` times.
    """
    n_channels = path.shape[1]
    n_delays, lead = divmod(models.shape[1] - 1, n_channels)
    samples: Any = path.flat
    for step in range(len(out)):
        order = min(known + step, n_delays)
        model = models[len(models) - 1 - n_delays + order]
        row = len(out) - 1 - step
        n = lead + order * n_channels
        base = (row + 1) * n_channels - lead - 1
        for k in range(0, m, LANES):
            # Two sums, and the oldest samples first, so that few products must wait.
            even = times(one, load(model, 0, k))
            odd = times(samples[base + n] if n % 2 else 0.0, load(model, n, k))
            for j in range(n - n % 2, 0, -2):
                odd = axpy(samples[np.uint64(base + j)], load(model, j, k), odd)
                even = axpy(
                    samples[np.uint64(base + j - 1)], load(model, j - 1, k), even
                )
            store(out, step, k, axpy(1.0, odd, even))
        for j in range(m if row else 0):
            path[np.uint64(row), np.uint64(j)] = out[step, np.uint64(j)]


@kernel
def run_ahead(
    models: FloatArray,
    path: FloatArray,
    steps: FloatArray,
    history: FloatArray,
    plan: FloatArray,
    deviations: FloatArray,
    out: FloatArray,
) -> bool:
    """Fill `out` with the states after `history`, and tell whether one moves far.

    `history` has its newest sample first, and `plan` the controls of each row of
    `out`, the last of them held. A state has its own entry of `deviations`.
    """
    n_steps, m = out.shape
    known, n_channels = history.shape
    for j in range(n_channels):
        for i in range(known):
            path[n_steps + i, j] = history[i, j]
        for i in range(n_steps if j >= m else 0):
            path[i, j] = plan[min(n_steps - 1 - i, len(plan) - 1), j - m]
    roll(models, path, known, m, 1.0, steps[:n_steps])
    far = False
    for j in range(m):
        for i in range(n_steps):
            out[i, j] = steps[i, j]
            far |= not abs(out[i, j] - history[0, j]) < _FAR * (deviations[j] or np.inf)
    return far


@kernel
def fill_gain(
    models: FloatArray,
    path: FloatArray,
    steps: FloatArray,
    known: int,
    gain: FloatArray,
) -> None:
    """Fill in what each control adds to each state, after `known` samples of history.

    `gain` is zero, and has the shape (steps, states, steps, controls). The controls of
    its first step belong to the newest sample, and those of its last are held.
    """
    n_steps, m, _, n_controls = gain.shape
    n_delays, lead = divmod(models.shape[1] - 1, path.shape[1])
    for control in range(n_controls):
        for row in range(n_steps + (lead > 0)):
            # With feedthrough, the response starts in the control's own row.
            start = max(row - (lead > 0), 0)
            # From a full history on, it is the response before, a step later.
            if row <= (lead > 0) or known + start <= n_delays:
                length = n_steps - start
                clear(path[: length + n_delays])
                path[length - row + start, m + control] = 1.0
                roll(models, path, known + start, m, 0.0, steps[:length])
            column = min(row, n_steps - 1)
            for step in range(start, n_steps):
                for j in range(m):
                    gain[step, j, column, control] += steps[step - start, j]
