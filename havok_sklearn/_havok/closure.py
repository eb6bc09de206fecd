"""A regressor for what a linear one-step map leaves over."""

from collections.abc import Iterable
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
    closure = clone(regressor)
    tagged = isinstance(closure, BaseEstimator)
    if len(step) > 1 and not (tagged and get_tags(closure).target_tags.multi_output):
        closure = MultiOutputRegressor(closure)
    with kept_filters():
        closure.fit(regressors[:, 1:], residuals if len(step) > 1 else residuals[:, 0])
    return closure, sizes


def as_function(closure: Any, sizes: FloatArray) -> Closure:
    """Return the map from ``[v, u]`` to the residual that `closure` expects."""

    def residual(rows: FloatArray) -> FloatArray:
        with kept_filters():
            return np.reshape(closure.predict(rows), (len(rows), -1)) * sizes

    return residual
