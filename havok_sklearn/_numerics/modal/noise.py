"""What the residual of a fit says about the noise: its size, colour and timing."""

from functools import cached_property

import numpy as np
from scipy import fft, special
from scipy.ndimage import uniform_filter1d

from ..arrays import FloatArray
from .varpro import Fit

# The levels below are for channels of unit variance.
RESOLUTION = (
    1e-14  # a smaller share of the variance may be a solver's or a file's error
)
_ROUNDING = 1e-24  # the least variance of the noise
_WINDOW = 25  # frequencies or samples over which a local level is averaged
_FALSE_ALARM = 1e-3


class Noise:
    """The noise behind the residual of a fit.

    Attributes
    ----------
    weights : ndarray of shape (n_channels, n_channels)
        ``residual @ weights`` has uncorrelated channels of unit variance.
    freedom : int
        Degrees of freedom of the residual.
    negligible : bool
        Whether the fit is as good as exact.
    """

    def __init__(self, fit: Fit) -> None:
        self._terms, residual = fit.terms, fit.residual
        n_rows, n_channels = residual.shape
        self.freedom = max(residual.size - fit.n_parameters, 1)
        covariance = residual.T @ residual * (n_channels / self.freedom)
        self.negligible = bool(np.diag(covariance).max() < RESOLUTION)
        spread = np.sqrt(np.diag(covariance) + _ROUNDING)
        correlation = covariance / spread / spread[:, None]
        np.fill_diagonal(correlation, 1.0)
        values, vectors = np.linalg.eigh(correlation)
        # Estimated correlations overstate how quiet the quietest direction is.
        values = np.maximum(values, 0) + (n_channels - 1) / n_rows
        self.weights = vectors / np.sqrt(values) / spread[:, None]
        self.whitened = residual @ self.weights

    @cached_property
    def spectrum(self) -> FloatArray:
        """Each whitened channel's level by frequency; exactly 1 where it is white."""
        profile = _profile(power_spectrum(self.whitened), _WINDOW, freedom=2)
        # Each term has absorbed the noise of a few frequencies around its own.
        absorbed = np.zeros((len(profile), 1))
        for term in self._terms:
            place = np.clip(term.pole.imag / np.pi, 0, 1) * (len(profile) - 1)
            absorbed[int(place)] += 1 + term.degree
        left = np.maximum(1 - uniform_filter1d(absorbed, _WINDOW, axis=0), 0.25)
        return np.where(profile == 1, 1.0, profile / left)

    @cached_property
    def envelope(self) -> FloatArray:
        """Each whitened channel's level by row; exactly 1 where it is steady."""
        return _profile(self.whitened**2, 2 * _WINDOW, freedom=1)

    @property
    def coloured(self) -> bool:
        """Whether the residual has more structure than white noise."""
        return not self.negligible and bool((self.spectrum != 1).any())

    def level(self, signal: FloatArray) -> float:
        """Return the noise variance at the frequencies and times of a whitened signal.

        The inner product of the signal with the noise has the variance
        ``level * sum(signal**2)``.
        """
        if self.negligible or not signal.any():
            return 1.0
        level = max(float(np.average(self.envelope, weights=signal**2)), 1.0)
        if self.coloured:
            level *= float(np.average(self.spectrum, weights=power_spectrum(signal)))
        return level


def power_spectrum(rows: FloatArray) -> FloatArray:
    """Return the periodogram of each column; white noise gives its variance."""
    return abs(fft.rfft(rows, axis=0)) ** 2 / len(rows)


def predictable_variance(residual: FloatArray) -> FloatArray:
    """Return the variance of each column that lies above its white floor."""
    smooth = _smooth(power_spectrum(residual), _WINDOW)
    return np.maximum(np.mean(residual**2, axis=0) - np.median(smooth, axis=0), 0)


def _profile(power: FloatArray, window: int, freedom: int) -> FloatArray:
    """Return `power` smoothed and over its mean, or 1 for columns that look flat.

    Each entry is taken as chi-squared with `freedom` degrees. A narrow and a wide
    average are tested, for a peak and for a tilt.
    """
    power = power / np.maximum(power.mean(axis=0), 1e-300)
    uneven = np.zeros(power.shape[1], dtype=bool)
    for width in (min(window, len(power) // 4 + 1), len(power) // 4 + 1):
        chance = _FALSE_ALARM * width / (10 * power.size)
        limit = special.chdtri(freedom * width, chance) / (freedom * width)
        inner = slice(width // 2, len(power) - (width - 1) // 2)
        uneven |= _smooth(power, width)[inner].max(axis=0) > limit
    return np.where(uneven, _smooth(power, window), 1.0)


def _smooth(power: FloatArray, window: int) -> FloatArray:
    # The running sum leaves rounding errors, of either sign, behind a tall peak.
    smooth = uniform_filter1d(power, window, axis=0)
    return np.maximum(smooth, 1e-14 * smooth.max(axis=0))
