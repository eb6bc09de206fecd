"""The table is the model: its rows, their kinds, and the route that found them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from benchmarks._hammer import peak_errors
from benchmarks.random_structures import judge, make_structure
from havok_sklearn import identify_modes
from havok_sklearn._numerics.modal import search
from havok_sklearn.datasets import make_shear_frame
from havok_sklearn.exceptions import FitWarning, InputWarning

rng = np.random.default_rng
T = np.arange(2000)
POLES = np.array([-0.003 + 0.3j, -0.006 + 0.9j])
PARTS = (np.exp(np.outer(T, POLES)) * [1, 0.5j]).real
NOISE = 0.002 * rng(0).normal(size=len(T))


def resonance(pole, force):
    return lfilter([0, 1], [1, -np.exp(pole)], force).imag


def table_sum(modes):
    waves = np.exp(np.outer(T, modes.eigenvalue) + 1j * modes.phase) * modes.amplitude
    return (waves @ modes.shape).real[:, 0]


def test_rows_say_what_they_are_and_can_be_picked():
    overtone = 0.02 * np.exp(2 * POLES[0] * T).real
    x = 3 + PARTS.sum(axis=1) + overtone + 0.1 * np.cos(1.7 * T) + NOISE
    modes = identify_modes(x)
    assert list(modes.to_frame()["kind"]) == ["mode", "overtone", "mode", "tone"]
    assert repr(modes).endswith("tone")
    structure = modes[modes.kind == "mode"]
    assert_allclose(structure.eigenvalue, POLES, atol=1e-4)
    assert_allclose(structure.reconstruct(), PARTS.sum(axis=1), atol=0.002)
    assert_allclose(structure[-1].reconstruct(), PARTS[:, 1], atol=0.002)
    assert structure[:1].recording_amplitude.shape == (1, 1, 1)
    assert_allclose(
        sum(m.reconstruct() for m in modes) + 3, modes.reconstruct(), atol=1e-3
    )
    assert not modes[[]].reconstruct().any()
    with pytest.raises(IndexError):
        modes[4]


def test_a_picked_row_has_its_own_frequency_response():
    force = rng(1).normal(size=len(T))
    x = sum(resonance(pole, force) for pole in POLES)
    second = identify_modes(np.c_[x, force], controls=1)[1]
    f = np.linspace(0.02, 0.3)
    impulse = np.exp(POLES[1] * (np.arange(5000) - 1)).imag * (np.arange(5000) > 0)
    expected = np.exp(-2j * np.pi * np.outer(f, np.arange(5000))) @ impulse
    # Its delay of one sample leaves a constant, which belongs to the background.
    assert_allclose(second.frequency_response(f)[:, 0, 0], expected, atol=0.8)


@pytest.mark.parametrize("n_modes", ["auto", 1])
def test_the_rows_of_a_drifting_structure_add_up_to_its_curve(n_modes):
    size = np.exp(-0.003 * T)
    x = size * np.cos(0.3 * T - 0.4 * size**2) + PARTS[:, 1] + NOISE
    modes = identify_modes(x, n_modes=n_modes)
    assert len(modes) == (2 if n_modes == "auto" else 1)
    assert np.ptp(modes.reconstruct() - table_sum(modes)) < 1e-9
    left = np.var(x - modes.reconstruct()) / x.var()
    assert modes.explained == pytest.approx(1 - left, abs=0.005)


def test_channels_measured_one_after_another_give_one_row_for_a_peak():
    shifts = 1 + 0.004 * rng(0).uniform(-1, 1, (8, 2))
    shapes = rng(1).normal(size=(8, 2))
    X = np.einsum("tck,ck->tc", np.exp(T[:, None, None] * POLES * shifts).imag, shapes)
    modes = identify_modes(X + 0.002 * rng(2).normal(size=X.shape))
    assert_allclose(modes.eigenvalue.imag, POLES.imag, rtol=0.004)
    assert_allclose(modes.eigenvalue.real, POLES.real, rtol=0.15)


def test_close_modes_of_different_shapes_keep_their_rows():
    poles = np.array([-0.003 + 0.3j, -0.003 + 0.302j])
    X = np.exp(np.outer(T, poles)).imag @ [[1, 1, 0.3], [1, -1, 0.8]]
    modes = identify_modes(X + 0.002 * rng(2).normal(size=X.shape))
    assert_allclose(modes.eigenvalue, poles, atol=2e-5)


def test_a_sweep_among_a_machines_lines_gives_no_false_row():
    verdict = judge(make_structure(63))
    assert (len(verdict.missed), len(verdict.false), verdict.warned) == (0, 0, False)


def test_a_tone_is_rebuilt_across_a_long_gap():
    x = np.cos(0.5 * T) + 0.05 * rng(0).normal(size=len(T))
    x[1700:1800] = np.nan
    assert_allclose(identify_modes(x).reconstruct(), np.cos(0.5 * T), atol=0.02)


@pytest.mark.parametrize(
    ("frequency", "slips"), [(0.141, False), (0.141, True), (0.0225, False)]
)
def test_a_train_of_impacts_gives_the_resonance_and_a_comb_of_tones(frequency, slips):
    jitter = rng(0).integers(-1, 2, 200)
    force = np.zeros(22_200)
    force[50 + 110 * np.arange(200) + (jitter.cumsum() if slips else jitter)] = 1
    x = resonance(2 * np.pi * frequency * (-0.06 + 1j), force)
    modes = identify_modes(x + 0.3 * x.std() * rng(1).normal(size=len(x)))
    assert_allclose(modes[modes.kind == "mode"].frequency, [frequency], rtol=0.02)
    assert_allclose(modes[modes.kind == "mode"].damping_ratio, [0.06], rtol=0.3)
    lines = 110 * modes[modes.kind == "tone"].frequency
    assert len(lines) > 4
    assert_allclose(lines, lines.round(), atol=0.1)


def test_the_evenly_spaced_modes_of_a_cable_are_no_comb():
    poles = 0.2 * np.arange(1, 8) * (-0.004 + 1j)
    x = sum(resonance(p, rng(k).normal(size=30_000)) for k, p in enumerate(poles))
    modes = identify_modes(x)
    assert list(modes.kind) == ["mode"] * 7


def test_tones_that_hold_most_of_the_power_keep_their_rows():
    frame = make_shear_frame(6000, n_storeys=2, random_state=0)
    hum = 3 * frame.data.std() * np.sin(2 * np.pi * 8 * frame.time)
    modes = identify_modes(frame.data + hum[:, None], dt=frame.dt)
    assert (modes.excitation, list(modes.kind)) == ("ambient", ["mode", "tone", "mode"])
    assert modes.explained > 0.9


def test_more_peaks_than_are_fitted_are_named(monkeypatch):
    monkeypatch.setattr(search, "MAX_POLES", 4)
    monkeypatch.setattr("havok_sklearn._modes.vetting.MAX_POLES", 4)
    sizes = 0.3 ** np.arange(6)
    x = np.exp(np.outer(T, 0.3j * np.arange(1, 7) ** 1.2 - 0.003)).real @ sizes
    with pytest.warns(FitWarning, match="more peaks than the 4 poles"):
        modes = identify_modes(x + NOISE / 100)
    assert_allclose(modes.amplitude, sizes[:4], rtol=0.02)


@pytest.mark.parametrize(
    "steps",
    [1 + 0.2 * rng(0).uniform(-1, 1, len(T)), 1 + 0.012 * np.sin(T / 150)],
    ids=["vary", "wander"],
)
@pytest.mark.filterwarnings("ignore::havok_sklearn.exceptions.FitWarning")
def test_steps_that_stray_from_an_even_clock_are_named(steps):
    time = steps.cumsum()
    with pytest.warns(InputWarning, match="stray from an even clock"):
        identify_modes(pd.Series(np.exp(POLES[0] * time).real + NOISE, time))


def test_stamps_that_only_jitter_are_no_fault():
    stamps = T + 0.1 * rng(0).uniform(-1, 1, len(T))
    modes = identify_modes(pd.Series(PARTS[:, 1] + NOISE, stamps))
    assert_allclose(modes.eigenvalue, POLES[1:], atol=1e-4)


def test_stored_modes_of_format_2_have_kinds_and_rows():
    stored = (Path(__file__).parents[1] / "stored" / "format_2.pickle").read_bytes()
    cases = pickle.loads(stored)
    free, forced = (pickle.loads(cases[f"{k} modes"][0]) for k in ("free", "forced"))
    assert set(free.kind) == {"mode"}
    assert np.ptp(free.reconstruct() - sum(m.reconstruct() for m in free)) < 1e-9
    peaks = forced.frequency
    assert_allclose(
        forced[:].frequency_response(peaks), forced.frequency_response(peaks), rtol=0.3
    )


def test_the_four_tides(recording):
    modes = identify_modes(np.load(recording("tide.npz"))["level"], dt=1)
    periods = np.array([12.4206, 23.9345, 25.8193, 12])
    rows = abs(modes.frequency * periods[:, None] - 1).argmin(axis=1)
    assert_allclose(1 / modes.frequency[rows], periods, rtol=1e-3)
    assert set(modes.kind[rows]) == {"tone"}


def test_the_table_of_a_shaker_test_gives_its_strong_peaks(recording):
    data = np.load(recording("aircraft.npz"))
    X = np.c_[data["acceleration"], data["force"]]
    lines = np.fft.rfft(X.reshape(9, -1, 4).mean(axis=0), axis=0)[43:307]
    f = np.fft.rfftfreq(8192, 1 / 400)[43:307]
    modes = identify_modes(X, dt=1 / 400, controls=3)
    assert peak_errors(modes, f, lines[:, :3, None] / lines[:, 3:, None]).max() < 0.2
