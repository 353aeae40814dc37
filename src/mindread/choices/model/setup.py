"""What a fit is about: its tasks, distributions and noise levels by name, and where they sit in the model's vector."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mindread.choices.model import estimates
from mindread.choices.model.biases import Bias, BiasParameter, biases_of
from mindread.choices.model.labels import Labels, groups_of
from mindread.choices.model.refusals import (
    check_bounds,
    check_estimates,
    check_keys,
    check_options,
    check_tasks,
    check_units,
)
from mindread.choices.trials import Trials
from mindread.files.cells import key
from mindread.observer.batch import Batch
from mindread.observer.effects import Structure
from mindread.observer.evaluate import log_densities, probabilities
from mindread.observer.layout import Layout
from mindread.observer.parameters import ATTENTION
from mindread.observer.perception import Perception
from mindread.observer.priors import Priors
from mindread.observer.space import FeatureSpace
from mindread.observer.structure import Units, build
from mindread.observer.target import draw_from_priors
from mindread.observer.tasks import CHOICE, COMPARISON, UNIFORM, Task
from mindread.observer.truncation import mass_inside
from mindread.runtime.errors import MindreadError

MAX_RESPONSES = 32
MAX_LEVELS = 64
"""Of noise."""


@dataclass(frozen=True, eq=False)
class Setup:
    space: FeatureSpace
    tasks: tuple[Task, ...]
    distributions: Labels
    noise_levels: Labels
    priors: Priors
    perception: Perception = field(default_factory=Perception)
    rounding: float = 0.0
    """The step to which estimates were rounded, in the model's units."""
    is_blind: bool = False
    """Whether the trials say nothing of P, since all are comparisons with equal noise on both sides."""
    biases: tuple[Bias, ...] = ()

    def __post_init__(self) -> None:
        check_tasks(self.tasks, self.space, self.perception)

    @classmethod
    def of(
        cls,
        sets: Sequence[Trials],
        bounds: Any,
        log_scale: Any,
        priors: Any,
        checked: bool = True,
        circular: Any = (),
        **options: Any,
    ) -> "Setup":
        """The set-up of these trials. Sets with the same task share its blocks. `options` are a `Perception`'s.

        A stored fit is not `checked`, since it must open whatever would be refused today.
        """
        features = sets[0].features
        stimuli = [stimuli_in(features, trials) for trials in sets]
        tasks: list[Task] = []
        for trials in sets:
            if _match(tasks, trials.task) is None:
                tasks.append(trials.task)
        perception, priors = Perception.of(tasks, **options), Priors.of(priors)
        points = np.concatenate([each.reshape(-1, len(features)) for each in stimuli])
        estimated = [trials for trials in sets if trials.task.is_estimation and trials.response is not None]
        answers = np.concatenate([np.zeros(0), *(np.asarray(trials.response) for trials in estimated)])
        if len(answers) and len(features) == 1:  # P's mass beyond the stimuli shows in the estimates
            usual = np.nanquantile(answers, [0.01, 0.99], method="nearest")
            points = np.vstack([points, usual[np.isfinite(usual) & ((usual > 0) | (not log_scale)), None]])
        space = FeatureSpace.around(features, points, bounds, log_scale, circular)
        check_tasks(tasks, space, perception)
        if checked:
            check_options(tasks, perception)
            for trials in estimated:
                check_estimates(trials, space)
            check_units(space)
            check_bounds(space, stimuli)
            check_keys(sets, stimuli)
        names = Labels({key(name): name for task in tasks for name in task.distributions}.values())
        known = {names[names.position(name, "distribution")]: stated for name, stated in priors.known.items()}
        noise_levels = Labels.among(None if it.noise_level is None else it.noise_level.ravel() for it in sets)
        if len(noise_levels) > MAX_LEVELS:
            raise MindreadError(f"noise_by has {len(noise_levels)} levels, and the limit is {MAX_LEVELS}. Bin them.")
        if (most := max(task.n_responses for task in tasks)) > MAX_RESPONSES:
            raise MindreadError(f"The task has {most} responses, and the limit is {MAX_RESPONSES}.")
        inferred = Labels(name for name in names if known.get(name) != UNIFORM)
        rounding = estimates.rounding_step(answers) / space.range[0]
        if rounding and space.log_scale:
            rounding /= np.median(answers)
        setup = cls(
            space,
            tuple(tasks),
            inferred,
            noise_levels,
            replace(priors.filled_in(space), known=known),
            perception,
            rounding,
        )
        is_blind = all(it.task.kind == COMPARISON and not np.ptp(setup.levels_of(it), axis=1).any() for it in sets)
        biases = biases_of(sets, [setup.task_number(trials.task) for trials in sets], space)
        return replace(setup, is_blind=is_blind, biases=biases)

    @property
    def options(self) -> dict[str, Any]:
        """What `fit` takes, beside the bounds, the log scale and the priors, to have this model."""
        return {"circular": list(self.space.circular)} | asdict(self.perception)

    @cached_property
    def layout(self) -> Layout:
        sizes, responses = self.priors.sizes(self.distributions), tuple(task.n_responses for task in self.tasks)
        kinds, circular = tuple(task.kind for task in self.tasks), np.flatnonzero(self.space.is_circular)
        n_features, n_levels = len(self.space.features), len(self.noise_levels)
        biases = tuple(bias.in_layout for bias in self.biases)
        return Layout(n_features, sizes, n_levels, responses, kinds, self.perception, tuple(circular.tolist()), biases)

    @cached_property
    def bias_parameters(self) -> list[BiasParameter]:
        """One for each of the coordinates `layout.of_biases`."""
        is_one_task = len({bias.number for bias in self.biases}) == 1
        return [
            it for bias in self.biases for it in bias.parameters("" if is_one_task else self.task_labels[bias.number])
        ]

    def bias_columns(self, trials: Trials) -> list[np.ndarray]:
        """(trial, column, power) for each of the task's terms. Trials without any history have no such bias."""
        number, order = _match(self.tasks, trials.task) or (0, [])
        own = [bias for bias in self.biases if bias.number == number and trials.history is not None]
        stimuli = self.space.to_model(stimuli_in(self.space.features, trials)) if own else np.zeros(0)
        return [bias.columns(trials, stimuli, order) for bias in own]

    @cached_property
    def prior_table(self) -> np.ndarray:
        return self.priors.table(self.layout, self.space, self.distributions)

    @property
    def task_labels(self) -> Labels:
        names = [task.name for task in self.tasks]
        return Labels(name if name not in names[:at] else f"{name} {at + 1}" for at, name in enumerate(names))

    @property
    def determines_noise(self) -> bool:
        """Whether the tasks tell the noise from a distribution's width, or need not, since all are known."""
        all_known = all(name in self.priors.known for name in self.distributions)
        return all_known or any(task.shares_sources or task.kind != CHOICE for task in self.tasks)

    def draw_from_prior(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return draw_from_priors(self.prior_table, rng, n)

    def structure(self, units: Units, pooling: str) -> Structure:
        """The hierarchy over these units. Noise varies only where choices can tell it from a distribution's width.

        Categorisation shows only boundaries, which whole categories can move, turn and sharpen. To let their components
        drift as well would predict no better, and take twice as long.
        """
        components_drift = any(task.name != "categorisation" for task in self.tasks)
        noise_varies = self.determines_noise or len(self.noise_levels) > 1 or self.perception.percept == "noisy"
        is_partial = pooling != "complete" and not self.is_blind
        return build(self.layout, self.prior_table, units, is_partial, noise_varies, components_drift)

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

    def levels_of(self, trials: Trials) -> np.ndarray:
        """(trial, stimulus) positions in `noise_levels`."""
        shape, labels = trials.stimuli.shape[:2], trials.noise_levels
        if not any(self.noise_levels):
            return np.zeros(shape, int)
        column = None if labels is None else labels.ravel()
        return self.noise_levels.positions(column, shape[0] * shape[1], "noise level").reshape(shape)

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
        levels, stimuli = self.levels_of(trials), self.space.to_model(stimuli_in(self.space.features, trials))
        if trials.response is None:
            response = None
        elif task.is_estimation:
            response = stimuli[:, 0, 0] + estimates.errors(self.space, trials.stimuli[:, 0, 0], trials.response)
        else:
            response = np.array(order)[trials.response]
        codes = levels[:, 0] if np.ndim(trials.noise_level) < 2 else np.unique(levels, axis=0, return_inverse=True)[1]  # type: ignore[arg-type]
        scale, parts = (self.rounding, self.space.range[0] if self.space.log_scale else 0.0), []
        columns = [each.reshape(len(trials), -1) for each in self.bias_columns(trials)]
        for _, rows in groups_of(codes):
            answers, level = None if response is None else response[rows], tuple(levels[rows[0]].tolist())
            bias = np.hstack([each[rows] for each in columns]) if columns else None
            parts.append((rows, Batch(task, stimuli[rows], answers, mixtures, number, level, unit[rows], *scale, bias)))
        return parts

    def including(self, x: np.ndarray, task: Task) -> tuple["Setup", np.ndarray, int]:
        """A set-up and observers that have this task, and its number. If it is new, π is even and the rest typical."""
        if (number := self.task_number(task)) is not None:
            return self, x, number
        wider, number = replace(self, tasks=(*self.tasks, task)), len(self.tasks)
        x = np.hstack([x, np.zeros((len(x), wider.layout.size - self.layout.size))])
        for block in (slot.block for slot in wider.layout.slots if slot.task == number):
            even = np.full(task.n_responses, 1 / task.n_responses)
            values = even if block.axis else self.priors.typical(block) / block.unit(self.space.range)
            wider.layout.write(x, block, number, values)
        return wider, x, number

    def probabilities(self, x: np.ndarray, trials: Trials) -> np.ndarray:
        """P(response) (observer, trial, response) or, in estimation, the columns that `estimates` describes."""
        setup, x, number = self.including(x, trials.task)
        if trials.task.is_estimation:
            shown = stimuli_in(self.space.features, trials)[:, 0, 0]
            given, kappa = (
                shown if trials.response is None else trials.response,
                setup.layout.read(x, ATTENTION, number),
            )
            return estimates.with_lapses(self.space, setup._by_batch(x, trials), kappa, shown, given)
        result, order = setup._by_batch(x, trials), setup.response_order(trials.task)
        return result if order == sorted(order) else result[:, :, order]

    def shares(self, x: np.ndarray, trials: Trials) -> np.ndarray:
        """As `probabilities`, with an estimate's range cut into a few bins."""
        if not trials.task.is_estimation:
            return self.probabilities(x, trials)
        return estimates.binned(*self._of_estimates(x, trials))

    def predicted(self, task: Task, probabilities: np.ndarray) -> np.ndarray:
        """What `predict` returns, from `probabilities` that have been averaged over observers."""
        if task.is_estimation:
            return estimates.expected(self.space, probabilities)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def responses(self, x: np.ndarray, trials: Trials, chances: np.ndarray) -> np.ndarray:
        """One observer's random responses, from uniform `chances`: (trial, 1), or (trial, 2) in estimation."""
        if trials.task.is_estimation:
            attending, stimuli, kappa = self._of_estimates(x[None], trials)
            return estimates.drawn(self.space, attending, stimuli, kappa[0], chances)
        shares = self.predicted(trials.task, self.probabilities(x[None], trials)[0].astype(float))
        return (chances > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)

    def _of_estimates(self, x: np.ndarray, trials: Trials) -> tuple[estimates.Attending, np.ndarray, np.ndarray]:
        """What these observers do when they attend, the stimuli in the model's units, and each observer's κ."""
        setup, x, number = self.including(x, trials.task)

        def attending(responses: np.ndarray | None) -> np.ndarray:
            n = 1 if responses is None else responses.shape[1]
            repeated = replace(trials, response=None)[np.repeat(np.arange(len(trials)), n)]
            found = setup._by_batch(x, repeated, None if responses is None else responses.ravel())
            return found.reshape(len(x), len(trials), n, -1)

        stimuli = self.space.to_model(stimuli_in(self.space.features, trials))[:, 0, 0]
        return attending, stimuli, setup.layout.read(x, ATTENTION, number)

    def _by_batch(self, x: np.ndarray, trials: Trials, responses: np.ndarray | None = None) -> np.ndarray:
        n_columns = estimates.N_PREDICTIONS if trials.task.is_estimation else trials.task.n_responses
        result = np.empty((len(x), len(trials), n_columns), np.float32)
        for rows, batch in self.batches(trials):
            asked = batch if responses is None else batch._replace(response=responses[rows])
            result[:, rows] = probabilities(self.layout, x, asked)
        return result

    def on_lines(self, x: np.ndarray, mixture: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A mixture's weights, means and covariances over the features that are not circular."""
        (weights, means, covariances), kept = self.layout.read_mixture(x, mixture), ~self.space.is_circular
        return weights, means[..., kept], covariances[..., kept, :][..., kept]

    def density(self, x: np.ndarray, points: np.ndarray, mixture: int, renormalise: bool = True) -> np.ndarray:
        """(observer, point), per unit of the user's features."""
        in_model_units = log_densities(self.layout, x, mixture, self.space.to_model(points))
        log_density = in_model_units + self.space.log_jacobian(points)
        if renormalise and not self.space.is_circular.all():
            log_density -= np.log(mass_inside(*self.on_lines(x, mixture)))[:, None]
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
        if task.kind != CHOICE or each.kind != CHOICE:
            if each.kind == task.kind:
                return number, list(range(task.n_responses))
        elif each.name == task.name and sorted(theirs := _hypotheses(each)) == sorted(wanted):
            return number, [theirs.index(hypothesis) for hypothesis in wanted]
    return None


def _hypotheses(task: Task) -> list[list[tuple[tuple[int, ...], str]]]:
    return [[(source.stimuli, key(source.distribution)) for source in each] for each in task.hypotheses]
