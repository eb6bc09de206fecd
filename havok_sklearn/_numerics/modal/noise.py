"""What the residual of a fit says about the noise: its size, colour and direction."""

from collections.abc import Sequence

import numpy as np
from scipy import special
from scipy.ndimage import uniform_filter1d

from ..arrays import ComplexArray, FloatArray
from .spectrum import Spectrum, half_width

# A smaller share of a channel's variance may be a solver's or a file's error.
RESOLUTION = 1e-14
FALSE_ALARM = 1e-3  # chance that white noise passes for a mode, or for coloured
_BLOCK = 12  # lines in a median: a peak or two must not move it
_COLOUR_MARGIN = 2.0  # a level from three such medians may be this much too low


class Noise:
    """The noise behind the residuals of a fit to channels of unit variance.

    It is taken as one covariance of the channels, times a level for each line.

    Attributes
    ----------
    whitener : ndarray of shape (n_channels, n_channels)
    whitened : list of ndarray
        Each stretch's ``residual @ whitener``, whose channels are uncorrelated.
    levels : list of ndarray
        Their variance on each line.
    coloured : bool
        Whether the level differs between lines by more than chance allows.
    negligible : bool
        Whether the fit is as good as exact.
    """

    def __init__(
        self,
        spectra: Sequence[Spectrum],
        residuals: Sequence[ComplexArray],
        poles: ComplexArray,
        n_parameters: int,
    ) -> None:
        self._spectra = spectra
        stacked = np.vstack(residuals)
        self._n_lines, n_channels = stacked.shape
        n_values = n_channels * sum(each.n_values for each in spectra)
        self.freedom = max(n_values - n_parameters, 1)
        self.negligible = bool(np.mean(abs(stacked) ** 2, axis=0).max() < RESOLUTION)
        floor = (
            RESOLUTION * self._n_lines / 100
        )  # a pole's energy must be 100 levels or so
        self.whitener = _whitener(stacked, floor)
        self._measure(residuals, poles, n_values)
        if self.coloured and n_channels > 1:  # else the loudest lines alone would count
            levels = np.concatenate(self.levels)[:, None]
            self.whitener = _whitener(stacked / np.sqrt(levels / levels.mean()), floor)
            self._measure(residuals, poles, n_values)
        least = floor * np.sum(self.whitener**2, axis=0).max()
        self.levels = [np.maximum(level, least) for level in self.levels]

    def _measure(
        self, residuals: Sequence[ComplexArray], poles: ComplexArray, n_values: int
    ) -> None:
        self.whitened = [residual @ self.whitener for residual in residuals]
        self.powers = [np.mean(abs(each) ** 2, axis=1) for each in self.whitened]
        n_channels = len(self.whitener)
        logs = [_log_medians(power, n_channels) for power in self.powers]
        self.coloured = not self.negligible and _uneven(logs, n_channels)
        if not self.coloured:
            mean = np.concatenate(self.powers).mean() * n_values / self.freedom
            self.levels = [np.full(len(power), mean) for power in self.powers]
            return
        self.levels = []
        for spectrum, power, log in zip(self._spectra, self.powers, logs, strict=True):
            if len(log) < 2:
                self.levels.append(
                    np.full(len(power), power.mean() * n_values / self.freedom)
                )
                continue
            centres = np.linspace(0, len(power) - _BLOCK, len(log)) + (_BLOCK - 1) / 2
            # Each pole has absorbed the noise of a few lines around its own.
            places = (
                np.searchsorted(spectrum.omega, poles.imag) * len(log) // len(power)
            )
            taken = np.bincount(places.clip(max=len(log) - 1), minlength=len(log))
            taken = taken * (spectrum.inputs.shape[1] + 1 / n_channels) / _BLOCK
            left = np.maximum(1 - uniform_filter1d(taken, 3), 0.25)
            smooth = uniform_filter1d(log, 3) - np.log(left)
            self.levels.append(
                np.exp(np.interp(np.arange(len(power)), centres, smooth))
            )

    def cost(self, residuals: Sequence[ComplexArray]) -> float:
        """Return the sum of squares of some residuals, in units of this noise."""
        pairs = zip(residuals, self.levels, strict=True)
        return sum(
            float(np.sum(abs(residual @ self.whitener) ** 2, axis=1) @ (1 / level))
            for residual, level in pairs
        )

    def threshold(self, n_parameters: int) -> float:
        """Return the fall in the cost that so many more parameters must bring."""
        # A pole can try about as many places as there are samples.
        chance = FALSE_ALARM / (2 * self._n_lines)
        quantile = special.fdtri(n_parameters, self.freedom, 1 - chance)
        return float(
            n_parameters * quantile / 2 * (_COLOUR_MARGIN if self.coloured else 1)
        )

    def excess(self, poles: ComplexArray, shapes: Sequence[ComplexArray]) -> FloatArray:
        """Return how far the noise at each peak, along its shape, exceeds the level.

        Unmeasured forces and nonlinearity disturb a mode just there. `shapes` holds
        each stretch's whitened amplitudes, as (poles, inputs, channels).
        """
        found = np.full(len(poles), 1e-300)
        expected = found.copy()
        for spectrum, residual, level, shape in zip(
            self._spectra, self.whitened, self.levels, shapes, strict=True
        ):
            spacing = np.median(np.diff(spectrum.omega, prepend=0))
            widths = half_width(poles, spectrum.length) + spacing
            starts = np.searchsorted(spectrum.omega, poles.imag - 4 * widths)
            stops = np.searchsorted(spectrum.omega, poles.imag + 4 * widths)
            for k, near in enumerate(map(slice, starts, stops)):
                offset = (spectrum.omega[near] - poles[k].imag) / (2 * widths[k])
                window = 1 / (1 + offset**2) / level[near]
                along = np.sum(abs(residual[near] @ shape[k].conj().T) ** 2, axis=1)
                found[k] += window / level[near] @ along
                expected[k] += window.sum() * np.sum(abs(shape[k]) ** 2)
        return np.maximum(found / expected, 1) if self.coloured else np.ones(len(poles))

    def distortion(self, pole: complex) -> float:
        """Return the residual's power at a pole's peak over that well away from it."""
        ratios = []
        for spectrum, power in zip(self._spectra, self.powers, strict=True):
            width = abs(pole.real) + 2 / spectrum.length
            start, stop = np.searchsorted(
                spectrum.omega, pole.imag + 4 * width * np.array([-1, 1])
            )
            near = power[max(start - 4, 0) : stop + 4]
            reach = 20 * len(near)
            sides = power[max(start - reach, 0) : start], power[stop : stop + reach]
            # The louder side, so that a slope is no peak.
            around = max(np.median(side) if len(side) > 4 else np.inf for side in sides)
            ratios.append(near.mean() / (around / np.log(2) + 1e-300))
        return float(np.median(ratios)) if self.coloured else 1.0


def _whitener(residual: ComplexArray, floor: float) -> FloatArray:
    n_lines, n_channels = residual.shape
    covariance = (residual.conj().T @ residual).real / n_lines
    spread = np.sqrt(covariance.diagonal() + floor)
    correlation = covariance / spread / spread[:, None]
    np.fill_diagonal(correlation, 1.0)
    values, vectors = np.linalg.eigh(correlation)
    # Estimated correlations overstate how quiet the quietest direction is.
    values = np.maximum(values, 0) + (n_channels - 1) / (2 * n_lines)
    return vectors / np.sqrt(values) / spread[:, None]


def structured_power(residual: ComplexArray) -> FloatArray:
    """Return the mean power of each column that lies above its white floor."""
    power = abs(residual) ** 2
    smooth = uniform_filter1d(power, 2 * _BLOCK + 1, axis=0)
    return np.maximum(power.mean(axis=0) - np.median(smooth, axis=0), 0)


def _log_medians(power: FloatArray, n_channels: int) -> FloatArray:
    """Return the logarithm of the noise's variance in blocks of lines."""
    count = len(power) // _BLOCK
    starts = np.linspace(0, len(power) - _BLOCK, count).astype(int)
    blocks = np.sort(power[starts[:, None] + np.arange(_BLOCK)], axis=1)
    medians = (blocks[:, _BLOCK // 2 - 1] + blocks[:, _BLOCK // 2]) / 2
    typical = special.gammaincinv(n_channels, 0.5) / n_channels
    return np.log(medians / typical + 1e-300)


def _uneven(logs: Sequence[FloatArray], n_channels: int) -> bool:
    """Tell whether a stretch of blocks of any width stands out from the rest."""
    joined = np.concatenate(logs)
    if len(joined) < 2:
        return False
    # The variance of a sample median, from the density of the power at its median.
    median = special.gammaincinv(n_channels, 0.5)
    density = np.exp(n_channels * np.log(median) - median - special.gammaln(n_channels))
    spread = 1 / (2 * density * np.sqrt(_BLOCK))
    limit = -special.ndtri(FALSE_ALARM / (2 * len(joined)))
    sums = np.append(0, np.cumsum(joined - joined.mean()))
    widths = 2 ** np.arange(int(np.log2(len(joined))))
    return any(
        np.max(sums[width:] - sums[:-width]) > limit * spread * np.sqrt(width)
        for width in widths
    )
