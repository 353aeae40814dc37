"""A fit's densities on grids, and its predictions against the data: what tables and figures show."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from mindread.choices.result import Fit
from mindread.choices.setup import Setup, stimuli_in
from mindread.observer.truncation import spread_points, weighted_points
from mindread.runtime.parallel import generator, thread_map

N_DRAWS = 500
N_BINS = 28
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


def tested(fit: Fit, participant: Any = None) -> np.ndarray:
    """Every stimulus (stimulus, feature) that was shown to this person, or to anyone."""
    features, person = fit.setup.space.features, fit.locate(participant, None)[0]
    sets = [trials if person is None else trials[fit.roster.locate(trials)[0] == person] for trials in fit.trials]
    return np.concatenate([stimuli_in(features, trials).reshape(-1, len(features)) for trials in sets])


def marginals(setup: Setup, mixture: int) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Positions (position, feature), and a function from observers to each feature's density there, inside the bounds.

    It returns (observer, feature × position).
    """
    space, n = setup.space, len(setup.space.features)
    if n == 1:
        points = space.to_user(np.linspace(-0.5, 0.5, 201)[:, None])
        return points, lambda x: setup.density(x, points, mixture)
    edges = space.to_user(np.tile(np.linspace(-0.5, 0.5, N_BINS + 1)[:, None], n))

    def densities(x: np.ndarray) -> np.ndarray:
        bins, weights = _binned(setup, x, mixture)
        cells = (np.arange(len(x))[:, None, None] * n + np.arange(n)) * N_BINS + bins
        masses = np.bincount(cells.ravel(), np.repeat(weights.ravel(), n), len(x) * n * N_BINS)
        return masses.reshape(len(x), -1) / np.diff(edges, axis=0).T.ravel()

    return (edges[1:] + edges[:-1]) / 2, densities


def pair_masses(setup: Setup, x: np.ndarray, mixture: int) -> np.ndarray:
    """The observers' mean mass (pair, bin, bin) for each pair of features (i, j) with j < i."""
    bins, weights = _binned(setup, x, mixture)
    cells = [bins[..., i] * N_BINS + bins[..., j] for i, j in zip(*np.tril_indices(bins.shape[2], -1), strict=True)]
    masses = [np.bincount(each.ravel(), weights.ravel(), N_BINS**2) for each in cells]
    return np.reshape(masses, (-1, N_BINS, N_BINS)) / len(x)


def _binned(setup: Setup, x: np.ndarray, mixture: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = weighted_points(*setup.layout.read_mixture(x, mixture), 200)
    return np.minimum((points + 0.5) * N_BINS, N_BINS - 1).astype(int), weights / weights.sum(axis=1, keepdims=True)


def density_table(fit: Fit) -> pd.DataFrame:
    """Each density on a grid, with its 90% interval, the prior's, and how many stimuli were nearest to each point.

    Rows with no participant are the population's.
    """
    from scipy.spatial import KDTree

    setup, roster, points = fit.setup, fit.roster, grid(fit.setup)
    tree, prior = KDTree(setup.space.to_model(points)), prior_draws(setup)
    counts = np.zeros((*roster.counts.shape, len(points)), np.int32)
    for trials in fit.trials:
        nearest = tree.query(setup.space.to_model(stimuli_in(setup.space.features, trials)))[1]
        np.add.at(counts, (*(at[:, None] for at in roster.locate(trials)), nearest), 1)
    who: list[tuple[Any, int]] = [(None, at) for at in range(len(roster.conditions))] * (len(roster.participants) > 1)
    who += zip(*np.nonzero(roster.counts), strict=True)

    def summarise(values: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
        ordered = np.sort(values, axis=0)
        ends = {"lower": ordered[round(0.05 * (len(values) - 1))], "upper": ordered[round(0.95 * (len(values) - 1))]}
        return {prefix + name: column for name, column in ({"density": values.mean(axis=0)} | ends).items()}

    priors = [summarise(setup.density(prior, points, at), "prior_") for at in range(len(setup.distributions))]

    def rows(job: tuple[Any, int, int]) -> dict[str, Any]:
        person, condition, mixture = job
        names = None if person is None else roster.participants[person], roster.conditions[condition]
        values = fit.average(lambda x: setup.density(x, points, mixture), *names, N_DRAWS)
        n_stimuli = counts[:, condition].sum(axis=0) if person is None else counts[person, condition]
        labels = {"participant": names[0] or ""} if fit.participants else {}
        labels |= {"condition": names[1]} if fit.conditions else {}
        columns = summarise(values) | priors[mixture] | {"n_stimuli": n_stimuli}
        labels |= {"distribution": setup.distributions[mixture]}
        features = [f"{name}_feature" if name in columns | labels else name for name in setup.space.features]
        return (
            {name: np.full(len(points), label, object) for name, label in labels.items()}
            | dict(zip(features, points.T, strict=True))
            | columns
        )

    parts = thread_map(rows, [(*each, mixture) for each in who for mixture in range(len(priors))], fit.n_jobs)
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())})


def predictive_check(fit: Fit, n_bins: int = 10) -> pd.DataFrame:
    """Responses binned by their predicted probability: the share observed, and its range in replicated data.

    With two responses, the first is counted, and with more, each of them. The range covers 99% of replications.
    """
    tables, rng, n_draws = [], generator(fit.settings["seed"], "replications"), 400
    for number, label in enumerate(fit.setup.task_labels):
        sums = np.zeros((3 + n_draws, n_bins))  # trials, predicted, observed, then each replication
        for trials in (each for each in fit.trials if fit.setup.task_number(each.task) == number):
            order = np.argsort(fit.setup.response_order(trials.task))[: 1 if trials.task.n_responses == 2 else None]
            for rows, draws in fit.predictive_draws(trials, n_draws=n_draws):
                chances = rng.random((*draws.shape[:2], 1), np.float32)
                replicated = (chances > draws.cumsum(axis=2)[:, :, :-1]).sum(axis=2)
                given = np.vstack([np.asarray(trials.response)[rows], replicated])
                for response in order:
                    predicted = draws[:, :, response].mean(axis=0)
                    member = np.eye(n_bins)[np.minimum(predicted * n_bins, n_bins - 1).astype(int)]
                    sums += np.vstack([np.ones(len(rows)), predicted, given == response]) @ member
        sums = sums[:, sums[0] > 0]
        lower, upper = np.quantile(sums[3:] / sums[0], [0.005, 0.995], axis=0)
        columns = {"n": sums[0].astype(int), "predicted": sums[1] / sums[0], "observed": sums[2] / sums[0]}
        tables.append(pd.DataFrame({"task": label} | columns | {"lower": lower, "upper": upper}))
    return pd.concat(tables, ignore_index=True)
