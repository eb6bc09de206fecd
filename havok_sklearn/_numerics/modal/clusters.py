"""Which poles of a fit are one mode.

A real structure is not quite linear, and not quite the same from one second to the
next. A fit follows that with further poles around a mode.
"""

import numpy as np

from ..arrays import BoolArray
from ..memo import remembered
from .drift import Envelope
from .fit import PoleFit
from .linking import SAME_SHAPE, mac
from .shares import FAINT, MISFIT, SLIGHT
from .spectrum import half_width, is_complex

_MARGINAL = 30.0  # times the gain that a pole needs to pass its test
_DISTORTED = 4.0  # the residual's power at a peak over that around it; chance gives 2
_SHOULDER = 0.25  # of a peak's energy; a weaker pole with more makes a peak of its own
# Distances between two poles, in the sum of their half widths.
_WITHIN = 0.7  # the weaker lies within the stronger's half-power band
_ONE_PEAK = 2 * _WITHIN  # the weaker is a shoulder of the stronger's peak
_OVERLAP = 2.0  # the peaks run together
_SIDE_BAND = 4.0  # a slow sway of the supports puts side bands this far out


class Clusters:
    """The poles of a fit, with their energies in units of the noise.

    Attributes
    ----------
    energies : ndarray of shape (n_poles,)
    imperfect : bool
        Whether the fit misses the peaks by more than noise, as with real structures.
    """

    def __init__(self, fit: PoleFit) -> None:
        motions = fit.motions(fit.trust) @ fit.noise.whitener
        self._fit = fit
        poles = fit.poles
        self.energies = energies = np.sum(abs(motions) ** 2, axis=1) + 1e-300
        self._alike = mac(motions, motions) > SAME_SHAPE
        self._widths = widths = half_width(poles, fit.span)
        self._distances = abs(poles.imag - poles.imag[:, None]) / (
            widths + widths[:, None]
        )
        # A drift takes a few cycles to show, and a force can't resolve a steady line.
        self._rings = is_complex(poles) & (poles.imag > 2 * np.pi * widths)
        self._rings &= (fit.band[0] < poles.imag) & (poles.imag < fit.band[1])
        self._rings &= abs(poles.real) * fit.span >= fit.forced
        strongest = poles[np.argsort(-energies * self._rings, kind="stable")[:3]]
        self.imperfect = (fit.rough and not fit.forced) or (
            fit.noise.coloured and fit.noise.distortion(strongest) > _DISTORTED
        )
        # A faint second or third harmonic betrays a nonlinearity too.
        harmonic = abs(poles.imag - np.c_[[2, 3]] * strongest[0].imag) < widths
        faint = energies < FAINT * energies.max()
        self._nonlinear = self.imperfect or bool(np.any(harmonic & faint & self._rings))
        # A linear structure's poles stand far above their test, or else alone.
        self._doubtful = self._nonlinear | (fit.solution.gains < _MARGINAL * fit.bars)
        # Close modes of different shapes are the exception, unless the channels were
        # measured one after another.
        split = np.any(~self._alike & (self._distances < _WITHIN), axis=1)
        self._in_turn = (
            np.average(split, weights=np.sqrt(energies) * self._rings + 1e-300) > 0.5
        )

    def _side_bands(self, k: int) -> BoolArray:
        """Tell which poles only mend a real structure's imperfections around pole k."""
        offsets = self._fit.poles.imag - self._fit.poles[k].imag
        flank = self.energies[k] * self._widths[k] / (self._widths[k] ** 2 + offsets**2)
        faint = self.energies / self._widths < FAINT * flank
        faint &= self.energies < MISFIT * self.energies[k]
        # Poles that cancel each other have vast energies, but explain little.
        faint &= self._fit.solution.gains < self._fit.solution.gains[k]
        slight = self.energies < SLIGHT * self.energies[k]
        faint &= self._doubtful | (slight & (not self._fit.noise.negligible))
        return self._rings[k] & faint & (self._distances[k] < _SIDE_BAND)

    def is_background(self, k: int) -> bool:
        """Tell a broad pole that only mends the flanks of a real structure's peak."""
        heights = self.energies / self._widths
        sharper = (4 * self._widths < self._widths[k]) & (heights > heights[k])
        sharper &= self._rings & (self._widths > 3 / self._fit.span)  # no tones
        return bool(
            np.any(self._doubtful[k] & sharper & (self._distances[k] < _OVERLAP))
        )

    def mode(self, k: int, free: BoolArray) -> tuple[list[int], complex, complex]:
        """Return the poles among `free` that are one mode with pole k, and that mode.

        Its pole comes with the standard errors of the real and the imaginary part.
        """
        poles = self._fit.poles
        side_bands = free & self._side_bands(k)
        rest = free & self._rings & self._rings[k] & ~side_bands
        rest &= self._alike[k] | (self._in_turn & (self._distances[k] < _OVERLAP))
        rest &= 10 * self._widths > self._widths[k]  # a tone is no part of a broad peak
        chain, cause = [k], ""
        for j in chain:
            linked = np.flatnonzero(rest & (self._distances[j] < _OVERLAP))
            chain += [i for i in linked.tolist() if i not in chain]
        chain.sort(key=lambda j: abs(poles[j] - poles[k]))
        while len(chain) > 1 and not (cause := self._cause(chain)):
            chain.pop()
        # The nearer side bands show a drift too, which belongs in the errors.
        near = np.flatnonzero(side_bands & (self._distances[k] < _ONE_PEAK)).tolist()
        members = chain + np.flatnonzero(side_bands).tolist()
        if len(chain + near) == 1:
            return members, poles[k], 0j
        return members, *self._merged(chain + near, cause == "drift")

    def _merged(self, members: list[int], drifts: bool) -> tuple[complex, complex]:
        """Return the one pole that stands for some, and its errors."""
        sums = self._envelopes(tuple(members))
        energies = [each.energy for each in sums]
        # The nearest steady pole would put a wide drift down to damping.
        poles = np.array([each.mean if drifts else each.steady[1] for each in sums])
        pole = np.average(poles, weights=energies)
        variances = (poles - pole).view(float).reshape(-1, 2) ** 2
        variances += [each.spread() for each in sums]
        variance = np.average(variances, axis=0, weights=energies)
        variance += 0.5 / sum(each.energy * each.duration**2 for each in sums)
        return complex(pole), complex(*np.sqrt(variance))

    def _cause(self, members: list[int]) -> str:
        """Return why some poles are one mode, or "" if they aren't."""
        fit = self._fit
        sums = self._envelopes(tuple(members))
        energy = sum(each.energy for each in sums)
        # The search may have left out one more pole of the series.
        allowed = 2 * fit.noise.threshold(2 * len(members) * fit.n_responses)
        # Two like poles may be two modes, but a longer or a fading series is a
        # nonlinearity's.
        second = self.energies[members[1:]].max() / self.energies[members[0]]
        series = len(members) > 2 or (second < FAINT and not fit.noise.negligible)
        allowed += (self._nonlinear or series) * SLIGHT * energy
        alike = self._alike[members[0], members].all()
        reach = self._distances[members[0], members].max()
        # On a real structure, a shoulder of the same shape is no mode. But under steady
        # forces nothing drifts, so there a pole of like energy is a second peak.
        one_peak = reach < (_WITHIN if fit.forced and second > _SHOULDER else _ONE_PEAK)
        # Nor is a weaker pole well within a peak, which may fill the band of a forced
        # record and so hide the imperfection.
        real = self.imperfect or (fit.forced and fit.noise.coloured)
        within = reach < _WITHIN and (self._in_turn or second < _SHOULDER)
        shoulder = max(
            _SHOULDER * (self.imperfect and alike and one_peak),
            MISFIT * (real and within),
        )
        if alike and not fit.forced and sum(e.left_by_drift() for e in sums) < allowed:
            return "drift"
        left = sum(each.steady[0] for each in sums)
        if left < max(alike * allowed, shoulder * energy):
            return "shoulder"
        by_channel = np.inf if alike else sum(e.left_by_columns() for e in sums)
        return "channels" if by_channel < min(allowed, left / 4) else ""

    @remembered
    def _envelopes(self, members: tuple[int, ...]) -> list[Envelope]:
        """Return the sum of some poles in each stretch, in units of the noise."""
        fit = self._fit
        leader, own = members[0], list(members)
        level = fit.noise.level_at(fit.poles[[leader]].imag) * fit.excess[leader]
        scales = np.sqrt(fit.trust[:, [leader]] / level) / fit.noise.deviations
        return [
            Envelope(
                fit.poles[own],
                (spectrum.drive(fit.poles[[leader]]) @ amplitudes[own] * scale).reshape(
                    len(own), -1
                ),
                spectrum.length,
            )
            for spectrum, amplitudes, scale in zip(
                fit.spectra, fit.amplitudes, scales, strict=True
            )
        ]
