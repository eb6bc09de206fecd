"""Checks of parameter values.

scikit-learn's ``check_scalar`` lets NaN, infinity and ``True`` through; these don't.
Each check returns the value as a plain Python type, and raises a ValueError that
names the parameter, what it may be and what it was.
"""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar, cast, get_args

import numpy as np

from .._numerics.arrays import FloatArray

Auto: TypeAlias = Literal["auto"]
RankRule: TypeAlias = Literal["auto", "elbow", "gavish-donoho"]
Rank: TypeAlias = int | float | RankRule
Threshold: TypeAlias = float | Sequence[float] | FloatArray | Auto

# As `options`, this makes a check return ``int | Auto`` rather than ``int | str``.
AUTO: tuple[Auto] = ("auto",)

# Limits far above any real need, so that a slip is refused before it runs for hours.
MAX_HORIZON = 10**6  # each row of `predict` may cost this many steps
MAX_VALUES = 2**28  # numbers in a forecast: 2 GiB
MAX_MODES = 128  # a joint fit costs the square of the modes, and its search the cube

_Option = TypeVar("_Option", bound=str | None)


class _ParameterError(ValueError, TypeError):
    """A bad value or a bad type: as in scikit-learn, catching either works."""


def refuse(name: str, value: Any, *allowed: str) -> NoReturn:
    """Raise the error for a parameter that is none of `allowed`."""
    *first, last = allowed
    wanted = f"{', '.join(first)} or {last}" if first else last
    shown = value.item() if isinstance(value, np.generic) else value
    raise _ParameterError(f"{name} must be {wanted}, got {shown!r}.")


def is_integer(value: Any) -> bool:
    """Tell whether `value` is a Python or NumPy integer, and not a bool."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    """Tell whether `value` is a finite real number, and not a bool."""
    return isinstance(value, Real) and type(value) is not bool and math.isfinite(value)


def is_option(value: Any, options: Sequence[str | None]) -> bool:
    """Tell whether `value` is one of some strings or None; safe for arrays."""
    return (value is None or isinstance(value, str)) and value in options


def check_integer(
    name: str,
    value: Any,
    *,
    minimum: int = 1,
    maximum: float = math.inf,
    options: Sequence[_Option] = (),
) -> int | _Option:
    """Return an integer from `minimum` to `maximum`, or one of `options`."""
    # A live loop comes here at every step, so the usual case skips the slower checks.
    is_plain = type(value) is int and minimum <= value <= maximum
    if is_plain or is_option(value, options):
        return value
    if not is_integer(value) or value < minimum:
        refuse(name, value, f"an integer of at least {minimum}", *map(repr, options))
    if value > maximum:
        refuse(name, value, f"at most {maximum}")
    return int(value)


def check_number(
    name: str,
    value: Any,
    *,
    minimum: float = 0.0,
    maximum: float = math.inf,
    exclude_minimum: bool = False,
    options: Sequence[_Option] = (),
) -> float | _Option:
    """Return a finite float from `minimum` to `maximum`, or one of `options`."""
    if is_option(value, options):
        return value
    inside = is_number(value) and minimum <= value <= maximum
    if not inside or (exclude_minimum and value == minimum):
        bound = "above" if exclude_minimum else "of at least"
        least = f" {bound} {minimum:g}" if minimum > -math.inf else ""
        most = f" and at most {maximum:g}" if maximum < math.inf else ""
        refuse(name, value, f"a finite number{least}{most}", *map(repr, options))
    return float(value)


def check_option(name: str, value: Any, options: Sequence[_Option]) -> _Option:
    """Return `value`, which must be one of `options`."""
    if not is_option(value, options):
        refuse(name, value, *map(repr, options))
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return `value`, which must be True or False."""
    if not isinstance(value, bool | np.bool_):
        refuse(name, value, "True", "False")
    return bool(value)


def check_flag_or_auto(name: str, value: Any) -> bool | Auto:
    """Return `value`, which must be True, False or "auto"."""
    return "auto" if is_option(value, AUTO) else check_flag(name, value)


def check_dt(value: Any) -> float | None:
    """Return the sampling interval in seconds, or None."""
    return check_number("dt", value, exclude_minimum=True, options=[None])


def check_horizon(value: Any) -> int:
    """Return the number of rows that `predict` looks ahead."""
    return check_integer("horizon", value, maximum=MAX_HORIZON)


def check_n_steps(value: Any, n_channels: int = 1) -> int:
    """Return the number of rows of a forecast that has `n_channels` columns."""
    return check_integer("n_steps", value, maximum=MAX_VALUES // n_channels)


def check_n_modes(value: Any) -> int | Auto:
    """Return a number of modes, or "auto"."""
    return check_integer("n_modes", value, maximum=MAX_MODES, options=AUTO)


def check_rank(value: Any) -> Rank:
    """Return a number of coordinates, a share of the energy or the name of a rule."""
    rules = get_args(RankRule)
    if is_option(value, rules):
        return cast(RankRule, str(value))
    if is_integer(value) and value >= 1:
        return int(value)
    if is_number(value) and 0 < value < 1:
        return float(value)
    refuse("rank", value, "a positive integer", "a share in (0, 1)", *map(repr, rules))


def check_threshold(value: Any) -> float | FloatArray | Auto:
    """Return "auto", one threshold, or an array with one for each equation."""
    if is_option(value, AUTO):
        return value
    several = isinstance(value, list | tuple) or np.ndim(value) == 1
    if not all(
        is_number(each) and each >= 0 for each in (value if several else [value])
    ):
        wanted = "a finite number of at least 0", "one such number for each equation"
        refuse("threshold", value, *wanted, "'auto'")
    return np.array(value, dtype=np.float64) if several else float(value)
