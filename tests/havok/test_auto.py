"""HAVOKModel choosing its own window, rank, forcing, threshold and derivative."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

from havok_sklearn import HAVOKModel, SVDProjector
from havok_sklearn.datasets import (
    make_lorenz,
    make_three_mass_oscillator,
    make_two_mass_oscillator,
)
from havok_sklearn.exceptions import FitWarning, InputWarning
from havok_sklearn.metrics import nmae

LIGHT = {"n_samples": 1117, "dt": 0.05, "damping_ratio": 0.1, "omega": 1.35}


def noise(n, seed=0):
    return np.random.default_rng(seed).standard_normal(n)


def distances(found, wanted):
    return np.abs(np.subtract.outer(wanted, found)).min(axis=1)


@pytest.mark.parametrize("n_delays", [118, "auto"])
def test_the_papers_case_has_six_states_and_no_forcing(n_delays):
    data = make_two_mass_oscillator()
    model = HAVOKModel(n_delays, dt=data.dt).fit(data.data[:, 0])
    assert (model.rank_, model.n_forcing_) == (6, 0)
    assert distances(model.eigenvalues_, [*data.eigenvalues, 0.8j]).max() < 1e-4


def test_each_observable_mode_and_tone_adds_two_states():
    tones = make_two_mass_oscillator(4000, dt=0.01, omega=[8, 0.8, 0.4]).data[:, 0]
    outer, middle, _ = make_three_mass_oscillator(dt=0.01).data.T
    sizes = [
        len(HAVOKModel(dt=0.01).fit(x).eigenvalues_) for x in (tones, outer, middle)
    ]
    assert sizes == [10, 8, 6]


def test_a_cubic_spring_gives_a_forced_model_with_harmonics():
    x = make_two_mass_oscillator(dt=0.01, cubic_stiffness=3.0).data[:, 0]
    model = HAVOKModel(dt=0.01).fit(x)
    assert model.n_forcing_ == 1
    assert distances(model.eigenvalues_, [0.8j, 2.4j, 4j]).max() < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_oscillator_is_closed_and_accurate(seed):
    data = make_two_mass_oscillator(**LIGHT, noise=0.01, random_state=seed)
    model = HAVOKModel(dt=0.05).fit(data.data[:, 0])
    assert (model.rank_, model.n_forcing_) == (6, 0)
    assert distances(model.eigenvalues_, [*data.eigenvalues, 1.35j]).max() < 0.005


@pytest.mark.parametrize(("n_samples", "dt"), [(100_000, 0.001), (20_000, 0.01)])
def test_lorenz_is_forced_skew_and_tridiagonal(n_samples, dt):
    x = make_lorenz(n_samples, dt=dt).data[:, 0]
    model = HAVOKModel(dt=dt).fit(x)
    A, size = model.A_, np.linalg.norm(model.A_)
    assert model.n_forcing_ == 1
    assert np.linalg.norm(A + A.T) < 0.01 * size
    assert np.linalg.norm(np.triu(A, 2) + np.tril(A, -2)) < 0.02 * size
    assert nmae(x, model.simulate(x)) < 0.03


@pytest.mark.parametrize(
    "hertz", [[100], [12_800], [20_000], [100, 3000, 12_000, 20_000]]
)
def test_tones_are_right_at_any_frequency_below_nyquist(hertz):
    t = np.arange(2560) / 51_200
    x = sum(np.cos(2 * np.pi * f * t + 1) for f in hertz)
    found = HAVOKModel(dt=1 / 51_200).fit(x).eigenvalues_[::2].imag / (2 * np.pi)
    assert_allclose(found, hertz, rtol=1e-4)


def test_central_differences_warn_of_a_fast_tone_until_it_is_upsampled():
    x = np.sin(2 * np.pi * 12_000 / 51_200 * np.arange(2000))
    model = HAVOKModel(dt=1 / 51_200, derivative="central")
    with pytest.warns(FitWarning, match="derivative='auto', or upsample=10"):
        assert model.fit(x).derivative_error_ > 0.01
    model.set_params(upsample=10).fit(x)
    assert model.derivative_error_ < 0.01
    assert model.eigenvalues_[0].imag / (2 * np.pi) == pytest.approx(12_000, rel=1e-4)


@pytest.mark.parametrize("rule", ["gavish-donoho", "elbow", 0.9])
@pytest.mark.parametrize("n_delays", [60, 300])
def test_the_rules_give_the_rank_of_the_formed_matrix(rule, n_delays):
    t = np.arange(4000)
    x = np.sin(0.2 * t) + 0.5 * np.sin(0.9 * t) + 0.1 * noise(len(t))
    formed = SVDProjector(rule).fit(sliding_window_view(x, n_delays))
    assert HAVOKModel(n_delays, rule).fit(x).rank_ == formed.rank_


@pytest.mark.parametrize("ratio", [0.002, 0.02, 0.1])
def test_the_automatic_threshold_leaves_damping_alone(ratio):
    data = make_two_mass_oscillator(**LIGHT | {"damping_ratio": ratio})
    model = HAVOKModel(dt=0.05, threshold="auto").fit(data.data[:, 0])
    for true in data.eigenvalues:
        found = model.eigenvalues_[np.argmin(np.abs(model.eigenvalues_ - true))]
        assert found.real == pytest.approx(true.real, rel=0.05)


def test_coloured_noise_adds_no_modes():
    x = np.sin(0.3 * np.arange(1500)) + 0.05 * lfilter([1], [1, -0.8], noise(1500))
    assert_allclose(HAVOKModel().fit(x).eigenvalues_, [0.3j, -0.3j], atol=1e-3)


def test_a_randomly_driven_system_keeps_its_damping_when_unforced():
    x = lfilter([1], [1, -1.8, 0.95], noise(50_000))
    model = HAVOKModel(2, 2, n_forcing=0).fit(x)
    assert_allclose(np.exp(model.eigenvalues_), np.roots([1, -1.8, 0.95]), atol=0.005)


def test_a_record_that_ends_in_a_burst_does_not_blow_up_in_simulation():
    x = make_lorenz(12_000, dt=0.005).data[:, 0]
    model = HAVOKModel(20, 11, dt=0.005)
    end = 4000 + np.argmax(np.abs(model.fit(x).coordinates(x)[4000:, -2]))
    assert model.fit(x[:end]).eigenvalues_.real.max() * 0.005 * end > 40
    assert nmae(x[:end], model.simulate(x[:end])) < 0.1


def test_a_short_ring_down_in_a_long_record_is_predicted():
    t = np.arange(20_000)
    x = np.exp(-0.003 * t) * np.sin(0.16 * t) + 0.002 * noise(len(t))
    model = HAVOKModel().fit(x)
    assert_allclose(model.eigenvalues_, [-0.003 + 0.16j, -0.003 - 0.16j], atol=1e-5)
    assert model.score(x) > 0.95


def test_a_tone_far_below_the_noise_is_found():
    x = 0.1 * np.sin(0.45 * np.arange(20_000)) + noise(20_000)
    assert distances(HAVOKModel().fit(x).eigenvalues_, [0.45j]) < 1e-3


@pytest.mark.parametrize("n_samples", [1500, 2500])
def test_chaos_with_a_strong_tone_is_no_single_tone(n_samples):
    def roessler(t, s):
        return -s[1] - s[2], s[0] + 0.2 * s[1], 0.2 + s[2] * (s[0] - 5.7)

    t = 0.1 * np.arange(4000)
    x = solve_ivp(roessler, (0, 400), [1, 1, 0], t_eval=t, rtol=1e-9).y[0, 500:]
    model = HAVOKModel(dt=0.1).fit(x[:n_samples])
    assert model.n_forcing_ == 1
    assert model.rank_ < 15
    assert model.score(x[n_samples:]) > 0.995


def test_rows_before_the_impact_are_pointed_out():
    t = np.arange(1300)
    x = np.r_[np.zeros(200), np.exp(-0.004 * t) * np.sin(0.2 * t)] + 0.002 * noise(1500)
    with pytest.warns(InputWarning, match="still for about 20. rows"):
        HAVOKModel().fit(x)


def test_a_sweep_is_no_closed_system():
    x = make_two_mass_oscillator(dt=0.01, omega=0, sweep_rate=0.8).data[:, 0]
    assert HAVOKModel().fit(x).n_forcing_ == 1


def test_an_early_spike_invents_no_growth():
    t = np.arange(126)
    x = np.exp(-0.01 * t) * np.cos(1.4 * t) + 0.5 * (t == 10)
    with pytest.warns(FitWarning, match="such as a spike"):
        model = HAVOKModel().fit(x)
    assert model.eigenvalues_.real.max() == pytest.approx(-0.01)


def test_a_growing_record_keeps_its_growth():
    t = np.arange(600)
    x = np.exp(0.004 * t) * np.sin(0.3 * t) + 0.01 * noise(600)
    with pytest.warns(FitWarning, match="above the signal's own rank"):
        model = HAVOKModel(40, 8).fit(x)
    growing = model.eigenvalues_[model.eigenvalues_.real > 0]
    assert_allclose(growing, [0.004 + 0.3j, 0.004 - 0.3j], atol=1e-4)


def test_rounding_a_periodic_record_adds_no_harmonics():
    x = np.sin(2 * np.pi * np.arange(1000) / 20)
    for stored in x.astype(np.float32), x + 1e9:
        assert HAVOKModel().fit(stored).rank_ == 2


@pytest.mark.parametrize("settings", [{}, {"n_delays": 500, "rank": 2}])
def test_the_real_pendulum_swings_at_its_known_frequency(recording, settings):
    swing = pd.read_csv(recording("pendulum_single.csv"), index_col="time").iloc[
        -10_000:
    ]
    hertz = HAVOKModel(**settings).fit(swing).eigenvalues_.imag / (2 * np.pi)
    assert np.abs(hertz / 1.265 - 1).min() < 0.01


def test_a_given_rank_gets_a_window_that_holds_it():
    x = make_lorenz(50_000, dt=0.001).data[:, 0]
    assert HAVOKModel(rank=15).fit(x).rank_ == 15


@pytest.mark.parametrize("n_delays", [5, 40, 160])
def test_a_given_window_finds_the_modes_or_warns(n_delays):
    record = make_two_mass_oscillator(
        1200, dt=0.05, damping_ratio=0.02, noise=0.02, random_state=2
    )
    model = HAVOKModel(n_delays, dt=0.05)
    if n_delays == 160:
        model.fit(record.data[:, 0])
    else:
        with pytest.warns(FitWarning, match=f"n_delays={n_delays} misses or misplaces"):
            model.fit(record.data[:, 0])
    errors = distances(model.eigenvalues_, record.eigenvalues)
    assert (errors < 0.05 * np.abs(record.eigenvalues)).all() == (n_delays == 160)


def test_a_given_window_that_gaps_starve_warns():
    poles = np.array([-0.004 + 0.2j, -0.03 + 0.5j])
    x = np.exp(np.outer(np.arange(900), poles)).real.sum(axis=1) + 0.005 * noise(900)
    x[np.random.default_rng(1).random(900) < 0.05] = np.nan
    assert distances(HAVOKModel().fit(x).eigenvalues_, poles).max() < 1e-3
    with pytest.warns(FitWarning, match="misplaces a mode at 0.079"):
        starved = HAVOKModel(80).fit(x)
    assert distances(starved.eigenvalues_, poles).max() > 0.025
