"""A record as the modal fit needs it: on an even clock, screened and standardised."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._input import Record
from .._numerics.arrays import BoolArray, FloatArray, IntArray
from .._numerics.modal.stretches import Stretch, essential_channels, whole
from .faults import screen


@dataclass(frozen=True)
class Units:
    """The way back from fitted channels and samples to a record's units.

    Attributes
    ----------
    to_units : ndarray of shape (n_fitted_channels, n_channels)
        The fitted channels have unit variance, and may be combinations of the record's.
    left_out : float
        Share of the variance that lies in no fitted channel.
    """

    to_units: FloatArray
    left_out: float
    channels: list[Hashable]
    dt: float

    @cached_property
    def weights(self) -> FloatArray:
        """A square matrix that weighs fitted channels in proportion to their units."""
        return np.transpose(
            np.linalg.qr(self.to_units.T / abs(self.to_units).max(), "r")
        )


@dataclass(frozen=True)
class Prepared(Units):
    """The stretches of a record.

    Attributes
    ----------
    stretches : list of Stretch
        ``stretch.outputs @ to_units + offsets[stretch.recording]`` was measured.
    offsets : ndarray of shape (n_recordings, n_channels)
    force_scales : ndarray of shape (n_controls,)
    samples : list of ndarray
        The number of each row's sample.
    """

    stretches: list[Stretch]
    offsets: FloatArray
    force_scales: FloatArray
    samples: list[IntArray]
    controls: list[Hashable]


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
        trusted.append(~np.isin(np.arange(numbers[-1] + 1), numbers[~unclipped]))

    offsets, scales = _offsets_and_scales(recordings)
    if not scales[count:].all():
        still = labels[count + int(np.argmin(scales[count:]))]
        raise ValueError(
            f"The control {still!r} is constant, so it excites nothing. Drop it."
        )
    scaled = [
        (rows - offset) / np.where(scales > 0, scales, np.inf)
        for rows, offset in zip(recordings, offsets, strict=True)
    ]
    outputs, to_units, left_out = essential(
        [rows[:, :count] for rows in scaled], scales[:count]
    )
    stretches = [
        stretch
        for k, rows in enumerate(scaled if len(to_units) else [])
        for stretch in whole(k, outputs[k], rows[:, count:], trusted[k])
    ]
    return Prepared(
        stretches=stretches,
        to_units=to_units,
        offsets=offsets[:, :count],
        force_scales=scales[count:],
        left_out=left_out,
        samples=samples,
        channels=labels[:count],
        controls=labels[count:],
        dt=record.dt or 1.0,
    )


def _offsets_and_scales(recordings: list[FloatArray]) -> tuple[FloatArray, FloatArray]:
    """Return each recording's medians, and each column's spread; 0 for rounding."""
    present = [_without_gaps(rows) for rows in recordings]
    offsets = np.array(
        [np.median(x, axis=0) if len(x) else np.zeros(x.shape[1]) for x in present]
    )
    centred = np.vstack(
        [rows - offset for rows, offset in zip(present, offsets, strict=True)]
    )
    peak = abs(centred).max(axis=0, initial=0)
    moving = peak > 4 * np.finfo(float).eps * abs(offsets).max(axis=0)
    scales = np.zeros(len(peak))
    scales[moving] = peak[moving] * (centred[:, moving] / peak[moving]).std(axis=0)
    return offsets, scales


def essential(
    outputs: list[FloatArray], scales: FloatArray
) -> tuple[list[FloatArray], FloatArray, float]:
    """Return the channels to fit, the map back to the units, and the variance lost.

    `outputs` were divided by `scales`, which are 0 for channels that never move.
    """
    moving = scales > 0
    if not moving.any():
        return outputs, np.empty((0, len(scales))), 0.0
    rows = np.vstack([_without_gaps(each) for each in outputs])
    basis = essential_channels(rows[:, moving]) @ np.eye(len(scales))[moving]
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
