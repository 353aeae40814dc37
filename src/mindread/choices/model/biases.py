"""How each term of `bias_by` becomes columns for the model, and what its parameters are called.

| The column | Is coded as |
|---|---|
| numbers | their distance from the mean |
| labels, or choices | an indicator for each but the last, less 1/levels |
| a stimulus on a circle | its cosine and its sine |
| in estimation, a past stimulus or response | its distance from this trial's stimulus, which makes a *pull* |

Where there is no value, as before the first trial, the columns are 0. The previous trial's pull is d · exp(−d²/2w²) at
a distance d, so it is greatest at the *reach* w. Columns are scaled so that each weight has a standard normal prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mindread.choices.history import PREVIOUS, RECENT, RESPONSE, STIMULUS, History, Term
from mindread.choices.model.labels import Labels
from mindread.choices.trials import Trials
from mindread.files.cells import key, listed, quoted
from mindread.observer.layout import BiasTerm
from mindread.observer.responses.trial_bias import N_POWERS, polynomial
from mindread.observer.space import FeatureSpace
from mindread.observer.tasks import CHOICE, Task
from mindread.runtime.errors import MindreadError

MAX_BIAS_LEVELS = 12
MEMORY, REACH = "memory", "reach"
TYPICAL_MEMORY, TYPICAL_REACH = 6.0, 0.15  # in trials, and of the range
SPANS = {MEMORY: 3.0, REACH: 1.6}
"""A scale is its typical value times exp(span · t), for t from −1 to 1. Wider spans would need more powers of t."""
_LOG_ODDS, _SHIFT, _PULL = 1.0, 0.05, 0.25  # prior SDs: for an SD of a column, the shift as a share of the range


class BiasParameter(NamedTuple):
    """One coordinate x. Its value in the user's units is `unit` times x or, for a scale, as `SPANS` says."""

    term: str
    kind: str
    where: tuple[str, ...]
    """What tells it from others of its term and kind."""
    words: str
    unit: float

    @property
    def is_scale(self) -> bool:
        return self.kind in (MEMORY, REACH)

    @property
    def name(self) -> str:
        return f"{self.kind}[{', '.join(filter(None, (self.term, *self.where)))}]"

    def read(self, x: np.ndarray) -> np.ndarray:
        return self.unit * (np.exp(SPANS[self.kind] * np.tanh(x / 2)) if self.is_scale else x)

    def write(self, values: np.ndarray) -> np.ndarray:
        if not self.is_scale:
            return values / self.unit
        return 2 * np.arctanh(np.clip(np.log(values / self.unit) / SPANS[self.kind], -1 + 1e-12, 1 - 1e-12))


@dataclass(frozen=True, eq=False)
class Bias:
    """One term in one task."""

    term: Term
    number: int
    task: Task
    responses: tuple[str, ...]
    space: FeatureSpace
    levels: Labels = field(default_factory=Labels)
    centre: float = 0.0
    sd: float = 0.5

    @classmethod
    def of(cls, term: Term, number: int, sets: Sequence[Trials], space: FeatureSpace) -> "Bias":
        """From the sets of trials of one task. The first gives the order of its responses."""
        about = term, number, sets[0].task, sets[0].responses, space
        if term.role == RESPONSE and not sets[0].task.is_estimation:
            return cls(*about, Labels(sets[0].responses))
        if (plain := cls(*about)).is_pull or plain.is_angle:
            return plain
        found = [(trials, _values(trials.history, term)) for trials in sets]
        columns = [values[trials.place] for trials, values in found if values is not None]
        if any(column.dtype == object for column in columns):
            everything = [values[values != ""] for _, values in found if values is not None]
            levels = Labels.among(everything)
            if len(levels) > MAX_BIAS_LEVELS:
                raise MindreadError(
                    f"bias_by has {quoted(term.name)}, with {len(levels)} labels, and the limit is {MAX_BIAS_LEVELS}. "
                    "Give numbers, or fewer labels."
                )
            if len(levels) > 1:
                return cls(*about, levels)
        elif len(np.unique(numbers := np.concatenate([column[~np.isnan(column)] for column in columns]))) > 1:
            return cls(*about, centre=numbers.mean(), sd=numbers.std())
        raise MindreadError(f"bias_by has {quoted(term.name)}, which is the same in every trial. Leave it out.")

    @property
    def is_pull(self) -> bool:
        return self.task.is_estimation and bool(self.term.role)

    @property
    def is_angle(self) -> bool:
        return self.term.role == STIMULUS and self.term.feature in self.space.circular and not self.is_pull

    @property
    def in_layout(self) -> BiasTerm:
        scale = MEMORY if self.term.when == RECENT else REACH if self.is_pull else ""
        return BiasTerm(self.term.name, self.number, 2 if self.is_angle else max(len(self.levels) - 1, 1), scale)

    @property
    def prior_sd(self) -> float:
        """Of the bias that a column gives, roughly."""
        return _LOG_ODDS if self.task.kind == CHOICE else _SHIFT

    @property
    def _gain(self) -> float:
        """An average varies less than what it averages."""
        return _PULL if self.is_pull else self.prior_sd * (2 if self.term.when == RECENT else 1) / self.sd

    def parameters(self, task_label: str) -> list[BiasParameter]:
        """In the order of their coordinates."""
        name, span = self.term.name, float(self.space.range[0])
        source = f"the {self.term.when} {self.term.column}" if self.term.when else self.term.column
        found = []
        if self.is_pull:
            words = f"the pull towards {source}, as a share of a small difference from it"
            found.append(BiasParameter(name, "pull", (task_label,), words, self._gain))
        for column, cause in () if self.is_pull else self._causes(source):
            if self.task.kind != CHOICE:
                words = f"the shift in {'the estimate' if self.task.is_estimation else 'the first stimulus'} {cause}"
                found.append(BiasParameter(name, "shift", (task_label, column), words, self._gain * span))
            for response in self.responses[:-1] if self.task.kind == CHOICE else ():
                over = f" over “{self.responses[-1]}”" if len(self.responses) > 2 else ""
                words = f"the change in the log odds of “{response}”{over} {cause}"
                where = task_label, column, f"towards {response}" if over else ""
                found.append(BiasParameter(name, "log_odds", where, words, self._gain))
        if self.in_layout.scale == MEMORY:
            words = f"the memory for {self.term.column}, in trials"
            found.append(BiasParameter(name, MEMORY, (task_label,), words, TYPICAL_MEMORY))
        elif self.in_layout.scale == REACH:
            words = f"the difference from {source} at which it pulls most"
            found.append(BiasParameter(name, REACH, (task_label,), words, TYPICAL_REACH * span))
        return found

    def _causes(self, source: str) -> list[tuple[str, str]]:
        """For each column, a label if it needs one, and words."""
        if self.is_angle:
            return [(wave, f"for a unit of the {wave} of {source}") for wave in ("cosine", "sine")]
        if not self.levels:
            return [("", f"for a unit of {source}")]
        verb = "has always been" if self.term.when == RECENT else "is"
        return [
            (level if len(self.levels) > 2 else "", f"when {source} {verb} “{level}” and not “{self.levels[-1]}”")
            for level in self.levels[:-1]
        ]

    def columns(self, trials: Trials, stimuli: np.ndarray, order: list[int]) -> np.ndarray:
        """(trial, column, power). `stimuli` are in the model's units, and `order` has the responses' fitted places."""
        history, values = trials.history, _values(trials.history, self.term)
        if history is None or values is None:
            return np.zeros((len(trials), self.in_layout.n_columns, N_POWERS if self.in_layout.scale else 1))
        if (self, *order) not in history.coded:
            history.coded[self, *order] = self._past(history, self._coded(values, order)).astype(np.float32)
        past = np.atleast_3d(history.coded[self, *order][trials.place])
        return self._gain * (self._pull(past, stimuli[:, 0, :1])[:, None] if self.is_pull else past)

    def _coded(self, values: np.ndarray, order: list[int]) -> np.ndarray:
        """(trial, column). For a pull, the cosine and the sine, or whether there is a value and what it is."""
        if self.levels:
            codes = self._positions(values, order)[:, None]
            return np.where(codes < 0, 0, (codes == np.arange(len(self.levels) - 1)) - 1 / len(self.levels))
        if values.dtype == object:
            raise MindreadError(
                f"{quoted(self.term.column)} was fitted as numbers, but here it has {listed(values, 3)}."
            )
        if not (self.is_pull or self.is_angle):
            return np.nan_to_num(values - self.centre)[:, None]
        at = self.space.features.index(self.term.feature) if self.is_angle else 0
        if self.space.is_log[at]:
            values = np.log(np.where(values > 0, values, np.nan))
        points = (values - self.space.middle[at]) / self.space.range[at]
        if self.space.is_circular[at]:
            return np.nan_to_num(np.column_stack([np.cos(2 * np.pi * points), np.sin(2 * np.pi * points)]))
        return np.column_stack([~np.isnan(points), np.nan_to_num(points)])

    def _positions(self, values: np.ndarray, order: list[int]) -> np.ndarray:
        """Among the levels, or −1."""
        if self.term.role == RESPONSE:
            return np.array([*order, -1])[np.nan_to_num(values, nan=-1).astype(int)]
        codes, is_given = np.full(len(values), -1), (values != "") & (values == values)
        codes[is_given] = self.levels.positions(values[is_given], 0, f"{self.term.column} called")
        return codes

    def _past(self, history: History, coded: np.ndarray) -> np.ndarray:
        if self.term.when == RECENT:
            return polynomial(lambda t: history.recent(coded, TYPICAL_MEMORY * np.exp(SPANS[MEMORY] * t)))
        return history.previous(coded) if self.term.when == PREVIOUS else coded

    def _pull(self, past: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """(trial, power). On a circle, the distance d becomes sin(2πd)/2π and d² becomes 2(1 − cos 2πd)/(2π)²."""
        first, second = past[:, 0].astype(float), past[:, 1].astype(float)
        if self.space.circular:
            cosine, sine = np.cos(2 * np.pi * shown), np.sin(2 * np.pi * shown)
            distance = (second * cosine - first * sine) / (2 * np.pi)
            square = np.maximum(1 - first * cosine - second * sine, 0) / (2 * np.pi**2)
        else:
            distance = second - first * shown
            square = distance**2
        if self.term.when == RECENT:
            return distance
        exponent = -square[:, 0] / (2 * TYPICAL_REACH**2)
        return polynomial(lambda t: distance[:, 0] * np.exp(exponent * np.exp(-2 * SPANS[REACH] * t)))

    def distances(self, trials: Trials) -> np.ndarray:
        """(trial,) from each stimulus to what pulls it, the short way round in the model's units, or NaN."""
        history, values = trials.history, _values(trials.history, self.term)
        if history is None or values is None:
            return np.full(len(trials), np.nan)
        first, second = history.previous(self._coded(values, []))[trials.place].T
        places = np.arctan2(second, first) / (2 * np.pi) if self.space.circular else second
        distances = self.space.wrapped(places[:, None] - self.space.to_model(trials.stimuli[:, 0]))[:, 0]
        return np.where((first == 0) & (second == 0), np.nan, distances)

    def pulls(self, x: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """(draw, distance) the previous trial's pull in the model's units, from this term's coordinates (draw, 2)."""
        around = np.cos(2 * np.pi * distances), np.sin(2 * np.pi * distances)
        past = np.column_stack(around if self.space.circular else (np.ones_like(distances), distances))
        powers = self._pull(past[:, :, None], np.zeros((len(distances), 1)))
        return self._gain * x[:, :1] * (np.tanh(x[:, 1:] / 2) ** np.arange(powers.shape[1])) @ powers.T


def biases_of(sets: Sequence[Trials], numbers: Sequence[int | None], space: FeatureSpace) -> tuple[Bias, ...]:
    """The terms of every task. `numbers` are the sets' tasks."""
    found = []
    for number in sorted({number for number in numbers if number is not None}):
        own = [trials for trials, each in zip(sets, numbers, strict=True) if each == number]
        terms = {_identity(term): term for trials in own if trials.history for term in trials.history.terms}
        found += [Bias.of(term, number, own, space) for term in terms.values()]
    return tuple(found)


def _identity(term: Term) -> tuple[str, str]:
    """The response is one column, whatever a table calls it."""
    return term.when, "" if term.role == RESPONSE else key(term.column)


def _values(history: History | None, term: Term) -> np.ndarray | None:
    pairs = zip(history.terms, history.values, strict=True) if history else ()
    return next((values for other, values in pairs if _identity(other) == _identity(term)), None)
