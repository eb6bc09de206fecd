"""Weighted least squares on a sliding window of delay vectors, compiled.

`stream` takes samples in, and `window` makes one factor of them. `solve` turns that
into a model, with the penalties of `ridge`, and `replay` runs it along a record.

numba renews its cache only when a function's own file changes. After editing one of
these modules, delete this folder's ``__pycache__``.
"""
