"""The observer in NumPyro, PyMC with nutpie, and Stan. It runs in the peer's own environment.

Covariances are Wishart by Bartlett's decomposition, or gamma variances with one feature. Chains start at the truth.
It prints the seconds of warm-up and sampling, without compilation, and the draws (chain, draw, ...).
"""

import json
import sys
import time

import numpy as np

given = json.load(sys.stdin)
stimuli, chose_first = np.array(given["stimuli"]), 1 - np.array(given["response"])
TASK, K, D = given["task"], given["components"], stimuli.shape[2]
G = 2 if TASK == "categorisation" else 1
N_CHAINS, N_WARM_UP, N_DRAWS = given["chains"], given["warm_up"], given["draws"]
# The last covariance is the noise.
dof = np.array([given["width"][1]] * (G * K) + [given["noise"][1]], float)
scale = np.array([given["width"][0]] * (G * K) + [given["noise"][0]]) / dof
chi_dof, below = dof[:, None] - np.arange(D), np.tril_indices(D, -1)
placing = np.zeros((len(below[0]), D, D))
placing[np.arange(len(placing)), *below] = 1
START = {
    "mean": np.array(given["start_means"]),
    "chi": np.array(given["start_variances"])[:, None] / scale[:, None] * np.ones(D),
    "bias": 0.5,
    "beta": 1.0,
    "kappa": 0.9,
} | ({"off": np.zeros((G * K + 1, len(placing)))} if D > 1 else {})


def covariances(xp, chi, off):
    if D == 1:
        return (scale[:, None] * chi)[..., None]
    root = xp.sqrt(chi)[..., None] * np.eye(D) + xp.tensordot(off, placing, axes=1)
    return scale[:, None, None] * (root @ xp.swapaxes(root, -1, -2))


def first_probability(xp, logsumexp, whiten, sigmoid, mean, chi, off, bias, beta, kappa):
    """`whiten` gives the inverse Cholesky factors of a stack of covariances."""
    every = covariances(xp, chi, off)
    own, noise = every[:-1], every[-1:]

    def log_normal(points, means, covariance):
        if D == 1:
            variance = covariance[:, 0, 0]
            return -0.5 * (points - means[:, 0]) ** 2 / variance - 0.5 * xp.log(2 * np.pi * variance)
        factor = whiten(covariance)
        z = xp.dot(points, factor.reshape((-1, D)).T) - (factor * means[:, None, :]).sum(-1).reshape((-1,))
        log_root = xp.log((factor * np.eye(D)).sum(-1)).sum(-1)
        return log_root - 0.5 * (z**2).reshape((len(points), -1, D)).sum(-1) - D / 2 * np.log(2 * np.pi)

    def mixture(points, g=0, share=1.0):
        part = slice(g * K, (g + 1) * K)
        return logsumexp(log_normal(points, mean[part], own[part] + share * noise), axis=1) - np.log(K)

    if TASK == "categorisation":
        ratio = mixture(stimuli[:, 0]) - mixture(stimuli[:, 0], 1)
    else:
        each = mixture(stimuli.reshape(-1, D)).reshape((-1, 2))
        ratio = each[:, 0] - each[:, 1]
    if TASK == "discrimination":
        apart = log_normal(stimuli[:, 0] - stimuli[:, 1], np.zeros((1, D)), 2 * noise)[:, 0]
        ratio = apart + mixture(stimuli.mean(axis=1), share=0.5) - each.sum(axis=1)
    return (1 - kappa) / 2 + kappa * sigmoid(beta * (xp.log(bias / (1 - bias)) + ratio))


def numpyro_draws():
    import numpyro

    numpyro.set_host_device_count(N_CHAINS)
    import jax
    import jax.numpy as jnp
    from numpyro import distributions as dist
    from numpyro.infer import NUTS, init_to_value

    def whiten(covariance):
        return jax.scipy.linalg.solve_triangular(
            jnp.linalg.cholesky(covariance), 0 * covariance + np.eye(D), lower=True
        )

    def model():
        probability = first_probability(
            *(jnp, jax.nn.logsumexp, whiten, jax.nn.sigmoid),
            numpyro.sample("mean", dist.Normal(*given["mean"]).expand((G * K, D))),
            numpyro.sample("chi", dist.Chi2(chi_dof)),
            numpyro.sample("off", dist.Normal().expand(START["off"].shape)) if D > 1 else None,
            numpyro.sample("bias", dist.Beta(1.5, 1.5)),
            numpyro.sample("beta", dist.Gamma(3, 3)),
            numpyro.sample("kappa", dist.Beta(2.7, 0.3)),
        )
        numpyro.sample("response", dist.Bernoulli(probs=probability), obs=chose_first)

    kernel = NUTS(model, init_strategy=init_to_value(values=START))
    states = [kernel.init(jax.random.PRNGKey(chain), N_WARM_UP, None, (), {}) for chain in range(N_CHAINS)]
    states = jax.tree.map(lambda *each: np.stack(each), *states)

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, state.z

    run = jax.pmap(lambda state: jax.lax.scan(step, state, length=N_WARM_UP + N_DRAWS)[1]).lower(states).compile()
    start = time.perf_counter()
    draws = jax.block_until_ready(run(states))
    seconds = time.perf_counter() - start
    undo = {"chi": np.exp, "beta": np.exp, "bias": jax.nn.sigmoid, "kappa": jax.nn.sigmoid}
    return seconds, {
        name: np.asarray(undo.get(name, np.asarray)(np.asarray(z)[:, N_WARM_UP:])) for name, z in draws.items()
    }


def nutpie_draws():
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    def whiten(covariance):
        return pt.linalg.solve_triangular(pt.linalg.cholesky(covariance), pt.eye(D), lower=True, b_ndim=2)

    with pm.Model() as model:
        probability = first_probability(
            *(pt, pm.math.logsumexp, whiten, pm.math.sigmoid),
            pm.Normal("mean", *given["mean"], shape=(G * K, D), initval=START["mean"]),
            pm.ChiSquared("chi", chi_dof, initval=START["chi"]),
            pm.Normal("off", shape=START["off"].shape) if D > 1 else None,
            pm.Beta("bias", 1.5, 1.5),
            pm.Gamma("beta", 3, 3),
            pm.Beta("kappa", 2.7, 0.3),
        )
        pm.Bernoulli("response", p=probability, observed=chose_first)
    compiled = nutpie.compile_pymc_model(model, jitter_rvs=set())
    start = time.perf_counter()
    trace = nutpie.sample(compiled, draws=N_DRAWS, tune=N_WARM_UP, chains=N_CHAINS, seed=1, progress_bar=False)
    return time.perf_counter() - start, {name: trace.posterior[name].values for name in START}


STAN = """
functions {
  vector log_normal(matrix points, row_vector centre, matrix covariance) {
    int D = cols(points);
    if (D == 1)
      return -0.5 / covariance[1, 1] * square(points[:, 1] - centre[1]) - 0.5 * log(2 * pi() * covariance[1, 1]);
    matrix[D, D] root = cholesky_decompose(covariance);
    matrix[D, rows(points)] z = mdivide_left_tri_low(root, (points - rep_matrix(centre, rows(points)))');
    return -0.5 * columns_dot_self(z)' - sum(log(diagonal(root))) - 0.5 * D * log(2 * pi());
  }
  vector mixture(matrix points, matrix means, array[] matrix own, matrix noise) {
    matrix[rows(points), rows(means)] parts;
    vector[rows(points)] total;
    for (k in 1:rows(means)) parts[:, k] = log_normal(points, means[k], own[k] + noise);
    for (n in 1:rows(points)) total[n] = log_sum_exp(parts[n]);
    return total - log(rows(means));
  }
}
data {
  int N, D, K, M, task;
  matrix[N, D] first, second;
  array[N] int chose_first;
  vector[2] mean_prior;
  vector[M + 1] scale;
  matrix[M + 1, D] chi_dof;
}
parameters {
  matrix[M, D] means;
  matrix<lower=0>[M + 1, D] chi;
  vector[(M + 1) * D * (D - 1) %/% 2] off;
  real<lower=0, upper=1> bias, kappa;
  real<lower=0> beta;
}
model {
  array[M + 1] matrix[D, D] every;
  int at = 0;
  for (m in 1:M + 1) {
    matrix[D, D] root = diag_matrix(sqrt(chi[m])');
    for (i in 2:D) for (j in 1:i - 1) { at += 1; root[i, j] = off[at]; }
    every[m] = scale[m] * multiply_lower_tri_self_transpose(root);
  }
  vector[N] ratio = mixture(first, means[:K], every[:K], every[M + 1]);
  vector[N] other = mixture(second, means[M - K + 1:], every[M - K + 1:M], every[M + 1]);
  if (task == 1) {
    ratio = log_normal(first - second, zeros_row_vector(D), 2 * every[M + 1]) - ratio
      + mixture((first + second) / 2, means, every[:K], every[M + 1] / 2);
  }
  to_vector(means) ~ normal(mean_prior[1], mean_prior[2]);
  to_vector(chi) ~ chi_square(to_vector(chi_dof));
  off ~ std_normal();
  bias ~ beta(1.5, 1.5);
  beta ~ gamma(3, 3);
  kappa ~ beta(2.7, 0.3);
  chose_first ~ bernoulli((1 - kappa) / 2 + kappa * inv_logit(beta * (logit(bias) + ratio - other)));
}
"""


def stan_draws():
    import stan

    data = {"N": len(stimuli), "D": D, "K": K, "M": G * K, "task": int(TASK == "discrimination"), "scale": scale}
    data |= {"first": stimuli[:, 0], "second": stimuli[:, -1], "chose_first": chose_first, "chi_dof": chi_dof}
    posterior = stan.build(STAN, data=data | {"mean_prior": given["mean"]})
    start_at = {"means" if name == "mean" else name: np.asarray(value).tolist() for name, value in START.items()}
    start_at["off"] = np.ravel(START.get("off", [])).tolist()
    start = time.perf_counter()
    fit = posterior.sample(num_chains=N_CHAINS, num_warmup=N_WARM_UP, num_samples=N_DRAWS, init=[start_at] * N_CHAINS)
    seconds = time.perf_counter() - start
    found = {name: np.moveaxis(fit["means" if name == "mean" else name], -1, 0) for name in START}
    return seconds, {
        name: it.reshape(N_DRAWS, N_CHAINS, *np.shape(START[name])).swapaxes(0, 1) for name, it in found.items()
    }


if __name__ == "__main__":
    seconds, draws = {"NumPyro": numpyro_draws, "PyMC with nutpie": nutpie_draws, "Stan": stan_draws}[given["peer"]]()
    draws["covariance"] = covariances(np, draws.pop("chi").astype(float), draws.pop("off", None))
    print("\n" + json.dumps({"seconds": seconds} | {name: values.tolist() for name, values in draws.items()}))
