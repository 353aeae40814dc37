"""A fit, and the questions that it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mindread.choices import stored
from mindread.choices.arguments import Condition, Label, Points
from mindread.choices.checking import checks
from mindread.choices.checking.left_out import LeftOut, leave_one_out
from mindread.choices.experiments import suggestion
from mindread.choices.measures import contrasts, effects, summaries, trajectories
from mindread.choices.measures.boundaries import decision_curve
from mindread.choices.measures.digits import as_text
from mindread.choices.measures.quantities import Quantities
from mindread.choices.model.draws import Draws
from mindread.choices.model.estimates import n_columns
from mindread.choices.trials import Trials
from mindread.files.store import write_result
from mindread.observer.priors import Priors
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError
from mindread.sampling.sampler import MAX_RHAT

KIND = "choices"


@explained
@dataclass(frozen=True, eq=False, repr=False)
class Fit(Draws):
    """What each person holds in mind, as `fit` inferred it. `load` opens a saved one.

    A fit holds draws: a few thousand sets of parameters, each as likely as the others given the data. The methods turn
    them into estimates and intervals. Print a fit for its main estimates.

    Attributes
    ----------
    trials : list of Trials
        The trials that were fitted.
    settings : dict
        The options that they were fitted with.
    n_jobs : int or None
        How many cores the methods use. None is all of them.
    setup, groups, setting
        Internal: the model, its draws, and what `at` has set.

    Examples
    --------
    >>> import mindread as mr
    >>> person = mr.Observer(mr.Mixture([4.0], 0.8), bounds=[(0, 10)], noise=0.2)
    >>> fit = mr.fit(mr.simulate(person, "preference", 300), bounds=[(0, 10)])
    >>> density = fit.density([2, 4, 6]).mean(["chain", "draw"])
    >>> int(density.argmax("point"))
    1
    >>> fit.predict(mr.random_trials("preference", 5, [(0, 10)])).shape
    (5, 2)
    >>> fit.save("fit.nc")
    >>> mr.load("fit.nc").n_trials
    300
    """

    _tables: dict[tuple, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def distributions(self) -> list[str]:
        """The names of the distributions that were inferred, such as "P" or the categories."""
        return list(self.setup.distributions)

    @property
    def bounds(self) -> np.ndarray:
        """The low and high end of each feature's range, of shape (feature, 2)."""
        return self.setup.space.bounds

    @property
    def priors(self) -> Priors:
        """The priors that were used, with every default written out."""
        return self.setup.priors

    @property
    def converged(self) -> bool:
        """Whether the sampler converged for everyone. Do not report a fit that did not."""
        return bool(self.groups["diagnostics"]["converged"].all())

    @property
    def max_rhat(self) -> float:
        """The worst R-hat, which measures how far the chains disagree. Up to 1.01 is good."""
        return float(self.groups["diagnostics"]["max_rhat"].max())

    @property
    def min_ess(self) -> float:
        """The lowest effective sample size: how many independent draws the draws are worth."""
        return float(self.groups["diagnostics"]["min_ess"].min())

    @property
    def min_tail_ess(self) -> float:
        """The same as `min_ess` for the ends of the intervals. It is NaN in a fit from version 0.1.0."""
        return float(self.groups["diagnostics"].get("min_tail_ess", np.array(np.nan)).min())

    @property
    def sample_stats(self) -> xr.Dataset | None:
        """The sampler's record of each draw: ArviZ's `diverging`, `energy`, `lp` and so on."""
        return self.groups.get("sample_stats")

    @cached_property
    def quantities(self) -> Quantities:
        """Internal: the quantities that `summary` reports, and their draws."""
        return Quantities(self)

    @cached_property
    def left_out_predictions(self) -> list[LeftOut]:
        """Internal: for each set of trials, each trial as all the others predict it."""
        return [leave_one_out(self.whole, trials) for trials in self.trials]

    @property
    def convergence(self) -> str:
        """Whether the sampler converged and, if not, what to do."""
        figures = f"R-hat {self.max_rhat:.3f}, effective sample size {self.min_ess:.0f}"
        if not np.isnan(self.min_tail_ess):
            figures += f" in the bulk and {self.min_tail_ess:.0f} in the tails"
        if self.converged:
            return f"The sampler converged ({figures})."
        failed = [name for name, ok in self.groups["diagnostics"]["converged"].to_series().items() if name and not ok]
        who = f" for {', '.join(failed[:5])}"
        if len(failed) > 5:
            who += f" and {len(failed) - 5} more"
        return (
            f"The sampler did not converge{who if failed and self.population is None else ''} ({figures}; it needs at "
            f"most {MAX_RHAT} and at least {self.settings['min_ess']}), so do not report this fit. Run it again with "
            f"max_steps (--max-steps) above {self.settings['max_steps']:,}, or with fewer components or tighter priors."
        )

    def at(self, covariates: Mapping[str, Label] | None = None, *, trial: float | None = None) -> "Fit":
        """Look at the fit for given values of the covariates, or at one point in the trials.

        Parameters
        ----------
        covariates, trial
            As in `Fit.density`.

        Returns
        -------
        Fit
            The same fit, whose tables, predictions and figures are all of that setting. For example,
            `plot_density(fit.at({"age": 70}))`.
        """
        setting = self.setting_at(covariates, trial)
        if setting == self.setting:
            return self
        moved = replace(self, setting=setting)
        vars(moved).update({name: it for name, it in vars(self).items() if name in ("roster", "left_out_predictions")})
        return moved

    def density(
        self,
        points: Points,
        of: Label | None = None,
        *,
        participant: Label | None = None,
        condition: Condition | None = None,
        covariates: Mapping[str, Label] | None = None,
        trial: float | None = None,
        renormalise: bool = True,
    ) -> xr.DataArray:
        """Give draws of a distribution's density at some points.

        Parameters
        ----------
        points : array of shape (point, feature)
            Where to evaluate it, in the units of your stimuli. With one feature, a list of values will do.
        of : str, optional
            The distribution's name, if there are several. `distributions` lists them.
        participant : str or int, optional
            Whose result to give. The default is the population. With pooling that is its typical member, and without
            pooling it is the average of the people.
        condition : str, int, list or dict, optional
            The condition to give it for. The default is the average over conditions. With several condition columns,
            give a level of each, as in `("old", "late")`. With fewer, as in `{"group": "old"}`, the rest are averaged.
        covariates : dict, optional
            Values of the covariates, such as `{"age": 70}`. The default for each is the people's mean.
        trial : int, optional
            With drift, the trial to give it at. A person's first fitted trial in a condition is 1. The default is the
            average over the trials.
        renormalise : bool, default True
            Scale the density so that its area inside the bounds is 1. Choices say little of what lies outside them.

        Returns
        -------
        xarray.DataArray of shape (chain, draw, point)
            The density, per unit of the features. Its quantiles over "chain" and "draw" give an interval.
        """
        points, mixture = self.setup.space.points(points), self.setup.mixture(of)
        fit = self.at(covariates, trial=trial)
        values = fit.average(lambda x: self.setup.density(x, points, mixture, renormalise), participant, condition)
        return self._over_points(values, points, "density")

    def decision_curve(
        self,
        points: Points,
        *,
        participant: Label | None = None,
        condition: Condition | None = None,
        covariates: Mapping[str, Label] | None = None,
        trial: float | None = None,
        noise_level: Label | None = None,
    ) -> xr.DataArray:
        """Give draws of how strongly one stimulus favours the first of two responses.

        This curve is what categorisation and membership determine. It crosses 0 at the boundary.

        Parameters
        ----------
        points, participant, condition, covariates, trial
            As in `Fit.density`.
        noise_level : str or int, optional
            The level of `noise_by` to give it for, if there are several.

        Returns
        -------
        xarray.DataArray of shape (chain, draw, point)
            The log odds of the first response on a trial when the person attends, cut off at ±40.
        """
        points = self.setup.space.points(points)
        curve = decision_curve(self.setup, points, noise_level)
        values = self.at(covariates, trial=trial).average(curve, participant, condition)
        return self._over_points(values, points, "log_odds")

    def predict(self, trials: Trials) -> np.ndarray:
        """Predict the response to each trial, for the trial's own participant and condition.

        Someone who was not fitted counts as a new member of the population. In a task that was not fitted, people are
        taken to have no bias, and the consistency and attention that are typical of the priors.

        Parameters
        ----------
        trials : Trials
            The trials to predict, from `read_trials` or `random_trials`. They need no responses.

        Returns
        -------
        ndarray of shape (trial, response)
            The probability of each of `trials.responses`. In estimation there is one column, the expected response. On
            a circle that is the mean direction.
        """
        trials = self.adopt(trials)
        return self.setup.predicted(trials.task, self._averaged(trials))

    def log_loss(self, trials: Trials) -> np.ndarray:
        """Measure how much each response surprises the fit. Lower is better.

        On the trials that were fitted, this flatters the fit. `compare` leaves each of them out in turn.

        Parameters
        ----------
        trials : Trials
            Trials with responses.

        Returns
        -------
        ndarray of shape (trial,)
            Minus the natural log of the probability of the response that was given. In estimation it is that of the
            response's density, so it depends on your units and can be negative.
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
        """Choose the trials that would tell most about the distribution.

        Parameters
        ----------
        candidates : Trials
            The trials that you could run, from `read_trials` or `random_trials`. They need no responses.
        n : int, default 1
            How many to choose. They are chosen to tell most together.

        Returns
        -------
        ndarray of shape (n,)
            Their positions among the candidates, best first.
        """
        return suggestion.suggest(self, self.adopt(candidates), n)

    def summary(
        self,
        participant: Label | None = None,
        condition: Condition | None = None,
        *,
        covariates: Mapping[str, Label] | None = None,
        trial: float | None = None,
    ) -> pd.DataFrame:
        """List every quantity's estimate, and whether the data or the prior set it.

        Parameters
        ----------
        participant, condition, covariates, trial
            As in `Fit.density`.

        Returns
        -------
        DataFrame
            A row for each quantity, with its `median` and its 90% interval from `lower` to `upper`. `prior_lower` and
            `prior_upper` are the prior's interval. Boundaries and peaks come first, with the `probability` that each
            exists. `set_by` is "data", "both", "prior", "model", "doubtful" or "fixed". "model" means that the task
            leaves the quantity open. In a group it is then NaN, since its interval would be too narrow.
        """
        return self.at(covariates, trial=trial)._table(summaries.summary, participant, condition)

    def peaks(
        self,
        of: Label | None = None,
        *,
        participant: Label | None = None,
        condition: Condition | None = None,
        covariates: Mapping[str, Label] | None = None,
        trial: float | None = None,
    ) -> pd.DataFrame:
        """Find the peaks of a distribution.

        Parameters
        ----------
        of, participant, covariates, trial
            As in `Fit.density`.
        condition : str, int, list or dict, optional
            The condition to give them for. By default each condition has its own rows.

        Returns
        -------
        DataFrame
            A row for each `peak` and `feature`, where peak 1 is the highest. It has the `median` place, its 90%
            interval from `lower` to `upper`, and the `probability` that the peak exists. Peaks with a probability under
            0.1 are left out.
        """
        return self.at(covariates, trial=trial)._table(summaries.peaks, of, participant, condition)

    def by_participant(self) -> pd.DataFrame:
        """List each person's estimates.

        Returns
        -------
        DataFrame
            A row for each person, or for each person in each of their conditions. It has their `n_trials`, the median
            of each quantity, and the probability that they have each peak or boundary. Crossed factors and covariates
            have columns such as `condition_group` and `covariate_age`.
            Each quantity that the tasks determine also has a column such as `uncertainty_of_boundary`, which is the SD
            of a normal distribution with the same 90% interval.
        """
        return self._table(summaries.by_participant)

    def by_trial(self) -> pd.DataFrame:
        """List how each quantity changes over the trials, in a fit with drift.

        Returns
        -------
        DataFrame
            A row for each `quantity` at the `trial` in the middle of each stretch, with its `median`, its 90% interval
            from `lower` to `upper`, and whether it clearly `departs` from its average over the trials. Each person has
            rows in each of their conditions. Those with no `participant` are the population's.
        """
        return self._table(trajectories.by_trial)

    def contrasts(self) -> pd.DataFrame:
        """Compare each pair of conditions on each quantity.

        Returns
        -------
        DataFrame
            A row for each comparison, with the population's `difference` and its 95% interval from `lower` to `upper`.
            The wider intervals from `adjusted_lower` to `adjusted_upper` hold for the whole table at once (Bonferroni).
        """
        return self._table(contrasts.contrasts)

    def effects(self) -> pd.DataFrame:
        """List the effect of each term of the design on each quantity that the tasks determine.

        A `term` is a main effect such as "group[old - young]", an interaction, a covariate, an entry of `bias_by`, or
        "drift[last - first]". Main effects are averaged over the other factors' levels.

        Returns
        -------
        DataFrame
            A row for each `term` and `quantity`, with the population's `median` effect and its 95% interval from
            `lower` to `upper`. A covariate's effect is for one unit of it.
        """
        return self.adjusted_effects[["term", "quantity", "median", "lower", "upper"]].copy()

    @cached_property
    def adjusted_effects(self) -> pd.DataFrame:
        """Internal: `effects`, with words for each row, and intervals that hold for all the rows at once."""
        return effects.effects(self.quantities)

    def checks(self) -> pd.DataFrame:
        """Test whether the fit can be trusted.

        "convergence" and "divergences" check the sampler. The rest predict each trial from the others, and look for
        errors that follow the "responses", the order of trials ("drift"), the "previous" trial or particular "people".
        If the model is right, each check fails in under 5% of fits.

        Returns
        -------
        DataFrame
            A row for each check, with whether it `passed` and a `message`. `passed` is NA if the data allow no test.
        """
        return checks.checks(self, self.left_out_predictions, checks.Verdict(self.converged, self.convergence))

    def to_tree(self) -> xr.DataTree:
        """Give the draws and the trials in the form that ArviZ reads.

        Returns
        -------
        xarray.DataTree
            The groups that a saved fit holds.
        """
        return stored.to_tree(self)

    def save(self, path: str | Path) -> None:
        """Save the fit, with its trials and participants' IDs, for `load`.

        Parameters
        ----------
        path : str or Path
            The netCDF file to write, such as "fit.nc".
        """
        write_result(path, self.to_tree(), KIND, stored.settings_of(self), stored.format_of(self))

    @classmethod
    def from_tree(cls, tree: xr.DataTree, settings: dict[str, object]) -> "Fit":
        """Internal: rebuild a saved fit.

        Parameters
        ----------
        tree : xarray.DataTree
            What `to_tree` gave.
        settings : dict
            The settings that were saved beside it.

        Returns
        -------
        Fit
            The fit.
        """
        return cls(*stored.from_tree(tree, settings))

    def __repr__(self) -> str:
        tables = [f"{title}\n{table.to_string()}" for title, table in self._printed().items()]
        return "\n\n".join(tables)

    def _repr_html_(self) -> str:
        return "".join(f"<p>{escape(title)}</p>{table.to_html()}" for title, table in self._printed().items())

    def estimates(self) -> pd.DataFrame:
        """List the main estimates, which are what a fit prints.

        Returns
        -------
        DataFrame
            The rows of `summary` that have an estimate, for each condition if there are several.
        """
        tables = {condition: self.summary(condition=condition) for condition in self.conditions_of(None)}
        table = pd.concat(tables, names=["condition"]) if len(tables) > 1 else self.summary()
        return table.dropna(subset="median")

    def _printed(self) -> dict[str, pd.DataFrame]:
        tables = {self._heading(): self.estimates()}
        if effects.has_design(self) and len(table := self.effects()):
            tables["Effects, with 95% intervals:"] = table.set_index(["term", "quantity"])
        return {title: as_text(table, ["median", "lower", "upper"]) for title, table in tables.items()}

    def _table(self, make: Callable[..., pd.DataFrame], *arguments: Any) -> pd.DataFrame:
        if (make, repr(arguments)) not in self._tables:
            self._tables[make, repr(arguments)] = make(self.quantities, *arguments)
        return self._tables[make, repr(arguments)].copy()

    def _over_points(self, values: np.ndarray, points: np.ndarray, name: str) -> xr.DataArray:
        coords = {axis: self.posterior[axis] for axis in ("chain", "draw")}
        features = {
            feature: ("point", column) for feature, column in zip(self.setup.space.features, points.T, strict=True)
        }
        shape = (*(len(axis) for axis in coords.values()), len(points))
        features = {feature: column for feature, column in features.items() if feature not in ("chain", "draw")}
        return xr.DataArray(values.reshape(shape), coords | features, ("chain", "draw", "point"), name)

    def _heading(self) -> str:
        n_people = len(self.participants)
        people = f" from {n_people} participants (pooling: {self.settings['pooling']})" if n_people > 1 else ""
        tasks = " and ".join(self.setup.task_labels)
        return f"Fit of {self.n_trials:,} {tasks} trials{people}. {self.convergence}"
