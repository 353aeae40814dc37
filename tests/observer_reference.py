"""The observer's likelihood by independent routes: quadrature, and SciPy's densities in float64."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal


def by_quadrature(seen, mixture, noise, n_grid):
    """log ∫ P(s*) Π N(s; s*, Σn) ds* for stimuli (trial, n, D). A uniform P has density 1."""
    n_features = seen.shape[-1]
    axis = np.linspace(-1.6, 1.6, n_grid)
    grid = np.stack(np.meshgrid(*[axis] * n_features), -1).reshape(-1, n_features)
    prior = 0.0
    if mixture is not None:
        parts = [np.log(w) + multivariate_normal(m, c).logpdf(grid) for w, m, c in zip(*mixture, strict=True)]
        prior = logsumexp(parts, axis=0)
    blur = multivariate_normal(np.zeros(n_features), noise)
    volume = n_features * np.log(axis[1] - axis[0])
    return np.array([logsumexp(prior + sum(blur.logpdf(grid - s) for s in trial)) + volume for trial in seen])


def by_joint_normal(seen, mixture, noise):
    """The same, with the n stimuli as one normal vector. A uniform P is the limit of a broad normal."""
    n_trials, n, n_features = seen.shape
    if mixture is None:
        mixture = [(2 * np.pi * 1e5) ** (n_features / 2)], [np.zeros(n_features)], [1e5 * np.eye(n_features)]
    parts = []
    for weight, mean, covariance in zip(*mixture, strict=True):
        joint = np.kron(np.ones((n, n)), covariance) + np.kron(np.eye(n), noise)
        offset = seen.reshape(n_trials, -1) - np.tile(mean, n)
        distance = (offset * np.linalg.solve(joint, offset.T).T).sum(1)
        parts.append(np.log(weight) - distance / 2 - np.linalg.slogdet(2 * np.pi * joint)[1] / 2)
    return logsumexp(parts, axis=0)


def response_probabilities(task, stimuli, mixtures, noise, bias, beta, kappa, route=by_joint_normal):
    likelihood = {
        source: route(stimuli[:, list(source.stimuli)], mixtures.get(source.distribution), noise)
        for source in task.sources
    }
    evidence = np.transpose([sum(likelihood[source] for source in hypothesis) for hypothesis in task.hypotheses])
    return (1 - kappa) / task.n_responses + kappa * softmax(beta * (np.log(bias) + evidence), axis=1)
