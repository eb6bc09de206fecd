"""Weighted least squares on a sliding window of delay vectors, compiled.

A `stream` keeps the newest pairs, and `window` takes samples in and makes triangular
factors of them. `solve` turns a factor into a model, with the penalties of `ridge`.
`rollout` forecasts with it, and `replay` does so along a record.
"""
