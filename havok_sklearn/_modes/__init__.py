"""Modal analysis: frequencies, damping and shapes, with their errors."""

from .identify import Modes, identify_modes

__all__ = ["Modes", "identify_modes"]
