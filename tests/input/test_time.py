"""One model of time: calendars, panels and other clocks, in fit and in a stream."""

import pickle
from itertools import product
from random import Random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_series_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, ShuffleSplit

from havok_sklearn import HankelEmbedder, HAVOKModel, OnlineTimeDelayDMD, identify_modes
from havok_sklearn._input import frame_after, read_record
from havok_sklearn.exceptions import InputWarning

T = np.arange(2000)
TONE = np.pi / 6
RUNS = [pd.Series(a * 0.95 ** T[:60] * np.cos(0.5 * T[:60] + a)) for a in (1, 2, 3)]
RUN_POLE = np.log(0.95) + 0.5j
NOISY = np.sin(TONE * T) + 0.1 * np.random.default_rng(0).normal(size=len(T))
MONTHS = pd.period_range("2010-01", periods=120, freq="M")

models = pytest.mark.parametrize(
    "model", [HAVOKModel(6, 2), OnlineTimeDelayDMD(2)], ids=["havok", "online"]
)
POLES = {
    "havok": lambda X: HAVOKModel(6, 2).fit(X).eigenvalues_,
    "online": lambda X: OnlineTimeDelayDMD(2).fit(X).eigenvalues_,
    "modes": lambda X: identify_modes(X).eigenvalue,
}
solvers = pytest.mark.parametrize("solve", POLES.values(), ids=POLES)


def tone(index):
    return pd.Series(np.sin(TONE * T[: len(index)]), index)


def assert_pole(poles, expected):
    assert_allclose(poles[poles.imag > 0], [expected], rtol=1e-4)


def assert_same_stamps(ours, theirs):
    assert list(ours) == list(theirs)
    assert (ours.name, ours.dtype) == (
        theirs.name,
        theirs.dtype,
    ) or theirs.dtype == "u4"


def following(index, n_rows=3):
    layout = read_record(tone(index)).layout
    return frame_after(np.zeros((n_rows, 1)), layout, [0], 1.0).index


class TestCalendars:
    @models
    @pytest.mark.parametrize("declared", [True, False])
    @pytest.mark.parametrize(
        "index",
        [
            pd.date_range("2010", periods=123, freq="MS"),
            pd.date_range(end="2024-10-29", periods=123, tz="Europe/Berlin"),
            pd.bdate_range("2024-01-01", periods=263),
        ],
        ids=["months", "local days", "business days"],
    )
    def test_a_forecast_continues_the_calendar(self, model, index, declared):
        series = tone(index if declared else pd.DatetimeIndex(index, freq=None))
        ahead = clone(model).fit(series[:-3]).forecast(3)
        assert_series_equal(ahead, series[-3:], atol=1e-6)

    @solvers
    @pytest.mark.parametrize(
        ("index", "dt"),
        [
            (MONTHS, 1),
            (MONTHS.to_timestamp(), 365.25 * 86400 / 12),
            (pd.bdate_range("2024-01-01", periods=120), 86400),
        ],
    )
    def test_a_missing_step_is_a_gap(self, solve, index, dt):
        holed = tone(index).drop(index[[20, 41, 42, 70, 95]])
        assert_pole(solve(holed) * dt, TONE * 1j)

    @solvers
    def test_reversed_periods_are_refused(self, solve):
        with pytest.raises(ValueError, match=r"backward.*sort_index"):
            solve(tone(MONTHS)[::-1])

    @models
    def test_a_short_history_is_read_by_the_calendar_of_fit(self, model):
        days = pd.bdate_range(
            "2024-01-01", periods=99, freq="C", holidays=["2024-05-13"]
        )
        series = tone(days)
        model = pickle.loads(pickle.dumps(clone(model).fit(series[:60])))
        week = series.set_axis(pd.DatetimeIndex(days, freq=None))[
            "2024-05-02":"2024-05-10"
        ]
        ahead = model.forecast(2, week)
        assert_series_equal(ahead, series["2024-05-14":][:2], atol=1e-6)

    def test_a_working_week_from_sunday_is_found(self):
        days = pd.bdate_range(
            "2024", periods=43, freq="C", weekmask="Sun Mon Tue Wed Thu"
        )
        assert following(pd.DatetimeIndex(days[:40], freq=None)).equals(days[40:])

    def test_a_local_time_that_does_not_exist_moves_on(self):
        days = pd.date_range(end="2024-03-30 02:30", periods=30, tz="Europe/Berlin")
        assert [f"{day:%d %H:%M}" for day in following(days, 2)] == [
            "31 03:00",
            "01 02:30",
        ]

    def test_periods_of_format_1_continue(self):
        end = {"name": None, "kind": "period", "last": "2019Q4", "step": "Q-DEC"}
        layout = {"library": "pandas", "labels": ["x"], "flat": True, "index": end}
        ahead = frame_after(np.zeros((2, 1)), layout, [0], 1.0)
        assert ahead.index.equals(pd.period_range("2020Q1", periods=2, freq="Q"))


FIXED = ["250us", "10ms", "s", "15min", "h", "36h"]
CALENDARS = [
    *["D", "3D", "bh", "B", "2B", "W", "2W-WED", "SMS", "SME", "MS", "ME", "2MS"],
    *["BMS", "BME", "QS", "QE-NOV", "BQS", "YS", "YE-JUN", "BYE", "WOM-2TUE"],
    *[pd.offsets.LastWeekOfMonth(weekday=4), pd.DateOffset(months=1)],
]
PERIODS = ["s", "15min", "h", "D", "W", "M", "2M", "Q", "Q-FEB", "Y"]
ZONES = [None, "UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe"]
N = 70


KINDS = [
    *product(["dates"], FIXED + CALENDARS),
    *product(["durations"], FIXED),
    *product(["periods"], PERIODS),
    *product(["numbers"], ["int64", "uint32", "Int64", "int64[pyarrow]", "float64"]),
]
every_kind = pytest.mark.parametrize(("kind", "freq"), KINDS, ids=str)


def random_index(kind, freq, rng):
    """Return N rows without holes, of a random start, zone, unit and back end."""
    start = pd.Timestamp("2015-01-01") + pd.DateOffset(
        months=rng.randint(0, 60), days=rng.randint(0, 27), hours=rng.choice([0, 9])
    )
    if kind == "periods":
        return pd.period_range(start, periods=N, freq=freq)
    if kind == "numbers":
        return pd.Index(1000 + T[:N] * rng.choice([1, 8]), freq, name="k")
    units = ["ns", "us"] + ["ms"] * (freq != "250us") + ["s"] * (freq not in FIXED[:2])
    unit = rng.choice(units)
    if kind == "dates":
        zone = rng.choice(ZONES)
        index = pd.date_range(start, periods=N, freq=freq, tz=zone, unit=unit, name="t")
        arrow = pa.timestamp(unit, zone)
    else:
        index = pd.timedelta_range(0, periods=N, freq=freq, unit=unit)
        arrow = pa.duration(unit)
    bare = type(index)(index, freq=None)
    return rng.choice([index, bare, index.astype(pd.ArrowDtype(arrow))])


def with_holes(index, holes):
    """Return a frame that lacks some rows, and the array that has NaN for them."""
    frame = pd.DataFrame({"x": NOISY[:N], "y": NOISY[N : 2 * N]}, index)
    kept = ~np.isin(T[:N], list(holes))
    return frame[kept] if holes else frame, np.where(kept[:, None], frame, np.nan)


@every_kind
def test_any_index_gives_the_arrays_values_and_its_own_continuation(kind, freq):
    rng = Random(f"fit {kind} {freq}")
    index = random_index(kind, freq, rng)
    frame, array = with_holes(index, rng.sample(range(1, N - 11), rng.randint(0, 3)))
    model = rng.choice([OnlineTimeDelayDMD(2), HAVOKModel(3, 2)])
    ahead = clone(model).fit(frame.iloc[:-5]).forecast(5)
    assert_allclose(ahead, model.fit(array[:-5]).forecast(5), rtol=1e-7, atol=1e-9)
    assert_same_stamps(ahead.index, index[-5:])


@every_kind
def test_any_split_into_fit_partial_fit_and_update_is_one_stream(kind, freq):
    rng = Random(f"stream {kind} {freq}")
    index = random_index(kind, freq, rng)
    frame, array = with_holes(index, rng.sample(range(8, N - 11), rng.randint(0, 4)))
    # The size 0 stands for a call of update.
    first, sizes = rng.randint(8, 40), rng.sample([0, 0, 1, 2, 3, 7, 20], 4)
    frame, future = frame.iloc[:-3], frame.iloc[-3:]
    model = OnlineTimeDelayDMD(2, alpha=0).fit(frame.iloc[:first])
    row = first
    while row < len(frame):
        for size in sizes:
            if size and row < len(frame):
                model.partial_fit(frame.iloc[row : row + size])
            elif row < len(frame):
                model.update(frame.iloc[row])
            row += size or 1
    whole = OnlineTimeDelayDMD(2, alpha=0).fit(frame)
    assert_allclose(model.coef_, clone(whole).fit(array[:-3]).coef_, atol=1e-9)
    assert model.dt_ == pytest.approx(whole.dt_)
    assert_same_stamps(model.forecast(3).index, future.index)


class TestStreams:
    @pytest.mark.parametrize(
        "index",
        [
            pd.RangeIndex(N),
            pd.Index(10 * T[:N]),
            pd.Index(T[:N] / 100),
            MONTHS[:N],
            MONTHS[:N].to_timestamp(),
            pd.bdate_range("2024-01-03", periods=N),
            pd.date_range("2024", periods=N, freq="ms").astype(
                "timestamp[us][pyarrow]"
            ),
            pd.date_range("2024", periods=N, freq="s").astype(str),
        ],
    )
    @pytest.mark.parametrize("size", [0, 1, 10])
    def test_a_hole_between_chunks_or_samples_is_a_gap(self, index, size):
        frame, array = with_holes(index, {30, 31, 32, 50})
        model = OnlineTimeDelayDMD(2, alpha=0)
        for row in range(0, len(frame), size or 1):
            if size:
                model.partial_fit(frame.iloc[row : row + size])
            else:
                model.update(frame.iloc[row])
        assert_allclose(model.coef_, clone(model).fit(array).coef_, atol=1e-9)

    @pytest.mark.parametrize("size", [1, 3, 25])
    def test_holes_in_a_jittered_clock_are_found_in_any_chunks(self, size):
        times = T[:400] + np.random.default_rng(1).uniform(-0.15, 0.15, 400)
        series = pd.Series(NOISY[:400], times / 100).iloc[T[:400] % 31 != 30]
        model = OnlineTimeDelayDMD(2).fit(series.iloc[:20])
        for row in range(20, len(series), size):
            model.partial_fit(series.iloc[row : row + size])
        holed = np.where(T[:400] % 31 == 30, np.nan, NOISY[:400])
        assert_allclose(model.coef_, clone(model).fit(holed).coef_)

    def test_row_numbers_that_restart_are_joined_with_one_warning(self):
        model = OnlineTimeDelayDMD(2).partial_fit(pd.Series(NOISY[:50]))
        with pytest.warns(InputWarning, match="restarts.*joined"):
            model.partial_fit(pd.Series(NOISY[50:100]))
        model.partial_fit(pd.Series(NOISY[100:150]))
        assert_allclose(model.coef_, clone(model).fit(NOISY[:150]).coef_)

    @models
    def test_a_history_may_begin_with_the_last_fitted_row(self, model):
        series = tone(T[:100] / 10 + np.random.default_rng(0).uniform(-0.02, 0.02, 100))
        for last in range(50, 60):
            fitted = clone(model).fit(series.iloc[: last + 1])
            for rows in series.iloc[last:], series.iloc[last : last + 9]:
                assert_allclose(fitted.predict(rows), fitted.predict(rows.to_numpy()))

    def test_a_sample_from_the_past_is_refused(self):
        frame = tone(MONTHS).to_frame("x")
        model = OnlineTimeDelayDMD(2).fit(frame)
        with pytest.raises(ValueError, match="goes back by 2 period"):
            model.update(frame.iloc[-3])
        assert model.n_samples_seen_ == len(frame)

    def test_samples_without_stamps_move_the_calendar_on(self):
        series = tone(pd.bdate_range("2024-01-01", periods=60))
        model = OnlineTimeDelayDMD(2).fit(series[:43])
        for value in series[43:57]:
            model.update(value)
        assert_series_equal(model.forecast(3), series[57:], atol=1e-6)


class TestPanels:
    PANEL = pd.concat(RUNS, keys=["a", "b", "c"], names=["run", "k"])

    @solvers
    def test_outer_levels_are_recordings(self, solve):
        assert_pole(solve(self.PANEL), RUN_POLE)
        assert_pole(solve(self.PANEL.sort_index(level="k")), RUN_POLE)
        assert_pole(solve([self.PANEL[:120], self.PANEL[120:]]), RUN_POLE)
        assert_pole(solve(pd.concat(RUNS, keys=[(0, 0), (0, 1), (1, 0)])), RUN_POLE)

    @models
    @pytest.mark.parametrize("level", ["run", "k"])
    def test_results_come_back_in_the_panels_shape_and_order(self, model, level):
        panel = self.PANEL.sort_index(level=level)
        model = clone(model).fit(panel)
        expected = pd.concat(model.predict(RUNS), keys=["a", "b", "c"])
        assert model.predict(panel).index.equals(panel.index)
        assert_allclose(model.predict(panel), expected[panel.index])
        ahead = model.forecast(2).index
        assert (list(ahead), ahead.names) == ([("c", 60), ("c", 61)], ["run", "k"])

    @models
    def test_targets_and_weights_follow_the_rows_of_a_panel(self, model):
        def score(panel):
            y = 2 * panel.groupby("run").shift(-1)
            weights = np.where(panel.index.get_level_values("run") == "b", 5.0, 1.0)
            return clone(model).fit(panel, y).score(panel, y, weights)

        noisy = self.PANEL + 0.05 * np.random.default_rng(0).normal(size=180)
        assert score(noisy.sort_index(level="k")) == pytest.approx(score(noisy))
        assert score(noisy) > 0.8

    def test_the_embedder_keeps_the_order_of_a_panel(self):
        panel = self.PANEL.sort_index(level="k")
        vectors = HankelEmbedder(2, padding="nan").fit_transform(panel)
        assert_array_equal(vectors, np.c_[panel.groupby("run").shift(1), panel])

    @pytest.mark.parametrize("size", [1, 20, 45])
    def test_a_stream_joins_only_the_rows_of_one_recording(self, size):
        model = OnlineTimeDelayDMD(2)
        for row in range(0, 180, size):
            model.partial_fit(self.PANEL.iloc[row : row + size])
        assert_pole(model.eigenvalues_, RUN_POLE)

    @solvers
    def test_a_panel_of_single_rows_is_named(self, solve):
        index = pd.MultiIndex.from_arrays([T[:60], T[:60]])
        with pytest.raises(ValueError, match=r"panel of 60 recordings.*reset_index"):
            solve(tone(index))

    def test_time_as_the_outer_level_gets_a_warning(self):
        panel = pd.concat([run.set_axis(T[:60] / 10) for run in RUNS], keys=list("abc"))
        with pytest.warns(InputWarning, match="swaplevel"):
            read_record(panel.swaplevel())


class TestOtherClocks:
    @solvers
    @pytest.mark.parametrize(
        ("series", "message"),
        [
            (pd.concat(RUNS), "backward by 59 at row 60.*list of recordings"),
            (RUNS[0][::-1], "newest row comes first"),
            (RUNS[0].sample(frac=1, random_state=0), "shuffled"),
            (RUNS[0].set_axis([0] * 60), "repeats at row 1"),
            (tone(MONTHS.strftime("01/%m/%Y")), "'01/01/2010'.*to_datetime"),
            (tone([f"0,{k:03}" for k in range(60)]), "decimal=','"),
        ],
    )
    def test_an_index_that_is_ignored_gets_a_warning(self, solve, series, message):
        with pytest.raises(InputWarning, match=f"{message}.*index is ignored"):
            solve(series)

    @solvers
    @pytest.mark.parametrize(
        "index",
        [
            pd.date_range("2024-03-01", periods=100, freq="500ms").astype(str),
            pd.date_range(
                "2024-03-31 01:59:50", periods=100, freq="500ms", tz="CET"
            ).astype(str),
            pd.timedelta_range(0, periods=100, freq="500ms").astype(str),
            pd.date_range("2024-03-01", periods=100, freq="500ms").time,
            pd.date_range("2024-03-01", periods=100, freq="500ms").astype(object),
            (T[:100] / 2).astype(str),
        ],
    )
    def test_stamps_as_text_or_objects_are_parsed(self, solve, index):
        assert_pole(solve(tone(index)), 2j * TONE)

    def test_local_days_as_text_keep_their_midnights(self):
        days = pd.date_range(end="2024-11-20", periods=60, tz="Europe/Berlin")
        assert list(following(days[:-3].astype(str))) == list(days[-3:])

    @solvers
    @pytest.mark.parametrize("jitter", [0, 1])
    def test_holes_in_integer_ticks_are_gaps(self, solve, jitter):
        ticks = 10 * T[:200] + np.random.default_rng(0).integers(
            -jitter, jitter + 1, 200
        )
        series = tone(1_700_000_000_000 + ticks)
        assert_pole(solve(series.drop(series.index[[50, 120, 121]])), TONE * 1j)

    @solvers
    def test_stamps_of_five_digits_repeat_and_lose_no_row(self, solve):
        stamps = [float(f"{k / 128:.5g}") for k in range(12_000, 14_000)]
        assert_pole(solve(tone(stamps)), 128j * TONE)

    @pytest.mark.parametrize(
        ("rate", "size"), [*product([10, 64, 128], [1, 50, 1500]), (90, 50), (90, 1500)]
    )
    def test_rounded_stamps_make_one_stream(self, rate, size):
        times = 100 + (T[:1500] - 1300) / rate if rate > 10 else T[:1500] / rate
        stamps = [float(f"{t:.5g}") for t in times] if rate > 10 else np.floor(times)
        series = pd.Series(NOISY[:1500], stamps)
        first = max(size, 1200)
        model = OnlineTimeDelayDMD(2).fit(series.iloc[:first])
        for row in range(first, 1500, size):
            model.partial_fit(series.iloc[row : row + size])
        assert model.dt_ == pytest.approx(1 / rate, rel=0.01)
        assert_allclose(model.coef_, clone(model).fit(NOISY[:1500]).coef_)

    def test_a_pause_among_rounded_stamps_is_a_gap(self):
        rows = np.r_[T[:500], T[700:1200]]
        record = read_record(tone(pd.to_datetime(rows // 25, unit="s")))
        assert record.starts == [0, 500]
        assert record.dt == pytest.approx(0.04, rel=1e-9)

    def test_advice_to_drop_rows_is_given_only_for_copies(self):
        series = tone(T[:100] / 10)
        with pytest.raises(ValueError, match=r"so do the values.*duplicated"):
            read_record(series.iloc[np.r_[:50, 49:100]])
        with pytest.raises(ValueError, match=r"repeats at row 50. If.*pass dt"):
            read_record(series.set_axis(np.r_[:50, 49:99] / 10))

    def test_sensors_that_take_turns_get_a_warning(self):
        series = tone(T[:100] / 10)
        with pytest.warns(InputWarning, match="each stamp 2 times.*pivot"):
            read_record(pd.concat([series, series + 5]).sort_index(kind="stable"))

    @pytest.mark.parametrize(
        "index",
        [
            pd.RangeIndex(300),
            T[:300] / 10,
            pd.date_range("1990", periods=300, freq="MS"),
        ],
    )
    @pytest.mark.parametrize(
        ("splitter", "message"),
        [(KFold, "thinned.*KFold"), (ShuffleSplit, "shuffled.*HalvingGridSearchCV")],
    )
    def test_what_a_splitter_did_to_the_rows_is_named(self, index, splitter, message):
        options = {"shuffle": True} if splitter is KFold else {}
        for rows in next(splitter(random_state=0, **options).split(index)):
            with pytest.raises((InputWarning, ValueError), match=message):
                read_record(tone(index).iloc[rows])
