"""Likely mistakes get a word, and records that only resemble one do not."""

import numpy as np
import pandas as pd
import pytest

from havok_sklearn import HAVOKModel, datasets
from havok_sklearn._input import check_plausible, read_record
from havok_sklearn.exceptions import InputWarning

RNG = np.random.default_rng(0)
T = np.arange(5000)
TONES = np.exp(np.outer(T, [-1e-3 + 0.13j, -2e-3 + 0.44j]))
SWING = pd.DataFrame({"x": TONES[:400, 0].real})


def check(X):
    check_plausible(read_record(X))


def sensors(count):
    shapes = RNG.normal(size=(2, count)) + 1j * RNG.normal(size=(2, count))
    return (TONES @ shapes).real + 0.05 * RNG.normal(size=(len(T), count))


def test_a_few_sensors_along_the_rows_are_refused():
    with pytest.raises(ValueError, match=r"3 sample.*5000 channels.*X\.T"):
        check(sensors(3).T)


@pytest.mark.parametrize("count", [8, 20, 64])
def test_more_sensors_along_the_rows_get_a_warning(count):
    with pytest.warns(InputWarning, match="channels × time"):
        check(sensors(count).T)


@pytest.mark.parametrize("n_rows", [20, 40, 300])
@pytest.mark.parametrize("noise", [0, 0.1, 2])
def test_a_field_of_travelling_waves_is_no_transpose(n_rows, noise):
    t, x = T[:n_rows, None], np.linspace(0, 1, 2000)
    field = sum(np.cos(w * t - k * x) for w, k in [(0.2, 7), (0.7, 20), (1.9, 31)])
    check(field + noise * RNG.normal(size=field.shape))


def test_a_short_wide_record_fits():
    model = HAVOKModel(4).fit(np.cos(0.5 * T[:30, None] + T[:400]))
    assert sorted(model.eigenvalues_.imag) == pytest.approx([-0.5, 0.5], abs=1e-6)


JITTERED = T[:400] + RNG.uniform(-0.3, 0.3, 400)
WANDERING = np.cumsum(RNG.uniform(0.5, 1.5, 400))


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("elapsed", JITTERED),
        ("elapsed", WANDERING),
        ("t_ms", WANDERING),
        ("Zeit", JITTERED),
        ("Zeit", T[:400] // 2),
        ("Zeit", T[:400] + 50 * (T[:400] > 99)),
    ],
)
def test_a_time_column_gets_a_warning(name, column):
    with pytest.warns(InputWarning, match=f"'{name}'.*time column.*set_index"):
        check(SWING.assign(**{name: 0.01 * column}))


@pytest.mark.parametrize("name", ["T_motor", "T", "t_oil", "sector"])
@pytest.mark.parametrize("rise", [1 - np.exp(-T[:400] / 300), WANDERING])
def test_a_rising_measurement_is_no_time_column(name, rise):
    check(SWING.assign(**{name: 20 + 40 * rise}))


@pytest.mark.parametrize(
    "make",
    [
        datasets.make_lorenz,
        datasets.make_robot,
        datasets.make_friction_oscillator,
        datasets.make_two_mass_oscillator,
        datasets.make_three_mass_oscillator,
    ],
)
def test_a_dataset_that_no_memory_holds_is_refused(make):
    with pytest.raises(ValueError, match="n_samples must be at most"):
        make(10**12)


def test_a_dataset_whose_dt_makes_it_too_long_is_refused():
    with pytest.raises(ValueError, match=r"dt=1e-10 makes more than.*n_samples"):
        datasets.make_two_mass_oscillator(dt=1e-10)
