"""From trials to a fit."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from mindread.choices.arguments import Bounds, Features, StatedPriors
from mindread.choices.model.labels import groups_of
from mindread.choices.model.parameters import describe
from mindread.choices.model.refusals import check_design
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.choices.result import Fit
from mindread.choices.trials import Trials
from mindread.observer.drift import amplitudes, waves_of
from mindread.observer.effects import slopes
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
    bounds: Bounds | None = None,
    priors: StatedPriors | None = None,
    pooling: str = "partial",
    log_scale: Features = (),
    circular: Features = (),
    percept: str | None = None,
    rule: str = "mean",
    encoding: str = "even",
    drift: bool = False,
    min_ess: int = MIN_ESS,
    max_steps: int = MAX_STEPS,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Fit:
    """Infer the distribution that each person holds in mind, from their responses.

    The fit also estimates each person's bias towards a response, how consistently they choose, how often they attend,
    and how noisy they believe their senses to be. It warns if the sampler did not converge.

    Parameters
    ----------
    trials : Trials or list of Trials
        The trials of one task, from `read_trials` or `simulate`. Several tasks in a list share their noise, and the
        distributions that have the same name.
    bounds : list of (low, high), optional
        The range of each feature, which must hold 90% of each task's stimuli. The default is the range of everyone's
        stimuli and, in estimation, of the middle 98% of the responses.
    priors : Priors, str or dict, optional
        What to assume before seeing the data. "fish" and "cube" are the priors of the original paper's experiments.
        The default is broad, and scales with the bounds.

        Use a `Priors`, or a dict of its options, to state your own.
    pooling : {"partial", "complete", "none"}, default "partial"
        How several participants are combined. "partial" lets each differ from a population, by an amount that is
        learned. "complete" gives them all one distribution. "none" fits each of them apart.
    log_scale : str or list of str, optional
        Features to model by their natural logarithm. Use it where errors grow with the stimulus, as for durations.
        Densities are still given per unit of the feature.
    circular : str or list of str, optional
        Up to three features that wrap around, such as orientation. Their `bounds` must be one period, such as 0 to 180.
    percept : {"exact", "noisy"}, optional
        Whether people see each stimulus as it is ("exact"), or with noise that changes from trial to trial ("noisy",
        for one feature only). The default is "exact", but estimation and comparison are always noisy.
    rule : {"mean", "median", "softmax"}, default "mean"
        How people turn their belief about a stimulus into an estimate: they give its "mean", its "median", or a random
        draw that favours likely values ("softmax"). Comparison takes only the first two.
    encoding : {"even", "efficient", "free"}, default "even"
        Where perception is most precise, in estimation and comparison. "even" is the same everywhere. "efficient" is
        more precise where the person expects more stimuli. "free" infers a smooth curve of precision.
    drift : bool, default False
        Let the distribution and the bias change over each person's trials, by as much as the data ask for.
    min_ess : int, default 400
        Sample until the draws are worth this many independent ones (the effective sample size, in the bulk and in the
        tails), and the chains agree (R-hat is at most 1.01).
    max_steps : int, default 5000000
        Give up, with a warning, when a chain has taken this many steps. The first round of draws always finishes.
    seed : int, default 0
        Starts the random numbers. On one machine, the same seed gives the same result with any number of cores.
    n_jobs : int, optional
        How many cores to use. The default is all of them.

    Returns
    -------
    Fit
        The estimates and their uncertainty. Print it for a summary, or pass it to `choices_report`.

    Examples
    --------
    A simulated person likes sizes near 4, and the fit finds that from 300 choices.

    >>> import mindread as mr
    >>> person = mr.Observer(mr.Mixture([4.0], 0.8), bounds=[(0, 10)], noise=0.2)
    >>> fit = mr.fit(mr.simulate(person, "preference", 300), bounds=[(0, 10)])
    >>> fit.converged
    True
    >>> round(fit.peaks()["median"][0])
    4
    """
    options: dict[str, Any] = {"circular": circular, "percept": percept, "rule": rule, "encoding": encoding}
    options["drift"] = drift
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
    drift: bool = False,
    **options: Any,
) -> Fit:
    """`fit` for callers that look at `converged` themselves."""
    sets = _checked(trials)
    if pooling not in POOLINGS:
        raise MindreadError(f'pooling is "{pooling}". Choose one of: {", ".join(POOLINGS)}.')
    min_ess, max_steps = check_count("min_ess", min_ess), check_count("max_steps", max_steps)
    seed = check_count("seed", seed, 0)
    check_design(sets, pooling, drift)
    setup, roster = Setup.of(sets, bounds, log_scale, priors, **options), Roster.of(sets, drift)
    each = len(setup.prior_table)
    if drift:
        each += len(waves_of(setup.structure(roster.only(0).design, "none").hierarchy.walks)[0])
    if (size := len(roster.units[0]) * each * max(2000, 5 * min_ess)) > MAX_STORED_VALUES:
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
    if drift:
        settings["drift"] = True
    return Fit(setup, sets, _groups(setup, roster, runs), settings, n_jobs)


def study_target(setup: Setup, roster: Roster, sets: Sequence[Trials], pooling: str) -> StudyTarget:
    structure = setup.structure(roster.design, pooling)
    batches = [batch for trials in sets for _, batch in setup.batches(trials, roster.unit_of(trials))]
    runs = structure.hierarchy.condition_units
    if roster.timeline is not None:
        runs = np.arange(runs[-1] + 1) * roster.n_stretches
    return StudyTarget.of(setup.layout, batches, runs.tolist(), structure)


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
    hierarchy, spreads = structure.hierarchy, thetas[:, layout.size : layout.size + len(structure.kinds)]

    def stack(pairs: Iterable[tuple[int, int]]) -> np.ndarray:
        found = [
            np.hstack(
                [observers(layout, structure, thetas, *pair), amplitudes(hierarchy.walks, spreads, thetas, *pair)],
                dtype=np.float32,
            )
            for pair in pairs
        ]
        return np.stack(found, axis=1).reshape(*shape, len(found), -1)

    result = {name: np.asarray(getattr(samples, name)) for name in _DIAGNOSTICS}
    result["statistics"], result["waves"] = samples.statistics, waves_of(hierarchy.walks)
    result["units"] = stack((condition, unit) for unit, condition in enumerate(roster.units[1]))
    if job.pooling != "none":
        result["population"] = stack((condition, -1) for condition in range(len(roster.conditions)))
        result["spread"] = np.abs(spreads).reshape(*shape, -1)
        result["kinds"] = np.array(structure.kinds, str)
        slope = slopes(hierarchy, thetas, layout.size)
        result["slope"] = slope.reshape(*shape, *slope.shape[1:])
        own, firsts = thetas[:, structure.first_own :], hierarchy.condition_units[:-1]
        own[:] = rng.standard_normal(own.shape, np.float32)
        new = result["new_participant"] = stack(enumerate(firsts))
        # They stand in fitted people's places, whose covariates are taken off.
        new[..., : layout.size] -= roster.design.covariates[roster.units[0][firsts]] @ result["slope"]
    return result


def _described(setup: Setup, x: np.ndarray, axes: dict[str, Any], waves: np.ndarray | None) -> xr.Dataset:
    """From (chain, draw, observer, coordinates and then the amplitudes of any drift)."""
    x, size = x.reshape(*map(len, axes.values()), -1), setup.layout.size
    group = describe(setup, x[..., :size], list(axes)).assign_coords(axes)
    if waves is None:
        return group
    about = {
        f"drift_{name}": ("amplitude", row)
        for name, row in zip(("coordinate", "count", "wave", "divisor"), waves, strict=True)
    }
    return group.assign(drift=((*axes, "amplitude"), x[..., size:].copy())).assign_coords(about)


def _groups(setup: Setup, roster: Roster, runs: list[Arrays]) -> dict[str, xr.Dataset]:
    """The results by name, as a fit holds them."""
    units, is_pooled = np.concatenate([run.pop("units") for run in runs], axis=2), "population" in runs[0]
    if is_pooled:  # its units are sorted by condition
        units = units[:, :, np.lexsort(roster.units[::-1])]
    draws = {"chain": np.arange(units.shape[0]), "draw": np.arange(units.shape[1])}
    waves = runs[0]["waves"] if roster.timeline else None
    groups = {"posterior": _described(setup, units, draws | roster.axes, waves)}
    if is_pooled:
        axes = draws | ({"condition": list(roster.conditions)} if any(roster.conditions) else {})
        for name in ("population", "new_participant"):
            groups[name] = _described(setup, runs[0][name], axes, waves)
        spread = xr.DataArray(runs[0]["spread"], draws | {"departure": runs[0]["kinds"].tolist()})
        groups["population"]["spread"] = spread
        if roster.covariates:
            labels = {"covariate": [slope.term for slope in roster.covariates.slopes]}
            groups["population"]["slope"] = xr.DataArray(
                runs[0]["slope"], draws | labels, (*draws, *labels, "coordinate")
            )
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
