"""What a model leaves unexplained."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn.preprocessing import StandardScaler

from .._core.params import check_integer
from .._engine.model import DynamicalModel
from .._input import require_length
from .._numerics.arrays import FloatArray, IntArray
from .._numerics.hankel.products import windows
from .._pipeline import ForecastPipeline
from ._display import ABOVE, THIN, Display, check_index, fitted


@dataclass(eq=False)
class ResidualsDisplay(Display):
    """The one-step residual's correlation with itself, and with each control.

    Chance keeps 99% of each curve within its dashed bounds. An autocorrelation beyond
    them means that past errors could improve the forecast. A correlation with a control
    at a positive lag is a response that the model misses. At a negative lag it is
    feedback, and no fault of the model; at lag 0 it may be either. The autocorrelation
    is drawn from lag 1 on.

    Parameters
    ----------
    lags : ndarray of shape (2 * n_lags + 1,)
        The rows by which the residual is later than the other signal.
    correlations : ndarray of shape (1 + n_controls, 2 * n_lags + 1)
        With the residual itself, and then with each control.
    bounds : ndarray of shape (1 + n_controls,)
        The bound of each. That of a control allows for the colour of both signals.
    names : list of str
        "itself", and then the names of the controls.
    """

    lags: IntArray
    correlations: FloatArray
    bounds: FloatArray
    names: list[str]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        channel: int = 0,
        n_lags: int = 25,
        ax: Any = None,
    ) -> Self:
        """Draw the residuals of ``forecast(1)``, from each full window of a record.

        Parameters
        ----------
        estimator : estimator
            A fitted dynamical model. Its `horizon` and y play no part.
        X : array-like, or list of recordings
            The record; best, one that was not fitted. No lag spans a gap.
        channel : int, default=0
            The state whose residual is shown.
        n_lags : int, default=25
            The largest lag, in rows.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        ResidualsDisplay
            The display.
        """
        model, X = fitted(cls, estimator, (DynamicalModel,), X)
        while isinstance(model, ForecastPipeline):
            model, X = model._model, model._to_model(X)
        record, system = model._read(X), model._system
        j = check_index("channel", channel, len(model._states))
        n_lags = check_integer("n_lags", n_lags)
        require_length(record, system.span + n_lags + 1, f"a display with {n_lags=}")
        parts = []
        for x in (x for x in record.segments if len(x) > system.span):
            later = x[system.span :, [model._states[j], *model._inputs]]
            pasts, plans = windows(x[:-1], system.span, 1), later[:, np.newaxis, 1:]
            later[:, 0] -= system.run(pasts, plans)[:, 0, j]
            parts.append(later)
        names = ["itself", *model._names(model._inputs)]
        return cls(*_correlations(parts, n_lags), names).plot(ax)

    def _draw(self, ax: Any) -> None:
        for k, (name, bound) in enumerate(zip(self.names, self.bounds, strict=True)):
            # The autocorrelation is 1 at lag 0, and symmetric.
            curve = np.where((k > 0) | (self.lags > 0), self.correlations[k], np.nan)
            ax.plot(
                self.lags, curve, ".-", color=f"C{k}", lw=THIN, label=f"with {name}"
            )
            ax.plot(self.lags[[0, -1]], [[-bound, bound]] * 2, f"C{k}--", lw=THIN)
        ax.set(xlabel="lag [rows]", ylabel="residual's correlation [–]")
        ax.legend(**ABOVE)


def _correlations(
    parts: list[FloatArray], n_lags: int
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the lags, the first column's correlation with each, and their 99% bounds.

    The variance of a chance correlation is the sum over the lags of the product of the
    two autocorrelations, over the rows (Bartlett's formula). A taper keeps it positive.
    """
    lags = np.arange(-n_lags, n_lags + 1)
    rows = np.asarray(StandardScaler().fit_transform(np.vstack(parts)))
    # Zeros after each part keep the lags from reaching into another.
    z = np.insert(rows, np.cumsum([len(x) for x in parts]).repeat(n_lags), 0, axis=0)
    pairs = np.dstack([z.T @ np.roll(z, lag, axis=0) for lag in lags]) / len(rows)
    inflation = (np.bartlett(len(lags)) * pairs[0, 0]) @ pairs.diagonal()[:, 1:]
    return lags, pairs[0], ndtri(0.995) * np.sqrt(np.append(1, inflation) / len(rows))
