"""A floor under every default: closed loops, poor inputs, short records and bands."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.base import clone

from benchmarks import daisy, random_plants
from havok_sklearn import DelaySINDy, HAVOKModel, NonlinearHAVOK, OnlineTimeDelayDMD
from havok_sklearn.exceptions import FitWarning, HavokWarning

rng = np.random.default_rng
T = np.arange(2000)
SEARCHED = HAVOKModel, DelaySINDy, NonlinearHAVOK
searched = pytest.mark.parametrize("kind", SEARCHED)


def seeded(kinds, count):
    """Return each kind with some seeds; the slow one with a third of them."""
    return [
        (kind, seed)
        for kind in kinds
        for seed in range(count // 3 if kind is NonlinearHAVOK else count)
    ]


def loop(steps):
    """Return the log of ``x' = 0.9 x + 0.1 u`` under PI control."""
    target = steps * np.repeat((draw := rng(0)).choice([-1.0, 1.0], 80), 50)
    disturbance = lfilter([1], [1, -0.9], 0.1 * draw.normal(size=4000))
    x, integral, rows = 0, 0, []
    for goal, d in zip(target, disturbance, strict=True):
        integral += 0.3 * (goal - x - d)
        u = 2 * (goal - x - d) + integral
        rows.append([x + d, u])
        x = 0.9 * x + 0.1 * u
    return np.array(rows)


def step_response(model, n_steps, control=0):
    rest = np.zeros((200, model.n_features_in_))
    plan = np.zeros((n_steps, model.n_features_in_ - 1))
    idle = model.forecast(n_steps, rest, plan)
    plan[:, control] = 1
    return (model.forecast(n_steps, rest, plan) - idle)[:, 0]


def quietly(call):
    """Return a call's result, and whether it warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HavokWarning)
        return call(), bool(caught)


@searched
def test_a_loop_at_a_constant_setpoint_is_not_identified(kind):
    with pytest.warns(FitWarning, match="not identified.*feedback.*setpoint"):
        model = kind(controls=[1]).fit(loop(0)[:1500])
    assert not model.controls_identified_.any()


@searched
def test_an_excited_loop_gives_the_plant_and_not_its_controller(kind):
    model = kind(controls=[1]).fit(loop(0.3))
    assert model.controls_identified_.all()
    assert_allclose(step_response(model, 60), 1 - 0.9 ** T[:60], atol=0.15)


@pytest.mark.parametrize("seed", [4, 10, 41])
def test_unstable_and_integrating_plants_are_found_under_feedback(seed):
    _, error, warned = random_plants.loop_outcome(seed)
    assert error < 0.1
    assert not warned


@searched
def test_a_step_with_no_rest_before_it_is_not_identified(kind):
    u = np.r_[0, np.full(799, 50.0)]
    heat = 21 + lfilter([0, 0.007], [1, -0.99], u) + rng(0).normal(0, 0.1, 800)
    with pytest.warns(FitWarning, match="not identified"):
        assert not kind(controls=[1]).fit(np.c_[heat, u]).controls_identified_.any()


@searched
def test_a_single_step_after_a_rest_gives_the_gain(kind):
    u = 50.0 * (T[:800] >= 100)
    heat = 21 + lfilter([0, 0.007], [1, -0.99], u) + rng(0).normal(0, 0.1, 800)
    model = kind(controls=[1]).fit(np.c_[heat, u])
    assert model.forecast(900, controls=np.zeros(900))[-1] == pytest.approx(21, abs=0.7)


@pytest.mark.parametrize("noise", [1e-4, 3e-3, 0.03])
def test_inputs_in_a_fixed_ratio_are_told_apart_or_warned_of(noise):
    u, dither, hiss = rng(0).normal(size=(3, 2000))
    U = np.c_[u, 2 * u + 0.02 * dither]
    y = lfilter([0, 0.1], [1, -0.9], U @ [1, -0.2]) + noise * hiss
    model, warned = quietly(lambda: HAVOKModel(controls=[1, 2]).fit(np.c_[y, U]))
    assert warned == (noise > 1e-3) == (not model.controls_identified_.any())
    gains = [step_response(model, 200, control)[-1] for control in (0, 1)]
    assert warned or gains == pytest.approx([1, -0.2], abs=0.02)


def test_an_input_that_steps_in_the_last_rows_leaves_the_pole():
    X = np.c_[1 + 0.95 ** T[:200], T[:200] >= 197]
    model, _ = quietly(lambda: HAVOKModel(controls=[1]).fit(X))
    assert np.abs(np.exp(model.eigenvalues_) - 0.95).min() < 1e-3


def test_feedthrough_can_be_forbidden_and_demanded():
    u, hiss = rng(0).normal(size=(2, 600))
    X = np.c_[lfilter([0.7, 0.2], [1, -0.5], u) + 0.01 * hiss, u]
    for given, direct in ("auto", 0.7), (True, 0.7), (False, 0):
        model = HAVOKModel(10, 1, controls=[1], feedthrough=given).fit(X)
        assert model.linear_model().D.item() == pytest.approx(direct, abs=0.01)
        assert model.chosen_params_["feedthrough"] is bool(direct)


@searched
def test_the_band_of_a_random_walk_grows_as_the_root_of_the_step(kind):
    model = kind().fit(rng(1).normal(size=200).cumsum())
    assert_allclose(model.forecast(9, return_std=True)[1], np.sqrt(T[1:10]), rtol=0.4)


def test_the_band_after_a_step_is_of_the_records_size():
    model = OnlineTimeDelayDMD(4).fit(1.0 * (T[:200] > 96))
    assert model.forecast(20, return_std=True)[1].max() <= 1


def test_a_step_in_ten_rows_is_not_continued():
    x = (T[:10] > 6) + 0.01 * rng(10).normal(size=10)
    assert_allclose(HAVOKModel().fit(x).forecast(5), 1, atol=0.5)


def test_a_spiky_season_is_forecast_better_than_by_its_mean():
    shape = np.exp(1.5 * np.sin(np.pi * T[:336] / 12))
    expected, errors = shape[288:] * np.exp(0.7**2 / 2), []
    for seed in range(5):
        x = shape[:288] * rng(seed).lognormal(0, 0.7, 288)
        model, _ = quietly(lambda x=x: HAVOKModel().fit(x))
        errors.append(np.sqrt(np.mean((model.forecast(48) - expected) ** 2)))
    assert np.mean(errors) < 0.8 * np.std(expected)


def short_record(seed):
    draw = rng(seed)
    n = int(np.exp(draw.uniform(np.log(8), np.log(300))))
    t, middle = T[:n], draw.uniform(0.2, 0.9) * n
    shapes = [
        draw.normal(size=n).cumsum(),
        1.0 * (t > middle),
        np.tanh((t - middle) / (0.1 * n)),
        draw.poisson(draw.uniform(0.3, 9), n),
        np.sin(draw.uniform(0.05, 3) * t),
    ]
    return shapes[seed % 5] + draw.choice([0, 0.01, 0.1]) * draw.normal(size=n)


@pytest.mark.parametrize(
    ("kind", "seed"), seeded([*SEARCHED, lambda: OnlineTimeDelayDMD(4)], 10)
)
def test_no_forecast_or_band_is_wild_without_a_warning(kind, seed):
    x = short_record(seed)
    model, _ = quietly(lambda: kind().fit(x))
    (mean, std), warned = quietly(lambda: model.forecast(30, return_std=True))
    assert np.isfinite(std).all()
    assert warned or max(np.abs(mean - x.mean()).max(), std.max()) <= 20 * np.ptp(x)


@pytest.mark.parametrize(
    "baseline", ["mean", "persistence", "drift", "season", "ridge"]
)
def test_a_baseline_is_a_whole_model(baseline):
    x = 5 + 0.1 * T[:60] + np.tile([3.0, -1, 0, -2], 15) + rng(0).normal(0, 0.1, 60)
    n_delays = {"drift": 8, "season": 4, "ridge": 5}.get(baseline, 1)
    model, _ = quietly(lambda: HAVOKModel(n_delays, baseline=baseline).fit(x))
    lagged = np.c_[np.ones(55), np.lib.stride_tricks.sliding_window_view(x[:-1], 5)]
    expected = {
        "mean": x.mean(),
        "persistence": x[-1],
        "drift": (x[-4] - x[-4:].mean() + 0.7 * (x[-8] - x[-8:-4].mean())) / 1.7
        + x[-4:].mean()
        + 0.7 * (x[-4:].mean() - x[-8:-4].mean()),
        "season": x[-4],
        "ridge": np.r_[1, x[-5:]] @ np.linalg.lstsq(lagged, x[5:])[0],
    }
    forecast = model.forecast(6)
    assert forecast[0] == pytest.approx(expected[baseline])
    system, rows = model.linear_model(), []
    state = system.state
    for _ in range(6):
        rows.append((system.C @ state + system.output_offset).item())
        state = system.A @ state + system.state_offset
    assert_allclose(rows, forecast)
    assert model.to_scipy().A.shape == (model.rank_,) * 2


def record_of_a_kind(seed):
    draw = rng(seed)
    if seed % 3 == 0:
        plant = random_plants.random_plant(seed)
        return [x[:400] for x in plant.recordings[:1]], plant.controls
    if seed % 3 == 1:
        tones = np.cos(np.outer(T[:500], draw.uniform(0.1, 2, 2))).sum(axis=1)
        return tones + draw.choice([0, 0.05]) * draw.normal(size=500), None
    poles = [[1, -1], [1, -1.6, 0.9], [1, 0.5]][draw.integers(3)]
    return lfilter([1], poles, draw.normal(size=draw.integers(40, 900))), None


@pytest.mark.parametrize(("kind", "seed"), seeded(SEARCHED, 9))
def test_the_chosen_parameters_give_the_same_model_without_a_search(kind, seed):
    X, controls = record_of_a_kind(seed)
    model, _ = quietly(lambda: kind(controls=controls).fit(X))
    assert not any(
        value == "auto"
        for value in model.chosen_params_.values()
        if isinstance(value, str)
    )
    again, _ = quietly(lambda: clone(model).set_params(**model.chosen_params_).fit(X))
    assert len(again.selection_["error"]) <= 1
    ours, theirs = (quietly(lambda m=m: m.predict(X))[0] for m in (model, again))
    assert_allclose(
        np.concatenate(theirs, None), np.concatenate(ours, None), rtol=1e-7, atol=1e-9
    )


def test_the_window_and_rank_alone_give_a_random_record_its_poles():
    x = lfilter([1], [1, -1.6, 0.9], rng(0).normal(size=3000))
    model = HAVOKModel().fit(x)
    assert (model.n_delays_, model.rank_) == (2, 2)
    assert_allclose(np.exp(model.eigenvalues_), np.roots([1, -1.6, 0.9]), atol=0.01)
    assert_allclose(HAVOKModel(2, 2).fit(x).eigenvalues_, model.eigenvalues_)


def test_the_real_double_pendulum_is_forced_or_warned_of(recording):
    X = pd.read_csv(recording("pendulum_double.csv"), index_col=0)
    model, warned = quietly(lambda: HAVOKModel().fit(X))
    assert warned or model.n_forcing_


@pytest.mark.parametrize(
    ("name", "arx"), [("glass_furnace", 48.4), ("distillation", 75.6)]
)
def test_a_drifting_real_plant_runs_as_well_as_a_ridge_arx(recording, name, arx):
    X = np.load(recording("daisy.npz"))[name]
    assert daisy.free_run(HAVOKModel, X, *daisy.PLANTS[name])[0] < 1.15 * arx


def test_a_real_arm_under_tight_control_gets_no_spurious_growth(recording):
    log = pd.read_csv(recording("robot_excited.csv"), index_col=0).to_numpy()[:6000]
    with pytest.warns(FitWarning, match="not identified"):
        model = HAVOKModel(controls=[4, 5]).fit(log)
    # An arm that falls over takes some hundred rows to do so.
    assert model.eigenvalues_.real.max() < 0.02


def test_a_dead_channel_does_not_hide_a_season():
    season = np.tile([3.0, -1, 0, 5, -2, 1], 16)
    X = np.c_[season + rng(0).normal(0, 0.1, 96), np.full(96, 0.101)]
    model = HAVOKModel(24, baseline="season").fit(X)
    assert_allclose(model.forecast(6), np.c_[season[:6], X[:6, 1]], atol=0.25)


def test_a_dead_state_beside_a_dead_control_is_forecast_as_its_level():
    X = np.c_[np.zeros(200), rng(0).normal(size=200), np.full(200, 10.0)]
    with pytest.warns(FitWarning):
        model = HAVOKModel(controls=[2]).fit(X)
    assert_allclose(model.forecast(3)[:, 0], 0, atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_noise_is_not_judged_on_rows_that_fill_its_gaps(seed):
    x = rng(seed).normal(size=230)
    x[30::31] = np.nan
    table = quietly(lambda: HAVOKModel().fit(x))[0].selection_
    judged = (table["test"] == "forecast") & np.isfinite(table["error"])
    assert table["param_n_delays"][judged].max() <= 30


@pytest.mark.parametrize("n_rows", range(12, 22))
def test_a_state_that_moves_only_in_its_last_row_has_a_ridge_model(n_rows):
    X = np.c_[np.full(n_rows, 1.1), rng(0).normal(size=n_rows)]
    X[-1, 0] += 0.003
    model, _ = quietly(lambda: HAVOKModel(1, controls=[1], baseline="ridge").fit(X))
    assert_allclose(model.predict(X[:-1]), 1.1, atol=0.01)
