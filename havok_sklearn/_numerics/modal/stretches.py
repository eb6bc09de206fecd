"""The stretches of a record over which one motion runs on, and their spectra."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import BoolArray, FloatArray, IntArray
from ..autoregression import fill_gaps
from .excitation import LAGS, excited_lines, find_hits, find_period, find_pulse
from .shares import SLIGHT
from .spectrum import MIN_ROWS, LineSpectrum, transform

SHORT_GAP = LAGS  # the longest that an autoregression can fill
Band = tuple[float, float]  # in radians per sample


@dataclass(frozen=True)
class Stretch:
    """Consecutive samples of one recording.

    Attributes
    ----------
    recording, start : int
        Which recording, and from which of its samples.
    outputs, forces : ndarray of shape (length, n_columns)
        Missing samples are filled in. A free response has no columns of forces.
    observed : bool ndarray of shape (length,)
    lead : int
        Samples from the hit to `start`, during which the motion is not yet free.
    contact : ndarray of shape (lead, n_channels + 1)
        The outputs and the force on those samples; empty unless the hit was measured.
    """

    recording: int
    start: int
    outputs: FloatArray
    forces: FloatArray
    observed: BoolArray
    lead: int = 0
    contact: FloatArray = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.observed)

    def part(self, start: int, stop: int, lead: int = 0) -> "Stretch":
        """Return some of the rows."""
        rows = slice(start, stop)
        part = replace(
            self,
            start=self.start + start,
            outputs=self.outputs[rows],
            forces=self.forces[rows],
            observed=self.observed[rows],
        )
        return replace(part, lead=lead, contact=np.empty(0)) if start else part

    def cut(self, bridge: float = 0) -> list["Stretch"]:
        """Return the parts between those gaps that are longer than `bridge` samples."""
        rows = np.flatnonzero(self.observed)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > bridge + 1) + 1)
        return [self.part(run[0], run[-1] + 1) for run in runs if len(run) >= MIN_ROWS]

    def spectrum(self, band: Band | None) -> LineSpectrum:
        """Return the lines that tell about the modes in `band`."""
        gaps = not self.observed.all()
        lines = np.arange(1, len(self) // 2 + 1)
        forces = transform(self.forces)[1:]
        kept = np.ones(len(lines), dtype=bool)
        # A gap smears the lines, so all are needed to fill it.
        if forces.any():
            kept = excited_lines(forces)[0 if gaps else 1]
        if band and not gaps:
            inside = around(lines, np.array(band) * len(self) / (2 * np.pi))
            kept = kept & inside if np.sum(kept & inside) >= MIN_ROWS else inside
        return LineSpectrum(
            length=len(self),
            lines=lines[kept],
            omega=2 * np.pi / len(self) * lines[kept],
            outputs=transform(self.outputs)[1:][kept],
            inputs=np.column_stack([forces, np.ones(len(lines))])[kept],
            observed=self.observed,
        )


def around(lines: FloatArray | IntArray, band: FloatArray) -> BoolArray:
    """Tell which lines lie in a band of lines, or in the flanks of its outer modes."""
    low, high = band
    margin = max(0.15 * (high - low), 24)
    return (lines >= low - margin) & (lines <= high + margin)


def whole(
    recording: int, outputs: FloatArray, forces: FloatArray, trusted: BoolArray
) -> list[Stretch]:
    """Return a recording without its long gaps. Rows of NaN are missing samples."""
    present = ~np.isnan(outputs[:, 0])
    if not present.any():
        return []
    if not present.all():
        filled = fill_gaps([np.hstack([outputs, forces])], LAGS)[0]
        outputs, forces = np.hsplit(filled, [outputs.shape[1]])
    parts = Stretch(recording, 0, outputs, forces, present).cut(present.sum() / 4)
    return [
        replace(part, observed=part.observed & trusted[part.start :][: len(part)])
        for part in parts
    ]


def ring_downs(stretch: Stretch) -> list[Stretch]:
    """Return the free motion after each hit, and any that the stretch starts with."""
    rows = np.flatnonzero(stretch.observed)
    hits = find_hits(stretch.outputs[rows], rows)
    stops = [rows[onset - 1] + 1 for onset, _ in hits] + [len(stretch)]
    parts = [
        stretch.part(rows[min(start, len(rows) - 1)], stop, start - onset)
        for (onset, start), stop in zip(hits, stops[1:], strict=True)
    ]
    if hits and hits[0][0] >= 2 * LAGS:
        early, late = np.array_split(stretch.outputs[rows[: hits[0][0]]], 2)
        if early.var(axis=0).sum() > 2 * late.var(axis=0).sum():
            parts.insert(0, stretch.part(0, stops[0]))
    return [part for part in parts if part.observed.sum() >= MIN_ROWS] or [stretch]


def after_pulse(stretch: Stretch) -> Stretch | None:
    """Return the free motion after a measured pulse on a structure at rest, else None.

    Over a peak a pulse's spectrum is all but constant, so a fit could not tell its
    response from the transient. As a ring-down it is also rid of the force's noise.
    """
    pulse = find_pulse(stretch.forces[:, 0]) if stretch.forces.shape[1] == 1 else None
    if pulse is None or len(stretch) - pulse.stop < 4 * MIN_ROWS:
        return None
    outputs = stretch.outputs
    if pulse.start >= MIN_ROWS:
        before = outputs[: pulse.start]
        after = outputs[pulse.stop :][: max(pulse.start, len(stretch) // 8)]
        if (
            before.var(axis=0).sum()
            > 2 * outputs[-len(before) :].var(axis=0).sum()
            + SLIGHT * after.var(axis=0).sum()
        ):
            return None
    force = stretch.forces[pulse] - np.median(stretch.forces)
    free = stretch.part(pulse.stop, len(stretch), len(force))
    return replace(
        free, forces=free.forces[:, :0], contact=np.hstack([outputs[pulse], force])
    )


def whole_periods(stretch: Stretch) -> Stretch:
    """Return a stretch under a periodic force without its last, broken period.

    That would leak each line's distortion into its neighbours, where it looks real.
    """
    period = find_period(stretch.forces.sum(axis=1))
    return stretch.part(0, len(stretch) // period * period) if period else stretch


def essential_channels(rows: FloatArray) -> FloatArray:
    """Return basis rows for the channels: fewer if they repeat or are too many."""
    n_rows, n_channels = rows.shape
    _, values, basis = np.linalg.svd(np.linalg.qr(rows, "r"), full_matrices=False)
    rank = np.sum(values > 1e-10 * values[0])
    # The noise of more channels than this can't be measured in every direction.
    most = max(n_rows // 10, 4)
    if n_channels > most:
        rank = min(rank, np.sum(values > 1.5 * np.median(values)).clip(4, most))
    return np.eye(n_channels) if rank == n_channels else basis[:rank]
