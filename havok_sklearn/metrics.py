"""The normalised mean absolute error, and a scorer for searches."""

from typing import Any

import numpy as np

from ._core.base import final_step
from ._core.model import DynamicalModel
from ._core.scoring import SCORE_FLOOR, scored_rows
from ._input import read_record, read_target
from ._numerics.arrays import FloatArray

__all__ = ["neg_nmae_scorer", "nmae"]


def nmae(y_true: Any, y_pred: Any) -> float:
    """Return the mean absolute error as a share of the largest ``|y_true|``.

    This is eq. 3 of Geier, Stender and Hoffmann (2023). Each channel is normalised
    on its own, and the channels are averaged.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_channels)
        Measurement and estimate, or lists of recordings. A row with NaN in `y_true`
        is a gap and is left out; NaN in `y_pred` on any other row is an error.

    Returns
    -------
    float
        0 for a perfect estimate.

    Examples
    --------
    >>> from havok_sklearn.metrics import nmae
    >>> nmae([1.0, -4.0], [1.0, -2.0])
    0.25
    """
    record = read_record(y_true, name="y_true", timed=False)
    truth = record.stacked()
    estimate = read_record(y_pred, name="y_pred", timed=False).stacked()
    if estimate.shape != truth.shape:
        raise ValueError(
            f"y_true has shape {truth.shape}, but y_pred has shape {estimate.shape}."
        )
    rows = scored_rows(record, truth)
    missing = np.isnan(estimate).any(axis=1) & rows
    if missing.any():
        raise ValueError(
            f"y_pred is NaN at row {np.argmax(missing)}, where y_true is not a gap."
        )
    return _nmae(truth[rows], estimate[rows])


def neg_nmae_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score an estimator by minus its nMAE; pass this as ``scoring`` to a search.

    The dynamical models, alone or at the end of a Pipeline, are judged on the same
    rows and forecasts as by their ``score``, so they need no y. A forecast that
    diverges scores -1e12.

    Parameters
    ----------
    estimator : estimator
        A fitted model or Pipeline.
    X : array-like, or list of recordings
        The record to score on.
    y : array-like, optional
        The target of each row. By default, the state `horizon` rows later.

    Returns
    -------
    float
        At most 0; higher is better.

    Examples
    --------
    >>> import numpy as np
    >>> from havok_sklearn import HAVOKModel
    >>> from havok_sklearn.metrics import neg_nmae_scorer
    >>> x = np.sin(0.3 * np.arange(400))
    >>> neg_nmae_scorer(HAVOKModel(10, 2).fit(x), x) > -0.01
    True
    """
    estimator, X = final_step(estimator, X)
    if isinstance(estimator, DynamicalModel):
        truth, estimate, _ = estimator._scored_pairs(X, y)
    else:
        truth, estimate = _tabular_pairs(estimator, X, y)
    return float(np.fmax(-_nmae(truth, estimate), SCORE_FLOOR))


def _tabular_pairs(estimator: Any, X: Any, y: Any) -> tuple[FloatArray, FloatArray]:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} has no horizon, so scoring it needs y."
        )
    record = read_record(X, timed=False)
    truth = read_target(y, record).stacked()
    rows = scored_rows(record, truth)
    estimate = np.asarray(estimator.predict(X), dtype=np.float64).reshape(truth.shape)
    return truth[rows], estimate[rows]


def _nmae(truth: FloatArray, estimate: FloatArray) -> float:
    peaks = np.abs(truth).max(axis=0)
    if not peaks.all():
        raise ValueError(
            f"nMAE is undefined: channel {np.argmin(peaks)} of the measurement is zero "
            "throughout."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.mean(np.abs(estimate - truth) / peaks))
