"""A record as the modal fit needs it: on an even clock, screened and standardised."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .._input import Record
from .._numerics.arrays import BoolArray, FloatArray, IntArray
from .._numerics.modal.stretches import Stretch, essential_channels, whole
from .faults import screen


@dataclass(frozen=True)
class Prepared:
    """The stretches of a record, and the way back to its units.

    Attributes
    ----------
    stretches : list of Stretch
        Their channels have unit variance, and may be combinations of the record's.
    to_units : ndarray of shape (n_fitted_channels, n_channels)
        ``stretch.outputs @ to_units + offsets[stretch.recording]`` was measured.
    offsets : ndarray of shape (n_recordings, n_channels)
    force_scales : ndarray of shape (n_controls,)
    left_out : float
        Share of the variance that lies in no fitted channel.
    samples : list of ndarray
        The number of each row's sample.
    screened : list of ndarray
        The responses on an even clock, with NaN for gaps and faults.
    """

    stretches: list[Stretch]
    to_units: FloatArray
    offsets: FloatArray
    force_scales: FloatArray
    left_out: float
    samples: list[IntArray]
    screened: list[FloatArray]
    channels: list[Hashable]
    controls: list[Hashable]
    dt: float


def prepare(record: Record, states: list[int], controls: list[int]) -> Prepared:
    """Screen and standardise the responses `states` and the forces `controls`."""
    columns = states + controls
    labels: list[Hashable] = list(record.labels(columns) or columns)
    count = len(states)
    samples = [numbers - numbers[0] for numbers in record.sample_numbers()]
    recordings: list[FloatArray] = []
    trusted: list[BoolArray] = []
    for k, (numbers, values) in enumerate(zip(samples, record.recordings, strict=True)):
        name = f"X[{k}]" if record.several else "X"
        kept, unclipped = screen(values[:, columns], count, labels, name)
        present = ~np.isnan(kept).any(axis=1)
        recordings.append(np.full((numbers[-1] + 1, len(columns)), np.nan))
        recordings[-1][numbers[present]] = kept[present]
        trusted.append(np.ones(numbers[-1] + 1, dtype=bool))
        trusted[-1][numbers] = unclipped

    offsets, scales = _offsets_and_scales(recordings, count)
    if not scales[count:].all():
        still = labels[count + int(np.argmin(scales[count:]))]
        raise ValueError(
            f"The control {still!r} is constant, so it excites nothing. Drop it."
        )
    scaled = [
        (rows - offset) / np.where(scales > 0, scales, np.inf)
        for rows, offset in zip(recordings, offsets, strict=True)
    ]
    moving = np.flatnonzero(scales[:count])
    outputs, to_moving, left_out = _essential(
        [rows[:, moving] for rows in scaled], scales[moving]
    )
    to_units = np.zeros((len(to_moving), count))
    to_units[:, moving] = to_moving
    stretches = [
        stretch
        for k, rows in enumerate(scaled if len(moving) else [])
        for stretch in whole(k, outputs[k], rows[:, count:], trusted[k])
    ]
    return Prepared(
        stretches=stretches,
        to_units=to_units,
        offsets=offsets[:, :count],
        force_scales=scales[count:],
        left_out=left_out,
        samples=samples,
        screened=[rows[:, :count] for rows in recordings],
        channels=labels[:count],
        controls=labels[count:],
        dt=record.dt or 1.0,
    )


def _offsets_and_scales(
    recordings: list[FloatArray], n_outputs: int
) -> tuple[FloatArray, FloatArray]:
    """Return each recording's medians, and each column's spread; 0 for rounding."""
    present = [_without_gaps(rows) for rows in recordings]
    width = recordings[0].shape[1]
    offsets = np.array(
        [np.median(rows, axis=0) if len(rows) else np.zeros(width) for rows in present]
    )
    centred = np.vstack(
        [rows - offset for rows, offset in zip(present, offsets, strict=True)]
    )
    peak = abs(centred).max(axis=0, initial=0)
    size = abs(offsets).max(axis=0)
    size[:n_outputs] = np.maximum(size[:n_outputs], 10 * peak[:n_outputs].max())
    moving = peak > 4 * np.finfo(float).eps * size
    scales = np.zeros(width)
    scales[moving] = peak[moving] * (centred[:, moving] / peak[moving]).std(axis=0)
    return offsets, scales


def _essential(
    outputs: list[FloatArray], scales: FloatArray
) -> tuple[list[FloatArray], FloatArray, float]:
    """Return the channels to fit, the map back to the units, and the variance lost."""
    rows = np.vstack([_without_gaps(each) for each in outputs])
    basis = essential_channels(rows) if len(scales) > 1 else None
    if basis is None:
        return outputs, np.diag(scales), 0.0
    reduced = rows @ basis.T
    weights = (scales / scales.max()) ** 2
    lost = (rows - reduced @ basis).var(axis=0) @ weights / weights.sum()
    size = reduced[:, 0].std()
    return (
        [each @ basis.T / size for each in outputs],
        size * basis * scales,
        float(lost),
    )


def _without_gaps(rows: FloatArray) -> FloatArray:
    return rows[~np.isnan(rows).any(axis=1)]
