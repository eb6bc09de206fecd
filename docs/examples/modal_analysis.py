"""Find the modes of a noisy ring-down, and compare them with the truth."""

import numpy as np

from havok_sklearn import identify_modes
from havok_sklearn.datasets import make_three_mass_oscillator

chain = make_three_mass_oscillator(
    2000,
    dt=0.05,
    damping_ratio=0.05,
    force_amplitude=0,
    initial_state=[1, 0, 0, 0, 0, 0],
    noise=0.05,
    random_state=0,
)
record = chain.data + np.array([0.3, -1.2, 9.81])  # each sensor has an offset
record[700:760] = np.nan  # and the logger lost three seconds

modes = identify_modes(record, dt=chain.dt)
print(modes)

truth = chain.eigenvalues[chain.eigenvalues.imag > 0]
print("\ntrue frequencies:   ", (abs(truth) / (2 * np.pi)).round(6))
print("true damping ratios:", (-truth.real / abs(truth)).round(5))
print("\nshapes, a row for each mode:")
print(modes.shape.real.round(2))
