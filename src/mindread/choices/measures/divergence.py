"""How far apart two fits' distributions are."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from mindread.choices.arguments import Label
from mindread.choices.result import Fit
from mindread.observer.truncation import spread_points
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError


class Divergence(NamedTuple):
    """The Jensen-Shannon divergence in bits: 0 for one distribution, and 1 for two that do not overlap.

    Attributes
    ----------
    median : float
        The estimate.
    lower, upper : float
        The ends of its 90% interval.
    if_same : float
        The median between two draws from one fit. Uncertainty alone gives this much, so compare `median` with it.
    """

    median: float
    lower: float
    upper: float
    if_same: float


@explained
def divergence(first: Fit, second: Fit, of: Label | None = None, *, participant: Label | None = None) -> Divergence:
    """Measure how far apart two fits' distributions are, where their bounds overlap.

    Parameters
    ----------
    first, second : Fit
        Two fits over the same features, such as a person's before and after training.
    of, participant
        As in `Fit.density`.

    Returns
    -------
    Divergence
        The divergence, its interval, and what uncertainty alone would give.
    """
    space = first.setup.space
    if len(second.setup.space.features) != len(space.features):
        raise MindreadError(
            "The two fits have different numbers of features, so their distributions cannot be compared."
        )
    bounds = np.column_stack(
        [np.maximum(first.bounds, second.bounds)[:, 0], np.minimum(first.bounds, second.bounds)[:, 1]]
    )
    if (bounds[:, 0] >= bounds[:, 1]).any():
        raise MindreadError("The two fits' bounds do not overlap. Fit both with the same bounds.")
    common, n = replace(space, bounds=bounds), len(space.features)
    points = common.to_user(spread_points(256 if n == 1 else 4096, n) - 0.5)
    volumes = np.exp(-common.log_jacobian(points))

    def masses(fit: Fit) -> np.ndarray:
        mixture = fit.setup.mixture(of)
        mass = fit.average(lambda x: fit.setup.density(x, points, mixture), participant, None, 400) * volumes + 1e-300
        return mass / mass.sum(axis=1, keepdims=True)

    def bits(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        q = np.roll(q, len(q) // 2, axis=0)  # pair each draw with one from another chain
        return (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum(axis=1) / (2 * np.log(2))

    p, q = masses(first), masses(second)
    if_same = (np.median(bits(p, p)) + np.median(bits(q, q))) / 2
    median, lower, upper = np.quantile(bits(p, q), [0.5, 0.05, 0.95]).tolist()
    return Divergence(median, lower, upper, float(if_same))
