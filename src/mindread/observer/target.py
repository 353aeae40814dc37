"""A study's posterior in the form that the sampler takes."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from mindread.observer.batch import Batch
from mindread.observer.design import Design, arrange
from mindread.observer.effects import Structure, expand
from mindread.observer.evaluate import log_densities
from mindread.observer.families import fill_from_prior, moments
from mindread.observer.jumps import propose
from mindread.observer.layout import Layout
from mindread.observer.merging import merge
from mindread.observer.perception import SOFTMAX
from mindread.observer.posterior import log_density, posterior
from mindread.observer.recentring import recentre
from mindread.observer.truncation import spread_points

_UNITS_A_BLOCK = 16


def draw_from_priors(priors: np.ndarray, rng: np.random.Generator, n: int) -> np.ndarray:
    draws = np.empty((n, len(priors)))
    fill_from_prior(priors, rng, draws)
    return draws


def observers(layout: Layout, structure: Structure, thetas: np.ndarray, condition: int, unit: int = -1) -> np.ndarray:
    """The coordinates (draw, coordinate) of a condition's typical observer, or of one of its units."""
    out = np.empty((len(thetas), layout.size))
    expand(structure.hierarchy, np.asarray(thetas, np.float32), condition, unit, out)
    return out


def _panel_seconds(panels: np.ndarray) -> float:
    per_vector = 0.5e-6 + 0.3e-6 * (panels["sample_stop"] - panels["sample"]) + 6e-6 * (panels["rule"] == SOFTMAX)
    return float((2e-6 + 8e-6 * (panels["rule"] + panels["encoding"] > 0) + per_vector * panels["n_vectors"]).sum())


class StudyTarget:
    def __init__(
        self, layout: Layout, design: Design, structure: Structure, guide: "StudyTarget | None" = None
    ) -> None:
        self.layout, self.design, self.structure, self.guide = layout, design, structure, guide
        self.variance, self.pools = moments(structure.priors)[1], structure.pools
        self.first_latent = structure.first_own
        self.n_observations = round(float(design.counts.sum(dtype=float)))
        evaluations = design.surfaces["n_vectors"] @ layout.mixtures["size"][design.surfaces["mixture"]]
        evaluations *= 3 ** sum(layout.is_circular)
        per_surface = 0.1e-6 + 2e-9 * layout.n_features**3
        self.seconds_per_gradient = float(
            0.3e-6
            + 1e-9 * evaluations * (design.features.shape[1] + 8)
            + per_surface * (len(design.surfaces) + len(design.blocks)) * len(design.seats) ** 0.5
            + 1e-9 * len(self.variance)
            + _panel_seconds(design.panels.table)
        )

    @classmethod
    def of(cls, layout: Layout, batches: list[Batch], runs: list[int], structure: Structure) -> "StudyTarget":
        """With a guide, if merging makes many trials into few. `runs` are as in `arrange`."""
        fewer = [merge(batch) for batch in batches]
        design = arrange(layout, fewer, runs)[0]
        if all(map(operator.is_, fewer, batches)):
            return cls(layout, design, structure)
        whole = arrange(layout, batches, runs, len(design.seats))[0]
        return cls(layout, whole, structure, cls(layout, design, structure))

    def compiled(self) -> tuple[Any, Any, Any, Any]:
        return log_density, propose, recentre, posterior(self.layout, self.design, self.structure)

    def draw_from_prior(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return draw_from_priors(self.structure.priors, rng, n)

    def monitor(self, draws: np.ndarray) -> Iterator[np.ndarray]:
        """Components have no identity, so an observer is judged by its densities over the bounds, Σn and blocks."""
        starts, size = self.structure.hierarchy.condition_units, self.layout.size
        conditions = [observers(self.layout, self.structure, draws, at) for at in range(len(starts) - 1)]
        n_points = 16 if self.layout.n_features == 1 else 32
        yield np.hstack(
            [
                np.abs(draws[:, size : size + len(self.structure.kinds)]),
                *(self._judged(x, n_points) for x in conditions),
            ]
        )
        units = list(enumerate(np.repeat(np.arange(len(conditions)), np.diff(starts)).tolist()))
        for first in range(0, len(units) if self.first_latent < draws.shape[1] else 0, _UNITS_A_BLOCK):
            block = units[first : first + _UNITS_A_BLOCK]
            yield np.hstack(
                [self._judged(observers(self.layout, self.structure, draws, at, unit), 8) for unit, at in block]
            )

    def _judged(self, x: np.ndarray, n_points: int) -> np.ndarray:
        layout, quantities = self.layout, []
        for mixture in range(len(layout.components)):
            values = log_densities(layout, x, mixture, spread_points(n_points, layout.n_features) - 0.5)
            values -= values.max(axis=1, keepdims=True)
            quantities.append(values - np.log(np.exp(values, dtype=float).sum(axis=1, keepdims=True)))
        for level in range(layout.n_noise_levels):
            at = layout.fields(layout.noise(level))
            quantities += [x[:, at.variance[:, 0]] + x[:, at.scale[0]], x[:, at.correlation[:, 0]]]
        return np.hstack([*quantities, x[:, layout.first_block :]])
