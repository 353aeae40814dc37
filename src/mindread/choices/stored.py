"""A fit as a DataTree with JSON settings, and back. `docs/choices-reference.md` gives the format."""

from typing import Any

import numpy as np
import xarray as xr

from mindread.choices.history import History, Term
from mindread.choices.model.draws import Draws
from mindread.choices.model.setup import Setup
from mindread.choices.trials import PER_TRIAL, Trials
from mindread.observer.priors import Priors
from mindread.observer.tasks import CHOICE, Task

_RESULTS = ("posterior", "population", "new_participant", "diagnostics", "sample_stats")
_LOG_LIKELIHOOD_VALUES = 10_000_000  # beyond this its draws are thinned, to no fewer than 100


def to_tree(fit: Draws) -> xr.DataTree:
    groups = dict(fit.groups)
    for number, trials in enumerate(fit.trials, 1):
        columns = {name: getattr(trials, name) for name in PER_TRIAL if getattr(trials, name) is not None}
        axes = ("trial", "stimulus", "feature")
        groups[f"trials_{number}"] = xr.Dataset({name: (axes[: it.ndim], it) for name, it in columns.items()})
        if format_of(fit) > 2:
            groups[f"design_{number}"] = _design(trials)
    responses = np.concatenate([trials.response for trials in fit.trials])
    groups["observed_data"] = xr.Dataset({"response": ("trial", responses)})
    groups["log_likelihood"] = _log_likelihood(fit.whole)
    return xr.DataTree.from_dict(groups)


def format_of(fit: Draws) -> int:
    """The oldest that holds this fit. A reader of format 2 would take no notice of its design."""
    roster = fit.roster
    return 3 if len(roster.factors.names) > 1 or roster.covariates or roster.timeline or fit.setup.biases else 2


def _design(trials: Trials) -> xr.Dataset:
    """Users' names for these columns are in the settings, since not every name can be a variable's."""
    columns = {"number": ("trial", trials.numbers)}
    for kind, each in (("factor", trials.factors), ("covariate", trials.covariates)):
        columns |= {f"{kind}_{at}": ("trial", column) for at, column in enumerate(each.values(), 1)}
    if trials.history is not None and trials.place is not None:
        columns |= {"place": ("trial", trials.place), "is_first": ("shown", trials.history.is_first)}
        columns |= {f"bias_{at}": ("shown", column) for at, column in enumerate(trials.history.values, 1)}
    return xr.Dataset(columns)


def _design_names(trials: Trials) -> dict[str, list]:
    terms = list(trials.history.terms) if trials.history else []
    return {"factors": list(trials.factors), "covariates": list(trials.covariates), "bias_by": terms}


def _from_design(columns: dict[str, Any], about: dict[str, Any]) -> dict[str, Any]:
    found = {"number": columns["number"], "place": columns.get("place")}
    for kind in ("factor", "covariate"):
        found[kind + "s"] = {name: columns[f"{kind}_{at}"] for at, name in enumerate(about[kind + "s"], 1)}
    if terms := tuple(Term(*each) for each in about["bias_by"]):
        values = tuple(columns[f"bias_{at + 1}"] for at in range(len(terms)))
        found["history"] = History(terms, values, columns["is_first"].astype(bool))
    return found


def _columns(group: xr.DataTree) -> dict[str, Any]:
    columns = {str(name): column.values for name, column in group.data_vars.items()}
    return {name: it.astype(object) if it.dtype.kind == "U" else it for name, it in columns.items()}


def settings_of(fit: Draws) -> dict[str, Any]:
    space = fit.setup.space
    return fit.settings | {
        "features": space.features,
        "bounds": space.bounds.tolist(),
        "log_scale": space.log_scale,
        "priors": fit.setup.priors.settings(),
        "trials": [
            {"task": trials.task.name, "hypotheses": trials.task.hypotheses, "kind": trials.task.kind}
            | {name: getattr(trials, name) for name in ("responses", "features", "left_out", "reading")}
            | _design_names(trials)
            for trials in fit.trials
        ],
    }


def from_tree(tree: xr.DataTree, settings: dict[str, Any]) -> tuple[Setup, list[Trials], dict[str, xr.Dataset], dict]:
    sets = []
    for number, about in enumerate(settings["trials"], 1):
        columns = _columns(tree.children[f"trials_{number}"])
        if f"design_{number}" in tree.children:
            columns |= _from_design(_columns(tree.children[f"design_{number}"]), about)
        names: dict[str, Any] = {name: tuple(about[name]) for name in ("responses", "features")}
        task = Task(about["task"], about["hypotheses"], about.get("kind", CHOICE))
        sets.append(Trials(task, **columns, **names, left_out=about["left_out"], reading=about["reading"]))
    options = {name: settings[name] for name in ("circular", "percept", "rule", "encoding") if name in settings}
    setup = Setup.of(
        sets, settings["bounds"], settings["log_scale"], Priors.of(settings["priors"]), checked=False, **options
    )
    groups = {name: tree[name].to_dataset() for name in _RESULTS if name in tree.children}
    kept = {name: settings[name] for name in ("pooling", "seed", "min_ess", "max_steps")} | setup.options
    return setup, sets, groups, kept | ({"drift": True} if settings.get("drift") else {})


def _log_likelihood(fit: Draws) -> xr.Dataset:
    """Of each trial, however many were pooled with it, so that leave-one-out leaves out one trial."""
    n_chains = fit.posterior.sizes["chain"]
    n_draws = min(max(_LOG_LIKELIHOOD_VALUES // fit.n_trials, 100), fit.n_draws) // n_chains
    values, start = np.empty((n_chains * n_draws, fit.n_trials), np.float32), 0
    for trials in fit.trials:
        for rows, part in fit.predictive_draws(trials, trials.log_probability, len(values)):
            values[:, start + rows] = part
        start += len(trials)
    coords = {"chain": np.arange(n_chains), "draw": np.arange(n_draws), "trial": np.arange(fit.n_trials)}
    return xr.Dataset({"response": (list(coords), values.reshape(n_chains, n_draws, -1))}, coords)
