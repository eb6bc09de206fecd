"""scikit-learn's own checks, and its searches and Pipelines."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from havok_sklearn import (
    HankelEmbedder,
    HAVOKModel,
    HAVOKModelCV,
    OnlineTimeDelayDMD,
    SparseLinearRegressor,
    SVDProjector,
)
from havok_sklearn.datasets import make_lorenz
from havok_sklearn.metrics import neg_nmae_scorer

# The checks fit tables of independent rows, in which there are no dynamics to find.
no_dynamics = pytest.mark.filterwarnings(
    "ignore::havok_sklearn.exceptions.HavokWarning"
)

MEMORY = {
    "check_methods_sample_order_invariance": "a row's output depends on earlier rows",
    "check_methods_subset_invariance": "a row's output depends on earlier rows",
    "check_fit1d": "a 1-D X is one channel",
}
TABULAR = [
    SVDProjector(),
    SVDProjector(2),
    SparseLinearRegressor(),
    SparseLinearRegressor(0.05),
    SparseLinearRegressor("auto"),
]
WITH_MEMORY = [
    HankelEmbedder(),
    HankelEmbedder(3),
    HAVOKModel(),
    HAVOKModel(3, 2),
    HAVOKModel(2, 2, threshold=0.1, n_forcing=1),
    HAVOKModelCV([1, 2], [1, 2], cv=2),
    OnlineTimeDelayDMD(3),
]


@no_dynamics
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@estimator_checks.parametrize_with_checks(
    TABULAR + WITH_MEMORY,
    expected_failed_checks=lambda each: {} if each in TABULAR else MEMORY,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@no_dynamics
@pytest.mark.parametrize("estimator", TABULAR + WITH_MEMORY, ids=repr)
def test_column_names_are_checked(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


@no_dynamics
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("transformer", [HankelEmbedder(3), SVDProjector(2)], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_feature_names_and_set_output(transformer, check):
    getattr(estimator_checks, check)(type(transformer).__name__, transformer)


def three_steps():
    return make_pipeline(HankelEmbedder(), SVDProjector(), SparseLinearRegressor())


@pytest.fixture(scope="module")
def tones():
    """Two noisy tones with an offset, and the same five rows later."""
    t = np.arange(905)
    x = 3 + np.sin(0.21 * t) + 0.7 * np.sin(0.67 * t)
    x += 0.02 * np.random.default_rng(0).standard_normal(len(t))
    return x[:-5, None], x[5:]


SEARCHES = {
    "havok": (
        HAVOKModel(horizon=5),
        {"n_delays": [4, 30], "rank": [2, 4], "threshold": [0.0, 5.0]},
        {"n_delays": 30, "rank": 4, "threshold": 0.0},
    ),
    "online": (
        OnlineTimeDelayDMD(horizon=5),
        {"n_delays": [1, 12], "window": [20, None], "forgetting": [0.8, 1.0]},
        {"n_delays": 12, "window": None, "forgetting": 1.0},
    ),
}


@no_dynamics
@pytest.mark.parametrize(
    ("with_y", "scoring", "scaled"),
    [
        (False, None, False),
        (False, None, True),
        (True, None, True),
        (True, "neg_mean_squared_error", False),
        (False, neg_nmae_scorer, True),
    ],
)
@pytest.mark.parametrize("name", SEARCHES)
def test_grid_search_finds_the_model_of_two_tones(tones, name, with_y, scoring, scaled):
    model, grid, best = SEARCHES[name]
    if scaled:
        model = make_pipeline(StandardScaler(), model)
        prefix = model.steps[-1][0]
        grid, best = ({f"{prefix}__{k}": v for k, v in d.items()} for d in (grid, best))
    X, y = tones
    search = GridSearchCV(
        model, grid, cv=TimeSeriesSplit(2), scoring=scoring, error_score="raise"
    )
    search.fit(X, y if with_y else None)
    assert search.best_params_ == best
    if with_y:
        assert np.std((search.predict(X) - y)[30:]) < 0.05


@no_dynamics
def test_searches_in_two_processes_give_the_same_scores(tones):
    pipeline_grid = {"hankelembedder__n_delays": [4, 30], "svdprojector__rank": [2, 4]}
    for model, grid, *_ in [*SEARCHES.values(), (three_steps(), pipeline_grid)]:
        alone = GridSearchCV(model, grid, cv=TimeSeriesSplit(2)).fit(*tones)
        shared = clone(alone).set_params(n_jobs=2).fit(*tones)
        np.testing.assert_allclose(
            shared.cv_results_["mean_test_score"], alone.cv_results_["mean_test_score"]
        )


def test_the_three_steps_take_lists_of_recordings(tones):
    X, y = (np.split(each, [400]) for each in tones)
    steps = three_steps().set_params(hankelembedder__n_delays=30)
    assert steps.fit(X, y).score(X, y) > 0.98


def test_any_regressor_can_follow_the_embedder(tones):
    search = GridSearchCV(
        make_pipeline(HankelEmbedder(), Ridge()),
        {"hankelembedder__n_delays": [2, 30]},
        cv=TimeSeriesSplit(2),
    ).fit(*tones)
    assert search.best_params_ == {"hankelembedder__n_delays": 30}
    assert search.best_score_ > 0.98


def test_padding_does_not_decide_the_search_on_lorenz():
    x = make_lorenz(8010, dt=0.01).data[:, 0]
    X, y, split = x[:-10, None], x[10:], 5600
    grid = {
        "hankelembedder__n_delays": [15, 20, 40],
        "svdprojector__rank": [5, 10, 15],
        "sparselinearregressor__threshold": [0.0, 0.1],
    }
    search = GridSearchCV(
        three_steps(), grid, cv=TimeSeriesSplit(3), scoring="neg_mean_squared_error"
    ).fit(X[:split], y[:split])
    errors = (search.predict(X[split:]) - y[split:])[40:]
    assert np.sqrt(np.mean(errors**2)) < 0.08


@pytest.mark.parametrize(
    "model", [HAVOKModel(30, 4, horizon=5), SparseLinearRegressor()]
)
def test_a_pipeline_scores_with_metadata_routing(tones, model):
    pipeline = make_pipeline(StandardScaler(), model).fit(*tones)
    plain = pipeline.score(*tones)
    with config_context(enable_metadata_routing=True):
        assert pipeline.score(*tones) == plain
