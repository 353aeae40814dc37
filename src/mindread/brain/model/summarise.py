"""What a saved model keeps in place of the training images.

The predictive variance needs k*ᵀ(K + S⁻¹)⁻¹k*, and k* needs every training image. Instead, keep a few principal
directions of each modality. With z a new image's coordinates along them and a 1 for the bias, and `rest` its squared
length outside them,

    latent variance ≈ zᵀ C z + share · Σ signal_variance · rest

C is the posterior covariance of the weights along those directions. `share` is fitted on held-out training rows.
All of it is computed from the kernels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_range_finder

_MOST_LEVERAGE = 0.3  # nobody may make up more of a direction, or of a site's mean image, than this


class Prior(NamedTuple):
    """One output of the final model."""

    signal_variances: np.ndarray
    bias_variance: float
    site_precision: np.ndarray


def n_directions(n_rows: int, n_positions: int) -> int:
    """All of them when features are few; else 30, or more while they are small; and far fewer than people."""
    if n_positions <= min(n_rows / 2, 500):
        return n_positions
    return min(n_rows // 8, max(30, min(200, 1_000_000 // n_positions)), n_positions)


def cleaned(kernel: np.ndarray, design: np.ndarray, regressor: np.ndarray) -> np.ndarray:
    """The kernel of what is left of X after subtracting design @ regressor @ X."""
    kernel = kernel - design @ (regressor @ kernel)
    kernel -= (kernel @ regressor.T) @ design.T
    return kernel


def _pinv(design: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(design, rtol=1e-9)  # a column for each site is one too many


def anonymous_regressor(design: np.ndarray) -> np.ndarray:
    """pinv(design), leaving out those whose image it would copy, such as the only person from a site."""
    leverage = np.einsum("ij,ji->i", design, _pinv(design))
    kept = leverage <= _MOST_LEVERAGE
    regressor = np.zeros(design.T.shape)
    if kept.sum() < len(design) / 2:
        regressor[0] = 1 / len(design)  # the mean image alone
    else:
        centre = design[kept].mean(axis=0)
        regressor[1:, kept] = _pinv((design[kept] - centre)[:, 1:])
        regressor[0] = kept / kept.sum() - centre[1:] @ regressor[1:]
    return regressor


def anonymous_means(means: np.ndarray, table: np.ndarray, design: np.ndarray) -> np.ndarray:
    """`means` (q, feature) without the cells that they would copy, as when one person at a site has a feature.

    A new person there who has it is then measured against the other sites.
    """
    has, members = ~np.isnan(table), design == 1
    holders, means = has.T @ members.astype(float), means.copy()
    for column in np.flatnonzero(((holders * _MOST_LEVERAGE < 1) & (holders < members.sum(axis=0))).any(axis=1)):
        if (rows := has[:, column]).any():
            means[:, column] = anonymous_regressor(design[rows]) @ table[rows, column]
    return means


def directions(kernel: np.ndarray, design: np.ndarray, count: int, n_positions: int) -> np.ndarray:
    """A, of shape (row, direction), such that XᵀA is orthonormal and near a `cleaned` kernel's principal directions.

    Someone unusual can be a principal direction alone, which would store their image. They are left out.
    """
    rows = np.arange(len(kernel))
    while count and len(rows) > count:
        part = kernel
        if len(rows) < len(kernel):  # centred anew, since those left out are still in the old mean
            part = cleaned(kernel[np.ix_(rows, rows)], design[rows], _pinv(design[rows]))
        span = randomized_range_finder(part, size=min(count + 10, len(rows)), n_iter=3, random_state=0)
        variances, axes = linalg.eigh(span.T @ part @ span)
        leading = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:count]
        vectors = span @ axes[:, leading]
        # All directions together are only a rotation, so no set of people is safer than another.
        exposed = (vectors**2).max(axis=1, initial=0) > _MOST_LEVERAGE
        exposed |= (vectors**2).sum(axis=1) > 2 * _MOST_LEVERAGE
        if count == n_positions or not exposed.any():
            coefficients = np.zeros((len(kernel), len(leading)))
            coefficients[rows] = vectors / np.sqrt(variances[leading])
            return coefficients
        rows = rows[~exposed]
    return np.zeros((len(kernel), 0))


def covariance(kernels: Sequence[np.ndarray], axes: Sequence[np.ndarray], prior: Prior) -> np.ndarray:
    """C: the posterior covariance of the weights along each modality's `axes`, and of the bias."""
    return _covariance(kernels, axes, prior, _factor(kernels, prior))


def _factor(kernels: Sequence[np.ndarray], prior: Prior) -> np.ndarray:
    """The Cholesky factor of B = I + S½ K S½."""
    root = np.sqrt(prior.site_precision)
    matrix = _total(kernels, prior)
    matrix *= root
    matrix *= root[:, None]
    matrix[np.diag_indices_from(matrix)] += 1
    return linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)


def _total(kernels: Sequence[np.ndarray], prior: Prior) -> np.ndarray:
    total = np.full(kernels[0].shape, prior.bias_variance)
    for variance, kernel in zip(prior.signal_variances, kernels, strict=True):
        total += variance * kernel
    return total


def _whiten(factor: np.ndarray, prior: Prior, columns: np.ndarray) -> np.ndarray:
    return linalg.solve_triangular(factor, np.sqrt(prior.site_precision)[:, None] * columns, lower=True)


def _coordinates(kernels: Sequence[np.ndarray], axes: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [*(kernel @ axis for kernel, axis in zip(kernels, axes, strict=True)), np.ones((len(kernels[0]), 1))]


def _covariance(
    kernels: Sequence[np.ndarray], axes: Sequence[np.ndarray], prior: Prior, factor: np.ndarray
) -> np.ndarray:
    variances = np.repeat([*prior.signal_variances, prior.bias_variance], [*(axis.shape[1] for axis in axes), 1])
    whitened = _whiten(factor, prior, np.hstack(_coordinates(kernels, axes)) * variances)
    return np.diag(variances) - whitened.T @ whitened


def rest_shares(
    kernels: Sequence[np.ndarray],
    design: np.ndarray,
    sizes: Sequence[int],
    priors: Sequence[Prior],
    noise: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each output, the `share` that best gives the exact predictive variance of rows that are held out.

    Training rows will not do, since they lie closer to the principal directions than a new person can. The confounds
    are removed anew without the held-out rows, which would otherwise be all but determined by the rest.
    """
    n = len(kernels[0])
    held, kept = np.split(rng.permutation(n), [max(2, n // 8)])
    regressor = np.zeros(design.T.shape)
    regressor[:, kept] = _pinv(design[kept])
    inner, cross, squares = [], [], []
    for kernel in kernels:
        centred = cleaned(kernel, design, regressor)
        inner.append(centred[np.ix_(kept, kept)])
        cross.append(centred[np.ix_(held, kept)])
        squares.append(centred[held, held])
    counts = [n_directions(n, size) for size in sizes]
    axes = [directions(k, design[kept], *numbers) for k, *numbers in zip(inner, counts, sizes, strict=True)]
    coordinates = _coordinates(cross, axes)
    rests = np.array([square - (z**2).sum(axis=1) for square, z in zip(squares, coordinates, strict=False)])
    z = np.hstack(coordinates)

    shares = []
    for whole in priors:
        prior = whole._replace(site_precision=whole.site_precision[kept])
        factor = _factor(inner, prior)
        explained = (_whiten(factor, prior, _total(cross, prior).T) ** 2).sum(axis=0)
        exact = prior.signal_variances @ squares + prior.bias_variance - explained
        gap = exact - np.einsum("ij,ij->i", z @ _covariance(inner, axes, prior, factor), z)
        rest, gap = np.array([prior.signal_variances @ rests, gap]) / (exact + noise)  # errors count in proportion
        shares.append(np.clip(rest @ gap / max(rest @ rest, 1e-12), 0, 1))
    return np.array(shares)


def distances(lengths: np.ndarray, design: np.ndarray, regressor: np.ndarray) -> np.ndarray:
    """How far each training row lies from the mean of the others, given its squared distance from that of all."""
    leverage = np.einsum("ij,ji->i", design, regressor)
    return np.sqrt(lengths) / (1 - np.minimum(leverage, 0.5))


def landmarks(distances: np.ndarray) -> np.ndarray:
    """The usual distance, and the one beyond which a new row is far."""
    median, high = np.quantile(distances, [0.5, 0.99])
    return np.array([median or distances.mean() or 1, high + (high - median) / 2])
