"""A distribution that the user states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mindread.observer.space import FeatureSpace
from mindread.runtime.errors import MindreadError
from mindread.runtime.lanes import WIDTH

MAX_COMPONENTS = WIDTH
Numbers = float | Sequence[float] | Sequence[Sequence[float] | np.ndarray] | np.ndarray


@dataclass(frozen=True, eq=False)
class Mixture:
    """A distribution that you state, as a weighted sum of bell curves (Gaussian components).

    Give it to an `Observer` to simulate a person, or to `Priors` as a distribution that is known.

    Parameters
    ----------
    means : array of shape (component, feature)
        The centre of each bell curve. With one feature, a list of values will do.
    widths : float or array, optional
        Their standard deviations: one number for all, or one for each of the `means`. Give this or `covariances`.
    weights : list of float, optional
        Each curve's share of the whole. They are scaled to sum to 1. The default is equal shares.
    covariances : array of shape (component, feature, feature), optional
        The curves' covariance matrices, for features that are correlated.

    Examples
    --------
    >>> import mindread as mr
    >>> mr.Mixture(means=[3.0, 5.5], widths=0.4, weights=[3, 1]).weights.tolist()
    [0.75, 0.25]
    """

    means: np.ndarray
    widths: None  # they are kept as covariances
    weights: np.ndarray
    covariances: np.ndarray

    def __init__(
        self,
        means: Numbers,
        widths: Numbers | None = None,
        weights: Numbers | None = None,
        covariances: Numbers | Sequence[Sequence[Sequence[float]]] | None = None,
    ) -> None:
        try:
            means = np.array(means, float, ndmin=1)
            shape = (len(means), means[0].size)
            if (widths is None) == (covariances is None) or means.ndim > 2:
                raise ValueError("give means, and either widths or covariances")
            if covariances is None:
                widths = np.broadcast_to(np.array(widths, float), means.shape).reshape(*shape, 1)
                covariances = widths * np.abs(widths) * np.eye(shape[1])
            else:
                covariances = np.broadcast_to(np.array(covariances, float), (*shape, shape[1]))
            weights = np.broadcast_to(np.array(1 if weights is None else weights, float), shape[:1])
            if not (np.isfinite(np.linalg.cholesky(covariances)).all() and np.isfinite(means).all()):
                raise ValueError("a value is not finite")
            if not (weights.min() >= 0 and 0 < weights.sum() < np.inf and len(means) <= MAX_COMPONENTS):
                raise ValueError(f"it needs 1 to {MAX_COMPONENTS} components with positive weights")
        except (TypeError, ValueError, IndexError) as error:
            raise MindreadError(f"This mixture cannot be used: {error}.") from None
        vars(self).update(means=means.reshape(shape), widths=None, weights=weights / weights.sum())
        vars(self).update(covariances=covariances)

    def in_model_units(self, space: FeatureSpace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Internal: rescale the mixture for the model.

        Parameters
        ----------
        space : FeatureSpace
            The features and their bounds.

        Returns
        -------
        weights, means, covariances : ndarray
            Measured from the middle of the bounds, in units of their range.
        """
        if self.means.shape[1] != len(space.features):
            raise MindreadError(
                f"A mixture has {self.means.shape[1]} features, but the stimuli have {len(space.features)}. "
                "Give its means as one list of feature values for each component."
            )
        return self.weights, (self.means - space.middle) / space.range, self.covariances / np.outer(*[space.range] * 2)
