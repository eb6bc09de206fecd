"""The linear model: its matrices and their eigenvalues."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._havok import HAVOKModel
from .._nonlinear import NonlinearHAVOK
from .._numerics.arrays import ComplexArray, FloatArray
from .._online import OnlineTimeDelayDMD
from .._sindy import DelaySINDy
from ._display import BLUE, GREY, MODELS, RED, THIN, Display, beside, fitted, time_unit


@dataclass(eq=False)
class StateSpaceDisplay(Display):
    """A and B side by side: red is negative, blue positive, and dots mark non-zeros.

    Parameters
    ----------
    A : ndarray of shape (n_states, n_states)
        The state matrix.
    B : ndarray of shape (n_states, n_inputs)
        The input matrix.
    unit : str, default="1/s"
        The unit of their entries.
    """

    A: FloatArray
    B: FloatArray
    unit: str = "1/s"

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw ``A_`` and ``B_`` of a fitted model.

        Parameters
        ----------
        estimator : estimator
            A fitted HAVOKModel or OnlineTimeDelayDMD.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        StateSpaceDisplay
            The display.
        """
        model, _ = fitted(cls, estimator, (HAVOKModel, OnlineTimeDelayDMD))
        unit = f"1/{time_unit(model)}" if isinstance(model, HAVOKModel) else "per step"
        return cls(model.A_, model.B_, unit).plot(ax)

    def _draw(self, ax: Any) -> None:
        n, n_inputs = self.B.shape
        if not n:
            raise ValueError("The model has no states, so there is no matrix to draw.")
        both = np.hstack([self.A, np.full((n, 1), np.nan), self.B])
        limit = np.nanmax(np.abs(both)) or 1.0
        extent = (0.5, both.shape[1] + 0.5, n + 0.5, 0.5)
        image = ax.imshow(both, cmap="RdBu", vmin=-limit, vmax=limit, extent=extent)
        rows, columns = np.nonzero(np.nan_to_num(both))
        ax.plot(columns + 1, rows + 1, ".", color="0.5", ms=min(4, 45 / n))
        # An empty bar frames each matrix.
        centres = (n + 1) / 2, n + 1 + (n_inputs + 1) / 2
        ax.bar(centres, n, (n, n_inputs), 0.5, fill=False, lw=THIN, clip_on=False)
        ax.locator_params(axis="y", integer=True, min_n_ticks=1)
        ax.set(
            xticks=centres,
            xticklabels=["A", "B"],
            xlabel="states, then inputs",
            ylabel="equation",
            frame_on=False,
        )
        ax.tick_params(length=0)
        ax.figure.colorbar(
            image, cax=beside(ax, 0.04), label=f"coefficient [{self.unit}]"
        )


@dataclass(eq=False)
class EigenvaluesDisplay(Display):
    """Continuous-time eigenvalues; those right of the axis grow.

    Parameters
    ----------
    eigenvalues : ndarray
        The model's eigenvalues.
    reference : ndarray, optional
        Eigenvalues to compare with.
    unit : str, default="s"
        The unit of time.
    """

    eigenvalues: ComplexArray
    reference: ComplexArray | None = None
    unit: str = "s"

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, reference: Any = None, ax: Any = None
    ) -> Self:
        """Draw ``eigenvalues_`` of a fitted model.

        Parameters
        ----------
        estimator : estimator
            A fitted HAVOKModel or OnlineTimeDelayDMD. Of a DelaySINDy, those of its
            ``modes()`` are drawn.
        reference : array-like of complex, optional
            Eigenvalues to compare with, such as the true ones.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        EigenvaluesDisplay
            The display.
        """
        model, _ = fitted(cls, estimator, MODELS)
        known = None if reference is None else np.asarray(reference, dtype=complex)
        if isinstance(model, DelaySINDy | NonlinearHAVOK):
            upper = model.modes().eigenvalue
            values = np.concatenate([upper, upper.conj()])
        else:
            values = model.eigenvalues_
        return cls(values, known, time_unit(model)).plot(ax)

    def _draw(self, ax: Any) -> None:
        values = self.eigenvalues[np.isfinite(self.eigenvalues)]
        ax.axvline(0, color=GREY, lw=THIN)
        ax.axhline(0, color=GREY, lw=THIN)
        ax.plot(values.real, values.imag, "o", mfc="none", color=BLUE, label="model")
        if self.reference is not None:
            ax.plot(
                self.reference.real,
                self.reference.imag,
                "x",
                color=RED,
                label="reference",
            )
            ax.legend(fontsize="small")
        # Otherwise rounding error in the real parts would fill the picture.
        margin = 0.02 * np.abs(values).max(initial=0)
        ax.update_datalim([(-margin, 0), (margin, 0)])
        ax.locator_params(axis="x", nbins=4)
        ax.set(
            xlabel=f"real part [1/{self.unit}]",
            ylabel=f"imaginary part [rad/{self.unit}]",
        )
