"""Data as people hold it, time stamps and likely mistakes, in every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from havok_sklearn import (
    HankelEmbedder,
    HAVOKModel,
    OnlineTimeDelayDMD,
    SparseLinearRegressor,
    SVDProjector,
    identify_modes,
)
from havok_sklearn.exceptions import InputWarning

T = 0.01 * np.arange(400)
SWING = np.exp((-0.3 + 10j * np.pi) * T)
X = np.c_[SWING.real, 2 * SWING.imag]
# Whole numbers, so that every dtype holds the very same record.
COUNTS = np.round(2000 * X + np.random.default_rng(0).normal(5000, 3, X.shape))
FRAME = pd.DataFrame(X, columns=["a", "b"])

models = pytest.mark.parametrize(
    "model", [HAVOKModel(8, 2), OnlineTimeDelayDMD(2)], ids=["havok", "online"]
)
SOLVERS = {
    "havok": lambda X, dt=None: HAVOKModel(dt=dt).fit(X).eigenvalues_,
    "online": lambda X, dt=None: OnlineTimeDelayDMD(dt=dt).fit(X).eigenvalues_,
    "modes": lambda X, dt=None: identify_modes(X, dt=dt).eigenvalue,
}
solvers = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


FORMS = {
    "list": np.ndarray.tolist,
    "int16": lambda x: x.astype(np.int16),
    "uint64": lambda x: x.astype(np.uint64),
    "float32": lambda x: x.astype(np.float32),
    "longdouble": lambda x: x.astype(np.longdouble),
    "object": lambda x: x.astype(object),
    "big-endian": lambda x: x.astype(">f8"),
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x[::-1], 2, axis=1)[::-1, ::2],
    "masked": np.ma.masked_invalid,
    "pandas": pd.DataFrame,
    "nullable": lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "Float32"}),
    "text index": lambda x: pd.DataFrame(x, index=[f"r{i}" for i in range(len(x))]),
    "polars": lambda x: pl.DataFrame({"a": x[:, 0].astype(int), "b": x[:, 1]}),
    "one of several": lambda x: [x],
}


@solvers
def test_every_container_gives_the_same_eigenvalues(solve):
    expected = solve(COUNTS)
    for name, form in FORMS.items():
        assert_allclose(solve(form(COUNTS)), expected, rtol=1e-9, err_msg=name)


@solvers
@pytest.mark.parametrize("record", [COUNTS, X], ids=["noisy", "clean"])
def test_units_do_not_matter(solve, record):
    expected = solve(record)
    for converted in 1e9 + record, 1e-150 * record, 1e150 * record:
        assert_allclose(solve(converted), expected, rtol=1e-6)


@models
def test_masks_and_nulls_are_gaps(model):
    holed = np.where(np.arange(400)[:, None] == [100, 250], np.nan, COUNTS)
    expected = clone(model).fit([COUNTS[:100], COUNTS[101:250], COUNTS[251:]]).coef_
    for held in [
        holed,
        np.ma.array(np.nan_to_num(holed, nan=np.inf), mask=np.isnan(holed)),
        pd.DataFrame(holed).astype("Int64"),
        pd.DataFrame(holed).dropna(),
        pl.DataFrame(holed).fill_nan(None),
        [[None if np.isnan(value) else value for value in row] for row in holed],
    ]:
        assert_allclose(clone(model).fit(held).coef_, expected, rtol=1e-8, atol=1e-10)


def clock_change(step="10ms"):
    return pd.date_range(
        "2026-03-29 01:59:58", periods=400, freq=step, tz="Europe/Berlin"
    )


@solvers
def test_dt_comes_from_the_index(solve):
    expected = solve(X, 0.01)
    for name, index in {
        "float": T,
        "timedelta": pd.to_timedelta(T, unit="s"),
        "clock change": clock_change(),
        "milliseconds": clock_change().as_unit("ms"),
        "jitter": T + np.random.default_rng(0).uniform(-0.002, 0.002, 400),
        "late": T + 0.008 * (np.arange(400) > 0) + 0.009 * (np.arange(400) == 70),
    }.items():
        assert_allclose(solve(FRAME.set_axis(index)), expected, rtol=2e-4, err_msg=name)


@models
def test_dropped_samples_are_gaps(model):
    kept = ~np.isin(np.arange(400), [50, 200, 201, 202])
    frame = pd.DataFrame(COUNTS, index=T)
    dropped = clone(model).fit(frame[kept])
    holed = clone(model).fit(frame.where(np.tile(kept, (2, 1)).T))
    assert dropped.dt_ == pytest.approx(0.01)
    assert_allclose(dropped.predict(frame[kept]), holed.predict(frame[kept]))


@pytest.mark.parametrize("name", ["robot_sines.csv", "robot_swing_up.csv"])
def test_the_jitter_of_real_logs_is_no_gap(recording, name):
    log = pd.read_csv(recording(name), index_col="time")
    vectors = HankelEmbedder(2, padding="drop").fit_transform(log)
    assert len(vectors) == len(log) - 1
    assert OnlineTimeDelayDMD().fit(log).dt_ == pytest.approx(0.002, rel=2e-4)


def test_a_log_with_a_slow_start_has_one_dt_in_any_chunks():
    late = T + 0.006 * np.minimum(np.arange(400), 6)
    model, log = OnlineTimeDelayDMD(), pd.DataFrame(COUNTS, late)
    for start in range(0, 400, 10):
        model.partial_fit(log.iloc[start : start + 10])
    assert model.dt_ == pytest.approx(0.01, rel=1e-4)
    assert len(model.predict(log)) == 400


@solvers
@pytest.mark.parametrize("rate", [800, 950])
def test_rounded_stamps_are_not_silently_taken_for_gaps(solve, rate):
    index = pd.to_datetime(np.round(1000 * np.arange(400) / rate), unit="ms")
    with pytest.raises(
        InputWarning, match=f"rounded, the rate is {rate - 1}|is {rate}"
    ):
        solve(FRAME.set_axis(index))


@solvers
@pytest.mark.parametrize(
    ("index", "message"),
    [
        (np.r_[T[:30], T[29:-1]], "repeats at row 30"),
        (np.r_[T[:30], T[:-30]], "backward by 0.29 s at row 30"),
        (np.r_[T[:9], np.nan, T[10:]], "no value at row 9"),
        (np.cumsum(np.random.default_rng(0).uniform(0.2, 1.8, 400)), "uneven.*row"),
        (np.r_[T[:300], T[300] + 1.3 * T[:100]], "uneven.*row"),
        (np.r_[T[:300], T[300] + 2 * T[:100]], "uneven.*row 3"),
    ],
)
def test_bad_time_is_located(solve, index, message):
    with pytest.raises(ValueError, match=message):
        solve(FRAME.set_axis(index))


@models
@pytest.mark.parametrize(
    ("index", "following"),
    [
        (pd.RangeIndex(400), [400, 401]),
        (pd.Index(5 + T, name="t"), [9.0, 9.01]),
        (clock_change()[:200], clock_change()[200:202]),
        (pd.to_timedelta(np.arange(400), "ms"), pd.to_timedelta([400, 401], "ms")),
        (
            pd.period_range("2000-01", periods=400, freq="M"),
            pd.PeriodIndex(["2033-05", "2033-06"], freq="M"),
        ),
    ],
)
def test_frames_in_give_frames_out(model, index, following):
    frame = FRAME[: len(index)].set_axis(index)
    model = clone(model).fit(frame)
    run = getattr(model, "simulate", None) or model.backtest
    for out in model.predict(frame), run(frame):
        assert list(out.columns) == ["a", "b"]
        assert out.index.equals(frame.index)
    ahead = model.forecast(2)
    assert (list(ahead.columns), ahead.index.name) == (["a", "b"], index.name)
    assert list(ahead.index) == (
        pytest.approx(following) if index.name else list(following)
    )


@models
@pytest.mark.parametrize("library", [pd, pl])
def test_series_and_polars_keep_their_kind_and_names(model, library):
    frame = library.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    ahead = clone(model).fit(frame).forecast(3)
    assert (type(ahead), list(ahead.columns)) == (library.DataFrame, ["a", "b"])
    single = clone(model).fit(frame["b"])
    for out in single.predict(frame["b"]), single.forecast(3):
        assert (type(out), out.name) == (library.Series, "b")


@models
def test_controls_go_by_name(model):
    u = np.random.default_rng(0).standard_normal((300, 2))
    x = np.zeros(300)
    for t in range(2, 300):
        x[t] = x[t - 1] - 0.5 * x[t - 2] + u[t - 1] @ [1, -3]
    frame = pd.DataFrame({"u": u[:, 0], "x": x, "w": u[:, 1]})
    model = clone(model).set_params(controls=["w", "u"]).fit(frame[:290])
    ahead = model.forecast(10, controls=frame[290:][["u", "w"]])
    pd.testing.assert_frame_equal(ahead, frame[290:][["x"]], atol=1e-6)
    with pytest.raises(ValueError, match="needs the columns"):
        model.forecast(10, controls=frame[290:][["u", "x"]])
    with pytest.raises(ValueError, match=r"'v', but X has \['u', 'x', 'w'\]"):
        model.set_params(controls=["v"]).fit(frame)


BAD_VALUES = [
    (np.where(T[:, None] == 0.07, np.inf, X), r"infinite value \(inf\) at row 7"),
    (FRAME.assign(b="1,5"), "Column 'b'.*'1,5'.*decimal=','"),
    (pl.DataFrame({"a": ["0.5", "n/a"]}), "text.*'n/a' at row 1"),
    (X.astype(str), "text"),
    (X + 0j, "Complex data.*two channels"),
    (FRAME.assign(when=clock_change()), "Column 'when'.*times.*set_index"),
    (np.zeros((2, 50, 2)), r"shape \(2, 50, 2\).*list\(X\)"),
    (np.zeros((0, 2)), "empty"),
]


@pytest.mark.parametrize(("data", "message"), BAD_VALUES)
def test_values_that_are_not_real_numbers_are_named_alike_everywhere(data, message):
    for fit in [
        *SOLVERS.values(),
        HankelEmbedder().fit,
        SVDProjector().fit,
        lambda data: SparseLinearRegressor().fit(data, T),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(data)


@solvers
def test_likely_mistakes_name_their_mend(solve):
    with pytest.raises(ValueError, match=r"channels × time.*X\.T"):
        solve(X.T)
    with pytest.raises(InputWarning, match=r"'Time \[s\]'.*set_index"):
        solve(FRAME.assign(**{"Time [s]": T}))
    with pytest.raises(InputWarning, match=r"Column 0 .*time column.*pass dt"):
        solve(np.c_[T, X])
    with pytest.raises(ValueError, match=r"dt=0.02 contradicts.*0\.01 s"):
        solve(FRAME.set_axis(T), 0.02)
    with pytest.raises(InputWarning, match="mostly gaps: 75%"):
        solve(np.where(T[:, None] < 3, np.nan, X))
    with pytest.raises(ValueError, match="100% of its rows hold NaN"):
        solve(FRAME.assign(empty=np.nan))


@models
def test_a_record_unlike_the_fitted_one_is_refused(model):
    model = clone(model).fit(FRAME.set_axis(T))
    with pytest.raises(ValueError, match=r"(?s)same order.*X\[\['a', 'b'\]\]"):
        model.predict(FRAME[["b", "a"]])
    with pytest.raises(ValueError, match=r"dt=0.01 contradicts.*0\.02 s"):
        model.predict(FRAME.set_axis(2 * T))
    with pytest.raises(ValueError, match="same columns in the same order"):
        model.predict([FRAME, FRAME[["b", "a"]]])
    assert_array_equal(model.feature_names_in_, ["a", "b"])
