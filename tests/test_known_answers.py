"""Small cases with known answers, each for a kind of fault."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from havok_sklearn import (
    HankelEmbedder,
    HAVOKModel,
    OnlineTimeDelayDMD,
    SparseLinearRegressor,
    SVDProjector,
    identify_modes,
)
from havok_sklearn.exceptions import FitWarning

T = 0.01 * np.arange(600)
SINE = np.sin(2 * np.pi * 5 * T)
NOISE = np.random.default_rng(0).standard_normal(600)

first_order = pytest.mark.parametrize(
    "model", [HAVOKModel(1, 1), OnlineTimeDelayDMD()], ids=["havok", "online"]
)
second_order = pytest.mark.parametrize(
    "model", [HAVOKModel(), OnlineTimeDelayDMD(2)], ids=["havok", "online"]
)


def driven(*poles):
    """Return x and u of ``x' = poles @ [x, x₋₁, ...] + u``."""
    return np.c_[lfilter([0, 1], [1, *np.negative(poles)], NOISE), NOISE]


@first_order
def test_a_forecast_starts_after_the_given_window(model):
    model = clone(model).fit(2.0 ** np.arange(12))
    assert_allclose(model.forecast(3, [1, 2, 4, 8]), [16, 32, 64])


@first_order
def test_a_forecast_takes_new_inputs(model):
    model = clone(model).set_params(controls=[1]).fit(driven(0.5))
    assert_allclose(model.forecast(3, [[0, 1]], [0, 0, 0]).ravel(), [1, 0.5, 0.25])


def test_delays_and_inputs_together():
    model = OnlineTimeDelayDMD(2, controls=[1]).fit(driven(0.5, -0.25))
    assert_allclose(model.coef_, [[-0.25, 0, 0.5, 1]], atol=1e-9)


@first_order
def test_no_pair_joins_two_recordings(model):
    model = clone(model).fit([np.c_[[1, 0.5, 0.25]], np.c_[[8, 4, 2]]])
    assert_allclose(np.exp(model.eigenvalues_), [0.5])


@second_order
def test_frequencies_are_in_units_of_dt(model):
    model = clone(model).set_params(dt=0.01).fit(SINE)
    assert_allclose(np.abs(model.eigenvalues_.imag) / (2 * np.pi), [5, 5])


@second_order
def test_eigenvalues_are_continuous_and_stable(model):
    x = np.exp((-0.1 + 2j) * 5 * T).real
    found = clone(model).set_params(dt=0.05).fit(x).eigenvalues_
    assert_allclose(np.sort_complex(found), [-0.1 - 2j, -0.1 + 2j], rtol=1e-6)
    assert_allclose(identify_modes(x, dt=0.05).damping_ratio, [0.04994], atol=5e-6)


@second_order
@pytest.mark.parametrize("origin", [5, 1.8e9])
def test_the_time_origin_does_not_matter(model, origin):
    first, second = (clone(model).fit(pd.Series(SINE, t)) for t in (T, origin + T))
    assert_allclose(second.eigenvalues_, first.eigenvalues_, rtol=1e-7)


@pytest.mark.parametrize("kind", [HAVOKModel, SVDProjector])
def test_parameter_types(kind):
    X = np.c_[SINE, SINE**2, np.cos(3 * T), np.exp(-T)]
    assert kind(rank=np.int64(3)).fit(X).rank_ == 3
    for bad in True, -1, np.nan:
        with pytest.raises(ValueError, match=f"rank must be .* got {bad}"):
            kind(rank=bad).fit(X)


@pytest.mark.parametrize("x", [NOISE, np.full(600, 0.1)], ids=["noise", "constant"])
@pytest.mark.parametrize("threshold", [0.0, 0.1, "auto"])
def test_nothing_to_find(x, threshold):
    with pytest.warns(FitWarning, match="no dynamics to find"):
        model = HAVOKModel(threshold=threshold).fit(x)
    assert model.eigenvalues_.size == 0
    assert_allclose(model.forecast(2), x.mean(), atol=0.02)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_rank_too_high(noise):
    with pytest.raises(ValueError, match=r"rank=11 .* n_delays=10"):
        HAVOKModel(10, 11).fit(SINE)
    with pytest.warns(FitWarning, match="rank=8 is above the signal's own rank"):
        model = HAVOKModel(30, 8, dt=0.01).fit(SINE + noise * NOISE)
    assert model.eigenvalues_.real.max() < 1e-9
    assert np.abs(model.forecast(5000)).max() < 1.1


def test_scores_keep_their_order_when_forecasts_diverge():
    x = 0.5 ** np.arange(30)
    scores = [
        HAVOKModel(1, 1, horizon=horizon).fit(factor ** np.arange(5)).score(x)
        for factor, horizon in [(0.5, 1), (0.9, 1), (1e2, 1)]
    ]
    assert scores[0] == pytest.approx(1)
    assert scores[0] > scores[1] > scores[2]
    X, y = x[:-1, None], x[1:]
    tabular = [SparseLinearRegressor().fit(X, k * X[:, 0]) for k in (0.5, 0.9, 1e200)]
    first, second, third = (model.score(X, y) for model in tabular)
    assert first == pytest.approx(1)
    assert first > second > third > -np.inf


def test_a_threshold_for_each_equation():
    model = SparseLinearRegressor([0.1, 0.5]).fit(
        NOISE[:, None], 0.3 * np.c_[NOISE, NOISE]
    )
    assert_allclose(model.coef_, [[0.3], [0]])


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (HAVOKModel(6, controls=[1]), "rank"),
        (OnlineTimeDelayDMD(controls=[1]), "n_delays"),
    ],
)
def test_controls_in_cross_validation(model, name):
    search = GridSearchCV(model, {name: [1, 2, 3]}, cv=TimeSeriesSplit(3))
    search.fit(driven(0.5, -0.4, 0.5))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {name: 3}


@pytest.mark.filterwarnings("ignore::havok_sklearn.exceptions.HavokWarning")
@pytest.mark.parametrize(
    "model",
    [
        HankelEmbedder(5, lag=3),
        HAVOKModel(),
        HAVOKModel(rank=6),
        HAVOKModel(12, 4, lag=2),
        HAVOKModel(12, derivative="central", n_forcing=2, upsample=3),
        HAVOKModel(5, 3, controls=[1]),
        HAVOKModel(controls=[1]),
        OnlineTimeDelayDMD(6),
    ],
    ids=repr,
)
def test_the_shortest_record_is_the_one_that_the_error_asks_for(model):
    X = driven(0.5, -0.4, 0.5)
    with pytest.raises(ValueError, match="too short") as refusal:
        model.fit(X[:2])
    needed = int(re.search(r"at least (\d+)", str(refusal.value))[1])
    with pytest.raises(ValueError, match="too short"):
        model.fit(X[: needed - 1])
    run = getattr(model.fit(X[:needed]), "predict", None) or model.transform
    assert np.isfinite(run(X[:needed])).all()
