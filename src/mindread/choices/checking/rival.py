"""The model-free rival: a Gaussian process that is told what the observer is told.

For choices it is a classifier that pools as the observer does. For estimates it is a regression of the errors, for each
person in each condition.
"""

from typing import NamedTuple

import numpy as np

from mindread.choices.model.draws import Draws
from mindread.choices.model.estimates import errors
from mindread.choices.model.labels import Labels, groups_of
from mindread.choices.model.setup import stimuli_in
from mindread.choices.trials import Trials
from mindread.observer.responses.guess import guess_density
from mindread.runtime.parallel import Arrays, parallel_map

_N_FOLDS, _TUNING_ROWS = 10, 300
_FAR_OUT = 6  # median misses, which is 4 SDs


class _Job(NamedTuple):
    inputs: np.ndarray
    """The stimuli, the noise level, and what the observer has for bias and drift, each over a range of about 1."""
    response: np.ndarray
    person: np.ndarray
    condition: np.ndarray
    guess: np.ndarray
    """The density of an estimate, were it a lapse."""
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
    of_units = [
        fit.setup.space.log_jacobian(np.asarray(it.response)[:, None]) if it.task.is_estimation else np.zeros(len(it))
        for it in sets
    ]
    loss -= np.concatenate(of_units)
    return loss if held_out is None else loss[fit.n_trials :]


def _rows(fit: Draws, trials: Trials, people: Labels | None) -> tuple[np.ndarray, ...]:
    """Each trial's task, inputs, response, person, condition and guess."""
    setup, levels, n = fit.setup, fit.setup.noise_levels, len(trials)
    points, is_circular = setup.space.to_model(stimuli_in(setup.space.features, trials)), setup.space.is_circular
    angles = 2 * np.pi * points[:, :, is_circular]
    stimuli = np.concatenate([points[:, :, ~is_circular], np.cos(angles) / 4, np.sin(angles) / 4], axis=2)
    most = max(task.n_stimuli for task in setup.tasks)
    n_levels = most if any(np.ndim(it.noise_level) == 2 for it in fit.trials) else 1  # type: ignore[arg-type]
    inputs = np.zeros((n, most * stimuli.shape[2] + n_levels))
    inputs[:, : stimuli[0].size] = stimuli.reshape(n, -1)
    if len(levels) > 1:
        own = setup.levels_of(trials)[:, :n_levels]
        inputs[:, -own.shape[1] :] = own / (len(levels) - 1)
    inputs = np.hstack([inputs, _beside(fit, trials)])
    person = people.positions(trials.participant, n, "participant") if people else np.zeros(n, int)
    condition = np.zeros(n, int)
    if len(fit.conditions) > 1:
        condition = fit.roster.factors.positions(trials)
    guess = np.zeros(n)
    if trials.task.is_estimation:
        guess = guess_density(setup.space.to_model(np.asarray(trials.response)[:, None])[:, 0], bool(is_circular.any()))
        response = errors(setup.space, trials.stimuli[:, 0, 0], np.asarray(trials.response))
    else:
        response = np.array(setup.response_order(trials.task))[trials.response]
    return np.full(n, setup.task_number(trials.task)), inputs, response, person, condition, guess


def _beside(fit: Draws, trials: Trials) -> np.ndarray:
    """The columns of `bias_by` at their typical memory or reach, and with drift the trial's number."""
    setup, timeline = fit.setup, fit.roster.timeline
    columns = [np.zeros((len(trials), bias.in_layout.n_columns)) for bias in setup.biases]
    own = [at for at, bias in enumerate(setup.biases) if bias.number == setup.task_number(trials.task)]
    for at, coded in zip(own, setup.bias_columns(trials), strict=False):
        columns[at] = coded[:, :, 0] / setup.biases[at].prior_sd / 4
    if timeline is not None:
        columns.append(trials.numbers[:, None] / timeline.edges[-1])
    return np.hstack([np.zeros((len(trials), 0)), *columns])


def _gp(limit: int, work: tuple[_Job, int], rng: np.random.Generator) -> Arrays:
    """The loss of each row, from a process that learns from at most `limit` fitted rows a person and condition."""
    from mindread.decoding.estimators import GPClassifier
    from mindread.gp.link import class_signs, probabilities
    from mindread.gp.multilevel import Rows, left_out_latents

    (inputs, response, person, condition, guess, is_fitted), n_responses = work
    units, is_taught = groups_of(person * (condition.max() + 1) + condition), np.zeros(len(response), bool)
    for _, rows in units:
        is_taught[rng.permutation(rows[is_fitted[rows]])[:limit]] = True
    if n_responses == 1:
        loss = np.empty(len(response))
        for _, rows in units:
            known = (
                rows[is_taught[rows]]
                if is_taught[rows].sum() > 2
                else rng.permutation(np.flatnonzero(is_taught))[:limit]
            )
            loss[rows] = _regression_loss(inputs, response, guess, rows, rng.permutation(known))
        return {"loss": loss}
    response = response.astype(int)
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


def _regression_loss(
    inputs: np.ndarray, response: np.ndarray, guess: np.ndarray, rows: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Of `rows`, in ten folds of the `known` ones. The three hyperparameters are tuned once, on some of those.

    The process is allowed lapses, as the observer is: it does not learn from responses that a first fit finds far out,
    and it expects that share of guesses.
    """
    from mindread.decoding.estimators import GPRegressor

    def tuned(some: np.ndarray) -> GPRegressor:
        return GPRegressor("rbf").fit(inputs[some[:_TUNING_ROWS]], response[some[:_TUNING_ROWS]])

    if len(known) < 3 or not np.ptp(response[known[:_TUNING_ROWS]]):
        return -np.log(guess[rows])
    misses = np.abs(response[known] - tuned(known).predict(inputs[known]))
    usual = known[misses <= _FAR_OUT * np.median(misses)]
    best, lapses = tuned(usual), (len(known) - len(usual) + 1) / (len(known) + 2)
    model = GPRegressor("rbf", float(best.signal_variance_), best.noise_variance_, float(best.length_scale_))
    density = np.empty(len(response))
    for part in filter(len, (*np.array_split(known, _N_FOLDS), np.setdiff1d(rows, known))):
        others = np.setdiff1d(usual, part)
        mean, sd = model.fit(inputs[others], response[others]).predict(inputs[part], return_std=True)
        density[part] = np.exp(-(((response[part] - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
    return -np.log((1 - lapses) * density[rows] + lapses * guess[rows])
