"""Modal analysis of a response to random forces that were not measured."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._core.modes import Modes, modes_of_motion
from .._core.params import Auto
from .._core.progress import progress
from .._core.warn import warn
from .._input import Record
from .._numerics.arrays import FloatArray
from .._numerics.linalg import one_blas_thread
from .._numerics.modal import sorting
from .._numerics.modal.octaves import Octaves
from .._numerics.modal.stochastic import MAX_DAMPING, Pole, band_poles
from ..exceptions import FitWarning


def ambient_modes(
    record: Record,
    *,
    n_modes: int | Auto = "auto",
    band: tuple[float, float] | None = None,
    verbose: bool = False,
) -> Modes:
    """Find the modes of an ambient record by stochastic subspace identification.

    The arguments are those of `identify_modes`, already checked.
    """
    return _report(record, _search(record, band, verbose), n_modes, band)


def driven_modes(
    record: Record,
    *,
    n_modes: int | Auto = "auto",
    band: tuple[float, float] | None = None,
    verbose: bool = False,
) -> Modes | None:
    """Do `ambient_modes` if the modes show that random forces drive them."""
    steps = [np.diff(segment, axis=0) for segment in record.segments]
    early = sum(np.sum(abs(x[: len(x) // 2]), axis=0) for x in steps)
    late = sum(np.sum(abs(x[len(x) // 2 :]), axis=0) for x in steps)
    if np.all(early >= 3 * late):  # a plain ring-down needs no search
        return None
    found = _search(record, band, verbose)
    driven = sorting.are_driven(found.modes, found.tones)
    return _report(record, found, n_modes, band) if driven else None


class _Search(NamedTuple):
    """The peaks of a record whose channels were divided by `spread`.

    ``poles(min_order, verbose)`` searches it again.
    """

    modes: list[Pole]
    tones: list[Pole]
    spread: FloatArray
    poles: Callable[[int, bool], list[Pole]]


def _search(record: Record, band: tuple[float, float] | None, verbose: bool) -> _Search:
    dt = record.dt or 1.0
    low, high = (0.0, np.pi) if band is None else 2 * np.pi * dt * np.array(band)
    recordings, spread = _standardise(record)
    poles = partial(_poles, Octaves(recordings) if spread.any() else None, low, high)
    peaks = list(filter(sorting.is_peak, poles(0, verbose)))
    modes = [pole for pole in peaks if not sorting.is_tone(pole)]
    return _Search(modes, list(filter(sorting.is_tone, peaks)), spread, poles)


def _report(
    record: Record,
    found: _Search,
    n_modes: int | Auto,
    band: tuple[float, float] | None,
) -> Modes:
    """Pick the modes, and name them in seconds and in the units of the channels."""
    dt = record.dt or 1.0
    spread = found.spread
    moving = spread > 0
    modes = sorted(sorting.merge_split(found.modes), key=sorting.power, reverse=True)
    harmonics = np.sort([abs(pole.value) / (2 * np.pi * dt) for pole in found.tones])
    if n_modes == "auto" and not modes:
        warn(f"No mode stands out from {_what_is_left(harmonics, band)}", FitWarning)
    elif n_modes != "auto" and len(modes) < n_modes:
        warn(
            f"n_modes={n_modes}, but X supports only {len(modes)}. Any further modes "
            "are fitted to the background, and their standard errors are NaN.",
            FitWarning,
        )
        spare = found.poles(4 * n_modes, False)
        modes += sorting.guesses(spare, found.modes + found.tones)
    modes = modes if n_modes == "auto" else modes[:n_modes]

    motion = np.zeros((len(modes), record.n_channels), dtype=np.complex128)
    for row, pole in zip(motion, modes, strict=True):
        row[moving] = pole.motion * spread[moving]
    columns = list(range(record.n_channels))
    size = spread.max() or 1.0
    explained = (
        np.sum(abs(motion / size) ** 2) / 2 / max(np.sum((spread / size) ** 2), 1)
    )
    result = modes_of_motion(
        np.array([pole.value for pole in modes]) / dt,
        motion,
        dt=dt,
        channels=record.labels(columns) or columns,
        excitation="ambient",
        frequency_std=np.array([p.frequency_std for p in modes]) / (2 * np.pi * dt),
        damping_ratio_std=np.array([pole.damping_std for pole in modes]),
        explained=min(explained, 1.0),
    )
    return replace(result, harmonics=harmonics)


def _what_is_left(harmonics: FloatArray, band: tuple[float, float] | None) -> str:
    """Say what a record without modes holds, and what to do about it."""
    where = "" if band is None else f" from {band[0]:g} to {band[1]:g} Hz"
    listed = ", ".join(f"{tone:.4g}" for tone in harmonics)
    tones = f", apart from steady tones at {listed} Hz" if listed else ""
    return (
        f"the background of X{where}{tones}. An ambient test needs a few hundred "
        f"cycles of each mode, and damping below {MAX_DAMPING:.0%}. Record for longer, "
        "or nearer to where the structure moves most."
    )


def _standardise(record: Record) -> tuple[list[FloatArray], FloatArray]:
    """Return the recordings on an even clock at unit variance, and their spread.

    Channels that only vary by rounding have the spread 0 and are left out.
    """
    recordings = []
    size = np.zeros(record.n_channels)
    for ticks, values in zip(record.sample_numbers(), record.recordings, strict=True):
        known = ~np.isnan(values).any(axis=1)
        if known.any():
            places = ticks[known] - ticks[known][0]
            rows = np.full((places[-1] + 1, record.n_channels), np.nan)
            rows[places] = values[known] - values[known].mean(axis=0)
            recordings.append(rows)
            size = np.maximum(size, abs(values[known]).max(axis=0))
    size[size == 0] = 1.0
    spread = np.nanstd(np.vstack(recordings) / size, axis=0)
    spread = np.where(spread > 4 * np.finfo(float).eps, spread * size, 0.0)
    return [rows[:, spread > 0] / spread[spread > 0] for rows in recordings], spread


def _poles(
    octaves: Octaves | None, low: float, high: float, min_order: int, verbose: bool
) -> list[Pole]:
    """Return the poles from `low` to `high` radians per row, octave by octave."""
    if octaves is None:
        return []
    edges = octaves.edges(low, min(high, np.pi))
    found = []
    with one_blas_thread():
        for top, bottom in progress(
            pairwise(edges), len(edges) - 1, "Octaves", show=verbose
        ):
            reach = max(bottom / sorting.OVERLAP, low), min(top * sorting.OVERLAP, high)
            found.append(band_poles(octaves.band(bottom, top), *reach, min_order))
    return sorting.join_octaves(found, edges)
