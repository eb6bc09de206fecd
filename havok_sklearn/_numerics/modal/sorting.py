"""The modes and tones of a randomly driven record, from the poles of its octaves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
from scipy.sparse.csgraph import connected_components

from .linking import SAME_SHAPE, mac
from .noise import FALSE_ALARM
from .octaves import Octave, Octaves
from .pooling import pool
from .search import Watch, unwatched
from .stochastic import PARTS, AmbientPole, octave_poles
from .stretches import Band, Stretch

# Each octave reports this far past its edges, so that no pole is lost between two.
_OVERLAP = 1.1
# Load and temperature move a structure's frequencies by up to a few percent.
_DRIFT = 0.05


def ambient_peaks(
    octaves: Octaves, band: Band, watch: Watch
) -> tuple[list[AmbientPole], bool]:
    """Return the modes and the tones in a band, the strongest first.

    Also tell whether some of the tones are a train of impacts on those modes.
    """
    peaks = _peaks(_poles(octaves, band, watch))
    lines, spacing = _comb(peaks, octaves.ends[-1])

    def is_broad(each: AmbientPole) -> bool:
        return -4 * each.pole.real > spacing

    resonances = list(filter(is_broad, peaks))
    if lines:
        # Windows shorter than the period see the response to one impact, not the comb.
        beneath = _peaks(_poles(octaves, band, unwatched, memory=2 * np.pi / spacing))
        resonances += unmatched(list(filter(is_broad, beneath)), resonances)
    struck = _shape_the_comb(resonances, [e for e in lines if not is_broad(e)])

    def is_tone(each: AmbientPole) -> bool:
        multiple = each.pole.imag / spacing
        on_comb = abs(multiple - round(multiple)) < _DRIFT - each.pole.real / spacing
        line = (struck and on_comb) or any(each is other for other in lines)
        return (line or each.kind == "tone") and not is_broad(each)

    tones = [replace(each, kind="tone") for each in filter(is_tone, peaks)]
    modes = [each for each in peaks if not is_tone(each)]
    modes += unmatched(resonances, modes) if struck else []
    modes = _merge_split([replace(each, kind="mode") for each in modes])
    return sorted(modes + tones, key=lambda each: -each.energy), struck


def guesses(
    octaves: Octaves, band: Band, known: Sequence[AmbientPole], count: int
) -> list[AmbientPole]:
    """Return `count` decaying poles that are none of `known`, the likeliest first."""
    spare = _poles(octaves, band, unwatched, min_order=4 * (len(known) + count))
    return [
        replace(each, radius_std=np.nan, angle_std=np.nan, kind="mode")
        for each in sorted(unmatched(spare, known), key=lambda each: -each.evidence)
        if each.damping > 0
    ][:count]


def unmatched(
    poles: Sequence[AmbientPole], known: Sequence[AmbientPole]
) -> list[AmbientPole]:
    """Return those of `poles` that are no part of a known mode."""
    return [pole for pole in poles if not any(_same_mode(pole, each) for each in known)]


def shapes_agree(stretches: Sequence[Stretch], modes: Sequence[AmbientPole]) -> bool:
    """Tell whether each mode has one shape in all stretches, as if no sensor moved."""
    poles = np.array([each.pole for each in modes])
    shapes = []
    for spectrum in (each.spectrum(None) for each in stretches):
        weights = abs(poles.real / (1j * spectrum.omega[:, None] - poles)) ** 2
        cross = [(spectrum.outputs.T * w) @ spectrum.outputs.conj() for w in weights.T]
        shapes.append(np.reshape(cross, (len(modes), -1)))
    # The MAC of two cross spectra is that of their shapes, squared.
    alike = np.mean([mac(*pair).diagonal() for pair in pairwise(shapes)], axis=0)
    return bool(
        np.average(alike, weights=[each.energy for each in modes]) > SAME_SHAPE**2
    )


def _poles(
    octaves: Octaves,
    band: Band,
    watch: Watch,
    *,
    min_order: int = 0,
    memory: float = np.inf,
) -> list[AmbientPole]:
    """Return each pole in a band once, from octaves that overlap.

    Two octaves hand over where both are furthest from any peak.
    """
    edges = octaves.edges(*band)
    found: list[AmbientPole] = []
    for top, bottom in watch(list(pairwise(edges)), "Octaves"):
        reach = max(bottom / _OVERLAP, band[0]), min(top * _OVERLAP, band[1])
        lower = octave_poles(Octave(octaves, bottom, top), *reach, min_order, memory)
        peaks = np.array([abs(each.pole) for each in _peaks(found + lower)])
        places = np.geomspace(top / _OVERLAP, top * _OVERLAP)
        room = abs(places[:, np.newaxis] - peaks).min(axis=1, initial=top)
        cut = places[room.argmax()] if top < edges[0] else np.inf
        found = [each for each in found if abs(each.pole) >= cut]
        found += [each for each in lower if abs(each.pole) < cut]
    return found


def _peaks(poles: Sequence[AmbientPole]) -> list[AmbientPole]:
    return [each for each in poles if each.kind != "background"]


def _comb(peaks: Sequence[AmbientPole], n_rows: int) -> tuple[list[AmbientPole], float]:
    """Return the lines of a train of impacts, and their spacing.

    A cable's modes are evenly spaced too, but their phases are independent. Of three
    lines of a comb, the middle one's phase is the mean of the others'.
    """
    if len(peaks) < 3:
        return [], np.inf
    poles = np.array([each.pole for each in peaks])
    phases = np.exp(1j * np.angle([each.course for each in peaks]))
    coupling = np.array([(phases * row.conj() ** 2) @ phases.T for row in phases])
    low, middle, high = np.transpose(list(combinations(np.argsort(poles.imag), 3)))
    # The number of independent instants. Tones keep in step only if evenly spaced.
    rates = np.where([each.kind == "tone" for each in peaks], np.inf, -poles.real)
    slowest = np.minimum(np.minimum(rates[low], rates[high]), 2 * rates[middle])
    count = np.minimum(n_rows * slowest, phases.shape[1])
    evidence = abs(coupling[middle, low, high] / phases.shape[1]) ** 2 * count
    spacing = (poles.imag[high] - poles.imag[low]) / 2
    coupled = evidence > np.log(coupling.size / FALSE_ALARM)
    # A nonlinear mode and its first two overtones are coupled too.
    coupled &= poles.imag[low] > 1.5 * spacing
    lines = np.unique([middle[coupled], low[coupled], high[coupled]])
    if not len(lines):
        return [], np.inf
    # The lines' multiples of the least spacing give it more precisely.
    multiples = np.round(poles.imag[lines] / spacing[coupled].min())
    return [peaks[k] for k in lines], float(np.median(poles.imag[lines] / multiples))


def _shape_the_comb(modes: Sequence[AmbientPole], lines: Sequence[AmbientPole]) -> bool:
    """Tell whether the heights of a comb's lines follow the peaks of some modes."""
    if not modes or len(lines) <= 4:
        return False
    expected = [
        sum(
            e.energy * -e.pole.real / abs(1j * line.pole.imag - e.pole) ** 2
            for e in modes
        )
        for line in lines
    ]
    heights = np.log([expected, [each.energy for each in lines]])
    return bool(np.corrcoef(heights)[0, 1] > 0.8)


def _merge_split(poles: Sequence[AmbientPole]) -> list[AmbientPole]:
    """Make one pole of those that describe one mode."""
    poles = [pole for pole in poles if not any(_is_flank(pole, each) for each in poles)]
    same = np.array([_same_mode(one, other) for one in poles for other in poles])
    count, labels = connected_components(
        same.reshape(len(poles), len(poles)), directed=False
    )
    return [
        pool({k: pole for k, pole in enumerate(poles) if labels[k] == each})
        for each in range(count)
    ]


def _same_mode(one: AmbientPole, other: AmbientPole) -> bool:
    """Tell whether two poles have one shape, and share a peak or take turns.

    A mode whose frequency moves with the load or the temperature does either.
    """
    apart = abs(one.pole.imag - other.pole.imag)
    overlap = apart < -(one.pole.real + other.pole.real)
    in_turn = apart < _DRIFT * abs(other.pole) and _take_turns(one, other)
    return (overlap or in_turn) and mac(
        one.motion[None], other.motion[None]
    ).item() > SAME_SHAPE


def _take_turns(*pair: AmbientPole) -> bool:
    """Tell whether either of two poles is loud while the other is quiet."""
    power = [np.mean(abs(each.course.reshape(PARTS, -1)) ** 2, axis=1) for each in pair]
    # Over 32 parts, two independent modes fall below this once in a hundred times.
    return bool(np.corrcoef(np.log(power))[0, 1] < -0.4)


def _is_flank(pole: AmbientPole, peak: AmbientPole) -> bool:
    """Tell whether a broad, weak pole only mends the flanks of a peak within it."""
    covers = abs(pole.pole.imag - peak.pole.imag) < -pole.pole.real
    broad = pole.damping > 3 * peak.damping
    return covers and broad and pole.energy < 0.1 * peak.energy
