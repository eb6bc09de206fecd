import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, expm

from havok_sklearn import Modes
from havok_sklearn._core.modes import modes_of_model

RELEASED = (Path(__file__).parents[1] / "stored" / "modes_format_1.pickle").read_bytes()


def two_tones():
    """Return the modes of tones of amplitude 3 and 0.1, in mixed coordinates."""
    turn = np.array([[0, 1], [-1, 0]])
    A = expm(0.1 * block_diag(5 * turn, 2 * turn, -1))
    C = np.array([[1, 0, 1, 0, 1], [0, 0.5, -2, 0, 0]])
    moments = np.diag([9 / 2, 9 / 2, 0.01 / 2, 0.01 / 2, 1])
    mix = np.random.default_rng(0).normal(size=(5, 5))
    back = np.linalg.inv(mix)
    return modes_of_model(mix @ A @ back, C @ back, mix @ moments @ mix.T, dt=0.1)


def test_a_model_gives_the_sizes_and_shapes_of_its_tones():
    modes = two_tones()
    assert_allclose(modes.eigenvalue, [2j, 5j], atol=1e-10)
    assert_allclose(modes.amplitude, [0.2, 3])
    assert_allclose(modes.shape, [[-0.5, 1], [1, 0.5j]], atol=1e-10)
    assert repr(modes).startswith("Modes: 2 modes\n")
    with pytest.raises(ValueError, match="those of a model"):
        modes.reconstruct()


def test_delays_are_no_modes():
    modes = modes_of_model(np.eye(4, k=1), np.eye(1, 4), np.eye(4), dt=1)
    assert modes.shape.shape == (0, 1)


def test_the_table_survives_a_csv_file():
    modes = two_tones()
    table = pd.read_csv(io.StringIO(modes.to_frame().to_csv()))
    shape = table["magnitude_1"] * np.exp(1j * table["angle_1"])
    assert_allclose(shape, modes.shape[:, 1])


def test_released_modes_load_and_can_be_stored_again():
    modes = pickle.loads(pickle.dumps(pickle.loads(RELEASED)))
    assert_allclose(modes.eigenvalue, [-0.1 + 2j])
    assert_allclose(modes.to_frame()["shape_b"], [-0.5], atol=1e-9)
    assert (modes.excitation, modes.controls) == ("free", [])
    with pytest.raises(ValueError, match="earlier release"):
        modes.reconstruct()


def test_the_released_constructor_works():
    assert len(Modes(*[np.ones(3)] * 8, 0.5, [0])) == 3
