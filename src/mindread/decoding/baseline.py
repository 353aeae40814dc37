"""The confounds' own part in a regression: their share of the prediction, and each site's level of noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, softmax

from mindread.decoding.confounds import Confounds
from mindread.gp.posterior import Posterior

_DEGREES = np.array([3, 4, 6, 10, 20, 50, 1000.0])[:, None]  # of freedom: from sites that differ widely to none


@dataclass(frozen=True)
class Noise:
    """How a predictive variance depends on a row's categories."""

    factors: np.ndarray  # (q,) for each column of the design; 1 unless it is a category's
    between: float  # the variance of a category's offset, which a row has to bear if training never saw its own

    @classmethod
    def learn(
        cls, posterior: Posterior, y: np.ndarray, confounds: Confounds, design: np.ndarray, between: float
    ) -> "Noise":
        """From the errors of the training rows, each as if it had been left out."""
        squares = (y - posterior.cavity_mean) ** 2 / (posterior.cavity_variance + posterior.noise_variance)
        factors = np.ones(design.shape[1])
        for span in confounds.category_spans():
            factors[span] = _pooled(squares @ design[:, span], design[:, span].sum(axis=0))
            squares = squares / (design[:, span] @ factors[span])
        return cls(factors, between)

    def scaled(self, variance: np.ndarray, confounds: Confounds, design: np.ndarray) -> np.ndarray:
        unseen = np.zeros(len(design))
        for span in confounds.category_spans():
            variance = variance * (design[:, span] @ self.factors[span])
            unseen += design[:, span].max(axis=1) < 1
        return variance + unseen * self.between


def _pooled(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each category's expected variance, from its sum of squares, under an inverse gamma prior with a mean of 1.

    The prior's degrees of freedom ν are weighed by their evidence, so categories differ only if the errors say so.
    """
    shape, rate = _DEGREES / 2, (_DEGREES - 2) / 2
    evidence = shape * np.log(rate) - gammaln(shape) + gammaln(shape + counts / 2)
    evidence -= (shape + counts / 2) * np.log(rate + sums / 2)
    return softmax(evidence.sum(axis=1)) @ ((rate + sums / 2) / (rate + counts / 2))


@dataclass(frozen=True)
class Baseline:
    """With c a row's design less `centre`, the confounds add c·weights to its mean, and c·covariance·c to its variance.

    The features are orthogonal to the design, so this part of the posterior is independent of theirs.
    """

    centre: np.ndarray  # (q,)
    weights: np.ndarray  # (q,)
    covariance: np.ndarray  # (q, q)
    noise: Noise

    @classmethod
    def learn(cls, posterior: Posterior, prior: np.ndarray, design: np.ndarray, noise: Noise) -> "Baseline":
        """`prior` is the covariance (q, q) of the weights beforehand."""
        centred = design - design.mean(axis=0)
        scatter = centred.T @ centred / posterior.noise_variance
        covariance = np.linalg.solve(np.eye(len(prior)) + prior @ scatter, prior)
        return cls(design.mean(axis=0), prior @ (posterior.alpha @ centred), covariance, noise)

    def mean(self, design: np.ndarray) -> np.ndarray:
        return (design - self.centre) @ self.weights

    def variance(self, rest: np.ndarray, confounds: Confounds, design: np.ndarray) -> np.ndarray:
        """The predictive variance, given the `rest` of it: the features' part and the noise."""
        centred = design - self.centre
        return self.noise.scaled(rest + ((centred @ self.covariance) * centred).sum(axis=1), confounds, design)


def gap_line(predicted: np.ndarray, observed: np.ndarray, design: np.ndarray) -> np.ndarray:
    """(q + 1,): the regression of held-out errors on the design and the observed score.

    Any prediction is drawn towards the mean, so the old look young and the young look old. `gaps` takes that off.
    """
    tested = np.isfinite(predicted)
    terms = np.column_stack([design, (observed - observed.mean()) / observed.std()])[tested]
    line = np.linalg.lstsq(terms, (predicted - observed)[tested], rcond=1e-9)[0]
    line[-1] /= observed.std()
    line[:-1] -= line[-1] * observed.mean() * np.eye(design.shape[1])[0]
    return line


def gaps(predicted: np.ndarray, observed: np.ndarray, design: np.ndarray, line: np.ndarray) -> np.ndarray:
    """How far each prediction lies above that of others with the same observed score and confounds."""
    return predicted - observed - np.column_stack([design, observed]) @ line
