"""The observer's own parameters, and which of them a study's tasks leave open."""

import numpy as np

from mindread.choices.measures.base import Quantity, name_of
from mindread.choices.measures.peaks import task_showing
from mindread.choices.model.biases import REACH
from mindread.choices.model.setup import Setup
from mindread.observer.parameters import POSITIVE
from mindread.observer.truncation import weighted_points


class Parameters:
    """Each distribution's mean and SD inside the bounds, each task's parameters and the noise."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.quantities = list(self._named(setup, np.zeros((1, setup.layout.size))))

    def __call__(self, setup: Setup, x: np.ndarray, condition: int, like: np.ndarray | None = None) -> np.ndarray:
        found = self._named(setup, x)
        return np.transpose([found.get(quantity, np.full(len(x), np.nan)) for quantity in self.quantities])

    def _named(self, setup: Setup, x: np.ndarray) -> dict[Quantity, np.ndarray]:
        layout, found = setup.layout, {}
        features = setup.space.features if len(setup.space.features) > 1 else ("",)

        def add(
            kind: str, words: str, values: np.ndarray, *where: str, is_scale: bool = False, period: float = 0
        ) -> None:
            if any(where):
                words += f" ({', '.join(filter(None, where))})"
            found[Quantity(name_of(kind, *where), kind, words, is_scale=is_scale, period=period)] = values

        for mixture, name in enumerate(() if self.setup.is_blind else setup.distributions):
            mean, sd = _moments(setup, x, mixture)
            which = name if len(self.setup.distributions) > 1 else ""
            for at, feature in enumerate(features):
                period = float(self.setup.space.range[at]) if setup.space.is_circular[at] else 0
                add("mean", "the mean direction" if period else "the mean", mean[:, at], which, feature, period=period)
                add("sd", "the circular SD" if period else "the SD", sd[:, at], which, feature, is_scale=True)
        for block, task, positions in layout.slots:
            if task is None:  # an encoding's weights mean something only as a curve
                continue
            which, values = setup.task_labels[task] if len(setup.tasks) > 1 else "", block.read(x[:, positions])
            columns = values.reshape(len(x), -1)[:, : 1 if len(positions) == 1 else None] * block.unit(
                setup.space.range
            )
            for at, column in enumerate(columns.T):
                number = str(at + 1) if len(positions) > 1 else ""
                add(block.name, block.words, column, which, number, is_scale=block.transform is POSITIVE)
        for parameter, column in zip(setup.bias_parameters, x[:, layout.of_biases].T, strict=True):
            quantity = Quantity(
                parameter.name, parameter.kind, parameter.words, is_scale=parameter.is_scale, term=parameter.term
            )
            found[quantity] = parameter.read(column)
        for bias, (weights, scale) in zip(setup.biases, layout.bias_positions, strict=True):
            if bias.in_layout.scale == REACH:
                pulls = bias.pulls(x[:, np.append(weights, scale)], np.linspace(0, 0.5, 101)) * setup.space.range[0]
                words = f"the largest pull towards the previous {bias.term.column}"
                largest = pulls[np.arange(len(x)), np.abs(pulls).argmax(axis=1)]
                found[Quantity(name_of("largest_pull", bias.term.name), "largest_pull", words, term=bias.term.name)] = (
                    largest
                )
        for level, label in enumerate(setup.noise_levels):
            covariance = layout.read_mixture(x, layout.noise(level))[2][:, 0]
            for at, feature in enumerate(features):
                sd = np.sqrt(covariance[:, at, at]) * setup.space.range[at]
                add("noise_sd", "the noise SD", sd, label, feature, is_scale=True)
        return found


def _moments(setup: Setup, x: np.ndarray, mixture: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and SD (draw, feature). On a circle, the draws' means are unwrapped around their own mean."""
    space, is_circular = setup.space, setup.space.is_circular
    mean, sd = np.zeros((2, len(x), len(is_circular)))
    if not is_circular.all():
        on_lines, weights = weighted_points(*setup.on_lines(x, mixture), 48)
        points = np.zeros((*weights.shape, len(is_circular)))
        points[:, :, ~is_circular] = on_lines
        points, weights = space.to_user(points), weights / weights.sum(axis=1, keepdims=True)
        mean = np.einsum("dp,dpf->df", weights, points)
        sd = np.sqrt(np.einsum("dp,dpf->df", weights, (points - mean[:, None]) ** 2))
    for i in np.flatnonzero(is_circular):
        weights, means, covariances = setup.layout.read_mixture(x, mixture)
        resultant = (weights * np.exp(2j * np.pi * means[:, :, i] - 2 * np.pi**2 * covariances[:, :, i, i])).sum(axis=1)
        heading = np.angle(resultant.sum())
        turns = (heading + np.angle(resultant * np.exp(-1j * heading))) / (2 * np.pi)
        mean[:, i] = space.middle[i] + space.range[i] * turns
        sd[:, i] = space.range[i] * np.sqrt(-2 * np.log(np.abs(resultant).clip(1e-12, 1 - 1e-12))) / (2 * np.pi)
    return mean, sd


def undetermined(setup: Setup) -> dict[str, str]:
    """The kinds of quantity that no number of these trials would fix without the prior, each with the reason."""
    priors, reasons = setup.priors, dict[str, str]()
    if setup.is_blind:
        reasons["distribution"] = (
            "A comparison with equal noise on both sides says nothing about P, since P pulls both stimuli alike. "
            "To learn it, make one side noisier (noise_by), or add an estimation task."
        )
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
