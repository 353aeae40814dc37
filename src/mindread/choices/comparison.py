"""How well the observer predicts beside two rivals, and how far apart two fits are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from mindread.choices.fitting import fit as fit_observer
from mindread.choices.fitting import fit_quietly
from mindread.choices.labels import groups_of
from mindread.choices.result import Fit
from mindread.choices.setup import stimuli_in
from mindread.choices.trials import Trials
from mindread.observer.tasks import UNIFORM
from mindread.observer.truncation import spread_points
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import Arrays, parallel_map

GP_TRIALS = 1000


def compare(
    fit: Fit | Trials | Sequence[Trials],
    held_out: Trials | None = None,
    *,
    gp_trials: int = GP_TRIALS,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Held-out log loss, in nats a trial, of the observer, the observer with flat distributions, and an rbf GP.

    Each trial is left out in turn (by importance sampling, and from EP's cavities), unless there are `held_out` trials
    to predict. The GP is trained for each person, task and condition, on at most `gp_trials` random trials. `excess` is
    a model's loss less the observer's, and standard errors are over trials. Given trials, this fits them first.
    """
    fit = fit if isinstance(fit, Fit) else fit_observer(fit, n_jobs=n_jobs)
    n_jobs = fit.n_jobs if n_jobs is None else n_jobs
    if held_out is not None and (held_out.response is None or fit.setup.task_number(held_out.task) is None):
        raise MindreadError("held_out needs responses, in a task that was fitted, since the GP knows no other.")
    losses = {
        "observer": _observer_loss(fit, held_out),
        "flat observer": _observer_loss(_flat(fit, n_jobs), held_out),
        "rbf GP": _gp_loss(fit, held_out, gp_trials, n_jobs),
    }
    table = pd.DataFrame(losses)
    excess = table.sub(table["observer"], axis=0)
    columns = {"log_loss": table.mean(), "standard_error": table.sem(), "excess": excess.mean()}
    return pd.DataFrame(columns | {"excess_standard_error": excess.sem()}).rename_axis("model")


def left_out_loss(fit: Fit) -> np.ndarray:
    """−log P(response | the other trials) for each fitted trial."""
    losses = []
    for trials in fit.trials:
        losses.append(np.empty(len(trials)))
        for rows, loss in fit.predictive_draws(
            trials, lambda draws, rows, t=trials: _reweighted(t.log_probability(draws, rows))
        ):
            losses[-1][rows] = loss
    return np.concatenate(losses)


def _reweighted(log_likelihood: np.ndarray) -> np.ndarray:
    """The loss when S draws are weighted by 1/likelihood, with weights capped at √S times their mean (Ionides 2008)."""
    likelihood = np.exp(log_likelihood)
    weights = np.minimum(1 / likelihood, np.sqrt(len(likelihood)) * (1 / likelihood).mean(axis=0))
    return np.log(weights.sum(axis=0) / (weights * likelihood).sum(axis=0))


def _observer_loss(fit: Fit, held_out: Trials | None) -> np.ndarray:
    return left_out_loss(fit) if held_out is None else -held_out.log_probability(fit.predict(held_out))


def _flat(fit: Fit, n_jobs: int | None) -> Fit:
    flat = replace(fit.priors, known={name: UNIFORM for task in fit.setup.tasks for name in task.distributions})
    settings: dict[str, Any] = fit.settings | {"min_ess": 100, "max_steps": 50_000}  # ample for a mean over trials
    return fit_quietly(fit.trials, fit.bounds, flat, fit.setup.space.log_scale, n_jobs=n_jobs, **settings)


def _gp_loss(fit: Fit, held_out: Trials | None, limit: int, n_jobs: int | None) -> np.ndarray:
    sets = fit.trials if held_out is None else [*fit.trials, held_out]
    X, y, unit = map(np.concatenate, zip(*(_gp_rows(fit, trials) for trials in sets), strict=True))
    groups, n_responses = groups_of(unit), np.repeat(fit.setup.layout.responses, fit.roster.counts.size)
    jobs = {at: (X[rows], y[rows], int((rows < fit.n_trials).sum()), n_responses[at]) for at, rows in groups}
    results = parallel_map(_gp, limit, jobs, seed=fit.settings["seed"], n_jobs=n_jobs, label="Gaussian processes")
    loss = np.empty(len(y))
    for (_, rows), result in zip(groups, results, strict=True):
        loss[rows] = result["loss"]
    return loss if held_out is None else loss[fit.n_trials :]


def _gp_rows(fit: Fit, trials: Trials) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each trial's inputs (stimuli and noise level, each over a range of 1), response, and which GP it is for."""
    setup, roster, levels = fit.setup, fit.roster, fit.setup.noise_levels
    stimuli = setup.space.to_model(stimuli_in(setup.space.features, trials)).reshape(len(trials), -1)
    X = np.zeros((len(trials), max(task.n_stimuli for task in setup.tasks) * len(setup.space.features) + 1))
    X[:, : stimuli.shape[1]] = stimuli
    if len(levels) > 1:
        X[:, -1] = levels.positions(trials.noise_level, len(trials), "noise level") / (len(levels) - 1)
    unit = np.full(len(trials), (setup.task_number(trials.task) or 0) * roster.counts.size)
    if roster.counts.size > 1:
        unit += np.ravel_multi_index(roster.locate(trials), roster.counts.shape)
    return X, np.array(setup.response_order(trials.task))[trials.response], unit


def _gp(limit: int, job: tuple[np.ndarray, np.ndarray, int, int], rng: np.random.Generator) -> Arrays:
    """The loss of each row, from a GP trained on some of the first `n_fitted`."""
    from mindread.decoding.estimators import GPClassifier

    X, y, n_fitted, n_responses = job
    train = np.sort(rng.permutation(n_fitted)[:limit])
    counts = np.tile(np.bincount(y[train], minlength=n_responses) + 0.5, (len(y), 1))
    counts[train, y[train]] -= 1
    probabilities = counts / counts.sum(axis=1, keepdims=True)  # all there is to go on for a response never given
    if len(seen := np.unique(y[train])) > 1:
        model = GPClassifier("rbf").fit(X[train], y[train])
        shares = model.predict_proba(X)
        shares[train] = model.predict_proba_left_out()
        probabilities[:, seen] = shares * probabilities[:, seen].sum(axis=1, keepdims=True)
    return {"loss": -np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-12))}


class Divergence(NamedTuple):
    """Jensen-Shannon divergence in bits: 0 for one distribution, and 1 for two that do not overlap."""

    median: float
    lower: float
    upper: float
    """With `lower`, the 90% interval."""
    if_same: float
    """The median between two draws from one fit, which is what uncertainty alone gives."""


def divergence(first: Fit, second: Fit, of: Any = None, *, participant: Any = None) -> Divergence:
    """How far apart two fits' distributions are, where their bounds overlap."""
    space = first.setup.space
    if len(second.setup.space.features) != len(space.features):
        raise MindreadError(
            "The two fits have different numbers of features, so their distributions cannot be compared."
        )
    bounds = np.column_stack(
        [np.maximum(first.bounds, second.bounds)[:, 0], np.minimum(first.bounds, second.bounds)[:, 1]]
    )
    if (bounds[:, 0] >= bounds[:, 1]).any():
        raise MindreadError("The two fits' bounds do not overlap. Fit both with the same bounds.")
    common, n = replace(space, bounds=bounds), len(space.features)
    points = common.to_user(spread_points(256 if n == 1 else 4096, n) - 0.5)
    volumes = np.exp(-common.log_jacobian(points))

    def masses(fit: Fit) -> np.ndarray:
        mixture = fit.setup.mixture(of)
        mass = fit.average(lambda x: fit.setup.density(x, points, mixture), participant, None, 400) * volumes + 1e-300
        return mass / mass.sum(axis=1, keepdims=True)

    def bits(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        q = np.roll(q, len(q) // 2, axis=0)  # pair each draw with one from another chain
        return (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum(axis=1) / (2 * np.log(2))

    p, q = masses(first), masses(second)
    if_same = (np.median(bits(p, p)) + np.median(bits(q, q))) / 2
    median, lower, upper = np.quantile(bits(p, q), [0.5, 0.05, 0.95]).tolist()
    return Divergence(median, lower, upper, float(if_same))
