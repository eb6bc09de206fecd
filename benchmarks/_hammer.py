"""The modes of the recorded hammer hits, and their measured frequency response."""

import numpy as np

from havok_sklearn._numerics.arrays import ComplexArray, FloatArray

HAMMER_DT = 1 / 25_600
# Hz and percent of critical damping, from our own fits of one pole to each clear peak.
HAMMER_MODES = np.array(
    [
        [810.32, 0.127], [851.56, 0.114], [899.99, 0.140], [1518.13, 0.020],
        [2640.26, 0.025], [3035.30, 0.021], [3669.03, 0.024], [4127.89, 0.047],
        [4163.46, 0.020], [4391.78, 0.053], [4470.03, 0.029], [5031.05, 0.022],
        [5074.01, 0.051], [5103.07, 0.018], [5969.06, 0.115], [6077.20, 0.052],
        [7091.93, 0.027], [7156.38, 0.031],
    ]
)  # fmt: skip


def count_found(frequency: FloatArray, damping_ratio: FloatArray) -> int:
    """Count the modes with one match within 0.1%, whose damping is within 20%."""
    near = abs(frequency / HAMMER_MODES[:, :1] - 1) < 1e-3
    right = near & (abs(100 * damping_ratio / HAMMER_MODES[:, 1:] - 1) < 0.2)
    return int(np.sum((near.sum(axis=1) == 1) & right.any(axis=1)))


def measured_response(
    force: FloatArray, response: FloatArray, low: int = 300, high: int = 7400
) -> tuple[FloatArray, ComplexArray]:
    """Return frequencies and the H1 estimate, from hits of one second as rows."""
    forces, responses = (np.fft.rfft(rows.astype(float)) for rows in (force, response))
    ratio = np.sum(responses * forces.conj(), 0) / np.sum(abs(forces) ** 2, 0)
    return np.arange(low, high + 1.0), ratio[low : high + 1]
