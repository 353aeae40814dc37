"""From trials to a fit."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from mindread.choices.model.labels import groups_of
from mindread.choices.model.parameters import describe
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.choices.result import Fit
from mindread.choices.trials import Trials
from mindread.observer.design import arrange
from mindread.observer.target import StudyTarget, observers
from mindread.runtime.errors import MindreadError, MindreadWarning, check_count
from mindread.runtime.parallel import Arrays, parallel_map
from mindread.sampling.sampler import MAX_STEPS, MIN_ESS, sample

POOLINGS = ("none", "partial", "complete")
MAX_TRIALS = 2_000_000
MAX_STORED_VALUES = 500_000_000
_DIAGNOSTICS = ("max_rhat", "min_ess", "min_tail_ess", "converged", "n_steps", "n_rungs")


class _Job(NamedTuple):
    setup: Setup
    pooling: str
    min_ess: int
    max_steps: int


def fit(
    trials: Trials | Sequence[Trials],
    *,
    bounds: Any = None,
    priors: Any = None,
    pooling: str = "partial",
    log_scale: str | Sequence[str] = (),
    circular: str | Sequence[str] = (),
    percept: str | None = None,
    rule: str = "mean",
    encoding: str = "even",
    min_ess: int = MIN_ESS,
    max_steps: int = MAX_STEPS,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Fit:
    """Infer the distributions behind the responses, with π, β, κ and Σn.

    Args:
        trials: One task's trials, or a list of several tasks' that share their distributions and noise.
        bounds: (low, high) for each feature. The default is the range of everyone's stimuli and, in
            estimation, of the middle 98% of the responses.
        priors: A `Priors`, or "fish" or "cube" for the paper's. The default follows from the bounds.
        pooling: With several participants, "partial" lets each depart from a population by a learned amount,
            "complete" gives them one distribution, and "none" fits them apart.
        log_scale: Features to model by their logarithm. Densities are still per unit of the feature.
        circular: Features, such as an orientation, whose bounds are one period.
        percept: "exact", as in the paper, or "noisy", which averages each choice over what might have been perceived.
            The default is "exact", but estimation and comparison are always noisy.
        rule: How a belief becomes an estimate: its "mean", its "median", or a draw from its "softmax".
        encoding: How precision is spread over the feature: "even", "efficient" (as P is) or "free" (inferred).
        min_ess: Sample until everything monitored has this bulk and tail effective sample size, and R-hat ≤ 1.01.
        max_steps: Give up, with a warning, when a chain has taken this many gradient steps.
        seed: The same seed gives the same draws, whatever `n_jobs`.
        n_jobs: Cores to use. The default is all.
    """
    options: dict[str, Any] = {"circular": circular, "percept": percept, "rule": rule, "encoding": encoding}
    result = fit_quietly(trials, bounds, priors, log_scale, pooling, min_ess, max_steps, seed, n_jobs, **options)
    if not result.converged:
        warnings.warn(result.convergence, MindreadWarning, stacklevel=2)
    return result


def fit_quietly(
    trials: Trials | Sequence[Trials],
    bounds: Any = None,
    priors: Any = None,
    log_scale: str | Sequence[str] = (),
    pooling: str = "partial",
    min_ess: int = MIN_ESS,
    max_steps: int = MAX_STEPS,
    seed: int = 0,
    n_jobs: int | None = None,
    **options: Any,
) -> Fit:
    """`fit` for callers that look at `converged` themselves."""
    sets = _checked(trials)
    if pooling not in POOLINGS:
        raise MindreadError(f'pooling is "{pooling}". Choose one of: {", ".join(POOLINGS)}.')
    min_ess, max_steps = check_count("min_ess", min_ess), check_count("max_steps", max_steps)
    seed = check_count("seed", seed, 0)
    setup, roster = Setup.of(sets, bounds, log_scale, priors, **options), Roster.of(sets)
    if (size := len(roster.units[0]) * len(setup.prior_table) * max(2000, 5 * min_ess)) > MAX_STORED_VALUES:
        raise MindreadError(
            f"The draws would be {size:,} numbers, and the limit is {MAX_STORED_VALUES:,}. "
            "Use fewer components, conditions or participants, or a lower min_ess."
        )
    if len(roster.participants) == 1:
        pooling = "none"
    parts = _by_person(roster, sets) if pooling == "none" else {"": (roster, sets)}
    jobs = {name: (*part, n_jobs) for name, part in parts.items()}
    job = _Job(setup, pooling, min_ess, max_steps)
    runs = parallel_map(_run, job, jobs, seed=seed, n_jobs=n_jobs, label="Participants")
    settings = {"pooling": pooling, "seed": seed, "min_ess": min_ess, "max_steps": max_steps} | setup.options
    return Fit(setup, sets, _groups(setup, roster, runs), settings, n_jobs)


def study_target(setup: Setup, roster: Roster, sets: Sequence[Trials], pooling: str) -> StudyTarget:
    structure = setup.structure(*roster.units, pooling)
    batches = [batch for trials in sets for _, batch in setup.batches(trials, roster.unit_of(trials))]
    design, _ = arrange(setup.layout, batches, structure.hierarchy.condition_units.tolist(), merge=True)
    return StudyTarget(setup.layout, design, structure)


def _checked(trials: Any) -> list[Trials]:
    sets = list(trials) if isinstance(trials, list | tuple) else [trials]
    if not sets or not all(isinstance(each, Trials) for each in sets):
        raise MindreadError("fit takes trials from read_trials or simulate, or a list of them.")
    for each in sets:
        if each.response is None or not len(each):
            raise MindreadError(f"The {each.task.name} trials have no responses to fit. Name the response column.")
    if (n := sum(map(len, sets))) > MAX_TRIALS:
        raise MindreadError(f"There are {n:,} trials, and the limit is {MAX_TRIALS:,}. Fit them in parts.")
    return sets


def _by_person(roster: Roster, sets: list[Trials]) -> dict[str, tuple[Roster, list[Trials]]]:
    parts: dict[str, tuple[Roster, list[Trials]]] = {
        name: (roster.only(person), []) for person, name in enumerate(roster.participants)
    }
    for trials in sets:
        for person, rows in groups_of(roster.locate(trials)[0]):
            parts[roster.participants[person]][1].append(trials[rows])
    return parts


def _run(job: _Job, part: tuple[Roster, list[Trials], int | None], rng: np.random.Generator) -> Arrays:
    """Sample one posterior. Observers come back as (chain, draw, unit or condition, coordinate)."""
    roster, sets, n_jobs = part
    target = study_target(job.setup, roster, sets, job.pooling)
    samples = sample(target, int(rng.integers(2**62)), n_jobs, job.min_ess, job.max_steps)
    layout, structure, shape = target.layout, target.structure, samples.draws.shape[:2]
    thetas = samples.draws.reshape(-1, samples.draws.shape[2])

    def stack(pairs: Any) -> np.ndarray:
        found = [observers(layout, structure, thetas, *pair).astype(np.float32) for pair in pairs]
        return np.stack(found, axis=1).reshape(*shape, len(found), -1)

    result = {name: np.asarray(getattr(samples, name)) for name in _DIAGNOSTICS}
    result["statistics"] = samples.statistics
    result["units"] = stack((condition, unit) for unit, condition in enumerate(roster.units[1]))
    if job.pooling != "none":
        result["population"] = stack((condition,) for condition in range(len(roster.conditions)))
        result["spread"] = np.abs(samples.draws[:, :, layout.size : layout.size + len(structure.kinds)])
        result["kinds"] = np.array(structure.kinds, str)
        own = thetas[:, structure.first_own :]
        own[:] = rng.standard_normal(own.shape, np.float32)
        result["new_participant"] = stack(enumerate(structure.hierarchy.condition_units[:-1]))
    return result


def _groups(setup: Setup, roster: Roster, runs: list[Arrays]) -> dict[str, xr.Dataset]:
    """The results by name, as a fit holds them."""
    units, is_pooled = np.concatenate([run.pop("units") for run in runs], axis=2), "population" in runs[0]
    if is_pooled:  # its units are sorted by condition
        units = units[:, :, np.lexsort(roster.units[::-1])]
    draws = {"chain": np.arange(units.shape[0]), "draw": np.arange(units.shape[1])}
    axes = draws | roster.axes
    shape = [len(labels) for labels in axes.values()]
    groups = {"posterior": describe(setup, units.reshape(*shape, -1), list(axes)).assign_coords(axes)}
    if is_pooled:
        axes = draws | ({"condition": list(roster.conditions)} if any(roster.conditions) else {})
        shape = [len(labels) for labels in axes.values()]
        for name in ("population", "new_participant"):
            groups[name] = describe(setup, runs[0][name].reshape(*shape, -1), list(axes)).assign_coords(axes)
        spread = xr.DataArray(runs[0]["spread"], draws | {"departure": runs[0]["kinds"].tolist()})
        groups["population"]["spread"] = spread
    by_person = np.zeros(len(roster.participants), int) if is_pooled else np.arange(len(runs))
    diagnostics = {name: ("participant", np.array([run[name] for run in runs])[by_person]) for name in _DIAGNOSTICS}
    statistics = np.stack([run["statistics"] for run in runs])
    diagnostics["n_divergent"] = ("participant", statistics["diverging"].sum(axis=(1, 2))[by_person])
    return groups | {
        "diagnostics": xr.Dataset(diagnostics, {"participant": list(roster.participants)}),
        "sample_stats": _sample_stats(statistics).assign_coords(draws),
    }


def _sample_stats(statistics: np.ndarray) -> xr.Dataset:
    """ArviZ wants one value a draw, so the runs (run, chain, draw) of people who were fitted apart are combined."""
    combined = {name: statistics[name].sum(axis=0) for name in ("lp", "energy", "n_steps")}
    combined |= {name: statistics[name].mean(axis=0) for name in ("acceptance_rate", "step_size")}
    combined["diverging"] = statistics["diverging"].any(axis=0)
    return xr.Dataset({name: (("chain", "draw"), values) for name, values in combined.items()})
