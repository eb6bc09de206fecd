import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from havok_sklearn.datasets import make_friction_oscillator


@pytest.mark.parametrize(("excitation", "stable"), [(0.95, True), (1.05, False)])
def test_sliding_loses_stability_at_one(excitation, stable):
    brake = make_friction_oscillator(2, self_excitation=excitation)
    assert (brake.eigenvalues.real.max() < 0) == stable


@pytest.mark.parametrize("start", [0.01, 3.0])
def test_squeal_settles_on_the_limit_cycle_of_harmonic_balance(start):
    x = make_friction_oscillator(initial_state=(start, 0, 0, 0)).data[-1024:, 0]
    frequencies, power = signal.periodogram(x, 51_200)
    assert frequencies[power.argmax()] == pytest.approx(2000, abs=50)
    assert np.sqrt(2) * x.std() == pytest.approx(np.sqrt(4 / 3), rel=0.02)


def test_small_motion_follows_the_linearised_system():
    brake = make_friction_oscillator(
        500, self_excitation=0.5, roughness=1e-8, initial_state=[0] * 4, random_state=0
    )
    plant = (brake.A, brake.B, brake.C, np.zeros((2, 1)))
    expected = signal.lsim(plant, brake.force, brake.time, interp=False)[1]
    assert_allclose(brake.data, expected, atol=1e-6 * expected.std())
