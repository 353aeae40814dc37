"""Trials arranged for the compiled likelihood.

A source seen as n stimuli has likelihood n^(−D/2) · Πc N(c; 0, Σn) · Σk wk N(s̄; μk, Σk + Σn/n), where s̄ is the mean of
the stimuli and c runs over their n − 1 Helmert contrasts. So a hypothesis's log likelihood is a constant plus *terms*,
each the value of a *surface* (a smoothed mixture, or the noise itself) at a linear combination of the stimuli.

Identical trials are pooled into one row of counts, and rows are cut into *blocks* that fit the processor's cache.
A *tile* is the observers who are evaluated together: one, or several abreast if each has few rows. Trials whose
response rule is not of this form go to the tile's `panels`.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mindread.observer.batch import Batch
from mindread.observer.beliefs import circle
from mindread.observer.beliefs.mixture import N_TABLES, quadratic_features
from mindread.observer.layout import Layout
from mindread.observer.panel_design import KERNELS, PanelBuilder, kernel_for, scratch_for
from mindread.observer.panels import Biases, Panels, Scratch, record
from mindread.observer.responses.estimation import N_PREDICTIONS
from mindread.observer.responses.trial_bias import ENTRY, N_POWERS
from mindread.observer.tasks import ESTIMATION
from mindread.runtime import lanes
from mindread.runtime.lanes import WIDTH, in_lanes
from mindread.runtime.linking import address_of
from mindread.runtime.seats import Seats

BLOCK_ROWS = 512
ABREAST = 16
_WORTH_COPYING = 0.6  # distinct points, as a share of all


# Pairs such as (link, link_stop) are ranges in the design's table of that name.
TILE = record("unit n_units block block_stop panel panel_stop")
BLOCK = record(
    "behaviour n_responses constant row n_vectors surface surface_stop link link_stop copy copy_stop copies_to "
    "bias bias_stop"
)
SURFACE = record("mixture noise points values n_vectors is_wrapped", factor=np.float32)
LINK = record("hypothesis values")


class Design(NamedTuple):
    seats: Seats
    mixtures: np.ndarray
    tiles: np.ndarray
    blocks: np.ndarray
    surfaces: np.ndarray
    links: np.ndarray
    """Which values add to which hypothesis."""
    constants: np.ndarray
    copies: np.ndarray
    """Where points repeat, the position among the block's values from which each row takes its own."""
    features: np.ndarray
    counts: np.ndarray
    panels: Panels
    """Its `biases` serve the blocks too."""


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
    bias: np.ndarray
    rows: np.ndarray
    circle: circle.Circle
    scratch: Scratch
    kernels: np.ndarray
    """The address of each of the panels' `KERNELS` that is used, and last of the circle's forward and reverse steps."""


def arrange(
    layout: Layout,
    batches: Sequence[Batch],
    runs: Sequence[int] = (0, 1),
    n_seats: int | None = None,
) -> tuple[Design, list[np.ndarray]]:
    """The design, and for each batch the design's row of each of its trials.

    Units from `runs[i]` to `runs[i + 1]` may share a tile. By default they do if that is clearly faster.
    """
    units = [np.broadcast_to(batch.unit, len(batch.stimuli)) for batch in batches]
    weights = [np.broadcast_to(batch.weight, len(batch.stimuli)) for batch in batches]
    keys, has_panel = [batch.rows for batch in batches], [kernel_for(layout, batch) is not None for batch in batches]
    biases = [np.zeros((len(batch.stimuli), 0)) if batch.bias is None else batch.bias for batch in batches]
    ranks = [_ranks(each, unit, bias) for each, unit, bias in zip(keys, units, biases, strict=True)]
    n_seats = n_seats or (1 if any(has_panel) or any(layout.is_circular) else _best_seats(layout, runs, units, ranks))
    starts = np.append(_tile_starts(runs, n_seats), runs[-1])
    orders = [np.argsort(unit, kind="stable") for unit in units]
    parts = [
        np.split(order, np.searchsorted(unit[order], starts[1:-1])) for unit, order in zip(units, orders, strict=True)
    ]
    builder, rows = _Builder(layout, n_seats), [np.empty(len(unit), int) for unit in units]
    for tile, (first, stop) in enumerate(pairwise(starts)):
        first_block, first_panel = len(builder.blocks), len(builder.panels.table)
        for at, batch in enumerate(batches):
            own = parts[at][tile]
            places = ranks[at][own] * n_seats + units[at][own] - first
            rows[at][own] = places + builder.n_rows * WIDTH
            stimuli, bias = _placed(keys[at][own], places), _placed(biases[at][own], places)
            counts = np.zeros((len(stimuli), builder.n_columns))
            if batch.response is not None:
                columns = np.zeros_like(places) if batch.task.is_estimation else batch.response[own]
                np.add.at(counts, (places, columns), weights[at][own])
            if has_panel[at] and len(own):
                builder.panels.add(batch, stimuli, builder.n_rows, builder.entries_of(batch))
                builder.add_rows(counts, bias)
                continue
            size = _block_rows(n_seats)
            for start in range(0, len(stimuli), size):
                builder.add_block(batch, *(each[start : start + size] for each in (stimuli, counts, bias)))
        ranges = first_block, len(builder.blocks), first_panel, len(builder.panels.table)
        builder.tiles.append((first, stop - first, *ranges))
    return builder.design(), rows


def _block_rows(n_seats: int) -> int:
    """People who sit abreast get larger blocks, so that a stimulus which one of them meets again is in the same one."""
    return BLOCK_ROWS if n_seats == 1 else 4 * BLOCK_ROWS


def _tile_starts(runs: Sequence[int], n_seats: int) -> np.ndarray:
    return np.concatenate([np.arange(first, stop, n_seats) for first, stop in pairwise(runs)])


def _best_seats(layout: Layout, runs: Sequence[int], units: list[np.ndarray], ranks: list[np.ndarray]) -> int:
    """Another number of seats compiles anew, so it has to save a fifth. Costs are in vectors of rows."""
    if runs[-1] == 1:
        return 1
    n_rows = np.zeros((runs[-1], len(units)), int)
    for at, (unit, rank) in enumerate(zip(units, ranks, strict=True)):
        np.maximum.at(n_rows[:, at], unit, rank + 1)

    def cost(n_seats: int) -> float:
        places = np.maximum.reduceat(n_rows, _tile_starts(runs, n_seats)) * n_seats
        a_block, a_tile = 1 + n_seats / 8, (2 + n_seats / 4) * layout.n_features**0.5
        return (
            np.ceil(places / WIDTH).sum()
            + np.ceil(places / _block_rows(n_seats)).sum() * a_block
            + len(places) * a_tile
        )

    return ABREAST if cost(ABREAST) < cost(1) / 1.25 else 1


def workspace(design: Design, layout: Layout) -> Workspace:
    n_features, around = layout.n_features, circle.circle_of(layout.is_circular)
    blocks, n_responses = design.blocks, design.counts.shape[1]
    n_surfaces = (blocks["surface_stop"] - blocks["surface"]).max(initial=1)
    n_values = (blocks["copies_to"] + (blocks["copy_stop"] - blocks["copy"]) // WIDTH).max(initial=1)
    n_vectors = _vectors(design.mixtures["size"].max() * len(design.seats))
    work = Workspace(
        axes=tuple(range(n_features)),
        state=lanes.empty(len(design.mixtures), n_vectors, N_TABLES, n_features, n_features),
        precisions=lanes.empty(n_surfaces + 1, n_vectors, n_features + 1, n_features),
        terms=lanes.empty(design.features.shape[1] + 1, n_vectors),
        values=lanes.empty(n_values),
        d_values=lanes.empty(n_values),
        shares=lanes.empty(n_values, design.mixtures["size"].max() * len(around.images) + 1),
        bias=lanes.empty(2, n_responses),
        rows=lanes.empty(blocks["n_vectors"].max(initial=1), 3, n_responses),
        circle=around,
        scratch=scratch_for(design.panels),
        kernels=np.zeros(len(KERNELS) + 2, np.int64),
    )
    x = np.zeros(0)
    for at in np.unique(design.panels.table["kernel"]):
        examples = design.panels, 0, design.counts, work.scratch, work.state, x, x, design.counts
        work.kernels[at] = address_of(KERNELS[at], *examples)
    if design.surfaces["is_wrapped"].any():
        arguments = around, 0, work.state[0], design.features, work.terms, work.values, work.shares
        work.kernels[-2:] = [address_of(step, *arguments) for step in (circle.evaluate, circle.evaluate_reverse)]
    return work


def _vectors(n: int) -> int:
    return -(-n // WIDTH)


def _ranks(rows: np.ndarray, owners: np.ndarray, *ties: np.ndarray) -> np.ndarray:
    """The position of each row among its owner's distinct rows. `ties` are more columns, which are sorted last."""
    keys = np.column_stack([*ties, rows.reshape(len(rows), math.prod(rows.shape[1:])), owners])
    order = np.lexsort(keys.T)
    is_new = np.ones(len(rows), bool)
    is_new[1:] = (keys[order[1:]] != keys[order[:-1]]).any(axis=1)
    number, ranks = np.cumsum(is_new), np.empty(len(rows), int)
    ranks[order] = number - number[np.searchsorted(owners[order], owners[order])]
    return ranks


def _placed(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A table with these rows in these places, and zeros between them."""
    table = np.zeros((places.max(initial=-1) + 1, *rows.shape[1:]))
    table[places] = rows
    return table


class _Builder:
    def __init__(self, layout: Layout, n_seats: int) -> None:
        self.layout, self.n_seats, self.panels = layout, n_seats, PanelBuilder(layout)
        self.n_columns = max(*layout.responses, N_PREDICTIONS if ESTIMATION in layout.kinds else 0)
        self.tiles: list[tuple] = []
        self.blocks: list[tuple] = []
        self.surfaces: list[tuple] = []
        self.links: list[tuple] = []
        self.constants: list[float] = []
        self.copies = [np.zeros(0, np.int32)]
        self.features = [in_lanes(quadratic_features(np.zeros((0, layout.n_features))))]
        self.counts = [in_lanes(np.zeros((0, self.n_columns)))]
        self.entries, self.biases = _bias_entries(layout), list[tuple[int, np.ndarray]]()
        self.n_rows = self.n_points = self.n_copies = 0

    def entries_of(self, batch: Batch) -> tuple[int, int]:
        """The range of the entries that bias a batch."""
        if batch.bias is None:
            return 0, 0
        start = sum(map(len, self.entries[: batch.task_number]))
        return start, start + len(self.entries[batch.task_number])

    def add_block(self, batch: Batch, stimuli: np.ndarray, counts: np.ndarray, bias: np.ndarray) -> None:
        is_circular, n_vectors = np.array(self.layout.is_circular), _vectors(len(stimuli))
        first_surface, first_link, first_copy = len(self.surfaces), len(self.links), self.n_copies
        n_values = 0
        repeated: list[tuple[tuple, np.ndarray]] = []
        for (mixture, noise, factor), terms in _terms(batch, self.layout).items():
            points = [_combined(weights, stimuli, is_circular) for weights, _ in terms]
            seat = np.tile(np.arange(len(stimuli)) % self.n_seats, len(terms))
            position = _ranks(np.concatenate(points), seat) * self.n_seats + seat
            distinct = _placed(np.concatenate(points), position)
            if _vectors(len(distinct)) <= _WORTH_COPYING * n_vectors * len(terms):
                points = [distinct]
                repeated += zip(terms, n_values * WIDTH + position.reshape(len(terms), -1), strict=True)
            else:
                self.links += [(h, n_values + at * n_vectors) for at, term in enumerate(terms) for h in term[1]]
            features = np.concatenate([in_lanes(quadratic_features(part)) for part in points])
            is_wrapped = is_circular.any() and mixture != noise
            self.surfaces.append((mixture, noise, self.n_points, n_values, len(features), is_wrapped, factor))
            self.features.append(features)
            self.n_points += len(features)
            n_values += len(features)
        for at, ((_, hypotheses), position) in enumerate(repeated):
            self.links += [(hypothesis, n_values + at * n_vectors) for hypothesis in hypotheses]
            self.copies.append(np.resize(position, n_vectors * WIDTH).astype(np.int32))
            self.n_copies += n_vectors * WIDTH
        task = (self.layout.start_of(batch.task_number), batch.task.n_responses, len(self.constants))
        ranges = (first_surface, len(self.surfaces), first_link, len(self.links), first_copy, self.n_copies)
        self.blocks.append((*task, self.n_rows, n_vectors, *ranges, n_values, *self.entries_of(batch)))
        self.constants += [
            -self.layout.n_features / 2 * sum(np.log(len(source.stimuli)) for source in hypothesis)
            for hypothesis in batch.task.hypotheses
        ]
        self.add_rows(counts, bias)

    def add_rows(self, counts: np.ndarray, bias: np.ndarray) -> None:
        if bias.size:
            self.biases.append((self.n_rows, in_lanes(bias)))
        self.counts.append(in_lanes(counts))
        self.n_rows += len(self.counts[-1])

    def design(self) -> Design:
        features = np.concatenate(self.features, out=lanes.empty(self.n_points, self.features[0].shape[1]))
        counts = np.concatenate(self.counts, out=lanes.empty(self.n_rows, self.counts[0].shape[1]))
        tiles, blocks = np.array(self.tiles, TILE), np.array(self.blocks, BLOCK)
        surfaces, links = np.array(self.surfaces, SURFACE), np.array(self.links, LINK)
        seats, constants, copies = tuple(range(self.n_seats)), np.array(self.constants), np.concatenate(self.copies)
        tables = tiles, blocks, surfaces, links, constants, copies
        columns = lanes.empty(self.n_rows, max((each.shape[1] for _, each in self.biases), default=0))
        for start, each in self.biases:
            columns[start : start + len(each), : each.shape[1]] = each
        biases = Biases(np.array([entry for each in self.entries for entry in each], ENTRY), columns)
        return Design(seats, self.layout.mixtures, *tables, features, counts, self.panels.panels(biases))


def _bias_entries(layout: Layout) -> list[list[tuple]]:
    """Those of each task."""
    entries: list[list[tuple]] = [[] for _ in layout.responses]
    n_columns = [0] * len(entries)
    for term, (weights, scale) in zip(layout.biases, layout.bias_positions, strict=True):
        n_powers = N_POWERS if term.scale else 1
        for (column, response), weight in np.ndenumerate(weights):
            first = n_columns[term.task] + column * n_powers
            entries[term.task] += [(first + power, power, weight, scale.sum(), response) for power in range(n_powers)]
        n_columns[term.task] += term.n_columns * n_powers
    return entries


def _combined(weights: np.ndarray, stimuli: np.ndarray, is_circular: np.ndarray) -> np.ndarray:
    """A weighted sum of each trial's stimuli, which on a circle are first brought nearest to the first of them."""
    if is_circular.any():
        stimuli = stimuli - np.round(stimuli - stimuli[:, np.flatnonzero(weights)[:1]]) * is_circular
    return np.einsum("s,tsf->tf", weights, stimuli)


def _terms(batch: Batch, layout: Layout) -> dict[tuple[int, int, float], list[tuple[np.ndarray, list[int]]]]:
    """For each surface (mixture, noise, factor), its terms: weights on the stimuli, and the hypotheses that add it."""
    task, surfaces = batch.task, defaultdict(list)
    for source in task.sources:
        hypotheses = [number for number, hypothesis in enumerate(task.hypotheses) if source in hypothesis]
        seen, noise = np.eye(task.n_stimuli)[list(source.stimuli)], layout.noise(batch.levels[source.stimuli[0]])
        if source.distribution in batch.mixtures:
            mixture = batch.mixtures[source.distribution]
            surfaces[mixture, noise, 1 / len(seen)].append((seen.mean(axis=0), hypotheses))
        for m in range(1, len(seen)):
            contrast = (seen[:m].sum(axis=0) - m * seen[m]) / np.sqrt(m * (m + 1))
            surfaces[noise, noise, 0.0].append((contrast, hypotheses))
    return surfaces
