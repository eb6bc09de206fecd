"""Modes followed through a record, window by window."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._core.extras import import_extra
from .._core.modes import Excitation, Modes, modes_of_motion
from .._core.params import Auto, check_dt, check_integer
from .._core.stored import Stored
from .._core.warn import warn
from .._input import read_record, take_rows
from .._numerics.arrays import ComplexArray, FloatArray, IntArray
from .._numerics.modal.linking import SAME_SHAPE, link, mac
from ..exceptions import FitWarning
from .survey import by_frequency, gather, sighting, survey

if TYPE_CHECKING:
    import pandas as pd

    from .._havok import HAVOKModel

_FIGURES = (
    "frequency",
    "frequency_std",
    "damping_ratio",
    "damping_ratio_std",
    "amplitude",
)


@dataclass(frozen=True, repr=False, eq=False)
class ModeTracks(Stored):
    """The modes of a record over time, with one physical mode in each column.

    The columns rise in frequency, and hold NaN where their mode isn't seen.
    :func:`track_modes` makes these objects; ``len`` gives the number of modes.

    Attributes
    ----------
    time : ndarray of shape (n_windows,)
        The middle of each window, in seconds from the first row. Several recordings
        follow each other without a pause.
    frequency, frequency_std : ndarray of shape (n_windows, n_modes)
        Undamped natural frequency in Hz, and its standard error.
    damping_ratio, damping_ratio_std : ndarray of shape (n_windows, n_modes)
        Share of critical damping, and its standard error.
    amplitude : ndarray of shape (n_windows, n_modes)
        In the channel where the mode is largest. That of a free response holds in the
        middle of the window, so `frequency` over `amplitude` is the backbone curve.
    shape : complex ndarray of shape (n_windows, n_modes, n_channels)
        Each channel's motion relative to the largest one.
    recording : ndarray of int, of shape (n_windows,)
        The recording that each window lies in.
    channels : list
        The column labels of a frame, else the column numbers.
    excitation : {"free", "measured", "ambient"}
        How the windows were analysed.
    """

    time: FloatArray
    frequency: FloatArray
    frequency_std: FloatArray
    damping_ratio: FloatArray
    damping_ratio_std: FloatArray
    amplitude: FloatArray
    shape: ComplexArray
    recording: IntArray
    channels: list[Any]
    excitation: Excitation | None

    def __len__(self) -> int:
        return self.frequency.shape[1]

    def __repr__(self) -> str:
        count = f"{len(self)} mode{'s' * (len(self) != 1)}"
        lines = [f"ModeTracks: {count} in {len(self.time)} windows"]
        if len(self):
            lines.append(f"   {'frequency (Hz)':^24}{'damping ratio':^24}windows")
        for k, seen in enumerate(~np.isnan(self.frequency.T)):
            frequency = self.frequency[seen, k]
            damping = self.damping_ratio[seen, k]
            lines.append(
                f"{k:<3}{frequency.min():>10.5g} to {frequency.max():<10.5g}"
                f"{damping.min():>10.3g} to {damping.max():<10.3g}{seen.sum():>7}"
            )
        return "\n".join(lines)

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas table with a row for each mode in each window that saw it.

        Returns
        -------
        pandas.DataFrame
            The columns ``time``, ``recording`` and ``mode``, then the frequency, the
            damping ratio, their standard errors and the amplitude.
        """
        pandas = import_extra("pandas", "ModeTracks.to_frame")
        window, mode = np.nonzero(~np.isnan(self.frequency))
        columns = {
            "time": self.time[window],
            "recording": self.recording[window],
            "mode": mode,
        }
        figures = {name: getattr(self, name)[window, mode] for name in _FIGURES}
        return pandas.DataFrame(columns | figures)


def track_modes(
    X: Any,
    window: int,
    *,
    step: int | None = None,
    dt: float | None = None,
    n_modes: int | Auto = "auto",
    model: "HAVOKModel | None" = None,
    controls: Any = None,
    band: tuple[float, float] | None = None,
    excitation: Excitation | Literal["auto"] = "auto",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ModeTracks:
    """Follow the modes of a record through moving windows.

    Each window gets its own :func:`identify_modes`, and modes that are alike in
    frequency and shape are joined into tracks. Use it to monitor a structure, or to
    see how a nonlinear one changes with its amplitude.

    Parameters
    ----------
    X : array-like of shape (n_samples,) or (n_samples, n_channels), or a list of them
        Rows are time, and a row with NaN is a gap. No window spans two recordings.
    window : int
        Rows in a window: some cycles of a free response, or a few hundred of an
        ambient one.
    step : int, default=None
        Rows from one window to the next. None is half a window.
    dt, n_modes, model, controls, band, excitation
        As for :func:`identify_modes`. With ``excitation="auto"``, all windows are
        analysed as most of them suggest.
    n_jobs : int, default=None
        Windows to analyse at once, as in scikit-learn.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    ModeTracks
        A row for each window, and a column for each mode.

    Warns
    -----
    FitWarning
        If most windows raise one, or if no mode lasts.

    Notes
    -----
    A mode that only one of several windows shows is left out. In a free response, so
    are weak overtones, and modes of one shape count as one if they part by less than
    half a cycle in a window.

    Examples
    --------
    A tone that rises as it decays, as a pendulum's does:

    >>> import numpy as np
    >>> from havok_sklearn import track_modes
    >>> t = 0.02 * np.arange(2000)
    >>> size = np.exp(-0.05 * t)
    >>> x = size * np.cos(2 * np.pi * np.cumsum(2 - 0.1 * size**2) * 0.02)
    >>> tracks = track_modes(x, 200, step=600, dt=0.02)
    >>> tracks.amplitude[:, 0].round(1), tracks.frequency[:, 0].round(2)
    (array([0.9, 0.5, 0.3, 0.1]), array([1.92, 1.98, 1.99, 2.  ]))
    """
    window = check_integer("window", window, minimum=2)
    step = check_integer("step", step, options=[None]) or window // 2
    record = read_record(X, dt=check_dt(dt))
    ticks = [numbers - numbers[0] for numbers in record.sample_numbers()]
    starts = np.cumsum([0, *(each[-1] + 1 for each in ticks)])
    windows = [
        (k, np.arange(first, first + window))
        for k, each in enumerate(ticks)
        for first in range(0, len(each) - window + 1, step)
    ]
    if not windows:
        raise ValueError(
            f"window={window} is longer than X, which has "
            f"{max(map(len, record.recordings))} rows. A window counts rows."
        )

    parts = [take_rows(record.sources[k], rows) for k, rows in windows]
    results, refusals = survey(
        parts,
        "windows",
        n_jobs,
        verbose,
        dt=record.dt,
        n_modes=n_modes,
        model=model,
        controls=controls,
        band=band,
        excitation=excitation,
    )
    if not results:
        raise refusals[0]
    typical = max(results, key=len)
    dt = typical.dt or 1.0
    if typical.excitation == "free":
        results = [_in_the_middle(each, (window - 1) * dt) for each in results]
    places = _lasting(results, None if n_modes == "auto" else n_modes)
    if len(typical) and not places.size:
        warn(f"No mode of X lasts for two windows of {window} rows.", FitWarning)

    # A refused window gets a row of NaN, after the results of those before it.
    blanks = [number - earlier for earlier, number in enumerate(refusals)]
    figures = {
        name: np.insert(gather(results, places, name), blanks, np.nan, axis=0)
        for name in (*_FIGURES, "shape")
    }
    return ModeTracks(
        time=dt
        * np.array([starts[k] + ticks[k][r[[0, -1]]].mean() for k, r in windows]),
        recording=np.array([k for k, _ in windows]),
        channels=typical.channels,
        excitation=typical.excitation,
        **figures,
    )


def _in_the_middle(modes: Modes, duration: float) -> Modes:
    """Return the modes of a free response as they are in the middle of their window.

    A window of a few cycles can't show a drift, and its fit spends several poles of one
    shape on it. Their sum is one mode, and the rate at which it turns and decays is its
    eigenvalue. Weak terms at its multiples are its overtones.
    """
    waves = modes.amplitude * np.exp(1j * modes.phase + modes.eigenvalue * duration / 2)
    cycles = modes.frequency * duration
    left = abs(waves) > 1e-12 * abs(waves).max(initial=0)  # the others have died away
    merged = {}
    while left.any():
        k = int(np.argmax(abs(waves) * left))
        weak = abs(waves) < 0.1 * abs(waves[k])
        multiple = np.maximum(np.rint(cycles / cycles[k]), 1)
        apart = abs(cycles - multiple * cycles[k])
        own = left & (mac(modes.shape, modes.shape[[k]])[:, 0] > SAME_SHAPE)
        own &= (multiple == 1) & (apart < np.where(weak, 1, 0.5))
        terms = waves[own] * modes.shape[own, abs(modes.shape[k]).argmax()]
        merged[k] = terms @ modes.eigenvalue[own] / terms.sum(), terms.sum()
        left &= ~own & ~(weak & (multiple > 1) & (apart < 1))
    eigenvalue, size = np.reshape(list(merged.values()), (-1, 2)).T
    return modes_of_motion(
        eigenvalue,
        size[:, np.newaxis] * modes.shape[list(merged)],
        dt=modes.dt or 1.0,
        channels=modes.channels,
        excitation="free",
        frequency_std=modes.frequency_std[list(merged)],
        damping_ratio_std=modes.damping_ratio_std[list(merged)],
    )


def _lasting(results: list[Modes], most: int | None) -> IntArray:
    """Return the place of each lasting mode in each result, by rising frequency."""
    places = link([sighting(each) for each in results])
    largest = np.array([[each.amplitude.max(initial=0)] for each in results])
    seen = np.sum(places >= 0, axis=0)
    # A mode that half of the windows miss must be more than a trace in two of them.
    clear = np.sum(gather(results, places, "amplitude") > 0.01 * largest, axis=0)
    lasting = np.flatnonzero((2 * seen > len(results)) | (clear >= 2))
    kept = sorted(lasting, key=lambda k: (-clear[k], -seen[k]))[:most]
    return by_frequency(results, places[:, kept])
