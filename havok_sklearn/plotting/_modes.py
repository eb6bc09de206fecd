"""Modes on the spectrum that they came from, and their shapes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core.modes import Modes, check_band
from .._input import Record, read_record
from .._numerics.arrays import ComplexArray, FloatArray
from .._numerics.modal import averaging
from ._display import (
    BLUE,
    COMPACT,
    GREY,
    MODELS,
    ORANGE,
    RED,
    THIN,
    Display,
    check_index,
    fitted,
)

_MARKS = {"mode": ("v", RED), "tone": ("|", "k"), "overtone": ("x", ORANGE)}
_MAX_SHAPES = 12


@dataclass(eq=False)
class ModesDisplay(Display):
    """The measured and the fitted spectrum, with the modes marked and their shapes.

    With measured forces the curves are frequency responses, and otherwise spectral
    densities. That of ambient modes holds no background, so it meets the measurement
    only near the peaks. The shapes are those of the twelve strongest modes. After
    `plot`, their axes are in ``shapes_ax_``, which is None for a single channel, and
    for axes that are no subplot.

    Parameters
    ----------
    modes : Modes
        The modes to mark.
    frequency, fitted : ndarray of shape (n_frequencies,)
        The fitted curve's magnitude at each frequency.
    measured : ndarray of shape (n_frequencies,), optional
        The measured one.
    label : str, default="spectral density [units²/Hz]"
        What the curves show.

    Examples
    --------
    >>> from havok_sklearn import identify_modes
    >>> from havok_sklearn.datasets import make_shear_frame
    >>> from havok_sklearn.plotting import ModesDisplay
    >>> X = make_shear_frame(5000, n_storeys=3, random_state=0).data
    >>> modes = identify_modes(X, dt=0.02, excitation="ambient")
    >>> ModesDisplay.from_modes(modes, X).label
    'spectral density [units²/Hz]'
    """

    modes: Modes
    frequency: FloatArray
    fitted: FloatArray
    measured: FloatArray | None = None
    label: str = "spectral density [units²/Hz]"

    _size = (9.0, 4.6)

    @classmethod
    def from_modes(
        cls,
        modes: Modes,
        X: Any = None,
        *,
        channel: int | None = None,
        control: int = 0,
        recording: int | None = None,
        band: tuple[float, float] | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a result of :func:`~havok_sklearn.identify_modes` over its record.

        Parameters
        ----------
        modes : Modes
            The result.
        X : array-like, or list of recordings, optional
            The record that it came from, with any forces. Without it, only the fitted
            curve is drawn.
        channel : int, optional
            The place in ``modes.channels`` of the one to show. By default, the power
            of all channels is summed.
        control : int, default=0
            The place in ``modes.controls`` of the force whose response is shown.
        recording : int, optional
            The recording to show, as with a roving hammer. By default, their mean.
        band : (float, float), optional
            The frequencies to show, in Hz. By default, a little more than the modes'.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        ModesDisplay
            The display.
        """
        if not isinstance(modes, Modes):
            raise TypeError(f"modes must be a result of identify_modes, got {modes!r}.")
        dt = modes.dt or 1.0
        low, high = check_band(band, dt) or _default_band(modes)
        shown = _chosen("channel", channel, len(modes.channels))
        forced = modes.modal_constant is not None
        if forced:
            check_index("control", control, len(modes.controls))
        # Half the sharpest peak's width, so that the averaging doesn't flatten it.
        widths = abs(modes.eigenvalue.real) * dt / (2 * np.pi)
        resolution = widths.min(initial=(high - low) * dt / 200)

        cycles: FloatArray = np.linspace(low, high, 8192) * dt
        measured = None
        if X is not None:
            record = read_record(X)
            places = _chosen("recording", recording, len(record.recordings))
            outputs = _columns(record, places, [modes.channels[j] for j in shown])
            if forced:
                forces = _columns(record, places, modes.controls)
                cycles, response = averaging.response(outputs, forces, resolution)
                measured = np.linalg.norm(response[:, :, control], axis=1)
            else:
                cycles, power = averaging.density(
                    outputs,
                    0.0 if modes.excitation == "free" else resolution,
                    taper=modes.excitation == "ambient",
                )
                measured = dt * power

        if forced:
            response = modes.frequency_response(cycles / dt, recording=recording)
            curve = np.linalg.norm(response[:, shown, control], axis=1)
        elif modes.excitation == "free" and X is not None:
            curve = dt * _free_density(modes, record, places, shown)
        else:
            motion = modes.amplitude[:, np.newaxis] * abs(modes.shape[:, shown])
            curve = dt * averaging.modal_density(
                cycles,
                modes.eigenvalue * dt,
                np.sum(motion**2, axis=1) / 2,
                cycles[2] - cycles[1],
            )
        inside = (cycles > 0) & (low * dt <= cycles) & (cycles <= high * dt)
        if not inside.any():
            raise ValueError(
                f"band={band} holds none of the record's frequencies, which reach "
                f"{cycles[-1] / dt:g} Hz."
            )
        return cls(
            modes,
            cycles[inside] / dt,
            curve[inside],
            None if measured is None else measured[inside],
            "frequency response [units/force]" if forced else cls.label,
        ).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        *,
        channel: int | None = None,
        band: tuple[float, float] | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw ``modes()`` of a fitted model.

        Parameters
        ----------
        estimator : estimator
            Any fitted dynamical model.
        X, channel, band, ax
            As for `from_modes`.

        Returns
        -------
        ModesDisplay
            The display.
        """
        model, X = fitted(cls, estimator, MODELS, X)
        return cls.from_modes(model.modes(), X, channel=channel, band=band, ax=ax)

    def _draw(self, ax: Any) -> None:
        ax.set(yscale="log", xlabel="frequency [Hz]", ylabel=self.label, xmargin=0)
        if self.measured is not None and self.measured.any():
            ax.plot(self.frequency, self.measured, color="0.68", lw=2, label="measured")
            # The measurement sets the range, less its few deepest notches.
            floor = np.quantile(self.measured[self.measured > 0], 0.005)
            ax.set_ylim(floor / 3, 4 * max(self.measured.max(), self.fitted.max()))
        if self.fitted.any():
            ax.plot(self.frequency, self.fitted, color=BLUE, lw=THIN, label="fitted")
        low, high = self.frequency[[0, -1]]
        places = self.modes.frequency
        numbers = np.flatnonzero((low <= places) & (places <= high))
        for kind, (marker, color) in _MARKS.items():
            own = places[numbers[self.modes.kind[numbers] == kind]]
            if len(own) or kind == "mode":
                ax.plot(
                    own,
                    np.full(len(own), 0.98),
                    marker,
                    ms=4,
                    color=color,
                    transform=ax.get_xaxis_transform(),
                    label=f"{len(own)} {kind}{'s' * (len(own) != 1)}",
                )
        ax.legend(ncols=5, loc="lower right", bbox_to_anchor=(1, 1), **COMPACT)
        self.shapes_ax_ = None
        if len(self.modes.channels) > 1 and len(numbers) and ax.get_subplotspec():
            above, below = ax.get_subplotspec().subgridspec(2, 1, height_ratios=[2, 1])
            ax.set_subplotspec(above)
            self.shapes_ax_ = ax.figure.add_subplot(below)
            self._draw_shapes(self.shapes_ax_, numbers)

    def _draw_shapes(self, ax: Any, numbers: Any) -> None:
        """Draw the real part of each shape about its own upright line."""
        channels = np.arange(len(self.modes.channels))
        ranks = self.modes.amplitude[numbers], self.modes.kind[numbers] == "mode"
        strongest = np.sort(numbers[np.lexsort(ranks)[-_MAX_SHAPES:]])
        shapes, scaled = _real_shapes(self.modes.shape[strongest])
        dot = 3 if len(channels) <= _MAX_SHAPES else 0
        for place, shape in enumerate(shapes):
            ax.axvline(place, color=GREY, lw=0.5)
            ax.plot(place + 0.42 * shape, channels, "o-", ms=dot, lw=1, color=BLUE)
        ticks = channels[:: -(-len(channels) // 6)]
        which = "mode" if len(strongest) == len(numbers) else "strong mode"
        ax.set(
            xticks=range(len(strongest)),
            xticklabels=[f"{each:.4g}" for each in self.modes.frequency[strongest]],
            xlabel=f"shape of the {which} at [Hz]",
            xlim=(-0.6, len(strongest) - 0.4),
            yticks=ticks,
            yticklabels=[str(self.modes.channels[j]) for j in ticks],
            ylabel="channel, rescaled" if scaled else "channel",
        )


def _real_shapes(shapes: ComplexArray) -> tuple[FloatArray, bool]:
    """Return real shapes to draw, and whether each channel got a scale of its own.

    Sensors of different kinds need that, or the smaller units would look still. Their
    phases differ by quarter turns too, which are taken out.
    """
    sizes = abs(shapes).max(axis=0)
    if np.quantile(sizes[sizes > 0], 0.25) > 0.1:
        return shapes.real, False
    phases = np.exp(0.5j * np.angle(np.sum(shapes**2, axis=0)))
    shapes = (shapes / phases / np.where(sizes > 0, sizes, 1)).real
    return shapes / abs(shapes).max(axis=1, keepdims=True), True


def _default_band(modes: Modes) -> tuple[float, float]:
    """Return a band around the modes, or all frequencies if there are none."""
    nyquist = 0.5 / (modes.dt or 1.0)
    if not len(modes):
        return 0.0, nyquist
    return modes.frequency[0] / 3, min(1.2 * modes.frequency[-1], nyquist)


def _chosen(name: str, index: int | None, count: int) -> list[int]:
    """Return the one `index` among `count` things, or else all."""
    return list(range(count)) if index is None else [check_index(name, index, count)]


def _columns(record: Record, places: list[int], labels: list[Any]) -> list[FloatArray]:
    """Return the columns with some labels or numbers, in some of the recordings."""
    known = record.layout["labels"] or list(range(record.n_channels))
    if not set(labels) <= set(known):
        raise ValueError(
            f"The modes have the channels {labels}, but X has {known}. Pass the record "
            "that they came from."
        )
    columns = [known.index(label) for label in labels]
    return [record.recordings[k][:, columns] for k in places]


def _free_density(
    modes: Modes, record: Record, places: list[int], shown: list[int]
) -> FloatArray:
    """Return the density of the fitted free response, with the record's gaps."""
    rebuilt = modes.reconstruct()
    parts = rebuilt if isinstance(rebuilt, list) else [rebuilt]
    if list(map(len, parts)) != list(map(len, record.recordings)):
        raise ValueError(
            f"The modes came from {sum(map(len, parts))} rows, but X has "
            f"{record.n_rows}. Pass the record that they came from."
        )
    gapped = [
        parts[k].reshape(len(parts[k]), -1)[:, shown]
        + 0 * record.recordings[k].sum(axis=1, keepdims=True)
        for k in places
    ]
    return averaging.density(gapped)[1]
