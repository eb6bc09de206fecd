"""The result of every modal analysis, and the modes of a linear model."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from .._numerics.arrays import ComplexArray, FloatArray, IntArray
from .extras import import_extra
from .params import is_number, refuse
from .stored import State, Stored

if TYPE_CHECKING:
    import pandas as pd

Excitation = Literal["free", "measured", "ambient"]

# A pole that shrinks the state to this share in one step is a rounded zero: a delay.
_DEADBEAT = 1e-6

_COLUMNS = (
    "frequency",
    "frequency_std",
    "damping_ratio",
    "damping_ratio_std",
    "amplitude",
    "phase",
    "eigenvalue",
    "kind",
)
_BY_RECORDING = "recording_amplitude", "modal_constant"


class FittedPoles(TypedDict):
    """The poles of one stretch of a recording, in radians per sample.

    `rows` has each pole's row in the table, or -1 for a trend or background.
    """

    recording: int
    poles: ComplexArray
    rows: IntArray


class FittedMotion(FittedPoles):
    """Samples `start` to `stop` of a recording: ``offset + Re(exp(t poles) @ motion)``.

    The time t counts samples from `start`.
    """

    start: int
    stop: int
    motion: ComplexArray
    offset: FloatArray


class FittedResponse(FittedPoles):
    """The frequency response of one stretch, at w radians per sample.

    It is the sum of ``residues / (1 - exp(poles - iw))``, of their conjugate terms, and
    of the Legendre series `background` over `band`. `power` is the cross power of the
    forces, by which the stretch counts in a mean.
    """

    residues: ComplexArray
    background: ComplexArray
    band: tuple[float, float]
    power: FloatArray


@dataclass(frozen=True, repr=False, eq=False)
class Modes(Stored):
    """The oscillating modes of a record or a model, by rising frequency.

    In a free response, mode k adds ``(amplitude[k] * shape[k] * exp(eigenvalue[k] * t
    + 1j * phase[k])).real`` to the channels, with t in seconds from the hit, or from
    the first row if that comes later. :func:`identify_modes` and the models' ``modes``
    make these objects; ``len`` gives the number of modes.

    ``modes[index]`` keeps some rows: by number, slice, list or mask. Their
    `reconstruct` and `frequency_response` are those rows' part alone, without offsets
    or background.

    Attributes
    ----------
    frequency : ndarray of shape (n_modes,)
        Undamped natural frequency in Hz.
    damping_ratio : ndarray of shape (n_modes,)
        Share of critical damping; negative for a mode that grows.
    kind : ndarray of str, of shape (n_modes,)
        "mode"; "tone" for a steady line, such as a machine's; or "overtone" for a faint
        multiple, sum or difference of stronger rows, which a nonlinearity makes.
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
    harmonics : ndarray
        Frequencies in Hz of the steady tones, such as a machine's, that an ambient
        analysis found. Weak ones have no rows.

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
    harmonics: FloatArray = field(default_factory=lambda: np.empty(0))
    kind: NDArray[np.str_] = field(default_factory=lambda: np.empty(0, dtype=str))
    _motions: list[FittedMotion] = field(default_factory=list)
    # Each recording's number of samples, and those for which X had no row.
    _rows: list[tuple[int, IntArray]] = field(default_factory=list)
    _several: bool = False
    _flat: bool = False
    _responses: list[FittedResponse] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not len(self.kind):
            object.__setattr__(self, "kind", np.full(len(self), "mode"))

    def __len__(self) -> int:
        return len(self.frequency)

    def __getitem__(self, index: Any) -> "Modes":
        return replace(take_modes(self, index, background=False), explained=np.nan)

    def __repr__(self) -> str:
        lines = [f"Modes: {len(self)} mode{'s' * (len(self) != 1)}"]
        if np.isfinite(self.explained):
            lines[0] += f", {self.explained:.2%} of the variance explained"
        if self.excitation in ("measured", "ambient"):
            lines[0] += f", {self.excitation} excitation"
        # Without dt, time is counted in rows.
        unit = "1/row" if self.dt == 1 else "Hz"
        if len(self):
            title = f"frequency ({unit})"
            lines.append(f"   {title:^24}{'damping ratio':^24}amplitude")
        lines += [
            f"{k:<3}{self.frequency[k]:>11.6g}{_plus_minus(self.frequency_std[k])}"
            f"{self.damping_ratio[k]:>11.4g}{_plus_minus(self.damping_ratio_std[k])}"
            f"{self.amplitude[k]:>9.4g}  {self.kind[k].replace('mode', '')}".rstrip()
            for k in range(len(self))
        ]
        if len(self.harmonics) and "tone" not in self.kind:
            tones = ", ".join(f"{tone:.4g}" for tone in self.harmonics)
            lines.append(f"steady tones set aside: {tones} {unit}")
        return "\n".join(lines)

    def reconstruct(self) -> FloatArray | list[FloatArray]:
        """Return the fitted free response, to lay over the record.

        It holds the modes, the offsets and any plain decays, and runs on through
        gaps. Before the first hit it is at rest, and after the last fitted row, NaN.

        Returns
        -------
        ndarray or list of ndarray
            Shaped like the X that :func:`identify_modes` was given, less any blank
            lines. For a panel it is a list, with an array for each recording.

        Examples
        --------
        >>> import numpy as np
        >>> from havok_sklearn import identify_modes
        >>> x = 5 + 0.99 ** np.arange(300) * np.cos(0.4 * np.arange(300))
        >>> np.allclose(identify_modes(x).reconstruct(), x)
        True
        """
        if not self._rows:
            raise ValueError(self._lacks("reconstruct", "free"))
        filled = [np.full((n, len(self.channels)), np.nan) for n, _ in self._rows]
        # Each motion runs on until the next starts, so the last is drawn first.
        ends: dict[int, int] = {}
        for each in sorted(self._motions, key=itemgetter("start"), reverse=True):
            recording, start = each["recording"], each["start"]
            rows = filled[recording][: ends.get(recording, each["stop"])]
            waves = np.exp(np.outer(np.arange(len(rows) - start), each["poles"]))
            rows[:] = each["offset"]
            rows[start:] += (waves @ each["motion"]).real
            ends[recording] = start
        recordings = [
            np.delete(rows[:, 0] if self._flat else rows, skipped, axis=0)
            for rows, (_, skipped) in zip(filled, self._rows, strict=True)
        ]
        return recordings if self._several else recordings[0]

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
            gives their mean, weighted by the power of their forces.

        Returns
        -------
        complex ndarray of shape (n_frequencies, n_channels, n_controls)
            In the channels' units over the controls' units.
        """
        if not self._responses or self.modal_constant is None:
            raise ValueError(self._lacks("frequency_response", "measured"))
        f = np.atleast_1d(np.asarray(f, dtype=float))
        if f.ndim > 1 or not (np.isfinite(f) & (f >= 0)).all():
            raise ValueError(f"f must list frequencies of 0 Hz or more, got {f}.")
        count = len(self.modal_constant)
        if recording is not None and recording not in range(-count, count):
            raise ValueError(
                f"recording must be None or below {count}, got {recording!r}."
            )
        omega = 2 * np.pi * (self.dt or 1.0) * f
        weighted = np.zeros((len(f), *self.modal_constant.shape[2:]), dtype=complex)
        total = np.zeros((len(f), len(self.controls), len(self.controls)))
        for each in self._responses:
            if recording is None or each["recording"] == recording % count:
                # Outside its band, a stretch counts only where no other does.
                inside = (each["band"][0] <= omega) & (omega <= each["band"][1])
                power = np.where(inside, 1, 1e-6)[:, None, None] * each["power"]
                weighted += _response(each, omega) @ power
                total += power
        return weighted @ np.linalg.pinv(total, 1e-14, hermitian=True)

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
        columns = {name: getattr(self, name) for name in _COLUMNS}
        shapes = list(zip(self.channels, self.shape.T, strict=True))
        columns |= {f"shape_{channel}": shape for channel, shape in shapes}
        columns |= {
            f"{name}_{channel}": part(shape)
            for channel, shape in shapes
            for name, part in (("magnitude", np.abs), ("angle", np.angle))
        }
        return pandas.DataFrame(columns).rename_axis("mode")

    def _lacks(self, method: str, needed: Excitation) -> str:
        """Say why a method has nothing to work on."""
        origins = {
            needed: "were made by hand or by an earlier release",
            None: "are those of a model",
        }
        origin = origins.get(self.excitation, f"have excitation={self.excitation!r}")
        return (
            f"{method} needs a result of identify_modes with excitation={needed!r}, "
            f"but these modes {origin}."
        )

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        # Format 1 knew free responses only, and the constructor's defaults say so.
        # Format 2 had no kinds, and often several poles in a row's peak.
        table = state["eigenvalue"] * (state.get("dt") or 1.0)
        for each in state.get("_motions", []) + state.get("_responses", []):
            offsets = abs(each["poles"].imag[:, None] - table.imag)
            offsets /= abs(each["poles"].real[:, None] + table.real) + 1e-6 * table.imag
            each["rows"] = np.c_[np.full(len(offsets), 2), offsets].argmin(axis=1) - 1
        return vars(cls(**state))


def take_modes(modes: Modes, index: Any, *, background: bool) -> Modes:
    """Return some rows, by rising frequency; `background` keeps what is in no row."""
    kept = np.unique(np.arange(len(modes))[index])

    def part(fitted: Any, terms: str, rest: str) -> Any:
        own = np.isin(fitted["rows"], np.append(kept, -1) if background else kept)
        return fitted | {
            "poles": fitted["poles"][own],
            # The row -1 stays -1.
            "rows": np.searchsorted(kept, fitted["rows"][own], side="right") - 1,
            terms: fitted[terms][own],
            rest: fitted[rest] * background,
        }

    by_recording = {name: getattr(modes, name) for name in _BY_RECORDING}
    return replace(
        modes,
        **{name: getattr(modes, name)[kept] for name in (*_COLUMNS, "shape")},
        **{name: x[:, kept] for name, x in by_recording.items() if x is not None},
        _motions=[part(each, "motion", "offset") for each in modes._motions],
        _responses=[part(each, "residues", "background") for each in modes._responses],
    )


def _plus_minus(error: float) -> str:
    """Return a standard error as the table prints it: blank if there is none."""
    return f" ± {error:<10.2g}" if np.isfinite(error) else " " * 13


def _response(fitted: FittedResponse, omega: FloatArray) -> ComplexArray:
    """Return one stretch's response, as (frequencies, channels, controls)."""
    poles = np.append(fitted["poles"], fitted["poles"].conj())
    residues = np.concatenate([fitted["residues"], fitted["residues"].conj()])
    fractions = 1 / (1 - np.outer(np.exp(-1j * omega), np.exp(poles)))
    place = np.interp(omega, fitted["band"], [-1, 1])
    smooth = np.moveaxis(legendre.legval(place, fitted["background"]), -1, 0)
    return np.tensordot(fractions, residues, axes=1) + smooth


def check_band(band: Any, dt: float) -> tuple[float, float] | None:
    """Return the band's edges in Hz, up to Nyquist; a `dt` of 0 sets no limit."""
    if band is None:
        return None
    pair = isinstance(band, tuple | list | np.ndarray) and np.shape(band) == (2,)
    numbers = pair and all(is_number(edge) or edge == np.inf for edge in band)
    if not (numbers and 0 <= band[0] < band[1]):
        refuse("band", band, "(low, high) in Hz with 0 <= low < high", "None")
    nyquist = 0.5 / dt if dt else np.inf
    if band[0] >= nyquist:
        raise ValueError(
            f"band={band!r} lies above the Nyquist frequency, {nyquist:g} Hz at "
            f"dt={dt:g}. Is dt in seconds?"
        )
    return float(band[0]), float(min(band[1], nyquist))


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
    kind: Sequence[str] | str = "mode",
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
        kind=np.broadcast_to(np.array(kind, dtype=str), order.shape)[order],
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
    oscillating = (poles.imag > 0) & (abs(poles) > _DEADBEAT)
    left = left[:, oscillating].conj()
    right = right[:, oscillating]
    power = np.sum(left * (moments @ left.conj()), axis=0).real
    overlap = np.maximum(abs(np.sum(left * right, axis=0)), np.finfo(float).eps)
    size = 2 * np.sqrt(np.maximum(power, np.finfo(float).tiny)) / overlap
    return modes_of_motion(
        np.log(poles[oscillating]) / dt,
        (C @ right * size).T,
        dt=dt,
        channels=range(len(C)) if channels is None else channels,
        excitation=None,
        explained=explained,
    )
