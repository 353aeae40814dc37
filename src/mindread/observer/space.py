"""The features that stimuli vary in, and the change between the user's units and the model's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mindread.runtime.errors import MindreadError

MAX_FEATURES = 12
MAX_CIRCULAR = 3


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The model measures each feature (or its natural log) from the middle of the bounds, in units of their range."""

    features: tuple[str, ...]
    bounds: np.ndarray
    """(feature, 2), in the user's units."""
    log_scale: tuple[str, ...] = ()
    circular: tuple[str, ...] = ()
    """Features whose bounds are one period."""

    def __post_init__(self) -> None:
        if len(self.features) > MAX_FEATURES:
            raise MindreadError(f"There are {len(self.features)} features, and the limit is {MAX_FEATURES}.")
        if self.bounds.shape != (len(self.features), 2):
            raise MindreadError(f"bounds needs one (low, high) pair for each feature: {', '.join(self.features)}.")
        for option in ("log_scale", "circular"):
            for name in getattr(self, option):
                if name not in self.features:
                    raise MindreadError(f'{option} names "{name}", but the features are: {", ".join(self.features)}.')
        for name in set(self.circular) & set(self.log_scale):
            raise MindreadError(f'"{name}" cannot be both circular and on a log scale. Choose one.')
        if self.is_circular.sum() > MAX_CIRCULAR:
            raise MindreadError(
                f"There are {self.is_circular.sum()} circular features, and the limit is {MAX_CIRCULAR}."
            )
        for name, (low, high) in zip(self.features, self.bounds, strict=True):
            if not -np.inf < low < high < np.inf:
                raise MindreadError(f'"{name}" runs from {low:g} to {high:g}. Give bounds with low below high.')
        self._warp(self.bounds.T)

    @classmethod
    def around(
        cls, features: tuple[str, ...], points: np.ndarray, bounds: Any, log_scale: Any = (), circular: Any = ()
    ) -> "FeatureSpace":
        """The space with these bounds or, if they are None, the range of the points (..., feature)."""
        log_scale, circular = _names("log_scale", log_scale, features), _names("circular", circular, features)
        if circular and bounds is None:
            raise MindreadError(f'"{circular[0]}" is circular, so give bounds that are one period, such as (0, 180).')
        if bounds is None:
            points = points.reshape(-1, len(features))
            bounds = np.transpose([points.min(axis=0), points.max(axis=0)])
        try:
            bounds = np.array(bounds, float, ndmin=2)
        except (TypeError, ValueError):
            raise MindreadError(f"bounds is {bounds!r}. Give a (low, high) pair of numbers a feature.") from None
        return cls(features, bounds, log_scale, circular)

    @property
    def is_circular(self) -> np.ndarray:
        return np.array([name in self.circular for name in self.features])

    @property
    def is_log(self) -> np.ndarray:
        return np.array([name in self.log_scale for name in self.features])

    @property
    def middle(self) -> np.ndarray:
        return self._warp(self.bounds.T).mean(axis=0)

    @property
    def range(self) -> np.ndarray:
        return np.ptp(self._warp(self.bounds.T), axis=0)

    def points(self, points: Any) -> np.ndarray:
        """Points as an array (point, feature). With one feature, a plain list of values will do."""
        array = np.asarray(points, float)
        if array.ndim < 2:
            array = array.reshape((-1, 1) if len(self.features) == 1 else (1, -1))
        if array.ndim != 2 or array.shape[1] != len(self.features) or not np.isfinite(array).all():
            raise MindreadError(
                f"Give finite points of shape (point, {len(self.features)}): {', '.join(self.features)}."
            )
        return array

    def to_model(self, points: np.ndarray) -> np.ndarray:
        return self.wrapped((self._warp(points) - self.middle) / self.range)

    def wrapped(self, points: np.ndarray) -> np.ndarray:
        """Points or differences in the model's units, with circular features brought within ±½."""
        return points - np.round(points) * self.is_circular if self.circular else points

    def to_user(self, points: np.ndarray) -> np.ndarray:
        warped = points * self.range + self.middle
        return np.exp(warped, where=self.is_log, out=warped)

    def log_jacobian(self, points: np.ndarray) -> np.ndarray:
        """What to add to the model's log density at the user's points, to have it per unit of the user's features."""
        return -np.log(self.range).sum() - np.log(points[..., self.is_log]).sum(axis=-1)

    def _warp(self, points: np.ndarray) -> np.ndarray:
        for at in np.flatnonzero(self.is_log):
            if (lowest := points[..., at].min(initial=1)) <= 0:
                raise MindreadError(f'"{self.features[at]}" reaches {lowest:g}, so it cannot be on a log scale.')
        return np.log(points, where=self.is_log, out=np.array(points, float))


def _names(option: str, given: Any, features: tuple[str, ...]) -> tuple[str, ...]:
    if not (given is None or given is False or isinstance(given, Iterable)):
        raise MindreadError(f'{option} is {given!r}. Name the features, like {option}="{features[0]}".')
    return (given,) if isinstance(given, str) else tuple(given or ())
