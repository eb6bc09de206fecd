"""Modes over time, or over their amplitude."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from .._core.params import check_option
from .._modes.tracks import ModeTracks
from ._display import ABOVE, Display, check_index

_LABELS = {
    "time": "time [s]",
    "amplitude": "amplitude [measurement units]",
    "frequency": "frequency [Hz]",
    "damping_ratio": "damping ratio [%]",
}


@dataclass(eq=False)
class ModeTracksDisplay(Display):
    """A line for each tracked mode, with its 95% intervals.

    Parameters
    ----------
    tracks : ModeTracks
        The modes to draw.
    x : {"time", "amplitude"}, default="time"
        What runs along the horizontal axis. Over "amplitude", the frequency is the
        backbone curve.
    y : {"frequency", "damping_ratio", "amplitude"}, default="frequency"
        What runs along the vertical axis.
    modes : list of int, optional
        The columns of `tracks` to draw. By default, all.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import track_modes
    >>> from havok_sklearn.plotting import ModeTracksDisplay
    >>> t = 0.01 * np.arange(900)
    >>> tracks = track_modes(np.exp(-0.2 * t) * np.cos(20 * t), 300, dt=0.01)
    >>> ModeTracksDisplay.from_tracks(tracks, x="amplitude").ax_.get_ylabel()
    'frequency [Hz]'
    """

    tracks: ModeTracks
    x: Literal["time", "amplitude"] = "time"
    y: Literal["frequency", "damping_ratio", "amplitude"] = "frequency"
    modes: list[int] | None = None

    _size = (7.0, 4.0)

    @classmethod
    def from_tracks(
        cls,
        tracks: ModeTracks,
        *,
        x: Literal["time", "amplitude"] = "time",
        y: Literal["frequency", "damping_ratio", "amplitude"] = "frequency",
        modes: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw a result of :func:`~havok_sklearn.track_modes`.

        Parameters
        ----------
        tracks, x, y, modes
            As for the class.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        ModeTracksDisplay
            The display.
        """
        if not isinstance(tracks, ModeTracks):
            raise TypeError(f"tracks must be a result of track_modes, got {tracks!r}.")
        check_option("x", x, ("time", "amplitude"))
        check_option("y", y, ("frequency", "damping_ratio", "amplitude"))
        if modes is not None:
            modes = [check_index("modes", k, len(tracks)) for k in np.ravel(modes)]
        return cls(tracks, x, y, modes).plot(ax)

    def _draw(self, ax: Any) -> None:
        tracks = self.tracks
        scale = 100 if self.y == "damping_ratio" else 1
        values = scale * getattr(tracks, self.y)
        errors = 1.96 * scale * getattr(tracks, f"{self.y}_std", 0 * values)
        numbers = range(len(tracks)) if self.modes is None else self.modes
        # An ambient amplitude goes up and down, and a line would be a tangle.
        style = "o-" if self.x == "time" or tracks.excitation == "free" else "o"
        for k in numbers:
            along = tracks.time if self.x == "time" else tracks.amplitude[:, k]
            label = f"{np.nanmedian(tracks.frequency[:, k]):.4g} Hz"
            (line,) = ax.plot(along, values[:, k], style, ms=3, lw=1, label=label)
            ends = values[:, k] - errors[:, k], values[:, k] + errors[:, k]
            ax.vlines(along, *ends, color=line.get_color(), lw=2, alpha=0.35)
        ax.set(xlabel=_LABELS[self.x], ylabel=_LABELS[self.y])
        ax.ticklabel_format(axis="y", useOffset=False)
        if 1 < len(numbers) <= 10:  # past that, the colours repeat
            ax.legend(**ABOVE)
