"""The interface to a controller, which must agree with `forecast`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from havok_sklearn import HAVOKModel, OnlineTimeDelayDMD

STATES, CONTROLS = [1, 2], [3, 0]
MODELS = {
    "feedthrough": lambda: OnlineTimeDelayDMD(
        2, controls=CONTROLS, dt=0.1, feedthrough=True
    ),
    "online": lambda: OnlineTimeDelayDMD(3, window=300, controls=CONTROLS, dt=0.1),
    "havok": lambda: HAVOKModel(8, 2, controls=CONTROLS, dt=0.1),
}


def plant(n_rows=600):
    """Return two noisy states between two controls, in mixed units, with offsets."""
    rng = np.random.default_rng(0)
    A = np.array([[0.8, 0.4], [-0.4, 0.8]])
    B = np.array([[1.0, 0.2], [0.0, -0.7]])
    u = rng.normal(size=(n_rows, 2))
    x = np.zeros((n_rows, 2))
    for t in range(n_rows - 1):
        x[t + 1] = A @ x[t] + B @ u[t]
    x += 0.01 * rng.normal(size=x.shape)
    rows = np.c_[u[:, 1], x, u[:, 0]] * [1e6, 1, 2, 1e-3] + [0, 5, -3, 1e-2]
    return pd.DataFrame(rows, columns=["valve", "tip.x", "tip.y", "motor"])


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]().fit(plant()[:500])


@pytest.mark.parametrize("stop", [500, 550])
def test_stepping_the_linear_model_gives_the_forecast(model, stop):
    X = None if stop == 500 else plant()[:stop]
    plan = plant().to_numpy()[stop : stop + 20, CONTROLS]
    system = pickle.loads(pickle.dumps(model.linear_model(X)))
    x, rows = system.state, []
    for u in plan:
        rows.append(system.C @ x + system.D @ u + system.output_offset)
        x = system.A @ x + system.B @ u + system.state_offset
    assert_allclose(rows, model.forecast(20, X, plan), atol=1e-9)


@pytest.mark.parametrize("stop", [500, 550])
@pytest.mark.parametrize("n_steps", [1, 12])
def test_prediction_matrices_give_the_forecast(model, stop, n_steps):
    frame, before = plant(), pickle.dumps(model)
    plan = frame.to_numpy()[stop : stop + n_steps, CONTROLS]
    X = None if stop == 500 else frame[:stop]
    free, gain = model.prediction_matrices(n_steps, frame.to_numpy()[stop, STATES], X)
    assert pickle.dumps(model) == before
    expected = model.forecast(n_steps, frame[: stop + 1], np.r_[plan[1:], plan[-1:]])
    assert_allclose(free + gain @ plan.ravel(), np.ravel(expected), atol=1e-9)


def test_a_named_state_is_matched_by_name(model):
    row = plant().iloc[500]
    expected = model.prediction_matrices(3, row.to_numpy()[STATES])[0]
    assert_array_equal(model.prediction_matrices(3, row[::-1])[0], expected)


@pytest.mark.parametrize(
    ("n_steps", "state", "message"),
    [
        (3, [1.0, 2.0, 3.0, 4.0], "without the controls, got shape"),
        (3, [1.0, np.nan], "must be finite"),
        (3, pd.Series({"a": 1.0, "b": 2.0}), "needs the names"),
        (0, [1.0, 2.0], "n_steps"),
        (10**6, [1.0, 2.0], "n_steps=1000000"),
    ],
)
def test_bad_arguments_are_refused(model, n_steps, state, message):
    with pytest.raises(ValueError, match=message):
        model.prediction_matrices(n_steps, state)


def test_exports_name_their_signals_and_have_the_plants_poles(model):
    system = model.linear_model()
    assert system.input_names == ["motor", "valve"]
    assert system.output_names == ["tip.x", "tip.y"]
    assert system.to_scipy().dt == 0.1
    exported = system.to_control()
    assert exported.input_labels == ["motor", "valve"]
    assert exported.output_labels == ["tip_x", "tip_y"]
    assert np.abs(exported.poles() - (0.8 + 0.4j)).min() < 0.01
    assert model.to_control().input_labels[-2:] == ["motor", "valve"]


def test_without_controls_the_exported_input_adds_the_offsets():
    system = OnlineTimeDelayDMD().fit(3 + 0.5 ** np.arange(20)).linear_model()
    assert system.B.shape == (1, 0)
    assert system.to_control().input_labels == ["constant"]
    assert_allclose(system.to_control().dcgain(), 3)
