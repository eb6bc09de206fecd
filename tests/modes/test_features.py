import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from havok_sklearn import ModalFeatures
from havok_sklearn.datasets import make_shear_frame
from havok_sklearn.exceptions import FitWarning

T = 0.01 * np.arange(400)


def hit(seed, sizes=(1, 3), shift=1.0):
    poles = 2 * np.pi * shift * np.array([4, 11]) * (-0.01 + 1j)
    noise = 0.01 * np.random.default_rng(seed).normal(size=len(T))
    return (np.exp(np.outer(T, poles)) @ sizes).real + noise


HITS = [hit(seed) for seed in range(3)]


@pytest.fixture(scope="module")
def fitted():
    return ModalFeatures(dt=0.01).fit(HITS)


def test_a_classifier_tells_a_weakened_storey_from_the_weather():
    random = np.random.default_rng(0)
    damaged = np.arange(24) % 2
    recordings = [
        random.uniform(0.5, 2)
        * make_shear_frame(
            4000,
            n_storeys=3,
            stiffness=random.normal(2000, 40) * np.array([1 - 0.15 * label, 1, 1]),
            random_state=seed,
        ).data
        for seed, label in enumerate(damaged)
    ]
    steps = ModalFeatures(dt=0.02), StandardScaler(), LogisticRegression()
    assert (
        cross_val_score(make_pipeline(*steps), recordings, damaged, cv=3).mean() > 0.9
    )


def test_a_row_holds_the_modes_of_its_recording(fitted):
    row = fitted.transform([hit(5, sizes=(2, 1), shift=0.9)])
    assert_allclose(row, [[3.6, 9.9, 0.01, 0.01, 2, 1]], rtol=0.02)
    assert_array_equal(clone(fitted).fit_transform(HITS), fitted.transform(HITS))
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).shape_, fitted.shape_)


def test_a_missing_mode_is_named_and_leaves_no_nan(fitted):
    with pytest.warns(FitWarning, match="first number 0, at 4 Hz"):
        row = fitted.transform([hit(5, sizes=(0, 3))])
    assert_allclose(row, [[4, 11, 0.01, 0.01, 0, 3]], rtol=0.02)


def test_a_number_keeps_the_strongest_modes():
    assert_allclose(ModalFeatures(1, dt=0.01).fit(HITS).frequency_, [11], rtol=1e-3)
    with pytest.warns(FitWarning, match="n_modes=3, but only 2"):
        ModalFeatures(3, dt=0.01).fit(HITS)


def test_arrays_and_frames_are_recordings_too(fitted):
    rows = fitted.transform(HITS)
    for X in np.array(HITS), np.array(HITS)[:, :, np.newaxis]:
        assert_array_equal(fitted.transform(X), rows)
    frames = [pd.DataFrame({"tip": x}, index=T) for x in HITS]
    table = ModalFeatures().set_output(transform="pandas").fit_transform(frames)
    assert list(table)[::2] == ["frequency_0", "damping_ratio_0", "amplitude_0"]
    assert_allclose(table, rows, rtol=1e-5)
    panel = pd.concat(frames, keys=["c", "a", "b"]).sort_index(level=1)
    keyed = ModalFeatures().set_output(transform="pandas").fit_transform(panel)
    assert_allclose(keyed.loc[["c", "a", "b"]], table, rtol=1e-5)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (HITS[0], r"list of recordings, got the shape \(400,\)"),
        (np.transpose(HITS), "list of recordings"),
        ([], "list of recordings"),
        ([HITS[0], HITS[1][:3]], "In recording 1: X is too short"),
        ([HITS[0], np.transpose(HITS)], "3 features"),
    ],
)
def test_bad_input_is_named_and_leaves_the_fit(fitted, X, message):
    with pytest.raises(ValueError, match=message):
        fitted.fit(X)
    assert fitted.n_modes_ == 2
