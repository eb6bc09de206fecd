import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from havok_sklearn.datasets import make_lorenz


def test_follows_the_lorenz_equations():
    def rates(_, state):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    lorenz = make_lorenz(60, dt=0.05, initial_state=(1, 2, 3), burn_in=0)
    expected = solve_ivp(
        rates, (0, 3), [1, 2, 3], "DOP853", lorenz.time, rtol=1e-13, atol=1e-13
    )
    assert_allclose(lorenz.data, expected.y.T, atol=1e-8)


def test_starts_on_the_attractor_and_visits_both_lobes():
    x, _, z = make_lorenz(initial_state=(300, 0, -200)).data.T
    assert 0 < z.min() < z.max() < 50
    assert -20 < x.min() < -15 < 15 < x.max() < 20


def test_is_smooth_to_rounding_error():
    hankel = sliding_window_view(make_lorenz(20_000, dt=0.001).data[:, 0], 100)
    values = np.linalg.svd(hankel, compute_uv=False)
    assert values[14] / values[0] > 1e-14
    assert values[25] / values[0] < 1e-15


def test_longer_record_starts_with_the_shorter():
    assert_array_equal(make_lorenz(9000).data[:5000], make_lorenz(5000).data)
