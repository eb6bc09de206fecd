import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pysindy import STLSQ
from sklearn.linear_model import Ridge

from havok_sklearn import HAVOKModel, SparseLinearRegressor
from havok_sklearn.metrics import nmae


@pytest.fixture
def problem():
    """Correlated regressors, and coefficients spread over the range of thresholds."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 6)) @ (np.eye(6) + 0.4 * rng.standard_normal((6, 6)))
    coef = rng.choice([-1, 1], (2, 6)) * 10 ** rng.uniform(-3.5, 0.5, (2, 6))
    return X, X @ coef.T + 1e-4 * rng.standard_normal((300, 2))


def plain_stlsq(X, y, threshold):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return STLSQ(threshold, alpha=0).fit(X, y).coef_[0]


@pytest.mark.parametrize("alpha", [0.0, 30.0])
def test_without_a_threshold_it_is_weighted_ridge(problem, alpha):
    X, y = problem
    weights = np.random.default_rng(1).uniform(0, 2, len(X))
    ours = SparseLinearRegressor(alpha=alpha).fit(X + 4, y - 1, weights)
    ridge = Ridge(alpha, solver="svd").fit(X + 4, y - 1, weights)
    assert_allclose(ours.coef_, ridge.coef_, atol=1e-12)
    assert_allclose(ours.intercept_, ridge.intercept_)


def test_the_search_picks_what_a_hundred_plain_runs_would(problem):
    X, y = problem
    model = SparseLinearRegressor("auto", tolerance=2e-3, fit_intercept=False).fit(X, y)
    candidates = np.logspace(-4, 0, 100)
    for j, target in enumerate(y.T):
        runs = np.array([plain_stlsq(X, target, each) for each in candidates])
        errors = np.array([nmae(target, X @ coef) for coef in runs])
        best = np.flatnonzero(errors < 2e-3)[-1]
        assert model.threshold_[j] == candidates[best]
        assert_allclose(model.coef_[j], runs[best], atol=1e-10)
        assert_allclose(model.threshold_path_["nmae"][j], errors, rtol=1e-6)
        assert_allclose(model.threshold_path_["density"][j], (runs != 0).mean(axis=1))
    assert 2 <= np.count_nonzero(model.coef_) < 12


def test_a_tolerance_that_no_candidate_meets_drops_nothing(problem):
    model = SparseLinearRegressor("auto", tolerance=1e-9).fit(*problem)
    assert_array_equal(model.threshold_, [0, 0])
    assert model.coef_.all()


def test_weak_columns_keep_their_coefficients():
    X = np.random.default_rng(0).standard_normal((200, 4)) * [1, 1e-4, 1e-8, 1e-8]
    model = SparseLinearRegressor(0.5).fit(X, X @ [1, 2, 3, 0])
    assert_allclose(model.coef_, [1, 2, 3, 0], atol=1e-6)


def test_integer_regressors_do_not_truncate_the_target():
    X = np.arange(10)[:, None]
    assert_allclose(SparseLinearRegressor(0.1).fit(X, 0.25 * X[:, 0]).coef_, [0.25])


def test_rows_with_nan_are_left_out_and_pass_through(problem):
    X, y = (each.copy() for each in problem)
    X[3, 1] = y[5, 0] = np.nan
    model = SparseLinearRegressor().fit(X, y)
    rest = (np.delete(each, [3, 5], axis=0) for each in (X, y))
    assert_allclose(model.coef_, SparseLinearRegressor().fit(*rest).coef_)
    assert np.flatnonzero(np.isnan(model.predict(X)).any(axis=1)).tolist() == [3]
    assert model.score(X, y) > 0.999


def test_thresholds_must_match_the_targets(problem):
    with pytest.raises(ValueError, match="3 values, but there are 2 equations"):
        SparseLinearRegressor([0.1, 0.2, 0.3]).fit(*problem)


def test_havok_finds_the_same_terms_in_any_unit_of_time():
    t = np.arange(1000)
    x = np.exp(-0.002 * t) * (np.cos(0.13 * t) + 0.5 * np.cos(0.44 * t))
    slow, fast = (
        HAVOKModel(40, 4, threshold="auto", tolerance=0.01, dt=dt).fit(x)
        for dt in (1.0, 1e-5)
    )
    assert_allclose(fast.coef_ * 1e-5, slow.coef_, rtol=1e-8)
    assert not slow.coef_.all()


@pytest.mark.parametrize("threshold", ["auto", 0.5])
@pytest.mark.parametrize("seed", range(8))
def test_columns_may_differ_by_more_than_the_precision(threshold, seed):
    X = np.random.default_rng(seed).standard_normal((200, 2)) * [1e8, 1e-8]
    assert_allclose(SparseLinearRegressor(threshold).fit(X, X[:, 1]).coef_, [0, 1])


def test_threads_leave_the_warning_filters_alone(problem):
    before = list(warnings.filters)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(
                pool.map(lambda _: SparseLinearRegressor(0.1).fit(*problem), range(64))
            )
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before
