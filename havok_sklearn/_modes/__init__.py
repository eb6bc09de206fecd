"""Modal analysis: frequencies, damping and shapes, with their errors."""

from .._core.modes import Modes  # released pickles name it here
from .identify import identify_modes

__all__ = ["Modes", "identify_modes"]
