"""HAVOK: a forced linear model of a whole record."""

from .cv import HAVOKModelCV
from .model import HAVOKModel

__all__ = ["HAVOKModel", "HAVOKModelCV"]
