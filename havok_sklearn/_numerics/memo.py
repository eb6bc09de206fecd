"""Work that the candidates of a search share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function) -> Function:
    """Keep a function's results on its first argument, for each value of the others.

    ``functools.cache`` would keep that argument, and so a whole record, alive for good.
    """

    @functools.wraps(function)
    def lookup(owner: object, *others: Any) -> Any:
        known = vars(owner).setdefault("shared", {})
        if (function, others) not in known:
            known[function, others] = function(owner, *others)
        return known[function, others]

    return cast(Function, lookup)
