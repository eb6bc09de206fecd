import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hankel
from scipy.signal import lfilter

from havok_sklearn import HankelEmbedder
from havok_sklearn.exceptions import InputWarning


def test_dropping_gives_the_hankel_matrix_and_back():
    x = np.arange(10.0) ** 2
    embedder = HankelEmbedder(4, padding="drop")
    matrix = embedder.fit_transform(x)
    assert_array_equal(matrix, hankel(x[:7], x[6:]))
    assert_allclose(embedder.inverse_transform(matrix)[:, 0], x)


def test_samples_go_oldest_first_with_channels_side_by_side():
    frame = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [10.0, 11, 12, 13]})
    embedder = HankelEmbedder(2, lag=2, padding="nan").set_output(transform="pandas")
    out = embedder.fit_transform(frame)
    assert list(out.columns) == ["a[t-2]", "b[t-2]", "a[t]", "b[t]"]
    assert_array_equal(out.iloc[[1, 3]], [[np.nan, np.nan, 1, 11], [1, 11, 3, 13]])
    assert_array_equal(embedder.inverse_transform(out), frame)


def test_dropped_rows_take_their_index_with_them():
    series = pd.Series([1, 2, 3, np.nan, 5, 6], index=list("abcdef"))
    embedder = HankelEmbedder(2, padding="drop")
    assert isinstance(embedder.fit_transform(series), np.ndarray)
    out = embedder.set_output(transform="pandas").fit_transform(series)
    assert out["x0[t]"].to_dict() == {"b": 2, "c": 3, "f": 6}


def test_no_window_spans_a_gap_or_a_boundary():
    recordings = [np.c_[[1, 2, np.nan, 3, 4]], np.c_[[5.0, 6]]]
    out = HankelEmbedder(2, padding="edge").fit_transform(recordings)
    assert_array_equal(out[:, 0], [1, 1, np.nan, 3, 3, 5, 5])


@pytest.mark.parametrize("lag", [1, 3])
def test_the_estimate_is_least_squares_on_the_known_history(lag):
    noise = np.random.default_rng(0).standard_normal((2000, 2))
    X = 5 + lfilter([1], [1, -1.5, 0.8], noise, axis=0) @ [[1, 300], [0, 100]]
    complete = HankelEmbedder(5, lag=lag, padding="drop").fit_transform(X)
    out = HankelEmbedder(5, lag=lag).fit(X).transform(X[700:])
    for row in range(4 * lag):
        known = 2 * (row // lag + 1)
        regressors = np.c_[np.ones(len(complete)), complete[:, -known:]]
        coef = np.linalg.lstsq(regressors, complete, rcond=None)[0]
        assert_allclose(out[row], np.r_[1, out[row, -known:]] @ coef, rtol=1e-7)


@pytest.mark.parametrize("n_delays", [30, 1500])
def test_a_few_samples_of_two_tones_give_their_whole_past(n_delays):
    t = np.arange(5000)
    x = np.sin(0.3 * t) + np.cos(1.1 * t)
    out = HankelEmbedder(n_delays).fit(x).transform(x[2000:2010])
    assert_allclose(out[9], x[2010 - n_delays : 2010], atol=1e-7)


def test_gaps_that_leave_no_window_fall_back_to_the_edge():
    with pytest.warns(InputWarning, match="at most 2 samples in a row"):
        out = HankelEmbedder(3).fit_transform([1, 2, np.nan, 3, 4])
    assert_array_equal(out[-1], [3, 3, 4])


def test_a_matrix_larger_than_memory_is_refused_at_once():
    embedder = HankelEmbedder(30_000, padding="edge").fit(np.zeros(5))
    with pytest.raises(ValueError, match=r"20000000 × 30000, or 4800 GB.*HAVOKModel"):
        embedder.transform(np.broadcast_to(0.0, 20_000_000))
