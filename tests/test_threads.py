"""Calls from many threads agree, and leave the process's warning filters alone."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import havok_sklearn as hs
from havok_sklearn._core import filters

rng = np.random.default_rng(0)
u = rng.standard_normal(3000)
AMBIENT = lfilter([0, 1], [1, -1.6, 0.95], u) + 0.01 * rng.standard_normal(3000)
PLANT = np.c_[AMBIENT, u][:300]
FRAME = pd.DataFrame(PLANT, pd.date_range("2026", periods=300, freq="s"), ["x", "u"])
PAST, NEWEST, PLAN = FRAME[:290], FRAME.iloc[290], FRAME[291:]
RING = np.cos(0.4 * np.arange(200)) * 0.99 ** np.arange(200) + 0.01 * u[:200]


def havok(**settings):
    return hs.HAVOKModel(6, 2, controls=[1], **settings)


def search(**settings):
    with joblib.parallel_config("threading"):
        cv = hs.HAVOKModelCV([4], [2], cv=2, controls=[1], n_jobs=2, **settings)
        return cv.fit(PAST, PLANT[1:291, 0]).best_score_


def pipeline():
    model = hs.OnlineTimeDelayDMD(2, controls=["u"])
    steps = hs.ForecastPipeline([("scale", StandardScaler()), ("model", model)])
    steps.fit(PAST).update(NEWEST)
    return steps.forecast(9, controls=PLAN, return_std=True)


CALLS = {
    "HAVOK": lambda: hs.HAVOKModel().fit(RING).forecast(2),
    "sparse HAVOK": lambda: havok(threshold="auto").fit(PLANT).coef_,
    "closure": lambda: havok(closure=Ridge()).fit(PLANT).forecast(2),
    "band": lambda: havok().fit(FRAME).predict(FRAME, return_std=True),
    "exports": lambda: pickle.loads(pickle.dumps(havok().fit(PLANT))).to_scipy().A,
    "embedder": lambda: hs.HankelEmbedder(3).fit_transform(FRAME),
    "projector": lambda: hs.SVDProjector(1).fit_transform(PLANT),
    "regressor": lambda: (
        hs.SparseLinearRegressor(0.1).fit(PLANT, u[:300]).score(PLANT, u[:300])
    ),
    "online": lambda: (
        hs.OnlineTimeDelayDMD(2, controls=[1]).fit(PAST).update(NEWEST).score(FRAME)
    ),
    "DelaySINDy": lambda: hs.DelaySINDy(2, 2, controls=[1]).fit(PLANT).forecast(2),
    "free modes": lambda: hs.identify_modes(RING).frequency,
    "measured modes": lambda: hs.identify_modes(FRAME, controls=[1]).to_frame(),
    "ambient modes": lambda: hs.identify_modes(AMBIENT, excitation="ambient").frequency,
    "tracks": lambda: hs.track_modes(RING, 100, step=100).frequency,
    "features": lambda: hs.ModalFeatures().fit_transform([RING[:, None]]),
    "search": search,
    "search with a scorer": lambda: search(scoring="r2"),
    "pipeline": pipeline,
}


pytestmark = pytest.mark.filterwarnings("ignore::havok_sklearn.exceptions.HavokWarning")


@pytest.fixture(scope="module")
def alone():
    """Each call's result. After it, imports and compilation are done."""
    return {name: call() for name, call in CALLS.items()}


@pytest.mark.parametrize("name", CALLS)
def test_no_call_swaps_the_filters_outside_the_guard(name, alone, monkeypatch):
    # The harm needs an unlucky overlap of threads; its cause shows every time.
    enter = warnings.catch_warnings.__enter__

    def guarded_enter(self):
        assert filters._n_inside, "catch_warnings outside kept_filters"
        return enter(self)

    with monkeypatch.context() as patch:
        patch.setattr(warnings.catch_warnings, "__enter__", guarded_enter)
        CALLS[name]()


def test_twelve_threads_agree_and_leave_the_filters_alone(alone):
    before, entries = warnings.filters, list(warnings.filters)
    with ThreadPoolExecutor(12) as pool:
        names = [name for name in CALLS for _ in range(2)]
        results = list(pool.map(lambda name: CALLS[name](), names))
    assert warnings.filters is before
    assert warnings.filters == entries
    for name, result in zip(names, results, strict=True):
        expected = alone[name]
        if name == "measured modes":
            assert result.pop("kind").tolist() == expected["kind"].tolist()
            expected = expected.drop(columns="kind")
        assert_allclose(result, expected, rtol=1e-7, atol=1e-10, err_msg=name)


def test_the_guard_undoes_what_overlapping_threads_leave():
    before = list(warnings.filters)
    first, second = warnings.catch_warnings(), warnings.catch_warnings()
    with filters.kept_filters():
        first.__enter__()
        warnings.simplefilter("ignore")
        with filters.kept_filters():
            second.__enter__()
            first.__exit__()
        second.__exit__()
        assert warnings.filters != before
    assert warnings.filters == before
    with pytest.raises(UserWarning):
        warnings.warn("The tests' filter makes this an error.", stacklevel=1)


def test_a_long_record_gives_the_same_bits_on_one_thread_and_on_two(monkeypatch):
    x = hs.datasets.make_lorenz(40_000, dt=0.001).data[:, 0]
    found = []
    for count in 1, 2:
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", count)
        model = hs.HAVOKModel(50, 9).fit(x)
        found.append(np.append(model.coef_, model.events(x)))
    assert model.n_forcing_ == 1
    np.testing.assert_array_equal(*found)
