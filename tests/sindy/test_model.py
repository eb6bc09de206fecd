"""DelaySINDy finds known equations, and models plants that it can only approximate."""

import pickle
import re

import numpy as np
import pysindy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from benchmarks._plants import record
from havok_sklearn import DelaySINDy, HankelEmbedder
from havok_sklearn.datasets import make_lorenz, make_two_mass_oscillator
from havok_sklearn.exceptions import FitWarning, ForecastWarning
from havok_sklearn.metrics import free_run_scorer, mac


def iterate(step, u, start=0.0):
    """Return x and u of ``x[t+1] = step(x[t], x[t-1], u[t], u[t+1])``."""
    x = np.full(len(u), start)
    for t in range(1, len(u) - 1):
        x[t + 1] = step(x[t], x[t - 1], u[t], u[t + 1])
    return np.c_[x, u]


def uniform(n, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, n)


def noisy(X, share, seed=1):
    spread = np.append(X[:, :-1].std(axis=0), 0)
    return X + share * spread * np.random.default_rng(seed).standard_normal(X.shape)


def terms(model):
    pairs = zip(model.get_feature_names_out(), model.coef_[0], strict=True)
    return {name: value for name, value in pairs if value}


def duffing(x, old, u, _):
    return 1.5 * x - 0.8 * old - 0.2 * x**3 + 0.2 * u


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-10), (1e-3, 1e-2)])
def test_the_henon_map_comes_back_from_x_alone(noise, tolerance):
    x = iterate(lambda x, old, *_: 1 - 1.4 * x**2 + 0.3 * old, np.zeros(1100))[100:, 0]
    model = DelaySINDy().fit(x + noise * uniform(1000))
    expected = {"1": 1, "x0[t-1]": 0.3, "x0[t]^2": -1.4}
    assert terms(model) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("direct", [0, 0.3])
def test_products_come_back_and_a_direct_term_only_where_there_is_one(direct):
    X = iterate(
        lambda x, old, u, new: 0.5 * x + 0.2 * old * u + direct * new + u, uniform(600)
    )
    expected = {"x0[t]": 0.5, "x0[t-1] x1[t]": 0.2, "x1[t]": 1}
    expected |= {"x1[t+1]": direct} if direct else {}
    model = DelaySINDy(controls=[1]).fit(noisy(X, 0.002))
    assert terms(model) == pytest.approx(expected, rel=0.01)
    assert ("x1[t+1]" in model.get_feature_names_out()) == bool(direct)


def test_with_numbers_given_it_is_the_three_steps():
    X = noisy(iterate(duffing, uniform(500)), 0.01)
    model = DelaySINDy(2, 3, threshold=0.03, controls=[1], refine=False).fit(X)
    vectors = HankelEmbedder(2, padding="drop").fit_transform(X)[:-1]
    table = np.asarray(pysindy.PolynomialLibrary(3).fit_transform(vectors))
    sizes = np.sqrt(np.mean(table**2, axis=0))
    peer = pysindy.STLSQ(0.03 * X[:, 0].std(), alpha=0).fit(table / sizes, X[2:, 0])
    assert_allclose(model.coef_, peer.coef_ / sizes, atol=1e-10)
    assert 4 <= np.count_nonzero(model.coef_) < 10


def test_the_coefficients_are_in_measurement_units_whatever_the_offset():
    X = iterate(duffing, uniform(500)) * [3, 0.1] + [30, -2]
    model = DelaySINDy(2, 3, controls=[1]).fit(X)
    table = pysindy.PolynomialLibrary(3).fit_transform(model.embedder_.transform(X))
    assert_allclose((np.asarray(table) @ model.coef_.T)[1:-1], X[2:, :1], atol=1e-6)


def test_refinement_removes_the_bias_of_noisy_states():
    X = noisy(iterate(duffing, uniform(3000)), 0.1)
    plain, refined = (
        DelaySINDy(2, 3, threshold=0.05, controls=[1], refine=refine).fit(X)
        for refine in (False, True)
    )
    assert_array_equal(plain.coef_ != 0, refined.coef_ != 0)
    assert terms(plain)["x0[t-1]"] != pytest.approx(-0.8, rel=0.05)
    assert terms(refined)["x0[t-1]"] == pytest.approx(-0.8, rel=0.01)


def test_a_library_of_sines_finds_a_pendulum():
    def pendulum(x, old, u, _):
        return 1.7 * x - 0.7 * old - 0.3 * np.sin(x) + 0.5 * u

    library = pysindy.PolynomialLibrary(1) + pysindy.FourierLibrary()
    X = iterate(pendulum, uniform(400))
    model = DelaySINDy(2, library=library, threshold=0.03, controls=[1])
    model.fit(noisy(X, 0.002))
    expected = {"x0[t]": 1.7, "x0[t-1]": -0.7, "sin(1 x0[t])": -0.3, "x1[t]": 0.5}
    assert terms(model) == pytest.approx(expected, rel=0.01)
    assert not hasattr(library, "n_output_features_")
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.simulate(X)[:, 0], X[:, 0], atol=0.02)


def test_a_custom_library_survives_cloning():
    library = pysindy.CustomLibrary([lambda x: x, lambda x: np.tanh(x)])
    model = clone(DelaySINDy(2, library=library)).set_params(controls=[1])
    model.fit(iterate(lambda x, _, u, __: 0.5 * x - np.tanh(u), 3 * uniform(200)))
    assert model.equations() == ["x0[t+1] = 0.5 f0(x0[t]) - 1 f1(x1[t])"]


def test_the_modes_of_a_cubic_chain_are_those_of_its_linear_part():
    chain = make_two_mass_oscillator(
        dt=0.2,
        damping_ratio=0.1,
        force=3 * uniform(2000),
        cubic_stiffness=1.0,
        noise=0.01,
        random_state=0,
    )
    model = DelaySINDy(controls=[2], dt=0.2).fit(np.c_[chain.data, chain.force])
    modes = model.modes()
    strongest = np.sort(np.argsort(modes.amplitude)[-2:])
    true = chain.eigenvalues[chain.eigenvalues.imag > 0]
    assert_allclose(modes.eigenvalue[strongest], true, rtol=0.002)
    assert_allclose(
        mac(modes.shape[strongest], [[1, 1], [1, -1]]), np.eye(2), atol=1e-3
    )


def test_the_modes_are_those_about_the_equilibrium():
    X = iterate(lambda *state: duffing(*state) + 0.5, uniform(300) / 2, start=1.0)
    pole = np.roots([1, -(1.5 - 0.2 * 3), 0.8]).max()  # at rest, x is 1
    modes = DelaySINDy(2, 3, controls=[1]).fit(X).modes()
    assert_allclose(modes.eigenvalue, [np.log(pole)], rtol=1e-8)


@pytest.mark.parametrize(
    ("plant", "least"),
    [
        ("linear", 0.9999),
        ("motor's angle", 0.99),
        ("input saturates, clip", 0.99),
        ("state saturates", 0.95),
        ("dead time, square", 0.9999),
    ],
)
def test_the_defaults_model_a_plant_from_1000_noisy_rows(plant, least):
    model = DelaySINDy(controls=[1]).fit(noisy(record(plant, 1000, 0), 0.01))
    assert free_run_scorer(model, record(plant, 1000, 1)) > least
    table = model.selection_
    assert table["param_n_delays"][table["chosen"]] == model.n_delays_
    assert table["cost"][table["chosen"]] <= 1.05 * table["cost"].min()
    assert 1 in table["param_degree"]


def test_a_smooth_chaotic_record_does_not_pass_for_linear():
    X = make_lorenz(1000, dt=0.02).data
    assert DelaySINDy(horizon=25).fit(X[:600]).score(X[600:]) > 0.999


def test_a_saturating_control_is_held_beyond_its_range():
    model = DelaySINDy(controls=[1]).fit(record("input saturates, tanh", 1000, 0))
    with pytest.warns(ForecastWarning, match="reaches 50.*taken to saturate"):
        settled = model.forecast(100, controls=np.full(100, 50))[-1]
    assert settled == pytest.approx(0.3 / 0.2, rel=0.15)


def test_a_history_that_a_gap_cuts_short_warns():
    x = np.sin(0.3 * np.arange(200))
    x[-2] = np.nan
    with pytest.warns(ForecastWarning, match="leaves 1 row"):
        DelaySINDy().fit(x).forecast(5)


def test_a_run_that_leaves_the_fitted_range_warns_and_scores_the_floor():
    X = iterate(duffing, uniform(400))
    model = DelaySINDy(controls=[1], horizon=30).fit(X)
    with pytest.warns(ForecastWarning, match="diverges"):
        model.simulate(X * [1, 100])
    assert model.score(X * [1, 100]) == free_run_scorer(model, X * [1, 100]) == -1e12


@pytest.mark.parametrize(
    ("controls", "message"), [(None, "no dynamics"), ([1], "explains only [0-9]%")]
)
def test_a_record_that_confirms_no_model_warns(controls, message):
    with pytest.warns(FitWarning) as caught:
        DelaySINDy(controls=controls).fit(uniform((500, 2)))
    assert re.search(message, str(caught[0].message))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_delays": 50, "degree": 5}, "100 variables give 96560646 terms"),
        ({"n_delays": 50, "library": pysindy.PolynomialLibrary(5)}, "96560646 terms"),
        ({"n_delays": 99, "degree": 1}, "needs at least 101 samples"),
        ({"degree": 0}, "degree must be an integer of at least 1 or 'auto', got 0"),
        ({"threshold": -1}, "threshold must be"),
        ({"library": "cubic"}, "library must be a pysindy feature library"),
        ({"library": pysindy.CustomLibrary([lambda x: np.log(x)])}, "NaN or infinite"),
    ],
)
def test_what_cannot_be_fitted_is_refused_and_changes_nothing(params, message):
    X = iterate(duffing, uniform(100))
    model = DelaySINDy(2, 1, controls=[1]).fit(X)
    before = model.forecast(3)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"controls": None} | params).fit(X)
    assert_array_equal(model.forecast(3), before)


def test_silverbox(recording):
    data = np.load(recording("silverbox.npz"))
    model = DelaySINDy(controls=[1]).fit(data["train"])
    for name, most in {"test": 0.32e-3, "arrow": 0.45e-3}.items():
        X = data[name]
        errors = model.forecast(len(X) - 50, X[:50], X[50:, 1]) - X[50:, :1]
        assert np.sqrt(np.mean(errors**2)) < most
