"""The effect of each term of a design on the quantities that the tasks determine."""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from mindread.choices.measures.contrasts import check_people, has_contrasts, interval, likely_draws
from mindread.choices.measures.quantities import Quantities, quantiles, whole_turns
from mindread.choices.model.draws import Draws, Setting
from mindread.runtime.errors import MindreadError

DRIFT = "drift[last - first]"
FACTOR, INTERACTION, COVARIATE, BIAS = "factor", "interaction", "covariate", "bias"
_COLUMNS = ["term", "quantity", "median", "lower", "upper", "adjusted_lower", "adjusted_upper", "kind", "causes"]


class Effect(NamedTuple):
    term: str
    kind: str
    causes: tuple[str, ...]
    """For each factor in it, words that follow "is higher"."""
    draws: np.ndarray
    """(draw, quantity). It is NaN for a quantity that the term does not bear on."""


def is_factorial(fit: Draws) -> bool:
    return sum(n > 1 for n in fit.roster.factors.shape) > 1


def has_design(fit: Draws) -> bool:
    """Whether it has effects beyond those that the contrasts of one condition column give."""
    roster = fit.roster
    if len(fit.conditions) > 1 and not has_contrasts(fit):
        return False
    return bool(is_factorial(fit) or roster.covariates or roster.timeline or fit.setup.biases)


def effects(quantities: Quantities) -> pd.DataFrame:
    fit = quantities.fit
    check_people(fit)
    if len(fit.conditions) < 2 and not has_design(fit):
        raise MindreadError("This fit has no effects. Give it conditions, covariates or bias_by, or fit with drift.")
    found = [*_of_factors(quantities), *_of_covariates(quantities), *_of_biases(quantities), *_of_drift(quantities)]
    kept = [(np.ptp(quantiles(it.draws, [0.05, 0.95]), axis=0) > 1e-12) & ~quantities.is_open for it in found]
    tail = 0.025 / max(1, int(np.sum(kept)))
    n_people = int((fit.roster.counts > 0).sum(axis=0).min()) if fit.is_apart else None
    rows = []
    for effect, is_kept in zip(found, kept, strict=True):
        draws = effect.draws[:, is_kept]
        ends = np.vstack([quantiles(draws, [0.5]), interval(draws, 0.025, n_people), interval(draws, tail, n_people)])
        for name, values in zip(quantities.names[is_kept], ends.T, strict=True):
            rows.append((effect.term, name, *values, effect.kind, effect.causes))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _combined(quantities: Quantities, weights: np.ndarray, draws: list[np.ndarray]) -> np.ndarray:
    """A weighted sum, in which angles are first brought within half a turn of the first."""
    periods = np.array([quantity.period for quantity in quantities.listed])
    used = [(weight, each) for weight, each in zip(weights, draws, strict=True) if weight]
    first = quantiles(used[0][1], [0.5])[0]
    return np.sum([w * (each - whole_turns(quantiles(each, [0.5])[0] - first, periods)) for w, each in used], axis=0)


def _of_factors(quantities: Quantities) -> Iterator[Effect]:
    """Each level less the first, and the differences of those differences."""
    factors = quantities.fit.roster.factors
    varied = [at for at, n in enumerate(factors.shape) if n > 1]
    draws = [likely_draws(quantities, condition) for condition in factors.conditions] if varied else []
    for chosen in (each for order in range(len(varied)) for each in combinations(varied, order + 1)):
        for levels in product(*(range(1, factors.shape[at]) for at in chosen)):
            parts, terms, causes = [np.full(n, 1 / n) for n in factors.shape], [], []
            for at, level in zip(chosen, levels, strict=True):
                name, own = factors.names[at], factors.levels[at]
                parts[at] = np.eye(len(own))[level] - np.eye(len(own))[0]
                terms.append(f"{name}[{own[level]} - {own[0]}]")
                causes.append(f"for {name} “{own[level]}” than “{own[0]}”")
            kind = FACTOR if len(chosen) == 1 else INTERACTION
            combined = _combined(quantities, reduce(np.kron, parts), draws)
            yield Effect(" × ".join(terms), kind, tuple(causes), combined)


def _change(quantities: Quantities, ends: list[tuple[Setting, Setting]]) -> np.ndarray:
    """From one setting to another in each condition, averaged over the conditions."""
    pairs = zip(quantities.fit.conditions_of(None), ends, strict=True)
    changes = [
        _combined(quantities, np.array([-1, 1]), [likely_draws(quantities, condition, end) for end in own])
        for condition, own in pairs
    ]
    return np.mean(changes, axis=0)


def _of_covariates(quantities: Quantities) -> Iterator[Effect]:
    fit = quantities.fit
    for slope in fit.roster.covariates.slopes:
        low, high = (fit.setting_at({slope.name: value}, None) for value in (slope.low, slope.high))
        is_numeric = slope.term == slope.name
        cause = (
            f"for each unit of {slope.name}" if is_numeric else f"for {slope.name} “{slope.high}” than “{slope.low}”"
        )
        draws = _change(quantities, [(low, high)] * len(fit.roster.conditions)) / slope.distance
        yield Effect(slope.term, COVARIATE, (cause,), draws)


def _of_biases(quantities: Quantities) -> Iterator[Effect]:
    for term in dict.fromkeys(bias.term.name for bias in quantities.fit.setup.biases):
        is_own = [quantity.term == term for quantity in quantities.listed]
        yield Effect(term, BIAS, (), np.where(is_own, likely_draws(quantities, None), np.nan))


def _of_drift(quantities: Quantities) -> Iterator[Effect]:
    """The last stretch is the last that half of a condition's people reached."""
    fit = quantities.fit
    if (timeline := fit.roster.timeline) is not None:
        first = fit.setting._replace(stretch=0)
        ends = [(first, first._replace(stretch=timeline.last(at))) for at in range(len(fit.roster.conditions))]
        yield Effect(DRIFT, DRIFT, (), _change(quantities, ends))
