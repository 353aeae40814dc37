"""The metric: how fast each coordinate moves by itself, and the ridges along which many move together.

Both are learned from sums over pools of exchangeable coordinates, so they hold however a mixture's components are
numbered, and whichever people are extreme at the moment.
"""

from typing import NamedTuple

import numpy as np

from mindread.sampling.state import GRADIENT, GRADIENT_SQUARE, POSITION, RUN, SQUARE
from mindread.sampling.target import Target

_LEAN = 0.9  # an inverse mass is var(θ)^(1 − lean) / var(∇)^lean, since the stiffest of a pool limits the step
_LEAST_GAIN = 1.5  # of a ridge, in inverse mass
_FEWEST_RIDGES, _MOST_RIDGES = 2, 24  # a momentum needs two dimensions to turn in, even if they move nothing


class Pools(NamedTuple):
    runs: np.ndarray
    sizes: np.ndarray
    prior_variance: np.ndarray

    @classmethod
    def of(cls, target: Target) -> "Pools":
        """Of the coordinates that are not fixed."""
        free = np.flatnonzero(target.variance > 0)
        _, first, pool, sizes = np.unique(target.pools[free], True, True, True)
        starts = np.flatnonzero((np.diff(free, prepend=-2) > 1) | (np.diff(pool, prepend=-1) != 0))
        runs = np.empty(len(starts), RUN)
        runs["start"], runs["pool"] = free[starts], pool[starts]
        runs["stop"] = free[starts] + np.diff(starts, append=len(free))
        return cls(runs, sizes, target.variance[free[first]])

    def first_metric(self) -> "Metric":
        return Metric(np.sqrt(self.prior_variance), np.zeros((_FEWEST_RIDGES, len(self.sizes))), 1.0)


class Metric(NamedTuple):
    scale: np.ndarray
    """(pool,)"""
    ridges: np.ndarray
    """(ridge, pool)"""
    crossing: float
    """The time to cross one posterior SD, for a typical pool."""


def learn(pools: Pools, sums: np.ndarray, old: Metric) -> tuple[Metric, float]:
    """From `sums` (draw, N_SUMS, pool): a new metric, and the factor on the step that suits it."""
    if not len(pools.sizes):
        return old._replace(crossing=0.0), 1.0
    means = sums.mean(axis=0) / pools.sizes
    variance = np.maximum(means[SQUARE] - means[POSITION] ** 2, 1e-6 * pools.prior_variance)
    stiffness = means[GRADIENT_SQUARE] + 1e-3 / pools.prior_variance
    scale = np.sqrt(variance ** (1 - _LEAN) / stiffness**_LEAN)
    growth = np.sqrt((old.scale**2 @ (pools.sizes * stiffness)) / (scale**2 @ (pools.sizes * stiffness)))
    unit = scale / np.sqrt(pools.sizes)
    ridges = _ridges(sums[:, POSITION] / (unit * pools.sizes), sums[:, GRADIENT] * unit) * unit
    crossings = np.sqrt(variance / (scale**2 + np.square(ridges).sum(axis=0)))
    return Metric(scale, ridges, np.exp(np.log(crossings).mean())), growth


def _ridges(positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Directions (ridge, pool) whose outer products add to a unit inverse mass, from draws (draw, pool) in its units.

    The inverse mass that the pools' means could have is a geometric mean of their covariance C and the inverse of their
    gradients' covariance G. The eigenvalues of C G are at least 1 (Cramér-Rao), so those far below that are noise.
    """
    n_draws, n_pools = positions.shape
    trust = 1 - np.sqrt(n_pools / n_draws)  # few draws make some directions look flat (Marchenko-Pastur)
    found = np.zeros((0, n_pools))
    if trust > 0:
        spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(positions.T)))
        root = axes * np.sqrt(np.maximum(spreads, 0))
        stiffness, turn = np.linalg.eigh(root.T @ (gradients.T @ gradients / n_draws) @ root)
        directions, sizes, _ = np.linalg.svd(root @ turn * np.maximum(stiffness, 0.25) ** (-_LEAN / 2))
        gains = trust * sizes[:_MOST_RIDGES] ** 2
        n = np.count_nonzero(gains > _LEAST_GAIN)
        found = (directions[:, :n] * np.sqrt(gains[:n] - 1)).T
    return np.vstack([found, np.zeros((max(0, _FEWEST_RIDGES - len(found)), n_pools))])
