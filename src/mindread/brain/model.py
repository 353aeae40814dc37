"""The fitted model as it is saved and applied to new people: vectors over voxels, and nobody's image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mindread.brain.modality import Values
from mindread.brain.tiles import Tile
from mindread.decoding.baseline import Baseline


class Projection(NamedTuple):
    """What the model needs of one modality for each new person, once the mean and the confounds are taken off."""

    latent: np.ndarray  # (row, output)
    coordinates: np.ndarray  # (row, direction)
    square: np.ndarray  # (row,): squared length
    missing: np.ndarray  # (row,): the share of positions that were not finite, and were taken to be at their mean


@dataclass(frozen=True, eq=False)
class Linear:
    """One modality's part of the model. With x̃ = x / scales − design @ means, its part of the latent mean is

        weights @ x̃ − design @ offsets

    `means` are the mean image and the confounds' coefficients. They leave out people whom they would expose, and
    `offsets` make up the difference, so that the latent mean is exact. `directions` × `steps` are unit vectors.
    """

    weights: np.ndarray  # (output, position)
    means: np.ndarray  # (q, position)
    offsets: np.ndarray  # (q, output)
    directions: np.ndarray  # (direction, position), in bytes
    steps: np.ndarray  # (direction,)
    rest_variances: np.ndarray  # (output,): the latent variance from a unit of squared length outside the directions
    distances: np.ndarray  # the training rows' median distance from their mean, and the least that is far
    scales: np.ndarray  # (feature,), and empty for images

    def project(self, values: Values, positions: np.ndarray, design: np.ndarray) -> Projection:
        """x̃ is never formed, since it is not zero where x is: its products follow from those of x and of `means`."""
        n_outputs, q = len(self.weights), len(self.means)
        products = np.zeros((len(design), n_outputs + len(self.steps) + q))
        squares, missing = np.zeros((2, len(design)))
        for rows, product, square, holes in values.map(partial(self._project, positions, design), "Predicting"):
            products[rows] += product
            squares[rows] += square
            missing[rows] += holes
        pieces = (np.s_[start : start + 65536] for start in range(0, len(positions), 65536))
        of_means = sum(self.means[:, piece] @ self._vectors(piece).T for piece in pieces)
        clean = products - design @ of_means
        squares -= (design * (products + clean)[:, -q:]).sum(axis=1)
        latent = clean[:, :n_outputs] - design @ self.offsets
        return Projection(latent, clean[:, n_outputs:-q], np.maximum(squares, 0), missing / len(positions))

    def contributions(self, values: Values, positions: np.ndarray, design: np.ndarray) -> np.ndarray:
        """weights × x̃, of shape (output, position), for one person."""
        image = np.zeros(len(positions))
        for tile in values.map(lambda tile: tile, "Explaining"):
            image[np.searchsorted(positions, tile.positions)] = tile.values[0]
        return self.weights * np.where(np.isfinite(image), image - design[0] @ self.means, 0)

    def _vectors(self, places: slice | np.ndarray) -> np.ndarray:
        directions = self.directions[:, places] * self.steps[:, None]
        return np.concatenate([self.weights[:, places], directions, self.means[:, places]], dtype=float)

    def _project(self, positions: np.ndarray, design: np.ndarray, tile: Tile) -> tuple[np.ndarray, ...]:
        places, values = np.searchsorted(positions, tile.positions), tile.values
        holes = ~np.isfinite(values)
        if holes.any():
            values = np.where(holes, design[tile.rows] @ self.means[:, places], values)
        return tile.rows, values @ self._vectors(places).T, np.einsum("ij,ij->i", values, values), holes.sum(axis=1)


@dataclass(frozen=True, eq=False)
class Model:
    """See `summarise` for how the variance is approximated."""

    parts: Sequence[Linear]
    intercepts: np.ndarray  # (output,)
    covariance: np.ndarray  # (output, coordinate, coordinate): over each part's directions, then the bias
    noise_variance: float
    calibration: np.ndarray  # (output, 3)
    reference: np.ndarray  # each class's prevalence, or the mean score
    baseline: Baseline | None = None  # the confounds' part in a regression, which `latent` leaves out
    from_confounds: np.ndarray | None = None  # (q,): design @ this is the score as the confounds alone predict it
    gap_line: np.ndarray | None = None  # (q + 1,), for `baseline.gaps`

    def latent(self, projections: Sequence[Projection]) -> tuple[np.ndarray, np.ndarray]:
        """The latent mean and variance, each of shape (row, output)."""
        mean = self.intercepts + sum(projection.latent for projection in projections)
        z = np.hstack([*(projection.coordinates for projection in projections), np.ones((len(mean), 1))])
        variance = ((z @ self.covariance) * z).sum(axis=2).T
        for part, projection in zip(self.parts, projections, strict=True):
            rest = np.maximum(projection.square - (projection.coordinates**2).sum(axis=1), 0)
            variance += np.outer(rest, part.rest_variances)
        return mean, np.maximum(variance, 0)
