"""Online time-delay DMD: a linear model that learns from a live stream."""

from .model import OnlineTimeDelayDMD

__all__ = ["OnlineTimeDelayDMD"]
