"""Spectra and frequency responses for the eye, averaged over neighbouring frequencies.

Frequencies are in cycles per row. Gaps count as the channel's mean.

References
----------
Bendat and Piersol (2010), Random data: analysis and measurement procedures.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage
from scipy.signal.windows import tukey

from ..arrays import ComplexArray, FloatArray
from .shares import SLIGHT


def density(
    recordings: Sequence[FloatArray], resolution: float = 0.0, *, taper: bool = False
) -> tuple[FloatArray, FloatArray]:
    """Return frequencies, and the sum of the channels' one-sided spectral densities.

    `taper` fades the ends, so that a steady record's drift doesn't leak.
    """
    frequency, transforms = _transforms(recordings, taper)
    power = 2 * np.sum(abs(transforms) ** 2, axis=(0, 2)) / sum(map(len, recordings))
    return frequency, _smooth(power, resolution / frequency[1])


def overview(
    recordings: Sequence[FloatArray], width: float
) -> tuple[FloatArray, FloatArray]:
    """Return the channels' summed density, for a picture that spans `width`.

    A transient's spectrum is smooth as it is. A steady record's is random, and more
    bins are shared between a smoother curve and a finer one.
    """
    halves = [np.array_split(_centred(x), 2) for x in recordings if len(x) > 1]
    early, late = np.sum([[h.var(axis=0).sum() for h in two] for two in halves], axis=0)
    steady = 4 * late > early
    resolution = steady * np.sqrt(width / max(map(len, recordings))) / 4
    return density(recordings, resolution, taper=steady)


def response(
    outputs: Sequence[FloatArray], forces: Sequence[FloatArray], resolution: float
) -> tuple[FloatArray, ComplexArray]:
    """Return the frequencies that the forces excite, and the H1 estimate at each."""
    frequency, y = _transforms(outputs, False)
    _, u = _transforms(forces, False)
    size = np.sqrt(np.mean(abs(u) ** 2, axis=(0, 1))) + 1e-300
    u = u / size
    # Each force needs its own average, or they can't be told apart.
    bins = max(resolution / frequency[1], 2 * (len(size) - len(u)) + 1)
    cross = _smooth(np.einsum("rfi,rfj->fij", y, u.conj()), bins)
    auto = _smooth(np.einsum("rfi,rfj->fij", u, u.conj()), bins)
    power = auto.trace(axis1=1, axis2=2).real
    excited = power > SLIGHT * power.mean()
    return frequency[excited], cross[excited] @ np.linalg.pinv(auto[excited]) / size


def modal_density(
    frequency: FloatArray, poles: ComplexArray, power: FloatArray, resolution: float
) -> FloatArray:
    """Return the density of modes of some `power`, with poles in radians per row."""
    width = np.maximum(abs(poles.real) / (2 * np.pi), resolution / 2)
    offset = frequency[:, np.newaxis] - poles.imag / (2 * np.pi)
    return np.asarray(width / (offset**2 + width**2) @ power / np.pi)


def _centred(x: FloatArray) -> FloatArray:
    return np.ma.mask_rows(np.ma.masked_invalid(x)).anom(axis=0).filled(0)


def _transforms(
    recordings: Sequence[FloatArray], taper: bool
) -> tuple[FloatArray, ComplexArray]:
    """Return frequencies, and an array of shape (recording, frequency, channel)."""
    length = max(2, *map(len, recordings))
    transforms = []
    for x in map(_centred, recordings):
        fade = tukey(len(x) + 2, 0.1 * taper)[1:-1, np.newaxis]
        transforms.append(
            fft.rfft(x * fade / np.sqrt(np.mean(fade**2)), length, axis=0)
        )
    return fft.rfftfreq(length), np.array(transforms)


def _smooth(values: np.ndarray, bins: float) -> np.ndarray:
    """Average along the first axis, with a bell that is `bins` wide at half height."""
    if bins <= 1:
        return values
    return ndimage.gaussian_filter1d(
        values, bins / np.sqrt(4 * np.log(4)), axis=0, truncate=3
    )
