"""The defaults on records of many kinds: right, or a warning that says why not."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from scipy.signal import lfilter

from benchmarks import havok_defaults, random_plants
from havok_sklearn import HAVOKModel
from havok_sklearn.exceptions import FitWarning, ForecastWarning

rng = np.random.default_rng
T = np.arange(2000)
RING = np.exp(-0.002 * T) * (np.cos(0.13 * T) + 0.5 * np.cos(0.44 * T))
X = RING + 0.01 * rng(0).normal(size=2000)
POLES = np.array([-0.002 + 0.13j, -0.002 - 0.13j, -0.002 + 0.44j, -0.002 - 0.44j])
DAILY = np.sin(np.pi * T[:1000] / 24) + 0.5 * np.sin(np.pi * T[:1000] / 6)


def with_holes(x, share, seed=1):
    return np.where(rng(seed).random(x.shape) < share, np.nan, x)


def ambient(n_rows, seed, noise=0.3):
    """Return two modes under white forces that aren't measured."""
    draw = rng(seed).normal
    modes = [
        lfilter([w**1.5], np.poly(np.exp([p, p.conjugate()])), draw(size=n_rows))
        for w, p in [(0.12, -0.0024 + 0.12j), (0.31, -0.0047 + 0.31j)]
    ]
    return sum(modes) + noise * draw(size=n_rows)


@pytest.mark.parametrize(
    "record",
    [
        np.c_[X, rng(1).normal(size=2000)],
        np.c_[X, 1e6 * rng(1).normal(size=2000), np.full(2000, 0.1)],
        with_holes(X, 0.1),
        with_holes(np.tile(X, (8, 1)).T, 0.02),
        with_holes(RING, 0.1),
    ],
    ids=["a channel of noise", "a loud and a dead one", "gaps", "in 8 copies", "clean"],
)
def test_both_modes_are_found(record):
    assert_allclose(HAVOKModel().fit(record).eigenvalues_, POLES, atol=2e-5)


def test_gaps_between_separate_hits_are_not_bridged():
    hits = [a * np.exp(-0.01 * T[:150]) * np.cos(0.4 * T[:150] + a) for a in (1, 2, 3)]
    x = np.concatenate([np.append(hit, np.nan) for hit in hits])
    x += 0.01 * rng(0).normal(size=len(x))
    found = HAVOKModel().fit(x).eigenvalues_
    assert_allclose(found, [-0.01 + 0.4j, -0.01 - 0.4j], atol=2e-4)


@pytest.mark.parametrize(
    ("rows", "size"), [([700], 35), ([700], 1e6), ([300, 301, 1200], 8), ([6], 20)]
)
def test_spikes_are_named_and_left_out(rows, size):
    x = X.copy()
    x[rows] = size
    with pytest.warns(FitWarning, match=f"spike at row {str(rows)[1:-1]},"):
        model = HAVOKModel().fit(x)
    assert_allclose(model.eigenvalues_, POLES, atol=2e-5)


def test_a_shock_that_the_system_answers_is_no_spike():
    shocks = rng(0).normal(size=1000) + 40 * (T[:1000] == 500)
    found = HAVOKModel().fit(lfilter([1], [1, -0.9], shocks)).eigenvalues_
    assert found[0] == pytest.approx(np.log(0.9), abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_unequal_noise_adds_no_states_to_a_driven_mode(seed):
    draw = rng(seed).normal
    u = draw(size=2000)
    mode = lfilter([0, 1], [1, -np.exp(-0.01 + 0.3j)], u)
    y = np.outer(mode, np.exp(1j * draw(size=4))).real
    y += [0.001, 0.002, 0.01, 0.05] * y.std(axis=0) * draw(size=y.shape)
    found = HAVOKModel(controls=[4]).fit(np.c_[y, u]).eigenvalues_
    assert_allclose(found, [-0.01 + 0.3j, -0.01 - 0.3j], atol=1e-5)


@pytest.mark.parametrize("seed", range(20_000, 20_012))
def test_a_random_plant_is_right_in_any_units(seed):
    plant = random_plants.random_plant(seed)
    model = HAVOKModel(dt=random_plants.DT, controls=plant.controls)
    found = model.fit(plant.recordings).eigenvalues_
    assert random_plants.misses(found, plant.eigenvalues).max() < 0.05
    assert found.real.max() < 0
    units = 10 ** rng(seed).uniform(-6, 6, plant.recordings[0].shape[1])
    converted = model.fit([x * units for x in plant.recordings]).eigenvalues_
    assert_allclose(converted, found, rtol=1e-6)


def test_many_tones_of_one_size_are_all_found():
    omegas = np.linspace(0.2, 2.9, 20) + rng(0).uniform(-0.03, 0.03, 20)
    x = np.cos(np.outer(T, omegas) + omegas**2).sum(axis=1) + rng(1).normal(
        0, 0.1, 2000
    )
    assert_allclose(HAVOKModel().fit(x).eigenvalues_[::2], 1j * omegas, atol=1e-4)


def test_a_trend_and_a_resonance_are_forecast_exactly():
    t = T[:600] / 100
    x = 1 + 2 * t - 0.3 * t**2 + t * np.sin(20 * t)
    assert_allclose(HAVOKModel().fit(x[:500]).forecast(100), x[500:], atol=1e-6)


def test_the_real_series_are_forecast_as_well_as_by_autoreg():
    for name, _, _, over_all_steps, at_the_last in havok_defaults.forecasts():
        assert max(over_all_steps, at_the_last) < 1.1, name


def test_a_season_of_random_shape_is_spanned_and_fades_to_the_mean():
    x = 10 + lfilter([1], np.r_[1, np.zeros(23), -0.9], rng(3).normal(size=3000))
    model = HAVOKModel().fit(x)
    assert_allclose(model.forecast(24), 10 + 0.9 * (x[-24:] - 10), atol=0.7)
    assert_allclose(model.forecast(3000)[-24:], x.mean(), atol=0.1)


def test_a_randomly_driven_mode_is_right_without_a_warning():
    x = lfilter([1], [1, -1.8, 0.95], rng(0).normal(size=20_000))
    found = np.exp(HAVOKModel().fit(x).eigenvalues_)
    assert_allclose(found, np.roots([1, -1.8, 0.95]), atol=0.005)


@pytest.mark.parametrize("n_rows", [5000, 30_000])
def test_ambient_vibration_points_to_identify_modes(n_rows):
    with pytest.warns(FitWarning, match="not modes.*identify_modes"):
        HAVOKModel().fit(ambient(n_rows, 0))


def test_the_real_tower_points_to_identify_modes(recording):
    tower = np.load(recording("tower.npz"))["acceleration"][:40_000]
    with pytest.warns(FitWarning, match="not modes.*identify_modes"):
        HAVOKModel(dt=0.01).fit(tower)


def test_a_plant_that_no_linear_model_follows_is_reported():
    u = rng(0).normal(size=2000)
    y = lfilter([0, 1], [1, -1.6, 0.9], u + u**2)
    with pytest.warns(FitWarning, match=r"misses it by [6-9]\d%.*DelaySINDy"):
        HAVOKModel(controls=[1]).fit(np.c_[y, u])


def test_the_real_silverbox_runs_stably(recording):
    data = np.load(recording("silverbox.npz"))
    model = HAVOKModel(controls=[1]).fit(data["train"][:4000])
    test = data["test"]
    assert model.eigenvalues_.real.max() < 0
    assert np.sqrt(np.mean((model.simulate(test) - test[:, :1]) ** 2)) < 7.5e-3


def test_a_late_gap_warns_only_if_the_forecast_suffers():
    y = DAILY.copy()
    y[-2] = np.nan
    model = HAVOKModel().fit(y)
    for history in None, y:
        with pytest.warns(ForecastWarning, match="history is short.* 1 row"):
            model.forecast(12, history)
    y = np.where(T[:988] == 978, np.nan, DAILY[:988])
    assert_allclose(model.forecast(12, y), DAILY[988:], atol=1e-5)


def test_the_selection_lists_what_was_tried():
    model = pickle.loads(pickle.dumps(HAVOKModel().fit(X)))
    table = model.selection_
    assert len({len(column) for column in table.values()}) == 1
    (chosen,) = table["params"][table["chosen"]]
    assert chosen == {"n_delays": model.n_delays_, "rank": 4}
    assert table["error"][table["chosen"]] < 1.001 * table["error"].min()
    assert not len(HAVOKModel(20, 4).fit(X).selection_["error"])


@pytest.mark.parametrize("settings", [{}, {"n_delays": 60, "rank": 2}])
def test_stable_decides_on_growth(settings):
    x = np.exp(0.004 * T[:600]) * np.sin(0.3 * T[:600]) + rng(0).normal(0, 0.01, 600)
    for stable, rate in ("auto", 0.004), (False, 0.004), (True, -0.004):
        model = HAVOKModel(stable=stable, **settings).fit(x)
        assert model.eigenvalues_[0] == pytest.approx(rate + 0.3j, abs=1e-4)
        ahead = np.abs(model.forecast(600))
        assert (ahead[-50:].max() > ahead[:50].max()) == (rate > 0)


def test_stable_decides_on_the_growth_of_a_plant():
    u = rng(0).normal(size=300)
    X = np.c_[lfilter([0, 1], [1, -1.01], u) + rng(1).normal(0, 0.01, 300), u]
    for stable, sign in ("auto", 1), (False, 1), (True, -1):
        model = HAVOKModel(10, 1, controls=[1], stable=stable).fit(X)
        assert model.eigenvalues_[0] == pytest.approx(sign * np.log(1.01), abs=1e-4)
    with pytest.raises(ValueError, match="stable must be True, False or 'auto', got 1"):
        HAVOKModel(stable=1).fit(X)


@pytest.mark.parametrize("seed", range(8))
def test_a_steady_tone_never_grows(seed):
    x = np.sin(0.3 * T[:600]) + rng(seed).normal(0, 0.1, 600)
    assert HAVOKModel().fit(x).eigenvalues_.real.max() <= 0


@pytest.mark.parametrize("seed", range(8))
def test_taking_growth_out_keeps_a_model_sparse(seed):
    x = np.sin(0.3 * T) + rng(seed).normal(0, 0.1, 2000)
    with pytest.warns(FitWarning, match="above the signal's own rank"):
        model = HAVOKModel(40, 8, threshold=0.01).fit(x)
    assert ((model.coef_ != 0) == (model.regressor_.coef_ != 0)).all()
    assert np.count_nonzero(model.coef_) <= 40
    assert model.eigenvalues_.real.max() * len(x) < 0.01
    assert np.abs(model.eigenvalues_ - 0.3j).min() < 1e-3


def test_modes_tell_strong_from_weak():
    steady = np.c_[3 * np.cos(0.13 * T) + np.cos(0.44 * T), -np.cos(0.13 * T)]
    modes = HAVOKModel(dt=0.5).fit(steady).modes()
    assert_allclose(modes.eigenvalue, [0.26j, 0.88j], atol=1e-9)
    assert_allclose(modes.amplitude, [3, 1], rtol=0.01)
    assert_allclose(modes.shape, [[1, -1 / 3], [1, 0]], atol=1e-6)
    with pytest.warns(FitWarning, match="need not be modes"):
        HAVOKModel(20, 5, n_forcing=1).fit(X).modes()


@pytest.mark.parametrize("settings", [{}, {"n_delays": 20, "rank": 2}])
@pytest.mark.parametrize("derivative", [0, 1, 2])
@pytest.mark.parametrize("held", [False, True])
def test_the_export_has_the_true_gain_near_nyquist(settings, derivative, held):
    omega = 2 * np.pi * 7.3
    plant = signal.lti([1] + [0] * derivative, [1, 0.04 * omega, omega**2])
    lines = 2 * np.pi * np.arange(1, 800) / 40
    waves = np.exp(1j * (np.outer(T / 50, lines) + rng(0).uniform(0, 7, len(lines))))
    u = waves.sum(axis=1).real
    y = (waves @ plant.freqresp(lines)[1]).real
    if held:
        y = signal.lsim(plant, u, T / 50, interp=False)[1]
    y += 1e-3 * y.std() * rng(1).normal(size=len(y))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The controls are constant")
        model = HAVOKModel(dt=0.02, controls=[1], **settings).fit(np.c_[y, u])
    omegas = 2 * np.pi * np.array([5, 7.3, 14.5])
    found = model.to_control()(1j * omegas)[0, -1]
    assert_allclose(found, plant.freqresp(omegas)[1], rtol=0.03)


def test_an_unstable_plant_under_feedback_keeps_its_growth_and_says_so():
    dither = rng(0).normal(size=2000)
    x = lfilter([0, 1], [1, -0.5], dither)
    X = np.c_[x + rng(1).normal(0, 1e-4, 2000), dither - 0.6 * x]
    with pytest.warns(FitWarning, match="grows at 0.095.*feedback"):
        model = HAVOKModel(controls=[1]).fit(X)
    assert_allclose(np.exp(model.eigenvalues_), [1.1], atol=1e-3)


def test_a_real_shaker_test_gets_no_growth(recording):
    data = np.load(recording("aircraft.npz"))
    X = signal.decimate(
        np.c_[data["acceleration"], data["force"]].astype(float), 8, axis=0
    )
    assert HAVOKModel(controls=[3]).fit(X).eigenvalues_.real.max() < 0


def test_a_finely_sampled_shaker_test_is_followed(recording):
    data = np.load(recording("aircraft.npz"))
    X = np.c_[data["acceleration"], data["force"]].astype(float)[:20_000]
    errors = HAVOKModel(controls=[3]).fit(X).simulate(X) - X[:, :3]
    assert np.mean(errors.std(axis=0) / X[:, :3].std(axis=0)) < 0.2


def test_a_real_hammer_hit_is_right_or_points_to_identify_modes(recording):
    data = np.load(recording("hammer.npz"))
    X = np.c_[data["acceleration"][0], data["force"][0]]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FitWarning)
        modes = HAVOKModel(controls=[1], dt=1 / 25_600).fit(X).modes()
    nearest = np.argmin(np.abs(modes.frequency - 810.32))
    assert modes.frequency[nearest] == pytest.approx(810.32, rel=1e-3)
    is_right = modes.damping_ratio[nearest] == pytest.approx(0.00127, rel=0.2)
    assert is_right or any("identify_modes" in str(each.message) for each in caught)


def test_a_mode_too_brief_to_resolve_is_pointed_out():
    brief = 0.15 * np.exp(-0.7 * T) * np.cos(1.7 * T)
    with pytest.warns(FitWarning, match="first rows.*dies within a few rows"):
        HAVOKModel().fit(X + brief)
