"""Least effective draws a CPU second, beside NumPyro, PyMC with nutpie, and Stan, on the same trials and one core.

python -m benchmarks.speed.observer [--work NAME]... [--peer NAME]...

Everyone is judged on the same quantities: the density on a grid, the noise, and the task's parameters. Our time is all
of `mr.fit`, from the prior, as the median of five seeds. A peer starts at the truth, and its compilation is not timed.
With one feature it tries diagonal and dense masses, and the better gets the median of three seeds. With three features
dense masses lose, and take minutes.

"reference" is `reference/numpyro_peer.py` under MINDREAD_SHARED, which someone else tuned. It reports no noise, so its
row compares the other quantities.
"""

import argparse
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.observer.common import FISH, show
from benchmarks.observer.estimates import TWO_PEAKS
from benchmarks.speed.peers import RESULTS, run_peer
from mindread.choices.fitting import study_target
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.observer.families import moments
from mindread.observer.truncation import spread_points
from mindread.sampling.diagnostics import diagnose

PEERS = {
    "numpyro": ["numpyro"],
    "reference": ["numpyro"],
    "nutpie": ["pymc", "nutpie"],
    "stan": ["pystan", "setuptools<80"],
}
_PEAKS = np.array([[0.2, 0.25, 0.3], [0.75, 0.3, 0.7], [0.45, 0.8, 0.4]])
_ONE = mr.Observer(mr.Mixture([4.16], 0.5), bounds=FISH, noise=0.02**0.5, attention=0.95)
_THREE = mr.Observer(mr.Mixture(_PEAKS, 0.2), bounds=[(0, 1)] * 3, noise=0.02**0.5, attention=0.95)
_TWO_KINDS = replace(_THREE, distributions={"1": mr.Mixture(_PEAKS, 0.2), "2": mr.Mixture(1 - _PEAKS, 0.2)})
_TWO_COMPONENTS = {"components": 2, "weights": "dirichlet(1)", "mean": "normal(5, 3)", "width": "lognormal(0.7, 0.9)"}
_TWO_COMPONENTS |= {"noise": "lognormal(0.4, 0.8)", "motor_noise": "lognormal(0.2, 0.8)"}
WORK = {
    "1-D preference": ("preference", 500, _ONE, "fish"),
    "3-D preference": ("preference", 1000, _THREE, "cube"),
    "3-D discrimination": ("discrimination", 1000, _THREE, "cube"),
    "3-D categorisation": ("categorisation", 1000, _TWO_KINDS, "cube"),
    "estimation": ("estimation", 1000, TWO_PEAKS, _TWO_COMPONENTS),
    "comparison": ("comparison", 1000, TWO_PEAKS, _TWO_COMPONENTS),
    "1-D preference, default priors": ("preference", 500, _ONE, None),
    "3-D preference, default priors": ("preference", 1000, _THREE, None),
}


class Race:
    def __init__(self, task, n_trials, observer, priors):
        design = mr.random_trials(task, n_trials, observer.bounds, seed=1) if task == "comparison" else task
        if task == "comparison":
            design = replace(design, noise_level=np.tile(np.array(["clear", "vague"], object), (n_trials, 1)))
            observer = replace(observer, noise={"clear": 0.4, "vague": 0.9})
        self.task, self.observer, self.priors = task, observer, priors
        self.trials = mr.simulate(observer, design, n_trials, seed=1)
        self.setup = Setup.of([self.trials], observer.bounds, (), priors)
        self.target = study_target(self.setup, Roster.of([self.trials]), [self.trials], "none")

    def judged(self, draws):
        return next(self.target.monitor(draws.reshape(-1, draws.shape[2]))).reshape(*draws.shape[:2], -1)

    def ours(self, seed):
        began = time.process_time()
        fit = mr.fit(self.trials, bounds=self.observer.bounds, priors=self.priors, seed=seed, n_jobs=1)
        seconds, (member,) = time.process_time() - began, fit.members(None, None)
        return seconds, self.judged(fit.observers(member).reshape(4, -1, self.setup.layout.size))

    def truth(self):
        """In the fit's coordinates, with the true components repeated to fill its mixtures."""
        layout, x = self.setup.layout, moments(self.setup.prior_table)[0]
        true_setup, (true,) = self.observer.model((self.trials.task,))
        for mixture in range(len(layout.mixtures)):
            own = layout.fields(mixture)
            for rows, theirs in zip(own, true_setup.layout.fields(mixture), strict=True):
                x[rows] = true[theirs[:, np.arange(rows.shape[1]) % theirs.shape[1]]]
            x[own.mean] += np.random.default_rng(0).normal(0, 0.005, own.mean.shape)
        x[layout.first_block :] = true[true_setup.layout.first_block :]
        return x

    def given(self):
        layout, batches = self.setup.layout, [batch for _, batch in self.setup.batches(self.trials)]
        return {
            "task": self.task,
            "components": layout.components[0],
            "distributions": len(layout.components),
            "features": layout.n_features,
            "stimuli": np.concatenate([batch.stimuli for batch in batches]),
            "response": np.concatenate([batch.response for batch in batches]),
            "level": np.concatenate([np.full(len(batch.stimuli), batch.levels[0]) for batch in batches]),
            "priors": self.setup.prior_table.tolist(),
            "table": np.hstack([np.vstack(layout.fields(mixture)) for mixture in range(len(layout.mixtures))]),
            "start": self.truth(),
        }

    def given_to_reference(self):
        trials, n, d = self.trials, self.setup.layout.components[0], self.setup.layout.n_features
        grid = self.setup.space.to_user(spread_points(16 if d == 1 else 32, d) - 0.5)
        if self.task == "estimation":
            data = [trials.stimuli[:, 0, 0], trials.noise_level == "high", trials.response, grid]
            begin = {
                "weights": [0.4, 0.6],
                "means": [3.5, 6.5],
                "widths": [0.5, 0.6],
                "noise": [0.4, 0.9],
                "motor": 0.2,
            }
        else:
            (truth,), data = trials.truth.distributions.values(), [self.task, *trials.stimuli.swapaxes(0, 1)]
            data += [trials.response == 0, grid]
            begin = {"means": np.resize(truth.means, (n, d)) + np.random.default_rng(0).normal(0, 0.02, (n, d))}
            begin |= {"component": np.full((n, d), truth.covariances[0, 0, 0] * (40 if d == 1 else 70))}
            begin |= {"noise": np.full((1, d), 2 if d == 1 else 4), "pi": 0.5, "beta": 1}
            if d > 1:
                begin |= {"component_below": np.zeros((n, 3)), "noise_below": np.zeros((1, 3))}
        folder = str(Path(os.environ["MINDREAD_SHARED"], "reference"))
        return {"folder": folder, "data": data, "begin": begin | {"kappa": 0.95}}

    def without_noise(self, judged):
        layout = self.setup.layout
        n_points = 16 if layout.n_features == 1 else 32
        return np.dstack([np.exp(judged[..., :n_points]), judged[..., -1 if self.task == "estimation" else -3 :]])

    def can_run(self, peer):
        if peer == "reference":
            is_covered = self.task in ("preference", "discrimination", "estimation") and self.priors is not None
            return is_covered and "MINDREAD_SHARED" in os.environ
        return peer == "numpyro" or self.task not in ("estimation", "comparison")

    def theirs(self, peer):
        """The better masses, and the runs with them."""
        given = self.given() | {"peer": peer} | (self.given_to_reference() if peer == "reference" else {})
        variables = {"OMP_NUM_THREADS": "1", "JAX_COMPILATION_CACHE_DIR": str(RESULTS / "jax")}
        # One thread by a flag, since JAX 0.12 runs out of memory when its process is pinned to one core.
        variables["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

        def runs(**asked):
            found = run_peer(PEERS[peer], Path(__file__).with_name("observer_peers.py"), given | asked, variables)
            return [(seconds, np.array(x) if peer == "reference" else self.judged(np.array(x))) for seconds, x in found]

        is_small = self.setup.layout.n_features == 1 and peer != "stan"
        tried = runs(dense=[False, True] if is_small else [False], seeds=[0])
        best = int(np.argmax([rate(run) for run in tried]))
        more = [] if peer == "reference" else runs(dense=[bool(best)], seeds=[1, 2])
        return ("diagonal", "dense")[best], [tried[best], *more]


def rate(run):
    return diagnose(run[1].astype(float))[1].min() / run[0]


def median(runs):
    return sorted(runs, key=rate)[len(runs) // 2]


def race(work, peers):
    each, rows = Race(*WORK[work]), {}
    each.ours(0)  # compiles, or loads what was compiled
    for peer in filter(each.can_run, peers):
        masses, runs = each.theirs(peer)
        own, (_, draws) = [each.ours(seed) for seed in range(5)], median(runs)
        rhat, ours = diagnose(draws)[0].max(), np.concatenate([judged for _, judged in own])
        if peer == "reference":  # whose parameters are not on our scales
            own = [(seconds, each.without_noise(judged)) for seconds, judged in own]
            ours, draws = each.without_noise(ours)[..., :16], draws[..., :16]
        share = (ours < np.median(draws, (0, 1))).mean(axis=(0, 1))
        assert abs(share - 0.5).max() < 0.16 or rhat > 1.05, f"{peer} converged to another posterior"
        rows[work, f"{peer}, {masses}"] = {
            "its R-hat": rhat,
            "its worst median, as our quantile": share[abs(share - 0.5).argmax()],
            "its ESS a second": rate(median(runs)),
            "ours": rate(median(own)),
            "our seconds": median(own)[0],
            "lead": rate(median(own)) / rate(median(runs)),
        }
    return pd.DataFrame(rows).T.rename_axis(["work", "peer"]) if rows else pd.DataFrame()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", action="append", choices=WORK)
    parser.add_argument("--peer", action="append", choices=PEERS)
    arguments = parser.parse_args()
    for work in arguments.work or WORK:
        show(race(work, arguments.peer or PEERS), digits=2)
