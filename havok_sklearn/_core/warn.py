"""Warnings that point at the caller's line, however deep they are raised."""

import sys
import warnings
from types import FrameType


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first frame outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("havok_sklearn."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
