"""The trajectory in the leading coordinates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._havok import HAVOKModel
from .._input import read_record, read_target
from .._numerics.arrays import BoolArray, FloatArray
from ._display import COMPACT, LEGEND_ROOM, RED, THIN, Display, fitted


@dataclass(eq=False)
class AttractorDisplay(Display):
    """The leading coordinates against each other, red where the forcing is active.

    On three-dimensional axes, the third coordinate is drawn too.

    Parameters
    ----------
    coordinates : ndarray of shape (n_samples, n_coordinates)
        The trajectory, with NaN where it breaks.
    active : ndarray of bool, of shape (n_samples,)
        Where the forcing is active.
    """

    coordinates: FloatArray
    active: BoolArray

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Any = None) -> Self:
        """Draw a record in the coordinates of a fitted HAVOKModel.

        Parameters
        ----------
        estimator : estimator
            The fitted model, of rank 2 or more.
        X : array-like, or list of recordings
            The record.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        AttractorDisplay
            The display.
        """
        model, X = fitted(cls, estimator, (HAVOKModel,), X)
        if model.rank_ < 2:
            raise ValueError(
                f"An attractor needs two coordinates, got rank_={model.rank_}."
            )
        record = read_record(X)
        path = read_target(model.coordinates(X), record).stacked()[:, :3].copy()
        # Leaving out the warm-up rows also breaks the line between segments.
        for span in record.spans:
            path[span][: max((model.n_delays_ - 1) * model.embedder_.lag, 1)] = np.nan
        events = model.events(X) if model.n_forcing_ else np.zeros(record.n_given)
        return cls(path, read_target(events, record).stacked()[:, 0] > 0).plot(ax)

    def _draw(self, ax: Any) -> None:
        path = self.coordinates[:, : 3 if ax.name == "3d" else 2]
        ax.plot(*path.T, color="0.6", lw=THIN / 2)
        if self.active.any():
            bursts = np.where(self.active[:, np.newaxis], path, np.nan)
            ax.plot(*bursts.T, color=RED, lw=THIN, label="forcing active")
            ax.set_ymargin(LEGEND_ROOM)
            ax.legend(loc="upper left", **COMPACT)
        names = ["xlabel", "ylabel", "zlabel"][: path.shape[1]]
        ax.set(
            **{name: f"v{k} [standard deviations]" for k, name in enumerate(names, 1)}
        )
