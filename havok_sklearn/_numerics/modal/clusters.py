"""Which poles of a fit are one mode.

A real structure is not quite linear, and not quite the same from one second to the
next. A fit follows that with further poles around a mode, which share its shape.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import BoolArray, ComplexArray, FloatArray, IntArray
from .drift import Course
from .fit import Fit
from .spectrum import half_width, turns
from .varpro import Solution, refine

SHIFT = 0.03  # how far a real mode's frequency may move; a roving sensor makes 1%
_SAME_SHAPE = 0.9  # the modal assurance criterion's usual bar
_DISTORTED = 4.0  # the residual's power at a peak over that around it; chance gives 2
# Distances between two poles, in the sum of their half widths.
_ONE_PEAK = 1.4  # the weaker is a shoulder of the stronger's peak
_OVERLAP = 2.0  # the peaks run together
_SIDE_BAND = 4.0  # a slow sway of the supports puts side bands this far out
# Shares of a mode's energy.
_SHOULDER = 0.4  # with more, the weaker makes a peak of its own
_FAINT = 0.02  # an overtone has less, and the shape of such a pole is mostly noise
_SLIGHT = 1e-3  # 3% of the amplitude, to which a real structure is linear


class Merged(NamedTuple):
    """The one pole that stands for a cluster.

    `error` holds the standard errors of its real and imaginary part. `unsteady` is the
    share of the energy that a drift takes from the steady sinusoid.
    """

    pole: complex
    error: complex
    unsteady: float


def likeness(first: ComplexArray, second: ComplexArray) -> FloatArray:
    """Return the modal assurance criterion of each row with each other row."""
    powers = [np.sum(abs(each) ** 2, axis=1) + 1e-300 for each in (first, second)]
    return abs(first @ second.conj().T) ** 2 / powers[0][:, None] / powers[1]


class Clusters:
    """The poles of a fit, each with the ring-down that has its size and shape.

    Attributes
    ----------
    alone : tuple of ndarray
        The `sizes` of each pole by itself.
    energies : ndarray of shape (n_poles,)
        In units of the noise.
    imperfect : bool
        Whether the fit misses the peaks by more than noise, as with real structures.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._known: dict[tuple[int, ...], list[Course]] = {}
        poles = fit.poles
        self._widths = half_width(poles, fit.span)
        sums = self._widths + self._widths[:, None]
        self._distances = abs(poles.imag - poles.imag[:, None]) / sums
        # A drift takes a few cycles to show.
        self._rings = turns(poles) & (poles.imag > 6 * self._widths)
        self._drives = [each.drive(poles) for each in fit.spectra]

        singles = np.arange(len(poles))[:, None]
        self._trust = np.ones((len(fit.spectra), len(poles)))
        if len(fit.spectra) > 1:
            # In a stretch too short to tell poles apart, vast amplitudes cancel.
            claimed = self.sizes(singles)[1].T + 1e-300
            unique = [each.gains() for each in fit.solution.projections] / claimed
            self._trust = np.minimum(10 * unique / (unique.max(axis=0) + 1e-300), 1)
        self.alone = self.sizes(singles)
        self._shapes = self.alone[0] @ fit.noise.whitener
        self.energies = np.sum(abs(self._shapes) ** 2, axis=1) + 1e-300

        strongest = np.argsort(-self.energies * self._rings, kind="stable")[:3]
        distortion = np.median([fit.noise.distortion(p) for p in poles[strongest]])
        self.imperfect = bool(distortion > _DISTORTED or (fit.rough and not fit.forced))
        # A faint second or third harmonic betrays a nonlinearity too.
        ratios = poles.imag[:, None] / (poles[strongest[0]].imag + 1e-300) / [2, 3]
        faint = self.energies < _FAINT * self.energies[strongest[0]]
        overtones = abs(ratios[faint] - 1) < SHIFT / 2
        self._nonlinear = self.imperfect or bool(overtones.any())

    def sizes(self, clusters: IntArray) -> tuple[ComplexArray, FloatArray]:
        """Return the motion of each row of members, and its energy in each stretch.

        The motion is the shape, scaled so that its squares add up to the energy.
        """
        fit = self._fit
        leaders = clusters[:, 0]
        rows = []
        for spectrum, drive, own, trust in zip(
            fit.spectra, self._drives, fit.amplitudes, self._trust, strict=True
        ):
            values, vectors = np.linalg.eigh(spectrum.overlaps(fit.poles[clusters]))
            roots = np.sqrt(np.maximum(values, 0) * trust[leaders, None])
            motion = drive[leaders, None] @ own[clusters]
            mixed = np.einsum("kj,kij,kimc->kjmc", roots, vectors.conj(), motion)
            rows.append(mixed.reshape(len(clusters), -1, own.shape[2]))
        _, sizes, shapes = np.linalg.svd(np.hstack(rows), full_matrices=False)
        return sizes[:, :1] * shapes[:, 0], np.sum(np.abs(rows) ** 2, axis=(2, 3)).T

    def members(self, k: int, free: BoolArray) -> list[int]:
        """Return pole k and those of the `free` ones that belong to the same mode."""
        distances = self._distances
        if not self._rings[k] or np.sum(free & (distances[k] < _OVERLAP)) < 2:
            return [k]
        shares = self.energies / self.energies[k]
        alike = likeness(self._shapes, self._shapes[[k]])[:, 0] > _SAME_SHAPE
        alike |= shares < _FAINT
        side_bands = self.side_bands(k)
        # A narrow band may hold no other peak at which imperfection could show.
        hidden = self._fit.forced and self._fit.noise.coloured
        inside = hidden & (distances[k] < 1) & (shares < _SHOULDER / 4)
        shoulders = self.imperfect | inside
        shoulders &= alike & (shares < _SHOULDER) & self._near(k)
        shoulders |= side_bands & (self._widths < 3 * self._widths[k])
        shoulders &= free & (distances[k] < _ONE_PEAK)
        kept = [k, *np.flatnonzero(shoulders).tolist()]
        if self._fit.forced:  # the amplitude has no course for a drift to follow
            return kept

        chain = [k]
        rest = free & self._rings & alike & ~side_bands
        for j in chain:
            linked = np.flatnonzero(rest & (distances[j] < _OVERLAP))
            linked = linked[np.argsort(distances[k, linked])]
            chain += [i for i in linked.tolist() if i not in chain]
        while not set(chain) <= set(kept):
            joined = list(dict.fromkeys(chain + kept))
            # Two exact poles may be two modes, but a longer series is a nonlinearity's.
            if self._drifts(joined, loosely=self._nonlinear or len(joined) > 2):
                return joined
            chain.pop()
        return kept

    def side_bands(self, k: int) -> BoolArray:
        """Tell which poles only mend a real structure's imperfections around pole k."""
        slight = self.energies < _SLIGHT * self.energies[k]
        reach = np.where(self._near(k), _SIDE_BAND, _ONE_PEAK)
        return (
            (self._nonlinear & self._rings[k]) & slight & (self._distances[k] < reach)
        )

    def merged(self, members: list[int]) -> Merged:
        """Return the pole of a cluster; its errors include the spread of any drift."""
        if self._fit.forced:
            return self._refitted(members)
        courses = self._courses(members)
        weights = np.array([each.energy for each in courses])
        # The closest steady pole would put a wide drift down to damping.
        drifts = self._drifts(members, loosely=True)
        poles = np.array([each.mean if drifts else each.closest for each in courses])
        pole = complex(np.average(poles, weights=weights))
        spreads = np.array([each.spread for each in courses])
        parts = np.column_stack([poles - pole, spreads]).view(float).reshape(-1, 2, 2)
        variance = np.average(np.sum(parts**2, axis=1), axis=0, weights=weights)
        variance += 0.5 / sum(each.energy * each.duration**2 for each in courses)
        unsteady = sum(each.unsteady for each in courses) / weights.sum() * drifts
        return Merged(pole, complex(*np.sqrt(variance)), unsteady)

    def _near(self, k: int) -> BoolArray:
        frequencies = self._fit.poles.imag
        return abs(frequencies - frequencies[k]) < SHIFT * frequencies[k]

    def _refitted(self, members: list[int]) -> Merged:
        """Return the one pole that best takes a cluster's place."""
        fit = self._fit
        part = fit.solution.part(np.array(members))
        one, _ = refine(Solution(part.cells, part.poles[:1], part.degree), 0.01)
        # What it misses is noise, which the other poles' parameters have measured.
        others = (len(members) - 1) * (fit.n_responses + 1)
        excess = max((one.cost - part.cost) / others, fit.excess[members[0]])
        errors = np.sqrt(excess * one.covariance.diagonal())
        return Merged(complex(one.poles[0]), complex(*errors), 0.0)

    def _courses(self, members: list[int]) -> list[Course]:
        """Return the cluster's course in each stretch, in units of the noise."""
        if tuple(members) not in self._known:
            count = len(self._fit.spectra)
            self._known[tuple(members)] = [
                self._course(members, i) for i in range(count)
            ]
        return self._known[tuple(members)]

    def _course(self, members: list[int], stretch: int) -> Course:
        fit = self._fit
        leader = members[0]
        spectrum = fit.spectra[stretch]
        level = np.interp(
            fit.poles[leader].imag, spectrum.omega, fit.noise.levels[stretch]
        )
        scale = np.sqrt(self._trust[stretch, leader] / (level * fit.excess[leader]))
        motion = scale * fit.amplitudes[stretch][members, 0] @ fit.noise.whitener
        return Course(fit.poles[members], motion, spectrum.length)

    def _drifts(self, members: list[int], *, loosely: bool) -> bool:
        """Tell whether one drifting pole does as well as the cluster."""
        courses = self._courses(members)
        allowed = self._fit.noise.threshold(2 * len(members) * len(courses))
        allowed += loosely * _SLIGHT * sum(each.energy for each in courses)
        return sum(each.misfit for each in courses) < allowed
