"""A fit's densities on grids: what tables and figures show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mindread.choices.measures.boundaries import sorting_task
from mindread.choices.model.estimates import bias_and_spread
from mindread.choices.model.setup import Setup, stimuli_in
from mindread.choices.result import Fit
from mindread.choices.trials import Trials
from mindread.observer.parameters import ENCODING_WEIGHTS
from mindread.observer.percepts.encoding import waves
from mindread.observer.tasks import ESTIMATION, resolve_task
from mindread.observer.truncation import spread_points
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator, thread_map

N_DRAWS = 500
_GRID_SIDES = {1: 101, 2: 25, 3: 10}


def grid(setup: Setup) -> np.ndarray:
    """Points (point, feature) over the bounds: a regular grid up to 3 features, and 1,000 spread points beyond."""
    n = len(setup.space.features)
    if n not in _GRID_SIDES:
        return setup.space.to_user(spread_points(1000, n) - 0.5)
    axes = np.meshgrid(*[np.linspace(-0.5, 0.5, _GRID_SIDES[n])] * n, indexing="ij")
    return setup.space.to_user(np.stack(axes, axis=-1).reshape(-1, n))


def prior_draws(setup: Setup, n: int = N_DRAWS) -> np.ndarray:
    return setup.draw_from_prior(generator(0, "prior"), n)


def n_averaged(fit: Fit, participant: Any, most: int) -> int:
    """How many draws a figure takes: fewer of each person, if it shows the average of many who were fitted apart."""
    n_people = len(fit.participants) if fit.is_apart and participant is None else 1
    return int(np.clip(10 * most // n_people, 100, most))


def tested(fit: Fit, participant: Any = None) -> np.ndarray:
    """Every stimulus (stimulus, feature) that was shown to this person, or to anyone."""
    features, person = fit.setup.space.features, fit.locate(participant, None)[0]
    sets = [trials if person is None else trials[fit.roster.locate(trials)[0] == person] for trials in fit.trials]
    return np.concatenate([stimuli_in(features, trials).reshape(-1, len(features)) for trials in sets])


def sorted_trials(fit: Fit, participant: Any, condition: Any, level: str | None) -> tuple[np.ndarray, ...]:
    """Of the sorting task's trials: the stimuli, the responses, and the first response's left-out probability."""
    setup, (person, met), parts = fit.setup, fit.locate(participant, condition), []
    for trials, left_out in zip(fit.trials, fit.left_out_predictions, strict=True):
        if setup.task_number(trials.task) == sorting_task(setup):
            (people, conditions), order = fit.roster.locate(trials), setup.response_order(trials.task)
            levels = setup.levels_of(trials)[:, 0]
            is_kept = np.isin(conditions, met)
            for column, wanted in ((people, person), (levels, setup.noise_levels.find(level))):
                if wanted is not None:
                    is_kept &= column == wanted
            stimuli, responses = stimuli_in(setup.space.features, trials)[:, 0], np.array(order)[trials.response]
            parts.append((stimuli[is_kept], responses[is_kept], left_out.probabilities[is_kept, order.index(0)]))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def marginal(mixtures: tuple[np.ndarray, ...], axes: Sequence[int], along: np.ndarray) -> np.ndarray:
    """(observer, position, ...) the density of one feature or two inside the bounds, in the model's units.

    `mixtures` holds the observers' weights, means and covariances.
    Each component's marginal is weighted by the chance that the other features, given these, are inside their bounds.
    That is exact for one other feature, and takes several to be independent.
    """
    weights, means, covariances = mixtures
    kept, others = list(axes), [at for at in range(means.shape[2]) if at not in axes]
    points = np.stack(np.meshgrid(*[along] * len(kept), indexing="ij")).reshape(len(kept), -1).astype(np.float32)
    density = np.zeros((len(means), points.shape[1]), np.float32)
    for k in range(weights.shape[1]):
        draws = np.flatnonzero(weights[:, k] >= 1e-3 * weights.max(axis=1))
        mean, covariance = means[draws, k], covariances[draws, k]
        root = np.linalg.cholesky(covariance[:, kept + others][:, :, kept + others])
        own, rest = root[:, : len(kept), : len(kept)], root[:, len(kept) :]
        standard = np.linalg.inv(own).astype(np.float32) @ (points - mean[:, kept, None].astype(np.float32))
        height = weights[draws, k] / np.diagonal(own, axis1=1, axis2=2).prod(axis=1)
        part = height[:, None].astype(np.float32) * np.exp(np.maximum(-0.5 * np.square(standard).sum(axis=1), -60))
        for at, other in enumerate(others):
            centre = mean[:, other, None].astype(np.float32) + np.einsum(
                "dk,dkp->dp", rest[:, at, : len(kept)].astype(np.float32), standard
            )
            sd = np.linalg.norm(rest[:, at, len(kept) :], axis=1, keepdims=True).astype(np.float32)
            part *= ndtr((0.5 - np.abs(centre)) / sd) - ndtr((-0.5 - np.abs(centre)) / sd)
        density[draws] += part
    density = density.reshape(len(means), *[len(along)] * len(kept)).astype(float) + 1e-300
    mass = density
    for _ in kept:
        mass = np.trapezoid(mass, along, axis=-1)
    return density / mass.reshape(-1, *[1] * len(kept))


def density_table(fit: Fit) -> pd.DataFrame:
    """Each density on a grid, with its 90% interval, the prior's, and how many stimuli were nearest to each point.

    Rows with no participant are the population's. An interval that is known to be too narrow is left out.
    """
    from scipy.spatial import KDTree

    setup, roster, points = fit.setup, fit.roster, grid(fit.setup)
    tree, prior = KDTree(setup.space.to_model(points)), prior_draws(setup)
    counts = np.zeros((*roster.counts.shape, len(points)), np.int32)
    for trials in fit.trials:
        nearest = tree.query(setup.space.to_model(stimuli_in(setup.space.features, trials)))[1]
        np.add.at(counts, (*(at[:, None] for at in roster.locate(trials)), nearest), 1)
    who: list[tuple[Any, int]] = []
    if len(roster.participants) > 1:
        who += [(None, at) for at in range(len(roster.conditions))]
    who += zip(*np.nonzero(roster.counts), strict=True)

    def summarise(values: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
        ordered = np.sort(values, axis=0)
        ends = {"lower": ordered[round(0.05 * (len(values) - 1))], "upper": ordered[round(0.95 * (len(values) - 1))]}
        return {prefix + name: column for name, column in ({"density": values.mean(axis=0)} | ends).items()}

    priors = [summarise(setup.density(prior, points, at), "prior_") for at in range(len(setup.distributions))]

    has_bands = fit.quantities.has_honest_bands

    def rows(job: tuple[Any, int, int]) -> dict[str, Any]:
        person, condition, mixture = job
        names = None if person is None else roster.participants[person], roster.conditions[condition]
        values = fit.average(lambda x: setup.density(x, points, mixture), *names, N_DRAWS)
        n_stimuli = counts[:, condition].sum(axis=0) if person is None else counts[person, condition]
        labels = {"participant": names[0] or ""} if fit.participants else {}
        labels |= {"condition": names[1]} if fit.conditions else {}
        columns = summarise(values) | priors[mixture] | {"n_stimuli": n_stimuli}
        if not has_bands:
            columns["lower"] = columns["upper"] = np.full(len(points), np.nan, np.float32)
        labels |= {"distribution": setup.distributions[mixture]}
        features = [f"{name}_feature" if name in columns | labels else name for name in setup.space.features]
        return (
            {name: np.full(len(points), label, object) for name, label in labels.items()}
            | dict(zip(features, points.T, strict=True))
            | columns
        )

    parts = thread_map(rows, [(*each, mixture) for each in who for mixture in range(len(priors))], fit.n_jobs)
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())})


def left_out_of(fit: Fit, kind: str, participant: Any, condition: Any) -> tuple[np.ndarray, ...]:
    """Of this kind of task: the stimuli (trial, stimulus), responses, noise levels and left-out predictions."""
    (person, met), parts = fit.locate(participant, condition), []
    for trials, left_out in zip(fit.trials, fit.left_out_predictions, strict=True):
        if trials.task.kind == kind:
            people, conditions = fit.roster.locate(trials)
            is_kept = ((people == person) | (person is None)) & np.isin(conditions, met)
            columns = (
                trials.stimuli[:, :, 0],
                np.asarray(trials.response),
                fit.setup.levels_of(trials),
                left_out.probabilities,
            )
            parts.append([column[is_kept] for column in columns])
    if not parts:
        raise MindreadError(f"This fit has no {kind} trials.")
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def estimate_curves(fit: Fit, points: np.ndarray, participant: Any, condition: Any, level: str) -> np.ndarray:
    """(2, draw, point) the bias and the spread of attentive estimates of these stimuli, in the model's units."""
    setup, levels = fit.setup, np.full(len(points), level, object)
    trials = Trials(resolve_task(ESTIMATION), points[:, None, None], None, (), setup.space.features, noise_level=levels)
    draws = fit.average(
        lambda x: np.hstack(bias_and_spread(setup.probabilities(x, trials))), participant, condition, 400
    )
    return np.array(np.split(draws, 2, axis=1))


def encoding_gain(setup: Setup, x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(observer, step) F′ of a free encoding, at even steps over the bounds. Its mean is 1."""
    gain = np.exp(setup.layout.read(x, ENCODING_WEIGHTS, None) @ waves(steps, bool(setup.space.circular)))
    return gain / np.trapezoid(gain, steps)[:, None]
