"""The compiled runs and their sensitivities, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from havok_sklearn._numerics.nonlinear.network import Network
from havok_sklearn._numerics.nonlinear.runs import cut_runs
from havok_sklearn._numerics.nonlinear.starts import laguerre_start

rng = np.random.default_rng(0)
# Three coordinates, two outputs, one control and four units.
NETWORK = Network(*(0.3 * rng.normal(size=s) for s in [(5, 4), (5, 9), (3, 2)]))
ROWS = rng.normal(size=(2, 12, 3))


def test_a_run_reads_the_known_rows_and_then_its_own():
    expected = ROWS[0, :, :2].copy()
    v = np.zeros(3)
    for t in range(12):
        z = np.r_[v, ROWS[0, t, 2], 1]
        a = z @ NETWORK.inner
        result = NETWORK.outer @ np.r_[z, a / np.sqrt(1 + a**2)]
        if t >= 5:
            expected[t] = result[:2]
        v = result[2:] + NETWORK.gain @ expected[t]
    assert_allclose(NETWORK.run(ROWS, 5)[0][0], expected)


@pytest.mark.parametrize("places", [np.arange(71), np.arange(38), np.arange(0, 71, 3)])
def test_the_sensitivities_are_the_finite_differences(places):
    def outputs(step):
        return NETWORK.shaped(NETWORK.flat() + step).run(ROWS, 5)[0][:, 5:]

    steps = 1e-6 * np.eye(71)[places]
    expected = np.stack([(outputs(h) - outputs(-h)) / 2e-6 for h in steps], axis=-1)
    assert_allclose(NETWORK.jacobian(ROWS, 5, places), expected, atol=1e-5)


def test_the_slopes_of_radial_units_are_the_finite_differences():
    def features(z):
        a = z @ NETWORK.inner + 0.7 * z[:3] @ z[:3]
        return np.r_[z, a / np.sqrt(1 + a**2)]

    radial, z = NETWORK._replace(curvature=0.7), np.r_[ROWS[0, 0], 0.4, 1]
    traced = radial.run(ROWS, 5, traced=True)[1][0, 7]
    assert_allclose(traced, features(traced[:5]))
    changes = [(features(z + h) - features(z - h)) / 2e-6 for h in 1e-6 * np.eye(5)]
    expected = radial.feedback() @ radial.outer @ np.transpose(changes)
    assert_allclose(radial.slopes(features(z)), expected, atol=1e-7)


def test_a_bound_holds_an_unstable_run():
    growing = Network(np.zeros((2, 0)), np.array([[1.0, 0], [2, 0]]), np.ones((1, 1)))
    outputs = growing.run(np.ones((1, 7, 1)), 1, 20.0)[0]
    assert_array_equal(outputs.ravel(), [1, 1, 3, 9, 20, 20, 20])


def test_no_run_counts_rows_of_another_segment():
    segments = [np.full((n, 1), float(n)) for n in (3, 30, 9)]
    rows, inside = cut_runs(segments, 4, 8, 1000)
    assert set(rows[:, 0, 0]) == {30, 9}
    assert ((rows[:, 4:] == rows[:, :1]) | ~inside).all()
    assert (rows[:, :4] == rows[:, :1]).all()


def test_the_laguerre_coordinates_are_orthonormal():
    network = laguerre_start(rng.normal(size=(50, 49, 1)), 6)
    responses = network.run(np.eye(200, 1)[np.newaxis], 200, traced=True)[1][0, :, :6]
    assert_allclose(responses.T @ responses, np.eye(6), atol=1e-12)
