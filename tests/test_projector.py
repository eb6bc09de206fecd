import numpy as np
import pytest
from numpy.testing import assert_allclose

from havok_sklearn import HankelEmbedder, SVDProjector
from havok_sklearn.exceptions import FitWarning


def tones(count, noise=0.0):
    t = np.arange(1500)
    x = sum(np.sin((0.2 + 0.45 * k) * t + k) / (1 + k) for k in range(count))
    x += noise * np.random.default_rng(0).standard_normal(len(t))
    return HankelEmbedder(60, padding="drop").fit_transform(x)


@pytest.mark.parametrize("center", [True, False])
def test_it_is_the_svd_with_coordinates_of_unit_variance(center):
    X = 2 + tones(2, 0.1)
    left, values, right = np.linalg.svd(
        X - center * X.mean(axis=0), full_matrices=False
    )
    projector = SVDProjector(5, center=center).fit(X)
    coordinates = projector.transform(X)
    assert_allclose(projector.singular_values_, values)
    assert_allclose(np.abs(projector.components_), np.abs(right[:5]), atol=1e-9)
    assert_allclose(np.abs(coordinates), np.abs(left[:, :5]) * len(X) ** 0.5, atol=1e-8)
    best = left[:, :5] * values[:5] @ right[:5] + center * X.mean(axis=0)
    assert_allclose(projector.inverse_transform(coordinates), best, atol=1e-9)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("rule", ["auto", "elbow"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_sum_of_k_tones_has_rank_2k(count, rule, noise):
    assert SVDProjector(rule).fit(tones(count, noise)).rank_ == 2 * count


def test_the_other_rules_follow_their_formulas():
    X = tones(3, 0.5)
    values = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    beta = X.shape[1] / len(X)
    limit = (0.56 * beta**3 - 0.95 * beta**2 + 1.82 * beta + 1.43) * np.median(values)
    assert SVDProjector("gavish-donoho").fit(X).rank_ == np.sum(values > limit)
    shares = np.cumsum(values**2) / np.sum(values**2)
    assert SVDProjector(0.8).fit(X).rank_ == np.searchsorted(shares, 0.8) + 1


def test_signs_depend_on_neither_row_order_nor_the_sign_of_the_data():
    X = tones(2, 0.1)
    first, second = (SVDProjector(4).fit(each).components_ for each in (X, -X[::-1]))
    assert_allclose(first, second, atol=1e-9)


def test_rows_with_nan_are_left_out_and_pass_through():
    X = tones(2, 0.1)
    holed = np.insert(X, 7, X[0], axis=0)
    holed[7, 3] = np.nan
    out = SVDProjector(4).fit_transform(holed)
    assert np.isnan(out[7]).all()
    assert_allclose(np.delete(out, 7, axis=0), SVDProjector(4).fit_transform(X))


def test_it_says_when_the_rank_has_nothing_to_hold():
    with pytest.warns(FitWarning, match="rank=9 is above the rank of X, which is 2"):
        assert np.isfinite(SVDProjector(9).fit_transform(tones(1))).all()
    for X in np.ones((50, 4)), np.random.default_rng(0).standard_normal((500, 20)):
        with pytest.warns(FitWarning, match="no dynamics to find"):
            SVDProjector().fit(X)
    with pytest.raises(ValueError, match="rank=61 exceeds the 60 feature"):
        SVDProjector(61).fit(tones(1))
