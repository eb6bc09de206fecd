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
    head: FloatArray, mean: FloatArray, factors: FloatArray, noise: float, lag: int
) -> FloatArray:
    """Return the mean of z for each of a segment's rows before its first window."""
    loadings, root = np.array(factors.T, order="C"), np.eye(len(factors))
    return _sweep(
        np.array(head, order="C"), np.array(mean), loadings, root, noise, lag
    ).T


def score_weights(factors: FloatArray, noise: float, weights: FloatArray) -> FloatArray:
    """Return what turns scores into the mean of ``window @ weights``.

    The second term is the white part of the known samples, which the scores imply.
    """
    inflation = 1 + noise / np.sum(factors**2, axis=1, keepdims=True)
    return inflation * (factors @ weights)


@compiled(fastmath={"reassoc", "contract"})
def _sweep(
    head: FloatArray,
    mean: FloatArray,
    loadings: FloatArray,
    root: FloatArray,
    noise: float,
    lag: int,
) -> FloatArray:
    """Run Potter's square-root Kalman update on all rows; they share its gains.

    `root` is the square root of the covariance of z, and is overwritten.
    """
    n_rows, n_channels = head.shape
    width, k = loadings.shape
    scores = np.zeros((k, n_rows))
    projected = np.zeros(k)
    innovation = np.zeros(n_rows)
    for age, first in enumerate(range(0, n_rows, lag)):
        for channel in range(n_channels):
            place = width - (age + 1) * n_channels + channel
            for t in range(n_rows - first):
                innovation[t] = head[t, channel] - mean[place]
            projected[:] = 0.0
            for i in range(k):
                loading, row = loadings[place, i], scores[i, first:]
                for j in range(k):
                    projected[j] += loading * root[i, j]
                for t in range(len(row)):
                    innovation[t] -= loading * row[t]
            variance = noise
            for j in range(k):
                variance += projected[j] * projected[j]
            shrink = 1.0 / (1.0 + np.sqrt(noise / variance))
            for i in range(k):
                gain, row = 0.0, scores[i, first:]
                for j in range(k):
                    gain += root[i, j] * projected[j]
                gain /= variance
                for j in range(k):
                    root[i, j] -= shrink * gain * projected[j]
                for t in range(len(row)):
                    row[t] += gain * innovation[t]
    return scores
