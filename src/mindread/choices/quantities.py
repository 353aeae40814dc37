"""The numbers by which an observer is summarised, and tables of them."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from mindread.choices.draws import Draws
from mindread.choices.setup import Setup
from mindread.choices.trials import Trials
from mindread.observer.truncation import weighted_points
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator, thread_map

_N_DRAWS = 1000
_N_DRAWS_A_PERSON = 200


def curve_task(setup: Setup) -> int | None:
    """The first task that sorts one stimulus into two responses."""
    return next((at for at, task in enumerate(setup.tasks) if (task.n_stimuli, task.n_responses) == (1, 2)), None)


def decision_curve(setup: Setup, points: np.ndarray, noise_level: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The function from observers to their log odds (observer, point) of the first response, when attending."""
    number = curve_task(setup)
    if number is None:
        raise MindreadError("Only a task with one stimulus and two responses has a decision curve.")
    levels = None if noise_level is None else np.full(len(points), str(noise_level), object)
    trials = Trials(setup.tasks[number], points[:, None], None, ("1", "2"), setup.space.features, noise_level=levels)

    def curve(x: np.ndarray) -> np.ndarray:
        attentive = x.copy()
        attentive[:, setup.layout.behaviour(number).attention] = 50
        logs = np.log(setup.probabilities(attentive, trials))
        return logs[:, :, 0] - logs[:, :, 1]

    return curve


class Quantities:
    """A function from observers (draw, coordinate) to named quantities (draw, quantity), in the user's units."""

    def __init__(self, fit: Draws) -> None:
        self.setup = setup = fit.setup
        self.crossings: list[tuple[Any, float, float]] = []  # noise level, direction, and where the population has it
        if curve_task(setup) is not None and len(setup.space.features) == 1:
            tested = np.concatenate([trials.stimuli.ravel() for trials in fit.trials])
            ends = setup.space.to_model(np.quantile(tested, [0.005, 0.995])[:, None])
            self.grid = setup.space.to_user(np.linspace(ends[0], ends[1], 128))
            for level in setup.noise_levels:
                sign = np.sign(np.median(fit.average(decision_curve(setup, self.grid, level), None, None, 40), axis=0))
                self.crossings += [
                    (level, sign[at + 1], self.grid[at, 0]) for at in np.flatnonzero(sign[1:] * sign[:-1] < 0)
                ]
        self.names = list(self.named(fit.observers(fit.members(None, None)[0], 1)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.transpose(list(self.named(x).values()))

    def named(self, x: np.ndarray) -> dict[str, np.ndarray]:
        setup, layout, features = self.setup, self.setup.layout, self.setup.space.features
        found = self._boundaries(x)
        for mixture, name in enumerate(setup.distributions):
            points, weights = weighted_points(*layout.read_mixture(x, mixture), 48)
            points, weights = setup.space.to_user(points), weights / weights.sum(axis=1, keepdims=True)
            mean = np.einsum("dp,dpf->df", weights, points)
            sd = np.sqrt(np.einsum("dp,dpf->df", weights, (points - mean[:, None]) ** 2))
            for at, feature in enumerate(features):
                where = [name] * (len(setup.distributions) > 1) + [feature] * (len(features) > 1)
                found |= {_name("mean", where): mean[:, at], _name("sd", where): sd[:, at]}
        for task, label in enumerate(setup.task_labels):
            bias, beta, kappa = layout.read_behaviour(x, task)
            where, n = [label] * (len(setup.tasks) > 1), bias.shape[1]
            found |= {
                _name("prior_bias", where + [str(at + 1)] * (n > 2)): bias[:, at] for at in range(n if n > 2 else 1)
            }
            found |= {_name("inverse_temperature", where): beta, _name("attention", where): kappa}
        for level, label in enumerate(setup.noise_levels):
            covariance = layout.read_mixture(x, layout.noise(level))[2][:, 0]
            for at, feature in enumerate(features):
                where = [label] * bool(label) + [feature] * (len(features) > 1)
                found[_name("noise_sd", where)] = np.sqrt(covariance[:, at, at]) * setup.space.range[at]
        return found

    def _boundaries(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """For each of the population's boundaries, the observer's nearest crossing in that direction, or NaN."""
        found = {}
        for level in dict.fromkeys(level for level, _, _ in self.crossings):
            curve = decision_curve(self.setup, self.grid, level)(x)
            before, after, grid = curve[:, :-1], curve[:, 1:], self.grid[:, 0]
            own = [crossing for crossing in self.crossings if crossing[0] == level]
            for number, (_, direction, place) in enumerate(own, 1):
                crosses = (before * direction <= 0) & (after * direction > 0)
                at = np.where(crosses, np.abs(grid[:-1] - place), np.inf).argmin(axis=1)
                draws = np.arange(len(x))
                drop = np.where(crosses[draws, at], (before - after)[draws, at], np.nan)
                name = _name("boundary" + f"_{number}" * (len(own) > 1), [level] * bool(level))
                found[name] = grid[at] + before[draws, at] / drop * np.diff(grid)[at]
        return found


def summary(fit: Draws, participant: Any, condition: Any) -> pd.DataFrame:
    quantities = Quantities(fit)
    posterior = _quantiles(fit.average(quantities, participant, condition, _N_DRAWS), [0.5, 0.05, 0.95])
    prior = _quantiles(quantities(fit.setup.draw_from_prior(generator(0, "prior"), _N_DRAWS)), [0.05, 0.95])
    columns = ["median", "lower", "upper", "prior_lower", "prior_upper"]
    table = pd.DataFrame(np.vstack([posterior, prior]).T, pd.Index(quantities.names, name="quantity"), columns)
    spread = posterior[1:]
    if participant is None and fit.is_apart:
        # An average of people is narrow even if each is the prior, so judge by one person's interval.
        members = fit.members(None, None)
        each = [
            _quantiles(quantities(fit.observers(it, _N_DRAWS_A_PERSON)), [0.05, 0.95])
            for it in members[:: len(members) // 20 + 1]
        ]
        spread = np.array([_quantiles(ends, [0.5])[0] for ends in np.swapaxes(each, 0, 1)])
    with np.errstate(invalid="ignore", divide="ignore"):
        is_positive = table.index.str.match("inverse_temperature|noise_sd|sd")
        widths = [np.where(is_positive, np.log(pair[1] / pair[0]), pair[1] - pair[0]) for pair in (spread, prior)]
        ratio = widths[0] / widths[1]
    cases = {"fixed": ~(widths[1] > 1e-9), "data": ratio < 0.5, "both": ratio < 0.8}
    source = np.select(list(cases.values()), list(cases), "prior")
    for name in undetermined(fit.setup):
        source[table.index.str.match(rf"{name}\b") & (source == "data")] = "both"
    return table.assign(set_by=source)


def of_observer(fit: Draws, setup: Setup, x: np.ndarray) -> pd.Series:
    """The fit's quantities for one stated observer, who has a set-up of their own."""
    quantities = Quantities(fit)
    quantities.setup, quantities.crossings = (
        setup,
        quantities.crossings * (setup.noise_levels == fit.setup.noise_levels),
    )
    return pd.Series({name: values[0] for name, values in quantities.named(x).items()})


def undetermined(setup: Setup) -> dict[str, str]:
    """The quantities that no number of trials of these tasks would fix without the prior, each with the reason."""
    tasks, reasons = setup.tasks, dict[str, str]()
    if setup.determines_noise:
        return reasons
    exception = ", though differences between levels are not" if any(setup.noise_levels) else ""
    reasons["noise_sd"] = (
        "No two stimuli in a trial can be one object, so choices see only the sum of the noise and the distribution's "
        f"own width. The split between them is the prior's{exception}."
    )
    if isinstance(setup.priors.inverse_temperature, str):
        reasons["inverse_temperature"] = (
            "Choices see β times a log density, so a sharp distribution with noisy decisions looks like a broad one "
            "with firm decisions."
        )
        reasons["sd"] = "The distribution's width trades against β and the noise. Where its peaks are does not."
    if all(task.n_stimuli == 1 for task in tasks):
        if sum(name not in setup.priors.known for name in setup.distributions) > 1:
            reasons["mean"] = (
                "Choices see only ratios of the distributions, not each one. With pooling, each one's interval also "
                "rests on how people are assumed to differ, and can be far too narrow. Report the decision curve."
            )
        reasons["prior_bias"] = "π trades against the mass that a distribution has outside the tested range."
    return reasons


def by_participant(fit: Draws) -> pd.DataFrame:
    roster, quantities = fit.roster, Quantities(fit)
    person, condition = np.nonzero(roster.counts)

    def medians(unit: tuple[int, int]) -> np.ndarray:
        x = fit.observers(("posterior", roster.index(*unit)), _N_DRAWS_A_PERSON)
        return _quantiles(quantities(x), [0.5])[0]

    labels = {"participant": np.array(roster.participants, object)[person]}
    if fit.conditions:
        labels["condition"] = np.array(roster.conditions, object)[condition]
    values = pd.DataFrame(
        thread_map(medians, list(zip(person, condition, strict=True)), fit.n_jobs), columns=quantities.names
    )
    return pd.concat([pd.DataFrame(labels | {"n_trials": roster.counts[person, condition]}), values], axis=1)


def has_contrasts(fit: Draws) -> bool:
    """People fitted apart show how people vary only if each condition has several."""
    return len(fit.conditions) > 1 and not (fit.is_apart and (fit.roster.counts > 0).sum(axis=0).min() < 2)


def contrasts(fit: Draws) -> pd.DataFrame:
    if len(fit.conditions) < 2:
        raise MindreadError("Contrasts need two or more conditions. Name their column with condition= (--condition).")
    people = (fit.roster.counts > 0).sum(axis=0)
    if not has_contrasts(fit):
        raise MindreadError(
            f'Condition "{fit.conditions[people.argmin()]}" has one participant, so with pooling "none" nothing shows '
            'how people vary in it. Use pooling "partial".'
        )
    quantities, tables = Quantities(fit), []
    draws = {condition: fit.average(quantities, None, condition, _N_DRAWS) for condition in fit.conditions}
    for first, second in combinations(fit.conditions, 2):
        difference, lower, upper = _quantiles(draws[second] - draws[first], [0.5, 0.025, 0.975])
        labels = {"condition": second, "minus": first, "quantity": quantities.names}
        tables.append(pd.DataFrame(labels | {"difference": difference, "lower": lower, "upper": upper}))
    return pd.concat(tables, ignore_index=True)


def _quantiles(draws: np.ndarray, levels: list[float]) -> np.ndarray:
    """(level, quantity). A boundary that most draws lack is NaN."""
    ordered, counts = np.sort(draws, axis=0), (~np.isnan(draws)).sum(axis=0)
    at = np.round(np.outer(levels, np.maximum(counts - 1, 0))).astype(int)
    return np.where(counts > len(draws) / 10, np.take_along_axis(ordered, at, axis=0), np.nan)


def _name(quantity: str, where: list[str]) -> str:
    return f"{quantity}[{', '.join(where)}]" if where else quantity
