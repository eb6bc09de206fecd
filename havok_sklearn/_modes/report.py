"""The `Modes` of a fit to free or forced responses, in the record's units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.modes import (
    Excitation,
    FittedMotion,
    FittedResponse,
    Modes,
    modes_of_motion,
)
from .._numerics.arrays import ComplexArray, FloatArray, IntArray
from .._numerics.modal.analysis import Group
from .._numerics.modal.estimates import Estimate
from .._numerics.modal.fit import PoleFit
from .._numerics.modal.responses import (
    Transfer,
    free_terms,
    pulse_transfer,
    spectral_transfer,
)
from .._numerics.modal.stretches import Stretch
from .prepare import Prepared, Units


def name_modes(
    modes: Sequence[Estimate],
    units: Units,
    excitation: Excitation | None,
    explained: float,
) -> Modes:
    """Name some estimates in seconds and in the units of the channels."""
    poles = np.array([each.pole for each in modes], dtype=np.complex128)
    motion = np.reshape(
        [each.motion for each in modes], (len(modes), len(units.to_units))
    )
    return modes_of_motion(
        poles / units.dt,
        motion @ units.to_units,
        dt=units.dt,
        channels=units.channels,
        excitation=excitation,
        frequency_std=np.array([e.radius_std for e in modes]) / (2 * np.pi * units.dt),
        damping_ratio_std=np.array([e.angle_std for e in modes])
        * np.sin(np.angle(poles)),
        explained=explained,
        kind=[each.kind for each in modes],
    )


def free_modes(
    data: Prepared, groups: Sequence[Group], modes: Sequence[Estimate], explained: float
) -> Modes:
    """Name the modes of ring-downs, with what is needed to reconstruct them."""
    amplitudes = np.zeros((len(data.samples), len(modes), len(data.to_units)), complex)
    energies = np.zeros(amplitudes.shape[:2])
    motions: list[FittedMotion] = []
    for table, k, stretch, rows in _stretches(groups, modes):
        terms, offset = free_terms(table, k, stretch)
        energy = np.sum(abs(table.ring_downs[k]) ** 2, axis=(1, 2)) * table.trust[k]
        # A pole without a row is never the louder.
        louder = energy > np.append(energies[stretch.recording], np.inf)[rows]
        energies[stretch.recording, rows[louder]] = energy[louder]
        amplitudes[stretch.recording, rows[louder]] = terms[louder]
        motions.append(
            FittedMotion(
                recording=stretch.recording,
                start=stretch.start - stretch.lead,
                stop=stretch.start + len(stretch),
                poles=table.poles,
                rows=rows,
                motion=terms @ data.to_units,
                offset=offset @ data.to_units + data.offsets[stretch.recording],
            )
        )
    # The strongest recording's amplitudes, on the shape that all recordings share.
    strongest = amplitudes[energies.argmax(axis=0), np.arange(len(modes))]
    at_the_hit = [
        replace(mode, motion=mode.motion * np.vdot(mode.motion, own) / mode.energy)
        for mode, own in zip(modes, strongest, strict=True)
    ]
    return replace(
        name_modes(at_the_hit, data, "free", explained),
        recording_amplitude=amplitudes @ data.to_units.astype(complex),
        _motions=motions,
        _rows=[
            (int(n[-1]) + 1, np.setdiff1d(np.arange(n[-1]), n, assume_unique=True))
            for n in data.samples
        ],
    )


def forced_modes(
    data: Prepared, groups: Sequence[Group], modes: Sequence[Estimate], explained: float
) -> Modes:
    """Name the modes under measured forces, with their frequency responses."""
    relative = data.force_scales / data.force_scales.max()
    to_units = np.einsum("ij,fc->ifcj", np.diag(1 / data.force_scales), data.to_units)
    responses = [
        fitted_response(
            stretch.recording,
            table.poles,
            rows,
            spectral_transfer(table, k)
            if stretch.forces.size
            else pulse_transfer(table, k, stretch),
            to_units,
            np.outer(relative, relative),
        )
        for table, k, stretch, rows in _stretches(groups, modes)
        # What rings on after a gap has lost its phase to the pulse.
        if stretch.forces.size or stretch.contact.size
    ]
    n_rows = sum(len(stretch) for group in groups for stretch in group.stretches)
    steady = [replace(each, motion=each.motion * np.sqrt(2 / n_rows)) for each in modes]
    named = name_modes(steady, data, "measured", explained)
    return with_responses(named, data.controls, responses, len(data.samples))


def fitted_response(
    recording: int,
    poles: ComplexArray,
    rows: IntArray,
    transfer: Transfer,
    to_units: FloatArray,
    weights: FloatArray,
) -> FittedResponse:
    """Return a response as it is stored.

    `to_units` maps the fitted (forces, channels) to the record's (channels, controls),
    and `weights` the forces' cross power to that of the controls.
    """
    terms, background, band, power = transfer
    return FittedResponse(
        recording=recording,
        poles=poles,
        rows=rows,
        residues=np.tensordot(terms / 2, to_units),
        background=np.tensordot(background, to_units),
        band=(float(band[0]), float(band[1])),
        power=power * weights,
    )


def with_responses(
    modes: Modes, controls: list, responses: list[FittedResponse], n_recordings: int
) -> Modes:
    """Add frequency responses to the modes, and the modal constants that they imply.

    A recording's constants are the mean over its stretches, weighted like its response.
    """
    constants = np.zeros((n_recordings, *modes.shape.shape, len(controls)), complex)
    powers = np.zeros((n_recordings, 1, len(controls), len(controls)))
    for each in responses:
        listed = each["rows"] >= 0
        constants[each["recording"], each["rows"][listed]] += (
            each["residues"][listed] @ each["power"] / (modes.dt or 1.0)
        )
        powers[each["recording"]] += each["power"]
    return replace(
        modes,
        controls=controls,
        modal_constant=constants @ np.linalg.pinv(powers, 1e-14, hermitian=True),
        _responses=responses,
    )


def rows_of_poles(modes: Sequence[Estimate], number: int, n_poles: int) -> IntArray:
    """Return the row of each pole of fit `number` among `modes`, or -1."""
    rows = {mode.places.get(number): row for row, mode in enumerate(modes)}
    return np.array([rows.get(place, -1) for place in range(n_poles)], dtype=np.intp)


def _stretches(
    groups: Sequence[Group], modes: Sequence[Estimate]
) -> list[tuple[PoleFit, int, Stretch, IntArray]]:
    """Return each stretch with its fit, its number there, and the poles' rows."""
    return [
        (group.table, k, stretch, rows_of_poles(modes, number, len(group.table.poles)))
        for number, group in enumerate(groups)
        for k, stretch in enumerate(group.stretches)
    ]
