"""Real brains, and labels that are drawn from the confounds alone, so that the images have nothing to add.

MINDREAD_SHARED=... python -m benchmarks.confounded [nulls] [power] [--draws N] [--sizes 60 0] [--only WORD]

A size of 0 is everyone.
"""

import argparse
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binom, rankdata, zscore

import mindread as mr
from benchmarks import real_sets
from benchmarks.plans import PERMUTATIONS, beats_all, held_of, plan_of
from mindread.brain.images.modality import Columns
from mindread.brain.maps.projection import Coefficients, corrected_p, multiply
from mindread.decoding import work
from mindread.decoding.procedures import HeldOutSet
from mindread.runtime.parallel import generator
from mindread.validation.scores import main_score, score

TESTS = ("Score", "Added value", "Map")


class Cohort(NamedTuple):
    X: np.ndarray | mr.Gram
    voxels: np.ndarray
    people: pd.DataFrame


@cache
def cohort(name: str) -> Cohort:
    if name == "abide":
        X, people = real_sets.abide()
        return Cohort(X, X, pd.DataFrame({"age": people.AGE_AT_SCAN, "site": people.SITE_ID}))
    kernel, people = real_sets.stroke()
    age = pd.to_numeric(people.age.replace("89+", "89"))
    table = pd.DataFrame({"age": age.fillna(age.median()), "volume": people.lesion_voxels})
    return Cohort(mr.Gram(kernel), real_sets.stroke_voxels(), table)


def by_site(people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    codes, sites = pd.factorize(people.site)
    return rng.normal(size=len(sites))[codes]


def young(people: pd.DataFrame, _: np.random.Generator) -> np.ndarray:
    return (12 - people.age.to_numpy()) / 1.5


def site_by_age(people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """Each site has its own offset, and its own slope on age."""
    age = zscore(np.log(people.age.to_numpy()))
    return 1.5 * by_site(people, rng) + (1 + 1.5 * by_site(people, rng)) * age


def volume(people: pd.DataFrame, _: np.random.Generator) -> np.ndarray:
    return 2 * zscore(np.log(people.volume.to_numpy()))


def volume_by_age(people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    return volume(people, rng) * (0.5 + zscore(rankdata(people.age)))


class Design(NamedTuple):
    cohort: str
    confounds: list[str]
    cause: Callable[[pd.DataFrame, np.random.Generator], np.ndarray]
    regression: bool = False


DESIGNS = {
    "abide, a label from age": Design("abide", ["age"], young),
    "abide, a label from site × age": Design("abide", ["age", "site"], site_by_age),
    "abide, a score from site": Design("abide", ["site"], lambda *given: 2 * by_site(*given), True),
    "abide, a score from site × age": Design("abide", ["age", "site"], site_by_age, True),
    "stroke, a label from volume": Design("stroke", ["volume"], volume),
    "stroke, a score from volume × age": Design("stroke", ["age", "volume"], volume_by_age, True),
}


def draw(design: Design, size: int, rng: np.random.Generator, effect: float = 0.0) -> tuple[dict, np.ndarray]:
    """The arguments of a study, and the voxels for its map. An `effect` is of one pattern, apart from the confounds."""
    X, voxels, people = cohort(design.cohort)
    rows = np.sort(rng.permutation(len(people))[: size or None])
    X = mr.Gram(X.matrix[np.ix_(rows, rows)]) if isinstance(X, mr.Gram) else X[rows]
    people, voxels = people.iloc[rows].reset_index(drop=True), voxels[rows]
    cause = design.cause(people, rng)
    if effect:
        signal = voxels @ (voxels - voxels.mean(0)).T @ rng.normal(size=len(rows))
        known = np.column_stack([np.ones(len(rows)), pd.get_dummies(people[design.confounds]).to_numpy(float), cause])
        cause = cause + effect * zscore(signal - known @ np.linalg.lstsq(known, signal)[0])
    if design.regression:  # with more noise at some sites, or in the old
        spread = np.exp(0.4 * (by_site(people, rng) if "site" in design.confounds else zscore(people.age.to_numpy())))
        y = cause + spread * rng.normal(size=len(rows))
    else:
        y = rng.random(len(rows)) < 0.05 + 0.9 * expit(cause)
    given = {"X": X, "y": y, "confounds": people[design.confounds], "categorical": [], "regression": design.regression}
    return given | {"standardise": True, "repeats": 1, "cv": 5 if size else 2, "missing": False}, voxels


def findings(given: dict, voxels: np.ndarray, seed: int) -> list[bool]:
    """Whether the main score, the added value and any voxel have p ≤ 0.05."""
    plan = plan_of(**given, permutations=PERMUTATIONS, seed=seed)
    own, confounds, both = map(score, HeldOutSet.of(held_of(plan)))
    main, gauge = main_score(own), main_score(both)
    observed = np.array([own[main], both[gauge] - confounds[gauge]])
    places = {"scores": list(own).index(main), "added": list(both).index(gauge)}
    found = beats_all(plan, observed, lambda null: np.array([null[name][0, at] for name, at in places.items()]))
    return [*found, _any_voxel(plan, voxels)]


def _any_voxel(plan: work.Plan, voxels: np.ndarray) -> bool:
    """In either direction. A map also needs the direction to be its pattern's, so it flags no more than this."""
    permuted = [plan.exchanges.draw(generator(plan.seed, "permutation", index)) for index in range(PERMUTATIONS)]
    labels, one = np.array([plan.y, *permuted], float).T[:, :, None], plan.y[:, None].astype(float)
    coefficients = Coefficients(one, one, one[:, None], labels, plan.own.design, one)
    products = multiply(Columns(voxels), np.arange(voxels.shape[1]), coefficients)
    return bool(corrected_p(np.abs(products.correlation), products.null).min() <= 0.05)


def count(name: str, size: int, draws: int, effect: float = 0.0) -> np.ndarray:
    """In how many of `draws` studies each test is significant."""
    found, seed = [], 0
    while len(found) < draws:
        with suppress(mr.MindreadError):  # a draw with hardly any of one class
            found.append(findings(*draw(DESIGNS[name], size, generator(seed, name, size), effect), seed))
        seed += 1
        assert seed < 2 * draws + 10
    return np.sum(found, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["nulls", "power"])
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--sizes", type=int, nargs="+", default=[60, 0])
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    names = [name for name in DESIGNS if options.only in name]
    if "nulls" in options.parts:
        for size in options.sizes:
            for name in names:
                rates = count(name, size, options.draws) / options.draws
                print(f"| {name} | {size or 'all'} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
        limit = binom.ppf(0.975, options.draws, 0.05) / options.draws
        print(f"The columns are {TESTS}. A true rate of 5% stays at or below {limit:.1%} 39 times in 40.\n")
    if "power" in options.parts:
        for name in names:
            rates = count(name, 120, options.draws // 3, 1.0) / (options.draws // 3)
            print(f"| {name} | {' | '.join(f'{rate:.0%}' for rate in rates)} |", flush=True)
        print("A planted effect in 120 people.")


if __name__ == "__main__":
    main()
