"""HAVOKModel with measured inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from havok_sklearn import HAVOKModel
from havok_sklearn._numerics.havok.subspace import _observability
from havok_sklearn.datasets import make_two_mass_oscillator
from havok_sklearn.exceptions import FitWarning

DT, OMEGAS = 0.1, np.linspace(0.2, 3, 30)


def driven(seed, n_samples=1500):
    force = np.random.default_rng(seed).standard_normal(n_samples)
    plant = make_two_mass_oscillator(n_samples, dt=DT, damping_ratio=0.1, force=force)
    return np.c_[5 + plant.data[:, 0], 3 + 40 * force], plant


def response(A, B, C, D=0.0, omegas=OMEGAS):
    """Return the frequency response from the last input to the first output."""
    B = np.reshape(B, (len(A), -1))
    gains = [C @ np.linalg.solve(1j * w * np.eye(len(A)) - A, B) + D for w in omegas]
    return np.array(gains)[:, 0, -1]


def poles_error(model, plant):
    return np.abs(
        np.sort_complex(model.eigenvalues_) - np.sort_complex(plant.eigenvalues)
    )


@pytest.mark.parametrize("settings", [{}, {"n_delays": 12, "rank": 4}])
def test_a_holds_the_system_and_the_exports_its_frequency_response(settings):
    X, plant = driven(0)
    model = HAVOKModel(dt=DT, controls=[1], **settings).fit(X)
    assert poles_error(model, plant).max() < 1e-8
    assert model.B_.shape == (4, 2)
    true = response(plant.A, plant.B, plant.C) / 40
    exported = model.to_scipy()
    assert exported.dt is None
    assert_allclose(
        response(exported.A, exported.B, exported.C, exported.D), true, rtol=1e-6
    )
    assert_allclose(model.to_control()[:, -1:](1j * OMEGAS), true, rtol=1e-6)


def test_noise_on_the_output_leaves_the_eigenvalues():
    X, plant = driven(0, 6000)
    X[:, 0] += 0.01 * X[:, 0].std() * np.random.default_rng(1).standard_normal(len(X))
    model = HAVOKModel(dt=DT, controls=[1]).fit(X)
    assert poles_error(model, plant).max() < 1e-3


def test_a_smooth_force_costs_the_export_no_half_sample():
    _, plant = driven(0)
    omegas, t = np.linspace(0.1, 5, 50), DT * np.arange(1500)
    waves = np.exp(1j * (np.outer(t, omegas) + np.arange(50) ** 2))
    X = np.c_[
        waves @ response(plant.A, plant.B, plant.C, omegas=omegas), waves.sum(1)
    ].real
    out = HAVOKModel(20, 4, dt=DT, controls=[1]).fit(X).to_scipy()
    true = response(plant.A, plant.B, plant.C)
    assert_allclose(response(out.A, out.B, out.C, out.D), true, rtol=0.01)


def test_simulate_forecast_and_predict_answer_to_new_inputs():
    model = HAVOKModel(12, 4, dt=DT, controls=[1], horizon=9).fit(driven(0)[0])
    X, _ = driven(1)
    blind = X.copy()
    blind[12:, 0] = 0
    assert_allclose(model.simulate(blind), X[:, :1], atol=1e-8)
    assert_allclose(model.forecast(1400, X[:100], X[100:, 1]), X[100:, :1], atol=1e-8)
    assert_allclose(model.predict(X)[11:-9], X[20:, :1], atol=1e-8)


def test_a_direct_feedthrough_is_kept():
    u = np.random.default_rng(0).standard_normal(600)
    y = signal.lfilter([0.7, 0.2, -0.4], [1, -1.2, 0.8], u)
    model = HAVOKModel(6, 2, controls=[0]).fit(np.c_[u, y][:400])
    assert_allclose(model.forecast(200, controls=u[400:])[:, 0], y[400:], atol=1e-9)


def test_a_pure_delay_is_exported_in_discrete_time():
    u = np.random.default_rng(0).standard_normal(400)
    exported = (
        HAVOKModel(8, dt=DT, controls=[1]).fit(np.c_[np.roll(u, 3), u][3:]).to_scipy()
    )
    assert exported.dt == DT
    assert_allclose(
        signal.dimpulse(exported, n=6)[1][-1].ravel(), np.eye(6)[3], atol=1e-9
    )


def test_one_tone_gives_the_modes_and_a_warning_about_the_gains():
    plant = make_two_mass_oscillator(800, dt=DT, damping_ratio=0.1, omega=1.35)
    X = np.c_[plant.data[:, 0], plant.force]
    with pytest.warns(FitWarning, match="too few frequencies"):
        model = HAVOKModel(20, dt=DT, controls=[1]).fit(X)
    assert poles_error(model, plant).max() < 1e-6


def test_one_tone_cannot_tell_a_feedthrough_from_the_gains():
    u = np.sin(0.3 * np.arange(1000))
    y = signal.lfilter([1, -1.9, 0.9], [1, -1.95, 0.99], u)
    with pytest.warns(FitWarning, match="too few frequencies"):
        HAVOKModel(20, 2, controls=[1]).fit(np.c_[y, u])


def test_a_lag_would_skip_inputs():
    with pytest.raises(ValueError, match="lag=2 would skip"):
        HAVOKModel(lag=2, controls=[1]).fit(driven(0)[0])


def test_the_real_mirror_is_simulated_from_its_inputs(recording):
    data = np.load(recording("mirror.npz"))
    train, test = (
        list(np.dstack([data[f"y_{s}"], data[f"u_{s}"]])) for s in ("train", "test")
    )
    model = HAVOKModel(80, 40, controls=[3, 4, 5]).fit(train)
    errors = (np.array(model.simulate(test)) - data["y_test"])[:, 80:]
    assert (
        np.mean(np.sqrt(np.mean(errors**2, axis=1)) / data["y_test"].std(axis=1))
        < 0.055
    )


def test_a_nearly_linear_plant_keeps_its_own_order_against_the_ridge():
    force = 0.1 * np.random.default_rng(0).standard_normal(2000)
    settings = {"cubic_stiffness": 1.0, "noise": 0.001, "random_state": 0}
    plant = make_two_mass_oscillator(dt=0.2, damping_ratio=0.1, force=force, **settings)
    model = HAVOKModel(dt=0.2, controls=[2]).fit(np.c_[plant.data, force])
    assert poles_error(model, plant).max() < 0.01


def test_the_powers_of_a_model_with_nearly_parallel_modes_keep_their_digits():
    denominator = np.poly(np.linspace(0.5, 0.99, 8))
    companion = np.vstack([np.eye(7, 8, 1), -denominator[:0:-1]])
    impulse = signal.lfilter([1], denominator, np.eye(1, 600)[0])
    powers = _observability(companion, np.eye(8)[-1:], 600)
    assert_allclose(powers[:, 0, -1], impulse, rtol=1e-6)
