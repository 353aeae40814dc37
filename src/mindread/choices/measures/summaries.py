"""Tables of a fit's quantities: for the population, for each person, and of its peaks."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mindread.choices.measures.base import LIKELY, SURE
from mindread.choices.measures.quantities import Quantities, quantiles
from mindread.runtime.errors import MindreadError

DATA_BELOW, PRIOR_ABOVE = 0.5, 0.8
"""Of the width of the prior's interval."""
_LEVELS = {"median": 0.5, "lower": 0.05, "upper": 0.95}


def summary(quantities: Quantities, participant: Any, condition: Any) -> pd.DataFrame:
    fit, listed = quantities.fit, quantities.listed
    members = fit.members(*fit.locate(participant, condition))
    draws, probability = quantities.draws(participant, condition)
    posterior, prior = quantiles(draws, list(_LEVELS.values())), quantiles(quantities.prior(members[0]), [0.05, 0.95])
    is_average, spread = participant is None and fit.is_apart, posterior[1:]
    if is_average:  # which is narrow even if each person's posterior is the prior
        each = np.array([quantiles(quantities.of_member(member), [0.05, 0.95]) for member in members])
        spread = quantiles(each.reshape(len(each), -1), [0.5]).reshape(2, -1)
    with np.errstate(invalid="ignore", divide="ignore"):
        is_scale = [quantity.is_scale for quantity in listed]
        width, prior_width = (np.where(is_scale, np.log(high / low), high - low) for low, high in (spread, prior))
        ratio = np.nan_to_num(width / prior_width)  # only the data can have made a landmark that the prior lacks
    cases = {
        "doubtful": probability < (LIKELY if is_average else SURE),
        "fixed": (prior_width <= 1e-9) & ~(width > 1e-9),
        "model": quantities.is_open,
        "data": ratio < DATA_BELOW,
        "both": ratio <= PRIOR_ABOVE,
    }
    source = np.select(list(cases.values()), list(cases), "prior")
    if is_average or fit.population is not None:
        posterior[:, (source == "model") | ((source == "prior") & is_average)] = np.nan
    table = pd.DataFrame(np.vstack([posterior, prior]).T, quantities.names, [*_LEVELS, "prior_lower", "prior_upper"])
    is_landmark = [bool(quantity.landmark) for quantity in listed]
    return table.assign(set_by=source, probability=np.where(is_landmark, probability, np.nan))


def by_participant(quantities: Quantities) -> pd.DataFrame:
    fit, roster = quantities.fit, quantities.fit.roster
    person, condition = np.nonzero(roster.counts)
    labels = {"participant": np.array(roster.participants, object)[person]}
    if fit.conditions:
        labels["condition"] = np.array(roster.conditions, object)[condition]
    if len(roster.factors.names) > 1:
        factors = zip(roster.factors.names, roster.factors.levels, roster.factors.table[condition].T, strict=True)
        labels |= {f"condition_{name}": np.array(levels, object)[at] for name, levels, at in factors}
    labels |= {f"covariate_{covariate.name}": covariate.values[person] for covariate in roster.covariates}
    columns = [*quantities.names, *(f"probability_of_{landmark}" for landmark in quantities.landmarks)]
    medians, probability = quantities.of_people[:, 0], quantities.of_people[:, 3, list(quantities.landmarks.values())]
    columns += [f"uncertainty_of_{name}" for name in quantities.names[~quantities.is_open]]
    widths = (quantities.of_people[:, 2] - quantities.of_people[:, 1])[:, ~quantities.is_open]
    values = pd.DataFrame(np.hstack([medians, probability, widths / (2 * ndtri(0.95))]), columns=columns)
    return pd.concat([pd.DataFrame(labels | {"n_trials": roster.counts[person, condition]}), values], axis=1)


def peaks(quantities: Quantities, of: Any, participant: Any, condition: Any) -> pd.DataFrame:
    fit, features = quantities.fit, quantities.fit.setup.space.features
    if not quantities.peaks:
        raise MindreadError(
            "These choices determine no peaks, since they show no inferred distribution by itself. "
            "summary() has what they do determine."
        )
    is_implied = of is None and len(quantities.peaks) == 1
    name = next(iter(quantities.peaks)) if is_implied else fit.setup.distributions[fit.setup.mixture(of)]
    if name not in quantities.peaks:
        raise MindreadError(
            f'These choices do not determine the peaks of "{name}". Choose: {", ".join(quantities.peaks)}.'
        )
    if condition is None and len(met := fit.conditions_of(participant)) > 1:
        tables = {each: peaks(quantities, name, participant, each) for each in met}
        return pd.concat(tables, names=["condition"]).reset_index(level=0).reset_index(drop=True)
    measure, members = quantities.peaks[name], fit.members(*fit.locate(participant, condition))
    if len(members) == 1:
        found = measure.find(fit.setup, fit.observers(members[0], fit.n_summarised(members[0])))
        draws, probability = measure.in_user_units(found.places), np.repeat(found.probability, len(features))
    else:
        order = np.argsort(-measure.template[members[0].condition, :, -1], kind="stable")
        columns = quantities.names.get_indexer([it.name for it in measure.quantities if it.kind == "peak"])
        columns = columns.reshape(len(order), -1)[order].ravel()
        draws, probability = (each[..., columns] for each in quantities.draws(participant, condition))
    n = len(probability) // len(features)
    labels = {"peak": np.repeat(np.arange(1, n + 1), len(features)), "feature": list(features) * n}
    intervals = dict(zip(_LEVELS, quantiles(draws.reshape(len(draws), -1), list(_LEVELS.values())), strict=True))
    return pd.DataFrame(labels | intervals | {"probability": probability}).dropna().reset_index(drop=True)
