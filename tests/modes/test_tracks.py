import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal

from havok_sklearn import track_modes
from havok_sklearn._numerics.modal.linking import Sighting, link
from havok_sklearn.datasets import make_shear_frame
from havok_sklearn.exceptions import FitWarning

T = 0.02 * np.arange(1000)
NOISE = 1e-3 * np.random.default_rng(0).normal(size=len(T))
RING = 2 * np.exp(-0.1 * T) * np.cos(4 * np.pi * T) + NOISE


def test_a_backbone_is_the_frequency_at_each_amplitude():
    size = np.exp(-0.1 * T)
    # The integral of the frequency 2 - 0.1 size², with an overtone.
    phase = 2 * np.pi * (2 * T + 0.5 * size**2)
    x = size * np.cos(phase) + 0.02 * size**3 * np.cos(3 * phase) + NOISE
    tracks = track_modes(x, 200, dt=0.02)
    assert tracks.frequency.shape == (9, 1)
    assert_allclose(tracks.time, 1.99 + 2 * np.arange(9))
    assert_allclose(tracks.amplitude[:, 0], np.exp(-0.1 * tracks.time), rtol=0.01)
    assert_allclose(tracks.frequency, 2 - 0.1 * tracks.amplitude**2, atol=0.004)


def test_damage_and_a_gap_leave_each_mode_in_its_column():
    before, after = (
        make_shear_frame(9000, n_storeys=3, stiffness=[k, 2000, 2000], random_state=k)
        for k in (2000, 1300)
    )
    X = np.vstack([before.data, np.full((3000, 3), np.nan), after.data])
    tracks = track_modes(X, 3000, step=3000, dt=0.02)
    truth = [before.frequency] * 3 + [[np.nan] * 3] + [after.frequency] * 3
    assert_allclose(tracks.frequency, truth, rtol=0.015)
    assert tracks.excitation == "ambient"
    table = tracks.to_frame().pivot(index="time", columns="mode", values="frequency")
    assert_array_equal(table, np.delete(tracks.frequency, 3, axis=0))
    assert_array_equal(pickle.loads(pickle.dumps(tracks)).shape, tracks.shape)


def sightings(frequencies, shapes):
    return [
        Sighting(np.sort(row), np.array(shapes, dtype=complex)[np.argsort(row)])
        for row in map(np.array, frequencies)
    ]


def test_modes_that_cross_are_told_apart_by_their_shapes():
    rows = [[5 + 0.04 * k, 5.3 - 0.04 * k] for k in range(8)]
    places = link(sightings(rows, [[1, 1], [1, -1]]))
    assert sorted(places.T.tolist()) == [[0] * 4 + [1] * 4, [1] * 4 + [0] * 4]


def test_a_mode_may_drift_to_where_its_neighbour_was():
    rows = [[5 + 0.02 * k, 5.3 + 0.02 * k] for k in range(30)]
    assert not np.ptp(link(sightings(rows, [[1], [1]])), axis=0).any()


def test_frames_lists_and_threads_give_the_same_tracks():
    plain = track_modes(RING, 400, step=300, dt=0.02)
    frame = pd.DataFrame({"tip": RING}, index=pd.to_timedelta(T, "s"))
    with parallel_config("threading"):
        both = track_modes([frame, frame], 400, step=300, n_jobs=2)
    assert both.channels == ["tip"]
    assert_array_equal(both.recording, [0, 0, 0, 1, 1, 1])
    assert_allclose(both.time, np.r_[plain.time, 20 + plain.time])
    assert_allclose(both.frequency, np.tile(plain.frequency, (2, 1)))


def test_noise_gives_no_tracks_and_one_warning():
    with pytest.warns(FitWarning, match="In 4 of 4 windows") as caught:
        tracks = track_modes(NOISE, 400, step=200)
    assert len(caught) == 1
    assert tracks.frequency.shape == (4, 0)
    assert tracks.to_frame().empty


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 2000}, "window=2000 is longer than X, which has 1000 rows"),
        ({"window": 2.5}, "window must be an integer"),
        ({"window": 300, "step": 0}, "step must be"),
        ({"window": 300, "band": (3, 1)}, "band must be"),
        ({"window": 4}, "too short"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        track_modes(RING, **settings)


def test_the_pendulums_backbone_ends_at_its_small_swing_frequency(recording):
    angle = pd.read_csv(recording("pendulum_single.csv"))["angle1"].to_numpy()
    tracks = track_modes(angle, 4000, step=4000, dt=0.001)
    assert len(tracks) == 1
    line = np.polyfit(tracks.amplitude[:, 0] ** 2, tracks.frequency[:, 0], 1)
    assert line[1] == pytest.approx(1.2754, rel=0.005)
    # A pendulum's frequency falls by a sixteenth of its squared swing.
    assert line[0] / line[1] == pytest.approx(-1 / 16, rel=0.1)
