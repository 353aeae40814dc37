"""95% intervals for scores, over people and never over folds."""

import numpy as np

from mindread.validation.layout import is_constant
from mindread.validation.scores import HeldOut, score, weighted_scores

# In cross-validation each person also trains the models that judge the others. Each pair of people then counts twice,
# which at most doubles the variance of a score, so a person is worth half an independent one.
CROSS_VALIDATED, INDEPENDENT = 0.5, 1.0
_DRAWS, _FEWEST_DRAWS, _MOST_WEIGHTS = 2000, 400, 4_000_000


def intervals(
    held: HeldOut, cases: np.ndarray, worth: float, rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    """By the Bayesian bootstrap: the rows of each case share a Gamma(`worth`) weight. Rates get Jeffreys' prior."""
    n_draws = min(max(_MOST_WEIGHTS // len(held.values), _FEWEST_DRAWS), _DRAWS)
    batch, n_cases = max(_MOST_WEIGHTS // len(held.values), 1), cases.max() + 1
    whole = len(cases) / n_cases if is_constant(held.truth, cases).all() else 1.0  # the rows that can fail as one
    draws = []
    for start in range(0, n_draws, batch):
        size = min(batch, n_draws - start)
        weights = rng.standard_gamma(worth, (size, n_cases)).take(cases, axis=1)
        doubt = rng.standard_gamma(0.5, (held.values.shape[1], 2, size)) * whole
        draws.append(weighted_scores(held, weights, doubt))
    result = {}
    for name, value in score(held).items():
        low, high = np.quantile(np.concatenate([draw[name] for draw in draws]), [0.025, 0.975])
        result[name] = float(np.minimum(low, value)), float(np.maximum(high, value))
    return result
