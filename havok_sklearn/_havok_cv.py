"""The path by which pickles of format 1 name ``HAVOKModelCV``."""

from ._havok import HAVOKModelCV

__all__ = ["HAVOKModelCV"]
