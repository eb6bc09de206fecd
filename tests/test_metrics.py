import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from havok_sklearn import HAVOKModel
from havok_sklearn.metrics import neg_nmae_scorer, nmae


def test_nmae_normalises_each_channel_by_its_largest_magnitude():
    truth = np.array([[1, 100], [-4, 50], [np.nan, np.nan]])
    assert nmae(truth, truth + np.array([1, 5])) == pytest.approx((1 / 4 + 5 / 100) / 2)


@pytest.mark.parametrize(
    ("truth", "estimate", "message"),
    [
        ([1, 2], [1, 2, 3], r"shape \(2, 1\).*shape \(3, 1\)"),
        ([1, 2], [1, np.nan], "NaN at row 1"),
        ([0, 0], [1, 2], "zero throughout"),
    ],
)
def test_nmae_refuses_what_it_cannot_judge(truth, estimate, message):
    with pytest.raises(ValueError, match=message):
        nmae(truth, estimate)


def test_the_scorer_works_with_and_without_y():
    x = np.sin(0.3 * np.arange(300))
    model = HAVOKModel(10, 2, horizon=3).fit(x)
    expected = -nmae(x[3:], model.predict(x)[:-3])
    assert neg_nmae_scorer(model, x) == pytest.approx(expected)
    assert neg_nmae_scorer(model, x[:-3], x[3:]) == pytest.approx(expected)

    X, y = x[:-1, None], x[1:]
    linear = LinearRegression().fit(X, y)
    assert neg_nmae_scorer(linear, X, y) == pytest.approx(-nmae(y, linear.predict(X)))
    with pytest.raises(ValueError, match="needs y"):
        neg_nmae_scorer(linear, X)
