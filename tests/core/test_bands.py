"""Standard deviations match closed forms, and cover errors on fresh records."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone

from havok_sklearn import DelaySINDy
from havok_sklearn.exceptions import ForecastWarning

AR = [1, -1.6, 0.8]


def noise(n, seed=0):
    return np.random.default_rng(seed).standard_normal(n)


@pytest.fixture(scope="module", params=[DelaySINDy(2, 1)], ids=repr)
def model(request):
    return clone(request.param).fit(lfilter([1], AR, noise(20_000)))


def test_the_error_of_an_autoregression_grows_with_its_impulse_response(model):
    response = lfilter([1], AR, np.eye(1, 2000)[0])
    std = model.forecast(2000, return_std=True)[1]
    assert_allclose(std, np.sqrt(np.cumsum(response**2)), rtol=0.12)


def test_a_short_history_gives_a_wider_band(model):
    x = lfilter([1], AR, noise(100, 1))
    x[50] = np.nan
    std = model.predict(x, return_std=True)[1]
    # From one sample, the variance that the first autocorrelation leaves.
    variance = np.sum(lfilter([1], AR, np.eye(1, 200)[0]) ** 2)
    assert_allclose(std[[0, 51]], np.sqrt(variance * (1 - (1.6 / 1.8) ** 2)), rtol=0.25)
    assert_allclose(std[[49, 99]], 1, rtol=0.05)
    assert np.isnan(std[50])
    assert model.forecast(1, x[:1], return_std=True)[1] == pytest.approx(
        std[0], rel=0.3
    )


def test_a_pickle_holds_the_errors_and_not_the_record(model):
    stored = pickle.dumps(model)
    assert len(stored) < 30_000
    assert_array_equal(
        pickle.loads(stored).forecast(99, return_std=True),
        model.forecast(99, return_std=True),
    )


def test_the_error_of_a_random_walk_keeps_growing_past_the_measured_steps():
    model = DelaySINDy(1, 1, threshold=0.5, refine=False).fit(np.cumsum(noise(60_000)))
    std = model.forecast(2000, return_std=True)[1]
    assert_allclose(std[[0, 99, 1999]], np.sqrt([1, 100, 2000]), rtol=0.25)


def test_a_model_that_follows_noise_gets_the_band_of_its_real_error():
    ratios = []
    for seed in range(10):
        x, fresh = (lfilter([1], AR, noise(150, [seed, k])) for k in range(2))
        model = DelaySINDy(25, 1, threshold=0, refine=False).fit(x)
        own, real = (np.std((model.predict(z)[:-1] - z[1:])[24:]) for z in (x, fresh))
        ratios.append([own / real, model.predict(x, return_std=True)[1][-1] / real])
    residual, band = np.mean(ratios, axis=0)
    assert residual < 0.85
    assert band == pytest.approx(1, abs=0.1)


def test_predict_has_the_error_of_not_knowing_the_next_control():
    u = noise(2000)
    X = np.c_[lfilter([1], [1, -0.5], u) + 0.01 * noise(2000, 1), u]
    model = DelaySINDy(1, 1, controls=[1]).fit(X)
    assert model.forecast(1, return_std=True)[1] == pytest.approx(0.011, rel=0.1)
    assert model.predict(X, return_std=True)[1][-1] == pytest.approx(2**0.5, rel=0.1)


def test_a_record_too_short_to_hold_rows_out_warns():
    model = DelaySINDy(2, 1).fit(np.sin(np.arange(6)))
    with pytest.warns(ForecastWarning, match="too short to hold rows out"):
        model.forecast(2, return_std=True)
