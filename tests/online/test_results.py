"""Modes, standard deviations, short histories, and what y means."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from havok_sklearn import OnlineTimeDelayDMD
from havok_sklearn.exceptions import ForecastWarning, InputWarning

T = np.arange(1000)
NOISE = np.random.default_rng(0).normal(size=(3, 1500))


@pytest.mark.parametrize("settings", [{}, {"window": 500}, {"forgetting": 0.998}])
def test_modes_have_the_tones_frequencies_shapes_and_sizes(settings):
    tones = np.cos(2 * np.pi * np.outer(T / 100, [3, 11]))
    X = 5 + tones @ [[2, 1], [-0.1, 0.4]] + 1e-3 * NOISE[:2, :1000].T
    frame = pd.DataFrame(X, T / 100, ["a", "b"])
    modes = OnlineTimeDelayDMD(8, **settings).fit(frame).modes()
    strong = modes.amplitude > 0.05
    assert_allclose(modes.frequency[strong], [3, 11], rtol=1e-4)
    assert_allclose(modes.shape[strong], [[1, 0.5], [-0.25, 1]], atol=1e-3)
    assert_allclose(modes.amplitude[strong], [2, 0.4], rtol=0.01)


@pytest.mark.parametrize("window", [None, 1000])
def test_the_standard_deviation_is_that_of_an_autoregression(window):
    x = lfilter([0, 1], [1, -0.8], NOISE[0] + 0.5 * NOISE[1])
    frame = pd.DataFrame({"x": x, "u": NOISE[0]})
    model = OnlineTimeDelayDMD(2, window=window, controls="u", horizon=3).fit(frame)
    expected = 0.5 * np.sqrt(np.cumsum(0.64 ** np.arange(30)))
    mean, std = model.forecast(30, controls=np.zeros(30), return_std=True)
    assert std.index.equals(mean.index)
    assert_allclose(std["x"], expected, rtol=0.12)
    assert_allclose(model.predict(frame, return_std=True)[1][2:], expected[2], rtol=0.1)


def test_the_standard_deviation_of_y_follows_the_stream():
    X = NOISE[:2].T
    y = X @ [1, 2] + np.where(np.arange(1500) < 700, 1, 0.1) * NOISE[2]
    model = OnlineTimeDelayDMD(window=300).fit(X[:700], y[:700])
    assert_allclose(model.predict(X, return_std=True)[1], 1, rtol=0.15)
    model.partial_fit(X[700:], y[700:])
    assert_allclose(model.predict(X, return_std=True)[1], 0.1, rtol=0.15)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.forecast(12),
        lambda model: model.prediction_matrices(12, 0.0),
        lambda model: model.linear_model(),
    ],
)
def test_a_history_that_a_gap_cuts_short_is_reported(call):
    y = np.sin(np.pi * T / 24) + 0.5 * np.sin(np.pi * T / 6)
    y[-2] = np.nan
    with pytest.warns(ForecastWarning, match=r"short history: . row.*n_delays=24"):
        call(OnlineTimeDelayDMD(24).fit(y))


def test_a_short_history_that_suffices_gives_the_continuation():
    y = np.sin(np.pi * T / 24) + 0.5 * np.sin(np.pi * T / 6)
    model = OnlineTimeDelayDMD(24).fit(y)
    assert_allclose(model.forecast(12, y[:6]), y[6:18], atol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_an_offset_does_not_make_y_the_next_state(offset):
    a = lfilter([1], [1, -0.9], NOISE[0])
    model = OnlineTimeDelayDMD().fit(a[:-5] + offset, a[5:] + offset)
    assert_allclose(model.A_, np.polyfit(a[:-6], a[1:-5], 1)[0])


def test_snapshots_whose_y_is_in_other_units_are_reported():
    with pytest.warns(InputWarning, match="take y as the state after each row"):
        model = OnlineTimeDelayDMD().fit(NOISE[0], 1000 * NOISE[0] + 5)
    assert_allclose(model.coef_, 1000)
