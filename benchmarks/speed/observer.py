"""Least effective draws a second, beside NumPyro, PyMC with nutpie, and Stan, on the same trials and cores.

python -m benchmarks.speed.observer [--work NAME]... [--peer NAME]...

Everyone is judged on the same quantities: the density at 32 points, the noise, π, β and κ. Our time is all of `mr.fit`,
and the median of five seeds. A peer's is its warm-up and sampling, with a chain on each core, started at the truth.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp

import mindread as mr
from benchmarks.observer.common import FISH, show
from benchmarks.speed.peers import run_peer
from mindread.observer.truncation import spread_points
from mindread.runtime.parallel import worker_count
from mindread.sampling.diagnostics import diagnose

PEERS = {"NumPyro": ["numpyro"], "PyMC with nutpie": ["pymc", "nutpie"], "Stan": ["pystan", "setuptools<80"]}
PRESETS = {
    "fish": {"components": 6, "mean": [4.16, 1], "width": [0.1, 4], "noise": [0.02, 2]},
    "cube": {"components": 8, "mean": [0.5, 0.4**0.5], "width": [0.1, 7], "noise": [0.02, 4]},
}
_PEAKS = np.array([[0.2, 0.25, 0.3], [0.75, 0.3, 0.7], [0.45, 0.8, 0.4]])
_THREE, _OTHERS = mr.Mixture(_PEAKS, 0.2), mr.Mixture(1 - _PEAKS, 0.2)
WORK = {
    "1-D preference": ("preference", 500, "fish", {"P": mr.Mixture([4.16], 0.5)}),
    "3-D preference": ("preference", 1000, "cube", {"P": _THREE}),
    "3-D discrimination": ("discrimination", 1000, "cube", {"P": _THREE}),
    "3-D categorisation": ("categorisation", 1000, "cube", {"1": _THREE, "2": _OTHERS}),
}


def judged(means, covariances, noise, behaviour, bounds):
    """(chain, draw, quantity), from means (chain, draw, distribution, component, feature) and so on."""
    low, high = np.transpose(bounds)
    offsets = (low + (high - low) * spread_points(32, len(low))) - means[..., None, :]
    distance = np.einsum("...pi,...ij,...pj->...p", offsets, np.linalg.inv(covariances), offsets, optimize=True)
    density = logsumexp(-(distance + np.linalg.slogdet(covariances)[1][..., None]) / 2, axis=3)
    density = np.exp(density - logsumexp(density, axis=-1, keepdims=True)).reshape(*means.shape[:2], -1)
    return np.concatenate([density, np.log(np.diagonal(noise, 0, -2, -1)), np.stack(behaviour, axis=-1)], axis=-1)


def ours(*work, **options):
    runs = [our_run(*work, seed=seed, **options) for seed in range(5)]
    return sorted(runs, key=lambda run: diagnose(run[1])[1].min() / run[0])[2]


def our_run(trials, preset, bounds, **options):
    start = time.perf_counter()
    draws = mr.fit(trials, bounds=bounds, priors=preset, **options).posterior
    seconds = time.perf_counter() - start
    behaviour = [draws[name].values for name in ("prior_bias", "inverse_temperature", "attention")]
    names = ("component_mean", "component_covariance", "noise_covariance")
    return seconds, judged(*(draws[name].values.astype(float) for name in names), behaviour, bounds)


def theirs(peer, trials, preset, bounds):
    n, stated = PRESETS[preset]["components"], list(trials.truth.distributions.values())
    means = np.concatenate([np.resize(mixture.means, (n, len(bounds))) for mixture in stated])
    given = PRESETS[preset] | {"peer": peer, "task": trials.task.name, "stimuli": trials.stimuli}
    given |= {
        "response": trials.response,
        "chains": worker_count(None),
        "warm_up": 400,
        "draws": 2000 if len(bounds) == 1 else 600,
    }
    given |= {"start_means": means + np.random.default_rng(0).normal(0, 0.02, means.shape)}
    given |= {"start_variances": [stated[0].covariances[0, 0, 0]] * len(means) + [0.02]}
    found = run_peer(PEERS[peer], Path(__file__).with_name("observer_peers.py"), given, {"OMP_NUM_THREADS": "1"})
    mean, covariance = np.array(found["mean"]), np.array(found["covariance"])
    shape = (*mean.shape[:2], len(stated), n, len(bounds))
    behaviour = [np.array(found[name]) for name in ("bias", "beta", "kappa")]
    own = covariance[:, :, :-1].reshape(*shape, len(bounds))
    return found["seconds"], judged(mean.reshape(shape), own, covariance[:, :, -1], behaviour, bounds)


def race(work, peers):
    task, n_trials, preset, distributions = WORK[work]
    bounds = FISH if preset == "fish" else [(0, 1)] * 3
    observer = mr.Observer(distributions, bounds=bounds, noise=0.02**0.5, attention=0.95)
    trials = mr.simulate(observer, task, n_trials, seed=1)
    mr.fit(trials[:20], bounds=bounds, priors=preset)  # compiles, or loads what was compiled
    runs = {"mindread": ours(trials, preset, bounds)} | {peer: theirs(peer, trials, preset, bounds) for peer in peers}
    if preset == "fish":  # the peers spread their warm-up over about this many effective draws
        runs["mindread, min_ess=1600"] = ours(trials, preset, bounds, min_ess=1600)
    reference, rows = runs["mindread"][1], {}
    for name, (seconds, draws) in runs.items():
        rhat, ess = diagnose(draws)
        gap = np.abs(np.median(draws, (0, 1)) - np.median(reference, (0, 1))) / reference.std((0, 1))
        assert gap.max() < 0.4 or rhat.max() > 1.05, f"{name} converged to another posterior: {gap.max():.2f} SDs away"
        rows[work, name] = {
            "seconds": seconds,
            "R-hat": rhat.max(),
            "least ESS": ess.min(),
            "ESS a second": ess.min() / seconds,
            "largest gap in SDs": gap.max(),
        }
    table = pd.DataFrame(rows).T.rename_axis(["work", "sampler"])
    return table.assign(ratio=table["ESS a second"].iloc[0] / table["ESS a second"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", action="append", choices=WORK)
    parser.add_argument("--peer", action="append", choices=[*PEERS, "none"])
    arguments = parser.parse_args()
    for work in arguments.work or WORK:
        show(race(work, [peer for peer in arguments.peer or PEERS if peer != "none"]), digits=2)
