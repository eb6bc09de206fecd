"""What all displays share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._core.extras import import_extra
from .._core.params import is_integer, refuse
from .._engine.base import final_step
from .._havok import HAVOKModel
from .._nonlinear import NonlinearHAVOK
from .._online import OnlineTimeDelayDMD
from .._sindy import DelaySINDy

MODELS = (HAVOKModel, OnlineTimeDelayDMD, DelaySINDy, NonlinearHAVOK)

BLUE = "#1f5fa8"
RED = "#c8372d"
ORANGE = "#e08a00"
GREY = "#8c8c8c"
THIN = 0.8  # the width of guides, and of curves with much detail
LEGEND_ROOM = 0.2  # the margin that keeps a row of legend clear of the curves
CHOICE = {"color": "k", "lw": THIN, "ls": "--"}  # the line at a chosen value
COMPACT = {"frameon": False, "fontsize": "small", "handlelength": 1, "columnspacing": 1}
# The legend of a picture that fills its axes.
ABOVE = COMPACT | {"ncols": 5, "loc": "lower center", "bbox_to_anchor": (0.5, 1)}


class Display(ABC):
    """Holds the data of a picture; `plot` sets ``ax_`` and ``figure_``."""

    _size: ClassVar[tuple[float, float] | None] = None  # matplotlib's default

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        self
            The display, with its axes in ``ax_`` and its figure in ``figure_``.
        """
        if ax is None:
            pyplot = import_extra("matplotlib.pyplot", type(self).__name__)
            _, ax = pyplot.subplots(figsize=self._size, layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self

    @abstractmethod
    def _draw(self, ax: Any) -> None:
        """Draw into `ax`."""


def fitted(
    display: type, estimator: Any, kinds: tuple[type, ...], X: Any = None
) -> tuple[Any, Any]:
    """Return the fitted estimator of one of `kinds` within `estimator`, and its X."""
    outer = getattr(estimator, "best_estimator_", estimator)
    model, X = final_step(outer, X, until=kinds)
    if X is None and isinstance(outer, Pipeline) and not isinstance(model, kinds):
        model = next(
            (step for _, step in outer.steps if isinstance(step, kinds)), model
        )
    check_is_fitted(model)
    if not isinstance(model, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{display.__name__} needs a {wanted}, got {model!r}.")
    return model, X


def check_index(name: str, index: Any, count: int) -> int:
    """Return the index of one of `count` things."""
    if not is_integer(index) or not 0 <= index < count:
        wanted = f"an integer from 0 to {count - 1}"
        refuse(name, index, wanted if count else "one of the model's, which has none")
    return int(index)


def time_unit(model: Any) -> str:
    """Return the unit that a model counts time in."""
    return "sample" if model.dt is None and model.dt_ == 1 else "s"


def beside(ax: Any, width: float) -> Any:
    """Return new axes on the right of `ax`, with `width` as a share of its own."""
    return ax.inset_axes([1.04, 0, width, 1])
