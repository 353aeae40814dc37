"""A fit, and the questions that it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mindread.choices import stored
from mindread.choices.checking import checks
from mindread.choices.checking.left_out import LeftOut, leave_one_out
from mindread.choices.experiments import suggestion
from mindread.choices.measures import contrasts, summaries
from mindread.choices.measures.boundaries import decision_curve
from mindread.choices.measures.digits import as_text
from mindread.choices.measures.quantities import Quantities
from mindread.choices.model.draws import Draws
from mindread.choices.model.estimates import n_columns
from mindread.choices.trials import Trials
from mindread.files.store import write_result
from mindread.observer.priors import Priors
from mindread.runtime.errors import MindreadError
from mindread.sampling.sampler import MAX_RHAT

KIND = "choices"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Draws):
    """The posterior over what each person holds in mind.

    Where a method takes `participant` and `condition`, leaving one out gives the population, or the average over
    conditions. With pooling the population is its typical member, and without it the average of the people.
    """

    _tables: dict[tuple, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def distributions(self) -> list[str]:
        return list(self.setup.distributions)

    @property
    def bounds(self) -> np.ndarray:
        return self.setup.space.bounds

    @property
    def priors(self) -> Priors:
        return self.setup.priors

    @property
    def converged(self) -> bool:
        return bool(self.groups["diagnostics"]["converged"].all())

    @property
    def max_rhat(self) -> float:
        return float(self.groups["diagnostics"]["max_rhat"].max())

    @property
    def min_ess(self) -> float:
        return float(self.groups["diagnostics"]["min_ess"].min())

    @property
    def min_tail_ess(self) -> float:
        """NaN for a fit that was saved before tails were judged."""
        return float(self.groups["diagnostics"].get("min_tail_ess", np.array(np.nan)).min())

    @property
    def sample_stats(self) -> xr.Dataset | None:
        """For each draw, ArviZ's `diverging`, `energy`, `lp`, `acceptance_rate`, `step_size` and `n_steps`."""
        return self.groups.get("sample_stats")

    @cached_property
    def quantities(self) -> Quantities:
        return Quantities(self)

    @cached_property
    def left_out_predictions(self) -> list[LeftOut]:
        """For each set of trials, each trial as all the others predict it."""
        return [leave_one_out(self, trials) for trials in self.trials]

    @property
    def convergence(self) -> str:
        """Whether the sampler converged and, if not, what to do."""
        figures = f"R-hat {self.max_rhat:.3f}, effective sample size {self.min_ess:.0f}"
        if not np.isnan(self.min_tail_ess):
            figures += f" in the bulk and {self.min_tail_ess:.0f} in the tails"
        if self.converged:
            return f"The sampler converged ({figures})."
        failed = [name for name, ok in self.groups["diagnostics"]["converged"].to_series().items() if name and not ok]
        who = f" for {', '.join(failed[:5])}" + f" and {len(failed) - 5} more" * (len(failed) > 5)
        return (
            f"The sampler did not converge{who if failed and self.population is None else ''} ({figures}; it needs at "
            f"most {MAX_RHAT} and at least {self.settings['min_ess']}), so do not report this fit. Run it again with "
            f"max_steps (--max-steps) above {self.settings['max_steps']:,}, or with fewer components or tighter priors."
        )

    def density(
        self, points: Any, of: Any = None, *, participant: Any = None, condition: Any = None, renormalise: bool = True
    ) -> xr.DataArray:
        """Draws (chain, draw, point) of a distribution's density, per unit of the features.

        Choices say little of the mass outside the bounds, so unless `renormalise` is false the density is scaled to
        integrate to 1 inside them. `of` names the distribution, where there are several.
        """
        points, mixture = self.setup.space.points(points), self.setup.mixture(of)
        values = self.average(lambda x: self.setup.density(x, points, mixture, renormalise), participant, condition)
        return self._over_points(values, points, "density")

    def decision_curve(
        self, points: Any, *, participant: Any = None, condition: Any = None, noise_level: Any = None
    ) -> xr.DataArray:
        """Draws (chain, draw, point) of β·(logit π + log P/Q), which is what categorisation and membership determine.

        It is the log odds of the first response when the person attends, and is cut off at ±40.
        """
        points = self.setup.space.points(points)
        curve = decision_curve(self.setup, points, noise_level)
        return self._over_points(self.average(curve, participant, condition), points, "log_odds")

    def predict(self, trials: Trials) -> np.ndarray:
        """The probability (trial, response) of each response, for the trials' own participants and conditions.

        In estimation it is the expected response (trial, 1), which on a circle is the mean direction.
        Someone who was not fitted is a new member of the population. In a task that was not fitted, π is even and β
        and κ are typical of their priors.
        """
        trials = self.adopt(trials)
        return self.setup.predicted(trials.task, self._averaged(trials))

    def log_loss(self, trials: Trials) -> np.ndarray:
        """−log of the probability (trial,) of each response given. For an estimate, of its density per unit.

        These are nats under the posterior predictive. For fitted trials that flatters the fit; `compare` leaves them
        out.
        """
        trials = self.adopt(trials)
        if trials.response is None:
            raise MindreadError("log_loss needs trials with responses. Name the response column.")
        return -trials.log_probability(self._averaged(trials))

    def _averaged(self, trials: Trials) -> np.ndarray:
        result = np.empty((len(trials), n_columns(trials.task)))
        for rows, probabilities in self.predictive_draws(trials, lambda draws, _: draws.mean(axis=0, dtype=float)):
            result[rows] = probabilities
        return result if trials.task.is_estimation else result / result.sum(axis=1, keepdims=True)

    def suggest(self, candidates: Trials, n: int = 1) -> np.ndarray:
        """The positions of the n candidates that together tell most about the distribution, best first."""
        return suggestion.suggest(self, self.adopt(candidates), n)

    def summary(self, participant: Any = None, condition: Any = None) -> pd.DataFrame:
        """Each quantity's median and 90% interval, beside the prior's, and whether the data or the prior set it.

        Boundaries and peaks come first, with the `probability` that each exists. What the tasks leave open is set by
        the "model", and in a group it is NaN, since its interval would be too narrow.
        """
        return self._table(summaries.summary, participant, condition)

    def peaks(self, of: Any = None, *, participant: Any = None, condition: Any = None) -> pd.DataFrame:
        """A row for each peak and feature: its median and 90% interval, and the probability that the peak exists.

        Peak 1 is the highest. If there are several conditions and none is named, each has its own rows.
        """
        return self._table(summaries.peaks, of, participant, condition)

    def by_participant(self) -> pd.DataFrame:
        """A row of posterior medians for each person, or for each person in each of their conditions."""
        return self._table(summaries.by_participant)

    def contrasts(self) -> pd.DataFrame:
        """For each pair of conditions and each quantity, the population's difference with its 95% interval.

        The intervals from `adjusted_lower` to `adjusted_upper` hold for the whole table at once (Bonferroni).
        """
        return self._table(contrasts.contrasts)

    def checks(self) -> pd.DataFrame:
        """A row for each check, with whether it `passed` (NA if the data allow no test) and a `message`.

        "convergence" and "divergences" are the sampler's. The rest test left-out predictions: against the "responses",
        trial order ("drift"), the "previous" trial and, in a group, each of the "people". On a correct model each
        alarms in under 5% of fits.
        """
        return checks.checks(self, self.left_out_predictions, checks.Verdict(self.converged, self.convergence))

    def to_tree(self) -> xr.DataTree:
        """The groups that a saved fit holds, named as ArviZ expects."""
        return stored.to_tree(self)

    def save(self, path: str | Path) -> None:
        write_result(path, self.to_tree(), KIND, stored.settings_of(self))

    @classmethod
    def from_tree(cls, tree: xr.DataTree, settings: dict[str, Any]) -> "Fit":
        return cls(*stored.from_tree(tree, settings))

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self._estimates().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading())}</p>{self._estimates().to_html()}"

    def estimates(self) -> pd.DataFrame:
        """The rows of `summary` that have an estimate, for each condition if there are several."""
        tables = {condition: self.summary(condition=condition) for condition in self.conditions_of(None)}
        table = pd.concat(tables, names=["condition"]) if len(tables) > 1 else self.summary()
        return table.dropna(subset="median")

    def _estimates(self) -> pd.DataFrame:
        return as_text(self.estimates(), ["median", "lower", "upper"])

    def _table(self, make: Callable[..., pd.DataFrame], *arguments: Any) -> pd.DataFrame:
        if (make, *arguments) not in self._tables:
            self._tables[make, *arguments] = make(self.quantities, *arguments)
        return self._tables[make, *arguments].copy()

    def _over_points(self, values: np.ndarray, points: np.ndarray, name: str) -> xr.DataArray:
        coords = {axis: self.posterior[axis] for axis in ("chain", "draw")}
        features = {
            feature: ("point", column) for feature, column in zip(self.setup.space.features, points.T, strict=True)
        }
        shape = (*(len(axis) for axis in coords.values()), len(points))
        features = {feature: column for feature, column in features.items() if feature not in ("chain", "draw")}
        return xr.DataArray(values.reshape(shape), coords | features, ("chain", "draw", "point"), name)

    def _heading(self) -> str:
        people = f" from {len(self.participants)} participants (pooling: {self.settings['pooling']})"
        tasks = " and ".join(self.setup.task_labels)
        return f"Fit of {self.n_trials:,} {tasks} trials{people * (len(self.participants) > 1)}. {self.convergence}"
