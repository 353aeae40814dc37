"""Trials arranged as panels, for the response rules that need a grid of percepts or a noise for each stimulus."""

from typing import Any

import numpy as np

from mindread.observer.batch import Batch
from mindread.observer.layout import Layout
from mindread.observer.panels import AXIS, N_NODE_TABLES, PANEL, SOURCE, Biases, Panels, Scratch
from mindread.observer.parameters import ATTENTION, ENCODING_WEIGHTS, N_WAVES
from mindread.observer.perception import EFFICIENT, ENCODINGS, EVEN, FREE, MEAN, RULES
from mindread.observer.percepts.encoding import FINENESSES, waves
from mindread.observer.percepts.noise import MOST_NODES_A_UNIT
from mindread.observer.percepts.packets import N_PACKET_TABLES, N_TERMS
from mindread.observer.responses.comparison import comparison
from mindread.observer.responses.estimation import estimation
from mindread.observer.responses.guess import guess_density
from mindread.observer.responses.noisy_choice import noisy_choice, samples
from mindread.observer.responses.noisy_sorting import noisy_sorting
from mindread.observer.tasks import CHOICE, COMPARISON, ESTIMATION
from mindread.runtime import lanes
from mindread.runtime.errors import MindreadError
from mindread.runtime.lanes import WIDTH, in_lanes

KERNELS = (estimation, comparison, noisy_sorting, noisy_choice)
_FURTHEST = 5  # ranges from the middle of the bounds


def kernel_for(layout: Layout, batch: Batch) -> Any:
    """The response rule of a batch, or None if the surfaces of `design` can answer for it."""
    task = batch.task
    if task.kind != CHOICE:
        return {ESTIMATION: estimation, COMPARISON: comparison}[task.kind]
    if layout.perception.percept == "noisy":
        return noisy_sorting if task.n_stimuli == 1 and batch.bias is None else noisy_choice
    is_unequal = any(len({batch.levels[at] for at in source.stimuli}) > 1 for source in task.sources)
    if is_unequal and layout.n_features > 1:
        raise MindreadError(
            "Stimuli that may be one object can differ in their noise only on one feature. Give noise_by one column."
        )
    return noisy_choice if is_unequal else None


class PanelBuilder:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.table: list[tuple] = []
        self.noises: list[int] = []
        self.sources: list[tuple] = []
        self.samples: list[np.ndarray] = []
        self.points: list[np.ndarray] = []
        self.n_points = self.n_samples = 0
        self.furthest = 0.5

    def add(self, batch: Batch, rows: np.ndarray, row: int, biases: tuple[int, int]) -> None:
        """Add a panel whose counts start at vector `row`, from `Batch.rows` in order."""
        layout, task, points = self.layout, batch.task, rows[:, :, 0]
        is_circular, kernel = layout.is_circular[0], kernel_for(layout, batch)
        if task.kind == ESTIMATION:
            responses, stimuli = points.T
            points = np.column_stack([stimuli, responses, guess_density(responses, is_circular)])
        elif task.kind == COMPARISON and is_circular:  # the larger is the one further round, by the short way
            points = np.column_stack([points[:, 0], points[:, 1] - np.round(points[:, 1] - points[:, 0])])
        self.furthest = max(self.furthest, np.abs(points[:, : task.n_stimuli]).max())
        if self.furthest > _FURTHEST:
            raise MindreadError(f"A stimulus lies {self.furthest:.0f} ranges from the middle of the bounds. Check it.")
        self.points.append(in_lanes(np.pad(points, ((0, -len(points) % WIDTH), (0, 0)), "edge")))

        first_source, first_sample = len(self.sources), self.n_samples
        for source in task.sources:
            mixture = batch.mixtures.get(source.distribution)
            size = 0 if mixture is None else layout.components[mixture]
            hypotheses = sum(1 << at for at, hypothesis in enumerate(task.hypotheses) if source in hypothesis)
            self.sources.append((mixture or 0, size, sum(1 << at for at in source.stimuli), hypotheses))
        if kernel is noisy_choice:
            self.samples.append(samples(task.n_stimuli, layout.perception.percept == "noisy"))
            self.n_samples += len(self.samples[-1])
        rule, encoding = RULES.index(layout.perception.rule), ENCODINGS.index(layout.perception.encoding)
        if task.kind == CHOICE:
            rule, encoding = MEAN, EVEN
        elif encoding == EFFICIENT and not batch.mixtures:  # that of a uniform distribution
            encoding = EVEN
        found = {
            "kernel": KERNELS.index(kernel),
            "n_stimuli": task.n_stimuli,
            "n_responses": task.n_responses,
            "row": row,
            "points": self.n_points,
            "n_vectors": len(self.points[-1]),
            "noise": len(self.noises),
            "source": first_source,
            "source_stop": len(self.sources),
            "sample": first_sample,
            "sample_stop": self.n_samples,
            "n_images": 3 if is_circular else 1,
            "rule": rule,
            "encoding": encoding,
            "encoding_weights": layout.positions(ENCODING_WEIGHTS, None)[0] if encoding == FREE else 0,
            "behaviour": layout.start_of(batch.task_number),
            "attention": layout.positions(ATTENTION, batch.task_number)[0],
            "bias": biases[0],
            "bias_stop": biases[1],
            "rounding": batch.rounding,
            "stretch": batch.stretch,
        }
        self.table.append(tuple(found[name] for name in PANEL.names or ()))
        self.noises += map(layout.noise, batch.levels)
        self.n_points += len(self.points[-1])

    def panels(self, biases: Biases) -> Panels:
        table = np.array(self.table, PANEL)
        points = lanes.empty(self.n_points, max((each.shape[1] for each in self.points), default=0))
        for start, each in zip(table["points"], self.points, strict=True):
            points[start : start + len(each), : each.shape[1]] = each
        errors = np.zeros((self.n_samples, 1 + table["n_stimuli"].max(initial=0)), np.float32)
        for start, each in zip(table["sample"][table["sample_stop"] > table["sample"]], self.samples, strict=True):
            errors[start : start + len(each), : each.shape[1]] = each
        reach = float(np.ceil(2 * self.furthest + 1.5) / 2)
        basis = np.zeros((len(FINENESSES), N_WAVES, _axis_size(reach) if FREE in table["encoding"] else 0), np.float32)
        for at, fineness in enumerate(FINENESSES if basis.size else ()):
            basis[at] = waves(np.arange(basis.shape[2]) / fineness - reach, self.layout.is_circular[0])
        noises, sources = np.array(self.noises, np.int32), np.array(self.sources, SOURCE)
        return Panels(table, noises, sources, errors, points, basis, reach, biases)


def scratch_for(panels: Panels) -> Scratch:
    """Room for the least noise, of which memory is taken only as it is used."""
    table = panels.table

    def most(values: np.ndarray) -> int:
        return int(values.max(initial=0))

    n_nodes = int(2 * panels.reach * MOST_NODES_A_UNIT) // WIDTH if len(table) else 0
    n = max(n_nodes, most(table["n_vectors"]), most(table["sample_stop"] - table["sample"])) + 3
    n_slots, n_responses = max(AXIS + 1, most(table["source_stop"] - table["source"])), most(table["n_responses"])
    n_axis = _axis_size(panels.reach) if most(table["rule"]) or most(table["encoding"]) else 0
    return Scratch(
        nodes=lanes.empty(n_slots, N_NODE_TABLES, n).reshape(n_slots, N_NODE_TABLES, -1),
        shares=lanes.empty(n_slots, n, most(panels.sources["size"]) * most(table["n_images"]) + 1),
        components=lanes.empty(2),
        percepts=np.zeros((most(table["n_stimuli"]), 2, n * WIDTH), np.float32),
        beliefs=lanes.empty(min(most(table["n_stimuli"]), 2), 2, n_nodes + 3, n_axis),
        spans=np.zeros((2, n_nodes + 3, 2), np.int64),
        packets=np.zeros((N_PACKET_TABLES, n * WIDTH), np.float32),
        terms=lanes.empty(N_TERMS, (n_nodes + 3) * WIDTH + 5 if len(table) else 0),
        rows=lanes.empty(n, 3, n_responses),
        trial_rows=lanes.empty(1, 3, n_responses),
        bias=lanes.empty(2, n_responses),
        factors=lanes.empty(2, len(panels.biases.entries)),
    )


def _axis_size(reach: float) -> int:
    return int(2 * reach * FINENESSES[-1]) + WIDTH
