"""What the kernels of noisy percepts work on.

A *panel* is one observer's trials of one task on one feature, with one noise level for each stimulus. What depends only
on the observer, such as the estimate that follows from each percept, is found once a panel on a grid.

Each response rule is a kernel `(panels, number, counts, scratch, state, x, dx, out)` that returns the log likelihood of
panel `number`. Unless they are empty, it adds the gradient to `dx` and to `state`, and writes predictions to `out`.
"""

from typing import NamedTuple

import numpy as np

Grid = tuple[float, float, int]
"""The first node, the step, and the number of nodes."""


def record(integers: str, **others: type) -> np.dtype:
    return np.dtype([(name, np.int32) for name in integers.split()] + list(others.items()), align=True)


# Pairs such as (source, source_stop) are ranges in the table of that name.
PANEL = record(
    "kernel n_stimuli n_responses row points n_vectors noise source source_stop sample sample_stop n_images "
    "rule encoding encoding_weights behaviour attention bias bias_stop",
    rounding=np.float32,
    stretch=np.float32,
)
"""`row` is its first vector of counts, and `points` that of stimuli. `behaviour` is the task's first coordinate.

`n_images` is 1 on a line and 3 on a circle. `rounding` is the step to which estimates were rounded. `stretch` is the
range of the natural log, for a feature on a log scale, and otherwise 0.
"""
SOURCE = record("mixture size", stimuli=np.int64, hypotheses=np.int64)
"""`stimuli` and `hypotheses` are sets, as bits. A uniform source has no components."""

POINT, LOG_DENSITY, D_LOG_DENSITY, D_POINT, IMAGE, D_IMAGE, GAIN, N_NODE_TABLES = range(8)
"""The tables of `Scratch.nodes[slot]`. IMAGE is a percept's estimate or, on the axis, a value's code."""
AXIS = 2
"""The slot of the grid over the feature's true values. Those before it are of the stimuli's percepts."""
VALUE, D_VALUE = range(2)


class Biases(NamedTuple):
    entries: np.ndarray
    """Of `responses.trial_bias`. A block or a panel has a range of them."""
    columns: np.ndarray
    """Lanes (vector, column), in the order of the counts."""


class Panels(NamedTuple):
    table: np.ndarray
    noises: np.ndarray
    """The mixture that is each stimulus's noise."""
    sources: np.ndarray
    samples: np.ndarray
    """(sample, 1 + stimulus) a weight, and each stimulus's standard normal error."""
    points: np.ndarray
    """Lanes (vector, column) of the stimuli. In estimation there follow the response, and a guess's density there."""
    basis: np.ndarray
    """(fineness, weight, node) the functions of a free encoding, on the axis."""
    reach: float
    """The axis runs from −reach to reach."""
    biases: Biases


class Scratch(NamedTuple):
    nodes: np.ndarray
    shares: np.ndarray
    """Lanes (slot, vector, component)."""
    components: np.ndarray
    percepts: np.ndarray
    """(stimulus, VALUE or D_VALUE, trial or node)"""
    beliefs: np.ndarray
    """Lanes (stimulus, VALUE or D_VALUE, vector of percepts, node of the axis)."""
    spans: np.ndarray
    """(stimulus, vector of percepts, 2) the nodes of the axis outside which those beliefs are 0."""
    packets: np.ndarray
    terms: np.ndarray
    """Lanes (table, node), of one vector of trials."""
    rows: np.ndarray
    trial_rows: np.ndarray
    bias: np.ndarray
    factors: np.ndarray
