"""The fitted model as it is saved and applied to new people: vectors over voxels, and nobody's image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mindread.brain.images.modality import Values
from mindread.brain.images.tiles import Tile
from mindread.brain.model.curve import Curve, Points, left_out
from mindread.decoding.baseline import Baseline


class Projection(NamedTuple):
    """What the model needs of one modality for each new person, once the mean and the confounds are taken off."""

    latent: np.ndarray  # (row, output)
    coordinates: np.ndarray  # (row, direction)
    square: np.ndarray  # (row,): squared length
    missing: np.ndarray  # (row,): the share of positions that were not finite, and were taken to be at their mean
    doubt: np.ndarray  # (row,): the squared length that those would have added

    @property
    def points(self) -> Points:
        return Points(self.coordinates, self.square + self.doubt)


@dataclass(frozen=True, eq=False)
class ModelPart:
    """One modality's part of the model. With x̃ = x / scales − design @ means, its part of the latent mean is

        weights @ x̃ − design @ offsets

    `means` are the mean image and the confounds' coefficients. They leave out people whom they would expose, and
    `offsets` make up the difference, so that the latent mean is exact. `directions` × `steps` are unit vectors.
    With `curves`, one for each output, that is only the linear term.
    """

    weights: np.ndarray  # (output, position)
    means: np.ndarray  # (q, position)
    offsets: np.ndarray  # (q, output)
    directions: np.ndarray  # (direction, position), in bytes as a rule
    steps: np.ndarray  # (direction,)
    rest_variances: np.ndarray  # (output,): the latent variance from a unit of squared length outside the directions
    distances: np.ndarray  # the training rows' median distance from their mean, and the least that is far
    scales: np.ndarray  # (position,), and empty for images unless their regions were weighed
    signal_variances: np.ndarray | None = None  # (output,)
    doubts: np.ndarray | None = None  # (feature,) or, for images, (1,): the squared length that a missing value hides
    curves: Sequence[Curve] = ()

    def project(self, values: Values, positions: np.ndarray, design: np.ndarray) -> Projection:
        """x̃ is never formed, since it is not zero where x is: its products follow from those of x and of `means`."""
        n_outputs, q = len(self.weights), len(self.means)
        products = np.zeros((len(design), n_outputs + len(self.steps) + q))
        squares, missing, doubt = np.zeros((3, len(design)))
        for rows, product, square, holes, hidden in values.map(partial(self._project, positions, design), "Predicting"):
            products[rows] += product
            squares[rows] += square
            missing[rows] += holes
            doubt[rows] += hidden
        pieces = (np.s_[start : start + 65536] for start in range(0, len(positions), 65536))
        of_means = sum(self.means[:, piece] @ self._vectors(piece).T for piece in pieces)
        clean = products - design @ of_means
        squares -= (design * (products + clean)[:, -q:]).sum(axis=1)
        latent = clean[:, :n_outputs] - design @ self.offsets
        absent = ~values.present
        latent[absent], clean[absent], squares[absent] = 0, 0, 0
        missing[absent], doubt[absent] = len(positions), self._doubts.sum()
        return Projection(latent, clean[:, n_outputs:-q], np.maximum(squares, 0), missing / len(positions), doubt)

    def latent(self, projection: Projection) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """This part's mean (row, output), its basis (output, row, function), and the variance outside that."""
        if not self.curves:
            rest = np.maximum(projection.square - (projection.coordinates**2).sum(axis=1), 0)
            variance = np.outer(rest, self.rest_variances)
            if self.signal_variances is not None:
                variance += np.outer(projection.doubt, self.signal_variances)
            return projection.latent, np.stack([projection.coordinates] * len(self.weights)), variance
        assert self.signal_variances is not None
        means = [curve.mean(projection.points, u) for curve, u in zip(self.curves, projection.latent.T, strict=True)]
        bases = np.stack([curve.basis(projection.points) for curve in self.curves])
        seen = [curve.seen(projection.doubt) for curve in self.curves]
        rests = list(map(left_out, bases, seen, self.rest_variances / self.signal_variances))
        return np.transpose(means), bases, np.transpose(rests) * self.signal_variances

    def deviations(self, values: Values, positions: np.ndarray, design: np.ndarray, mixes: np.ndarray) -> np.ndarray:
        """(mix, position): the mean of x̃ over the rows of each of the `mixes` (mix, row) that have a value there."""
        mixes = mixes * values.present
        totals = -(mixes @ design) @ self.means
        counts = np.repeat(mixes.sum(axis=1, keepdims=True, dtype=float), len(positions), axis=1)
        for tile in values.map(lambda tile: tile, "Averaging"):
            places, filled, holes = self._filled(positions, design, tile)
            totals[:, places] += mixes[:, tile.rows] @ filled
            counts[:, places] -= mixes[:, tile.rows].astype(float) @ holes
        return np.where(counts > 0, totals / np.maximum(counts, 1), 0)

    def shifted(self, shifts: np.ndarray) -> "ModelPart":
        """This part for a design that has a further column for each of these (shift, position)."""
        offsets = np.vstack([self.offsets, np.zeros((len(shifts), len(self.weights)))])
        return replace(self, means=np.vstack([self.means, shifts]), offsets=offsets)

    def contributions(self, x: np.ndarray, projection: Projection) -> np.ndarray:
        """(output, position): what each position adds to the mean of one person, whose x̃ and projection these are."""
        if not self.curves:
            return self.weights * x
        gradients = []
        for curve, weights, linear in zip(self.curves, self.weights, projection.latent[0], strict=True):
            start, step = (linear - weights @ x, projection.doubt[0]), (weights @ x, projection.square[0])
            along_weights, along_directions, along_x = curve.path(start, step, projection.coordinates[0])
            turn = np.einsum("i,ij->j", along_directions * self.steps, self.directions)
            gradients.append(along_weights * weights + turn + along_x * x)
        return np.array(gradients) * x

    @property
    def _doubts(self) -> np.ndarray:
        return np.broadcast_to(0.0 if self.doubts is None else self.doubts, self.means.shape[1])

    def _vectors(self, places: slice | np.ndarray) -> np.ndarray:
        directions = self.directions[:, places] * self.steps[:, None]
        return np.concatenate([self.weights[:, places], directions, self.means[:, places]], dtype=float)

    def _filled(self, positions: np.ndarray, design: np.ndarray, tile: Tile) -> tuple[np.ndarray, ...]:
        places, values = np.searchsorted(positions, tile.positions), tile.values
        holes = ~np.isfinite(values)
        if holes.any():
            values = np.where(holes, design[tile.rows] @ self.means[:, places], values)
        return places, values, holes

    def _project(self, positions: np.ndarray, design: np.ndarray, tile: Tile) -> tuple[np.ndarray, ...]:
        places, values, holes = self._filled(positions, design, tile)
        squares = np.einsum("ij,ij->i", values, values)
        doubt = holes @ self._doubts[places] if holes.any() else np.zeros(len(values))
        return tile.rows, values @ self._vectors(places).T, squares, holes.sum(axis=1), doubt


@dataclass(frozen=True, eq=False)
class Model:
    """See `summarise` and `curve` for how the variance is approximated."""

    parts: Sequence[ModelPart]
    intercepts: np.ndarray  # (output,)
    covariance: np.ndarray  # (output, coordinate, coordinate): over each part's basis, then the bias
    noise_variance: float
    calibration: np.ndarray  # (output, 3)
    reference: np.ndarray  # each class's prevalence, or the mean score
    baseline: Baseline | None = None  # the confounds' part in a regression, which `latent` leaves out
    from_confounds: np.ndarray | None = None  # (q,): design @ this is the score as the confounds alone predict it
    gap_line: np.ndarray | None = None  # (q + 1,), for `baseline.gaps`
    hidden: np.ndarray | None = None  # (output,): latent variance for what missingness said in training
    class_means: np.ndarray | None = None  # (class, output): the latent mean of new people of each class
    error: float = 0.0  # about how far a curved model's mean is from the exact one, in predictive SDs

    def latent(self, projections: Sequence[Projection]) -> tuple[np.ndarray, np.ndarray]:
        """The latent mean and variance, each of shape (row, output)."""
        means, bases, rests = zip(*map(ModelPart.latent, self.parts, projections), strict=True)
        z = np.concatenate([*bases, np.ones((*bases[0].shape[:2], 1))], axis=2)
        variance = ((z @ self.covariance) * z).sum(axis=2).T + sum(rests)
        if self.hidden is not None:
            variance += self.hidden
        return self.intercepts + sum(means), np.maximum(variance, 0)

    @property
    def fills(self) -> bool:
        """Whether it can predict a row with missing features or images. One of format 1 cannot."""
        return self.parts[0].doubts is not None
