"""The modes, standard errors and shapes that a fit implies."""

from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement

import numpy as np

from ..arrays import ComplexArray, FloatArray
from .clusters import Clusters
from .fit import PoleFit
from .octaves import MIN_CYCLES
from .search import peaks
from .shares import FAINT
from .spectrum import MAX_DAMPING, half_width

_ROUGH_LEVEL = 1.3  # the variance that weights from medians of a few dozen lines add
_ROW_MARGIN = 2.5  # in coloured noise, a pole that barely passes may be a bump of it
_NEAR = 0.01  # of its frequency; an overtone that is known less well may be chance
_STEADY = 0.1  # time constants in the record by which a real tone's amplitude may vary


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """One row of a modal table, with time in samples.

    Attributes
    ----------
    pole : complex
        For a drifting mode, the mean over time, weighted by its energy.
    radius_std, angle_std : float
        Standard errors of the pole in polar form, the spread of any drift included.
    motion : ndarray of shape (n_channels,)
        Its shape, scaled so that the squares add up to the mode's sum of squares. In
        an ambient record they add up to twice its variance.
    kind : {"mode", "tone", "overtone"}
    places : dict
        For each fit that shows the mode, by its number, the mode's place in its poles.
    """

    pole: complex
    radius_std: float
    angle_std: float
    motion: ComplexArray
    kind: str = "mode"
    places: dict[int, int] = field(default_factory=lambda: {0: 0})

    @property
    def error(self) -> float:
        """The larger standard error, in the units of the pole."""
        return max(self.radius_std, self.angle_std * abs(self.pole))

    @property
    def energy(self) -> float:
        """The sum of squares of `motion`."""
        return float(np.vdot(self.motion, self.motion).real)


def estimate(fit: PoleFit) -> tuple[PoleFit, list[Estimate]]:
    """Return the fit with one pole for each mode, and its modes, the strongest first.

    The other poles of that fit are trends and background.
    """
    if not len(fit.poles):
        return fit, []
    clusters = Clusters(fit)
    poles, spreads = fit.poles.copy(), np.zeros_like(fit.poles)
    leaders = np.full(len(poles), -1)
    for k in np.argsort(-clusters.energies).tolist():
        if leaders[k] < 0:
            members, poles[k], spreads[k] = clusters.mode(k, leaders < 0)
            leaders[members] = k
    kept, owners = np.unique(leaders, return_inverse=True)
    table = fit.reduced(owners, poles[kept]) if len(kept) < len(poles) else fit
    motion = table.motions(fit.trust[:, kept])

    errors = np.where(spreads, spreads, _errors(fit))
    if clusters.imperfect and not fit.forced:
        # Its poles drift by some share of their half widths. The merged modes show how
        # much, and the others hide theirs in the noise.
        drifts = abs(spreads[spreads != 0] / poles[spreads != 0].real)
        least = np.quantile(drifts, 1 / 4) * abs(poles.real) if len(drifts) > 3 else 0
        errors = np.hypot(errors.real, least) + 1j * np.hypot(errors.imag, least)
        # Amid modes that decay, one that grows is beating with one that isn't resolved.
        errors += np.maximum(poles.real, 0) * (
            poles[clusters.energies.argmax()].real < 0
        )
    # A pole that was part of a cluster may lean on the others, and so fail its test.
    bars = fit.bars * (_ROW_MARGIN if fit.noise.coloured else 1)
    needed = (fit.solution.gains > bars) | (np.bincount(leaders, None, len(poles)) > 1)
    found = [
        Estimate(
            pole=poles[k],
            radius_std=errors[k].imag,
            angle_std=errors[k].real / abs(poles[k]),
            motion=motion[place],
            kind="tone" if _is_steady(poles[k], errors[k].real, fit) else "mode",
            places={0: place},
        )
        for place, k in enumerate(kept)
        if poles[k].imag > 0 and needed[k] and not clusters.is_background(k)
    ]
    found = [m for m in found if _is_clear(m, fit, spreads[kept[m.places[0]]] != 0)]
    return table, sorted(found, key=lambda each: -each.energy)


def guess(fit: PoleFit, count: int) -> tuple[PoleFit, list[Estimate]]:
    """Add up to `count` poles, significant or not, and return them without errors."""
    known = len(fit.poles)
    while len(fit.poles) < known + count and not fit.noise.negligible:
        fit = fit.adopt(fit.solve(np.append(fit.poles, peaks(fit)[0]), fit.degree))
    return fit, [
        Estimate(
            pole=fit.poles[k],
            radius_std=np.nan,
            angle_std=np.nan,
            motion=fit.motions(fit.trust)[k],
            places={0: k},
        )
        for k in range(known, len(fit.poles))
    ]


def with_overtones(modes: list[Estimate]) -> list[Estimate]:
    """Mark the faint rows that are a product of two or three of the strongest.

    `modes` has the strongest first. A product turns at the sum or the difference of
    its factors' frequencies, and decays at the sum of their rates.
    """
    factors = [
        (pole, mode.error, mode.energy)
        for mode in [each for each in modes if each.kind == "mode"][:3]
        for pole in (mode.pole, mode.pole.conjugate())
    ]
    products = [
        np.transpose(each)
        for order in (2, 3)
        for each in combinations_with_replacement(factors, order)
    ]
    poles, errors, energies = np.reshape(
        [(p.sum(), e.sum(), weakest.real.min()) for p, e, weakest in products], (-1, 3)
    ).T

    def is_overtone(mode: Estimate) -> bool:
        reach = np.minimum(
            3 * np.hypot(mode.error, errors.real), _NEAR * mode.pole.imag
        )
        return any(
            (abs(mode.pole - poles) < reach) & (mode.energy < FAINT * energies.real)
        )

    return [replace(m, kind="overtone") if is_overtone(m) else m for m in modes]


def overtone_share(modes: list[Estimate]) -> float:
    """Return the energy of a fading series of overtones over that of the first mode.

    Tones may stand in whole ratios by design, but only a nonlinearity makes several
    overtones of the strongest that die away over orders of magnitude.
    """
    ratios = np.array([each.pole.imag / modes[0].pole.imag for each in modes])
    shares = np.array([each.energy / modes[0].energy for each in modes])
    shares = shares[
        (ratios.round() > 1) & (abs(ratios - ratios.round()) < _NEAR * ratios)
    ]
    return shares.sum() if len(shares) > 2 and shares.min() < 1e-5 else 0.0


def _errors(fit: PoleFit) -> ComplexArray:
    """Return each pole's standard errors: across it as the real part, and along it.

    They come from the Jacobian, or from the scatter between the stretches' gradients
    (the sandwich estimate), whichever is larger.
    """
    rotation = np.exp(-1j * np.angle(fit.poles))
    axes = np.array([[rotation.imag, rotation.real], [rotation.real, -rotation.imag]]).T
    covariance = fit.solution.covariance.reshape((len(fit.poles), 2) * 2)
    variance: FloatArray = np.einsum("kai,kikj,kaj->ka", axes, covariance, axes)
    variance *= fit.excess[:, None] * (_ROUGH_LEVEL if fit.noise.coloured else 1)
    if len(fit.spectra) > 2:
        steps = 2 * fit.solution.normal_equations[1] @ fit.solution.covariance
        rotated = np.einsum("kij,skj->ski", axes, steps.reshape(len(steps), -1, 2))
        scatter = np.sum(rotated**2, axis=0) * len(steps) / (len(steps) - 1)
        variance = np.maximum(variance, scatter)
    return np.sqrt(variance) @ np.array([1, 1j])


def _is_steady(pole: complex, error: float, fit: PoleFit) -> bool:
    """Tell a pole that outlasts the record, and whose decay may well be zero.

    A growth within the same doubt is no passive mode's either, however fast.
    """
    inexact = fit.noise.coloured or fit.forced or pole.real > 0
    doubt = 3 * error * fit.span + _STEADY * inexact
    return -doubt < -pole.real * fit.span < min(doubt, 2)


def _is_clear(mode: Estimate, fit: PoleFit, merged: bool) -> bool:
    """Tell an oscillation on the fitted lines from all that may imitate one."""
    pole = mode.pole
    inexact = fit.noise.coloured or fit.leakage > 0
    double_real = pole.imag <= max(mode.error, 0.5 / fit.span, 0.01 * abs(pole.real))
    spike = inexact and abs(pole.real) > 1  # gone within a row or two
    if double_real or spike or not fit.band[0] <= pole.imag <= fit.band[1]:
        return False
    blur = mode.error / float(half_width(np.array(pole), fit.span))
    # Few lower frequencies are left at which to see how high a baseline's noise rises.
    cycles = abs(pole) * fit.span / (2 * np.pi)
    weak = fit.noise.coloured and FAINT * mode.energy < fit.residual_energy
    if weak and cycles < (MIN_CYCLES if blur > 0.1 else 3):
        return False
    if abs(pole.real) > MAX_DAMPING * abs(pole) and (fit.degree or inexact):
        return blur < 0.3 / max(fit.degree, 2)
    # A pole that just passes its test has a blur of 0.3, unless it leans on another.
    return blur < 0.7 or merged or not fit.noise.coloured
