"""The modes, standard errors and shapes that a fit implies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import ComplexArray, FloatArray
from .clusters import Clusters, Merged
from .fit import Fit
from .search import peaks
from .spectrum import half_width

_WOBBLE = 0.02  # of its half width, by which a real structure's pole moves between hits
_ROUGH_LEVEL = 1.3  # the variance that weights from medians of a few dozen lines add
_HEAVY = 0.2  # a damping ratio whose peak is as wide as a background's features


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

    @property
    def error(self) -> float:
        """The larger standard error, in the units of the pole."""
        return max(self.radius_std, self.angle_std * abs(self.pole))

    @cached_property
    def energy(self) -> float:
        """The sum of squares that the mode accounts for."""
        return float(np.sum(abs(self.motion) ** 2))


def estimate(fit: Fit) -> list[Estimate]:
    """Return the modes that are no trend or background, the strongest first."""
    if not len(fit.poles):
        return []
    clusters = Clusters(fit)
    errors = _errors(fit)
    dies_away = fit.poles[clusters.energies.argmax()].real < 0
    free = np.ones(len(fit.poles), dtype=bool)
    found = []
    for k in np.argsort(-clusters.energies).tolist():
        if not free[k]:
            continue
        members = clusters.members(k, free)
        free[members] = False
        pole, error, unsteady = Merged(fit.poles[k], errors[k], 0.0)
        motion, energies = (each[k] for each in clusters.alone)
        if len(members) > 1:
            pole, error, unsteady = clusters.merged(members)
            motion, energies = (each[0] for each in clusters.sizes(np.array([members])))
        # Amid modes that decay, one that grows is beating with one that isn't resolved.
        beating = max(pole.real, 0) * (clusters.imperfect and dies_away)
        mode = Estimate(
            pole=pole,
            radius_std=error.imag,
            angle_std=np.hypot(error.real, beating) / abs(pole),
            wobble=_WOBBLE * abs(pole.real) * (clusters.imperfect and not fit.forced),
            unsteady=unsteady,
            members=members,
            motion=motion,
            energies=energies,
        )
        if _oscillates(mode, fit) and _is_clear(mode, fit):
            found.append(mode)
            free &= ~clusters.side_bands(k)
    return sorted(found, key=lambda each: -each.energy)


def guess(fit: Fit, count: int) -> tuple[Fit, list[Estimate]]:
    """Add up to `count` poles, significant or not, and return them without errors."""
    known = len(fit.poles)
    while len(fit.poles) < known + count and not fit.noise.negligible:
        fit = fit.adopt(fit.solve(np.append(fit.poles, peaks(fit)[0]), fit.degree))
    if len(fit.poles) == known:
        return fit, []
    motion, energies = Clusters(fit).alone
    return fit, [
        Estimate(fit.poles[k], np.nan, np.nan, 0, 0, [k], motion[k], energies[k])
        for k in range(known, len(fit.poles))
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


def _errors(fit: Fit) -> ComplexArray:
    """Return each pole's standard errors: across it as the real part, and along it.

    They come from the Jacobian, or from the scatter between the stretches' pulls on
    the pole (the sandwich estimate), whichever is larger.
    """
    count = len(fit.poles)
    each = np.arange(count)
    covariance = fit.solution.covariance
    blocks = covariance.reshape(count, 2, count, 2)[each, :, each]
    turn = np.exp(-1j * np.angle(fit.poles))
    axes = np.array([[turn.imag, turn.real], [turn.real, -turn.imag]]).T
    variance = np.sum((axes @ blocks) * axes, axis=2) * fit.excess[:, None]
    if fit.noise.coloured:
        variance *= _ROUGH_LEVEL
    if (n_stretches := len(fit.spectra)) > 2:
        pulls = 2 * fit.solution.normal_equations[1] @ covariance
        turned = np.einsum("kij,skj->ski", axes, pulls.reshape(-1, count, 2))
        scatter = np.sum(turned**2, axis=0) * n_stretches / (n_stretches - 1)
        variance = np.maximum(variance, scatter)
    across, along = np.sqrt(variance).T
    return across + 1j * along


def _oscillates(mode: Estimate, fit: Fit) -> bool:
    """Tell an oscillation on the fitted lines from a double real pole or a baseline."""
    pole = mode.pole
    if pole.imag <= max(mode.error, 0.5 / fit.span, 0.01 * abs(pole.real)):
        return False
    # No lower frequencies are left at which to see how high a baseline's noise rises.
    cycles = abs(pole) * fit.span / (2 * np.pi)
    if fit.noise.coloured and cycles < 3 and mode.energy < 100 * fit.residual_energy:
        return False
    low, high = fit.band
    return bool(low <= pole.imag <= high)


def _is_clear(mode: Estimate, fit: Fit) -> bool:
    """Tell whether a pole is known well enough, where something else may imitate it."""
    pole = mode.pole
    blur = mode.error / float(half_width(np.array(pole), fit.span))
    inexact = fit.noise.coloured or any(each.missing for each in fit.spectra)
    if inexact and abs(pole.real) > 1:  # gone within a row or two
        return False
    if abs(pole.real) > _HEAVY * abs(pole) and (fit.degree or inexact):
        return blur < 0.3 / max(fit.degree, 2)
    if fit.forced and pole.real > 0:  # a passive structure doesn't grow
        return blur < 0.2
    # A pole that just passes its test has a blur of 0.3, unless it leans on another.
    return blur < 0.7 or len(mode.members) > 1 or not fit.noise.coloured
