import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from havok_sklearn import HAVOKModel, HAVOKModelCV, OnlineTimeDelayDMD, identify_modes
from havok_sklearn.metrics import free_run_scorer, mac, neg_nmae_scorer, nmae


def test_nmae_normalises_each_channel_by_its_largest_magnitude():
    truth = np.array([[1, 100], [-4, 50], [np.nan, np.nan]])
    assert nmae(truth, truth + np.array([1, 5])) == pytest.approx((1 / 4 + 5 / 100) / 2)


@pytest.mark.parametrize(
    ("truth", "estimate", "message"),
    [
        ([1, 2], [1, 2, 3], r"shape \(2, 1\).*shape \(3, 1\)"),
        ([1, 2], [1, np.nan], "NaN at row 1"),
        ([0, 0], [1, 2], "zero throughout"),
    ],
)
def test_nmae_refuses_what_it_cannot_judge(truth, estimate, message):
    with pytest.raises(ValueError, match=message):
        nmae(truth, estimate)


def test_the_scorer_works_with_and_without_y():
    x = np.sin(0.3 * np.arange(300))
    model = HAVOKModel(10, 2, horizon=3).fit(x)
    expected = -nmae(x[3:], model.predict(x)[:-3])
    assert neg_nmae_scorer(model, x) == pytest.approx(expected)
    assert neg_nmae_scorer(model, x[:-3], x[3:]) == pytest.approx(expected)

    X, y = x[:-1, None], x[1:]
    linear = LinearRegression().fit(X, y)
    assert neg_nmae_scorer(linear, X, y) == pytest.approx(-nmae(y, linear.predict(X)))
    with pytest.raises(ValueError, match="needs y"):
        neg_nmae_scorer(linear, X)


@pytest.fixture(scope="module")
def plant():
    """A finely sampled resonance with two inputs, the second of them first."""
    rng = np.random.default_rng(0)
    u = rng.standard_normal((1000, 2))
    x = lfilter([0, 1], [1, -1.96, 0.97], u @ [1.0, 0.3])
    return pd.DataFrame({"b": u[:, 1], "x": x, "a": u[:, 0]})


@pytest.mark.parametrize(
    "model",
    [
        HAVOKModel(10, 2, controls=["a", "b"]),
        HAVOKModelCV([10], [2], cv=2, controls=["a", "b"]),
        OnlineTimeDelayDMD(2, controls=[2, 0]),
        make_pipeline(StandardScaler(), OnlineTimeDelayDMD(2, controls=[2, 0])),
    ],
)
def test_an_exact_model_has_a_perfect_free_run(plant, model):
    model.fit(plant[:500])
    holed = plant[500:].copy()
    holed.iloc[[200, 202], 1] = np.nan
    for X in plant[500:], holed, [plant[500:700], plant[800:]]:
        assert free_run_scorer(model, X) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("n_rows", "n_known"), [(1000, 100), (300, 50), (40, 20)])
def test_the_free_run_starts_from_the_first_rows(plant, n_rows, n_known):
    X = plant.to_numpy()[:n_rows]
    model = OnlineTimeDelayDMD(1, controls=[2, 0]).fit(plant.to_numpy())
    run = model.forecast(n_rows - n_known, X[:n_known], X[n_known:, [2, 0]])
    assert free_run_scorer(model, X) == pytest.approx(r2_score(X[n_known:, 1], run))


def test_the_free_run_tells_apart_what_one_step_does_not(plant):
    search = GridSearchCV(
        OnlineTimeDelayDMD(controls=["a", "b"]),
        {"n_delays": [1, 2]},
        scoring={"run": free_run_scorer, "step": lambda model, X: model.score(X)},
        refit="run",
        cv=TimeSeriesSplit(2),
    ).fit(plant)
    assert search.cv_results_["mean_test_step"].min() > 0.95
    assert search.cv_results_["mean_test_run"][0] < 0.5
    assert free_run_scorer(search, plant) > 0.999


def test_a_free_run_that_diverges_scores_the_floor():
    model = OnlineTimeDelayDMD(alpha=0).fit(1.5 ** np.arange(20))
    assert free_run_scorer(model, np.sin(np.arange(5000))) == -1e12


def test_the_free_run_refuses_what_cannot_run():
    X = np.arange(5.0)[:, None]
    with pytest.raises(TypeError, match="needs a model that forecasts"):
        free_run_scorer(LinearRegression().fit(X, X), X)
    with pytest.raises(ValueError, match="no two complete rows"):
        free_run_scorer(OnlineTimeDelayDMD().fit(X), [1.0, np.nan, 2.0])


def test_mac_is_the_squared_cosine_between_shapes():
    angles = np.array([0.0, 0.4, 1.1])
    shapes = np.c_[np.cos(angles), np.sin(angles)]
    expected = np.cos(angles[:, None] - angles[:2]) ** 2
    assert_allclose(mac(1e200 * shapes, (2 - 1j) * shapes[:2]), expected)
    assert_allclose(mac(shapes, shapes[1]), expected[:, 1])
    assert mac([1, 1j], [1, -1j]) == pytest.approx(0)


def test_mac_matches_the_channels_of_modes_by_name():
    t = np.arange(300)[:, None]
    tones = np.exp(-0.01 * t) * np.cos(t * [0.3, 0.8])
    frame = pd.DataFrame(tones @ [[1, 2], [2, -1]], columns=["a", "b"])
    both = identify_modes(frame), identify_modes(frame[["b", "a"]])
    assert_allclose(mac(*both), np.eye(2), atol=1e-6)


@pytest.mark.parametrize(
    ("b", "message"),
    [
        ([1, 2, 3], "2 channel.*have 3"),
        ([[1, 2], [0, 0]], "Shape 1 of b is zero"),
        ([1, np.nan], "not finite"),
        (1.0, "one in each row"),
    ],
)
def test_mac_refuses_what_is_no_shape(b, message):
    with pytest.raises(ValueError, match=message):
        mac([1, 2], b)
