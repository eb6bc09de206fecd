"""Any container of real numbers as a float64 array, with NaN for what is missing."""

import math
import re
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._core.filters import kept_filters
from .._numerics.arrays import FloatArray
from .frames import column_labels, library_of

_MAKE_INDEX = "Make the time column the index with set_index, or drop it and pass dt."
_TIMES = "{name} holds times ({dtype}), not measurements. " + _MAKE_INDEX
# Why a kind of dtype is refused.
_REFUSALS = {
    "c": (
        "Complex data not supported: {name} holds complex values ({dtype}). Pass the "
        "real and imaginary parts as two channels, or a frequency response to "
        "modes_from_frf."
    ),
    "m": _TIMES,
    "M": _TIMES,
    "V": (
        "{name} is a structured array ({dtype}). Stack its fields as columns, or pass "
        "pandas.DataFrame(array)."
    ),
}
_NUMBER = re.compile(
    r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)\s*", re.IGNORECASE
)
# What a cell that is no number looks like, and how to mend it without losing data.
_TEXT_MENDS = [
    (r"[-+]?\d+(,\d{3})+\.\d+", "Read the file with thousands=','."),
    (
        r"[-+]?[1-9]\d{0,2}(,\d{3})+",
        "Read the file with decimal=',' or thousands=',', whichever its comma is.",
    ),
    (
        r"[-+]?[\d. ]*,\d+([eE][-+]?\d+)?",
        "That is a decimal comma: read the file with decimal=','.",
    ),
    (r"\d+([-/.])\w+\1\d+.*|\d+:\d\d.*", _MAKE_INDEX),
    (
        r"\D*",
        "If that row is a title or holds units, skip it with skiprows; if the text "
        "marks a missing value, name it in na_values; if the column holds notes, "
        "leave it out.",
    ),
    (r".*", "Rewrite such cells as plain numbers, such as -1234.5."),
]


def to_float(data: Any, name: str) -> FloatArray:
    """Return `data` as a 1-D or 2-D float64 array, without a copy where possible.

    Masked and null entries become NaN. Text, complex numbers, times and infinite
    values are refused.
    """
    if issparse(data):
        raise TypeError(f"{name} is sparse, but dense data is required: use toarray().")
    values = _from_frame(data, name) if library_of(data) else _from_array(data, name)
    if values.ndim not in (1, 2):
        mend = (values.ndim > 2) * (
            f" For a field such as (time, height, width), pass {name}.reshape(len("
            f"{name}), -1). For (recordings, time, channels), pass list({name})."
        )
        raise ValueError(
            f"{name} must be 1-D or 2-D with time along the rows, got "
            f"{data if values.ndim == 0 else f'shape {values.shape}'}.{mend}"
        )
    if values.size == 0:
        what = "feature(s)" if len(values) else "sample(s)"
        raise ValueError(
            f"{name} is empty: found 0 {what} (shape={values.shape}) while a minimum "
            "of 1 is required."
        )
    if not surely_finite(values) and (infinite := np.isinf(values)).any():
        place = np.argwhere(infinite)[0]
        labels = column_labels(data) or range(values.shape[-1])
        column = f", column {labels[place[1]]!r}" if values.ndim == 2 else ""
        raise ValueError(
            f"{name} contains an infinite value ({values[tuple(place)]}) at row "
            f"{place[0]}{column}. Replace it with NaN to mark a gap."
        )
    return values


def surely_finite(values: FloatArray) -> bool:
    """Tell in one pass, without a mask, that no value is NaN or infinite."""
    # The sum of huge values overflows, which only sends them to the slower checks.
    with np.errstate(over="ignore", invalid="ignore"):
        return math.isfinite(values.sum())


def read_table(data: Any, name: str = "X") -> FloatArray:
    """Return the input of a plain tabular estimator, which must be 2-D."""
    values = to_float(data, name)
    if values.ndim == 1:
        raise ValueError(
            f"Expected a 2-D {name}, got a 1-D array of {len(values)} values. Reshape "
            f"your data with {name}.reshape(-1, 1) if it is a single column."
        )
    return values


@kept_filters()
def _from_frame(frame: Any, name: str) -> FloatArray:
    if len(frame.shape) == 1:
        return _from_series(frame, name)
    if frame.shape[1] <= 1:
        _check_split(frame, name)
    if all(isinstance(d, np.dtype) and d.kind in "fiub" for d in set(frame.dtypes)):
        return np.asarray(frame, dtype=np.float64)
    is_polars = library_of(frame) == "polars"
    columns = frame.get_columns() if is_polars else [x for _, x in frame.items()]
    names = (f"Column {label!r} of {name}" for label in frame.columns)
    return np.transpose(list(map(_from_series, columns, names)))


def _check_split(frame: Any, name: str) -> None:
    """Refuse a file that was read with the wrong separator, as its header shows."""
    index = getattr(frame, "index", None)
    header = str(frame.columns[0] if frame.shape[1] else getattr(index, "name", ""))
    separator = re.search(r"[;\t|]", header)
    # Decimal commas leave numbers in the one column, and the rest in the index.
    scattered = index is not None and index.dtype.kind == "O"
    if separator and (scattered or np.asarray(frame).dtype.kind not in "fiub"):
        raise ValueError(
            f"The columns of {name} were not split: its header is {header!r}. Read the "
            f"file with sep={separator[0]!r}."
        )


def _from_series(series: Any, name: str) -> FloatArray:
    plain = isinstance(series.dtype, np.dtype) and series.dtype.kind != "O"
    if plain or library_of(series) == "polars":
        return _from_array(series.to_numpy(), name)
    _check_dtype(series.dtype, name)
    if series.dtype.kind in "fiub":
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    return _from_objects(series.astype(object).to_numpy(na_value=np.nan), name)


def _from_array(data: Any, name: str) -> FloatArray:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(data.mask, np.nan, _from_array(data.filled(0), name))
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"The rows of {name} differ in length. Pass several recordings as a list "
            "of 2-D arrays or frames."
        ) from error
    if values.dtype.kind in "fiub":
        return values.astype(np.float64, copy=False)
    _check_dtype(values.dtype, name)
    # Read lists again as they were: one string has made text of all their numbers.
    return _from_objects(np.array(data, dtype=object), name)


def _from_objects(objects: Any, name: str) -> FloatArray:
    values = np.empty(objects.shape)
    for place, item in np.ndenumerate(objects):
        if isinstance(item, str | bytes):
            raise _holds_text(name, objects)
        if isinstance(item, complex | np.complexfloating):
            raise ValueError(_REFUSALS["c"].format(name=name, dtype=item))
        missing = not isinstance(item, Real) and str(item) in ("None", "<NA>", "--")
        try:
            values[place] = np.nan if missing else float(item)
        except TypeError as error:
            raise TypeError(f"{name} holds {item!r}: {error}.") from None
    return values


def _holds_text(name: str, objects: Any) -> ValueError:
    texts = [(p, t) for p, t in np.ndenumerate(objects) if isinstance(t, str | bytes)]
    # One bad cell makes a reader keep a whole column as text, so show that cell.
    place, text = min(texts, key=lambda pair: bool(_NUMBER.fullmatch(str(pair[1]))))
    mend = next(
        mend
        for pattern, mend in _TEXT_MENDS
        if re.fullmatch(pattern, str(text).strip(), re.DOTALL)
    )
    row = f" at row {place[0]}" if place else ""
    return ValueError(f"{name} holds text, not numbers: {text!r}{row}. {mend}")


def _check_dtype(dtype: Any, name: str) -> None:
    if dtype.kind in _REFUSALS:
        raise ValueError(_REFUSALS[dtype.kind].format(name=name, dtype=dtype))
