"""Trials arranged for the compiled likelihood.

A source seen as n stimuli has likelihood n^(−D/2) · Πc N(c; 0, Σn) · Σk wk N(s̄; μk, Σk + Σn/n), where s̄ is the mean of
the stimuli and c runs over their n − 1 Helmert contrasts. So a hypothesis's log likelihood is a constant plus *terms*,
each the value of a *surface* (a smoothed mixture, or the noise itself) at a linear combination of the stimuli.

Identical trials are pooled into one row of counts, and rows are cut into *blocks* that fit the processor's cache.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mindread.observer.layout import Layout
from mindread.observer.mixture import N_TABLES, quadratic_features
from mindread.observer.tasks import Task
from mindread.runtime import lanes
from mindread.runtime.lanes import WIDTH

BLOCK_ROWS = 512


def _record(integers: str, **others: type) -> np.dtype:
    return np.dtype([(name, np.int32) for name in integers.split()] + list(others.items()), align=True)


# Pairs such as (link, link_stop) are ranges in the design's table of that name.
BLOCK = _record(
    "noise behaviour n_responses constant row n_vectors surface surface_stop link link_stop copy copy_stop copies_to"
)
SURFACE = _record("mixture points values n_vectors", factor=np.float32)
LINK = _record("hypothesis values")


class Batch(NamedTuple):
    """Trials that share one observer (`unit`), task and noise level."""

    task: Task
    stimuli: np.ndarray
    """(trial, stimulus, feature), in the layout's units."""
    response: np.ndarray | None
    mixtures: dict[str, int]
    """The layout's number for each of the task's distributions. Any other is uniform, with density 1."""
    task_number: int = 0
    noise_level: int = 0
    unit: int = 0


class Design(NamedTuple):
    mixtures: np.ndarray
    unit_blocks: np.ndarray
    """Unit u owns blocks unit_blocks[u] to unit_blocks[u + 1]."""
    blocks: np.ndarray
    surfaces: np.ndarray
    links: np.ndarray
    """Which values add to which hypothesis."""
    constants: np.ndarray
    copies: np.ndarray
    """Where points repeat, the position among the block's values from which each row takes its own."""
    features: np.ndarray
    counts: np.ndarray


class Workspace(NamedTuple):
    """Scratch arrays of lanes. Each thread needs its own."""

    axes: tuple[int, ...]
    """One entry a feature. Its length is part of its type, so each number of features is compiled for itself."""
    state: np.ndarray
    precisions: np.ndarray
    terms: np.ndarray
    values: np.ndarray
    d_values: np.ndarray
    shares: np.ndarray
    choice: np.ndarray
    slopes: np.ndarray


def arrange(layout: Layout, batches: Sequence[Batch], n_units: int = 1) -> tuple[Design, list[np.ndarray]]:
    """The design of batches that are sorted by unit, and for each batch the design's row of each of its trials."""
    builder, rows, units = _Builder(layout), [], []
    for batch in batches:
        distinct, row = _distinct(batch.stimuli)
        counts = np.zeros((len(distinct), max(layout.responses)))
        if batch.response is not None:
            np.add.at(counts, (row, batch.response), 1)
        rows.append(row + builder.n_rows * WIDTH)
        for start in range(0, len(distinct), BLOCK_ROWS):
            builder.add_block(batch, distinct[start : start + BLOCK_ROWS], counts[start : start + BLOCK_ROWS])
            units.append(batch.unit)
    return builder.design(np.searchsorted(units, np.arange(n_units + 1))), rows


def workspace(design: Design, n_features: int) -> Workspace:
    blocks, n_responses = design.blocks, design.counts.shape[1]
    n_surfaces = (blocks["surface_stop"] - blocks["surface"]).max(initial=1)
    n_values = (blocks["copies_to"] + (blocks["copy_stop"] - blocks["copy"]) // WIDTH).max(initial=1)
    return Workspace(
        axes=tuple(range(n_features)),
        state=lanes.empty(len(design.mixtures), N_TABLES, n_features, n_features),
        precisions=lanes.empty(n_surfaces + 1, n_features + 1, n_features),
        terms=lanes.empty(design.features.shape[1] + 1),
        values=lanes.empty(n_values),
        d_values=lanes.empty(n_values),
        shares=lanes.empty(n_values, design.mixtures["size"].max() + 1),
        choice=lanes.empty(4, n_responses),
        slopes=lanes.empty(n_responses),
    )


def in_lanes(table: np.ndarray) -> np.ndarray:
    """(row, column) as (vector, column, lane), with zeros after the last row."""
    padded = np.zeros((_vectors(len(table)) * WIDTH, table.shape[1]), np.float32)
    padded[: len(table)] = table
    return padded.reshape(-1, WIDTH, table.shape[1]).swapaxes(1, 2)


def _vectors(n: int) -> int:
    return -(-n // WIDTH)


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and the position of each row among them."""
    flat = rows.reshape(len(rows), np.prod(rows.shape[1:]))
    order = np.lexsort(flat.T)
    is_new = np.ones(len(rows), bool)
    is_new[1:] = (flat[order[1:]] != flat[order[:-1]]).any(axis=1)
    position = np.empty(len(rows), int)
    position[order] = np.cumsum(is_new) - 1
    return rows[order[is_new]], position


class _Builder:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.blocks: list[tuple] = []
        self.surfaces: list[tuple] = []
        self.links: list[tuple] = []
        self.constants: list[float] = []
        self.copies = [np.zeros(0, np.int32)]
        self.features = [in_lanes(quadratic_features(np.zeros((0, layout.n_features))))]
        self.counts = [in_lanes(np.zeros((0, max(layout.responses))))]
        self.n_rows = self.n_points = self.n_copies = 0

    def add_block(self, batch: Batch, stimuli: np.ndarray, counts: np.ndarray) -> None:
        noise, n_vectors = self.layout.noise(batch.noise_level), _vectors(len(stimuli))
        first_surface, first_link, first_copy = len(self.surfaces), len(self.links), self.n_copies
        n_values = 0
        repeated: list[tuple[tuple, np.ndarray]] = []
        for (mixture, factor), terms in _terms(batch, noise).items():
            points = [np.einsum("s,tsf->tf", weights, stimuli) for weights, _ in terms]
            distinct, position = _distinct(np.concatenate(points))
            if 2 * _vectors(len(distinct)) <= n_vectors * len(terms):
                points = [distinct]
                repeated += zip(terms, n_values * WIDTH + position.reshape(len(terms), -1), strict=True)
            else:
                self.links += [(h, n_values + at * n_vectors) for at, term in enumerate(terms) for h in term[1]]
            features = np.concatenate([in_lanes(quadratic_features(part)) for part in points])
            self.surfaces.append((mixture, self.n_points, n_values, len(features), factor))
            self.features.append(features)
            self.n_points += len(features)
            n_values += len(features)
        for at, ((_, hypotheses), position) in enumerate(repeated):
            self.links += [(hypothesis, n_values + at * n_vectors) for hypothesis in hypotheses]
            self.copies.append(np.resize(position, n_vectors * WIDTH).astype(np.int32))
            self.n_copies += n_vectors * WIDTH
        task = (self.layout.behaviour(batch.task_number).prior_bias[0], batch.task.n_responses, len(self.constants))
        ranges = (first_surface, len(self.surfaces), first_link, len(self.links), first_copy, self.n_copies)
        self.blocks.append((noise, *task, self.n_rows, n_vectors, *ranges, n_values))
        self.constants += [
            -self.layout.n_features / 2 * sum(np.log(len(source.stimuli)) for source in hypothesis)
            for hypothesis in batch.task.hypotheses
        ]
        self.counts.append(in_lanes(counts))
        self.n_rows += n_vectors

    def design(self, unit_blocks: np.ndarray) -> Design:
        features = np.concatenate(self.features, out=lanes.empty(self.n_points, self.features[0].shape[1]))
        counts = np.concatenate(self.counts, out=lanes.empty(self.n_rows, self.counts[0].shape[1]))
        tables = np.array(self.blocks, BLOCK), np.array(self.surfaces, SURFACE), np.array(self.links, LINK)
        constants, copies = np.array(self.constants, float), np.concatenate(self.copies)
        return Design(self.layout.mixtures, unit_blocks, *tables, constants, copies, features, counts)


def _terms(batch: Batch, noise: int) -> dict[tuple[int, float], list[tuple[np.ndarray, list[int]]]]:
    """For each surface (mixture, noise factor), its terms: weights on the stimuli, and the hypotheses that add it."""
    task, surfaces = batch.task, defaultdict(list)
    for source in task.sources:
        hypotheses = [number for number, hypothesis in enumerate(task.hypotheses) if source in hypothesis]
        seen = np.eye(task.n_stimuli)[list(source.stimuli)]
        if source.distribution in batch.mixtures:
            surfaces[batch.mixtures[source.distribution], 1 / len(seen)].append((seen.mean(axis=0), hypotheses))
        for m in range(1, len(seen)):
            surfaces[noise, 0.0].append(((seen[:m].sum(axis=0) - m * seen[m]) / np.sqrt(m * (m + 1)), hypotheses))
    return surfaces
