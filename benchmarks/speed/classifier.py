"""The Gaussian-process fits beside GPy's and scikit-learn's, on the same kernels and cores.

python -m benchmarks.speed.classifier

scikit-learn's classifier is a logistic one by Laplace's approximation, so its probabilities agree with ours only
roughly. It takes no kernel matrix, so it gets the fewest features that make the same kernel, one for each person.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, WhiteKernel
from threadpoolctl import threadpool_limits

import mindread as mr
from benchmarks.real_sets import publish
from benchmarks.speed.peers import run_peer
from mindread.gp.posterior import Hyperparameters, fit
from mindread.gp.stack import matrix_stack
from mindread.runtime.parallel import worker_count

GPY = ["GPy==1.13.2", "matplotlib"]
LINEAR = ConstantKernel(1.0) * DotProduct(0.0, "fixed")


def cohort(n: int, voxels: int = 10_000) -> tuple[np.ndarray, np.ndarray]:
    """The centred kernel, of mean diagonal 1, of images in which a few patterns carry much of the variance."""
    rng, y = np.random.default_rng(n), np.arange(n) % 2
    X = rng.normal(size=(n, voxels)) * np.arange(1, voxels + 1) ** -0.4
    X[:, :200] += 0.1 * y[:, None]
    X -= X.mean(0)
    kernel = X @ X.T
    return kernel / kernel.diagonal().mean(), y


def features(kernel: np.ndarray) -> np.ndarray:
    sizes, directions = np.linalg.eigh(kernel)
    return directions * np.sqrt(sizes.clip(0))


def timed(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def row(work: str, peer: str, theirs: float, ours: float, agreement: str) -> dict:
    times = {"Peer (ms)": f"{1000 * theirs:,.1f}", "mindread (ms)": f"{1000 * ours:,.2f}"}
    return {"Work": work, "Peer": peer, **times, "Ratio": f"{theirs / ours:.1f}", "Agreement": agreement}


def correlation(ours: np.ndarray, theirs: np.ndarray, least: float = 0.95) -> str:
    r = np.corrcoef(ours, theirs)[0, 1]
    assert r > least, f"The answers differ: r = {r:.3f}"
    return f"r = {r:.3f}"


def one_ep_fit() -> Iterator[dict]:
    kernel, y = cohort(80)
    stack = matrix_stack(kernel[None], kernel.diagonal().copy()[None])
    for signal in (1.0, 10.0):
        given = {"kernel": signal * kernel + 1, "labels": y, "repeats": 25}
        theirs = run_peer(GPY, Path(__file__).with_name("gpy_peer.py"), given, {"OPENBLAS_NUM_THREADS": "1"})
        seconds, model = timed(lambda s=signal: mr.GPClassifier("precomputed", s, 1.0).fit(kernel, y), 200)
        gap = np.abs(model.predict_proba(kernel, kernel.diagonal())[:, 1] - theirs["probability"]).max()
        assert gap < 1e-3 and abs(model.log_evidence_ - theirs["log_evidence"]) < 1e-3
        work, peer = f"one EP fit, 80 people, signal variance {signal:g}", f"GPy {theirs['version']}"
        with threadpool_limits(1):
            alone, _ = timed(partial(fit, stack, 2.0 * y - 1, True, Hyperparameters(signal, 1.0)), 200)
        yield row(work, peer, theirs["seconds"], alone, f"probabilities within {gap:.0e}")
        yield row("the same through GPClassifier", peer, theirs["seconds"], seconds, "")


def leave_one_out() -> Iterator[dict]:
    """Time for each fit, on one core. The peer runs the true labels and two permutations of them."""
    kernel, y = cohort(80)
    X, rng = features(kernel), np.random.default_rng(0)

    def peer(labels: np.ndarray) -> list[float]:
        model = GaussianProcessClassifier(LINEAR + ConstantKernel(1.0))
        return [model.fit(np.delete(X, i, 0), np.delete(labels, i)).predict_proba(X[[i]])[0, 1] for i in range(80)]

    def study(n_jobs: int, permutations: int = 99, **options: Any) -> mr.Study:
        return mr.cross_validate(mr.Gram(kernel), y, cv="loo", permutations=permutations, n_jobs=n_jobs, **options)

    with threadpool_limits(1):
        theirs, found = timed(lambda: [peer(labels) for labels in (y, rng.permutation(y), rng.permutation(y))])
    agreement = correlation(study(1, 0, recalibrate=False).predictions.probability, found[0])
    one_core, cores = timed(lambda: study(1))[0] / 8000, worker_count(None)
    yield row(
        "tuned fit, 80 people, leave-one-out with permutations", "scikit-learn", theirs / 240, one_core, agreement
    )
    seconds = timed(lambda: study(cores, 999))[0]
    yield row(f"999 permutations of that on {cores} cores", "mindread on 1", 80_000 * one_core, seconds, "")


def large_fits() -> Iterator[dict]:
    """On every core, as BLAS gives them."""
    kernel, y = cohort(1100)
    X, old, new = features(kernel), slice(1000), slice(1000, None)
    inside, cross, diagonal = kernel[old, old].copy(), kernel[new, old], kernel.diagonal()[new]
    theirs, peer = timed(lambda: GaussianProcessClassifier(LINEAR + ConstantKernel(1.0)).fit(X[old], y[old]))
    seconds, model = timed(lambda: mr.GPClassifier("precomputed").fit(inside, y[old]), 3)
    agreement = correlation(model.predict_proba(cross, diagonal)[:, 1], peer.predict_proba(X[new])[:, 1])
    yield row("tuned fit, 1,000 people", "scikit-learn", theirs, seconds, agreement)

    score = y + np.random.default_rng(0).normal(size=len(y))
    regressor = GaussianProcessRegressor(LINEAR + WhiteKernel(0.5), normalize_y=True)
    theirs, peer = timed(lambda: regressor.fit(X[old], score[old]))
    seconds, model = timed(lambda: mr.GPRegressor("precomputed").fit(inside, score[old]), 3)
    agreement = correlation(model.predict(cross), peer.predict(X[new]), 0.999)
    yield row("tuned regression, 1,000 people", "scikit-learn", theirs, seconds, agreement)

    rng = np.random.default_rng(0)
    stimuli = rng.uniform(size=(1100, 2))
    choices = np.sin(8 * stimuli[:, 0]) - np.sin(8 * stimuli[:, 1]) + rng.normal(size=1100) > 0
    classifier = GaussianProcessClassifier(ConstantKernel(1.0) * RBF(0.2) + ConstantKernel(1.0))
    theirs, peer = timed(lambda: classifier.fit(stimuli[old], choices[old]))
    seconds, model = timed(lambda: mr.GPClassifier("rbf").fit(stimuli[old], choices[old]), 3)
    agreement = correlation(*(fitted.predict_proba(stimuli[new])[:, 1] for fitted in (model, peer)))
    yield row("tuned rbf fit, 1,000 trials of 2 features", "scikit-learn", theirs, seconds, agreement)


def main() -> None:
    warnings.filterwarnings("ignore", module="sklearn")  # its optimum is often at a bound
    kernel, y = cohort(500, 600)
    first, _ = timed(lambda: (mr.cross_validate(kernel[:40], y[:40]), mr.GPClassifier().fit(kernel, y)))
    publish("classifier_speed", [*one_ep_fit(), *leave_one_out(), *large_fits()])
    print(f"The first calls, with any compiling, took {first:.1f} s and are not counted.")


if __name__ == "__main__":
    main()
