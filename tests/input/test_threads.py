"""Reading input in many threads leaves the process's warning filters alone."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from havok_sklearn import HAVOKModel, OnlineTimeDelayDMD

DAYS = pd.bdate_range("2024", periods=60, tz="Europe/Berlin").delete(30)
INDEXES = [
    DAYS,
    DAYS.astype(str),
    DAYS.tz_localize(None).astype("timestamp[us][pyarrow]"),
    pd.period_range("2024", periods=59, freq="M"),
    pd.MultiIndex.from_product([["a"], range(59)]),
]


@pytest.mark.parametrize("model", [HAVOKModel(4, 2), OnlineTimeDelayDMD(2)])
def test_threads_may_share_a_fitted_model(model):
    values = np.sin(np.arange(59) / 2)
    frames = [pd.DataFrame({"x": values}, index) for index in INDEXES]
    model.fit(frames[-1])
    expected = [model.forecast(3, frame) for frame in frames]
    filters = list(warnings.filters)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            found = list(pool.map(lambda frame: model.forecast(3, frame), 12 * frames))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == filters
    for ours, theirs in zip(found, 12 * expected, strict=True):
        assert_frame_equal(ours, theirs)
