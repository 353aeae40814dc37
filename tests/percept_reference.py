"""The observer with noisy percepts, acted out on a fine grid. It shares no code with the product."""

import numpy as np
from scipy.special import softmax
from scipy.stats import norm


class Actor:
    """Acts out a `mindread.Observer` whose bounds are (0, 1), with one feature."""

    def __init__(self, observer, seed=0):
        self.observer, self.rng = observer, np.random.default_rng(seed)
        self.x = np.linspace(-1.5, 2.5, 2001)
        gain = {"even": np.ones_like, "efficient": self.density, "free": self.free_gain}[observer.encoding](self.x)
        self.code = (np.cumsum(gain) - gain / 2) * (self.x[1] - self.x[0])
        if observer.encoding == "free":
            self.code /= np.diff(np.interp([0, 1], self.x, self.code))

    def density(self, x, name="P"):
        if name == "uniform":
            return np.ones_like(x)
        mixture = self.observer.distributions[name]
        parts = zip(mixture.weights, mixture.means[:, 0], mixture.covariances[:, 0, 0] ** 0.5, strict=True)
        turns = range(-4, 5) if self.observer.circular else [0]
        return sum(weight * norm.pdf(x + turn, mean, sd) for weight, mean, sd in parts for turn in turns)

    def free_gain(self, x):
        total = np.zeros_like(x)
        for at, weight in enumerate(self.observer.encoding_weights):
            if self.observer.circular:
                total += weight * [np.cos, np.sin][at % 2](2 * np.pi * (at // 2 + 1) * (x - 0.5)) / (at // 2 + 1) ** 0.5
            else:
                total += weight * np.cos(np.pi * (at + 1) * x.clip(0, 1)) / (at + 1)
        return np.exp(total)

    def estimates(self, stimulus, sd, n):
        """Percepts are rounded to a hundredth of the noise, so that each belief is worked out once."""
        errors, which = np.unique(self.rng.normal(size=n).round(2), return_inverse=True)
        percepts = np.interp(stimulus, self.x, self.code) + sd * errors
        logs = np.log(self.density(self.x) + 1e-300) - (percepts[:, None] - self.code) ** 2 / (2 * sd**2)
        beliefs = softmax(logs * (self.observer.inverse_temperature if self.observer.rule == "softmax" else 1), axis=1)
        if self.observer.rule == "mean":
            return (beliefs @ self.x)[which]
        chances, found = self.rng.random(n) if self.observer.rule == "softmax" else np.full(n, 0.5), np.empty(n)
        for at, belief in enumerate(beliefs):
            found[which == at] = np.interp(chances[which == at], np.cumsum(belief) - belief / 2, self.x)
        return found

    def responses(self, stimulus, sd, n):
        """Of attentive trials, unrolled on a circle."""
        return self.estimates(stimulus, sd, n) + self.observer.motor_noise * self.rng.normal(size=n)

    def first_is_larger(self, stimuli, sds, n):
        first = self.estimates(stimuli[0] + self.observer.comparison_bias, sds[0], n)
        if self.observer.circular:
            stimuli = stimuli[0], stimuli[1] - np.round(stimuli[1] - stimuli[0])
        second, kappa = self.estimates(stimuli[1], sds[1], n), self.observer.attention
        return (1 - kappa) / 2 + kappa * np.mean((first > second) + 0.5 * (first == second))

    def choices(self, task, stimuli, sds, n):
        """The probability of each response, with each source's place integrated out on a grid."""
        observer, sds = self.observer, np.array(sds)
        percepts = (
            stimuli + sds * self.rng.normal(size=(n, len(sds))) if observer.percept == "noisy" else np.array([stimuli])
        )
        x = np.arange(0, 1, 0.0125) if observer.circular else np.arange(-0.6, 1.6, 0.0125)
        gaps = percepts[:, :, None] - x
        seen = (
            np.exp(-0.5 * ((gaps - np.round(gaps) if observer.circular else gaps) / sds[:, None]) ** 2) / sds[:, None]
        )
        likelihood = {
            source: seen[:, source.stimuli].prod(axis=1) @ self.density(x, source.distribution) * 0.0125
            for source in task.sources
        }
        evidence = np.transpose([sum(np.log(likelihood[source]) for source in each) for each in task.hypotheses])
        chances = softmax(observer.inverse_temperature * evidence, axis=1).mean(axis=0)
        return (1 - observer.attention) / task.n_responses + observer.attention * chances
