"""NonlinearHAVOK on systems whose equations are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from havok_sklearn import ForecastPipeline, NonlinearHAVOK
from havok_sklearn.datasets import make_lorenz
from havok_sklearn.exceptions import ForecastWarning


def plant(u):
    """A resonance with poles of radius √0.7, behind an actuator that saturates."""
    return 5 + lfilter([0, 0.2, 0.1], [1, -1.5, 0.7], np.tanh(u))


def record(n_rows, seed):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-3, 3, n_rows)
    return np.c_[plant(u) + 0.005 * rng.standard_normal(n_rows), u]


X, NEW = record(500, 0), record(200, 1)


def given(n_units=4, **settings):
    return NonlinearHAVOK(16, 2, n_units, controls=[1], feedthrough=False, **settings)


def error(model):
    return np.std((model.simulate(NEW)[:, 0] - plant(NEW[:, 1]))[50:]) / NEW[:, 0].std()


@pytest.fixture(scope="module")
def model():
    return given().fit(X)


def test_the_search_finds_a_saturation_and_its_choice_gives_the_same_model():
    found = NonlinearHAVOK(16, controls=[1]).fit(X)
    assert found.n_units_ > 0
    assert 0 in found.selection_["param_n_units"]
    assert error(found) < 0.02
    again = clone(found).set_params(**found.chosen_params_).fit(X)
    assert not len(again.selection_["error"])
    assert_array_equal(again.simulate(NEW), found.simulate(NEW))


def test_the_units_do_what_the_linear_model_cannot(model):
    assert error(model) < 0.02
    assert error(given(0).fit(X)) > 0.2


def test_a_single_step_gets_no_units():
    u = np.repeat([0.0, 2.0], 60)
    x = plant(u) + 0.01 * np.random.default_rng(0).standard_normal(120)
    found = NonlinearHAVOK(8, 2, controls=[1]).fit(np.c_[x, u])
    assert not found.selection_["param_n_units"].any()


def test_gaps_and_recordings_are_never_spanned():
    gapped = record(300, 2)
    gapped[150] = np.nan
    fitted = given().fit([X[:200], gapped, X[300:305]])
    assert error(fitted) < 0.03
    assert_array_equal(np.isnan(fitted.forcing(gapped)[:, 0]), np.arange(300) == 150)


def test_only_the_seed_changes_the_result(model):
    assert_array_equal(given(n_jobs=2).fit(X).simulate(NEW), model.simulate(NEW))
    assert (given(random_state=1).fit(X).simulate(NEW) != model.simulate(NEW)).any()


def test_the_modes_at_rest_are_the_plants(model):
    pole = np.roots([1, -1.5, 0.7])[0]
    assert_allclose(model.modes().eigenvalue, [np.log(pole)], rtol=0.03)


def test_without_feedthrough_a_row_does_not_see_its_controls(model):
    assert model.forecast(1, controls=[-2.0]) == model.forecast(1, controls=[2.0])


def test_the_linear_model_is_the_tangent_at_the_newest_state(model):
    system, u = model.linear_model(NEW), NEW[-1, 1:]

    def second_row(control):
        state = system.A @ system.state + system.B @ control + system.state_offset
        return system.C @ state + system.output_offset

    def forecast(control):
        return model.forecast(2, NEW, [control, u])

    assert_allclose(system.C @ system.state + system.output_offset, forecast(u)[0])
    assert_allclose(second_row(u), forecast(u)[1], atol=0.01)
    slope = (forecast(u + 1e-5) - forecast(u - 1e-5))[1] / 2e-5
    assert_allclose(second_row(u + 1) - second_row(u), slope, atol=0.005)


@pytest.mark.parametrize(
    "linear",
    [
        NonlinearHAVOK(16, 2, 0, controls=[1], feedthrough=True),
        NonlinearHAVOK(3, controls=[1], baseline="ridge", feedthrough=True),
    ],
)
def test_without_units_the_prediction_matrices_are_exact(linear):
    linear.fit(X)
    plan = np.array([1.0, -2.0, 0.5, 3.0])
    free, gain = linear.prediction_matrices(4, NEW[-1, :1], NEW[:-1])
    history = np.vstack([NEW[:-1], [NEW[-1, 0], plan[0]]])
    expected = linear.forecast(4, history, plan[[1, 2, 3, 3]])
    assert_allclose(free + gain @ plan, expected.ravel())
    assert not linear.forcing(NEW).any()


def test_a_run_beyond_the_fitted_range_warns_and_stays_bounded(model):
    with pytest.warns(ForecastWarning, match="leaves the fitted range"):
        run = model.forecast(20_000, controls=np.full(20_000, 30.0))
    assert np.abs(run).max() < 100


def test_a_limit_cycle_keeps_its_amplitude_and_period():
    x, v, positions = 2.0, 0.0, []
    for _ in range(1400):
        for _ in range(25):  # Van der Pol
            v += 0.01 * ((1 - x * x) * v - x)
            x += 0.01 * v
        positions.append(x)
    noisy = positions[:400] + 0.01 * np.random.default_rng(0).standard_normal(400)
    run = NonlinearHAVOK(16, 4, 8).fit(noisy).forecast(1000)
    assert_allclose(run[-200:].max(), max(positions[-200:]), rtol=0.02)
    assert np.abs(run - positions[400:])[:200].max() < 0.2


def test_radial_units_forecast_chaos_and_stay_on_its_attractor():
    x = make_lorenz(1900, dt=0.05).data[:, 0]
    model = NonlinearHAVOK(24, 10, 300).fit(x[:1500])
    misses = [model.forecast(20, x[:k]) - x[k : k + 20] for k in range(1500, 1880, 20)]
    assert np.median(np.abs(misses).max(axis=1)) < 0.05 * x.std()
    assert_allclose(model.forecast(3000).std(), x.std(), rtol=0.1)


def test_bands_and_pickles(model):
    twin = pickle.loads(pickle.dumps(model))
    mean, std = twin.forecast(150, NEW[:50], NEW[50:, 1], return_std=True)
    assert_array_equal(mean, model.forecast(150, NEW[:50], NEW[50:, 1]))
    assert 0.5 < np.sqrt(np.mean(((mean - NEW[50:, :1]) / std) ** 2)) < 1.5


def test_a_grid_search_over_a_pipeline_prefers_the_units():
    steps = [("scale", StandardScaler()), ("model", given(horizon=5))]
    search = GridSearchCV(
        ForecastPipeline(steps), {"model__n_units": [0, 4]}, cv=TimeSeriesSplit(2)
    )
    assert search.fit(X).best_params_ == {"model__n_units": 4}
    assert error(search.best_estimator_) < 0.02


def test_frames_keep_their_names():
    frame = pd.DataFrame(X, columns=["x", "u"])
    fitted = given(0).set_params(controls=["u"]).fit(frame)
    assert list(fitted.forcing(frame)) == ["v1", "v2"]
    assert list(fitted.forecast(2)) == ["x"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rank": 9}, "rank=9 is too high"),
        ({"n_units": -1}, "n_units"),
        ({"n_units": 65}, "n_units.*64"),
    ],
)
def test_bad_sizes_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        given().set_params(**settings).fit(X)


# The checks fit tables of independent rows, in which there are no dynamics to find.
@pytest.mark.filterwarnings("ignore::havok_sklearn.exceptions.HavokWarning")
@estimator_checks.parametrize_with_checks(
    [NonlinearHAVOK(2, 1, 1)],
    expected_failed_checks=lambda _: {
        "check_methods_sample_order_invariance": "a row depends on earlier rows",
        "check_methods_subset_invariance": "a row depends on earlier rows",
        "check_fit1d": "a 1-D X is one channel",
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)
