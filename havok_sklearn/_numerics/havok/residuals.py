"""What a model has left in its residual: the likelihood, and structure beyond noise."""

import numpy as np
from scipy import fft
from scipy.linalg import solve_toeplitz

from ..arrays import FloatArray

# Lags that take the colour out of noise, and too few to predict a sum of modes.
_COLOUR = 3
# An error below this share of the signal is as good as none.
_EXACT = 1e-11
# The lags in which structure is sought: colour, resonances and seasons.
_MEMORIES = 4, 32, 256


def whitened_variance(residual: FloatArray, order: int) -> FloatArray:
    """Return what an autoregression of `order` leaves of each column's mean square.

    The Yule–Walker equations count the first rows too, where fast modes live.
    """
    n = len(residual)
    columns = np.ascontiguousarray(residual.T)
    products = [
        np.vecdot(columns[:, k:], columns[:, : n - k]) for k in range(order + 1)
    ]
    ages = np.arange(order + 1)
    toeplitz = np.transpose(products)[:, np.abs(ages - ages[:, np.newaxis])] / n
    toeplitz += (1e-9 * toeplitz[:, :1, :1] + 1e-300) * np.eye(order + 1)
    return np.linalg.cholesky(toeplitz)[:, -1, -1] ** 2


def periodogram(x: FloatArray, size: int) -> FloatArray:
    """Return the power spectrum of `x`, padded to `size` rows, over all channels."""
    return np.sum(np.abs(fft.rfft(x, size, axis=0)) ** 2, axis=1)


def structure(residual: FloatArray) -> float:
    """Return the mean square of what the past of a residual predicts, chance aside.

    For each memory, one Yule–Walker fit serves all channels.
    """
    n = len(residual)
    orders = np.unique(np.minimum(_MEMORIES, n // 8))
    size = fft.next_fast_len(n + orders.max() + 1, real=True)
    products = fft.irfft(periodogram(residual, size), size) / residual.size
    products[0] += 1e-9 * products[0] + 1e-300
    left = np.full(len(orders), products[0])
    for place in np.flatnonzero(orders):
        following = products[1 : orders[place] + 1]
        left[place] -= following @ solve_toeplitz(products[: orders[place]], following)
    # A χ² of as many degrees of freedom as lags, and four of its deviations.
    chance = (orders + 4 * np.sqrt(2 * orders)) / n
    return float(
        max(np.mean(residual**2) - np.min(left / np.maximum(1 - chance, 0.1)), 0)
    )


def likelihood_error(
    residual: FloatArray, spread: FloatArray, n_gains: float, n_poles: int
) -> float:
    """Return the whitened RMS of a residual over `spread`, raised for its parameters.

    The channels count by their geometric mean, as in a likelihood with a variance for
    each. The `n_gains` linear parameters of a channel cost 3 each: Akaike's 2, and more
    because they gain more than that from coloured noise. A pole can pick among as many
    frequencies as there are rows, and so costs twice the logarithm of that.
    """
    n = len(residual)
    if n_gains >= n:
        return np.inf
    moving = spread > 0
    variance = whitened_variance(
        residual[:, moving] / spread[moving], min(_COLOUR, n // 16)
    )
    # Channels that share their noise, as copies do, are no separate witnesses.
    units = residual / (np.linalg.norm(residual, axis=0) + 1e-300)
    witnesses = max(len(variance) ** 2 / (np.sum((units.T @ units) ** 2) + 1e-300), 1)
    penalty = 3 * n_gains / (n - n_gains)
    penalty += 2 * n_poles * np.log(n) / (n * min(witnesses, len(variance)))
    return float(np.exp((np.mean(np.log(variance + _EXACT**2)) + penalty) / 2))
