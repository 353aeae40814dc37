"""With drift, the quantities that the tasks determine, in each stretch of the trials."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mindread.choices.measures.base import LIKELY
from mindread.choices.measures.quantities import Quantities, quantiles, whole_turns
from mindread.choices.model.draws import Draws, Member
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import stop_if_interrupted, thread_map

_N_DRAWS = 120
_LEVEL = 0.05


def followed(fit: Draws) -> list[Member]:
    """The population in each condition if there is one, and then each person in each condition that they met."""
    roster = fit.roster
    conditions = range(len(roster.conditions)) if fit.population is not None else ()
    return [
        *(Member("population", None, at, fit.setting) for at in conditions),
        *(Member("posterior", person, at, fit.setting) for person, at in np.argwhere(roster.counts).tolist()),
    ]


def stretches_of(fit: Draws, member: Member) -> list[Member]:
    """An observer in each stretch, up to the last that has their trials."""
    assert fit.roster.timeline is not None
    last = fit.roster.timeline.last(member.condition, member.person)
    return [member._replace(setting=member.setting._replace(stretch=at)) for at in range(last + 1)]


def by_trial(quantities: Quantities) -> pd.DataFrame:
    fit, timeline = quantities.fit, quantities.fit.roster.timeline
    if timeline is None:
        raise MindreadError("This fit is the same on every trial. To let it change, fit with drift=True.")
    periods = np.array([quantity.period for quantity in quantities.listed])

    def rows(member: Member) -> pd.DataFrame:
        stop_if_interrupted()
        draws = np.array([quantities(fit.observers(it, _N_DRAWS), it.condition) for it in stretches_of(fit, member)])
        draws = np.where((~np.isnan(draws)).mean(axis=1, keepdims=True) >= LIKELY, draws, np.nan)
        medians = np.array([quantiles(each, [0.5])[0] for each in draws])
        draws[1:] -= whole_turns(np.diff(medians, axis=0), periods).cumsum(axis=0)[:, None]
        ends = np.array([quantiles(each, [0.5, 0.05, 0.95]) for each in draws])
        moves = np.fmax.reduce(ends[:, 0]) - np.fmin.reduce(ends[:, 0]) > 1e-6 * np.fmax.reduce(ends[:, 2] - ends[:, 1])
        is_kept = moves & ~quantities.is_open
        names, trials = np.meshgrid(quantities.names[is_kept], timeline.middles[: len(draws)], indexing="ij")
        labels = {
            "participant": "" if member.person is None else fit.roster.participants[member.person],
            "condition": fit.roster.conditions[member.condition],
            "quantity": names.ravel(),
            "trial": trials.ravel(),
        }
        columns = dict(zip(("median", "lower", "upper"), ends[:, :, is_kept].transpose(1, 2, 0), strict=True))
        columns["departs"] = _departs(draws[:, :, is_kept]).T
        return pd.DataFrame(labels | {name: column.ravel() for name, column in columns.items()})

    table = pd.concat(thread_map(rows, followed(fit), fit.n_jobs), ignore_index=True)
    return table.drop(
        columns=[name for name, has in (("participant", fit.participants), ("condition", fit.conditions)) if not has]
    )


def _departs(draws: np.ndarray) -> np.ndarray:
    """(stretch, quantity) whether it clearly differs from its mean over the stretches, allowing for all of those."""
    departures = draws - np.nansum(draws, axis=0) / np.maximum((~np.isnan(draws)).sum(axis=0), 1)
    median, lower, upper = np.stack([quantiles(each, [0.5, 0.1, 0.9]) for each in departures], axis=1)
    sd = np.where(median > 0, median - lower, upper - median) / ndtri(0.9)
    return np.abs(median) > -ndtri(_LEVEL / 2 / max(median.size, 1)) * sd + 1e-12
