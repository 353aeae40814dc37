"""95% intervals for scores and their differences, over people and never over folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mindread.validation.layout import is_constant
from mindread.validation.scores import HeldOut, score, weighted_scores

# In cross-validation each person also trains the models that judge the others. Each pair of people then counts twice,
# which at most doubles the variance of a score, so a person is worth half an independent one.
CROSS_VALIDATED, INDEPENDENT = 0.5, 1.0
_DRAWS, _FEWEST_DRAWS, _MOST_WEIGHTS = 2000, 400, 4_000_000


class Difference(NamedTuple):
    difference: float
    lower: float
    upper: float


def intervals(
    held: HeldOut, cases: np.ndarray, worth: float, rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    """Each score's interval. `cases` are codes of the rows that are one person's."""
    [draws] = _bootstrap([held], cases, worth, rng)
    return {name: _interval(value, draws[name]) for name, value in score(held).items()}


def differences(
    first: HeldOut, second: HeldOut, cases: np.ndarray, worth: float, rng: np.random.Generator
) -> dict[str, Difference]:
    """Each score of `first` less that of `second`. They are of the same people, who are weighted alike in both."""
    ours, theirs = _bootstrap([first, second], cases, worth, rng)
    scores = score(second)
    found = {name: value - scores[name] for name, value in score(first).items() if name in scores}
    return {name: Difference(value, *_interval(value, ours[name] - theirs[name])) for name, value in found.items()}


def _bootstrap(
    helds: Sequence[HeldOut], cases: np.ndarray, worth: float, rng: np.random.Generator
) -> list[dict[str, np.ndarray]]:
    """The Bayesian bootstrap: the rows of each case share a Gamma(`worth`) weight. Rates get Jeffreys' prior."""
    held = helds[0]
    batch, n_cases = max(_MOST_WEIGHTS // max(len(held.values), 1), 1), cases.max() + 1
    n_draws = min(max(batch, _FEWEST_DRAWS), _DRAWS)
    whole = len(cases) / n_cases if is_constant(held.truth, cases).all() else 1.0  # the rows that can fail as one
    draws: list[list[dict[str, np.ndarray]]] = [[] for _ in helds]
    for start in range(0, n_draws, batch):
        size = min(batch, n_draws - start)
        weights = rng.standard_gamma(worth, (size, n_cases)).take(cases, axis=1)
        doubt = rng.standard_gamma(0.5, (held.values.shape[1], 2, size)) * whole
        for own, each in zip(draws, helds, strict=True):
            own.append(weighted_scores(each, weights, doubt))
    return [{name: np.concatenate([part[name] for part in own]) for name in own[0]} for own in draws]


def _interval(value: float, draws: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(np.minimum(low, value)), float(np.maximum(high, value))
