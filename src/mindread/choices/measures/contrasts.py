"""Differences between conditions."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from mindread.choices.measures.base import LIKELY
from mindread.choices.measures.quantities import Quantities, quantiles, whole_turns
from mindread.choices.model.draws import Draws, Setting
from mindread.runtime.errors import MindreadError

_FURTHEST_TAIL = 0.005  # that the draws can be trusted to show


def has_contrasts(fit: Draws) -> bool:
    """People fitted apart show how people vary only if each condition has several."""
    return len(fit.conditions) > 1 and not (fit.is_apart and (fit.roster.counts > 0).sum(axis=0).min() < 2)


def check_people(fit: Draws) -> None:
    if len(fit.conditions) > 1 and not has_contrasts(fit):
        fewest = fit.conditions[(fit.roster.counts > 0).sum(axis=0).argmin()]
        raise MindreadError(
            f'Condition "{fewest}" has one participant, so with pooling "none" nothing shows how people vary in it. '
            'Use pooling "partial".'
        )


def likely_draws(quantities: Quantities, condition: str | None, setting: Setting | None = None) -> np.ndarray:
    """The population's (draw, quantity), without the peaks and boundaries that it probably lacks."""
    values, probability = quantities.draws(None, condition, setting)
    return np.where(probability >= LIKELY, values, np.nan)


def contrasts(quantities: Quantities) -> pd.DataFrame:
    fit = quantities.fit
    if len(fit.conditions) < 2:
        raise MindreadError("Contrasts need two or more conditions. Name their column with condition= (--condition).")
    check_people(fit)
    people = (fit.roster.counts > 0).sum(axis=0)
    is_kept = ~quantities.is_open | (len(fit.participants) < 2)
    periods = np.array([quantity.period for quantity in quantities.listed])[is_kept]
    draws = [likely_draws(quantities, condition)[:, is_kept] for condition in fit.conditions]
    pairs = list(combinations(range(len(draws)), 2))
    varies = [np.ptp(quantiles(values, [0.05, 0.95]), axis=0) > 1e-12 for values in draws]
    tail = 0.025 / max(1, sum(int((varies[first] & varies[second]).sum()) for first, second in pairs))
    tables = []
    for first, second in pairs:
        differences = draws[second] - draws[first]
        differences -= whole_turns(quantiles(differences, [0.5])[0], periods)
        n_people = min(people[first], people[second]) if fit.is_apart else None
        columns = {"difference": quantiles(differences, [0.5])[0]}
        for prefix, share in (("", 0.025), ("adjusted_", tail)):
            columns[prefix + "lower"], columns[prefix + "upper"] = interval(differences, share, n_people)
        labels = {"condition": fit.conditions[second], "minus": fit.conditions[first]}
        tables.append(pd.DataFrame(labels | {"quantity": quantities.names[is_kept]} | columns))
    return pd.concat(tables, ignore_index=True)


def interval(draws: np.ndarray, tail: float, n_people: int | None) -> np.ndarray:
    """(2, quantity) the ends that leave out this much on each side. Past what the draws show, the tails are normal.

    A Bayesian bootstrap of few people is too narrow, so it is widened to what Student's t would give.
    """
    from scipy.stats import t

    z = -ndtri(tail) if n_people is None else t.isf(tail, n_people - 1) * np.sqrt((n_people + 1) / (n_people - 1))
    shown = max(ndtr(-z), _FURTHEST_TAIL)
    median, *ends = quantiles(draws, [0.5, shown, 1 - shown])
    return median + (np.array(ends) - median) * z / -ndtri(shown)
