"""The nonlinear model: sparse equations in the delays of a record."""

from .model import DelaySINDy

__all__ = ["DelaySINDy"]
