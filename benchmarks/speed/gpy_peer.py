"""One EP fit by GPy, on the kernel and labels given as JSON. Runs in GPy's own environment.

Only its EP loop is timed, without the model around it. It is tried with sequential and parallel updates and with loose
stopping rules, and the answer is from the quickest way that comes within 0.001 of a tight fit's probabilities.
"""

import itertools
import json
import sys
import time

import GPy
import numpy as np
from GPy.core.parameterization.observable_array import ObsAr
from GPy.inference.latent_function_inference.expectation_propagation import EP
from scipy.special import ndtr

given = json.load(sys.stdin)
kernel, labels = np.array(given["kernel"]), ObsAr(np.array(given["labels"], float)[:, None])
likelihood, zeros = GPy.likelihoods.Bernoulli(), np.zeros(len(kernel))
np.random.seed(0)  # noqa: NPY002  GPy draws its order of updates from the global generator


def run(epsilon: float, parallel: bool) -> tuple[float, np.ndarray]:
    """The median CPU seconds, and the probabilities."""
    seconds = []
    for _ in range(given["repeats"]):
        method, start = EP(epsilon, max_iters=50, parallel_updates=parallel), time.process_time()
        posterior = method.expectation_propagation(zeros, kernel, labels, likelihood, None)[0]
        seconds.append(time.process_time() - start)
    return float(np.median(seconds)), ndtr(posterior.mu / np.sqrt(1 + posterior.Sigma_diag))


exact = run(1e-12, False)[1]
runs = itertools.starmap(run, itertools.product([1e-2, 1e-4, 1e-6], [False, True]))
seconds, probability = min((each for each in runs if np.abs(each[1] - exact).max() < 1e-3), key=lambda each: each[0])
print(json.dumps({"seconds": seconds, "version": GPy.__version__, "probability": probability.tolist()}))
