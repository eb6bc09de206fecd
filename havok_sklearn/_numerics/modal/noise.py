"""What the residual of a fit says about the noise: its size, colour and direction."""

from collections.abc import Sequence

import numpy as np
from scipy import special
from scipy.ndimage import uniform_filter1d

from ..arrays import ComplexArray, FloatArray
from .spectrum import LEAST_EXPONENT, LIFETIME, LineSpectrum, half_width, peak_row

# A smaller share of a channel's variance may be a solver's or a file's error.
RESOLUTION = 1e-14
FALSE_ALARM = 1e-3  # chance that white noise passes for a mode, or for coloured
_BLOCK = 12  # lines in a median: a peak or two must not move it
_CHANCE_EXCESS = 2.5  # the mean power of a narrow peak's ten lines seldom gets there
_COLOUR_MARGIN = 2.0  # a level from three such medians may be this much too low


class Noise:
    """The noise behind the residuals of a fit to channels of unit variance.

    It is taken as one covariance of the channels, times a level for each line.

    Attributes
    ----------
    whitener, colourer : ndarray of shape (n_channels, n_channels)
        The second is the inverse of the first.
    deviations : ndarray of shape (n_channels,)
        Each channel's noise at a level of 1.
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
        spectra: Sequence[LineSpectrum],
        residuals: Sequence[ComplexArray],
        poles: ComplexArray,
        n_terms: int,
    ) -> None:
        """`n_terms` counts the real numbers fitted to each channel and input."""
        self._spectra = spectra
        self._omega = np.concatenate([each.omega for each in spectra])
        stacked = np.vstack(residuals)
        self._n_lines, n_channels = stacked.shape
        n_values = np.array([each.n_values for each in spectra])
        spare = np.maximum(n_values - n_terms * spectra[0].inputs.shape[1], 0)
        self.freedom = max(n_channels * int(spare.sum()) - 2 * len(poles), 1)
        self._unbiased = n_channels * n_values.sum() / self.freedom
        # The poles may crowd into one band of a short stretch, and leave no residual
        # there. Such a stretch says little about its noise.
        self._telling = (spare > 0.9 * n_values) | (spare == spare.max())
        self.negligible = bool(np.mean(abs(stacked) ** 2, axis=0).max() < RESOLUTION)
        floor = RESOLUTION * self._n_lines / 100  # a pole's energy is tens of levels
        level = self._measure(residuals, poles, _whitener(stacked, floor))
        if self.coloured and n_channels > 1:  # else the loudest lines alone would count
            evened = stacked / np.sqrt(level / level.mean())[:, None]
            level = self._measure(residuals, poles, _whitener(evened, floor))
        self.colourer = np.linalg.inv(self.whitener)
        self.deviations = np.linalg.norm(self.colourer, axis=0)
        least = floor * np.sum(self.whitener**2, axis=0).max()
        level = np.maximum(level, least)
        if spectra[0].inputs.shape[1] > 1 and not self.negligible:
            for pole in poles[np.argsort(abs(poles.real))]:
                self._add_resonance(pole, level)
        self.levels = np.split(level, np.cumsum([len(each) for each in residuals])[:-1])

    def _whiten(self, residual: ComplexArray) -> ComplexArray:
        # Two real products cost half as much as a complex one.
        return np.asarray(
            residual.real.copy() @ self.whitener
            + 1j * (residual.imag.copy() @ self.whitener)
        )

    def _measure(
        self,
        residuals: Sequence[ComplexArray],
        poles: ComplexArray,
        whitener: FloatArray,
    ) -> FloatArray:
        """Whiten the residuals, and return the level on all the stretches' lines."""
        self.whitener = whitener
        self.whitened = list(map(self._whiten, residuals))
        self._powers = [np.mean(abs(each) ** 2, axis=1) for each in self.whitened]
        n_channels = len(self.whitener)
        logs = {
            k: _log_medians(power, n_channels)
            for k, power in enumerate(self._powers)
            if self._telling[k] and len(power) >= 2 * _BLOCK
        }
        self.coloured = (
            bool(logs)
            and not self.negligible
            and _uneven(np.concatenate(list(logs.values())), n_channels)
        )
        if not self.coloured:
            mean = np.concatenate(self._powers).mean()
            return np.full(self._n_lines, mean * self._unbiased)
        profiles = {
            k: _profile(self._spectra[k], log, poles) for k, log in logs.items()
        }
        longest = profiles[max(logs, key=lambda k: len(logs[k]))]
        return np.concatenate(
            [
                np.exp(np.interp(spectrum.omega, *profiles.get(k, longest)))
                for k, spectrum in enumerate(self._spectra)
            ]
        )

    def _add_resonance(self, pole: complex, level: FloatArray) -> None:
        """Add to `level` the most likely multiple of a pole's peak, if any.

        Noise in the forces, forces that weren't measured and nonlinear distortion all
        have that shape, which is too narrow for a median to follow.
        """
        width = abs(pole.real) + 2 / max(each.span for each in self._spectra)
        near = np.flatnonzero(abs(self._omega - pole.imag) < 40 * width)
        peak = 1 / (1 + ((self._omega[near] - pole.imag) / width) ** 2)
        sizes = level[near].min(initial=level.max()) * 2.0 ** np.arange(-1, 14)
        some = slice(None, None, len(near) // 400 + 1)
        ratios = 1 + np.outer(sizes, peak[some] / level[near[some]])
        power = np.concatenate(self._powers)[near[some]] / level[near[some]]
        evidence = (1 - 1 / ratios) @ power - np.log(ratios).sum(axis=1)
        if evidence.max() > -np.log(FALSE_ALARM) / 2:
            level[near] += sizes[evidence.argmax()] * peak
            self.coloured = True

    def level_at(self, omega: FloatArray) -> FloatArray:
        """Return the stretches' mean level at some frequencies."""
        pairs = zip(self._spectra, self.levels, strict=True)
        return np.mean([np.interp(omega, s.omega, level) for s, level in pairs], axis=0)

    def cost(self, residuals: Sequence[ComplexArray]) -> float:
        """Return the sum of squares of some residuals, in units of this noise."""
        pairs = zip(residuals, self.levels, strict=True)
        return sum(
            float(np.sum(abs(self._whiten(residual)) ** 2, axis=1) @ (1 / level))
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
        found, expected = np.full((2, len(poles)), 1e-300)
        for spectrum, residual, level, shape in zip(
            self._spectra, self.whitened, self.levels, shapes, strict=True
        ):
            widths = half_width(poles, spectrum.span) + 2 * np.pi / spectrum.span
            edges = poles.imag + np.outer([-4, 4], widths)
            for k, near in enumerate(map(slice, *spectrum.omega.searchsorted(edges))):
                offset = (spectrum.omega[near] - poles[k].imag) / (2 * widths[k])
                window = 1 / (1 + offset**2) / level[near]
                along = np.sum(abs(residual[near] @ shape[k].conj().T) ** 2, axis=1)
                found[k] += window / level[near] @ along
                expected[k] += window.sum() * np.sum(abs(shape[k]) ** 2)
        ratios = found / expected
        at_peaks = np.where(
            ratios > (1 if self.coloured else _CHANCE_EXCESS), ratios, 1
        )
        return np.maximum(at_peaks, self._while_ringing(poles))

    def _while_ringing(self, poles: ComplexArray) -> FloatArray:
        """Return the noise's power while each pole rings, over its mean power.

        A clock's jitter and a sensor's distortion fade with the motion.
        """
        if self.negligible or self._spectra[0].inputs.shape[1] > 1:
            return np.ones(len(poles))
        found, expected, squares = np.zeros((3, len(poles)))
        for spectrum, residual, level in zip(
            self._spectra, self.whitened, self.levels, strict=True
        ):
            length = spectrum.length
            power = np.sum(
                spectrum.in_time(residual / np.sqrt(level)[:, None]) ** 2, axis=1
            )
            edges = np.unique(np.geomspace(1, length / 2, 30).astype(int))
            edges = np.unique(np.r_[0, edges, length - edges, length])
            middles = (edges[1:] + edges[:-1] - 1) / 2 - peak_row(poles, length)[
                :, None
            ]
            weights = np.exp(
                np.maximum(2 * poles.real[:, None] * middles, LEAST_EXPONENT)
            )
            taken = 2 + 2 / residual.shape[1] / len(self._spectra)
            taken = taken / (weights @ np.diff(edges)) @ weights
            # What is gone in a small part of a pole's life is no noise to it.
            ages = abs(middles) + 0.5
            weights *= (
                np.minimum(LIFETIME * half_width(poles, length)[:, None] * ages, 1) ** 2
            )
            found += (
                weights
                @ np.add.reduceat(power, edges[:-1])
                / (power.mean() * self._unbiased + 1e-300)
            )
            # Each pole has absorbed the noise of a few rows while it rings.
            left = np.diff(edges) * np.maximum(
                1 - taken * length / spectrum.n_values, 0.15
            )
            expected += weights @ left
            squares += weights**2 @ left * length / spectrum.n_values
        freedom = expected**2 / squares
        chance = special.chdtri(freedom, 10 * FALSE_ALARM) / freedom
        return np.where(found > chance * expected, found / expected, 1)

    def distortion(self, poles: ComplexArray) -> float:
        """Return the residual's usual power at some peaks over that away from them.

        That is the louder side's, so that a slope is no peak.
        """
        levels = np.array(
            [
                peak_levels(
                    each.omega, power, poles.imag, 4 * half_width(poles, each.span)
                )
                for each, power in zip(self._spectra, self._powers, strict=True)
            ]
        )
        return float(np.median(levels[:, 0] / (levels[:, 2] + 1e-300)))


def peak_levels(
    omega: FloatArray, power: FloatArray, centres: FloatArray, widths: FloatArray
) -> FloatArray:
    """Return the mean `power` within `widths` of `centres`, and two rows beside.

    The second row is the level on the quieter side, and the third that on the louder.
    """
    levels = []
    edges = np.searchsorted(omega, np.array([centres - widths, centres + widths]))
    for start, stop in edges.T:
        near = power[max(start - 2, 0) : stop + 2]
        reach = 20 * len(near)
        sides = power[max(start - reach, 0) : start], power[stop : stop + reach]
        around = [np.median(side) / np.log(2) for side in sides if len(side) > 4]
        levels.append([near.mean(), *np.quantile(around or [near.mean()], [0, 1])])
    return np.transpose(levels)


def _whitener(residual: ComplexArray, floor: float) -> FloatArray:
    n_lines, n_channels = residual.shape
    parts = np.vstack([residual.real, residual.imag])
    covariance = parts.T @ parts / n_lines + floor * np.eye(n_channels)
    spread = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / spread / spread[:, None])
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
    starts = np.linspace(0, len(power) - _BLOCK, len(power) // _BLOCK).astype(int)
    medians = np.median(power[starts[:, None] + np.arange(_BLOCK)], axis=1)
    typical = special.gammaincinv(n_channels, 0.5) / n_channels
    return np.log(medians / typical + 1e-300)


def _profile(
    spectrum: LineSpectrum, logs: FloatArray, poles: ComplexArray
) -> tuple[FloatArray, FloatArray]:
    """Return the blocks' frequencies, and their levels' logarithms, smoothed."""
    n_lines, n_channels = spectrum.outputs.shape
    centres = np.linspace(0, n_lines - _BLOCK, len(logs)).astype(int) + _BLOCK // 2
    # Each pole has absorbed the noise of a few lines around its own.
    places = np.searchsorted(spectrum.omega, poles.imag) * len(logs) // n_lines
    counts = np.bincount(places.clip(max=len(logs) - 1), minlength=len(logs))
    taken = counts * (spectrum.inputs.shape[1] + 1 / n_channels) / _BLOCK
    left = np.maximum(1 - uniform_filter1d(taken, 3), 0.05)
    return spectrum.omega[centres], uniform_filter1d(logs, 3) - np.log(left)


def _uneven(logs: FloatArray, n_channels: int) -> bool:
    """Tell whether a stretch of blocks of any width stands out from the rest."""
    # The variance of a sample median, from the density of the power at its median.
    median = special.gammaincinv(n_channels, 0.5)
    density = np.exp(n_channels * np.log(median) - median - special.gammaln(n_channels))
    spread = 1 / (2 * density * np.sqrt(_BLOCK))
    limit = -special.ndtri(FALSE_ALARM / (2 * len(logs)))
    sums = np.append(0, np.cumsum(logs - logs.mean()))
    widths = 2 ** np.arange(int(np.log2(len(logs))))
    return any(
        np.max(sums[width:] - sums[:-width]) > limit * spread * np.sqrt(width)
        for width in widths
    )
