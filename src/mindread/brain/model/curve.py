"""An RBF model without its training rows.

With lengths in units of the length scale, x centred and cleaned, and βᵢ = signal variance · αᵢ · exp(−|xᵢ|²/2), one
modality's part of the latent mean is

    exp(−|x|²/2) · Σᵢ βᵢ exp(x·xᵢ)

Expand the last exponential. The constant and the linear term are kept exactly, the latter as a vector over voxels. The
quadratic term is kept along the saved principal directions, where x has the coordinates z. The higher terms are
interpolated, by their own kernel, between anchors: random points that are nobody's.

The variance is that of a Bayesian linear model on a few functions that are orthonormal under the prior, with the rest
of the prior taken as noise (FITC; Snelson and Ghahramani 2006). Part of that rest is in fact learned, so it is scaled
by a share that is fitted to the exact leave-one-out variances of the training rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from mindread.gp.posterior import Posterior

_MOST_ANCHORS, _MOST_FOR_VARIANCE = 1200, 100
_LEAN = 1.6  # on cortical thickness, this halves the error of 1
_CHECKED = 500  # rows
_NODES = 64  # along the path of an explanation


class Points(NamedTuple):
    coordinates: np.ndarray  # (row, direction)
    square: np.ndarray  # (row,): the whole squared length, along the directions and outside them

    @classmethod
    def at(cls, coordinates: np.ndarray) -> "Points":
        return cls(coordinates, np.square(coordinates).sum(axis=1))

    def over(self, length: float) -> "Points":
        square = np.maximum(self.square, np.square(self.coordinates).sum(axis=1))  # which rounding can upset
        return Points(self.coordinates / length, square / length**2)

    @property
    def envelope(self) -> np.ndarray:
        return np.exp(-self.square / 2)


def _tail(points: Points, anchors: np.ndarray, start: int) -> np.ndarray:
    """(row, anchor): the kernel, less its terms of an order below `start`."""
    products = points.coordinates @ anchors.T
    log_envelopes = -np.add.outer(points.square, Points.at(anchors).square) / 2
    low = sum(products**order / math.factorial(order) for order in range(start))
    return np.exp(log_envelopes + products) - np.exp(log_envelopes) * low


def _whitening(anchors: np.ndarray, start: int) -> np.ndarray:
    """W, such that W·Wᵀ inverts the anchors' `_tail`. A column is zero where that is lost in rounding."""
    if not len(anchors):
        return np.zeros((0, 0))
    sizes, axes = linalg.eigh(_tail(Points.at(anchors), anchors, start), driver="evd")
    return axes / np.sqrt(np.where(sizes > max(1e-9 * sizes[-1], 1e-12), sizes, np.inf))


@dataclass(frozen=True, eq=False)
class Curve:
    """One modality's part in one output, beyond the linear term."""

    length_scale: float
    level: float  # Σβ
    quadratic: np.ndarray  # (direction, direction)
    anchors: np.ndarray  # (anchor, direction), in length scales
    heights: np.ndarray  # (anchor,)
    whitening: np.ndarray  # of the first anchors, which also serve the variance
    error: float  # about how far its mean is from the exact one, as a root mean square

    @classmethod
    def learn(
        cls, training: Points, kernel: np.ndarray, alpha: np.ndarray, length_scale: float, anchors: np.ndarray
    ) -> "Curve":
        """`kernel` has the training rows' inner products, and `alpha` includes the signal variance."""
        points, anchors = training.over(length_scale), (anchors / length_scale).astype(np.float32).astype(float)
        beta, z = alpha * points.envelope, points.coordinates
        whitening = _whitening(anchors, 3)
        higher = _tail(points, anchors, 3) @ whitening
        heights, error = whitening @ (alpha @ higher), _error(points, kernel / length_scale**2, higher, alpha)
        few = anchors[: min(len(alpha) // 6, _MOST_FOR_VARIANCE)]
        return cls(length_scale, beta.sum(), (z.T * beta) @ z / 2, anchors, heights, _whitening(few, 2), error)

    def mean(self, new: Points, linear: np.ndarray) -> np.ndarray:
        """`linear` is each row's product with the weights."""
        points = new.over(self.length_scale)
        low = self.level + linear + np.vecdot(points.coordinates @ self.quadratic, points.coordinates)
        return points.envelope * low + _tail(points, self.anchors, 3) @ self.heights

    def basis(self, new: Points) -> np.ndarray:
        """(row, function). What a row's squares lack of 1 is the share of its prior variance that they leave out."""
        points = new.over(self.length_scale)
        low = points.envelope[:, None] * np.column_stack([np.ones(len(points.square)), points.coordinates])
        return np.hstack([low, _tail(points, self.anchors[: len(self.whitening)], 2) @ self.whitening])

    def seen(self, doubt: np.ndarray) -> np.ndarray:
        """The share of each row's prior variance that does not hang on its missing values, and so can be learned."""
        return np.exp(-doubt / self.length_scale**2)

    def path(
        self, start: tuple[float, float], step: tuple[float, float], z: np.ndarray
    ) -> tuple[float, np.ndarray, float]:
        """Integrated gradients (Sundararajan et al. 2017) from the training mean to x, whose coordinates are `z`.

        The linear term and the squared length begin at `start`, and x adds `step` to them. Return (a, b, c), such that
        the mean gradient on the way is a·weights + b·directions + c·x.
        """
        nodes, shares = np.polynomial.legendre.leggauss(_NODES)
        t, shares, length = (nodes + 1) / 2, shares / 2, self.length_scale
        on_way = Points(np.outer(t, z), start[1] + t**2 * step[1])
        points = on_way.over(length)
        slopes = 2 * points.envelope[:, None] * points.coordinates @ self.quadratic
        slopes += _tail(points, self.anchors, 2) * self.heights @ self.anchors
        values = self.mean(on_way, start[0] + t * step[0])
        return shares @ points.envelope, shares @ slopes / length, -(shares * t) @ values / length**2


def _error(points: Points, kernel: np.ndarray, higher: np.ndarray, alpha: np.ndarray) -> float:
    """What is lost of training rows' means, each without its own term, which a new row would not have."""
    rows = np.arange(0, len(alpha), len(alpha) // _CHECKED + 1)
    log_envelopes = -np.add.outer(points.square[rows], points.square) / 2
    low = 1 + kernel[rows] + (points.coordinates[rows] @ points.coordinates.T) ** 2 / 2
    lost = np.exp(log_envelopes + kernel[rows]) - np.exp(log_envelopes) * low - higher[rows] @ higher.T
    lost[np.arange(len(rows)), rows] = 0
    return float(np.sqrt(np.mean((lost @ alpha) ** 2)))


def draw_anchors(coordinates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points of about the training rows' length, and far fewer than those have coordinates.

    They lean towards the leading directions, which make up most of the higher terms.
    """
    n, k = coordinates.shape
    if not coordinates.any():
        return np.zeros((0, k))
    spreads = coordinates.std(axis=0) ** _LEAN
    spreads *= np.linalg.norm(coordinates.std(axis=0)) / np.linalg.norm(spreads)
    count = min(n * k // 3, _MOST_ANCHORS)
    return rng.standard_normal((count, k)) * spreads * rng.lognormal(0, 0.3, (count, 1))


def left_out(basis: np.ndarray, seen: np.ndarray, share: float) -> np.ndarray:
    """The share of each row's prior variance that stays, outside the `basis`. Far from everyone, that is all of it."""
    rest = np.maximum(seen - np.square(basis).sum(axis=-1), 0)
    return 1 - seen + rest * (share + (1 - share) * rest)


def variance_terms(
    bases: Sequence[np.ndarray], seen: Sequence[np.ndarray], posterior: Posterior, exact: np.ndarray
) -> tuple[np.ndarray, float]:
    """The covariance of the weights on each modality's basis and on the bias, and the `share` for `left_out`.

    `exact` is each training row's latent variance, given the others.
    """
    signals = posterior.signal_variances[: len(bases)]
    deviations = np.sqrt(np.repeat([*signals, posterior.bias_variance], [*(b.shape[1] for b in bases), 1]))
    features = np.hstack([*bases, np.ones((len(exact), 1))]) * deviations

    def attempt(share: float) -> tuple[float, np.ndarray, float]:
        rest = signals @ [left_out(*each, share) for each in zip(bases, seen, strict=True)]
        precision = posterior.site_precision / (1 + posterior.site_precision * rest)
        covariance = linalg.inv(np.eye(len(deviations)) + (features.T * precision) @ features)
        fitted = np.vecdot(features @ covariance, features)
        cavity = rest + fitted / np.maximum(1 - precision * fitted, 1e-9)
        errors = np.log((cavity + posterior.noise_variance) / (exact + posterior.noise_variance))
        return np.abs(errors).mean(), covariance * np.outer(deviations, deviations), share

    best = min(map(attempt, np.linspace(0, 1, 6)), key=lambda found: found[0])
    nearby = np.clip(best[2] + np.array([-0.12, -0.08, -0.04, 0.04, 0.08, 0.12]), 0, 1)
    return min(best, *map(attempt, nearby), key=lambda found: found[0])[1:]
