"""Array type aliases, and a sample of rows."""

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
