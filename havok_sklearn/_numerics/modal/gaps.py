"""Poles that only fit what was filled into the gaps of a ring-down.

The fit fills each gap with its own last guess. So a few poles that add up to a spike
inside a gap would confirm themselves for ever. The observed rows alone expose them.
"""

import numpy as np

from ..arrays import FloatArray
from .fit import Fit
from .spectrum import Spectrum, peak_row, turns


def without_ghosts(fit: Fit, bars: FloatArray) -> Fit:
    """Refit the amplitudes to the observed rows, without poles that miss their bar."""
    if fit.forced or not len(fit.poles) or not any(s.missing for s in fit.spectra):
        return fit
    systems = [_normal_equations(fit, each) for each in fit.spectra]
    levels = [
        np.interp(fit.poles.imag, spectrum.omega, level) * (1 - spectrum.missing)
        for spectrum, level in zip(fit.spectra, fit.noise.levels, strict=True)
    ]
    kept = np.arange(len(fit.poles))
    while len(kept):
        rows = (2 * kept[:, None] + np.arange(2)).ravel()
        each = np.arange(len(kept))
        worth = np.zeros(len(kept))
        weights = []
        for (gram, pull), level in zip(systems, levels, strict=True):
            inverse = np.linalg.inv(gram[np.ix_(rows, rows)])
            weights.append(inverse @ pull[rows])
            blocks = inverse.reshape(len(kept), 2, len(kept), 2)[each, :, each]
            pairs = (weights[-1] @ fit.noise.whitener).reshape(len(kept), 2, -1)
            gains = np.sum(pairs * np.linalg.solve(blocks, pairs), axis=(1, 2))
            worth += gains / (2 * level[kept] * bars[kept])
        if worth.min() >= 1:
            break
        kept = np.delete(kept, worth.argmin())
    if len(kept) == len(fit.poles):
        return fit
    if not len(kept):
        return Fit.empty(fit.spectra)
    return Fit(fit.spectra, fit.poles[kept], [each[:, None] for each in weights])


def _normal_equations(fit: Fit, spectrum: Spectrum) -> tuple[FloatArray, FloatArray]:
    """Return those of the poles' cosines and negative sines on the observed rows."""
    poles = fit.poles
    time = np.arange(spectrum.length)
    if spectrum.observed is not None:
        time = time[spectrum.observed]
    exponent = np.outer(time, poles.conj()) - poles.real * peak_row(
        poles, spectrum.length
    )
    exponent.real = np.maximum(exponent.real, -100)
    columns = np.exp(exponent).view(float)
    columns[:, 1::2] *= turns(poles)
    columns -= columns.mean(axis=0)
    gram = columns.T @ columns
    gram[np.diag_indices_from(gram)] += 1e-13 * gram.diagonal() + 1e-100
    return gram, columns.T @ spectrum.in_time(spectrum.outputs)[time]
