"""Four floats at a time, in the processor's vector registers.

The loops of this package are a few dozen floats long, too short for the compiler's
own vectoriser; written with these functions they run twice as fast. In compiled code
each function is one vector instruction. Its Python body serves everywhere else.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core.cgutils import get_item_pointer, int32_t, ir
from numba.extending import lower_builtin, models, register_model, type_callable

from ..arrays import FloatArray
from ..memo import Function

LANES = 4
_LINE = 8  # floats in a cache line

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    """numba's type of a vector register."""


_LANES = _LanesType("havok_lanes")
register_model(_LanesType)(partial(models.PrimitiveModel, be_type=_VECTOR))


def whole_lanes(n_columns: int) -> int:
    """Return a row length that lets `load` go through `n_columns` from the first."""
    return -(-n_columns // LANES) * LANES


def padded(n_columns: int) -> int:
    """Return a row length that lets `load` start at any of `n_columns`."""
    return whole_lanes(n_columns + LANES - 1)


def aligned(*shape: int) -> FloatArray:
    """Return zeros that start on a cache line, so that no `load` straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + _LINE)
    start = -buffer.ctypes.data // buffer.itemsize % _LINE
    return buffer[start : start + size].reshape(shape)


def _instruction(result: Any, emit: Any) -> Callable[[Function], Function]:
    """Return a decorator that has numba call `emit` in place of a function."""

    def decorate(function: Function) -> Function:
        type_callable(function)(lambda _: lambda a, b, c=None, d=None: result)
        lower_builtin(function, types.VarArg(types.Any))(emit)  # type: ignore[no-untyped-call]
        return function

    return decorate


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    item = get_item_pointer(context, builder, signature.args[0], array, args[1:3])
    return builder.bitcast(item, _VECTOR.as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(int32_t, LANES)(None))


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=1)


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[3], _address(context, builder, signature, args), align=1)


def _emit_times(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fmul(_broadcast(builder, args[0]), args[1])


def _emit_axpy(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    fused = builder.module.declare_intrinsic(f"llvm.fmuladd.v{LANES}f64", fnty=kind)
    return builder.call(fused, [_broadcast(builder, args[0]), *args[1:]])


@_instruction(_LANES, _emit_load)
def load(A: FloatArray, i: int, k: int) -> FloatArray:
    """Return the lanes of row `i` from column `k` on; rows must be `padded`."""
    return A[i, k : k + LANES].copy()


@_instruction(types.none, _emit_store)
def store(A: FloatArray, i: int, k: int, x: FloatArray) -> None:
    """Write what `load` would read."""
    A[i, k : k + LANES] = x


@_instruction(_LANES, _emit_times)
def times(a: float, x: FloatArray) -> FloatArray:
    """Return a x."""
    return a * x


@_instruction(_LANES, _emit_axpy)
def axpy(a: float | FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return a x + y. Compiled, it rounds only once, so it belongs in kernels alone."""
    return a * x + y
