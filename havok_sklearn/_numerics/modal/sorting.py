"""Which poles of a randomly driven record are modes of the structure."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from ..arrays import FloatArray
from .stochastic import Pole

# Each octave reports this far past its edges, so that no pole is lost between two.
OVERLAP = 1.1


def is_peak(pole: Pole) -> bool:
    """Tell whether a pole stands above chance, and makes a symmetric peak of 2 dB."""
    return pole.evidence > 1 and abs(pole.skew) < np.pi / 4 and pole.prominence > 1.6


def is_tone(pole: Pole) -> bool:
    """Tell a steady tone, such as a machine's, from a mode that random forces drive.

    A tone either shows no damping, or wanders in frequency at a steady power.
    """
    unresolved = pole.correlation < 0.8 and pole.damping < 3 * pole.damping_std
    # A random mode shows its full fluctuation only over many time constants.
    steady = pole.fluctuation < 0.5 * pole.decays / (abs(pole.decays) + 10)
    return pole.decays < 1 or unresolved or steady


def join_octaves(octaves: Sequence[list[Pole]], edges: FloatArray) -> list[Pole]:
    """Return each pole once, from octaves that overlap around their falling `edges`.

    Two octaves hand over where both are furthest from any peak.
    """
    cuts = [np.inf]
    for edge, (upper, lower) in zip(edges[1:], pairwise(octaves), strict=False):
        peaks = np.array([abs(pole.value) for pole in upper + lower if is_peak(pole)])
        places = np.geomspace(edge / OVERLAP, edge * OVERLAP, 41)
        room = abs(places[:, np.newaxis] - peaks).min(axis=1, initial=edge)
        cuts.append(places[room.argmax()])
    return [
        pole
        for poles, (high, low) in zip(octaves, pairwise([*cuts, 0.0]), strict=False)
        for pole in poles
        if low <= abs(pole.value) < high
    ]


def merge_split(poles: Sequence[Pole], spread: FloatArray) -> list[Pole]:
    """Make one pole of those that describe one mode. `spread` scales the channels."""
    group = np.arange(len(poles))
    for j, k in combinations(range(len(poles)), 2):
        if _same_mode(poles[j], poles[k], spread):
            group[group == group[k]] = group[j]
    return [
        _merged([poles[k] for k in np.flatnonzero(group == each)], spread)
        for each in np.unique(group)
    ]


def power(pole: Pole, spread: FloatArray) -> float:
    """Return the variance that a pole adds to the channels, each over its `spread`."""
    return float(np.sum(abs(pole.motion / spread) ** 2) / 2)


def _same_mode(a: Pole, b: Pole, spread: FloatArray) -> bool:
    """Tell whether two poles have one shape, and share a peak or take turns.

    A mode whose frequency moves with the load or the temperature does either.
    """
    apart = abs(a.value.imag - b.value.imag)
    one_peak = apart < -(a.value.real + b.value.real)
    in_turn = apart < 0.05 * abs(a.value) and _likeness(a.activity, b.activity) < 0.15
    return (one_peak or in_turn) and _likeness(
        a.motion / spread, b.motion / spread
    ) > 0.9


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """Return the squared cosine between two vectors: of shapes, their MAC."""
    return float(abs(np.vdot(a, b)) ** 2 / (np.vdot(a, a) * np.vdot(b, b)).real)


def _merged(poles: list[Pole], spread: FloatArray) -> Pole:
    """Return the mean of some poles by their power, with their scatter in its errors."""
    powers = np.array([power(pole, spread) for pole in poles])
    weights = powers / powers.sum()
    strongest = poles[weights.argmax()]
    figures = np.array([[abs(pole.value), pole.damping] for pole in poles])
    errors = np.array([[pole.frequency_std, pole.damping_std] for pole in poles])
    scatter = (figures - weights @ figures) ** 2 / max(len(poles) - 1, 1)
    frequency_std, damping_std = np.sqrt(weights @ (errors**2 + scatter))
    return replace(
        strongest,
        value=weights @ [pole.value for pole in poles],
        frequency_std=frequency_std,
        damping_std=damping_std,
        motion=strongest.motion / np.sqrt(weights.max()),
    )
