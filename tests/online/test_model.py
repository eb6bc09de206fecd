"""The online model keeps the shared conventions."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numba.core import event
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import dlsim, lfilter
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from havok_sklearn import OnlineTimeDelayDMD
from havok_sklearn._online import streams as _online_stream
from havok_sklearn.exceptions import ForecastWarning


def plant(n=300, noise=0.0):
    """Return x and u of x' = 0.5 x − 0.25 x₋₁ + u + noise."""
    u, e = np.random.default_rng(0).normal(size=(2, n))
    return np.column_stack([lfilter([0, 1], [1, -0.5, 0.25], u + noise * e), u])


def model(**settings):
    return OnlineTimeDelayDMD(**{"n_delays": 2, "controls": [1]} | settings)


def timed(X, index=None):
    index = np.arange(len(X)) * 0.01 if index is None else index
    return pd.DataFrame(X, columns=["x", "u"], index=index)


class TestForecasts:
    def test_doubling(self):
        doubling = OnlineTimeDelayDMD().fit([1, 2, 4, 8])
        assert_allclose(doubling.forecast(3), [16, 32, 64])
        assert_allclose(doubling.forecast(2, X=[3.0]), [6, 12])
        assert doubling.spectral_radius_ == pytest.approx(2)

    def test_controls_are_planned_or_held(self):
        fitted = model().fit(plant())
        start = [[0, 0], [0, 1]]
        planned = fitted.forecast(3, X=start, controls=np.zeros((3, 1)))
        assert_allclose(planned[:, 0], [1, 0.5, 0], atol=1e-12)
        assert_allclose(fitted.forecast(3, X=start)[:, 0], [1, 1.5, 1.5])

    @pytest.mark.parametrize("n_steps", [7, 300])
    def test_controls_in_any_column(self, n_steps):
        X = plant(400)
        fitted = model(controls=[0]).fit(X[:100, ::-1])
        assert_allclose(fitted.coef_, [[0, -0.25, 1, 0.5]], atol=1e-12)
        later = X[100 : 100 + n_steps]
        assert_allclose(fitted.forecast(n_steps, controls=later[:, 1:]), later[:, :1])

    def test_recordings_are_not_joined(self):
        recordings = [np.array([[1], [0.5], [0.25]]), np.array([[8], [4], [2]])]
        fitted = OnlineTimeDelayDMD().fit(recordings)
        assert_allclose(fitted.coef_, 0.5)
        assert_allclose(fitted.predict(recordings), np.multiply(recordings, 0.5))

    def test_predict_is_a_forecast_from_each_row(self):
        X = plant(60, noise=0.3)
        X[30] = np.nan
        fitted = model(n_delays=4, horizon=5).fit(plant(noise=0.3))
        rows = fitted.predict(X)
        for t in (0, 1, 2, 3, 10, 27, 29, 31, 32, 57):
            plan = X[np.minimum(np.arange(t + 1, t + 6), 29 if t < 30 else 59), 1:]
            assert_allclose(rows[t], fitted.forecast(5, X[: t + 1], plan)[-1])
        assert_array_equal(np.isnan(rows[:, 0]), np.isnan(X[:, 0]))

    @pytest.mark.parametrize("alpha", ["auto", 0])
    def test_warm_up_rows_get_the_fit_of_their_shorter_history(self, alpha):
        X = plant(2000, noise=0.3)
        first = model(n_delays=4, alpha=alpha).fit(X).predict(X[50:])[0]
        W = np.linalg.lstsq(np.c_[X[3:-1], np.ones(1996)], X[4:, 0])[0]
        assert_allclose(first, W @ [*X[50], 1], atol=1e-3)

    @pytest.mark.parametrize("settings", [{}, {"window": 40}, {"alpha": 0}])
    def test_backtest_is_the_live_loop(self, settings):
        X = plant(200, noise=0.3)
        X = np.c_[X, 2 * X[:, 1]]
        X[150] = np.nan
        live = model(controls=[1, 2], horizon=3, **settings).fit(X[:100])
        before = pickle.dumps(live)
        rows = live.backtest(X[100:])
        assert pickle.dumps(live) == before
        live.update(np.full(3, np.nan))
        for t in range(100, 197):
            live.update(X[t])
            if not np.isnan(X[t : t + 4]).any():
                ahead = live.forecast(3, controls=X[t + 1 : t + 4, 1:])
                assert_allclose(rows[t - 100], ahead[-1])

    @pytest.mark.parametrize("method", ["predict", "backtest"])
    def test_no_look_ahead(self, method):
        X = plant(50, noise=0.3)
        run = getattr(model(n_delays=4, horizon=3).fit(plant(noise=0.3)), method)
        for t in (0, 2, 20):
            changed = X.copy()
            changed[t + 1 :, 0] = changed[t + 3 :, 1] = 7
            assert_array_equal(run(changed)[: t + 1], run(X)[: t + 1])

    def test_blocks_do_not_show(self, monkeypatch, capsys):
        X = plant(noise=0.3)
        X[[31, 32, 64, 200]] = np.nan
        y = np.roll(X[:, 0], -20)

        def results():
            own, direct = model(horizon=20).fit(X), model(horizon=20).fit(X, y)
            return own.predict(X), own.backtest(X), direct.backtest(X, y, verbose=True)

        whole = results()
        monkeypatch.setattr(_online_stream, "_BLOCK", 16)
        for found, expected in zip(results(), whole, strict=True):
            assert_array_equal(found, expected)
        assert "100% 19/19" in capsys.readouterr().err

    def test_order_of_scores(self):
        scores = [
            OnlineTimeDelayDMD(fit_intercept=False, horizon=3)
            .fit([1e-100, 1e-100 * a])
            .score(1e-120 * 0.5 ** np.arange(20))
            for a in (0.5, 0.9, 1e200)
        ]
        assert scores[0] == pytest.approx(1)
        assert scores[0] > scores[1] > scores[2] > -np.inf


class TestWithY:
    def test_the_next_state_as_y_gives_the_same_model(self):
        X = plant(noise=0.3)
        own = model(n_delays=3).fit(X)
        direct = model(n_delays=3).fit(X[:-1], X[1:, 0])
        assert_allclose(direct.coef_, own.coef_, atol=1e-6)
        assert direct.predict(X).shape == (300,)

    def test_snapshots_give_their_operator(self):
        X, A = np.random.default_rng(0).normal(size=(50, 2)), [[0.9, 0.2], [-0.2, 0.9]]
        fitted = OnlineTimeDelayDMD().fit(X, X @ np.transpose(A))
        assert_allclose(fitted.A_, A)
        assert_allclose(fitted.forecast(1), [A @ X[-1]])

    @pytest.mark.parametrize("horizon", [1, 5])
    @pytest.mark.parametrize("n_delays", [1, 2])
    def test_dynamics_stay_those_of_x_whatever_y_is(self, horizon, n_delays):
        X = plant()
        X, y = X[:-horizon], 3 + 100 * X[horizon:, 0]
        own = model(n_delays=n_delays).fit(X)
        direct = model(n_delays=n_delays, horizon=horizon).fit(X, y)
        assert_array_equal(direct.eigenvalues_, own.eigenvalues_)
        assert_array_equal(direct.forecast(4), own.forecast(4))

    def test_backtest_learns_y_only_when_it_is_known(self):
        X, y = plant(noise=0.3), np.random.default_rng(1).normal(size=300)
        fitted = model(horizon=5).fit(X, y)
        changed = np.where(np.arange(300) >= 100, 9, y)
        differs = fitted.backtest(X, y) != fitted.backtest(X, changed)
        assert np.argmax(differs) == 105

    @pytest.mark.parametrize(
        ("with_y", "scoring", "n_jobs"),
        [(False, None, 2), (True, None, 1), (True, "neg_mean_squared_error", 1)],
    )
    def test_search_behind_a_scaler(self, with_y, scoring, n_jobs):
        X = 5 + 10 * plant(noise=0.1)
        grid = {"n_delays": [1, 2], "window": [None, 50], "forgetting": [1, 0.99]}
        search = GridSearchCV(
            make_pipeline(StandardScaler(), model()),
            {f"onlinetimedelaydmd__{name}": values for name, values in grid.items()},
            cv=TimeSeriesSplit(2),
            scoring=scoring,
            n_jobs=n_jobs,
        ).fit(X[:-1], X[1:, 0] if with_y else None)
        assert search.best_params_["onlinetimedelaydmd__n_delays"] == 2
        assert search.score(X[:-1], X[1:, 0] if with_y else None) > (
            -2 if scoring else 0.95
        )


class TestTime:
    def test_eigenvalues_are_in_continuous_time(self):
        t = np.arange(300) * 0.01
        fitted = OnlineTimeDelayDMD(2, dt=0.01).fit(np.exp(-0.1 * t) * np.sin(2 * t))
        assert_allclose(fitted.eigenvalues_, [-0.1 - 2j, -0.1 + 2j], atol=1e-7)

    @pytest.mark.parametrize("origin", [0, 5, 1.7e9])
    @pytest.mark.parametrize("size", [1, 7, 300])
    def test_dt_and_gaps_come_from_the_index_in_any_chunks(self, origin, size):
        frame = timed(plant(), origin + np.arange(300) * 0.01)
        frame = frame.drop(frame.index[[70, 71, 200]])
        fitted = model(controls=["u"])
        for start in range(0, len(frame), size):
            fitted.partial_fit(frame.iloc[start : start + size])
        assert fitted.dt_ == pytest.approx(0.01, rel=1e-5)
        assert_allclose(fitted.coef_, [[-0.25, 0, 0.5, 1]], atol=1e-10)

    @pytest.mark.parametrize(
        "index",
        [
            pd.RangeIndex(300),
            pd.Index(np.arange(300) / 8),
            pd.date_range("2024-03-31", periods=300, freq="min", tz="Europe/Berlin"),
            pd.period_range("2024", periods=300, freq="D"),
        ],
    )
    def test_frames_keep_names_and_continue_their_index(self, index):
        frame = timed(plant(), index)
        fitted = model(controls=["u"]).fit(frame.iloc[:280])
        for t in range(280, 290):
            fitted.update(frame.iloc[t] if t % 2 else frame.to_numpy()[t])
        later = frame.iloc[290:]
        ahead = fitted.forecast(10, controls=later)
        pd.testing.assert_frame_equal(ahead, later[["x"]], check_freq=False)
        assert fitted.backtest(frame).index.equals(index)

    def test_polars(self):
        frame = pl.DataFrame(plant(), schema=["x", "u"])
        fitted = model(controls="u").fit(frame)
        assert fitted.predict(frame).columns == fitted.forecast(2).columns == ["x"]

    def test_a_first_sample_can_bring_the_names(self):
        fitted = model(controls=["u"])
        for _, row in timed(plant(20)).iterrows():
            fitted.update(row)
        assert_allclose(fitted.coef_, [[-0.25, 0, 0.5, 1]], atol=1e-10)


class TestExports:
    def test_companion_form(self):
        fitted = model().fit(plant())
        assert_allclose(fitted.A_, [[0, 1], [-0.25, 0.5]], atol=1e-12)
        assert_allclose(fitted.B_, [[0, 0], [0, 1]], atol=1e-12)

    def test_scipy_and_control_have_the_plants_response(self):
        u = np.random.default_rng(0).normal(size=(200, 2))
        drive = lfilter([0, 1, 0.3, -2], 1, u[:, 0]) + lfilter([0, 0, 4], 1, u[:, 1])
        x = lfilter([1], [1, -0.5, 0.25], drive)
        fitted = model(n_delays=3, controls=[1, 2], dt=0.1).fit(np.c_[x, u])
        assert_allclose(dlsim(fitted.to_scipy(), u)[1][:, 0], x, atol=1e-8)
        system, z = fitted.to_control(), np.exp(0.7j)
        assert system.dt == fitted.to_scipy().dt == 0.1
        assert_allclose(system(z)[0, 1], 4 / (z**2 - 0.5 * z + 0.25))

    def test_without_controls_the_input_is_the_constant(self):
        system = OnlineTimeDelayDMD().fit(3 + 0.5 ** np.arange(20)).to_scipy()
        assert_allclose(dlsim(system, np.ones(3), x0=[4])[1][:, 0], [4, 3.5, 3.25])


class TestWarnings:
    def test_a_young_model_says_so_once(self):
        fitted = model()
        with pytest.warns(ForecastWarning, match=r"only 0 pair.* 5 coeff") as caught:
            ahead = [fitted.update(row).forecast(3) for row in plant(20) + 1]
        assert len(caught) == 1
        assert np.isfinite(ahead).all()
        assert_allclose(ahead[0], 1)

    @pytest.mark.parametrize("n_steps", [40, 2000])
    def test_a_diverging_forecast_says_so_once(self, n_steps):
        doubling = OnlineTimeDelayDMD(horizon=n_steps).fit([1, 2, 4, 8])
        before = pickle.dumps(doubling)
        calls = {
            doubling.forecast: n_steps,
            doubling.predict: [1],
            doubling.backtest: [1],
        }
        for method, argument in calls.items():
            with pytest.warns(ForecastWarning, match="diverges"):
                method(argument)
            method(argument)
        assert pickle.dumps(doubling) == before

    def test_a_long_ramp_does_not_diverge(self):
        ramp = OnlineTimeDelayDMD().fit(np.arange(10.0))
        assert ramp.forecast(10_000)[-1] == pytest.approx(10_009)


class TestRefusals:
    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("n_delays", 0),
            ("n_delays", True),
            ("n_delays", 10**6),
            ("window", 2.5),
            ("window", 10**12),
            ("forgetting", 0),
            ("forgetting", 1.5),
            ("alpha", -1),
            ("alpha", np.nan),
            ("alpha", "best"),
            ("horizon", 0),
            ("dt", -1),
            ("fit_intercept", "yes"),
            ("controls", [5]),
        ],
    )
    def test_bad_parameters_are_named(self, name, value):
        unfitted = model(**{name: value})
        shown = str(value).strip("[]")
        for learn, rows in (unfitted.fit, plant()), (unfitted.update, [1.0, 2.0]):
            with pytest.raises(ValueError, match=f"{name}.*{shown}"):
                learn(rows)
        with pytest.raises(NotFittedError):
            unfitted.forecast(1)

    def test_the_shortest_record_fits(self):
        with pytest.raises(ValueError, match=r"has 5 sample.*at least 6"):
            model(n_delays=5).fit(plant(5))
        assert np.isfinite(model(n_delays=5).fit(plant(6)).coef_).all()

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda m: m.update(np.array([1, np.inf])), "x contains an infinite"),
            (lambda m: m.update(np.array([np.nan, np.inf])), "x contains an infinite"),
            (lambda m: m.update(np.ones(3)), "x has 3 values"),
            (lambda m: m.update(1.0), "x has 1 values"),
            (lambda m: m.update(np.ones((2, 2))), "partial_fit"),
            (lambda m: m.update(["1", "2"]), "text"),
            (lambda m: m.update([1, [2, 3]]), "differ in length"),
            (lambda m: m.update(np.array([1, 2j])), "complex"),
            (lambda m: m.update(pd.Series({"u": 1, "x": 2})), "names"),
            (lambda m: m.update([1, 2], 3), "began with no y"),
            (lambda m: m.partial_fit(timed([[1, 2], [np.inf, 0]])), "infinite"),
            (lambda m: m.partial_fit(timed(plant())), "goes back by 2.99 s"),
            (lambda m: m.partial_fit(timed(plant(), 3 + np.arange(300.0))), "dt=0.01"),
            (lambda m: m.fit(plant(2)), "too short"),
            (lambda m: m.fit(plant(), np.full(300, np.nan)), "y is NaN"),
            (lambda m: m.forecast(0), "n_steps"),
            (lambda m: m.forecast(3, controls=np.ones((2, 1))), "3 forecast rows"),
            (lambda m: m.forecast(1, controls=np.array([[np.nan]])), "NaN"),
            (lambda m: m.forecast(1, X=timed([[1, 2], [np.nan, 0]])), "is a gap"),
        ],
    )
    def test_a_refusal_leaves_the_model_as_it_was(self, call, message):
        fitted = model().fit(timed(plant()))
        before = joblib.hash(fitted)
        with pytest.raises(ValueError, match=message):
            call(fitted)
        assert joblib.hash(fitted) == before

    def test_settings_cannot_change_in_mid_stream(self):
        fitted = model().fit(plant()).set_params(window=10)
        with pytest.raises(ValueError, match="window has changed from None to 10"):
            fitted.update(np.ones(2))
        fitted.fit(plant()).update(np.ones(2))

    def test_a_model_of_y_needs_y(self):
        fitted = model().fit(plant(), np.ones(300))
        for call, rows in (fitted.update, np.ones(2)), (fitted.backtest, plant()):
            with pytest.raises(ValueError, match=r"began with a y of 1 col.* got no y"):
                call(rows)


def test_copies_and_memory_maps_have_their_own_stream(tmp_path):
    X = plant(noise=0.3)
    fitted = model(window=50).fit(X[:200])
    joblib.dump(fitted, tmp_path / "model")
    copies = [copy.copy(fitted), joblib.load(tmp_path / "model", mmap_mode="r")]
    for each in [fitted, *copies]:
        for row in X[200:]:
            each.update(row)
        assert_array_equal(each.coef_, fitted.coef_)


def test_nothing_compiles_after_the_first_update():
    model().update([1.0, 2.0])
    X = np.asfortranarray(plant(noise=0.3))
    X.flags.writeable = False
    with event.install_recorder("numba:compiler_lock") as compiling:
        for rows in X, X[::2], X.astype(">f4"):
            for settings in {"window": np.int32(40), "forgetting": 1}, {"alpha": 0}:
                for y in None, rows[:, 0]:
                    fitted = model(**settings).fit(rows, y)
                    fitted.update(rows[0], None if y is None else 1)
                    fitted.forecast(np.int8(5), controls=rows[:5, 1:])
                    fitted.forecast(2, X=rows)
                    fitted.predict(rows)
                    fitted.score(rows, y)
    assert not compiling.buffer
