"""The functions of `lanes` as vector instructions: the one use of numba's internals."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.cgutils import get_item_pointer, int32_t, ir
from numba.extending import lower_builtin, models, register_model, type_callable

_VECTOR = ir.VectorType(ir.DoubleType(), 4)
# Lets a product and a sum become one instruction.
_FUSED = ["contract"]


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="havok_lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_LANES = _Lanes()
_PLACE = (types.Array, types.Integer, types.Integer)
_Function = Callable[..., Any]
_lower: _Function = lower_builtin


def vectorise(
    load: _Function,
    store: _Function,
    lane: _Function,
    times: _Function,
    squares: _Function,
    axpy: _Function,
) -> None:
    """Tell numba the types of these functions, and the instructions that they are."""
    type_callable(load)(lambda _: lambda A, i, k: _LANES)
    type_callable(store)(lambda _: lambda A, i, k, x: types.none)
    type_callable(lane)(lambda _: lambda x, k: types.float64)
    type_callable(times)(lambda _: lambda a, x: _LANES)
    type_callable(squares)(lambda _: lambda x: _LANES)
    type_callable(axpy)(lambda _: lambda a, x, y: _LANES)
    _lower(load, *_PLACE)(_load)
    _lower(store, *_PLACE, _Lanes)(_store)
    _lower(lane, _Lanes, types.Integer)(_lane)
    _lower(times, types.float64, _Lanes)(_times)
    _lower(squares, _Lanes)(_squares)
    _lower(axpy, types.float64, _Lanes, _Lanes)(_axpy)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    item = get_item_pointer(context, builder, signature.args[0], array, args[1:3])
    return builder.bitcast(item, _VECTOR.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=8)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[3], _address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


def _lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_element(*args)


def _times(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    spread = _VECTOR(None)
    for lane in range(_VECTOR.count):
        spread = builder.insert_element(spread, args[0], int32_t(lane))
    return builder.fmul(spread, args[1], flags=_FUSED)


def _squares(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fmul(args[0], args[0], flags=_FUSED)


def _axpy(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    product = _times(context, builder, signature, args)
    return builder.fadd(product, args[2], flags=_FUSED)
