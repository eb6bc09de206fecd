"""The modes, standard errors and shapes that a fit implies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import BoolArray, ComplexArray, FloatArray, IntArray
from .drift import Course
from .fit import Fit
from .search import peaks
from .spectrum import half_width, turns
from .varpro import Solution, refine

SHIFT = 0.03  # how far a real mode's frequency may move; a roving sensor makes 1%
SAME_SHAPE = 0.9  # the modal assurance criterion's usual bar
_OVERLAP = 2.0  # peaks that are nearer than so many summed half widths run together
_ONE_PEAK = 1.4  # and nearer than this they have no dip between them
_FAINT = 0.02
_WOBBLE = 0.02  # of its half width, by which a real structure's pole moves between hits
_DRIFT_MISFIT = 1e-3  # share of a cluster's energy: 3% of its amplitude
_SATELLITE = 0.4  # a pole with less of its neighbour's energy makes no peak of its own
_DISTORTED = 4.0  # the residual's power at a peak over that around it; chance gives 2


@dataclass(frozen=True)
class Estimate:
    """One mode, with time in samples.

    Attributes
    ----------
    pole : complex
        For a drifting mode, the mean over time, weighted by its energy.
    radius_std, angle_std : float
        Standard errors of the pole in polar form, the spread of any drift included.
    wobble : float
        A further error of the pole, which no single record shows.
    unsteady : float
        The share of its energy that a drift takes from the steady sinusoid.
    members : list of int
        The poles of the fit that make up the mode.
    motion : ndarray of shape (n_channels,)
        Its shape, scaled so that the squares add up to the mode's sum of squares.
    energies : ndarray of shape (n_stretches,)
        That sum in each stretch.
    """

    pole: complex
    radius_std: float
    angle_std: float
    wobble: float
    unsteady: float
    members: list[int]
    motion: ComplexArray
    energies: FloatArray

    @cached_property
    def energy(self) -> float:
        """The sum of squares that the mode accounts for."""
        return float(np.sum(abs(self.motion) ** 2))


def estimate(fit: Fit) -> list[Estimate]:
    """Return the modes that are no trend or background, the strongest first."""
    if not len(fit.poles):
        return []
    poles = _Poles(fit)
    errors = _errors(fit)
    free = np.ones(len(fit.poles), dtype=bool)
    found = []
    for k in np.argsort(-poles.energies):
        if not free[k]:
            continue
        members = poles.cluster(k, free)
        free[members] = False
        free &= ~poles.blemishes(k)
        pole, error = fit.poles[k], errors[k]
        motion, energies = (each[k] for each in poles.alone)
        unsteady = 0.0
        if len(members) > 1:
            pole, error, unsteady = poles.merged(members)
            motion, energies = (each[0] for each in poles.sizes(np.array([members])))
        wobble = _WOBBLE * abs(pole.real) * (poles.imperfect and not fit.forced)
        # In a ring-down, a mode that grows is beating with one that isn't resolved.
        if poles.imperfect and pole.real > 0 > fit.poles[poles.energies.argmax()].real:
            error = np.hypot(error.real, pole.real) + 1j * error.imag
        mode = Estimate(
            pole,
            error.imag,
            error.real / abs(pole),
            wobble,
            unsteady,
            members,
            motion,
            energies,
        )
        if _is_mode(mode, fit):
            found.append(mode)
    return sorted(found, key=lambda each: -each.energy)


def guess(fit: Fit, count: int) -> tuple[Fit, list[Estimate]]:
    """Add up to `count` poles, significant or not, and return them without errors."""
    known = len(fit.poles)
    while len(fit.poles) < known + count and not fit.noise.negligible:
        fit = fit.adopt(fit.solve(np.append(fit.poles, peaks(fit)[0]), fit.degree))
    added = range(known, len(fit.poles))
    motion, energies = _Poles(fit).alone
    return fit, [
        Estimate(fit.poles[k], np.nan, np.nan, 0, 0, [k], motion[k], energies[k])
        for k in added
    ]


def overtone_share(poles: ComplexArray, energies: FloatArray) -> float:
    """Return the energy of a fading series of overtones over that of its fundamental.

    Tones may stand in whole ratios by design, but only a nonlinearity makes several
    overtones of the strongest that die away over orders of magnitude.
    """
    if not len(poles):
        return 0.0
    ratios = poles.imag / poles[energies.argmax()].imag
    shares = energies / energies.max()
    shares = shares[(ratios > 1.5) & (abs(ratios - ratios.round()) < 0.03)]
    return shares.sum() if len(shares) > 2 and shares.min() < 1e-5 else 0.0


def likeness(first: ComplexArray, second: ComplexArray) -> FloatArray:
    """Return the modal assurance criterion of each row with each other row."""
    powers = [np.sum(abs(each) ** 2, axis=1) + 1e-300 for each in (first, second)]
    return abs(first @ second.conj().T) ** 2 / powers[0][:, None] / powers[1]


class _Poles:
    """The poles of a fit, each with the ring-down that has its size and shape."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._followed: dict[tuple[int, ...], list[Course]] = {}
        self._widths = widths = half_width(fit.poles, fit.span)
        # A drift takes a few cycles to show.
        self._rings = turns(fit.poles) & (fit.poles.imag > 6 * widths)
        self._distances = abs(fit.poles.imag - fit.poles.imag[:, None]) / (
            widths + widths[:, None]
        )
        self._drives = [each.drive(fit.poles) for each in fit.spectra]
        alone = np.arange(len(fit.poles))[:, None]
        self._trust = np.ones((len(fit.spectra), len(alone)))
        if len(fit.spectra) > 1:
            # In a stretch too short to tell poles apart, vast amplitudes cancel.
            claimed = self.sizes(alone)[1].T + 1e-300
            unique = [each.gains() for each in fit.solution.projections] / claimed
            self._trust = np.minimum(10 * unique / (unique.max(axis=0) + 1e-300), 1)
        self.alone = self.sizes(alone)
        self._shapes = self.alone[0] @ fit.noise.whitener
        self.energies = np.sum(abs(self._shapes) ** 2, axis=1) + 1e-300
        strongest = fit.poles[np.argsort(-self.energies)[:3]]
        # Distorted peaks or a faint second or third harmonic betray a real structure.
        distortion = np.median([fit.noise.distortion(pole) for pole in strongest])
        ratios = fit.poles.imag / (strongest[0].imag + 1e-300)
        faint = self.energies < _FAINT * self.energies.max()
        overtones = faint & (
            np.minimum(abs(ratios / 2 - 1), abs(ratios / 3 - 1)) < SHIFT / 2
        )
        self._nonlinear = bool(overtones.any())
        self.imperfect = bool(distortion > _DISTORTED or (fit.rough and not fit.forced))

    def sizes(self, clusters: IntArray) -> tuple[ComplexArray, FloatArray]:
        """Return each cluster's `Estimate.motion` and `Estimate.energies` as rows.

        `clusters` has a row of members for each.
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

    def cluster(self, k: int, free: BoolArray) -> list[int]:
        """Return pole k and those of the `free` ones that belong to the same mode."""
        poles = self._fit.poles
        distances = self._distances
        if not self._rings[k] or np.sum(free & (distances[k] < _OVERLAP)) < 2:
            return [k]
        shares = self.energies / self.energies[k]
        alike = likeness(self._shapes, self._shapes[[k]])[:, 0] > SAME_SHAPE
        alike |= shares < _FAINT  # a faint pole's shape is mostly noise
        blemishes = self.blemishes(k)
        distorted = self.imperfect
        satellites = distorted & alike & (shares < _SATELLITE)
        satellites &= abs(poles.imag / poles[k].imag - 1) < SHIFT
        satellites |= blemishes & (self._widths < 3 * self._widths[k])
        kept = [k, *np.flatnonzero(free & satellites & (distances[k] < _ONE_PEAK))]

        members = [k]
        rest = free & self._rings & alike & ~blemishes
        for j in members:
            linked = np.flatnonzero(rest & (distances[j] < _OVERLAP))
            members += [
                i for i in linked[np.argsort(distances[k, linked])] if i not in members
            ]
        # Under a steady force the amplitude has no course for a drift to follow.
        while not self._fit.forced and not set(members) <= set(kept):
            joined = list(dict.fromkeys(members + kept))
            if self._drifts(joined, distorted or self._nonlinear):
                return joined
            members.pop()
        return kept

    def blemishes(self, k: int) -> BoolArray:
        """Tell which poles only mend a real structure's imperfections around pole k."""
        poles = self._fit.poles
        faint = (self.imperfect or self._nonlinear) & (
            self.energies < _DRIFT_MISFIT * self.energies[k]
        )
        side_band = abs(poles.imag / (poles[k].imag + 1e-300) - 1) < SHIFT
        return faint & (
            self._distances[k] < np.where(side_band, 2 * _OVERLAP, _ONE_PEAK)
        )

    def merged(self, members: list[int]) -> tuple[complex, complex, float]:
        """Return a cluster's pole, its real and imaginary errors, and `unsteady`."""
        if self._fit.forced:
            return *self._refitted(members), 0.0
        courses = self._courses(members)
        weights = np.array([each.energy for each in courses])
        # The closest steady pole would put a wide drift down to damping.
        drifts = self._drifts(members, True)
        poles = np.array([each.mean if drifts else each.closest for each in courses])
        pole = complex(np.average(poles, weights=weights))
        spreads = np.array([each.spread for each in courses])
        parts = np.column_stack([poles - pole, spreads]).view(float).reshape(-1, 2, 2)
        variance = np.average(np.sum(parts**2, axis=1), axis=0, weights=weights)
        information = sum(each.energy * each.duration**2 for each in courses)
        unsteady = sum(each.unsteady for each in courses) / weights.sum() * drifts
        return pole, complex(*np.sqrt(variance + 1 / (2 * information))), unsteady

    def _refitted(self, members: list[int]) -> tuple[complex, complex]:
        """Return the one pole that best takes a cluster's place, and its errors."""
        part = self._fit.solution.part(np.array(members))
        one, _ = refine(Solution(part.cells, part.poles[:1], part.degree), 0.01)
        # What it misses is noise, and the others' parameters have measured that.
        others = (len(members) - 1) * (self._fit.n_responses + 1)
        excess = max((one.cost - part.cost) / others, self._fit.excess[members[0]])
        return complex(one.poles[0]), complex(
            *np.sqrt(excess * one.covariance.diagonal())
        )

    def _courses(self, members: list[int]) -> list[Course]:
        """Return the cluster's course in each stretch, in units of the noise."""
        fit = self._fit
        poles = fit.poles[members]
        if tuple(members) in self._followed:
            return self._followed[tuple(members)]
        courses = self._followed[tuple(members)] = []
        for spectrum, level, drive, own, trust in zip(
            fit.spectra,
            fit.noise.levels,
            self._drives,
            fit.amplitudes,
            self._trust,
            strict=True,
        ):
            motion = drive[members[0]] @ own[members] * np.sqrt(trust[members[0]])
            noise = (
                np.interp(poles[0].imag, spectrum.omega, level) * fit.excess[members[0]]
            )
            whitened = (motion @ fit.noise.whitener).reshape(len(members), -1)
            courses.append(Course(poles, whitened / np.sqrt(noise), spectrum.length))
        return courses

    def _drifts(self, members: list[int], distorted: bool) -> bool:
        """Tell whether one drifting pole does as well as the cluster."""
        noise = self._fit.noise
        courses = self._courses(members)
        allowed = noise.threshold(2 * len(members) * len(courses))
        # Two exact poles may be two modes, but a longer series is a nonlinearity's.
        if distorted or len(members) > 2:
            allowed += _DRIFT_MISFIT * sum(each.energy for each in courses)
        return sum(each.misfit for each in courses) < allowed


def _errors(fit: Fit) -> ComplexArray:
    """Return each pole's standard errors: across it as the real part, and along it.

    They come from the Jacobian, or from the scatter between the stretches' pulls on
    the pole (the sandwich estimate), whichever is larger.
    """
    count = len(fit.poles)
    turn = np.exp(-1j * np.angle(fit.poles))
    covariance = fit.solution.covariance
    blocks = covariance.reshape(count, 2, count, 2)[
        np.arange(count), :, np.arange(count)
    ]
    axes = np.array([[turn.imag, turn.real], [turn.real, -turn.imag]]).transpose(
        2, 0, 1
    )
    variance = np.sum((axes @ blocks) * axes, axis=2) * fit.excess[:, None]
    if (n_stretches := len(fit.spectra)) > 2:
        pulls = (2 * fit.solution.normal_equations[1] @ covariance).reshape(
            -1, count, 2
        )
        scatter = np.sum(np.einsum("kij,skj->ski", axes, pulls) ** 2, axis=0)
        variance = np.maximum(variance, scatter * n_stretches / (n_stretches - 1))
    return np.sqrt(variance).view(np.complex128)[:, 0]


def _is_mode(mode: Estimate, fit: Fit) -> bool:
    """Tell an oscillation from a double real pole, a baseline or a background."""
    pole = mode.pole
    if pole.imag <= max(
        mode.angle_std * abs(pole),
        mode.radius_std,
        0.5 / fit.span,
        0.01 * abs(pole.real),
    ):
        return False
    # No lower frequencies are left at which to see how high a baseline's noise rises.
    cycles = abs(pole) * fit.span / (2 * np.pi)
    if fit.noise.coloured and cycles < 3 and mode.energy < 100 * fit.residual_energy:
        return False
    # A peak as wide as the background's features, or as the noise's, must be clear.
    error = max(mode.angle_std * abs(pole), mode.radius_std)
    error /= float(half_width(np.array(pole), fit.span))
    inexact = fit.noise.coloured or any(each.missing for each in fit.spectra)
    if inexact and abs(pole.real) > 1:  # gone within a row or two
        return False
    heavy = abs(pole.real) > 0.2 * abs(pole)
    if heavy and (fit.degree or inexact) and error > 0.3 / max(fit.degree, 2):
        return False
    if fit.forced and pole.real > 0 and error > 0.2:
        return False
    if fit.noise.coloured and len(mode.members) == 1 and error > 0.7:
        return False
    low = min(each.omega[0] - 2 * np.pi / each.length for each in fit.spectra)
    high = max(each.omega[-1] + 2 * np.pi / each.length for each in fit.spectra)
    return bool(low <= pole.imag <= high)
