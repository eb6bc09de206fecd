import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from benchmarks._cramer_rao import cramer_rao
from havok_sklearn import HAVOKModel, identify_modes
from havok_sklearn.datasets import make_lorenz, make_two_mass_oscillator
from havok_sklearn.exceptions import FitWarning

DT = 0.05
CHAIN = make_two_mass_oscillator(
    1117, dt=DT, damping_ratio=0.1, omega=1.35, noise=0.02, random_state=0
)
TRUTH = np.array([CHAIN.eigenvalues[1], 1.35j, CHAIN.eigenvalues[3]])
TIME = CHAIN.time


def ring(pole, amplitude=1.0):
    return (amplitude * np.exp(pole * TIME)).real


def white(seed=0):
    return np.random.default_rng(seed).standard_normal(len(TIME))


def z_scores(modes):
    frequency = modes.frequency - abs(TRUTH) / (2 * np.pi)
    damping = modes.damping_ratio + TRUTH.real / abs(TRUTH)
    return abs(
        np.append(frequency / modes.frequency_std, damping / modes.damping_ratio_std)
    )


@pytest.fixture(scope="module")
def reference():
    return identify_modes(CHAIN.data, dt=DT)


def test_bound_equals_the_closed_form_for_one_tone():
    # Rife and Boorstyn: 24 sigma^2 / (a^2 n^3), for frequency and for decay alike.
    tone = np.cos(np.arange(5000.0))
    expected = np.sqrt(2 * 24 * (0.1**2 / 2) / 5000**3)
    assert_allclose(cramer_rao(tone, 1.0, np.array([1j]), 0.1), expected, rtol=0.01)


def test_errors_reach_the_bound_and_intervals_cover():
    x = CHAIN.clean[:, 0]
    runs = [identify_modes(x + 3 + 0.05 * x.std() * white(s), dt=DT) for s in range(40)]
    assert {len(modes) for modes in runs} == {3}
    rms = np.sqrt(np.mean([abs(m.eigenvalue - TRUTH) ** 2 for m in runs], axis=0))
    assert (rms < 1.25 * cramer_rao(x, DT, TRUTH, 0.05)).all()
    assert 0.9 <= np.mean([z_scores(modes) < 1.96 for modes in runs]) <= 0.99


def test_intervals_cover_in_coloured_noise():
    noises = [lfilter([0.01], [1, -0.9], white(seed)) for seed in range(12)]
    runs = [identify_modes(CHAIN.clean[:, 0] + noise, dt=DT) for noise in noises]
    assert {len(modes) for modes in runs} == {3}
    assert 0.7 < np.sqrt(np.mean([z_scores(modes) ** 2 for modes in runs])) < 1.3


def test_modes_rebuild_the_record():
    modes = identify_modes(CHAIN.clean, dt=DT)
    waves = np.exp(np.outer(TIME, modes.eigenvalue) + 1j * modes.phase)
    assert_allclose(
        (waves * modes.amplitude @ modes.shape).real, CHAIN.clean, atol=1e-9
    )
    assert_allclose(modes.shape[[0, 2]], [[1, 1], [1, -1]], atol=1e-9)
    assert modes.explained == pytest.approx(1)


def test_heavy_damping():
    chain = make_two_mass_oscillator(dt=DT)
    modes = identify_modes(chain.data[:, 0], dt=DT)
    assert_allclose(modes.eigenvalue, [0.8j, *chain.eigenvalues[1::2]], atol=1e-8)


@pytest.mark.parametrize(
    "poles",
    [
        pytest.param([-0.1 + 2j], id="one"),
        pytest.param([0.05 + 2j], id="growing"),
        pytest.param([-0.05 + 5j, -0.07 + 5.03j], id="close"),
        pytest.param([2j, 4j, 6j, 8j], id="whole ratios"),
        pytest.param([2j, -0.04 + 2.01j], id="tone at resonance"),
        pytest.param([-0.1 + 2j, -0.02 + np.pi / DT * 1j], id="Nyquist"),
        pytest.param((-0.02 + 1j) * np.linspace(2, 8, 12), id="crowded"),
    ],
)
@pytest.mark.parametrize(("noise", "error"), [(0, 1e-8), (0.003, 0.01)])
def test_sum_of_sinusoids_gives_its_poles(poles, noise, error):
    x = sum(ring(pole, np.exp(1j * k)) for k, pole in enumerate(poles))
    modes = identify_modes(x + noise * white(), dt=DT)
    assert_allclose(modes.eigenvalue, poles, atol=error)


@pytest.mark.parametrize("baseline", [ring(-0.3, 2), TIME / 20, ring(-1) - ring(-0.2)])
def test_decays_and_trends_are_not_modes(baseline):
    modes = identify_modes(ring(-0.1 + 2j) + baseline + 0.01 * white(), dt=DT)
    assert_allclose(modes.eigenvalue, [-0.1 + 2j], atol=2e-3)


@pytest.mark.parametrize(
    "other", [CHAIN.clean[:, 1] + white(1), CHAIN.data[:, 0], 0 * TIME + 0.1]
)
def test_a_noisy_copied_or_dead_channel_changes_nothing(other):
    alone = identify_modes(CHAIN.data[:, 0], dt=DT)
    both = identify_modes(np.column_stack([CHAIN.data[:, 0], other]), dt=DT)
    assert_allclose(both.eigenvalue, alone.eigenvalue, atol=5e-5)
    assert_allclose(both.frequency_std, alone.frequency_std, rtol=0.02)


@pytest.mark.parametrize(
    "form",
    [
        pytest.param(lambda X: X + 1e9, id="offset"),
        pytest.param(lambda X: X * 1e-150, id="tiny"),
        pytest.param(lambda X: X * 1e150, id="huge"),
        pytest.param(lambda X: X * [1e-6, 1e6], id="mixed units"),
        pytest.param(lambda X: X.astype(">f4"), id="float32"),
        pytest.param(lambda X: X.tolist(), id="list"),
        pytest.param(pl.DataFrame, id="polars"),
    ],
)
def test_form_and_units_do_not_matter(form, reference):
    modes = identify_modes(form(CHAIN.data), dt=DT)
    assert_allclose(modes.eigenvalue, reference.eigenvalue, atol=1e-7)
    assert_allclose(modes.frequency_std, reference.frequency_std, rtol=1e-4)


def test_frame_gives_dt_and_names(reference):
    index = pd.date_range("2020-01-01", periods=len(TIME), freq="50ms")
    modes = identify_modes(pd.DataFrame(CHAIN.data, index, ["a", "b"]))
    table = pickle.loads(pickle.dumps(modes)).to_frame()
    assert_allclose(table["frequency"], reference.frequency)
    assert_allclose(table["shape_b"], reference.shape[:, 1])
    assert repr(modes).startswith("Modes: 3 modes, 99.96%")
    assert f"{modes.frequency[2]:.6g} ±" in repr(modes)


@pytest.mark.parametrize("share", [0.003, 0.1])
def test_phase_runs_on_across_lost_samples(share, reference):
    frame = pd.DataFrame(CHAIN.data, TIME).copy()
    frame[np.random.default_rng(0).random(len(TIME)) < share] = np.nan
    modes = identify_modes(frame)
    assert z_scores(modes).max() < 3
    assert_allclose(modes.frequency_std, reference.frequency_std, rtol=0.1)
    for dropped in (frame.dropna(), frame.reset_index(drop=True).dropna()):
        assert_allclose(identify_modes(dropped, dt=DT).eigenvalue, modes.eigenvalue)


def test_crowded_modes_survive_scattered_gaps():
    poles = (-0.02 + 1j) * np.linspace(2, 8, 12)
    x = (
        sum(ring(pole, np.exp(1j * k)) for k, pole in enumerate(poles))
        + 0.003 * white()
    )
    x[white(1) > 1.8] = np.nan
    assert_allclose(identify_modes(x, dt=DT).eigenvalue, poles, atol=0.01)


def test_recordings_share_modes_whether_listed_or_joined_by_a_gap():
    first = ring(-0.1 + 2j, 3)[:400, None] + 0.01 * white(0)[:400, None]
    second = (ring(-0.1 + 2j, 1j) + ring(-0.2 + 5j) + 7 + 0.01 * white(1))[:300, None]
    listed = identify_modes([first, second], dt=DT)
    assert_allclose(listed.eigenvalue, [-0.1 + 2j, -0.2 + 5j], atol=3e-3)
    assert_allclose(listed.amplitude, [3, 1], rtol=0.01)
    joined = identify_modes(np.vstack([first, [np.nan], second]), dt=DT)
    assert_allclose(joined.eigenvalue, listed.eigenvalue, atol=1e-5)


def test_a_spike_is_no_mode():
    x = ring(-0.1 + 20j)[:126]
    x[10] += 0.5
    assert_allclose(identify_modes(x, dt=DT).eigenvalue, [-0.1 + 20j], atol=0.05)


def test_fewer_modes_are_the_strongest_and_unbiased(reference):
    modes = identify_modes(CHAIN.data, dt=DT, n_modes=np.int64(2))
    assert_allclose(modes.eigenvalue, reference.eigenvalue[:2])


def test_more_modes_than_there_are_have_no_error_bars(reference):
    with pytest.warns(FitWarning, match="n_modes=4, but X supports only 3"):
        modes = identify_modes(CHAIN.data, dt=DT, n_modes=4)
    assert len(modes) == 4
    assert_allclose(
        modes.eigenvalue[np.isfinite(modes.frequency_std)], reference.eigenvalue
    )


@pytest.mark.parametrize(("n_delays", "rank"), [(5, 2), (200, 20)])
def test_poor_starting_values_are_mended(n_delays, rank, reference):
    model = HAVOKModel(n_delays, rank, dt=DT)
    modes = identify_modes(CHAIN.data, model=model)
    assert_allclose(modes.eigenvalue, reference.eigenvalue, atol=1e-6)
    assert not hasattr(model, "eigenvalues_")


@pytest.mark.parametrize(
    "x", [white(), white()[:20], np.full(100, 0.1), np.zeros((50, 2))]
)
def test_noise_and_constants_have_no_dynamics(x):
    with pytest.warns(FitWarning, match="no dynamics to find"):
        modes = identify_modes(x)
    assert len(modes) == len(modes.to_frame()) == modes.explained == 0


def test_plain_decay_has_no_modes():
    with pytest.warns(FitWarning, match="No oscillation"):
        modes = identify_modes(ring(-0.1), dt=DT)
    assert (len(modes), modes.explained) == (0, pytest.approx(1))


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(
            lambda: make_two_mass_oscillator(dt=0.2, damping_ratio=0.05, force=white()),
            id="random force",
        ),
        pytest.param(
            lambda: make_two_mass_oscillator(
                400, dt=0.1, cubic_stiffness=20, noise=1e-4, random_state=0
            ),
            id="cubic spring",
        ),
        pytest.param(lambda: make_lorenz(1000, dt=0.05), id="chaos"),
    ],
)
def test_other_motion_gets_a_warning_and_no_error_bars(make):
    with pytest.warns(FitWarning, match="Damped sinusoids don't describe X"):
        modes = identify_modes(make().data[:, 0], excitation="free")
    assert np.isnan([modes.frequency_std, modes.damping_ratio_std]).all()


@pytest.mark.parametrize("swing", [0.1, 0.2, 0.3])
def test_slight_nonlinearity_splits_no_mode(swing):
    chain = make_two_mass_oscillator(
        1500,
        dt=0.1,
        damping_ratio=0.02,
        cubic_stiffness=1,
        force_amplitude=0,
        initial_state=[swing, 0.8 * swing, 0, 0],
        noise=0.01,
        random_state=0,
    )
    modes = identify_modes(chain.data, dt=0.1)
    strongest = np.argsort(-modes.amplitude)[:2]
    assert_allclose(modes.eigenvalue[strongest], chain.eigenvalues[1::2], rtol=0.01)
    assert (
        abs(modes.frequency[strongest[0]] - 1 / (2 * np.pi))
        < 2.5 * modes.frequency_std[strongest[0]]
    )


def test_double_pendulum(recording):
    angles = pd.read_csv(recording("pendulum_double.csv")).to_numpy()[60_000:70_000, 1:]
    modes = identify_modes(angles, dt=0.001)
    strongest = np.argsort(-modes.amplitude)[:2]
    assert_allclose(modes.frequency[strongest], [0.905, 2.013], rtol=0.005)
    first_arm, second_arm = modes.shape[strongest].T
    assert_allclose(second_arm / first_arm, [1.65, -1.28], atol=0.02)


def test_few_gaps_leave_the_modes_of_a_real_record(recording):
    angles = np.loadtxt(recording("pendulum_double.csv"), delimiter=",", skiprows=1)
    angles = angles[60_000:70_000:10, 1:].copy()
    whole = identify_modes(angles, dt=0.01)
    angles[[3, 200, 420, 425, 800]] = np.nan
    assert_allclose(
        identify_modes(angles, dt=0.01).eigenvalue, whole.eigenvalue, rtol=1e-3
    )


def test_single_pendulum_at_two_amplitudes_is_one_mode(recording):
    angle = pd.read_csv(recording("pendulum_single.csv")).to_numpy()[::4, 1:]
    modes = identify_modes([angle[-3000:-2000], angle[-1000:]], dt=0.004)
    assert_allclose(modes.frequency[modes.amplitude > 0.01], [1.265], rtol=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_modes": 0}, "n_modes.*got 0"),
        ({"n_modes": True}, "n_modes.*got True"),
        ({"n_modes": 500}, "1117 sample.*n_modes=500"),
        ({"dt": np.nan}, "dt.*got nan"),
        ({"model": "havok"}, "model must be a HAVOKModel.*havok"),
        ({"model": HAVOKModel(controls=[1])}, r"controls=\[1\].*driven"),
        ({"model": HAVOKModel(rank=-1)}, "rank.*-1"),
        ({"model": HAVOKModel(dt=0.1), "dt": 0.2}, "dt=0.2 contradicts.*0.1"),
    ],
)
def test_bad_arguments_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        identify_modes(CHAIN.data, **settings)


def test_shortest_record_fits():
    x = ring(-0.5 + 12j)
    with pytest.raises(ValueError, match="at least 8 samples"):
        identify_modes(x[:7])
    assert_allclose(identify_modes(x[:8], dt=DT).eigenvalue, [-0.5 + 12j])
