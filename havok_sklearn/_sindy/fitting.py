"""One fit of a ``DelaySINDy``: the terms, those that STLSQ keeps, and coefficients."""

import copy
from typing import Any, NamedTuple

import numpy as np

from .._core.filters import kept_filters
from .._engine.search import baseline_of
from .._numerics.memo import remembered
from .._numerics.sindy.delay_map import DelayMap
from .._numerics.sindy.regression import OneStepRegression
from .._numerics.sindy.runs import SAMPLED_ROWS, StackedRecord
from .._numerics.sindy.terms import Monomials, Terms, Window
from .._numerics.system import FitData
from .._regressor import SparseLinearRegressor
from .library import (
    n_given_monomials,
    n_monomials,
    terms_of,
)

# Laws are sparse about the sensor's own zero, but the powers of a channel that stays
# this many standard deviations away from it are too alike to tell apart.
_FAR = 4.0
# A step of the refinement costs rows × coefficients², and beyond this it takes minutes.
_MAX_COEFFICIENTS = 3000


class MapSpec(NamedTuple):
    """The parameters of a ``DelaySINDy``. With a `library`, `degree` is None."""

    n_delays: Any
    degree: Any
    interactions: Any
    feedthrough: Any
    threshold: Any
    refine: bool
    clip_controls: Any
    baseline: Any = None
    alpha: float = 0.0
    library: Any = None

    def window(self, states: list[int], controls: list[int]) -> Window:
        """Return the variables that the library is given."""
        return Window(self.n_delays, states, controls, direct=self.feedthrough)


@remembered
def fit_map(data: FitData, spec: MapSpec) -> DelayMap:
    """Return the map of a spec that has no "auto" left."""
    if spec.baseline:
        window = spec.window(data.states, data.controls)
        return DelayMap.of_arx(
            baseline_of(data, spec),
            window,
            scaled_record(data, spec.library).scale,
            data.limits,
        )
    full, regression = regression_of(data, spec)
    regressor = SparseLinearRegressor(spec.threshold, fit_intercept=False)
    support = regressor.fit(regression.terms, regression.states).coef_ != 0
    system = full.keeping(support).fitted_to(data, refined=spec.refine)
    return system.saturated() if spec.clip_controls else system


@remembered
def scaled_record(data: FitData, library: Any) -> StackedRecord:
    """Return the rows in standard deviations, about 0 or else about their mean."""
    x = np.vstack(data.segments)
    # Scaled first: the squares of 1e-160 or 1e160 are not floats.
    peak = np.where(x.any(axis=0), np.abs(x).max(axis=0), 1.0)
    mean, spread = (x / peak).mean(axis=0) * peak, (x / peak).std(axis=0) * peak
    far = (library is None) & (np.abs(mean) > _FAR * spread)
    return StackedRecord(
        data.segments, np.where(far, mean, 0.0), np.where(spread > 0, spread, peak)
    )


def count_terms(data: FitData, spec: MapSpec) -> int:
    """Return the size of a spec's library. Polynomials are not built for that."""
    n = len(spec.window(data.states, data.controls).offsets)
    if spec.library is None:
        return n_monomials(n, spec.degree, interactions=spec.interactions)
    least = n_given_monomials(spec.library, n)
    return least if least > _MAX_COEFFICIENTS else len(term_library(data, spec)[1])


@kept_filters()
def term_library(data: FitData, spec: MapSpec) -> tuple[Any, Terms]:
    """Return a fitted copy of the user's library, or None, and all terms of a spec."""
    window, record = (
        spec.window(data.states, data.controls),
        scaled_record(data, spec.library),
    )
    if spec.library is None:
        return None, Monomials.up_to(
            window, spec.degree, interactions=spec.interactions
        )
    variables = window.variables(
        record.values, record.rows(spec.n_delays, SAMPLED_ROWS)
    )
    # scikit-learn's clone fails on libraries that rewrite their parameters.
    library = copy.deepcopy(spec.library).fit(variables * record.scale[window.channels])
    return library, terms_of(library, window, record.scale)


def regression_of(data: FitData, spec: MapSpec) -> tuple[DelayMap, OneStepRegression]:
    """Return the map of all a spec's terms, and the next states' regression on them.

    The map is not fitted yet: each coefficient is 1.
    """
    return _regression(data, spec._replace(threshold=None))


@remembered
def _regression(data: FitData, spec: MapSpec) -> tuple[DelayMap, OneStepRegression]:
    window, n_terms = spec.window(data.states, data.controls), count_terms(data, spec)
    if n_terms * len(data.states) > _MAX_COEFFICIENTS:
        raise ValueError(
            f"The library is too large: {len(window.offsets)} variables give {n_terms} "
            f"terms for each of {len(data.states)} state(s), and the limit is "
            f"{_MAX_COEFFICIENTS} coefficients. Lower n_delays or degree, use fewer "
            "channels, or set interactions=False."
        )
    terms, record = term_library(data, spec)[1], scaled_record(data, spec.library)
    rows = record.rows(spec.n_delays, SAMPLED_ROWS)
    regression = OneStepRegression(terms, record.values, rows)
    if not np.isfinite(regression.terms).all():
        raise ValueError(
            "Some terms of the library are NaN or infinite on the rows of X."
        )
    coef = np.ones((len(data.states), n_terms))
    return DelayMap(terms, coef, record.origin, record.scale, data.limits), regression
