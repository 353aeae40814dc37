"""The model-free rival: a Gaussian-process classifier that is told what the observer is told, and pools as it does."""

from typing import NamedTuple

import numpy as np

from mindread.choices.draws import Draws
from mindread.choices.labels import Labels, groups_of
from mindread.choices.setup import stimuli_in
from mindread.choices.trials import Trials
from mindread.runtime.parallel import Arrays, parallel_map


class _Job(NamedTuple):
    inputs: np.ndarray
    """The stimuli and the noise level, each over a range of 1."""
    response: np.ndarray
    person: np.ndarray
    condition: np.ndarray
    is_fitted: np.ndarray


def gp_loss(fit: Draws, held_out: Trials | None, limit: int, n_jobs: int | None) -> np.ndarray:
    """The loss of each fitted trial when it is left out, or of each that is held out.

    Each task has its own process. So has each person, unless the fit pools them.
    """
    sets = fit.trials if held_out is None else [*fit.trials, held_out]
    people = Labels.among(trials.participant for trials in sets) if len(fit.participants) > 1 else None
    task, *columns = map(np.concatenate, zip(*(_rows(fit, trials, people) for trials in sets), strict=True))
    everything = _Job(*columns, np.arange(len(task)) < fit.n_trials)  # type: ignore[call-arg]
    n_groups = len(people) if people and fit.is_apart else 1
    groups = groups_of(task * n_groups + everything.person % n_groups)
    jobs = {
        at: (_Job(*(column[rows] for column in everything)), fit.setup.layout.responses[at // n_groups])
        for at, rows in groups
    }
    results = parallel_map(_gp, limit, jobs, seed=fit.settings["seed"], n_jobs=n_jobs, label="Gaussian processes")
    loss = np.empty(len(task))
    for (_, rows), result in zip(groups, results, strict=True):
        loss[rows] = result["loss"]
    return loss if held_out is None else loss[fit.n_trials :]


def _rows(fit: Draws, trials: Trials, people: Labels | None) -> tuple[np.ndarray, ...]:
    """Each trial's task, inputs, response, person and condition."""
    setup, levels, n = fit.setup, fit.setup.noise_levels, len(trials)
    stimuli = setup.space.to_model(stimuli_in(setup.space.features, trials)).reshape(n, -1)
    inputs = np.zeros((n, max(task.n_stimuli for task in setup.tasks) * len(setup.space.features) + 1))
    inputs[:, : stimuli.shape[1]] = stimuli
    if len(levels) > 1:
        inputs[:, -1] = levels.positions(trials.noise_level, n, "noise level") / (len(levels) - 1)
    person = people.positions(trials.participant, n, "participant") if people else np.zeros(n, int)
    condition = np.zeros(n, int)
    if len(fit.conditions) > 1:
        condition = fit.roster.conditions.positions(trials.condition, n, "condition")
    response = np.array(setup.response_order(trials.task))[trials.response]
    return np.full(n, setup.task_number(trials.task)), inputs, response, person, condition


def _gp(limit: int, work: tuple[_Job, int], rng: np.random.Generator) -> Arrays:
    """The loss of each row, from a process that learns from at most `limit` fitted rows a person and condition."""
    from mindread.decoding.estimators import GPClassifier
    from mindread.gp.link import class_signs, probabilities
    from mindread.gp.multilevel import Rows, left_out_latents

    (inputs, response, person, condition, is_fitted), n_responses = work
    units, is_taught = groups_of(person * (condition.max() + 1) + condition), np.zeros(len(response), bool)
    for _, rows in units:
        is_taught[rng.permutation(rows[is_fitted[rows]])[:limit]] = True
    counts = np.tile(np.bincount(response[is_taught], minlength=n_responses) + 0.5, (len(response), 1))
    counts[is_taught, response[is_taught]] -= 1
    predicted = counts / counts.sum(axis=1, keepdims=True)  # all there is to go on for a response never given
    if len(seen := np.unique(response[is_taught])) > 1:
        if len(units) == 1:
            model = GPClassifier("rbf").fit(inputs[is_taught], response[is_taught])
            shares = model.predict_proba(inputs)
            shares[is_taught] = model.predict_proba_left_out()
        else:
            outputs = class_signs(np.searchsorted(seen, response), len(seen))
            latents = [left_out_latents(Rows(inputs, signs * is_taught, person, condition), rng) for signs in outputs]
            shares = probabilities(*np.stack(latents, axis=-1))
        predicted[:, seen] = shares * predicted[:, seen].sum(axis=1, keepdims=True)
    return {"loss": -np.log(np.maximum(predicted[np.arange(len(response)), response], 1e-12))}
