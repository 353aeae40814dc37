"""The observer in NumPyro, PyMC with nutpie, and Stan, each written for speed. It runs in the peer's own environment.

All have mindread's coordinates and its table of priors. Components lie on the leading axis, their log densities are one
product with fixed quadratic features, and small inverses are written out. NumPyro runs in float32.

It prints, for each run that is asked for, the seconds without compilation and the draws (chain, draw, coordinate).
"""

import importlib
import json
import os
import sys
import time
from types import SimpleNamespace

import numpy as np

given = SimpleNamespace(**json.load(sys.stdin))
N_CHAINS, N_WARM_UP, N_DRAWS = 2, 500, 1000
TASK, K, G, D = given.task, given.components, given.distributions, given.features
stimuli, response, level = np.array(given.stimuli), np.array(given.response), np.array(given.level)
family, a, b = np.array(given.priors).T
is_free, (NORMAL, GAMMA, BETA) = family > 0, (family[family > 0] == each for each in (1, 2, 3))
start, table = np.array(given.start)[is_free], np.array(given.table)  # the table is (field, component or noise level)
placing, fixed = np.eye(len(a))[is_free], np.where(is_free, 0, a)
a, b = a[is_free], b[is_free]
PRIOR = np.array([a * NORMAL, NORMAL / np.where(NORMAL, b, 1), a * ~NORMAL, GAMMA, b * GAMMA, (a + b) * BETA])
PAIRS = list(zip(*np.tril_indices(D), strict=True))
PERCEPTS = np.linspace(-0.8, 0.8, 97)


def quadratic(points):
    products = [points[:, i] * points[:, j] * (-0.5 if i == j else -1) for i, j in PAIRS]
    return np.array([*points.T, *products, np.ones(len(points))])


def covariances(xp, rows):
    """{(i, j): a value for each column of the table}"""
    root, partials = {}, iter(range(2 * D + 2, len(table)))
    for i in range(D):
        left = xp.exp((rows[D + 1] + rows[D + 2 + i]) / 2)
        for j in range(i):
            half = rows[next(partials)] / 2
            root[i, j], left = left * xp.tanh(half), left / xp.cosh(half)
        root[i, i] = left
    return {(i, j): sum(root[i, k] * root[j, k] for k in range(j + 1)) for i, j in PAIRS}


def coefficients(xp, log_weight, mean, covariance):
    """(component, quadratic feature)"""
    s = covariance | {(j, i): value for (i, j), value in covariance.items()}
    if D == 1:
        cofactor = {(0, 0): 1.0}
    else:
        turns = {(i, j): ((i + 1) % 3, (j + 1) % 3, (i + 2) % 3, (j + 2) % 3) for i, j in s}
        cofactor = {at: s[i, j] * s[k, m] - s[i, m] * s[k, j] for at, (i, j, k, m) in turns.items()}
    determinant = sum(s[0, j] * cofactor[0, j] for j in range(D))
    linear = [sum(cofactor[i, j] * mean[j] for j in range(D)) / determinant for i in range(D)]
    square = sum(linear[i] * mean[i] for i in range(D))
    constant = log_weight - (square + xp.log(determinant) + D * np.log(2 * np.pi)) / 2
    return xp.stack([*linear, *(cofactor[at] / determinant for at in PAIRS), constant], axis=1)


def log_posterior(xp, ops, free):
    """`ops` has sigmoid, softplus, softmax, below (Φ) and held (which stops the gradient)."""
    prior = -0.5 * ((free - PRIOR[0]) * PRIOR[1]) ** 2 + PRIOR[2] * free
    prior = xp.sum(prior - PRIOR[4] * xp.exp(PRIOR[3] * free) - PRIOR[5] * ops.softplus(free))
    rows = (free @ placing[:, table.ravel()] + fixed[table.ravel()]).reshape(table.shape)
    every, kappa = covariances(xp, rows), ops.sigmoid(free[-1])

    def log_mixture(points, g=0, share=1.0):
        own = slice(g * K, (g + 1) * K)
        log_weight = rows[0, own] - xp.log(xp.sum(xp.exp(rows[0, own])))
        smoothed = {at: value[own] + share * value[-1] for at, value in every.items()}
        z = coefficients(xp, log_weight, [rows[1 + i, own] for i in range(D)], smoothed) @ quadratic(points)
        top = ops.held(xp.max(z, axis=0))
        return top + xp.log(np.ones(K) @ xp.exp(z - top))

    if TASK in ("estimation", "comparison"):
        noise = every[0, 0][K:, None]
        variance, gap = (every[0, 0][:K] + noise).T[:, :, None], PERCEPTS - rows[1, :K, None, None]
        shares = ops.softmax(rows[0, :K, None, None] - (xp.log(variance) + gap**2 / variance) / 2, axis=0)
        estimates, sd = PERCEPTS - noise * xp.sum(shares * gap / variance, axis=0), xp.sqrt(noise)
        cell = (PERCEPTS[1] - PERCEPTS[0]) / np.sqrt(2 * np.pi)
    if TASK == "estimation":
        motor, total = xp.exp(free[-2]), prior
        for at in range(2):
            shown, answer = stimuli[level == at, 0], response[level == at, None]
            z = ((PERCEPTS - shown) / sd[at]) ** 2 + ((answer - estimates[at]) / motor) ** 2
            density = xp.sum(xp.exp(-z / 2), axis=1) * cell / (sd[at] * motor * np.sqrt(2 * np.pi))
            total += xp.sum(xp.log(kappa * density + (1 - kappa) * 0.98))
        return total
    if TASK == "comparison":  # the second stimulus is the noisier
        match = xp.interp(estimates[1], estimates[0], PERCEPTS)
        weights = xp.exp(-0.5 * ((PERCEPTS - stimuli[:, 1]) / sd[1]) ** 2) * cell / sd[1]
        chance = xp.sum(weights * ops.below((stimuli[:, 0] + free[-2] - match) / sd[0]), axis=1)
        return prior + xp.sum(xp.log((1 - kappa) / 2 + kappa * (response + (1 - 2 * response) * chance).clip(0, 1)))
    first, second, n = stimuli[:, 0], stimuli[:, -1], len(stimuli)
    if TASK == "categorisation":
        ratio = log_mixture(first) - log_mixture(first, 1)
    else:
        both = log_mixture(np.vstack([first, second]))
        ratio = both[:n] - both[n:]
    if TASK == "discrimination":
        apart = coefficients(xp, 0, [0] * D, {at: 2 * value[-1:] for at, value in every.items()})[0]
        ratio = apart @ quadratic(first - second) + log_mixture((first + second) / 2, share=0.5) - both[:n] - both[n:]
    chance = ops.sigmoid((1 - 2 * response) * xp.exp(free[-2]) * (free[-3] + ratio))
    return prior + xp.sum(xp.log((1 - kappa) / 2 + kappa * chance))


def numpyro():
    import jax
    from numpyro.infer import MCMC, NUTS

    ops = SimpleNamespace(**vars(jax.nn), below=jax.scipy.special.ndtr, held=jax.lax.stop_gradient)

    def prepare(is_dense):
        def chain(key):
            nuts = NUTS(potential_fn=lambda free: -log_posterior(jax.numpy, ops, free), dense_mass=is_dense)
            mcmc = MCMC(nuts, num_warmup=N_WARM_UP, num_samples=N_DRAWS, progress_bar=False)
            mcmc.run(key, init_params=start.astype("f4"))
            return mcmc.get_samples()

        compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
        return lambda seed: np.stack([compiled(key) for key in jax.random.split(jax.random.key(seed), N_CHAINS)])

    return prepare


def nutpie():
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    ops = SimpleNamespace(sigmoid=pt.sigmoid, softplus=pt.softplus, softmax=pt.special.softmax, held=disconnected_grad)
    with pm.Model() as model:
        pm.Potential("posterior", log_posterior(pt, ops, pm.Flat("free", shape=len(start), initval=start)))
    compiled = nutpie.compile_pymc_model(model, jitter_rvs=set())
    settings = {"draws": N_DRAWS, "tune": N_WARM_UP, "chains": N_CHAINS, "cores": 1, "progress_bar": False}

    def run(is_dense, seed):
        trace = nutpie.sample(compiled, seed=seed + 1, adaptation="low_rank" if is_dense else "diag", **settings)
        return trace.posterior["free"].values

    return lambda is_dense: lambda seed: run(is_dense, seed)


STAN = """
functions {
  vector coefficients(real log_weight, vector centre, matrix covariance) {
    int D = rows(centre);
    matrix[D, D] precision = inverse(covariance);
    vector[D * (D + 3) %/% 2 + 1] found;
    int at = D;
    found[1:D] = precision * centre;
    for (i in 1:D) for (j in 1:i) { at += 1; found[at] = precision[i, j]; }
    real square = dot_product(found[1:D], centre);
    found[at + 1] = log_weight - (square + log_determinant(covariance) + D * log(2 * pi())) / 2;
    return found;
  }
  vector mixture(data matrix features, matrix fields, array[] matrix own, matrix noise) {
    matrix[cols(features), size(own)] all;
    vector[size(own)] log_weight = log_softmax(fields[1]');
    for (k in 1:size(own)) all[:, k] = coefficients(log_weight[k], fields[2:rows(noise) + 1, k], own[k] + noise);
    return log(exp(features * all) * rep_vector(1, size(own)));  // doubles need no guard against underflow
  }
}
data {
  int N, D, K, M, P, F, Q, task;
  matrix[N, Q] first, second, middle, apart;
  vector[N] sign;
  matrix[6, P] prior;
  matrix[F * (M + 1), P] placing;
  vector[F * (M + 1)] fixed;
}
parameters { vector[P] free; }
model {
  matrix[F, M + 1] fields = to_matrix(placing * free + fixed, F, M + 1, 0);
  array[M + 1] matrix[D, D] every;
  for (m in 1:M + 1) {
    matrix[D, D] root = rep_matrix(0, D, D);
    int at = 2 * D + 2;
    for (i in 1:D) {
      real left = exp((fields[D + 2, m] + fields[D + 2 + i, m]) / 2);
      for (j in 1:i - 1) { at += 1; root[i, j] = left * tanh(fields[at, m] / 2); left /= cosh(fields[at, m] / 2); }
      root[i, i] = left;
    }
    every[m] = multiply_lower_tri_self_transpose(root);
  }
  vector[N] ratio = mixture(first, fields[:, :K], every[:K], every[M + 1]);
  vector[N] other = mixture(second, fields[:, M - K + 1:M], every[M - K + 1:M], every[M + 1]);
  if (task == 1)
    ratio = apart * coefficients(0, zeros_vector(D), 2 * every[M + 1]) - ratio
      + mixture(middle, fields[:, :K], every[:K], every[M + 1] / 2);
  real kappa = inv_logit(free[P]);
  target += -0.5 * dot_self((free - prior[1]') .* prior[2]') + prior[3] * free;
  target += -prior[5] * exp(prior[4]' .* free) - prior[6] * log1p_exp(free);
  target += sum(log((1 - kappa) / 2 + kappa * inv_logit(exp(free[P - 1]) * sign .* (free[P - 2] + ratio - other))));
}
"""


def stan():
    import stan

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    first, second = stimuli[:, 0], stimuli[:, -1]
    points = {"first": first, "second": second, "middle": (first + second) / 2, "apart": first - second}
    data = {name: quadratic(each).T for name, each in points.items()}
    data |= {"N": len(first), "D": D, "K": K, "M": G * K, "P": len(start), "F": len(table), "Q": len(PAIRS) + D + 1}
    data |= {"task": int(TASK == "discrimination"), "sign": 1.0 - 2 * response, "prior": PRIOR}
    data |= {"placing": placing[:, table.ravel()].T, "fixed": fixed[table.ravel()]}
    stan.build(STAN, data=data)
    settings = {"num_chains": N_CHAINS, "num_warmup": N_WARM_UP, "num_samples": N_DRAWS}

    def run(seed):
        fit = stan.build(STAN, data=data, random_seed=seed).sample(
            init=[{"free": start.tolist()}] * N_CHAINS, **settings
        )
        return fit["free"].T.reshape(N_DRAWS, N_CHAINS, -1).swapaxes(0, 1)

    return lambda _: run


def reference(is_dense):
    """The seconds and judged quantities of the model in `numpyro_peer.py`, in the user's units. It has one seed."""
    sys.path.insert(0, given.folder)
    sys.dont_write_bytecode = True
    peer = importlib.import_module("numpyro_peer")
    peer.time = SimpleNamespace(perf_counter=time.process_time)
    data = [each if isinstance(each, str) else np.array(each, "f4") for each in given.data]
    begin = {name: np.array(value, "f4") for name, value in given.begin.items()}
    model = peer.estimation if TASK == "estimation" else peer.choices
    return peer.run(model, data, begin, is_dense, N_WARM_UP, N_DRAWS, 2 * N_CHAINS)[::-1]


def timed_runs():
    clock = time.perf_counter if given.peer == "stan" else time.process_time  # Stan samples in other processes
    prepare = {"numpyro": numpyro, "nutpie": nutpie, "stan": stan}[given.peer]()
    for is_dense in given.dense:
        run = prepare(is_dense)
        for seed in given.seeds:
            began, free = clock(), run(seed)
            yield clock() - began, free @ placing + fixed


if __name__ == "__main__":
    print(
        "\n"
        + json.dumps(
            list(map(reference, given.dense) if given.peer == "reference" else timed_runs()), default=np.ndarray.tolist
        )
    )
