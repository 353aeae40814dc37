"""The tuned fit: EP sweeps interleaved with scoring steps, in one compiled loop.

A step is taken as soon as the error left in the sites is less than what the step should gain, so that a whole fit
usually costs 5 to 10 matrix inverses. Every fit starts from its own rows alone.
"""

import math
from collections.abc import Callable

import numpy as np

from mindread.gp.ep import LEAST_PRECISION, Conditioned, condition, dot, independent_sites, match_moments, refine
from mindread.gp.evidence import derivatives
from mindread.gp.scoring import VARIANCE_RANGE, bend, best_step, correct, limits, remove_scale
from mindread.gp.stack import Stack, training_prior
from mindread.runtime.jit import jit

COLD = np.empty((2, 0))
_LEAST_GAIN = 5e-4  # in log evidence, for another step to be worth taking
_TUNED_ERROR, _FIXED_ERROR = 1e-5, 1e-7  # left in the sites at the end
_PATIENCE, _MOST_SWEEPS = 100, 500  # after the first of these, steps shrink to nothing


def tuner(training_prior: Callable, condition: Callable, derivatives: Callable) -> Callable:
    """The loop, around any functions that do the work of those with these names."""

    def tune(
        stack: Stack, targets: np.ndarray, probit: bool, given: np.ndarray, sites: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, Conditioned, float, bool]:
        """Maximise the evidence of `targets` (±1 if `probit`), from `given` (2, p): the logs, and which are free.

        A variance that is NaN starts from the scale of the data, and so do `sites` that are `COLD`. Returns the logs,
        the prior, the site precisions, the posterior, the log evidence and whether all converged.
        """
        k, m = stack.diagonals.shape
        noise, free = k + 1, given[1]
        logs, middles = _start(stack.diagonals, targets, probit, given)
        p = len(logs)
        scale_free = probit and free[noise] > 0
        tuning = dot(free, free) > 0
        tolerance = _TUNED_ERROR if tuning else _FIXED_ERROR

        prior = training_prior(stack, logs)
        if not sites.size:
            sites = _first_sites(logs, middles, targets, probit, noise)
        # The point before: its step and gradient, its place, its evidence less its error, and the gain foreseen.
        last, last_logs, last_sites, floor, promise = np.zeros((2, p)), logs, sites, -math.inf, math.inf
        mismatch, damping, radius, gain, converged = np.zeros(2 * m), 1.0, 1.0, math.inf, False
        for sweep in range(_MOST_SWEEPS):
            if not probit:
                sites = _first_sites(logs, middles, targets, probit, noise)
            state, tau, error = condition(prior, sites), sites[0], 0.0
            if probit:
                earlier = mismatch
                log_evidence, matched, mismatch = match_moments(state, sites, targets)
                error, damping = dot(mismatch, mismatch), _next_damping(damping, earlier, mismatch)
                if prior.shape[1] == m and (tuning or error > tolerance):
                    matched = refine(state, sites, targets, matched)
                sites = _blend(sites, matched, damping)
            else:
                misfit = dot(state.alpha, targets) + m * (math.log(2 * math.pi) + logs[noise])
                log_evidence = -state.half_log_determinant - 0.5 * misfit
            failed = math.isnan(log_evidence)
            if (failed and floor == -math.inf) or sweep == _MOST_SWEEPS - 1:
                break

            if tuning and (failed or error <= max(gain, tolerance)):
                if failed or log_evidence + 2 * error < floor:  # the last step did harm: go half way back
                    sites = last_sites if failed else _blend(sites, last_sites, 0.5)
                    for j in range(p):
                        logs[j], last[0, j] = 0.5 * (logs[j] + last_logs[j]), 0.5 * last[0, j]
                    floor, radius, promise = floor - _LEAST_GAIN / radius, 0.5 * radius, 0.5 * promise
                    prior, mismatch, gain = training_prior(stack, logs), np.zeros(2 * m), promise
                    continue
                gradient, information, traces = derivatives(stack, logs, prior, state, tau)
                if scale_free:
                    remove_scale(gradient, information, noise + 1)
                overshot = dot(gradient, last[0]) < 0 and log_evidence - error < floor + 0.1 * promise
                trusted = min(radius * (0.4 if overshot else 1.5), 0.95 ** max(sweep - _PATIENCE, 0.0))
                if _was_short(last[0], noise):
                    correct(information, gradient, last, noise + 1, scale_free)
                low, high = limits(_offsets(logs, middles, noise), free, traces, noise, trusted)
                step, gain = best_step(gradient, information, low, high)
                if error <= max(gain, tolerance):
                    tuning = gain >= _LEAST_GAIN
                    if tuning:
                        last_logs, last_sites, floor, promise, radius = logs, sites, log_evidence - error, gain, trusted
                        bend(step, information, stack.starts, low, high)
                        logs, sites = _move(logs, middles, sites, step, noise, probit)
                        for j in range(p):
                            last[0, j], last[1, j] = step[j], gradient[j]
                        prior, mismatch = training_prior(stack, logs), np.zeros(2 * m)
            if not tuning and not error > tolerance:
                converged = not failed
                break
        return logs, prior, tau, state, log_evidence, converged

    return tune


tune = jit(tuner(training_prior, condition, derivatives))


@jit
def _start(
    diagonals: np.ndarray, targets: np.ndarray, probit: bool, given: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first logs, and the middle of each one's range: for a signal variance, a mean diagonal of 1."""
    k, m = diagonals.shape
    logs, middles, ones = np.empty(given.shape[1]), np.zeros(given.shape[1]), np.ones(m)
    spread = dot(targets, targets) / m
    unit = math.log(spread) if spread > 0 else 0.0
    for j in range(len(logs)):
        if j < k:
            size = dot(diagonals[j], ones) / m
            middles[j] = -math.log(size) if size > 0 else 0.0
            logs[j] = unit + middles[j] - math.log(k)
        elif j == k:
            logs[j] = unit + (math.log(0.3) if probit else 0.0)
        elif j == k + 1:
            logs[j] = unit - (0.0 if probit else math.log(2.0))
        else:
            middles[j] = given[0, j]
        if not math.isnan(given[0, j]):
            logs[j] = given[0, j]
    return logs, middles


@jit
def _first_sites(logs: np.ndarray, middles: np.ndarray, targets: np.ndarray, probit: bool, noise: int) -> np.ndarray:
    """The exact sites of regression, or a probit's sites as they would be if the rows were independent."""
    if probit:
        variance = 0.0
        for j in range(noise):
            variance += math.exp(logs[j] - middles[j])
        return independent_sites(targets, variance)
    sites = np.full((2, len(targets)), math.exp(-logs[noise]))
    for i in range(len(targets)):
        sites[1, i] *= targets[i]
    return sites


@jit
def _next_damping(damping: float, earlier: np.ndarray, mismatch: np.ndarray) -> float:
    """The share of an update that would have brought the `earlier` mismatch to nothing. Correlated sites overshoot."""
    before = dot(earlier, earlier)
    if before == 0:
        return damping
    return min(max(damping * before / max(before - dot(earlier, mismatch), 0.7 * before), 0.05), 1.0)


@jit
def _blend(a: np.ndarray, b: np.ndarray, share: float) -> np.ndarray:
    result = np.empty(a.shape)
    for i in range(a.shape[1]):
        result[0, i] = max(a[0, i] + share * (b[0, i] - a[0, i]), LEAST_PRECISION)
        result[1, i] = a[1, i] + share * (b[1, i] - a[1, i])
    return result


@jit
def _offsets(logs: np.ndarray, middles: np.ndarray, noise: int) -> np.ndarray:
    offsets = np.empty(len(logs))
    for j in range(len(logs)):
        offsets[j] = logs[j] - middles[j] - (logs[noise] if j <= noise else 0.0)
    return offsets


@jit
def _was_short(step: np.ndarray, noise: int) -> bool:
    """Whether the signal moved little enough for the change of gradient to tell of the curvature here."""
    longest = 0.0
    for j in range(noise - 1):
        longest = max(longest, abs(step[j] - step[noise]))
    return longest < 1.5


@jit
def _move(
    logs: np.ndarray, middles: np.ndarray, sites: np.ndarray, step: np.ndarray, noise: int, probit: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Take `step`, which is left in logs. A probit's noise is then scaled back to 1, and all else with it."""
    offsets, moved = _offsets(logs, middles, noise), np.empty(len(logs))
    for j in range(noise, -1, -1):
        step[j] = math.log1p(step[j])
        if step[noise] < 0:
            step[noise] = min(max(step[noise], offsets[j] + step[j] - VARIANCE_RANGE), 0.0)
    shift = step[noise] if probit else 0.0
    for j in range(len(logs)):
        moved[j] = logs[j] + step[j] - (shift if j <= noise else 0.0)
    # A site is the probit's unit noise plus a remainder, 1/τ − 1, which keeps its size relative to the signal.
    scale, rescaled = math.exp(shift), np.empty(sites.shape)
    for i in range(sites.shape[1]):
        ratio = 1 / (sites[0, i] + (1 - sites[0, i]) / scale)
        rescaled[0, i], rescaled[1, i] = sites[0, i] * ratio, sites[1, i] * ratio / math.sqrt(scale)
    return moved, rescaled
