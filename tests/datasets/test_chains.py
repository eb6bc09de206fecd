import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from scipy.integrate import solve_ivp

from havok_sklearn.datasets import make_three_mass_oscillator, make_two_mass_oscillator


def hankel_spectrum(x, n_delays):
    values = np.linalg.svd(sliding_window_view(x, n_delays), compute_uv=False)
    return values / values[0]


def test_defaults_are_the_published_case():
    chain = make_two_mass_oscillator()
    assert chain.data.shape == (39_270, 2)
    assert_allclose(chain.eigenvalues[1::2], [-0.656 + 1j, -1.968 + 0.647j], atol=5e-4)
    assert_allclose(chain.forcing_eigenvalues, [-0.8j, 0.8j])


def test_sixth_singular_value_stands_far_above_rounding():
    spectrum = hankel_spectrum(make_two_mass_oscillator().data[:, 0], 118)
    assert spectrum[5] > 1e-12
    assert spectrum[6] < 1e-14


def test_tones_give_steady_state_plus_free_decay():
    omega, start = np.array([8, 0.8, 0.4]), np.array([10, 10, 0, 0])
    chain = make_two_mass_oscillator(
        2000, dt=0.02, omega=omega, force_amplitude=3, initial_state=start
    )
    responses = [
        np.linalg.solve(1j * w * np.eye(4) - chain.A, 3 * chain.B) for w in omega
    ]
    steady = (np.hstack(responses) @ np.exp(1j * np.outer(omega, chain.time))).real
    values, vectors = np.linalg.eig(chain.A)
    weights = np.linalg.solve(vectors, start - steady[:, 0])
    states = steady + (vectors * weights @ np.exp(np.outer(values, chain.time))).real
    assert_allclose(np.hstack([chain.data, chain.velocity]), states.T, atol=1e-12)
    assert_allclose(
        chain.force, 3 * np.cos(np.outer(omega, chain.time)).sum(0), atol=1e-11
    )


def test_undamped_resonance_grows_linearly():
    chain = make_two_mass_oscillator(500, dt=0.1, damping_ratio=0, omega=1)
    assert_allclose(
        chain.data.sum(axis=1), chain.time * np.sin(chain.time) / 2, atol=1e-11
    )


def test_sampled_force_is_held_between_rows():
    force = np.random.default_rng(0).standard_normal(700)
    chain = make_two_mass_oscillator(dt=0.1, damping_ratio=0.1, force=force)
    plant = (chain.A, chain.B, chain.C, np.zeros((2, 1)))
    expected = signal.lsim(plant, force, chain.time, interp=False)[1]
    assert_allclose(chain.data, expected, atol=1e-12)
    assert_array_equal(chain.force, force)
    assert chain.forcing_eigenvalues.size == 0


@pytest.mark.parametrize(
    ("cubic", "end", "sweep"), [(0, "first", 0.8), (20, "first", 0), (2, "last", 0.1)]
)
def test_cubic_spring_and_sweep_follow_their_equations(cubic, end, sweep):
    start = [3, 1, 0, 0]
    chain = make_two_mass_oscillator(
        40,
        dt=0.25,
        cubic_stiffness=cubic,
        cubic_end=end,
        sweep_rate=sweep,
        initial_state=start,
    )
    mass = ["first", "last"].index(end)

    def rates(t, z):
        dz = chain.A @ z + chain.B[:, 0] * np.cos(0.8 * t + sweep * t**2 / 2)
        dz[2 + mass] -= cubic * chain.stiffness * z[mass] ** 3
        return dz

    expected = solve_ivp(
        rates, (0, 10), start, "DOP853", chain.time, rtol=1e-12, atol=1e-12
    )
    assert_allclose(chain.data, expected.y[:2].T, atol=1e-9)


@pytest.mark.parametrize(("mass", "rank"), [(0, 8), (1, 6), (2, 8)])
def test_middle_mass_misses_the_second_mode(mass, rank):
    chain = make_three_mass_oscillator(dt=0.05)
    assert chain.eigenvalues[1].imag == pytest.approx(1)
    assert np.sum(hankel_spectrum(chain.data[:, mass], 100) > 1e-12) == rank


def test_noise_is_seeded_and_a_share_of_each_spread():
    first, again = (make_two_mass_oscillator(noise=0.05, random_state=1) for _ in "12")
    assert_array_equal(first.data, again.data)
    share = (first.data - first.clean).std(axis=0) / first.clean.std(axis=0)
    assert_allclose(share, 0.05, rtol=0.02)


@pytest.mark.parametrize("make", [make_two_mass_oscillator, make_three_mass_oscillator])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_samples": 0}, "n_samples.*0"),
        ({"dt": -1.0}, "dt.*-1"),
        ({"noise": np.nan}, "noise.*nan"),
        ({"stiffness": 0}, "stiffness.*0"),
        ({"damping_ratio": 3}, "damping_ratio=3.*Give stiffness"),
        ({"initial_state": [1, 2]}, r"initial_state.*\(2,\)"),
        ({"omega": "fast"}, "omega.*fast"),
        ({"n_samples": 5, "force": [1, 2]}, "force must be of length 5"),
        ({"force": [1, np.inf]}, "force.*inf"),
        ({"cubic_end": "left"}, "cubic_end.*left"),
        ({"cubic_stiffness": 1, "force_amplitude": 1e200}, "too fast"),
    ],
)
def test_bad_settings_are_named(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)
