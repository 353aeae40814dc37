"""Every map is Xᵀ times a vector over people, so one more pass over the voxels makes them all.

weights    Xᵀα: what the model multiplies each voxel by
pattern    cov(voxel, latent mean) / sd(latent mean): what differs with the prediction (Haufe et al. 2014, equation 6,
           with the latent mean scaled to unit variance, so that the map is in the images' own units)
stability  the share of folds whose weight has the sign of the final one
pattern_p  how often permuted labels correlate with any voxel as strongly as the real ones do with this one, in the
           direction of its pattern

The test is of the labels, not of a refitted model's latent mean. A model of noise follows the first principal component
while a model of an effect does not, so their maxima cannot be compared: effects are missed, or bystanders flagged.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mindread.brain.images.modality import Values
from mindread.brain.images.tiles import Tile

_PERMUTATIONS_AT_ONCE = 256  # their correlations with a tile then stay in the processor's cache
_TIE = 1e-5  # the null is computed in single precision


class Coefficients(NamedTuple):
    """Vectors over people. The first three are orthogonal to the design's columns."""

    weights: np.ndarray  # (row, output)
    latent: np.ndarray  # (row, output)
    folds: np.ndarray  # (row, fold, output), as `weights`
    labels: np.ndarray  # (row, 1 + permutation, output): the real ones, then each permutation's
    design: np.ndarray  # (row, q): 1 and the confounds
    extra: np.ndarray  # (row, any), whose products the caller wants


@dataclass(frozen=True)
class Products:
    """Arrays of shape (output or extra, position), and each permutation's largest absolute correlation."""

    weights: np.ndarray
    pattern: np.ndarray
    stability: np.ndarray
    correlation: np.ndarray
    extra: np.ndarray
    null: np.ndarray


def multiply(values: Values, positions: np.ndarray, coefficients: Coefficients) -> Products:
    """Make the maps at `positions`, which are in ascending order."""
    weights, latent, folds, labels, design, extra = coefficients
    n, n_outputs = weights.shape
    basis, columns = unit_labels(labels, design)
    real, shuffled = np.split(columns, [n_outputs], axis=1)
    blocks = [weights, _unit(latent), real, folds.reshape(n, -1), basis, extra]
    edges = np.cumsum([block.shape[1] for block in blocks])[:-1]
    work = partial(_multiply_tile, positions, np.hstack(blocks), edges, shuffled.astype(np.float32))

    maps = np.zeros((4 * n_outputs + extra.shape[1], len(positions)), np.float32)
    null = np.zeros(shuffled.shape[1])
    for places, products, maxima in values.map(work, "Making maps"):
        maps[:, places] = products
        np.maximum(null, maxima, out=null)
    *four, extras = np.split(maps, n_outputs * np.arange(1, 5))
    weights, pattern, stability, correlation = (part.copy() for part in four)  # so that the extras can be freed
    return Products(weights, pattern, stability, correlation, extras, null.reshape(-1, n_outputs).max(axis=1))


def unit_labels(labels: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of the design, and what it leaves of each set of labels, as columns of unit length."""
    vectors, lengths, _ = np.linalg.svd(design, full_matrices=False)
    basis, labels = vectors[:, lengths > 1e-10 * lengths[0]], labels.reshape(len(design), -1)
    return basis, _unit(labels - basis @ (basis.T @ labels))


def correlate(
    positions: np.ndarray, basis: np.ndarray, labels: np.ndarray, tile: Tile
) -> tuple[np.ndarray, np.ndarray]:
    """A tile's places among `positions`, and their correlations (column, place) with `unit_labels`."""
    places, values, _ = _centred(positions, tile, len(basis))
    values *= _per_length(values, basis[tile.rows].T @ values)
    return places, labels[tile.rows].T @ values.astype(np.float32)


def _centred(positions: np.ndarray, tile: Tile, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tile's places among `positions`, its values there, and the mean that was taken off if it has all `n` rows."""
    places = np.minimum(np.searchsorted(positions, tile.positions), len(positions) - 1)
    inside = positions[places] == tile.positions
    places, values = places[inside], tile.values if inside.all() else tile.values.compress(inside, axis=1)
    mean = values.mean(axis=0) if len(tile.rows) == n else np.zeros(len(places))
    values -= mean
    return places, values, mean


def _per_length(values: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """One over the length of what the design leaves of each column."""
    squares = np.einsum("ij,ij->j", values, values)
    residual = squares - np.einsum("ij,ij->j", explained, explained)
    free = residual > 1e-6 * squares  # what the confounds account for entirely correlates with nothing
    return free / np.sqrt(np.where(free, residual, 1))


def _unit(columns: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 0, lengths, 1)


def _multiply_tile(
    positions: np.ndarray, coefficients: np.ndarray, edges: np.ndarray, shuffled: np.ndarray, tile: Tile
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n, rows = len(coefficients), tile.rows
    (places, values, mean), everyone = _centred(positions, tile, n), len(rows) == n
    weights, covariance, with_labels, folds, explained, extra = np.split(coefficients[rows].T @ values, edges)
    extra += np.outer(coefficients[:, edges[-1] :].sum(axis=0), mean)

    per_length = _per_length(values, explained)
    by_fold = folds.reshape(len(folds) // len(weights), *weights.shape)
    stability = (by_fold * weights > 0).mean(axis=0)
    products = [weights, covariance / np.sqrt(n - 1), stability, np.sign(covariance) * with_labels * per_length, extra]

    maxima = np.zeros(shuffled.shape[1], np.float32)
    if maxima.size and places.size:
        scaled = (values * per_length).astype(np.float32)
        for start in range(0, len(maxima), _PERMUTATIONS_AT_ONCE):
            some = np.s_[start : start + _PERMUTATIONS_AT_ONCE]
            correlations = shuffled[np.s_[:] if everyone else rows, some].T @ scaled
            maxima[some] = np.maximum(correlations.max(axis=1), -correlations.min(axis=1))
    return places, np.concatenate(products, dtype=np.float32), maxima


def corrected_p(correlation: np.ndarray, null: np.ndarray) -> np.ndarray:
    """(b + 1) / (n + 1), where b of the n permutations' maxima reach this correlation (Nichols and Holmes 2002)."""
    reached = len(null) - np.searchsorted(np.sort(null), correlation - _TIE)
    p = (reached + 1) / (len(null) + 1)
    single = p.astype(np.float32)
    return np.where(single > p, np.nextafter(single, np.float32(0)), single)  # so that a stored 0.05 is ≤ 0.05
