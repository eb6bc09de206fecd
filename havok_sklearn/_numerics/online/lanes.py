"""Four floats at a time, in the processor's vector registers.

The loops of this package are a few dozen floats long, too short for the compiler's
own vectoriser; written with these functions they run twice as fast. The Python bodies
say what compiled code does, and serve when compilation is switched off.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from ..arrays import FloatArray

LANES = 4


def padded(n_columns: int) -> int:
    """Return a row length that lets `load` start at any of `n_columns`."""
    return (n_columns + 2 * LANES - 2) // LANES * LANES


def aligned(*shape: int) -> FloatArray:
    """Return zeros that start on a cache line, so that no `load` straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size].reshape(shape)


def load(A: FloatArray, i: int, k: int) -> FloatArray:
    """Return the lanes of row `i` from column `k` on; rows must be `padded`."""
    return A[i, k : k + LANES].copy()


def store(A: FloatArray, i: int, k: int, lanes: FloatArray) -> None:
    """Write what `load` would read."""
    A[i, k : k + LANES] = lanes


def lane(x: FloatArray, k: int) -> float:
    """Return one of the lanes."""
    return float(x[k])


def times(a: float, x: FloatArray) -> FloatArray:
    """Return a x."""
    return a * x


def axpy(a: float, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return a x + y."""
    return np.add(a * x, y)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="havok_lanes")


_LANES = _Lanes()
_VECTOR = cgutils.ir.VectorType(cgutils.ir.DoubleType(), LANES)
_PLACE = (types.Array, types.Integer, types.Integer)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


type_callable(load)(lambda _: lambda A, i, k: _LANES)
type_callable(store)(lambda _: lambda A, i, k, lanes: types.none)
type_callable(lane)(lambda _: lambda x, k: types.float64)
type_callable(times)(lambda _: lambda a, x: _LANES)
type_callable(axpy)(lambda _: lambda a, x, y: _LANES)
_lower: Callable[..., Any] = lower_builtin


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    item = cgutils.get_item_pointer(
        context, builder, signature.args[0], array, args[1:3]
    )
    return builder.bitcast(item, _VECTOR.as_pointer())


@_lower(load, *_PLACE)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=8)


@_lower(store, *_PLACE, _Lanes)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[3], _address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


@_lower(lane, _Lanes, types.Integer)
def _lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_element(*args)


@_lower(times, types.float64, _Lanes)
def _times(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    spread = _VECTOR(None)
    for lane in range(LANES):
        spread = builder.insert_element(spread, args[0], cgutils.int32_t(lane))
    return builder.fmul(spread, args[1], flags=["contract"])


@_lower(axpy, types.float64, _Lanes, _Lanes)
def _axpy(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    product = _times(context, builder, signature, args)
    return builder.fadd(product, args[2], flags=["contract"])
