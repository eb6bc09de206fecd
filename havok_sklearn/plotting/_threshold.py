"""The trade between accuracy and sparsity."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._havok import HAVOKModel
from .._numerics.arrays import FloatArray
from .._regressor import SparseLinearRegressor
from ._display import (
    ABOVE,
    BLUE,
    CHOICE,
    GREY,
    RED,
    THIN,
    Display,
    check_index,
    fitted,
    time_unit,
)


@dataclass(eq=False)
class ThresholdPathDisplay(Display):
    """One equation's error and share of non-zero terms, over the threshold.

    Parameters
    ----------
    thresholds, nmae, density : ndarray of shape (n_candidates,)
        The candidates, and the error and the share of non-zeros at each.
    chosen : float
        The threshold in use.
    tolerance : float
        The error that was allowed.
    unit : str, default="1/s"
        The unit of the thresholds.
    """

    thresholds: FloatArray
    nmae: FloatArray
    density: FloatArray
    chosen: float
    tolerance: float
    unit: str = "1/s"

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, equation: int = 0, ax: Any = None
    ) -> Self:
        """Draw the search of an estimator fitted with ``threshold="auto"``.

        Parameters
        ----------
        estimator : estimator
            A fitted HAVOKModel or SparseLinearRegressor.
        equation : int, default=0
            The equation, or target, to show.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        ThresholdPathDisplay
            The display.
        """
        model, _ = fitted(cls, estimator, (HAVOKModel, SparseLinearRegressor))
        if not hasattr(model, "threshold_path_"):
            raise ValueError(
                "There is no search to draw: fit with threshold='auto', not "
                f"threshold={model.threshold!r}."
            )
        row = check_index("equation", equation, len(model.threshold_))
        return cls(
            thresholds=model.threshold_path_["thresholds"],
            nmae=model.threshold_path_["nmae"][row],
            density=model.threshold_path_["density"][row],
            chosen=model.threshold_[row],
            tolerance=model.tolerance,
            unit=f"1/{time_unit(model)}"
            if isinstance(model, HAVOKModel)
            else "y per X",
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        ax.loglog(
            self.thresholds, np.maximum(self.nmae, 1e-17), color=BLUE, label="nMAE"
        )
        ax.axhline(self.tolerance, color=GREY, lw=THIN, label="tolerance")
        if self.chosen:
            ax.axvline(self.chosen, label=f"chosen: {self.chosen:.3g}", **CHOICE)
        ax.set(xlabel=f"threshold μ [{self.unit}]", ylabel="nMAE [–]")
        twin = ax.twinx()
        twin.plot(self.thresholds, self.density, color=RED)
        twin.set_ylim(bottom=0)
        twin.set_ylabel("share of non-zero terms [–]", color=RED)
        ax.legend(**ABOVE)
