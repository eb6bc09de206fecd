"""The verdicts of a stabilisation diagram."""

from itertools import combinations

import numpy as np

from ..arrays import BoolArray, ComplexArray, FloatArray


def persists(now: ComplexArray, before: ComplexArray) -> BoolArray:
    """Tell for each pole whether the rank before has one like it."""
    size = np.abs(now)[:, np.newaxis]
    damping = -np.cos(np.angle(now))[:, np.newaxis]
    change = np.abs(damping + np.cos(np.angle(before)))
    alike = np.abs(size - np.abs(before)) <= 0.01 * size
    alike &= change <= np.maximum(0.05 * np.abs(damping), 0.002)
    return np.asarray(alike.any(axis=1))


def in_noise(
    places: FloatArray,
    power: FloatArray,
    frequency: FloatArray,
    density: FloatArray,
    passed: float,
) -> BoolArray:
    """Tell which modes lie on the spectrum's floor, or have no more power than noise.

    `places` are their frequencies, and a pair of coordinates passes a band of `passed`
    cycles per row. The factors leave room for the highest of the noise's peaks.
    """
    floor = np.median(density)
    flat = np.interp(places, frequency, density) < 3 * floor
    return np.asarray(flat | (power < 10 * floor * passed))


def share_a_peak(
    places: FloatArray,
    power: FloatArray,
    mac: FloatArray,
    frequency: FloatArray,
    density: FloatArray,
) -> BoolArray:
    """Tell which modes have a partner of like shape and size, with no dip between.

    Such modes are the pieces of one that the model has split. `places` are their
    frequencies.
    """
    split = np.zeros(len(places), dtype=bool)
    bins = np.searchsorted(frequency, places).clip(max=len(frequency) - 1)
    for pair in map(list, combinations(range(len(places)), 2)):
        between = density[bins[pair].min() : bins[pair].max() + 1]
        no_dip = between.min() > min(between[0], between[-1]) / 2
        alike = mac[*pair] > 0.8 and power[pair].min() > 0.1 * power[pair].max()
        split[pair] |= no_dip and alike
    return split
