"""The `Modes` of a fit to free or forced responses, in the record's units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.modes import FittedMotion, FittedResponse, Modes, modes_of_motion
from .._numerics.arrays import ComplexArray
from .._numerics.modal.analysis import Group
from .._numerics.modal.pooling import Pooled
from .._numerics.modal.responses import free_terms, transfer_terms
from .prepare import Prepared


def free_modes(
    groups: Sequence[Group], modes: Sequence[Pooled], data: Prepared, explained: float
) -> Modes:
    """Name the modes of ring-downs, with what is needed to reconstruct them."""
    amplitudes = np.zeros((len(data.samples), len(modes), len(data.to_units)), complex)
    energies = np.zeros(amplitudes.shape[:2])
    motions: list[FittedMotion] = []
    for number, group in enumerate(groups):
        for k, stretch in enumerate(group.stretches):
            terms, offset = free_terms(group.fit, k, stretch)
            own = np.array(
                [
                    m.matches[number].energies[k] if number in m.matches else 0
                    for m in modes
                ]
            )
            louder = own > energies[stretch.recording]
            energies[stretch.recording, louder] = own[louder]
            amplitudes[stretch.recording, louder] = _by_mode(terms, modes, number)[
                louder
            ]
            motions.append(
                FittedMotion(
                    recording=stretch.recording,
                    start=stretch.start - stretch.lead,
                    stop=stretch.start + len(stretch),
                    poles=group.fit.poles,
                    motion=terms @ data.to_units,
                    offset=offset @ data.to_units + data.offsets[stretch.recording],
                )
            )
    # The strongest recording's amplitudes, on the shape that all recordings share.
    shapes = _rows([mode.motion for mode in modes], len(data.to_units))
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    sizes = np.sum(amplitudes * shapes.conj(), axis=2)
    strongest = sizes[energies.argmax(axis=0), np.arange(len(modes))]
    return replace(
        _named(modes, strongest[:, None] * shapes, data, explained),
        recording_amplitude=amplitudes @ data.to_units.astype(complex),
        _motions=motions,
        _rows=[
            (int(n[-1]) + 1, np.setdiff1d(np.arange(n[-1]), n, assume_unique=True))
            for n in data.samples
        ],
    )


def forced_modes(
    groups: Sequence[Group], modes: Sequence[Pooled], data: Prepared, explained: float
) -> Modes:
    """Name the modes under measured forces, with their frequency responses."""
    shape = (len(data.samples), len(modes), len(data.channels), len(data.controls))
    constants = np.zeros(shape, dtype=np.complex128)
    loudest = np.zeros(len(data.samples))
    responses: list[FittedResponse] = []
    for number, group in enumerate(groups):
        for k, stretch in enumerate(group.stretches):
            terms, background, band, power = transfer_terms(group.fit, k, stretch)
            terms, background = (
                (each @ data.to_units).transpose(0, 2, 1) / data.force_scales
                for each in (terms, background)
            )
            if np.trace(power) > loudest[stretch.recording]:
                loudest[stretch.recording] = np.trace(power)
                constants[stretch.recording] = _by_mode(terms, modes, number) / (
                    2 * data.dt
                )
            relative = data.force_scales / data.force_scales.max()
            responses.append(
                FittedResponse(
                    recording=stretch.recording,
                    poles=group.fit.poles,
                    residues=terms / 2,
                    background=background,
                    band=band,
                    power=power * relative * relative[:, None],
                )
            )
    n_rows = sum(len(stretch) for group in groups for stretch in group.stretches)
    motion = _rows([mode.motion for mode in modes], len(data.to_units))
    return replace(
        _named(modes, motion * np.sqrt(2 / max(n_rows, 1)), data, explained),
        controls=data.controls,
        modal_constant=constants,
        _responses=responses,
    )


def _named(
    modes: Sequence[Pooled], motion: ComplexArray, data: Prepared, explained: float
) -> Modes:
    poles = np.array([each.pole for each in modes], dtype=np.complex128)
    return modes_of_motion(
        poles / data.dt,
        motion @ data.to_units,
        dt=data.dt,
        channels=data.channels,
        excitation="measured" if data.controls else "free",
        frequency_std=np.array([e.radius_std for e in modes]) / (2 * np.pi * data.dt),
        damping_ratio_std=np.array([e.angle_std for e in modes])
        * np.sin(np.angle(poles)),
        explained=explained,
    )


def _by_mode(terms: ComplexArray, modes: Sequence[Pooled], group: int) -> ComplexArray:
    """Add up the terms of each mode's poles; a mode that a group lacks gets zeros."""
    sums = np.zeros((len(modes), *terms.shape[1:]), dtype=np.complex128)
    for k, mode in enumerate(modes):
        if group in mode.matches:
            sums[k] = terms[mode.matches[group].members].sum(axis=0)
    return sums


def _rows(rows: list[ComplexArray], width: int) -> ComplexArray:
    return np.array(rows, dtype=np.complex128).reshape(len(rows), width)
