"""A stated effect: how to give it to simulated people, and whether a fit of them finds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from mindread.choices.experiments.simulation import Observer
from mindread.choices.measures.quantities import quantiles, whole_turns
from mindread.choices.result import Fit
from mindread.choices.trials import Trials
from mindread.files.cells import listed, quoted
from mindread.observer.stated import Mixture
from mindread.runtime.errors import MindreadError

DESIGNS = ("between", "within", "covariate")
_PLACES = ("boundary", "peak", "mean")
_PARAMETERS = ("pse", "noise_sd", "motor_noise", "inverse_temperature", "attention")
_N_TRUTHS = 12


@dataclass(frozen=True)
class Effect:
    kind: str
    feature: str
    """Empty if there is only one."""
    size: float
    design: str
    spread: float

    @classmethod
    def of(cls, effect: object, design: str, spread: float | None, is_one_person: bool) -> "Effect":
        sizes = list(effect.values()) if isinstance(effect, Mapping) else []
        if not (isinstance(effect, Mapping) and len(sizes) == 1 and _is_number(sizes[0])):
            raise MindreadError(
                f'effect is {effect!r}. Give one quantity and the size of its change, like {{"peak": 0.3}}.'
            )
        kind, _, feature = str(next(iter(effect))).removesuffix("]").partition("[")
        if kind not in _PLACES + _PARAMETERS:
            raise MindreadError(f"effect names {quoted(kind)}. Choose one of: {', '.join(_PLACES + _PARAMETERS)}.")
        if design not in DESIGNS:
            raise MindreadError(f'design is "{design}". Choose one of: {", ".join(DESIGNS)}.')
        if spread is None and is_one_person:
            raise MindreadError(
                f"Copies of one observer would overstate the power. Give spread, the SD of {kind} between people."
            )
        if spread is not None and not (_is_number(spread) and spread >= 0):
            raise MindreadError(f"spread is {spread!r}. Give the SD of {kind} between people.")
        return cls(kind, feature, float(sizes[0]), design, spread or 0.0)

    @property
    def fewest_people(self) -> int:
        return {"between": 4, "within": 1, "covariate": 4}[self.design]

    def assign(self, trials: Trials, n_people: int, rng: np.random.Generator) -> tuple[Trials, np.ndarray]:
        """The trials, which are equally many for each person in turn, in this design. And the change in each trial.

        Within people, half of the variance that `spread` gives is drawn anew for each condition.
        """
        person, own = np.arange(len(trials)) // (len(trials) // n_people), rng.normal(size=(3, n_people))
        if self.design == "covariate":
            values = ((own[1] - own[1].mean()) / own[1].std())[person]
            return replace(trials, covariates={"covariate": values}), self.size * values + self.spread * own[0, person]
        level = (person if self.design == "between" else np.arange(len(trials))) % 2
        scatter = own[0, person] if self.design == "between" else (own[0, person] + own[1 + level, person]) / np.sqrt(2)
        labels = np.array(["a", "b"], object)[level]
        return replace(trials, condition=labels), self.size * (level - 0.5) + self.spread * scatter

    def given_to(self, observer: Observer, change: float) -> Observer:
        """A place moves with all the distributions. A parameter stops short of the ends of its range."""
        features = observer.space.features
        if (self.feature or features[0]) not in features or (len(features) > 1 and not self.feature):
            raise MindreadError(
                f'Name one of the features {listed(features)} in effect, like "{self.kind}[{features[0]}]".'
            )
        at = features.index(self.feature) if self.feature else 0
        if self.kind in _PLACES:
            shift = change * np.eye(len(features))[at]
            assert isinstance(observer.distributions, Mapping)
            moved = {
                name: Mixture(it.means + shift, None, it.weights, it.covariances) if isinstance(it, Mixture) else it
                for name, it in observer.distributions.items()
            }
            return replace(observer, distributions=moved)
        if self.kind == "pse":
            return replace(observer, comparison_bias=observer.comparison_bias - change)
        if self.kind == "noise_sd":
            return replace(observer, noise=_noisier(observer.noise, len(features), at, change))
        value = getattr(observer, self.kind)
        changed = float(np.clip(value + change, value / 20, 1 if self.kind == "attention" else np.inf))
        return replace(observer, **{self.kind: changed})  # type: ignore[arg-type]

    def found_in(self, fit: Fit, people: Sequence[Observer]) -> dict[str, float]:
        """The columns of a plan. The power is that of a normal test with this study's standard error."""
        quantities = fit.quantities
        if self.kind in quantities.reasons:
            raise MindreadError(f"This task does not determine {self.kind}. {quantities.reasons[self.kind]}")
        has = {"boundary": quantities.boundaries and len(fit.setup.space.features) == 1, "peak": quantities.peaks}
        named = [
            it
            for it in quantities.listed
            if it.kind == self.kind and (self.feature + "]" in it.name or not self.feature)
        ]
        if not (named or has.get(self.kind)):
            kinds = {it.kind for it in quantities.listed} - quantities.reasons.keys()
            raise MindreadError(
                f"This task has no {self.kind}. Choose from: {listed(sorted(kinds & {*_PLACES, *_PARAMETERS}))}."
            )
        rows = fit.effects().set_index("quantity").reindex([it.name for it in named]).dropna()
        if not len(rows):  # these trials did not even show that there is one
            return {"estimate": np.nan, "lower": np.nan, "upper": np.nan, "detected": False, "power": 0.0}
        estimate, lower, upper = rows.iloc[0][["median", "lower", "upper"]]
        z, true = ndtri(0.975), self._as_measured(fit, people, str(rows.index[0]))
        power = ndtr(abs(true) * 2 * z / (upper - lower) - z)
        is_detected = lower > 0 if self.size >= 0 else upper < 0
        return {"estimate": estimate, "lower": lower, "upper": upper, "detected": is_detected, "power": power}

    def _as_measured(self, fit: Fit, people: Sequence[Observer], name: str) -> float:
        """The typical true effect on a quantity, which a log scale, the bounds or a limit makes differ from `size`."""
        at, changes = fit.quantities.names.get_indexer([name])[0], []
        for person in people[:_N_TRUTHS]:
            models = [self.given_to(person, side * self.size / 2).model(fit.setup.tasks) for side in (-1, 1)]
            low, high = (fit.quantities(x, 0, setup)[0, at] for setup, x in models)
            changes.append(high - low - whole_turns(high - low, np.array(fit.quantities[name].period)))
        return float(np.nan_to_num(quantiles(np.array(changes)[:, None], [0.5])[0, 0], nan=self.size))


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def _noisier(noise: Any, n_features: int, at: int, change: float) -> Any:
    """`Observer.noise` with one feature's SD changed, at every level."""
    if isinstance(noise, Mapping):
        return {level: _noisier(each, n_features, at, change) for level, each in noise.items()}
    given = np.array(noise, float)
    covariance = given if given.ndim == 2 else np.eye(n_features) * given**2
    growth = np.ones(n_features)
    growth[at] = max(1 + change / np.sqrt(covariance[at, at]), 0.05)
    return covariance * np.outer(growth, growth)
