import joblib
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from havok_sklearn import HAVOKModel, HAVOKModelCV
from havok_sklearn.datasets import make_lorenz
from havok_sklearn.metrics import neg_nmae_scorer

pytestmark = pytest.mark.filterwarnings("ignore::havok_sklearn.exceptions.FitWarning")

GRID = {"n_delays": [16, 40], "rank": [3, 6, 14], "threshold": [0.0, 0.3]}
NOISY = make_lorenz(2000, noise=0.01, random_state=0).data[:, :1]


@pytest.mark.parametrize(
    ("X", "y", "scoring"),
    [
        (NOISY, None, None),
        (make_lorenz(2000).data[:, 0], None, neg_nmae_scorer),
        (
            pd.DataFrame(NOISY[:-5]),
            pd.Series(2 * NOISY[5:, 0]),
            "neg_mean_squared_error",
        ),
        (list(NOISY.reshape(4, -1, 1)), None, None),
    ],
)
def test_it_finds_what_a_grid_search_finds(X, y, scoring):
    search, fixed = (
        {"cv": TimeSeriesSplit(2), "scoring": scoring},
        {"dt": 0.01, "horizon": 5},
    )
    ours = HAVOKModelCV(**GRID, **search, **fixed).fit(X, y)
    grid = GridSearchCV(HAVOKModel(**fixed), GRID, **search).fit(X, y)
    assert ours.cv_results_["params"] == grid.cv_results_["params"]
    assert set(ours.cv_results_) == set(grid.cv_results_)
    for key in "split0_test_score", "mean_test_score", "std_test_score":
        assert_allclose(ours.cv_results_[key], grid.cv_results_[key], rtol=0, atol=1e-6)
    assert ours.best_params_ == grid.best_params_
    assert_allclose(ours.forecast(5), grid.best_estimator_.forecast(5))
    assert_allclose(ours.predict(X), grid.predict(X))


def test_a_candidate_that_cannot_be_fitted_comes_last():
    with pytest.warns(FitFailedWarning, match="rank=6 needs more than the 4"):
        search = HAVOKModelCV([4], [6, 3], cv=2).fit(NOISY)
    assert_array_equal(search.cv_results_["rank_test_score"], [2, 1])
    with pytest.raises(ValueError, match=r"No candidate.*rank=6"):
        HAVOKModelCV([4], [6]).fit(NOISY)
    with pytest.raises(ValueError, match=r"rank must be .* got -1"):
        HAVOKModelCV([4], [2, -1]).fit(NOISY)


def test_progress_is_drawn_only_when_asked_for(capsys):
    HAVOKModelCV([8, 16], [3], cv=2).fit(NOISY)
    assert capsys.readouterr() == ("", "")
    HAVOKModelCV([8, 16], [3], cv=2, verbose=1).fit(NOISY)
    assert "100% 4/4" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_searches_run_on_a_dask_cluster():
    ours = HAVOKModelCV(**GRID, cv=2, verbose=1)
    grid = GridSearchCV(HAVOKModel(), GRID, cv=TimeSeriesSplit(2))
    alone = ours.fit(NOISY).cv_results_["mean_test_score"]
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster,
        Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        for search in ours, grid:
            search.set_params(n_jobs=-1).fit(NOISY)
            assert_allclose(search.cv_results_["mean_test_score"], alone, atol=1e-6)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) > 0
