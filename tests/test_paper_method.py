"""With the paper's settings, HAVOKModel is the paper's method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.oscillators.method import Embedding
from havok_sklearn import HAVOKModel
from havok_sklearn.datasets import make_lorenz


@pytest.mark.parametrize(("n_delays", "rank"), [(20, 5), (60, 9)])
def test_the_state_matrix_is_that_of_plain_numpy(n_delays, rank):
    x = make_lorenz(4000, dt=0.005).data[:, 0]
    plain = Embedding(x, 0.005, n_delays).fit(rank)
    paper = {"center": False, "derivative": "central", "n_forcing": 1}
    ours = HAVOKModel(n_delays, rank, dt=0.005, **paper).fit(x)
    # The signs of singular vectors are arbitrary.
    assert_allclose(np.abs(ours.A_), np.abs(plain.A), atol=1e-6)
