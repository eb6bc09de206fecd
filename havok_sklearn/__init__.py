"""Small linear models of measured time series, by time-delay embedding."""

__version__ = "0.1.0"
