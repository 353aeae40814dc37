"""95% intervals for scores and their differences, over people and never over folds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mindread.validation.grouping import is_constant
from mindread.validation.scores import HeldOut, score, weighted_scores

# In cross-validation each person also trains the models that judge the others. Each pair of people then counts twice,
# which at most doubles the variance of a score, so a person is worth half an independent one.
CROSS_VALIDATED, INDEPENDENT = 0.5, 1.0
_DRAWS, _FEWEST_DRAWS, _MOST_WEIGHTS = 2000, 400, 4_000_000
_REACH = 1.6
# Two models that agree in every fold can still differ when tuned on all rows, so they are not fully paired.
_UNPAIRED_CLASSES, _UNPAIRED_SCORES = 1.0, 3.0


class Difference(NamedTuple):
    difference: float
    lower: float
    upper: float


class Resampled(NamedTuple):
    """One model's scores, and what they are under each weighting of the people."""

    scores: dict[str, float]
    draws: dict[str, np.ndarray]
    n_cases: int

    def intervals(self) -> dict[str, tuple[float, float]]:
        return {name: _interval(value, self.draws[name]) for name, value in self.scores.items()}

    def less(self, other: "Resampled") -> dict[str, Difference]:
        """Each score less that of another model of the same `bootstrap`."""
        found, share = {}, _UNPAIRED_CLASSES if "auc" in self.scores else _UNPAIRED_SCORES
        if all(np.isclose(value, other.scores.get(name, value), 1e-12, 0) for name, value in self.scores.items()):
            return {name: Difference(0.0, 0.0, 0.0) for name in self.scores if name in other.scores}  # one model twice
        for name in filter(other.scores.__contains__, self.scores):
            value, ours, theirs = self.scores[name] - other.scores[name], self.draws[name], other.draws[name]
            unpaired = (np.roll(ours, 1) - np.roll(theirs, 2) - value) * share / np.sqrt(self.n_cases)
            found[name] = Difference(value, *_interval(value, ours - theirs + unpaired))
        return found


def intervals(
    held: HeldOut, cases: np.ndarray, worth: float, rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    return bootstrap({"": held}, cases, worth, rng)[""].intervals()


def bootstrap(
    models: Mapping[Any, HeldOut], cases: np.ndarray, worth: float, rng: np.random.Generator
) -> dict[Any, Resampled]:
    """The Bayesian bootstrap of models of the same people. The rows of each case share a Gamma(`worth`) weight."""
    first = next(iter(models.values()))
    batch, n_cases = max(_MOST_WEIGHTS // max(len(first.values), 1), 1), cases.max() + 1
    n_draws = min(max(batch, _FEWEST_DRAWS), _DRAWS)
    whole = len(cases) / n_cases if is_constant(first.truth, cases).all() else 1.0  # the rows that can fail as one
    parts: dict[Any, list[dict[str, np.ndarray]]] = {model: [] for model in models}
    for start in range(0, n_draws, batch):
        size, own = min(batch, n_draws - start), rng.spawn(1)[0]
        weights = rng.standard_gamma(worth, (size, n_cases)).take(cases, axis=1)
        for model, held in models.items():
            doubt = own.standard_gamma(0.5, (held.values.shape[1], 2, size)) * whole  # Jeffreys' prior, for rates
            parts[model].append(weighted_scores(held, weights, doubt))
            if worth < 1 and held.prevalence is None and held.baseline is None and held.margins is not None:
                _allow_for_fold_means(parts[model][-1], held, weights, doubt)
    found = {}
    for model, held in models.items():
        scores = score(held)
        draws = {name: np.concatenate([part[name] for part in parts[model]]) for name in scores}
        if worth < 1 and held.prevalence is not None:
            _allow_for_more_rows(draws, scores)
        found[model] = Resampled(scores, draws, n_cases)
    return found


def _allow_for_more_rows(draws: dict[str, np.ndarray], scores: dict[str, float]) -> None:
    """The model of all rows is surer than the folds' models, and rightly so. So reach further towards perfection."""
    perfect = {"log_loss": 0.0, "brier": 0.0, "bits": scores["bits"] + scores["log_loss"] / np.log(2)}
    for name, best in perfect.items():
        room = best - scores[name]
        share = (draws[name] - scores[name]) / (room or np.inf)
        draws[name] = np.where(share > 0, scores[name] + room * np.minimum(_REACH * share, 1), draws[name])


def _allow_for_fold_means(draws: dict[str, np.ndarray], held: HeldOut, weights: np.ndarray, doubt: np.ndarray) -> None:
    """A fold's mean is low when the rows left out are high, so weak predictions correlate negatively with the truth.

    The margins are free of that, so the upper end is theirs where it is the higher.
    """
    assert held.margins is not None
    free = replace(held, values=np.column_stack([held.margins[:, 0], held.values[:, 1]]))
    ours, theirs = draws["correlation"], np.nan_to_num(weighted_scores(free, weights, doubt)["correlation"])
    draws["correlation"] = np.where(theirs >= np.median(theirs), np.maximum(ours, theirs), ours)


def _interval(value: float, draws: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(np.minimum(low, value)), float(np.maximum(high, value))
