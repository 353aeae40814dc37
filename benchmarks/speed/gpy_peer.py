"""One EP fit by GPy, on the kernel and labels given as JSON. Runs in GPy's own environment."""

import json
import sys
import time

import GPy
import numpy as np

given = json.load(sys.stdin)
kernel, labels = np.array(given["kernel"]), np.array(given["labels"], float)[:, None]
rows, seconds = np.arange(len(labels), dtype=float)[:, None], []
np.random.seed(0)  # noqa: NPY002  GPy draws its order of updates from the global generator
for _ in range(given["repeats"]):
    covariance = GPy.kern.Precomputed(1, kernel)
    start = time.perf_counter()
    model = GPy.models.GPClassification(rows, labels, kernel=covariance)  # runs EP, and tunes nothing
    seconds.append(time.perf_counter() - start)
answer = {"log_evidence": float(model.log_likelihood()), "probability": model.predict(rows)[0].ravel().tolist()}
print(json.dumps({"seconds": float(np.median(seconds)), "version": GPy.__version__, **answer}))
