import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from havok_sklearn._numerics.modal.noise import Noise, predictable_variance
from havok_sklearn._numerics.modal.varpro import Fit, Piece

TICKS = np.arange(4000)
WHITE = np.random.default_rng(0).standard_normal((len(TICKS), 2))


def noise_of(values):
    return Noise(Fit([Piece(TICKS, values)], []))


def test_weights_whiten_correlated_channels():
    noise = noise_of(WHITE @ [[1e-3, 5], [0, 2]])
    assert_allclose(np.cov(noise.whitened.T), np.eye(2), atol=0.01)
    assert not noise.coloured
    assert noise.level(np.cos(WHITE)) == 1


def test_level_follows_the_spectrum_of_an_autoregression():
    noise = noise_of(lfilter([1], [1, -0.8], WHITE, axis=0))
    frequencies = np.linspace(0.1, 3, 20)
    levels = [noise.level(np.cos(w * TICKS)[:, None] * [1, 1]) for w in frequencies]
    expected = (1 - 0.8**2) / abs(1 - 0.8 * np.exp(1j * frequencies)) ** 2
    assert_allclose(levels, expected, rtol=0.5)


def test_level_is_higher_where_the_noise_is_louder():
    loud = TICKS[:, None] < 400
    noise = noise_of(WHITE * np.where(loud, 3, 1))
    assert noise.level(loud * WHITE[::-1]) == pytest.approx(9 / 1.8, rel=0.1)


def test_predictable_variance_is_that_of_the_tone():
    tone = np.cos(0.3 * TICKS)[:, None] * [0, 1]
    assert_allclose(predictable_variance(WHITE + tone), [0, 0.5], atol=0.05)
