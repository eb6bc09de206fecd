"""Each row of the manual's two tables of indexes is true."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from havok_sklearn import OnlineTimeDelayDMD
from havok_sklearn._input import read_record

PAGE = (Path(__file__).parents[2] / "docs" / "conventions.md").read_text("utf-8")
K = np.arange(200)
T = K / 100
RNG = np.random.default_rng(0)
DATES = pd.date_range("2026-03-29 01:59:59", periods=200, freq="10ms")
MONTHS = pd.period_range("2000", periods=200, freq="M")

# For the first words of a row: indexes of its kind, and their dt.
KINDS = {
    "dates or": [
        (DATES, 0.01),
        (DATES - DATES[0], 0.01),
        (DATES.astype("timestamp[us][pyarrow]"), 0.01),
    ],
    "floats": [(T, 0.01)],
    "numbers,": [(T.astype(str), 0.01), (DATES.astype(str), 0.01), (DATES.time, 0.01)],
    "local days": [
        (pd.date_range("2026", periods=200, tz="Europe/Berlin"), 86400),
        (pd.bdate_range("2026", periods=200), 86400),
        (pd.date_range("2026", periods=200, freq="W"), 7 * 86400),
    ],
    "dates by": [
        (pd.date_range("1900", periods=200, freq=freq), months * 365.25 * 86400 / 12)
        for freq, months in [("ME", 1), ("QS", 3), ("YS", 12)]
    ],
    "periods of a": [
        (pd.period_range("2026", periods=200, freq=freq), dt)
        for freq, dt in [("15min", 900), ("D", 86400), ("W", 7 * 86400)]
    ],
    "periods of months": [(MONTHS, 1), (pd.period_range("1900", "2099", freq="Y"), 1)],
    "integers": [(K, 1), (10 * K, 1)],
    "labels": [([f"r{k}" for k in K], 1)],
}
FAULTS = {
    "jitter": [T + RNG.uniform(-0.002, 0.002, 200), T + 0.009 * (K == 70)],
    "a clock change": [pd.date_range(DATES[0], periods=200, freq="10ms", tz="CET")],
    "stamps rounded": [np.round(K / 128, 2), DATES.floor("100ms")],
    "a step of about": [np.delete(T, 50)],
    "a missing step": [
        MONTHS.delete(50),
        MONTHS.to_timestamp().delete(50),
        np.delete(K, 50),
    ],
    "long steps": [np.round(K / 800, 3)],
    "a seventh": [T[RNG.random(200) > share] for share in (0.2, 0.4)],
    "most of": [T[RNG.random(200) > 0.7]],
    "over 15%": [np.cumsum(RNG.uniform(0.2, 1.8, 200))],
    "a rate that": [np.cumsum(np.repeat([1, 1.1], 2000))],
    "a backward": [np.r_[T[:30], T[:-30]], np.r_[T[:30], T[29:-1]], MONTHS[::-1]],
    "a row with": [np.where(K == 9, np.nan, T)],
    "a step more": [1.02 * np.arange(1000) / 100],
    "integers or": [K % 100, K[::-1], K**2, DATES.astype(str)[::-1]],
    "other dates": [MONTHS.strftime("01/%m/%Y")],
}


def table(header):
    rows = PAGE.partition(f"| {header} |")[2].partition("\n\n")[0].splitlines()[2:]
    return [row.strip("| ").split(" | ") for row in rows]


def examples(of, row):
    (key,) = [key for key in of if row.startswith(key)]
    return of[key]


def series(index):
    return pd.Series(np.sin(np.arange(len(index))), index)


def test_every_example_has_its_row():
    assert len(table("The index holds")) == len(KINDS)
    assert len(table("The index has")) == len(FAULTS)


@pytest.mark.parametrize(("kind", "result"), table("The index holds"))
def test_dt_is_as_the_manual_says(kind, result):
    for index, dt in examples(KINDS, kind):
        assert (dt == 1) == result.startswith("1")
        assert OnlineTimeDelayDMD().fit(series(index)).dt_ == pytest.approx(dt)


@pytest.mark.parametrize(("fault", "result"), table("The index has"))
def test_the_result_is_as_the_manual_says(fault, result):
    dt = 0.01 if "`dt`" in fault else None
    for index in examples(FAULTS, fault):
        if result.startswith("an error"):
            with pytest.raises(ValueError, match="row" if "row" in result else None):
                read_record(series(index), dt=dt)
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            record = read_record(series(index), dt=dt)
        assert len(caught) == ("warning" in result)
        assert (len(record.segments) > 1) == bool(re.search(r"\bgaps?\b", result))
        assert record.n_rows == sum(map(len, record.segments)) == len(index)
