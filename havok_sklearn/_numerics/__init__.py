"""Numerics on plain arrays. Nothing here imports an estimator or scikit-learn."""
