"""What a fit is about: its tasks, distributions and noise levels by name, and where they sit in the model's vector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mindread.choices.labels import Labels, groups_of
from mindread.choices.setup_checks import check_bounds, check_keys, check_units
from mindread.choices.trials import Trials
from mindread.files.cells import key
from mindread.observer import effects
from mindread.observer.design import Batch
from mindread.observer.evaluate import log_densities, probabilities
from mindread.observer.layout import Layout
from mindread.observer.priors import Priors
from mindread.observer.space import Space
from mindread.observer.target import draw_from_priors
from mindread.observer.tasks import UNIFORM, Task
from mindread.observer.truncation import mass_inside
from mindread.runtime.errors import MindreadError

MAX_RESPONSES = 32
MAX_LEVELS = 64
"""Of conditions, and of noise."""


@dataclass(frozen=True, eq=False)
class Setup:
    space: Space
    tasks: tuple[Task, ...]
    distributions: Labels
    noise_levels: Labels
    priors: Priors

    @classmethod
    def of(cls, sets: Sequence[Trials], bounds: Any, log_scale: Any, priors: Any, checked: bool = True) -> "Setup":
        """The set-up of these trials. Sets with the same task share its π, β and κ.

        A stored fit is not `checked`, since it must open whatever would be refused today.
        """
        features = sets[0].features
        stimuli = [stimuli_in(features, trials) for trials in sets]
        points = np.concatenate([each.reshape(-1, len(features)) for each in stimuli])
        space, priors = Space.around(features, points, bounds, log_scale), Priors.of(priors)
        if checked:
            check_units(space)
            check_bounds(space, stimuli)
            check_keys(sets, stimuli)
        tasks: list[Task] = []
        for trials in sets:
            if _match(tasks, trials.task) is None:
                tasks.append(trials.task)
        names = Labels({key(name): name for task in tasks for name in task.distributions}.values())
        known = {names[names.position(name, "distribution")]: stated for name, stated in priors.known.items()}
        noise_levels = Labels.among(trials.noise_level for trials in sets)
        if len(noise_levels) > MAX_LEVELS:
            raise MindreadError(f"noise_by has {len(noise_levels)} levels, and the limit is {MAX_LEVELS}. Bin them.")
        if (most := max(task.n_responses for task in tasks)) > MAX_RESPONSES:
            raise MindreadError(f"The task has {most} responses, and the limit is {MAX_RESPONSES}.")
        inferred = Labels(name for name in names if known.get(name) != UNIFORM)
        return cls(space, tuple(tasks), inferred, noise_levels, replace(priors.filled_in(space), known=known))

    @cached_property
    def layout(self) -> Layout:
        sizes, responses = self.priors.sizes(self.distributions), tuple(task.n_responses for task in self.tasks)
        return Layout(len(self.space.features), sizes, len(self.noise_levels), responses)

    @cached_property
    def prior_table(self) -> np.ndarray:
        return self.priors.table(self.layout, self.space, self.distributions)

    @property
    def task_labels(self) -> Labels:
        names = [task.name for task in self.tasks]
        return Labels(name if name not in names[:at] else f"{name} {at + 1}" for at, name in enumerate(names))

    @property
    def determines_noise(self) -> bool:
        """Whether choices tell the noise from a distribution's width: by a shared source, or since all are known."""
        all_known = all(name in self.priors.known for name in self.distributions)
        return all_known or any(task.shares_sources for task in self.tasks)

    def draw_from_prior(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return draw_from_priors(self.prior_table, rng, n)

    def structure(self, person: np.ndarray, condition: np.ndarray, pooling: str) -> effects.Structure:
        """The hierarchy over these units. Noise varies only where choices can tell it from a distribution's width."""
        noise_varies = self.determines_noise or len(self.noise_levels) > 1
        return effects.build(self.layout, self.prior_table, person, condition, pooling != "complete", noise_varies)

    def mixture(self, name: Any) -> int:
        """The number of the distribution of this name, which may be left out if there is only one."""
        if name is None and len(self.distributions) == 1:
            return 0
        return self.distributions.position("" if name is None else name, "distribution (of=)")

    def task_number(self, task: Task) -> int | None:
        return (_match(self.tasks, task) or (None,))[0]

    def response_order(self, task: Task) -> list[int]:
        """Where each of this task's responses stands in the fitted task, which may list them in another order."""
        return (_match(self.tasks, task) or (0, []))[1]

    def batches(self, trials: Trials, unit: np.ndarray | int = 0) -> list[tuple[np.ndarray, Batch]]:
        """Trials of one of the tasks, split by noise level: each part's positions, and its batch."""
        number, order = _match(self.tasks, trials.task) or (0, [])
        task, unit = self.tasks[number], np.broadcast_to(unit, len(trials))
        stated = Labels(self.priors.known)
        mixtures = {
            name: self.distributions.position(name, "distribution")
            for name in task.distributions
            if self.distributions.find(name) is not None or stated.find(name) is None
        }
        levels = (
            self.noise_levels.positions(trials.noise_level, len(trials), "noise level") if any(self.noise_levels) else 0
        )
        stimuli = self.space.to_model(stimuli_in(self.space.features, trials))
        response = None if trials.response is None else np.array(order)[trials.response]
        parts = []
        for level, rows in groups_of(np.broadcast_to(levels, len(trials))):
            answers = None if response is None else response[rows]
            parts.append((rows, Batch(task, stimuli[rows], answers, mixtures, number, level, unit[rows])))
        return parts

    def probabilities(self, x: np.ndarray, trials: Trials) -> np.ndarray:
        """P(response) (observer, trial, response). In a task that was not fitted, π is even and β and κ are typical."""
        match = _match(self.tasks, trials.task)
        if match is None:
            wider = replace(self, tasks=(*self.tasks, trials.task))
            n, extra = trials.task.n_responses, np.zeros((len(x), wider.layout.size - self.layout.size))
            x = np.hstack([x, extra])
            wider.layout.write_behaviour(x, len(self.tasks), np.full(n, 1 / n), *self.priors.typical())
            return wider.probabilities(x, trials)
        result = np.empty((len(x), len(trials), trials.task.n_responses), np.float32)
        for rows, batch in self.batches(trials):
            result[:, rows] = probabilities(self.layout, x, batch)
        return result if match[1] == sorted(match[1]) else result[:, :, match[1]]

    def density(self, x: np.ndarray, points: np.ndarray, mixture: int, renormalise: bool = True) -> np.ndarray:
        """(observer, point), per unit of the user's features."""
        in_model_units = log_densities(self.layout, x, mixture, self.space.to_model(points))
        log_density = in_model_units + self.space.log_jacobian(points)
        if renormalise:
            log_density -= np.log(mass_inside(*self.layout.read_mixture(x, mixture)))[:, None]
        return np.exp(log_density, out=log_density)


def stimuli_in(features: tuple[str, ...], trials: Trials) -> np.ndarray:
    """The trials' stimuli over these features: by name where the names agree, and otherwise in the order given."""
    if len(trials.features) != len(features):
        raise MindreadError(
            f"These trials have {len(trials.features)} features ({', '.join(trials.features)}), "
            f"but {len(features)} are needed: {', '.join(features)}."
        )
    order = [Labels(trials.features).find(name) for name in features]
    return trials.stimuli if None in order or len(set(order)) < len(order) else trials.stimuli[:, :, np.array(order)]


def _match(tasks: Sequence[Task], task: Task) -> tuple[int, list[int]] | None:
    """Which of the tasks this is, and where each of its responses stands there."""
    wanted = _hypotheses(task)
    for number, each in enumerate(tasks):
        if each.name == task.name and sorted(theirs := _hypotheses(each)) == sorted(wanted):
            return number, [theirs.index(hypothesis) for hypothesis in wanted]
    return None


def _hypotheses(task: Task) -> list[list[tuple[tuple[int, ...], str]]]:
    return [[(source.stimuli, key(source.distribution)) for source in each] for each in task.hypotheses]
