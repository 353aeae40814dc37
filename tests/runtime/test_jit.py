"""Compiled code, in processes of its own."""

import os
import subprocess
import sys

ANALYSES = """
import hashlib
import numpy as np
import mindread as mr

rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 300)), np.arange(60) % 2
trials = mr.simulate("default", mr.random_trials("preference", 20, [(0, 1)], participants=3))
results = [
    mr.GPClassifier("rbf").fit(X[:, :3], y).predict_proba(X[:, :3]),
    mr.cross_validate(X, y).values,
    mr.cross_validate(X[:, :5], X[:, 0] + X[:, 9], regression=True).values,
    mr.fit(trials, min_ess=50).predict(trials),
]
print([hashlib.sha256(result.tobytes()).hexdigest() for result in results])
"""


def test_the_run_that_compiles_gives_the_same_bits_as_later_runs(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        output = subprocess.run([sys.executable, "-c", ANALYSES], env=environment, capture_output=True, check=True)
        return output.stdout, {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}

    (first, compiled), (second, cached) = run(), run()
    assert compiled and cached == compiled
    assert first == second
