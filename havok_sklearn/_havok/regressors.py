"""The user's regressors: for the equations, and for what those leave over."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from .._core.filters import kept_filters
from .._numerics.arrays import FloatArray
from .._numerics.havok.delay_model import Closure


def fit_closure(
    regressor: Any, pairs: Iterable[tuple[FloatArray, FloatArray]], step: FloatArray
) -> tuple[Any, FloatArray]:
    """Return a fitted clone of `regressor`, and the sizes of its targets.

    `pairs` yields ``[1, v, u]`` and the next v. The residuals of `step` are scaled to
    unit size, which regressors with absolute tolerances expect.
    """
    regressors, following = (np.vstack(part) for part in zip(*pairs, strict=True))
    residuals = following - regressors @ step.T
    sizes = np.sqrt(np.mean(residuals**2, axis=0))
    residuals /= np.where(sizes > 0, sizes, 1.0)
    return _fit(regressor, regressors[:, 1:], residuals), sizes


def fit_linear(
    regressor: Any, rows: FloatArray, targets: FloatArray
) -> tuple[Any, FloatArray]:
    """Return a fitted clone of `regressor`, and its coefficients.

    The first column of `rows` is 1, and takes on any intercept.
    """
    fitted = _fit(regressor, rows, targets)
    probes = np.eye(rows.shape[1])
    probes[:, 0] = 1
    coef = _predict(fitted, probes).T
    coef[:, 1:] -= coef[:, :1]
    sample = rows[:: len(rows) // 64 + 1]
    estimates = _predict(fitted, sample)
    if np.abs(estimates - sample @ coef.T).max() > 1e-6 * np.abs(estimates).max():
        raise ValueError(
            f"regressor must be linear, but {regressor!r} is not. Pass it as closure, "
            "or end a ForecastPipeline with it."
        )
    return fitted, coef


def _fit(regressor: Any, rows: FloatArray, targets: FloatArray) -> Any:
    fitted = clone(regressor)
    several = targets.shape[1] > 1
    tagged = isinstance(fitted, BaseEstimator)
    if several and not (tagged and get_tags(fitted).target_tags.multi_output):
        fitted = MultiOutputRegressor(fitted)
    with kept_filters():
        fitted.fit(rows, targets if several else targets[:, 0])
    return fitted


def _predict(
    fitted: Any, rows: FloatArray, sizes: FloatArray | float = 1.0
) -> FloatArray:
    with kept_filters():
        return np.reshape(fitted.predict(rows), (len(rows), -1)) * sizes


def as_function(closure: Any, sizes: FloatArray) -> Closure | None:
    """Return the map from ``[v, u]`` to the residual that any `closure` expects."""
    return None if closure is None else partial(_predict, closure, sizes=sizes)
