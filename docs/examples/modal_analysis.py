"""Find the modes of a noisy ring-down and of a roving hammer test."""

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

# A hammer roves over the masses, while one sensor stays on the first. By reciprocity,
# that is the response of each mass to a hit on the first.
force = np.zeros(2000)
force[40:45] = [1, 3, 4, 3, 1]
struck = make_three_mass_oscillator(
    dt=0.05, damping_ratio=0.05, force=force, noise=0.02, random_state=0
)
hits = [np.column_stack([response, force]) for response in struck.data.T]
constants = identify_modes(hits, dt=0.05, controls=1).modal_constant[:, :, 0, 0]
print("\nshapes from the roving hammer, relative to the first mass:")
print((constants / constants[0]).T.real.round(2))
