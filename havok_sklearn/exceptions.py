"""The package's warning categories. Errors are the built-in ones."""

__all__ = ["FitWarning", "ForecastWarning", "HavokWarning", "InputWarning"]


class HavokWarning(UserWarning):
    """Base of every warning that this package raises."""


class InputWarning(HavokWarning):
    """The data can be used, but looks like a mistake."""


class FitWarning(HavokWarning):
    """The fit ran, but the record doesn't support all that was asked of it."""


class ForecastWarning(HavokWarning):
    """A forecast diverges, or comes from a model that has seen too little."""
