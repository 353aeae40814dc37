"""The observer's own parameters, and which of them a study's tasks leave open."""

import numpy as np

from mindread.choices.measures.base import Quantity, name_of
from mindread.choices.measures.peaks import task_showing
from mindread.choices.setup import Setup
from mindread.observer.truncation import weighted_points


class Parameters:
    """Each distribution's mean and SD inside the bounds, π, β, κ and the noise."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.quantities = list(self._named(setup, np.zeros((1, setup.layout.size))))

    def __call__(self, setup: Setup, x: np.ndarray, condition: int, like: np.ndarray | None = None) -> np.ndarray:
        found = self._named(setup, x)
        return np.transpose([found.get(quantity, np.full(len(x), np.nan)) for quantity in self.quantities])

    def _named(self, setup: Setup, x: np.ndarray) -> dict[Quantity, np.ndarray]:
        layout, found = setup.layout, {}
        features = setup.space.features if len(setup.space.features) > 1 else ("",)

        def add(kind: str, words: str, values: np.ndarray, *where: str, is_scale: bool = False) -> None:
            if any(where):
                words += f" ({', '.join(filter(None, where))})"
            found[Quantity(name_of(kind, *where), kind, words, is_scale=is_scale)] = values

        for mixture, name in enumerate(setup.distributions):
            points, weights = weighted_points(*layout.read_mixture(x, mixture), 48)
            points, weights = setup.space.to_user(points), weights / weights.sum(axis=1, keepdims=True)
            mean = np.einsum("dp,dpf->df", weights, points)
            sd = np.sqrt(np.einsum("dp,dpf->df", weights, (points - mean[:, None]) ** 2))
            which = name if len(self.setup.distributions) > 1 else ""
            for at, feature in enumerate(features):
                add("mean", "the mean", mean[:, at], which, feature)
                add("sd", "the SD", sd[:, at], which, feature, is_scale=True)
        for task, label in enumerate(setup.task_labels):
            bias, beta, kappa = layout.read_behaviour(x, task)
            which, n = label if len(setup.tasks) > 1 else "", bias.shape[1]
            for at in range(n if n > 2 else 1):
                add("prior_bias", "the prior bias", bias[:, at], which, str(at + 1) if n > 2 else "")
            add("inverse_temperature", "the inverse temperature", beta, which, is_scale=True)
            add("attention", "attention", kappa, which)
        for level, label in enumerate(setup.noise_levels):
            covariance = layout.read_mixture(x, layout.noise(level))[2][:, 0]
            for at, feature in enumerate(features):
                sd = np.sqrt(covariance[:, at, at]) * setup.space.range[at]
                add("noise_sd", "the noise SD", sd, label, feature, is_scale=True)
        return found


def undetermined(setup: Setup) -> dict[str, str]:
    """The kinds of quantity that no number of these trials would fix without the prior, each with the reason."""
    priors, reasons = setup.priors, dict[str, str]()
    if setup.determines_noise:
        return reasons
    if is_ratio_only(setup):
        reasons["mean"] = reasons["sd"] = "Choices see only ratios of the distributions, not each one."
    elif isinstance(priors.inverse_temperature, str):
        reasons["mean"] = reasons["sd"] = (
            "A distribution's width, and the shares of its mass that its peaks and its tails hold, trade against β. "
            "Where its peaks are does not."
        )
    if isinstance(priors.inverse_temperature, str):
        reasons["inverse_temperature"] = (
            "Choices see β times a log density, so a sharp distribution with noisy decisions looks like a broad one "
            "with firm decisions."
        )
    if any(isinstance(prior, str) for prior in np.array(priors.noise, object).flat):
        reasons["noise_sd"] = (
            "No two stimuli in a trial can be one object, so choices see only the sum of the noise and the "
            "distribution's own width."
        )
        reasons.setdefault("sd", reasons["noise_sd"])
    if all(task.n_stimuli == 1 for task in setup.tasks) and isinstance(priors.prior_bias, str):
        reasons["prior_bias"] = "π trades against the mass that a distribution has outside the tested range."
    return reasons


def is_ratio_only(setup: Setup) -> bool:
    """Whether some inferred distribution is seen only against another, so that not even its peaks are determined."""
    inferred = (name for name in setup.distributions if name not in setup.priors.known)
    return not setup.determines_noise and any(task_showing(setup, name) is None for name in inferred)
