"""What a controller needs: a prior, feedthrough, and word of what isn't identified."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from havok_sklearn import OnlineTimeDelayDMD
from havok_sklearn.exceptions import FitWarning, ForecastWarning


def accelerometer(n=1500, noise=0.0, seed=0):
    """Return y and u of a resonance whose sensor feels the force at once."""
    u, e = np.random.default_rng(seed).normal(size=(2, n))
    return np.c_[lfilter([2, -4, 2], [1, -1.7, 0.95], u) + noise * e, u]


def regulated(dither, n=600, noise=0.1):
    """Return y and u of x' = 0.9 x + u, with u = dither − 0.5 y from a noisy y."""
    d, e = np.random.default_rng(0).normal(size=(2, n))
    y = lfilter([0, 1], [1, -0.4], dither * d - 0.5 * noise * e) + noise * e
    return np.c_[y, dither * d - 0.5 * y]


@pytest.mark.parametrize("window", [None, 40])
@pytest.mark.parametrize("forgetting", [1, 0.95])
def test_the_prior_is_the_pairs_of_fit_with_their_own_intercept(window, forgetting):
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[60:] += [3, -2]
    model = OnlineTimeDelayDMD(
        2, window=window, forgetting=forgetting, controls=[1], alpha=0, prior_weight=0.3
    )
    model.fit(X[:60]).partial_fit(X[60:])
    pairs = sliding_window_view(X, (3, 2)).reshape(-1, 6)[:, :5]
    recent, first = pairs[-(window or 200) :], pairs[:58]
    roots = forgetting ** (np.arange(len(recent))[::-1, None] / 2)
    rows = np.vstack(
        [
            roots * np.c_[np.ones(len(recent)), np.zeros(len(recent)), recent],
            0.3**0.5 * np.c_[np.zeros(58), np.ones(58), first],
        ]
    )
    expected = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
    assert_allclose(model.coef_[0], expected[2:], atol=1e-12)
    assert_allclose(model.intercept_, expected[0])


def test_a_prior_needs_fit():
    with pytest.warns(FitWarning, match="prior_weight=0.1 has no effect"):
        OnlineTimeDelayDMD(prior_weight=0.1).update(1.0)


@pytest.mark.parametrize("n_delays", [2, 25])
def test_feedthrough_gives_an_accelerometers_response(n_delays):
    X = accelerometer()
    model = OnlineTimeDelayDMD(n_delays, controls=[1], feedthrough=True).fit(X[:1000])
    assert_allclose(model.D_, [[2]])
    assert_allclose(model.forecast(50, controls=X[1000:1050, 1]), X[1000:1050, :1])
    assert_allclose(model.predict(X)[30:-1], X[31:, :1])
    z = np.exp(0.4j)
    for system in model.to_control(), model.linear_model().to_control():
        assert_allclose(system(z), 2 * (z - 1) ** 2 / (z**2 - 1.7 * z + 0.95))


@pytest.mark.parametrize("feedthrough", [False, True])
@pytest.mark.parametrize("n_before", [0, 1, 3, 9])
def test_prediction_matrices_give_the_forecast_after_a_gap(feedthrough, n_before):
    X = np.random.default_rng(0).normal(size=(400, 4)).cumsum(axis=0)
    X[-n_before - 1] = np.nan
    model = OnlineTimeDelayDMD(4, controls=[0, 2], feedthrough=feedthrough).fit(X)
    plan = np.random.default_rng(1).normal(size=(7, 2))
    free, gain = model.prediction_matrices(7, [1.0, 2.0])
    model_history = np.vstack([X, [plan[0, 0], 1, plan[0, 1], 2]])
    expected = model.forecast(7, model_history, np.r_[plan[1:], plan[-1:]])
    assert_allclose(free + gain @ plan.ravel(), expected.ravel())


@pytest.mark.parametrize("alpha", ["auto", 0])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_feedback_without_dither_is_reported_once(alpha, noise):
    X = regulated(0, noise=0.1) if noise else np.outer(0.99 ** np.arange(600), [2, -1])
    frame = pd.DataFrame(X, columns=["y", "valve"])
    model = OnlineTimeDelayDMD(controls="valve", alpha=alpha).fit(frame)
    assert not model.controls_identified_[0]
    model.forecast(3)
    with pytest.warns(ForecastWarning, match=r"not identify.*\['valve'\]"):
        model.prediction_matrices(3, 0.0)
    model.prediction_matrices(3, 0.0)
    model.linear_model()


@pytest.mark.parametrize("feedthrough", [False, True])
def test_only_the_control_that_stands_still_is_unidentified(feedthrough):
    X = np.c_[regulated(1), np.full(600, 0.3)]
    model = OnlineTimeDelayDMD(2, controls=[1, 2], feedthrough=feedthrough).fit(X)
    assert_array_equal(model.controls_identified_, [True, False])


def test_a_prior_keeps_the_plant_that_feedback_hides():
    settings = {"n_delays": 1, "window": 200, "controls": [1]}
    held = OnlineTimeDelayDMD(prior_weight=0.1, **settings).fit(regulated(3))
    lost = OnlineTimeDelayDMD(**settings).fit(regulated(3))
    for model in held, lost:
        model.update([np.nan, np.nan]).partial_fit(regulated(0))
    assert_allclose(held.linear_model().B, 1, atol=0.02)
    assert abs(lost.B_.item() - 1) > 0.3
    assert held.controls_identified_[0]
    assert not lost.controls_identified_[0]
