"""The result of every modal analysis, and the modes of a linear model."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from .._numerics.arrays import ComplexArray, FloatArray
from .extras import import_extra
from .stored import State, Stored

if TYPE_CHECKING:
    import pandas as pd

Excitation = Literal["free", "measured", "ambient"]

# A pole that shrinks the state to this share in one step is a rounded zero: a delay.
_DEADBEAT = 1e-6


class Stretch(TypedDict):
    """Rows `start` to `stop` of a recording, as ``Re(exp(t * eigenvalue) @ motion)``.

    The time t counts from `start`. Offsets and plain decays are among the terms.
    """

    recording: int
    start: int
    stop: int
    eigenvalue: ComplexArray
    motion: ComplexArray


class FreeResponse(TypedDict):
    """What `Modes.reconstruct` needs."""

    stretches: list[Stretch]
    lengths: list[int]
    several: bool
    flat: bool


class ForcedResponse(TypedDict):
    """The frequency response less the modes' own terms, on a grid in Hz.

    `values` has the shape (1 or n_recordings, n_frequencies, n_channels, n_controls).
    """

    frequency: FloatArray
    values: ComplexArray


@dataclass(frozen=True, repr=False, eq=False)
class Modes(Stored):
    """The oscillating modes of a record or a model, by rising frequency.

    In a free response, mode k adds ``(amplitude[k] * shape[k] * exp(eigenvalue[k] * t
    + 1j * phase[k])).real`` to the channels, with t in seconds from the hit, or from
    the first row if that comes later. :func:`identify_modes` and the models' ``modes``
    make these objects; ``len`` gives the number of modes.

    Attributes
    ----------
    frequency : ndarray of shape (n_modes,)
        Undamped natural frequency in Hz.
    damping_ratio : ndarray of shape (n_modes,)
        Share of critical damping; negative for a mode that grows.
    eigenvalue : complex ndarray of shape (n_modes,)
        In continuous time, with a positive imaginary part.
    amplitude, phase : ndarray of shape (n_modes,)
        In the channel where the mode is largest: in its units, and in radians. For a
        free response they hold at its start, in the recording where the mode is
        strongest. Otherwise the amplitude is that of a steady tone with the mode's
        mean power, and the phase is NaN.
    shape : complex ndarray of shape (n_modes, n_channels)
        Each channel's motion relative to that largest one, whose entry is 1.
    frequency_std, damping_ratio_std : ndarray of shape (n_modes,)
        Standard errors. NaN for a model, and where the record can't back them.
    explained : float
        Share of the variance, summed over the channels, that the fit explains.
    channels : list
        The column labels of a frame, else the column numbers. Controls are left out.
    excitation : {"free", "measured", "ambient"} or None
        How the record was analysed. None for the modes of a model.
    dt : float or None
        Seconds between rows.
    controls : list
        The labels or numbers of the measured forces.
    recording_amplitude : complex ndarray of shape (n_recordings, n_modes, n_channels)
        Amplitude and phase in each recording. None where they aren't known.
    modal_constant : complex ndarray of shape (n_recordings, n_modes, n_channels, \
n_controls)
        For measured forces, else None. Mode k adds ``R / (s - eigenvalue[k]) + conj(R)
        / (s - conj(eigenvalue[k]))`` to the frequency response at ``s = 2j * pi * f``,
        where R is its constant, or residue. With a roving hammer, the first axis
        traces the mode's shape.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import identify_modes
    >>> t = np.arange(500) * 0.01
    >>> modes = identify_modes(3 * np.exp(-0.1 * t) * np.cos(2 * t), dt=0.01)
    >>> len(modes), modes.damping_ratio.round(5), modes.amplitude.round(5)
    (1, array([0.04994]), array([3.]))
    """

    frequency: FloatArray
    damping_ratio: FloatArray
    eigenvalue: ComplexArray
    amplitude: FloatArray
    phase: FloatArray
    shape: ComplexArray
    frequency_std: FloatArray
    damping_ratio_std: FloatArray
    explained: float
    channels: list[Any]
    _: KW_ONLY
    excitation: Excitation | None = "free"
    dt: float | None = None
    controls: list[Any] = field(default_factory=list)
    recording_amplitude: ComplexArray | None = None
    modal_constant: ComplexArray | None = None
    _free: FreeResponse | None = None
    _forced: ForcedResponse | None = None

    def __len__(self) -> int:
        return len(self.frequency)

    def __repr__(self) -> str:
        lines = [f"Modes: {len(self)} mode{'s' * (len(self) != 1)}"]
        if np.isfinite(self.explained):
            lines[0] += f", {self.explained:.2%} of the variance explained"
        if self.excitation in ("measured", "ambient"):
            lines[0] += f", {self.excitation} excitation"
        if len(self):
            lines.append(f"   {'frequency (Hz)':^24}{'damping ratio':^24}amplitude")
        lines += [
            f"{k:<3}{self.frequency[k]:>11.6g} ± {self.frequency_std[k]:<10.2g}"
            f"{self.damping_ratio[k]:>11.4g} ± {self.damping_ratio_std[k]:<10.2g}"
            f"{self.amplitude[k]:>9.4g}"
            for k in range(len(self))
        ]
        return "\n".join(lines)

    def reconstruct(self) -> FloatArray | list[FloatArray]:
        """Return the fitted free response, to lay over the record.

        It holds the modes, the offsets and any plain decays, and runs on through gaps.
        Before a hit it is at rest.

        Returns
        -------
        ndarray or list of ndarray
            Shaped like the X that :func:`identify_modes` was given.
        """
        if self._free is None:
            raise ValueError(self._lacks("reconstruct", "free"))
        recordings = [np.zeros((n, len(self.channels))) for n in self._free["lengths"]]
        for stretch in self._free["stretches"]:
            rows = recordings[stretch["recording"]][stretch["start"] : stretch["stop"]]
            time = np.arange(len(rows)) * (self.dt or 1.0)
            waves = np.exp(np.outer(time, stretch["eigenvalue"]))
            rows[:] = (waves @ stretch["motion"]).real
        if self._free["flat"]:
            recordings = [rows[:, 0] for rows in recordings]
        return recordings if self._free["several"] else recordings[0]

    def frequency_response(
        self, f: ArrayLike, *, recording: int | None = None
    ) -> ComplexArray:
        """Return the fitted response to a unit force at some frequencies.

        It holds the modes, and the smooth part that is left by those outside the band.

        Parameters
        ----------
        f : array-like of shape (n_frequencies,)
            In Hz. Outside the band that was fitted, the result is an extrapolation.
        recording : int, default=None
            The recording whose response is wanted, as with a roving hammer. None
            gives the mean over the recordings.

        Returns
        -------
        complex ndarray of shape (n_frequencies, n_channels, n_controls)
            In the channels' units over the controls' units.
        """
        if self._forced is None or self.modal_constant is None:
            raise ValueError(self._lacks("frequency_response", "measured"))
        f = np.atleast_1d(np.asarray(f, dtype=float))
        if f.ndim > 1 or not (np.isfinite(f) & (f >= 0)).all():
            raise ValueError(f"f must list frequencies of 0 Hz or more, got {f}.")
        count = len(self.modal_constant)
        if recording is not None and recording not in range(-count, count):
            raise ValueError(
                f"recording must be None or below {count}, got {recording!r}."
            )
        chosen = slice(None) if recording is None else [recording]
        constants = self.modal_constant[chosen].mean(axis=0)
        values = self._forced["values"]
        rest = values[chosen if len(values) > 1 else slice(None)].mean(axis=0)
        grid = self._forced["frequency"]
        smooth = np.apply_along_axis(lambda row: np.interp(f, grid, row), 0, rest)
        return modal_sum(f, self.eigenvalue, constants) + smooth

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas table with a row for each mode.

        Returns
        -------
        pandas.DataFrame
            A column for each array, and a complex ``shape_<channel>`` for each
            channel. A CSV file turns complex numbers into text, so the shapes also
            stand as ``magnitude_<channel>`` and ``angle_<channel>``, in radians.
        """
        pandas = import_extra("pandas", "Modes.to_frame")
        names = ["frequency", "frequency_std", "damping_ratio", "damping_ratio_std"]
        names += ["amplitude", "phase", "eigenvalue"]
        columns = {name: getattr(self, name) for name in names}
        shapes = list(zip(self.channels, self.shape.T, strict=True))
        columns |= {f"shape_{channel}": shape for channel, shape in shapes}
        for channel, shape in shapes:
            columns[f"magnitude_{channel}"] = abs(shape)
            columns[f"angle_{channel}"] = np.angle(shape)
        return pandas.DataFrame(columns).rename_axis("mode")

    def _lacks(self, method: str, needed: Excitation) -> str:
        """Say why a method has nothing to work on."""
        if self.excitation == needed:
            origin = "were made by hand or by an earlier release"
        elif self.excitation is None:
            origin = "are those of a model"
        else:
            origin = f"have excitation={self.excitation!r}"
        return (
            f"{method} needs a result of identify_modes with excitation={needed!r}, "
            f"but these modes {origin}."
        )

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        # Format 1 knew free responses only, and the constructor's defaults say so.
        return vars(cls(**state)) if version == 1 else state


def modal_sum(
    f: FloatArray, eigenvalue: ComplexArray, constants: ComplexArray
) -> ComplexArray:
    """Return the sum of the modes' partial fractions at frequencies in Hz."""
    s = 2j * np.pi * f[:, None]
    upper = np.tensordot(1 / (s - eigenvalue), constants, axes=1)
    return upper + np.tensordot(1 / (s - eigenvalue.conj()), constants.conj(), axes=1)


def modes_of_motion(
    eigenvalue: ComplexArray,
    motion: ComplexArray,
    *,
    dt: float,
    channels: Sequence[Hashable],
    excitation: Excitation | None,
    frequency_std: FloatArray | float = np.nan,
    damping_ratio_std: FloatArray | float = np.nan,
    explained: float = np.nan,
) -> Modes:
    """Name continuous eigenvalues and their complex amplitudes in each channel.

    `motion` has a row for each eigenvalue. The modes are put in order of frequency.
    """
    order = np.argsort(abs(eigenvalue), kind="stable")
    eigenvalue = np.asarray(eigenvalue, dtype=np.complex128)[order]
    motion = np.asarray(motion, dtype=np.complex128)[order]
    # Of channels that tie, as in a symmetric structure, rounding must not pick one.
    leading = np.argmax((1 - 1e-6) * abs(motion).max(axis=1) <= abs(motion).T, axis=0)
    largest = motion[np.arange(len(motion)), leading]
    return Modes(
        frequency=abs(eigenvalue) / (2 * np.pi),
        damping_ratio=-eigenvalue.real / abs(eigenvalue),
        eigenvalue=eigenvalue,
        amplitude=abs(largest),
        phase=np.where(excitation == "free", np.angle(largest), np.nan),
        shape=motion / np.where(largest == 0, 1, largest)[:, None],
        frequency_std=np.broadcast_to(frequency_std, order.shape)[order],
        damping_ratio_std=np.broadcast_to(damping_ratio_std, order.shape)[order],
        explained=float(explained),
        channels=list(channels),
        excitation=excitation,
        dt=dt,
    )


def modes_of_model(
    A: FloatArray,
    C: FloatArray,
    moments: FloatArray,
    *,
    dt: float,
    channels: Sequence[Hashable] | None = None,
    explained: float = np.nan,
) -> Modes:
    """Return the oscillating modes of ``x' = A x`` and ``y = C x``, in discrete time.

    `moments` is the mean of ``outer(x, x)`` over the record, about the state's mean.
    With the right and left eigenvectors v and w, a mode's coordinate is ``q = w* x /
    w* v``. It adds ``2 Re(C v q)`` to y, which has the power of a steady tone of the
    amplitude ``2 |C v| rms(q)``.
    """
    poles, left, right = linalg.eig(A, left=True)
    turning = (poles.imag > 0) & (abs(poles) > _DEADBEAT)
    left = left[:, turning].conj()
    right = right[:, turning]
    power = np.sum(left * (moments @ left.conj()), axis=0).real
    overlap = np.maximum(abs(np.sum(left * right, axis=0)), np.finfo(float).eps)
    size = 2 * np.sqrt(np.maximum(power, np.finfo(float).tiny)) / overlap
    return modes_of_motion(
        np.log(poles[turning]) / dt,
        (C @ right * size).T,
        dt=dt,
        channels=range(len(C)) if channels is None else channels,
        excitation=None,
        explained=explained,
    )
