"""Array type aliases, and a sample of rows."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
ComplexArray: TypeAlias = NDArray[np.complexfloating[Any, Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]


def spread_evenly(total: int, count: int) -> IntArray:
    """Return up to `count` rising numbers below `total`.

    Multiples of the golden ratio spread evenly, and lock on to no period of the data.
    """
    if total <= count:
        return np.arange(total)
    golden = np.arange(count) * 0.6180339887498949 % 1
    picks = np.sort((golden * total).astype(np.intp))
    return picks[np.append(True, picks[1:] > picks[:-1])]


def locate(numbers: IntArray, counts: IntArray) -> tuple[IntArray, IntArray]:
    """Return each number's group and its place there, given the groups' sizes."""
    ends = np.cumsum(counts)
    groups = np.searchsorted(ends, numbers, side="right")
    return groups, numbers - (ends - counts)[groups]


def runs_of(mask: BoolArray) -> IntArray:
    """Return the first and the past-the-last place of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def unit_range(rows: FloatArray) -> FloatArray:
    """Return each column less its mean, in shares of its range; 0 for a constant."""
    width = np.ptp(rows, axis=0)
    return (rows - rows.mean(axis=0)) / np.where(width > 0, width, np.inf)


def limits_of(segments: Sequence[FloatArray]) -> FloatArray:
    """Return the least and the greatest value of each column, as two rows."""
    # NumPy reduces a long, narrow array far faster by columns.
    each = np.array(
        [
            [[c.min() for c in x.T], [c.max() for c in x.T]]
            if len(x) > 64 * x.shape[1]
            else [x.min(axis=0), x.max(axis=0)]
            for x in segments
        ]
    )
    return np.array([each[:, 0].min(axis=0), each[:, 1].max(axis=0)])
