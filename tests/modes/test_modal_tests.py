"""Hammer and shaker tests, raw records, and the faults of a measurement."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import chirp, freqz, lfilter

from benchmarks._hammer import HAMMER_DT, HAMMER_MODES, count_found, measured_response
from havok_sklearn import identify_modes
from havok_sklearn.datasets import make_shear_frame, make_two_mass_oscillator
from havok_sklearn.exceptions import FitWarning, InputWarning
from havok_sklearn.metrics import mac

rng = np.random.default_rng
POLES = np.array([-0.003 + 0.3j, -0.006 + 0.9j, -0.01 + 1.7j])
SHAPES = np.array([[1, 0.6], [-0.5, 1], [1, -0.8]])
T = np.arange(2000)
X = np.exp(-0.002 * T) * (np.cos(0.13 * T) + 0.5 * np.cos(0.44 * T))
X = X + 0.01 * rng(0).normal(size=2000)
X_POLES = [-0.002 + 0.13j, -0.002 + 0.44j]


def section(pole):
    """Return the filter whose impulse response is ``Im(exp(pole * t))``."""
    z = np.exp(pole)
    return [0, z.imag], [1, -2 * z.real, abs(z) ** 2]


def respond(forces, poles=POLES, gains=((1,), (1,), (1,)), noise=0.01, seed=0):
    forces = forces.reshape(len(forces), -1)
    parts = [
        lfilter(*section(p), forces @ g) for p, g in zip(poles, gains, strict=True)
    ]
    rows = np.transpose(parts) @ SHAPES
    return rows + noise * rows.std() * rng(seed).normal(size=rows.shape)


def true_response(f, gains=((1,), (1,), (1,))):
    terms = [freqz(*section(pole), 2 * np.pi * f)[1] for pole in POLES]
    return np.einsum("kf,kc,km->fcm", terms, SHAPES, gains)


def pulses(*rows, length=3000):
    force = np.zeros(length)
    for row in rows:
        force[row : row + 3] = [0.5, 1, 0.4]
    return force


def assert_within_errors(modes, poles, limit=4):
    assert len(modes) == len(poles)
    frequency = (modes.frequency - abs(poles) / (2 * np.pi)) / modes.frequency_std
    damping = (modes.damping_ratio + poles.real / abs(poles)) / modes.damping_ratio_std
    assert np.abs([frequency, damping]).max() < limit


FORCES = {
    "hammer": pulses(200),
    "several hits": pulses(100, 1100, 1900),
    "random": rng(1).normal(size=3000),
    "burst": rng(1).normal(size=3000) * (np.arange(3000) < 1500),
    "sweep": chirp(np.arange(3000), 0.01, 3000, 0.4),
    "periodic": np.tile(rng(1).normal(size=1000), 3),
}


@pytest.mark.parametrize("name", FORCES)
def test_a_measured_force_gives_poles_constants_and_the_response(name):
    force = FORCES[name]
    modes = identify_modes(np.c_[respond(force) + 3, force], controls=2)
    assert (modes.excitation, modes.channels, modes.controls) == (
        "measured",
        [0, 1],
        [2],
    )
    assert_within_errors(modes, POLES)
    assert_allclose(modes.shape, SHAPES, atol=0.02)
    assert_allclose(modes.modal_constant[0, :, :, 0], SHAPES / 2j, atol=0.015)
    f = np.linspace(0.02, 0.35, 200)
    assert_allclose(modes.frequency_response(f), true_response(f), rtol=0.03, atol=0.05)


@pytest.mark.parametrize("name", ["hammer", "random"])
def test_without_noise_the_response_is_exact_in_any_units(name):
    force = FORCES[name]
    frame = pd.DataFrame(respond(force, noise=0) * 1e-6, columns=["a", "b"])
    modes = identify_modes(frame.assign(f=1e3 * force), dt=0.01, controls="f")
    modes = pickle.loads(pickle.dumps(modes))
    assert_allclose(modes.eigenvalue, 100 * POLES, atol=1e-7)
    assert_allclose(modes.modal_constant[0, :, :, 0], 1e-7 * SHAPES / 2j, atol=1e-13)
    f = np.linspace(0.02, 0.35, 50)
    assert_allclose(
        1e9 * modes.frequency_response(100 * f), true_response(f), atol=1e-4
    )


def test_two_forces_resolve_close_and_heavily_damped_modes():
    poles = np.array([-0.01 + 0.5j, -0.012 + 0.51j, -0.3 + 1.5j])
    forces = rng(1).normal(size=(3000, 2))
    rows = respond(forces, poles, [[1, 0.3], [-0.4, 1], [3, 3]], noise=0.005)
    assert_within_errors(identify_modes(np.c_[rows, forces], controls=[2, 3]), poles)


def test_shakers_that_take_turns_give_the_whole_response():
    gains = [[1, 0.3], [-0.4, 1], [1, 1]]
    forces = [rng(k).normal(size=(2000, 1)) * np.eye(2)[k] for k in range(2)]
    runs = [np.c_[respond(u, gains=gains, seed=5 + k), u] for k, u in enumerate(forces)]
    f = np.linspace(0.02, 0.35, 50)
    found = identify_modes(runs, controls=[2, 3]).frequency_response(f)
    assert_allclose(found, true_response(f, gains), rtol=0.03, atol=0.05)


def test_a_force_that_was_not_measured_widens_the_errors_and_adds_no_mode():
    force, other = rng(1).normal(size=(2, 6000))
    modes = identify_modes(np.c_[respond(force + 0.2 * other), force], controls=2)
    assert_within_errors(modes, POLES)


def test_a_force_that_explains_nothing_is_named():
    force, other = rng(1).normal(size=(2, 2000))
    with pytest.warns(FitWarning, match="controls don't explain X"):
        identify_modes(np.c_[respond(other), force], controls=2)


def test_a_roving_hammer_traces_shapes_and_its_scatter_counts():
    gains = np.sin(np.outer(np.arange(1, 7) * 0.45, [1, 2, 3]))
    shifts = 1 + 0.008 * rng(0).uniform(-1, 1, (6, 3))
    force = pulses(50)
    hits = [
        np.c_[respond(force, POLES * shift, gain[:, None], seed=k)[:, 0], force]
        for k, (gain, shift) in enumerate(zip(gains, shifts, strict=True))
    ]
    modes = identify_modes(hits, controls=1)
    assert_within_errors(modes, POLES)
    scatter = shifts.std(axis=0, ddof=1) * abs(POLES) / (2 * np.pi)
    assert_allclose(modes.frequency_std, scatter / np.sqrt(6), rtol=0.1)
    found = modes.modal_constant[:, :, 0, 0] * 2j / SHAPES[:, 0]
    assert_allclose(found, gains, atol=0.03)
    peak = POLES[:1].imag * shifts[4, 0] / (2 * np.pi)
    own = modes.frequency_response(peak, recording=4)
    assert abs(own[0, 0, 0]) == pytest.approx(gains[4, 0] / 0.006, rel=0.02)


@pytest.mark.parametrize("hits", [(20,), (700,), (100, 1500), (100, 700, 1900)])
def test_rows_before_and_between_hits_need_no_cutting(hits):
    force = pulses(*hits)
    modes = identify_modes(respond(force) + 3)
    assert modes.excitation == "free"
    assert_within_errors(modes, POLES)
    error = modes.reconstruct() - respond(force, noise=0) - 3
    assert np.median(abs(error)) < 1e-3
    assert error.std() < 0.1 * respond(force).std()


def test_each_recording_has_its_amplitudes_and_reconstruction():
    sizes = np.array([[1, 0.5j], [-2, 0.3]])
    runs = [pd.Series((np.exp(np.outer(T, X_POLES)) @ size).real + 4) for size in sizes]
    modes = identify_modes([runs[0], runs[1].drop([500, 501])])
    assert_allclose(modes.recording_amplitude[:, :, 0], sizes, atol=1e-6)
    first, second = modes.reconstruct()
    assert_allclose(first, runs[0], atol=1e-6)
    assert_allclose(second, runs[1].drop([500, 501]), atol=1e-6)
    with pytest.raises(
        ValueError, match=r"excitation='measured'.*have excitation='free'"
    ):
        modes.frequency_response([0.1])


@pytest.mark.parametrize("controls", [None, 2])
def test_what_lies_outside_the_band_biases_nothing(controls):
    force = FORCES["random" if controls else "hammer"]
    rows = np.c_[respond(force, gains=[[300], [1], [300]], noise=1e-4), force]
    modes = identify_modes(
        rows[:, : 3 if controls else 2], controls=controls, band=(0.1, 0.2)
    )
    assert_within_errors(modes, POLES[1:2])


def test_scattered_gaps_in_a_fast_ring_down_add_no_mode():
    rows = respond(pulses(30))
    rows[rng(2).random(len(rows)) < 0.1] = np.nan
    assert_within_errors(identify_modes(rows), POLES)


def test_noise_that_fades_with_the_motion_adds_no_mode():
    clean = np.exp(np.outer(T, POLES[:2])).sum(axis=1).real
    jitter, floor = rng(0).normal(size=(2, len(T)))
    modes = identify_modes(clean * (1 + 0.05 * jitter) + 1e-4 * floor)
    assert_within_errors(modes, POLES[:2])


def test_three_tones_within_one_line():
    tones = np.sin(2 * np.pi * np.outer(np.arange(524) / 100, [12, 12.1, 12.2])).sum(1)
    for seed in range(6):
        modes = identify_modes(tones + 0.01 * rng(seed).normal(size=524), dt=0.01)
        assert len(modes) == 3
        assert (abs(modes.frequency - [12, 12.1, 12.2]) < 0.05).all()


def test_more_channels_than_rows():
    shapes = rng(0).normal(size=(3, 2000))
    rows = np.exp(np.outer(T[:200], POLES)).real @ shapes
    modes = identify_modes(rows + 0.2 * rng(1).normal(size=rows.shape))
    assert_allclose(modes.eigenvalue, POLES, atol=1e-4)
    assert_allclose(modes.recording_amplitude[0], shapes, atol=0.3)


@pytest.mark.parametrize("length", [2000, 8000])
def test_auto_takes_a_random_motion_as_ambient(length):
    frame = make_shear_frame(length, random_state=0)
    modes = identify_modes(frame.data, dt=frame.dt)
    assert modes.excitation == "ambient"
    assert_allclose(modes.frequency, frame.frequency, rtol=0.03)


def test_a_wide_ambient_record_has_shapes_in_all_channels():
    frame = make_shear_frame(2000, random_state=0)
    mix = rng(0).normal(size=(frame.data.shape[1], 400))
    rows = frame.data @ mix
    modes = identify_modes(rows + 0.01 * rows.std() * rng(1).normal(size=rows.shape))
    assert modes.excitation == "ambient"
    assert np.diag(mac(modes.shape, frame.shape @ mix)).min() > 0.9


def test_auto_takes_an_oversampled_ring_down_beside_a_tone_as_free():
    chain = make_two_mass_oscillator(
        11_000, dt=0.005, damping_ratio=0.1, omega=1.35, noise=0.05, random_state=0
    )
    modes = identify_modes(chain.data[:, 0], dt=0.005)
    assert (modes.excitation, len(modes)) == ("free", 3)


def test_auto_takes_a_long_steady_tone_as_free():
    modes = identify_modes(np.sin(0.3 * np.arange(8000)) + rng(0).normal(size=8000))
    assert (modes.excitation, len(modes)) == ("free", 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X.clip(-0.8, 0.8), "Channel 0 of X is clipped: 63 samples"),
        (np.r_[X, np.zeros(900)], "900 rows from row 2000, as if padded"),
        (np.c_[X, X * (T < 1200)], "Channel 1 of X is dead.*row 1200"),
        (np.c_[X, X * (T < 300)], "Channel 1 of X is dead.*It is left out"),
    ],
)
def test_a_fault_is_named_and_left_out(rows, message):
    with pytest.warns(InputWarning, match=message):
        modes = identify_modes(rows)
    assert_within_errors(modes, np.array(X_POLES), limit=3)


def test_whole_counts_that_fade_to_rest_are_no_fault():
    modes = identify_modes(np.round(200 * np.exp(-0.006 * T) * np.cos(0.13 * T)))
    assert_allclose(modes.eigenvalue, [-0.006 + 0.13j], atol=1e-4)


def test_the_progress_bar_is_drawn_on_request(capsys):
    identify_modes(X)
    assert not capsys.readouterr().err
    identify_modes(X, verbose=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"band": (0.2, 0.1)}, r"band.*\(0.2, 0.1\)"),
        ({"band": 3}, "band.*got 3"),
        ({"band": (60, 80), "dt": 0.01}, "above the Nyquist frequency, 50 Hz"),
        ({"excitation": "hammer"}, "excitation.*hammer"),
        ({"excitation": "measured"}, "needs controls"),
        ({"excitation": "free", "controls": 1}, "controls were given"),
        ({"controls": 1}, "control 1 is constant"),
    ],
)
def test_bad_arguments_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        identify_modes(np.c_[X, 0 * X], **settings)


def test_five_real_hits(recording):
    data = np.load(recording("hammer.npz"))
    hits = list(np.stack([data["acceleration"], data["force"]], axis=2))
    modes = identify_modes(hits, dt=HAMMER_DT, controls=1)
    assert count_found(modes.frequency, modes.damping_ratio) >= 17
    f, measured = measured_response(data["force"], data["acceleration"])
    error = modes.frequency_response(f)[:, 0, 0] - measured
    assert np.linalg.norm(error) < 0.15 * np.linalg.norm(measured)

    single = identify_modes(hits[0][:, 0], dt=HAMMER_DT)
    assert count_found(single.frequency, single.damping_ratio) >= 16
    one, five = (
        abs(m.frequency - HAMMER_MODES[:, :1]).argmin(1) for m in (single, modes)
    )
    distance = abs(single.frequency[one] - modes.frequency[five])
    assert np.mean(distance < 1.96 * single.frequency_std[one]) >= 0.8


def test_a_beat_in_a_short_cut_is_no_significant_growth(recording):
    response = np.load(recording("hammer.npz"))["acceleration"][0, :2000]
    modes = identify_modes(response, dt=HAMMER_DT)
    k = abs(modes.frequency - 4163.46).argmin()
    assert modes.frequency[k] == pytest.approx(4163.46, abs=1)
    assert modes.damping_ratio[k] > -modes.damping_ratio_std[k]


@pytest.mark.parametrize("length", [None, 40_000])
def test_an_aircraft_on_a_shaker(recording, length):
    data = np.load(recording("aircraft.npz"))
    rows = np.c_[data["acceleration"], data["force"]]
    modes = identify_modes(rows[:length], dt=1 / 400, controls=3)
    near = (modes.frequency > 5) & (modes.frequency < 10)
    assert_allclose(modes.frequency[near], [5.189, 6.608, 7.322, 9.166], rtol=0.003)
    assert_allclose(
        100 * modes.damping_ratio[near], [0.83, 0.72, 0.51, 0.72], rtol=0.25
    )


@pytest.mark.parametrize("band", [(4.5, 6), (5, 8)])
def test_a_band_does_not_split_a_real_mode(recording, band):
    data = np.load(recording("aircraft.npz"))
    X = np.c_[data["acceleration"], data["force"]]
    modes = identify_modes(X, dt=1 / 400, controls=[3], band=band)
    low = modes.frequency < 6
    assert modes.frequency[low] == pytest.approx([5.189], rel=1e-3)
    assert modes.damping_ratio[low] == pytest.approx([0.0083], rel=0.1)
