"""Feeding a model its own forecasts.

Models are held in an array of shape (orders, 1 + regressors, padded targets). The last
uses all delays, and each one before it a sample less.
"""

from typing import Any

import numpy as np

from ..arrays import FloatArray
from .compiling import kernel
from .lanes import LANES, axpy, lane, load, store, times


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
    samples: Any = path.flat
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
            total = axpy(1.0, odd, even)
            store(out, step, k, total)
            for j in range(LANES if newest else 0):
                if k + j < m:
                    path[np.uint64(newest - 1), k + j] = lane(total, j)
