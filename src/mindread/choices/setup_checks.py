"""What would make a new fit wrong: bounds that miss the stimuli, extreme units, and keys that mean two things."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mindread.choices.trials import Trials
from mindread.files.cells import key, listed, quoted
from mindread.observer.space import Space
from mindread.runtime.errors import MindreadError

MOST_OUTSIDE = 0.1
_RANGES = (1e-15, 1e15)  # covariances are stored in single precision, in the user's units
_LEAST_RELATIVE_RANGE = 1e-8  # the default priors are written with ten digits


def check_units(space: Space) -> None:
    for name, (low, high), span, middle in zip(space.features, space.bounds, space.range, space.middle, strict=True):
        if not _RANGES[0] <= span <= _RANGES[1] or max(abs(low), abs(high)) > 1e100:
            remedy = "Change its units, so that its values are nearer 1."
        elif span < _LEAST_RELATIVE_RANGE * abs(middle):
            remedy = f"Subtract {low:.15g} from it."
        else:
            continue
        raise MindreadError(f"{quoted(name)} runs from {low:.15g} to {high:.15g}, beyond a fit's precision. {remedy}")


def check_bounds(space: Space, stimuli: Sequence[np.ndarray]) -> None:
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
