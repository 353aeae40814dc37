"""Where a distribution peaks, which preference determines though it leaves the mean and the width open.

Choices see P only through the noise that the person believes in, so these are the peaks of P blurred by that noise.
A feature on a log scale is measured on it, so that a peak is the value that is preferred to its neighbours.
"""

from typing import NamedTuple

import numpy as np

from mindread.choices.measures.base import CLEAR_LEAD, LIKELY, SURE, Quantity, align, name_of, numbered, pair
from mindread.choices.model.draws import Draws
from mindread.choices.model.setup import Setup, stimuli_in
from mindread.observer.beliefs.circle import unrolled
from mindread.observer.modes import Mixtures, log_density, modes, reach
from mindread.observer.tasks import CHOICE

_LOWEST = 0.05  # of the highest peak's density
_DIP = 0.9  # of a peak's density, below which it must fall on the way to a higher one
_FOOT = 0.02  # of a peak's density, where its hill ends
_DISLIKED = 0.2  # the quantile of the tested stimuli to which a peak must be clearly preferred
_POSSIBLE = 0.1
_N_STARTS, _N_AVERAGED, _N_PEOPLE = 24, 200, 30


class Found(NamedTuple):
    """One observer's peaks, the highest first. They are NaN in the draws that lack them."""

    places: np.ndarray
    """(draw, peak, feature), in the model's units."""
    log_heights: np.ndarray
    """(draw, peak), less that of the draw's highest."""
    centres: np.ndarray
    """(peak, feature) where the draws agree that they are."""

    @property
    def probability(self) -> np.ndarray:
        return (~np.isnan(self.log_heights)).mean(axis=0)

    @property
    def landmarks(self) -> np.ndarray:
        return np.column_stack([self.centres, np.nan_to_num(np.exp(self.log_heights)).mean(axis=0)])


def blurred(setup: Setup, x: np.ndarray, mixture: int, blur: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A distribution's weights, means and covariances, seen through `blur` times the least noise of any level."""
    layout = setup.layout
    weights, means, covariances = layout.read_mixture(x, mixture)
    noises = np.hstack([layout.read_mixture(x, layout.noise(at))[2] for at in range(layout.n_noise_levels)])
    return weights, means, covariances + blur * noises[np.arange(len(x)), np.linalg.det(noises).argmin(axis=1), None]


def task_showing(setup: Setup, name: str) -> int | None:
    """A task that determines this distribution's peaks, if any does. One that sets it against uniform is best."""
    is_beta_fixed, ranks = not isinstance(setup.priors.inverse_temperature, str), {}
    for number, task in enumerate(setup.tasks):
        sources = [it for it in task.sources if setup.distributions.find(it.distribution) is not None]
        own = [it for it in sources if setup.mixture(it.distribution) == setup.mixture(name)]
        others = [setup.distributions[setup.mixture(it.distribution)] for it in sources if it not in own]
        if any(len(source.stimuli) > 1 or task.kind != CHOICE for source in own):
            ranks[number] = 1
        elif own and all(is_beta_fixed and other in setup.priors.known for other in others):
            ranks[number] = 2 if others else 0
    return None if name in setup.priors.known or setup.is_blind else min(ranks, key=ranks.__getitem__, default=None)


class Peaks:
    """Each peak's place and, where choices set the distribution against uniform, its tolerance and its height.

    The tolerance is the distance over which the log odds of a choice fall by 1, and the height is in log odds too.
    """

    def __init__(self, fit: Draws, name: str, task: int) -> None:
        setup, self.space, self.name, self.task = fit.setup, fit.setup.space, name, task
        self.is_choice = setup.tasks[task].kind == CHOICE
        self.has_odds = self.is_choice and not setup.tasks[task].shares_sources
        self.blur = 1 / max(len(source.stimuli) for source in setup.tasks[task].sources)
        shown = np.concatenate(
            [stimuli_in(self.space.features, it).reshape(-1, setup.layout.n_features) for it in fit.trials]
        )
        self.turn = self._turn(fit)
        """Peaks are looked for with each circle turned back by this much, which puts its ends in a trough."""
        self.tested = self._turned(shown[np.argsort(shown[:, 0])][np.linspace(0, len(shown) - 1, 32).astype(int)])
        table = align([self._typical(fit, condition) for condition in range(len(fit.roster.conditions))])
        self.template = table[:, np.argsort(-table[:, :, -1].sum(axis=0), kind="stable")]
        n, features = table.shape[1], self.space.features
        periods = np.where(self.space.is_circular, self.space.range, 0).tolist()
        which = name if len(setup.distributions) > 1 else ""
        self.quantities: list[Quantity] = []
        for at in range(n):
            landmark = name_of(numbered("peak", at, n), which)
            title = (f"peak {at + 1}" if n > 1 else "the peak") + (f" of “{which}”" if which else "")
            for kind in ("peak", "tolerance") if self.has_odds else ("peak",):
                for feature, is_log, period in zip(
                    features if len(features) > 1 else [""], self.space.is_log, periods, strict=True
                ):
                    words = (
                        ("the tolerance around " if kind == "tolerance" else "")
                        + title
                        + (f" in {feature}" if feature else "")
                    )
                    label = name_of(numbered(kind, at, n), which, feature)
                    self.quantities.append(
                        Quantity(
                            label,
                            kind,
                            words,
                            landmark,
                            is_scale=is_log or kind != "peak",
                            period=period if kind == "peak" else 0,
                        )
                    )
            if self.has_odds and at:
                words = f"the log odds of choosing {title} over peak 1"
                self.quantities.append(Quantity(name_of(f"height_{at + 1}", which), "height", words, landmark))

    def __call__(self, setup: Setup, x: np.ndarray, condition: int, like: np.ndarray | None = None) -> np.ndarray:
        found, template = self.find(setup, x, like), self.template[condition]
        places = np.full((len(x), len(template), len(self.space.features)), np.nan)
        heights = np.full(places.shape[:2], np.nan)
        slots, own = pair(template, found.landmarks)
        places[:, slots], heights[:, slots] = found.places[:, own], found.log_heights[:, own]
        parts = [self.in_user_units(places)]
        if self.has_odds:
            beta = setup.layout.read_behaviour(x, self.task)[1]
            tolerances = reach(self._seen(setup, x), np.nan_to_num(places), 1 / beta) * self.space.range
            parts.append(np.where(np.isnan(places), np.nan, tolerances))
            parts.append((beta[:, None] * (heights - heights[:, :1]))[:, :, None])
        values = np.concatenate(parts, axis=2).reshape(len(x), -1)
        return np.delete(values, 2 * places.shape[2], axis=1) if self.has_odds else values

    def log_odds(self, setup: Setup, x: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(draw, point) of choosing each point over the best of them, when attending and without a bias to one side."""
        places = np.broadcast_to(self._turned(points), (len(x), *points.shape))
        logs = log_density(self._seen(setup, x), places)
        return setup.layout.read_behaviour(x, self.task)[1][:, None] * (logs - logs.max(axis=1, keepdims=True))

    def in_user_units(self, places: np.ndarray) -> np.ndarray:
        """From (draw, peak, feature). On a circle, each peak's draws stay together, near the bounds or in them."""
        low, high = self.space.bounds.T
        if self.space.circular:
            centres = np.nansum(places, axis=0) / np.maximum((~np.isnan(places)).sum(axis=0), 1) + self.turn
            places = places + self.turn - np.round(centres) * self.space.is_circular
        return np.select([places == -0.5, places == 0.5], [low, high], self.space.to_user(places))

    def find(self, setup: Setup, x: np.ndarray, like: np.ndarray | None = None) -> Found:
        """The peaks of one observer's draws.

        Peaks have no identity between draws, so they are looked for at the maxima of the draws' mean density. A draw
        has one there if that point is on the hill of one of its own peaks, to which no other such point is nearer.
        A draw that lacks the first peak gives its highest in its place, unless that is surely another. So doubt over
        where the one peak is widens its interval, and is not told as doubt over whether there are two.
        """
        mixtures = self._seen(setup, x)
        places, heights = modes(mixtures, mixtures.means, _DIP)
        top = heights.max(axis=1, keepdims=True)
        mixtures, heights = mixtures._replace(log_heights=mixtures.log_heights - top), heights - top
        at_seam = (np.abs(places[:, :, self.space.is_circular]) == 0.5).any(axis=2)
        heights[(heights < np.log(_LOWEST)) | (at_seam & (heights < 0))] = -np.inf
        centres = _centres(mixtures, places[heights > -np.inf]) if like is None else self.find(setup, like).centres

        def at(points: np.ndarray) -> np.ndarray:
            return log_density(mixtures, np.broadcast_to(points, (len(x), *points.shape)))

        beta, kappa = setup.layout.read_behaviour(x, self.task)[1:] if self.is_choice else np.ones((2, len(x)))
        low = np.quantile(at(self.tested), _DISLIKED, axis=1, keepdims=True)
        heights[kappa[:, None] * np.tanh(beta[:, None] * (heights - low) / 2) < CLEAR_LEAD] = -np.inf
        nearest = np.square(places[:, :, None] - centres).sum(axis=3).argmin(axis=2)
        is_on_hill = np.take_along_axis(at(centres), nearest, axis=1) > heights + np.log(_FOOT)
        owner = np.where(is_on_hill & (heights > -np.inf), nearest, -1)  # (draw, start)
        found = _highest(places, heights, owner, centres)
        first = int(found.landmarks[:, -1].argmax()) if like is None else 0
        is_spare = ~np.isin(owner, np.flatnonzero(found.probability >= SURE)) & (heights > -np.inf)
        lacking = np.flatnonzero(np.isnan(found.log_heights[:, first]) & is_spare.any(axis=1))
        owner[lacking, np.where(is_spare, heights, -np.inf)[lacking].argmax(axis=1)] = first
        found = _highest(places, heights, owner, centres)
        if like is not None:
            return found
        order = np.argsort(-found.landmarks[:, -1], kind="stable")
        order = np.append(order[:1], order[1:][found.probability[order[1:]] >= _POSSIBLE])
        return Found(found.places[:, order], found.log_heights[:, order], centres[order])

    def _seen(self, setup: Setup, x: np.ndarray) -> Mixtures:
        """In the fit's units, which a stated observer's may differ from."""
        weights, means, covariances = blurred(setup, x, setup.mixture(self.name), self.blur)
        stretch = setup.space.range / self.space.range
        shift = (setup.space.middle - self.space.middle) / self.space.range
        means, covariances = means * stretch + shift - self.turn, covariances * np.outer(stretch, stretch)
        return Mixtures.of(*unrolled(weights, means, covariances, self.space.is_circular))

    def _turned(self, points: np.ndarray) -> np.ndarray:
        return self.space.wrapped(self.space.to_model(points) - self.turn)

    def _turn(self, fit: Draws) -> np.ndarray:
        turn, steps = np.zeros(len(self.space.features)), np.arange(90) / 90
        for i in np.flatnonzero(self.space.is_circular):
            x = fit.mixed(fit.members(None, None), 200)
            weights, means, covariances = blurred(fit.setup, x, fit.setup.mixture(self.name), self.blur)
            variances, gaps = covariances[:, :, i, i] + 0.03**2, (steps[:, None, None] - means[:, :, i] + 0.5) % 1 - 0.5
            density = (weights / np.sqrt(variances) * np.exp(-(gaps**2) / (2 * variances))).sum(axis=(1, 2))
            turn[i] = steps[density.argmin()] - 0.5
        return turn

    def _typical(self, fit: Draws, condition: int) -> np.ndarray:
        """The landmarks of a condition's population. Of people fitted apart, those who have the usual number."""
        members, each = fit.members(None, condition), []
        for member in members[:: len(members) // _N_PEOPLE + 1]:
            found = self.find(fit.setup, fit.observers(member, fit.n_summarised(member)))
            each.append(found.landmarks[(found.probability >= LIKELY) | (np.arange(len(found.centres)) == 0)])
        usual = np.quantile(list(map(len, each)), 0.5, method="higher")
        return align([own for own in each if len(own) == usual]).mean(axis=0)


def _highest(places: np.ndarray, heights: np.ndarray, owner: np.ndarray, centres: np.ndarray) -> Found:
    """For each centre, the highest of each draw's maxima that it owns."""
    candidates = np.where(owner[:, None] == np.arange(len(centres))[:, None], heights[:, None], -np.inf)
    best, height = candidates.argmax(axis=2), candidates.max(axis=2)
    places = np.take_along_axis(places, best[:, :, None], axis=1)
    places[height == -np.inf] = np.nan
    return Found(places, np.where(height == -np.inf, np.nan, height), centres)


def _centres(mixtures: Mixtures, peaks: np.ndarray) -> np.ndarray:
    """The maxima of the mean of mixtures that each rise to 1, from starts among their own `peaks` (peak, feature)."""
    some = [part[:: -(-len(part) // _N_AVERAGED)] for part in mixtures]
    matters = some[0] > np.log(_LOWEST / 5)
    mean = Mixtures(*(part[matters][None] for part in some))
    starts = peaks[np.argsort(peaks[:, 0])][np.linspace(0, len(peaks) - 1, min(len(peaks), _N_STARTS)).astype(int)]
    places, heights = modes(mean, starts[None], _DIP if len(some[0]) == 1 else 0.8)
    return places[heights > heights.max() + np.log(_LOWEST / 2)]
