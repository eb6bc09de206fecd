"""The best linear estimate of a window of which only the newest samples are known.

A window is modelled as ``factors.T @ z`` plus white noise, with z standard normal.
With as many factors as the window has values this is its whole covariance; with fewer
it stays small for long windows. Conditioning on one value after another, newest first,
gives the mean of z for every length of history in one sweep.
"""

import numpy as np

from ..arrays import FloatArray
from ..jit import compiled
from .svd import Spectrum


def window_factors(
    spectrum: Spectrum, n_rows: int, floor: float = 1e-7
) -> tuple[FloatArray, float]:
    """Return the factors (orthogonal rows) and the noise variance of the windows.

    The noise is at least `floor` times the largest factor, so that the estimate
    doesn't extrapolate from rounding errors.
    """
    variances = spectrum.values**2 / n_rows
    if not variances.any():
        return spectrum.vectors[:0].copy(), 1.0
    noise = spectrum.rest / n_rows if spectrum.n_unlisted else variances[-1] / 2
    noise = max(float(noise), floor**2 * float(variances[0]))
    kept = variances > 1.001 * noise
    lengths = np.sqrt(variances[kept] - noise)
    return spectrum.vectors[kept] * lengths[:, np.newaxis], noise


def factor_scores(
    x: FloatArray, mean: FloatArray, factors: FloatArray, noise: float, lag: int
) -> FloatArray:
    """Return the mean of z for each row of `x` that has no complete window."""
    n_delays = len(mean) // x.shape[1]
    head = np.array(x[: (n_delays - 1) * lag], order="C")
    if not len(head) or not len(factors):
        return np.zeros((len(head), len(factors)))
    return _sweep(head, np.array(mean), np.array(factors.T, order="C"), noise, lag).T


def score_weights(factors: FloatArray, noise: float, weights: FloatArray) -> FloatArray:
    """Return what turns scores into the mean of ``window @ weights``.

    The second term is the white part of the known samples, which the scores imply.
    """
    inflation = 1 + noise / np.sum(factors**2, axis=1, keepdims=True)
    return inflation * (factors @ weights)


@compiled(fastmath={"reassoc", "contract"})
def _sweep(
    head: FloatArray, mean: FloatArray, loadings: FloatArray, noise: float, lag: int
) -> FloatArray:
    """Run Potter's square-root Kalman update on all rows; they share its gains."""
    n_rows, n_channels = head.shape
    width, k = loadings.shape
    scores = np.zeros((k, n_rows))
    root = np.zeros((k, k))
    for i in range(k):
        root[i, i] = 1.0
    seen = np.zeros(k)
    surprise = np.zeros(n_rows)
    for age in range((n_rows - 1) // lag + 1):
        first = age * lag
        for channel in range(n_channels):
            place = width - (age + 1) * n_channels + channel
            for t in range(n_rows - first):
                surprise[t] = head[t, channel] - mean[place]
            seen[:] = 0.0
            for i in range(k):
                loading, row = loadings[place, i], scores[i, first:]
                for j in range(k):
                    seen[j] += loading * root[i, j]
                for t in range(len(row)):
                    surprise[t] -= loading * row[t]
            variance = noise
            for j in range(k):
                variance += seen[j] * seen[j]
            shrink = 1.0 / (1.0 + np.sqrt(noise / variance))
            for i in range(k):
                gain, row = 0.0, scores[i, first:]
                for j in range(k):
                    gain += root[i, j] * seen[j]
                gain /= variance
                for j in range(k):
                    root[i, j] -= shrink * gain * seen[j]
                for t in range(len(row)):
                    row[t] += gain * surprise[t]
    return scores
