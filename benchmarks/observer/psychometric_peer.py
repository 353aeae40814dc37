"""psignifit's cumulative normal with equal asymptotes, for each person's stimulus differences and responses."""

import json
import sys

import numpy as np
import psignifit
from scipy.stats import norm

found = {}
for name, (differences, is_larger) in json.load(sys.stdin).items():
    levels, which = np.unique(np.round(differences, 2), return_inverse=True)
    data = np.column_stack([levels, np.bincount(which, is_larger), np.bincount(which)])
    result = psignifit.psignifit(
        data, experiment_type="equal asymptote", sigmoid="norm", estimate_type="mean", fixed_parameters={"eta": 0}
    )
    found[name] = {}
    for ours, theirs, scale in (("PSE", "threshold", 1), ("threshold", "width", 2 * norm.ppf(0.95))):
        values = [result.parameter_estimate[theirs], *result.confidence_intervals[theirs]["0.68"]]
        found[name] |= {ours + end: float(it) / scale for end, it in zip(("", " lower", " upper"), values, strict=True)}
print(json.dumps(found))
