"""The matrix-free Hankel products and SVD, against the matrix itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from havok_sklearn._numerics.hankel.gram import LagGram
from havok_sklearn._numerics.hankel.matrix import Hankel
from havok_sklearn._numerics.hankel.svd import HankelSVD
from havok_sklearn.datasets import make_lorenz, make_two_mass_oscillator


def dense(hankel):
    blocks = []
    for x in map(hankel.normalise, hankel.segments):
        count = len(x) - hankel.span + 1
        starts = range(0, hankel.span, hankel.lag)
        blocks.append(np.hstack([x[start : start + count] for start in starts]))
    matrix = np.vstack(blocks)
    return matrix - hankel.center * matrix.mean(axis=0)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(
    ("n_delays", "lag"), [(1, 1), (7, 1), (7, 3), (170, 1), (170, 2)]
)
def test_products_equal_those_of_the_matrix(n_delays, lag, center):
    rng = np.random.default_rng(0)
    segments = [3 + rng.standard_normal((n, 2)) for n in (4600, 5, 341)]
    hankel = Hankel(segments, n_delays, lag, center=center)
    matrix, weights = dense(hankel), rng.standard_normal((hankel.width, 3))
    gram = matrix.T @ matrix

    product = np.vstack([hankel.filter(weights)(x) for x in hankel.blocks()])
    assert_allclose(product, matrix @ weights, atol=1e-11)
    products = map(hankel.filter(weights), hankel.blocks())
    assert_allclose(hankel.transposed(products), gram @ weights, atol=1e-7)
    assert_allclose(LagGram(hankel).matrix(), gram, atol=1e-9)
    assert_allclose(LagGram(hankel).trace, np.trace(gram))
    picked = hankel.spread(50)
    assert_allclose(hankel.rows(picked), matrix[picked], atol=1e-13)


def short_burst():
    """A long tone with a brief, faint burst that a sample of rows would miss."""
    t = np.arange(100_000.0)
    burst = 1e-5 * np.exp(-(((t - 23_456) / 12) ** 2)) * np.sin(t)
    return (np.sin(2 * np.pi * (t % 500) / 500) + burst)[:, None]


@pytest.mark.parametrize(
    ("record", "n_delays", "rank"),
    [
        (lambda: make_lorenz(30_000, dt=0.001).data[:, :1], 100, 15),
        (lambda: make_two_mass_oscillator().data[:, :1], 118, 6),
        (lambda: make_lorenz(3000, noise=0.1, random_state=0).data[:, :2], 200, 20),
        (lambda: make_lorenz(6000, dt=0.0002).data[:, :1], 400, 9),
        (lambda: make_lorenz(20_000, dt=0.001, noise=1e-8, random_state=0).data, 20, 9),
        (short_burst, 20, 6),
    ],
)
def test_singular_triplets_are_those_of_a_dense_svd(record, n_delays, rank):
    hankel = Hankel([record()], n_delays)
    _, values, vectors = np.linalg.svd(np.linalg.qr(dense(hankel), mode="r"))
    spectrum = HankelSVD(hankel).leading(rank)
    assert_allclose(spectrum.values[:rank], values[:rank], rtol=1e-4)
    cosines = np.abs(np.sum(spectrum.vectors[:rank] * vectors[:rank], axis=1))
    assert_allclose(cosines, 1, atol=1e-4)
