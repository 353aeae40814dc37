"""How many trials and people a study needs, found by simulating it and fitting it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mindread.choices.arguments import Bounds
from mindread.choices.experiments.power import Effect
from mindread.choices.experiments.simulation import Observer, simulate, trials_for
from mindread.choices.fitting import fit_quietly
from mindread.choices.model.estimates import errors
from mindread.choices.model.labels import groups_of
from mindread.choices.result import Fit
from mindread.choices.trials import Trials
from mindread.observer.priors import Priors
from mindread.observer.tasks import Task
from mindread.observer.truncation import spread_points
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError, MindreadWarning, check_count
from mindread.runtime.parallel import Arrays, parallel_map

ERRORS = ("density_error", "population_error", "choice_error")
_POPULATION = 100  # further simulated people, whose average stands for the population
_TEST_TRIALS = 200


class _Plan(NamedTuple):
    observer: Any
    task: str | Task
    bounds: Any
    priors: Any
    seed: int
    effect: Effect | None


@explained
def plan(
    observer: Observer | Priors | str | Fit,
    task: str | Task,
    n_trials: Sequence[int] = (50, 100, 200, 400, 800),
    participants: Sequence[int] = (1,),
    *,
    bounds: Bounds | None = None,
    effect: Mapping[str, float] | None = None,
    design: str = "between",
    spread: float | None = None,
    repeats: int = 10,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Find how many trials and people a study needs, by simulating studies of each size and fitting them.

    Parameters
    ----------
    observer
        As in `simulate`. A pilot study's fit gives the most realistic people.
    task : str or Task
        As in `read_trials`.
    n_trials : list of int, default (50, 100, 200, 400, 800)
        The numbers of trials for each person to try.
    participants : list of int, default (1,)
        The numbers of people to try.
    bounds : list of (low, high), optional
        The range of each feature, from which stimuli are drawn. Priors need it. An observer or a fit has its own.
    effect : dict, optional
        Find the power to detect this change in a "boundary", "peak", "mean", "pse", "noise_sd", "motor_noise",
        "inverse_temperature" or "attention", in your units. With several features, name one, as in "peak[size]".

        For example, `{"boundary": 3}`. On a log scale the change is in the natural log.
    design : {"between", "within", "covariate"}, default "between"
        Where the `effect` is: between two equal groups, between two conditions that share each person's trials, or for
        one SD of a covariate.
    spread : float, optional
        The SD of that quantity between people, on top of how the priors' or the pilot's people differ. Within people,
        half of its variance is their own, and half differs between the conditions.
    repeats : int, default 10
        How many studies of each size to simulate.
    seed, n_jobs
        As in `fit`.

    Returns
    -------
    DataFrame
        A row for each simulated study, for `plot_plan`. It has `participants`, `n_trials`, `repeat`, whether the fit
        `converged`, and three errors from 0 to 1.

        `density_error` is the share of a person's distribution that the estimate puts in the wrong place (total
        variation). `population_error` is the same for the population's average. Comparisons at one noise level say
        nothing of the distribution, so for them both are NaN.

        `choice_error` is the mean error in the probability of a response to a new trial. In estimation it is the error
        in the expected response, as a share of the range.

        With an `effect`, there are instead its `estimate`, the 95% interval from `lower` to `upper`, whether that
        `detected` it, and the `power` of a study with an interval so wide. The mean of either gives the power, and that
        of `power` needs far fewer repeats.

    Examples
    --------
    >>> import mindread as mr
    >>> person = mr.Observer(mr.Mixture([4.0], 0.8), bounds=[(0, 10)], noise=0.2)
    >>> errors = mr.plan(person, "preference", n_trials=[20, 400], repeats=2)
    >>> print(errors.groupby("n_trials")["density_error"].mean().idxmin())
    400
    """
    people, trials = (
        [check_count(name, count) for count in np.ravel(counts).tolist() or [counts]]
        for name, counts in (("participants", participants), ("n_trials", n_trials))
    )
    priors = observer.priors if isinstance(observer, Fit) else None if isinstance(observer, Observer) else observer
    sizes = list(product(people, trials, range(1, check_count("repeats", repeats) + 1)))
    if effect is None and (spread is not None or design != "between"):
        raise MindreadError('design and spread describe an effect. State one, like effect={"peak": 0.3}.')
    stated = (
        None
        if effect is None
        else Effect.of(effect, design, spread, isinstance(observer, Observer) and max(people) > 1)
    )
    if stated and min(people) < stated.fewest_people:
        raise MindreadError(f'The design "{design}" needs at least {stated.fewest_people} participants in all.')
    shared = _Plan(observer, task, bounds, priors, seed, stated)
    results = parallel_map(_study, shared, {size: size for size in sizes}, seed=seed, n_jobs=n_jobs, label="Studies")
    table = pd.DataFrame(sizes, columns=["participants", "n_trials", "repeat"])
    table = table.assign(**{name: [result[name].item() for result in results] for name in results[0]})
    if not table["converged"].all():
        warnings.warn(f"{(~table['converged']).sum()} simulated fits did not converge.", MindreadWarning, stacklevel=2)
    return table


def _study(plan: _Plan, size: tuple[int, int, int], rng: np.random.Generator) -> Arrays:
    """Every size of one repeat draws from the same population, which makes the curves smooth."""
    n_people, n_trials, repeat = size
    seed = plan.seed * 10_000 + repeat

    def design(n: int, people: int, seed: int) -> Trials:
        trials = trials_for(plan.observer, plan.task, n, plan.bounds, seed, people)
        return replace(trials, participant="simulated " + np.asarray(trials.participant))

    drawn = simulate(
        plan.observer, design(1, max(_POPULATION, n_people if plan.effect else 0), seed), bounds=plan.bounds, seed=seed
    ).truth
    assert drawn is not None
    truths = list(drawn.values()) if isinstance(drawn, dict) else [drawn]
    people, space = [truths[at % len(truths)] for at in range(n_people)], truths[0].space
    trials, tests = design(n_trials, n_people, int(rng.integers(2**31))), design(_TEST_TRIALS, n_people, seed)
    changes = np.zeros(len(trials))
    if plan.effect:
        trials, changes = plan.effect.assign(trials, n_people, rng)
    response = np.empty(len(trials), float if trials.task.is_estimation else int)
    for at, person in enumerate(people):
        own = np.arange(at * n_trials, (at + 1) * n_trials)
        for change, rows in groups_of(changes[own]):
            observer = plan.effect.given_to(person, change) if plan.effect else person
            response[own[rows]] = simulate(observer, trials[own[rows]], seed=int(rng.integers(2**31))).response
    trials = replace(trials, response=response)
    fit = fit_quietly(trials, space.bounds, plan.priors, space.log_scale, min_ess=100, **truths[0].options)
    if plan.effect:
        results = plan.effect.found_in(fit, people) | {"converged": fit.converged}
        return {name: np.asarray(value) for name, value in results.items()}

    points = space.to_user(spread_points(128 if len(space.features) == 1 else 2048, len(space.features)) - 0.5)
    volumes = np.exp(-space.log_jacobian(points)) / len(points)

    def estimate(person: int | None) -> np.ndarray:
        x = fit.mixed(fit.members(person, None, "new_participant"), 200)
        return np.array([fit.setup.density(x, points, at).mean(axis=0) for at in range(len(fit.distributions))])

    def truth(person: Observer) -> np.ndarray:
        return np.array([person.density(points, name) for name in fit.distributions])

    def misplaced(found: np.ndarray, true: np.ndarray) -> np.ndarray:
        return np.abs(found - true) @ volumes / 2

    def choice_error(at: int) -> np.ndarray:
        own = tests[at * _TEST_TRIALS : (at + 1) * _TEST_TRIALS]
        found, true = fit.predict(own), people[at].predict(own)
        if own.task.is_estimation:
            return np.abs(errors(space, true[:, 0], found[:, 0]))
        return np.abs(found - true).sum(axis=1) / 2

    found = {
        "density_error": np.mean([misplaced(estimate(at), truth(person)) for at, person in enumerate(people)]),
        "population_error": misplaced(estimate(None), np.mean([truth(person) for person in truths], axis=0)).mean(),
        "choice_error": np.mean([choice_error(at) for at in range(n_people)]),
        "converged": fit.converged,
    }
    if fit.setup.is_blind:
        found |= {"density_error": np.nan, "population_error": np.nan}
    return {name: np.asarray(value) for name, value in found.items()}
