"""HAVOKModel with its settings given: the method, its parts and its outputs."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.svm import SVR

from havok_sklearn import HAVOKModel
from havok_sklearn.datasets import make_lorenz, make_two_mass_oscillator
from havok_sklearn.exceptions import FitWarning, ForecastWarning, InputWarning
from havok_sklearn.metrics import nmae

PAPER = {"center": False, "derivative": "central", "n_forcing": 1}
T = np.arange(900)
TONES = 2 + np.sin(0.21 * T) + 0.5 * np.cos(0.8 * T)


@pytest.fixture(scope="module")
def lorenz():
    return make_lorenz(30_000, dt=0.001).data[:, 0]


def dense_havok(x, q, r, dt):
    """The paper's six steps, written out."""
    V = np.linalg.svd(sliding_window_view(x, q), full_matrices=False)[0][:, :r]
    dV = (V[:-4] - 8 * V[1:-3] + 8 * V[3:-1] - V[4:]) / (12 * dt)
    library = np.c_[np.ones(len(dV)), V[2:-2]]
    return np.linalg.lstsq(library, dV, rcond=None)[0].T[:-1, 1:-1]


def test_the_papers_own_case_gives_all_three_pairs():
    x = make_two_mass_oscillator().data[:, 0]
    model = HAVOKModel(118, 7, dt=0.001, **PAPER).fit(x)
    pairs = np.array([-1.96792 + 0.64683j, 0.8j, -0.65597 + 1j])
    assert_allclose(model.eigenvalues_[::2], pairs, atol=1e-4)
    assert (model.A_.shape, model.B_.shape, model.coef_.shape) == (
        (6, 6),
        (6, 2),
        (7, 8),
    )
    assert nmae(x, model.simulate(x)) < 1e-6


def test_lorenz_matches_the_dense_route_and_is_reproduced(lorenz):
    model = HAVOKModel(100, 15, dt=0.001, **PAPER).fit(lorenz)
    dense = dense_havok(lorenz, 100, 15, 0.001)
    assert np.abs(np.abs(model.A_) - np.abs(dense)).max() < 0.005 * np.abs(dense).max()
    assert nmae(lorenz, model.simulate(lorenz)) < 0.03


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_the_three_steps_are_fitted_estimators(noise):
    x = TONES + noise * np.random.default_rng(0).standard_normal(len(T))
    model = HAVOKModel(25, 4, lag=2, dt=0.5).fit(x)
    v = model.coordinates(x)
    assert_allclose(
        model.projector_.transform(model.embedder_.transform(x)), v, atol=1e-6
    )
    assert_allclose(np.cov(v[48:].T, bias=True), np.eye(4), atol=1e-9)
    rates = model.regressor_.predict(np.c_[np.ones(len(v)), v])
    assert_allclose(rates, model.B_[:, 0] + v @ model.A_.T, atol=1e-12)


def test_forecasts_of_tones_are_exact_in_measurement_units():
    model = HAVOKModel(20, 4, horizon=7).fit(TONES[:600])
    assert_allclose(model.forecast(300), TONES[600:], atol=1e-9)
    assert_allclose(model.forecast(5, TONES[:700]), TONES[700:705], atol=1e-9)
    # Four samples determine two tones, so the warm-up ends long before the window does.
    assert_allclose(model.predict(TONES[600:])[4:-7], TONES[611:], atol=1e-7)


def test_channels_and_recordings_are_pooled():
    def ring(phase, n):
        z = np.exp((-0.01 + 0.4j) * np.arange(n) + 1j * phase)
        return np.c_[z.real, 3 * z.imag]

    recordings = [ring(0, 40), ring(2, 9), ring(4, 3)]
    model = HAVOKModel(4, 2).fit(recordings)
    assert_allclose(model.eigenvalues_, [-0.01 + 0.4j, -0.01 - 0.4j])
    first, _, short = model.simulate(recordings)
    assert_allclose(first, recordings[0], atol=1e-10)
    assert np.isnan(short).all()


@pytest.mark.parametrize("settings", [{}, {"derivative": "central"}])
def test_simulate_reads_only_the_first_window_of_an_unforced_record(settings):
    model = HAVOKModel(20, 4, **settings).fit(np.sin(0.05 * T) + np.sin(0.13 * T))
    x = np.cos(0.05 * T)
    assert_allclose(model.simulate(np.where(T < 20, x, 9.0)), x, atol=1e-3)


def test_y_may_be_in_other_units_and_of_fewer_channels():
    X = np.c_[TONES, np.cos(0.21 * T)]
    y = 100 - 30 * X[4:, 1]
    model = HAVOKModel(20, 4, horizon=4).fit(X[:-4], y)
    assert_allclose(model.predict(X[:-4])[20:], y[20:])
    with pytest.raises(ValueError, match="fitted with y"):
        model.score(X)


@pytest.mark.parametrize("shift", [0, 1, 25])
def test_a_y_of_another_shift_is_pointed_out(shift):
    with pytest.warns(InputWarning, match=f"shifted by {shift} rows, but horizon=4"):
        HAVOKModel(20, 4, horizon=4).fit(TONES[:800], 3 * TONES[shift : 800 + shift])


def test_a_threshold_drops_terms_and_keeps_the_model(lorenz):
    model = HAVOKModel(100, 11, dt=0.001, threshold=1.0).fit(lorenz)
    assert_array_equal(model.A_ != 0, np.eye(10, k=1) + np.eye(10, k=-1))
    assert model.score(lorenz) > 0.9999


def test_the_structured_model_is_that_of_two_svds(lorenz):
    x, q, r = lorenz[:2000], 60, 5
    H = sliding_window_view(x, q)
    V1, V2 = (np.linalg.svd(h, full_matrices=False)[0][:, :r] for h in (H[:-1], H[1:]))
    shavok = ((V2 * np.sign(np.sum(V1 * V2, axis=0))).T @ V1 - np.eye(r))[
        :-1, :-1
    ] / 0.001
    settings = {"dt": 0.001, "center": False, "n_forcing": 1}
    A = HAVOKModel(q, r, structured=True, **settings).fit(x).A_
    assert_allclose(A, -A.T, atol=1e-12)
    off_diagonal = ~np.eye(r - 1, dtype=bool)
    assert_allclose(np.abs(A)[off_diagonal], np.abs(shavok)[off_diagonal], atol=0.5)


def test_several_forcing_terms(lorenz):
    model = HAVOKModel(100, 11, n_forcing=3, dt=0.001).fit(lorenz)
    assert (model.A_.shape, model.B_.shape) == ((8, 8), (8, 4))
    assert_allclose(model.forcing(lorenz), model.coordinates(lorenz)[:, 8:], atol=1e-4)
    assert nmae(lorenz, model.simulate(lorenz)) < 0.03


def test_the_export_runs_in_measurement_units(lorenz):
    x = 50 + lorenz[:5000]
    model = HAVOKModel(50, 7, dt=0.001).fit(x)
    v = model.coordinates(x)[49:]
    inputs, time = np.c_[np.ones(len(v)), v[:, -1]], 0.001 * np.arange(len(v))
    assert_allclose(
        signal.lsim(model.to_scipy(), inputs, time, v[0, :-1])[1], x[49:], atol=0.2
    )


def test_a_tone_at_nyquist_is_reported_and_forecast():
    x = (-1.0) ** T + np.sin(0.3 * T)
    with pytest.warns(FitWarning, match="Nyquist frequency, 5 Hz"):
        model = HAVOKModel(10, 3, dt=0.1).fit(x[:800])
    assert_allclose(model.eigenvalues_, [3j, -3j, 10j * np.pi], atol=1e-9)
    assert_allclose(model.forecast(100), x[800:], atol=1e-9)
    assert model.to_scipy().dt == 0.1


def test_a_diverging_forecast_warns_and_scores_the_floor():
    model = HAVOKModel(1, 1, horizon=2000).fit(2.0 ** np.arange(10))
    with pytest.warns(ForecastWarning, match="diverges"):
        model.forecast(100)
    assert model.score(np.sin(np.arange(3000))) == -1e12


def valid_time(model, x, start):
    """Return the Lyapunov times for which a forecast stays within 0.4 deviations."""
    misses = np.abs(model.forecast(220, x[:start]) - x[start : start + 220])
    return 0.906 * 0.05 * np.argmax(np.r_[misses > 0.4 * x.std(), True])


def test_a_closure_forecasts_chaos():
    x = make_lorenz(6000, dt=0.05).data[:, 0]
    closure = KernelRidge(kernel="rbf", gamma=1, alpha=1e-9)
    closed = HAVOKModel(10, 6, dt=0.05, closure=closure, horizon=3).fit(x[:3000])
    assert np.median([valid_time(closed, x, s) for s in range(3200, 5800, 600)]) >= 5
    assert closed.predict(x[4000:4100])[-1] == pytest.approx(
        closed.forecast(3, x[:4100])[-1]
    )
    assert not hasattr(closure, "dual_coef_")


def test_a_single_output_closure_is_tunable():
    x = make_lorenz(700, dt=0.05).data[:, 0]
    model = HAVOKModel(6, 4, closure=SVR(), horizon=4)
    search = GridSearchCV(model, {"closure__C": [1e-6, 10]}, cv=TimeSeriesSplit(2))
    assert search.fit(x).best_params_ == {"closure__C": 10}


def test_events_precede_lobe_switches_on_new_data():
    x = make_lorenz(40_000, dt=0.01).data[:, 0]
    model = HAVOKModel(dt=0.01).fit(x[:20_000])
    new = x[20_000:]
    active = model.events(new)
    switches = np.flatnonzero(np.diff(np.sign(new[50:]))) + 51
    assert np.mean([active[s - 50 : s].any() for s in switches]) >= 0.85
    assert active.mean() <= 0.1
    assert_array_equal(model.events(new[:5000]), active[:5000])
    rows = [np.arange(*pair) for pair in model.events(new, intervals=True)]
    assert_array_equal(np.concatenate(rows), np.flatnonzero(active))
    with pytest.raises(ValueError, match="n_forcing_ is 0"):
        HAVOKModel(20, 4).fit(TONES).events(TONES)


def test_a_memory_mapped_record_is_neither_copied_nor_kept(tmp_path):
    t = np.arange(1_000_000)
    noise = 0.1 * np.random.default_rng(0).standard_normal(len(t))
    np.save(tmp_path / "x.npy", np.sin(0.01 * t) + noise)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    HAVOKModel(500, 2).fit(x[:5000])  # loads what a first fit loads
    tracemalloc.start()
    model = HAVOKModel(500, 2).fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert len(pickle.dumps(model)) < 200_000
    assert model.eigenvalues_[0] == pytest.approx(0.01j, rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_delays": 0}, "n_delays must be .* got 0"),
        ({"n_delays": 2.5}, "n_delays must be .* got 2.5"),
        ({"rank": 1.5}, "rank must be .* got 1.5"),
        ({"rank": "best"}, "'elbow' or 'gavish-donoho', got 'best'"),
        ({"rank": 3, "n_forcing": 3}, "n_forcing=3 leaves no state of rank=3"),
        ({"threshold": -1}, "threshold must be .* got -1"),
        ({"rank": 4, "threshold": [1, 2]}, "2 values, but there are 4 equations"),
        ({"dt": 0}, "dt must be .* above 0.* got 0"),
        ({"dt": np.inf}, "dt must be .* got inf"),
        ({"horizon": True}, "horizon must be .* got True"),
        ({"derivative": "spline"}, "derivative must be .* got 'spline'"),
        ({"center": "yes"}, "center must be True or False, got 'yes'"),
        ({"closure": "ridge"}, "closure must be .* got 'ridge'"),
        ({"controls": [3]}, "column 3, but X has 1"),
        ({"n_delays": 10**6}, "1000000 values, past the limit of 32768.*larger lag"),
        ({"n_delays": 1000}, "has 900 sample.*at least 1005"),
    ],
)
def test_a_refused_fit_names_the_value_and_changes_nothing(settings, message):
    model = HAVOKModel(20, 4).fit(TONES)
    before = model.forecast(3)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(TONES[::-1])
    assert_array_equal(model.forecast(3), before)


def test_a_plant_given_as_x_and_y_is_pointed_to_controls():
    y = signal.lfilter([0, 1], [1, -0.999], np.random.default_rng(0).normal(size=900))
    with pytest.warns(InputWarning, match="explain only .% of y.*controls"):
        HAVOKModel(20, 4).fit(TONES, y)


@pytest.mark.parametrize("n_forcing", [0, 1])
def test_simulate_uses_the_closure(n_forcing):
    x = make_lorenz(600, dt=0.05).data[:, 0]
    closure = KernelRidge(kernel="rbf", gamma=1, alpha=1e-9)
    model = HAVOKModel(10, 6, dt=0.05, closure=closure, n_forcing=n_forcing).fit(x)
    run = model.simulate(x[200:240])
    assert nmae(x[200:240], run) < 0.01
    if not n_forcing:
        assert_allclose(run[10:], model.forecast(30, x[200:210]), atol=1e-6)
