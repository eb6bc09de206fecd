"""The SVD: singular values and delay modes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core.params import check_integer
from .._havok import HAVOKModel
from .._numerics.arrays import FloatArray
from .._projector import SVDProjector, coordinate_names
from ._display import (
    BLUE,
    CHOICE,
    COMPACT,
    GREY,
    LEGEND_ROOM,
    RED,
    Display,
    check_index,
    fitted,
    time_unit,
)


@dataclass(eq=False)
class SingularValuesDisplay(Display):
    """The singular values, with the chosen rank.

    Parameters
    ----------
    singular_values : ndarray
        The values, falling.
    rank : int
        How many are kept.
    n_forcing : int, default=0
        How many of those are forcing.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import HAVOKModel
    >>> from havok_sklearn.plotting import SingularValuesDisplay
    >>> model = HAVOKModel(20).fit(np.sin(0.3 * np.arange(200)))
    >>> SingularValuesDisplay.from_estimator(model).rank
    2
    """

    singular_values: FloatArray
    rank: int
    n_forcing: int = 0

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the singular values of a fitted HAVOKModel or SVDProjector.

        Parameters
        ----------
        estimator : estimator
            The fitted estimator.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        SingularValuesDisplay
            The display.
        """
        model, _ = fitted(cls, estimator, (HAVOKModel, SVDProjector))
        n_forcing = getattr(model, "n_forcing_", 0)
        return cls(model.singular_values_, model.rank_, n_forcing).plot(ax)

    def _draw(self, ax: Any) -> None:
        values = self.singular_values[: max(3 * self.rank, 30)]
        shares = np.maximum(values / (values[:1] if values.any() else 1), 1e-17)
        places, n_states = np.arange(1, len(shares) + 1), self.rank - self.n_forcing
        for part, color, label in [
            (slice(n_states), BLUE, "states"),
            (slice(n_states, self.rank), RED, "forcing"),
            (slice(self.rank, None), GREY, "dropped"),
        ]:
            if len(places[part]):
                ax.plot(places[part], shares[part], "o", ms=4, color=color, label=label)
        ax.axvline(self.rank + 0.5, label=f"rank {self.rank}", **CHOICE)
        ax.set(xlabel="coordinate j", ylabel="singular value σⱼ / σ₁ [–]", yscale="log")
        ax.locator_params(axis="x", integer=True)
        ax.legend(frameon=False)


@dataclass(eq=False)
class DelayModesDisplay(Display):
    """The shapes within a window that the coordinates stand for (the columns of U).

    Short windows give polynomials, and long ones the record's own oscillations.

    Parameters
    ----------
    delays : ndarray of shape (n_delays,)
        The time of each sample, relative to the newest.
    modes : ndarray of shape (n_modes, n_delays)
        The shapes.
    unit : str, default="s"
        The unit of time.
    """

    delays: FloatArray
    modes: FloatArray
    unit: str = "s"

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, n_modes: int = 5, channel: int = 0, ax: Any = None
    ) -> Self:
        """Draw the leading delay modes of a fitted HAVOKModel.

        Parameters
        ----------
        estimator : estimator
            The fitted model.
        n_modes : int, default=5
            The most modes to draw.
        channel : int, default=0
            The column of X whose part of the modes is drawn.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        DelayModesDisplay
            The display.
        """
        model, _ = fitted(cls, estimator, (HAVOKModel,))
        check_integer("n_modes", n_modes)
        check_index("channel", channel, model.n_features_in_)
        modes = model.projector_.components_[:n_modes, channel :: model.n_features_in_]
        delays = np.arange(1 - model.n_delays_, 1) * model.embedder_.lag * model.dt_
        return cls(delays, modes, time_unit(model)).plot(ax)

    def _draw(self, ax: Any) -> None:
        ax.set(
            xlabel=f"time within the window [{self.unit}]",
            ylabel="delay mode [–]",
            ymargin=LEGEND_ROOM,
        )
        ax.locator_params(axis="x", nbins=4)
        lines = ax.plot(self.delays, np.transpose(self.modes))
        ax.legend(
            lines,
            coordinate_names(range(len(lines))),
            ncols=5,
            loc="upper center",
            **COMPACT,
        )
