"""Scores of held-out predictions. Each takes (draw, row) weights, so that one definition also serves the intervals."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, ndtri

from mindread.runtime.jit import jit

LOWER_IS_BETTER = frozenset({"log_loss", "brier", "rmse", "mae"})
Z95 = float(ndtri(0.975))


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows that were not trained on. A row has one for each fold that tested it."""

    truth: np.ndarray  # (row,) class indices, or values
    rows: np.ndarray  # (prediction,)
    folds: np.ndarray  # (prediction,)
    values: np.ndarray  # (prediction, class) probabilities, or (prediction, 2): mean and variance
    prevalence: np.ndarray | None  # (class,) in the training rows; None for a regression
    margins: np.ndarray | None = None  # (prediction, output) the signal on a scale that all folds share
    baseline: np.ndarray | None = None  # (prediction,) a score as the confounds alone predict it

    @classmethod
    def of_one_model(cls, truth: np.ndarray, predictions: np.ndarray, reference: Any, regression: bool) -> "HeldOut":
        """From probabilities and the training prevalence, or from (row, 2) means and SDs and any `baseline`."""
        rows, predictions = np.arange(len(truth)), np.asarray(predictions, float)
        if not regression:
            return cls(np.asarray(truth), rows, 0 * rows, predictions, np.asarray(reference))
        baseline = np.asarray(reference) if np.ndim(reference) else None
        return cls(np.asarray(truth), rows, 0 * rows, predictions ** [1, 2], None, baseline=baseline)

    def among(self, mask: np.ndarray) -> "HeldOut":
        """The predictions of some of the rows."""
        kept = np.flatnonzero(mask[self.rows])
        rows = (mask.cumsum() - 1)[self.rows[kept]]
        margins, baseline = (None if part is None else part[kept] for part in (self.margins, self.baseline))
        return HeldOut(self.truth[mask], rows, self.folds[kept], self.values[kept], self.prevalence, margins, baseline)

    def averaged(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each row's mean prediction, or mean of these other `values`; NaN if it was never tested."""
        columns = (self.values if values is None else values).T
        totals = np.column_stack([np.bincount(self.rows, column, len(self.truth)) for column in columns])
        with np.errstate(invalid="ignore"):
            return totals / np.bincount(self.rows, minlength=len(self.truth))[:, None]


def main_score(scores: Collection[str]) -> str:
    """The one to quote of the features. A regression's R² has the confounds' part in it, if there are any."""
    if "auc" in scores:
        return "auc" if "sensitivity" in scores else "balanced_accuracy"
    return "partial_r2" if "partial_r2" in scores else "r2"


def decide(probabilities: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
    """The class with the greatest ratio of probability to prevalence. For two, the threshold is the prevalence."""
    return np.argmax(probabilities / np.maximum(prevalence, 1e-12), axis=1)


def score(held: HeldOut) -> dict[str, float]:
    """Every score. One that these rows cannot give is NaN."""
    return {name: float(value[0]) for name, value in weighted_scores(held, np.ones((1, len(held.truth)))).items()}


def weighted_scores(held: HeldOut, weights: np.ndarray, doubt: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Every score for each draw of `weights`.

    `doubt` (class, 2, draw) is the weight of one imagined success and one failure in each class. It keeps the interval
    of a perfect score, or of predictions that are all alike, from shrinking to a point.
    """
    values = held.averaged()
    tested = ~np.isnan(values[:, 0])
    theirs = weights if tested.all() else weights[:, tested]
    doubt = np.zeros((values.shape[1], 2, 1)) if doubt is None else doubt
    with np.errstate(invalid="ignore", divide="ignore"):
        if held.prevalence is None:
            baseline = None if held.baseline is None else held.averaged(held.baseline[:, None])[tested, 0]
            return _regression(held.truth[tested], values[tested], baseline, theirs, doubt)
        ranked = range(values.shape[1]) if values.shape[1] > 2 else [1]
        auc = np.mean([_auc(held, label, weights, doubt[label]) for label in ranked], axis=0)
        return _classes(held.truth[tested], values[tested], held.prevalence, theirs, doubt, auc)


def _classes(
    truth: np.ndarray, p: np.ndarray, prevalence: np.ndarray, weights: np.ndarray, doubt: np.ndarray, auc: np.ndarray
) -> dict[str, np.ndarray]:
    member = truth[:, None] == np.arange(len(prevalence))
    hits, sizes = (weights @ (member * (decide(p, prevalence) == truth)[:, None])).T, (weights @ member).T
    recalls, total = _rate(hits, sizes, doubt.transpose(1, 0, 2)), sizes.sum(0)
    surprise = -np.log(np.maximum(p[member], 1e-300))
    binary, entropy, blunder = (
        len(prevalence) == 2,
        entr(prevalence).sum(),
        np.log(len(prevalence) * max(len(truth), 1)),
    )

    def mean(values: np.ndarray, success: float, failure: float) -> np.ndarray:
        return (weights @ values + doubt[0, 0] * success + doubt[0, 1] * failure) / (total + doubt[0].sum(0))

    return {
        "balanced_accuracy": recalls.mean(0),
        **({"sensitivity": recalls[1], "specificity": recalls[0]} if binary else {}),
        "accuracy": _rate(hits.sum(0), total, doubt[0]),
        "auc": auc,
        "log_loss": mean(surprise, 0.0, blunder),
        "brier": mean(np.square(p - member).sum(1), 0.0, 2.0) / (2 if binary else 1),
        "bits": mean(-np.log(prevalence[truth]) - surprise, entropy, entropy - blunder) / np.log(2),
    }


def _regression(
    truth: np.ndarray, values: np.ndarray, baseline: np.ndarray | None, weights: np.ndarray, doubt: np.ndarray
) -> dict[str, np.ndarray]:
    """`partial_r2` is the share that the features explain of what the confounds alone leave."""
    mean, variance = values.T
    total = weights.sum(1)
    shares, errors = weights / total[:, None], truth - mean
    luck = np.exp(1.5 * (doubt[1, 1] - doubt[1, 0]) / (total + 2))  # a model's error is known to a row or so at best
    squared = shares @ errors**2 * luck
    a, b = (side - (shares @ side)[:, None] for side in (truth, mean))
    spread = (shares * a * a).sum(1) if len(set(truth)) > 1 else np.nan
    return {
        **({} if baseline is None else {"partial_r2": 1 - squared / (shares @ (truth - baseline) ** 2)}),
        "r2": 1 - squared / spread,
        "correlation": (shares * a * b).sum(1) / np.sqrt(spread * (shares * b * b).sum(1)),
        "rmse": np.sqrt(squared),
        "mae": shares @ np.abs(errors) * np.sqrt(luck),
        "log_loss": shares @ (0.5 * (np.log(2 * np.pi * variance) + errors**2 / variance)) + 0.5 * np.log(luck),
        "coverage": _rate(weights @ (errors**2 <= Z95**2 * variance), total, doubt[0]),
    }


def _auc(held: HeldOut, label: int, weights: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """The share of pairs of a member of `label` and another row that are ranked rightly, with ties as half.

    Pairs come from one fold, since folds differ in scale, unless most folds test one class only, as leave-one-out does.
    Then they are ranked by margin: leaving out a row that goes against the trend makes its fold's model bolder, so
    pooled probabilities rank worse than chance on noise.
    """
    is_member = held.truth == label
    rows, folds, values = held.rows, held.folds, held.values[:, label]
    if not len(rows):
        return np.full(len(weights), np.nan)
    members, counts = np.bincount(folds, is_member[rows]), np.bincount(folds)
    if 2 * counts[(members > 0) & (members < counts)].sum() < len(rows):
        folds = np.zeros_like(folds)
        values = values if held.margins is None else held.margins[:, min(label, held.margins.shape[1] - 1)]
    order = np.lexsort((values, folds))
    won = _share_won(weights, rows[order], is_member[rows[order]], folds[order], values[order])
    size = np.minimum(weights @ is_member, weights @ ~is_member)
    return _rate(size * won, size, doubt)


@jit
def _share_won(
    weights: np.ndarray, rows: np.ndarray, is_member: np.ndarray, folds: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """For each draw, from predictions sorted by fold and then by value."""
    shares = np.empty(len(weights))
    for draw in range(len(weights)):
        won = pairs = members = others = tied_members = tied_others = 0.0
        for i in range(len(rows)):
            weight = weights[draw, rows[i]]
            tied_members += weight * is_member[i]
            tied_others += weight * (1 - is_member[i])
            ends_fold = i + 1 == len(rows) or folds[i + 1] != folds[i]
            if ends_fold or values[i + 1] != values[i]:
                won += tied_members * (others + tied_others / 2)
                members, others, tied_members, tied_others = members + tied_members, others + tied_others, 0.0, 0.0
            if ends_fold:
                pairs, members, others = pairs + members * others, 0.0, 0.0
        shares[draw] = won / pairs
    return shares


def _rate(hits: np.ndarray, total: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    return np.where(total > 0, (hits + doubt[0]) / (total + doubt[0] + doubt[1]), np.nan)
