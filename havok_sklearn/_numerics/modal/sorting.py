"""Which poles of a randomly driven record are modes of the structure."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from ..arrays import FloatArray
from .stochastic import Pole

# Each octave reports this far past its edges, so that no pole is lost between two.
OVERLAP = 1.1
# Load and temperature move a structure's frequencies by up to a few percent.
_DRIFT = 0.05


def is_peak(pole: Pole) -> bool:
    """Tell whether a pole stands above chance, and makes a symmetric peak of 1 dB."""
    return pole.evidence > 1 and abs(pole.skew) < np.pi / 4 and pole.prominence > 1.3


def is_tone(pole: Pole) -> bool:
    """Tell a steady tone, such as a machine's, from a mode that random forces drive.

    A tone either keeps its phase, as no mode with a clear damping would, or wanders
    in frequency at a steady power.
    """
    undamped = pole.decays < 1 or pole.damping < 3 * pole.damping_std
    # A random mode shows its full fluctuation only over many time constants.
    steady = pole.fluctuation < 0.5 * pole.decays / (abs(pole.decays) + 10)
    coherent = pole.coherence > 0.8 and (undamped or pole.fading < 0.2)
    return coherent or steady


def are_driven(modes: Sequence[Pole], tones: Sequence[Pole]) -> bool:
    """Tell whether random forces keep most of the modes' power going.

    A driven mode outlasts its time constant many times and comes and goes, as strong
    late as early. Its damping is no more certain than random forces allow, unlike a
    ring-down's. In doubt, the answer is no.
    """
    votes = [
        pole.decays > 5
        and pole.evidence > 3
        # Gusts and spikes raise it, but k separate hits give about decays / k.
        and 0.4 < pole.fluctuation < max(4, pole.decays / 15)
        and abs(pole.early - 0.5) < _imbalance(pole)
        and pole.damping_std * np.sqrt(pole.decays) > 0.4 * pole.damping
        for pole in modes
    ]
    powers = np.array([power(pole) for pole in modes])
    # The overtones of a slow ring-down, which passes for a tone, can look driven.
    needed = max(powers.sum() / 2, 0.01 * sum(map(power, tones)))
    return bool(powers @ np.array(votes, dtype=float) > needed)


def _imbalance(pole: Pole) -> float:
    """Return how far a driven mode's early share may lie from a half.

    That is what chance gives, or else a good half of what its ring-down would.
    """
    ring_down = 1 / (1 + pole.fading**4) - 0.5
    return float(max(0.1 + 0.6 / np.sqrt(pole.decays), 0.6 * ring_down))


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


def merge_split(poles: Sequence[Pole]) -> list[Pole]:
    """Make one pole of those that describe one mode."""
    poles = [pole for pole in poles if not any(_is_flank(pole, each) for each in poles)]
    group = np.arange(len(poles))
    for j, k in combinations(range(len(poles)), 2):
        if _same_mode(poles[j], poles[k]):
            group[group == group[k]] = group[j]
    return [
        _merged([poles[k] for k in np.flatnonzero(group == each)])
        for each in np.unique(group)
    ]


def guesses(poles: Sequence[Pole], known: Sequence[Pole]) -> list[Pole]:
    """Return the decaying poles that are none of `known`, the likeliest first."""
    new = [
        replace(pole, frequency_std=np.nan, damping_std=np.nan)
        for pole in poles
        if pole.damping > 0 and not any(_same_mode(pole, each) for each in known)
    ]
    return sorted(new, key=lambda pole: -pole.evidence)


def power(pole: Pole) -> float:
    """Return the variance that a pole adds to the channels."""
    return float(np.sum(abs(pole.motion) ** 2) / 2)


def _same_mode(a: Pole, b: Pole) -> bool:
    """Tell whether two poles have one shape, and share a peak or take turns.

    A mode whose frequency moves with the load or the temperature does either.
    """
    apart = abs(a.value.imag - b.value.imag)
    if apart > max(_DRIFT * abs(a.value), -(a.value + b.value).real):
        return False
    if abs(np.vdot(a.motion, b.motion)) ** 2 < 0.9 * 4 * power(a) * power(b):  # MAC
        return False
    # Over 32 parts, two independent modes fall below this once in a hundred times.
    in_turn = np.corrcoef(np.log([a.activity, b.activity]))[0, 1] < -0.4
    return bool(in_turn or apart < -(a.value + b.value).real)


def _is_flank(pole: Pole, peak: Pole) -> bool:
    """Tell whether a broad, weak pole only mends the flanks of a peak within it."""
    covers = abs(pole.value.imag - peak.value.imag) < -pole.value.real
    broad = pole.damping > 3 * peak.damping
    return covers and broad and power(pole) < 0.1 * power(peak)


def _merged(poles: list[Pole]) -> Pole:
    """Return the mean of some poles by power, with their scatter in its errors."""
    powers = np.array([power(pole) for pole in poles])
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
