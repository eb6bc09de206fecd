"""The conventions that bind every estimator with memory, on generated records."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.metrics import r2_score

from havok_sklearn import HankelEmbedder, HAVOKModel, OnlineTimeDelayDMD

pytestmark = pytest.mark.filterwarnings("ignore::havok_sklearn.exceptions.HavokWarning")

N = 160


def record(seed):
    """Two states, and a last column that drives them."""
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(N)
    x = lfilter([0, 1], [1, -1.6 * np.cos(rng.uniform(0.2, 2)), 0.8], u)
    states = np.c_[x, np.r_[0, x[:-1]]] + 0.05 * rng.standard_normal((N, 2))
    return np.c_[states, u] + rng.uniform(-5, 5, 3)


records = st.builds(record, st.integers(0, 1000))
delays, horizons = st.integers(1, 6), st.integers(1, 5)
controls = st.sampled_from([None, [2]])
models = st.one_of(
    st.builds(HAVOKModel, delays, st.just(2), horizon=horizons, controls=controls),
    st.builds(HAVOKModel, delays, lag=st.integers(1, 3), horizon=horizons),
    st.builds(OnlineTimeDelayDMD, delays, horizon=horizons, controls=controls),
)
estimators = models | st.builds(HankelEmbedder, delays, lag=st.integers(1, 3))
rows = st.integers(1, N - 10)


def outputs(estimator, X):
    names = "transform", "predict", "backtest", "coordinates"
    return [getattr(estimator, name)(X) for name in names if hasattr(estimator, name)]


def n_states(estimator):
    return 2 if getattr(estimator, "controls", None) else 3


@given(estimators, records, rows | st.integers(1, 6))
def test_one_finite_row_out_for_each_row_in_and_no_look_ahead(estimator, X, row):
    changed = X.copy()
    changed[row:, : n_states(estimator)] *= -1e3
    changed[row - 1 + getattr(estimator, "horizon", 1) :] += 7
    estimator.fit(X)
    for before, after in zip(
        outputs(estimator, X), outputs(estimator, changed), strict=True
    ):
        assert len(before) == N
        assert np.isfinite(before).all()
        assert_array_equal(before[:row], after[:row])


@settings(max_examples=15)
@given(estimators, records, rows)
def test_a_gap_is_a_boundary(estimator, X, row):
    holed, parts = X.copy(), [X[:row], X[row + 1 :]]
    holed[row, 1] = np.nan
    with_gap = outputs(estimator.fit(holed), holed)
    for one, other in zip(with_gap, outputs(estimator.fit(parts), parts), strict=True):
        assert np.isnan(one[row]).all()
        assert_allclose(np.delete(one, row, axis=0), np.vstack(other), atol=1e-9)


@given(models, records, rows | st.integers(1, 6))
def test_predict_is_the_forecast_from_each_row(model, X, row):
    model.fit(X)
    planned = X[row:, 2][: model.horizon].copy() if model.controls else None
    if model.controls:
        planned[-1] = X[row + model.horizon - 2, 2]
    forecast = model.forecast(model.horizon, X[:row], planned)
    assert_allclose(model.predict(X)[row - 1], forecast[-1], atol=1e-8)


@settings(max_examples=15)
@given(models, records)
def test_the_score_is_r2_against_the_later_states(model, X):
    estimate = getattr(model.fit(X), "backtest", model.predict)(X)
    later = X[model.horizon :, : n_states(model)]
    assert model.score(X) == pytest.approx(r2_score(later, estimate[: len(later)]))


@settings(max_examples=15)
@given(models, records, st.integers(-100, 100), st.floats(-1e3, 1e3))
def test_a_change_of_units_changes_only_the_units(model, X, decade, offset):
    plain, scale = model.fit(X).predict(X), 10.0**decade
    converted = scale * (X + offset)
    assert_allclose(
        model.fit(converted).predict(converted) / scale - offset, plain, atol=1e-6
    )


@pytest.mark.parametrize(
    "estimator",
    [
        HAVOKModel(4, 2, horizon=3, controls=[2]),
        HAVOKModel(3, lag=2),
        OnlineTimeDelayDMD(3, horizon=2, controls=[2]),
        HankelEmbedder(3, lag=2),
    ],
    ids=repr,
)
def test_a_fitted_model_pickles_and_does_not_grow_with_the_record(estimator):
    X = record(0)
    stored = pickle.dumps(estimator.fit(X))
    for ours, loaded in zip(
        outputs(estimator, X), outputs(pickle.loads(stored), X), strict=True
    ):
        assert_array_equal(ours, loaded)
    long = np.tile(X, (30, 1))
    assert len(pickle.dumps(estimator.fit(long))) < len(stored) + long.nbytes / 5
