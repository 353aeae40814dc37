"""The point of subjective equality and the threshold of a comparison, for each pair of noise levels."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from mindread.choices.measures.base import Quantity, name_of
from mindread.choices.model.draws import Draws
from mindread.choices.model.setup import Setup
from mindread.choices.trials import Trials
from mindread.observer.parameters import ATTENTION
from mindread.observer.tasks import COMPARISON, resolve_task

_OFFSETS = np.sinh(np.linspace(-5.5, 5.5, 63)) / np.sinh(5.5)  # of the range, finest near 0


class Pairing(NamedTuple):
    """The comparisons that have one noise level for the first stimulus, and one for the second."""

    levels: tuple[str, ...]
    varied: int
    """The stimulus that takes more values. The other is the standard."""
    standard: float
    """Its median, in the model's units."""

    @property
    def label(self) -> str:
        return self.levels[0] if self.levels[0] == self.levels[1] else " v ".join(self.levels)


def pairings(fit: Draws) -> list[Pairing]:
    setup, own = fit.setup, [trials for trials in fit.trials if trials.task.kind == COMPARISON]
    stimuli = np.concatenate([setup.space.to_model(trials.stimuli)[:, :, 0] for trials in own])
    pairs, which = np.unique(np.concatenate(list(map(setup.levels_of, own))), axis=0, return_inverse=True)
    found = []
    for at, pair in enumerate(pairs):
        first, second = stimuli[which == at].T
        varied = int(len(np.unique(second)) > 1.5 * len(np.unique(first)))
        standard = np.quantile(first if varied else second, 0.5, method="lower")
        found.append(Pairing(tuple(setup.noise_levels[level] for level in pair), varied, float(standard)))
    return found


class Thresholds:
    """With the standard at its median: the value of the varied stimulus that seems equal to it, and the threshold.

    That is half the distance from 16% to 84% "larger" when the person attends, so it is the SD of a cumulative normal.
    """

    def __init__(self, fit: Draws) -> None:
        self.space, self.pairings = fit.setup.space, pairings(fit)
        self.quantities: list[Quantity] = []
        for pairing in self.pairings:
            where = f" at noise level {pairing.label}" if pairing.label else ""
            is_log, period = bool(self.space.log_scale), self.space.range[0] if self.space.circular else 0
            words = f"the point of subjective equality{where}"
            self.quantities += [
                Quantity(name_of("pse", pairing.label), "pse", words, is_scale=is_log, period=period),
                Quantity(name_of("threshold", pairing.label), "threshold", f"the threshold{where}", is_scale=True),
            ]

    def __call__(self, setup: Setup, x: np.ndarray, condition: int, like: np.ndarray | None = None) -> np.ndarray:
        setup, x, number = setup.including(x.copy(), task := resolve_task(COMPARISON))
        setup.layout.write(x, ATTENTION, number, 1)
        offsets, draws, columns = _OFFSETS * (0.49 if self.space.circular else 1), np.arange(len(x)), []
        for levels, varied, standard in self.pairings:
            stimuli = standard + offsets[:, None, None] * (np.arange(2) == varied)[:, None]
            noise = np.tile(np.array(levels, object), (len(offsets), 1))
            trials = Trials(task, self.space.to_user(stimuli), None, ("", ""), self.space.features, noise_level=noise)
            scores = ndtri(setup.probabilities(x, trials)[:, :, varied].clip(1e-5, 1 - 1e-5).astype(float))
            places = []
            for level in (-1, 0, 1):
                at = (scores[:, 1:-1] < level).sum(axis=1)
                part = (level - scores[draws, at]) / np.maximum(scores[draws, at + 1] - scores[draws, at], 1e-6)
                places.append(offsets[at] + part.clip(-5, 5) * np.diff(offsets)[at])
            threshold = np.maximum(places[2] - places[0], 1e-6) / 2 * self.space.range[0]
            columns += [self.space.to_user(standard + places[1][:, None])[:, 0], threshold]
        return np.transpose(columns)
