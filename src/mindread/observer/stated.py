"""A distribution that the user states."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mindread.observer.space import FeatureSpace
from mindread.runtime.errors import MindreadError
from mindread.runtime.lanes import WIDTH

MAX_COMPONENTS = WIDTH


@dataclass(frozen=True, eq=False)
class Mixture:
    """A stated mixture of Gaussians: `Mixture(means=[3, 5.5], widths=0.4)`.

    `means` is (component, feature), or (component,) with one feature. Give either `widths`, standard deviations that
    broadcast against `means`, or `covariances` (component, feature, feature). `weights` default to equal.
    """

    means: Any
    widths: Any = None
    weights: Any = None
    covariances: Any = None

    def __post_init__(self) -> None:
        try:
            means = np.array(self.means, float, ndmin=1)
            shape = (len(means), means[0].size)
            if (self.widths is None) == (self.covariances is None) or means.ndim > 2:
                raise ValueError("give means, and either widths or covariances")
            if self.covariances is None:
                widths = np.broadcast_to(np.array(self.widths, float), means.shape).reshape(*shape, 1)
                covariances = widths * np.abs(widths) * np.eye(shape[1])
            else:
                covariances = np.broadcast_to(np.array(self.covariances, float), (*shape, shape[1]))
            weights = np.broadcast_to(np.array(1 if self.weights is None else self.weights, float), shape[:1])
            if not (np.isfinite(np.linalg.cholesky(covariances)).all() and np.isfinite(means).all()):
                raise ValueError("a value is not finite")
            if not (weights.min() >= 0 and 0 < weights.sum() < np.inf and len(means) <= MAX_COMPONENTS):
                raise ValueError(f"it needs 1 to {MAX_COMPONENTS} components with positive weights")
        except (TypeError, ValueError, IndexError) as error:
            raise MindreadError(f"This mixture cannot be used: {error}.") from None
        vars(self).update(means=means.reshape(shape), widths=None, weights=weights / weights.sum())
        vars(self).update(covariances=covariances)

    def in_model_units(self, space: FeatureSpace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.means.shape[1] != len(space.features):
            raise MindreadError(
                f"A mixture has {self.means.shape[1]} features, but the stimuli have {len(space.features)}. "
                "Give its means as one list of feature values for each component."
            )
        return self.weights, (self.means - space.middle) / space.range, self.covariances / np.outer(*[space.range] * 2)
