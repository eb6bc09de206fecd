"""A sparse nonlinear map on delays: its terms, its runs and their refinement."""
