"""A probit Gaussian process for people in conditions, who share a function and each have their own part.

    f(x) = f_all(x) + f_condition(x) + f_person(x) + f_person-in-condition(x)

Each part is an rbf process plus a constant, with variances of its own and one length scale. The processes are expanded
in their leading eigenfunctions, so that a sweep of EP is linear in the rows: each person's weights are eliminated in
turn, which leaves a small system for the shared ones. Variances follow MacKay's fixed point, and the length is
the one with the highest evidence.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from mindread.gp.ep import Conditioned, match_moments
from mindread.runtime.parallel import stop_if_interrupted

_N_LANDMARKS, _MOST_SHARED, _MOST_OWN = 500, 160, 40
_SWEEP_COST = 1.5e9  # rows times the squared number of shared weights
_TUNING_ROWS, _TUNING_PARTS = 4000, 4
_BY_ROW = ("alpha", "cavity_mean", "cavity_variance")
_DAMPING = 0.8
_N_KINDS = 8  # a constant and a process, for each of the four parts


class Rows(NamedTuple):
    inputs: np.ndarray
    """(row, input), each over a range of about 1."""
    signs: np.ndarray
    """±1 for a row to learn from, and 0 for one that is only predicted."""
    person: np.ndarray
    condition: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(*(column[rows] for column in self))


class _Block(NamedTuple):
    """One person's rows."""

    rows: np.ndarray
    features: np.ndarray
    """(row, weight), with the shared weights first."""
    shared: np.ndarray
    """Which of all the shared weights those are."""
    kinds: np.ndarray
    """Of their own weights."""


def left_out_latents(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """The latent mean and variance (2, row) of each row, given all the others.

    With few rows, the hyperparameters are tuned again without each quarter, or they would flatter what they had seen.
    With many, they are tuned once, on some of the people.
    """
    known = np.flatnonzero(rows.signs)
    if len(known) > _TUNING_ROWS / 2:
        return _Model(rows, *_tune(rows.take(_some_people(rows, known, rng)))).settle()
    part, latents = rng.permutation(len(rows.signs)) % _TUNING_PARTS, np.empty((2, len(rows.signs)))
    for number in np.unique(part):
        others = known[part[known] != number]
        tuned = _tune(rows.take(others if len(others) else known))
        latents[:, part == number] = _Model(rows, *tuned).settle()[:, part == number]
    return latents


def _some_people(rows: Rows, known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About `_TUNING_ROWS` rows, in whole people where that leaves a dozen of them."""
    people = rng.permutation(np.unique(rows.person[known]))
    chosen = people[: max(12, round(len(people) * _TUNING_ROWS / len(known)))]
    return rng.permutation(known[np.isin(rows.person[known], chosen)])[:_TUNING_ROWS]


def _tune(rows: Rows) -> tuple[float, np.ndarray]:
    """The length scale, among powers of √2, and the variances that have the highest evidence."""
    tried: dict[int, _Model] = {}

    def evidence(step: int, near: int | None = None) -> float:
        if step not in tried:
            start = np.array([1, 2, 0.1, 0.3, 0.1, 0.3, 0.1, 0.1]) if near is None else tried[near].variances
            tried[step] = _Model(rows, 0.25 * 2 ** (step / 2), np.maximum(start, 0.01))
            tried[step].settle(None if near is None else tried[near].sites, learn=True)
        return tried[step].log_evidence

    best = 0
    for stride in (2, -2, 1, -1):
        while -6 <= best + stride <= 5 and evidence(best) < evidence(best + stride, best):
            best += stride
    return 0.25 * 2 ** (best / 2), tried[best].variances


def eigenfunctions(inputs: np.ndarray, length: float, most: int) -> np.ndarray:
    """(row, function) whose inner products are about the rbf kernel, the largest first (Nyström)."""
    distinct, positions = np.unique(inputs, axis=0, return_inverse=True)
    landmarks = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), _N_LANDMARKS, 3 * most)).astype(int)]

    def kernel(points: np.ndarray) -> np.ndarray:
        return np.exp(np.maximum(-0.5 * cdist(points, landmarks, "sqeuclidean") / length**2, -60))

    values, vectors = np.linalg.eigh(kernel(landmarks))
    kept = np.flatnonzero(values > 1e-4 * values[-1])[::-1][:most]
    parts = np.array_split(distinct, len(distinct) // 10_000 + 1)
    return np.concatenate([kernel(part) @ (vectors[:, kept] / np.sqrt(values[kept])) for part in parts])[positions]


class _Model:
    def __init__(self, rows: Rows, length: float, variances: np.ndarray) -> None:
        self.signs, self.variances = rows.signs, variances.copy()
        most = int(np.clip(np.sqrt(_SWEEP_COST / len(rows.signs)), 16, _MOST_SHARED))
        basis = np.column_stack([np.ones(len(rows.signs)), eigenfunctions(rows.inputs, length, most)])
        conditions, condition = np.unique(rows.condition, return_inverse=True)
        order = np.argsort(rows.person, kind="stable")
        people = np.split(order, np.flatnonzero(np.diff(rows.person[order])) + 1)
        most_met = max(len(np.unique(condition[own])) for own in people)
        n_all, n_own = basis.shape[1], min(basis.shape[1], _MOST_OWN, max(4, most // most_met))
        n_each = min(n_all, max(n_own, most // len(conditions))) if len(conditions) > 1 else 0

        def kinds(part: int, n: int, copies: int = 1) -> np.ndarray:
            return np.tile(2 * part + (np.arange(n) > 0), copies)

        self.kinds = np.append(kinds(0, n_all), kinds(1, n_each, len(conditions)))
        self.blocks = []
        for own in people:
            met = np.unique(condition[own])
            in_each = [basis[own] * (condition[own] == at)[:, None] for at in met]
            features = [basis[own], *(it[:, :n_each] for it in in_each)]
            shared = np.concatenate([np.arange(n_all), *(n_all + at * n_each + np.arange(n_each) for at in met)])
            personal = np.zeros(0, int)
            if len(people) > 1:
                nested = in_each if most_met > 1 else []
                features += [it[:, :n_own] for it in (basis[own], *nested)]
                personal = np.append(kinds(2, n_own), kinds(3, n_own, len(nested)))
            self.blocks.append(_Block(own, np.hstack(features), shared, personal))

    def settle(self, sites: np.ndarray | None = None, learn: bool = False) -> np.ndarray:
        """Run EP to convergence, moving the variances too if `learn`. Return the cavities' means and variances."""
        self.sites = np.array([0.3 * np.abs(self.signs), 0.5 * self.signs]) if sites is None else sites.copy()
        is_known, self.log_evidence = self.signs != 0, -np.inf
        for _ in range(40):
            stop_if_interrupted()
            state, better = self._condition()
            known = state._replace(**{name: getattr(state, name)[is_known] for name in _BY_ROW})
            before, sites = self.log_evidence, np.ascontiguousarray(self.sites[:, is_known])
            self.log_evidence, matched, mismatch = match_moments(known, sites, self.signs[is_known].astype(float))
            error = np.mean(mismatch**2)
            if (error < 2e-4 and abs(self.log_evidence - before) < 0.15) if learn else error < 2e-7:
                break
            self.sites[:, is_known] += _DAMPING * (matched - sites)
            if learn:
                self.variances = better
        return np.array([state.cavity_mean, state.cavity_variance])

    def _condition(self) -> tuple[Conditioned, np.ndarray]:
        """The prior times the sites, and the variances that would suit it better."""
        (tau, nu), prior = self.sites, self.variances[self.kinds]
        precision, pull, eliminated = np.diag(1 / prior), np.zeros(len(prior)), []
        log_determinant = np.log(prior).sum()
        for rows, features, shared, kinds in self.blocks:
            n, scaled = len(shared), features * np.sqrt(tau[rows, None])
            gram, push = scaled.T @ scaled, nu[rows] @ features
            own = gram[n:, n:] + np.diag(1 / self.variances[kinds])
            covariance = np.linalg.inv(own)
            coupling = covariance @ gram[n:, :n]
            precision[np.ix_(shared, shared)] += gram[:n, :n] - gram[:n, n:] @ coupling
            pull[shared] += push[:n] - push[n:] @ coupling
            log_determinant += np.linalg.slogdet(own)[1] + np.log(self.variances[kinds]).sum()
            eliminated.append((covariance, coupling, covariance @ push[n:]))
        joint = np.linalg.inv(precision)
        weights, mean, variance = joint @ pull, np.empty(len(tau)), np.empty(len(tau))
        moments = [(self.kinds, weights, np.diag(joint))]
        for (rows, features, shared, kinds), (covariance, coupling, alone) in zip(self.blocks, eliminated, strict=True):
            own, part = features[:, len(shared) :], joint[np.ix_(shared, shared)]
            rest = features[:, : len(shared)] - own @ coupling
            mean[rows] = rest @ weights[shared] + own @ alone
            variance[rows] = np.einsum("rw,rw->r", rest @ part, rest) + np.einsum("rw,rw->r", own @ covariance, own)
            spread = np.diag(covariance) + np.einsum("ow,ow->o", coupling @ part, coupling)
            moments.append((kinds, alone - coupling @ weights[shared], spread))
        kinds, means, spreads = map(np.concatenate, zip(*moments, strict=True))
        n_determined = np.bincount(kinds, 1 - spreads / self.variances[kinds], _N_KINDS)
        better = (np.bincount(kinds, means**2, _N_KINDS) + 0.01) / (n_determined + 0.1)
        alpha, variance = nu - tau * mean, variance / np.maximum(1 - tau * variance, 1e-9)
        half = float(log_determinant + np.linalg.slogdet(precision)[1]) / 2
        return Conditioned(joint, alpha, mean - variance * alpha, variance, half), np.clip(better, 1e-4, 100)
