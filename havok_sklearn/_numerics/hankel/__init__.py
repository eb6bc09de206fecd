"""The Hankel matrix of a record as an operator, and its SVD."""
