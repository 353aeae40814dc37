"""What would make a new fit wrong: bounds that miss the stimuli, extreme units, and keys that mean two things."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from mindread.choices.trials import Trials
from mindread.files.cells import key, listed, quoted
from mindread.observer.perception import Perception
from mindread.observer.space import FeatureSpace
from mindread.observer.tasks import CHOICE, COMPARISON, Task
from mindread.runtime.errors import MindreadError

MOST_OUTSIDE = 0.1
_RANGES = (1e-15, 1e15)  # covariances are stored in single precision, in the user's units
_LEAST_RELATIVE_RANGE = 1e-8  # the default priors are written with ten digits


def check_units(space: FeatureSpace) -> None:
    for name, (low, high), span, middle in zip(space.features, space.bounds, space.range, space.middle, strict=True):
        if not _RANGES[0] <= span <= _RANGES[1] or max(abs(low), abs(high)) > 1e100:
            remedy = "Change its units, so that its values are nearer 1."
        elif span < _LEAST_RELATIVE_RANGE * abs(middle):
            remedy = f"Subtract {low:.15g} from it."
        else:
            continue
        raise MindreadError(f"{quoted(name)} runs from {low:.15g} to {high:.15g}, beyond a fit's precision. {remedy}")


def check_bounds(space: FeatureSpace, stimuli: Sequence[np.ndarray]) -> None:
    """Results describe only what lies inside the bounds. `stimuli` are each set's, (trial, stimulus, feature)."""
    for points in (each.reshape(-1, len(space.features)) for each in stimuli):
        counts = (np.abs(space.to_model(points)) > 0.501).sum(axis=0)
        for name, count, values, (low, high) in zip(space.features, counts, points.T, space.bounds, strict=True):
            if count > min(max(2, MOST_OUTSIDE * len(points)), len(points) / 2):
                raise MindreadError(
                    f"{count / len(points):.0%} of the values of {quoted(name)} lie outside the bounds, {low:g} to "
                    f"{high:g}: they run from {values.min():g} to {values.max():g}. Check the units, widen the bounds, "
                    "or leave those trials out with --where."
                )


def check_estimates(trials: Trials, space: FeatureSpace) -> None:
    """Estimates in other units than their stimuli would be fitted as an enormous bias."""
    assert trials.response is not None
    if not np.isfinite(trials.response).all():
        raise MindreadError("In estimation every response must be a finite number.")
    low, high, middle = trials.stimuli.min(), trials.stimuli.max(), np.median(trials.response)
    if space.log_scale and (lowest := trials.response.min()) <= 0:
        raise MindreadError(f"An estimate is {lowest:g}, which has no log. Leave such rows out with --where.")
    reach = max(2 * (high - low), abs(high), abs(low))
    is_shrunk = len(trials) >= 20 and 0 < np.ptp(trials.response) < (high - low) / 40
    if not space.circular and (is_shrunk or not low - reach <= middle <= high + reach):
        raise MindreadError(
            f"The stimuli run from {low:g} to {high:g}, but the estimates from {trials.response.min():g} to "
            f"{trials.response.max():g}. Give both in the same units."
        )


def check_tasks(tasks: Sequence[Task], space: FeatureSpace, perception: Perception) -> None:
    """Refuse what the model has no likelihood for."""
    for task in tasks:
        if len(space.features) > 1 and (task.kind != CHOICE or perception.percept == "noisy"):
            what = 'percept="noisy"' if task.kind == CHOICE else task.name.capitalize()
            raise MindreadError(f"{what} takes one feature, not {len(space.features)}: {', '.join(space.features)}.")
        if task.kind == COMPARISON and perception.rule == "softmax":
            raise MindreadError('Comparison takes rule "mean" or "median". "softmax" is for estimation.')
        if task.kind == CHOICE and perception.encoding != "even":
            raise MindreadError(f'encoding "{perception.encoding}" is for estimation and comparison, not {task.name}.')


def check_options(tasks: Sequence[Task], perception: Perception) -> None:
    """Refuse an option that would change nothing."""
    if perception.percept == "exact" and all(task.kind != CHOICE for task in tasks):
        raise MindreadError(f"In {tasks[0].name} the percept is always noisy. Leave percept out.")
    if perception.rule != "mean" and all(task.kind == CHOICE for task in tasks):
        raise MindreadError(f'rule "{perception.rule}" is for estimation and comparison, not {tasks[0].name}.')


def check_design(sets: Sequence[Trials], pooling: str, drift: object) -> None:
    if not isinstance(drift, bool | np.bool_):
        raise MindreadError(f"drift is {drift!r}. Give True or False.")
    if pooling == "none" and any(trials.covariates for trials in sets):
        raise MindreadError('Covariates describe how people differ, so they need pooling "partial" or "complete".')
    for trials in sets:
        looks_back = trials.history is not None and any(term.when for term in trials.history.terms)
        if drift and trials.reading.get("counts"):
            raise MindreadError("Counts have no order, so they can show no drift. Give a row for each trial.")
        if (drift or looks_back) and _is_sorted(trials):
            raise MindreadError(
                f"The trials are sorted by {trials.features[0]}, so their order is not the one in which they were run, "
                f"which {'drift' if drift else 'bias_by'} needs. Name the column that numbers them with --trial."
            )


def _is_sorted(trials: Trials) -> bool:
    """Whether the first feature only rises, or only falls, and no column says that it was really shown so."""
    if trials.reading.get("trial"):
        return False
    people = np.zeros(len(trials)) if trials.participant is None else trials.participant
    order = np.lexsort((trials.numbers, pd.factorize(people)[0]))
    steps = np.diff(trials.stimuli[order, 0, 0])[people[order][1:] == people[order][:-1]]
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return bool(rises + falls >= 3 and len(steps) >= 20 and min(rises, falls) == 0)


def check_keys(sets: Sequence[Trials], stimuli: Sequence[np.ndarray]) -> None:
    """Categories are named by their responses, so sets that list f, j and j, f do not thereby swap the keys.

    Another order is harmless when a response goes with the same stimuli in both sets.
    """
    named = [
        (trials, points)
        for trials, points in zip(sets, stimuli, strict=True)
        if trials.task.distributions == trials.responses and trials.response is not None
    ]
    for (first, ours), (second, theirs) in combinations(named, 2):
        names, others = ([key(name) for name in trials.responses] for trials in (first, second))
        if names == others or sorted(names) != sorted(others):
            continue
        order = [others.index(name) for name in names]
        if np.sum(_profile(first, ours) * _profile(second, theirs)[order]) < 0:
            raise MindreadError(
                f"One set lists the responses {listed(first.responses)} and another {listed(second.responses)}, with "
                "opposite meanings, but a category is named by its response. Read counterbalanced keys as one set, "
                'with keys={"order=1": ["f", "j"], "order=2": ["j", "f"]}, or --keys order=1:f,j --keys order=2:j,f.'
            )


def _profile(trials: Trials, stimuli: np.ndarray) -> np.ndarray:
    """How each response covaries with the standardised stimuli and their squares."""
    points = stimuli.reshape(len(trials), -1)
    scores = (points - points.mean(axis=0)) / np.where(points.std(axis=0) > 0, points.std(axis=0), 1)
    chosen = np.eye(len(trials.responses))[trials.response]
    return (chosen - chosen.mean(axis=0)).T @ np.hstack([scores, scores**2 / 2]) / len(trials)
