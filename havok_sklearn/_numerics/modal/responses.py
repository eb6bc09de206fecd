"""What a fit says about one stretch: its free motion, or its frequency response."""

import numpy as np
from numpy.polynomial import legendre
from scipy.signal import freqz, lfilter

from ..arrays import ComplexArray, FloatArray
from .excitation import excited_lines
from .fit import PoleFit
from .spectrum import peak_row, synthesise
from .stretches import Band, Stretch

_GRID = 200  # frequencies at which a pulse's background is fitted
_PULSE_DEGREE = 8  # follows a delay of a few samples between force and response


# A frequency response: the poles' terms, a Legendre series, the band of that series,
# and the forces' cross power. Pole k adds ``Re(terms[k] * exp(poles[k] * t))`` to the
# impulse response. The first two arrays end in the axes (forces, channels).
Transfer = tuple[ComplexArray, ComplexArray, Band, FloatArray]


def free_terms(
    fit: PoleFit, number: int, stretch: Stretch
) -> tuple[ComplexArray, FloatArray]:
    """Return each pole's amplitudes at the hit of stretch `number`, and the offsets."""
    amplitudes = fit.amplitudes[number][:, -1]
    rows = synthesise(fit.poles, amplitudes, len(stretch))
    offset = np.mean((stretch.outputs - rows)[stretch.observed], axis=0)
    exponent = -fit.poles * stretch.lead - fit.poles.real * peak_row(
        fit.poles, len(stretch)
    )
    # A term that dies within the contact belongs to it, and can't be traced back.
    lasting = exponent.real < 3
    return amplitudes * (np.exp(exponent * lasting) * lasting)[:, None], offset


def spectral_transfer(fit: PoleFit, number: int) -> Transfer:
    """Return the response to a spectrum's forces, or without any, to a unit impulse."""
    spectrum = fit.spectra[number]
    inputs = slice(-1 if fit.forced else None)
    start = fit.poles.real * peak_row(fit.poles, spectrum.length)
    # The fit's terms are transforms of one record's length, not of an endless response.
    scale = (np.exp(-start) - np.exp(fit.poles * spectrum.length - start)) / np.sqrt(
        spectrum.length
    )
    smooth = fit.weights[number][len(fit.poles) :, :, inputs]
    forces = spectrum.inputs[:, inputs]
    return (
        fit.amplitudes[number][:, inputs] * scale[:, None, None],
        smooth[:, 0] + 1j * smooth[:, 1],
        (spectrum.omega[0], spectrum.omega[-1]),
        (forces.conj().T @ forces).real,
    )


def pulse_transfer(fit: PoleFit, number: int, stretch: Stretch) -> Transfer:
    """Divide the ring-down by the pulse, and fit the rest to the contact's rows."""
    force = stretch.contact[:, -1]
    amplitudes, offset = free_terms(fit, number, stretch)
    # What the modes leave lies within the contact, and in the fit's own background.
    rest = (
        np.vstack([stretch.contact[:, :-1], stretch.outputs[: 4 * len(force)]]) - offset
    )
    time = np.arange(len(rest))
    waves = np.exp(np.outer(time, fit.poles * amplitudes.any(axis=1)))
    terms = amplitudes / (force @ (1 / waves[: len(force)]))[:, None]
    rest -= lfilter(force, 1, (waves @ terms).real, axis=0)

    omega = np.linspace(
        fit.spectra[number].omega[0], fit.spectra[number].omega[-1], _GRID
    )
    excited, _ = excited_lines(freqz(force, worN=omega)[1][:, None])
    omega = np.linspace(omega[excited][0], omega[excited][-1], _GRID)
    basis = legendre.legvander(np.linspace(-1, 1, _GRID), _PULSE_DEGREE)
    background = np.linalg.lstsq(
        basis * freqz(force, worN=omega)[1][:, None],
        np.exp(-1j * np.outer(omega, time)) @ rest,
    )[0]
    return (
        terms[:, None],
        background[:, None],
        (omega[0], omega[-1]),
        np.array([[force @ force]]),
    )
