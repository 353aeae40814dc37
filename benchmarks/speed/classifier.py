"""The Gaussian-process fits beside GPy's and scikit-learn's, on the same kernels.

python -m benchmarks.speed.classifier [gpy] [small] [large]

Times are CPU times on one thread, except that `large` also gives wall times, each at its own best number of threads.
`gpy_peer.py` and `sklearn_peer.py` say how the peers are set up.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import mindread as mr
from benchmarks.speed import sklearn_peer
from benchmarks.speed.commands import run_parts
from benchmarks.speed.peers import run_peer
from mindread.gp.kernels import Rbf
from mindread.runtime.parallel import worker_count

GPY = ["GPy", "matplotlib"]


def cohort(n: int, voxels: int = 10_000) -> tuple[np.ndarray, np.ndarray]:
    """The centred kernel, of mean diagonal 1, of images in which a few patterns carry much of the variance."""
    rng, y = np.random.default_rng(n), np.arange(n) % 2
    X = rng.normal(size=(n, voxels)) * np.arange(1, voxels + 1) ** -0.4
    X[:, :200] += 0.1 * y[:, None]
    X -= X.mean(0)
    kernel = X @ X.T
    return kernel / kernel.diagonal().mean(), y


def timed(call: Callable[[], Any], repeats: int = 1, threads: int = 1) -> tuple[float, float, Any]:
    """The median CPU and wall seconds, and the result."""
    seconds = []
    with threadpool_limits(threads):
        for _ in range(repeats):
            cpu, wall = time.process_time(), time.perf_counter()
            result = call()
            seconds.append((time.process_time() - cpu, time.perf_counter() - wall))
    return *np.median(seconds, axis=0), result


def row(work: str, peer: str, theirs: float, ours: float, agreement: str) -> dict:
    times = {"Peer (ms)": f"{1000 * theirs:,.1f}", "mindread (ms)": f"{1000 * ours:,.2f}"}
    return {"Work": work, "Peer": peer, **times, "Lead": f"{theirs / ours:.1f}", "Agreement": agreement}


def correlation(ours: np.ndarray, theirs: np.ndarray, least: float = 0.95) -> str:
    r = np.corrcoef(ours, theirs)[0, 1]
    assert r > least, f"The answers differ: r = {r:.3f}"
    return f"r = {r:.3f}"


def gpy() -> Iterator[dict]:
    kernel, y = cohort(80)
    for signal in (1.0, 10.0):
        given = {"kernel": signal * kernel + 1, "labels": y, "repeats": 9}
        theirs = run_peer(GPY, Path(__file__).with_name("gpy_peer.py"), given, {"OPENBLAS_NUM_THREADS": "1"})
        seconds, _, model = timed(partial(mr.GPClassifier("precomputed", signal, 1.0).fit, kernel, y), 200)
        gap = np.abs(model.predict_proba(kernel, kernel.diagonal())[:, 1] - theirs["probability"]).max()
        assert gap < 2e-3
        work, peer = f"one EP fit, 80 people, signal variance {signal:g}", f"GPy {theirs['version']}"
        yield row(work, peer, theirs["seconds"], seconds, f"probabilities within {gap:.0e}")


def small() -> Iterator[dict]:
    """Each fit of leave-one-out. The peer has the true labels and one permutation, and mindread has nineteen."""
    kernel, y = cohort(80)
    rows, linear = np.arange(80.0)[:, None], sklearn_peer.Precomputed(lambda: kernel)

    def peer(labels: np.ndarray) -> list[float]:
        models = (sklearn_peer.classifier(linear).fit(np.delete(rows, i, 0), np.delete(labels, i)) for i in range(80))
        return [model.predict_proba(rows[[i]])[0, 1] for i, model in enumerate(models)]

    study = partial(mr.cross_validate, mr.Gram(kernel), y, cv="loo", n_jobs=1)
    theirs, _, found = timed(lambda: [peer(labels) for labels in (y, np.random.default_rng(0).permutation(y))])
    agreement = correlation(study(recalibrate=False).predictions.probability, found[0])
    ours = timed(partial(study, permutations=19), 3)[0]
    yield row("tuned fit, 80 people, in leave-one-out", "scikit-learn", theirs / 160, ours / 1600, agreement)


def race(work: str, theirs: Callable, ours: Callable, agreement: Callable) -> Iterator[dict]:
    ours()  # compiles, if need be
    peer, own = (
        [timed(call, n, threads) for threads in (1, worker_count(None))] for call, n in [(theirs, 1), (ours, 3)]
    )
    yield row(work, "scikit-learn", peer[0][0], own[0][0], agreement(own[0][2], peer[0][2]))
    yield row("the same, best threads", "scikit-learn", *(min(run[1] for run in runs) for runs in (peer, own)), "")


def large() -> Iterator[dict]:
    kernel, y = cohort(1100)
    rng, old, new = np.random.default_rng(0), slice(1000), slice(1000, None)
    rows, linear = np.arange(1100.0)[:, None], sklearn_peer.Precomputed(lambda: kernel)
    inside, cross, diagonal = kernel[old, old].copy(), kernel[new, old], kernel.diagonal()[new]
    noisy = y ^ (rng.random(len(y)) < 0.15)
    for work, labels in [("tuned fit, 1,000 people, separable", y), ("tuned fit, 1,000 people, overlapping", noisy)]:
        yield from race(
            work,
            lambda labels=labels: sklearn_peer.classifier(linear).fit(rows[old], labels[old]),
            partial(mr.GPClassifier("precomputed").fit, inside, labels[old]),
            lambda a, b: correlation(a.predict_proba(cross, diagonal)[:, 1], b.predict_proba(rows[new])[:, 1]),
        )
    score = y + rng.normal(size=len(y))
    yield from race(
        "tuned regression, 1,000 people",
        lambda: sklearn_peer.regressor(linear).fit(rows[old], score[old]),
        partial(mr.GPRegressor("precomputed").fit, inside, score[old]),
        lambda a, b: correlation(a.predict(cross), b.predict(rows[new]), 0.999),
    )
    stimuli = rng.uniform(size=(1100, 2))
    choices = np.sin(8 * stimuli[:, 0]) - np.sin(8 * stimuli[:, 1]) + rng.normal(size=1100) > 0
    (length_scale,) = Rbf.start(cdist(stimuli[old], stimuli[old], "sqeuclidean"))
    yield from race(
        "tuned rbf fit, 1,000 trials of 2 features",
        lambda: sklearn_peer.classifier(sklearn_peer.rbf(length_scale)).fit(stimuli[old], choices[old]),
        partial(mr.GPClassifier("rbf").fit, stimuli[old], choices[old]),
        lambda *both: correlation(*(each.predict_proba(stimuli[new])[:, 1] for each in both)),
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")  # its optimum is often at a bound
    run_parts("classifier_speed", __doc__, [gpy, small, large])
