"""The decorators of this package, which decide when a function is compiled.

A single solution spends its time in a few loops over matrices. The code that steers
them is several times as long, and only worth compiling where it runs at every sample.
It uses plain scalar arithmetic, so it gives the same bits compiled or not.

Compiled code here allocates nothing, so it does without numba's reference counts,
which would take much of its time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

from ..jit import CompactCompiler, compiled
from ..memo import Function

_OPTIONS = {"no_cfunc_wrapper": True, "_nrt": False, "pipeline_class": CompactCompiler}

# Compiled at its first call.
kernel = compiled(**_OPTIONS)
if getattr(numba.config, "DISABLE_JIT", False):
    # Compiled code overflows and divides by zero in silence, and relies on that.
    kernel = np.errstate(all="ignore")


def jitable(function: Function, inline: str = "never") -> Function:
    """Leave a function as it is for Python, and compile it for kernels that call it.

    numba's ``register_jitable`` would compile it anew for each kind of caller.
    """
    twin: Any = compiled(no_cpython_wrapper=True, **_OPTIONS)(function)
    # By these attributes numba takes a function for a compiled one.
    vars(function).update(
        _numba_type_=getattr(twin, "_numba_type_", None),
        targetoptions={"inline": inline},
        py_func=function,
        twin=twin,
    )
    return function


# For a long function with one caller, since each level of calls has all that lies below
# it optimised once more.
inlined: Callable[[Function], Function] = partial(jitable, inline="always")


@jitable
def square(x: float) -> float:
    """Return x², rounded as compiled code does; Python's ``x**2`` may differ."""
    return x * x
