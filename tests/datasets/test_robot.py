import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from havok_sklearn.datasets import make_robot


def test_tip_follows_the_lissajous_curve():
    robot = make_robot(2500)
    q1, q2 = robot.clean[:, :2].T
    x, y = (0.3 * (f(q1) + f(q1 + q2)) for f in (np.cos, np.sin))
    assert_allclose(x, 0.35 + 0.12 * np.sin(0.8 * np.pi * robot.time), atol=0.02)
    assert_allclose(y, 0.10 + 0.12 * np.sin(1.2 * np.pi * robot.time + 0.5), atol=0.02)


def test_work_of_the_motors_becomes_kinetic_energy_and_heat():
    clean = make_robot(1000, dither=0.5, random_state=0).clean
    q, v, u = np.hsplit(clean, 3)
    both = v.sum(axis=1)
    tip = v[:, 0] ** 2 + both**2 + 2 * v[:, 0] * both * np.cos(q[:, 1])
    energy = 0.3**2 / 2 * (v[:, 0] ** 2 + tip)
    work = np.cumsum(np.sum(u[:-1] * np.diff(q, axis=0), axis=1))
    heat = np.cumsum(0.05 * np.sum(np.diff(q, axis=0) ** 2, axis=1) / 0.002)
    assert_allclose(energy[1:] - energy[0], work - heat, atol=1e-5)


def test_angles_are_quantised_and_velocities_differenced():
    robot = make_robot(300, encoder_bits=10)
    counts = robot.data[:, :2] * 2**10 / (2 * np.pi)
    assert_allclose(counts, counts.round(), atol=1e-9)
    assert np.abs(robot.data - robot.clean)[:, :2].max() <= np.pi / 2**10
    assert_allclose(robot.data[1:, 2:4], np.diff(robot.data[:, :2], axis=0) / robot.dt)
    exact = make_robot(300, encoder_bits=None)
    assert_array_equal(exact.data[:, :2], exact.clean[:, :2])


def test_dither_is_seeded():
    first, again, other = (
        make_robot(50, dither=0.1, random_state=seed).data for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize(
    ("name", "value"), [("n_samples", 0), ("encoder_bits", 2.5), ("dither", -1)]
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=f"{name}.*{value}"):
        make_robot(**{name: value})
