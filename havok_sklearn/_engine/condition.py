"""What is learnt of a record before any model is fitted to it."""

from functools import cached_property
from typing import Any

import numpy as np

from .._core.warn import warn
from .._input import Record, check_plausible, read_record, read_target, split_columns
from .._numerics.arrays import FloatArray
from .._numerics.autoregression import Autoregression
from .._numerics.faults import find_jumps, find_spikes
from .._numerics.hankel.products import FEW_CHANNELS
from .._numerics.identifiability import ControlTest, check_controls
from .._numerics.system import FitData
from ..exceptions import FitWarning
from .readout import fit_readout

# No longer gap is bridged: the record after it may well be another.
_LONGEST_GAP = 32


class Condition:
    """A record cut at its jumps, with its noise, its spikes and its controls' test.

    `record` is cut only if `find_boundaries`. Several fits may share one.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        controls: Any,
        dt: float | None,
        horizon: int,
        find_boundaries: bool = True,
    ) -> None:
        record = read_record(X, dt=dt)
        check_plausible(record)
        self.horizon = horizon
        # The fits to a fold of a cross-validation are only scored, and may skip checks.
        self.is_fold = False
        self.target = None if y is None else read_target(y, record)
        self.states, self.controls = split_columns(
            controls, record.n_channels, record.layout["labels"]
        )
        self._jumps = (
            jumps_of(record, self.states, self.controls) if find_boundaries else []
        )
        self.record = record.cut_at(self._jumps)
        self.boundaries = record.given_rows(self._jumps)
        self.data = FitData(
            self.record.segments, self.states, self.controls, record.dt or 1.0
        )

    @cached_property
    def readout(self) -> dict[str, FloatArray] | None:
        """The affine map from the states to y, if there is a y."""
        if self.target is None:
            return None
        return fit_readout(
            self.record, self.target.stacked(), self.states, self.horizon
        )

    @cached_property
    def spikes(self) -> list[int]:
        """The rows at which a state has a faulty sample."""
        if len(self.states) > FEW_CHANNELS:
            return []
        # A hammer's blow reaches an accelerometer as a spike, and is no fault.
        unstruck = [
            (start, x)
            for start, x in zip(self.record.starts, self.record.segments, strict=True)
            if not any(find_spikes(x[:, j]) for j in self.controls)
        ]
        return sorted(
            {
                start + row
                for start, x in unstruck
                for j in self.states
                for row in find_spikes(x[:, j])
            }
        )

    @cached_property
    def without_spikes(self) -> FitData:
        """The record's segments, cut at the spikes."""
        return self.data.with_segments(self._pieces(0)) if self.spikes else self.data

    @cached_property
    def gapped(self) -> FitData | None:
        """The same, but joined by rows of NaN over short gaps, if there are any."""
        count = len(self.without_spikes.segments)
        if self.controls or count == len(self.record.recordings):
            return None
        pieces = self._pieces(_LONGEST_GAP)
        return self.data.with_segments(pieces) if len(pieces) < count else None

    @cached_property
    def noise_weights(self) -> FloatArray:
        """One over the innovation of each state; 0 for a constant."""
        segments = self.without_spikes.segments
        noise = Autoregression(segments, self.states, self.controls).noise
        return 1 / np.where(noise > 0, noise, np.inf)

    @cached_property
    def control_test(self) -> ControlTest:
        """Whether the controls are under feedback, and whether their effect shows."""
        return check_controls(self.data)

    @property
    def has_gaps(self) -> bool:
        """Whether any recording is cut into several segments."""
        return len(self.record.segments) > len(self.record.recordings)

    @property
    def feedback(self) -> bool:
        """Whether the record comes from a closed loop."""
        return bool(self.controls) and bool(self.control_test.feedback.any())

    def _pieces(self, longest_gap: int) -> list[FloatArray]:
        record = self.record
        usable = record.complete()
        usable[self.spikes] = False
        numbers = np.concatenate(list(record.sample_numbers()))
        firsts = np.cumsum([len(x) for x in record.recordings])[:-1]
        parts = np.searchsorted(
            np.union1d(firsts, self._jumps), np.arange(len(usable)), "right"
        )
        rows = np.flatnonzero(usable)
        apart = (np.diff(numbers[rows]) > longest_gap + 1) | (np.diff(parts[rows]) > 0)
        values = record.stacked()
        pieces = []
        for part in np.split(rows, np.flatnonzero(apart) + 1) if len(rows) else []:
            places = numbers[part] - numbers[part[0]]
            pieces.append(np.full((places[-1] + 1, record.n_channels), np.nan))
            pieces[-1][places] = values[part]
        return pieces


def jumps_of(record: Record, states: list[int], controls: list[int]) -> list[int]:
    """Return the rows of a record at which another recording seems to start."""
    found = zip(
        record.starts, find_jumps(record.segments, states, controls), strict=True
    )
    return [start + row for start, rows in found for row in rows]


def unidentified_message(test: ControlTest, names: list[str]) -> str:
    """Return what keeps the effect of some controls from showing, and the cure."""
    unknown = ~test.identified
    listed = [name for name, flag in zip(names, unknown, strict=True) if flag]
    if test.narrow.any() and not test.determined.any():
        return (
            f"The controls are constant, or hold too few frequencies: the effect of "
            f"{listed} is not identified. The response to inputs like these is "
            "unaffected; for others, record a broadband one. See controls_identified_."
        )
    causes = [
        (
            test.determined,
            "they follow from the states, as under feedback at a nearly constant "
            "setpoint, so the model may be the controller's inverse and not the plant. "
            "Move the setpoint, or add dither to the controls. If there is no "
            "controller, and they act on their own row, set feedthrough=True",
        ),
        (
            test.feedback,
            "they are under feedback, and vary too little on their own. Move the "
            "setpoint more, or add dither to the controls",
        ),
        (
            test.alike[unknown],
            "they are too alike to be told apart. Vary them one at a time",
        ),
    ]
    cause = next(
        (text for flags, text in causes if flags.any()),
        "they vary too little beside the noise. Record longer, with larger or more "
        "frequent changes, and with some rows at rest before a step",
    )
    return (
        f"X leaves the effect of the controls {listed} not identified: {cause}. "
        "See controls_identified_."
    )


def warn_of_spikes(rows: list[int], *, left_out: bool) -> None:
    """Name the rows of some spikes, and say what the fit has done with them."""
    if rows:
        listed = ", ".join(map(str, rows[:5])) + ", ..." * (len(rows) > 5)
        outcome = (
            "left out. Set such rows to NaN, so no forecast starts from them"
            if left_out
            else "kept, as no window would fit beside it. Correct that row"
        )
        warn(
            f"X has a fault such as a spike at row {listed}, which the fit has "
            f"{outcome}.",
            FitWarning,
        )
