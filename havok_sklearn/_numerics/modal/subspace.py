"""Starting values for narrow and crowded poles, from short blocks of a spectrum.

Within a block, with x the frequency scaled to [-1, 1], the outputs are the inputs
times ``sum(r / (x - x_k))`` and a polynomial. Multiply them by the Chebyshev polynomial
T_j and project out the inputs times polynomials: what is left depends on j only through
``T_j(x_k)``. The recurrence of the T_j then gives the poles as eigenvalues.

References
----------
Van Overschee and De Moor (1996). Continuous-time frequency domain subspace system
identification. Signal Processing 52(2).
"""

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import ComplexArray, FloatArray, IntArray
from .spectrum import LineSpectrum

_ROWS = 24  # polynomials, of which up to two thirds may go to poles
_SMOOTH = 3  # further degrees, for the flanks of poles outside the block
_BATCH = 32  # blocks at a time, which then stay in the cache
_STANDS_OUT = 15.0  # over the lower quartile of the eigenvalues; noise reaches 8


def block_poles(spectrum: LineSpectrum, outputs: ComplexArray) -> ComplexArray:
    """Return the poles that stand out in `outputs`, roughly the clearest first."""
    n_lines, n_inputs = spectrum.inputs.shape
    size = min(n_lines, 2 * (_ROWS + _SMOOTH) * (1 + n_inputs))
    count = min(_ROWS, size // (2 + n_inputs) - _SMOOTH)
    if count < 3:
        return np.empty(0, dtype=np.complex128)
    # Blocks overlap by a third, and each answers for the lines nearest to its middle.
    n_blocks = -(-3 * (n_lines - size) // (2 * size)) + 1
    lines = np.add.outer(
        np.linspace(0, n_lines - size, n_blocks).astype(int), range(size)
    )
    middles = spectrum.omega[lines[:, [0, -1]]].mean(axis=1)
    batches = np.array_split(lines, n_blocks // _BATCH + 1)
    grams, factors = np.hstack([_grams(spectrum, outputs, b, count) for b in batches])
    values = np.linalg.eigvalsh(grams)
    rounding = 1e-14 * values[:, -1:] + 1e-17 * np.sum(abs(outputs) ** 2) + 1e-300
    values /= np.maximum(values[:, [count // 4]], rounding)
    orders = np.sum(values > _STANDS_OUT, axis=1).clip(max=2 * count // 3)

    found: list[complex] = []
    for k in np.argsort(-values[:, -1])[: np.count_nonzero(orders)]:
        # The x_k follow from x T_j = (T_(j+1) + T_(j-1)) / 2.
        series = factors[k] @ np.linalg.eigh(grams[k])[1][:, -orders[k] :]
        shifted = (series[1:] + np.vstack([series[1:2], series[:-2]])) / 2
        roots = np.linalg.eigvals(np.linalg.lstsq(series[:-1], shifted)[0])
        roots = roots[(abs(roots.imag) < 0.5) & (abs(roots.real) < 1.1)]
        poles = 1j * (middles[k] + (spectrum.omega[lines[k, -1]] - middles[k]) * roots)
        nearest = abs(poles.imag[:, None] - middles).argmin(axis=1)
        found.extend(poles[(nearest == k) & (poles.imag > 0) & (poles.imag < np.pi)])
    return np.array(found, dtype=np.complex128)


def _grams(
    spectrum: LineSpectrum, outputs: ComplexArray, lines: IntArray, count: int
) -> tuple[ComplexArray, FloatArray]:
    """Return each block's Gram matrix, and the map from its polynomials to the T_j.

    The polynomials are orthonormal on the block's lines, so that noise stays white.
    """
    # Without forces, one basis serves all blocks.
    distinct = lines[:1] if spectrum.inputs.shape[1] == 1 else lines
    omega = spectrum.omega[distinct]
    place = 2 * (omega - omega[:, :1]) / (omega[:, -1:] - omega[:, :1]) - 1
    basis, factors = np.linalg.qr(chebyshev.chebvander(place, count + _SMOOTH - 1))
    smooth = basis[..., None] * spectrum.inputs[distinct, None]
    smooth = np.linalg.qr(smooth.reshape(*distinct.shape, -1))[0]
    grams = np.zeros((len(lines), count, count), dtype=np.complex128)
    for column in outputs.T:
        rows = basis[..., :count].mT * column[lines][:, None]
        rows -= rows @ smooth.conj() @ smooth.mT
        grams += rows @ rows.conj().mT
    return grams, np.broadcast_to(factors[:, :count, :count].mT, grams.shape)
