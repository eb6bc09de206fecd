"""The poles, standard errors and shapes that a fit of damped sinusoids implies."""

from dataclasses import dataclass

import numpy as np

from ..arrays import ComplexArray, FloatArray
from .drift import is_overtone
from .noise import Noise
from .search import fit_leftovers
from .varpro import Fit, Term, solve_scaled


@dataclass(frozen=True)
class Estimate:
    """One oscillating term, with time in samples.

    Attributes
    ----------
    pole : complex
        For a drifting term, the mean over time, weighted by its energy.
    radius_std, angle_std : float
        Standard errors of the pole in polar form, the spread of any drift included.
    motion : ndarray of shape (n_channels,)
        Complex amplitudes at the first row of the piece that has most of the energy.
    energy : float
        The sum of squares that this term alone accounts for.
    """

    pole: complex
    radius_std: float
    angle_std: float
    motion: ComplexArray
    energy: float


def estimate(fit: Fit) -> list[Estimate]:
    """Return the terms that can be told from a trend or a plain decay, strongest first.

    An estimate's error is, to first order, the inner product of the noise with a
    signal J (J'J)^-1 g, where g is the estimate's gradient. Its variance follows from
    the noise level at that signal's frequencies and times, so it holds for coloured
    and uneven noise too.
    """
    if not fit.terms:
        return []
    noise, energies = Noise(fit), fit.energies().sum(axis=1)
    matrix, _ = fit.normal_equations(noise.weights)
    inverse = solve_scaled(matrix, np.eye(fit.size), 1e-15)
    poles, gradients, spreads = zip(
        *(_mean_pole(fit, k) for k in range(len(fit.terms))), strict=True
    )
    signals = (
        each @ noise.weights for each in fit.responses(np.vstack(gradients) @ inverse)
    )
    variances = [noise.level(signal) * np.sum(signal**2) for signal in signals]
    errors = np.hypot(np.sqrt(variances).reshape(-1, 2), spreads)
    estimates = [
        Estimate(pole, along, across / abs(pole), _motion(fit, k), energies[k])
        for k, (pole, (along, across)) in enumerate(zip(poles, errors, strict=True))
        if _oscillates(pole, across, fit.span)
        and not (noise.coloured and _may_be_wander(pole, energies[k], fit))
    ]
    return sorted(estimates, key=lambda each: -each.energy)


def guess(fit: Fit, count: int) -> list[Estimate]:
    """Return up to `count` oscillations in the residual, without standard errors."""
    extra = fit_leftovers(fit, count)
    return [
        Estimate(term.pole, np.nan, np.nan, _motion(extra, k), energies.sum())
        for k, (term, energies) in enumerate(
            zip(extra.terms, extra.energies(), strict=True)
        )
    ]


def without_drift(fit: Fit) -> Fit:
    """Return the fit of plain damped sinusoids at the terms' mean poles."""
    terms = [
        Term.steady(_mean_pole(fit, k)[0]) if term.degree > 1 else term
        for k, term in enumerate(fit.terms)
    ]
    return Fit(fit.pieces, terms)


def overtone_share(estimates: list[Estimate]) -> float:
    """Return the energy of a fading series of overtones over that of its fundamental.

    Tones may stand in whole ratios by design, but only a nonlinearity makes several
    overtones of the strongest that die away over orders of magnitude.
    """
    if not estimates:
        return 0.0
    first, *others = estimates
    shares = [
        each.energy / first.energy
        for each in others
        if is_overtone(each.pole, first.pole, 0.03)
    ]
    return sum(shares) if len(shares) > 2 and min(shares) < 1e-5 else 0.0


def _mean_pole(fit: Fit, k: int) -> tuple[complex, FloatArray, FloatArray]:
    """Return a term's mean pole, and its gradient and spread along and across it."""
    term = fit.terms[k]
    powers = [abs(each.waves[k]) ** 2 for each in fit.projections]
    for power, energy in zip(powers, fit.energies()[k], strict=True):
        power *= (energy + 1e-100) / power.sum()
    weights = np.concatenate(powers)
    gradient = np.zeros(fit.size, dtype=np.complex128)
    histories = []
    for i, (piece, power) in enumerate(zip(fit.pieces, powers, strict=True)):
        slopes = piece.slopes(term.degree)
        histories.append(term.history(i, slopes))
        gradient[fit.parameters_of(k, i)] += np.kron(slopes @ power, [1, 1j])
    rates = np.concatenate(histories)
    pole = complex(np.average(rates, weights=weights))
    turn = np.exp(-1j * np.angle(pole))
    spread = np.average(_parts(turn * (rates - pole)) ** 2, axis=1, weights=weights)
    return pole, _parts(turn * gradient / weights.sum()), np.sqrt(spread)


def _parts(values: ComplexArray) -> FloatArray:
    return np.array([values.real, values.imag])


def _motion(fit: Fit, k: int) -> ComplexArray:
    """Return the strongest piece's amplitudes, on the shape that all pieces share."""
    rows = np.array([each.amplitudes[k] for each in fit.projections])
    energies = fit.energies()[k]
    trust = np.sqrt(energies) / (np.linalg.norm(rows, axis=1) + 1e-100)
    shape = np.linalg.svd(rows * trust[:, None], full_matrices=False)[2][0]
    strongest = fit.projections[energies.argmax()]
    return shape * np.vdot(shape, strongest.amplitudes[k]) * strongest.waves[k, 0]


def _oscillates(pole: complex, error: float, span: int) -> bool:
    """Tell a pair of poles from a double real one, which it can imitate."""
    return pole.imag > max(error, 0.5 / span, 0.01 * abs(pole.real))


def _may_be_wander(pole: complex, energy: float, fit: Fit) -> bool:
    """Tell whether a term is too slow and weak to be told from a wandering baseline.

    No lower frequencies are left at which to see how high such noise rises.
    """
    cycles = abs(pole) * fit.span / (2 * np.pi)
    return bool(cycles < 3 and energy < 100 * np.sum(fit.residual**2))
