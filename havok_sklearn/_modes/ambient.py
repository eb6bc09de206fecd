"""Modal analysis of a response to random forces that were not measured."""

from itertools import pairwise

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
from .._numerics.modal.stochastic import Pole, band_poles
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
    dt = record.dt or 1.0
    low, high = (0.0, np.pi) if band is None else 2 * np.pi * dt * np.array(band)
    recordings, spread = _standardise(record)
    moving = spread > 0
    modes: list[Pole] = []
    tones: list[Pole] = []
    if moving.any():
        octaves = Octaves(recordings)
        peaks = list(filter(sorting.is_peak, _poles(octaves, low, high, 0, verbose)))
        tones = [pole for pole in peaks if sorting.is_tone(pole)]
        modes = sorting.merge_split(
            [p for p in peaks if not sorting.is_tone(p)], np.ones(moving.sum())
        )
    modes.sort(key=lambda pole: -np.sum(abs(pole.motion) ** 2))
    if n_modes != "auto":
        if len(modes) < n_modes:
            warn(f"n_modes={n_modes}, but X supports only {len(modes)}.", FitWarning)
        modes = modes[:n_modes]
    elif not modes:
        warn("No mode stands out from the background of X.", FitWarning)

    motion = np.zeros((len(modes), record.n_channels), dtype=np.complex128)
    for row, pole in zip(motion, modes, strict=True):
        row[moving] = pole.motion * spread[moving]
    columns = list(range(record.n_channels))
    size = spread.max() or 1.0
    explained = (
        np.sum(abs(motion / size) ** 2) / 2 / max(np.sum((spread / size) ** 2), 1)
    )
    return modes_of_motion(
        np.array([pole.value for pole in modes]) / dt,
        motion,
        dt=dt,
        channels=record.labels(columns) or columns,
        excitation="ambient",
        frequency_std=np.array([p.frequency_std for p in modes]) / (2 * np.pi * dt),
        damping_ratio_std=np.array([pole.damping_std for pole in modes]),
        explained=min(explained, 1.0),
    )


def _standardise(record: Record) -> tuple[list[FloatArray], FloatArray]:
    """Return the recordings on an even clock at unit variance, and each channel's spread.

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
    octaves: Octaves, low: float, high: float, min_order: int, verbose: bool
) -> list[Pole]:
    """Return the poles from `low` to `high` radians per row, octave by octave."""
    edges = octaves.edges(low, min(high, np.pi))
    found = []
    with one_blas_thread():
        for top, bottom in progress(
            pairwise(edges), len(edges) - 1, "Octaves", show=verbose
        ):
            reach = max(bottom / sorting.OVERLAP, low), min(top * sorting.OVERLAP, high)
            found.append(band_poles(octaves.band(bottom, top), *reach, min_order))
    return sorting.join_octaves(found, edges)
