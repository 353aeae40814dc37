"""EP, regression and tuning, each against another route to the same number."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.spatial.distance import cdist
from scipy.special import erfcx, log_ndtr, ndtr

from mindread.gp import posterior as posteriors
from mindread.gp import single_precision
from mindread.gp.ep import condition, match_moments, precision
from mindread.gp.evidence import derivatives
from mindread.gp.head_start import head_start
from mindread.gp.kernels import Rbf
from mindread.gp.lapack import invert
from mindread.gp.link import log_probit, probabilities
from mindread.gp.posterior import Hyperparameters, fit
from mindread.gp.scoring import best_step
from mindread.gp.stack import covariance, feature_stack, matrix_stack, training_prior
from mindread.gp.tridiagonal import regression_start
from mindread.gp.tuning import COLD, tune
from mindread.runtime.errors import MindreadError
from mindread.runtime.threads import as_unit

FORMS = ["rows", "weights", "rbf"]


def stack_of(tables, form, rows=None):
    """The stack of `rows` (by default the tables themselves) against the tables."""
    pairs = list(zip(tables if rows is None else rows, tables, strict=True))
    if form == "weights":
        owners = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
        return feature_stack(np.hstack([new for new, _ in pairs]), owners)
    if form == "rbf":
        distances = np.array([cdist(new, old, "sqeuclidean") for new, old in pairs])
        return matrix_stack(distances, np.ones(distances.shape[:2]), [Rbf] * len(tables))
    return matrix_stack(np.array([new @ old.T for new, old in pairs]), np.array([(new**2).sum(1) for new, _ in pairs]))


def problem(m=40, widths=(3, 2), seed=0):
    rng = np.random.default_rng(seed)
    tables = [rng.normal(size=(m, width)) for width in widths]
    latent = 1.5 * tables[0][:, 0] + np.sin(2 * tables[-1][:, -1]) + 0.7 + rng.normal(size=m)
    return tables, latent, np.sign(latent)


def sequential_ep(kernel, signs):
    """Textbook EP, one site at a time, with each tilted moment by quadrature. Gives the marginals and log evidence."""
    tau, nu, grid = np.zeros(len(signs)), np.zeros(len(signs)), np.linspace(-9, 9, 2001)
    log_scales = np.zeros(len(signs))
    for _ in range(25):
        for i, sign in enumerate(signs):
            sigma = np.linalg.solve(np.eye(len(signs)) + kernel * tau, kernel)
            variance = 1 / (1 / sigma[i, i] - tau[i])
            mean = variance * (sigma[i] @ nu / sigma[i, i] - nu[i])
            f, cavity = mean + np.sqrt(variance) * grid, np.exp(-(grid**2) / 2)
            tilted = cavity * ndtr(sign * f)
            first = np.average(f, weights=tilted)
            second = np.average((f - first) ** 2, weights=tilted)
            tau[i], nu[i] = 1 / second - 1 / variance, first / second - mean / variance
            log_scales[i] = np.log(tilted.sum() / (cavity * np.exp(nu[i] * f - tau[i] * f**2 / 2)).sum())
    b = np.eye(len(signs)) + kernel * tau
    sigma = np.linalg.solve(b, kernel)
    return sigma @ nu, np.diag(sigma), log_scales.sum() + 0.5 * (nu @ sigma @ nu - np.linalg.slogdet(b)[1])


def evidence_at(stack, targets, probit, logs):
    return tune(stack, targets, probit, np.array([logs, np.zeros(len(logs))]), COLD)[4]


@pytest.mark.parametrize("z", [-1e4, -300.0, -25.1, -24.9, -6.0, 0.0, 3.0, 30.0, 60.0])
def test_log_probit_holds_in_both_tails(z):
    value, slope, curvature = log_probit(z)
    expected = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
    assert value == pytest.approx(log_ndtr(z), rel=1e-12, abs=1e-15)
    assert slope == pytest.approx(expected, rel=1e-11)
    assert curvature == pytest.approx(expected * (z + expected), rel=1e-6)


@pytest.mark.parametrize("n", [1, 5, 33, 150])
def test_invert_gives_the_inverse_and_determinant(n):
    root = np.random.default_rng(n).normal(size=(n, 2 * n))
    matrix = root @ root.T
    inverse = matrix.copy()
    assert invert(inverse) == pytest.approx(0.5 * np.linalg.slogdet(matrix)[1])
    assert inverse @ matrix == pytest.approx(np.eye(n), abs=1e-10)
    assert np.isnan(invert(-matrix))


@pytest.mark.parametrize("form", FORMS)
def test_ep_matches_sequential_ep_by_quadrature(form):
    tables, _, signs = problem(m=24)
    posterior = fit(stack_of(tables, form), signs, True, Hyperparameters(2.0, 0.5, None, 1.3))
    parts = [np.exp(-cdist(t, t, "sqeuclidean") / (2 * 1.3**2)) if form == "rbf" else t @ t.T for t in tables]
    mean, variance, log_evidence = sequential_ep(2.0 * sum(parts) + 0.5, signs)
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=1e-5)
    assert posterior.predict(stack_of(tables, form)) == pytest.approx(np.array([mean, variance]), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_regression_evidence_is_the_normal_density(form):
    tables, y, _ = problem()
    posterior = fit(stack := stack_of(tables, form), y, False)
    kernel = covariance(stack_of(tables, "rbf" if form == "rbf" else "rows"), posterior.logs)
    noisy = kernel + posterior.noise_variance * np.eye(len(y))
    assert posterior.log_evidence == pytest.approx(stats.multivariate_normal(0 * y + y.mean(), noisy).logpdf(y))
    found = precision(training_prior(stack, posterior.logs), posterior.inverse, posterior.site_precision)
    assert found == pytest.approx(np.linalg.inv(noisy), abs=1e-8)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("probit", [True, False])
def test_gradient_matches_finite_differences(form, probit):
    tables, latent, signs = problem()
    stack, targets = stack_of(tables, form), signs if probit else latent
    logs = np.array([0.4, -0.8, -0.3, 0.0, 0.2, -0.1])[: 6 if form == "rbf" else 4]
    _, prior, tau, state, _, _ = tune(stack, targets, probit, np.array([logs, 0 * logs]), COLD)
    nu = state.alpha + tau * (state.cavity_mean + state.cavity_variance * state.alpha)
    gradient = derivatives(stack, logs, prior, condition(prior, np.array([tau, nu])), tau)[0]
    for j, step in enumerate(0.01 * np.eye(len(logs))):
        if probit and j == 3:  # more noise is less of every other variance
            step = -0.01 * (np.arange(len(logs)) < 3)
        change = evidence_at(stack, targets, probit, logs + step) - evidence_at(stack, targets, probit, logs - step)
        assert gradient[j] == pytest.approx(change / 0.02, abs=3e-3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("probit", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_general_optimiser_cannot_better_the_tuning(form, probit, seed):
    tables, latent, signs = problem(m=60, seed=seed)
    stack, targets = stack_of(tables, form), signs if probit else latent - latent.mean()
    posterior = fit(stack, targets, probit)
    free = np.arange(len(posterior.logs)) != (3 if probit else 2)

    def loss(values):
        logs = posterior.logs.copy()
        logs[free] = values
        return -evidence_at(stack, targets, probit, logs)

    best = optimize.minimize(loss, posterior.logs[free], method="Powell", bounds=[(-14, 12)] * free.sum(), tol=1e-3)
    assert posterior.log_evidence > -best.fun - 0.02


def test_only_what_is_not_fixed_is_tuned():
    tables, _, signs = problem(widths=(3,))
    posterior = fit(stack_of(tables, "rows"), signs, True, Hyperparameters(signal_variance=0.7))
    others = [fit(stack_of(tables, "rows"), signs, True, Hyperparameters(0.7, b)) for b in np.geomspace(1e-3, 30, 40)]
    assert (posterior.signal_variances[0], posterior.noise_variance) == pytest.approx((0.7, 1.0))
    assert posterior.log_evidence > max(other.log_evidence for other in others) - 0.002


def test_a_smooth_kernel_is_fitted_through_a_root_without_loss():
    tables, y, _ = problem(m=400, widths=(1,))
    stack, new = stack_of(tables, "rbf"), stack_of(tables, "rbf", [np.linspace(-4, 4, 9)[:, None]])
    posterior = fit(stack, y, False)
    assert training_prior(stack, posterior.logs).shape[1] < 60
    cross = covariance(new, posterior.logs)
    solved = np.linalg.solve(covariance(stack, posterior.logs) + posterior.noise_variance * np.eye(400), cross.T)
    variance = posterior.signal_variances[0] + posterior.bias_variance - (cross * solved.T).sum(1)
    expected = np.array([y.mean() + (y - y.mean()) @ solved, variance])
    assert posterior.predict(new) == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.filterwarnings("error")
@settings(max_examples=400)
@given(
    seed=st.integers(0, 10**6),
    m=st.sampled_from([4, 9, 30, 60]),
    widths=st.lists(st.sampled_from([1, 2, 20, 200]), min_size=1, max_size=3),
    form=st.sampled_from(["rows", "rbf"]),
    strength=st.sampled_from([0, 2, 1e4]),
    share=st.sampled_from([0.5, 0.9]),
    fixed=st.sampled_from([None, None, 1e-3, 1.0, 1e6]),
)
def test_fits_converge_on_awkward_data(seed, m, widths, form, strength, share, fixed):
    """Heavy tails, repeated rows, mixed units, rare classes and separable ones."""
    rng = np.random.default_rng(seed)
    tables = [np.round(rng.standard_t(2, (m, width)) * np.exp(rng.normal(size=width)), 1) for width in widths]
    latent = strength * tables[0][:, 0] + rng.normal(size=m)
    stack = stack_of([table - table.mean(0) for table in tables], form)
    held = Hyperparameters() if fixed is None else Hyperparameters(fixed / max(stack.diagonals.max(), 1), 1.0)
    posterior = fit(stack, np.where(latent > np.quantile(latent, share), 1.0, -1.0), True, held)
    assert -np.inf < posterior.log_evidence < 0
    assert np.isfinite(posterior.predict(stack)).all()


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_best_step_solves_the_bounded_quadratic(seed, p):
    rng = np.random.default_rng(seed)
    root, target = rng.normal(size=(p + 1, p)), 3 * rng.normal(size=p + 1)
    low, high = -rng.random(p) * (rng.random(p) < 0.7), rng.random(p) + 0.01
    step, gain = best_step(root.T @ target, root.T @ root, low, high)
    assert step == pytest.approx(optimize.lsq_linear(root, target, (low, high), method="bvls").x, abs=1e-5)
    assert gain == pytest.approx(0.5 * (target @ target - np.square(root @ step - target).sum()), abs=1e-5)


def test_a_kernel_that_is_not_one_is_refused():
    matrix = np.eye(6) + 40 * np.eye(6)[::-1]
    with pytest.raises(MindreadError, match="positive semi-definite"):
        fit(matrix_stack(matrix[None], np.ones((1, 6))), np.resize([1.0, -1.0], 6), True)


def test_a_long_fit_answers_an_interrupt_and_otherwise_agrees_with_the_compiled_one():
    tables, _, signs = problem(m=500, widths=(20,))
    stack, stop = stack_of(tables, "rows"), threading.Event()
    assert fit(stack, signs, True).log_evidence == pytest.approx(
        fit(stack_of(tables, "weights"), signs, True).log_evidence, abs=2e-3
    )
    stop.set()
    with pytest.raises(KeyboardInterrupt):
        as_unit(stop, fit, stack, signs, True)


def wide_problem(seed, strength, share, decay, m=150):
    """A training stack and one of new rows, a score and its classes."""
    rng = np.random.default_rng(seed)
    table = rng.standard_t(4, (m + 20, 300)) * np.arange(1, 301) ** -decay * np.exp(rng.normal(0, 10))
    table -= table[:m].mean(0)
    latent = strength * table[:m, :3].sum(1) / table[:, 0].std() + rng.normal(size=m)
    signs = np.where(latent > np.quantile(latent, share), 1.0, -1.0)
    return stack_of([table[:m]], "rows"), stack_of([table[:m]], "rows", [table[m:]]), latent, signs


@pytest.mark.filterwarnings("error")
@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 0.5, 2, 1e4]),
    st.sampled_from([0.5, 0.8, 0.9]),  # with only a handful in a class, the two may climb different peaks
    st.sampled_from([0.2, 0.7, 3.0]),
    st.booleans(),
)
def test_the_route_of_long_fits_ends_where_the_plain_one_does(seed, strength, share, decay, probit):
    stack, new, latent, signs = wide_problem(seed, strength, share, decay)
    plain = fit(stack, signs if probit else latent, probit)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(posteriors, "_LONG_FIT", 0)
        long = fit(stack, signs if probit else latent, probit)
    assert long.log_evidence > plain.log_evidence - 0.005
    if long.log_evidence < plain.log_evidence + 0.005:
        (mean, variance), (other_mean, other_variance) = (each.predict(new) for each in (long, plain))
        spreads = np.sqrt([variance + long.noise_variance, other_variance + plain.noise_variance])
        if probit:
            assert ndtr(mean / spreads[0]) == pytest.approx(ndtr(other_mean / spreads[1]), abs=0.03)
        else:
            assert (mean - other_mean) / spreads[1] == pytest.approx(0, abs=0.03)
            assert spreads[0] == pytest.approx(spreads[1], rel=0.05)


@pytest.mark.parametrize("strength", [0.5, 2, 1e4])
def test_the_head_start_leaves_next_to_nothing_to_tune(strength):
    stack, _, _, signs = wide_problem(0, strength, 0.7, 0.5, m=300)
    logs, sites = head_start(stack.matrices[0], signs)
    log_evidence, _, mismatch = match_moments(condition(covariance(stack, logs), sites), sites, signs)
    assert mismatch @ mismatch < 1e-3
    assert log_evidence == pytest.approx(fit(stack, signs, True).log_evidence, abs=0.01)


@pytest.mark.parametrize("strength", [0.5, 2, 10])
def test_a_regression_starts_at_the_peak_of_its_evidence(strength):
    stack, _, latent, _ = wide_problem(0, strength, 0.5, 0.5)
    logs, _ = regression_start(stack.matrices[0], latent - latent.mean())
    at_start = stats.multivariate_normal(0 * latent, covariance(stack, logs) + np.exp(logs[2]) * np.eye(len(latent)))
    assert at_start.logpdf(latent - latent.mean()) == pytest.approx(fit(stack, latent, False).log_evidence, abs=2e-3)


@pytest.mark.parametrize("signal", [1e-3, 1, 1e3, 1e6])
def test_single_precision_is_used_only_where_it_is_accurate(signal):
    stack, _, latent, _ = wide_problem(0, 1, 0.5, 1.0)
    kernel, tau = signal * stack.matrices[0] / stack.diagonals.mean(), np.resize([1.0, 0.3, 1e-30], len(latent))
    state = single_precision.Sweeps()(kernel, np.array([tau, tau * latent]))
    for i in range(6):  # each row, predicted from the others that say anything
        others = (np.arange(len(tau)) != i) & (tau > 0.1)
        weights = np.linalg.solve(kernel[np.ix_(others, others)] + np.diag(1 / tau[others]), kernel[others, i])
        assert state.cavity_mean[i] == pytest.approx(weights @ latent[others], rel=1e-5, abs=1e-6)
        assert state.cavity_variance[i] == pytest.approx(kernel[i, i] - weights @ kernel[others, i], rel=2e-5)


def test_probabilities_sum_to_one_even_when_every_class_is_ruled_out():
    mean = np.array([[-60.0, -50.0, -70.0], [0.3, -1.0, 0.1]])
    found = probabilities(mean, np.zeros((2, 3)))
    assert found[0] == pytest.approx([0, 1, 0])
    assert found[1] == pytest.approx(ndtr(mean[1]) / ndtr(mean[1]).sum())
