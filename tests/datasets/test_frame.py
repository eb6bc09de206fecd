import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from havok_sklearn.datasets import make_shear_frame


def test_the_modes_of_a_uniform_frame_have_their_closed_form():
    frame = make_shear_frame(10, n_storeys=4, stiffness=900, damping_ratio=0.03)
    angles = (2 * np.arange(4) + 1) * np.pi / 9
    assert_allclose(2 * np.pi * frame.frequency, 60 * np.sin(angles / 2))
    shapes = np.sin(np.outer(angles, np.arange(1, 5)))
    assert_allclose(
        frame.shape * shapes[:, :1], shapes * frame.shape[:, :1], atol=1e-12
    )
    assert_allclose(-frame.eigenvalues.real / abs(frame.eigenvalues), 0.03)


def test_the_motion_is_the_response_to_the_held_forces():
    settings = {"n_storeys": 2, "stiffness": [900, 400], "random_state": 0}
    x, v, a = (
        make_shear_frame(300, output=output, **settings)
        for output in ("displacement", "velocity", "acceleration")
    )
    system = x.A, np.eye(4, 2, k=-2), x.A[2:], np.eye(2)
    start = np.r_[x.clean[0], v.clean[0]]
    _, measured, states = signal.lsim(system, x.force, x.time, start, interp=False)
    assert_allclose(np.c_[x.clean, v.clean], states, atol=1e-10)
    assert_allclose(a.clean, measured, atol=1e-8)


@pytest.mark.parametrize(
    "bad", [{"stiffness": [1, 2]}, {"damping_ratio": 0}, {"output": "strain"}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        make_shear_frame(**bad)
