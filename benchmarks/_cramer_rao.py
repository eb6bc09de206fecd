"""The least error that any unbiased estimate of a record's eigenvalues can have."""

import numpy as np

from havok_sklearn._numerics.arrays import ComplexArray, FloatArray


def cramer_rao(
    clean: FloatArray, dt: float, eigenvalues: ComplexArray, noise: float
) -> FloatArray:
    """Return the bound on the RMS of ``abs(estimate - eigenvalue)`` for each pair.

    `clean` is one channel made of the `eigenvalues` (one of each conjugate pair).
    The amplitudes, the phases and an offset count as unknown, and the noise is white,
    as a share of the channel's standard deviation.
    """
    time = np.arange(len(clean))[:, None] * dt
    waves = np.exp(time * eigenvalues)
    linear = np.hstack([waves.real, -waves.imag, np.ones_like(time)])
    real, imaginary = np.split(np.linalg.lstsq(linear, clean)[0][:-1], 2)
    slopes = time * waves * (real + 1j * imaginary)
    jacobian = np.hstack([slopes.real, -slopes.imag, linear])
    variances = np.sum(np.linalg.pinv(jacobian)[: 2 * len(eigenvalues)] ** 2, axis=1)
    return noise * clean.std() * np.sqrt(variances.reshape(2, -1).sum(axis=0))
