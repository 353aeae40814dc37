"""Where the likelier response changes, which is what a task with one stimulus determines.

A boundary needs a clear favourite on each side, among the stimuli that were tested. Responses that rise from chance, as
accuracy does, have none, however often noise takes them across a half.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit

from mindread.choices.measures.base import CLEAR_LEAD, LIKELY, Quantity, align, name_of, numbered
from mindread.choices.model.draws import Draws
from mindread.choices.model.setup import Setup, stimuli_in
from mindread.choices.trials import Trials
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator

STRAIGHT = 0.8
"""The share of the variance in the response's probability that a plane must explain."""
_N_POINTS = 400
_JITTER = 0.02  # of the range, so that stimuli along one line do not seem to fix the direction
_MOST_PLANES = 10


def sorting_task(setup: Setup) -> int | None:
    """The first task that sorts one stimulus, with those of two responses first."""
    sorting = [at for at, task in enumerate(setup.tasks) if task.n_stimuli == 1 and not task.is_estimation]
    return min(sorting, key=lambda at: setup.tasks[at].n_responses > 2, default=None)


def has_curve(setup: Setup) -> bool:
    return any((task.n_stimuli, task.n_responses) == (1, 2) for task in setup.tasks)


def response_names(fit: Draws) -> tuple[str, ...]:
    return next(it.responses for it in fit.trials if fit.setup.task_number(it.task) == sorting_task(fit.setup))


def when_attending(setup: Setup, x: np.ndarray, points: np.ndarray, noise_level: Any) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (observer, point, response) with which attentive observers sort these points, and their κ."""
    number = sorting_task(setup)
    assert number is not None
    task, attentive = setup.tasks[number], x.copy()
    levels = None if noise_level is None else np.full(len(points), str(noise_level), object)
    trials = Trials(task, points[:, None], None, ("",) * task.n_responses, setup.space.features, noise_level=levels)
    attentive[:, setup.layout.behaviour(number).attention] = 50
    return setup.probabilities(attentive, trials), setup.layout.read_behaviour(x, number)[2]


def decision_curve(setup: Setup, points: np.ndarray, noise_level: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The function from observers to their log odds (observer, point) of the first response, when attending."""
    if not has_curve(setup):
        raise MindreadError("Only a task with one stimulus and two responses has a decision curve.")

    def curve(x: np.ndarray) -> np.ndarray:
        logs = np.log(when_attending(setup, x, points, noise_level)[0])
        return logs[:, :, 0] - logs[:, :, 1]

    return curve


def sorted_stimuli(fit: Draws) -> np.ndarray:
    """(trial, feature) of the sorting task, in the model's units."""
    setup = fit.setup
    own = [it for it in fit.trials if setup.task_number(it.task) == sorting_task(setup)]
    return setup.space.to_model(np.concatenate([stimuli_in(setup.space.features, it)[:, 0] for it in own]))


def _favourites(probabilities: np.ndarray, kappa: np.ndarray, lead: float = CLEAR_LEAD) -> np.ndarray:
    """(observer, point) the response that is clearly the likeliest, or −1."""
    if probabilities.shape[2] == 2:
        margin = probabilities[:, :, 1] - probabilities[:, :, 0]
        return np.where(kappa[:, None] * np.abs(margin) >= lead, margin > 0, -1)
    ordered = np.sort(probabilities, axis=2)
    return np.where(kappa[:, None] * (ordered[:, :, -1] - ordered[:, :, -2]) >= lead, probabilities.argmax(axis=2), -1)


def _typical(fit: Draws, points: np.ndarray, level: str, condition: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean probabilities (1, point, response) of a condition's population, and some of the draws behind them."""
    x = fit.mixed(fit.members(None, condition), 400)
    return when_attending(fit.setup, x, points, level)[0].mean(axis=0, keepdims=True), x


class Crossings:
    """With one feature and at one noise level: each boundary's place, and the slope of the log odds there."""

    def __init__(self, fit: Draws, level: str) -> None:
        self.space, self.level, self.names = fit.setup.space, level, response_names(fit)
        low, high = self._arc(fit) if self.space.circular else np.quantile(sorted_stimuli(fit), [0.005, 0.995])
        self.period = self.space.range[0] if self.space.circular else 0.0
        self.along = np.linspace(low, high, 128)
        self.grid = self.space.to_user(self.along[:, None])
        table = align([self._likely(fit, condition) for condition in range(len(fit.roster.conditions))])
        self.template = table[:, np.argsort(table[:, :, 0].mean(axis=0), kind="stable")]
        self.sides = [(round(below / 10), round(above / 10)) for below, above in self.template[0, :, 1:3]]
        """For each boundary, the favourite below it and the one above."""
        n = len(self.sides)
        self.quantities: list[Quantity] = []
        for at in range(n):
            name = name_of(numbered("boundary", at, n), level)
            title = (f"boundary {at + 1}" if n > 1 else "the boundary") + (f" at noise level {level}" if level else "")
            steepness = name_of(numbered("steepness", at, n), level)
            self.quantities.append(
                Quantity(name, "boundary", title, name, is_scale=self.space.is_log[0], period=self.period)
            )
            self.quantities.append(Quantity(steepness, "steepness", f"the steepness of {title}", name, is_scale=True))

    def __call__(self, setup: Setup, x: np.ndarray, condition: int, like: np.ndarray | None = None) -> np.ndarray:
        values = self._nearest(*when_attending(setup, x, self.grid, self.level), self.template[condition])
        values[:, ::2] -= self.period * np.round(self.template[condition, :, 0])
        return values

    def _arc(self, fit: Draws) -> tuple[float, float]:
        """The part of a circle that was tested. If that is all of it, it starts where the response is surest."""
        shown = np.unique(sorted_stimuli(fit))
        gaps = np.diff(shown, append=shown[0] + 1)
        if gaps.max() > 0.3:
            return shown[gaps.argmax()] + gaps.max() - 1, shown[gaps.argmax()]
        steps = np.linspace(-0.5, 0.5, 64)
        points, conditions = self.space.to_user(steps[:, None]), range(len(fit.roster.conditions))
        sureness = np.min([_typical(fit, points, self.level, at)[0][0].max(axis=1) for at in conditions], axis=0)
        return steps[sureness.argmax()], steps[sureness.argmax()] + 1

    def _likely(self, fit: Draws, condition: int) -> np.ndarray:
        """Landmarks: each likely boundary's place, 10 times the favourites on its two sides, and its probability."""
        mean, x = _typical(fit, self.grid, self.level, condition)
        favourite = _favourites(mean, np.ones(1), CLEAR_LEAD / 2)[0]
        clear = np.flatnonzero(favourite >= 0)
        changes = np.flatnonzero(np.diff(favourite[clear]))
        below, above = clear[changes], clear[changes + 1]
        places = (self.along[below] + self.along[above]) / 2
        landmarks = np.column_stack([places, 10 * favourite[below], 10 * favourite[above], np.ones(len(places))])
        values = self._nearest(*when_attending(fit.setup, x, self.grid, self.level), landmarks)
        landmarks[:, -1] = (~np.isnan(values[:, ::2])).mean(axis=0)
        return landmarks[landmarks[:, -1] >= LIKELY]

    def _nearest(self, probabilities: np.ndarray, kappa: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """For each landmark, each observer's nearest boundary with the same sides that no other such is nearer to."""
        favourite, cells, draws = _favourites(probabilities, kappa), np.arange(len(self.along)), np.arange(len(kappa))
        last = np.maximum.accumulate(np.where(favourite >= 0, cells, 0), axis=1)
        following = np.minimum.accumulate(np.where(favourite >= 0, cells, cells[-1])[:, ::-1], axis=1)[:, ::-1]
        before, after = favourite[draws[:, None], last][:, :-1], favourite[draws[:, None], following][:, 1:]
        distances = np.abs(self.along[:-1] - landmarks[:, :1])
        logs, values = np.log(probabilities), np.empty((len(kappa), len(landmarks), 2))
        for number, sides in enumerate(landmarks[:, 1:3]):
            below, above = np.round(sides / 10).astype(int)
            curve = logs[:, :, above] - logs[:, :, below]
            is_own = distances[number] <= distances[(landmarks[:, 1:3] == sides).all(axis=1)].min(axis=0)
            crosses = (curve[:, :-1] <= 0) & (curve[:, 1:] > 0) & (before == below) & (after == above) & is_own
            at = np.where(crosses, distances[number], np.inf).argmin(axis=1)
            rise = np.where(crosses[draws, at], curve[draws, at + 1] - curve[draws, at], np.nan)
            steepness = rise / np.diff(self.grid[:, 0])[at]
            values[:, number] = np.column_stack([self.grid[at, 0] - curve[draws, at] / steepness, steepness])
        return values.reshape(len(kappa), -1)


class Planes:
    """With several features and at one noise level: the plane that best describes the boundary between two responses.

    Each feature is measured from the middle of its bounds, in units of their range, as the point u. The log odds of the
    first response are then about steepness · (n · u − position), where the unit vector n gives the direction.
    """

    def __init__(self, fit: Draws, level: str) -> None:
        self.space, self.level, self.names = fit.setup.space, level, response_names(fit)
        rng, stimuli = generator(0, "boundary"), np.unique(sorted_stimuli(fit), axis=0)
        stimuli = np.resize(rng.permutation(stimuli), (_N_POINTS, stimuli.shape[1]))
        self.points = stimuli + rng.normal(0, _JITTER, stimuli.shape)
        self.stimuli = self.space.to_user(self.points)
        typical = [_typical(fit, self.stimuli, level, at) for at in range(len(fit.roster.conditions))]
        self.sides = self._neighbours(np.concatenate([mean for mean, _ in typical]))
        attending = [when_attending(fit.setup, x, self.stimuli, level) for _, x in typical]
        planes = np.array([[self._plane(*each, *sides) for each in attending] for sides in self.sides])
        planes = planes.reshape(len(self.sides), len(typical), len(typical[0][1]), stimuli.shape[1] + 1)
        is_likely = (~np.isnan(planes[..., 0])).mean(axis=2).max(axis=1, initial=0) >= LIKELY
        self.sides, planes = [it for it, kept in zip(self.sides, is_likely, strict=True) if kept], planes[is_likely]
        self.headings = np.angle(np.nansum(np.exp(1j * np.arctan2(planes[..., 1], planes[..., 0])), axis=2), deg=True)
        """(boundary, condition) the mean direction, around which the draws' are unwrapped."""
        self.quantities = [quantity for sides in self.sides for quantity in self._quantities(sides)]

    def __call__(self, setup: Setup, x: np.ndarray, condition: int, like: np.ndarray | None = None) -> np.ndarray:
        attending, columns = when_attending(setup, x, self.stimuli, self.level), [np.empty((len(x), 0))]
        for sides, heading in zip(self.sides, self.headings[:, condition], strict=True):
            plane = self._plane(*attending, *sides)
            steepness = np.linalg.norm(plane[:, :-1], axis=1, keepdims=True)
            if len(self.space.features) == 2:
                direction = heading + (np.degrees(np.arctan2(plane[:, 1:2], plane[:, :1])) - heading + 180) % 360 - 180
            else:
                direction = np.degrees(np.arccos(plane[:, :-1] / steepness))
            columns += [direction, -plane[:, -1:] / steepness, steepness]
        return np.hstack(columns)

    def _quantities(self, sides: tuple[int, int]) -> list[Quantity]:
        between = [self.names[at] for at in sides] if len(self.names) > 2 else []
        title = "the boundary" + (" between “{}” and “{}”".format(*between) if between else "")
        title += f" at noise level {self.level}" if self.level else ""
        where, features = (*between, self.level), self.space.features
        landmark, kind = name_of("boundary", *where), "boundary_direction"
        if len(features) == 2:
            directions = [Quantity(name_of(kind, *where), kind, f"the direction of {title}", landmark, period=360)]
        else:
            directions = [
                Quantity(name_of(kind, *where, it), kind, f"the angle from {it} to the direction of {title}", landmark)
                for it in features
            ]
        return [
            *directions,
            Quantity(name_of("boundary_position", *where), "boundary_position", f"the position of {title}", landmark),
            Quantity(name_of("steepness", *where), "steepness", f"the steepness of {title}", landmark, is_scale=True),
        ]

    def _neighbours(self, means: np.ndarray) -> list[tuple[int, int]]:
        """The pairs of responses that are favourites at neighbouring points, those with the longest borders first."""
        if len(self.names) == 2:
            return [(0, 1)]
        distances = np.square(self.points[:, None] - self.points).sum(axis=2)
        favourite, borders = means.argmax(axis=2), np.zeros((len(self.names),) * 2)
        np.add.at(borders, (favourite[:, :, None], favourite[:, np.argsort(distances, axis=1)[:, 1:7]]), 1)
        borders += borders.T
        pairs = [sides for sides in combinations(range(len(borders)), 2) if borders[sides] >= 10]
        return sorted(sorted(pairs, key=lambda sides: -borders[sides])[:_MOST_PLANES])

    def _plane(self, probabilities: np.ndarray, kappa: np.ndarray, first: int, second: int) -> np.ndarray:
        """(observer, feature + 1) slopes and intercept of the logistic function nearest to the first response's share.

        Least squares, by Gauss-Newton, is hardly moved by an island of the other response far from the boundary.
        """
        basis = np.column_stack([self.points, np.ones(len(self.points))]).astype(np.float32)
        products, n = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1), basis.shape[1]

        def solve(weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
            normal = (weights @ products).reshape(-1, n, n).astype(float)
            normal += (1e-5 * np.trace(normal, axis1=1, axis2=2)[:, None, None] + 1e-9) * np.eye(n)
            return np.linalg.solve(normal, (targets @ basis)[:, :, None])[:, :, 0].astype(np.float32)

        weight = probabilities[:, :, first] + probabilities[:, :, second]
        share = probabilities[:, :, first] / weight
        plane = solve(weight, weight * 8 * (share - 0.5))
        for _ in range(10):
            fitted = expit(np.clip(plane @ basis.T, -20, 20))
            slope = fitted * (1 - fitted)
            step = solve(weight * slope**2, weight * slope * (share - fitted))
            most = np.linalg.norm(plane, axis=1, keepdims=True) + 1
            plane += step * most / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), most)
        mean = (weight * share).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)
        errors = [(weight * (share - it) ** 2).sum(axis=1) for it in (expit(plane @ basis.T), mean)]
        favourite = _favourites(probabilities, kappa)
        is_clear = np.minimum((favourite == first).mean(axis=1), (favourite == second).mean(axis=1)) >= 0.02
        return np.where((is_clear & (errors[0] < (1 - STRAIGHT) * errors[1]))[:, None], plane.astype(float), np.nan)
