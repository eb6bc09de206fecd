"""Damped sinusoids fitted to a record: the fit, the choice of terms and the errors."""
