"""The decorators of this package, which differ in what they cost to compile.

Compiled code here allocates nothing, so it does without numba's reference counts,
which would take much of its time.
"""

import numba
import numpy as np

from ..jit import compiled

# Called from Python.
entry = compiled(no_cfunc_wrapper=True, _nrt=False)
if getattr(numba.config, "DISABLE_JIT", False):
    # Compiled code overflows and divides by zero in silence, and relies on that.
    entry = np.errstate(all="ignore")
# Called from compiled code only.
kernel = compiled(no_cfunc_wrapper=True, _nrt=False, no_cpython_wrapper=True)
# Called from one place only, where it is compiled: each level of calls optimises all
# that lies below it once more.
inlined = compiled(inline="always", _nrt=False)
