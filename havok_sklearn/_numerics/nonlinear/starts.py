"""Where a fit starts: a linear model or a filter of delays, and its units."""

import numpy as np
from scipy import linalg

from ..arrays import FloatArray
from ..linalg import orient
from .network import Network

# Added to variances of about 1, so that exact or constant channels have a solution.
_FLOOR = 1e-7
# The ridge of radial units is tiny, since a forecast needs their weak directions. Any
# smaller, and they bend the map between the record's paths, where long runs get caught.
_RADIAL_FLOOR = 1e-12


def subspace_start(
    windows: FloatArray, n_outputs: int, rank: int, feedthrough: bool
) -> Network:
    """Return the linear model of some windows, with its Kalman filter (N4SID).

    v are the leading singular directions of what a window's first half predicts of the
    outputs in its second half. The model is their regression from one row to the next.
    """
    count, half = len(windows), windows.shape[1] // 2
    past, later = (windows[:, k : k + half].reshape(count, -1) for k in (0, 1))
    x, u = np.split(windows[:, half:], [n_outputs], axis=2)
    given = np.c_[past, u.reshape(count, -1), np.ones(count)]
    coef = regress(given, x.reshape(count, -1))[:, : past.shape[1]]
    variances, vectors = _principal(past @ coef.T)
    encoder = coef.T @ (vectors / np.sqrt(variances))[:, :rank]

    inputs = np.c_[past @ encoder, u[:, 0], np.ones(count)]
    direct = np.r_[np.ones(rank), np.full(u.shape[2], feedthrough), 1]
    C, A = regress(inputs * direct, x[:, 0]), regress(inputs, later @ encoder)
    misses = np.c_[later @ encoder - inputs @ A.T, x[:, 0] - inputs @ C.T]
    noise = misses.T @ misses / count + _FLOOR * np.eye(rank + n_outputs)
    F, H, S, R = A[:, :rank], C[:, :rank], noise[:rank, rank:], noise[rank:, rank:]
    P = linalg.solve_discrete_are(F.T, H.T, noise[:rank, :rank], R, s=S)
    gain = np.linalg.solve(H @ P @ H.T + R, H @ P @ F.T + S.T).T
    return Network(np.zeros((len(direct), 0)), np.vstack([C, A - gain @ C]), gain)


def laguerre_start(windows: FloatArray, rank: int) -> Network:
    """Return a network whose v are a window's Laguerre coefficients, and whose x is 0.

    These delay coordinates fade with age, so a recursion gives them exactly. They
    reach over half of the window, and the start at v = 0 is forgotten by its end. Of
    many channels, they follow the four leading principal components.
    """
    channels = _principal(windows[:, -1])[1][:, : min(rank, 4)]
    order = -(-rank // channels.shape[1])
    pole = max(1 - 2 * order / (windows.shape[1] // 2 + order), 0)
    powers = np.sqrt(1 - pole**2) * (-pole) ** np.arange(order)
    square = np.tril(linalg.toeplitz(np.r_[pole, np.sqrt(1 - pole**2) * powers[:-1]]))
    square = np.kron(square, np.eye(channels.shape[1]))[:rank, :rank]
    return Network(
        np.zeros((rank + 1, 0)),
        np.pad(square, [(len(channels), 0), (0, 1)]),
        np.kron(powers[:, np.newaxis], channels.T)[:rank],
    )


def with_units(
    network: Network, inputs: FloatArray, allowed: FloatArray, rng: np.random.Generator
) -> Network:
    """Return the network with units that bend within some `inputs`, and add nothing.

    `allowed` is 1 where a unit may read an entry of v or u. The directions are random,
    and half whitened: weak coordinates count, but not as much as strong ones.
    """
    variances, vectors = _principal(inputs - inputs.mean(axis=0))
    weights = allowed * (
        vectors * variances**-0.25 @ rng.standard_normal(allowed.shape)
    )
    weights /= np.sqrt(np.var(inputs @ weights, axis=0) + _FLOOR)
    centres = rng.choice(inputs, allowed.shape[1])
    return Network(
        np.vstack([weights, -np.einsum("hj,jh->h", centres, weights)]),
        np.pad(network.outer, [(0, 0), (0, len(centres))]),
        network.gain,
    )


def with_radial_units(
    network: Network, v: FloatArray, x: FloatArray, n_units: int
) -> Network:
    """Return a filter's network with the radial units that best give x from v.

    A unit's argument is 1 at its centre, and 4 at one standard deviation from it. Each
    centre is the v farthest from all earlier ones, so rare motions get their share.
    """
    curvature = 3 / (v.var(axis=0).sum() + _FLOOR)
    squares = curvature * np.sum(v**2, axis=1)
    candidates = np.c_[-2 * curvature * v, 1 + squares]
    inputs = np.vstack([v.T, np.ones(len(v))])
    a, nearest = np.empty((n_units, len(v))), np.full(len(v), np.inf)
    inner = np.empty((len(inputs), n_units))
    for k in range(n_units):
        inner[:, k] = candidates[nearest.argmax()]
        a[k] = inner[:, k] @ inputs + squares
        nearest = np.minimum(nearest, a[k])
    units = (a / np.sqrt(1 + a**2)).T
    coef = regress(units - units.mean(axis=0), x - x.mean(axis=0), _RADIAL_FLOOR)
    outer = np.pad(network.outer, [(0, 0), (0, n_units)])
    outer[: len(coef), v.shape[1] :] = np.c_[
        x.mean(axis=0) - coef @ units.mean(axis=0), coef
    ]
    return Network(inner, outer, network.gain, float(curvature))


def regress(
    given: FloatArray, targets: FloatArray, ridge: float = _FLOOR
) -> FloatArray:
    """Return the least-squares coefficients, with a row for each target."""
    gram = given.T @ given + ridge * len(given) * np.eye(given.shape[1])
    return np.linalg.solve(gram, given.T @ targets).T


def _principal(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the falling eigenvalues of the rows' mean squares, and the vectors."""
    values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
    return np.maximum(values[::-1], _FLOOR), orient(vectors.T[::-1]).T
