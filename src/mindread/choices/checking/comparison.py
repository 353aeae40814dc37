"""How well a fit predicts, beside two rivals or beside other fits of the same trials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mindread.choices.checking.rival import gp_loss
from mindread.choices.fitting import fit as fit_observer
from mindread.choices.fitting import fit_quietly
from mindread.choices.result import Fit
from mindread.choices.trials import Trials
from mindread.files.cells import key
from mindread.observer.tasks import UNIFORM
from mindread.runtime.errors import MindreadError, check_count

GP_TRIALS = 1000


def compare_with_rivals(
    fit: Fit | Trials | Sequence[Trials],
    held_out: Trials | None = None,
    gp_trials: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The losses of the observer, the observer with flat distributions, and an rbf GP. Trials are fitted first."""
    gp_trials = check_count("gp_trials", GP_TRIALS if gp_trials is None else gp_trials)
    fit = fit if isinstance(fit, Fit) else fit_observer(fit, n_jobs=n_jobs)
    n_jobs = fit.n_jobs if n_jobs is None else n_jobs
    _check_held_out(held_out)
    if held_out is not None and fit.setup.task_number(held_out.task) is None:
        raise MindreadError("held_out must be in a task that was fitted, since the GP knows no other.")
    losses = {
        "observer": _loss(fit, held_out),
        "flat observer": _loss(_flat(fit, n_jobs), held_out),
        "rbf GP": gp_loss(fit, held_out, gp_trials, n_jobs),
    }
    return _table(pd.DataFrame(losses))


def compare_fits(fits: Mapping[str, Any], held_out: Trials | None = None) -> pd.DataFrame:
    """The losses of several fits of the same trials, the best first."""
    if len(fits) < 2:
        raise MindreadError('Give two or more fits to compare, such as {"plain": fit, "with noise": other}.')
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise MindreadError(f'"{name}" is a {type(fit).__name__}. Give results of mindread.fit, all of one kind.')
    _check_held_out(held_out)
    (first_name, first), *others = fits.items()
    for name, fit in others if held_out is None else ():
        if difference := _difference(first.trials, fit.trials):
            raise MindreadError(
                f'"{first_name}" and "{name}" were not fitted to the same trials: {difference}. '
                "Fit the same rows in the same order, or give held_out trials for both to predict."
            )
    losses = pd.DataFrame({name: _loss(fit, held_out) for name, fit in fits.items()})
    return _table(losses.iloc[:, np.argsort(losses.mean().to_numpy(), kind="stable")])


def left_out_loss(fit: Fit) -> np.ndarray:
    """−log P(response | the other trials) for each fitted trial."""
    sets = zip(fit.trials, fit.left_out_predictions, strict=True)
    return np.concatenate([-trials.log_probability(predicted.probabilities) for trials, predicted in sets])


def _table(losses: pd.DataFrame) -> pd.DataFrame:
    """From (trial, model). Each excess is over the first model."""
    excess = losses.sub(losses.iloc[:, 0], axis=0)
    columns = {"log_loss": losses.mean(), "standard_error": losses.sem(), "excess": excess.mean()}
    return pd.DataFrame(columns | {"excess_standard_error": excess.sem()}).rename_axis("model")


def _check_held_out(held_out: Any) -> None:
    if held_out is not None and (not isinstance(held_out, Trials) or held_out.response is None):
        raise MindreadError(
            'held_out must be trials with responses. To compare fits, name them: compare({"a": fit, "b": other}).'
        )


def _loss(fit: Fit, held_out: Trials | None) -> np.ndarray:
    return left_out_loss(fit) if held_out is None else fit.log_loss(held_out)


def _flat(fit: Fit, n_jobs: int | None) -> Fit:
    flat = replace(fit.priors, known={name: UNIFORM for task in fit.setup.tasks for name in task.distributions})
    settings: dict[str, Any] = fit.settings | {"min_ess": 100, "max_steps": 50_000}  # ample for a mean over trials
    return fit_quietly(fit.trials, fit.bounds, flat, fit.setup.space.log_scale, n_jobs=n_jobs, **settings)


def _difference(first: list[Trials], second: list[Trials]) -> str | None:
    """How two studies' trials differ. Their tasks, their labels and their choice of features may."""
    sizes = [" + ".join(f"{len(trials):,}" for trials in sets) for sets in (first, second)]
    if sizes[0] != sizes[1]:
        return f"one has {sizes[0]} and the other {sizes[1]}"
    for one, other in zip(first, second, strict=True):
        (responses, stimuli), (other_responses, other_stimuli) = _as_given(one), _as_given(other)
        if not (np.array_equal(responses, other_responses) or np.all(one.response == other.response)):
            return "their responses differ"
        for name in stimuli.keys() & other_stimuli.keys():
            if stimuli[name].shape == other_stimuli[name].shape and not np.allclose(stimuli[name], other_stimuli[name]):
                return f'their values of "{name}" differ'
    return None


def _as_given(trials: Trials) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The responses by name, and each feature's values in a trial, whichever side they were on."""
    responses = np.asarray(trials.response)
    if not trials.task.is_estimation:
        responses = np.array([key(name) for name in trials.responses])[responses]
    if "winner" in trials.reading:  # whose sides were drawn by a coin
        responses = np.full(len(trials), "winner")
    return responses, dict(zip(trials.features, np.moveaxis(np.sort(trials.stimuli, axis=1), 2, 0), strict=True))
