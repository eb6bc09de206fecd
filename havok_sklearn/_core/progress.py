"""A progress bar on stderr, too small to be worth a dependency."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_WIDTH = 30


def progress(
    items: Iterable[_Item], total: int, label: str, *, show: bool
) -> Iterator[_Item]:
    """Yield `items`, and if `show`, draw how many of `total` are done."""
    if not show:
        yield from items
        return
    start = time.monotonic()

    def draw(done: int) -> None:
        share = done / total if total else 1.0
        print(
            f"\r{label} [{'#' * int(_WIDTH * share):{_WIDTH}}] {share:4.0%} "
            f"{done}/{total} {time.monotonic() - start:.1f} s",
            end="",
            file=sys.stderr,
            flush=True,
        )

    draw(0)
    for done, item in enumerate(items, start=1):
        yield item
        draw(done)
    print(file=sys.stderr)
