"""Records with more channels than rows, such as flow fields."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from havok_sklearn import HankelEmbedder, HAVOKModel

POLES = np.array([-0.002 + 0.2j, -0.004 + 0.47j, -0.01 + 0.9j])


def field(n_rows, n_channels, noise=0.0):
    draw = np.random.default_rng(0).normal
    shapes = draw(size=(3, n_channels)) + 1j * draw(size=(3, n_channels))
    waves = np.exp(np.outer(np.arange(n_rows), POLES)) @ shapes
    return 5 + waves.real + noise * draw(size=waves.shape)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("settings", [(8, 6), ()])
def test_a_field_is_fitted_and_forecast_in_little_memory(settings, noise):
    X = field(300, 2000, noise)
    HAVOKModel().fit(X[:, :2])  # loads what a first fit loads
    tracemalloc.start()
    model = HAVOKModel(*settings).fit(X)
    fitting = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tracemalloc.start()
    predicted = model.predict(X)
    predicting = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(fitting, predicting) < 5 * X.nbytes
    assert_allclose(model.eigenvalues_[::2], POLES, atol=1e-10 + 1e-3 * noise)
    clean = field(310, 2000)
    assert_allclose(predicted, clean[1:301], atol=1e-5 + 2 * noise)
    assert_allclose(model.forecast(10), clean[300:], atol=1e-8 + noise)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(("n_rows", "n_channels"), [(60, 200), (900, 40), (600, 200)])
def test_the_singular_values_are_those_of_the_formed_matrix(n_rows, n_channels, center):
    parts = np.split(field(n_rows, n_channels, 0.1), [n_rows // 3])
    windows = [sliding_window_view(x, 9, axis=0)[..., ::2] for x in parts]
    H = np.concatenate(windows).reshape(-1, 5 * n_channels)
    model = HAVOKModel(5, 7 - center, lag=2, center=center, n_forcing=0).fit(parts)
    dense = np.linalg.svd(H - center * H.mean(axis=0), compute_uv=False)
    assert_allclose(model.singular_values_[:8], dense[:8], rtol=1e-6)


def test_a_travelling_wave_of_thirty_rows():
    t = np.arange(400)
    model = HAVOKModel(4).fit(np.cos(0.5 * t[:30, None] + t))
    assert_allclose(model.eigenvalues_, [0.5j, -0.5j], atol=1e-12)


def test_a_thousand_channels_without_delays():
    model = HAVOKModel(1, 6).fit(field(2500, 1000, 0.01))
    assert_allclose(model.eigenvalues_[::2], POLES, atol=1e-4)


def test_the_embedder_estimates_the_past_of_a_field():
    X = field(120, 3000)
    embedded = HankelEmbedder(4).fit(X).transform(X[10:20])
    assert_allclose(embedded[0], X[7:11].ravel(), atol=1e-6)


def test_a_likely_transpose_keeps_its_message():
    with pytest.raises(ValueError, match="pass the transpose"):
        HAVOKModel().fit(field(2000, 3).T)


def test_lost_frames_are_bridged():
    X = field(200, 200, 0.3)
    X[np.random.default_rng(1).random(200) < 0.05] = np.nan
    assert_allclose(HAVOKModel().fit(X).eigenvalues_[::2], POLES, atol=1e-3)
