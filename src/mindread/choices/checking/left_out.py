"""Each fitted trial as the other trials predict it."""

from typing import NamedTuple

import numpy as np

from mindread.choices.model.draws import Draws
from mindread.choices.model.estimates import n_columns
from mindread.choices.trials import Trials


class LeftOut(NamedTuple):
    probabilities: np.ndarray
    """(trial, response)"""
    doubts: np.ndarray
    """(trial, response) their posterior SDs."""


def leave_one_out(fit: Draws, trials: Trials) -> LeftOut:
    """S draws are weighted by 1/likelihood, with weights capped at √S times their mean (Ionides 2008)."""
    responses = trials.outcome

    def reweighted(draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights = 1 / draws[:, np.arange(len(rows)), responses[rows]].astype(float)
        weights = np.minimum(weights, np.sqrt(len(draws)) * weights.mean(axis=0))
        weights /= weights.sum(axis=0)
        mean = np.column_stack([np.einsum("dt,dt->t", weights, it) for it in np.moveaxis(draws, 2, 0)])
        return np.array([mean, draws[:: len(draws) // 200 + 1].std(axis=0)])

    result = np.empty((2, len(trials), n_columns(trials.task)))
    for rows, part in fit.predictive_draws(trials, reweighted):
        result[:, rows] = part
    return LeftOut(*result)
